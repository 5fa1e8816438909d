#include "npu/accelerator.h"

#include <string.h>

#include "common/base/checked.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/ir/copy.h"
#include "common/ir/verify.h"
#include "common/offload/rule.h"
#include "npu/footprint.h"
#include "npu/probe.h"
#include "npu/scratch.h"
#include "npu/variant.h"

enum {
    LONGEST_REPEATED_PROBE_US = 1500 * 1000,
    REMEMBERED_REFUSALS = 64,
};

typedef struct {
    content_hash key;
    error cause;
} refusal;

struct device_segment {
    graph *graph;
    int *traits; /* of its inputs */
    dtype precision;
    int fallback_nodes; /* by the rule */
    int refused_nodes;  /* by the compiler, for the shapes with the most */
    VEC(refusal) refusals;
};

typedef struct {
    device_segment *segment;
    content_hash key;
    variant *variant;
    bool is_ahead;
} kept_variant;

typedef struct {
    device base;
    accelerator_setup *setup;
    runtime *runtime;
    variant_tools tools;
    VEC(kept_variant) kept; /* least recently used first */
    device_speed speed;
    int64_t probe_us; /* how long it took to measure that */
} accelerator;

/* ---- The variants that are kept ---- */

static void drop(accelerator *a, int index)
{
    variant_free(a->kept.items[index].variant);
    vec_remove(&a->kept, index, 1);
    a->tools.fallback->keep_only(a->tools.fallback, NULL, 0);
}

/* That of any segment, if `segment` is NULL. False if there is none. */
static bool drop_oldest(accelerator *a, const device_segment *segment)
{
    for (int i = 0; i < a->kept.count; i++) {
        if (!segment || a->kept.items[i].segment == segment) {
            drop(a, i);
            return true;
        }
    }
    return false;
}

/* Those that were compiled ahead go only for lack of memory. */
static void make_room(accelerator *a, const device_segment *s)
{
    int wanted = 1;
    for (int i = a->kept.count - 1; i >= 0; i--)
        if (a->kept.items[i].segment == s && !a->kept.items[i].is_ahead &&
            ++wanted > a->setup->kept_shapes)
            drop(a, i);
}

/* Refusing may take a compiler as long as compiling, while every other request waits. */
static status note_refusal(const accelerator *a, const kept_variant *wanted, error *err)
{
    device_segment *s = wanted->segment;
    error_wrap(err,
               "%s refuses the model (--device-option fallback=OPERATOR,... keeps operators on "
               "the CPU)",
               a->base.info.name);
    if (s->refusals.count == REMEMBERED_REFUSALS)
        vec_remove(&s->refusals, 0, 1);
    vec_push(&s->refusals, (refusal){wanted->key, *err});
    return err->code;
}

static status add_variant(accelerator *a, kept_variant *wanted, const tensor *inputs, error *err)
{
    device_segment *s = wanted->segment;
    for (int i = 0; i < s->refusals.count; i++) {
        if (hash_equal(&s->refusals.items[i].key, &wanted->key)) {
            *err = s->refusals.items[i].cause;
            return err->code;
        }
    }
    make_room(a, s);
    status result;
    do
        result = variant_new(&a->tools, s->graph, s->traits, inputs, s->precision, &wanted->variant,
                             err);
    while (result == ERR_NO_MEMORY && (drop_oldest(a, s) || drop_oldest(a, NULL)));
    if (result == OK)
        s->refused_nodes = (int)max_i64(s->refused_nodes, variant_refused_nodes(wanted->variant));
    return result == ERR_UNSUPPORTED || result == ERR_MODEL ? note_refusal(a, wanted, err) : result;
}

/* Makes it the most recently used, which is the last. */
static status find_variant(accelerator *a, device_segment *s, const tensor *inputs, error *err)
{
    kept_variant wanted = {.segment = s,
                           .key = variant_key(s->traits, inputs, s->graph->inputs.count)};
    for (int i = a->kept.count - 1; i >= 0 && !wanted.variant; i--) {
        if (a->kept.items[i].segment == s && hash_equal(&a->kept.items[i].key, &wanted.key)) {
            wanted = a->kept.items[i];
            vec_remove(&a->kept, i, 1);
        }
    }
    if (!wanted.variant)
        TRY(add_variant(a, &wanted, inputs, err));
    vec_push(&a->kept, wanted);
    return OK;
}

