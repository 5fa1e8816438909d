/* The messages of docs/protocol.md, and their headers as bytes. Any thread may call these. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/abilities.h"
#include "common/base/hash.h"
#include "common/base/tensor.h"
#include "common/wire/codec.h"
#include "common/wire/span.h"

enum {
    PROTOCOL_VERSION = 3,
    MAX_HEADER_BYTES = 64 << 10,
    MAX_CHUNK_BYTES = 1 << 20,
    MAX_MEMBERS = 4096,
    MAX_SEGMENTS = 16384,
    MAX_LIVE_REQUESTS = 1024,
    MAX_FETCH_BYTES = 512 << 10,
    MAX_OPEN_FETCHES = 8,
    MAX_METERS = 512,
    MAX_SPANS = 512,
    MAX_SHAPES_AHEAD = 256,
    MAX_ELEMENTS_AHEAD = 2048,
    MAX_TRAITS = 8192,
    MAX_TIMEOUT_MS = 1000 * 1000 * 1000,
};

/* A worker goes by its member number, which is its place in the coordinator's list. */
enum {
    COORDINATOR = -1
};

typedef enum {
    CHANNEL_CONTROL,
    CHANNEL_DATA,
    CHANNEL_COUNT,
} channel;

/* The numbers appear in messages. */
typedef enum {
    /* Outside any link. */
    MSG_CLAIM,
    MSG_RELEASE,
    MSG_QUERY,
    MSG_STANDING,
    MSG_PING,
    MSG_PONG,

    /* On either channel of a link. */
    MSG_KEEPALIVE,

    /* On the control channel, to a worker. */
    MSG_HEARTBEAT,
    MSG_PROBE,
    MSG_MEASURE,
    MSG_ASK_TIMES,

    /* On the control channel, to the coordinator. */
    MSG_REPORT,
    MSG_SPANS,
    MSG_PROBED,
    MSG_MEASURED,
    MSG_LEAVING,
    MSG_FETCH,
    MSG_READY,
    MSG_DONE,
    MSG_FAILED,
    MSG_SHED,
    MSG_FAULT,
    MSG_LINK_LOST,

    /* On the data channel. */
    MSG_START,
    MSG_CHUNK,

    /* On the data channel, with a payload. */
    MSG_PLAN,
    MSG_SEGMENT,
    MSG_WEIGHT,
    MSG_TENSOR,
    MSG_INVENTORY,
    MSG_HOLDINGS,
    MSG_TIMES,

    MSG_KIND_COUNT,
} message_kind;

/* Whose a worker is, seen from the run that asked. */
typedef enum {
    LEASE_FREE,
    LEASE_YOURS,
    LEASE_TAKEN,
    LEASE_BROKEN, /* yours, but the link has lost messages */
} lease_standing;

/* One try at one request. */
typedef struct {
    int64_t request;
    int attempt;
} attempt_id;

typedef VEC(attempt_id) attempt_list;

typedef struct {
    content_hash hash;
    int64_t offset;
    int64_t size;
} weight_range;

/* What a worker says of itself. */
typedef struct {
    int64_t incarnation;  /* differs each time the process starts */
    int64_t memory_bytes; /* what its segments may take in all; 0 for no limit */
    int threads;
    char device[64];
    char variant[64];
    device_abilities abilities;
} worker_identity;

typedef struct {
    int lease; /* a lease_standing */
    int member;
    bool leaving;
    int segments; /* that it has loaded */
    int64_t memory_used_bytes;
    worker_identity worker;
} worker_standing;

/* What a lease is granted for. */
typedef struct {
    int member;
    int timeout_ms;
    bool wants_spans;
    bool times_nodes;
} lease_terms;

/* All are 0 if unknown. */
typedef struct {
    int64_t flops_per_second;
    int64_t bytes_per_second;
    int64_t fallback_flops_per_second;
    int64_t nodes_per_second;
    int64_t scheduling_class; /* as in common/base/scheduling_class.h */
    bool lacked_cores;
} device_rates;

/* Both are 0 if unknown. */
typedef struct {
    int64_t round_trip_us;
    int64_t bytes_per_second;
} link_speed;

/* A segment's runs and their microseconds, or the tensors sent to a member and their bytes. */
typedef struct {
    int id;
    int64_t count;
    int64_t amount;
} meter;

typedef VEC(meter) meter_list;

