/* A plan: a graph cut into segments, each placed on workers. Making one does no I/O. */
#pragma once

#include <stdint.h>

#include "common/ir/estimate.h"
#include "common/ir/graph.h"

/* What the planner knows of a worker. */
typedef struct {
    double gflops;
    double memory_bytes_per_second;
    double nodes_per_second;      /* that it can start, however small they are; 0 for no limit */
    double link_bytes_per_second; /* its own link, each way; all its traffic shares it */
    double link_latency_seconds;  /* one way, to another worker */
    double coordinator_bytes_per_second; /* if the way to the coordinator is slower; else 0 */
    double coordinator_latency_seconds;
    int64_t memory_bytes; /* what its segments may take in all; 0 for no limit */
    int threads;          /* each has scratch memory of its own; 0 counts as 1 */

    /* NULL, or by node id: whether the device leaves that node to a processor of that speed. */
    const bool *falls_back;
    double fallback_gflops;
} plan_worker;

typedef enum {
    STRATEGY_AUTO,      /* whatever is best, on as many of the workers as help */
    STRATEGY_PIPELINE,  /* one stage for every worker, as far as there are nodes */
    STRATEGY_REPLICATE, /* the whole model on every worker */
} plan_strategy;

typedef enum {
    OBJECTIVE_THROUGHPUT,
    OBJECTIVE_LATENCY,
} plan_objective;

/* Two workers between which no tensor can pass, either way. */
typedef struct {
    int a;
    int b;
} plan_worker_pair;

/* All borrowed. What follows the strategy may be left zero. */
typedef struct {
    const plan_worker *workers;
    int worker_count;
    plan_strategy strategy;
    plan_objective objective;

    /* The coordinator's own link, each way; 0 for as fast as the best worker's. */
    double coordinator_link_bytes_per_second;

    /* What one host can encrypt and decrypt in all; 0 if the links' figures include that. */
    double cipher_bytes_per_second;

    /* The costs of the largest request, which size memory; NULL for the typical ones. */
    const graph_estimate *largest;

    /* By node id: its measured time on the fastest worker, or a negative number if it has none. */
    const double *node_ms;

    /* A segment ends after each of these results, and nowhere else. It has what its result needs
     * and no earlier segment has. The last segment has the rest. */
    const value_id *cuts;
    int cut_count;

    const plan_worker_pair *unlinked;
    int unlinked_count;

    /* By worker, NULL or by value id: whether the worker has that constant already. A plan that
     * sends less is kept unless another is clearly better. */
    const bool *const *holds;

    /* Where the strategy or the cuts cannot be kept, take any plan that works. */
    bool may_settle;

    /* A running cluster has lost workers or links, so a quick plan that moves little is best. */
    bool is_recovery;
} plan_request;

/* Ids are those of the planned graph. Work on constants alone, and dequantizing, is repeated in
 * each segment that needs it. An output of the graph that is an input or a constant is an output of
 * some segment. */
typedef struct {
    VEC(node_id) nodes;    /* in running order */
    VEC(value_id) inputs;  /* inputs of the graph, and outputs of earlier segments */
    VEC(value_id) outputs; /* what later segments read, and outputs of the graph */
    VEC(int) workers;      /* its replicas, as indices into the request's workers */
    double flops;
    int64_t weight_bytes;
    int64_t peak_activation_bytes; /* for the largest request */
    int64_t memory_bytes;          /* what it takes of a worker's memory, queues included */
    int64_t input_bytes;
    int64_t output_bytes;
    VEC(node_id) fallbacks; /* of the replica that leaves most to its CPU */

    /* For one request on one replica, averaged over the requests. */
    double compute_ms;   /* running the nodes */
    double transfer_ms;  /* the worker's link, in its busier direction; overlaps with computing */
    double predicted_ms; /* the longer of that, and computing plus handling the tensors */
} plan_segment;

enum {
    PLAN_COORDINATOR = -1
};

/* What one segment, or the coordinator, hands another for each request. */
typedef struct {
    int from;
    int to;
    int64_t bytes;
    bool is_local; /* both run on one worker */
} plan_link;

typedef enum {
    BOTTLENECK_COMPUTE,          /* of the segment's workers */
    BOTTLENECK_LINK,             /* of the segment's workers */
    BOTTLENECK_COORDINATOR_LINK, /* the segment is PLAN_COORDINATOR */
} plan_bottleneck_kind;

typedef struct {
    plan_bottleneck_kind kind;
    int segment;
} plan_bottleneck;

typedef enum {
    NOT_IDLE,
    IDLE_NO_STAGE_LEFT,    /* the nodes or the cuts give fewer stages than there are workers */
    IDLE_UNLINKED,         /* it cannot reach a worker that is used */
    IDLE_LATENCY,          /* no request would finish sooner */
    IDLE_COORDINATOR_LINK, /* that is full already */
    IDLE_MEMORY,           /* too little for the slowest stage */
    IDLE_SLOW_LINK,
    IDLE_SLOW_DEVICE,
    IDLE_NO_GAIN,
} plan_idleness;

/* What the plan asks of one worker. */
typedef struct {
    plan_idleness idle;
    int64_t memory_bytes; /* of all its segments, with the weights that they share counted once */
    double per_second;    /* the requests that it could handle, were it never kept waiting */
    double busy;          /* the share of its time that it computes, at the predicted rate */
} plan_duty;

/* A worker may hold any number of segments, or none. */
typedef struct {
    VEC(plan_segment) segments; /* in an order that can run */
    VEC(plan_link) links;       /* ordered by sender, the coordinator first */
    VEC(plan_duty) duties;      /* one for each of the request's workers */
    plan_bottleneck bottleneck;
    plan_objective objective; /* latency only if the strategy and the cuts left that to choose */
    bool keeps_cached;        /* a somewhat better plan was passed over, as it needs more weights */
    bool has_settled;         /* the strategy or the cuts could not be kept */
    double predicted_per_second;
    double predicted_latency_ms;
    double bound_per_second; /* no plan on these workers is predicted to do better */
} plan;

/* A worker of that many threads, for when nothing better is known. */
plan_worker plan_typical_worker(int threads);

/* Fails with ERR_NO_MEMORY if the model does not fit the workers. */
status plan_make(const graph *g, const graph_estimate *costs, const plan_request *request,
                 plan *out, error *err);
void plan_release(plan *p);

/* The segment as a graph of its own, which the caller frees. Its inputs and outputs are in the
 * segment's order and keep their names. */
graph *plan_segment_graph(const graph *g, const plan_segment *segment);
