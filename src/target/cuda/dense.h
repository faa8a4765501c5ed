// Dense tensors in a layout that a library prescribes.
#pragma once

#include "target/cuda/schedules.h"

// One axis of a library's tensor: some of the product's axes as one, and perhaps zeros after them.
typedef struct {
    Axes axes;
    const Expr *extent;
} Span;

enum { MOST_SPANS = 4 };
typedef struct {
    int count;
    Span at[MOST_SPANS];
} Layout;

Span whole_span(Graph *g, Axes axes);
// With enough zeros to keep every line aligned, as the libraries' fast kernels need.
Span padded_span(Graph *g, Axes axes);

// Whether x loads from a tensor that has this layout already.
bool lies_as(Graph *g, const Scalar *x, const Layout *layout);
// Memory for a tensor, which is only there where `condition` holds.
Value *dense_tensor(Graph *g, Type type, const Layout *layout, const Expr *condition);
// The element of such a tensor, in the variables of the spans' axes.
const Scalar *dense_element(Graph *g, Value *tensor, const Layout *layout);
// The tensor that x loads from if that will do, and otherwise a copy.
Value *lay_out(Plan *plan, const Scalar *x, const Layout *layout, const Expr *condition);
