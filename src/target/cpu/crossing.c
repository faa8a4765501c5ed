#include "target/cpu/crossing.h"

#include <math.h>

#include "kernels/crossed.h"

enum {
    // Enough to repay preparing the rows, and for each tile to fetch its share of the next panel.
    FEWEST_ROWS = 5 * CROSSED_TILE_ROWS + 1,
    FEWEST_COLUMNS = 2 * PANEL_WIDTH,
    LEAST_DEPTH = 192,
    MOST_DEPTH = 1 << 14,
    PREPARED_FLOATS = 96 << 10, // of one task, which stay in L2 beside the panels
    MOST_PREPARED_ROWS = 24 * CROSSED_TILE_ROWS,
    MOST_IMBALANCE = 16,
};

typedef f32 PanelRow[PANEL_WIDTH];

// One slice of packed weights.
typedef struct {
    const PanelRow *first;
    int64_t depth, columns, panels, rows_per_panel;
} Weights;

static const f32 *panel_row(const Weights *w, int64_t panel, int64_t place) {
    return w->first[panel * w->rows_per_panel + place];
}

static bool none_below(const double *sums, int64_t count, double least) {
    for (int64_t at = 0; at < count; at++)
        if (sums[at] < least) return false;
    return true;
}

// The error of a crossed sum goes with the size of the whole row times that of all the weights, and a plain
// one's with its own terms. The two are alike only if no input or output has small weights throughout, and
// small weights are few, as they are not in a filter bank or a permutation.
// Returns the weights' root mean square if that is so, and otherwise 0.
static double even_size(Graph *g, const Weights *w) {
    int64_t padded = w->panels * PANEL_WIDTH, count = w->depth * w->columns, large = 0;
    double *by_place = allocate(g, double, w->depth), *by_column = allocate(g, double, padded), total = 0;
    for (int64_t panel = 0; panel < w->panels; panel++)
        for (int64_t place = 0; place < w->depth; place++) {
            const f32 *row = panel_row(w, panel, place);
            double sum = 0;
            for (int lane = 0; lane < PANEL_WIDTH; lane++) {
                by_column[panel * PANEL_WIDTH + lane] += (double)row[lane] * row[lane];
                sum += (double)row[lane] * row[lane];
            }
            by_place[place] += sum;
            total += sum;
        }
    double size = sqrt(total / (double)count), least = total / (MOST_IMBALANCE * MOST_IMBALANCE);
    for (int64_t panel = 0; panel < w->panels; panel++)
        for (int64_t place = 0; place < w->depth; place++)
            for (int lane = 0; lane < PANEL_WIDTH; lane++)
                large += fabsf(panel_row(w, panel, place)[lane]) >= (f32)size / 8;
    bool even = large >= count - count / 4 && none_below(by_place, w->depth, least / (double)w->depth) &&
                none_below(by_column, w->columns, least / (double)w->columns);
    return even && size > 0x1p-30 && size < 0x1p30 ? size : 0;
}

static void sum_columns(const Weights *w, f32 *table) {
    for (int64_t panel = 0; panel < w->panels; panel++) {
        double sums[PANEL_WIDTH] = {0};
        for (int64_t place = 0; place < w->depth - w->depth % CROSSED_STEP; place += CROSSED_HALF) {
            const f32 *row = panel_row(w, panel, place), *next = panel_row(w, panel, place + 1);
            for (int lane = 0; lane < PANEL_WIDTH; lane++)
                sums[lane] += (double)crossed_sign(place) * row[lane] * next[lane];
        }
        for (int lane = 0; lane < PANEL_WIDTH; lane++) table[panel * PANEL_WIDTH + lane] = (f32)sums[lane];
    }
}

Crossing plan_crossing(Graph *g, const Expr *rows, const Panels *panels, int64_t slices) {
    Arith *a = g->arith;
    const Crossing never = {expr_int(a, 0)};
    const Value *packed = panels->packed;
    if (!packed || packed->op != OP_CONSTANT || packed->type != TYPE_F32 ||
        !expr_is(panels->width, PANEL_WIDTH) || expr_bounds(a, rows).high < FEWEST_ROWS)
        return never;
    int64_t whole_depth = panels->size->constant / PANEL_WIDTH;
    Weights w = {packed->data, whole_depth / slices, panels->columns->constant, panels->count->constant,
                 whole_depth};
    bool has_batch = shape_static_count(&packed->shape) != w.panels * panels->size->constant;
    if (has_batch || w.columns < FEWEST_COLUMNS || w.depth < LEAST_DEPTH || w.depth > MOST_DEPTH)
        return never;

    int64_t length = w.panels * PANEL_WIDTH + 1;
    f32 *table = allocate(g, f32, slices * length);
    for (f32 *own = table; own < table + slices * length; own += length, w.first += w.depth) {
        own[length - 1] = (f32)even_size(g, &w);
        if (own[length - 1] == 0) return never;
        sum_columns(&w, own);
    }
    const Expr *pays = expr_le(a, expr_int(a, 1), expr_variable(a, SPARE_ADDERS_VARIABLE));
    return (Crossing){expr_simplify(a, expr_and(a, pays, expr_le(a, expr_int(a, FEWEST_ROWS), rows))),
                      graph_constant(g, TYPE_F32, shape_of_ints(g, 2, (int64_t[]){slices, length}), table),
                      w.depth};
}

