/* Plans for workers that hold weights already. */
#include <criterion/criterion.h>

#include "tests/partition/scene.h"

enum {
    LAYERS = 24,
    MOST_VALUES = 256
};

static bool held[SCENE_WORKERS][MOST_VALUES];
static const bool *holds[SCENE_WORKERS];

TestSuite(caches, .fini = scene_finish, .timeout = 60);

static int send_weights(const plan_segment *segment, int worker)
{
    int sent = 0;
    for (int i = 0; i < segment->nodes.count; i++) {
        value_id id = graph_node(scene.model, segment->nodes.items[i])->inputs[1];
        if (graph_value(scene.model, id)->kind == VALUE_CONSTANT) {
            sent += !held[worker][id];
            held[worker][id] = true;
        }
    }
    return sent;
}

/* Plans, gives the workers their weights, and returns how many they lacked. */
static int deploy(plan_strategy strategy)
{
    for (int k = 0; k < SCENE_WORKERS; k++)
        holds[k] = held[k];
    scene.request.holds = holds;
    scene_plan(strategy);
    int sent = 0;
    for (int i = 0; i < scene.made.segments.count; i++) {
        const plan_segment *segment = &scene.made.segments.items[i];
        for (int k = 0; k < segment->workers.count; k++)
            sent += send_weights(segment, segment->workers.items[k]);
    }
    return sent;
}

/* Each worker's measured speed is between 70% and all of its real one. */
static void measure_again(int start)
{
    for (int k = 0; k < scene.request.worker_count; k++)
        scene.workers[k].gflops = 7 + (start * 7 + k * (start + 3)) % 4;
}

static void expect_noise_to_send_nothing(plan_strategy strategy, int worker_count)
{
    while (scene.request.worker_count < worker_count)
        scene_worker(1);
    measure_again(0);
    cr_assert_gt(deploy(strategy), 0);
    for (int start = 1; start < 8; start++) {
        measure_again(start);
        cr_assert_eq(deploy(strategy), 0, "start %d", start);
    }
}

Test(caches, noise_moves_no_cut_of_a_pipeline)
{
    scene_layers(LAYERS);
    expect_noise_to_send_nothing(STRATEGY_PIPELINE, 4);
}

Test(caches, noise_moves_no_cut_among_many_workers)
{
    scene_layers(LAYERS);
    expect_noise_to_send_nothing(STRATEGY_AUTO, 9);
}

static void towers(int count, int height)
{
    text model = {0};
    text_append(&model, "(float32[512,128] x) => (");
    for (int t = 0; t < count; t++)
        text_append(&model, "%st%d_%d", t ? ", " : "", t, height);
    text_append(&model, ") {");
    for (int t = 0; t < count; t++) {
        text_append(&model, " t%d_0 = Mul(x, x)", t);
        for (int i = 0; i < height; i++)
            text_append(&model,
                        " w%d_%d = float32[128,128] random  t%d_%d = MatMul(t%d_%d, w%d_%d)", t, i,
                        t, i + 1, t, i, t, i);
    }
    text_append(&model, "}");
    scene_model(text_chars(&model));
    text_release(&model);
}

Test(caches, noise_moves_no_cut_of_a_graph_with_too_many_to_list)
{
    towers(7, 5);
    expect_noise_to_send_nothing(STRATEGY_PIPELINE, 3);
}

Test(caches, noise_moves_no_branch)
{
    towers(3, 4);
    scene.request.objective = OBJECTIVE_LATENCY;
    expect_noise_to_send_nothing(STRATEGY_AUTO, 3);
}

Test(caches, noise_does_not_wake_a_worker_that_was_idle)
{
    scene_layers(LAYERS);
    scene.request.objective = OBJECTIVE_LATENCY;
    expect_noise_to_send_nothing(STRATEGY_AUTO, 3);
}

static int deploy_with_links_of(double bytes_per_second)
{
    for (int k = 0; k < scene.request.worker_count; k++)
        scene.workers[k].link_bytes_per_second = bytes_per_second;
    return deploy(STRATEGY_AUTO);
}

