// Chooses the cuts. Any choice gives the right results, since what a rank lacks is gathered; a good one
// leaves each rank few weights and little to exchange.
//
// The best cuts come in blocks: a product that is cut along its sum, with all that feeds only it, back to
// products that are cut along their columns. One all-reduce serves the whole block. That finds the columns
// and rows of an MLP, and the heads of an attention as the finest units that the prover can keep apart.
#include "ir/transform.h"
#include "passes/layout.h"
#include "passes/shard/cuts.h"

// A smaller weight is not worth an exchange of its own.
enum { LONE_WEIGHT_BYTES = 16 << 10 };

// Cuts that are being tried together.
typedef struct {
    Values values;
    Map cuts;
    int weights;          // how many of the values have theirs sliced
    double saved;         // of the constants' bytes, on the rank with the longest share
    int granted, crossed; // how many named tensors it cuts along their own axis, and along another
} Block;

static bool is_free(const Sharding *s, const Value *value) {
    return value->op == OP_COMPUTE && !map_get(&s->cuts, value) && !map_get(&s->mixtures, value);
}

static void note_wishes(Graph *g, Block *block, const Value *value, const Cut *cut) {
    each (wish, g->ranks.wishes) {
        if (wish->value != value) continue;
        bool agrees = !cut->is_reduced && cut->axis == wish->axis;
        block->granted += agrees;
        block->crossed += !agrees;
    }
}

// A product may join a block and be gathered too, as keys are for a cache. One that a norm reads may not: the
// block would then begin with an exchange of its own input.
static bool can_join(const Sharding *s, const Block *block, const Value *value, const Cut *cut) {
    if (!weight_of(s->g, value)) return !is_needed_whole(s, value, cut, &block->cuts);
    const Values *users = map_get(&s->users, value);
    each (user, *users)
        if (*user && (*user)->body->reduces && !map_get(&block->cuts, *user)) return false;
    return true;
}

static void add_to_block(Sharding *s, Block *block, Value *value, Cut cut) {
    push(s, &block->values, value);
    map_put(s->job, &block->cuts, value, keep(s, Cut, cut));
    note_wishes(s->g, block, value, &cut);
}

static void add_operands(Sharding *s, Block *block, const Value *value) {
    Graph *g = s->g;
    Values operands = value_operands(g, value);
    each (operand, operands) {
        Cut cut;
        bool is_constant = (*operand)->op == OP_CONSTANT;
        if (!is_constant && (!is_free(s, *operand) || map_get(&block->cuts, *operand))) continue;
        if (!cut_of_source(g, value, map_get(&block->cuts, value), *operand, &cut)) continue;
        if (is_constant) {
            double kept = (double)share_of(g, cut.units, 0).count->constant / (double)cut.units->constant;
            block->saved += (double)constant_bytes(*operand) * (1 - kept);
            block->weights += *operand == weight_of(g, value);
            note_wishes(g, block, *operand, &cut);
        } else if (can_join(s, block, *operand, &cut)) {
            add_to_block(s, block, *operand, cut);
        }
    }
}

static Block block_from(Sharding *s, Value *last, Cut cut) {
    Block block = {0};
    add_to_block(s, &block, last, cut);
    for (int next = 0; next < block.values.count; next++) add_operands(s, &block, block.values.items[next]);
    return block;
}

// The block that saves the most, of those that start from a cut of the value's sum or of its own axes.
static Block best_block(Sharding *s, Value *value, bool is_reduced) {
    Graph *g = s->g;
    Block best = {0};
    int axes = is_reduced ? reduced_axes(g, value) : value->shape.rank, least_weights = is_reduced ? 2 : 1;
    for (Cut cut = {0, is_reduced, 1}; cut.axis < axes; cut.axis++) {
        const Expr *extent = cut_extent(value, &cut);
        int64_t size = expr_is_constant(extent) ? extent->constant : 0;
        if (size > shape_static_count(&weight_of(g, value)->shape)) continue;
        for (cut.inner = 1; cut.inner <= size / 2; cut.inner++) {
            if (size % cut.inner) continue;
            cut.units = expr_int(g->arith, size / cut.inner);
            Block block = block_from(s, value, cut);
            if (block.weights >= least_weights && !block.crossed && block.saved > best.saved) best = block;
        }
    }
    return best;
}

static void take_block(Sharding *s, const Block *block) {
    each (value, block->values) map_put(s->job, &s->cuts, *value, map_get(&block->cuts, *value));
}

static Cut finest_cut(const Value *value, int axis) {
    return (Cut){axis, false, 1, value->shape.at[axis], 1};
}

