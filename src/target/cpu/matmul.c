// Matmul and convolution. A task multiplies a block of rows by one panel of columns with the micro-kernel,
// and then runs the epilogue on those sums while they are in the cache.
//
// The left side is read where it lies, as runs of contiguous elements at one offset per row plus one per run.
// That covers a convolution's windows and rows that are gathered. The right side is packed into panels.
#include "ir/transform.h"
#include "kernels/kernels.h"
#include "loops/strides.h"
#include "passes/layout.h"
#include "passes/passes.h"
#include "target/cpu/schedules.h"

enum { BLOCK_ROWS = 16 * TILE_ROWS, LONG_RUN = 16 };

int64_t panel_width(const Expr *columns) {
    if (!expr_is_constant(columns) || columns->constant < 1) return PANEL_WIDTH;
    int64_t panels = (columns->constant + PANEL_WIDTH - 1) / PANEL_WIDTH, step = panels * WIDEST_LANES;
    return (columns->constant + step - 1) / step * WIDEST_LANES;
}

// The depth axes in the order of the left side's memory: those that pick a run, and those inside one.
typedef struct {
    Axes between, within;
    const Expr *offset; // of a run
} Runs;

static bool is_size(Graph *g, const Expr *x) {
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (expr_mentions(x, g->axes[axis]) || expr_mentions(x, g->reduction_axes[axis])) return false;
    return true;
}

// Returns whether the left side can be read in place.
static bool find_runs(Graph *g, const Value *value, const Matmul *matmul, Runs *runs) {
    Arith *a = g->arith;
    if (matmul->left->kind != SCALAR_LOAD) return false;
    const Axes *depth = &matmul->depth;
    FactScope scope = enter_ranges(g, g->axes, &value->shape);
    enter_ranges(g, depth->variables.at, &depth->extents);
    const Scalar *offset = kernel_flatten(kernel_new(g, NULL), matmul->left)->args[0];
    facts_leave(a, scope);

    const Expr *strides[MAX_RANK];
    for (int axis = 0; axis < depth->variables.rank; axis++) {
        strides[axis] = scalar_stride(g, offset, depth->variables.at[axis]);
        if (!strides[axis] || !is_size(g, strides[axis])) return false;
    }
    *runs = (Runs){.offset = expr_int(a, 0)};
    for (int axis = 0; axis < depth->variables.rank; axis++) {
        if (strides[axis] != shape_count(g, &runs->within.extents)) continue;
        Axes next = {{1, {depth->variables.at[axis]}}, {1, {depth->extents.at[axis]}}};
        runs->within = axes_join(g, next, &runs->within);
        strides[axis] = NULL;
        axis = -1;
    }
    for (int axis = 0; axis < depth->variables.rank; axis++) {
        if (!strides[axis]) continue;
        axes_append(g, &runs->between, depth->variables.at[axis], depth->extents.at[axis]);
        runs->offset = expr_add(a, runs->offset, expr_mul(a, strides[axis], depth->variables.at[axis]));
    }
    return runs->within.variables.rank > 0;
}

// A value with the elements of x along `axes`.
static Value *stored_along(Graph *g, const Scalar *x, const Axes *axes) {
    Shape position = axes_of(g, axes->variables.rank);
    x = scalar_substitute(g, x, axes->variables.at, &position);
    return folded(g, graph_build(g, (Value){OP_COMPUTE, x->type, axes->extents, .body = x, .stored = true}));
}

// Gives the matmul a left side with long runs: its own, a reordered copy of its tensor, or failing that a
// table.
static Runs arrange_left(Graph *g, const Value *value, Matmul *matmul) {
    Runs runs;
    bool found = find_runs(g, value, matmul, &runs);
    if (found && expr_bounds(g->arith, shape_count(g, &runs.within.extents)).high >= LONG_RUN) return runs;
    if (matmul->left->kind == SCALAR_LOAD) {
        Order order = left_operand_order(matmul);
        matmul->left = load_permuted(g, matmul->left, &order);
        if (find_runs(g, value, matmul, &runs)) return runs;
    }
    Axes axes = axes_join(g, axes_join(g, matmul->batch, &matmul->rows), &matmul->depth);
    matmul->left = load(g, stored_along(g, matmul->left, &axes), axes.variables);
    return (Runs){.within = matmul->depth, .offset = expr_int(g->arith, 0)};
}

// packed[batch..., panel, depth..., lane], with zeros past the last column.
static Value *pack_right(Kernel *k, const Matmul *matmul, const Axes *depth, const Expr *panels,
                         int64_t width) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Expr *panel = kernel_variable(k, "panel"), *lane = kernel_variable(k, "lane");
    const Expr *column = expr_add(a, expr_scale(a, panel, width), lane);
    Axes axes = matmul->batch;
    axes_append(g, &axes, panel, panels);
    axes = axes_join(g, axes, depth);
    axes_append(g, &axes, lane, expr_int(a, width));
    const Scalar *inside = scalar_condition(g, expr_lt(a, column, shape_count(g, &matmul->columns.extents)));
    return stored_along(g,
                        scalar_select(g, inside, scalar_at_offset(g, matmul->right, &matmul->columns, column),
                                      scalar_of(g, TYPE_F32, 0)),
                        &axes);
}

