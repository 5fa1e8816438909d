#include <unistd.h>
#include <utime.h>

#include "common/base/budget.h"
#include "common/base/scheduling_class.h"
#include "common/offload/traits.h"
#include "npu/library.h"
#include "npu/scratch.h"
#include "tests/npu/conformance.h"
#include "tests/npu/double.h"
#include "tests/npu/random_graphs.h"
#include "tests/npu/trial.h"
#include "tests/support/sandbox.h"

static const char ANY_LENGTH[] = "(float32[n] x) => (z) { z = Tanh(x) }";

static device *opened;
static trial current;
static error err;

static void finish(void)
{
    if (current.segment)
        trial_end(&current);
    if (opened)
        opened->destroy(opened);
    sandbox_leave();
}

TestSuite(accelerator, .timeout = 120, .init = sandbox_enter, .fini = finish);

static void start(const char *option, const char *graph_text, const segment_terms *terms)
{
    opened = double_open(option, false, NULL);
    EXPECT_OK(trial_start(opened, graph_text, terms, &current, &err));
}

static status run_length(int length)
{
    return trial_run(&current, TEXTS(arena_printf(sandbox_memory(), "float32[%d] random", length)),
                     &err);
}

static void expect_device_got(const char *operators, int fallback_nodes)
{
    cr_expect_str_eq(text_chars(&vendor.operators), operators);
    cr_expect_eq(opened->fallback_nodes(opened, current.segment), fallback_nodes);
}

Test(accelerator, the_cpu_conforms)
{
    EXPECT_OK(cpu_device_new(&(cpu_options){.threads = 1}, &opened, &err));
    expect_device_conforms(opened);
}

Test(accelerator, the_double_conforms)
{
    expect_device_conforms(opened = double_open(NULL, false, NULL));
}

Test(accelerator, a_double_that_narrows_conforms)
{
    vendor.quirks = DEVICE_NARROWS_INT64 | DEVICE_ONLY_F16;
    expect_device_conforms(opened = double_open(NULL, false, NULL));
}

Test(accelerator, random_graphs_agree_however_they_are_split)
{
    vendor.quirks = DEVICE_NARROWS_INT64;
    expect_random_graphs_agree(opened = double_open("fallback=Softmax,Concat,Tanh", false, NULL));
}

Test(accelerator, parallel_branches_share_their_crossings)
{
    start("fallback=Softmax",
          "(float32[2,2] x) => (z) { a = Transpose(x)  b = Softmax(a)  c = MatMul(b, b)"
          "  d = MatMul(x, x)  e = Softmax(d)  z = MatMul(c, e) }",
          NULL);
    EXPECT_OK(trial_run(&current, TEXTS("float32[2,2] random"), &err));
    expect_device_got("Transpose MatMul | MatMul MatMul | ", 2);
}

Test(accelerator, a_quantized_group_stays_whole_across_a_fallback)
{
    start("fallback=Softmax",
          "(int8[2,2] q) => (z) { s = float32[] {0.5}  w = int8[2,2] {1, 2, 3, 4}"
          "  a = DequantizeLinear(q, s)  b = DequantizeLinear(w, s)  m = MatMul(a, b)"
          "  p = Softmax(m)  r = QuantizeLinear(p, s)  c = DequantizeLinear(r, s)"
          "  n = MatMul(c, b)  z = QuantizeLinear(n, s) }",
          NULL);
    EXPECT_OK(trial_run(&current, TEXTS("int8[2,2] random"), &err));
    expect_device_got("DequantizeLinear DequantizeLinear MatMul | "
                      "DequantizeLinear DequantizeLinear MatMul QuantizeLinear | ",
                      1);
}

Test(accelerator, only_integers_that_may_be_large_fall_back)
{
    vendor.quirks = DEVICE_NARROWS_INT64;
    start(NULL,
          "(float32[2,3] x, int64[2] i) => (f, j) {"
          "  best = ArgMax(x)  f = Cast<to = 1>(best)  j = Add(i, i) }",
          NULL);
    EXPECT_OK(trial_run(&current, TEXTS("float32[2,3] random", "int64[2] random"), &err));
    expect_device_got("ArgMax Cast | ", 1);
}

