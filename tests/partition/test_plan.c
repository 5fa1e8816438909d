#include <criterion/criterion.h>

#include "tests/partition/scene.h"

TestSuite(plans, .fini = scene_finish, .timeout = 60);

/* `speeds` has each worker's GFLOP/s and ends with 0. Links are fast unless `link` is set. */
static void make(const char *graph_text, plan_strategy strategy, double link, const double *speeds)
{
    scene_model(graph_text);
    for (int i = 0; speeds[i] > 0; i++)
        scene_worker(speeds[i])->link_bytes_per_second = link > 0 ? link : 1e12;
    scene_plan(strategy);
}

#define SPEEDS(...) ((const double[8]){__VA_ARGS__})

static const char four_products[] = "(float32[512,256] x) => (d) { w = float32[256,256] random"
                                    "  a = MatMul(x, w)  b = MatMul(a, w)"
                                    "  c = MatMul(b, w)  d = MatMul(c, w) }";

Test(plans, equal_workers_get_equal_work_and_each_a_shared_weight)
{
    make(four_products, STRATEGY_PIPELINE, 0, SPEEDS(10, 10));
    assert_plan("x>b@0 b>d@1");
    for (int i = 0; i < 2; i++)
        cr_assert_eq(scene.made.segments.items[i].weight_bytes, sizeof(float[256][256]));
}

Test(plans, a_faster_worker_gets_more)
{
    make(four_products, STRATEGY_PIPELINE, 0, SPEEDS(10, 30));
    assert_plan("x>a@0 a>d@1");
}

Test(plans, a_worker_that_would_hurt_is_left_idle)
{
    make(four_products, STRATEGY_AUTO, 0, SPEEDS(0.1, 10, 10));
    assert_plan("x>d@1+2");
    cr_assert_eq(scene.made.duties.items[0].idle, IDLE_SLOW_DEVICE);
}

Test(plans, a_slow_link_keeps_the_model_whole)
{
    make("(float32[512,1] x) => (z) { u = float32[1,512] random  v = float32[512,1] random"
         "  a = MatMul(x, u)  z = MatMul(a, v) }",
         STRATEGY_AUTO, 1e8, SPEEDS(1, 1));
    assert_plan("x>z@0+1");
}

Test(plans, of_equally_balanced_cuts_the_smallest_wins)
{
    make("(float32[512,512] x) => (z) { w = float32[512,512] random  s = int64[2] {512, 512}"
         "  k = int64[1] {1}  a = MatMul(x, w)  b = Relu(a)  c = ReduceMax(b, k)"
         "  d = Expand(c, s)  z = MatMul(d, w) }",
         STRATEGY_PIPELINE, 0, SPEEDS(1, 1));
    assert_plan("x>c@0 c>z@1");
}

Test(plans, edges_skip_stages_and_a_cut_tensor_may_be_an_output)
{
    make("(float32[4] x) => (z, a) { a = Neg(x)  b = Relu(a)  z = Sum(x, a, b) }",
         STRATEGY_PIPELINE, 0, SPEEDS(1, 1, 1, 1, 1));
    assert_plan("x>a@0 a>b@1 x,a,b>z@2");
}

Test(plans, work_on_constants_goes_with_each_reader_and_dead_work_nowhere)
{
    make("(float32[2,2] x) => (z) { w = float32[2,2] random  t = Transpose(w)  n = Neg(t)"
         "  unused = Abs(x)  a = MatMul(x, n)  z = MatMul(a, t) }",
         STRATEGY_PIPELINE, 0, SPEEDS(1, 1, 1));
    assert_plan("x>a@0 a>z@1");
    cr_assert_eq(scene.made.segments.items[0].nodes.count, 3);
    cr_assert_eq(scene.made.segments.items[1].nodes.count, 2);
}

Test(plans, a_graph_without_work_still_returns_its_outputs)
{
    make("(float32[1] x) => (x, n, x) { k = float32[] {1}  n = Neg(k) }", STRATEGY_PIPELINE, 0,
         SPEEDS(1, 1));
    assert_plan("x>x,n@0");
}

Test(plans, replicas_add_up)
{
    make(four_products, STRATEGY_REPLICATE, 0, SPEEDS(1, 1, 1));
    assert_plan("x>d@0+1+2");
    cr_assert_float_eq(scene.made.predicted_per_second,
                       3e3 / scene.made.segments.items[0].predicted_ms, 1e-6);
}

Test(plans, the_peak_counts_views_and_overwritten_tensors_once)
{
    make("(float32[8,8] x) => (z) { a = Transpose(x)  b = Neg(a)  c = Flatten(b)  d = Transpose(c)"
         "  z = Transpose(d) }",
         STRATEGY_AUTO, 0, SPEEDS(1));
    cr_assert_eq(scene.made.segments.items[0].peak_activation_bytes, 3 * sizeof(float[8][8]));
}

