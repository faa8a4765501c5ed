// The process's one pool of threads.
#pragma once

#include <stdint.h>
#include <time.h>

enum { POOL_MOST_THREADS = 1024 };

// Does the tasks from `begin` up to `end`. Calls that overlap in time differ in `thread`; the caller's is 0.
typedef void PoolWork(void *argument, int thread, int64_t begin, int64_t end);

// How many of `threads` can be given `grain` tasks each, or nearly; at least 1.
static inline int pool_useful_threads(int threads, int64_t tasks, int64_t grain) {
    if (tasks <= grain) return 1;
    int64_t useful = (tasks - 1) / grain + 1;
    return useful < threads ? (int)useful : threads;
}

// Does each task once, on at most `threads` threads and in the caller's floating-point mode, and returns when
// all are done. `grain` is at least 1. If the pool is busy the caller does them all.
void pool_run(PoolWork *work, void *argument, int64_t tasks, int64_t grain, int threads);

static inline int64_t nanoseconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}
