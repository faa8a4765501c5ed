// ONNX Runtime's own attention ops.
#include "import/onnx/importer.h"
#include "ops/attention.h"

// Where the tokens at `places` may look, of those at 0 up to `keys`. A window counts the token itself.
static Value *causal_bias(Graph *g, Value *bias, Value *places, const Expr *keys, int64_t window, Type type) {
    Value *visible =
        FORMULA(g, "key <= place && (window < 0 || place - key < window)", {"key", op_iota(g, keys)},
                {"place", op_unsqueeze(g, places, one_axis(places->shape.rank))},
                {"window", op_scalar(g, TYPE_I64, (double)window)});
    return op_hide_others(g, bias, visible, type);
}

// A vector has the end of each text, and then perhaps the start of each. Anything else is 0 where it hides.
static Value *unmasked(Graph *g, Value *mask, const Expr *batch, const Expr *keys) {
    Arith *a = g->arith;
    require_rank(g, "the mask", mask, 1, 3);
    if (mask->shape.rank > 1)
        return op_unsqueeze(g, FORMULA(g, "x > 0", {"x", mask}), axis_range(1, 5 - mask->shape.rank));
    const Expr *count = mask->shape.at[0];
    ensure(g, expr_or(a, expr_eq(a, count, batch), expr_eq(a, count, expr_scale(a, batch, 2))),
           "a mask of %E lengths does not fit a batch of %E", count, batch);
    mask = op_pad_end(g, op_cast(g, TYPE_I64, mask), 0, expr_sub(a, expr_scale(a, batch, 2), count));
    mask = op_unsqueeze(g, mask, axis_range(1, 4));
    return FORMULA(g, "start <= key && key < end", {"key", op_iota(g, keys)},
                   {"end", op_narrow(g, mask, 0, expr_int(a, 0), batch)},
                   {"start", op_narrow(g, mask, 0, batch, batch)});
}

// NULL where it is absent or 0.
static Value *scale_of(Call *c) {
    return optional(c, "scale") && constant_real(c, "scale") ? tensor(c, "scale") : NULL;
}

static Value *attend(Graph *g, Call *c, Value *q, Value *k, Value *v, const Expr *earlier) {
    Type type = op_widen(g, q)->type;
    Value *bias = optional(c, "attention_bias");
    if (bias) bias = op_widen(g, bias);
    if (optional(c, "mask")) {
        Value *penalty = op_where(g, unmasked(g, tensor(c, "mask"), q->shape.at[0], k->shape.at[2]),
                                  op_scalar(g, type, 0), op_cast(g, type, tensor(c, "mask_filter_value")));
        bias = bias ? op_add(g, bias, penalty) : penalty;
    }
    if (flag(c, "unidirectional")) {
        // One query alone sees everything.
        Value *places = FORMULA(g, "count == 1 ? keys : earlier + k", {"count", op_size(g, q->shape.at[2])},
                                {"keys", op_size(g, k->shape.at[2])}, {"earlier", op_size(g, earlier)},
                                {"k", op_iota(g, q->shape.at[2])});
        bias = causal_bias(g, bias, places, k->shape.at[2], -1, type);
    }
    return op_merge_heads(g, op_attention(g, q, k, v, (AttentionOptions){scale_of(c), .bias = bias}).result);
}

static Value *self_attention(Graph *g, Call *c) {
    Arith *a = g->arith;
    Value *x = tensor(c, "x"), *weights = tensor(c, "weights"), *bias = optional(c, "bias"),
          *past = optional(c, "past");
    require(g, !flag(c, "do_rotary") && !flag(c, "past_present_share_buffer"),
            "'do_rotary' and 'past_present_share_buffer' are not supported");
    require_rank(g, "the weights", weights, 2, 2);
    Exprs widths = {0};
    if (optional(c, "qkv_hidden_sizes")) widths = size_list(c, "qkv_hidden_sizes");
    while (widths.count < 3)
        push(g, &widths, divide_evenly(g, "the width of the weights", weights->shape.at[1], expr_int(a, 3)));
    Value *projected = op_matmul(g, op_widen(g, x), op_widen(g, weights));
    if (bias) projected = op_add(g, projected, op_widen(g, bias));
    require_rank(g, "the input", projected, 3, 3);
    Values parts = op_split(g, op_cast(g, x->type, projected), 2, widths);
    if (past) require_rank(g, "the past", past, 5, 5);
    if (past)
        ensure(g, expr_eq(a, past->shape.at[0], expr_int(a, 2)), "the past %S must hold keys and values",
               &past->shape);
    Value **qkv = parts.items;
    for (int k = 0; k < 3; k++) qkv[k] = op_split_heads(g, qkv[k], one_size(c, "num_heads"));
    for (int k = 0; k < 2; k++)
        qkv[k + 1] = op_after_past(g, past ? op_slice_at(g, past, 0, expr_int(a, k)) : NULL, qkv[k + 1]);
    if (wants_output(c, 1)) set_output(c, 1, op_stack(g, (Values){qkv + 1, 2}, 0));
    return attend(g, c, qkv[0], qkv[1], qkv[2], past ? past->shape.at[3] : expr_int(a, 0));
}

