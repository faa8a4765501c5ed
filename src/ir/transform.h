// Looking through scalars and rebuilding them. All of these visit a shared part once.
#pragma once

#include "ir/graph.h"

bool scalar_mentions(const Scalar *x, const Expr *variable);
static inline bool scalar_is_call(const Scalar *x, Function function) {
    return x->kind == SCALAR_APPLY && x->function == function;
}
bool scalar_is(const Scalar *x, double number);
static inline bool scalar_is_guard(const Scalar *x) {
    return x->kind == SCALAR_SELECT && x->args[0]->kind == SCALAR_INDEX;
}

// The distinct parts of x, operands first and x last.
Scalars scalar_parts(Graph *g, const Scalar *x);
// The same for all the scalars of a value.
Scalars value_parts(Graph *g, const Value *value);
// The outermost reduction or attention in x, or NULL.
const Scalar *scalar_reduction(const Scalar *x);
// The variables that a reduction or an attention binds.
static inline const Expr *const *bound_axes(const Graph *g, const Scalar *reduction) {
    return g->reduction_axes + reduction->first_axis;
}
// Whether no index of a load depends on data; if so, gives them.
bool load_position(Graph *g, const Scalar *load, Shape *position);
// The definition of the element that x loads. It is x if there is none, or if a reduction in it would capture
// the r0 of x.
const Scalar *scalar_definition(Graph *g, const Scalar *x);
// The flat offset that a load reads, simplified under the facts; NULL if it depends on data.
const Expr *load_offset(Graph *g, const Scalar *load);
// Whether loads look through x.
bool is_transparent(Graph *g, const Value *x);

// Rebuilds x from its leaves up. The rule sees each part with its operands already replaced.
typedef const Scalar *ScalarRule(Graph *g, const Scalar *x, void *context);
const Scalar *scalar_rewrite(Graph *g, const Scalar *x, ScalarRule *rule, void *context);
const Scalar *scalar_with_args(Graph *g, const Scalar *x, const Scalar *const *args);
const Scalar *scalar_replace(Graph *g, const Scalar *x, const Scalar *part, const Scalar *replacement);
// Replaces free variables, one for each of `replacements`, all at once.
const Scalar *scalar_substitute(Graph *g, const Scalar *x, const Expr *const *variables,
                                const Shape *replacements);
// A scalar written in the axes i0, i1, ..., at another position.
static inline const Scalar *scalar_at(Graph *g, const Scalar *x, const Shape *position) {
    return scalar_substitute(g, x, g->axes, position);
}

// An equal scalar, with what the facts, the guards and the ranges of its reductions decide taken out.
const Scalar *scalar_simplify(Graph *g, const Scalar *x);
Shape shape_simplify(Graph *g, Shape shape);
