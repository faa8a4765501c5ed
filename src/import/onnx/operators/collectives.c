// Collectives. Their domain is Pliant's own.
#include "ops/collectives.h"

#include "import/onnx/importer.h"

static RankGroups groups_of(Graph *g, Call *c) {
    Integers ranks = {0};
    if (find_argument(c, "groups"))
        ranks = constant_integers(c, "groups");
    else
        for (int rank = 0; rank < g->ranks.count; rank++) push(g, &ranks, rank);
    int64_t size = find_argument(c, "group_size") ? constant_integer(c, "group_size") : ranks.count;
    return groups_listed(g, ranks.items, ranks.count, size);
}

static int axis_of(Call *c, const char *name) { return constant_axis(c, name, tensor(c, "x")->shape.rank); }
static Across across(Call *c) { return (Across)choice(c, "op", ACROSS_NAMES); }

static Value *all_reduce(Graph *g, Call *c) {
    return op_all_reduce(g, tensor(c, "x"), across(c), groups_of(g, c));
}

static Value *reduce_scatter(Graph *g, Call *c) {
    return op_reduce_scatter(g, tensor(c, "x"), across(c), axis_of(c, "axis"), groups_of(g, c));
}

static Value *all_gather(Graph *g, Call *c) {
    return op_all_gather(g, tensor(c, "x"), axis_of(c, "axis"), groups_of(g, c));
}

static Value *broadcast(Graph *g, Call *c) {
    return op_broadcast_from_root(g, tensor(c, "x"), groups_of(g, c));
}

static Value *scatter(Graph *g, Call *c) {
    return op_scatter_from_root(g, tensor(c, "x"), axis_of(c, "axis"), groups_of(g, c));
}

static Value *gather(Graph *g, Call *c) {
    return op_gather_to_root(g, tensor(c, "x"), axis_of(c, "axis"), groups_of(g, c));
}

static Value *all_to_all(Graph *g, Call *c) {
    return op_all_to_all(g, tensor(c, "x"), axis_of(c, "split_axis"), axis_of(c, "concat_axis"),
                         groups_of(g, c));
}

static Value *ragged(Graph *g, Call *c) {
    Value *const *x = c->inputs.items;
    return op_ragged_all_to_all(g, (Ragged){x[0], x[1], x[2], x[3], x[4], x[5]}, groups_of(g, c));
}

#define GROUPS "groups? group_size?"
#define RAGGED "input output input_offsets send_sizes output_offsets recv_sizes; "

// A model may import no standard opset at all, so these start from 0.
// clang-format off
const Operator COLLECTIVE_OPERATORS[] = {
    {"ai.pliant.AllGather",         0, "x; axis=0 " GROUPS,                     all_gather},
    {"ai.pliant.AllReduce",         0, "x; op=sum " GROUPS,                     all_reduce},
    {"ai.pliant.AllToAll",          0, "x; split_axis=0 concat_axis=0 " GROUPS, all_to_all},
    {"ai.pliant.BroadcastFromRoot", 0, "x; " GROUPS,                            broadcast},
    {"ai.pliant.GatherToRoot",      0, "x; axis=0 " GROUPS,                     gather},
    {"ai.pliant.RaggedAllToAll",    0, RAGGED GROUPS,                           ragged},
    {"ai.pliant.ReduceScatter",     0, "x; op=sum axis=0 " GROUPS,              reduce_scatter},
    {"ai.pliant.ScatterFromRoot",   0, "x; axis=0 " GROUPS,                     scatter},
    {0},
};
// clang-format on
