/* What the coordinator's state machine knows about one address. */
#pragma once

#include "common/wire/link.h"
#include "coordinator/cluster/snapshot.h"

/* Those before MEMBER_UP are claimed again each tick. */
typedef enum {
    MEMBER_SILENT,  /* no answer yet */
    MEMBER_BUSY,    /* another coordinator has it */
    MEMBER_REFUSED, /* nothing there that will do */
    MEMBER_ALIAS,   /* another address of a member */
    MEMBER_UP,
    MEMBER_VACANT, /* its number is free for another address */
} member_state;

/* How far a member that is up has come. */
typedef enum {
    RANK_NEWCOMER,
    RANK_SURVEYED, /* in the survey that is under way */
    RANK_CANDIDATE,
} member_rank;

typedef struct {
    int segment;
    tensor ms; /* float64, for each of its nodes */
} segment_times;

/* What belongs to one process, and starts afresh with the next at that address. */
typedef struct {
    worker_identity identity;
    bool is_probed;
    device_rates last_probe; /* as it answered */
    device_rates device;     /* what the planner is told */
    link_speed to_peers;
    link_speed to_coordinator;
    tensor holdings; /* a bool for each weight of the inventory; empty if unknown */
    bool asked;      /* the last plan that was asked for may use it */
    bool considered; /* the deployed plan could have used it */
} member_process;

/* What belongs to one lease. All zeros unless the member is up. */
typedef struct {
    peer_link link;
    member_rank rank;
    int64_t since_us;
    int64_t eligible_us; /* it is held off until then */
    bool leaving;
    bool owes_probe;
    bool owes_holdings;
    bool awaits_gauge; /* the coordinator's */
    bool measuring;    /* the way to `measured_member` */
    int measured_member;

    bool in_plan;
    bool ready;
    double pace; /* its share of the requests among replicas */
    int open_fetches;
    int running_requests;
    int owed_times;

    int64_t reported_serial;
    int64_t cleared_serial;  /* the last that it answered with nothing of ended attempts left */
    int64_t round_trip_us;   /* the shortest of late; 0 before the first report */
    int64_t clock_offset_us; /* what its clock is ahead of the coordinator's */
} member_lease;

typedef struct {
    worker_totals totals;
    double recent_busy;
    int64_t memory_used_bytes;
    int fallback_nodes;
    int64_t routed_requests;
    meter_list stages;
    meter_list links;
    int64_t input_bytes; /* sent to it by the coordinator */
    VEC(segment_times) node_times;
} member_figures;

typedef struct {
    address address;
    member_state state;
    label cause; /* why it is not up, or was not */
    bool listed;
    int64_t session;
    int64_t claim_due_us;
    int64_t redial_due_us;
    bool awaited; /* closing waits for it to confirm its release */

    int flaps;
    int64_t expected_until_us; /* only its link was lost, so planning waits for it a moment */
    status fault;              /* why it last left a plan, until it is ready in another */
    int plan_index;            /* in the placement that is shown, or -1 */

    member_process process;
    member_lease lease;
    member_figures figures;
} member;
