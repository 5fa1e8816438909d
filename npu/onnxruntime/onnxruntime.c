#include "npu/onnxruntime/onnxruntime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/arena.h"
#include "common/base/hash.h"
#include "common/offload/operators.h"
#include "npu/onnxruntime/providers.h"

enum {
    LOWEST_OPSET = 11,
    HIGHEST_OPSET = 20, /* what release 1.17 takes; providers lag behind the newer ones */

    /* The library's own numbers. */
    LOG_ONLY_FATAL = 4,
    INVALID_ARGUMENT = 2,
};

static const char PROVIDER_SUFFIX[] = "ExecutionProvider";

typedef struct {
    runtime base;
    ort_api api;
    const runtime_config *config;
    provider_facts facts;
    ort_env *env;
    ort_memory *host_memory;
    const char *plugin;
    const ort_device *plugin_device;
} onnxruntime;

/* Names and values are the inputs', and then the outputs'. */
struct runtime_model {
    ort_session *session;
    int input_count;
    int output_count;
    const char **names;
    ort_value **values;
    arena memory;
};

static status check(const onnxruntime *o, ort_status *failure, status code, error *err)
{
    return ort_check(&o->api, failure, code, err);
}

/* ---- Sessions ---- */

static status set_entry(const onnxruntime *o, ort_options *options, const char *key, const char *to,
                        error *err)
{
    return check(o, o->api.set_entry(options, key, to), ERR_USAGE, err);
}

static status fill_options(const onnxruntime *o, dtype precision, const char *export_path,
                           ort_options *options, error *err)
{
    TRY(check(o, o->api.set_threads(options, o->base.info.is_processor ? o->config->threads : 1),
              ERR_USAGE, err));
    /* Each session has threads, which would otherwise spin while another works. */
    TRY(set_entry(o, options, "session.force_spinning_stop", "1", err));
    if (o->base.info.is_processor)
        return OK;
    TRY(set_entry(o, options, "session.disable_cpu_ep_fallback", "1", err));
    if (export_path && o->facts.exports_context) {
        TRY(set_entry(o, options, "ep.context_enable", "1", err));
        TRY(set_entry(o, options, "ep.context_embed_mode", "1", err));
        TRY(set_entry(o, options, "ep.context_file_path", export_path, err));
    }
    return provider_append(&o->api, o->env, o->plugin_device, o->config, precision, options, err);
}

static runtime_model *model_of(ort_session *session, const model_ports *ports)
{
    runtime_model *model = NEW(runtime_model, 1);
    int count = ports->input_count + ports->output_count;
    model->session = session;
    model->input_count = ports->input_count;
    model->output_count = ports->output_count;
    model->values = ARENA_NEW(&model->memory, ort_value *, count);
    model->names = ARENA_NEW(&model->memory, const char *, count);
    for (int i = 0; i < ports->input_count; i++)
        model->names[i] = arena_printf(&model->memory, RUNTIME_INPUT_NAME, i);
    for (int i = 0; i < ports->output_count; i++)
        model->names[ports->input_count + i] = arena_printf(&model->memory, RUNTIME_OUTPUT_NAME, i);
    return model;
}

static status open_session(const onnxruntime *o, const model_ports *ports, const char *path,
                           const char *export_path, runtime_model **out, error *err)
{
    ort_options *options;
    TRY(check(o, o->api.create_options(&options), ERR_NO_MEMORY, err));
    ort_session *session = NULL;
    status result = fill_options(o, ports->precision, export_path, options, err);
    if (result == OK)
        result =
            check(o, o->api.create_session(o->env, path, options, &session), ERR_UNSUPPORTED, err);
    o->api.release_options(options);
    if (result == OK)
        *out = model_of(session, ports);
    return result;
}

static status compile(runtime *self, const model_ports *ports, const compile_paths *paths,
                      runtime_model **out, error *err)
{
    /* It takes a name without a suffix for a folder's. */
    text exported = {0};
    text_append(&exported, "%s.onnx", paths->compiled);
    status result =
        open_session((onnxruntime *)self, ports, paths->onnx, text_chars(&exported), out, err);
    (void)rename(text_chars(&exported), paths->compiled);
    text_release(&exported);
    return result;
}

