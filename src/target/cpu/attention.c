// Attention. A task copies one head's keys and values into panels, and then takes its queries a few at a
// time: scores, softmax and the weighted sum follow one another while those few rows are in the cache.
// With as few queries as in decoding, the copy would cost more than the work, so it reads them in place.
#include <math.h>

#include "ir/transform.h"
#include "kernels/kernels.h"
#include "target/cpu/panels.h"

enum {
    TASK_QUERIES = 44 * TILE_ROWS, // enough to repay copying the keys and values
    BLOCK_QUERIES = 4 * TILE_ROWS,
    FEW_QUERIES = 4,
    MANY_HEADS = 8,
    VALUES_AT_ONCE = 16, // that are read in place: few enough to stay in L1 for all the queries
};

typedef struct {
    Kernel *k;
    Graph *g;
    Arith *a;
    Attention form;
    const Scalar *result;
    const Expr *zero, *channels, *value_panels, *value_width, *score_stride;
    const Expr *few, *in_place; // with so few queries, keys and values are read where they lie
    Buffer *staged, *keys, *values, *scores, *scales, *sums;
    Buffer *query_offsets, *score_offsets;
} Tiles;

// Some queries, and how many keys they see among them.
typedef struct {
    Range queries;
    const Expr *keys;
} QueryBlock;

static const Expr *panels_of(Arith *a, const Expr *keys) {
    return expr_ceil_div(a, keys, expr_int(a, PANEL_WIDTH));
}

// Rows so fall into different cache sets.
static const Expr *score_stride(Arith *a, const Expr *keys) {
    return expr_offset(a, expr_scale(a, panels_of(a, keys), PANEL_WIDTH), WIDEST_LANES);
}

// The product of the extents that are known by now, which are those of heads.
static int64_t fixed_count(const Axes *axes) {
    Shape fixed = {0};
    for (int axis = 0; axis < axes->extents.rank; axis++)
        if (expr_is_constant(axes->extents.at[axis])) fixed.at[fixed.rank++] = axes->extents.at[axis];
    return shape_static_count(&fixed);
}

// The heads that share their keys make a few queries out of one position.
static int64_t few_queries(const Axes *queries) {
    int64_t heads = fixed_count(queries);
    return heads > FEW_QUERIES && heads <= 2L * FEW_QUERIES ? heads : FEW_QUERIES;
}

static const Expr *has_few_queries(const Tiles *t) {
    return expr_simplify(t->a, expr_le(t->a, axes_count(t->g, &t->form.queries), t->few));
}

static Tiles allocate_tiles(Kernel *k, const Attention *form) {
    Graph *g = k->g;
    Arith *a = g->arith;
    Tiles t = {k, g, a, *form, .zero = expr_int(a, 0), axes_count(g, &form->channels)};
    t.value_width = expr_int(a, panel_width(t.channels));
    t.value_panels = expr_ceil_div(a, t.channels, t.value_width);
    t.few = expr_int(a, few_queries(&form->queries));
    const Expr *copied = expr_select(a, has_few_queries(&t), t.zero, form->keys);
    const Expr *block = expr_int(a, BLOCK_QUERIES);

    t.staged = kernel_scratch(k, "staged", TYPE_F32, expr_scale(a, form->depth, PANEL_WIDTH));
    t.keys = kernel_scratch(k, "keys", TYPE_F32,
                            expr_mul(a, expr_scale(a, panels_of(a, copied), PANEL_WIDTH), form->depth));
    t.values = kernel_scratch(k, "values", TYPE_F32,
                              expr_mul(a, copied, expr_mul(a, t.value_panels, t.value_width)));
    t.scores = kernel_scratch(k, "scores", TYPE_F32, expr_mul(a, block, score_stride(a, form->keys)));
    t.scales = kernel_scratch(k, "scales", TYPE_F32, block);
    t.sums = kernel_scratch(k, "sums", TYPE_F32, expr_mul(a, block, t.value_width));
    t.query_offsets = kernel_scratch(k, "query_offsets", TYPE_I64, block);
    t.score_offsets = kernel_scratch(k, "score_offsets", TYPE_I64, block);
    return t;
}

