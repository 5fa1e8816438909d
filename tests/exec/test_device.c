#include <criterion/criterion.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "common/base/budget.h"
#include "common/base/scheduling_class.h"
#include "common/exec/device.h"
#include "common/ir/infer.h"
#include "tests/support/run_graph.h"

TestSuite(cpu_device, .timeout = 60);

enum {
    WIDTH = 64
};

/* A test double for a weight on the coordinator: all zeros, and it counts what is read. */
typedef struct {
    source base;
    size_t bytes_read;
} counting_source;

static status read_zeros(source *self, uint64_t offset, void *into, size_t size, error *err)
{
    (void)offset;
    (void)err;
    ((counting_source *)self)->bytes_read += size;
    memset(into, 0, size);
    return OK;
}

static graph *product_with(counting_source *remote, const content_hash *hash)
{
    graph *g = parse_graph("(float32[2,64] x) => (z) { w = float32[] {0}  z = MatMul(x, w) }", 18);
    constant *weight = NULL;
    error err;
    cr_assert_eq(constant_from_source(&(tensor_type){DTYPE_F32, 2, {WIDTH, WIDTH}}, &remote->base,
                                      0, hash, &weight, &err),
                 OK);
    graph_set_input(g, g->first, 1, graph_add_constant(g, "remote", weight));
    constant_release(weight);
    cr_assert_eq(graph_infer(g, &err), OK, "%s", err.text);
    return g;
}

static void load_and_release(device *d, const graph *g)
{
    device_segment *segment = NULL;
    error err;
    cr_assert_eq(d->prepare(d, g, NULL, &segment, &err), OK, "%s", err.text);
    d->release(d, segment);
}

Test(cpu_device, packed_weights_outlive_a_plan_while_they_are_wanted)
{
    const size_t bytes = sizeof(float[WIDTH][WIDTH]);
    counting_source remote = {.base = {.references = 1, .size = bytes, .read = read_zeros}};
    const content_hash hash = {{7}};
    graph *g = product_with(&remote, &hash);
    device *d = NULL;
    error err;
    cr_assert_eq(cpu_device_new(&(cpu_options){.threads = 1}, &d, &err), OK);

    load_and_release(d, g);
    d->keep_only(d, &hash, 1);
    load_and_release(d, g);
    cr_assert_eq(remote.bytes_read, bytes);
    d->keep_only(d, NULL, 0);
    load_and_release(d, g);
    cr_assert_eq(remote.bytes_read, 2 * bytes);

    d->destroy(d);
    graph_free(g);
    cr_assert_eq(remote.base.references, 1);
}

static void *cancel_soon(void *flag)
{
    usleep(20000);
    atomic_store((atomic_bool *)flag, true);
    return NULL;
}

/* A device with one segment. */
typedef struct {
    atomic_bool cancel;
    device *device;
    device_segment *segment;
} rig;

static void set_up(rig *r, const char *graph_text)
{
    graph *g = parse_valid_graph(graph_text, 18);
    error err;
    cr_assert_eq(
        cpu_device_new(&(cpu_options){.threads = 1, .cancel = &r->cancel}, &r->device, &err), OK);
    cr_assert_eq(r->device->prepare(r->device, g, NULL, &r->segment, &err), OK, "%s", err.text);
    graph_free(g);
}

static void tear_down(rig *r)
{
    r->device->release(r->device, r->segment);
    r->device->destroy(r->device);
}

static status run_on(rig *r, const char *input_text)
{
    tensor input = parse_tensor(input_text);
    tensor output = {0};
    error err;
    status result = r->device->run(r->device, r->segment, &input, &output, &err);
    tensor_release(&input);
    tensor_release(&output);
    return result;
}

static void expect_cancellable(const char *graph_text, const char *input_text)
{
    rig r = {0};
    set_up(&r, graph_text);
    pthread_t canceller;
    cr_assert_eq(pthread_create(&canceller, NULL, cancel_soon, &r.cancel), 0);
    cr_assert_eq(run_on(&r, input_text), ERR_CANCELLED);
    pthread_join(canceller, NULL);
    tear_down(&r);
}

