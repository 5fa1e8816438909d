#include "tests/npu/double.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/exec/program.h"
#include "common/formats/onnx_import.h"
#include "common/ir/estimate.h"
#include "common/offload/operators.h"
#include "tests/support/sandbox.h"

enum {
    OPSET = 17
};

runtime_double vendor;

static cpu *machine;
static atomic_bool cancel;

struct runtime_model {
    program *program;
    int output_count;
    void *hidden;
    size_t hidden_bytes;
};

static void expect_port(const graph *g, value_id id, const char *name, const tensor_type *type)
{
    const value *v = graph_value(g, id);
    cr_assert_str_eq(v->name, name);
    cr_assert(type_equal(&v->type, type) && type_elements(type) > 0 && value_is_used(v));
}

static void expect_plain(const graph *g, const model_ports *ports)
{
    arena *memory = sandbox_memory();
    cr_assert(g->inputs.count == ports->input_count && ports->input_count > 0);
    cr_assert_eq(g->outputs.count, ports->output_count);
    for (int i = 0; i < g->inputs.count; i++)
        expect_port(g, g->inputs.items[i], arena_printf(memory, "i%d", i), &ports->inputs[i]);
    for (int i = 0; i < g->outputs.count; i++)
        expect_port(g, g->outputs.items[i].value, arena_printf(memory, "o%d", i),
                    &ports->outputs[i]);
    bool *known_at_load = ARENA_NEW(memory, bool, g->values.count);
    graph_mark_known_at_load(g, known_at_load);
    FOR_EACH_NODE (g, id) {
        const node *n = graph_node(g, id);
        cr_assert(n->domain[0] == '\0' && n->opset == OPSET && !n->body, "%s", n->op_type);
        cr_assert(shape_is_static(&graph_value(g, n->outputs[0])->type));
        cr_assert(!known_at_load[n->outputs[0]] || node_is(n, "DequantizeLinear"));
    }
}

static bool is_refused(const graph *g)
{
    char *rest = vendor.refused ? arena_strdup(sandbox_memory(), vendor.refused) : NULL;
    while (rest) {
        const char *op_type = strsep(&rest, " ");
        bool is_there = false;
        FOR_EACH_NODE (g, id) {
            is_there |= node_is(graph_node(g, id), op_type);
        }
        if (!is_there)
            return false;
    }
    return vendor.refused != NULL;
}

static void map_hidden_memory(runtime_model *model)
{
    model->hidden_bytes = vendor.hidden_bytes;
    if (model->hidden_bytes == 0)
        return;
    model->hidden = mmap(NULL, model->hidden_bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    cr_assert_neq(model->hidden, MAP_FAILED);
}

static status read_model(const model_ports *ports, const char *path, text *operators,
                         runtime_model **out, error *err)
{
    if (vendor.most_loaded > 0 && vendor.loaded >= vendor.most_loaded)
        return fail(err, ERR_NO_MEMORY, "the card is full");
    graph *g;
    cr_assert_eq(onnx_load_file(path, &g, err), OK, "%s", err->text);
    expect_plain(g, ports);
    if (is_refused(g)) {
        graph_free(g);
        vendor.refusals++;
        cancel = vendor.cancels_on_refusal;
        return fail(err, ERR_UNSUPPORTED, "the vendor's own words");
    }
    for (node_id id = g->first; operators && id != NO_NODE; id = graph_node(g, id)->next)
        text_append(operators, "%s %s", graph_node(g, id)->op_type, id == g->last ? "| " : "");
    runtime_model *model = *out = NEW(runtime_model, 1);
    model->output_count = ports->output_count;
    cr_assert_eq(program_new(machine, g, &model->program, err), OK, "%s", err->text);
    graph_free(g);
    map_hidden_memory(model);
    vendor.loaded++;
    return OK;
}

static status compile(runtime *self, const model_ports *ports, const compile_paths *paths,
                      runtime_model **out, error *err)
{
    (void)self;
    if (vendor.compile_failure != OK)
        return fail(err, vendor.compile_failure, "the vendor's own words");
    TRY(read_model(ports, paths->onnx, &vendor.operators, out, err));
    cr_assert_eq(link(paths->onnx, paths->compiled), 0);
    vendor.compiles++;
    return OK;
}

static status load(runtime *self, const model_ports *ports, const char *compiled,
                   runtime_model **out, error *err)
{
    (void)self;
    if (vendor.refuses_cached)
        return fail(err, ERR_UNSUPPORTED, "it is for another driver");
    vendor.loads++;
    return read_model(ports, compiled, NULL, out, err);
}

static status run(runtime *self, runtime_model *model, const tensor *inputs, const tensor *outputs,
                  error *err)
{
    (void)self;
    if (vendor.run_failure != OK)
        return fail(err, vendor.run_failure, "the vendor's own words");
    tensor *made = NEW(tensor, model->output_count);
    /* A real device would answer wrongly instead, so nothing that can fail may reach it. */
    cr_assert_eq(program_run(model->program, inputs, made, err), OK, "%s", err->text);
    for (int i = 0; i < model->output_count; i++)
        memcpy(outputs[i].data, made[i].data, type_bytes(&outputs[i].type));
    tensors_release(made, model->output_count);
    free(made);
    vendor.runs++;
    return OK;
}

static void unload(runtime *self, runtime_model *model)
{
    (void)self;
    program_free(model->program);
    if (model->hidden)
        munmap(model->hidden, model->hidden_bytes);
    free(model);
    vendor.loaded--;
}

static void close_double(runtime *self)
{
    cr_assert_eq(vendor.loaded, 0);
    text_release(&vendor.operators);
    cpu_free(machine);
    free(self);
}

static status open_double(const runtime_config *config, runtime **out, error *err)
{
    (void)config;
    TRY(cpu_new(&(cpu_options){.threads = 1}, &machine, err));
    runtime *r = *out = NEW(runtime, 1);
    *r = (runtime){
        .compile = compile, .load = load, .run = run, .unload = unload, .close = close_double};
    r->info.abilities = (device_abilities){.lowest_opset = OPSET,
                                           .highest_opset = OPSET,
                                           .highest_rank = 5,
                                           .dtypes = DTYPES_ALL & ~DTYPE_BIT(DTYPE_F64),
                                           .quirks = vendor.quirks,
                                           .operators = operators_all()};
    r->info.is_processor = vendor.is_processor;
    (void)snprintf(r->info.fingerprint.chars, sizeof r->info.fingerprint.chars, "%s",
                   vendor.version ? vendor.version : "");
    return OK;
}

device *double_open(const char *option, bool no_fallback, weight_cache *cache)
{
    static const runtime_kind kind = {.name = "double", .open = open_double};
    device_request request = {.name = "double:0",
                              .options = &option,
                              .option_count = option ? 1 : 0,
                              .no_fallback = no_fallback,
                              .cpu = {.threads = 1, .cancel = &cancel},
                              .cache = cache};
    error err;
    device *d;
    EXPECT_OK(npu_device_open_kind(&kind, &request, &d, &err));
    return d;
}
