// Cutting a range into the parts that tasks take.
#pragma once

#include "loops/kernel.h"

// Known only at a launch, and never to decide the order of arithmetic.
#define THREADS_VARIABLE "$threads"
static inline const Expr *thread_count(Graph *g) {
    return expr_max(g->arith, expr_variable(g->arith, THREADS_VARIABLE), expr_int(g->arith, 1));
}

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
