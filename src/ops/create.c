// Tensors made from numbers and sizes.
#include "ops/ops.h"

Value *op_scalar(Graph *g, Type type, double value) {
    return op_full(g, (Shape){0}, scalar_of(g, type, value));
}

Value *op_size(Graph *g, const Expr *size) { return op_full(g, (Shape){0}, scalar_index(g, size)); }

Value *op_size_as(Graph *g, Type type, const Expr *size) { return op_cast(g, type, op_size(g, size)); }

Value *op_sizes(Graph *g, Shape sizes) {
    Arith *a = g->arith;
    const Expr *size = sizes.rank ? sizes.at[sizes.rank - 1] : expr_int(a, 0);
    for (int k = sizes.rank - 2; k >= 0; k--)
        size = expr_select(a, expr_eq(a, g->axes[0], expr_int(a, k)), sizes.at[k], size);
    return graph_compute(g, SHAPE(expr_int(a, sizes.rank)), scalar_index(g, size));
}

Value *op_size_list(Graph *g, Exprs sizes) {
    Values entries = {0};
    each (size, sizes) push(g, &entries, op_sizes(g, SHAPE(*size)));
    return op_concat(g, entries, 0);
}

Value *op_iota(Graph *g, const Expr *count) {
    return graph_compute(g, SHAPE(count), scalar_index(g, g->axes[0]));
}

Value *op_full(Graph *g, Shape shape, const Scalar *element) {
    ensure_sizes(g, &shape);
    return graph_compute(g, shape, element);
}

Value *op_zeros(Graph *g, Type type, Shape shape) { return op_full(g, shape, scalar_of(g, type, 0)); }

const Scalar *only_element(Graph *g, Value *x) {
    ensure_shape(g, "a single number", x, shape_filled(g, x->shape.rank, 1));
    return load(g, x, shape_filled(g, x->shape.rank, 0));
}

static const Expr *integer_steps(Graph *g, const Scalar *distance, const Scalar *step) {
    Arith *a = g->arith;
    const Expr *length = graph_size(g, distance, NULL, NULL);
    const Expr *stride = graph_size(g, step, NULL, NULL);
    if (!scalar_expr(g, distance)) {
        const Expr *magnitude = expr_max(a, length, expr_scale(a, length, -1));
        ensure(g, expr_lt(a, magnitude, expr_int(a, MAX_SIZE)), "the ends of the range are too far apart");
    }
    // ceil(x / y) == -(-x // y), whatever the signs.
    return expr_scale(a, expr_div(a, expr_scale(a, length, -1), stride), -1);
}

static const Expr *real_steps(Graph *g, const Scalar *distance, const Scalar *step) {
    const Scalar *steps = scalar_unary(g, FN_CEIL, scalar_binary(g, FN_DIV, distance, step));
    return graph_size(g, scalar_cast(g, TYPE_I64, steps), NULL, NULL);
}

Value *op_range(Graph *g, Value *start, Value *limit, Value *step) {
    Arith *a = g->arith;
    Type type = type_is_float(start->type) ? TYPE_F64 : TYPE_I64;
    const Scalar *first = scalar_cast(g, type, only_element(g, start));
    const Scalar *end = scalar_cast(g, type, only_element(g, limit));
    const Scalar *stride = scalar_cast(g, type, only_element(g, step));
    ensure_each(g, (Shape){0}, scalar_cast(g, TYPE_BOOL, stride), "the step of a range must not be 0");

    const Scalar *distance = scalar_binary(g, FN_SUB, end, first);
    const Expr *steps = (type == TYPE_I64 ? integer_steps : real_steps)(g, distance, stride);
    const Scalar *offset =
        scalar_binary(g, FN_MUL, scalar_cast(g, type, scalar_index(g, g->axes[0])), stride);
    const Scalar *element = scalar_cast(g, start->type, scalar_binary(g, FN_ADD, first, offset));
    return graph_compute(g, SHAPE(expr_max(a, steps, expr_int(a, 0))), element);
}

Value *op_eye(Graph *g, Type type, Shape shape, const Expr *above) {
    const Expr *on_diagonal = expr_eq(g->arith, g->axes[1], expr_add(g->arith, g->axes[0], above));
    return graph_compute(g, shape, scalar_cast(g, type, scalar_condition(g, on_diagonal)));
}

Value *op_one_hot(Graph *g, Value *indices, const Expr *depth, int axis) {
    ensure(g, expr_le(g->arith, expr_int(g->arith, 0), depth), "the depth, %E, must not be negative", depth);
    Value *column = op_unsqueeze(g, op_cast(g, TYPE_I64, indices), one_axis(axis));
    Shape shape = column->shape;
    shape.at[axis] = depth;
    const Scalar *index = load_broadcast(g, column, &shape);
    return graph_compute(g, shape, scalar_binary(g, FN_EQ, index, scalar_index(g, g->axes[axis])));
}
