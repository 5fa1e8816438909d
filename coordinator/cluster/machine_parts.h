/* What the files of the coordinator's state machine ask of each other:
 *
 *     machine.c     sorting what arrives, heartbeats, and the look at everything
 *     members.c     claiming, losing and releasing workers
 *     survey.c      taking newcomers in, and measuring them
 *     speeds.c      what to believe of their devices' probes
 *     troubles.c    links between workers that fail
 *     succession.c  when to ask for a plan, and what to do without one
 *     deployment.c  a plan, its segments and their weights
 *     requests.c    admitting, replaying and ending requests
 *     traffic.c     one attempt at a request: its route, inputs and outputs
 *     figures.c     reports, spans, recoveries and snapshots
 *
 * An event changes what it must and sets `stirred`. The functions named advance then draw the
 * conclusions, and return when they want to look again. */
#pragma once

#include "coordinator/cluster/machine.h"

enum {
    /* How long a worker may take to answer and still be in the first plan. */
    ANSWER_US = 2000 * 1000,

    /* Trouble with a worker or a link is forgotten after this long without any. */
    FORGIVENESS_US = 60 * 1000 * 1000,
};

#define FOR_EACH_MEMBER(m, who)                                                                    \
    for (__typeof__(*(m)->members.items) *(who) = (m)->members.items;                              \
         (who) && (who) < (m)->members.items + (m)->members.count; (who)++)

static inline int member_number(const cluster_machine *m, const member *who)
{
    return (int)(who - m->members.items);
}

static inline label member_name(const member *who)
{
    return address_label(&who->address);
}

/* A plan may use it. */
static inline bool member_is_candidate(const member *who)
{
    return who->lease.rank == RANK_CANDIDATE && !who->lease.leaving;
}

/* A request may be routed through it. */
static inline bool member_serves(const member *who)
{
    return who->lease.ready && !who->lease.leaving;
}

/* ---- machine.c ---- */

void machine_log(const cluster_machine *m, event_weight weight, const char *format, ...)
    PRINTF_LIKE(3);
label machine_label(const char *format, ...) PRINTF_LIKE(1);

/* With the serial number of the last. */
void machine_send_heartbeat(cluster_machine *m, member *who, int64_t now_us);

/* Has a heartbeat sent at once, and returns its serial number. Each answer stirs the machine. */
int64_t machine_call_roll(cluster_machine *m);

/* ---- members.c ---- */

typedef enum {
    LOSS_DEATH,   /* its process has ended, or its device has failed */
    LOSS_SILENCE, /* it may have */
    LOSS_LINK,    /* it is probably there, and will answer a new claim */
    LOSS_LAPSE,   /* the same, and it is the coordinator that was away */
} loss_kind;

void members_on_standing(cluster_machine *m, member *who, const message *standing);

/* Nothing at the address will talk to this coordinator, for now. */
void members_on_unusable(cluster_machine *m, member *who, const char *cause);

void members_on_fault(cluster_machine *m, member *who, const message *fault);
void members_dismiss(cluster_machine *m, member *who, const char *cause);
void members_lose(cluster_machine *m, member *who, loss_kind kind, const char *cause);
void members_tick(cluster_machine *m);
int64_t members_advance(cluster_machine *m);
int64_t members_advance_closing(cluster_machine *m);
void members_free(cluster_machine *m);

/* ---- survey.c ---- */

void survey_greet(cluster_machine *m, member *who);

/* A MSG_PROBED, MSG_MEASURED or MSG_HOLDINGS. */
status survey_on_news(cluster_machine *m, member *who, message *news, error *err);
void survey_on_pong(cluster_machine *m, const member *who, const message *pong);
void survey_order_measurement(cluster_machine *m, member *from, int to, int patience_ms);

/* True while newcomers are about to become candidates. */
bool survey_is_pending(const cluster_machine *m);
int64_t survey_advance(cluster_machine *m);

/* ---- speeds.c ---- */

/* Brings each member's `device` up to date with the last probes of all. */
void speeds_settle(cluster_machine *m);

/* ---- troubles.c ---- */

