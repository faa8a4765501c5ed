// How each form of value runs on a CPU. No schedule's arithmetic depends on how tasks fall to threads.
#pragma once

#include "loops/nests.h"
#include "loops/plan.h"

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

// Like schedule_map, inside a task.
void store_each(Kernel *k, Axes axes, const Scalar *place, const Scalar *value);
// The same along one variable, with vectors where they help.
void store_along(Kernel *k, const Expr *variable, const Expr *from, const Expr *to, const Scalar *place,
                 const Scalar *value);

// Asks for `count` elements from `first`, which need not exist, to be brought into the cache.
void fetch(Kernel *k, const Scalar *first, const Expr *count);
// The same from where x will read its tensors, some steps further along an axis.
void fetch_ahead(Kernel *k, const Scalar *x, const Expr *axis, int64_t steps, const Expr *count);

// What has_spare_adders() answers on the CPU that runs the model.
#define SPARE_ADDERS_VARIABLE "$spare_adders"
// Known only at a launch, and never to decide the order of arithmetic: how many threads there are, and the
// size of the weight that lies after the kernel's own.
#define THREADS_VARIABLE "$threads"
static inline const Expr *thread_count(Graph *g) {
    return expr_max(g->arith, expr_variable(g->arith, THREADS_VARIABLE), expr_int(g->arith, 1));
}
static inline const Expr *following_bytes(Graph *g) { return expr_variable(g->arith, "$following"); }

// Names a function of the sizes, before the tasks. The prover then knows only that it is raised to `least`.
const Expr *name_count(Kernel *k, const char *name, const Expr *count, int64_t least);

// A range cut into parts of equal size, but for a smaller last one.
typedef struct {
    const Expr *total, *count, *size;
    int64_t most; // a bound on the size
} Split;

// As few parts as can be, evenly. Their size is a multiple of `unit`, as `most` must be.
Split split_evenly(Arith *a, const Expr *total, int64_t most, int64_t unit);
// The same with up to `parts`, which must be enough for `most`.
Split split_into_about(Arith *a, const Expr *total, const Expr *parts, int64_t most, int64_t unit);
// Columns that are each walked down a row at a time: the widest strips that still leave one for each thread.
Split split_into_strips(Graph *g, const Expr *columns, Type type, int64_t unit_bytes);
enum { LINE_PAIR = 128 }; // bytes that a CPU fetches together, and that two threads should not share

typedef struct {
    const Expr *first, *end;
} Range;

// Names the bounds of one part, as first_<name> and end_<name>.
Range let_part(Kernel *k, const char *name, const Split *split, const Expr *part);
