// Ops that reach elements by their row-major offsets.
#include "ir/transform.h"
#include "ops/ops.h"

Value *op_offsets(Graph *g, Shape shape) {
    Shape at = axes_of(g, shape.rank);
    return graph_compute(g, shape, scalar_index(g, flatten(g, &at, &shape)));
}

Value *op_strided(Graph *g, Value *vector, Shape shape, Shape strides, const Expr *start) {
    Arith *a = g->arith;
    require(g, shape.rank == strides.rank, "the shape %s takes %d strides, not %d", shape_string(g, &shape),
            shape.rank, strides.rank);
    ensure_sizes(g, &shape);
    ensure_sizes(g, &strides);
    const Expr *offset = start, *last = start;
    for (int k = 0; k < shape.rank; k++) {
        offset = expr_add(a, offset, expr_mul(a, g->axes[k], strides.at[k]));
        last = expr_add(a, last, expr_mul(a, expr_offset(a, shape.at[k], -1), strides.at[k]));
    }
    const Expr *inside =
        expr_and(a, expr_le(a, expr_int(a, 0), start), expr_lt(a, last, vector->shape.at[0]));
    ensure(g, either(g, inside, shape_is_empty(g, &shape)),
           "the shape %S with the strides %S reaches outside %E elements", &shape, &strides,
           vector->shape.at[0]);
    return graph_compute(g, shape, load(g, vector, SHAPE(offset)));
}

// x with a box replaced, as a choice between two loads, which can fuse where a scatter cannot. NULL unless
// `position`, which is written in the axes of `updates`, is each of those axes in order, shifted.
static Value *replace_box(Graph *g, Value *x, const Shape *position, Value *updates) {
    Arith *a = g->arith;
    Shape source = shape_filled(g, updates->shape.rank, 0);
    const Expr *inside = expr_int(a, 1);
    int next = 0;
    for (int k = 0; k < position->rank; k++) {
        while (next < source.rank && expr_is(updates->shape.at[next], 1)) next++;
        bool moves = next < source.rank && expr_mentions(position->at[k], g->axes[next]);
        const Expr *start = moves ? expr_sub(a, position->at[k], g->axes[next]) : position->at[k];
        for (int axis = 0; axis < source.rank; axis++)
            if (expr_mentions(start, g->axes[axis])) return NULL;
        const Expr *index = expr_sub(a, g->axes[k], start);
        inside =
            expr_and(a, inside, expr_in_range(a, index, moves ? updates->shape.at[next] : expr_int(a, 1)));
        if (moves) source.at[next++] = index;
    }
    for (; next < source.rank; next++)
        if (!expr_is(updates->shape.at[next], 1)) return NULL;
    return graph_compute(g, x->shape,
                         scalar_select(g, scalar_condition(g, inside), load(g, updates, source),
                                       load(g, x, axes_of(g, x->shape.rank))));
}

Value *op_put(Graph *g, Value *x, Value *offsets, Value *updates) {
    ensure_shape(g, "the updates", updates, offsets->shape);
    if (offsets == op_offsets(g, offsets->shape) &&
        shape_count(g, &offsets->shape) == shape_count(g, &x->shape))
        return op_reshape(g, updates, x->shape);
    Shape at = axes_of(g, offsets->shape.rank);
    const Scalar *offset = load(g, offsets, at);
    if (scalar_expr(g, offset)) {
        FactScope scope = enter_ranges(g, g->axes, &offsets->shape);
        Shape position = shape_simplify(g, unflatten(g, scalar_expr(g, offset), &x->shape));
        facts_leave(g->arith, scope);
        Value *replaced = replace_box(g, x, &position, updates);
        if (replaced) return replaced;
    }
    Value *flat = graph_scatter(g, op_flatten(g, x, 0, x->shape.rank), offsets->shape,
                                scalar_of(g, TYPE_BOOL, 1), &offset, load(g, updates, at), FN_NONE);
    return op_reshape(g, flat, x->shape);
}
