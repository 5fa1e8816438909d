/* A test double of a vendor's runtime. It asserts what npu/runtime.h promises of a model, and
 * computes with Weft's own executor. Its compiled file is the ONNX file. */
#pragma once

#include "npu/devices.h"

typedef struct {
    /* Set these before opening. */
    unsigned quirks;
    bool is_processor;
    const char *version;

    /* Set these at any time. */
    int most_loaded; /* past that it is out of memory; 0 for no limit */
    bool refuses_cached;
    const char *refused; /* an operator, or two that it refuses only together: "Exp Tanh" */
    size_t hidden_bytes; /* that each model maps, behind the budget's back */
    bool cancels_on_refusal;
    status compile_failure;
    status run_failure;

    int compiles;
    int refusals;
    int loads; /* of compiled files */
    int runs;
    int loaded;
    text operators; /* of each model that it compiled, as in "Relu Tanh | Exp | " */
} runtime_double;

extern runtime_double vendor;

/* `option` and `cache` may be NULL. Asserts that it opens. */
device *double_open(const char *option, bool no_fallback, weight_cache *cache);
