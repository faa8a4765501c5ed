// Matmul and convolution. A task multiplies a block of rows by a panel of columns with the micro-kernel,
// and then runs the epilogue on those sums while they are in the cache. A crossed one takes several panels.
//
// The left side is read where it lies, as runs of contiguous elements at one offset per row plus one per run.
// That covers a convolution's windows and rows that are gathered. The right side is packed into panels: when
// compiling if it is constant, and otherwise by each task for itself, so that no panel moves between cores.
#include "ir/flow.h"
#include "ir/transform.h"
#include "kernels/kernels.h"
#include "loops/strides.h"
#include "target/cpu/crossing.h"

enum {
    BLOCK_ROWS = 16 * TILE_ROWS,
    // A task that copies its panel repays that with more rows, as long as each thread has a few tasks.
    FEWEST_ROWS_FOR_COPY = 8 * TILE_ROWS,
    MOST_ROWS_FOR_COPY = 64 * TILE_ROWS,
    TASKS_PER_THREAD = 4,
    ROWS_FETCHED_AHEAD = 24,
};

// Fills the tables of offsets through which the micro-kernel reads the left side, and returns its buffer.
static Buffer *locate_left(Kernel *k, const Matmul *matmul, const Runs *runs, Range rows, Buffer *row_offsets,
                           Buffer *run_offsets) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Expr *zero = expr_int(a, 0);
    if (run_offsets) {
        const Expr *run = begin_loop(k, kernel_variable(k, "run"), zero, axes_count(g, &runs->between));
        store(k, element(k, run_offsets, run),
              scalar_at_offset(g, scalar_index(g, runs->offset), &runs->between, run));
        end(k);
    }

    const Expr *row = begin_loop(k, kernel_variable(k, "row"), rows.first, rows.end);
    const Scalar *start = scalar_at_offset(g, matmul->left, &matmul->depth, zero);
    start = kernel_flatten(k, scalar_at_offset(g, start, &matmul->rows, row));
    store(k, element(k, row_offsets, expr_sub(a, row, rows.first)), start->args[0]);
    end(k);
    return kernel_parameter(k, matmul->left->source);
}

// The step in memory from one column of the right side to the next, or one place of its depth; or NULL.
static const Expr *right_stride(Kernel *k, const Matmul *matmul, const Axes *along) {
    Graph *g = k->g;
    Axes axes = axes_join(g, axes_join(g, matmul->batch, &matmul->columns), &matmul->depth);
    const Expr *place = kernel_variable(k, "place");
    axes_append(g, &axes, place, axes_count(g, along));
    FactScope scope = enter_ranges(g, axes.variables.at, &axes.extents);
    const Scalar *flat =
        kernel_flatten(kernel_new(g, NULL), scalar_at_offset(g, matmul->right, along, place));
    facts_leave(g->arith, scope);
    return flat->kind == SCALAR_LOAD ? scalar_stride(g, flat->args[0], place) : NULL;
}

static bool in_loop(const Region *region) {
    return region && (region->opener->op == OP_LOOP || in_loop(region->outer));
}

// In a loop, a right side that does not change is better packed once.
static bool tasks_copy_panels(Kernel *k, const Matmul *matmul) {
    const Expr *one = expr_int(k->g->arith, 1);
    if (is_narrow(matmul) || reads_only_constants(k->g, matmul->right) || in_loop(k->g->region)) return false;
    const Expr *stride = right_stride(k, matmul, &matmul->columns);
    return stride == one ||
           (stride && matmul->right->type == TYPE_F32 && right_stride(k, matmul, &matmul->depth) == one);
}

// Zeroes the lanes of a copied panel that lie past the last column.
static void pad_copy(Kernel *k, const PanelTask *task, const Expr *depth, const Expr *width,
                     const Scalar *target) {
    Arith *a = k->g->arith;
    const Expr *end_of_lanes = expr_add(a, task->columns.first, width);
    begin_if(k, scalar_condition(k->g, expr_lt(a, task->columns.end, end_of_lanes)));
    begin_loop(k, kernel_variable(k, "place"), expr_int(a, 0), depth);
    store_along(k, task->column, task->columns.end, end_of_lanes, target, scalar_of(k->g, target->type, 0));
    end(k);
    end(k);
}

// `stride` is from one column of the right side to the next.
static void copy_panel(Kernel *k, const Matmul *matmul, const Panels *panels, const PanelTask *task,
                       const Expr *stride, PanelProduct *product) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Expr *zero = expr_int(a, 0), *depth = axes_count(g, &matmul->depth),
               *place = kernel_variable(k, "place");
    Buffer *copy = kernel_scratch(k, "copy", matmul->right->type, panels->size);
    const Scalar *target = element(k, copy, grid_offset(a, place, panels->width, task->lane));
    const Scalar *first_column = scalar_at_offset(g, matmul->right, &matmul->columns, task->columns.first);
    product->panel = element(k, copy, zero);
    pad_copy(k, task, depth, product->width, target);
    if (expr_is(stride, 1)) {
        begin_loop(k, place, zero, depth);
        // The place must exist, since an index may be read there.
        const Expr *later = expr_min(a, expr_offset(a, place, ROWS_FETCHED_AHEAD), expr_offset(a, depth, -1));
        fetch(k, scalar_at_offset(g, first_column, &matmul->depth, later), panels->width);
        store_columns(k, matmul, task, target, scalar_at_offset(g, matmul->right, &matmul->depth, place));
        return end(k);
    }
    call(k, NULL, "transpose_block",
         (Argument){scalar_at_offset(g, first_column, &matmul->depth, zero), true},
         number_argument(k, stride), number_argument(k, expr_sub(a, task->columns.end, task->columns.first)),
         number_argument(k, depth), (Argument){product->panel, true}, number_argument(k, panels->width));
    product->upcoming = scalar_at_offset(g, scalar_at_offset(g, matmul->right, &matmul->depth, zero),
                                         &matmul->columns, expr_mod(a, task->columns.end, panels->columns));
}

