#include "tests/cluster/sim/world.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/base/checked.h"
#include "common/base/memory.h"

__attribute__((format(printf, 2, 0))) static void print_line(const simulation *s,
                                                             const char *format, va_list arguments)
{
    (void)fprintf(stderr, "seed %" PRIu64 ", %9.6f s: ", s->seed, (double)s->now_us / 1e6);
    (void)vfprintf(stderr, format, arguments);
    (void)fputc('\n', stderr);
}

void sim_fail(const simulation *s, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(s, format, arguments);
    va_end(arguments);
    _Exit(EXIT_FAILURE);
}

void sim_note(const simulation *s, const char *format, ...)
{
    if (!s->verbose)
        return;
    va_list arguments;
    va_start(arguments, format);
    print_line(s, format, arguments);
    va_end(arguments);
}

/* SplitMix64. */
int64_t sim_random(simulation *s, int64_t end)
{
    uint64_t bits = s->random_state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (int64_t)((bits ^ bits >> 31) % (uint64_t)end);
}

bool sim_one_in(simulation *s, int cases)
{
    return sim_random(s, cases) == 0;
}

/* ---- Time ---- */

static bool is_earlier(const sim_event *a, const sim_event *b)
{
    return a->at_us != b->at_us ? a->at_us < b->at_us : a->order < b->order;
}

void sim_schedule(simulation *s, int64_t at_us, void (*happen)(simulation *s, void *subject),
                  void *subject)
{
    const sim_event added = {max_i64(at_us, s->now_us), s->event_count++, happen, subject};
    vec_push(&s->events, added);
    sim_event *heap = s->events.items;
    int place = s->events.count - 1;
    for (; place > 0 && is_earlier(&added, &heap[(place - 1) / 2]); place = (place - 1) / 2)
        heap[place] = heap[(place - 1) / 2];
    heap[place] = added;
}

