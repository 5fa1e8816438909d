#include "common/wire/message.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "common/base/checked.h"

/* "weft" in ASCII. This and the version start the header in every version. */
enum {
    MAGIC = 0x77656674
};

enum {
    MAX_NAME_LENGTH = 255
};

/* Far from overflow, whatever is added to it. */
#define MAX_COUNTER ((int64_t)1 << 60)

bool message_is_on_link(message_kind kind)
{
    return kind >= MSG_KEEPALIVE;
}

bool message_has_payload(message_kind kind)
{
    return kind >= MSG_PLAN;
}

channel message_channel(message_kind kind)
{
    return kind >= MSG_START ? CHANNEL_DATA : CHANNEL_CONTROL;
}

static void code_counter(codec *c, int64_t *counter)
{
    codec_i64(c, counter, 0, MAX_COUNTER);
}

static void code_flag(codec *c, bool *flag)
{
    int number = *flag;
    codec_int(c, &number, 0, 1);
    *flag = number;
}

static void code_member(codec *c, int *member)
{
    codec_int(c, member, 0, MAX_MEMBERS - 1);
}

static void code_attempt(codec *c, attempt_id *id)
{
    code_counter(c, &id->request);
    codec_int(c, &id->attempt, 0, INT_MAX);
}

static void code_envelope(codec *c, message *m)
{
    int kind = (int)m->kind;
    int on = (int)m->channel;
    codec_int(c, &kind, 0, MSG_KIND_COUNT - 1);
    codec_int(c, &on, 0, CHANNEL_COUNT - 1);
    m->kind = (message_kind)kind;
    m->channel = (channel)on;
    codec_int(c, &m->sender, COORDINATOR, MAX_MEMBERS - 1);
    codec_i64(c, &m->run, INT64_MIN, INT64_MAX);
    code_counter(c, &m->session);
    code_counter(c, &m->epoch);
    code_attempt(c, &m->about);
    code_counter(c, &m->sequence);
    code_counter(c, &m->consumed);
}

static void code_word(codec *c, char *word, size_t capacity)
{
    char *string = c->reading ? NULL : word;
    codec_string(c, &string, capacity - 1);
    if (c->reading && string) {
        (void)snprintf(word, capacity, "%s", string);
        free(string);
    }
}

static void code_type(codec *c, tensor_type *type)
{
    int element = (int)type->dtype;
    codec_int(c, &element, 0, DTYPE_BF16);
    type->dtype = (dtype)element;
    codec_int(c, &type->rank, 0, MAX_RANK);
    for (int axis = 0; axis < type->rank; axis++)
        codec_i64(c, &type->dims[axis], 0, INT64_MAX);
}

static void code_claim(codec *c, message *m)
{
    code_member(c, &m->claim.member);
    codec_int(c, &m->claim.timeout_ms, 1, MAX_TIMEOUT_MS);
    code_flag(c, &m->claim.wants_spans);
    code_flag(c, &m->claim.times_nodes);
    codec_string(c, &m->text, MAX_NAME_LENGTH);
}

static void code_bits(codec *c, uint32_t *bits)
{
    int64_t number = *bits;
    codec_i64(c, &number, 0, UINT32_MAX);
    *bits = (uint32_t)number;
}

static void code_abilities(codec *c, device_abilities *abilities)
{
    codec_int(c, &abilities->lowest_opset, 0, INT_MAX);
    codec_int(c, &abilities->highest_opset, abilities->lowest_opset, INT_MAX);
    codec_int(c, &abilities->highest_rank, 0, MAX_RANK);
    code_bits(c, &abilities->dtypes);
    code_bits(c, &abilities->quirks);
    for (int i = 0; i < OPERATOR_SET_WORDS; i++)
        code_bits(c, &abilities->operators.words[i]);
}

static void code_standing(codec *c, message *m)
{
    worker_identity *worker = &m->standing.worker;
    codec_int(c, &m->standing.lease, LEASE_FREE, LEASE_BROKEN);
    code_member(c, &m->standing.member);
    codec_string(c, &m->text, MAX_NAME_LENGTH);
    code_flag(c, &m->standing.leaving);
    codec_int(c, &m->standing.segments, 0, MAX_SEGMENTS);
    code_counter(c, &m->standing.memory_used_bytes);
    codec_i64(c, &worker->incarnation, INT64_MIN, INT64_MAX);
    codec_i64(c, &worker->memory_bytes, 0, INT64_MAX);
    codec_int(c, &worker->threads, 1, INT_MAX);
    code_word(c, worker->device, sizeof worker->device);
    code_word(c, worker->variant, sizeof worker->variant);
    code_abilities(c, &worker->abilities);
}

static void code_heartbeat(codec *c, message *m)
{
    code_counter(c, &m->heartbeat.serial);
    code_counter(c, &m->heartbeat.clock_us);
    code_counter(c, &m->heartbeat.next_request);
    int count = codec_count(c, m->live.count, MAX_LIVE_REQUESTS);
    for (int i = 0; i < count && !c->failed; i++) {
        if (c->reading)
            vec_push(&m->live, (attempt_id){0});
        code_attempt(c, &m->live.items[i]);
        if (i > 0 && m->live.items[i].request <= m->live.items[i - 1].request)
            c->failed = true;
    }
}

