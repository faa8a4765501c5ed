// Matmul, convolution and attention: hand-written tiles, which read and finish elements through generated
// functions.
#include "ir/transform.h"
#include "target/cuda/schedules.h"

// From the largest down. A matmul takes the first tile of which it has enough to keep the device busy.
static const struct {
    const char *name, *function;
    int rows, columns, fewest_tiles, fewest_rows;
} TILES[] = {
    {"large", "multiply_tile<128, 128, 8, 16>", 128, 128, 256, 256},
    {"medium", "multiply_tile<32, 64, 4, 32>", 32, 64, 72, 17},
    {"small", "multiply_tile<16, 16, 4, 128>", 16, 16, 96, 9},
    {"strip", "multiply_strip<4, 16>", 4, 16, 0, 2},
    {"row", "multiply_strip<1, 8>", 1, 8, 0, 0},
};

enum { BUSY_ATTENTION_TILES = 96 };

// One variable that runs over some axes.
typedef struct {
    const Expr *variable;
    const Axes *axes;
} Flat;

// Opens a function of two such variables, inside which their axes are defined.
static Buffer *begin_flat_function(Kernel *k, const char *name, Flat first, Flat second, bool has_operand) {
    Graph *g = k->g;
    Axes parameters = {{2, {first.variable, second.variable}},
                       {2, {shape_count(g, &first.axes->extents), shape_count(g, &second.axes->extents)}}};
    return begin_function(k, name, parameters, has_operand ? &(Type){TYPE_F32} : NULL);
}

static const Scalar *at_flat(Graph *g, const Scalar *x, Flat first, Flat second) {
    return scalar_at_offset(g, scalar_at_offset(g, x, first.axes, first.variable), second.axes,
                            second.variable);
}

static Argument reading_function(Kernel *k, const char *name, Flat first, Flat second, const Scalar *x) {
    begin_flat_function(k, name, first, second, false);
    return end_function(k, at_flat(k->g, x, first, second));
}

// Stores an element of the value, given that of its reduction.
static Argument finishing_function(Kernel *k, Flat first, Flat second, const Scalar *result,
                                   const Scalar *body) {
    Graph *g = k->g;
    const Scalar *sum =
        element(k, begin_flat_function(k, "finish", first, second, true), expr_int(g->arith, 0));
    store(k, at_flat(g, result, first, second),
          at_flat(g, scalar_replace(g, body, scalar_reduction(body), sum), first, second));
    return end_function(k, NULL);
}

// A grid of tiles over two extents, for each member of a batch.
typedef struct {
    Axes tasks;
    Argument first_row, rows, first_column, columns;
} Grid;

static Grid tile_grid(Kernel *k, const Axes *batch, const Axes *rows, int height, const Axes *columns,
                      int width) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Expr *down = kernel_variable(k, "down"), *across = kernel_variable(k, "across");
    const Expr *row_count = shape_count(g, &rows->extents), *column_count = shape_count(g, &columns->extents);
    Grid grid = {*batch, number_argument(k, expr_scale(a, down, height)), number_argument(k, row_count),
                 number_argument(k, expr_scale(a, across, width)), number_argument(k, column_count)};
    // Tiles that run together share their columns, so each weight comes from memory once.
    axes_append(g, &grid.tasks, across, expr_ceil_div(a, column_count, expr_int(a, width)));
    axes_append(g, &grid.tasks, down, expr_ceil_div(a, row_count, expr_int(a, height)));
    return grid;
}

// Gives the kernel the sizes that are `open` and that it `suits`, and returns whether there may be any.
static bool takes_sizes(Kernel *k, const Expr **open, const Expr *suits) {
    Arith *a = k->g->arith;
    k->condition = expr_simplify(a, expr_and(a, *open, suits));
    *open = expr_simplify(a, expr_and(a, *open, expr_not(a, suits)));
    return prove(a, k->condition) != REFUTED;
}

static const Expr *at_least(Graph *g, const Axes *axes, int count) {
    return expr_le(g->arith, expr_int(g->arith, count), shape_count(g, &axes->extents));
}