// One of several tensors that lie side by side in [batch, tokens, heads, which, size].
static Value *unpacked(Graph *g, Value *x, int which, int count) {
    ensure(g, expr_eq(g->arith, x->shape.at[3], expr_int(g->arith, count)), "%S must pack %d tensors",
           &x->shape, count);
    return op_flatten(g, op_slice_at(g, x, 3, expr_int(g->arith, which)), 2, 4);
}

static Value *multi_head_attention(Graph *g, Call *c) {
    Arith *a = g->arith;
    Value *query = tensor(c, "query"), *bias = optional(c, "bias"), *past = optional(c, "past_key");
    Value *qkv[] = {query, optional(c, "key"), optional(c, "value")};
    int packed = query->shape.rank == 5 ? 0 : tensor(c, "key")->shape.rank == 5 ? 1 : 3;
    for (int k = 2; k >= packed; k--) qkv[k] = unpacked(g, qkv[packed], k - packed, 3 - packed);
    require(g, qkv[2], "'value' must be given");
    if (bias) require_rank(g, "the bias", bias, 1, 1);
    const Expr *start = expr_int(a, 0), *heads = one_size(c, "num_heads");
    for (int k = 0; k < 3; k++) {
        // Keys and values that come with heads are from a cache, and have their bias already.
        if (k && qkv[k]->shape.rank == 4) continue;
        require_rank(g, "an input", qkv[k], 3, 3);
        const Expr *end = expr_add(a, start, qkv[k]->shape.at[2]);
        if (bias) qkv[k] = op_add(g, qkv[k], op_slice(g, bias, 0, start, end, expr_int(a, 1)));
        qkv[k] = op_split_heads(g, qkv[k], heads);
        start = end;
    }
    qkv[1] = op_after_past(g, past, qkv[1]);
    qkv[2] = op_after_past(g, optional(c, "past_value"), qkv[2]);
    set_output(c, 1, qkv[1]);
    set_output(c, 2, qkv[2]);
    return attend(g, c, qkv[0], qkv[1], qkv[2], past ? past->shape.at[2] : expr_int(a, 0));
}

// `positions` is [batch, tokens], or one number for where they start.
static Value *rotate_at(Graph *g, Call *c, Value *x, Value *positions, bool interleaved) {
    if (positions->shape.rank < 2)
        positions = op_unsqueeze(
            g,
            op_add(g, op_cast(g, TYPE_I64, op_reshape(g, positions, (Shape){0})), op_iota(g, x->shape.at[2])),
            one_axis(0));
    Value *cosines = op_gather(g, tensor(c, "cos"), positions, 0);
    return op_rotate(g, x, cosines, op_gather(g, tensor(c, "sin"), positions, 0), interleaved);
}

static Value *rotary_embedding(Graph *g, Call *c) {
    Value *x = tensor(c, "x"), *cosines = tensor(c, "cos");
    require_rank(g, "the input", x, 3, 4);
    require_rank(g, "the cosines", cosines, 2, 2);
    require(g, constant_real(c, "scale") == 1 && !flag(c, "is_packed_batching"),
            "'scale' and 'is_packed_batching' are not supported");
    if (x->shape.rank == 4) return rotate_at(g, c, x, tensor(c, "positions"), flag(c, "interleaved"));
    const Expr *heads = flag(c, "num_heads") ? one_size(c, "num_heads")
                                             : divide_evenly(g, "the hidden size", x->shape.at[2],
                                                             expr_scale(g->arith, cosines->shape.at[1], 2));
    return op_merge_heads(
        g, rotate_at(g, c, op_split_heads(g, x, heads), tensor(c, "positions"), flag(c, "interleaved")));
}

// A cache of `length` tokens: for each text, `starts` tokens of the past, then the new ones, then zeros.
static Value *write_cache(Graph *g, Value *past, Value *fresh, Value *starts, const Expr *length) {
    Arith *a = g->arith;
    Value *all = op_after_past(g, past, fresh);
    Shape shape = all->shape;
    shape.at[2] = length;
    Value *from = FORMULA(g, "max(min(t < start ? t : t - start + old, end), 0)",
                          {"t", op_unsqueeze(g, op_iota(g, length), one_axis(1))},
                          {"start", op_unsqueeze(g, starts, axis_range(1, 4))},
                          {"old", op_size(g, past ? past->shape.at[2] : expr_int(a, 0))},
                          {"end", op_size(g, all->shape.at[2])});
    return op_take_elements(g, op_pad_end(g, all, 2, expr_int(a, 1)), op_expand(g, from, shape), 2);
}

