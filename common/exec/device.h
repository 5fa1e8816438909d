/* What a worker needs from the hardware that it drives. One thread makes all the calls. */
#pragma once

#include <stdatomic.h>

#include "common/base/abilities.h"
#include "common/base/tensor.h"
#include "common/ir/graph.h"

typedef struct device device;

/* A segment made ready on one device. */
typedef struct device_segment device_segment;

typedef struct {
    const char *name;    /* as in --device, such as "cpu" */
    const char *variant; /* such as the instruction set */
    int threads;

    /* The rest is zero for the CPU. */
    device_abilities abilities;
    int64_t own_memory_bytes; /* 0 if it uses the host's */
    int host_copies;          /* how many times over a segment then takes its size */
} device_info;

/* What the device sustains as things are, with whatever else shares it. */
typedef struct {
    double flops_per_second;          /* in f32 */
    double bytes_per_second;          /* read from its memory */
    double fallback_flops_per_second; /* of the CPU behind an accelerator */
    double nodes_per_second;          /* that an accelerator's runtime can start; else 0 */
    int64_t scheduling_class;         /* common/base/scheduling_class.h; 0 if no CPU */
    bool lacked_cores;                /* other threads had them for part of the time */
} device_speed;

/* What an accelerator needs to know beside a segment's graph. All zeros will do. */
typedef struct {
    dtype precision;         /* what f32 may be lowered to */
    const int *input_traits; /* as in common/offload/traits.h; NULL for a request's own inputs */

    /* Sets of inputs to compile for at once, one after another. Only the fixed ones have data. */
    const tensor *ahead;
    int ahead_count;
} segment_terms;

typedef struct {
    const char *name; /* borrowed from the segment */
    double ms;
} node_time;

/* An implementation embeds this as its first member. */
struct device {
    device_info info;

    /* Takes about 200 ms, and for that time some memory that the budget can spare. */
    status (*probe)(device *self, device_speed *out, error *err);

    /* Sets for each hash whether the device stores that weight. */
    void (*mark_held)(device *self, const content_hash *hashes, int count, bool *held);

    /* Frees the stored weights that no prepared segment uses, except those in `wanted`. */
    void (*keep_only)(device *self, const content_hash *wanted, int count);

    /* Reads the weights that it does not hold yet. Borrows the graph for the call, and the
     * terms, which may be NULL. */
    status (*prepare)(device *self, const graph *segment, const segment_terms *terms,
                      device_segment **out, error *err);

    /* How many of its nodes run on the CPU. NULL if the device is the CPU. */
    int (*fallback_nodes)(device *self, const device_segment *segment);

    /* Borrows one input for each of the graph's, and checks them against it. On success the caller
     * owns one output for each of the graph's. A failure leaves the segment usable, but after
     * ERR_IO the device is broken. */
    status (*run)(device *self, device_segment *segment, const tensor *inputs, tensor *outputs,
                  error *err);

    /* Makes the runs from now on time each node, and forgets earlier times. */
    void (*record_times)(device *self, device_segment *segment);

    /* The median of the latest runs for each node of the prepared graph, in its order. Returns how
     * many, which is 0 if no run was timed. The caller frees *out. */
    int (*node_times)(device *self, device_segment *segment, node_time **out);

    void (*release)(device *self, device_segment *segment);
    void (*destroy)(device *self);
};

typedef struct {
    int threads;
    const char *isa_cap; /* as in WEFT_ISA, or NULL for the best that the processor has */

    /* May be NULL. While it is set, calls end with ERR_CANCELLED. It is lowered only between them.
     */
    const atomic_bool *cancel;
} cpu_options;

status cpu_device_new(const cpu_options *options, device **out, error *err);
