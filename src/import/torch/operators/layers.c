// Products, attention and the normalisations.
#include <float.h>
#include <string.h>

#include "import/torch/importer.h"
#include "ops/attention.h"
#include "ops/normalize.h"

static Value *wide(Call *c, const char *name) { return op_widen(c->g, tensor(c, name)); }

static Value *matmul(Graph *g, Call *c) { return op_matmul(g, tensor(c, "self"), tensor(c, "other")); }

static Value *outer(Graph *g, Call *c) {
    require_rank(g, "the left factor", tensor(c, "self"), 1, 1);
    promote_arguments(g, c);
    return op_mul(g, op_unsqueeze(g, tensor(c, "self"), one_axis(1)), tensor(c, "other"));
}

static Value *linear(Graph *g, Call *c) {
    Value *weight = wide(c, "weight");
    require_rank(g, "the weight", weight, 1, 2);
    Value *y = op_matmul(g, wide(c, "self"), op_move_axis(g, weight, weight->shape.rank - 1, 0));
    return optional(c, "bias") ? op_add(g, y, wide(c, "bias")) : y;
}

// The row's function, if any, combines the products of a batch. With a beta of 0 the addend is ignored, NaN
// and all.
static Value *add_product(Graph *g, Call *c) {
    Value *y = op_matmul(g, wide(c, "left"), wide(c, "right")), *addend = wide(c, "self");
    require_rank(g, "the product", y, 1, 3);
    if (c->op->function) y = op_squeeze(g, op_reduce(g, c->op->function, y, one_axis(0)), one_axis(0));
    ensure_broadcasts(g, "the addend", addend, y->shape);
    y = op_mul(g, y, op_cast(g, y->type, tensor(c, "alpha")));
    if (constant_real(c, "beta") == 0) return y;
    return op_add(g, y, op_mul(g, addend, op_cast(g, y->type, tensor(c, "beta"))));
}

// Of one operand, PyTorch takes a view unless a label is summed over.
static Value *einsum(Graph *g, Call *c) {
    const char *equation = text(c, "equation"), *arrow = strstr(equation, "->");
    Values operands = promoted_list(g, c, "tensors");
    Value *y = op_einsum(g, equation, operands);
    bool keeps_labels = arrow ? equation + strspn(equation, formatted(g, " %s", arrow)) >= arrow
                              : y->shape.rank == operands.items[0]->shape.rank;
    if (c->node->listed.count == 1 && keeps_labels) link_overlap(c, 0, c->node->listed.items[0]);
    return y;
}

// As [batch, heads, tokens, size], from a tensor whose leading axes broadcast to `batch`.
static Value *with_four_axes(Graph *g, Value *x, Shape batch) {
    if (x->shape.rank < 3) x = op_unsqueeze(g, x, axis_range(0, 3 - x->shape.rank));
    Shape shape = shape_join(g, batch, shape_part(&x->shape, x->shape.rank - 3, x->shape.rank));
    return op_flatten(g, op_broadcast_to(g, x, shape), 0, batch.rank);
}

// A query sees the keys up to its own position, counting both from the start.
static Value *attention_bias(Graph *g, Call *c, const Value *queries, const Value *keys, Shape batch) {
    Value *mask = optional(c, "attn_mask");
    if (flag(c, "is_causal")) {
        Value *all = op_full(g, SHAPE(queries->shape.at[2], keys->shape.at[2]), scalar_of(g, TYPE_BOOL, 1));
        require(g, !mask, "it takes a mask or 'is_causal', not both");
        mask = op_triangle(g, all, expr_int(g->arith, 0), false);
    }
    if (!mask) return NULL;
    if (mask->shape.rank > 3 && batch.rank > 1) mask = with_four_axes(g, mask, batch);
    return mask->type == TYPE_BOOL ? op_hide_others(g, NULL, mask, TYPE_F32) : mask;
}

