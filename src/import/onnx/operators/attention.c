// Attention and rotary embeddings.
#include <math.h>

#include "import/onnx/importer.h"

// An input as [batch, heads, tokens, size]. It may come as [batch, tokens, heads * size].
static Value *with_heads(Graph *g, Call *c, const char *name, const char *heads_name) {
    Value *x = tensor(c, name);
    require_rank(g, name, x, 3, 4);
    if (x->shape.rank == 4) return x;
    const Expr *heads = one_size(c, heads_name);
    ensure(g, expr_lt(g->arith, expr_int(g->arith, 0), heads), "there cannot be %E heads", heads);
    const Expr *size = divide_evenly(g, "the hidden size", x->shape.at[2], heads);
    return op_move_axis(g, op_reshape(g, x, shape_splice(g, &x->shape, 2, SHAPE(heads, size))), 2, 1);
}

static Value *laid_out_like(Graph *g, Value *y, const Value *input) {
    return input->shape.rank == 4 ? y : op_flatten(g, op_move_axis(g, y, 1, 2), 2, 4);
}

static Value *after_past(Graph *g, Value *past, Value *present) {
    if (!past) return present;
    require_rank(g, "the past", past, 4, 4);
    return op_concat(g, (Values){(Value *[]){past, present}, 2}, 2);
}

// Adds -infinity to the bias wherever `visible` is false.
static Value *hide_others(Graph *g, Value *bias, Value *visible, Type type) {
    Value *penalty = op_where(g, visible, op_scalar(g, type, 0), op_scalar(g, type, -INFINITY));
    return bias ? op_add(g, bias, penalty) : penalty;
}

// A mask that is too short hides the keys past its end.
static Value *mask_bias(Graph *g, Value *mask, const Expr *keys, Type type) {
    require_rank(g, "the mask", mask, 1, 4);
    Value *bias = mask->type == TYPE_BOOL ? hide_others(g, NULL, mask, type) : op_cast(g, type, mask);
    int last = mask->shape.rank - 1;
    ensure(g, expr_le(g->arith, mask->shape.at[last], keys), "the mask %S is longer than the %E keys",
           &mask->shape, keys);
    Shape before = shape_filled(g, last + 1, 0), after = before;
    after.at[last] = expr_sub(g->arith, keys, mask->shape.at[last]);
    return op_pad(g, bias, before, after, scalar_of(g, type, -INFINITY));
}

static Value *attention_bias(Graph *g, Call *c, Value *q, const Value *k) {
    Type type = op_widen(g, q)->type;
    Value *mask = optional(c, "mask"), *past = optional(c, "past_keys"), *lengths = optional(c, "lengths");
    Value *bias = mask ? mask_bias(g, mask, k->shape.at[2], type) : NULL, *key = op_iota(g, k->shape.at[2]);
    Value *earlier = op_size(g, past ? past->shape.at[2] : expr_int(g->arith, 0));
    if (lengths) {
        require(g, !past, "it cannot have both a past and the lengths of a cache");
        ensure_shape(g, "the lengths", lengths, SHAPE(q->shape.at[0]));
        lengths = op_unsqueeze(g, lengths, axis_range(1, 4));
        earlier = op_sub(g, lengths, op_size(g, q->shape.at[2]));
        bias = hide_others(g, bias, op_binary(g, FN_LT, key, lengths), type);
    }
    Value *query = op_add(g, op_unsqueeze(g, op_iota(g, q->shape.at[2]), one_axis(1)), earlier);
    int64_t left = constant_integer(c, "left_window_size");
    int64_t right = flag(c, "is_causal") ? 0 : constant_integer(c, "right_window_size");
    if (left >= 0)
        bias = hide_others(
            g, bias, op_binary(g, FN_LE, query, op_add(g, key, op_scalar(g, TYPE_I64, (double)left))), type);
    if (right >= 0)
        bias = hide_others(
            g, bias, op_binary(g, FN_LE, key, op_add(g, query, op_scalar(g, TYPE_I64, (double)right))), type);
    return bias;
}