static void grouped_inputs(Graph *g, Call *c, Value **qkv) {
    Arith *a = g->arith;
    const Expr *heads = one_size(c, "num_heads"), *shared = one_size(c, "kv_num_heads");
    if (optional(c, "key")) {
        qkv[0] = op_split_heads(g, tensor(c, "query"), heads);
        qkv[1] = op_split_heads(g, tensor(c, "key"), shared);
        qkv[2] = op_split_heads(g, tensor(c, "value"), shared);
        return;
    }
    Value *all = op_split_heads(g, tensor(c, "query"), expr_add(a, heads, expr_scale(a, shared, 2)));
    Values parts = op_split(g, all, 1, (Exprs){(const Expr *[]){heads, shared, shared}, 3});
    for (int k = 0; k < 3; k++) qkv[k] = parts.items[k];
}

static Value *group_query_attention(Graph *g, Call *c) {
    Arith *a = g->arith;
    Value *qkv[3], *past = optional(c, "past_key"), *bias = optional(c, "attention_bias");
    require(g, constant_integer(c, "smooth_softmax") != 1, "'smooth_softmax' is not supported");
    grouped_inputs(g, c, qkv);
    if (past) require_rank(g, "the past", past, 4, 4);
    const Expr *tokens = qkv[0]->shape.at[2], *total = one_size(c, "total"),
               *old = past ? past->shape.at[2] : expr_int(a, 0);
    const Expr *length = expr_max(a, total, old);
    Value *lasts = op_cast(g, TYPE_I64, op_reshape(g, tensor(c, "lasts"), SHAPE(qkv[0]->shape.at[0])));
    // A first prompt may be padded at its end. Later tokens end where each text does.
    Value *starts = FORMULA(g, "tokens == total ? 0 : last + 1 - tokens", {"last", lasts},
                            {"tokens", op_size(g, tokens)}, {"total", op_size(g, total)});
    Value *fits =
        FORMULA(g, "0 <= start && start <= old && start + tokens <= length", {"start", starts},
                {"old", op_size(g, old)}, {"tokens", op_size(g, tokens)}, {"length", op_size(g, length)});
    ensure_each(g, fits->shape, load(g, fits, axes_of(g, 1)),
                "a text that ends at %V does not fit %E old tokens and %E new ones",
                load(g, lasts, axes_of(g, 1)), old, tokens);

    Value *places = op_add(g, op_unsqueeze(g, starts, one_axis(1)), op_iota(g, tokens));
    for (int k = 0; k < 2 && flag(c, "do_rotary"); k++)
        qkv[k] = rotate_at(g, c, qkv[k], optional(c, "positions") ? tensor(c, "positions") : places,
                           flag(c, "rotary_interleaved"));
    Value *keys = write_cache(g, past, qkv[1], starts, length);
    Value *values = write_cache(g, optional(c, "past_value"), qkv[2], starts, length);
    set_output(c, 1, keys);
    set_output(c, 2, values);

    Type type = op_widen(g, keys)->type;
    bias = causal_bias(g, bias ? op_widen(g, bias) : NULL, op_unsqueeze(g, places, one_axis(1)), length,
                       constant_integer(c, "local_window_size"), type);
    AttentionOptions options = {scale_of(c), constant_real(c, "softcap"), bias};
    return op_merge_heads(g, op_attention(g, qkv[0], keys, values, options).result);
}

#define MASKED "num_heads scale? unidirectional=0 mask_filter_value=-10000.0 "

// clang-format off
const Operator FUSED_ATTENTION_OPERATORS[] = {
    {"com.microsoft.Attention",           0, "x weights bias? mask? past? attention_bias?; " MASKED
                                             "qkv_hidden_sizes? do_rotary? past_present_share_buffer?",
     self_attention},
    {"com.microsoft.GroupQueryAttention", 0, "query key? value? past_key? past_value? lasts total cos? sin? "
                                             "positions? attention_bias?; num_heads kv_num_heads scale? "
                                             "softcap=0.0 local_window_size=-1 do_rotary=0 "
                                             "rotary_interleaved=0 smooth_softmax=0",
     group_query_attention},
    {"com.microsoft.MultiHeadAttention",  0, "query key? value? bias? mask? attention_bias? past_key? "
                                             "past_value?; " MASKED,
     multi_head_attention},
    {"com.microsoft.RotaryEmbedding",     0, "x positions cos sin; interleaved=0 num_heads=0 scale=1.0 "
                                             "rotary_embedding_dim? is_packed_batching?",
     rotary_embedding},
    {0},
};
// clang-format on
