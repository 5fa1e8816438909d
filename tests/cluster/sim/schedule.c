#include "tests/cluster/sim/schedule.h"

#include "common/base/checked.h"
#include "common/base/memory.h"
#include "tests/cluster/sim/world.h"

enum {
    MOST_FAULTS = 8
};

/* Far beyond the longest hold-off, and the longest wait for a link to be tried again. */
#define PATIENCE_US (1800 * SIM_SECOND)

typedef struct fault fault;

typedef struct {
    const char *name;
    void (*strike)(simulation *s, fault *f);
    void (*mend)(simulation *s, fault *f); /* may be NULL */
    bool is_gentle;                        /* nothing should be replayed for it */
} fault_kind;

struct fault {
    const fault_kind *kind;
    sim_process *victim; /* a worker */
    sim_process *other;  /* another process */
    int64_t lasts_us;
};

/* ---- Workers ---- */

static void kill_worker(simulation *s, fault *f)
{
    (void)s;
    sim_kill(f->victim);
}

static void kill_several(simulation *s, fault *f)
{
    bool all = sim_one_in(s, 2);
    for (int i = 0; i < s->worker_count; i++)
        if (all || i == f->victim->index || sim_one_in(s, 2))
            sim_kill(&s->processes[i]);
}

static void start_worker(simulation *s, fault *f)
{
    (void)s;
    sim_start_worker(f->victim);
}

static void start_all(simulation *s, fault *f)
{
    (void)f;
    for (int i = 0; i < s->worker_count; i++)
        sim_start_worker(&s->processes[i]);
}

static void cut_power(simulation *s, fault *f)
{
    f->victim->vanished = true;
    kill_worker(s, f);
}

static void restore_power(simulation *s, fault *f)
{
    f->victim->vanished = false;
    sim_start_worker(f->victim);
    network_resume(s);
}

static void kill_and_restart(simulation *s, void *subject)
{
    (void)s;
    sim_kill(subject);
    sim_start_worker(subject);
}

static void flap(simulation *s, fault *f)
{
    for (int i = 0; i < 3; i++)
        sim_schedule(s, s->now_us + f->lasts_us * i / 3, kill_and_restart, f->victim);
}

static void freeze_worker(simulation *s, fault *f)
{
    (void)s;
    f->victim->frozen = f->victim->worker != NULL;
}

static void thaw_worker(simulation *s, fault *f)
{
    (void)s;
    sim_thaw(f->victim);
}

static void terminate(simulation *s, fault *f)
{
    if (f->victim->worker)
        worker_machine_leave(f->victim->worker);
    sim_wake_at(f->victim, s->now_us);
}

static void break_device(simulation *s, fault *f)
{
    if (sim_one_in(s, 2))
        f->victim->breaks_next_run = true;
    else
        f->victim->next_load_failure = ERR_NO_MEMORY;
}

static void crowd(simulation *s, fault *f)
{
    f->victim->crowd_limit = 1 + (int)sim_random(s, 2);
    f->victim->run_us *= 2;
}

/* ---- The network ---- */

static void drop_connections(simulation *s, fault *f)
{
    network_drop(sim_one_in(s, 4) ? sim_coordinator(s) : f->victim, 1 + (int)sim_random(s, 3));
}

static void stall_connections(simulation *s, fault *f)
{
    network_stall(f->victim, 2 + (int)sim_random(s, 3), f->lasts_us);
}

static void cut_way(simulation *s, fault *f)
{
    int ways = 1 + (int)sim_random(s, 3);
    if (ways & 1)
        vec_push(&f->victim->cut_off, f->other->index);
    if (ways & 2)
        vec_push(&f->other->cut_off, f->victim->index);
}

static void mend_way(simulation *s, fault *f)
{
    f->victim->cut_off.count = f->other->cut_off.count = 0;
    network_resume(s);
}

static void isolate(simulation *s, fault *f)
{
    (void)s;
    f->victim->isolated = true;
}

static void end_isolation(simulation *s, fault *f)
{
    f->victim->isolated = false;
    network_resume(s);
}

/* ---- The coordinator ---- */