static Value *attention(Graph *g, Call *c) {
    Value *q = with_heads(g, c, "q", "q_num_heads");
    Value *k = after_past(g, optional(c, "past_keys"), with_heads(g, c, "k", "kv_num_heads"));
    Value *v = after_past(g, optional(c, "past_values"), with_heads(g, c, "v", "kv_num_heads"));
    AttentionOptions options = {optional(c, "scale"), constant_real(c, "softcap"),
                                attention_bias(g, c, q, k)};
    Attention steps = op_attention(g, q, k, v, options);
    Value *shown[] = {steps.scores, steps.capped, steps.biased, steps.weights};
    int64_t mode = constant_integer(c, "qk_matmul_output_mode");
    require(g, mode >= 0 && mode < COUNT_OF(shown), "'qk_matmul_output_mode' must be 0 to 3");
    set_output(c, 1, k);
    set_output(c, 2, v);
    set_output(c, 3, op_cast(g, q->type, shown[mode]));
    return laid_out_like(g, steps.result, tensor(c, "q"));
}

// A cache of cosines or sines, as [batch, 1, tokens, pairs].
static Value *angles(Graph *g, Call *c, const char *name, const Value *pairs) {
    Value *cache = tensor(c, name), *positions = optional(c, "positions");
    require_rank(g, name, cache, positions ? 2 : 3, positions ? 2 : 3);
    cache = op_unsqueeze(g, positions ? op_gather(g, cache, positions, 0) : cache, one_axis(1));
    ensure_broadcasts(g, name, cache, pairs->shape);
    return cache;
}

static Value *rotary_embedding(Graph *g, Call *c) {
    Arith *a = g->arith;
    Value *x = with_heads(g, c, "x", "num_heads");
    const Expr *zero = expr_int(a, 0), *one = expr_int(a, 1), *two = expr_int(a, 2), *size = x->shape.at[3];
    const Expr *turned = flag(c, "rotary_embedding_dim") ? one_size(c, "rotary_embedding_dim") : size;
    const Expr *half = divide_evenly(g, "the size to rotate", turned, two);
    Values parts = op_split(g, x, 3, (Exprs){(const Expr *[]){turned, expr_sub(a, size, turned)}, 2});

    // The two members of a pair are neighbours, or half the size apart.
    int member = flag(c, "interleaved") ? 4 : 3;
    Value *pairs = op_reshape(
        g, parts.items[0], shape_splice(g, &x->shape, 3, member == 4 ? SHAPE(half, two) : SHAPE(two, half)));
    Value *re = op_squeeze(g, op_narrow(g, pairs, member, zero, one), one_axis(member));
    Value *im = op_squeeze(g, op_narrow(g, pairs, member, one, one), one_axis(member));
    Value *cosines = angles(g, c, "cos", re), *sines = angles(g, c, "sin", re);
    Operand operands[] = {{"x", re}, {"y", im}, {"c", cosines}, {"s", sines}};
    Value *members[] = {op_unsqueeze(g, op_formula(g, "c * x - s * y", 4, operands), one_axis(member)),
                        op_unsqueeze(g, op_formula(g, "s * x + c * y", 4, operands), one_axis(member))};
    parts.items[0] = op_flatten(g, op_concat(g, (Values){members, 2}, member), 3, 5);
    return laid_out_like(g, op_concat(g, parts, 3), tensor(c, "x"));
}

// clang-format off
const Operator ATTENTION_OPERATORS[] = {
    {"Attention",       23, "q k v mask? past_keys? past_values? lengths?; q_num_heads? kv_num_heads? scale? "
                            "is_causal=0 softcap=0.0 softmax_precision? qk_matmul_output_mode=0 "
                            "left_window_size=-1 right_window_size=-1", attention},
    {"RotaryEmbedding", 23, "x cos sin positions?; interleaved=0 num_heads? rotary_embedding_dim=0",
     rotary_embedding},
    {0},
};
// clang-format on
