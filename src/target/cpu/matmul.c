// Matmul and convolution. A task multiplies a block of rows by one panel of columns with the micro-kernel,
// and then runs the epilogue on those sums while they are in the cache.
//
// The left side is read where it lies, as runs of contiguous elements at one offset per row plus one per run.
// That covers a convolution's windows and rows that are gathered. The right side is packed into panels.
#include "ir/transform.h"
#include "kernels/kernels.h"
#include "target/cpu/panels.h"

enum { BLOCK_ROWS = 16 * TILE_ROWS };

// Fills the tables of offsets through which the micro-kernel reads the left side, and returns its buffer.
static Buffer *locate_left(Kernel *k, const Matmul *matmul, const Runs *runs, Range rows, Buffer *row_offsets,
                           Buffer *run_offsets) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Expr *zero = expr_int(a, 0);
    if (run_offsets) {
        const Expr *run =
            begin_loop(k, kernel_variable(k, "run"), zero, shape_count(g, &runs->between.extents));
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

static Panels pack(Kernel *k, const Matmul *matmul, Runs *runs) {
    Panels panels;
    if (is_narrow(matmul)) return pack_words(k, *matmul, runs);
    return pack_codes(k, matmul, runs, &panels) ? panels : pack_right(k, matmul);
}

void schedule_matmul(Kernel *k, Value *value, Matmul matmul) {
    Graph *g = k->g;
    Arith *a = g->arith;
    Runs runs = arrange_left(g, value, &matmul);
    Panels right = pack(k, &matmul, &runs);
    Split blocks = split_evenly(a, shape_count(g, &matmul.rows.extents), BLOCK_ROWS, TILE_ROWS);

    const Scalar *result = kernel_result(k, value);
    const Expr *zero = expr_int(a, 0), *run_count = shape_count(g, &runs.between.extents);
    Buffer *row_offsets = kernel_scratch(k, "row_offsets", TYPE_I64, expr_int(a, BLOCK_ROWS));
    Buffer *run_offsets =
        expr_is(run_count, 1) ? NULL : kernel_scratch(k, "run_offsets", TYPE_I64, run_count);
    Buffer *sums = kernel_scratch(k, "sums", matmul.sum->type, expr_scale(a, right.width, BLOCK_ROWS));

    PanelTask task = begin_panel_tasks(k, &matmul.batch, &blocks, &right);
    Buffer *left = locate_left(k, &matmul, &runs, task.rows, row_offsets, run_offsets);
    Buffer *panels = kernel_parameter(k, right.packed);
    const Expr *vectors =
        expr_ceil_div(a, expr_sub(a, task.columns.end, task.columns.first), expr_int(a, WIDEST_LANES));
    multiply_panel_call(
        k, &(PanelProduct){element(k, left, zero), row_offsets, task.rows, run_offsets, run_count,
                           shape_count(g, &runs.within.extents), element(k, panels, task.offset),
                           element(k, panels, task.next_offset), expr_scale(a, vectors, WIDEST_LANES),
                           element(k, sums, zero), right.width, right.width, right.codes});

    const Expr *row = begin_loop(k, kernel_variable(k, "row"), task.rows.first, task.rows.end);
    const Scalar *sum =
        element(k, sums, grid_offset(a, expr_sub(a, row, task.rows.first), right.width, task.lane));
    store_columns(k, &matmul, &task, scalar_at_offset(g, result, &matmul.rows, row),
                  scalar_at_offset(g, scalar_replace(g, value->body, matmul.sum, sum), &matmul.rows, row));
}