// Runs one of two ways to do a step, and leaves out one that cannot be taken.
typedef void Way(const Tiles *t, const void *context);

static void either_way(const Tiles *t, Way *in_place, Way *from_panels, const void *context) {
    Way *const ways[] = {in_place, from_panels};
    for (int at = 0; at < COUNT_OF(ways); at++) {
        const Expr *taken = at ? expr_not(t->a, t->in_place) : t->in_place;
        if (!ways[at] || expr_is(taken, 0)) continue;
        if (!expr_is(taken, 1)) begin_if(t->k, scalar_condition(t->g, taken));
        ways[at](t, context);
        if (!expr_is(taken, 1)) end(t->k);
    }
}

// Copying.

static void fill_offsets(const Tiles *t) {
    Kernel *k = t->k;
    const Expr *row = begin_loop(k, kernel_variable(k, "row"), t->zero, expr_int(t->a, BLOCK_QUERIES));
    store(k, element(k, t->query_offsets, row), scalar_index(t->g, expr_mul(t->a, row, t->form.depth)));
    store(k, element(k, t->score_offsets, row), scalar_index(t->g, expr_mul(t->a, row, t->score_stride)));
    end(k);
}

typedef struct {
    const Expr *first_key, *width;
    const Scalar *start;
} KeyPanel;

// Opens a loop over the panels that hold the first `keys`. The last of all is only as wide as it must be.
static KeyPanel begin_key_panels(const Tiles *t, const Expr *keys) {
    Arith *a = t->a;
    const Expr *panel = begin_loop(t->k, kernel_variable(t->k, "panel"), t->zero, panels_of(a, keys));
    const Expr *first = expr_scale(a, panel, PANEL_WIDTH);
    const Expr *vectors = expr_ceil_div(a, expr_sub(a, t->form.keys, first), expr_int(a, WIDEST_LANES));
    const Expr *width =
        let(t->k, "width", expr_min(a, expr_scale(a, vectors, WIDEST_LANES), expr_int(a, PANEL_WIDTH)),
            expr_int(a, WIDEST_LANES), expr_int(a, PANEL_WIDTH + 1));
    return (KeyPanel){first, width, element(t->k, t->keys, expr_mul(a, first, t->form.depth))};
}

static const Scalar *zero_past(const Tiles *t, const Expr *index, const Expr *extent, const Scalar *x) {
    return scalar_select(t->g, scalar_condition(t->g, expr_lt(t->a, index, extent)), x,
                         scalar_of(t->g, TYPE_F32, 0));
}

static void pack_keys(const Tiles *t) {
    Kernel *k = t->k;
    Arith *a = t->a;
    const Expr *depth = t->form.depth, *along = t->g->reduction_axes[1];
    KeyPanel panel = begin_key_panels(t, t->form.keys);
    const Expr *key =
        begin_loop(k, t->g->reduction_axes[0], panel.first_key, expr_add(a, panel.first_key, panel.width));
    store_along(k, along, t->zero, depth,
                element(k, t->staged, grid_offset(a, expr_sub(a, key, panel.first_key), depth, along)),
                zero_past(t, key, t->form.keys, t->form.key));
    end(k);
    call(k, NULL, "transpose_block", address_argument(k, t->staged, t->zero), number_argument(k, depth),
         number_argument(k, panel.width), number_argument(k, depth), (Argument){panel.start, true},
         number_argument(k, panel.width));
    end(k);
}

static const Scalar *at_channel(const Tiles *t, const Scalar *x, const Expr *channel) {
    return scalar_at_offset(t->g, x, &t->form.channels, channel);
}

