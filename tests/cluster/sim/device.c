#include <string.h>

#include "common/base/checked.h"
#include "tests/cluster/sim/world.h"

enum {
    PROBE_US = 200 * 1000,
    SLOW_RUN_US = 3 * SIM_TIMEOUT_MS * 1000,
};

static node_range nodes_of(const segment_model *segment)
{
    node_range nodes;
    memcpy(&nodes, segment->onnx.data, sizeof nodes);
    return nodes;
}

static value_set weights_of(const task *load)
{
    value_set weights = 0;
    for (int i = 0; i < load->models.count; i++)
        for (int v = nodes_of(&load->models.items[i]).first;
             v < nodes_of(&load->models.items[i]).end; v++)
            weights |= (value_set)1 << v;
    return weights;
}

static int64_t tag_of(const simulation *s, const task *run)
{
    int64_t latest = -1;
    for (int i = 0; i < run->input_count; i++) {
        int64_t number;
        int64_t tag;
        model_read(s, &run->inputs[i], &number, &tag);
        SIM_CHECK(s, tag < 0 || latest < 0 || tag == latest, "the tensors of two requests meet");
        latest = max_i64(latest, tag);
    }
    return latest;
}

static request_kind kind_of(const sim_process *p, const task *run)
{
    const simulation *s = p->world;
    node_range nodes = p->loaded[run->segment];
    bool is_tricky = nodes.first <= s->tricky_node && s->tricky_node < nodes.end;
    return is_tricky ? s->requests.items[tag_of(s, run)].kind : REQUEST_PLAIN;
}

/* ---- Starting ---- */

static void fetch_next_weight(sim_process *p)
{
    if (p->missing != 0)
        worker_machine_fetch(p->worker, &(weight_range){.size = SIM_WEIGHT_BYTES});
}

static int64_t start_load(sim_process *p, const task *load)
{
    p->loaded_count = 0;
    memset(p->loaded, 0, sizeof p->loaded);
    p->stored = weights_of(load) & (p->stored | p->cached);
    p->missing = weights_of(load) & ~p->stored;
    fetch_next_weight(p);
    return load->models.count > 0 ? p->load_us : 0;
}

static int64_t start_run(sim_process *p, const task *run)
{
    node_range nodes = p->loaded[run->segment];
    SIM_CHECK(p->world, nodes.end > 0, "worker %d runs a segment that it has not loaded", p->index);
    return kind_of(p, run) == REQUEST_SLOW ? SLOW_RUN_US : p->run_us * (nodes.end - nodes.first);
}

static void start_task(sim_process *p)
{
    task *work = p->in_hand = worker_machine_start_task(p->worker, sim_clock(p));
    if (!work)
        return;
    int64_t takes_us = work->kind == TASK_PROBE ? PROBE_US : 0;
    if (work->kind == TASK_LOAD)
        takes_us = start_load(p, work);
    else if (work->kind == TASK_RUN)
        takes_us = start_run(p, work);
    p->done_at_us = p->world->now_us + takes_us;
}

/* ---- Finishing ---- */

static void take_weights(sim_process *p)
{
    tensor weight;
    while (p->missing != 0 && worker_machine_take_fetched(p->worker, &weight)) {
        tensor_release(&weight);
        value_set lowest = p->missing & -p->missing;
        p->stored |= lowest;
        p->cached |= p->has_cache ? lowest : 0;
        p->missing &= ~lowest;
        fetch_next_weight(p);
    }
}

static void finish_load(sim_process *p, task *load)
{
    if (load->models.count > 0 && p->next_load_failure != OK) {
        error_set(&load->failure, p->next_load_failure, "the device refuses the segment");
        p->next_load_failure = OK;
        return;
    }
    for (int i = 0; i < load->models.count; i++)
        p->loaded[load->models.items[i].segment] = nodes_of(&load->models.items[i]);
    p->loaded_count = load->models.count;
}

static void compute(sim_process *p, task *run)
{
    const simulation *s = p->world;
    node_range nodes = p->loaded[run->segment];
    value_set inputs = model_inputs_of(&s->model, nodes);
    value_set outputs = model_outputs_of(&s->model, nodes);
    int64_t values[SIM_MAX_VALUES];
    int64_t tag;
    for (int v = 0, i = 0; v < nodes.first; v++)
        if (inputs >> v & 1)
            model_read(s, &run->inputs[i++], &values[v], &tag);
    model_compute(&s->model, nodes, values);
    for (int v = nodes.first, k = 0; v < nodes.end; v++)
        if (outputs >> v & 1)
            run->outputs[k++] = model_tensor(s, values[v], tag_of(s, run));
    p->runs_done++;
}

