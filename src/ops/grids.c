// Sampling images on grids that data decides: given, affine or deformed ones.
#include "ops/resize.h"
#include "ops/window.h"

Value *op_grid_sample(Graph *g, Value *x, Value *grid, Filter filter, Outside outside, bool align_corners) {
    require_rank(g, "the input", x, 3, MAX_RANK / 2);
    int rank = x->shape.rank - 2;
    require_rank(g, "the grid", grid, rank + 2, rank + 2);
    Shape shape = shape_join(g, SHAPE(x->shape.at[0]), shape_part(&grid->shape, 1, rank + 1));
    ensure_shape(g, "the grid", grid, shape_join(g, shape, shape_filled(g, 1, rank)));
    grid = op_cast(g, op_widen(g, x)->type, grid);
    Value *places[MAX_RANK];
    for (int k = 0; k < rank; k++)
        places[k] = FORMULA(g, align_corners ? "(x + 1) / 2 * (n - 1)" : "((x + 1) * n - 1) / 2",
                            {"x", op_slice_at(g, grid, rank + 1, expr_int(g->arith, rank - 1 - k))},
                            {"n", op_size_as(g, grid->type, x->shape.at[2 + k])});
    return op_sample(g, x, places, filter, outside, align_corners);
}

// Positions along an axis of size n, as coordinates from -1 to 1.
static Value *normalized(Graph *g, Value *positions, const Expr *n, bool align_corners) {
    return FORMULA(g, align_corners ? "n == 1 ? -1 : 2 * x / (n - 1) - 1" : "(2 * x + 1) / n - 1",
                   {"x", positions}, {"n", op_size_as(g, positions->type, n)});
}

Value *op_affine_grid(Graph *g, Value *matrices, Shape space, bool align_corners) {
    Arith *a = g->arith;
    int rank = space.rank;
    require_rank(g, "the matrices", matrices, 3, 3);
    ensure_shape(g, "the matrices", matrices,
                 SHAPE(matrices->shape.at[0], expr_int(a, rank), expr_int(a, rank + 1)));
    ensure_sizes(g, &space);
    Value *wide = op_unsqueeze(g, op_widen(g, matrices), axis_range(1, rank + 1));
    Value *grid = op_slice_at(g, wide, rank + 2, expr_int(a, rank));
    for (int k = 0; k < rank; k++) {
        Value *at =
            normalized(g, op_cast(g, wide->type, op_iota(g, space.at[k])), space.at[k], align_corners);
        Value *column = op_slice_at(g, wide, rank + 2, expr_int(a, rank - 1 - k));
        grid = op_add(g, grid, op_mul(g, column, op_unsqueeze(g, at, axis_range(1, rank + 1 - k))));
    }
    return op_cast(g, matrices->type, grid);
}

Value *op_deformed_windows(Graph *g, Value *x, Value *offsets, const Expr *groups, const Window *window) {
    Arith *a = g->arith;
    int rank = window->kernel.rank;
    Shape counts = window_counts(g, window, x), space = shape_part(&x->shape, 2, x->shape.rank);
    const Expr *batch = x->shape.at[0], *taps = shape_count(g, &window->kernel), *axes = expr_int(a, rank);
    const Expr *planes = expr_mul(a, batch, groups),
               *channels = divide_evenly(g, "the channels", x->shape.at[1], groups);
    ensure_shape(g, "the offsets", offsets,
                 shape_join(g, SHAPE(batch, expr_mul(a, groups, expr_mul(a, taps, axes))), counts));
    offsets = op_reshape(g, op_widen(g, offsets), shape_join(g, SHAPE(planes, taps, axes), counts));

    // Sampling wants as many axes of points as of space, so the taps join the first.
    Shape points = shape_join(g, SHAPE(taps), counts), at = axes_of(g, rank + 1);
    Shape position =
        window_position(g, window, shape_part(&at, 1, at.rank), unflatten(g, at.at[0], &window->kernel));
    Value *places[MAX_RANK];
    for (int k = 0; k < rank; k++) {
        Value *regular =
            graph_compute(g, points, scalar_index(g, expr_sub(a, position.at[k], window->before.at[k])));
        Value *moved =
            op_add(g, op_cast(g, offsets->type, regular), op_slice_at(g, offsets, 2, expr_int(a, k)));
        places[k] = op_flatten(g, moved, 1, 3);
    }
    Value *y = op_sample(g, op_reshape(g, op_widen(g, x), shape_join(g, SHAPE(planes, channels), space)),
                         places, FILTER_LINEAR, OUTSIDE_ZERO, false);
    return op_reshape(g, y, shape_join(g, SHAPE(batch, groups, channels), points));
}
