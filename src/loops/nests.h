// What the schedules of every target are built from.
#pragma once

#include "loops/groups.h"
#include "loops/kernel.h"

static inline const Expr *grid_offset(Arith *a, const Expr *row, const Expr *stride, const Expr *column) {
    return expr_add(a, expr_mul(a, row, stride), column);
}

// Memory with no definition, which one of a schedule's kernels writes and others read.
Value *plain_tensor(Graph *g, Type type, Shape shape);
// A value with the elements of x along `axes`. It is a constant if x reads only constants.
Value *stored_along(Graph *g, const Scalar *x, const Axes *axes);
// A constant of f32 in a 16-bit type, if all of its elements are finite values of that. A model that was
// trained in 16 bits is often published in 32. Any other value is returned as it is.
Value *narrowed_if_exact(Graph *g, Value *weights, Type type);
// Flattens the scalars for loops over `axes`, of which there are then as few as can be.
void prepare_nest(Kernel *k, Axes *axes, Scalars scalars);

// Stores the u64 whose ascending order is the sort's order of the element at (i0, i1, ...).
void store_sort_key(Kernel *k, const Scalar *place, const Value *sort);
// The element that a scatter's update at (i0, i1, ...) goes to, and what that element then becomes.
const Scalar *scatter_place(Graph *g, Value *scatter);
const Scalar *scatter_update(Graph *g, Value *scatter);

// Stores `value` at each position of `axes`, inside a task.
typedef void StoreEach(Kernel *k, Axes axes, const Scalar *place, const Scalar *value);
// One task for each row of the group, which runs its stages in turn.
void schedule_rows(Kernel *k, const Group *group, StoreEach *store_each);

// Inside a task that has defined the form's batch axes, narrows a ragged attention to that one sequence.
// Returns where the result at (i0, i1, ...) then goes.
const Scalar *enter_sequence(Kernel *k, Value *value, Attention *form);
// Names how many keys a schedule must look at for `count` queries from `first`, in row-major order.
const Expr *let_seen_keys(Kernel *k, const Attention *form, const Expr *first, const Expr *count);

// A matmul's depth axes in the order of its left side's memory: those that pick a run of contiguous elements,
// and those inside one.
typedef struct {
    Axes between, within;
    const Expr *offset; // of a run
} Runs;

// Gives a matmul a left side that is a load with long runs, and puts its depth axes in that order.
Runs arrange_left(Graph *g, const Value *value, Matmul *matmul);
