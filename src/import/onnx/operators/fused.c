// The fused layers that ONNX Runtime's optimiser writes. They are spelled out here, and the passes fuse them
// anew.
#include "import/onnx/importer.h"
#include "ops/normalize.h"

static Value *plus(Graph *g, Value *x, Value *optional_term) {
    return optional_term ? op_add(g, x, op_widen(g, optional_term)) : x;
}

// The row's function.
static Value *biased(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    return op_cast(g, x->type, op_unary(g, c->op->function, plus(g, op_widen(g, x), optional(c, "bias"))));
}

static Value *split_gelu(Graph *g, Call *c) {
    Value *x = tensor(c, "x"), *sum = plus(g, op_widen(g, x), tensor(c, "bias"));
    require_rank(g, "the input", sum, 3, 3);
    const Expr *half = divide_evenly(g, "the hidden size", sum->shape.at[2], expr_int(g->arith, 2));
    Values parts = op_split(g, sum, 2, (Exprs){(const Expr *[]){half, half}, 2});
    return op_cast(g, x->type, FORMULA(g, "x * gelu(gate)", {"x", parts.items[0]}, {"gate", parts.items[1]}));
}

typedef Value *Normalizer(Graph *g, Value *x, AxisSet axes, Norm norm);

static Value *normalize_rows(Graph *g, Call *c, Normalizer *apply, Value *x) {
    Norm norm = {tensor(c, "gamma"), optional(c, "beta"), constant_real(c, "epsilon")};
    return op_cast(g, norm.scale->type, apply(g, x, one_axis(checked_axis(g, -1, x->shape.rank)), norm));
}

static Value *skip_norm(Graph *g, Call *c, Normalizer *apply) {
    Value *x = tensor(c, "x");
    Value *sum = plus(g, plus(g, op_widen(g, x), optional(c, "bias")), tensor(c, "skip"));
    set_output(c, 3, op_cast(g, x->type, sum));
    return normalize_rows(g, c, apply, sum);
}

static Value *skip_layer_norm(Graph *g, Call *c) { return skip_norm(g, c, op_layer_norm); }
static Value *skip_rms_norm(Graph *g, Call *c) { return skip_norm(g, c, op_rms_norm); }

static Value *look_up(Graph *g, Call *c, const char *table, Value *ids) {
    require_rank(g, table, tensor(c, table), 2, 2);
    return op_widen(g, op_gather(g, tensor(c, table), ids, 0));
}

static Value *embed(Graph *g, Call *c) {
    Value *ids = tensor(c, "ids"), *mask = optional(c, "mask"), *places = optional(c, "position_ids");
    require_rank(g, "the ids", ids, 2, 2);
    Value *sum = look_up(g, c, "words", ids);
    sum = op_add(g, sum, look_up(g, c, "positions", places ? places : op_iota(g, ids->shape.at[1])));
    if (optional(c, "segment_ids")) sum = op_add(g, sum, look_up(g, c, "segments", tensor(c, "segment_ids")));
    if (mask) ensure_shape(g, "the mask", mask, ids->shape);
    Value *present = mask ? FORMULA(g, "i32(mask == 1)", {"mask", mask}) : op_zeros(g, TYPE_I32, ids->shape);
    set_output(c, 1, op_squeeze(g, op_reduce(g, FN_ADD, present, one_axis(1)), one_axis(1)));
    set_output(c, 2, op_cast(g, tensor(c, "words")->type, sum));
    return normalize_rows(g, c, op_layer_norm, sum);
}

static Value *factor(Graph *g, Call *c, const char *name, const char *transposed, const char *batch_inside) {
    Value *x = op_widen(g, tensor(c, name));
    int last = x->shape.rank - 1;
    if (last > 0 && flag(c, batch_inside)) x = op_move_axis(g, x, 0, last - 1);
    return last > 0 && flag(c, transposed) ? op_move_axis(g, x, last, last - 1) : x;
}

static Value *fused_matmul(Graph *g, Call *c) {
    Value *y =
        op_matmul(g, factor(g, c, "a", "transA", "transBatchA"), factor(g, c, "b", "transB", "transBatchB"));
    return op_cast(g, tensor(c, "a")->type, op_scale(g, y, constant_real(c, "alpha")));
}

static Value *group_norm(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    require_rank(g, "the input", x, 4, 4);
    int channel = flag(c, "channels_last") ? 3 : 1;
    Norm norm = {tensor(c, "gamma"), tensor(c, "beta"), constant_real(c, "epsilon")};
    Value *y = op_group_norm(g, op_move_axis(g, op_widen(g, x), channel, 1), one_size(c, "groups"), norm);
    if (flag(c, "activation")) y = FORMULA(g, "x * sigmoid(x)", {"x", y});
    return op_cast(g, x->type, op_move_axis(g, y, 1, channel));
}

// clang-format off
const Operator FUSED_OPERATORS[] = {
    {"com.microsoft.BiasGelu",      0, "x bias",         biased, FN_GELU},
    {"com.microsoft.BiasSplitGelu", 0, "x bias",         split_gelu},
    {"com.microsoft.FastGelu",      0, "x bias?",        biased, FN_GELU_TANH},
    {"com.microsoft.Gelu",          0, "x",              .function = FN_GELU},
    {"com.microsoft.QuickGelu",     0, "x; alpha=1.702", .formula = "x * sigmoid(alpha * x)"},

    {"com.microsoft.EmbedLayerNormalization", 0,
     "ids segment_ids? words positions segments? gamma beta mask? position_ids?; "
     "epsilon=1.0e-12 mask_index_type?",
     embed},
    {"com.microsoft.FusedMatMul", 0,
     "a b; alpha=1.0 transA? transB? transBatchA? transBatchB?", fused_matmul},
    {"com.microsoft.GroupNorm",   0,
     "x gamma beta; groups activation epsilon=1.0e-5 channels_last=1", group_norm},
    {"com.microsoft.SkipLayerNormalization", 0, "x skip gamma beta? bias?; epsilon=1.0e-12", skip_layer_norm},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 0,
     "x skip gamma bias?; epsilon=1.0e-12", skip_rms_norm},
    {0},
};
// clang-format on
