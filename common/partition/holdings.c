#include "common/partition/holdings.h"

#include <math.h>

#include "common/partition/order.h"

/* Measured speeds vary by some 30% between starts. If two workers swap places within that range, a
 * plan that was the best looks 1.43 times slower than the new best. */
static const double NOISE_TOLERANCE = 1.5;

/* When weights have to be sent anyway, or results are waiting, little speed is traded for them. */
static const double RECOVERY_TOLERANCE = 1.1;

/* A worker that the cached plan never had is no matter of noise. */
static const double NEWCOMER_TOLERANCE = 1.03;

/* For latency it may have been idle, with a gain that its transfers just cancelled. Those can be
 * half of the time, so 30% of noise in them brings a gain of nearly this. */
static const double LATENCY_NEWCOMER_TOLERANCE = 1.2;

enum {
    MOST_STAGING_ROUNDS = 16
};

/* For each unit, the bytes of the counted constants that it reads, directly or through work that is
 * done at load. A constant that several units read counts for each. */
static void sum_constants(const problem *p, const bool *is_counted, double *by_unit)
{
    const workload *w = p->graph.work;
    const graph *g = w->graph;
    double *bytes = NEW(double, g->values.count);
    double total = 0;
    for (value_id id = 0; id < g->values.count; id++) {
        if (graph_value(g, id)->kind == VALUE_CONSTANT && is_counted[id])
            bytes[id] = w->costs->bytes[id];
        total += bytes[id];
    }
    for (int i = 0; i < p->graph.count; i++)
        by_unit[i] = 0;
    FOR_EACH_NODE (g, id) {
        const node *n = graph_node(g, id);
        double read = 0;
        for (int i = 0; i < n->input_count; i++)
            read += n->inputs[i] == NO_VALUE ? 0 : bytes[n->inputs[i]];
        if (w->position[id] >= 0)
            by_unit[p->graph.unit_of[w->position[id]]] += read;
        for (int i = 0; i < n->output_count && w->position[id] < 0; i++)
            if (n->outputs[i] != NO_VALUE)
                bytes[n->outputs[i]] = fmin(read, total);
    }
    for (int i = 0; i < w->passed_on.count; i++)
        by_unit[p->graph.passer] += bytes[w->passed_on.items[i]];
    free(bytes);
}

/* Marks the constants that any worker holds, and returns their share of all constants' bytes. */
static double mark_cached(const problem *p, bool *is_cached)
{
    const workload *w = p->graph.work;
    double all = 1;
    double cached = 0;
    for (value_id id = 0; id < w->graph->values.count; id++) {
        const value *v = graph_value(w->graph, id);
        if (v->kind != VALUE_CONSTANT || !value_is_used(v))
            continue;
        for (int k = 0; k < p->worker_count && !is_cached[id]; k++)
            is_cached[id] = p->request->holds[k] && p->request->holds[k][id];
        all += w->costs->bytes[id];
        cached += is_cached[id] ? w->costs->bytes[id] : 0;
    }
    return cached / all;
}

static void find_lacking(problem *p, const bool *is_cached)
{
    int value_count = p->graph.work->graph->values.count;
    bool *is_lacking = NEW(bool, value_count);
    double *by_unit = NEW(double, p->graph.count);
    p->lacking = NEW(double, problem_cell(p, p->graph.count, 0));
    for (int k = 0; k < p->worker_count; k++) {
        const bool *holds = p->request->holds[k];
        for (value_id id = 0; id < value_count; id++)
            is_lacking[id] = is_cached[id] && !(holds && holds[id]);
        sum_constants(p, is_lacking, by_unit);
        for (int i = 0; i < p->graph.count; i++)
            p->lacking[problem_cell(p, i, k)] = by_unit[i];
    }
    free(is_lacking);
    free(by_unit);
}

void holdings_find(problem *p)
{
    if (!p->request->holds)
        return;
    bool *is_cached = NEW(bool, p->graph.work->graph->values.count);
    double share = mark_cached(p, is_cached);
    if (share > 0) {
        p->uncached_share = 1 - share;
        p->cached = NEW(double, p->graph.count);
        sum_constants(p, is_cached, p->cached);
        find_lacking(p, is_cached);
    }
    free(is_cached);
}

static double held_bytes(const problem *p, int index, int worker)
{
    return p->cached[index] - p->lacking[problem_cell(p, index, worker)];
}

/* False for a unit without cached weights. */
static bool holds_unit(const problem *p, int index, int worker)
{
    return p->cached[index] > 0 && p->lacking[problem_cell(p, index, worker)] == 0;
}

/* Each unit that the worker has all the weights of counts alike, so that one large weight that is
 * read at both ends of the model does not decide. */
static double middle_of_holdings(const problem *p, int worker)
{
    double sum = 0;
    int count = 0;
    for (int i = 0; i < p->graph.count; i++) {
        if (holds_unit(p, i, worker)) {
            sum += i;
            count++;
        }
    }
    return count > 0 ? sum / count : INFINITY;
}

