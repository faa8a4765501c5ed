// Linear algebra, softmax and dropout.
#include "import/onnx/importer.h"
#include "ops/normalize.h"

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

// clang-format off
const Operator LAYER_OPERATORS[] = {
    {"Det",           11, "x",                                            determinant},
    {"Dropout",       7,  "x; ratio?",                                    dropout},
    {"Dropout",       10, "x; ratio?",                                    dropout},
    {"Dropout",       12, "x ratio? training_mode?; seed?",               dropout},
    {"Einsum",        12, "x...; equation",                               einsum},
    {"Gemm",          7,  "a b c?; alpha=1.0 beta=1.0 transA=0 transB=0", gemm},
    {"GroupedMatMul", 29, "x weights groups bias?; transB=0",             grouped_matmul},
    {"Hardmax",       1,  "x; axis=1",                                    hardmax},
    {"Hardmax",       13, "x; axis=-1",                                   hardmax},
    {"LogSoftmax",    1,  "x; axis=1",                                    log_softmax},
    {"LogSoftmax",    13, "x; axis=-1",                                   log_softmax},
    {"MatMul",        1,  "a b",                                          matmul},
    {"Softmax",       1,  "x; axis=1",                                    softmax},
    {"Softmax",       13, "x; axis=-1",                                   softmax},
    {0},
};
// clang-format on
