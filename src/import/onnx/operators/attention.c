// Attention and rotary embeddings.
#include <math.h>

#include "import/onnx/importer.h"
#include "ops/attention.h"
#include "ops/normalize.h"

// An input as [batch, heads, tokens, size]. It may come as [batch, tokens, heads * size].
static Value *with_heads(Graph *g, Call *c, const char *name, const char *heads_name) {
    Value *x = tensor(c, name);
    require_rank(g, name, x, 3, 4);
    return x->shape.rank == 4 ? x : op_split_heads(g, x, one_size(c, heads_name));
}

static Value *laid_out_like(Graph *g, Value *y, const Value *input) {
    return input->shape.rank == 4 ? y : op_merge_heads(g, y);
}

// A mask that is too short hides the keys past its end.
static Value *mask_bias(Graph *g, Value *mask, const Expr *keys, Type type) {
    require_rank(g, "the mask", mask, 1, 4);
    Value *bias = mask->type == TYPE_BOOL ? op_hide_others(g, NULL, mask, type) : op_cast(g, type, mask);
    int last = mask->shape.rank - 1;
    ensure(g, expr_le(g->arith, mask->shape.at[last], keys), "the mask %S is longer than the %E keys",
           &mask->shape, keys);
    const Expr *missing = expr_sub(g->arith, keys, mask->shape.at[last]);
    return op_pad_axis(g, bias, last, expr_int(g->arith, 0), missing, scalar_of(g, type, -INFINITY));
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
        bias = op_hide_others(g, bias, op_binary(g, FN_LT, key, lengths), type);
    }
    Value *query = op_add(g, op_unsqueeze(g, op_iota(g, q->shape.at[2]), one_axis(1)), earlier);
    int64_t left = constant_integer(c, "left_window_size");
    int64_t right = flag(c, "is_causal") ? 0 : constant_integer(c, "right_window_size");
    if (left >= 0)
        bias = op_hide_others(
            g, bias, op_binary(g, FN_LE, query, op_add(g, key, op_scalar(g, TYPE_I64, (double)left))), type);
    if (right >= 0)
        bias = op_hide_others(
            g, bias, op_binary(g, FN_LE, key, op_add(g, query, op_scalar(g, TYPE_I64, (double)right))), type);
    return bias;
}

