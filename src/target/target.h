// What the driver needs of a target.
#pragma once

#include "pliant/compiler.h"
#include "target/host.h"

typedef struct {
    const char *name;
    Schedule *schedule;
    // Fills in the host, and returns the source of its entry function and all that it calls.
    const char *(*print)(Host *host);
    // Adds native code to the package.
    void (*build)(Host *host, const pliant_compile_options *options, Package *package);
    bool on_device;
} Target;

extern const Target CPU_TARGET, CUDA_TARGET;
