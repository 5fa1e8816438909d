/* Newcomers are taken in by the batch, so that they cost one survey and one plan. A survey takes a
 * bounded time and a few messages for each of them, however large the cluster is. Its steps do not
 * overlap, since they would share processors and links. */
#include <math.h>

#include "common/base/checked.h"
#include "common/base/memory.h"
#include "coordinator/cluster/machine_parts.h"

enum {
    /* A batch is complete when nobody has come for this long. */
    LULL_US = 500 * 1000,

    /* Workers that answer this soon were running before the coordinator was. */
    PROMPT_US = 250 * 1000,

    /* With no other way to a plan, a worker is held off for at most this, or a part of --wait. */
    LONGEST_NEEDLESS_HOLD_US = 2000 * 1000,
    SHORTEST_NEEDLESS_HOLD_US = 100 * 1000,

    /* A device takes half a second at most, unless it is stuck in other work. */
    DEVICES_US = 5000 * 1000,
    RING_MS = 250,
    COORDINATOR_US = 250 * 1000,

    /* A ring of two cannot tell which end is the slow one. */
    FEWEST_TURNS = 2,
};

#define SHARE_THAT_SEEMS_SLOW 0.95

static void send_inventory(cluster_machine *m, member *who)
{
    const tensor *inventory = &m->survey.inventory;
    if (!inventory->owner || type_bytes(&inventory->type) == 0)
        return;
    link_send(&who->lease.link,
              &(message){.kind = MSG_INVENTORY, .payload = payload_retain(inventory)});
    who->lease.owes_holdings = true;
}

static void promote(cluster_machine *m, member *who)
{
    who->lease.rank = RANK_CANDIDATE;
    m->wants_plan = m->stirred = true;
}

void survey_greet(cluster_machine *m, member *who)
{
    send_inventory(m, who);
    if (who->expected_until_us > m->now_us)
        promote(m, who);
    who->expected_until_us = 0;
}

void cluster_machine_list_weights(cluster_machine *m, tensor *hashes)
{
    m->open_chore = CHORE_NONE;
    m->survey.inventory = *hashes;
    *hashes = (tensor){0};
    m->survey.is_listed = m->stirred = true;
    FOR_EACH_MEMBER (m, who)
        if (who->state == MEMBER_UP)
            send_inventory(m, who);
}

/* ---- Forming a batch ---- */

static int64_t eligible_from(const cluster_machine *m, const member *who)
{
    if (m->viable || !m->stalled)
        return who->lease.eligible_us;
    int64_t hold_us =
        clamp_i64(m->config.wait_us / 4, SHORTEST_NEEDLESS_HOLD_US, LONGEST_NEEDLESS_HOLD_US);
    return min_i64(who->lease.eligible_us, who->lease.since_us + hold_us);
}

typedef struct {
    int newcomers; /* that are not held off */
    int candidates;
    int64_t last_arrival_us;
    int64_t next_eligible_us;
    bool any_down;
    bool any_undecided; /* silent, or busy with a coordinator that may be dead */
} census;

static census take_census(cluster_machine *m)
{
    census c = {.next_eligible_us = INT64_MAX};
    FOR_EACH_MEMBER (m, who) {
        c.any_down |= who->state < MEMBER_ALIAS;
        c.any_undecided |= who->state < MEMBER_REFUSED;
        c.candidates += member_is_candidate(who);
        if (who->state != MEMBER_UP || who->lease.rank != RANK_NEWCOMER || who->lease.leaving)
            continue;
        int64_t from_us = eligible_from(m, who);
        if (from_us > m->now_us) {
            c.next_eligible_us = min_i64(c.next_eligible_us, from_us);
            continue;
        }
        who->lease.eligible_us = from_us;
        c.newcomers++;
        c.last_arrival_us = max_i64(c.last_arrival_us, from_us);
    }
    return c;
}

static int64_t batch_due_us(const cluster_machine *m, const census *c)
{
    int64_t since_us = m->survey.gathering_since_us;
    bool is_first = !m->shown && c->candidates == 0;
    if (is_first && c->any_undecided)
        return since_us + ANSWER_US;
    if (!c->any_down || (is_first && since_us - m->opened_us < PROMPT_US))
        return since_us;
    return min_i64(since_us + ANSWER_US, c->last_arrival_us + LULL_US);
}