static void pack_values(const Tiles *t) {
    Kernel *k = t->k;
    Arith *a = t->a;
    const Expr *panel = begin_loop(k, kernel_variable(k, "panel"), t->zero, t->value_panels);
    const Expr *key = begin_loop(k, t->g->reduction_axes[0], t->zero, t->form.keys);
    const Expr *lane = kernel_variable(k, "lane"), *channel = grid_offset(a, panel, t->value_width, lane);
    store_along(
        k, lane, t->zero, t->value_width,
        element(k, t->values, grid_offset(a, grid_offset(a, panel, t->form.keys, key), t->value_width, lane)),
        zero_past(t, channel, t->channels, at_channel(t, t->form.value, channel)));
    end(k);
    end(k);
}

static void pack_panels(const Tiles *t, const void *unused) {
    (void)unused;
    fill_offsets(t);
    pack_keys(t);
    pack_values(t);
}

// Weights.

// Opens a loop over a block's queries, and returns the row of the tiles that each has.
static const Expr *begin_queries(const Tiles *t, Range queries) {
    const Expr *query = begin_loop(t->k, kernel_variable(t->k, "query"), queries.first, queries.end);
    let_axes(t->k, &t->form.queries, query);
    return expr_sub(t->a, query, queries.first);
}

static const Expr *begin_rows(const Tiles *t, Range queries) {
    return begin_loop(t->k, kernel_variable(t->k, "row"), t->zero,
                      expr_sub(t->a, queries.end, queries.first));
}

static const Scalar *score_at(const Tiles *t, const Expr *row, const Expr *key) {
    return element(t->k, t->scores, grid_offset(t->a, row, t->score_stride, key));
}

static void dots_in_place(const Tiles *t, const void *context) {
    const QueryBlock *block = context;
    Kernel *k = t->k;
    Graph *g = t->g;
    const Expr *key = begin_loop(k, g->reduction_axes[0], t->zero, block->keys),
               *row = begin_rows(t, block->queries);
    const Scalar *query = element(k, t->staged, grid_offset(t->a, row, t->form.depth, g->reduction_axes[1]));
    const Scalar *product = scalar_binary(g, FN_MUL, query, t->form.key);
    store(k, score_at(t, row, key), scalar_with_args(g, t->form.dot, &product));
    end(k);
    end(k);
}

static void dots_from_panels(const Tiles *t, const void *context) {
    const QueryBlock *block = context;
    Kernel *k = t->k;
    KeyPanel panel = begin_key_panels(t, block->keys);
    multiply_panel_call(k, &(PanelProduct){element(k, t->staged, t->zero), t->query_offsets, block->queries,
                                           .run_length = t->form.depth, .panel = panel.start,
                                           .width = panel.width, element(k, t->scores, panel.first_key),
                                           t->score_stride});
    end(k);
}

static void finish_scores(const Tiles *t, const QueryBlock *block) {
    Kernel *k = t->k;
    const Attention *form = &t->form;
    if (form->score == form->dot) return;
    const Expr *key = t->g->reduction_axes[0], *reach = block->keys;
    const Scalar *place = score_at(t, begin_queries(t, block->queries), key), *score = form->score;
    if (form->reach) {
        const Scalar *own = scalar_binary(t->g, FN_MAX, form->reach, scalar_index(t->g, t->zero));
        reach = let_loaded(k, "reach", scalar_binary(t->g, FN_MIN, own, scalar_index(t->g, block->keys)),
                           expr_offset(t->a, block->keys, 1));
        store_along(k, key, reach, block->keys, place, scalar_of(t->g, TYPE_F32, -INFINITY));
        score = score->args[1];
    }
    store_along(k, key, t->zero, reach, place, scalar_replace(t->g, score, form->dot, place));
    end(k);
}