static void unlist(simulation *s, fault *f)
{
    int_list *listed = &s->terms.listed;
    for (int i = listed->count - 1; i >= 0; i--)
        if (listed->items[i] % SIM_ALIAS == f->victim->index)
            vec_remove(listed, i, 1);
    sim_relist(s, sim_one_in(s, 2));
}

static void list(simulation *s, fault *f)
{
    int_list_add_once(&s->terms.listed, f->victim->index);
    if (sim_one_in(s, 3))
        int_list_add_once(&s->terms.listed, f->victim->index + SIM_ALIAS);
    sim_relist(s, sim_one_in(s, 2));
}

static void suspend(simulation *s, fault *f)
{
    (void)f;
    sim_coordinator(s)->frozen = sim_coordinator(s)->coordinator != NULL;
}

static void continue_coordinator(simulation *s, fault *f)
{
    (void)f;
    sim_thaw(sim_coordinator(s));
}

static void kill_coordinator(simulation *s, fault *f)
{
    (void)f;
    sim_kill(sim_coordinator(s));
}

static void resume(simulation *s, fault *f)
{
    (void)f;
    if (!sim_coordinator(s)->coordinator)
        sim_start_coordinator(sim_coordinator(s));
}

static void start_rival(simulation *s, fault *f)
{
    (void)f;
    if (!sim_rival(s)->coordinator)
        sim_start_coordinator(sim_rival(s));
}

static void end_rival(simulation *s, fault *f)
{
    (void)f;
    if (sim_rival(s)->coordinator && sim_one_in(s, 2))
        cluster_machine_close(sim_rival(s)->coordinator, s->now_us);
    sim_end_process(sim_rival(s));
}

/* ---- Requests ---- */

static void send_bad_request(simulation *s, fault *f)
{
    (void)f;
    sim_add_requests(s, 1, (request_kind)(REQUEST_INVALID + sim_random(s, 3)));
}

static void send_slow_request(simulation *s, fault *f)
{
    (void)f;
    sim_add_requests(s, 1, REQUEST_SLOW);
}

static void send_impatient_requests(simulation *s, fault *f)
{
    (void)f;
    for (int tag = sim_add_requests(s, 3, REQUEST_PLAIN); tag < s->requests.count; tag++)
        s->requests.items[tag].patience_us = sim_random(s, 300 * SIM_MS);
}

static void cancel_request(simulation *s, fault *f)
{
    (void)f;
    sim_process *p = sim_coordinator(s);
    int tag = s->first_unanswered + (int)sim_random(s, 4);
    if (!sim_is_running(p) || tag >= s->requests.count)
        return;
    s->requests.items[tag].was_cancelled = true;
    cluster_machine_cancel(p->coordinator, (uint64_t)tag);
    sim_wake_at(p, s->now_us);
}

static const fault_kind fault_kinds[] = {
    {"a kill", kill_worker, start_worker, false},
    {"several kills", kill_several, start_all, false},
    {"a power cut", cut_power, restore_power, false},
    {"flapping", flap, NULL, false},
    {"a freeze", freeze_worker, thaw_worker, false},
    {"a SIGTERM", terminate, start_worker, true},
    {"a device's fault", break_device, NULL, false},
    {"overload", crowd, NULL, false},
    {"dropped connections", drop_connections, drop_connections, false},
    {"stalled connections", stall_connections, NULL, false},
    {"a partition", cut_way, mend_way, false},
    {"isolation", isolate, end_isolation, false},
    {"a change of the list", unlist, list, true},
    {"a suspended coordinator", suspend, continue_coordinator, false},
    {"a killed coordinator", kill_coordinator, resume, false},
    {"a rival", start_rival, end_rival, true},
    {"a bad request", send_bad_request, NULL, false},
    {"a slow request", send_slow_request, NULL, true},
    {"timeouts", send_impatient_requests, NULL, true},
    {"a cancellation", cancel_request, NULL, true},
};

/* ---- The schedule ---- */

static void mend(simulation *s, void *subject)
{
    fault *f = subject;
    sim_note(s, "END OF %s", f->kind->name);
    f->kind->mend(s, f);
}

static void strike(simulation *s, void *subject)
{
    fault *f = subject;
    sim_note(s, "FAULT: %s, at %d (and %d)", f->kind->name, f->victim->index, f->other->index);
    f->kind->strike(s, f);
    if (f->kind->mend)
        sim_schedule(s, s->now_us + f->lasts_us, mend, f);
}