static status load(runtime *self, const model_ports *ports, const char *compiled,
                   runtime_model **out, error *err)
{
    return open_session((onnxruntime *)self, ports, compiled, NULL, out, err);
}

static void unload(runtime *self, runtime_model *model)
{
    ((onnxruntime *)self)->api.release_session(model->session);
    arena_release(&model->memory);
    free(model);
}

/* Its numbers for element types are ONNX's, as Weft's are. */
static status wrap_tensors(const onnxruntime *o, const tensor *tensors, int count, ort_value **out,
                           error *err)
{
    for (int i = 0; i < count; i++) {
        const tensor_type *type = &tensors[i].type;
        TRY(check(o,
                  o->api.wrap_tensor(o->host_memory, tensors[i].data, type_bytes(type), type->dims,
                                     (size_t)type->rank, (int)type->dtype, &out[i]),
                  ERR_INPUT, err));
    }
    return OK;
}

static status run_session(const onnxruntime *o, runtime_model *model, error *err)
{
    size_t inputs = (size_t)model->input_count;
    ort_status *failure =
        o->api.run(model->session, NULL, model->names, model->values, inputs, model->names + inputs,
                   (size_t)model->output_count, model->values + inputs);
    bool blames_request =
        o->base.info.is_processor || (failure && o->api.error_code(failure) == INVALID_ARGUMENT);
    return check(o, failure, blames_request ? ERR_INPUT : ERR_IO, err);
}

static status run(runtime *self, runtime_model *model, const tensor *inputs, const tensor *outputs,
                  error *err)
{
    const onnxruntime *o = (onnxruntime *)self;
    status result = wrap_tensors(o, inputs, model->input_count, model->values, err);
    if (result == OK)
        result =
            wrap_tensors(o, outputs, model->output_count, model->values + model->input_count, err);
    if (result == OK)
        result = run_session(o, model, err);
    for (int i = 0; i < model->input_count + model->output_count; i++) {
        if (model->values[i])
            o->api.release_value(model->values[i]);
        model->values[i] = NULL;
    }
    return result;
}

/* ---- Providers ---- */

static void close_env(runtime *self)
{
    onnxruntime *o = (onnxruntime *)self;
    if (o->host_memory)
        o->api.release_memory(o->host_memory);
    if (o->env)
        o->api.release_env(o->env);
    free(o);
}

/* The caller closes *out either way. */
static status start(const runtime_config *config, onnxruntime **out, error *err)
{
    onnxruntime *o = *out = NEW(onnxruntime, 1);
    o->config = config;
    TRY(ort_api_load(config->library, &o->api, err));
    TRY(check(o, o->api.create_env(LOG_ONLY_FATAL, "weft", &o->env), ERR_USAGE, err));
    TRY(check(o, o->api.disable_telemetry(o->env), ERR_USAGE, err));
    TRY(check(o, o->api.create_host_memory(0, 0, &o->host_memory), ERR_USAGE, err));
    for (int i = 0; i < config->option_count; i++)
        if (strcmp(config->options[i].key, PLUGIN_OPTION) == 0)
            o->plugin = config->options[i].value;
    return OK;
}

/* Appends the names of those that are built in, each after a space. Azure's runs nothing here. */
static status name_providers(const onnxruntime *o, text *out, error *err)
{
    char **names;
    int count;
    TRY(check(o, o->api.list_providers(&names, &count), ERR_USAGE, err));
    for (int i = 0; i < count; i++) {
        const char *suffix = strstr(names[i], PROVIDER_SUFFIX);
        if (suffix && strncmp(names[i], "Azure", (size_t)(suffix - names[i])) != 0)
            text_append(out, " %.*s", (int)(suffix - names[i]), names[i]);
    }
    return check(o, o->api.release_providers(names, count), ERR_USAGE, err);
}

static status find_built_in(const onnxruntime *o, error *err)
{
    text names = {0};
    text wanted = {0};
    status result = name_providers(o, &names, err);
    text_append(&names, " ");
    text_append(&wanted, " %s ", o->facts.name);
    if (result == OK && !strstr(text_chars(&names), text_chars(&wanted)))
        result = fail(err, ERR_USAGE,
                      "this ONNX Runtime has%sand no %s; name a plugin's library with "
                      "--device-option " PLUGIN_OPTION "=FILE",
                      text_chars(&names), o->facts.name);
    text_release(&names);
    text_release(&wanted);
    return result;
}