status troubles_on_link_lost(cluster_machine *m, member *who, const message *news, error *err);
void troubles_on_measured(cluster_machine *m, int from, int to, bool works);
void troubles_forget_doubts(cluster_machine *m);
void troubles_forget_member(cluster_machine *m, int index);
void troubles_advance(cluster_machine *m);

/* ---- succession.c ---- */

/* Why there is no live plan. */
void succession_explain(const cluster_machine *m, error *out);

/* `stalled_us`, brought up to date. */
int64_t succession_stalled_us(const cluster_machine *m);
int64_t succession_advance(cluster_machine *m);

/* ---- deployment.c ---- */

/* Sends `plan` to the workers under a new epoch. No request may be running. */
status deployment_start(cluster_machine *m, error *err);

status deployment_on_fetch(cluster_machine *m, member *who, const weight_range *range, error *err);
status deployment_on_ready(cluster_machine *m, member *who, const message *ready, error *err);

/* Works out `viable`, `live` and `deployed`. */
void deployment_assess(cluster_machine *m);

/* ---- requests.c ---- */

struct admitted_request {
    attempt_id id; /* of the attempt that is running, or the next */
    tensor *inputs;
    int input_count;
    int64_t admitted_us;
    int64_t deadline_us;
    int64_t stalled_before_us; /* the machine's `stalled_us` at admission */

    bool is_suspect; /* a worker was lost while it ran */
    bool must_run_alone;
    int deaths;        /* of workers, while it ran by itself */
    int_list silenced; /* members that fell silent while it did */

    /* Of the attempt that is running. */
    bool running;
    int64_t lone_launch; /* its number among the launches, if nothing else was running; or 0 */
    int_list route;
    int_list members;   /* on the route, each once */
    int_list dead_ends; /* those that have run */
    int missing;        /* outputs and dead ends */

    cluster_result result;
};

/* NULL unless that attempt is running. */
admitted_request *requests_find(const cluster_machine *m, attempt_id id);

/* These end the running attempt. */
void requests_on_complete(cluster_machine *m, admitted_request *r);
void requests_on_failed(cluster_machine *m, admitted_request *r, const error *cause);
void requests_on_shed(cluster_machine *m, admitted_request *r);

/* Takes back the attempts whose route has that member. */
void requests_on_loss(cluster_machine *m, const member *who, loss_kind kind);

/* Only now does it show whether a member that fell silent had died. */
void requests_on_return(cluster_machine *m, const member *who, bool has_died);

void requests_withdraw_all(cluster_machine *m);
void requests_fail_all(cluster_machine *m, const error *cause);

/* Fails those that have gone without a plan for that long. */
void requests_fail_stalled(cluster_machine *m, int64_t patience_us);

void requests_tick(cluster_machine *m);
int64_t requests_advance(cluster_machine *m);
void requests_free(cluster_machine *m);

/* The caller frees the list. */
attempt_list requests_live_attempts(const cluster_machine *m);

/* Forgets the inputs that wait in a link for attempts that are over. */
void requests_drop_stale_inputs(cluster_machine *m, member *who);

/* ---- traffic.c ---- */

/* Picks a route and sends the inputs. The plan must be live. */
void traffic_launch(cluster_machine *m, admitted_request *r);

/* Undoes that, but for the outputs. */
void traffic_land(cluster_machine *m, admitted_request *r, bool completed);

/* A MSG_TENSOR, MSG_DONE, MSG_FAILED or MSG_SHED. */
status traffic_on_news(cluster_machine *m, member *who, const message *news, error *err);

/* ---- figures.c ---- */

/* A MSG_REPORT, MSG_SPANS or MSG_TIMES. */
status figures_on_news(cluster_machine *m, member *who, const message *news, error *err);

void figures_note_output(cluster_machine *m, const member *who, const message *output);

/* `unnoticed_us` is for how long the loss had gone on. */
void figures_note_recovery(cluster_machine *m, const member *who, const char *cause,
                           int64_t unnoticed_us);

/* Brings the pauses that have not ended up to date, and ends them if the plan is live. */
void figures_advance_recoveries(cluster_machine *m);

/* Those that mean nothing under another plan. */
void figures_drop_meters(member *who);