/* For working out which stage each worker had: it came after those that hold what it reads from. */
typedef struct {
    double *stages;   /* by worker */
    double *earliest; /* by unit with weights: the first stage that holds it */
    int *latest;      /* by unit: of it and those before it that have weights, the last; or -1 */
} staging;

static int latest_source(const problem *p, const staging *s, int index)
{
    int latest = -1;
    const index_list *before = &p->graph.units[index].before;
    for (int i = 0; i < before->count; i++) {
        int other = s->latest[before->items[i]];
        if (other >= 0 && (latest < 0 || s->earliest[other] > s->earliest[latest]))
            latest = other;
    }
    return latest;
}

/* Returns whether any worker had to move to a later stage. */
static bool push_stages(const problem *p, staging *s)
{
    bool has_moved = false;
    for (int i = 0; i < p->graph.count; i++) {
        int read = s->latest[i] = latest_source(p, s, i);
        s->earliest[i] = INFINITY;
        for (int k = 0; k < p->worker_count; k++) {
            if (!holds_unit(p, i, k))
                continue;
            if (read >= 0 && !holds_unit(p, read, k) && s->stages[k] <= s->earliest[read]) {
                s->stages[k] = s->earliest[read] + 1;
                has_moved = true;
            }
            s->earliest[i] = fmin(s->earliest[i], s->stages[k]);
            s->latest[i] = i;
        }
    }
    return has_moved;
}

void holdings_sort_workers(const problem *p, index_list *lineup)
{
    double *middles = NEW(double, p->worker_count);
    staging s = {NEW(double, p->worker_count), NEW(double, p->graph.count),
                 NEW(int, p->graph.count)};
    for (int k = 0; k < p->worker_count; k++) {
        middles[k] = middle_of_holdings(p, k);
        s.stages[k] = isinf(middles[k]) ? INFINITY : 0;
    }
    sort_by_key(lineup->items, lineup->count, middles);

    /* Caches that several plans have filled may fit no order of stages. */
    bool is_settled = false;
    for (int round = 0; round < MOST_STAGING_ROUNDS && !is_settled; round++)
        is_settled = !push_stages(p, &s);
    if (is_settled)
        sort_by_key(lineup->items, lineup->count, s.stages);

    free(middles);
    free(s.stages);
    free(s.earliest);
    free(s.latest);
}

/* A unit goes with its last holder, unless an earlier one's work needs it. */
void holdings_sort_units(const problem *p, const index_list *lineup, int *order)
{
    double *places = NEW(double, p->graph.count);
    for (int i = 0; i < p->graph.count; i++) {
        int place = lineup->count - 1;
        while (place >= 0 && p->lacking[problem_cell(p, i, lineup->items[place])] > 0)
            place--;
        places[i] = place >= 0 ? place : lineup->count - 1;
    }
    order_by_urgency(&p->graph, order, places);
    free(places);
}

bool holdings_are_empty(const problem *p, int worker)
{
    for (int i = 0; i < p->graph.count; i++)
        if (held_bytes(p, i, worker) > 0)
            return false;
    return true;
}

/* Workers that hold nothing may have been idle last time, or had a stage without weights. They
 * are news only if the best plan adds them to the others, or goes faster than the others could. */
static bool needs_newcomers(const problem *p, const layout *best, const layout *cached,
                            bool is_for_latency)
{
    double old_capacity = 0;
    double new_capacity = 0;
    int added_workers = 0;
    for (int k = 0; k < p->worker_count; k++) {
        bool is_used = best->team_of_worker[k] != NO_TEAM;
        added_workers += is_used - (cached->team_of_worker[k] != NO_TEAM);
        if (!holdings_are_empty(p, k))
            old_capacity += p->capacity[k];
        else if (is_used)
            new_capacity += p->capacity[k];
    }
    if (new_capacity <= (NEWCOMER_TOLERANCE - 1) * old_capacity)
        return false;
    if (added_workers > 0 || is_for_latency)
        return added_workers > 0;
    forecast f;
    layout_forecast(p, best, &f);
    bool is_beyond_the_others = 1 / f.period > old_capacity;
    forecast_release(&f);
    return is_beyond_the_others;
}

double holdings_tolerance(const problem *p, const layout *best, const layout *cached,
                          bool is_for_latency)
{
    if (needs_newcomers(p, best, cached, is_for_latency))
        return is_for_latency ? LATENCY_NEWCOMER_TOLERANCE : NEWCOMER_TOLERANCE;
    if (p->request->is_recovery)
        return RECOVERY_TOLERANCE;

    /* The more weights are new, the less the caches are those of this model on these workers. */
    double familiarity = fmax(0, 1 - 2 * p->uncached_share);
    return RECOVERY_TOLERANCE + familiarity * (NOISE_TOLERANCE - RECOVERY_TOLERANCE);
}