/* ---- The steps ---- */

static void begin_step(cluster_machine *m, survey_step step, int64_t patience_us)
{
    m->survey.step = step;
    m->survey.deadline_us = m->now_us + patience_us;
    m->stirred = true;
}

static void finish_survey(cluster_machine *m)
{
    gauge_stop(&m->survey.gauge);
    m->survey.step = SURVEY_NONE;
    m->stirred = true;
    FOR_EACH_MEMBER (m, who) {
        if (who->lease.rank != RANK_SURVEYED)
            continue;
        who->process.is_probed |= who->process.device.flops_per_second > 0;
        promote(m, who);
    }
}

/* A first worker was not measured if it was alone, so it joins the batch of the second. */
static bool needs_probing(const cluster_machine *m, const member *who)
{
    return who->lease.rank >= RANK_SURVEYED && !who->process.is_probed &&
           m->config.probing != PROBE_NEVER;
}

static void begin_survey(cluster_machine *m, const census *c)
{
    FOR_EACH_MEMBER (m, who)
        if (who->state == MEMBER_UP && who->lease.rank == RANK_NEWCOMER &&
            who->lease.eligible_us <= m->now_us)
            who->lease.rank = RANK_SURVEYED;
    m->survey.gathering_since_us = INT64_MAX;
    if (c->newcomers + c->candidates == 1 && m->config.probing != PROBE_ALWAYS)
        finish_survey(m);
    else
        begin_step(m, SURVEY_WEIGHTS, 0);
}

static bool is_processor(const member *who)
{
    return !is_accelerator(&who->process.identity.abilities);
}

/* An accelerator's probe compiles, and is too slow to repeat. */
static void begin_devices(cluster_machine *m, survey_step step)
{
    begin_step(m, step, DEVICES_US);
    FOR_EACH_MEMBER (m, who) {
        bool takes_part = step == SURVEY_DEVICES || is_processor(who);
        if (takes_part && needs_probing(m, who) && !who->lease.owes_probe) {
            link_send(&who->lease.link, &(message){.kind = MSG_PROBE});
            who->lease.owes_probe = true;
            m->facts += member_is_candidate(who);
        }
    }
}

/* A passing disturbance would unbalance every plan that follows, so a processor that lacked its
 * cores, or seems slower than another, gets a second chance. The others run again too, since they
 * may share its cores. */
static bool one_seems_disturbed(const cluster_machine *m)
{
    double fastest = 0;
    double slowest = INFINITY;
    FOR_EACH_MEMBER (m, who) {
        const member_process *p = &who->process;
        if (who->state != MEMBER_UP || p->last_probe.flops_per_second == 0 || !is_processor(who))
            continue;
        if (needs_probing(m, who) && p->last_probe.lacked_cores)
            return true;
        double for_each_thread = (double)p->last_probe.flops_per_second / p->identity.threads;
        fastest = fmax(fastest, for_each_thread);
        slowest = needs_probing(m, who) ? fmin(slowest, for_each_thread) : slowest;
    }
    return slowest < SHARE_THAT_SEEMS_SLOW * fastest;
}

void survey_order_measurement(cluster_machine *m, member *from, int to, int patience_ms)
{
    message order = {.kind = MSG_MEASURE,
                     .patience_ms = patience_ms,
                     .text = must_strdup(member_name(&m->members.items[to]).chars)};
    link_send(&from->lease.link, &order);
    from->lease.measuring = true;
    from->lease.measured_member = to;
}

static void begin_ring(cluster_machine *m)
{
    begin_step(m, SURVEY_RING, (int64_t)2 * RING_MS * 1000);
    int_list ring = {0};
    FOR_EACH_MEMBER (m, who)
        if (who->lease.rank >= RANK_SURVEYED)
            vec_push(&ring, member_number(m, who));
    for (int k = 0; k < ring.count && ring.count > 1; k++) {
        member *who = &m->members.items[ring.items[k]];
        if (needs_probing(m, who) && !who->lease.measuring)
            survey_order_measurement(m, who, ring.items[(k + 1) % ring.count], RING_MS);
    }
    vec_free(&ring);
}

