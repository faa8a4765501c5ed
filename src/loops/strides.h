// How flat accesses move with a loop variable, and the merging of loops that this allows.
#pragma once

#include "ir/forms.h"

// How far an i64 scalar moves when the variable grows by 1; NULL unless that is the same everywhere.
const Expr *scalar_stride(Graph *g, const Scalar *x, const Expr *variable);
// Whether x is a flat load that moves by one element with the variable.
bool is_contiguous(Graph *g, const Scalar *x, const Expr *variable);
// How many of the loads in x are.
int contiguous_loads(Graph *g, const Scalar *x, const Expr *variable);

// Makes one axis of each two neighbours that all of the flat scalars walk as one, and rewrites them for it.
void merge_axes(Graph *g, Axes *axes, Scalars scalars);
// The same for the axes of the reduction in x.
const Scalar *merge_reduction_axes(Graph *g, const Scalar *x);

// Roughly how many additions x is worth.
const Expr *scalar_work(Graph *g, const Scalar *x);
