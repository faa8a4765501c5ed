// Attention. A task copies one head's keys and values into panels, and then takes its queries a few at a
// time: scores, softmax and the weighted sum follow one another while those few rows are in the cache.
#include "ir/transform.h"
#include "kernels/kernels.h"
#include "target/cpu/panels.h"

enum {
    TASK_QUERIES = 44 * TILE_ROWS, // enough to repay copying the keys and values
    BLOCK_QUERIES = 2 * TILE_ROWS,
};

typedef struct {
    Kernel *k;
    Graph *g;
    Arith *a;
    const Attention *form;
    const Expr *zero, *channels, *key_panels, *value_panels, *value_width, *score_stride;
    Buffer *staged, *keys, *values, *scores, *scales, *sums;
    Buffer *query_offsets, *score_offsets;
} Tiles;

static Tiles allocate_tiles(Kernel *k, const Attention *form) {
    Graph *g = k->g;
    Arith *a = g->arith;
    Tiles t = {k, g, a, form, expr_int(a, 0), shape_count(g, &form->channels.extents)};
    t.key_panels = expr_ceil_div(a, form->keys, expr_int(a, PANEL_WIDTH));
    t.value_width = expr_int(a, panel_width(t.channels));
    t.value_panels = expr_ceil_div(a, t.channels, t.value_width);
    const Expr *padded_keys = expr_scale(a, t.key_panels, PANEL_WIDTH), *block = expr_int(a, BLOCK_QUERIES);
    t.score_stride = expr_offset(a, padded_keys, WIDEST_LANES); // so that rows fall into different cache sets

    t.staged = kernel_scratch(k, "staged", TYPE_F32, expr_scale(a, form->depth, PANEL_WIDTH));
    t.keys = kernel_scratch(k, "keys", TYPE_F32, expr_mul(a, padded_keys, form->depth));
    t.values = kernel_scratch(k, "values", TYPE_F32,
                              expr_mul(a, form->keys, expr_mul(a, t.value_panels, t.value_width)));
    t.scores = kernel_scratch(k, "scores", TYPE_F32, expr_mul(a, block, t.score_stride));
    t.scales = kernel_scratch(k, "scales", TYPE_F32, block);
    t.sums = kernel_scratch(k, "sums", TYPE_F32, expr_mul(a, block, t.value_width));
    t.query_offsets = kernel_scratch(k, "query_offsets", TYPE_I64, block);
    t.score_offsets = kernel_scratch(k, "score_offsets", TYPE_I64, block);
    return t;
}

static void fill_offsets(const Tiles *t) {
    Kernel *k = t->k;
    const Expr *row = begin_loop(k, kernel_variable(k, "row"), t->zero, expr_int(t->a, BLOCK_QUERIES));
    store(k, element(k, t->query_offsets, row), scalar_index(t->g, expr_mul(t->a, row, t->form->depth)));
    store(k, element(k, t->score_offsets, row), scalar_index(t->g, expr_mul(t->a, row, t->score_stride)));
    end(k);
}

typedef struct {
    const Expr *first_key, *width;
    const Scalar *start;
} KeyPanel;

// Opens a loop over the panels of keys. The last is only as wide as it must be.
static KeyPanel begin_key_panels(const Tiles *t) {
    Arith *a = t->a;
    const Expr *panel = begin_loop(t->k, kernel_variable(t->k, "panel"), t->zero, t->key_panels);
    const Expr *first = expr_scale(a, panel, PANEL_WIDTH);
    const Expr *vectors = expr_ceil_div(a, expr_sub(a, t->form->keys, first), expr_int(a, WIDEST_LANES));
    const Expr *width =
        let(t->k, "width", expr_min(a, expr_scale(a, vectors, WIDEST_LANES), expr_int(a, PANEL_WIDTH)),
            expr_int(a, WIDEST_LANES), expr_int(a, PANEL_WIDTH + 1));
    return (KeyPanel){first, width, element(t->k, t->keys, expr_mul(a, first, t->form->depth))};
}

static const Scalar *zero_past(const Tiles *t, const Expr *index, const Expr *extent, const Scalar *x) {
    return scalar_select(t->g, scalar_condition(t->g, expr_lt(t->a, index, extent)), x,
                         scalar_of(t->g, TYPE_F32, 0));
}

static void pack_keys(const Tiles *t) {
    Kernel *k = t->k;
    Arith *a = t->a;
    const Expr *depth = t->form->depth, *along = t->g->reduction_axes[1];
    KeyPanel panel = begin_key_panels(t);
    const Expr *key =
        begin_loop(k, t->g->reduction_axes[0], panel.first_key, expr_add(a, panel.first_key, panel.width));
    store_along(k, along, t->zero, depth,
                element(k, t->staged, grid_offset(a, expr_sub(a, key, panel.first_key), depth, along)),
                zero_past(t, key, t->form->keys, t->form->key));
    end(k);
    call(k, NULL, "transpose_block", address_argument(k, t->staged, t->zero), number_argument(k, depth),
         number_argument(k, panel.width), number_argument(k, depth), (Argument){panel.start, true},
         number_argument(k, panel.width));
    end(k);
}

