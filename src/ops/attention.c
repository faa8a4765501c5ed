// Scaled dot-product attention, spelled out. A pass recognises it as it does an exporter's.
#include <math.h>

#include "ir/transform.h"
#include "ops/attention.h"
#include "ops/normalize.h"

Value *op_share_heads(Graph *g, Value *x, const Expr *heads) {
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
    keys = op_share_heads(g, op_widen(g, keys), queries->shape.at[1]);
    values = op_share_heads(g, op_widen(g, values), queries->shape.at[1]);

    Value *products = op_matmul(g, op_widen(g, queries), op_move_axis(g, keys, 3, 2));
    Type type = products->type;
    Value *size = op_size_as(g, type, queries->shape.at[3]);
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

Value *op_split_heads(Graph *g, Value *x, const Expr *heads) {
    require_rank(g, "an input without heads", x, 3, 3);
    ensure(g, expr_lt(g->arith, expr_int(g->arith, 0), heads), "there cannot be %E heads", heads);
    const Expr *size = divide_evenly(g, "the hidden size", x->shape.at[2], heads);
    return op_move_axis(g, op_reshape(g, x, shape_splice(g, &x->shape, 2, SHAPE(heads, size))), 2, 1);
}

Value *op_merge_heads(Graph *g, Value *x) { return op_flatten(g, op_move_axis(g, x, 1, 2), 2, 4); }

Value *op_after_past(Graph *g, Value *past, Value *x) {
    if (!past) return x;
    require_rank(g, "the past", past, 4, 4);
    return op_concat(g, (Values){(Value *[]){past, x}, 2}, 2);
}

Value *op_hide_others(Graph *g, Value *bias, Value *visible, Type type) {
    Value *penalty = op_where(g, visible, op_scalar(g, type, 0), op_scalar(g, type, -INFINITY));
    return bias ? op_add(g, bias, penalty) : penalty;
}

Value *op_rotate(Graph *g, Value *x, Value *cosines, Value *sines, bool interleaved) {
    Arith *a = g->arith;
    require_rank(g, "the cosines", cosines, 3, 3);
    ensure_shape(g, "the sines", sines, cosines->shape);
    const Expr *two = expr_int(a, 2), *half = cosines->shape.at[2], *turned = expr_scale(a, half, 2);
    Values parts =
        op_split(g, x, 3, (Exprs){(const Expr *[]){turned, expr_sub(a, x->shape.at[3], turned)}, 2});

    int member = interleaved ? 4 : 3;
    Value *pairs = op_reshape(
        g, parts.items[0], shape_splice(g, &x->shape, 3, interleaved ? SHAPE(half, two) : SHAPE(two, half)));
    Operand operands[] = {{"x", op_slice_at(g, pairs, member, expr_int(a, 0))},
                          {"y", op_slice_at(g, pairs, member, expr_int(a, 1))},
                          {"c", op_unsqueeze(g, cosines, one_axis(1))},
                          {"s", op_unsqueeze(g, sines, one_axis(1))}};
    ensure_broadcasts(g, "the cosines", operands[2].value, operands[0].value->shape);
    Value *members[] = {op_formula(g, "c * x - s * y", 4, operands),
                        op_formula(g, "s * x + c * y", 4, operands)};
    parts.items[0] = op_flatten(g, op_stack(g, (Values){members, 2}, member), 3, 5);
    return op_concat(g, parts, 3);
}
