// Streams and events. Any handle names a stream, and none waits for another unless it is told to.
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "stand_in.h"

typedef struct Task {
    struct Task *next;
    CUstream stream;
    int64_t serial;
    Work *work;
    _Alignas(16) char argument[];
} Task;

// A place in a stream.
typedef struct {
    CUstream stream;
    int64_t serial;
} Point;

struct CUevent_st {
    Point point;
    bool timed;
    double milliseconds;
};

static Task *tasks, **tasks_end = &tasks;
static int64_t last_serial;

void stream_add(CUstream stream, Work *work, const void *argument, size_t bytes) {
    Task *task = malloc(sizeof *task + bytes);
    *task = (Task){NULL, stream, ++last_serial, work};
    memcpy(task->argument, argument, bytes);
    *tasks_end = task;
    tasks_end = &task->next;
}

static Task *take_task(Point point) {
    Task **place = &tasks;
    while (*place && (*place)->stream != point.stream) place = &(*place)->next;
    Task *task = *place;
    if (!task || task->serial > point.serial) return NULL;
    *place = task->next;
    if (!*place) tasks_end = place;
    return task;
}

static CUresult run_launch(const void *launch) { return launch_run(launch); }

// After a kernel fails, the kernels that follow it are dropped. Unlike a GPU, the stand-in then works again.
static CUresult run_until(const void *point) {
    CUresult result = CUDA_SUCCESS;
    for (Task *task; (task = take_task(*(const Point *)point)); free(task))
        if (!result || task->work != run_launch) result = task->work(task->argument) ?: result;
    return result;
}

void stream_add_launch(CUstream stream, const KernelLaunch *launch) {
    stream_add(stream, run_launch, launch,
               offsetof(KernelLaunch, parameters) + launch->kernel->parameter_bytes);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    (void)flags;
    *stream = (CUstream)stream; // any address of its own will do
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    ENTER_DRIVER;
    stand_in_counts.waits++;
    return run_until(&(Point){stream, last_serial});
}

CUresult cuCtxSynchronize(void) {
    ENTER_DRIVER;
    CUresult result = CUDA_SUCCESS;
    while (tasks) result = run_until(&(Point){tasks->stream, last_serial}) ?: result;
    return result;
}

CUresult cuStreamIsCapturing(CUstream stream, int *status) {
    (void)stream;
    *status = 0;
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    (void)flags;
    ENTER_DRIVER;
    stream_add(stream, run_until, &event->point, sizeof event->point);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    ENTER_DRIVER;
    *event = calloc(1, sizeof **event);
    (*event)->timed = !(flags & CU_EVENT_DISABLE_TIMING);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    free(event);
    return CUDA_SUCCESS;
}

static CUresult read_clock(const void *event) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    (*(const CUevent *)event)->milliseconds = (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ENTER_DRIVER;
    if (event->timed) stream_add(stream, read_clock, &event, sizeof(CUevent));
    event->point = (Point){stream, last_serial};
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
    ENTER_DRIVER;
    stand_in_counts.waits++;
    return run_until(&event->point);
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    if (!start->milliseconds || !end->milliseconds) return refuse(INVALID_VALUE, "an event has no time yet");
    *milliseconds = (float)(end->milliseconds - start->milliseconds);
    return CUDA_SUCCESS;
}

typedef struct {
    void (*function)(void *);
    void *argument;
} HostCall;

static CUresult call_host(const void *argument) {
    const HostCall *call = argument;
    call->function(call->argument);
    return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream stream, void (*function)(void *), void *argument) {
    ENTER_DRIVER;
    stream_add(stream, call_host, &(HostCall){function, argument}, sizeof(HostCall));
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra) {
    ENTER_DRIVER;
    CUDA_KERNEL_NODE_PARAMS described = {function, .shared_bytes = config->shared_bytes, parameters, extra};
    memcpy(described.grid, config->grid, sizeof described.grid);
    memcpy(described.block, config->block, sizeof described.block);
    KernelLaunch launch;
    CUresult result = launch_prepare(&launch, &described);
    if (!result) stream_add_launch(config->stream, &launch);
    stand_in_counts.direct_launches++;
    return result;
}
