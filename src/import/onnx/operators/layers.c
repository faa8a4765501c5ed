// Products, softmax, normalisations and losses.
#include "import/onnx/importer.h"
#include "ops/normalize.h"
#include "ops/window.h"

static Value *matmul(Graph *g, Call *c) { return op_matmul(g, tensor(c, "a"), tensor(c, "b")); }

static Value *gemm(Graph *g, Call *c) {
    Value *a = tensor(c, "a"), *b = tensor(c, "b"), *bias = optional(c, "c");
    require_rank(g, "the second input", b, 2, 2);
    if (flag(c, "transA") && a->shape.rank > 1) a = op_move_axis(g, a, a->shape.rank - 1, a->shape.rank - 2);
    if (flag(c, "transB")) b = op_move_axis(g, b, 1, 0);
    Value *y = op_scale(g, op_matmul(g, op_widen(g, a), op_widen(g, b)), constant_real(c, "alpha"));
    double beta = constant_real(c, "beta");
    if (bias) ensure_broadcasts(g, "the third input", bias, y->shape);
    if (bias && beta != 0) y = op_add(g, y, op_scale(g, op_widen(g, bias), beta));
    return op_cast(g, a->type, y);
}

static Value *einsum(Graph *g, Call *c) { return op_einsum(g, text(c, "equation"), c->inputs); }

typedef Value *AlongAxis(Graph *g, Value *x, int axis);

// Before opset 13, all the axes from `axis` on count as one.
static Value *along_axis(Graph *g, Call *c, AlongAxis *apply) {
    Value *x = tensor(c, "x");
    int axis = constant_axis(c, "axis", x->shape.rank);
    if (c->op->since >= 13) return apply(g, x, axis);
    return op_reshape(g, apply(g, op_flatten(g, x, axis, x->shape.rank), axis), x->shape);
}

static Value *mark_maximum(Graph *g, Value *x, int axis) {
    // One more element, which wins no tie, gives an empty axis a maximum.
    const Scalar *lowest = scalar_constant(g, x->type, number_lowest(x->type));
    Value *padded = op_pad_axis(g, x, axis, expr_int(g->arith, 0), expr_int(g->arith, 1), lowest);
    Value *position = op_squeeze(g, op_arg_reduce(g, FN_MAX, padded, axis, false), one_axis(axis));
    return op_cast(g, x->type, op_one_hot(g, position, x->shape.at[axis], axis));
}

static Value *softmax(Graph *g, Call *c) { return along_axis(g, c, op_softmax); }
static Value *log_softmax(Graph *g, Call *c) { return along_axis(g, c, op_log_softmax); }
static Value *hardmax(Graph *g, Call *c) { return along_axis(g, c, mark_maximum); }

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
    Value *powers = FORMULA(g, p == 1 ? "abs(x)" : "x * x", {"x", op_widen(g, x)});
    Value *sum = op_reduce(g, FN_ADD, powers, one_axis(constant_axis(c, "axis", x->shape.rank)));
    return FORMULA(g, "norm == 0 ? 0 : x / norm", {"x", x},
                   {"norm", p == 1 ? sum : op_unary(g, FN_SQRT, sum)});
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

static Value *dropout(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    bool drops_none = !flag(c, "training_mode") || (optional(c, "ratio") && constant_real(c, "ratio") == 0);
    require(g, drops_none, "training is not supported: export the model in evaluation mode");
    set_output(c, 1, op_full(g, x->shape, scalar_of(g, c->op->since < 10 ? x->type : TYPE_BOOL, 1)));
    return x;
}

static Value *determinant(Graph *g, Call *c) { return op_determinant(g, tensor(c, "x")); }

static Value *grouped_matmul(Graph *g, Call *c) {
    Value *x = tensor(c, "x"), *weights = tensor(c, "weights"), *groups = tensor(c, "groups");
    require_rank(g, "the input", x, 2, 2);
    require_rank(g, "the weights", weights, 3, 3);
    require_rank(g, "the groups", groups, 2, 2);
    weights =
        op_gather(g, op_widen(g, flag(c, "transB") ? op_move_axis(g, weights, 2, 1) : weights), groups, 0);
    Value *y =
        op_squeeze(g, op_matmul(g, op_unsqueeze(g, op_widen(g, x), axis_range(1, 3)), weights), one_axis(2));
    if (optional(c, "bias")) y = op_add(g, y, op_widen(g, op_gather(g, tensor(c, "bias"), groups, 0)));
    return op_cast(g, x->type, y);
}

