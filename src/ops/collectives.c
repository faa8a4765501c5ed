// The dense collectives: views before and after an exchange along the first axis, and local reductions.
#include "ops/collectives.h"

// Below this, one exchange of all of a tensor is quicker than two of its parts.
enum { SMALL_REDUCTION_ELEMENTS = 4096 };

static const Expr *part_size(Graph *g, const Value *x, int axis, int peers) {
    Arith *a = g->arith;
    const Expr *size = x->shape.at[axis], *count = expr_int(a, peers);
    ensure(g, expr_eq(a, expr_mod(a, size, count), expr_int(a, 0)),
           "axis %d has size %E, which cannot be split among %d ranks", axis, size, peers);
    return expr_simplify(a, expr_div(a, size, count));
}

Value *op_exchange(Graph *g, pliant_exchange_kind kind, Value *x, RankGroups groups, Shape agreed) {
    if (kind != PLIANT_BROADCAST_FROM_ROOT) require_rank(g, "the input", x, 1, MAX_RANK);
    if (kind == PLIANT_ALL_TO_ALL || kind == PLIANT_SCATTER_FROM_ROOT) part_size(g, x, 0, groups.size);
    return graph_exchange(g, kind, groups, agreed, (Values){&x, 1});
}

// The parts of an axis, one after another along a new first axis.
static Value *take_apart(Graph *g, Value *x, int axis, int peers) {
    Shape parts = SHAPE(expr_int(g->arith, peers), part_size(g, x, axis, peers));
    return op_move_axis(g, op_reshape(g, x, shape_splice(g, &x->shape, axis, parts)), axis, 0);
}

// The reverse. Each part is read under a guard, which keeps divisions out of the loops.
static Value *put_together(Graph *g, Value *parts, int axis) {
    if (!axis) return op_flatten(g, parts, 0, 2);
    Values pieces = {0};
    for (int peer = 0; peer < parts->shape.at[0]->constant; peer++)
        push(g, &pieces, op_slice_at(g, parts, 0, expr_int(g->arith, peer)));
    return op_concat(g, pieces, axis);
}

static Value *stack_peers(Graph *g, pliant_exchange_kind kind, Value *x, RankGroups groups, Shape agreed) {
    return op_exchange(g, kind, op_unsqueeze(g, x, one_axis(0)), groups, agreed);
}

static Value *gather(Graph *g, pliant_exchange_kind kind, Value *x, int axis, RankGroups groups) {
    if (!axis) return op_exchange(g, kind, x, groups, x->shape);
    return put_together(g, stack_peers(g, kind, x, groups, x->shape), axis);
}

Value *op_all_gather(Graph *g, Value *x, int axis, RankGroups groups) {
    return gather(g, PLIANT_ALL_GATHER, x, axis, groups);
}

Value *op_gather_to_root(Graph *g, Value *x, int axis, RankGroups groups) {
    return gather(g, PLIANT_GATHER_TO_ROOT, x, axis, groups);
}

Value *op_broadcast_from_root(Graph *g, Value *x, RankGroups groups) {
    return op_exchange(g, PLIANT_BROADCAST_FROM_ROOT, x, groups, x->shape);
}

Value *op_scatter_from_root(Graph *g, Value *x, int axis, RankGroups groups) {
    if (!axis) return op_exchange(g, PLIANT_SCATTER_FROM_ROOT, x, groups, x->shape);
    Value *parts = take_apart(g, x, axis, groups.size);
    return op_squeeze(g, op_exchange(g, PLIANT_SCATTER_FROM_ROOT, parts, groups, x->shape), one_axis(0));
}

static Value *trade_parts(Graph *g, Value *x, int axis, RankGroups groups, Shape agreed) {
    return op_exchange(g, PLIANT_ALL_TO_ALL, take_apart(g, x, axis, groups.size), groups, agreed);
}

Value *op_all_to_all(Graph *g, Value *x, int split_axis, int concat_axis, RankGroups groups) {
    if (!split_axis && !concat_axis) return op_exchange(g, PLIANT_ALL_TO_ALL, x, groups, x->shape);
    return put_together(g, trade_parts(g, x, split_axis, groups, x->shape), concat_axis);
}

static Value *combine_peers(Graph *g, Value *stacked, Across how) {
    static const Function FUNCTIONS[] = {FN_ADD, FN_MUL, FN_MIN, FN_MAX};
    Value *total = how == ACROSS_AVG ? op_mean(g, stacked, one_axis(0))
                                     : op_reduce(g, FUNCTIONS[how], stacked, one_axis(0));
    return op_squeeze(g, total, one_axis(0));
}

Value *op_reduce_scatter(Graph *g, Value *x, Across how, int axis, RankGroups groups) {
    return combine_peers(g, trade_parts(g, x, axis, groups, x->shape), how);
}

Value *op_reduce_to_root(Graph *g, Value *x, Across how, RankGroups groups) {
    return combine_peers(g, stack_peers(g, PLIANT_GATHER_TO_ROOT, x, groups, x->shape), how);
}

// Each peer combines one part of the elements, and all then gather those. Two peers gain nothing by that.
Value *op_all_reduce(Graph *g, Value *x, Across how, RankGroups groups) {
    Arith *a = g->arith;
    const Expr *count = shape_count(g, &x->shape), *zero = expr_int(a, 0);
    if (groups.size <= 2 || expr_bounds(a, count).high <= SMALL_REDUCTION_ELEMENTS)
        return combine_peers(g, stack_peers(g, PLIANT_ALL_GATHER, x, groups, x->shape), how);

    const Expr *padded = expr_scale(a, expr_ceil_div(a, count, expr_int(a, groups.size)), groups.size);
    Value *flat = op_pad_end(g, op_reshape(g, x, SHAPE(count)), 0, expr_sub(a, padded, count));
    Value *part = combine_peers(g, trade_parts(g, flat, 0, groups, x->shape), how);
    return op_reshape(g, op_narrow(g, op_all_gather(g, part, 0, groups), 0, zero, count), x->shape);
}