static void finish_devices(cluster_machine *m)
{
    speeds_settle(m);
    if (m->survey.step == SURVEY_DEVICES && one_seems_disturbed(m))
        begin_devices(m, SURVEY_DEVICES_AGAIN);
    else
        begin_ring(m);
}

static bool step_is_over(const cluster_machine *m)
{
    FOR_EACH_MEMBER (m, who) {
        const member_lease *lease = &who->lease;
        bool owes = m->survey.step < SURVEY_RING ? lease->owes_probe || lease->owes_holdings
                                                 : lease->measuring && needs_probing(m, who);
        if (owes && lease->rank >= RANK_SURVEYED)
            return m->now_us >= m->survey.deadline_us;
    }
    return true;
}

static void begin_turns(cluster_machine *m)
{
    begin_step(m, SURVEY_COORDINATOR, COORDINATOR_US);
    m->survey.gauged = -1;
    m->survey.turns = 0;
    FOR_EACH_MEMBER (m, who)
        who->lease.awaits_gauge = needs_probing(m, who);
}

/* The coordinator's link is judged by its best way, so the fastest must not miss their turn. */
static member *next_to_gauge(cluster_machine *m)
{
    member *best = NULL;
    FOR_EACH_MEMBER (m, who)
        if (who->lease.awaits_gauge && (!best || who->process.to_peers.bytes_per_second >
                                                     best->process.to_peers.bytes_per_second))
            best = who;
    return best;
}

/* They share the coordinator's link, so they take turns, as many as there is time for. */
static void gauge_next(cluster_machine *m)
{
    cluster_survey *s = &m->survey;
    if (s->gauged >= 0) {
        m->members.items[s->gauged].process.to_coordinator = s->gauge.found;
        s->own_bytes_per_second = max_i64(s->own_bytes_per_second, s->gauge.found.bytes_per_second);
    }
    member *next = next_to_gauge(m);

    /* One that is cut short would seem slow, or be judged by its smallest bursts. */
    int64_t needed_until_us = m->now_us + COORDINATOR_US / 2;
    if (!next || (s->turns >= FEWEST_TURNS && needed_until_us >= s->deadline_us)) {
        finish_survey(m);
        return;
    }
    next->lease.awaits_gauge = false;
    s->gauged = member_number(m, next);
    s->turns++;
    s->deadline_us = max_i64(s->deadline_us, needed_until_us);
    const gauge_config config = {.network = m->config.network,
                                 .to = link_connection(s->gauged, CHANNEL_DATA),
                                 .run = m->config.run,
                                 .self = COORDINATOR,
                                 .deadline_us = s->deadline_us};
    gauge_start(&s->gauge, &config, m->now_us);
}

static int64_t advance_batch(cluster_machine *m)
{
    census c = take_census(m);
    int needed = m->shown ? 1 : m->config.min_workers;
    if (c.newcomers == 0 || c.newcomers + c.candidates < needed) {
        m->survey.gathering_since_us = INT64_MAX;
        return c.next_eligible_us;
    }
    m->survey.gathering_since_us = min_i64(m->survey.gathering_since_us, m->now_us);
    int64_t due_us = batch_due_us(m, &c);
    if (m->now_us < due_us)
        return due_us;
    begin_survey(m, &c);
    return INT64_MAX;
}

int64_t survey_advance(cluster_machine *m)
{
    cluster_survey *s = &m->survey;
    switch (s->step) {
    case SURVEY_NONE:
        return advance_batch(m);
    case SURVEY_WEIGHTS:
        if (s->is_listed)
            begin_devices(m, SURVEY_DEVICES);
        else if (m->open_chore == CHORE_NONE)
            m->wanted_chore = CHORE_LIST_WEIGHTS;
        return INT64_MAX;
    case SURVEY_DEVICES:
    case SURVEY_DEVICES_AGAIN:
        if (step_is_over(m))
            finish_devices(m);
        break;
    case SURVEY_RING:
        if (step_is_over(m))
            begin_turns(m);
        break;
    case SURVEY_COORDINATOR:
        if (gauge_on_time(&s->gauge, m->now_us) == INT64_MAX)
            gauge_next(m);
        break;
    }
    return s->deadline_us;
}