Test(accelerator, a_shape_that_crosses_a_cut_is_compiled_in)
{
    start(NULL, "(float32[6] x, int64[2] s) => (z) { r = Reshape(x, s)  z = Softmax(r) }",
          &(segment_terms){.input_traits = (const int[]){0, TRAIT_FIXED}});
    EXPECT_OK(trial_run(&current, TEXTS("float32[6] random", "int64[2] {2, 3}"), &err));
    EXPECT_OK(trial_run(&current, TEXTS("float32[6] random", "int64[2] {3, 2}"), &err));
    expect_device_got("Reshape Softmax | Reshape Softmax | ", 0);
}

Test(accelerator, an_unsteady_input_causes_no_compile)
{
    start(NULL, ANY_LENGTH, &(segment_terms){.input_traits = (const int[]){TRAIT_UNSTEADY}});
    EXPECT_OK(run_length(2));
    EXPECT_OK(run_length(3));
    expect_device_got("", 1);
}

Test(accelerator, shapes_ahead_are_compiled_in_preparing_and_stay)
{
    const tensor ahead[] = {{.type = {DTYPE_F32, 1, {2}}}, {.type = {DTYPE_F32, 1, {3}}}};
    start("shapes=1", ANY_LENGTH, &(segment_terms){.ahead = ahead, .ahead_count = 2});
    cr_assert_eq(vendor.compiles, 2);
    static const int lengths[] = {4, 5, 6, 2, 3};
    for (int i = 0; i < COUNT_OF(lengths); i++)
        EXPECT_OK(run_length(lengths[i]));
    cr_assert(vendor.compiles == 5 && vendor.loaded == 3);
}

Test(accelerator, the_least_recently_used_shape_goes)
{
    start("shapes=2", ANY_LENGTH, NULL);
    static const int lengths[] = {1, 2, 1, 3, 1, 2};
    for (int i = 0; i < COUNT_OF(lengths); i++)
        EXPECT_OK(run_length(lengths[i]));
    cr_assert(vendor.compiles == 4 && vendor.loaded == 2);
}

Test(accelerator, a_full_card_gives_up_other_shapes)
{
    vendor.most_loaded = 1;
    start(NULL, ANY_LENGTH, NULL);
    EXPECT_OK(run_length(1));
    EXPECT_OK(run_length(2));
}

static void allow_mebibytes(int64_t count)
{
    budget_set_limit(INT64_MAX - budget_left() + (count << 20));
}

Test(accelerator, a_shape_past_the_budget_fails_alone_before_it_is_compiled)
{
    start(NULL,
          "(float32[n] x) => (z) { axis = int64[1] {1}  column = Unsqueeze(x, axis)"
          "  square = Mul(column, x)  z = ReduceMax(square) }",
          NULL);
    allow_mebibytes(128);
    EXPECT_ERROR(run_length(8192), ERR_NO_MEMORY, "compiling for the device|256.1 MiB more");
    cr_assert_eq(vendor.compiles, 0);
    EXPECT_OK(run_length(8));
}

Test(accelerator, what_a_library_takes_by_itself_counts_against_the_budget)
{
    start(NULL, ANY_LENGTH, NULL);
    allow_mebibytes(128);
    vendor.hidden_bytes = 80 << 20;
    EXPECT_OK(run_length(1));
    cr_assert_lt(budget_left(), 56 << 20);
    EXPECT_OK(run_length(2));
    cr_assert_eq(vendor.loaded, 1);
    vendor.hidden_bytes = 160 << 20;
    EXPECT_ERROR(run_length(3), ERR_NO_MEMORY, "budget");
    cr_assert_eq(vendor.loaded, 0);
}

