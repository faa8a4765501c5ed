// Kernels that do not depend on one another, as one launch. Their tasks are numbered on from one to the next.
#pragma once

#include "abi.h"
#include "scalar.h"

typedef struct {
    pliant_kernel *kernel;
    void *const *buffers;
    const i64 *sizes;
    i64 tasks, grain, scratch;
} Launch;

// A kernel whose one buffer is a list of launches.
static inline void run_listed_tasks(void *const *buffers, const i64 *unused, i64 begin, i64 end,
                                    void *scratch) {
    (void)unused;
    for (const Launch *own = buffers[0]; end > 0; begin -= own->tasks, end -= own->tasks, own++)
        if (begin < own->tasks)
            own->kernel(own->buffers, own->sizes, index_max(begin, 0), index_min(end, own->tasks), scratch);
}

static inline int launch_together(const pliant_call *call, int step, Launch *launches, int count) {
    i64 tasks = 0, scratch = 0;
    f64 grains = 0;
    for (Launch *own = launches; own < launches + count; own++) {
        own->tasks = index_max(own->tasks, 0);
        tasks += own->tasks;
        grains += (f64)own->tasks / (f64)index_max(own->grain, 1);
        scratch = index_max(scratch, own->scratch);
    }
    return call->services->launch(call->context, step, run_listed_tasks, (void *[]){launches}, 0, tasks,
                                  tasks ? (i64)((f64)tasks / grains) : 1, scratch);
}
