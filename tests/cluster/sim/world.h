/* A simulation: the real state machines of coordinators and workers, with test doubles for the
 * network, the clock, the devices, the model and the planner. No socket is opened and no thread is
 * started, and a seed decides everything that is left to chance.
 *
 *     world.c    time, processes, and what can befall them
 *     network.c  connections that behave as ZeroMQ's do
 *     model.c    a small random graph, its answers, and plans for it
 *     device.c   a worker's shell
 *     owner.c    a coordinator's shell, and the client that checks each answer */
#pragma once

#include "coordinator/cluster/machine.h"
#include "worker/machine_state.h"

enum {
    SIM_MAX_WORKERS = 256,
    SIM_MAX_VALUES = 32,
    SIM_TIMEOUT_MS = 2000,
    SIM_WEIGHT_BYTES = 1000, /* of each node */

    /* Worker K has the address K, and also K plus this. */
    SIM_ALIAS = 1000,
};

#define SIM_MS ((int64_t)1000)
#define SIM_SECOND ((int64_t)1000 * 1000)
#define SIM_FOREVER ((int64_t)1 << 50)

/* Ends the process with the seed, the time and the message. */
#define SIM_CHECK(world, condition, ...)                                                           \
    do {                                                                                           \
        if (!(condition))                                                                          \
            sim_fail(world, __VA_ARGS__);                                                          \
    } while (0)

typedef struct simulation simulation;
typedef struct sim_connection sim_connection;

/* A bit for each value. */
typedef uint32_t value_set;

/* Its values are the inputs, and then one for each node. */
typedef struct {
    int input_count;
    int value_count;
    value_set operands[SIM_MAX_VALUES];
    value_set outputs;
    int64_t elements; /* of each tensor */
} sim_model;

/* The nodes of a segment, which is all that its "ONNX" holds. */
typedef struct {
    int first;
    int end;
} node_range;

typedef enum {
    REQUEST_PLAIN,
    REQUEST_INVALID,   /* fails wherever it meets the tricky node */
    REQUEST_POISON,    /* crashes that worker */
    REQUEST_OVERSIZED, /* needs more memory than it has */
    REQUEST_SLOW,      /* takes longer there than the timeout */
} request_kind;

typedef struct {
    request_kind kind;
    bool is_out; /* submitted to the coordinator that is running */
    bool is_answered;
    bool was_cancelled;
    int64_t patience_us;
    int64_t submitted_us;
    status outcome;
} sim_request;

typedef struct {
    transport base;
    simulation *world;
    int index;
    bool frozen;
    bool vanished;    /* its host answers nothing, not even with a refusal */
    bool isolated;    /* from other workers */
    int_list cut_off; /* the processes that its packets do not reach */
    int64_t skew_us;  /* of its clock */
    int64_t alarm_us;
    int64_t link_free_us;
    int64_t link_bytes_per_second;
    VEC(sim_connection *) dialled; /* by connection id */

    /* A worker's. It is NULL while the process is dead. */
    worker_machine *worker;
    task *in_hand;
    int64_t done_at_us;
    int64_t run_us; /* for each node */
    int64_t scheduling_class;
    bool lacks_cores;
    worker_identity identity;
    int64_t load_us;
    int crowd_limit; /* with more runs waiting, it is out of memory; 0 for no limit */
    status next_load_failure;
    bool breaks_next_run;
    bool has_cache;
    value_set stored; /* weights */
    value_set cached;
    value_set missing;
    node_range loaded[SIM_MAX_VALUES]; /* by segment */
    int loaded_count;
    int64_t runs_done;

    /* A coordinator's. */
    cluster_machine *coordinator;
    chore chore;
    int64_t chore_done_us;
    pair_list unlinked;
    int widest_window;
} sim_process;

/* How coordinators are started, and how they plan. */
typedef struct {
    int_list listed; /* addresses */
    int64_t wait_us;
    bool may_grow;
    int min_workers;
    int window;
    int queue;
    probe_policy probing;
    bool wants_spans;
    int stages;        /* at most; 0 is a random number for each plan */
    int fewest_stages; /* that the model fits in */
} sim_terms;

typedef struct {
    int64_t at_us;
    int64_t order;
    void (*happen)(simulation *s, void *subject);
    void *subject;
} sim_event;

