#include "target/cpu/panels.h"

#include "ir/transform.h"
#include "kernels/kernels.h"

static const char *const PANEL_KERNELS[TYPE_COUNT] = {
    [TYPE_F32] = "multiply_panel",     [TYPE_BF16] = "multiply_bf16_panel", [TYPE_F16] = "multiply_f16_panel",
    [TYPE_F64] = "multiply_f64_panel", [TYPE_I32] = "multiply_i32_panel",   [TYPE_I64] = "multiply_i64_panel",
};

bool has_panel_kernel(Type type) { return PANEL_KERNELS[type] && !type_only_stores(type); }

int64_t panel_width(const Expr *columns) {
    if (!expr_is_constant(columns) || columns->constant < 1) return PANEL_WIDTH;
    int64_t panels = (columns->constant + PANEL_WIDTH - 1) / PANEL_WIDTH, step = panels * WIDEST_LANES;
    return (columns->constant + step - 1) / step * WIDEST_LANES;
}

// With so few rows each panel is a whole task, and an odd one would leave a thread waiting.
static int64_t shared_out_width(Graph *g, const Matmul *matmul, const Expr *columns) {
    int64_t width = panel_width(columns), narrower = width - WIDEST_LANES;
    bool one_tile = expr_bounds(g->arith, axes_count(g, &matmul->rows)).high <= TILE_ROWS;
    bool evens_out = expr_is_constant(columns) && width == PANEL_WIDTH && columns->constant % (2 * width) &&
                     columns->constant % (2 * narrower) == 0;
    return one_tile && evens_out ? narrower : width;
}

Panels plan_panels(Graph *g, const Matmul *matmul) {
    Arith *a = g->arith;
    Panels panels = {.columns = axes_count(g, &matmul->columns)};
    panels.width = expr_int(a, shared_out_width(g, matmul, panels.columns));
    panels.count = expr_ceil_div(a, panels.columns, panels.width);
    panels.size = expr_mul(a, axes_count(g, &matmul->depth), panels.width);
    return panels;
}

static const Scalar *padded_right(Graph *g, const Matmul *matmul, const Panels *panels, const Expr *column) {
    return scalar_select(g, scalar_condition(g, expr_lt(g->arith, column, panels->columns)),
                         scalar_at_offset(g, matmul->right, &matmul->columns, column),
                         scalar_of(g, matmul->right->type, 0));
}

Panels pack_with_members(Kernel *k, const Matmul *matmul, const Axes *members) {
    Graph *g = k->g;
    Arith *a = g->arith;
    Panels panels = plan_panels(g, matmul);
    panels.size = expr_mul(a, panels.size, axes_count(g, members));

    const Expr *panel = kernel_variable(k, "panel"), *lane = kernel_variable(k, "lane");
    Axes axes = matmul->batch;
    axes_append(g, &axes, panel, panels.count);
    axes = axes_join(g, axes, &matmul->depth);
    axes_append(g, &axes, lane, panels.width);
    axes = axes_join(g, axes, members);
    panels.packed =
        stored_along(g, padded_right(g, matmul, &panels, grid_offset(a, panel, panels.width, lane)), &axes);
    return panels;
}

Panels pack_right(Kernel *k, const Matmul *matmul) {
    Panels panels = pack_with_members(k, matmul, &(Axes){0});
    panels.packed = narrowed_if_exact(k->g, narrowed_if_exact(k->g, panels.packed, TYPE_BF16), TYPE_F16);
    return panels;
}

Panels pack_words(Kernel *k, Matmul matmul, const Runs *runs) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Expr *word = kernel_variable(k, "word"), *member = kernel_variable(k, "member");
    const Expr *group = expr_int(a, 4 / TYPES[matmul.right->type].bytes);
    const Expr *length = axes_count(g, &runs->within), *place = grid_offset(a, word, group, member);
    matmul.right = scalar_select(g, scalar_condition(g, expr_lt(a, place, length)),
                                 scalar_at_offset(g, matmul.right, &runs->within, place),
                                 scalar_of(g, matmul.right->type, 0));
    matmul.depth = runs->between;
    axes_append(g, &matmul.depth, word, expr_ceil_div(a, length, group));
    return pack_with_members(k, &matmul, &(Axes){{1, {member}}, {1, {group}}});
}

// The offset of the panel to fetch meanwhile, given that of the next in turn, and how many the task has left.
static const Expr *upcoming_offset(Kernel *k, const Tiling *tiling, const Expr *in_turn, const Expr *left) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Value *packed = tiling->panels.packed;
    if (!packed || packed->op != OP_CONSTANT) return in_turn;
    const Scalar *offset = element(k, kernel_scratch(k, "offset", TYPE_I64, expr_int(a, 1)), expr_int(a, 0));
    call(k, offset, "upcoming_panel", number_argument(k, in_turn), number_argument(k, left),
         number_argument(k, k->task), number_argument(k, k->tasks), number_argument(k, tiling->blocks.count),
         number_argument(k, thread_count(g)), number_argument(k, shape_count(g, &packed->shape)),
         number_argument(k, expr_div(a, following_bytes(g), expr_int(a, TYPES[packed->type].bytes))));
    return let_loaded(k, "upcoming", offset, expr_int(a, MAX_SIZE));
}

