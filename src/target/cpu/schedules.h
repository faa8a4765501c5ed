// How each form of value runs on a CPU. No schedule's arithmetic depends on how tasks fall to threads.
#pragma once

#include "loops/nests.h"
#include "loops/plan.h"
#include "target/cpu/splits.h"

void schedule_for_cpu(Plan *plan, const Group *group, Value *report);

void schedule_matmul(Kernel *k, Value *value, Matmul matmul);
// Returns false, having done nothing, unless the matmul is a convolution that gains by it.
bool schedule_winograd(Plan *plan, Kernel *k, Value *value, const Matmul *matmul);
void schedule_attention(Kernel *k, Value *value, const Attention *attention);
// `stored` is the scan, or its epilogue.
void schedule_scan(Kernel *k, Value *scan, Value *stored);
void schedule_sort(Kernel *k, Value *sort);
void schedule_scatter(Kernel *k, Value *scatter);
void schedule_check(Kernel *k, Value *check, Value *report);
// Stores `value` at each position of `axes`, as the whole of a kernel.
void schedule_map(Kernel *k, Axes axes, const Scalar *place, const Scalar *value);
// For flat scalars. Returns false, having done nothing, unless they read across the result's rows.
bool schedule_across(Kernel *k, const Axes *axes, const Scalar *place, const Scalar *value);

// Opens a loop over each of the axes.
void begin_loops(Kernel *k, const Axes *axes);
// Like schedule_map, inside a task.
void store_each(Kernel *k, Axes axes, const Scalar *place, const Scalar *value);
// The same with the axes as they are, and only a stretch of the last one.
void store_within(Kernel *k, const Axes *axes, Range stretch, const Scalar *place, const Scalar *value);
// The same along one variable, with vectors where they help.
void store_along(Kernel *k, const Expr *variable, const Expr *from, const Expr *to, const Scalar *place,
                 const Scalar *value);

// Asks for `count` elements from `first`, which need not exist, to be brought into the cache.
void fetch(Kernel *k, const Scalar *first, const Expr *count);
// The same from where x will read its tensors, some steps further along an axis.
void fetch_ahead(Kernel *k, const Scalar *x, const Expr *axis, int64_t steps, const Expr *count);
// Ends a group's task by asking for a later row of each operand that has the group's rows.
void fetch_later_row(Kernel *k, const Group *group);

// What has_spare_adders() answers on the CPU that runs the model.
#define SPARE_ADDERS_VARIABLE "$spare_adders"
// Known only at a launch: the size of the weight that lies after the kernel's own.
static inline const Expr *following_bytes(Graph *g) { return expr_variable(g->arith, "$following"); }
