// A stand-in for the CUDA driver, for tests. It is as unforgiving as CUDA's rules allow: work only runs when
// something waits for it, memory starts as poison, and the host cannot touch the device's.
#pragma once

#include "counts.h"
#include "machine.h"
#include "runtime/cuda/driver.h"

#define EXPORTED __attribute__((visibility("default")))
#define DECLARE(name, suffix, ...) EXPORTED CUresult name(__VA_ARGS__) __asm__(#name #suffix);
DRIVER_FUNCTIONS(DECLARE)
#undef DECLARE
EXPORTED CUresult cuStreamCreate(CUstream *stream, unsigned flags); // for tests

enum {
    INVALID_VALUE = 1,
    INVALID_CONTEXT = 201,
    NOT_FOUND = 500,
    LAUNCH_FAILED = 719,
    MOST_BLOCKS = 3, // so that kernels have to loop over their tasks
    MOST_THREADS = 1024,
    MOST_PARAMETER_BYTES = 4096,
};

EXPORTED extern Counts stand_in_counts;

// Starts each function that touches the device: it holds the one lock until it returns, and needs a context.
#define ENTER_DRIVER                                                                                         \
    __attribute__((cleanup(unlock_driver))) bool has_context = lock_driver();                                \
    if (!has_context) return refuse(INVALID_CONTEXT, "no context is current")
EXPORTED bool lock_driver(void);
EXPORTED void unlock_driver(const bool *unused);
// Sets the text that cuGetErrorString gives, and returns the result.
EXPORTED CUresult refuse(CUresult result, const char *format, ...) __attribute__((format(printf, 2, 3)));

EXPORTED void poison(void *memory, size_t bytes);
// Makes the allocation that holds or ends at this address accessible. False if there is none.
EXPORTED bool memory_open(const void *address);
// Ends that for all of them.
EXPORTED void memory_close(void);

typedef struct {
    const KernelEntry *kernel;
    unsigned blocks, threads;
    char parameters[MOST_PARAMETER_BYTES];
} KernelLaunch;

// Both take buffers of __builtin_setjmp.
_Noreturn void fiber_jump(void **to);
void fiber_switch(void **from, void **to);

// Checks a launch against the limits, and copies it.
CUresult launch_prepare(KernelLaunch *launch, const CUDA_KERNEL_NODE_PARAMS *described);
CUresult launch_run(const KernelLaunch *launch);

// Queues work. Its argument is copied.
typedef CUresult Work(const void *argument);
EXPORTED void stream_add(CUstream stream, Work *work, const void *argument, size_t bytes);
void stream_add_launch(CUstream stream, const KernelLaunch *launch);

// For the stand-ins of cuBLASLt and cuDNN, whose products are large.
static inline double dot(const double *x, const double *y, int64_t count) {
    double sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(16)
    for (int64_t at = 0; at < count; at++) sum += x[at] * y[at];
    return sum;
}
