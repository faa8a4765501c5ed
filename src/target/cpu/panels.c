#include "target/cpu/panels.h"

#include "ir/transform.h"
#include "kernels/kernels.h"

int64_t panel_width(const Expr *columns) {
    if (!expr_is_constant(columns) || columns->constant < 1) return PANEL_WIDTH;
    int64_t panels = (columns->constant + PANEL_WIDTH - 1) / PANEL_WIDTH, step = panels * WIDEST_LANES;
    return (columns->constant + step - 1) / step * WIDEST_LANES;
}

Panels pack_right(Kernel *k, const Matmul *matmul) {
    Graph *g = k->g;
    Arith *a = g->arith;
    Panels panels = {.columns = shape_count(g, &matmul->columns.extents)};
    panels.width = expr_int(a, panel_width(panels.columns));
    panels.count = expr_ceil_div(a, panels.columns, panels.width);
    panels.size = expr_mul(a, shape_count(g, &matmul->depth.extents), panels.width);

    const Expr *panel = kernel_variable(k, "panel"), *lane = kernel_variable(k, "lane");
    const Expr *column = grid_offset(a, panel, panels.width, lane);
    Axes axes = matmul->batch;
    axes_append(g, &axes, panel, panels.count);
    axes = axes_join(g, axes, &matmul->depth);
    axes_append(g, &axes, lane, panels.width);
    const Scalar *padded = scalar_select(g, scalar_condition(g, expr_lt(a, column, panels.columns)),
                                         scalar_at_offset(g, matmul->right, &matmul->columns, column),
                                         scalar_of(g, TYPE_F32, 0));
    panels.packed = stored_along(g, padded, &axes);
    return panels;
}

// Panels vary fastest, so a thread's rows stay in its cache, and few rows are shared out by their columns.
PanelTask begin_panel_tasks(Kernel *k, const Axes *batch, const Split *blocks, const Panels *panels) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Expr *block = kernel_variable(k, "block"), *panel = kernel_variable(k, "panel");
    Axes tasks = *batch;
    axes_append(g, &tasks, block, blocks->count);
    axes_append(g, &tasks, panel, panels->count);
    let_axes(k, &tasks,
             begin_tasks(k, shape_count(g, &tasks.extents), expr_mul(a, panels->size, blocks->size)));

    PanelTask task = {let_part(k, "row", blocks, block),
                      {expr_mul(a, panel, panels->width)},
                      .column = kernel_variable(k, "column")};
    task.columns.end = expr_min(a, expr_add(a, task.columns.first, panels->width), panels->columns);
    task.lane = expr_sub(a, task.column, task.columns.first);
    const Expr *member = flatten(g, &batch->variables, &batch->extents), *next = expr_offset(a, panel, 1);
    const Expr *starts_over =
        expr_and(a, expr_eq(a, next, panels->count), expr_lt(a, expr_offset(a, block, 1), blocks->count));
    next = expr_select(a, starts_over, expr_int(a, 0), next);
    task.offset = expr_mul(a, grid_offset(a, member, panels->count, panel), panels->size);
    task.next_offset = expr_mul(a, grid_offset(a, member, panels->count, next), panels->size);
    return task;
}

void store_columns(Kernel *k, const Matmul *matmul, const PanelTask *task, const Scalar *place,
                   const Scalar *value) {
    store_along(k, task->column, task->columns.first, task->columns.end,
                scalar_at_offset(k->g, place, &matmul->columns, task->column),
                scalar_at_offset(k->g, value, &matmul->columns, task->column));
}

void multiply_panel_call(Kernel *k, const PanelProduct *product) {
    Arith *a = k->g->arith;
    const Expr *zero = expr_int(a, 0);
    bool has_runs = product->run_offsets;
    call(k, NULL, "multiply_panel", (Argument){product->left, true},
         address_argument(k, product->row_offsets, zero),
         number_argument(k, expr_sub(a, product->rows.end, product->rows.first)),
         has_runs ? address_argument(k, product->run_offsets, zero) : (Argument){0},
         number_argument(k, has_runs ? product->run_count : expr_int(a, 1)),
         number_argument(k, product->run_length), (Argument){product->panel, true},
         number_argument(k, product->width), (Argument){product->upcoming, true},
         (Argument){product->sums, true}, number_argument(k, product->sums_stride));
}
