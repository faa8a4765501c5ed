// When a product takes the crossed terms of kernels/crossed.c, and how.
#pragma once

#include "target/cpu/panels.h"

typedef struct {
    const Expr *taken; // on this CPU, with this many rows
    Value *table;      // for each slice: its columns' own sums, for whole panels, and then its weights' size
    int64_t depth;     // of a slice
} Crossing;

// The panels' depth is in slices that are multiplied apart. There is no table unless the weights suit.
Crossing plan_crossing(Graph *g, const Expr *rows, const Panels *panels, int64_t slices);
const Scalar *weight_size(Kernel *k, const Crossing *crossing, const Expr *slice);
// Multiplies in whichever way is taken. If that is crossed, the left side is `prepared`.
void multiply_either_way(Kernel *k, const Crossing *crossing, PanelProduct product, const Scalar *prepared,
                         const Expr *slice, const Expr *first_column);

// For tasks that prepare their own rows.

void cut_for_crossing(Kernel *k, const Crossing *crossing, Tiling *tiling);
// Returns the first prepared element.
const Scalar *prepare_own_rows(Kernel *k, const Crossing *crossing, const PanelProduct *product);