static void pack_values(const Tiles *t) {
    Kernel *k = t->k;
    Arith *a = t->a;
    const Expr *panel = begin_loop(k, kernel_variable(k, "panel"), t->zero, t->value_panels);
    const Expr *key = begin_loop(k, t->g->reduction_axes[0], t->zero, t->form->keys);
    const Expr *lane = kernel_variable(k, "lane"), *channel = grid_offset(a, panel, t->value_width, lane);
    store_along(k, lane, t->zero, t->value_width,
                element(k, t->values,
                        grid_offset(a, grid_offset(a, panel, t->form->keys, key), t->value_width, lane)),
                zero_past(t, channel, t->channels,
                          scalar_at_offset(t->g, t->form->value, &t->form->channels, channel)));
    end(k);
    end(k);
}

// Opens a loop over a block's queries, and returns the row of the tiles that each has.
static const Expr *begin_queries(const Tiles *t, Range queries) {
    const Expr *query = begin_loop(t->k, kernel_variable(t->k, "query"), queries.first, queries.end);
    let_axes(t->k, &t->form->queries, query);
    return expr_sub(t->a, query, queries.first);
}

static void compute_weights(const Tiles *t, Range queries) {
    Kernel *k = t->k;
    Arith *a = t->a;
    const Attention *form = t->form;
    const Expr *key = t->g->reduction_axes[0], *along = t->g->reduction_axes[1];
    const Expr *row = begin_queries(t, queries);
    store_along(k, along, t->zero, form->depth,
                element(k, t->staged, grid_offset(a, row, form->depth, along)), form->query);
    end(k);

    KeyPanel panel = begin_key_panels(t);
    multiply_panel_call(k,
                        &(PanelProduct){element(k, t->staged, t->zero), t->query_offsets, queries,
                                        .run_length = form->depth, .panel = panel.start, .width = panel.width,
                                        element(k, t->scores, panel.first_key), t->score_stride});
    end(k);

    if (form->score != form->dot) {
        const Scalar *score =
            element(k, t->scores, grid_offset(a, begin_queries(t, queries), t->score_stride, key));
        store_along(k, key, t->zero, form->keys, score, scalar_replace(t->g, form->score, form->dot, score));
        end(k);
    }
    call(k, NULL, "exponentiate_rows", address_argument(k, t->scores, t->zero),
         number_argument(k, t->score_stride), number_argument(k, expr_sub(a, queries.end, queries.first)),
         number_argument(k, form->keys), number_argument(k, expr_int(a, form->attend->drops_nan)),
         address_argument(k, t->scales, t->zero));
}

static void sum_values(const Tiles *t, Range queries, Value *value) {
    Kernel *k = t->k;
    Graph *g = t->g;
    Arith *a = t->a;
    const Expr *panel = begin_loop(k, kernel_variable(k, "panel"), t->zero, t->value_panels);
    const Expr *first = expr_mul(a, panel, t->value_width), *channel = kernel_variable(k, "channel");
    multiply_panel_call(k, &(PanelProduct){element(k, t->scores, t->zero), t->score_offsets, queries,
                                           .run_length = t->form->keys,
                                           .panel = element(k, t->values, expr_mul(a, first, t->form->keys)),
                                           .width = t->value_width, element(k, t->sums, t->zero),
                                           t->value_width});

    const Expr *row = begin_queries(t, queries);
    const Scalar *sum = element(k, t->sums, grid_offset(a, row, t->value_width, expr_sub(a, channel, first)));
    const Scalar *result = scalar_replace(g, value->body, t->form->attend,
                                          scalar_binary(g, FN_MUL, sum, element(k, t->scales, row)));
    store_along(k, channel, first, expr_min(a, expr_add(a, first, t->value_width), t->channels),
                scalar_at_offset(g, kernel_result(k, value), &t->form->channels, channel),
                scalar_at_offset(g, result, &t->form->channels, channel));
    end(k);
    end(k);
}

void schedule_attention(Kernel *k, Value *value, const Attention *attention) {
    Graph *g = k->g;
    Arith *a = g->arith;
    Tiles t = allocate_tiles(k, attention);
    Split parts = split_evenly(a, shape_count(g, &attention->queries.extents), TASK_QUERIES, BLOCK_QUERIES);
    const Expr *part = kernel_variable(k, "part");
    Axes tasks = attention->batch;
    axes_append(g, &tasks, part, parts.count);
    const Expr *per_pair = expr_offset(a, expr_add(a, attention->depth, t.channels), PANEL_WIDTH);
    const Expr *pairs = expr_mul(a, parts.size, expr_offset(a, attention->keys, WIDEST_LANES));
    let_axes(k, &tasks, begin_tasks(k, shape_count(g, &tasks.extents), expr_mul(a, pairs, per_pair)));
    Range own = let_part(k, "own", &parts, part);
    fill_offsets(&t);
    pack_keys(&t);
    pack_values(&t);

    const Expr *size = expr_int(a, BLOCK_QUERIES),
               *blocks = expr_ceil_div(a, expr_sub(a, own.end, own.first), size);
    const Expr *block = begin_loop(k, kernel_variable(k, "block"), t.zero, blocks);
    Range queries = {let(k, "first_query", grid_offset(a, block, size, own.first), own.first, own.end)};
    queries.end = let(k, "end_query", expr_min(a, expr_add(a, queries.first, size), own.end),
                      expr_offset(a, queries.first, 1), expr_offset(a, own.end, 1));
    compute_weights(&t, queries);
    sum_values(&t, queries, value);
}
