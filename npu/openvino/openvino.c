#include "npu/openvino/openvino.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/memory.h"
#include "common/base/quantity.h"
#include "common/base/source.h"
#include "common/offload/operators.h"
#include "npu/openvino/api.h"

enum {
    LOWEST_OPSET = 11,
    HIGHEST_OPSET = 18,
};

/* What it refuses in some forms, or answers otherwise than ONNX's backend tests. */
static const char LACKING[] = RARE_RESIZE;

static const char PRECISION_KEY[] = "INFERENCE_PRECISION_HINT";

typedef struct {
    runtime base;
    openvino_api api;
    ov_core *core;
    const char *target;
    bool has_f16;
    bool has_bf16;
} openvino;

/* Its tensors are the request's own, which a plugin allocates where its device can reach them. */
struct runtime_model {
    ov_compiled *compiled;
    ov_request *request;
    int input_count;
    int output_count;
    buffer *imported; /* a model that is imported from these bytes goes on reading them */
};

static status check(const openvino *o, int returned, status code, error *err)
{
    return openvino_check(&o->api, returned, code, err);
}

/* ---- Properties ---- */

/* Empty if the device has no such property. */
static label property(const openvino *o, const char *target, const char *key)
{
    label out = {""};
    char *found = NULL;
    if (o->api.ov_core_get_property(o->core, target, key, &found) == 0) {
        (void)snprintf(out.chars, sizeof out.chars, "%s", found);
        o->api.ov_free(found);
    }
    return out;
}

static status set_property(const openvino *o, const char *key, const char *to, error *err)
{
    if (check(o, o->api.ov_core_set_property(o->core, o->target, key, to), ERR_USAGE, err) != OK)
        return error_wrap(err, "setting %s", key);
    return OK;
}

/* Left to itself, a processor computes in bf16 if it can, and quantizes some activations. Asked for
 * a type that it lacks, it takes another without a word. */
static status set_precision(const openvino *o, dtype allowed, error *err)
{
    if (o->base.info.abilities.quirks & DEVICE_ONLY_F16)
        return OK;
    const char *name = "f32";
    if (allowed == DTYPE_F16 && o->has_f16)
        name = "f16";
    else if (allowed == DTYPE_BF16 && o->has_bf16)
        name = "bf16";
    TRY(set_property(o, "EXECUTION_MODE_HINT", "ACCURACY", err));
    return set_property(o, PRECISION_KEY, name, err);
}

/* ---- Models ---- */

static void unload(runtime *self, runtime_model *model)
{
    const openvino *o = (openvino *)self;
    if (model->request)
        o->api.ov_infer_request_free(model->request);
    o->api.ov_compiled_model_free(model->compiled);
    buffer_release(model->imported);
    free(model);
}

/* Takes over `compiled`. */
static status finish_model(openvino *o, ov_compiled *compiled, const model_ports *ports,
                           runtime_model **out, error *err)
{
    runtime_model *model = NEW(runtime_model, 1);
    *model = (runtime_model){compiled, NULL, ports->input_count, ports->output_count, NULL};
    int returned = o->api.ov_compiled_model_create_infer_request(compiled, &model->request);
    status result = check(o, returned, ERR_UNSUPPORTED, err);
    if (result == OK)
        *out = model;
    else
        unload(&o->base, model);
    return result;
}

static status compile(runtime *self, const model_ports *ports, const compile_paths *paths,
                      runtime_model **out, error *err)
{
    openvino *o = (openvino *)self;
    TRY(set_precision(o, ports->precision, err));
    ov_model *read;
    TRY(check(o, o->api.ov_core_read_model(o->core, paths->onnx, "", &read), ERR_UNSUPPORTED, err));
    ov_compiled *compiled;
    status result = check(o, o->api.ov_core_compile_model(o->core, read, o->target, 0, &compiled),
                          ERR_UNSUPPORTED, err);
    o->api.ov_model_free(read);
    if (result != OK)
        return result;
    if (o->api.ov_compiled_model_export_model(compiled, paths->compiled) != 0)
        (void)remove(paths->compiled);
    return finish_model(o, compiled, ports, out, err);
}

