// Branches and loops. What a callback builds can be used only through its results, and a check in it that is
// sure to fail is an error of the runs that reach it. Results may differ in size, but not in type or rank.
#pragma once

#include "ops/ops.h"

// Whether the one element of a tensor is not 0, as a condition on sizes. It is constant if that is proved.
const Expr *truth_of(Graph *g, Value *condition);
typedef Values Branch(Graph *g, bool side, void *context);
Values op_if(Graph *g, const Expr *condition, Branch *build, void *context);

typedef struct {
    const Expr *index;
    Values carried;
    // What the body fills in:
    Values next;       // for each carried tensor
    Values pieces;     // each is joined to those of the earlier iterations, along its first axis
    const Expr *go_on; // starts out true
} Iteration;
typedef struct {
    const Expr *count;     // the most iterations; NULL for no limit
    const Expr *condition; // of the first iteration; NULL for true
    Values initial;
    bool has_pieces;
    void (*body)(Graph *g, Iteration *iteration, void *context); // may be called several times
    void *context;
} Loop;
// The carried tensors, and then the joined pieces.
Values op_loop(Graph *g, Loop loop);