static sim_event take_earliest(simulation *s)
{
    sim_event *heap = s->events.items;
    const sim_event earliest = heap[0];
    const sim_event last = heap[--s->events.count];
    int place = 0;
    for (int child = 1; child < s->events.count; child = 2 * place + 1) {
        child += child + 1 < s->events.count && is_earlier(&heap[child + 1], &heap[child]);
        if (!is_earlier(&heap[child], &last))
            break;
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = last;
    return earliest;
}

bool sim_run_until(simulation *s, bool (*condition)(simulation *s), int64_t patience_us)
{
    int64_t end_us = s->now_us + patience_us;
    while (!condition || !condition(s)) {
        if (s->events.count == 0 || s->events.items[0].at_us > end_us) {
            s->now_us = end_us;
            return false;
        }
        sim_event next = take_earliest(s);
        s->now_us = next.at_us;
        next.happen(s, next.subject);
    }
    return true;
}

void sim_run(simulation *s, int64_t duration_us)
{
    sim_run_until(s, NULL, duration_us);
}

/* ---- Processes ---- */

sim_process *sim_coordinator(simulation *s)
{
    return &s->processes[s->worker_count];
}

sim_process *sim_rival(simulation *s)
{
    return &s->processes[s->worker_count + 1];
}

bool sim_is_running(const sim_process *p)
{
    return !p->frozen && (p->worker || p->coordinator);
}

int64_t sim_clock(const sim_process *p)
{
    return p->world->now_us + p->skew_us;
}

void sim_settle(sim_process *p)
{
    if (sim_is_running(p) && p->worker)
        device_settle(p);
    else if (sim_is_running(p))
        owner_settle(p);
}

static void ring_alarm(simulation *s, void *subject)
{
    sim_process *p = subject;
    if (p->alarm_us != s->now_us)
        return;
    p->alarm_us = INT64_MAX;
    sim_settle(p);
}

void sim_wake_at(sim_process *p, int64_t at_us)
{
    if (at_us >= p->alarm_us || at_us > SIM_FOREVER)
        return;
    p->alarm_us = max_i64(at_us, p->world->now_us);
    sim_schedule(p->world, p->alarm_us, ring_alarm, p);
}

static void note_worker_event(void *context, bool is_detail, const char *line)
{
    (void)is_detail;
    const sim_process *p = context;
    sim_note(p->world, "[worker %d] %s", p->index, line);
}

void sim_start_worker(sim_process *p)
{
    simulation *s = p->world;
    if (p->worker)
        return;
    sim_note(s, "worker %d starts", p->index);
    p->identity.incarnation = 1 + sim_random(s, INT64_MAX);
    const worker_machine_config config = {.identity = p->identity,
                                          .network = &p->base,
                                          .on_event = s->verbose ? note_worker_event : NULL,
                                          .context = p};
    p->worker = worker_machine_new(&config);
    p->skew_us = sim_random(s, 1000 * SIM_SECOND);
    network_on_start(p);
}

void sim_end_process(sim_process *p)
{
    if (!p->worker && !p->coordinator)
        return;
    network_on_end(p);
    worker_machine_free(p->worker);
    cluster_machine_free(p->coordinator);
    task_free(p->in_hand);
    vec_free(&p->unlinked);
    p->worker = NULL;
    p->coordinator = NULL;
    p->in_hand = NULL;
    p->frozen = p->breaks_next_run = false;
    p->stored = p->missing = 0;
    p->loaded_count = 0;
    p->chore = CHORE_NONE;
}

void sim_kill(sim_process *p)
{
    sim_note(p->world, "process %d is killed", p->index);
    if (p->worker)
        vec_push(&p->world->deaths_us, p->world->now_us);
    sim_end_process(p);
}

void sim_thaw(sim_process *p)
{
    if (!p->frozen)
        return;
    sim_note(p->world, "process %d thaws", p->index);
    p->frozen = false;
    network_resume(p->world);
    sim_wake_at(p, p->world->now_us + sim_random(p->world, 2)); /* before or after it reads */
}

simulation *sim_new(uint64_t seed, int worker_count)
{
    simulation *s = NEW(simulation, 1);
    s->seed = s->random_state = seed;
    s->verbose = getenv("WEFT_SIM_VERBOSE") != NULL;
    s->worker_count = worker_count;
    s->latency_us = s->jitter_us = 200;
    s->terms = (sim_terms){.wait_us = 30 * SIM_SECOND,
                           .min_workers = 1,
                           .probing = PROBE_NEVER,
                           .stages = SIM_MAX_VALUES,
                           .fewest_stages = 1};
    model_make_chain(&s->model, 8);
    s->tricky_node = s->model.value_count / 2;

    s->processes = NEW(sim_process, worker_count + 2);
    for (int i = 0; i < worker_count + 2; i++) {
        sim_process *p = &s->processes[i];
        *p = (sim_process){.world = s,
                           .index = i,
                           .alarm_us = INT64_MAX,
                           .link_bytes_per_second = 1250 * 1000 * 1000,
                           .identity = {.threads = 1, .device = "double"},
                           .run_us = 5 * SIM_MS,
                           .load_us = 20 * SIM_MS};
        network_attach(p);
    }
    for (int i = 0; i < worker_count; i++) {
        sim_start_worker(&s->processes[i]);
        vec_push(&s->terms.listed, i);
    }
    return s;
}

void sim_free(simulation *s)
{
    if (!s)
        return;
    for (int i = 0; i < s->worker_count + 2; i++)
        sim_end_process(&s->processes[i]);
    for (int i = 0; i < s->worker_count + 2; i++) {
        vec_free(&s->processes[i].cut_off);
        vec_free(&s->processes[i].dialled);
    }
    network_free(s);
    free(s->processes);
    vec_free(&s->events);
    vec_free(&s->deaths_us);
    vec_free(&s->terms.listed);
    vec_free(&s->requests);
    vec_free(&s->spans);
    free(s);
}