static void code_meters(codec *c, meter_list *list, int lowest_id, int highest_id)
{
    int count = codec_count(c, list->count, MAX_METERS);
    for (int i = 0; i < count && !c->failed; i++) {
        if (c->reading)
            vec_push(list, (meter){0});
        codec_int(c, &list->items[i].id, lowest_id, highest_id);
        code_counter(c, &list->items[i].count);
        code_counter(c, &list->items[i].amount);
    }
}

static void code_report(codec *c, message *m)
{
    code_counter(c, &m->report.serial);
    code_counter(c, &m->report.echo_us);
    code_counter(c, &m->report.clock_us);
    code_flag(c, &m->report.is_winding_down);
    code_counter(c, &m->report.memory_used_bytes);
    code_counter(c, &m->report.elapsed_us);
    code_counter(c, &m->report.busy_us);
    code_counter(c, &m->report.bytes_received);
    code_meters(c, &m->stages, 0, MAX_SEGMENTS - 1);
    code_meters(c, &m->links, COORDINATOR, MAX_MEMBERS - 1);
}

static void code_spans(codec *c, span_list *list)
{
    int count = codec_count(c, list->count, MAX_SPANS);
    for (int i = 0; i < count && !c->failed; i++) {
        if (c->reading)
            vec_push(list, (work_span){0});
        work_span *span = &list->items[i];
        codec_int(c, &span->kind, SPAN_COMPUTE, SPAN_TRANSFER);
        codec_int(c, &span->segment, COORDINATOR, MAX_SEGMENTS - 1);
        codec_int(c, &span->sender, COORDINATOR, MAX_MEMBERS - 1);
        code_counter(c, &span->request);
        code_counter(c, &span->bytes);
        code_counter(c, &span->start_us);
        code_counter(c, &span->end_us);
    }
}

static void code_segment(codec *c, message *m)
{
    codec_int(c, &m->segment, 0, MAX_SEGMENTS - 1);
    wired_terms *terms = &m->terms;
    codec_int(c, &terms->precision, DTYPE_NONE, DTYPE_BF16);
    codec_list(c, &terms->traits, MAX_TRAITS, INT8_MAX);
    int count = codec_count(c, terms->shapes.count, MAX_SHAPES_AHEAD);
    for (int i = 0; i < count && !c->failed; i++) {
        if (c->reading)
            vec_push(&terms->shapes, (tensor_type){0});
        code_type(c, &terms->shapes.items[i]);
    }
    count = codec_count(c, terms->elements.count, MAX_ELEMENTS_AHEAD);
    for (int i = 0; i < count && !c->failed; i++) {
        if (c->reading)
            vec_push(&terms->elements, 0);
        codec_i64(c, &terms->elements.items[i], INT64_MIN, INT64_MAX);
    }
}

static void code_failure(codec *c, int *code, char **words)
{
    codec_int(c, code, OK + 1, ERR_INTERNAL);
    codec_string(c, words, ERROR_TEXT_BYTES - 1);
}

static void code_body(codec *c, message *m)
{
    switch (m->kind) {
    case MSG_CLAIM:
        code_claim(c, m);
        break;
    case MSG_RELEASE:
        code_member(c, &m->claim.member);
        break;
    case MSG_STANDING:
        code_standing(c, m);
        break;
    case MSG_PING:
    case MSG_PONG:
        code_counter(c, &m->ping);
        break;
    case MSG_HEARTBEAT:
        code_heartbeat(c, m);
        break;
    case MSG_MEASURE:
        codec_int(c, &m->patience_ms, 1, MAX_TIMEOUT_MS);
        codec_string(c, &m->text, MAX_NAME_LENGTH);
        break;
    case MSG_REPORT:
        code_report(c, m);
        break;
    case MSG_SPANS:
        code_spans(c, &m->spans);
        break;
    case MSG_PROBED:
        code_counter(c, &m->probed.flops_per_second);
        code_counter(c, &m->probed.bytes_per_second);
        code_counter(c, &m->probed.fallback_flops_per_second);
        code_counter(c, &m->probed.nodes_per_second);
        codec_i64(c, &m->probed.scheduling_class, 0, INT64_MAX);
        code_flag(c, &m->probed.lacked_cores);
        break;
    case MSG_MEASURED:
        code_counter(c, &m->measured.round_trip_us);
        code_counter(c, &m->measured.bytes_per_second);
        break;
    case MSG_FETCH:
        codec_bytes(c, m->fetch.hash.bytes, sizeof m->fetch.hash.bytes);
        codec_i64(c, &m->fetch.offset, 0, MAX_TENSOR_BYTES);
        codec_i64(c, &m->fetch.size, 1, MAX_FETCH_BYTES);
        break;
    case MSG_READY:
        codec_int(c, &m->fallback_nodes, 0, INT_MAX);
        break;
    case MSG_FAILED:
    case MSG_FAULT:
        code_failure(c, &m->code, &m->text);
        break;
    case MSG_LINK_LOST:
        code_member(c, &m->lost.member);
        code_flag(c, &m->lost.outward);
        code_flag(c, &m->lost.is_cut);
        code_failure(c, &m->lost.code, &m->text);
        break;
    case MSG_DONE:
    case MSG_TIMES:
        codec_int(c, &m->segment, 0, MAX_SEGMENTS - 1);
        break;
    case MSG_SEGMENT:
        code_segment(c, m);
        break;
    case MSG_TENSOR:
        codec_int(c, &m->slot, 0, INT_MAX);
        code_counter(c, &m->made_us);
        codec_list(c, &m->route, MAX_SEGMENTS, MAX_MEMBERS - 1);
        break;
    case MSG_START:
        codec_list(c, &m->route, MAX_SEGMENTS, MAX_MEMBERS - 1);
        break;
    default:
        break;
    }
}