// Panels vary fastest, so a thread's rows stay in its cache, and few rows are shared out by their columns.
Range begin_panel_tasks(Kernel *k, const Tiling *tiling) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Expr *block = kernel_variable(k, "block");
    const Expr *work = expr_mul(a, expr_mul(a, tiling->panels.size, tiling->span), tiling->blocks.size);
    Axes tasks = tiling->batch;
    axes_append(g, &tasks, block, tiling->blocks.count);
    axes_append(g, &tasks, kernel_variable(k, expr_is(tiling->span, 1) ? "panel" : "span"),
                tiling->span_count);
    let_axes(k, &tasks, begin_tasks(k, axes_count(g, &tasks), work));
    return let_part(k, "row", &tiling->blocks, block);
}

PanelTask begin_panels(Kernel *k, const Tiling *tiling, Range rows) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Panels *panels = &tiling->panels;
    const Expr *panel = kernel_variable(k, "panel"), *next = expr_offset(a, panel, 1), *end = next;
    if (!expr_is(tiling->span, 1)) {
        Split spans = {panels->count, tiling->span_count, tiling->span, panels->count->constant};
        Range own = let_part(k, "panel", &spans, kernel_variable(k, "span"));
        begin_loop(k, panel, own.first, end = own.end);
    }
    PanelTask task = {rows, {expr_mul(a, panel, panels->width)}, .column = kernel_variable(k, "column")};
    task.columns.end = expr_min(a, expr_add(a, task.columns.first, panels->width), panels->columns);
    task.lane = expr_sub(a, task.column, task.columns.first);
    const Expr *member = flatten(g, &tiling->batch.variables, &tiling->batch.extents);
    const Expr *starts_over =
        expr_and(a, expr_eq(a, next, panels->count),
                 expr_lt(a, expr_offset(a, kernel_variable(k, "block"), 1), tiling->blocks.count));
    task.offset = expr_mul(a, grid_offset(a, member, panels->count, panel), panels->size);
    const Expr *in_turn =
        expr_mul(a, grid_offset(a, member, panels->count, expr_select(a, starts_over, expr_int(a, 0), next)),
                 panels->size);
    task.next_offset = upcoming_offset(k, tiling, in_turn, expr_sub(a, end, next));
    return task;
}

void store_columns(Kernel *k, const Matmul *matmul, const PanelTask *task, const Scalar *place,
                   const Scalar *value) {
    store_along(k, task->column, task->columns.first, task->columns.end,
                scalar_at_offset(k->g, place, &matmul->columns, task->column),
                scalar_at_offset(k->g, value, &matmul->columns, task->column));
}

static const char *panel_kernel(const PanelProduct *product) {
    if (product->column_products) return "multiply_crossed";
    if (product->codes.bits) return "multiply_codes";
    if (product->left->type == TYPE_BF16) return "multiply_pairs";
    return product->left->type == TYPE_U8 ? "multiply_quads" : PANEL_KERNELS[product->panel->type];
}

void multiply_panel_call(Kernel *k, const PanelProduct *product) {
    Arith *a = k->g->arith;
    const Expr *zero = expr_int(a, 0);
    bool has_runs = product->run_offsets;
    Argument common[] = {
        {product->left, true},
        address_argument(k, product->row_offsets, zero),
        number_argument(k, expr_sub(a, product->rows.end, product->rows.first)),
        has_runs ? address_argument(k, product->run_offsets, zero) : (Argument){0},
        number_argument(k, has_runs ? product->run_count : expr_int(a, 1)),
        number_argument(k, product->run_length),
        (Argument){product->panel, true},
        number_argument(k, product->panel_stride ? product->panel_stride : product->width),
        number_argument(k, product->width),
        (Argument){product->upcoming, true},
        (Argument){product->sums, true},
        number_argument(k, product->sums_stride),
    };
    Vec(Argument) arguments = {0};
    for (int at = 0; at < COUNT_OF(common); at++) push(k, &arguments, common[at]);
    if (product->column_products) push(k, &arguments, (Argument){product->column_products, true});
    if (product->codes.bits) {
        push(k, &arguments, number_argument(k, expr_int(a, product->codes.bits)));
        push(k, &arguments, number_argument(k, expr_int(a, product->codes.has_zeros)));
    }
    emit_call(k, NULL, panel_kernel(product), arguments.count, arguments.items);
}