static status load(runtime *self, const model_ports *ports, const char *path, runtime_model **out,
                   error *err)
{
    openvino *o = (openvino *)self;
    TRY(set_precision(o, ports->precision, err));
    source *file;
    TRY(source_open_file(path, &file, err));
    buffer *bytes = NULL;
    ov_compiled *compiled = NULL;
    status result = buffer_new(NULL, file->size, &bytes, err);
    if (result == OK)
        result = source_read(file, 0, buffer_data(bytes), file->size, err);
    if (result == OK)
        result = check(o,
                       o->api.ov_core_import_model(o->core, buffer_data(bytes), file->size,
                                                   o->target, &compiled),
                       ERR_UNSUPPORTED, err);
    source_release(file);
    if (result == OK)
        result = finish_model(o, compiled, ports, out, err);
    if (result == OK)
        (*out)->imported = bytes;
    else
        buffer_release(bytes);
    return result;
}

/* By name, since a port's position may change in compiling. */
static status copy_port(const openvino *o, const runtime_model *model, bool is_input, int index,
                        const tensor *ours, error *err)
{
    char name[16];
    (void)snprintf(name, sizeof name, is_input ? RUNTIME_INPUT_NAME : RUNTIME_OUTPUT_NAME, index);
    ov_tensor *theirs;
    TRY(check(o, o->api.ov_infer_request_get_tensor(model->request, name, &theirs), ERR_UNSUPPORTED,
              err));
    size_t size = 0;
    void *data = NULL;
    status result = check(o, o->api.ov_tensor_get_byte_size(theirs, &size), ERR_IO, err);
    if (result == OK)
        result = check(o, o->api.ov_tensor_data(theirs, &data), ERR_IO, err);
    if (result == OK && size != type_bytes(&ours->type))
        result = fail(err, ERR_UNSUPPORTED, "OpenVINO has %zu bytes for a tensor of %s", size,
                      type_label(&ours->type).chars);
    if (result == OK)
        memcpy(is_input ? data : ours->data, is_input ? ours->data : data, size);
    o->api.ov_tensor_free(theirs);
    return result;
}

static status run(runtime *self, runtime_model *model, const tensor *inputs, const tensor *outputs,
                  error *err)
{
    const openvino *o = (openvino *)self;
    for (int i = 0; i < model->input_count; i++)
        TRY(copy_port(o, model, true, i, &inputs[i], err));
    TRY(check(o, o->api.ov_infer_request_infer(model->request),
              o->base.info.is_processor ? ERR_INPUT : ERR_IO, err));
    for (int i = 0; i < model->output_count; i++)
        TRY(copy_port(o, model, false, i, &outputs[i], err));
    return OK;
}

/* ---- Devices ---- */

static void close_core(runtime *self)
{
    openvino *o = (openvino *)self;
    if (o->core)
        o->api.ov_core_free(o->core);
    free(o);
}

/* The caller closes *out either way, and after success frees the devices. */
static status start(const runtime_config *config, openvino **out, ov_devices *found, error *err)
{
    openvino *o = *out = NEW(openvino, 1);
    o->target = config->target;
    TRY(openvino_api_load(config->library, &o->api, err));
    TRY(check(o, o->api.ov_core_create(&o->core), ERR_USAGE, err));
    return check(o, o->api.ov_core_get_available_devices(o->core, found), ERR_USAGE, err);
}

/* "GPU" stands for "GPU.0" where there are several. */
static bool is_of_family(const char *name, const char *family)
{
    size_t length = strlen(family);
    return strncmp(name, family, length) == 0 && (name[length] == '\0' || name[length] == '.');
}

/* Compiling for a device that is not there fails too, but blames something else. */
static status check_target(const ov_devices *found, const char *target, error *err)
{
    text names = {0};
    bool is_there = false;
    for (size_t i = 0; i < found->count; i++) {
        is_there |= is_of_family(found->names[i], target);
        text_append(&names, "%s%s", i > 0 ? ", " : "", found->names[i]);
    }
    if (!is_there)
        error_set(err, ERR_USAGE, "OpenVINO finds no %s, which needs its driver too; it finds %s",
                  target, found->count > 0 ? text_chars(&names) : "nothing");
    text_release(&names);
    return is_there ? OK : ERR_USAGE;
}

static label version_of(const openvino *o)
{
    label out = {""};
    ov_version version;
    if (o->api.ov_get_openvino_version(&version) == 0) {
        (void)snprintf(out.chars, sizeof out.chars, "%s", version.build);
        o->api.ov_version_free(&version);
    }
    return out;
}

