/* A vendor's runtime, as the layer that all accelerators share sees it. That layer decides which
 * nodes the device gets, writes them as ONNX, and keeps what was compiled. A runtime only compiles
 * and runs such models.
 *
 * One call at a time, but not always from the thread that opened it. Errors carry the vendor's
 * message, and their code says what is to be done:
 *   ERR_USAGE        the device, its library or an option is not there
 *   ERR_UNSUPPORTED  the compiler refuses this model, and is offered pieces of it
 *   ERR_MODEL        the compiler ran out of time, and is not tried again
 *   ERR_NO_MEMORY    other models are unloaded, and the call is tried again
 *   ERR_INPUT        this request fails, and the device goes on
 *   ERR_IO           the device is broken, and its worker leaves the plan
 *   ERR_CANCELLED    `cancel` was set */
#pragma once

#include <stdatomic.h>

#include "common/base/abilities.h"
#include "common/base/tensor.h"

typedef struct runtime runtime;

/* A compiled model that is loaded on the device. */
typedef struct runtime_model runtime_model;

/* The names of a model's ports, given their index. */
#define RUNTIME_INPUT_NAME "i%d"
#define RUNTIME_OUTPUT_NAME "o%d"

/* A model keeps to the runtime's abilities and imports one opset. Its shapes are numbers, none of
 * them zero. It has an input, each input is read, and each output is the result of a node. */
typedef struct {
    const tensor_type *inputs;
    int input_count;
    const tensor_type *outputs;
    int output_count;
    dtype precision; /* what f32 may be lowered to: DTYPE_F16, DTYPE_BF16, or DTYPE_NONE */
} model_ports;

/* The folder is private, and is removed with all in it after the call. */
typedef struct {
    const char *folder;
    const char *onnx;     /* in it; weights past protobuf's limit are in a file beside it */
    const char *compiled; /* in it, and not there yet */
} compile_paths;

typedef struct {
    label variant;     /* for people: the chip, and the runtime's version */
    label fingerprint; /* all that a compiled file depends on, but for the model and the options */
    device_abilities abilities;
    int64_t memory_bytes; /* that is free on the device; 0 if it uses the host's */
    bool is_processor;    /* it computes on the host's cores */
} runtime_info;

/* An implementation embeds this as its first member. Arguments are borrowed for the call. */
struct runtime {
    runtime_info info;

    /* Compiles and loads. If it leaves a file at `compiled`, that is kept for load(). */
    status (*compile)(runtime *self, const model_ports *ports, const compile_paths *paths,
                      runtime_model **out, error *err);

    /* From a file that compile() left, which may be gone after the call. If this fails, the model
     * is compiled again. */
    status (*load)(runtime *self, const model_ports *ports, const char *compiled,
                   runtime_model **out, error *err);

    /* The tensors are in the host's memory and have the ports' types. Fills the outputs. */
    status (*run)(runtime *self, runtime_model *model, const tensor *inputs, const tensor *outputs,
                  error *err);

    void (*unload)(runtime *self, runtime_model *model);

    /* After every model is unloaded. */
    void (*close)(runtime *self);
};

/* One --device-option. */
typedef struct {
    const char *key;
    const char *value;
} runtime_option;

/* All of it outlives the runtime. */
typedef struct {
    const char *target;  /* what follows the colon in --device; NULL when listing */
    const char *library; /* --device-library, or NULL */
    const runtime_option *options;
    int option_count;
    int threads;               /* for a target that computes on the host's processors */
    const atomic_bool *cancel; /* may be NULL; a long compile should end when it is set */
} runtime_config;

typedef struct {
    const char *name; /* what precedes the colon in --device */
    status (*open)(const runtime_config *config, runtime **out, error *err);

    /* Appends a line "NAME:TARGET\tDESCRIPTION\n" for each target, or says why there is none. */
    status (*list)(const runtime_config *config, text *lines, error *err);
} runtime_kind;
