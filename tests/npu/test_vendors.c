/* The vendors' real libraries, on their CPU targets. */
#include <stdlib.h>
#include <string.h>

#include "tests/e2e/programs.h"
#include "tests/npu/conformance.h"
#include "tests/npu/random_graphs.h"

static const char *openvino_library;
static const char *ort_library;

/* The shape of `x` is needed again at the end, so it crosses any cut. */
static void put_example(void)
{
    sandbox_enter();
    openvino_library = getenv("WEFT_TEST_OPENVINO");
    ort_library = getenv("WEFT_TEST_ORT");
    put_model("m.onnx", "(float32[n,s,64] x, int64[2] i) => (z, j) {"
                        "  u = float32[64,64] random  v = float32[64,64] random"
                        "  row = int64[2] {-1, 64}  shape = Shape(x)  flat = Reshape(x, row)"
                        "  j = Add(i, i) \"double\"  m = MatMul(flat, u)  a = Tanh(m)"
                        "  p = MatMul(a, v)  b = Sigmoid(p)  r = Reshape(b, shape)"
                        "  z = Softmax<axis = 1>(r) }");
    put_tensor("x.npy", "float32[2,3,64] random");
    put_tensor("i.npy", "int64[2] {8589934597, -7}");
}

TestSuite(vendors, .timeout = 300, .init = put_example, .fini = programs_finish);

#define NEED_LIBRARIES()                                                                           \
    if (!openvino_library || !ort_library)                                                         \
    cr_skip_test("WEFT_TEST_OPENVINO and WEFT_TEST_ORT do not name the libraries")

#define REQUEST "--model m.onnx --workers hosts.txt --input x=x.npy --input i=i.npy "

static process *start_on(const char *name, const char *flags)
{
    const char *library = strncmp(name, "ort:", 4) == 0 ? ort_library : openvino_library;
    return start_program(program_path("worker"),
                         arena_printf(sandbox_memory(),
                                      "--listen 127.0.0.1:0 --threads 1 --device %s "
                                      "--device-library %s %s",
                                      name, library, flags));
}

/* `second` may be NULL. */
static void list_hosts(process *first, process *second)
{
    put_file("hosts.txt",
             arena_printf(sandbox_memory(), "%s\n%s\n", await_listening(first)->address,
                          second ? await_listening(second)->address : ""));
}

static int count_in_log(const process *p, const char *words)
{
    int count = 0;
    for (const char *at = file_contents(p->log_path); (at = strstr(at, words)); at++)
        count++;
    return count;
}

Test(vendors, openvino_conforms_also_from_the_cache)
{
    NEED_LIBRARIES();
    device_request request = {.name = "openvino:CPU",
                              .library = openvino_library,
                              .cpu = {.threads = 1},
                              .cache = weight_cache_open("cache", 1 << 30)};
    expect_conformance(&request);
    expect_conformance(&request);
    weight_cache_close(request.cache);
}

Test(vendors, onnx_runtime_conforms)
{
    NEED_LIBRARIES();
    expect_conformance(
        &(device_request){.name = "ort:CPU", .library = ort_library, .cpu = {.threads = 1}});
}

static void try_random_graphs(device_request request)
{
    error err;
    device *d;
    EXPECT_OK(npu_device_open(&request, &d, &err));
    bool keeps_f32 = !(d->info.abilities.quirks & DEVICE_ONLY_F16);
    if (keeps_f32)
        expect_random_graphs_agree(d);
    d->destroy(d);
    if (!keeps_f32)
        cr_skip_test("the random graphs need a device that keeps f32");
}

Test(vendors, random_graphs_agree_on_openvino)
{
    NEED_LIBRARIES();
    try_random_graphs((device_request){
        .name = "openvino:CPU", .library = openvino_library, .cpu = {.threads = 1}});
}

Test(vendors, random_graphs_agree_on_onnx_runtime)
{
    NEED_LIBRARIES();
    try_random_graphs(
        (device_request){.name = "ort:CPU", .library = ort_library, .cpu = {.threads = 1}});
}

/* For whoever has the hardware. The options are separated by spaces. */
static device_request named_device(void)
{
    static const char *options[16];
    device_request request = {.name = getenv("WEFT_TEST_DEVICE"),
                              .library = getenv("WEFT_TEST_DEVICE_LIBRARY"),
                              .options = options,
                              .cpu = {.threads = 1}};
    if (!request.name)
        cr_skip_test("WEFT_TEST_DEVICE names no device");
    const char *given = getenv("WEFT_TEST_DEVICE_OPTIONS");
    char *rest = given && *given ? arena_strdup(sandbox_memory(), given) : NULL;
    while (rest && request.option_count < COUNT_OF(options))
        options[request.option_count++] = strsep(&rest, " ");
    return request;
}