static label variant_of(const openvino *o, const char *target)
{
    label version = version_of(o);
    label out;
    (void)snprintf(out.chars, sizeof out.chars, "OpenVINO %.*s, %.100s",
                   (int)strcspn(version.chars, "-"), version.chars,
                   property(o, target, "FULL_DEVICE_NAME").chars);
    return out;
}

static status describe(openvino *o, error *err)
{
    runtime_info *info = &o->base.info;
    label able = property(o, o->target, "OPTIMIZATION_CAPABILITIES");
    bool is_npu = is_of_family(o->target, "NPU");
    info->is_processor = is_of_family(o->target, "CPU");
    o->has_f16 = strstr(able.chars, "FP16");
    o->has_bf16 = strstr(able.chars, "BF16");

    info->variant = variant_of(o, o->target);
    (void)snprintf(info->fingerprint.chars, sizeof info->fingerprint.chars,
                   "%.60s %.80s %.80s %.12s %.12s", version_of(o).chars,
                   property(o, o->target, "FULL_DEVICE_NAME").chars, able.chars,
                   is_npu ? property(o, o->target, "NPU_DRIVER_VERSION").chars : "",
                   is_npu ? property(o, o->target, "NPU_COMPILER_VERSION").chars : "");
    if (is_of_family(o->target, "GPU") &&
        strcmp(property(o, o->target, "DEVICE_TYPE").chars, "discrete") == 0)
        (void)parse_whole_number(property(o, o->target, "GPU_DEVICE_TOTAL_MEM_SIZE").chars,
                                 &info->memory_bytes);
    info->abilities = (device_abilities){
        .lowest_opset = LOWEST_OPSET,
        .highest_opset = HIGHEST_OPSET,
        .highest_rank = info->is_processor ? 6 : 5,
        .dtypes = DTYPE_BIT(DTYPE_F32) | DTYPE_BIT(DTYPE_F16) | DTYPE_BIT(DTYPE_I8) |
                  DTYPE_BIT(DTYPE_U8) | DTYPES_INDEX | DTYPES_BOOL,
        .quirks = DEVICE_NARROWS_INT64 | (is_npu ? DEVICE_ONLY_F16 : 0),
        .operators = operators_all()};
    return operators_remove(&info->abilities.operators, LACKING, err);
}

static status configure(const openvino *o, const runtime_config *config, error *err)
{
    if (o->base.info.is_processor) {
        char threads[16];
        (void)snprintf(threads, sizeof threads, "%d", config->threads);
        TRY(set_property(o, "INFERENCE_NUM_THREADS", threads, err));
        /* Two workers on one host would pin their threads to the same cores. */
        TRY(set_property(o, "ENABLE_CPU_PINNING", "NO", err));
    }
    for (int i = 0; i < config->option_count; i++) {
        if (strcmp(config->options[i].key, PRECISION_KEY) == 0)
            return fail(err, ERR_USAGE, "%s follows from the coordinator's --precision",
                        PRECISION_KEY);
        TRY(set_property(o, config->options[i].key, config->options[i].value, err));
    }
    return OK;
}

static status open_target(const runtime_config *config, runtime **out, error *err)
{
    openvino *o;
    ov_devices found;
    status result = start(config, &o, &found, err);
    if (result == OK) {
        result = check_target(&found, o->target, err);
        o->api.ov_available_devices_free(&found);
    }
    if (result == OK)
        result = describe(o, err);
    if (result == OK)
        result = configure(o, config, err);
    if (result != OK) {
        close_core(&o->base);
        return result;
    }
    o->base = (runtime){o->base.info, compile, load, run, unload, close_core};
    *out = &o->base;
    return OK;
}

static status list(const runtime_config *config, text *lines, error *err)
{
    openvino *o;
    ov_devices found;
    status result = start(config, &o, &found, err);
    if (result == OK) {
        for (size_t i = 0; i < found.count; i++)
            text_append(lines, "openvino:%s\t%s\n", found.names[i],
                        variant_of(o, found.names[i]).chars);
        error why;
        if (check_target(&found, "NPU", &why) != OK)
            text_append(lines, "openvino:NPU\tnot found: %s\n", why.text);
        o->api.ov_available_devices_free(&found);
    }
    close_core(&o->base);
    return result;
}

const runtime_kind openvino_kind = {"openvino", open_target, list};