static Split split_rows(Kernel *k, const Matmul *matmul, const Panels *panels) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Expr *rows = axes_count(g, &matmul->rows);
    if (panels->packed || expr_bounds(a, rows).high <= FEWEST_ROWS_FOR_COPY)
        return split_evenly(a, rows, BLOCK_ROWS, TILE_ROWS);
    const Expr *others = expr_mul(a, axes_count(g, &matmul->batch), panels->count);
    const Expr *wanted = expr_ceil_div(a, expr_scale(a, thread_count(g), TASKS_PER_THREAD),
                                       expr_max(a, others, expr_int(a, 1)));
    const Expr *parts =
        expr_max(a, expr_min(a, wanted, expr_ceil_div(a, rows, expr_int(a, FEWEST_ROWS_FOR_COPY))),
                 expr_ceil_div(a, rows, expr_int(a, MOST_ROWS_FOR_COPY)));
    return split_into_about(a, rows, name_count(k, "parts", parts, 1), MOST_ROWS_FOR_COPY, TILE_ROWS);
}

static Panels pack(Kernel *k, const Matmul *matmul, Runs *runs) {
    Panels panels;
    if (tasks_copy_panels(k, matmul)) return plan_panels(k->g, matmul);
    if (is_narrow(matmul)) return pack_words(k, *matmul, runs);
    return pack_codes(k, matmul, runs, &panels) ? panels : pack_right(k, matmul);
}

// Sets the product's panel, and the one to fetch meanwhile.
static void locate_panel(Kernel *k, const Matmul *matmul, const Panels *panels, const PanelTask *task,
                         const Expr *stride, PanelProduct *product) {
    Arith *a = k->g->arith;
    const Expr *columns = expr_sub(a, task->columns.end, task->columns.first);
    int64_t lanes = CACHE_LINE / TYPES[matmul->sum->type].bytes;
    product->width = expr_scale(a, expr_ceil_div(a, columns, expr_int(a, lanes)), lanes);
    if (!panels->packed) return copy_panel(k, matmul, panels, task, stride, product);
    product->panel = element(k, kernel_parameter(k, panels->packed), task->offset);
    product->upcoming = element(k, kernel_parameter(k, panels->packed), task->next_offset);
}

// They arrive during the product, so that the epilogue's stores need not wait.
static void fetch_results(Kernel *k, const Matmul *matmul, const PanelTask *task, const Scalar *result) {
    const Expr *row = begin_loop(k, kernel_variable(k, "row"), task->rows.first, task->rows.end);
    result = scalar_at_offset(k->g, result, &matmul->columns, task->columns.first);
    fetch(k, scalar_at_offset(k->g, result, &matmul->rows, row),
          expr_sub(k->g->arith, task->columns.end, task->columns.first));
    end(k);
}

void schedule_matmul(Kernel *k, Value *value, Matmul matmul) {
    Graph *g = k->g;
    Arith *a = g->arith;
    Runs runs = arrange_left(g, value, &matmul);
    Panels right = pack(k, &matmul, &runs);
    const Expr *stride = right.packed ? NULL : right_stride(k, &matmul, &matmul.columns);
    Tiling tiling = {matmul.batch, split_rows(k, &matmul, &right), right, expr_int(a, 1), right.count};
    bool may_cross = g->precision == PRECISION_CROSSED || is_convolution(g, &matmul);
    Crossing crossing =
        may_cross ? plan_crossing(g, tiling.blocks.total, &right, 1) : (Crossing){expr_int(a, 0)};
    if (crossing.table) cut_for_crossing(k, &crossing, &tiling);

    const Scalar *result = kernel_result(k, value);
    const Expr *zero = expr_int(a, 0), *run_count = axes_count(g, &runs.between);
    Buffer *row_offsets = kernel_scratch(k, "row_offsets", TYPE_I64, expr_int(a, tiling.blocks.most));
    Buffer *run_offsets =
        expr_is(run_count, 1) ? NULL : kernel_scratch(k, "run_offsets", TYPE_I64, run_count);
    Buffer *sums =
        kernel_scratch(k, "sums", matmul.sum->type, expr_scale(a, right.width, tiling.blocks.most));

    Range rows = begin_panel_tasks(k, &tiling);
    Buffer *left = locate_left(k, &matmul, &runs, rows, row_offsets, run_offsets);
    PanelProduct product = {element(k, left, zero),
                            row_offsets,
                            rows,
                            run_offsets,
                            run_count,
                            axes_count(g, &runs.within),
                            .sums = element(k, sums, zero),
                            right.width,
                            right.width,
                            right.codes};
    const Scalar *prepared = crossing.table ? prepare_own_rows(k, &crossing, &product) : NULL;

    PanelTask task = begin_panels(k, &tiling, rows);
    fetch_results(k, &matmul, &task, result);
    locate_panel(k, &matmul, &right, &task, stride, &product);
    multiply_either_way(k, &crossing, product, prepared, zero, task.columns.first);

    const Expr *row = begin_loop(k, kernel_variable(k, "row"), task.rows.first, task.rows.end);
    const Scalar *sum =
        element(k, sums, grid_offset(a, expr_sub(a, row, task.rows.first), right.width, task.lane));
    store_columns(k, &matmul, &task, scalar_at_offset(g, result, &matmul.rows, row),
                  scalar_at_offset(g, scalar_replace(g, value->body, matmul.sum, sum), &matmul.rows, row));
}