static void code_message(codec *c, message *m)
{
    code_envelope(c, m);
    code_body(c, m);
    if (message_has_payload(m->kind))
        code_type(c, &m->payload.type);
}

/* Returns the version. */
static int code_preamble(codec *c)
{
    int magic = MAGIC;
    int version = PROTOCOL_VERSION;
    codec_int(c, &magic, MAGIC, MAGIC);
    codec_int(c, &version, 0, INT_MAX);
    return version;
}

void message_encode(message *m, codec *writer)
{
    code_preamble(writer);
    code_message(writer, m);
}

static status check_decoded(const codec *reader, const message *m, error *err)
{
    if (!codec_read_all(reader))
        return fail(err, ERR_PROTOCOL, "a message is malformed at byte %zu", reader->position);
    if (m->kind != MSG_KEEPALIVE && m->channel != message_channel(m->kind))
        return fail(err, ERR_PROTOCOL, "a message is on the wrong channel");
    for (int i = 0; i < m->terms.shapes.count; i++)
        TRY(type_validate(&m->terms.shapes.items[i], ERR_PROTOCOL, err));
    return message_has_payload(m->kind) ? type_validate(&m->payload.type, ERR_PROTOCOL, err) : OK;
}

status message_decode(const void *header, size_t size, message *out, error *err)
{
    memset(out, 0, sizeof *out);
    codec reader = codec_reader(header, size);
    int version = code_preamble(&reader);
    if (reader.failed || size > MAX_HEADER_BYTES)
        return fail(err, ERR_PROTOCOL, "a message is not one of Weft's");
    if (version != PROTOCOL_VERSION)
        return fail(err, ERR_UNSUPPORTED, "it speaks version %d of the protocol, not %d", version,
                    PROTOCOL_VERSION);

    code_message(&reader, out);
    status s = check_decoded(&reader, out, err);
    if (s != OK)
        message_release(out);
    return s;
}

wired_terms wired_terms_copy(const wired_terms *terms)
{
    wired_terms copy = {.precision = terms->precision, .traits = int_list_copy(&terms->traits)};
    for (int i = 0; i < terms->shapes.count; i++)
        vec_push(&copy.shapes, terms->shapes.items[i]);
    for (int i = 0; i < terms->elements.count; i++)
        vec_push(&copy.elements, terms->elements.items[i]);
    return copy;
}

void wired_terms_release(wired_terms *terms)
{
    vec_free(&terms->traits);
    vec_free(&terms->shapes);
    vec_free(&terms->elements);
}

void message_release(message *m)
{
    free(m->text);
    vec_free(&m->route);
    vec_free(&m->live);
    vec_free(&m->stages);
    vec_free(&m->links);
    vec_free(&m->spans);
    wired_terms_release(&m->terms);
    tensor_release(&m->payload);
    memset(m, 0, sizeof *m);
}

status payload_of_bytes(buffer_pool *pool, const void *bytes, size_t size, tensor *out, error *err)
{
    const tensor_type type = {.dtype = DTYPE_U8, .rank = 1, .dims = {(int64_t)size}};
    TRY(tensor_new(pool, &type, out, err));
    if (bytes && size > 0)
        memcpy(out->data, bytes, size);
    return OK;
}

status payload_check_vector(const message *m, dtype element, const char *what, error *err)
{
    const tensor_type *type = &m->payload.type;
    if (type->dtype != element || type->rank != 1)
        return fail(err, ERR_PROTOCOL, "%s came as %s", what, type_label(type).chars);
    if (m->payload_lost)
        return fail(err, ERR_NO_MEMORY, "no memory for %s of %s", what,
                    label_bytes((double)type_bytes(type)).chars);
    return OK;
}

int64_t counter_add(int64_t counter, int64_t more)
{
    return min_i64(counter + more, MAX_COUNTER);
}

void meter_add(meter_list *list, meter more)
{
    for (int i = 0; i < list->count; i++) {
        meter *sum = &list->items[i];
        if (sum->id == more.id) {
            sum->count = counter_add(sum->count, more.count);
            sum->amount = counter_add(sum->amount, more.amount);
            return;
        }
    }
    vec_push(list, more);
}