Test(vendors, the_named_device_conforms)
{
    device_request request = named_device();
    expect_conformance(&request);
}

Test(vendors, the_named_device_agrees_on_random_graphs)
{
    try_random_graphs(named_device());
}

Test(vendors, a_pipeline_verifies_with_an_error_for_each_segment)
{
    NEED_LIBRARIES();
    list_hosts(start_on("openvino:CPU", "--cache none"), start_on("ort:CPU", "--cache none"));
    process *p = coordinator("verify " REQUEST "--cut a --precision f16 --json", 0);
    cr_assert_eq(json_array_size(reported(p, "verify/segments")), 2);
    cr_assert(json_is_real(reported(p, "verify/segments/1/error")));
    cr_assert_lt(json_real_value(reported(p, "verify/segments/1/error")), 1e-2);
}

Test(vendors, the_plan_foretells_the_fallback)
{
    NEED_LIBRARIES();
    list_hosts(start_on("openvino:CPU", "--device-option fallback=Softmax"), NULL);
    expect_mentions(coordinator("plan --model m.onnx --workers hosts.txt", 0)->out,
                    "2 nodes on the CPU|Add|Softmax");
    process *p = coordinator("run " REQUEST "--output out --json", 0);
    cr_assert_str_eq(reported_text(p, "workers/0/fallback_nodes"), "2");
    expect_tensor_file("out/j.npy", "int64[2] {17179869194, -14}");
}

Test(vendors, no_fallback_refuses_before_deploying)
{
    NEED_LIBRARIES();
    list_hosts(start_on("openvino:CPU", "--no-fallback"), NULL);
    expect_mentions(coordinator("plan --model m.onnx --workers hosts.txt", 2)->log,
                    "worker 127.0.0.1|\"double\"|--no-fallback|large integers");
}

/* The CPU provider has no Where for bool, which the rule does not know. */
Test(vendors, what_onnx_runtime_refuses_runs_on_the_cpu)
{
    NEED_LIBRARIES();
    put_model("m.onnx", "(bool[2,2] x, bool[2] i) => (z) { t = Transpose(x)  z = Where(i, t, x) }");
    put_tensor("x.npy", "bool[2,2] {0, 1, 0, 0}");
    put_tensor("i.npy", "bool[2] {1, 0}");
    process *worker = start_on("ort:CPU", "--cache none");
    list_hosts(worker, NULL);
    process *p = coordinator("run " REQUEST "--output out --json", 0);
    expect_tensor_file("out/z.npy", "bool[2,2] {0, 1, 1, 0}");
    cr_assert_str_eq(reported_text(p, "workers/0/fallback_nodes"), "1");
    expect_mentions(file_contents(worker->log_path), "refuses Where|ONNX Runtime:");

    list_hosts(start_on("ort:CPU", "--cache none --no-fallback"), NULL);
    expect_mentions(coordinator("run " REQUEST "--output refused", 2)->log,
                    "refuses the model|ONNX Runtime:");
}

Test(vendors, listed_sizes_are_compiled_ahead_and_kept)
{
    NEED_LIBRARIES();
    process *worker = start_on("openvino:CPU", "--verbose --cache cache");
    list_hosts(worker, NULL);
    int probes = count_in_log(worker, ": compiled ");
    coordinator("run " REQUEST "--cut b --dim n=2 --dim s=5,3,7", 0);
    cr_assert_eq(count_in_log(worker, ": compiled "), probes + 2 * 3);

    process *later = start_on("openvino:CPU", "--verbose --cache cache");
    list_hosts(later, NULL);
    int compiled = count_in_log(later, ": compiled ");
    int taken = count_in_log(later, "from the cache");
    coordinator("run " REQUEST "--cut b --dim n=2 --dim s=5,3,7", 0);
    cr_assert_eq(count_in_log(later, ": compiled "), compiled);
    cr_assert_eq(count_in_log(later, "from the cache"), taken + 2 * 3);
}

Test(vendors, a_device_that_is_not_there_is_named_beside_those_that_are)
{
    NEED_LIBRARIES();
    expect_mentions(expect_exit(start_on("openvino:TPU", "--verbose"), 2)->log, "no TPU|finds CPU");
    expect_mentions(expect_exit(start_on("ort:QNN", "--verbose"), 2)->log, "CPU and no QNN");
    expect_mentions(expect_exit(start_on("ort:CPU", "--list-devices"), 0)->out,
                    "cpu |ort:CPU |ONNX Runtime 1.|not found");
}