static status find_in_plugin(onnxruntime *o, error *err)
{
    if (!o->api.register_plugin)
        return fail(err, ERR_USAGE, "plugins need ONNX Runtime 1.22, and this is %s",
                    o->api.version.chars);
    label name;
    (void)snprintf(name.chars, sizeof name.chars, "%s%s", o->facts.name, PROVIDER_SUFFIX);
    /* It would look for a relative path beside its own library. */
    char *path = realpath(o->plugin, NULL);
    ort_status *failure = o->api.register_plugin(o->env, name.chars, path ? path : o->plugin);
    free(path);
    TRY(check(o, failure, ERR_USAGE, err));
    const ort_device *const *devices;
    size_t count;
    TRY(check(o, o->api.list_devices(o->env, &devices, &count), ERR_USAGE, err));
    for (size_t i = 0; i < count && !o->plugin_device; i++)
        if (strcmp(o->api.device_provider(devices[i]), name.chars) == 0)
            o->plugin_device = devices[i];
    return o->plugin_device ? OK : fail(err, ERR_USAGE, "%s finds no device", o->plugin);
}

/* A plugin does not tell its version, so its bytes stand for that. */
static content_hash hash_of_plugin(const char *path)
{
    content_hash hash = {0};
    source *file;
    error ignored;
    if (path && source_open_file(path, &file, &ignored) == OK) {
        (void)hash_of_range(file, 0, file->size, &hash, &ignored);
        source_release(file);
    }
    return hash;
}

static status describe(onnxruntime *o, error *err)
{
    runtime_info *info = &o->base.info;
    content_hash plugin = hash_of_plugin(o->plugin);
    (void)snprintf(info->variant.chars, sizeof info->variant.chars, "ONNX Runtime %.40s",
                   o->api.version.chars);
    (void)snprintf(info->fingerprint.chars, sizeof info->fingerprint.chars, "%.40s %.32s",
                   o->api.version.chars, hash_label(&plugin).chars);
    info->abilities = (device_abilities){
        .lowest_opset = LOWEST_OPSET,
        .highest_opset = HIGHEST_OPSET,
        .highest_rank = info->is_processor ? MAX_RANK : 5,
        .dtypes = DTYPE_BIT(DTYPE_F32) | DTYPE_BIT(DTYPE_F16) | DTYPE_BIT(DTYPE_I8) |
                  DTYPE_BIT(DTYPE_U8) | DTYPES_INDEX | DTYPES_BOOL,
        .quirks = (o->facts.keeps_f32 ? 0 : DEVICE_ONLY_F16) |
                  (o->facts.has_exact_integers ? 0 : DEVICE_NARROWS_INT64),
        .operators = operators_all()};
    return operators_remove(&info->abilities.operators, o->facts.lacking, err);
}

static status find_provider(onnxruntime *o, error *err)
{
    o->facts = provider_facts_for(o->config->target);
    o->base.info.is_processor = strcmp(o->facts.name, "CPU") == 0;
    if (o->base.info.is_processor && o->config->option_count > 0)
        return fail(err, ERR_USAGE, "it has no option %s", o->config->options[0].key);
    TRY(o->plugin ? find_in_plugin(o, err) : find_built_in(o, err));
    return describe(o, err);
}

static status open_provider(const runtime_config *config, runtime **out, error *err)
{
    onnxruntime *o;
    status result = start(config, &o, err);
    o->base = (runtime){
        .compile = compile, .load = load, .run = run, .unload = unload, .close = close_env};
    if (result == OK)
        result = find_provider(o, err);
    if (result == OK)
        *out = &o->base;
    else
        close_env(&o->base);
    return result;
}

static status list(const runtime_config *config, text *lines, error *err)
{
    onnxruntime *o;
    text names = {0};
    status result = start(config, &o, err);
    if (result == OK)
        result = name_providers(o, &names, err);
    for (const char *name = text_chars(&names); *name;) {
        int length = (int)strcspn(++name, " ");
        text_append(lines, "ort:%.*s\tONNX Runtime %s\n", length, name, o->api.version.chars);
        name += length;
    }
    text_release(&names);
    close_env(&o->base);
    return result;
}

const runtime_kind onnxruntime_kind = {"ort", open_provider, list};