bool survey_is_pending(const cluster_machine *m)
{
    return m->survey.step != SURVEY_NONE || m->survey.gathering_since_us != INT64_MAX;
}

/* ---- Findings ---- */

void survey_on_pong(cluster_machine *m, const member *who, const message *pong)
{
    if (!m->survey.gauge.running || member_number(m, who) != m->survey.gauged)
        return;
    gauge_on_pong(&m->survey.gauge, m->now_us, pong);
    m->stirred |= !m->survey.gauge.running;
}

/* A way is as slow as the slower of its ends, so each end is at least as fast as any way. */
static void note_way(member *end, link_speed found)
{
    link_speed *known = &end->process.to_peers;
    known->bytes_per_second = max_i64(known->bytes_per_second, found.bytes_per_second);
    if (known->round_trip_us == 0 || found.round_trip_us < known->round_trip_us)
        known->round_trip_us = found.round_trip_us;
}

static status on_measured(cluster_machine *m, member *who, link_speed found, error *err)
{
    if (!who->lease.measuring)
        return fail(err, ERR_PROTOCOL, "it measured a link unasked");
    who->lease.measuring = false;
    int to = who->lease.measured_member;
    if (found.bytes_per_second > 0) {
        note_way(who, found);
        note_way(&m->members.items[to], found);
    }
    troubles_on_measured(m, member_number(m, who), to, found.bytes_per_second > 0);
    return OK;
}

static status on_holdings(const cluster_machine *m, member *who, message *news, error *err)
{
    TRY(payload_check_vector(news, DTYPE_BOOL, "its holdings", err));
    size_t weights = type_bytes(&m->survey.inventory.type) / sizeof(content_hash);
    if (!m->survey.inventory.owner || type_bytes(&news->payload.type) != weights)
        return fail(err, ERR_PROTOCOL, "its holdings do not fit the list of weights");
    tensor_release(&who->process.holdings);
    who->process.holdings = news->payload;
    news->payload = (tensor){0};
    who->lease.owes_holdings = false;
    return OK;
}

status survey_on_news(cluster_machine *m, member *who, message *news, error *err)
{
    m->stirred = true;
    if (news->kind == MSG_MEASURED)
        return on_measured(m, who, news->measured, err);
    if (news->kind == MSG_HOLDINGS)
        return on_holdings(m, who, news, err);
    who->lease.owes_probe = false;
    who->process.last_probe = news->probed;
    bool is_late = m->survey.step != SURVEY_DEVICES && m->survey.step != SURVEY_DEVICES_AGAIN;
    if (is_late)
        speeds_settle(m);
    return OK;
}

static double one_way_seconds(int64_t round_trip_us)
{
    return (double)round_trip_us / 2e6;
}

plan_worker cluster_machine_figures(const cluster_machine *m, int index)
{
    const member *who = &m->members.items[index];
    const member_process *p = &who->process;
    plan_worker out = {.gflops = (double)p->device.flops_per_second / 1e9,
                       .memory_bytes_per_second = (double)p->device.bytes_per_second,
                       .nodes_per_second = (double)p->device.nodes_per_second,
                       .memory_bytes = p->identity.memory_bytes,
                       .fallback_gflops = (double)p->device.fallback_flops_per_second / 1e9};
    if (!p->is_probed)
        return out;

    int64_t direct = p->to_coordinator.bytes_per_second;
    int64_t own = max_i64(p->to_peers.bytes_per_second, direct);
    int64_t round_trip_us = p->to_coordinator.round_trip_us > 0 ? p->to_coordinator.round_trip_us
                                                                : who->lease.round_trip_us;
    out.link_bytes_per_second = (double)own;
    out.coordinator_bytes_per_second = direct < own / 2 ? (double)direct : 0;
    out.coordinator_latency_seconds = one_way_seconds(round_trip_us);
    out.link_latency_seconds =
        one_way_seconds(p->to_peers.round_trip_us > 0 ? p->to_peers.round_trip_us : round_trip_us);
    return out;
}