/* The last three count from the report before. */
typedef struct {
    int64_t serial;  /* of the heartbeat that it answers */
    int64_t echo_us; /* the clock in that heartbeat */
    int64_t clock_us;
    bool is_winding_down; /* it still computes for an attempt that is over, and will report again */
    int64_t memory_used_bytes;
    int64_t elapsed_us;
    int64_t busy_us;
    int64_t bytes_received;
} worker_report;

typedef VEC(tensor_type) type_list;
typedef VEC(work_span) span_list;

/* What an accelerator is told beside a segment. All zeros if the plan has none. */
typedef struct {
    int precision;         /* the dtype that f32 may be lowered to */
    int_list traits;       /* none, or one for each input */
    type_list shapes;      /* sets of types for its inputs, one after another, to compile for */
    VEC(int64_t) elements; /* of the inputs in those sets that are fixed */
} wired_terms;

wired_terms wired_terms_copy(const wired_terms *terms);
void wired_terms_release(wired_terms *terms);

/* Owns its text, lists and payload. */
typedef struct {
    message_kind kind;
    channel channel;
    int sender;
    int64_t run;
    int64_t session; /* tells one lease of a run from the next */
    int64_t epoch;
    attempt_id about;
    int64_t sequence; /* on its channel of the link, from 1 */
    int64_t consumed; /* the charge of all the data that the sender has had from the link */

    union {
        lease_terms claim; /* MSG_RELEASE has only the member */
        worker_standing standing;
        int64_t ping; /* and MSG_PONG: its number, or 0 for a ping that wants no answer */
        struct {
            int64_t serial;
            int64_t next_request;
            int64_t clock_us;
        } heartbeat;
        int patience_ms; /* MSG_MEASURE */
        worker_report report;
        device_rates probed;
        link_speed measured;
        weight_range fetch;
        int fallback_nodes; /* MSG_READY */
        int code;           /* a status: MSG_FAILED, MSG_FAULT */
        struct {
            int member;
            bool outward; /* the sender dialled it */
            bool is_cut;  /* nothing gets through, as against some messages being lost */
            int code;
        } lost;
        int segment; /* MSG_SEGMENT, MSG_DONE, MSG_TIMES */
        struct {
            int slot;        /* MSG_TENSOR */
            int64_t made_us; /* on the sender's clock; 0 unless spans are wanted */
        };
    };
    char *text;        /* who claims or holds the worker, an address, or what went wrong */
    int_list route;    /* MSG_START, MSG_TENSOR */
    attempt_list live; /* MSG_HEARTBEAT, in ascending order */
    meter_list stages; /* MSG_REPORT */
    meter_list links;  /* MSG_REPORT */
    span_list spans;   /* MSG_SPANS */
    wired_terms terms; /* MSG_SEGMENT */
    tensor payload;    /* the header has its type, and a link carries its bytes */
    bool payload_lost; /* the receiver had no memory for it, or declined it */
} message;

bool message_is_on_link(message_kind kind);
bool message_has_payload(message_kind kind);

/* The channel that it belongs on. A keepalive may also use the data channel. */
channel message_channel(message_kind kind);

/* Appends the header to a writer. Leaves the message as it was. */
void message_encode(message *m, codec *writer);

/* Fails with ERR_UNSUPPORTED for another version of the protocol, and with ERR_PROTOCOL for
 * anything else that is not a valid header. On success the caller releases the message. */
status message_decode(const void *header, size_t size, message *out, error *err);

/* Leaves all zeros, which is safe to release again. */
void message_release(message *m);

/* Another reference to a tensor that has an owner. */
static inline tensor payload_retain(const tensor *t)
{
    buffer_retain(t->owner);
    return *t;
}

/* A payload of plain bytes. `bytes` may be NULL, to leave them unwritten. */
status payload_of_bytes(buffer_pool *pool, const void *bytes, size_t size, tensor *out, error *err);

/* Fails with ERR_PROTOCOL unless the payload is a vector of that type, and with ERR_NO_MEMORY if it
 * was lost. `what` is for the error. */
status payload_check_vector(const message *m, dtype element, const char *what, error *err);

/* Adds to the meter with that id, or appends it. Sums stop short of overflowing. */
void meter_add(meter_list *list, meter more);
int64_t counter_add(int64_t counter, int64_t more);

static inline bool attempt_equal(attempt_id a, attempt_id b)
{
    return a.request == b.request && a.attempt == b.attempt;
}
