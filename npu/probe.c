/* The models are chains of matrix products. A wide one takes the time of its arithmetic with many
 * rows, and the time of reading its weights with one. A tiny one takes the time that the runtime
 * needs to start its nodes. */
#include "npu/probe.h"

#include <math.h>

#include "common/base/clock.h"
#include "common/ir/builder.h"
#include "common/ops/registry.h"

enum {
    OPSET = 17,
    MANY_ROWS = 256,
    TRIAL_NS = 60 * 1000 * 1000,

    /* Of the input and the output, so that copying them to a card and back takes little time. */
    PORT_WIDTH = 16,

    /* A device that is this slow for one row would take many seconds for them all. */
    EMULATOR_RUNS_PER_SECOND = 16,
};

typedef struct {
    int layers;
    int width;
} chain;

static const chain WIDE = {.layers = 6, .width = 1024};
static const chain TINY = {.layers = 32, .width = PORT_WIDTH};

/* Numbers that no compiler can find a pattern in, and that keep their size from layer to layer. */
static status new_matrix(int64_t rows, int64_t columns, uint32_t seed, tensor *out, error *err)
{
    TRY(tensor_new(NULL, &(tensor_type){DTYPE_F32, 2, {rows, columns}}, out, err));
    float scale = 0x1p-30F / sqrtf((float)rows);
    for (int64_t i = 0; i < rows * columns; i++) {
        seed = seed * 1664525 + 1013904223;
        ((float *)out->data)[i] = (float)(int32_t)seed * scale;
    }
    return OK;
}

static status add_layers(graph *g, chain shape, error *err)
{
    tensor_type type = {DTYPE_F32, 2, {dim_new_symbol(g->context->symbols, "rows"), PORT_WIDTH}};
    value_id x = graph_add_input(g, "x", &type, NULL);
    builder b;
    builder_start(&b, g, NO_NODE, "probe");
    for (int layer = 1; layer <= shape.layers; layer++) {
        tensor numbers;
        TRY(new_matrix(layer == 1 ? PORT_WIDTH : shape.width,
                       layer == shape.layers ? PORT_WIDTH : shape.width, (uint32_t)layer, &numbers,
                       err));
        constant *weight = constant_from_tensor(&numbers);
        x = BUILD(&b, "Relu", BUILD(&b, "MatMul", x, graph_add_constant(g, "w", weight)));
        constant_release(weight);
    }
    TRY(builder_finish(&b, err));
    graph_add_output(g, x, NULL);
    return OK;
}

static double weight_count(chain shape)
{
    return (double)shape.width * ((shape.layers - 2.0) * shape.width + 2 * PORT_WIDTH);
}

static status prepare_chain(device *d, chain shape, device_segment **out, error *err)
{
    bool only_f16 = d->info.abilities.quirks & DEVICE_ONLY_F16;
    const segment_terms terms = {.precision = only_f16 ? DTYPE_F16 : DTYPE_NONE};
    ir_context *context = ir_context_new(registry_find, OPSET);
    graph *g = graph_new(context);
    ir_context_release(context);
    status result = add_layers(g, shape, err);
    if (result == OK)
        result = d->prepare(d, g, &terms, out, err);
    graph_free(g);
    return result;
}

static status run_once(device *d, device_segment *segment, const tensor *input, error *err)
{
    tensor output;
    TRY(d->run(d, segment, input, &output, err));
    tensor_release(&output);
    return OK;
}

static status runs_per_second(device *d, device_segment *segment, int rows, double *out, error *err)
{
    tensor input;
    TRY(new_matrix(rows, PORT_WIDTH, 0, &input, err));
    status result = run_once(d, segment, &input, err);
    int64_t start_ns = clock_now_ns();
    int runs = 0;
    for (; result == OK && (runs == 0 || clock_now_ns() - start_ns < TRIAL_NS); runs++)
        result = run_once(d, segment, &input, err);
    *out = runs * 1e9 / (double)(clock_now_ns() - start_ns);
    tensor_release(&input);
    return result;
}

static status measure_wide(device *d, device_speed *out, error *err)
{
    device_segment *segment;
    TRY(prepare_chain(d, WIDE, &segment, err));
    double readings = 0;
    status result = runs_per_second(d, segment, 1, &readings, err);
    double products = readings / MANY_ROWS;
    if (result == OK && readings > EMULATOR_RUNS_PER_SECOND)
        result = runs_per_second(d, segment, MANY_ROWS, &products, err);
    d->release(d, segment);
    out->flops_per_second = products * 2 * MANY_ROWS * weight_count(WIDE);
    out->bytes_per_second = readings * weight_count(WIDE) * sizeof(float);
    return result;
}

/* The planner sees a product and its Relu as one node. */
static status measure_tiny(device *d, device_speed *out, error *err)
{
    device_segment *segment;
    TRY(prepare_chain(d, TINY, &segment, err));
    double runs = 0;
    status result = runs_per_second(d, segment, 1, &runs, err);
    d->release(d, segment);
    out->nodes_per_second = runs * TINY.layers;
    return result;
}

status probe_by_model(device *d, device_speed *speed, error *err)
{
    device_speed found = *speed;
    status result = measure_wide(d, &found, err);
    if (result == OK && found.nodes_per_second == 0)
        result = measure_tiny(d, &found, err);
    if (result != OK)
        return error_wrap(err, "measuring %s", d->info.name);
    *speed = found;
    return OK;
}
