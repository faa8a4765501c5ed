// The elements of each window written out, and such windows added back into an image.
#include "ops/window.h"

Value *op_to_columns(Graph *g, Value *x, const Window *window) {
    Shape counts = window_counts(g, window, x),
          front = shape_join(g, shape_part(&x->shape, 0, 2), window->kernel);
    Shape shape = shape_join(g, front, counts), at = axes_of(g, shape.rank);
    Shape tap =
        window_position(g, window, shape_part(&at, front.rank, at.rank), shape_part(&at, 2, front.rank));
    Value *padded = window_pad(g, window, x, scalar_of(g, x->type, 0));
    Value *y = graph_compute(g, shape, load(g, padded, shape_join(g, axes_of(g, 2), tap)));
    return op_flatten(g, op_flatten(g, y, front.rank, shape.rank), 1, front.rank);
}

Value *op_overlap_add(Graph *g, Value *windows, const Window *window, Shape space) {
    Arith *a = g->arith;
    int rank = space.rank;
    ensure_sizes(g, &space);
    Shape source = SHAPE(g->axes[0]), taps = reduction_axes_of(g, rank);
    const Expr *reaches = expr_int(a, 1);
    for (int k = 0; k < rank; k++) {
        const Expr *start = expr_sub(a, expr_add(a, g->axes[1 + k], window->before.at[k]),
                                     expr_mul(a, taps.at[k], window->dilations.at[k]));
        const Expr *which = expr_div(a, start, window->strides.at[k]);
        reaches = expr_and(a, reaches, expr_eq(a, expr_mod(a, start, window->strides.at[k]), expr_int(a, 0)));
        reaches = expr_and(a, reaches, expr_in_range(a, which, windows->shape.at[1 + k]));
        shape_append(g, &source, which);
    }
    Value *wide = op_widen(g, windows);
    const Scalar *term = load(g, wide, shape_join(g, shape_join(g, source, taps), SHAPE(g->axes[1 + rank])));
    term = scalar_select(g, scalar_condition(g, reaches), term, scalar_of(g, wide->type, 0));
    Shape shape = shape_join(g, shape_join(g, SHAPE(windows->shape.at[0]), space),
                             SHAPE(windows->shape.at[1 + 2 * rank]));
    Value *sums = graph_compute(g, shape, scalar_reduce(g, FN_ADD, window->kernel, term));
    return op_cast(g, windows->type, op_move_axis(g, sums, 1 + rank, 1));
}

Value *op_from_columns(Graph *g, Value *columns, Shape shape, const Window *window) {
    Shape counts = window_counts(g, window, op_zeros(g, columns->type, shape));
    Shape rows = shape_join(g, SHAPE(shape.at[1]), window->kernel);
    ensure_shape(g, "the columns", columns,
                 SHAPE(shape.at[0], shape_count(g, &rows), shape_count(g, &counts)));
    Value *windows = op_reshape(g, op_move_axis(g, columns, 2, 1),
                                shape_join(g, shape_join(g, SHAPE(shape.at[0]), counts), rows));
    windows = op_move_axis(g, windows, 1 + counts.rank, windows->shape.rank - 1);
    return op_overlap_add(g, windows, window, shape_part(&shape, 2, shape.rank));
}
