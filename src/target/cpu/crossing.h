#pragma once

#include "target/cpu/panels.h"

typedef struct {
    const Expr *taken; // on this CPU, with this many rows
    Value *table;      // each column's own sum, for whole panels, and then the size of the weights
    int64_t depth, most_rows;
} Crossing;

// `taken` is false unless the matmul suits crossed products.
Crossing plan_crossing(Graph *g, const Matmul *matmul, const Runs *runs, const Panels *panels);
// Changes the blocks of rows, and how many panels a task spans, for when they are taken.
void cut_for_crossing(Kernel *k, const Crossing *crossing, Tiling *tiling);
// Prepares the task's rows if they are taken, and returns the first element of the result.
const Scalar *prepare_crossing(Kernel *k, const Crossing *crossing, const PanelProduct *product);