struct simulation {
    uint64_t seed;
    uint64_t random_state;
    int64_t now_us;
    VEC(sim_event) events; /* a heap */
    int64_t event_count;

    int worker_count;
    sim_process *processes; /* the workers, the coordinator, and a rival of it */
    VEC(sim_connection *) connections;
    VEC(sim_connection *) accepted;
    int64_t latency_us;
    int64_t jitter_us;
    int64_t packets;
    int64_t restart_us; /* after which a worker that a request crashed is started again; 0 never */
    VEC(int64_t) deaths_us; /* of workers, but for those that requests caused */
    int crashes;
    bool verbose;
    bool has_lost_packets; /* on a connection that both ends still wanted */
    bool has_liars;        /* so the protocol may be broken, and any request may fail */

    sim_model model;
    int tricky_node;
    sim_terms terms;
    int plans_made;
    VEC(sim_request) requests; /* by tag */
    int first_unanswered;
    int next_to_submit;
    int answered;
    int unlucky; /* innocent, but failed for two deaths */
    error last_failure;
    span_list spans;
};

/* ---- world.c ---- */

/* All workers are running and free, and listed. The model is a chain of eight nodes. */
simulation *sim_new(uint64_t seed, int worker_count);
void sim_free(simulation *s);

_Noreturn void sim_fail(const simulation *s, const char *format, ...) PRINTF_LIKE(2);
void sim_note(const simulation *s, const char *format, ...) PRINTF_LIKE(2);

/* From 0 up to but not including `end`. */
int64_t sim_random(simulation *s, int64_t end);
bool sim_one_in(simulation *s, int cases);

void sim_schedule(simulation *s, int64_t at_us, void (*happen)(simulation *s, void *subject),
                  void *subject);
void sim_run(simulation *s, int64_t duration_us);

/* False if that does not come true within the time. */
bool sim_run_until(simulation *s, bool (*condition)(simulation *s), int64_t patience_us);

sim_process *sim_coordinator(simulation *s);
sim_process *sim_rival(simulation *s);
bool sim_is_running(const sim_process *p);
int64_t sim_clock(const sim_process *p);

/* Lets the process act on what has happened to it. */
void sim_settle(sim_process *p);
void sim_wake_at(sim_process *p, int64_t at_us);

/* These do nothing if the process is so already. */
void sim_start_worker(sim_process *p);
void sim_end_process(sim_process *p);
void sim_kill(sim_process *p);
void sim_thaw(sim_process *p);

/* ---- network.c ---- */

address sim_address(int number);
void network_attach(sim_process *p);
void network_on_start(sim_process *p);
void network_on_end(sim_process *p);

/* Delivers what was held up. Call it after changing who reaches whom. */
void network_resume(simulation *s);

/* Each connection of the process loses what is on its way, and is made anew; or one in `cases`. */
void network_drop(sim_process *p, int cases);

/* The same, but they only hold their packets back, as TCP does on a lossy way. */
void network_stall(sim_process *p, int cases, int64_t duration_us);
void network_free(simulation *s);

/* ---- model.c ---- */

void model_make_chain(sim_model *toy, int nodes);
void model_make_random(simulation *s, sim_model *toy);
value_set model_inputs_of(const sim_model *toy, node_range nodes);
value_set model_outputs_of(const sim_model *toy, node_range nodes);

/* A tensor holds a value and the request's tag, or -1 if it depends on no input. */
tensor model_tensor(const simulation *s, int64_t number, int64_t tag);
void model_read(const simulation *s, const tensor *t, int64_t *number, int64_t *tag);
void model_compute(const sim_model *toy, node_range nodes, int64_t *values);
int64_t model_input(int64_t tag, int input);

/* For the coordinator's `asked`. */
status model_plan(sim_process *coordinator, blueprint *out, error *err);

/* ---- device.c ---- */

void device_settle(sim_process *p);

/* ---- owner.c ---- */

/* With the terms as they are now. */
cluster_machine *sim_start_coordinator(sim_process *p);
void sim_relist(simulation *s, bool dismiss);
void owner_settle(sim_process *p);

/* The client submits each as soon as there is room. Returns the tag of the first. */
int sim_add_requests(simulation *s, int count, request_kind kind);
bool sim_all_answered(simulation *s);
bool sim_is_deployed(simulation *s);
