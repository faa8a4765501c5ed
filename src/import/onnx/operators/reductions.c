// Reductions and scans.
#include "import/onnx/importer.h"

typedef Value *Reducer(Graph *g, const Call *c, Value *x, AxisSet axes);

static Value *keep_or_drop(Graph *g, Call *c, Value *y, AxisSet axes) {
    return flag(c, "keepdims") ? y : op_squeeze(g, y, axes);
}

static Value *reduce_with(Graph *g, Call *c, Reducer *reducer) {
    Value *x = tensor(c, "x");
    AxisSet axes = constant_axis_set(c, "axes", x->shape.rank);
    if (!axes && !flag(c, "noop_with_empty_axes")) axes = axis_range(0, x->shape.rank);
    return keep_or_drop(g, c, op_cast(g, x->type, reducer(g, c, op_widen(g, x), axes)), axes);
}

// The row's function, over the row's formula of each element.
static Value *combined(Graph *g, const Call *c, Value *x, AxisSet axes) {
    return op_reduce(g, c->op->function, c->op->formula ? FORMULA(g, c->op->formula, {"x", x}) : x, axes);
}

static Value *root_of_combined(Graph *g, const Call *c, Value *x, AxisSet axes) {
    return op_unary(g, FN_SQRT, combined(g, c, op_as_real(g, x), axes));
}

static Value *log_of_combined(Graph *g, const Call *c, Value *x, AxisSet axes) {
    return op_unary(g, FN_LOG, combined(g, c, op_as_real(g, x), axes));
}

static Value *averaged(Graph *g, const Call *c, Value *x, AxisSet axes) {
    (void)c;
    return op_mean(g, x, axes);
}

static Value *log_of_powers(Graph *g, const Call *c, Value *x, AxisSet axes) {
    (void)c;
    return op_log_sum_exp(g, x, axes);
}

static Value *reduce(Graph *g, Call *c) { return reduce_with(g, c, combined); }
static Value *reduce_root(Graph *g, Call *c) { return reduce_with(g, c, root_of_combined); }
static Value *reduce_log(Graph *g, Call *c) { return reduce_with(g, c, log_of_combined); }
static Value *reduce_mean(Graph *g, Call *c) { return reduce_with(g, c, averaged); }
static Value *reduce_log_sum_exp(Graph *g, Call *c) { return reduce_with(g, c, log_of_powers); }

static Value *arg_reduce(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    int axis = constant_axis(c, "axis", x->shape.rank);
    return keep_or_drop(g, c, op_arg_reduce(g, c->op->function, x, axis, flag(c, "select_last_index")),
                        one_axis(axis));
}

static Value *scan(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    int axis = constant_axis(c, "axis", x->shape.rank);
    bool reverse = flag(c, "reverse");
    Value *y = op_scan(g, c->op->function, reverse ? op_flip(g, x, axis) : x, axis, flag(c, "exclusive"));
    return reverse ? op_flip(g, y, axis) : y;
}

static Value *log_scan_exp(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    return op_log_scan_exp(g, x, constant_axis(c, "axis", x->shape.rank));
}

#define AXES_ATTRIBUTE "x; axes? keepdims=1"
#define AXES_INPUT "x axes?; keepdims=1 noop_with_empty_axes=0"

// clang-format off
const Operator REDUCTION_OPERATORS[] = {
    {"ArgMax",          1,  "x; axis=0 keepdims=1 select_last_index=0", arg_reduce, FN_MAX},
    {"ArgMin",          1,  "x; axis=0 keepdims=1 select_last_index=0", arg_reduce, FN_MIN},
    {"CumProd",         26, "x axis; exclusive=0 reverse=0",            scan,       FN_MUL},
    {"CumSum",          11, "x axis; exclusive=0 reverse=0",            scan,       FN_ADD},
    {"LogCumSumExp",    29, "x; axis=0",                                log_scan_exp},
    {"ReduceL1",        1,  AXES_ATTRIBUTE, reduce,      FN_ADD, "abs(x)"},
    {"ReduceL1",        18, AXES_INPUT,     reduce,      FN_ADD, "abs(x)"},
    {"ReduceL2",        1,  AXES_ATTRIBUTE, reduce_root, FN_ADD, "x * x"},
    {"ReduceL2",        18, AXES_INPUT,     reduce_root, FN_ADD, "x * x"},
    {"ReduceLogSum",    1,  AXES_ATTRIBUTE, reduce_log,  FN_ADD},
    {"ReduceLogSum",    18, AXES_INPUT,     reduce_log,  FN_ADD},
    {"ReduceLogSumExp", 1,  AXES_ATTRIBUTE, reduce_log_sum_exp},
    {"ReduceLogSumExp", 18, AXES_INPUT,     reduce_log_sum_exp},
    {"ReduceMax",       1,  AXES_ATTRIBUTE, reduce,      FN_MAX},
    {"ReduceMax",       18, AXES_INPUT,     reduce,      FN_MAX},
    {"ReduceMean",      1,  AXES_ATTRIBUTE, reduce_mean},
    {"ReduceMean",      18, AXES_INPUT,     reduce_mean},
    {"ReduceMin",       1,  AXES_ATTRIBUTE, reduce,      FN_MIN},
    {"ReduceMin",       18, AXES_INPUT,     reduce,      FN_MIN},
    {"ReduceProd",      1,  AXES_ATTRIBUTE, reduce,      FN_MUL},
    {"ReduceProd",      18, AXES_INPUT,     reduce,      FN_MUL},
    {"ReduceSum",       1,  AXES_ATTRIBUTE, reduce,      FN_ADD},
    {"ReduceSum",       13, AXES_INPUT,     reduce,      FN_ADD},
    {"ReduceSumSquare", 1,  AXES_ATTRIBUTE, reduce,      FN_ADD, "x * x"},
    {"ReduceSumSquare", 18, AXES_INPUT,     reduce,      FN_ADD, "x * x"},
    {0},
};
// clang-format on
