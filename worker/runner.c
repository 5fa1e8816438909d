#include "worker/runner.h"

#include "common/base/memory.h"
#include "common/formats/onnx_import.h"
#include "worker/terms.h"

/* The one place where a hash becomes bytes. */
static status find_weight(void *fetcher, const content_hash *hash, uint64_t size, source **out,
                          error *err)
{
    (void)err;
    *out = weight_fetcher_open(fetcher, hash, size);
    return OK;
}

void runner_release(runner *r)
{
    for (int i = 0; i < r->segments.count; i++)
        if (r->segments.items[i])
            r->device->release(r->device, r->segments.items[i]);
    vec_free(&r->segments);
}

static status import_segment(const segment_model *model, weight_fetcher *fetcher, graph **out,
                             error *err)
{
    const weight_resolver resolver = {.find = find_weight, .context = fetcher};
    TRY(onnx_load_memory(model->onnx.data, type_bytes(&model->onnx.type), &resolver, out, err));
    if ((*out)->inputs.count != model->input_count || (*out)->outputs.count != model->output_count)
        return fail(err, ERR_PROTOCOL, "its inputs and outputs are not those of the plan");
    return OK;
}

static status prepare_segment(runner *r, const segment_model *model, const graph *g, error *err)
{
    while (r->segments.count <= model->segment)
        vec_push(&r->segments, NULL);
    arena memory = {0};
    segment_terms terms;
    status result = terms_unpack(&model->terms, g, &memory, &terms, err);
    if (result == OK)
        result = r->device->prepare(r->device, g, &terms, &r->segments.items[model->segment], err);
    arena_release(&memory);
    return result;
}

static void keep_wanted_weights(runner *r, const weight_fetcher *fetcher)
{
    content_hash *hashes;
    int count = weight_fetcher_list_sound(fetcher, &hashes);
    r->device->keep_only(r->device, hashes, count);
    r->may_hold_weights = count > 0;
    free(hashes);
}

/* Imports all before preparing any: the device must know every weight that is wanted, to free the
 * others before the new ones take memory. */
static status load_segments(runner *r, const task *load, weight_fetcher *fetcher, graph **graphs,
                            error *err)
{
    const segment_model *models = load->models.items;
    for (int i = 0; i < load->models.count; i++)
        if (import_segment(&models[i], fetcher, &graphs[i], err) != OK)
            return error_wrap(err, "reading segment %d", models[i].segment);

    keep_wanted_weights(r, fetcher);
    for (int i = 0; i < load->models.count; i++)
        if (prepare_segment(r, &models[i], graphs[i], err) != OK)
            return error_wrap(err, "loading segment %d", models[i].segment);
    return weight_fetcher_finish(fetcher, err);
}

/* A load that is cut short leaves its weights for the next plan, which is likely to want them. */
static status try_load(runner *r, const task *work, weight_fetcher *fetcher, error *err)
{
    runner_release(r);
    graph **graphs = NEW(graph *, work->models.count);
    status result = load_segments(r, work, fetcher, graphs, err);
    for (int i = 0; i < work->models.count; i++)
        graph_free(graphs[i]);
    free(graphs);
    if (result == OK) {
        r->device->keep_only(r->device, NULL, 0); /* frees packings that only earlier plans used */
    } else {
        runner_release(r);
        keep_wanted_weights(r, fetcher);
    }
    return result;
}

/* Whether a plan fits must not depend on what earlier ones left. Both tries share a fetcher,
 * since only it knows which answers are still on their way. */
static status load(runner *r, const task *work, error *err)
{
    bool had_leftovers = r->may_hold_weights;
    weight_fetcher *fetcher = weight_fetcher_new(&r->supply);
    status result = try_load(r, work, fetcher, err);
    if (result == ERR_NO_MEMORY && had_leftovers) {
        r->device->keep_only(r->device, NULL, 0);
        result = try_load(r, work, fetcher, err);
    }
    weight_fetcher_close(fetcher);
    return result;
}

