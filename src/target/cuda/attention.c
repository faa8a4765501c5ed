// Attention, by one of the tiles of kernels/attention.cuh.
#include "ir/transform.h"
#include "target/cuda/tiles.h"

// From the largest down. The function's last template argument is the channels of a tile.
typedef struct {
    const char *name, *function;
    int threads, queries, fewest_tiles, fewest_queries;
} AttentionTile;

enum { TILE_THREADS = ATTENTION_WARPS * WARP, BAND = 2 * GROUP, FEW_CHANNELS = 32, MANY_CHANNELS = 64 };

static const AttentionTile TILES[] = {
    {"attention_large", "attend_tile<ATTENTION_WARPS, ", TILE_THREADS, ATTENTION_WARPS *BAND, 264,
     2 * BAND + 1},
    {"attention_small", "attend_tile<1, ", TILE_THREADS, BAND, 36, GROUP},
    {"attention_row", "attend_query<", BLOCK_THREADS, 1, 0, 0},
};

static Argument reading_function(Kernel *k, const char *name, Flat first, Flat second, const Scalar *x) {
    begin_flat_function(k, name, first, second, NULL);
    return end_function(k, at_flat(k->g, x, first, second));
}

// Runs one tile of queries and channels, unless it lies past the end of a ragged sequence.
static void attend_tile(Kernel *k, Value *value, Attention form, const Grid *grid, const AttentionTile *tile,
                        int channels) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Scalar *result = enter_sequence(k, value, &form);
    const Expr *first = scalar_expr(g, grid->first_row.value), *count = axes_count(g, &form.queries);
    if (form.row) begin_if(k, scalar_condition(g, expr_lt(a, first, count)));
    const Expr *seen =
        let_seen_keys(k, &form, first, expr_min(a, expr_sub(a, count, first), expr_int(a, tile->queries)));

    Axes keys = one_axis_of(g->reduction_axes[0], form.keys),
         steps = one_axis_of(g->reduction_axes[1], form.depth);
    Flat query = {kernel_variable(k, "query"), &form.queries}, key = {kernel_variable(k, "key"), &keys};
    Flat channel = {kernel_variable(k, "channel"), &form.channels},
         depth = {kernel_variable(k, "depth"), &steps};
    Argument query_at = reading_function(k, "query_at", query, depth, form.query);
    Argument key_at = reading_function(k, "key_at", key, depth, form.key);
    const Scalar *dot = begin_flat_function(k, "score", query, key, &(Type){TYPE_F32});
    Argument score = end_function(k, at_flat(g, scalar_replace(g, form.score, form.dot, dot), query, key));
    Argument value_at = reading_function(k, "value_at", key, channel, form.value);
    Argument finish = finishing_function(k, query, channel, form.body);
    Argument put = storing_function(k, query, channel, result);
    call(k, NULL, formatted(g, "%s%d>", tile->function, channels), grid->first_row, grid->first_column,
         number_argument(k, count), grid->columns, number_argument(k, seen), number_argument(k, form.depth),
         number_argument(k, expr_int(a, form.attend->drops_nan)), query_at, key_at, score, value_at, finish,
         put);
}

void add_attention(Plan *plan, Value *value, const Attention *attention) {
    Graph *g = plan->g;
    Arith *a = g->arith;
    int channels = expr_bounds(a, axes_count(g, &attention->channels)).high > FEW_CHANNELS ? MANY_CHANNELS
                                                                                           : FEW_CHANNELS;
    const Expr *open = expr_int(a, 1);
    for (const AttentionTile *tile = TILES; tile < TILES + COUNT_OF(TILES); tile++) {
        Kernel *k = device_kernel(g, tile->name, NULL);
        k->family = NULL;
        k->threads = tile->threads;
        Grid grid = tile_grid(k, &attention->batch, &attention->queries, tile->queries, &attention->channels,
                              channels);
        if (!takes_sizes(k, &open, &grid, tile->fewest_tiles, tile->fewest_queries)) continue;
        begin_blocks(k, &grid.tasks);
        attend_tile(k, value, *attention, &grid, tile, channels);
        plan_add(plan, k);
    }
}