static void start_coordinator(simulation *s, void *subject)
{
    resume(s, subject);
}

static void add_burst(simulation *s, void *subject)
{
    (void)subject;
    sim_add_requests(s, 1 + (int)sim_random(s, 6 + s->worker_count), REQUEST_PLAIN);
}

/* Spread over the orders of magnitude from a millisecond on, since faults that come in the middle
 * of a recovery matter as much as those that outlast a timeout. */
static int64_t random_span_us(simulation *s)
{
    static const int64_t scales_ms[] = {3, 40, 300, 1500, 5000, 12000};
    return sim_random(s, scales_ms[sim_random(s, COUNT_OF(scales_ms))] * SIM_MS);
}

/* A few kinds for each seed, so that each meets itself and every other often. Returns when the last
 * fault is over. */
static int64_t schedule_faults(simulation *s, fault *faults, int count)
{
    const fault_kind *kinds[3];
    for (int i = 0; i < COUNT_OF(kinds); i++)
        kinds[i] = &fault_kinds[sim_random(s, COUNT_OF(fault_kinds))];
    int64_t at_us = sim_one_in(s, 4) ? 0 : SIM_SECOND;
    int64_t end_us = 0;
    for (int i = 0; i < count; i++) {
        int victim = (int)sim_random(s, s->worker_count);
        int other = (victim + 1 + (int)sim_random(s, s->worker_count)) % (s->worker_count + 1);
        faults[i] = (fault){.kind = kinds[sim_random(s, COUNT_OF(kinds))],
                            .victim = &s->processes[victim],
                            .other = &s->processes[other],
                            .lasts_us = random_span_us(s)};
        at_us += random_span_us(s) / 2;
        sim_schedule(s, at_us - sim_random(s, 60 * SIM_MS), add_burst, NULL);
        sim_schedule(s, at_us, strike, &faults[i]);
        sim_schedule(s, at_us + faults[i].lasts_us - sim_random(s, 60 * SIM_MS), add_burst, NULL);
        end_us = max_i64(end_us, at_us + faults[i].lasts_us);
    }
    return end_us;
}

static int random_worker_count(uint64_t seed)
{
    simulation dice = {.random_state = ~seed};
    if (seed % 500 == 0)
        return SIM_MAX_WORKERS >> sim_random(&dice, 3);
    return 2 + (int)sim_random(&dice, sim_one_in(&dice, 25) ? 24 : 4);
}

static void make_up_cluster(simulation *s)
{
    model_make_random(s, &s->model);
    if (s->worker_count < 6 && sim_one_in(s, 200))
        s->model.elements = MAX_CHUNK_BYTES / 6; /* two chunks */
    s->latency_us = 20 + sim_random(s, 500);
    s->jitter_us = 1 + sim_random(s, sim_one_in(s, 3) ? 20 * SIM_MS : 300);
    s->restart_us = 1 + random_span_us(s) / 4;
    for (int i = 0; i < s->worker_count; i++) {
        s->processes[i].run_us = 1 + sim_random(s, 10 * SIM_MS);
        s->processes[i].scheduling_class = i % 3;
        s->processes[i].load_us = random_span_us(s) / 20;
        s->processes[i].has_cache = sim_one_in(s, 2);
    }
    sim_terms *terms = &s->terms;
    terms->wait_us = sim_one_in(s, 3) ? sim_random(s, 4) * SIM_SECOND : SIM_FOREVER;
    terms->may_grow = true;
    terms->min_workers = 1 + (int)sim_random(s, 2);
    terms->window = sim_one_in(s, 3) ? 1 + (int)sim_random(s, 24) : 0;
    terms->queue = (int)sim_random(s, 4);
    terms->probing = sim_one_in(s, 6) ? PROBE_IF_SEVERAL : PROBE_NEVER;
    terms->wants_spans = sim_one_in(s, 10);
    terms->stages = 0;
    terms->fewest_stages = 1 + (int)sim_random(s, 2);
}

/* ---- When the faults are over ---- */

