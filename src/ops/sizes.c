// What the ops share about axes, shapes and conditions on sizes.
#include <inttypes.h>

#include "ir/interpret.h"
#include "ops/ops.h"

int checked_axis(Graph *g, int64_t axis, int rank) {
    require(g, rank <= MAX_RANK, "rank %d is past the limit of %d", rank, MAX_RANK);
    require(g, axis >= -rank && axis < rank, "axis %" PRId64 " is outside rank %d", axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

void require_rank(Graph *g, const char *what, const Value *x, int low, int high) {
    if (x->shape.rank >= low && x->shape.rank <= high) return;
    const char *range = low == high ? "" : high == MAX_RANK ? " or more" : formatted(g, " to %d", high);
    fail(g, "%s must have rank %d%s, but has the shape %s", what, low, range, shape_string(g, &x->shape));
}

Shape shape_filled(Graph *g, int rank, int64_t size) {
    Shape shape = {0};
    for (int k = 0; k < rank; k++) shape_append(g, &shape, expr_int(g->arith, size));
    return shape;
}

Shape shape_part(const Shape *shape, int from, int to) {
    Shape part = {0};
    for (int k = from; k < to; k++) part.at[part.rank++] = shape->at[k];
    return part;
}

Shape shape_join(Graph *g, Shape first, Shape second) {
    for (int k = 0; k < second.rank; k++) shape_append(g, &first, second.at[k]);
    return first;
}

Shape shape_splice(Graph *g, const Shape *shape, int axis, Shape middle) {
    Shape front = shape_join(g, shape_part(shape, 0, axis), middle);
    return shape_join(g, front, shape_part(shape, axis + 1, shape->rank));
}

const Expr *shape_is_empty(Graph *g, const Shape *shape) {
    Arith *a = g->arith;
    const Expr *zero = expr_int(a, 0), *empty = zero;
    for (int k = 0; k < shape->rank; k++) empty = expr_or(a, empty, expr_eq(a, shape->at[k], zero));
    return empty;
}

bool sizes_equal(Graph *g, const Expr *x, const Expr *y) {
    return x == y || proves(g->arith, expr_eq(g->arith, x, y));
}

bool implies(Graph *g, const Expr *premise, const Expr *conclusion) {
    Arith *a = g->arith;
    if (proves(a, expr_not(a, premise))) return true;
    FactScope scope = facts_enter(a);
    assume(a, premise);
    bool follows = proves(a, conclusion);
    facts_leave(a, scope);
    return follows;
}

const Expr *either(Graph *g, const Expr *usual, const Expr *exception) {
    return implies(g, exception, usual) ? usual : expr_or(g->arith, usual, exception);
}

void ensure_sizes(Graph *g, const Shape *shape) {
    for (int k = 0; k < shape->rank; k++)
        ensure(g, expr_le(g->arith, expr_int(g->arith, 0), shape->at[k]), "the shape %S has a negative size",
               shape);
}

void ensure_shape(Graph *g, const char *what, const Value *x, Shape expected) {
    require_rank(g, what, x, expected.rank, expected.rank);
    for (int k = 0; k < expected.rank; k++)
        ensure(g, expr_eq(g->arith, x->shape.at[k], expected.at[k]), "%s must have the shape %S, but has %S",
               what, &expected, &x->shape);
}

void ensure_lengths(Graph *g, Value *lengths, const Expr *most) {
    const Scalar *length = scalar_cast(g, TYPE_I64, load(g, lengths, axes_of(g, 1)));
    const Scalar *low = scalar_binary(g, FN_LE, scalar_of(g, TYPE_I64, 0), length);
    const Scalar *high = scalar_binary(g, FN_LE, length, scalar_index(g, most));
    ensure_each(g, lengths->shape, scalar_binary(g, FN_AND, low, high), "the length %V is not from 0 to %E",
                length, most);
}

const Expr *divide_evenly(Graph *g, const char *what, const Expr *size, const Expr *divisor) {
    Arith *a = g->arith;
    const Expr *quotient = expr_exact_quotient(a, size, divisor);
    if (quotient) return quotient;
    quotient = expr_div(a, size, divisor);
    ensure(g, expr_eq(a, expr_mod(a, size, divisor), expr_int(a, 0)), "%s, %E, must be a multiple of %E",
           what, size, divisor);
    return quotient;
}

Value *op_fold(Graph *g, Value *x) {
    const void *data = interpret_constant(g, x);
    return data ? graph_constant(g, x->type, x->shape, data) : x;
}

Exprs sizes_in(Graph *g, Value *x) {
    Exprs sizes = {0};
    int64_t count = shape_static_count(&x->shape);
    for (int64_t k = 0; k < count; k++) {
        Shape position = unflatten(g, expr_int(g->arith, k), &x->shape);
        const Scalar *element = load(g, x, position);
        if (element->kind == SCALAR_LOAD) element = load(g, x = op_fold(g, x), position);
        push(g, &sizes, expr_simplify(g->arith, graph_size(g, element, NULL, NULL)));
    }
    return sizes;
}