Test(cpu_device, cancelling_ends_even_an_endless_loop)
{
    expect_cancellable("(bool[] c) => (z) { z = Loop<body = (int64[] i, bool[] go, bool[] v)"
                       " => (go, v) {}>(_, c, c) }",
                       "bool[] {1}");
}

/* Finishing would take far longer than the timeout: it is 17 TFLOP. */
Test(cpu_device, cancelling_ends_a_long_kernel)
{
    expect_cancellable("(float32[1,1,1,1] x) => (z) { w = float32[8,1,256,256] random"
                       "  z = Conv<pads = [2175, 2175, 2175, 2175]>(x, w) }",
                       "float32[1,1,1,1] {1}");
}

Test(cpu_device, plans_for_other_shapes_give_way_to_a_request)
{
    /* Each plan holds `fill`, since a shape depends on it: 8 MiB for n = 2. */
    rig r = {0};
    set_up(&r, "(int64[1] n) => (z) { k = int64[1] {524288}  count = Mul(n, k)"
               "  fill = Expand(n, count)  most = ReduceMax(fill)  z = ConstantOfShape(most) }");
    budget_set_limit(INT64_MAX - budget_left() + (22 << 20));
    cr_assert_eq(run_on(&r, "int64[1] {2}"), OK);
    cr_assert_eq(run_on(&r, "int64[1] {3}"), OK);
    cr_assert_eq(run_on(&r, "int64[1] {5}"), OK);
    cr_assert_eq(run_on(&r, "int64[1] {6}"), ERR_NO_MEMORY);
    cr_assert_eq(run_on(&r, "int64[1] {4}"), OK);
    tear_down(&r);
}

Test(cpu_device, times_the_nodes_that_it_was_given)
{
    rig r = {0};
    set_up(&r, "(float32[64,64] x) => (z) { w = float32[64,64] random"
               "  t = Transpose(w) \"at load\"  y = MatMul(x, t) \"product\""
               "  z = MeanVarianceNormalization<axes = [0]>(y) \"expanded\" }");
    node_time *times;
    cr_assert_eq(run_on(&r, "float32[64,64] random"), OK);
    r.device->record_times(r.device, r.segment);
    cr_assert_eq(run_on(&r, "float32[1,1] random"), ERR_INPUT);
    cr_assert_eq(r.device->node_times(r.device, r.segment, &times), 0);

    for (int i = 0; i < 100; i++)
        cr_assert_eq(run_on(&r, "float32[64,64] random"), OK);
    cr_assert_eq(r.device->node_times(r.device, r.segment, &times), 3);
    const char *names[] = {"at load", "product", "expanded"};
    for (int i = 0; i < 3; i++) {
        cr_assert_str_eq(times[i].name, names[i]);
        cr_assert_eq(times[i].ms > 0, i > 0, "%s: %g", names[i], times[i].ms);
    }
    free(times);
    tear_down(&r);
}

Test(cpu_device, the_probe_makes_do_with_little_memory_and_can_be_cancelled)
{
    atomic_bool cancel = false;
    device *d = NULL;
    error err;
    cr_assert_eq(cpu_device_new(&(cpu_options){.threads = 2, .cancel = &cancel}, &d, &err), OK);
    budget_set_limit(INT64_MAX - budget_left() + (6 << 20));
    device_speed speed = {0};
    cr_assert_eq(d->probe(d, &speed, &err), OK, "%s", err.text);

    /* Bounds that only a wrong unit would break. */
    cr_assert(speed.flops_per_second > 1e6 && speed.flops_per_second < 1e13);
    cr_assert(speed.bytes_per_second > 1e6 && speed.bytes_per_second < 1e13);
    cr_assert(speed.scheduling_class > 0 && speed.scheduling_class == scheduling_class_find(""));
    cancel = true;
    cr_assert_eq(d->probe(d, &speed, &err), ERR_CANCELLED);
    d->destroy(d);
}

Test(cpu_device, an_unknown_instruction_set_is_refused)
{
    device *d;
    error err;
    cr_assert_eq(cpu_device_new(&(cpu_options){.threads = 1, .isa_cap = "sse9"}, &d, &err),
                 ERR_USAGE);
    cr_assert(strstr(err.text, "sse9"), "%s", err.text);
}