// A state grows in place, on every rank.
static bool is_state(Graph *g, const Value *value) {
    each (tie, g->ties)
        if (g->outputs.items[tie->output].value == value) return true;
    return false;
}

static bool find_spread_cut(Sharding *s, const Value *value, const Map *spreading, Cut *own) {
    Values operands = value_operands(s->g, value);
    each (operand, operands) {
        const Cut *theirs = map_get(spreading, *operand);
        if (theirs && cut_of_user(s->g, value, own, *operand, theirs)) return true;
    }
    return false;
}

// Cuts the tensors that the user named, and then each value that can be computed from shares alone.
static void spread_wishes(Sharding *s) {
    Graph *g = s->g;
    Map spreading = {0};
    each (wish, g->ranks.wishes) {
        const Expr *size = wish->value->shape.at[wish->axis];
        if (!expr_is(size, 0))
            map_put(s->job, &spreading, wish->value, keep(s, Cut, finest_cut(wish->value, wish->axis)));
    }
    each (value, s->order) {
        if (!is_free(s, *value) || is_state(g, *value)) continue;
        Cut *cut = map_get(&spreading, *value), found;
        if (!cut && find_spread_cut(s, *value, &spreading, &found)) cut = keep(s, Cut, found);
        if (cut) map_put(s->job, &s->cuts, *value, cut);
        if (cut && !cut->is_reduced) map_put(s->job, &spreading, *value, cut);
    }
}

static bool is_followed(Sharding *s, const ShardWish *wish) {
    if (wish->value->body) return map_get(&s->cuts, wish->value);
    const Values *users = map_get(&s->users, wish->value);
    each (user, *users) {
        const Cut *own = *user ? map_get(&s->cuts, *user) : NULL;
        Cut theirs;
        if (own && cut_of_source(s->g, *user, own, wish->value, &theirs) && theirs.axis == wish->axis)
            return true;
    }
    return false;
}

static void note_user(Sharding *s, const Value *value, Value *user) {
    if (!map_get(&s->users, value)) map_put(s->job, &s->users, value, allocate(s, Values, 1));
    push(s, (Values *)map_get(&s->users, value), user);
}

static Sharding *sharding_new(Graph *g) {
    Sharding *s = keep(g, Sharding, {g->job, g, graph_order(g)});
    s->outputs = job_copy(g->job, g->outputs.items, (size_t)g->outputs.count, sizeof(Port));
    s->orders = wanted_orders(g);
    s->ties = job_copy(g->job, g->ties.items, (size_t)g->ties.count, sizeof(StateTie));
    each (value, s->order) {
        require(
            g, !(*value)->exchange && !g->ranks.rank,
            "the model already tells its ranks apart, so it cannot be sharded; compile it without --shard");
        Values operands = value_operands(g, *value);
        each (operand, operands) note_user(s, *operand, *value);
    }
    each (output, g->outputs) note_user(s, output->value, NULL);
    each (wish, g->ranks.wishes)
        require(
            g, map_get(&s->users, wish->value) && wish->axis < wish->value->shape.rank,
            "'%s' cannot be sharded, since it is unused or was folded into another; name a tensor that is "
            "computed from it",
            wish->name);
    return s;
}

Sharding *choose_sharding(Graph *g) {
    bool is_auto = g->ranks.shards_weights;
    if (g->ranks.count == 1 || (!is_auto && !g->ranks.wishes.count)) return NULL;
    Sharding *s = sharding_new(g);
    // What is proved of a value must hold before any check has run.
    graph_forget_effects(g);
    if (is_auto) find_mixtures(s);
    each (value, s->order) {
        if (!is_free(s, *value) || !weight_of(g, *value)) continue;
        Block block = best_block(s, *value, true);
        if (is_auto || block.granted) take_block(s, &block);
    }
    spread_wishes(s);
    each (value, s->order) {
        const Value *weight = is_auto && is_free(s, *value) ? weight_of(g, *value) : NULL;
        if (!weight || constant_bytes(weight) < LONE_WEIGHT_BYTES || is_state(g, *value)) continue;
        Block block = best_block(s, *value, false);
        take_block(s, &block);
    }
    each (wish, g->ranks.wishes)
        require(g, is_followed(s, wish),
                "'%s' cannot be sharded along axis %d, since nothing reads it in order along that axis",
                wish->name, wish->axis);
    each (value, s->order) {
        const Cut *cut = map_get(&s->cuts, *value);
        if (cut && !cut->is_reduced && is_needed_whole(s, *value, cut, &s->cuts))
            map_put(s->job, &s->gathered, *value, *value);
    }
    return s;
}
