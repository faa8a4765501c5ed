// Maps that would read across memory if they ran along their result: transposes, and reductions down columns.
#include <math.h>

#include "ir/transform.h"
#include "kernels/kernels.h"
#include "loops/strides.h"
#include "target/cpu/schedules.h"

enum {
    TILE_HEIGHT = 64,
    TILE_ELEMENTS = 1 << 13,
    SHORTEST_SIDE = 8,
    ROWS_AT_ONCE = 4,
    FEWEST_ROWS = 64, // fewer stay in the cache from one vector of columns to the next
    BLOCK_ROWS = 1 << 10,
};

// How many loads in x move by one element with `along`, and jump with `across`.
static int loads_along(Graph *g, const Scalar *x, const Expr *along, const Expr *across) {
    Scalars parts = scalar_parts(g, x);
    int count = 0;
    each (part, parts)
        count += scalar_mentions(*part, across) && is_contiguous(g, *part, along) &&
                 !is_contiguous(g, *part, across);
    return count;
}

static bool reads_better_along(Graph *g, const Scalar *x, const Expr *one, const Expr *other) {
    return loads_along(g, x, one, other) > loads_along(g, x, other, one);
}

static Axes without_axis(Graph *g, const Axes *axes, int dropped) {
    Axes rest = {0};
    for (int axis = 0; axis < axes->variables.rank; axis++)
        if (axis != dropped) axes_append(g, &rest, axes->variables.at[axis], axes->extents.at[axis]);
    return rest;
}

static bool lies_in_rows(Graph *g, const Scalar *x, const Expr *row, const Expr *column) {
    return is_contiguous(g, x, column) && scalar_stride(g, x->args[0], row);
}

// A task transposes a tile into its place. Unless that is in memory, it first computes it along the loads.
static void transpose_tiles(Kernel *k, const Axes *axes, int read, const Scalar *place, const Scalar *value) {
    Graph *g = k->g;
    Arith *a = g->arith;
    int last = axes->variables.rank - 1;
    const Expr *row = axes->variables.at[last], *column = axes->variables.at[read];
    bool few_rows = expr_bounds(a, axes->extents.at[last]).high <= WIDEST_LANES;
    int64_t height = few_rows ? WIDEST_LANES : TILE_HEIGHT, width = TILE_ELEMENTS / height;
    Split down = split_evenly(a, axes->extents.at[last], height, WIDEST_LANES),
          along = split_evenly(a, axes->extents.at[read], width, WIDEST_LANES);

    const Expr *row_part = kernel_variable(k, "row_part"), *column_part = kernel_variable(k, "column_part");
    Axes tasks = without_axis(g, axes, last);
    tasks.variables.at[read] = column_part, tasks.extents.at[read] = along.count;
    axes_append(g, &tasks, row_part, down.count);
    const Expr *work = expr_mul(a, expr_mul(a, down.size, along.size), scalar_work(g, value));
    let_axes(k, &tasks, begin_tasks(k, axes_count(g, &tasks), work));
    Range rows = let_part(k, "row", &down, row_part), columns = let_part(k, "column", &along, column_part);

    const Scalar *source = value;
    if (!lies_in_rows(g, value, row, column)) {
        const Expr *offset = grid_offset(a, expr_sub(a, row, rows.first), expr_int(a, width),
                                         expr_sub(a, column, columns.first));
        source = element(k, kernel_scratch(k, "tile", TYPE_F32, expr_int(a, height * width)), offset);
        begin_loop(k, row, rows.first, rows.end);
        store_along(k, column, columns.first, columns.end, source, value);
        end(k);
    }
    const Expr *both[] = {row, column};
    Shape corner = {2, {rows.first, columns.first}};
    call(k, NULL, "transpose_block", (Argument){scalar_substitute(g, source, both, &corner), true},
         number_argument(k, scalar_stride(g, source->args[0], row)),
         number_argument(k, expr_sub(a, rows.end, rows.first)),
         number_argument(k, expr_sub(a, columns.end, columns.first)),
         (Argument){scalar_substitute(g, place, both, &corner), true},
         number_argument(k, scalar_stride(g, place->args[0], column)));
}

static const Scalar *with_rows(Graph *g, const Scalar *reduction, const Scalar *total, const Expr *first,
                               int count) {
    for (int row = 0; row < count; row++) {
        Shape at = {1, {expr_offset(g->arith, first, row)}};
        total = scalar_binary(g, reduction->function, total,
                              scalar_substitute(g, reduction->args[0], bound_axes(g, reduction), &at));
    }
    return total;
}

