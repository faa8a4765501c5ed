// A long reduction with few results would keep one thread busy. It becomes a reduction of partial results,
// which are cut by the shape alone, so the bits do not depend on who computes them.
#include "ir/forms.h"
#include "ir/transform.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum { FEW_RESULTS = 256, TERMS_PER_PART = 1 << 13, MOST_PARTS = 256, PART_UNIT = 64, LONG_ROW = 128 };

static bool has_long_rows(const Shape *extents) {
    const Expr *length = extents->at[extents->rank - 1];
    return extents->rank > 1 && expr_is_constant(length) && length->constant >= LONG_ROW &&
           length->constant <= TERMS_PER_PART;
}

// Rows make parts with plain indices, and each can be reduced by the kernel that has just written it.
static const Scalar *reduce_by_rows(Graph *g, const Scalar *whole) {
    Shape rows = *whole->extents;
    rows.rank--;
    Shape length = {1, {rows.at[rows.rank]}}, position = axes_of(g, rows.rank);
    shape_append(g, &position, g->reduction_axes[0]);
    const Scalar *term = scalar_substitute(g, whole->args[0], g->reduction_axes, &position);
    Value *partial = graph_compute(g, rows, scalar_reduce(g, whole->function, length, term));
    return scalar_reduce(g, whole->function, rows, load(g, partial, reduction_axes_of(g, rows.rank)));
}

static Value *split(Graph *g, Value *old, Value fields, void *context) {
    Arith *a = g->arith;
    const Scalar *whole = fields.op == OP_COMPUTE ? scalar_reduction(fields.body) : NULL;
    int64_t results = shape_static_count(&fields.shape);
    if (!whole || whole->kind != SCALAR_REDUCE || results < 1 || results > FEW_RESULTS ||
        fields.shape.rank == MAX_RANK || match_matmul(g, &fields, &(Matmul){0}))
        return rebuild(g, old, fields, context);
    Scalars parts = scalar_parts(g, fields.body);
    Map guarded = guarded_parts(g, &parts);
    const Expr *terms = shape_count(g, whole->extents);
    if (map_get(&guarded, whole) || expr_bounds(a, terms).high < 4L * TERMS_PER_PART)
        return rebuild(g, old, fields, context);

    if (!fields.shape.rank && has_long_rows(whole->extents)) {
        fields.body = scalar_replace(g, fields.body, whole, reduce_by_rows(g, whole));
        return graph_build(g, fields);
    }

    // A reduction's extents cannot vary, so the last part is padded with the identity.
    const Expr *count =
        expr_min(a, expr_ceil_div(a, terms, expr_int(a, TERMS_PER_PART)), expr_int(a, MOST_PARTS));
    const Expr *units = expr_ceil_div(a, terms, expr_max(a, expr_scale(a, count, PART_UNIT), expr_int(a, 1)));
    const Expr *length = expr_scale(a, units, PART_UNIT);
    Shape shape = {1, {count}}, shifted = {0}, position = {1, {g->reduction_axes[0]}};
    for (int axis = 0; axis < fields.shape.rank; axis++) {
        shape_append(g, &shape, fields.shape.at[axis]);
        shape_append(g, &shifted, g->axes[axis + 1]);
        shape_append(g, &position, g->axes[axis]);
    }
    Axes axes = reduction_axes(g, whole);
    const Expr *offset = expr_add(a, expr_mul(a, g->axes[0], length), g->reduction_axes[0]);
    const Scalar *term =
        scalar_select(g, scalar_condition(g, expr_lt(a, offset, terms)),
                      scalar_at_offset(g, scalar_at(g, whole->args[0], &shifted), &axes, offset),
                      scalar_constant(g, whole->type, function_identity(whole->function, whole->type)));
    Value *partial = graph_compute(g, shape, scalar_reduce(g, whole->function, (Shape){1, {length}}, term));
    fields.body =
        scalar_replace(g, fields.body, whole,
                       scalar_reduce(g, whole->function, (Shape){1, {count}}, load(g, partial, position)));
    return graph_build(g, fields);
}

void split_reductions(Graph *g) { rewrite_graph(g, split, NULL, NULL); }
