#include "target/cuda/tiles.h"

#include "ir/transform.h"

const Scalar *at_flat(Graph *g, const Scalar *x, Flat first, Flat second) {
    return scalar_at_offset(g, scalar_at_offset(g, x, first.axes, first.variable), second.axes,
                            second.variable);
}

const Scalar *begin_flat_function(Kernel *k, const char *name, Flat first, Flat second, const Type *operand) {
    Graph *g = k->g;
    Axes parameters = {{2, {first.variable, second.variable}},
                       {2, {axes_count(g, first.axes), axes_count(g, second.axes)}}};
    Buffer *given = begin_function(k, name, parameters, operand);
    return given ? element(k, given, expr_int(g->arith, 0)) : NULL;
}

Argument finishing_function(Kernel *k, Flat first, Flat second, const Scalar *body) {
    const Scalar *sum = begin_flat_function(k, "finish", first, second, &(Type){TYPE_F32});
    return end_function(
        k, at_flat(k->g, scalar_replace(k->g, body, scalar_reduction(body), sum), first, second));
}

Argument storing_function(Kernel *k, Flat first, Flat second, const Scalar *place) {
    const Scalar *result = begin_flat_function(k, "put", first, second, &place->type);
    store(k, at_flat(k->g, place, first, second), result);
    return end_function(k, NULL);
}

Grid tile_grid(Kernel *k, const Axes *batch, const Axes *rows, int height, const Axes *columns, int width) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Expr *down = kernel_variable(k, "down"), *across = kernel_variable(k, "across");
    const Expr *row_count = axes_count(g, rows), *column_count = axes_count(g, columns);
    Grid grid = {*batch, number_argument(k, expr_scale(a, down, height)), number_argument(k, row_count),
                 number_argument(k, expr_scale(a, across, width)), number_argument(k, column_count)};
    // Tiles that run together share their columns, so each weight comes from memory once.
    axes_append(g, &grid.tasks, across, expr_ceil_div(a, column_count, expr_int(a, width)));
    axes_append(g, &grid.tasks, down, expr_ceil_div(a, row_count, expr_int(a, height)));
    return grid;
}

bool takes_sizes(Kernel *k, const Expr **open, const Grid *grid, int fewest_tiles, int fewest_rows) {
    Arith *a = k->g->arith;
    const Expr *suits = expr_and(a, expr_le(a, expr_int(a, fewest_tiles), axes_count(k->g, &grid->tasks)),
                                 expr_le(a, expr_int(a, fewest_rows), scalar_expr(k->g, grid->rows.value)));
    k->condition = expr_simplify(a, fewest_tiles || fewest_rows ? expr_and(a, *open, suits) : *open);
    *open = expr_simplify(a, expr_and(a, *open, expr_not(a, suits)));
    return prove(a, k->condition) != REFUTED;
}