void add_matmul(Plan *plan, const char *name, Value *value, Matmul matmul) {
    Graph *g = plan->g;
    Arith *a = g->arith;
    arrange_left(g, value, &matmul);
    if (reads_only_constants(g, matmul.right)) {
        Axes axes = axes_join(g, axes_join(g, matmul.batch, &matmul.depth), &matmul.columns);
        matmul.right = load(g, stored_along(g, matmul.right, &axes), axes.variables);
    }
    const Expr *open = expr_int(a, 1);
    for (int size = 0; size < COUNT_OF(TILES); size++) {
        Kernel *k = device_kernel(g, formatted(g, "%s_%s", name, TILES[size].name), NULL);
        Grid grid =
            tile_grid(k, &matmul.batch, &matmul.rows, TILES[size].rows, &matmul.columns, TILES[size].columns);
        const Expr *suits = expr_and(a, at_least(g, &grid.tasks, TILES[size].fewest_tiles),
                                     at_least(g, &matmul.rows, TILES[size].fewest_rows));
        if (!takes_sizes(k, &open, size == COUNT_OF(TILES) - 1 ? expr_int(a, 1) : suits)) continue;

        begin_blocks(k, &grid.tasks);
        Flat row = {kernel_variable(k, "row"), &matmul.rows},
             column = {kernel_variable(k, "column"), &matmul.columns};
        Flat depth = {kernel_variable(k, "depth"), &matmul.depth};
        Argument left = reading_function(k, "left", row, depth, scalar_cast(g, TYPE_F32, matmul.left));
        Argument right = reading_function(k, "right", depth, column, scalar_cast(g, TYPE_F32, matmul.right));
        Argument finish = finishing_function(k, row, column, kernel_result(k, value), value->body);
        call(k, NULL, TILES[size].function, grid.first_row, grid.rows, grid.first_column, grid.columns,
             number_argument(k, shape_count(g, &matmul.depth.extents)), left, right, finish);
        plan_add(plan, k);
    }
}

// Runs one tile of queries and channels, unless it lies past the end of a ragged sequence.
static void attend_tile(Kernel *k, Value *value, Attention form, const Grid *grid, int queries,
                        int channels) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Scalar *result = enter_sequence(k, value, &form);
    const Expr *first = scalar_expr(g, grid->first_row.value), *count = shape_count(g, &form.queries.extents);
    if (form.row) begin_if(k, scalar_condition(g, expr_lt(a, first, count)));
    const Expr *height =
        expr_min(a, expr_sub(a, count, first), expr_int(a, (int64_t)queries * ATTENTION_GROUPS));
    const Expr *seen = let_seen_keys(k, &form, first, height);

    Axes keys = one_axis_of(g->reduction_axes[0], form.keys),
         steps = one_axis_of(g->reduction_axes[1], form.depth);
    Flat query = {kernel_variable(k, "query"), &form.queries}, key = {kernel_variable(k, "key"), &keys};
    Flat channel = {kernel_variable(k, "channel"), &form.channels},
         depth = {kernel_variable(k, "depth"), &steps};
    Argument query_at = reading_function(k, "query_at", query, depth, form.query);
    Argument key_at = reading_function(k, "key_at", key, depth, form.key);
    const Scalar *dot = element(k, begin_flat_function(k, "score", query, key, true), expr_int(a, 0));
    Argument score = end_function(k, at_flat(g, scalar_replace(g, form.score, form.dot, dot), query, key));
    Argument value_at = reading_function(k, "value_at", key, channel, form.value);
    Argument finish = finishing_function(k, query, channel, result, form.body);
    call(k, NULL, formatted(g, "attend_tile<%d, %d>", queries, channels), grid->first_row,
         number_argument(k, count), grid->first_column, grid->columns, number_argument(k, seen),
         number_argument(k, form.depth), number_argument(k, expr_int(a, form.attend->drops_nan)), query_at,
         key_at, score, value_at, finish);
}

void add_attention(Plan *plan, Value *value, const Attention *attention) {
    Graph *g = plan->g;
    Arith *a = g->arith;
    int channels =
        expr_bounds(a, shape_count(g, &attention->channels.extents)).high > 2L * ATTENTION_GROUPS ? 4 : 2;
    const Expr *open = expr_int(a, 1);
    for (int queries = 4; queries; queries /= 4) {
        Kernel *k = device_kernel(g, "attention", NULL);
        Grid grid = tile_grid(k, &attention->batch, &attention->queries, queries * ATTENTION_GROUPS,
                              &attention->channels, channels * ATTENTION_GROUPS);
        const Expr *suits = expr_and(a, at_least(g, &grid.tasks, BUSY_ATTENTION_TILES),
                                     at_least(g, &attention->queries, 2 * ATTENTION_GROUPS + 1));
        if (!takes_sizes(k, &open, queries == 1 ? expr_int(a, 1) : suits)) continue;

        begin_blocks(k, &grid.tasks);
        attend_tile(k, value, *attention, &grid, queries, channels);
        plan_add(plan, k);
    }
}
