#include "npu/onnxruntime/providers.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/memory.h"

static const provider_facts known[] = {
    {"CPU", .keeps_f32 = true, .has_exact_integers = true, .lacking = ""},
    /* Its DequantizeLinear takes no int32, as every bias is, and its MatMulInteger no uint8. */
    {"CUDA", .keeps_f32 = true, .has_exact_integers = true, .exact = {"use_tf32", "0"},
     .lowering = {"use_tf32", "1"},
     .lacking =
         "Acos Acosh Asin Asinh Atan Atanh Celu ConvInteger Cosh DequantizeLinear "
         "DynamicQuantizeLinear Hardmax MatMulInteger Mean QLinearConv QLinearMatMul Sinh Tan"},
    {"CANN", .keeps_f32 = true, .exact = {"precision_mode", "must_keep_origin_dtype"},
     .lowering = {"precision_mode", "force_fp16"}, .lacking = "LayerNormalization Gelu Einsum"},
    /* Otherwise it gives a graph's first and last quantizing to the CPU provider. */
    {"QNN", .exports_context = true, .exact = {"offload_graph_io_quantization", "0"},
     .lowering = {"offload_graph_io_quantization", "0"}, .lacking = ""},
    {"VitisAI", .exports_context = true, .lacking = ""},
};

provider_facts provider_facts_for(const char *name)
{
    for (int i = 0; i < COUNT_OF(known); i++)
        if (strcmp(known[i].name, name) == 0)
            return known[i];
    return (provider_facts){.name = name, .lacking = ""};
}

typedef struct {
    const char **keys;
    const char **values;
    size_t count;
} option_list;

static void add_option(option_list *list, runtime_option option)
{
    if (!option.key || strcmp(option.key, PLUGIN_OPTION) == 0)
        return;
    list->keys[list->count] = option.key;
    list->values[list->count++] = option.value;
}

static ort_status *append_with(const ort_provider_calls *calls, const option_list *list,
                               ort_options *options)
{
    void *own;
    ort_status *failure = calls->create(&own);
    if (failure)
        return failure;
    failure = calls->update(own, list->keys, list->values, list->count);
    if (!failure)
        failure = calls->append(options, own);
    calls->release(own);
    return failure;
}

status provider_append(const ort_api *api, ort_env *env, const ort_device *plugin_device,
                       const runtime_config *config, dtype precision, ort_options *options,
                       error *err)
{
    provider_facts facts = provider_facts_for(config->target);
    option_list list = {NEW(const char *, config->option_count + 1),
                        NEW(const char *, config->option_count + 1), 0};
    for (int i = 0; i < config->option_count; i++)
        add_option(&list, config->options[i]);
    add_option(&list, precision == DTYPE_F16 ? facts.lowering : facts.exact);

    ort_status *failure;
    if (plugin_device)
        failure = api->append_devices(options, env, &plugin_device, 1, list.keys, list.values,
                                      list.count);
    else if (strcmp(facts.name, "CUDA") == 0)
        failure = append_with(&api->cuda, &list, options);
    else if (strcmp(facts.name, "CANN") == 0)
        failure = append_with(&api->cann, &list, options);
    else
        failure = api->append_provider(options, facts.name, list.keys, list.values, list.count);
    free((void *)list.keys);
    free((void *)list.values);
    return ort_check(api, failure, ERR_USAGE, err);
}