static Value *attention(Graph *g, Call *c) {
    refuse_dropout(c, "dropout_p");
    Value *parts[] = {tensor(c, "query"), tensor(c, "key"), tensor(c, "value")};
    Shape batch = {0};
    bool has_heads = false;
    for (int k = 0; k < COUNT_OF(parts); k++) {
        require_rank(g, "each of the queries, keys and values", parts[k], 2, MAX_RANK);
        batch = broadcast_shapes(g, batch, shape_part(&parts[k]->shape, 0, parts[k]->shape.rank - 3));
        has_heads |= parts[k]->shape.rank > 2;
    }
    for (int k = 0; k < COUNT_OF(parts); k++) parts[k] = with_four_axes(g, parts[k], batch);
    AttentionOptions options = {optional(c, "scale"),
                                .bias = attention_bias(g, c, parts[0], parts[1], batch)};
    Attention steps = op_attention(g, parts[0], parts[1], parts[2], options);
    Value *y = steps.result;
    if (c->node->results.count > 1) {
        Value *totals = op_log_sum_exp(g, steps.biased, one_axis(3));
        set_result(c, 1, op_squeeze(g, FORMULA(g, "x == -inf ? 0 : x", {"x", totals}), one_axis(3)));
    }
    return op_reshape(g, y, shape_join(g, batch, shape_part(&y->shape, has_heads ? 1 : 2, 4)));
}

static Norm norm_of(Call *c) {
    return (Norm){optional(c, "weight"), optional(c, "bias"), constant_real(c, "eps")};
}

static AxisSet trailing_axes(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    Shape trailing = size_shape(c, "normalized_shape");
    require_rank(g, "the input", x, trailing.rank, MAX_RANK);
    int first = x->shape.rank - trailing.rank;
    ensure_shape(g, "the input", x, shape_join(g, shape_part(&x->shape, 0, first), trailing));
    return axis_range(first, x->shape.rank);
}

// The native ops also give the mean and the reciprocal of the deviation, for the backward pass.
static void set_statistics(Graph *g, Call *c, Value *x, AxisSet axes, AxisSet dropped) {
    if (c->node->results.count < 3) return;
    Moments moments = op_moments(g, x, axes);
    Value *inverse = op_inverse_deviation(g, moments.variance, constant_real(c, "eps"));
    set_result(c, 1, op_squeeze(g, moments.mean, dropped));
    set_result(c, 2, op_squeeze(g, inverse, dropped));
}

static Value *layer_norm(Graph *g, Call *c) {
    set_statistics(g, c, tensor(c, "self"), trailing_axes(g, c), 0);
    return op_layer_norm(g, tensor(c, "self"), trailing_axes(g, c), norm_of(c));
}

static Value *rms_norm(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    double epsilon = optional(c, "eps")    ? constant_real(c, "eps")
                     : x->type == TYPE_F64 ? DBL_EPSILON
                                           : FLT_EPSILON;
    return op_rms_norm(g, x, trailing_axes(g, c), (Norm){optional(c, "weight"), NULL, epsilon});
}

static Value *group_norm(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    const Expr *groups = one_size(c, "groups");
    Value *y = op_group_norm(g, x, groups, norm_of(c));
    Shape each_group = shape_part(&x->shape, 1, x->shape.rank);
    each_group.at[0] = expr_div(g->arith, each_group.at[0], groups);
    Value *grouped = op_reshape(g, x, SHAPE(x->shape.at[0], groups, shape_count(g, &each_group)));
    set_statistics(g, c, grouped, one_axis(2), one_axis(2));
    return y;
}

static void update_average(Graph *g, Call *c, const char *name, Value *current) {
    if (!operand(c, name)) return;
    Value *old = wide(c, name);
    tensor_write(g, operand(c, name),
                 FORMULA(g, "old * (1 - m) + current * m", {"old", old},
                         {"current", op_cast(g, old->type, current)},
                         {"m", op_cast(g, old->type, tensor(c, "momentum"))}));
}

// Normalises by the input's own moments over these axes, and moves the running ones towards their average.
static Value *norm_by_input(Graph *g, Call *c, AxisSet axes) {
    Value *x = tensor(c, "self");
    AxisSet all_but_channels = axis_range(0, x->shape.rank) & ~one_axis(1);
    Moments moments = op_moments(g, x, axes);
    Value *count = op_reduce(g, FN_ADD, op_full(g, x->shape, scalar_of(g, moments.mean->type, 1)), axes);
    Value *unbiased = FORMULA(g, "x * n / (n - 1)", {"x", moments.variance}, {"n", count});
    update_average(g, c, "running_mean",
                   op_squeeze(g, op_mean(g, moments.mean, one_axis(0)), all_but_channels));
    update_average(g, c, "running_var", op_squeeze(g, op_mean(g, unbiased, one_axis(0)), all_but_channels));
    set_statistics(g, c, x, axes, axes);
    Norm norm = norm_of(c);
    if (norm.scale) norm.scale = op_per_channel(g, "the weight", norm.scale, x);
    if (norm.bias) norm.bias = op_per_channel(g, "the bias", norm.bias, x);
    return op_layer_norm(g, x, axes, norm);
}

