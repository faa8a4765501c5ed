// Scaled dot-product attention, spelled out. A pass recognises it as it does an exporter's.
#include "ir/transform.h"
#include "ops/ops.h"

static Value *for_each_head(Graph *g, Value *x, const Expr *heads) {
    if (sizes_equal(g, x->shape.at[1], heads)) return x;
    return op_repeat(g, x, 1, divide_evenly(g, "the number of query heads", heads, x->shape.at[1]));
}

static bool may_mask(Graph *g, Value *bias) {
    return !scalar_is(load(g, bias, axes_of(g, bias->shape.rank)), 0);
}

Attention op_attention(Graph *g, Value *queries, Value *keys, Value *values, AttentionOptions options) {
    require_rank(g, "the queries", queries, 4, 4);
    require_rank(g, "the keys", keys, 4, 4);
    require_rank(g, "the values", values, 4, 4);
    keys = for_each_head(g, op_widen(g, keys), queries->shape.at[1]);
    values = for_each_head(g, op_widen(g, values), queries->shape.at[1]);

    Value *products = op_matmul(g, op_widen(g, queries), op_move_axis(g, keys, 3, 2));
    Type type = products->type;
    Value *size = op_cast(g, type, op_size(g, queries->shape.at[3]));
    Value *scale = options.scale ? op_cast(g, type, options.scale) : FORMULA(g, "1 / sqrt(n)", {"n", size});

    Attention steps = {.scores = op_mul(g, products, scale)};
    steps.capped = options.softcap > 0 ? FORMULA(g, "cap * tanh(x / cap)", {"x", steps.scores},
                                                 {"cap", op_scalar(g, type, options.softcap)})
                                       : steps.scores;
    steps.biased = steps.capped;
    if (options.bias) {
        ensure_broadcasts(g, "the mask", options.bias, products->shape);
        steps.biased = op_add(g, steps.capped, op_cast(g, type, options.bias));
    }
    steps.weights = op_softmax(g, steps.biased, 3);
    steps.result = op_matmul(g, steps.weights, op_cast(g, type, values));
    if (options.bias && may_mask(g, options.bias)) {
        // Told from the bias and not from NaN weights, so that a NaN in the operands still shows.
        static const char UNLESS_MASKED[] = "most == -inf ? 0 : x";
        Value *bias =
            op_unsqueeze(g, op_cast(g, type, options.bias), axis_range(0, 4 - options.bias->shape.rank));
        Value *most = op_reduce(g, FN_MAX, bias, one_axis(3));
        steps.weights = FORMULA(g, UNLESS_MASKED, {"x", steps.weights}, {"most", most});
        steps.result = FORMULA(g, UNLESS_MASKED, {"x", steps.result}, {"most", most});
    }
    steps.result = op_cast(g, queries->type, steps.result);
    return steps;
}
