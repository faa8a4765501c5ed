// How each form of value runs on a GPU. A task is a block of threads, and a vector loop deals its iterations
// out to them. Where sizes decide which kernel is best, each is a step of its own, with a condition.
#pragma once

#include "kernels/device_sizes.h"
#include "loops/nests.h"
#include "loops/plan.h"

void schedule_for_cuda(Plan *plan, const Group *group, Value *report);

void add_rows(Plan *plan, const char *name, const Group *group);
Kernel *add_map(Plan *plan, const char *name, Axes axes, Value *tensor, const Scalar *value);
void add_check(Plan *plan, Value *check, Value *report);
void add_matmul(Plan *plan, const char *name, Value *value, Matmul matmul);
void add_attention(Plan *plan, Value *value, const Attention *attention);
void add_scan(Plan *plan, Value *scan);
void add_sort(Plan *plan, Value *sort);
void add_scatter(Plan *plan, Value *scatter);

// A kernel of BLOCK_THREADS threads to a block, in the family of those that need little shared memory. Unless
// `condition` is NULL, it runs only where that holds.
Kernel *device_kernel(Graph *g, const char *name, const Expr *condition);
// Opens its tasks as one block, or one thread, for each position of `axes`, which are then defined.
void begin_blocks(Kernel *k, const Axes *axes);
void begin_threads(Kernel *k, const Axes *axes);

static inline Axes one_axis_of(const Expr *variable, const Expr *extent) {
    return (Axes){{1, {variable}}, {1, {extent}}};
}
// The function that combines operand[0] and operand[1].
Argument combining_function(Kernel *k, Function combine, Type type);

// Rows of u64 keys, and where each came from. A key of up to 32 bits shares its word with that, and has no
// `positions`.
typedef struct {
    Value *keys, *positions;
} Sorted;

enum { PACKED_BITS = 32 };
const Scalar *packed_key(Graph *g, const Scalar *key, const Expr *position);
// Makes the kernel refuse a count that could not be packed.
void limit_to_packed(Kernel *k, const Expr *count);
const Scalar *sorted_key(Graph *g, Sorted sorted, Shape at);
const Scalar *sorted_position(Graph *g, Sorted sorted, Shape at);
// Sorts each row of keys[rows, length], stably. They have `bits` bits, and are packed if those are few
// enough. None is above `greatest`, if that is given. The same keys are sorted only once.
Sorted sort_rows(Plan *plan, Value *keys, const Expr *greatest, int bits);