static void finish_run(sim_process *p, task *run)
{
    request_kind kind = kind_of(p, run);
    bool is_crowded =
        p->crowd_limit > 0 && p->worker->runs.count > p->crowd_limit * p->loaded_count;
    if (p->breaks_next_run) {
        error_set(&run->failure, ERR_IO, "the card fell off the bus");
        vec_push(&p->world->deaths_us, p->world->now_us);
        p->breaks_next_run = false;
    } else if (kind == REQUEST_OVERSIZED || is_crowded) {
        error_set(&run->failure, ERR_NO_MEMORY, "out of memory");
    } else if (kind == REQUEST_INVALID) {
        error_set(&run->failure, ERR_INPUT, "index out of range");
    } else {
        compute(p, run);
    }
}

static void finish_marks(const sim_process *p, task *mark)
{
    const simulation *s = p->world;
    error err;
    const tensor_type type = {DTYPE_BOOL, 1, {s->model.value_count}};
    SIM_CHECK(s, tensor_new(NULL, &type, &mark->findings, &err) == OK, "%s", err.text);
    for (int v = 0; v < s->model.value_count; v++)
        ((bool *)mark->findings.data)[v] = (p->stored | p->cached) >> v & 1;
}

static void restart(simulation *s, void *subject)
{
    (void)s;
    sim_start_worker(subject);
}

static void crash(sim_process *p)
{
    simulation *s = p->world;
    sim_note(s, "worker %d is crashed by a request", p->index);
    s->crashes++;
    sim_end_process(p);
    if (s->restart_us > 0)
        sim_schedule(s, s->now_us + sim_random(s, s->restart_us), restart, p);
}

/* False if the task goes on, or the process does not. A kernel does not stop when it is abandoned;
 * only a wait for weights does. */
static bool try_to_finish(sim_process *p)
{
    task *work = p->in_hand;
    take_weights(p);
    if (p->missing != 0 && worker_machine_task_is_abandoned(p->worker)) {
        error_set(&work->failure, ERR_CANCELLED, "cancelled");
        p->missing = 0;
    } else if (p->missing != 0 || p->world->now_us < p->done_at_us) {
        return false;
    } else if (work->kind == TASK_RUN && kind_of(p, work) == REQUEST_POISON) {
        crash(p);
        return false;
    } else if (work->kind == TASK_RUN) {
        finish_run(p, work);
    } else if (work->kind == TASK_LOAD) {
        finish_load(p, work);
    } else if (work->kind == TASK_MARK) {
        finish_marks(p, work);
    } else {
        work->rates = (device_rates){.flops_per_second = (int64_t)1e15 / p->run_us,
                                     .bytes_per_second = (int64_t)1e10,
                                     .fallback_flops_per_second = (int64_t)3e9,
                                     .scheduling_class = p->scheduling_class,
                                     .lacked_cores = p->lacks_cores};
    }
    p->in_hand = NULL;
    worker_machine_finish_task(p->worker, sim_clock(p), work);
    return true;
}

/* Each request of the window may be there as two attempts, each with a run for every segment. */
static void check_bounds(sim_process *p)
{
    simulation *s = p->world;
    const worker_machine *m = p->worker;
    int window = (int)max_i64(sim_coordinator(s)->widest_window, sim_rival(s)->widest_window);
    int most = 2 * window * s->model.value_count;
    SIM_CHECK(s, m->runs.count <= 2 * window * m->own_segments.count, "worker %d holds %d runs",
              p->index, m->runs.count);
    SIM_CHECK(s, m->lease.link.backlog <= most, "worker %d has a backlog of %d", p->index,
              m->lease.link.backlog);
    for (int i = 0; i < m->peers.count; i++)
        SIM_CHECK(s, m->peers.items[i]->link.backlog <= most, "worker %d has a backlog for a peer",
                  p->index);
}

void device_settle(sim_process *p)
{
    int64_t due_us = worker_machine_on_time(p->worker, sim_clock(p));
    do {
        if (!p->in_hand)
            start_task(p);
    } while (p->in_hand && try_to_finish(p));
    if (!p->worker)
        return;
    check_bounds(p);

    if (worker_machine_has_stopped(p->worker)) {
        sim_note(p->world, "worker %d exits", p->index);
        sim_end_process(p);
        return;
    }
    sim_wake_at(p, due_us - p->skew_us);
    if (p->in_hand && p->done_at_us > p->world->now_us)
        sim_wake_at(p, p->done_at_us);
}