static status run(runner *r, task *work, error *err)
{
    TRY(r->device->run(r->device, r->segments.items[work->segment], work->inputs, work->outputs,
                       err));

    /* Outputs are sent while the device goes on, so none may borrow from it. */
    for (int i = 0; i < work->output_count; i++) {
        tensor made = work->outputs[i];
        if (!made.owner)
            TRY(tensor_share(&made, &work->outputs[i], err));
    }
    return OK;
}

static content_hash fingerprint(const task *work)
{
    hasher *h = hasher_new();
    hasher_add(h, &work->times_nodes, sizeof work->times_nodes);
    for (int i = 0; i < work->models.count; i++) {
        const segment_model *model = &work->models.items[i];
        size_t size = type_bytes(&model->onnx.type);
        const int64_t traits[] = {
            model->segment,         model->input_count,        model->output_count,
            model->terms.precision, model->terms.shapes.count, (int64_t)size};
        hasher_add(h, traits, sizeof traits);
        hasher_add(h, model->onnx.data, size);
        for (int k = 0; k < model->terms.traits.count; k++)
            hasher_add(h, &model->terms.traits.items[k], sizeof(int));
        for (int k = 0; k < model->terms.shapes.count; k++) {
            const tensor_type *type = &model->terms.shapes.items[k];
            hasher_add(h, type->dims, (size_t)type->rank * sizeof type->dims[0]);
        }
    }
    return hasher_finish(h);
}

/* Many a recovery leaves a worker's part of the plan as it was. */
static status load_unless_loaded(runner *r, const task *work, error *err)
{
    content_hash wanted = fingerprint(work);
    if (r->is_loaded && hash_equal(&wanted, &r->loaded))
        return OK;
    r->is_loaded = false;
    TRY(load(r, work, err));
    for (int i = 0; i < work->models.count && work->times_nodes; i++)
        r->device->record_times(r->device, r->segments.items[work->models.items[i].segment]);
    r->is_loaded = true;
    r->loaded = wanted;
    return OK;
}

static status load_and_count(runner *r, task *work, error *err)
{
    TRY(load_unless_loaded(r, work, err));
    for (int i = 0; i < work->models.count && r->device->fallback_nodes; i++)
        work->fallback_nodes +=
            r->device->fallback_nodes(r->device, r->segments.items[work->models.items[i].segment]);
    return OK;
}

static status probe(runner *r, task *work, error *err)
{
    device_speed speed = {0};
    TRY(r->device->probe(r->device, &speed, err));
    work->rates =
        (device_rates){.flops_per_second = (int64_t)speed.flops_per_second,
                       .bytes_per_second = (int64_t)speed.bytes_per_second,
                       .fallback_flops_per_second = (int64_t)speed.fallback_flops_per_second,
                       .nodes_per_second = (int64_t)speed.nodes_per_second,
                       .scheduling_class = speed.scheduling_class,
                       .lacked_cores = speed.lacked_cores};
    return OK;
}

static status mark(runner *r, task *work, error *err)
{
    int count = (int)(type_bytes(&work->hashes.type) / sizeof(content_hash));
    TRY(tensor_new(NULL, &(tensor_type){DTYPE_BOOL, 1, {count}}, &work->findings, err));
    weights_mark_present(r->device, r->supply.cache, work->hashes.data, count, work->findings.data);
    return OK;
}

static status collect_times(runner *r, task *work, error *err)
{
    node_time *times = NULL;
    int count = r->device->node_times(r->device, r->segments.items[work->segment], &times);
    status s = tensor_new(NULL, &(tensor_type){DTYPE_F64, 1, {count}}, &work->findings, err);
    for (int i = 0; i < count && s == OK; i++)
        ((double *)work->findings.data)[i] = times[i].ms;
    free(times);
    return s;
}

static status carry_out(runner *r, task *work, error *err)
{
    switch (work->kind) {
    case TASK_LOAD:
        return load_and_count(r, work, err);
    case TASK_RUN:
        return run(r, work, err);
    case TASK_PROBE:
        return probe(r, work, err);
    case TASK_MARK:
        return mark(r, work, err);
    default:
        return collect_times(r, work, err);
    }
}

void runner_do(runner *r, task *work)
{
    work->failure.code = carry_out(r, work, &work->failure);
}