Test(accelerator, a_node_that_the_compiler_refuses_runs_on_the_cpu)
{
    vendor.refused = "Softmax";
    start(NULL,
          "(float32[2,2] x) => (z) { a = Transpose(x)  b = MatMul(a, x)  c = Softmax(b)"
          "  d = MatMul(c, a)  z = MatMul(d, b) }",
          NULL);
    EXPECT_OK(trial_run(&current, TEXTS("float32[2,2] random"), &err));
    cr_expect_eq(opened->fallback_nodes(opened, current.segment), 1);
    cr_expect(vendor.loaded == 2 && vendor.runs == 2);
}

Test(accelerator, an_operator_that_is_refused_twice_is_not_sought_again)
{
    text model = {0};
    text_append(&model, "(float32[2,2] t0) => (t32) {");
    for (int i = 0; i < 32; i++)
        text_append(&model, " s%d = Softmax(t%d)  t%d = MatMul(s%d, t0)", i, i, i + 1, i);
    text_append(&model, "}");
    vendor.refused = "Softmax";
    start(NULL, text_chars(&model), NULL);
    text_release(&model);
    EXPECT_OK(trial_run(&current, TEXTS("float32[2,2] random"), &err));
    cr_expect_eq(opened->fallback_nodes(opened, current.segment), 32);
    cr_expect_eq(vendor.runs, 32);
    cr_expect_leq(vendor.refusals, 2 * 7);
}

Test(accelerator, nodes_that_are_refused_only_together_fall_back_together)
{
    vendor.refused = "Transpose Softmax";
    start(NULL,
          "(float32[2,2] x) => (z) { a = Softmax(x)  b = Transpose(a)  c = Concat<axis = 0>(b, x)"
          "  z = MatMul(c, x) }",
          NULL);
    EXPECT_OK(trial_run(&current, TEXTS("float32[2,2] random"), &err));
    expect_device_got("Softmax | Transpose | Concat MatMul | ", 2);
}

Test(accelerator, a_cancelled_search_compiles_no_more)
{
    vendor.refused = "Softmax";
    vendor.cancels_on_refusal = true;
    start(NULL, "(float32[2,2] x) => (z) { a = MatMul(x, x)  z = Softmax(a) }", NULL);
    cr_assert_eq(trial_run(&current, TEXTS("float32[2,2] random"), &err), ERR_CANCELLED);
    cr_assert(vendor.refusals == 1 && vendor.compiles == 0);
}

Test(accelerator, random_graphs_agree_whatever_is_refused)
{
    vendor.refused = "Add";
    expect_random_graphs_agree(opened = double_open(NULL, false, NULL));
    cr_expect_gt(vendor.refusals, 0);
}

Test(accelerator, a_compiler_that_refuses_the_probe_is_not_measured_as_the_cpu)
{
    vendor.refused = "MatMul";
    opened = double_open(NULL, false, NULL);
    device_speed speed;
    EXPECT_ERROR(opened->probe(opened, &speed, &err), ERR_UNSUPPORTED, "measuring|own words");
}

static int64_t probed_class(bool is_processor)
{
    vendor.is_processor = is_processor;
    device *d = double_open(NULL, false, NULL);
    device_speed speed;
    EXPECT_OK(d->probe(d, &speed, &err));
    d->destroy(d);
    return speed.scheduling_class;
}

Test(accelerator, only_a_runtime_on_the_hosts_cores_shares_its_figures_with_others_there)
{
    cr_assert_eq(probed_class(false), 0);
    cr_assert_eq(probed_class(true), scheduling_class_find(""));
}

static status code_for(const char *message)
{
    library_error("vendor", message, ERR_IO, &err);
    return err.code;
}

Test(accelerator, a_card_that_is_full_is_not_taken_for_broken)
{
    cr_expect_eq(code_for("Available memory of 0 is smaller than requested bytes of 256"),
                 ERR_NO_MEMORY);
    cr_expect_eq(code_for("Failed to allocate memory for requested buffer of size 256"),
                 ERR_NO_MEMORY);
    cr_expect_eq(code_for("CUBLAS failure 3: CUBLAS_STATUS_ALLOC_FAILED"), ERR_NO_MEMORY);
    cr_expect_eq(code_for("CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"), ERR_NO_MEMORY);
    cr_expect_eq(code_for("CUDA failure 700: an illegal memory access was encountered"), ERR_IO);
}