// Fills the tables of offsets through which the micro-kernel reads the left side, and returns its buffer.
static Buffer *locate_left(Kernel *k, const Matmul *matmul, const Runs *runs, Range rows, Buffer *row_offsets,
                           Buffer *run_offsets) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Expr *zero = expr_int(a, 0);
    const Expr *run = begin_loop(k, kernel_variable(k, "run"), zero, shape_count(g, &runs->between.extents));
    store(k, element(k, run_offsets, run),
          scalar_at_offset(g, scalar_index(g, runs->offset), &runs->between, run));
    end(k);

    const Expr *row = begin_loop(k, kernel_variable(k, "row"), rows.first, rows.end);
    const Scalar *start = scalar_at_offset(g, matmul->left, &matmul->depth, zero);
    start = kernel_flatten(k, scalar_at_offset(g, start, &matmul->rows, row));
    store(k, element(k, row_offsets, expr_sub(a, row, rows.first)), start->args[0]);
    end(k);
    return kernel_parameter(k, matmul->left->source);
}

void schedule_matmul(Kernel *k, Value *value, Matmul matmul) {
    Graph *g = k->g;
    Arith *a = g->arith;
    Runs runs = arrange_left(g, value, &matmul);
    Axes depth = axes_join(g, runs.between, &runs.within);
    const Expr *zero = expr_int(a, 0), *columns = shape_count(g, &matmul.columns.extents);
    const Expr *run_count = shape_count(g, &runs.between.extents),
               *run_length = shape_count(g, &runs.within.extents);
    const Expr *width = expr_int(a, panel_width(columns)), *panels = expr_ceil_div(a, columns, width);
    const Expr *panel_size = expr_mul(a, expr_mul(a, run_count, run_length), width);
    Value *packed = pack_right(k, &matmul, &depth, panels, width->constant);
    Split blocks = split_evenly(a, shape_count(g, &matmul.rows.extents), BLOCK_ROWS, TILE_ROWS);

    const Scalar *result = kernel_result(k, value);
    Buffer *row_offsets = kernel_scratch(k, "row_offsets", TYPE_I64, expr_int(a, BLOCK_ROWS));
    Buffer *run_offsets = kernel_scratch(k, "run_offsets", TYPE_I64, run_count);
    Buffer *sums = kernel_scratch(k, "sums", TYPE_F32, expr_scale(a, width, BLOCK_ROWS));

    // Panels vary fastest, so a thread's rows stay in its cache, and few rows are shared out by their
    // columns.
    const Expr *block = kernel_variable(k, "block"), *panel = kernel_variable(k, "panel");
    Axes tasks = matmul.batch;
    axes_append(g, &tasks, block, blocks.count);
    axes_append(g, &tasks, panel, panels);
    let_axes(k, &tasks, begin_tasks(k, shape_count(g, &tasks.extents), expr_mul(a, panel_size, blocks.size)));
    Range rows = let_part(k, "row", &blocks, block);
    Buffer *left = locate_left(k, &matmul, &runs, rows, row_offsets, run_offsets),
           *right = kernel_parameter(k, packed);

    const Expr *first_panel = expr_mul(a, flatten(g, &matmul.batch.variables, &matmul.batch.extents), panels);
    const Expr *next = expr_offset(a, panel, 1);
    next = expr_select(
        a, expr_and(a, expr_eq(a, next, panels), expr_lt(a, expr_offset(a, block, 1), blocks.count)), zero,
        next);
    call(k, NULL, "multiply_panel", address_argument(k, left, zero), address_argument(k, row_offsets, zero),
         number_argument(k, expr_sub(a, rows.end, rows.first)), address_argument(k, run_offsets, zero),
         number_argument(k, run_count), number_argument(k, run_length),
         address_argument(k, right, expr_mul(a, expr_add(a, first_panel, panel), panel_size)),
         number_argument(k, width),
         address_argument(k, right, expr_mul(a, expr_add(a, first_panel, next), panel_size)),
         address_argument(k, sums, zero), number_argument(k, width));

    const Expr *row = begin_loop(k, kernel_variable(k, "row"), rows.first, rows.end);
    const Expr *column = kernel_variable(k, "column"), *first_column = expr_mul(a, panel, width);
    const Expr *in_tile =
        expr_add(a, expr_mul(a, expr_sub(a, row, rows.first), width), expr_sub(a, column, first_column));
    const Scalar *scalars[] = {result, scalar_replace(g, value->body, matmul.sum, element(k, sums, in_tile))};
    for (int at = 0; at < COUNT_OF(scalars); at++)
        scalars[at] =
            scalar_at_offset(g, scalar_at_offset(g, scalars[at], &matmul.rows, row), &matmul.columns, column);
    store_along(k, column, first_column, expr_min(a, expr_add(a, first_column, width), columns), scalars[0],
                scalars[1]);
}