static Value *negative_log_likelihood(Graph *g, Call *c, Value *logs) {
    Value *labels = op_cast(g, TYPE_I64, tensor(c, "labels")), *given = optional(c, "weights");
    require_rank(g, "the input", logs, 2, MAX_RANK);
    ensure_shape(g, "the labels", labels, shape_splice(g, &logs->shape, 1, (Shape){0}));
    Value *counted = optional(c, "ignore_index")
                         ? FORMULA(g, "x != ignored", {"x", labels}, {"ignored", tensor(c, "ignore_index")})
                         : op_full(g, labels->shape, scalar_of(g, TYPE_BOOL, 1));
    labels = FORMULA(g, "counted ? x : 0", {"counted", counted}, {"x", labels});
    Value *picked =
        op_squeeze(g, op_gather_elements(g, logs, op_unsqueeze(g, labels, one_axis(1)), 1), one_axis(1));
    Value *weights =
        FORMULA(g, "counted ? w : 0", {"counted", counted},
                {"w", given ? op_gather(g, op_widen(g, given), labels, 0) : op_scalar(g, logs->type, 1)});
    Value *loss = FORMULA(g, "counted ? -x * w : 0", {"counted", counted}, {"x", picked}, {"w", weights});

    enum { NONE, SUM, MEAN };
    int reduction = choice(c, "reduction", "none sum mean");
    AxisSet axes = reduction == NONE ? 0 : axis_range(0, loss->shape.rank);
    loss = op_reduce(g, FN_ADD, loss, axes);
    if (reduction == MEAN) loss = op_div(g, loss, op_reduce(g, FN_ADD, weights, axes));
    return op_cast(g, tensor(c, "x")->type, op_squeeze(g, loss, axes));
}

static Value *likelihood_loss(Graph *g, Call *c) {
    return negative_log_likelihood(g, c, op_widen(g, tensor(c, "x")));
}

static Value *cross_entropy_loss(Graph *g, Call *c) {
    Value *x = tensor(c, "x"), *logs = op_log_softmax(g, op_widen(g, x), checked_axis(g, 1, x->shape.rank));
    set_output(c, 1, op_cast(g, x->type, logs));
    return negative_log_likelihood(g, c, logs);
}

#define LOSS "x labels weights?; ignore_index? reduction=mean"

// ONNX Runtime's optimiser writes LayerNormalization at any opset, and its simplified one in this domain.
// clang-format off
const Operator LAYER_OPERATORS[] = {
    {"BatchNormalization", 7,
     "x scale bias mean variance; epsilon=1.0e-5 momentum=0.9 spatial? training_mode?",
     batch_norm},
    {"Det",                   11, "x",                                                    determinant},
    {"Dropout",               7,  "x; ratio?",                                            dropout},
    {"Dropout",               10, "x; ratio?",                                            dropout},
    {"Dropout",               12, "x ratio? training_mode?; seed?",                       dropout},
    {"Einsum",                12, "x...; equation",                                       einsum},
    {"Gemm",                  7,  "a b c?; alpha=1.0 beta=1.0 transA=0 transB=0",         gemm},
    {"GroupedMatMul",         29, "x weights groups bias?; transB=0",                     grouped_matmul},
    {"GroupNormalization",    18, "x scale bias; num_groups epsilon=1.0e-5",              group_norm},
    {"GroupNormalization",    21, "x scale bias; num_groups epsilon=1.0e-5 stash_type?",  group_norm},
    {"Hardmax",               1,  "x; axis=1",                                            hardmax},
    {"Hardmax",               13, "x; axis=-1",                                           hardmax},
    {"InstanceNormalization", 6,  "x scale bias; epsilon=1.0e-5",                         instance_norm},
    {"LayerNormalization",    1,  "x scale bias?; axis=-1 epsilon=1.0e-5 stash_type=1",   layer_norm},
    {"LogSoftmax",            1,  "x; axis=1",                                            log_softmax},
    {"LogSoftmax",            13, "x; axis=-1",                                           log_softmax},
    {"LpNormalization",       1,  "x; axis=-1 p=2",                                       lp_norm},
    {"LRN", 1, "x; size alpha=0.0001 beta=0.75 bias=1.0", local_response_norm},
    {"MatMul",                1,  "a b",                                                  matmul},
    {"MeanVarianceNormalization", 9, "x; axes? epsilon=1.0e-9",                           mean_variance_norm},
    {"NegativeLogLikelihoodLoss", 12, LOSS,                                               likelihood_loss},
    {"RMSNormalization",      23, "x scale; axis=-1 epsilon=1.0e-5 stash_type?",          rms_norm},
    {"SimplifiedLayerNormalization", 1, "x scale; axis=-1 epsilon=1.0e-5 stash_type?",    rms_norm},
    {"Softmax",               1,  "x; axis=1",                                            softmax},
    {"Softmax",               13, "x; axis=-1",                                           softmax},
    {"SoftmaxCrossEntropyLoss", 12, LOSS,                                                 cross_entropy_loss},
    {0},
};
// clang-format on
