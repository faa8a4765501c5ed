// Losses.
#include "import/onnx/importer.h"
#include "ops/normalize.h"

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

// clang-format off
const Operator LOSS_OPERATORS[] = {
    {"NegativeLogLikelihoodLoss", 12, LOSS, likelihood_loss},
    {"SoftmaxCrossEntropyLoss",   12, LOSS, cross_entropy_loss},
    {0},
};
// clang-format on
