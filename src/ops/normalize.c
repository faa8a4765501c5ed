// Softmax and the norms, spelled as exporters spell them, so that the passes have one form to recognise.
#include "ops/normalize.h"

static Value *minus_maximum(Graph *g, Value *x, int axis) {
    x = op_widen(g, x);
    return op_sub(g, x, op_reduce(g, FN_MAX, x, one_axis(axis)));
}

Value *op_softmax(Graph *g, Value *x, int axis) {
    Value *powers = op_unary(g, FN_EXP, minus_maximum(g, x, axis));
    return op_cast(g, x->type, op_div(g, powers, op_reduce(g, FN_ADD, powers, one_axis(axis))));
}

Value *op_log_softmax(Graph *g, Value *x, int axis) {
    Value *shifted = minus_maximum(g, x, axis);
    // The maximum's own term of 1 is kept out of the sum, where it would round away terms that are tiny.
    Value *rest = op_reduce(g, FN_ADD, FORMULA(g, "x == 0 ? 0 : exp(x)", {"x", shifted}), one_axis(axis));
    Value *ties =
        op_reduce(g, FN_ADD, op_cast(g, shifted->type, FORMULA(g, "x == 0", {"x", shifted})), one_axis(axis));
    Value *log = FORMULA(g, "log1p(rest + (ties - 1))", {"rest", rest}, {"ties", ties});
    return op_cast(g, x->type, op_sub(g, shifted, log));
}

// Two passes, because mean(x^2) - mean(x)^2 cancels when x is far from zero.
Moments op_moments(Graph *g, Value *x, AxisSet axes) {
    x = op_widen(g, x);
    Value *mean = op_mean(g, x, axes), *centered = op_sub(g, x, mean);
    return (Moments){mean, centered, op_mean(g, op_mul(g, centered, centered), axes)};
}

static Value *deviation(Graph *g, Value *variance, double epsilon) {
    return op_unary(g, FN_SQRT, op_add(g, variance, op_scalar(g, variance->type, epsilon)));
}

Value *op_inverse_deviation(Graph *g, Value *variance, double epsilon) {
    return FORMULA(g, "1 / x", {"x", deviation(g, variance, epsilon)});
}

static Value *scale_and_shift(Graph *g, Value *x, Norm norm) {
    if (norm.scale) {
        ensure_broadcasts(g, "the scale", norm.scale, x->shape);
        x = op_mul(g, x, op_cast(g, x->type, norm.scale));
    }
    if (norm.bias) {
        ensure_broadcasts(g, "the bias", norm.bias, x->shape);
        x = op_add(g, x, op_cast(g, x->type, norm.bias));
    }
    return x;
}

static Value *normalize(Graph *g, Value *x, Value *variance, Norm norm) {
    return scale_and_shift(g, op_div(g, x, deviation(g, variance, norm.epsilon)), norm);
}

Value *op_layer_norm(Graph *g, Value *x, AxisSet axes, Norm norm) {
    Moments moments = op_moments(g, x, axes);
    return op_cast(g, x->type, normalize(g, moments.centered, moments.variance, norm));
}

Value *op_rms_norm(Graph *g, Value *x, AxisSet axes, Norm norm) {
    Value *wide = op_widen(g, x);
    return op_cast(g, x->type, normalize(g, wide, op_mean(g, op_mul(g, wide, wide), axes), norm));
}

static Norm norm_per_channel(Graph *g, Norm norm, const Value *x) {
    if (norm.scale) norm.scale = op_per_channel(g, "the scale", norm.scale, x);
    if (norm.bias) norm.bias = op_per_channel(g, "the bias", norm.bias, x);
    return norm;
}

Value *op_group_norm(Graph *g, Value *x, const Expr *groups, Norm norm) {
    require_rank(g, "the input", x, 2, MAX_RANK);
    const Expr *group_size = expr_int(g->arith, 1);
    if (groups != x->shape.at[1]) {
        ensure(g, expr_lt(g->arith, expr_int(g->arith, 0), groups), "there cannot be %E groups", groups);
        group_size = divide_evenly(g, "the number of channels", x->shape.at[1], groups);
    }
    Value *grouped = op_reshape(g, op_widen(g, x), shape_splice(g, &x->shape, 1, SHAPE(groups, group_size)));
    Value *y = op_layer_norm(g, grouped, axis_range(2, grouped->shape.rank), (Norm){.epsilon = norm.epsilon});
    return op_cast(g, x->type, scale_and_shift(g, op_reshape(g, y, x->shape), norm_per_channel(g, norm, x)));
}

Value *op_batch_norm(Graph *g, Value *x, Value *mean, Value *variance, Norm norm) {
    Value *wide = op_widen(g, x);
    mean = op_cast(g, wide->type, op_per_channel(g, "the mean", mean, x));
    variance = op_cast(g, wide->type, op_per_channel(g, "the variance", variance, x));
    norm = norm_per_channel(g, norm, x);
    // The division is done once for each channel, where it usually folds, and not once for each element.
    Value *scale = norm.scale ? op_cast(g, wide->type, norm.scale) : op_scalar(g, wide->type, 1);
    norm.scale = op_div(g, scale, deviation(g, variance, norm.epsilon));
    return op_cast(g, x->type, scale_and_shift(g, op_sub(g, wide, mean), norm));
}
