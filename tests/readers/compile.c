// Compiles a model as far as its source code. Nothing that comes from it is built or run.
#include <pliant/compiler.h>
#include <stdio.h>

#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    pliant_compile_options options = PLIANT_COMPILE_OPTIONS_INIT;
    options.emit = "source";
    options.target = size % 4 ? "cpu" : "cuda";
    pliant_result *result = pliant_compile_memory(data, size, &options);
    const char *error = pliant_result_error(result);
    // A refusal may quote the model, in which libFuzzer soon puts any words that are looked for.
    const char *fault = "internal error";
    if (error && strstr(error, fault) && !memmem(data, size, fault, strlen(fault))) {
        fprintf(stderr, "SUMMARY: for %s, %s\n", options.target, error);
        abort();
    }
    pliant_result_free(result);
    return 0;
}