/* What an operator or a cluster manager would do in time. */
static void restart_what_has_stopped(simulation *s, void *subject)
{
    sim_process *p = sim_coordinator(s);
    cluster_machine *m = p->coordinator;
    if (m && m->closing && m->deployed)
        return;
    if (m && m->closing) {
        sim_end_process(p);
    } else if (m && m->failure.code != OK) {
        SIM_CHECK(s, !m->deployed && s->terms.wait_us < SIM_FOREVER,
                  "the coordinator has given up: %s", m->failure.text);
        cluster_machine_close(m, s->now_us);
    }
    resume(s, NULL);
    start_all(s, NULL);
    sim_schedule(s, s->now_us + SIM_SECOND / 2, restart_what_has_stopped, subject);
}

/* Each worker is in the plan's reckoning, or held off for a time. */
static bool is_whole(simulation *s)
{
    const cluster_machine *m = sim_coordinator(s)->coordinator;
    if (!sim_all_answered(s) || !sim_is_deployed(s) || m->wants_plan)
        return false;
    int counted = 0;
    for (int i = 0; i < m->members.count; i++) {
        const member *who = &m->members.items[i];
        counted += who->state == MEMBER_UP && !who->lease.leaving &&
                   (who->process.considered || who->lease.eligible_us > s->now_us);
    }
    for (int i = 0; i < m->troubles.count; i++)
        counted -= m->troubles.items[i].severed;
    return counted == s->worker_count;
}

static bool holds_no_request(simulation *s)
{
    for (int i = 0; i < s->worker_count; i++)
        if (s->processes[i].worker && s->processes[i].worker->runs.count > 0)
            return false;
    return true;
}

static bool all_are_free(simulation *s)
{
    for (int i = 0; i < s->worker_count; i++) {
        const sim_process *p = &s->processes[i];
        if (p->worker && (p->worker->lease.held || p->stored != 0))
            return false;
    }
    return true;
}

static void play_out_calm(simulation *s)
{
    sim_note(s, "THE FAULTS ARE OVER");
    for (int i = 0; i < s->worker_count; i++) {
        s->processes[i].breaks_next_run = false;
        s->processes[i].next_load_failure = OK;
    }
    restart_what_has_stopped(s, NULL);
    SIM_CHECK(s, sim_run_until(s, sim_all_answered, PATIENCE_US), "request %d gets no answer",
              s->first_unanswered);
    SIM_CHECK(s, sim_run_until(s, is_whole, PATIENCE_US), "the cluster does not become whole");

    sim_add_requests(s, 3, REQUEST_PLAIN);
    SIM_CHECK(s, sim_run_until(s, sim_all_answered, PATIENCE_US),
              "the last requests get no answer");
    SIM_CHECK(s, sim_run_until(s, holds_no_request, 10 * SIM_SECOND), "a worker keeps tensors");
}

void schedule_play(uint64_t seed, schedule_totals *totals)
{
    simulation *s = sim_new(seed, random_worker_count(seed));
    make_up_cluster(s);
    fault faults[MOST_FAULTS];
    int count = 1 + (int)sim_random(s, MOST_FAULTS);
    int64_t end_us = schedule_faults(s, faults, count);
    sim_schedule(s, sim_random(s, 10 * SIM_MS), start_coordinator, NULL);
    sim_run(s, end_us + 10 * SIM_MS);
    play_out_calm(s);

    cluster_machine *m = sim_coordinator(s)->coordinator;
    bool all_gentle = true;
    for (int i = 0; i < count; i++)
        all_gentle &= faults[i].kind->is_gentle;
    SIM_CHECK(s, !all_gentle || m->traffic.replayed == 0, "a request was replayed needlessly");
    cluster_machine_close(m, s->now_us);
    SIM_CHECK(s, sim_run_until(s, all_are_free, 30 * SIM_SECOND), "a worker is not set free");

    totals->seeds++;
    totals->faults += count;
    totals->requests += s->requests.count;
    for (int tag = 0; tag < s->requests.count; tag++)
        totals->completed += s->requests.items[tag].outcome == OK;
    totals->replayed += m->traffic.replayed;
    totals->unlucky += s->unlucky;
    totals->plans += s->plans_made;
    totals->packets += s->packets;
    totals->most_workers = (int)max_i64(totals->most_workers, s->worker_count);
    sim_free(s);
}
