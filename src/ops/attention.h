// Attention, and what prepares its heads.
#pragma once

#include "ops/ops.h"

typedef struct {
    Value *scale;   // NULL for 1 / sqrt(the size of a head)
    double softcap; // 0 for none
    Value *bias;    // added to the scores; may be NULL. A query with -infinity for every key gives zeros
} AttentionOptions;
typedef struct {
    Value *scores, *capped, *biased, *weights; // the steps on the way, widened
    Value *result;
} Attention;
// On [batch, heads, tokens, size]. Consecutive heads of queries may share a head of keys and values.
Attention op_attention(Graph *g, Value *queries, Value *keys, Value *values, AttentionOptions options);

// Between [batch, tokens, heads * size] and [batch, heads, tokens, size].
Value *op_split_heads(Graph *g, Value *x, const Expr *heads);
Value *op_merge_heads(Graph *g, Value *x);
Value *op_share_heads(Graph *g, Value *x, const Expr *heads); // repeats each, to make this many
Value *op_after_past(Graph *g, Value *past, Value *x);        // joins the tokens; `past` may be NULL
// Adds -infinity to a bias, which may be NULL, wherever `visible` is false.
Value *op_hide_others(Graph *g, Value *bias, Value *visible, Type type);
// Turns the first pairs of each head by angles of [batch, tokens, pairs]. The two members of a pair are
// neighbours, or else as far apart as there are pairs.
Value *op_rotate(Graph *g, Value *x, Value *cosines, Value *sines, bool interleaved);

typedef struct {
    Value *queries, *keys, *values; // [batch, heads, tokens, size]
    Value *decay, *rates;           // broadcast to the keys; may be NULL
    bool keeps_states;
} LinearAttention;
// From a state of [batch, heads, key size, value size]: the last state, the results, and perhaps every state.
Values op_linear_attention(Graph *g, LinearAttention all, Value *state);