Test(accelerator, a_compiler_that_ran_out_of_time_is_not_tried_again)
{
    start(NULL, ANY_LENGTH, NULL);
    vendor.compile_failure = ERR_MODEL;
    EXPECT_ERROR(run_length(1), ERR_MODEL, "vendor's own words");
    vendor.compile_failure = OK;
    EXPECT_ERROR(run_length(1), ERR_MODEL, "vendor's own words");
}

Test(accelerator, without_fallback_errors_keep_their_code_and_the_vendors_words)
{
    opened = double_open(NULL, true, NULL);
    EXPECT_OK(trial_start(opened, ANY_LENGTH, NULL, &current, &err));
    vendor.compile_failure = ERR_UNSUPPORTED;
    EXPECT_ERROR(run_length(1), ERR_UNSUPPORTED, "double:0 refuses|fallback=|vendor's own words");
    vendor.compile_failure = OK;
    EXPECT_ERROR(run_length(1), ERR_UNSUPPORTED, "vendor's own words"); /* without asking again */
    vendor.run_failure = ERR_IO;
    EXPECT_ERROR(run_length(2), ERR_IO, "vendor's own words");
    vendor.run_failure = OK;
    EXPECT_OK(run_length(2));
}

Test(accelerator, f32_is_lowered_only_when_allowed)
{
    vendor.quirks = DEVICE_ONLY_F16;
    opened = double_open(NULL, false, NULL);
    EXPECT_ERROR(trial_start(opened, ANY_LENGTH, &(segment_terms){0}, &current, &err),
                 ERR_UNSUPPORTED, "Tanh|--precision f16");
    EXPECT_OK(trial_start(opened, "(float16[2] x) => (z) { z = Tanh(x) }", &(segment_terms){0},
                          &current, &err));
}

Test(accelerator, no_fallback_names_the_node_and_the_reason)
{
    opened = double_open(NULL, true, NULL);
    EXPECT_ERROR(
        trial_start(opened, "(float64[2] x) => (z) { z = Neg(x) \"flip\" }", NULL, &current, &err),
        ERR_UNSUPPORTED, "\"flip\"|--no-fallback|element type");
}

Test(accelerator, opening_removes_the_files_of_a_killed_compile_and_no_others)
{
    cr_assert_eq(setenv("TMPDIR", sandbox_path("."), true), 0);
    scratch_folder in_use;
    EXPECT_OK(scratch_open(&in_use, &err));
    put_file("weft-device-killed/model.onnx", "");
    put_file("weft-unrelated/file", "");
    const char *old[] = {in_use.path, "weft-device-killed", "weft-unrelated"};
    for (int i = 0; i < COUNT_OF(old); i++)
        cr_assert_eq(utime(old[i], &(struct utimbuf){0}), 0);

    opened = double_open(NULL, false, NULL);
    cr_assert_eq(access(in_use.path, F_OK), 0);
    scratch_close(&in_use);
    cr_assert_str_eq(folder_contents("."), "weft-unrelated");
}

Test(accelerator, mistakes_in_the_request_are_named)
{
    static const struct {
        const char *name;
        const char *option;
        const char *words;
    } mistakes[] = {
        {"tpu:0", "a=b", "tpu:0|cpu, openvino:TARGET"},
        {"openvino", "a=b", "needs a target"},
        {"ort:CPU", "shapes", "KEY=VALUE"},
        {"ort:CPU", "shapes=0", "from 1 to"},
        {"ort:CPU", "fallback=Relu,Rellu", "\"Rellu\""},
        {"ort:CPU", "shapes=1", "has no libonnxruntime.so"},
    };
    for (int i = 0; i < COUNT_OF(mistakes); i++) {
        device_request request = {.name = mistakes[i].name,
                                  .library = ".",
                                  .options = &mistakes[i].option,
                                  .option_count = 1};
        EXPECT_ERROR(npu_device_open(&request, &opened, &err), ERR_USAGE, mistakes[i].words);
    }
}