Test(plans, a_long_chain_is_balanced_too)
{
    enum {
        LENGTH = 9000
    };
    text source_text = {0};
    text_append(&source_text, "(float32[1000] t0) => (t%d) {", LENGTH);
    for (int i = 0; i < LENGTH; i++)
        text_append(&source_text, " t%d = Neg(t%d)", i + 1, i);
    text_append(&source_text, "}");
    make(text_chars(&source_text), STRATEGY_PIPELINE, 0, SPEEDS(1, 1, 1));
    text_release(&source_text);
    cr_assert_eq(scene.made.segments.count, 3);
    for (int i = 0; i < 3; i++)
        cr_assert_leq(scene.made.segments.items[i].nodes.count, 1.03 * LENGTH / 3);
}

Test(plans, a_cut_need_not_follow_the_nodes_order)
{
    scene_model("(float32[1] x) => (z) { a = Neg(x)  b = Neg(a)  c = Neg(x)  d = Neg(c)"
                "  z = Add(b, d) }");
    scene.request.node_ms = (const double[]){300, 400, 200, 100, 0};
    scene_worker(1);
    scene_worker(1);
    scene_plan(STRATEGY_PIPELINE);
    assert_plan("x>a,c@0 a,c>z@1");
}

Test(plans, a_profile_holds_for_the_fastest_worker)
{
    scene_model("(float32[1] x) => (z) { a = Neg(x)  z = Neg(a) }");
    scene.request.node_ms = (const double[]){100, 400};
    scene_worker(40);
    scene_worker(10);
    scene_plan(STRATEGY_PIPELINE);
    assert_plan("x>a@1 a>z@0");
    cr_assert_float_eq(scene.made.segments.items[0].compute_ms, 400, 1e-6);
    cr_assert_float_eq(scene.made.segments.items[1].compute_ms, 400, 1e-6);
}

Test(plans, only_the_slow_stage_is_replicated_when_the_whole_does_not_fit)
{
    scene_layers(8);
    scene.request.node_ms = (const double[]){30, 30, 30, 30, 10, 10, 10, 10};
    for (int k = 0; k < 4; k++)
        scene_worker(1)->memory_bytes = 9 * MIB;
    scene_plan(STRATEGY_AUTO);
    cr_assert_gt(scene.made.predicted_per_second, 0.97 * 25);
    cr_assert_lt(scene.made.segments.count, 4);
    cr_assert_gt(scene.made.segments.count, 1);
}

Test(plans, of_nearly_equal_plans_the_one_with_least_memory_wins)
{
    scene_layers(8);
    scene_worker(1);
    scene_worker(1);
    scene_plan(STRATEGY_AUTO);
    assert_plan("t0>t4@0 t4>t8@1");

    scene_layers(7);
    scene_worker(1);
    scene_worker(1);
    scene_plan(STRATEGY_AUTO);
    assert_plan("t0>t7@0+1");
}

Test(plans, quantized_operators_stay_whole_and_share_only_quantized_tensors)
{
    make("(int8[4] x) => (z) { s = float32[] {0.5}  o = int8[] {0}"
         "  f = DequantizeLinear(x, s, o)  a = Neg(f)  r = Relu(a)  p = QuantizeLinear(r, s, o)"
         "  g = DequantizeLinear(p, s, o)  b = Abs(g)  q = QuantizeLinear(b, s, o)"
         "  h = DequantizeLinear(q, s, o)  c = Add(g, h)  z = QuantizeLinear(c, s, o) }",
         STRATEGY_PIPELINE, 0, SPEEDS(1, 1, 1, 1, 1));
    assert_plan("x>p@0 p>q@1 q,p>z@2");
    cr_assert_eq(scene.made.duties.items[4].idle, IDLE_NO_STAGE_LEFT);
}

Test(plans, groups_that_would_wait_for_each_other_become_one)
{
    make("(float32[4] x) => (z) { a = Neg(x)  s = ReduceMax<keepdims = 0>(a)"
         "  q = QuantizeLinear(a, s)  z = Identity(q) }",
         STRATEGY_PIPELINE, 0, SPEEDS(1, 1, 1, 1));
    assert_plan("x>q@0 q>z@1");
}

Test(plans, a_card_that_is_slow_to_start_nodes_is_no_faster_for_its_arithmetic)
{
    scene_layers(4);
    scene_worker(1e6)->nodes_per_second = 2;
    scene_plan(STRATEGY_AUTO);
    cr_assert_float_eq(scene.made.segments.items[0].compute_ms, 2000, 1);

    scene_worker(10);
    scene.request.objective = OBJECTIVE_LATENCY;
    scene_plan(STRATEGY_AUTO);
    assert_plan("t0>t4@1");
}

Test(plans, a_device_gets_the_nodes_that_it_can_run)
{
    scene_layers(4);
    plan_worker *card = scene_worker(10);
    card->falls_back = (const bool[]){true, false, false, false};
    card->fallback_gflops = 1;
    scene_worker(10);
    scene_plan(STRATEGY_PIPELINE);
    assert_plan("t0>t2@1 t2>t4@0");

    scene_plan(STRATEGY_REPLICATE);
    cr_assert_eq(scene.made.segments.items[0].fallbacks.count, 1);
    cr_assert_lt(3 * scene.made.duties.items[0].per_second, scene.made.duties.items[1].per_second);
}