static Value *attention(Graph *g, Call *c) {
    Value *q = with_heads(g, c, "q", "q_num_heads");
    Value *k = op_after_past(g, optional(c, "past_keys"), with_heads(g, c, "k", "kv_num_heads"));
    Value *v = op_after_past(g, optional(c, "past_values"), with_heads(g, c, "v", "kv_num_heads"));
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

// A cache of cosines or sines, as [batch, tokens, pairs].
static Value *angles(Graph *g, Call *c, const char *name, const Expr *pairs) {
    Value *cache = tensor(c, name), *positions = optional(c, "positions");
    if (positions) require_rank(g, name, cache, 2, 2);
    if (positions) cache = op_gather(g, cache, positions, 0);
    ensure_shape(g, name, cache,
                 shape_join(g, shape_part(&cache->shape, 0, cache->shape.rank - 1), SHAPE(pairs)));
    return cache;
}

static Value *rotary_embedding(Graph *g, Call *c) {
    Value *x = with_heads(g, c, "x", "num_heads");
    const Expr *turned =
        flag(c, "rotary_embedding_dim") ? one_size(c, "rotary_embedding_dim") : x->shape.at[3];
    const Expr *pairs = divide_evenly(g, "the size to rotate", turned, expr_int(g->arith, 2));
    Value *cosines = angles(g, c, "cos", pairs);
    return laid_out_like(g, op_rotate(g, x, cosines, angles(g, c, "sin", pairs), flag(c, "interleaved")),
                         tensor(c, "x"));
}

// x, through the graph that an attribute may hold.
static Value *modified(Graph *g, Call *c, const char *name, Value *x) {
    if (!find_argument(c, name)) return x;
    const OnnxGraph *graph = find_argument(c, name)->graph;
    require(g, graph && graph->inputs.count == 1 && graph->outputs.count == 1,
            "'%s' must be a graph with one input and one output", name);
    Value *y = import_subgraph(c->scope, graph, (Values){&x, 1}).items[0];
    ensure_shape(g, name, y, x->shape);
    return y;
}

static Value *flex_attention(Graph *g, Call *c) {
    Value *q = tensor(c, "q"), *v = tensor(c, "v");
    Value *scores = op_attention(g, q, tensor(c, "k"), v, (AttentionOptions){optional(c, "scale")}).scores;
    scores = modified(g, c, "score_mod", op_cast(g, type_or(c, "softmax_precision", scores->type), scores));
    Value *weights = op_widen(g, modified(g, c, "prob_mod", op_softmax(g, scores, 3)));
    return op_cast(g, q->type,
                   op_matmul(g, weights, op_share_heads(g, op_cast(g, weights->type, v), q->shape.at[1])));
}

static Value *wide_heads(Graph *g, Call *c, const char *name, const Expr *heads) {
    return op_split_heads(g, op_cast(g, TYPE_F32, tensor(c, name)), heads);
}

static Value *linear_attention(Graph *g, Call *c) {
    enum { GATED = 1, DELTA = 2 };
    int rule = choice(c, "update_rule", "linear gated delta gated_delta");
    bool widens = flag(c, "v_num_heads");
    const Expr *heads = one_size(c, widens ? "v_num_heads" : "kv_num_heads");
    LinearAttention all = {.keeps_states = wants_output(c, 2)};
    all.queries = wide_heads(g, c, "q", one_size(c, "q_num_heads"));
    all.keys = wide_heads(g, c, "k", one_size(c, "kv_num_heads"));
    all.values = wide_heads(g, c, "v", heads);
    if (widens) all.queries = op_share_heads(g, all.queries, heads);
    if (rule & GATED) all.decay = wide_heads(g, c, "decay", heads);
    if (rule & DELTA) require_rank(g, "'beta'", tensor(c, "beta"), 3, 3);
    if (rule & DELTA) all.rates = wide_heads(g, c, "beta", tensor(c, "beta")->shape.at[2]);

    Type type = tensor(c, "q")->type;
    Shape shape = SHAPE(all.values->shape.at[0], heads, all.keys->shape.at[3], all.values->shape.at[3]);
    Value *state = optional(c, "state") ? tensor(c, "state") : op_zeros(g, type, shape);
    ensure_shape(g, "the state", state, shape);
    Values results = op_linear_attention(g, all, op_cast(g, TYPE_F32, state));
    set_output(c, 1, op_cast(g, state->type, results.items[0]));
    if (all.keeps_states) set_output(c, 2, op_cast(g, state->type, results.items[2]));
    Value *y = FORMULA(g, "y * (scale == 0 ? 1 / sqrt(f32(n)) : scale)", {"y", results.items[1]},
                       {"scale", tensor(c, "scale")}, {"n", op_size(g, shape.at[2])});
    return op_cast(g, type, op_merge_heads(g, y));
}

// clang-format off
const Operator ATTENTION_OPERATORS[] = {
    {"Attention",       23, "q k v mask? past_keys? past_values? lengths?; q_num_heads? kv_num_heads? scale? "
                            "is_causal=0 softcap=0.0 softmax_precision? qk_matmul_output_mode=0 "
                            "left_window_size=-1 right_window_size=-1", attention},
    {"LinearAttention", 27, "q k v state? decay? beta?; q_num_heads kv_num_heads v_num_heads=0 scale=0.0 "
                            "update_rule=gated_delta chunk_size?", linear_attention},
    {"RotaryEmbedding", 23, "x cos sin positions?; interleaved=0 num_heads? rotary_embedding_dim=0",
     rotary_embedding},
    {"ai.onnx.preview.FlexAttention", 0,
     "q k v; scale? score_mod? prob_mod? softmax_precision?", flex_attention},
    {0},
};
// clang-format on
