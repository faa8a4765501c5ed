// Matmul and convolution, on the tensor cores. The left side is read where it lies, as runs of contiguous
// elements, and the right side is packed in the order that they take it.
#include "ir/transform.h"
#include "target/cuda/routines.h"
#include "target/cuda/tiles.h"

// As Tile in kernels/matmul.cuh. A matmul takes the first of which it has enough to keep the device busy.
typedef struct {
    const char *name;
    int high, wide, down, across, slices, ahead;
    int fewest_tiles, fewest_rows;
} Tile;

static const Tile TILES[] = {
    {"large", 8, 4, 2, 2, 1, 1, 200, 256},
    {"medium", 4, 4, 1, 1, 4, 2, 120, 17},
    {"small", 2, 2, 1, 1, 8, 2, 48, 9},
    {"strip", 1, 1, 1, 1, 8, 3, 0, 0},
};

// Both sides, ready for any tile.
typedef struct {
    Matmul matmul;
    Runs runs;
    Value *packed;
    bool aligned;
} Operands;

static Value *pack_right(Graph *g, const Matmul *matmul, const Runs *runs) {
    Arith *a = g->arith;
    const Expr *group = expr_variable(a, "$group"), *step = expr_variable(a, "$step");
    const Expr *member = expr_variable(a, "$member"), *lane = expr_variable(a, "$lane");
    const Expr *columns = axes_count(g, &matmul->columns), *length = axes_count(g, &runs->within);
    const Expr *width = expr_int(a, GROUP), *depth = expr_int(a, STEP_DEPTH);
    Axes axes = matmul->batch;
    axes_append(g, &axes, group, expr_ceil_div(a, columns, width));
    axes = axes_join(g, axes, &runs->between);
    axes_append(g, &axes, step, expr_ceil_div(a, length, depth));
    axes_append(g, &axes, member, width);
    axes_append(g, &axes, lane, depth);

    const Expr *column = grid_offset(a, group, width, member), *place = grid_offset(a, step, depth, lane);
    const Scalar *x = scalar_at_offset(g, scalar_at_offset(g, matmul->right, &matmul->columns, column),
                                       &runs->within, place);
    const Expr *inside = expr_and(a, expr_lt(a, column, columns), expr_lt(a, place, length));
    Value *packed =
        stored_along(g, scalar_select(g, scalar_condition(g, inside), x, scalar_of(g, x->type, 0)), &axes);
    return narrowed_if_exact(g, packed, TYPE_BF16);
}

// The right side, for a library. The file only has the packed copy of a weight.
static const Scalar *unpacked_right(Graph *g, const Operands *operands) {
    Arith *a = g->arith;
    const Matmul *matmul = &operands->matmul;
    const Runs *runs = &operands->runs;
    if (!reads_only_constants(g, matmul->right)) return matmul->right;
    const Expr *column = flatten(g, &matmul->columns.variables, &matmul->columns.extents);
    const Expr *place = flatten(g, &runs->within.variables, &runs->within.extents);
    const Expr *width = expr_int(a, GROUP), *depth = expr_int(a, STEP_DEPTH);
    Shape position = matmul->batch.variables;
    shape_append(g, &position, expr_div(a, column, width));
    for (int axis = 0; axis < runs->between.variables.rank; axis++)
        shape_append(g, &position, runs->between.variables.at[axis]);
    shape_append(g, &position, expr_div(a, place, depth));
    shape_append(g, &position, expr_mod(a, column, width));
    shape_append(g, &position, expr_mod(a, place, depth));
    return load(g, operands->packed, position);
}

static bool is_multiple_of_four(Graph *g, const Scalar *x) {
    Arith *a = g->arith;
    const Expr *index = scalar_expr(g, x);
    if (index) return proves(a, expr_eq(a, expr_mod(a, index, expr_int(a, 4)), expr_int(a, 0)));
    if (!scalar_is_call(x, FN_ADD) && !scalar_is_call(x, FN_MUL)) return false;
    return is_multiple_of_four(g, x->args[0]) + is_multiple_of_four(g, x->args[1]) > (x->function == FN_ADD);
}

