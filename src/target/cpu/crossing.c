// When a matmul takes the crossed products of kernels/crossed.c, and how its tasks are then cut.
#include "target/cpu/crossing.h"

#include <math.h>

#include "kernels/crossed.h"

enum {
    // Enough to repay preparing the rows, and for each tile to fetch its share of the next panel.
    FEWEST_ROWS = 5 * CROSSED_TILE_ROWS + 1,
    FEWEST_COLUMNS = 3 * PANEL_WIDTH,
    LEAST_DEPTH = 192,
    MOST_DEPTH = 1 << 14,
    PREPARED_FLOATS = 96 << 10, // of one task, which stay in L2 beside the panels
    MOST_IMBALANCE = 16,
};

typedef struct {
    const f32 (*rows)[PANEL_WIDTH]; // of one panel after another
    int64_t depth, columns, panels;
} Weights;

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
    double *by_place = allocate(g, double, w->depth),
           *by_column = allocate(g, double, w->panels *PANEL_WIDTH), total = 0;
    for (int64_t row = 0; row < w->panels * w->depth; row++) {
        double *columns = by_column + row / w->depth * PANEL_WIDTH, sum = 0;
        for (int lane = 0; lane < PANEL_WIDTH; lane++) {
            double square = (double)w->rows[row][lane] * w->rows[row][lane];
            columns[lane] += square;
            sum += square;
        }
        by_place[row % w->depth] += sum;
        total += sum;
    }
    int64_t count = w->depth * w->columns, large = 0;
    double size = sqrt(total / (double)count), least = total / (MOST_IMBALANCE * MOST_IMBALANCE);
    for (int64_t row = 0; row < w->panels * w->depth; row++)
        for (int lane = 0; lane < PANEL_WIDTH; lane++) large += fabsf(w->rows[row][lane]) >= (f32)size / 8;
    bool even = large >= count - count / 4 && none_below(by_place, w->depth, least / (double)w->depth) &&
                none_below(by_column, w->columns, least / (double)w->columns);
    return even && size > 0x1p-30 && size < 0x1p30 ? size : 0;
}

static Value *tabulate(Graph *g, const Weights *w, double size) {
    int64_t count = w->panels * PANEL_WIDTH + 1;
    f32 *table = allocate(g, f32, count);
    for (int64_t panel = 0; panel < w->panels; panel++) {
        const f32(*rows)[PANEL_WIDTH] = w->rows + panel * w->depth;
        double sums[PANEL_WIDTH] = {0};
        for (int64_t place = 0; place < w->depth - w->depth % CROSSED_STEP; place += CROSSED_HALF)
            for (int lane = 0; lane < PANEL_WIDTH; lane++)
                sums[lane] += (double)crossed_sign(place) * rows[place][lane] * rows[place + 1][lane];
        for (int lane = 0; lane < PANEL_WIDTH; lane++) table[panel * PANEL_WIDTH + lane] = (f32)sums[lane];
    }
    table[count - 1] = (f32)size;
    return graph_constant(g, TYPE_F32, shape_of_ints(g, 1, &count), table);
}

Crossing plan_crossing(Graph *g, const Matmul *matmul, const Runs *runs, const Panels *panels) {
    Arith *a = g->arith;
    const Crossing never = {expr_int(a, 0)};
    const Value *packed = panels->packed;
    const Expr *rows = shape_count(g, &matmul->rows.extents);
    if (!packed || packed->op != OP_CONSTANT || packed->type != TYPE_F32 || matmul->batch.variables.rank ||
        runs->between.variables.rank || !expr_is(panels->width, PANEL_WIDTH) ||
        expr_bounds(a, rows).high < FEWEST_ROWS)
        return never;
    Weights w = {packed->data, shape_static_count(&matmul->depth.extents), panels->columns->constant,
                 panels->count->constant};
    if (w.columns < FEWEST_COLUMNS || w.depth < LEAST_DEPTH || w.depth > MOST_DEPTH) return never;
    double size = even_size(g, &w);
    if (!size) return never;
    const Expr *pays = expr_le(a, expr_int(a, 1), expr_variable(a, SPARE_ADDERS_VARIABLE));
    int64_t most = index_max(index_min(PREPARED_FLOATS / w.depth, MOST_CROSSED_ROWS), 2L * FEWEST_ROWS);
    return (Crossing){expr_simplify(a, expr_and(a, pays, expr_le(a, expr_int(a, FEWEST_ROWS), rows))),
                      tabulate(g, &w, size), w.depth, most - most % CROSSED_TILE_ROWS};
}

// Rows are prepared once for all of a task's panels. So threads share out the rows, as long as there are
// enough.
void cut_for_crossing(Kernel *k, const Crossing *crossing, Tiling *tiling) {
    Arith *a = k->g->arith;
    Split *blocks = &tiling->blocks;
    const Expr *rows = blocks->total, *threads = thread_count(k->g),
               *fewest = expr_ceil_div(a, rows, expr_int(a, crossing->most_rows));
    const Expr *parts = name_count(k, "parts",
                                   expr_min(a, expr_mul(a, expr_ceil_div(a, fewest, threads), threads),
                                            expr_max(a, fewest, expr_div(a, rows, expr_int(a, FEWEST_ROWS)))),
                                   1);
    const Expr *size =
        name_count(k, "block_rows",
                   expr_select(a, crossing->taken,
                               split_into_about(a, rows, parts, crossing->most_rows, CROSSED_TILE_ROWS).size,
                               blocks->size),
                   1);
    *blocks = (Split){rows, name_count(k, "blocks", expr_ceil_div(a, rows, size), 0), size,
                      index_max(crossing->most_rows, blocks->most)};
    const Expr *span = expr_ceil_div(a, tiling->panels.count, expr_ceil_div(a, threads, parts));
    tiling->span = name_count(k, "span_panels", expr_select(a, crossing->taken, span, tiling->span), 1);
    tiling->span_count = name_count(k, "spans", expr_ceil_div(a, tiling->panels.count, tiling->span), 1);
}

const Scalar *prepare_crossing(Kernel *k, const Crossing *crossing, const PanelProduct *product) {
    Arith *a = k->g->arith;
    const Expr *zero = expr_int(a, 0),
               *floats = expr_int(a, crossing->most_rows * prepared_row_length(crossing->depth));
    const Scalar *prepared = element(
        k, kernel_scratch(k, "prepared", TYPE_F32, expr_select(a, crossing->taken, floats, zero)), zero);
    const Scalar *size =
        element(k, kernel_parameter(k, crossing->table), expr_offset(a, crossing->table->shape.at[0], -1));
    begin_if(k, scalar_condition(k->g, crossing->taken));
    call(k, NULL, "prepare_crossed_rows", (Argument){product->left, true},
         address_argument(k, product->row_offsets, zero),
         number_argument(k, expr_sub(a, product->rows.end, product->rows.first)),
         number_argument(k, product->run_length), (Argument){size}, (Argument){prepared, true});
    end(k);
    return prepared;
}