Test(caches, a_worker_that_nearly_cut_the_latency_waits_for_a_clear_gain)
{
    towers(2, 4);
    scene.request.objective = OBJECTIVE_LATENCY;
    scene_worker(10);
    scene_worker(10);
    double link = 1e6;
    do {
        scene.request.holds = NULL;
        link *= 1.05;
        scene.workers[0].link_bytes_per_second = scene.workers[1].link_bytes_per_second = link;
        scene_plan(STRATEGY_AUTO);
    } while (scene.made.segments.count == 1);

    cr_assert_eq(deploy_with_links_of(link / 1.05), 8);
    cr_assert_eq(deploy_with_links_of(link * 1.25), 0);
    cr_assert(scene.made.keeps_cached);
    cr_assert_gt(deploy_with_links_of(link * 100), 0);
}

Test(caches, noise_moves_no_cut_around_stages_without_weights)
{
    text model = {0};
    text_append(&model, "(float32[512,64] t0) => (t6) {");
    for (int i = 0; i < 6; i++)
        text_append(&model,
                    " w%d = float32[64,64] random  m%d = MatMul(t%d, w%d)  t%d = Mul(m%d, m%d)", i,
                    i, i, i, i + 1, i, i);
    text_append(&model, "}");
    scene_model(text_chars(&model));
    text_release(&model);
    expect_noise_to_send_nothing(STRATEGY_PIPELINE, 12);
}

static void deploy_on_equal_workers(int count)
{
    scene_layers(LAYERS);
    for (int k = 0; k < count; k++)
        scene_worker(10);
    cr_assert_eq(deploy(STRATEGY_PIPELINE), LAYERS);
}

Test(caches, a_clearly_better_plan_replaces_the_cached_one)
{
    deploy_on_equal_workers(2);
    scene.workers[1].gflops = 14;
    cr_assert_eq(deploy(STRATEGY_PIPELINE), 0);
    cr_assert(scene.made.keeps_cached);
    scene.workers[1].gflops = 30;
    cr_assert_eq(deploy(STRATEGY_PIPELINE), LAYERS / 4);
    cr_assert_not(scene.made.keeps_cached);
}

Test(caches, changing_one_weight_sends_one)
{
    deploy_on_equal_workers(3);
    held[1][scene_value("w10")] = false;
    measure_again(1);
    cr_assert_eq(deploy(STRATEGY_PIPELINE), 1);
}

Test(caches, a_newcomer_gets_its_share)
{
    deploy_on_equal_workers(5);
    scene_worker(10);
    deploy(STRATEGY_AUTO);
    cr_assert_gt(scene.made.predicted_per_second, 0.96 * scene.made.bound_per_second);
}

Test(caches, a_newcomer_to_a_pipeline_gets_more_than_a_stage_without_weights)
{
    towers(1, 12);
    for (int k = 0; k < 3; k++)
        scene_worker(1);
    deploy(STRATEGY_PIPELINE);
    scene_worker(1);
    deploy(STRATEGY_PIPELINE);
    cr_assert_gt(scene.made.duties.items[3].busy, 0.8);
}

Test(caches, survivors_keep_their_ends_of_the_model)
{
    scene_layers(LAYERS);
    for (int i = 0; i < LAYERS / 3; i++) {
        held[1][graph_node(scene.model, i)->inputs[1]] = true;
        held[0][graph_node(scene.model, LAYERS - 1 - i)->inputs[1]] = true;
    }
    scene_worker(10);
    scene_worker(10);
    scene.request.is_recovery = true;
    cr_assert_eq(deploy(STRATEGY_AUTO), LAYERS / 3);
    assert_plan("t0>t12@1 t12>t24@0");
}

Test(caches, the_loss_of_a_replica_changes_nothing_else)
{
    scene_layers(LAYERS);
    for (int k = 0; k < 3; k++)
        scene_worker(10);
    deploy(STRATEGY_REPLICATE);
    scene.request.worker_count = 2;
    scene.request.is_recovery = true;
    deploy(STRATEGY_AUTO);
    assert_plan("t0>t24@0+1");
}