// Takes a block's part into the total, and starts the next part: for an f32 sum, at what the total lost to
// rounding.
static void take_part(Kernel *k, const Scalar *reduction, const Expr *column, Range own, const Scalar *total,
                      const Scalar *part, const Scalar *identity) {
    Graph *g = k->g;
    const Scalar *next = scalar_binary(g, reduction->function, total, part);
    if (reduction->function != FN_ADD || reduction->type != TYPE_F32) {
        store_along(k, column, own.first, own.end, total, next);
        return store_along(k, column, own.first, own.end, part, identity);
    }
    const Scalar *lost = scalar_binary(g, FN_SUB, part, scalar_binary(g, FN_SUB, next, total));
    const Scalar *finite =
        scalar_binary(g, FN_LT, scalar_unary(g, FN_ABS, lost), scalar_of(g, TYPE_F32, INFINITY));
    begin_vector_loop(k, column, own.first, own.end);
    store_all(k, 2, (const Scalar *[]){total, part},
              (const Scalar *[]){next, scalar_select(g, finite, lost, identity)});
    end(k);
}

// A task keeps a strip of totals, and takes the rows into it in order. Each block of rows has totals of its
// own, as a long sum would otherwise lose its small terms.
static void reduce_strips(Kernel *k, const Axes *axes, const Scalar *place, const Scalar *value) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Scalar *reduction = scalar_reduction(value);
    int last = axes->variables.rank - 1;
    const Expr *column = axes->variables.at[last], *length = reduction->extents->at[0];
    Split strips = split_into_strips(g, axes->extents.at[last], reduction->type, LINE_PAIR);
    Buffer *totals = kernel_scratch(k, "totals", reduction->type, strips.size);
    Buffer *parts = kernel_scratch(k, "parts", reduction->type, strips.size);

    const Expr *strip = kernel_variable(k, "strip"), *block_rows = expr_int(a, BLOCK_ROWS);
    Axes tasks = without_axis(g, axes, last);
    axes_append(g, &tasks, strip, strips.count);
    let_axes(k, &tasks,
             begin_tasks(k, axes_count(g, &tasks), expr_mul(a, strips.size, scalar_work(g, value))));
    Range own = let_part(k, "column", &strips, strip);
    const Scalar *total = element(k, totals, expr_sub(a, column, own.first)),
                 *part = element(k, parts, expr_sub(a, column, own.first));
    const Scalar *identity =
        scalar_constant(g, reduction->type, function_identity(reduction->function, reduction->type));

    store_along(k, column, own.first, own.end, total, identity);
    store_along(k, column, own.first, own.end, part, identity);
    const Expr *block =
        begin_loop(k, kernel_variable(k, "block"), expr_int(a, 0), expr_ceil_div(a, length, block_rows));
    const Expr *first = expr_mul(a, block, block_rows);
    const Expr *rows = expr_min(a, block_rows, expr_sub(a, length, first)),
               *step = kernel_variable(k, "step");
    const Expr *whole = expr_div(a, rows, expr_int(a, ROWS_AT_ONCE));
    begin_loop(k, step, expr_int(a, 0), whole);
    store_along(
        k, column, own.first, own.end, part,
        with_rows(g, reduction, part, grid_offset(a, step, expr_int(a, ROWS_AT_ONCE), first), ROWS_AT_ONCE));
    end(k);
    begin_loop(k, step, expr_scale(a, whole, ROWS_AT_ONCE), rows);
    store_along(k, column, own.first, own.end, part,
                with_rows(g, reduction, part, expr_add(a, first, step), 1));
    end(k);
    take_part(k, reduction, column, own, total, part, identity);
    end(k);
    store_along(k, column, own.first, own.end, place, scalar_replace(g, value, reduction, total));
}

static bool runs_down_columns(Graph *g, const Scalar *value, const Expr *column, const Expr *columns) {
    const Scalar *reduction = unguarded_reduction_in(g, value);
    return reduction && reduction->kind == SCALAR_REDUCE && reduction->extents->rank == 1 &&
           expr_bounds(g->arith, reduction->extents->at[0]).high >= FEWEST_ROWS &&
           expr_bounds(g->arith, columns).high > 2L * WIDEST_LANES &&
           reads_better_along(g, reduction->args[0], column, bound_axes(g, reduction)[0]);
}

bool schedule_across(Kernel *k, const Axes *axes, const Scalar *place, const Scalar *value) {
    Graph *g = k->g;
    int last = axes->variables.rank - 1;
    const Expr *column = axes->variables.at[last];
    if (value->reduces) {
        bool suits = runs_down_columns(g, value, column, axes->extents.at[last]);
        if (suits) reduce_strips(k, axes, place, value);
        return suits;
    }
    if (value->type != TYPE_F32 || !is_contiguous(g, place, column)) return false;
    for (int read = last - 1; read >= 0; read--) {
        if (expr_bounds(g->arith, axes->extents.at[read]).high < SHORTEST_SIDE ||
            !scalar_stride(g, place->args[0], axes->variables.at[read]) ||
            !reads_better_along(g, value, axes->variables.at[read], column))
            continue;
        transpose_tiles(k, axes, read, place, value);
        return true;
    }
    return false;
}
