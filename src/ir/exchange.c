#include "ir/exchange.h"

#include <inttypes.h>

#include "ir/transform.h"

const char *const EXCHANGE_NAMES[] = {
    [PLIANT_ALL_GATHER] = "all_gather",
    [PLIANT_ALL_TO_ALL] = "all_to_all",
    [PLIANT_BROADCAST_FROM_ROOT] = "broadcast_from_root",
    [PLIANT_SCATTER_FROM_ROOT] = "scatter_from_root",
    [PLIANT_GATHER_TO_ROOT] = "gather_to_root",
    [PLIANT_RAGGED_ALL_TO_ALL] = "ragged_all_to_all",
};

RankGroups one_group(Graph *g) {
    int *ranks = allocate(g, int, g->ranks.count);
    for (int rank = 0; rank < g->ranks.count; rank++) ranks[rank] = rank;
    return (RankGroups){g->ranks.count, ranks};
}

RankGroups groups_listed(Graph *g, const int64_t *ranks, int count, int64_t size) {
    require(g, count == g->ranks.count,
            "the groups list %d ranks, but the model is compiled for %d; set --ranks", count, g->ranks.count);
    require(g, size > 0 && count % size == 0, "%d ranks cannot be cut into groups of %" PRId64, count, size);
    int *listed = allocate(g, int, count);
    bool *seen = allocate(g, bool, count);
    for (int at = 0; at < count; at++) {
        require(g, 0 <= ranks[at] && ranks[at] < count && !seen[ranks[at]],
                "the groups must list each rank from 0 to %d once, but %" PRId64 " is not one that is left",
                count - 1, ranks[at]);
        listed[at] = (int)ranks[at];
        seen[listed[at]] = true;
    }
    return (RankGroups){(int)size, listed};
}

bool is_one_group(Graph *g, const RankGroups *groups) {
    for (int at = 0; at < g->ranks.count; at++)
        if (groups->ranks[at] != at) return false;
    return groups->size == g->ranks.count;
}

const char *groups_string(Graph *g, const RankGroups *groups) {
    Text text = text_new(g->job);
    for (int at = 0; at < g->ranks.count; at++)
        text_printf(&text, "%s%d", !at ? "[[" : at % groups->size ? ", " : "], [", groups->ranks[at]);
    return formatted(g, "%s]]", text_string(&text));
}

Value *graph_exchange(Graph *g, pliant_exchange_kind kind, RankGroups groups, Shape agreed, Values operands) {
    Arith *a = g->arith;
    bool is_ragged = kind == PLIANT_RAGGED_ALL_TO_ALL;
    if (groups.size == 1 && !is_ragged) return operands.items[0];
    Shape shape = operands.items[is_ragged]->shape;
    if (kind == PLIANT_ALL_GATHER || kind == PLIANT_GATHER_TO_ROOT)
        shape.at[0] = expr_scale(a, shape.at[0], groups.size);
    if (kind == PLIANT_SCATTER_FROM_ROOT) shape.at[0] = expr_div(a, shape.at[0], expr_int(a, groups.size));
    shape = shape_simplify(g, shape);
    Value *result = keep(g, Value, {OP_RECEIVED, operands.items[0]->type, shape, shape, .origin = g->origin});
    Values passed = {0};
    each (operand, operands) push(g, &passed, *operand);
    graph_build(g, (Value){OP_EXCHANGE, TYPE_BOOL, .body = scalar_of(g, TYPE_BOOL, 1), .passed = passed,
                           .exchange = keep(g, Exchange, {kind, groups, agreed, result})});
    return result;
}
