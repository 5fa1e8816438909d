#include "common/partition/work.h"

#include <math.h>

#include "common/partition/load.h"

static const double SECONDS_PER_NODE = 0.2e-6;

static bool is_needed(const node *n, const bool *needed, const bool *known_at_load)
{
    for (int i = 0; i < n->output_count; i++)
        if (n->outputs[i] != NO_VALUE && needed[n->outputs[i]] && !known_at_load[n->outputs[i]])
            return true;
    return false;
}

static void find_nodes(workload *out)
{
    const graph *g = out->graph;
    const graph_estimate *costs = out->costs;
    bool *needed = NEW(bool, g->values.count);
    for (int i = 0; i < g->outputs.count; i++)
        needed[g->outputs.items[i].value] = true;
    for (node_id id = g->last; id != NO_NODE; id = graph_node(g, id)->previous) {
        const node *n = graph_node(g, id);
        if (is_needed(n, needed, costs->known_at_load))
            for (int i = 0; i < n->input_count; i++)
                if (n->inputs[i] != NO_VALUE)
                    needed[n->inputs[i]] = true;
    }
    FOR_EACH_NODE (g, id) {
        bool runs = is_needed(graph_node(g, id), needed, costs->known_at_load);
        out->position[id] = runs ? out->nodes.count : -1;
        if (runs)
            vec_push(&out->nodes, id);
    }
    free(needed);
}

/* One whose result another reads, or that a cut names, is an ordinary node. */
static void find_repeats(workload *w)
{
    w->repeats = NEW(bool, w->nodes.count);
    for (int position = 0; position < w->nodes.count; position++) {
        const node *n = workload_node(w, position);
        w->repeats[position] = node_is(n, "DequantizeLinear");
        for (int i = 0; i < n->input_count && w->repeats[position]; i++)
            if (workload_maker(w, n->inputs[i]) >= 0)
                w->repeats[workload_maker(w, n->inputs[i])] = false;
    }
    for (int i = 0; i < w->request->cut_count; i++)
        if (workload_maker(w, w->request->cuts[i]) >= 0)
            w->repeats[workload_maker(w, w->request->cuts[i])] = false;
}

void workload_find(const graph *g, const graph_estimate *costs, const plan_request *request,
                   workload *out)
{
    *out = (workload){.graph = g,
                      .costs = costs,
                      .largest = request->largest ? request->largest : costs,
                      .request = request,
                      .position = NEW(int, g->nodes.count)};
    find_nodes(out);
    find_repeats(out);
    for (int i = 0; i < g->outputs.count; i++) {
        value_id id = g->outputs.items[i].value;
        if (workload_maker(out, id) < 0 && graph_value(g, id)->first_output == i)
            vec_push(&out->passed_on, id);
    }
    for (int i = 0; i < request->worker_count; i++)
        out->fastest_gflops = fmax(out->fastest_gflops, request->workers[i].gflops);
}

void workload_release(workload *w)
{
    vec_free(&w->passed_on);
    vec_free(&w->nodes);
    free(w->position);
    free(w->repeats);
}

int workload_maker(const workload *w, value_id id)
{
    if (id == NO_VALUE || graph_value(w->graph, id)->kind != VALUE_RESULT)
        return -1;
    return w->position[graph_value(w->graph, id)->producer];
}

bool workload_repeats(const workload *w, int position)
{
    return position >= 0 && w->repeats[position];
}

static void add_direct_readers(const workload *w, value_id id, index_list *out)
{
    const value *v = graph_value(w->graph, id);
    for (int i = 0; i < v->uses.count; i++)
        if (w->position[v->uses.items[i].node] >= 0)
            vec_push(out, w->position[v->uses.items[i].node]);
}

void workload_readers(const workload *w, value_id id, index_list *out)
{
    out->count = 0;
    if (!workload_repeats(w, workload_maker(w, id)))
        add_direct_readers(w, id, out);
    for (int i = out->count - 1; i >= 0; i--)
        if (workload_repeats(w, out->items[i]))
            add_direct_readers(w, workload_node(w, out->items[i])->outputs[0], out);
}

/* A node that falls back fetches its operands from the device, and returns its results. */
static double round_trip_seconds(const workload *w, const node *n)
{
    double bytes = 0;
    for (int i = 0; i < n->input_count + n->output_count; i++) {
        value_id id = i < n->input_count ? n->inputs[i] : n->outputs[i - n->input_count];
        if (id != NO_VALUE && !w->costs->known_at_load[id])
            bytes += w->costs->bytes[id];
    }
    return SECONDS_PER_RUN + bytes / COPIED_BYTES_PER_SECOND;
}

/* An accelerator's runtime starts a node while the one before is running. A view needs no start. */
static double starting_seconds(const workload *w, node_id id, const plan_worker *worker)
{
    const node *n = graph_node(w->graph, id);
    bool is_view =
        n->output_count > 0 && n->outputs[0] != NO_VALUE && w->costs->is_view[n->outputs[0]];
    return worker->nodes_per_second > 0 && !is_view ? 1 / worker->nodes_per_second : 0;
}

/* `scale` is how much longer than in the profile the node takes. */
static double node_seconds(const workload *w, node_id id, const plan_worker *worker, double scale)
{
    const double *node_ms = w->request->node_ms;
    if (node_ms && node_ms[id] >= 0)
        return fmax(1e-3 * node_ms[id], SECONDS_PER_NODE) * scale;
    double arithmetic = 1e-9 * w->costs->effort[id] / worker->gflops;
    double memory = w->costs->traffic[id] / worker->memory_bytes_per_second;
    return fmax(fmax(arithmetic, memory), starting_seconds(w, id, worker)) + SECONDS_PER_NODE;
}

double workload_seconds(const workload *w, int position, const plan_worker *worker)
{
    node_id id = w->nodes.items[position];
    if (!worker->falls_back || !worker->falls_back[id])
        return node_seconds(w, id, worker, w->fastest_gflops / worker->gflops);
    plan_worker processor = *worker;
    processor.gflops = worker->fallback_gflops;
    processor.nodes_per_second = 0;
    return node_seconds(w, id, &processor, w->fastest_gflops / processor.gflops) +
           round_trip_seconds(w, workload_node(w, position));
}

double workload_nominal_seconds(const workload *w, int position)
{
    plan_worker typical = plan_typical_worker(1);
    return node_seconds(w, w->nodes.items[position], &typical, 1);
}

double inner_weight_bytes(const node *n)
{
    double bytes = 0;
    for (int i = 0; i < n->attr_count; i++) {
        if (n->attrs[i].kind != ATTR_GRAPH)
            continue;
        const graph *inner = n->attrs[i].subgraph;
        for (value_id id = 0; id < inner->values.count; id++)
            if (graph_value(inner, id)->kind == VALUE_CONSTANT)
                bytes += (double)graph_value(inner, id)->constant->bytes;
        FOR_EACH_NODE (inner, id) {
            bytes += inner_weight_bytes(graph_node(inner, id));
        }
    }
    return bytes;
}
