// The collectives of docs/ranks.md. In groups of one rank they are plain ops.
#pragma once

#include "ir/exchange.h"
#include "ops/ops.h"

// How ranks' elements are combined: always in the order of the peers, so all get the same bits on every run.
typedef enum { ACROSS_SUM, ACROSS_PROD, ACROSS_MIN, ACROSS_MAX, ACROSS_AVG } Across;
#define ACROSS_NAMES "sum prod min max avg"

Value *op_all_reduce(Graph *g, Value *x, Across how, RankGroups groups);
Value *op_reduce_scatter(Graph *g, Value *x, Across how, int axis, RankGroups groups);
Value *op_reduce_to_root(Graph *g, Value *x, Across how, RankGroups groups); // zeros elsewhere
Value *op_all_gather(Graph *g, Value *x, int axis, RankGroups groups);
Value *op_gather_to_root(Graph *g, Value *x, int axis, RankGroups groups);
Value *op_broadcast_from_root(Graph *g, Value *x, RankGroups groups);
Value *op_scatter_from_root(Graph *g, Value *x, int axis, RankGroups groups);
Value *op_all_to_all(Graph *g, Value *x, int split_axis, int concat_axis, RankGroups groups);

// A dense exchange along the first axis, which it ensures can be split.
Value *op_exchange(Graph *g, pliant_exchange_kind kind, Value *x, RankGroups groups, Shape agreed);

typedef struct {
    Value *input, *output, *input_offsets, *send_sizes, *output_offsets, *recv_sizes;
} Ragged;
// Lowered as the graph's `ranks` say.
Value *op_ragged_all_to_all(Graph *g, Ragged operands, RankGroups groups);
// The same for slices that lie end to end in the order of their slots, in x and in the `rows` of the result.
Value *op_packed_all_to_all(Graph *g, Value *x, Value *send_sizes, Value *recv_sizes, const Expr *rows,
                            RankGroups groups);
