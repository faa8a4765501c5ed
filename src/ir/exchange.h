// Exchanges of tensors between ranks. They only move elements, along the first axis; ops/collectives.h builds
// all else from them. An exchange is an effect, so every rank takes the same ones in the same order.
#pragma once

#include "ir/graph.h"
#include "runtime/abi.h"

enum { MAX_RANKS = 4096 };

// All the ranks, cut into groups of `size`. A peer is a position in a group.
typedef struct {
    int size;
    const int *ranks;
} RankGroups;

RankGroups one_group(Graph *g);
// Fails unless each rank is listed once, and the groups come out even.
RankGroups groups_listed(Graph *g, const int64_t *ranks, int count, int64_t size);
bool is_one_group(Graph *g, const RankGroups *groups); // and in order
const char *groups_string(Graph *g, const RankGroups *groups);

struct Exchange {
    pliant_exchange_kind kind;
    RankGroups groups;
    // The run fails unless a group's ranks agree on these, and they decide the sizes of what is sent.
    Shape agreed;
    Value *result;
};

extern const char *const EXCHANGE_NAMES[];
static inline int exchange_operand_count(pliant_exchange_kind kind) {
    return kind == PLIANT_RAGGED_ALL_TO_ALL ? 6 : 1;
}

// Returns the result. A first axis that is split must be known to divide by the size of a group. In a group
// of one, only a ragged exchange is built, and any other is its operand.
Value *graph_exchange(Graph *g, pliant_exchange_kind kind, RankGroups groups, Shape agreed, Values operands);