static void compute_weights(const Tiles *t, const QueryBlock *block) {
    Kernel *k = t->k;
    Arith *a = t->a;
    const Expr *along = t->g->reduction_axes[1], *row = begin_queries(t, block->queries);
    store_along(k, along, t->zero, t->form.depth,
                element(k, t->staged, grid_offset(a, row, t->form.depth, along)), t->form.query);
    end(k);
    either_way(t, dots_in_place, dots_from_panels, block);
    finish_scores(t, block);
    call(k, NULL, "exponentiate_rows", address_argument(k, t->scores, t->zero),
         number_argument(k, t->score_stride),
         number_argument(k, expr_sub(a, block->queries.end, block->queries.first)),
         number_argument(k, block->keys), number_argument(k, expr_int(a, t->form.attend->drops_nan)),
         address_argument(k, t->scales, t->zero));
}

// Sums.

typedef struct {
    QueryBlock block;
    Range channels;
    const Expr *channel;
} ValuePanel;

static const Scalar *sum_at(const Tiles *t, const ValuePanel *panel, const Expr *row) {
    const Expr *lane = expr_sub(t->a, panel->channel, panel->channels.first);
    return element(t->k, t->sums, grid_offset(t->a, row, t->value_width, lane));
}

static void store_channels(const Tiles *t, const ValuePanel *panel, const Scalar *place,
                           const Scalar *value) {
    store_along(t->k, panel->channel, panel->channels.first, panel->channels.end, place, value);
}

static void sums_in_place(const Tiles *t, const void *context) {
    const ValuePanel *panel = context;
    Kernel *k = t->k;
    Graph *g = t->g;
    Arith *a = t->a;
    store_channels(t, panel, sum_at(t, panel, begin_rows(t, panel->block.queries)),
                   scalar_of(g, TYPE_F32, 0));
    end(k);

    const Expr *size = expr_int(a, VALUES_AT_ONCE), *keys = panel->block.keys;
    const Expr *first = expr_mul(
        a, begin_loop(k, kernel_variable(k, "stretch"), t->zero, expr_ceil_div(a, keys, size)), size);
    const Expr *most = expr_min(a, expr_sub(a, keys, first), size);
    const Expr *count = let(k, "count", most, expr_int(a, 1), expr_offset(a, most, 1));
    const Expr *row = begin_rows(t, panel->block.queries), *key = g->reduction_axes[0];
    const Scalar *term =
        scalar_binary(g, FN_MUL, score_at(t, row, key), at_channel(t, t->form.value, panel->channel));
    term = scalar_substitute(g, term, &key, &(Shape){1, {expr_add(a, first, key)}});
    const Scalar *sum = sum_at(t, panel, row);
    store_channels(t, panel, sum,
                   scalar_binary(g, FN_ADD, sum, scalar_reduce(g, FN_ADD, (Shape){1, {count}}, term)));
    end(k);
    end(k);
}

static void sums_from_panels(const Tiles *t, const void *context) {
    const ValuePanel *panel = context;
    Kernel *k = t->k;
    const Scalar *values = element(k, t->values, expr_mul(t->a, panel->channels.first, t->form.keys));
    multiply_panel_call(k, &(PanelProduct){element(k, t->scores, t->zero), t->score_offsets,
                                           panel->block.queries, .run_length = panel->block.keys,
                                           .panel = values, .width = t->value_width,
                                           element(k, t->sums, t->zero), t->value_width});
}

static void sum_values(const Tiles *t, const QueryBlock *block) {
    Kernel *k = t->k;
    Graph *g = t->g;
    Arith *a = t->a;
    const Expr *first =
        expr_mul(a, begin_loop(k, kernel_variable(k, "panel"), t->zero, t->value_panels), t->value_width);
    ValuePanel panel = {*block,
                        {first, expr_min(a, expr_add(a, first, t->value_width), t->channels)},
                        kernel_variable(k, "channel")};
    either_way(t, sums_in_place, sums_from_panels, &panel);

    const Expr *row = begin_queries(t, block->queries);
    const Scalar *mean = scalar_binary(g, FN_MUL, sum_at(t, &panel, row), element(k, t->scales, row));
    store_channels(t, &panel, at_channel(t, t->result, panel.channel),
                   at_channel(t, scalar_replace(g, t->form.body, t->form.attend, mean), panel.channel));
    end(k);
    end(k);
}

