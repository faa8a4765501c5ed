// Normalisations.
#include "import/onnx/importer.h"
#include "ops/normalize.h"
#include "ops/window.h"

static Norm norm_of(Call *c) {
    return (Norm){optional(c, "scale"), optional(c, "bias"), constant_real(c, "epsilon")};
}

static AxisSet trailing_axes(Call *c, const Value *x) {
    return axis_range(constant_axis(c, "axis", x->shape.rank), x->shape.rank);
}

static Value *layer_norm(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    if (wants_output(c, 1) || wants_output(c, 2)) {
        Type type = onnx_type(g, constant_integer(c, "stash_type"));
        Moments moments = op_moments(g, x, trailing_axes(c, x));
        Value *inverse = op_inverse_deviation(g, moments.variance, constant_real(c, "epsilon"));
        set_output(c, 1, op_cast(g, type, moments.mean));
        set_output(c, 2, op_cast(g, type, inverse));
    }
    return op_layer_norm(g, x, trailing_axes(c, x), norm_of(c));
}

static Value *rms_norm(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    return op_cast(g, tensor(c, "scale")->type, op_rms_norm(g, x, trailing_axes(c, x), norm_of(c)));
}

static Value *instance_norm(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    require_rank(g, "the input", x, 2, MAX_RANK);
    return op_group_norm(g, x, x->shape.at[1], norm_of(c));
}

static Value *group_norm(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    Norm norm = norm_of(c);
    const Expr *groups = one_size(c, "num_groups");
    if (c->op->since < 21) { // one scale and bias for each group
        require_rank(g, "the input", x, 2, MAX_RANK);
        ensure_shape(g, "the scale", norm.scale, SHAPE(groups));
        ensure_shape(g, "the bias", norm.bias, SHAPE(groups));
        norm.scale = op_repeat(g, norm.scale, 0, expr_div(g->arith, x->shape.at[1], groups));
        norm.bias = op_repeat(g, norm.bias, 0, expr_div(g->arith, x->shape.at[1], groups));
    }
    return op_group_norm(g, x, groups, norm);
}

static Value *running_average(Graph *g, Call *c, Value *old, Value *current) {
    Type type = op_widen(g, old)->type;
    return FORMULA(g, "old * m + current * (1 - m)", {"old", old}, {"current", op_cast(g, type, current)},
                   {"m", op_scalar(g, type, constant_real(c, "momentum"))});
}

static Value *batch_norm(Graph *g, Call *c) {
    Value *x = tensor(c, "x"), *mean = tensor(c, "mean"), *variance = tensor(c, "variance");
    if (!flag(c, "training_mode")) return op_batch_norm(g, x, mean, variance, norm_of(c));
    require_rank(g, "the input", x, 2, MAX_RANK);
    AxisSet axes = axis_range(0, x->shape.rank) & ~one_axis(1);
    Moments moments = op_moments(g, x, axes);
    Value *batch_mean = op_squeeze(g, moments.mean, axes),
          *batch_variance = op_squeeze(g, moments.variance, axes);
    set_output(c, 1, running_average(g, c, mean, batch_mean));
    set_output(c, 2, running_average(g, c, variance, batch_variance));
    return op_batch_norm(g, x, batch_mean, batch_variance, norm_of(c));
}

static Value *mean_variance_norm(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    if (!optional(c, "axes")) require_rank(g, "without 'axes', the input", x, 4, MAX_RANK);
    AxisSet axes =
        optional(c, "axes") ? constant_axis_set(c, "axes", x->shape.rank) : one_axis(0) | axis_range(2, 4);
    Moments moments = op_moments(g, x, axes ? axes : axis_range(0, x->shape.rank));
    Value *epsilon = op_scalar(g, moments.mean->type, constant_real(c, "epsilon"));
    Value *deviation = op_add(g, op_unary(g, FN_SQRT, moments.variance), epsilon);
    return op_cast(g, x->type, op_div(g, moments.centered, deviation));
}

static Value *lp_norm(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    int64_t p = constant_integer(c, "p");
    require(g, p == 1 || p == 2, "'p' must be 1 or 2");
    Value *norm = op_norm(g, op_widen(g, x), (double)p, one_axis(constant_axis(c, "axis", x->shape.rank)));
    return FORMULA(g, "norm == 0 ? 0 : x / norm", {"x", x}, {"norm", norm});
}

static Value *local_response_norm(Graph *g, Call *c) {
    Value *x = tensor(c, "x"), *wide = op_widen(g, x);
    require_rank(g, "the input", x, 2, MAX_RANK);
    // The channels become the first axis of space, along which a window slides.
    Value *squares = op_unsqueeze(g, op_mul(g, wide, wide), one_axis(1));
    Shape ones = shape_filled(g, x->shape.rank - 1, 1), none = shape_filled(g, ones.rank, 0);
    Window window = {ones, ones, ones, none, none};
    window.kernel.at[0] = one_size(c, "size");
    window_pad_same(g, &window, squares, true);
    Value *means = op_squeeze(g, op_average_pool(g, squares, &window, true), one_axis(1));
    Value *base = op_add(g, op_scale(g, means, constant_real(c, "alpha")),
                         op_scalar(g, wide->type, constant_real(c, "bias")));
    return op_cast(g, x->type,
                   op_div(g, wide, op_pow(g, base, op_scalar(g, wide->type, constant_real(c, "beta")))));
}

#define EPSILON "epsilon=1.0e-5 "

// ONNX Runtime's optimiser writes LayerNormalization at any opset, and its simplified one in this domain.
// clang-format off
const Operator NORM_OPERATORS[] = {
    {"BatchNormalization", 7, "x scale bias mean variance; " EPSILON "momentum=0.9 spatial? training_mode?",
     batch_norm},
    {"GroupNormalization",           18, "x scale bias; " EPSILON "num_groups",             group_norm},
    {"GroupNormalization",           21, "x scale bias; " EPSILON "num_groups stash_type?", group_norm},
    {"InstanceNormalization",        6,  "x scale bias; " EPSILON,                          instance_norm},
    {"LayerNormalization",           1,  "x scale bias?; " EPSILON "axis=-1 stash_type=1",  layer_norm},
    {"LpNormalization",              1,  "x; axis=-1 p=2",                                  lp_norm},
    {"LRN",                          1,  "x; size alpha=0.0001 beta=0.75 bias=1.0",         local_response_norm},
    {"MeanVarianceNormalization",    9,  "x; axes? epsilon=1.0e-9",                         mean_variance_norm},
    {"RMSNormalization",             23, "x scale; " EPSILON "axis=-1 stash_type?",         rms_norm},
    {"SimplifiedLayerNormalization", 1,  "x scale; " EPSILON "axis=-1 stash_type?",         rms_norm},
    {0},
};
// clang-format on
