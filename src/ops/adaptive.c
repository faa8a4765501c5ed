// Pools to a given size. Window i of m, along an axis of n, covers floor(i * n / m) to ceil((i + 1) * n / m).
#include "ops/window.h"

typedef struct {
    Shape result, extents;
    Shape position;     // of element (r0, r1, ...) of the window, in the input
    const Expr *inside; // whether this window has that element: some are shorter than `extents`
    const Expr *count;  // of its elements
} Windows;

static Windows windows_of(Graph *g, const Value *x, Shape sizes) {
    Arith *a = g->arith;
    require_rank(g, "the input", x, sizes.rank, MAX_RANK);
    ensure_sizes(g, &sizes);
    Windows w = {x->shape, sizes, axes_of(g, x->shape.rank), expr_int(a, 1), expr_int(a, 1)};
    for (int k = 0, axis = x->shape.rank - sizes.rank; k < sizes.rank; k++, axis++) {
        const Expr *n = x->shape.at[axis], *m = w.result.at[axis] = sizes.at[k], *i = g->axes[axis];
        ensure(g, expr_lt(a, expr_int(a, 0), n), "axis %d of %S has no elements to pool", axis, &x->shape);
        const Expr *even = expr_exact_quotient(a, n, m),
                   *start = even ? expr_mul(a, i, even) : expr_div(a, expr_mul(a, i, n), m);
        const Expr *length =
            even ? even : expr_sub(a, expr_ceil_div(a, expr_mul(a, expr_offset(a, i, 1), n), m), start);
        w.extents.at[k] = even ? even : expr_offset(a, expr_div(a, n, m), 2);
        w.position.at[axis] = expr_add(a, start, g->reduction_axes[k]);
        w.inside = expr_and(a, w.inside, expr_lt(a, g->reduction_axes[k], length));
        w.count = expr_mul(a, w.count, length);
    }
    return w;
}

static Value *reduce_windows(Graph *g, const Windows *w, Function combine, const Scalar *element) {
    const Scalar *neutral = scalar_constant(g, element->type, function_identity(combine, element->type));
    element = scalar_select(g, scalar_condition(g, w->inside), element, neutral);
    return graph_compute(g, w->result, scalar_reduce(g, combine, w->extents, element));
}

Value *op_adaptive_pool(Graph *g, Function combine, Value *x, Shape sizes) {
    Windows w = windows_of(g, x, sizes);
    return op_cast(g, x->type, reduce_windows(g, &w, combine, load(g, op_widen(g, x), w.position)));
}

Value *op_adaptive_average_pool(Graph *g, Value *x, Shape sizes) {
    Windows w = windows_of(g, x, sizes);
    Value *sums = op_adaptive_pool(g, FN_ADD, op_widen(g, x), sizes);
    Value *counts = graph_compute(g, w.result, scalar_index(g, w.count));
    return op_cast(g, x->type, op_div(g, sums, op_cast(g, sums->type, counts)));
}

Value *op_adaptive_arg_max_pool(Graph *g, Value *x, Shape sizes) {
    Windows w = windows_of(g, x, sizes);
    int rank = x->shape.rank;
    Shape at = shape_part(&w.position, rank - sizes.rank, rank),
          space = shape_part(&x->shape, rank - sizes.rank, rank);
    const Scalar *best = load(g, op_adaptive_pool(g, FN_MAX, x, sizes), axes_of(g, rank));
    const Scalar *never = scalar_constant(g, TYPE_I64, number_highest(TYPE_I64));
    return reduce_windows(g, &w, FN_MIN,
                          scalar_select(g, is_extreme(g, load(g, x, w.position), best),
                                        scalar_index(g, flatten(g, &at, &space)), never));
}
