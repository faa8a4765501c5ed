// A model on one GPU: its kernels, its weights, and the pool that its contexts take memory from.
#pragma once

#include <stdatomic.h>

#include "runtime/cuda/driver.h"
#include "runtime/model.h"

// It is counted, because outputs can outlive their model.
typedef struct Gpu {
    atomic_long references;
    struct Gpu *next; // of the same model
    int number;
    Driver driver;
    CUcontext context;
    int most_blocks;
    bool overlaps_launches; // its kernels wait for their predecessors by themselves
    CUmodule module;
    void *weights;
    CUmemoryPool pool;
    CUfunction gather, spread;
    _Atomic CUfunction kernels[]; // one for each step, once it has run
} Gpu;

GpuList *gpu_list_new(void);
void gpu_list_free(GpuList *list);
// Puts the model on that GPU, unless it is there already. Any thread may call this. Null on failure.
Gpu *gpu_open(const pliant_model *model, int number, CUstream stream, pliant_error *error);
// Refuses a stream that is capturing a graph.
bool gpu_check_stream(const Gpu *gpu, CUstream stream, pliant_error *error);
// Loads a step's kernel when it is first needed, as most sizes need few of them. Null on failure.
CUfunction gpu_kernel(Gpu *gpu, int step, const char *name, pliant_error *error);
// The ranks of a host take its GPUs in turn.
int gpu_for_rank(int rank);
Gpu *gpu_retain(Gpu *gpu);
void gpu_release(Gpu *gpu);

// Most of the driver's calls must stand between these two, which nest.
static inline void gpu_enter(const Gpu *gpu) { gpu->driver.cuCtxPushCurrent(gpu->context); }
static inline void gpu_leave(const Gpu *gpu) { gpu->driver.cuCtxPopCurrent(&(CUcontext){0}); }

// Frees device or pinned memory, once the work that the stream now holds is done.
void gpu_free(const Gpu *gpu, MemoryBlock block, CUstream stream);