/* ---- Segments ---- */

static status judge_nodes(const device_abilities *abilities, device_segment *s, error *err)
{
    const graph *g = s->graph;
    int *traits = traits_find(g, s->traits);
    status result = OK;
    for (node_id id = g->first; id != NO_NODE && result == OK; id = graph_node(g, id)->next) {
        const node *n = graph_node(g, id);
        result = offload_check(g, n, traits, abilities, s->precision, err);
        const char *objection = offload_objection(g, n, traits, abilities);
        if (objection && result == OK) {
            log_detail("%s runs on the CPU: %s", node_label(g, n).chars, objection);
            s->fallback_nodes++;
        }
    }
    free(traits);
    return result;
}

static status check_cancel(const accelerator *a, error *err)
{
    const atomic_bool *cancel = a->setup->config.cancel;
    return cancel && *cancel ? fail(err, ERR_CANCELLED, "cancelled") : OK;
}

static status load_variant(accelerator *a, device_segment *s, const tensor *inputs, error *err)
{
    TRY(check_cancel(a, err));
    TRY(graph_check_inputs(s->graph, inputs, err));
    return find_variant(a, s, inputs, err);
}

/* Shapes that do not suit the model fail the requests that have them, and no others. */
static status compile_ahead(accelerator *a, device_segment *s, const segment_terms *terms,
                            error *err)
{
    for (int k = 0; k < terms->ahead_count; k++) {
        status result = load_variant(a, s, terms->ahead + (size_t)k * s->graph->inputs.count, err);
        if (result == OK)
            a->kept.items[a->kept.count - 1].is_ahead = true;
        else if (result != ERR_INPUT)
            return result;
    }
    return OK;
}

static void release(device *self, device_segment *segment)
{
    while (drop_oldest((accelerator *)self, segment))
        continue;
    graph_free(segment->graph);
    vec_free(&segment->refusals);
    free(segment->traits);
    free(segment);
}

static status prepare(device *self, const graph *segment, const segment_terms *terms,
                      device_segment **out, error *err)
{
    static const segment_terms none = {0};
    terms = terms ? terms : &none;
    accelerator *a = (accelerator *)self;
    bool may_lower = dtype_in(terms->precision, DTYPES_HALF);
    device_segment *s = NEW(device_segment, 1);
    *s = (device_segment){.graph = graph_clone(segment),
                          .traits = NEW(int, segment->inputs.count),
                          .precision = may_lower ? terms->precision : DTYPE_NONE};
    for (int i = 0; i < segment->inputs.count; i++) {
        const tensor_type *type = &graph_value(segment, segment->inputs.items[i])->type;
        s->traits[i] = terms->input_traits ? terms->input_traits[i] : traits_of_request(type);
    }
    graph_infer_bodies(s->graph);
    status result = judge_nodes(&self->info.abilities, s, err);
    if (result == OK)
        result = scratch_keep_weights(s->graph, err);
    if (result == OK)
        result = compile_ahead(a, s, terms, err);
    if (result == OK)
        *out = s;
    else
        release(self, s);
    return result;
}

static status run(device *self, device_segment *segment, const tensor *inputs, tensor *outputs,
                  error *err)
{
    accelerator *a = (accelerator *)self;
    TRY(load_variant(a, segment, inputs, err));
    variant *v = a->kept.items[a->kept.count - 1].variant;
    status result;
    do
        result = variant_run(v, inputs, outputs, err);
    while (result == ERR_NO_MEMORY && a->kept.count > 1 && drop_oldest(a, NULL));
    return result;
}

static int fallback_nodes(device *self, const device_segment *segment)
{
    (void)self;
    return segment->fallback_nodes + segment->refused_nodes;
}

/* A compiled model is one piece, so its nodes have no times. */
static void record_times(device *self, device_segment *segment)
{
    (void)self;
    (void)segment;
}

