// The same elements in the same order, under another shape.
#include "ops/ops.h"

static const Expr *count_between(Graph *g, const Shape *shape, int from, int to) {
    Shape part = shape_part(shape, from, to);
    return shape_count(g, &part);
}

// The size that stands for -1 beside the `known` ones. Equal sizes cancel before any division, so that
// [batch, seq] as [batch, -1] has seq columns even when the batch is 0.
static const Expr *leftover_size(Graph *g, Shape sizes, Shape known) {
    Arith *a = g->arith;
    for (int k = 0; k < known.rank; k++)
        for (int j = 0; j < sizes.rank; j++)
            if (sizes.at[j] == known.at[k]) sizes.at[j] = known.at[k] = expr_int(a, 1);
    const Expr *count = shape_count(g, &sizes), *divisor = shape_count(g, &known);
    const Expr *quotient = expr_exact_quotient(a, count, divisor);
    return quotient ? quotient : expr_div(a, count, divisor);
}

static Shape resolve_target(Graph *g, const Shape *from, const Shape *target) {
    Arith *a = g->arith;
    const Expr *zero = expr_int(a, 0), *one = expr_int(a, 1), *minus_one = expr_int(a, -1),
               *open_count = zero;
    Shape known = *target, is_open = *target, shape = *target;
    for (int k = 0; k < target->rank; k++) {
        ensure(g, expr_le(a, minus_one, target->at[k]), "the target shape %S has a negative size", target);
        is_open.at[k] = expr_simplify(a, expr_eq(a, target->at[k], minus_one));
        known.at[k] = expr_simplify(a, expr_select(a, is_open.at[k], one, target->at[k]));
        open_count = expr_add(a, open_count, is_open.at[k]);
    }
    ensure(g, expr_le(a, open_count, one), "the target shape %S has more than one -1", target);
    const Expr *leftover = leftover_size(g, *from, known);
    for (int k = 0; k < target->rank; k++) {
        shape.at[k] =
            expr_simplify(a, expr_max(a, expr_select(a, is_open.at[k], leftover, known.at[k]), zero));
        // Sizes that each depend on which of them is open would only wear out the prover.
        if (open_count->count > 1 && !expr_is_constant(is_open.at[k]))
            shape.at[k] = graph_named_size(g, shape.at[k]);
    }
    return shape;
}

static void ensure_same_count(Graph *g, const Shape *from, const Shape *to, const Shape *target) {
    Arith *a = g->arith;
    const Expr *count = shape_count(g, from), *same = expr_eq(a, count, shape_count(g, to));
    if (proves(a, same)) return;
    // A product of sizes read at run time can wrap around to the count. Dividing by them cannot.
    const Expr *rest = count;
    for (int k = 0; k < to->rank; k++) rest = expr_div(a, rest, to->at[k]);
    const Expr *not_more = expr_or(a, expr_lt(a, expr_int(a, 0), rest), shape_is_empty(g, to));
    ensure(g, not_more, "cannot reshape %S to %S", from, target);
    ensure(g, same, "cannot reshape %S to %S", from, target);
}

// A run of axes of each shape, with as many elements in one as in the other.
typedef struct {
    int from_end, to_end;
} Run;

static Run shortest_run(Graph *g, const Shape *from, const Shape *to, Run last) {
    for (int j = last.from_end + 1; j <= from->rank; j++)
        for (int k = last.to_end + 1; k <= to->rank; k++)
            if (count_between(g, from, last.from_end, j) == count_between(g, to, last.to_end, k))
                return (Run){j, k};
    return (Run){from->rank, to->rank};
}

// Runs of axes are mapped one by one, so an axis that stays whole needs no division.
static Shape source_position(Graph *g, const Shape *from, const Shape *to, const Shape *position) {
    Shape source = {0};
    for (Run last = {0}, run; last.from_end < from->rank; last = run) {
        run = shortest_run(g, from, to, last);
        Shape from_sizes = shape_part(from, last.from_end, run.from_end);
        Shape to_sizes = shape_part(to, last.to_end, run.to_end);
        Shape at = shape_part(position, last.to_end, run.to_end);
        source = shape_join(g, source, unflatten(g, flatten(g, &at, &to_sizes), &from_sizes));
    }
    return source;
}

static AxisSet unit_axes(const Shape *shape) {
    AxisSet axes = 0;
    for (int k = 0; k < shape->rank; k++)
        if (expr_is(shape->at[k], 1)) axes |= one_axis(k);
    return axes;
}

static Shape without(Shape shape, AxisSet axes) {
    Shape rest = {0};
    for (int k = 0; k < shape.rank; k++)
        if (!(axes & one_axis(k))) rest.at[rest.rank++] = shape.at[k];
    return rest;
}

// The inverse of `without`, with `filler` at each of the axes.
static Shape with(Graph *g, Shape shape, AxisSet axes, int64_t filler) {
    Shape whole = {0};
    for (int k = 0, next = 0; next < shape.rank || axes >> k; k++)
        shape_append(g, &whole, axes & one_axis(k) ? expr_int(g->arith, filler) : shape.at[next++]);
    return whole;
}

Value *op_reshape(Graph *g, Value *x, Shape target) {
    Shape from = x->shape;
    for (int k = 0; k < from.rank; k++) from.at[k] = expr_simplify(g->arith, from.at[k]);
    Shape to = resolve_target(g, &from, &target);
    ensure_same_count(g, &from, &to, &target);
    if (shape_same(&from, &to)) return x;
    if (expr_is(shape_count(g, &from), 0) || expr_is(shape_count(g, &to), 0)) return op_zeros(g, x->type, to);

    Shape from_sizes = without(from, unit_axes(&from)), to_sizes = without(to, unit_axes(&to));
    Shape position = without(axes_of(g, to.rank), unit_axes(&to));
    Shape source = source_position(g, &from_sizes, &to_sizes, &position);
    return graph_compute(g, to, load(g, x, with(g, source, unit_axes(&from), 0)));
}

Value *op_flatten(Graph *g, Value *x, int from, int to) {
    Shape shape = shape_part(&x->shape, 0, from);
    shape_append(g, &shape, count_between(g, &x->shape, from, to));
    return op_reshape(g, x, shape_join(g, shape, shape_part(&x->shape, to, x->shape.rank)));
}

Value *op_squeeze(Graph *g, Value *x, AxisSet axes) {
    for (int k = 0; k < x->shape.rank; k++)
        if (axes & one_axis(k))
            ensure(g, expr_eq(g->arith, x->shape.at[k], expr_int(g->arith, 1)),
                   "axis %d of %S must have size 1 to be removed", k, &x->shape);
    Shape shape = without(x->shape, axes);
    return axes ? graph_compute(g, shape, load(g, x, with(g, axes_of(g, shape.rank), axes, 0))) : x;
}

Value *op_unsqueeze(Graph *g, Value *x, AxisSet axes) {
    Shape shape = with(g, x->shape, axes, 1);
    return axes ? graph_compute(g, shape, load(g, x, without(axes_of(g, shape.rank), axes))) : x;
}