static const Scalar *table_entry(Kernel *k, const Crossing *crossing, const Expr *slice, const Expr *column) {
    return element(k, kernel_parameter(k, crossing->table),
                   grid_offset(k->g->arith, slice, crossing->table->shape.at[1], column));
}

const Scalar *weight_size(Kernel *k, const Crossing *crossing, const Expr *slice) {
    return table_entry(k, crossing, slice, expr_offset(k->g->arith, crossing->table->shape.at[1], -1));
}

void multiply_either_way(Kernel *k, const Crossing *crossing, PanelProduct product, const Scalar *prepared,
                         const Expr *slice, const Expr *first_column) {
    if (!crossing->table) return multiply_panel_call(k, &product);
    begin_if(k, scalar_condition(k->g, expr_not(k->g->arith, crossing->taken)));
    multiply_panel_call(k, &product);
    end(k);
    product.left = prepared;
    product.run_offsets = NULL;
    product.run_length = expr_int(k->g->arith, crossing->depth);
    product.column_products = table_entry(k, crossing, slice, first_column);
    begin_if(k, scalar_condition(k->g, crossing->taken));
    multiply_panel_call(k, &product);
    end(k);
}

static int64_t most_own_rows(const Crossing *crossing) {
    int64_t most =
        index_max(index_min(PREPARED_FLOATS / crossing->depth, MOST_PREPARED_ROWS), 2L * FEWEST_ROWS);
    return most - most % CROSSED_TILE_ROWS;
}

// Rows are prepared once for all of a task's panels. So threads share out the rows, if there are enough.
void cut_for_crossing(Kernel *k, const Crossing *crossing, Tiling *tiling) {
    Arith *a = k->g->arith;
    Split *blocks = &tiling->blocks;
    int64_t most = most_own_rows(crossing);
    const Expr *rows = blocks->total, *threads = thread_count(k->g),
               *fewest = expr_ceil_div(a, rows, expr_int(a, most));
    const Expr *parts = name_count(k, "parts",
                                   expr_min(a, expr_mul(a, expr_ceil_div(a, fewest, threads), threads),
                                            expr_max(a, fewest, expr_div(a, rows, expr_int(a, FEWEST_ROWS)))),
                                   1);
    const Expr *size =
        name_count(k, "block_rows",
                   expr_select(a, crossing->taken,
                               split_into_about(a, rows, parts, most, CROSSED_TILE_ROWS).size, blocks->size),
                   1);
    *blocks = (Split){rows, name_count(k, "blocks", expr_ceil_div(a, rows, size), 0), size,
                      index_max(most, blocks->most)};
    const Expr *span = expr_ceil_div(a, tiling->panels.count, expr_ceil_div(a, threads, parts));
    tiling->span = name_count(k, "span_panels", expr_select(a, crossing->taken, span, tiling->span), 1);
    tiling->span_count = name_count(k, "spans", expr_ceil_div(a, tiling->panels.count, tiling->span), 1);
}

const Scalar *prepare_own_rows(Kernel *k, const Crossing *crossing, const PanelProduct *product) {
    Arith *a = k->g->arith;
    const Expr *zero = expr_int(a, 0),
               *floats = expr_int(a, most_own_rows(crossing) * prepared_row_length(crossing->depth));
    const Scalar *prepared = element(
        k, kernel_scratch(k, "prepared", TYPE_F32, expr_select(a, crossing->taken, floats, zero)), zero);
    begin_if(k, scalar_condition(k->g, crossing->taken));
    call(k, NULL, "prepare_crossed_rows", (Argument){product->left, true},
         address_argument(k, product->row_offsets, zero),
         number_argument(k, expr_sub(a, product->rows.end, product->rows.first)),
         product->run_offsets ? address_argument(k, product->run_offsets, zero) : (Argument){0},
         number_argument(k, product->run_count), number_argument(k, product->run_length),
         (Argument){weight_size(k, crossing, zero)}, (Argument){prepared, true});
    end(k);
    return prepared;
}