static int node_times(device *self, device_segment *segment, node_time **out)
{
    (void)self;
    (void)segment;
    *out = NULL;
    return 0;
}

/* ---- The device ---- */

/* A compiler that refuses this model is broken, and the CPU's speed would hide that. */
static status measure(accelerator *a, error *err)
{
    int64_t start_us = clock_now_us();
    device_speed processor;
    TRY(a->tools.fallback->probe(a->tools.fallback, &processor, err));
    a->tools.may_fall_back = false;
    status result = probe_by_model(&a->base, &a->speed, err);
    a->tools.may_fall_back = !a->setup->request.no_fallback;
    TRY(result);
    a->speed.fallback_flops_per_second = processor.flops_per_second;
    if (a->runtime->info.is_processor)
        a->speed.scheduling_class = processor.scheduling_class;
    a->probe_us = clock_now_us() - start_us;
    return OK;
}

/* The first figures stand with a slow compiler, since a coordinator does not wait that long, and
 * when memory is too short to measure again. */
static status probe(device *self, device_speed *out, error *err)
{
    accelerator *a = (accelerator *)self;
    status result = a->probe_us < LONGEST_REPEATED_PROBE_US ? measure(a, err) : OK;
    *out = a->speed;
    return result == ERR_NO_MEMORY && a->probe_us > 0 ? OK : result;
}

/* Between plans, weights and compiled models are in the disk cache alone. */
static void mark_held(device *self, const content_hash *hashes, int count, bool *held)
{
    (void)self;
    (void)hashes;
    for (int i = 0; i < count; i++)
        held[i] = false;
}

static void keep_only(device *self, const content_hash *wanted, int count)
{
    (void)wanted;
    (void)count;
    buffer_pool_trim(((accelerator *)self)->tools.buffers);
}

void accelerator_setup_free(accelerator_setup *setup)
{
    arena_release(&setup->memory);
    free(setup);
}

static void destroy(device *self)
{
    accelerator *a = (accelerator *)self;
    a->runtime->close(a->runtime);
    if (a->tools.fallback)
        a->tools.fallback->destroy(a->tools.fallback);
    if (a->tools.folder)
        cpu_free(a->tools.folder);
    buffer_pool_free(a->tools.buffers);
    accelerator_setup_free(a->setup);
    vec_free(&a->kept);
    free(a);
}

static device_info describe(runtime *r, const accelerator_setup *setup)
{
    device_abilities *abilities = &r->info.abilities;
    for (int i = 0; i < OPERATOR_SET_WORDS; i++)
        abilities->operators.words[i] &= setup->allowed.words[i];
    if (setup->request.no_fallback)
        abilities->quirks |= DEVICE_NEVER_FALLS_BACK;
    return (device_info){.name = setup->request.name,
                         .variant = r->info.variant.chars,
                         .threads = setup->config.threads,
                         .abilities = *abilities,
                         .own_memory_bytes = r->info.memory_bytes,
                         .host_copies = footprint_copies(&r->info)};
}

status accelerator_new(runtime *r, accelerator_setup *setup, device **out, error *err)
{
    const device_request *request = &setup->request;
    scratch_remove_abandoned();
    accelerator *a = NEW(accelerator, 1);
    a->setup = setup;
    a->runtime = r;
    a->tools.compiler = compiler_for(r, request->name, &setup->config, request->cache);
    a->tools.buffers = buffer_pool_new();
    a->tools.cancel = setup->config.cancel;
    a->tools.may_fall_back = !request->no_fallback;
    a->base = (device){
        .info = describe(r, setup),
        .probe = probe,
        .mark_held = mark_held,
        .keep_only = keep_only,
        .prepare = prepare,
        .run = run,
        .fallback_nodes = fallback_nodes,
        .record_times = record_times,
        .node_times = node_times,
        .release = release,
        .destroy = destroy,
    };
    cpu_options alone = request->cpu;
    alone.threads = 1;
    if (cpu_device_new(&request->cpu, &a->tools.fallback, err) != OK ||
        cpu_new(&alone, &a->tools.folder, err) != OK) {
        destroy(&a->base);
        return err->code;
    }
    *out = &a->base;
    return OK;
}