static Value *batch_norm(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    require_rank(g, "the input", x, 2, MAX_RANK);
    if (flag(c, "training")) return norm_by_input(g, c, axis_range(0, x->shape.rank) & ~one_axis(1));
    if (flag(c, "use_input_stats")) return norm_by_input(g, c, axis_range(2, x->shape.rank));
    for (int k = 1; k < 3; k++) set_result(c, k, op_zeros(g, x->type, shape_filled(g, 1, 0)));
    return op_batch_norm(g, x, tensor(c, "running_mean"), tensor(c, "running_var"), norm_of(c));
}

static Value *glu(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    int axis = self_axis(c, "dim");
    const Expr *half = divide_evenly(g, "the size of the axis", x->shape.at[axis], expr_int(g->arith, 2));
    return FORMULA(g, "x * sigmoid(gate)", {"x", op_narrow(g, x, axis, expr_int(g->arith, 0), half)},
                   {"gate", op_narrow(g, x, axis, half, half)});
}

// Between each row of x and each of y.
static Value *distances(Graph *g, Value *x, Value *y, double p) {
    require_rank(g, "the first input", x, 2, MAX_RANK - 1);
    require_rank(g, "the second input", y, 2, MAX_RANK - 1);
    Value *differences = op_sub(g, op_unsqueeze(g, x, one_axis(x->shape.rank - 1)),
                                op_unsqueeze(g, y, one_axis(y->shape.rank - 2)));
    AxisSet last = one_axis(differences->shape.rank - 1);
    return op_squeeze(g, op_norm(g, differences, p, last), last);
}

static Value *cross_distances(Graph *g, Call *c) {
    return distances(g, wide(c, "x1"), wide(c, "x2"), constant_real(c, "p"));
}

static Value *pair_distances(Graph *g, Call *c) {
    require_rank(g, "the input", tensor(c, "self"), 2, 2);
    Value *all = distances(g, wide(c, "self"), wide(c, "self"), constant_real(c, "p"));
    Value *above =
        op_triangle(g, op_full(g, all->shape, scalar_of(g, TYPE_BOOL, 1)), expr_int(g->arith, 1), true);
    return op_compress(g, op_flatten(g, all, 0, 2), op_flatten(g, above, 0, 2), 0);
}

#define AFFINE "weight? bias? eps=1.0e-5 "
#define RUNNING "self running_mean? running_var? momentum cudnn_enabled? " AFFINE

// clang-format off
const Operator ATEN_LAYERS[] = {
    {"addmm addmv baddbmm",          "self left right beta=1 alpha=1",                add_product},
    {"addbmm",                       "self left right beta=1 alpha=1",                add_product, FN_ADD},
    {"einsum",                       "equation tensors path?",                        einsum},
    {"linear",                       "self weight bias?",                             linear},
    {"matmul mm bmm mv dot vdot",    "self other",                                    matmul},
    {"outer ger",                    "self other",                                    outer},
    {"scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu",
     "query key value attn_mask? dropout_p=0 is_causal? scale? enable_gqa?",          attention},
    {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training",
                                     RUNNING "training?",                             batch_norm},
    {"instance_norm",                RUNNING "use_input_stats",                       batch_norm},
    {"group_norm",                   "self groups cudnn_enabled? " AFFINE,            group_norm},
    {"native_group_norm",            "self weight? bias? N C HxW groups eps",         group_norm},
    {"layer_norm native_layer_norm", "self normalized_shape cudnn_enable? " AFFINE,   layer_norm},
    {"rms_norm",                     "self normalized_shape weight? eps?",            rms_norm},
    {"glu",                          "self dim=-1",                                   glu},
    {"cdist _cdist_forward",         "x1 x2 p=2 compute_mode?",                       cross_distances},
    {"pdist _pdist_forward",         "self p=2",                                      pair_distances},
    {0},
};
// clang-format on