static const Scalar *first_of_row(Graph *g, const Matmul *matmul) {
    return scalar_at_offset(g, matmul->left, &matmul->depth, expr_int(g->arith, 0));
}

static bool is_aligned(Graph *g, const Matmul *matmul, const Runs *runs) {
    return is_multiple_of_four(g, scalar_index(g, axes_count(g, &runs->within))) &&
           is_multiple_of_four(g, scalar_index(g, runs->offset)) &&
           is_multiple_of_four(g, kernel_flatten(kernel_new(g, NULL), first_of_row(g, matmul))->args[0]);
}

static void multiply_tile(Kernel *k, Value *value, const Operands *operands, const Grid *grid) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Matmul *matmul = &operands->matmul;
    const Runs *runs = &operands->runs;
    Flat row = {kernel_variable(k, "row"), &matmul->rows},
         column = {kernel_variable(k, "column"), &matmul->columns};
    const Expr *run = kernel_variable(k, "run"), *run_count = axes_count(g, &runs->between);
    const Scalar *result = kernel_result(k, value);
    Buffer *left = kernel_parameter(k, matmul->left->source);
    left->aligned = operands->aligned;

    begin_function(k, "row_offset", one_axis_of(row.variable, axes_count(g, &matmul->rows)), NULL);
    Argument row_offset = end_function(
        k, kernel_flatten(k, scalar_at_offset(g, first_of_row(g, matmul), row.axes, row.variable))->args[0]);
    begin_function(k, "run_offset", one_axis_of(run, run_count), NULL);
    Argument run_offset =
        end_function(k, scalar_at_offset(g, scalar_index(g, runs->offset), &runs->between, run));
    Argument finish = finishing_function(k, row, column, value->body);
    Argument put = storing_function(k, row, column, result);

    Shape first = operands->packed->shape;
    for (int axis = 0; axis < first.rank; axis++)
        first.at[axis] =
            axis < matmul->batch.variables.rank ? matmul->batch.variables.at[axis] : expr_int(a, 0);
    call(k, NULL, formatted(g, "multiply_tile<%s, %s>", k->family, operands->aligned ? "true" : "false"),
         grid->first_row, grid->rows, grid->first_column, grid->columns,
         address_argument(k, left, expr_int(a, 0)), row_offset, run_offset, number_argument(k, run_count),
         number_argument(k, axes_count(g, &runs->within)),
         address_argument(k, kernel_parameter(k, operands->packed),
                          flatten(g, &first, &operands->packed->shape)),
         finish, put);
}

void add_matmul(Plan *plan, const char *name, Value *value, Matmul matmul) {
    Graph *g = plan->g;
    Runs runs = arrange_left(g, value, &matmul);
    Operands operands = {matmul, runs, pack_right(g, &matmul, &runs), is_aligned(g, &matmul, &runs)};
    const Offer *offer = offer_product(plan, value, &matmul);
    const Expr *open = is_declined(g, offer);
    for (const Tile *tile = TILES; tile < TILES + COUNT_OF(TILES); tile++) {
        Kernel *k = device_kernel(g, formatted(g, "%s_%s", name, tile->name), NULL);
        k->threads = WARP * tile->down * tile->across * tile->slices;
        k->family = formatted(g, "Tile<%d, %d, %d, %d, %d, %d>", tile->high, tile->wide, tile->down,
                              tile->across, tile->slices, tile->ahead);
        Grid grid = tile_grid(k, &matmul.batch, &matmul.rows, GROUP * tile->high * tile->down,
                              &matmul.columns, GROUP * tile->wide * tile->across);
        if (!takes_sizes(k, &open, &grid, tile->fewest_tiles, tile->fewest_rows)) continue;
        begin_blocks(k, &grid.tasks);
        multiply_tile(k, value, &operands, &grid);
        plan_add(plan, k);
    }
    if (offer) add_routine(plan, offer, unpacked_right(g, &operands));
}
