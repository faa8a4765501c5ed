// The part of CUDA's driver interface that Pliant uses, so that building Pliant needs no CUDA toolkit.
// Device addresses, which CUDA declares as 64-bit integers, are pointers here.
#pragma once

#include "runtime/error.h"

typedef int CUresult;
typedef int CUdevice;
typedef struct CUctx_st *CUcontext;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmemPoolHandle_st *CUmemoryPool;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphNode_st *CUgraphNode;
typedef struct CUgraphExec_st *CUgraphExec;

enum {
    CUDA_SUCCESS = 0,
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X = 5,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_EVENT_DISABLE_TIMING = 2,
    CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC = 1,
    CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC = 1,
    CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6,
    CU_MEM_ALLOCATION_TYPE_PINNED = 1,
    CU_MEM_LOCATION_TYPE_DEVICE = 1,
    CU_MEMHOSTALLOC_DEVICEMAP = 2,
    CU_MEMPOOL_ATTR_RELEASE_THRESHOLD = 4,
};

typedef struct {
    int id, padding;
    int64_t value[8];
} CUlaunchAttribute;

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    CUstream stream;
    const CUlaunchAttribute *attributes;
    unsigned attribute_count;
} CUlaunchConfig;

typedef struct {
    CUfunction function;
    unsigned grid[3], block[3], shared_bytes;
    void **parameters, **extra;
    void *kernel;
    CUcontext context;
} CUDA_KERNEL_NODE_PARAMS;

typedef struct {
    unsigned char from_port, to_port, type, reserved[5];
} CUgraphEdgeData;

typedef struct {
    int allocation_type, handle_types, location_type, location;
    int64_t defaults[9];
} CUmemPoolProps;

// X(name, the suffix of its symbol, parameters...). All return a CUresult.
#define DRIVER_FUNCTIONS(X)                                                                                  \
    X(cuInit, , unsigned flags)                                                                              \
    X(cuGetErrorString, , CUresult result, const char **text)                                                \
    X(cuDeviceGetCount, , int *count)                                                                        \
    X(cuDeviceGet, , CUdevice *device, int number)                                                           \
    X(cuDeviceGetAttribute, , int *value, int attribute, CUdevice device)                                    \
    X(cuDevicePrimaryCtxRetain, , CUcontext *context, CUdevice device)                                       \
    X(cuCtxPushCurrent, _v2, CUcontext context)                                                              \
    X(cuCtxPopCurrent, _v2, CUcontext *context)                                                              \
    X(cuCtxSynchronize, , void)                                                                              \
    X(cuModuleLoadData, , CUmodule *module, const void *code)                                                \
    X(cuModuleUnload, , CUmodule module)                                                                     \
    X(cuModuleGetFunction, , CUfunction *function, CUmodule module, const char *name)                        \
    X(cuMemAlloc, _v2, void **memory, size_t bytes)                                                          \
    X(cuMemFree, _v2, void *memory)                                                                          \
    X(cuMemHostAlloc, , void **memory, size_t bytes, unsigned flags)                                         \
    X(cuMemFreeHost, , void *memory)                                                                         \
    X(cuMemPoolCreate, , CUmemoryPool *pool, const CUmemPoolProps *properties)                               \
    X(cuMemPoolDestroy, , CUmemoryPool pool)                                                                 \
    X(cuMemPoolSetAttribute, , CUmemoryPool pool, int attribute, void *value)                                \
    X(cuMemPoolTrimTo, , CUmemoryPool pool, size_t bytes)                                                    \
    X(cuMemAllocFromPoolAsync, , void **memory, size_t bytes, CUmemoryPool pool, CUstream stream)            \
    X(cuMemFreeAsync, , void *memory, CUstream stream)                                                       \
    X(cuMemcpyAsync, , void *to, const void *from, size_t bytes, CUstream stream)                            \
    X(cuMemsetD8Async, , void *to, unsigned char byte, size_t count, CUstream stream)                        \
    X(cuStreamSynchronize, , CUstream stream)                                                                \
    X(cuStreamIsCapturing, , CUstream stream, int *status)                                                   \
    X(cuStreamWaitEvent, , CUstream stream, CUevent event, unsigned flags)                                   \
    X(cuEventCreate, , CUevent *event, unsigned flags)                                                       \
    X(cuEventDestroy, _v2, CUevent event)                                                                    \
    X(cuEventRecord, , CUevent event, CUstream stream)                                                       \
    X(cuEventSynchronize, , CUevent event)                                                                   \
    X(cuEventElapsedTime, , float *milliseconds, CUevent start, CUevent end)                                 \
    X(cuLaunchKernelEx, , const CUlaunchConfig *config, CUfunction function, void **parameters,              \
      void **extra)                                                                                          \
    X(cuLaunchHostFunc, , CUstream stream, void (*function)(void *), void *argument)                         \
    X(cuGraphCreate, , CUgraph *graph, unsigned flags)                                                       \
    X(cuGraphDestroy, , CUgraph graph)                                                                       \
    X(cuGraphAddKernelNode, _v2, CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,          \
      size_t dependency_count, const CUDA_KERNEL_NODE_PARAMS *parameters)                                    \
    X(cuGraphAddDependencies, _v2, CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,            \
      const CUgraphEdgeData *edges, size_t count)                                                            \
    X(cuGraphInstantiateWithFlags, , CUgraphExec *executable, CUgraph graph, unsigned long long flags)       \
    X(cuGraphExecDestroy, , CUgraphExec executable)                                                          \
    X(cuGraphExecKernelNodeSetParams, _v2, CUgraphExec executable, CUgraphNode node,                         \
      const CUDA_KERNEL_NODE_PARAMS *parameters)                                                             \
    X(cuGraphLaunch, , CUgraphExec executable, CUstream stream)

typedef struct {
#define MEMBER(name, suffix, ...) CUresult (*name)(__VA_ARGS__);
    DRIVER_FUNCTIONS(MEMBER)
#undef MEMBER
} Driver;

// Loads and starts the driver, which then stays for the life of the process.
bool driver_load(Driver *driver, pliant_error *error);
const char *driver_result_text(const Driver *driver, CUresult result);
// Records that a call failed. Returns false.
bool driver_failed(const Driver *driver, const char *call, CUresult result, pliant_error *error)
    __attribute__((cold));

// Calls a function for anything that has `driver` and `error` members, and tells whether it succeeded.
#define DRIVER_CALL(owner, name, ...)                                                                        \
    __extension__({                                                                                          \
        CUresult result_ = (owner)->driver->name(__VA_ARGS__);                                               \
        result_ == CUDA_SUCCESS || driver_failed((owner)->driver, #name, result_, (owner)->error);           \
    })