// A head has a short run in each row, which no processor sees coming. So each block of queries fetches the
// rows of the same numbers for the next head.
static void fetch_next_head(const Tiles *t, const void *context) {
    const Range *queries = context;
    Graph *g = t->g;
    const Attention *form = &t->form;
    if (!form->batch.variables.rank) return;
    const Expr *head = form->batch.variables.at[form->batch.variables.rank - 1];
    const Expr *row = begin_loop(t->k, kernel_variable(t->k, "query"), queries->first, queries->end);
    let_axes(t->k, &form->queries, row);
    Shape start = {2, {row, t->zero}};
    fetch_ahead(t->k, scalar_substitute(g, form->query, g->reduction_axes, &start), head, 1, form->depth);
    fetch_ahead(t->k, at_channel(t, t->result, t->zero), head, 1, t->channels);
    begin_if(t->k, scalar_condition(g, expr_lt(t->a, row, form->keys)));
    fetch_ahead(t->k, scalar_substitute(g, form->key, g->reduction_axes, &start), head, 1, form->depth);
    fetch_ahead(t->k, scalar_substitute(g, at_channel(t, form->value, t->zero), g->reduction_axes, &start),
                head, 1, t->channels);
    end(t->k);
    end(t->k);
}

// Opens the loop over tasks, and returns one's queries. A short ragged sequence leaves some tasks empty.
static Range begin_attention_tasks(Tiles *t, Value *value) {
    Kernel *k = t->k;
    Graph *g = t->g;
    Arith *a = t->a;
    Attention *form = &t->form;
    // Many heads keep the threads busy by themselves, and each part of one copies the keys again.
    int64_t most = fixed_count(&form->batch) >= MANY_HEADS ? 2 * TASK_QUERIES : TASK_QUERIES;
    Split parts = split_evenly(a, axes_count(g, &form->queries), most, BLOCK_QUERIES);
    const Expr *part = kernel_variable(k, "part");
    Axes tasks = form->batch;
    axes_append(g, &tasks, part, parts.count);
    const Expr *per_pair = expr_offset(a, expr_add(a, form->depth, t->channels), PANEL_WIDTH);
    const Expr *pairs = expr_mul(a, parts.size, expr_offset(a, form->keys, WIDEST_LANES));
    let_axes(k, &tasks, begin_tasks(k, axes_count(g, &tasks), expr_mul(a, pairs, per_pair)));
    t->result = enter_sequence(k, value, form);
    if (form->row) {
        parts = split_evenly(a, axes_count(g, &form->queries), most, BLOCK_QUERIES);
        begin_if(k, scalar_condition(g, expr_lt(a, part, parts.count)));
    }
    return let_part(k, "own", &parts, part);
}

void schedule_attention(Kernel *k, Value *value, const Attention *attention) {
    Arith *a = k->g->arith;
    Tiles t = allocate_tiles(k, attention);
    Range own = begin_attention_tasks(&t, value);
    t.score_stride = let(k, "stride", score_stride(a, t.form.keys), t.zero, expr_int(a, MAX_SIZE));
    t.in_place = has_few_queries(&t);
    either_way(&t, NULL, pack_panels, NULL);

    const Expr *size = expr_int(a, BLOCK_QUERIES),
               *blocks = expr_ceil_div(a, expr_sub(a, own.end, own.first), size);
    const Expr *index = begin_loop(k, kernel_variable(k, "block"), t.zero, blocks);
    Range queries = {let(k, "first_query", grid_offset(a, index, size, own.first), own.first, own.end)};
    queries.end = let(k, "end_query", expr_min(a, expr_add(a, queries.first, size), own.end),
                      expr_offset(a, queries.first, 1), expr_offset(a, own.end, 1));
    QueryBlock block = {queries,
                        let_seen_keys(k, &t.form, queries.first, expr_sub(a, queries.end, queries.first))};
    compute_weights(&t, &block);
    either_way(&t, NULL, fetch_next_head, &queries);
    sum_values(&t, &block);
}
