// Reductions, scans and sorts.
#include "import/torch/importer.h"
#include "ops/normalize.h"

// Without axes, or with an empty list of them, all are reduced.
static AxisSet reduced_axes(Call *c) {
    int rank = tensor(c, "self")->shape.rank;
    AxisSet axes = constant_axis_set(c, "dim", rank);
    return axes ? axes : axis_range(0, rank);
}

static Value *keep_or_drop(Graph *g, Call *c, Value *y, AxisSet axes) {
    return flag(c, "keepdim") ? y : op_squeeze(g, y, axes);
}

static void ensure_elements(Graph *g, const Value *x, AxisSet axes) {
    for (int k = 0; k < x->shape.rank; k++)
        if (axes & one_axis(k))
            ensure(g, expr_lt(g->arith, expr_int(g->arith, 0), x->shape.at[k]),
                   "axis %d of %S is empty, so it has no extreme", k, &x->shape);
}

static Function on_type(Function combine, Type type) {
    return type != TYPE_BOOL ? combine : combine == FN_ADD ? FN_OR : combine == FN_MUL ? FN_AND : combine;
}

// The row's function, over the row's formula of each element.
static Value *reduce(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    if (c->op->formula && type_is_float(x->type)) x = FORMULA(g, c->op->formula, {"x", x});
    return keep_or_drop(g, c, op_reduce(g, on_type(c->op->function, x->type), x, reduced_axes(c)),
                        reduced_axes(c));
}

// Here an empty list means no axes.
static Value *reduce_truth(Graph *g, Call *c) {
    Value *x = op_cast(g, TYPE_BOOL, tensor(c, "self"));
    AxisSet axes = find_argument(c, "dim") ? constant_axis_set(c, "dim", x->shape.rank) : reduced_axes(c);
    return keep_or_drop(g, c, op_reduce(g, c->op->function, x, axes), axes);
}

static Value *mean(Graph *g, Call *c) {
    return keep_or_drop(g, c, op_mean(g, tensor(c, "self"), reduced_axes(c)), reduced_axes(c));
}

static Value *log_sum_exp(Graph *g, Call *c) {
    return keep_or_drop(g, c, op_log_sum_exp(g, tensor(c, "self"), reduced_axes(c)), reduced_axes(c));
}

static Value *arg_extreme(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    int axis = optional(c, "dim") ? self_axis(c, "dim") : 0;
    Value *along = optional(c, "dim") ? x : op_flatten(g, x, 0, x->shape.rank);
    Value *y = op_arg_reduce(g, c->op->function, along, axis, false);
    if (!optional(c, "dim")) y = op_reshape(g, y, shape_filled(g, x->shape.rank, 1));
    return keep_or_drop(g, c, y, reduced_axes(c));
}

static Value *extreme(Graph *g, Call *c) {
    ensure_elements(g, tensor(c, "self"), reduced_axes(c));
    if (c->node->results.count > 1) set_result(c, 1, arg_extreme(g, c));
    return reduce(g, c);
}

// The row's formula of the variance, and then the mean.
static Value *spread(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    AxisSet axes = reduced_axes(c);
    Moments moments = op_moments(g, x, axes);
    const Expr *count = expr_int(g->arith, 1);
    for (int k = 0; k < x->shape.rank; k++)
        if (axes & one_axis(k)) count = expr_mul(g->arith, count, x->shape.at[k]);
    Type type = moments.mean->type;
    Value *squares = op_reduce(g, FN_ADD, op_mul(g, moments.centered, moments.centered), axes);
    Value *correction = op_cast(g, type, tensor(c, optional(c, "unbiased") ? "unbiased" : "correction"));
    Value *variance = FORMULA(g, "squares / max(n - correction, 0)", {"squares", squares},
                              {"n", op_size_as(g, type, count)}, {"correction", correction});
    set_result(c, 1, keep_or_drop(g, c, moments.mean, axes));
    return keep_or_drop(g, c, FORMULA(g, c->op->formula, {"variance", variance}), axes);
}

static Value *norm(Graph *g, Call *c) {
    Value *y =
        op_norm(g, tensor(c, "self"), constant_real(c, optional(c, "p") ? "p" : "ord"), reduced_axes(c));
    return keep_or_drop(g, c, y, reduced_axes(c));
}

static Value *scan(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    return op_scan(g, on_type(c->op->function, x->type), x, self_axis(c, "dim"), false);
}

static Value *scan_log_sum_exp(Graph *g, Call *c) {
    return op_log_scan_exp(g, tensor(c, "self"), self_axis(c, "dim"));
}

// The running extreme, and the last position that held it.
static Value *scan_extreme(Graph *g, Call *c) {
    Value *x = op_widen(g, tensor(c, "self"));
    int axis = self_axis(c, "dim");
    Value *best = op_scan(g, c->op->function, x, axis, false);
    Shape at = axes_of(g, x->shape.rank);
    const Scalar *position = scalar_select(g, is_extreme(g, load(g, x, at), load(g, best, at)),
                                           scalar_index(g, at.at[axis]), scalar_of(g, TYPE_I64, 0));
    set_result(c, 1, graph_scan(g, x->shape, position, axis, FN_MAX));
    return best;
}

static Value *order_of(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    int axis = self_axis(c, "dim");
    const Expr *count = optional(c, "k") ? one_size(c, "k") : x->shape.at[axis];
    return op_arg_sort(g, x, axis, count, flag(c, "descending") || flag(c, "largest"));
}

static Value *sort(Graph *g, Call *c) {
    set_result(c, 1, order_of(g, c));
    return op_take_elements(g, tensor(c, "self"), order_of(g, c), self_axis(c, "dim"));
}

// The element that a sort puts at `places`, which has size 1 along the axis; and where it was.
static Value *pick_sorted(Graph *g, Call *c, Value *x, int axis, Value *places) {
    Shape shape = x->shape;
    shape.at[axis] = expr_int(g->arith, 1);
    Value *order = op_arg_sort(g, x, axis, x->shape.at[axis], false);
    Value *position = op_take_elements(g, order, op_broadcast_to(g, places, shape), axis);
    set_result(c, 1, keep_or_drop(g, c, position, one_axis(axis)));
    return keep_or_drop(g, c, op_take_elements(g, x, position, axis), one_axis(axis));
}

static Value *kth_value(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    int axis = self_axis(c, "dim");
    const Expr *place = expr_offset(g->arith, one_size(c, "k"), -1);
    ensure(g, expr_in_range(g->arith, place, x->shape.at[axis]), "axis %d of %S has no element number %E",
           axis, &x->shape, one_size(c, "k"));
    return pick_sorted(g, c, x, axis, op_size(g, place));
}

// NaNs sort last. The row's formula gives the median's place from the length, n, and the count of numbers.
static Value *median(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    int axis = optional(c, "dim") ? self_axis(c, "dim") : 0;
    if (!optional(c, "dim")) x = op_flatten(g, x, 0, x->shape.rank);
    ensure_elements(g, x, one_axis(axis));
    Value *numbers = op_reduce(g, FN_ADD, FORMULA(g, "i64(x == x)", {"x", x}), one_axis(axis));
    return pick_sorted(
        g, c, x, axis,
        FORMULA(g, c->op->formula, {"numbers", numbers}, {"n", op_size(g, x->shape.at[axis])}));
}

static Value *softmax(Graph *g, Call *c) { return op_softmax(g, tensor(c, "self"), self_axis(c, "dim")); }
static Value *log_softmax(Graph *g, Call *c) {
    return op_log_softmax(g, tensor(c, "self"), self_axis(c, "dim"));
}

// A row that is all -infinity gives zeros.
static Value *safe_softmax(Graph *g, Call *c) {
    Value *masked = FORMULA(g, "x == -inf", {"x", tensor(c, "self")});
    return op_where(g, op_reduce(g, FN_AND, masked, one_axis(self_axis(c, "dim"))),
                    op_scalar(g, result_type(c), 0), softmax(g, c));
}

#define AXES "self dim? keepdim?"
#define SPREAD AXES " unbiased? correction=1"
#define AS_GIVEN .traits = AS_VECTORS
#define AS_RESULT .traits = AS_VECTORS | CAST_FIRST

// clang-format off
const Operator ATEN_REDUCTIONS[] = {
    {"all",                      AXES,                         reduce_truth, FN_AND, AS_GIVEN},
    {"any",                      AXES,                         reduce_truth, FN_OR,  AS_GIVEN},
    {"argmax",                   AXES,                         arg_extreme,  FN_MAX, AS_GIVEN},
    {"argmin",                   AXES,                         arg_extreme,  FN_MIN, AS_GIVEN},
    {"max amax",                 AXES,                         extreme,      FN_MAX, AS_GIVEN},
    {"min amin",                 AXES,                         extreme,      FN_MIN, AS_GIVEN},
    {"nansum",                   AXES,                         reduce,       FN_ADD, "x == x ? x : 0", AS_RESULT},
    {"prod",                     AXES,                         reduce,       FN_MUL, AS_RESULT},
    {"sum",                      AXES,                         reduce,       FN_ADD, AS_RESULT},
    {"mean",                     AXES,                         mean,         AS_RESULT},
    {"logsumexp",                AXES,                         log_sum_exp,  AS_RESULT},
    {"linalg_vector_norm norm",  AXES " p? ord=2",             norm,         AS_RESULT},
    {"std std_mean",             SPREAD,                       spread,       .formula = "sqrt(variance)", AS_GIVEN},
    {"var var_mean",             SPREAD,                       spread,       .formula = "variance",       AS_GIVEN},
    {"cummax",                   "self dim",                   scan_extreme, FN_MAX, AS_GIVEN},
    {"cummin",                   "self dim",                   scan_extreme, FN_MIN, AS_GIVEN},
    {"cumprod",                  "self dim",                   scan,         FN_MUL, AS_RESULT},
    {"cumsum",                   "self dim",                   scan,         FN_ADD, AS_RESULT},
    {"logcumsumexp _logcumsumexp", "self dim",                 scan_log_sum_exp, AS_RESULT},
    {"softmax _softmax",         "self dim half_to_float?",    softmax,      AS_RESULT},
    {"log_softmax _log_softmax", "self dim half_to_float?",    log_softmax,  AS_RESULT},
    {"_safe_softmax",            "self dim",                   safe_softmax, AS_RESULT},
    {"argsort",                  "self dim=-1 descending? stable?", order_of, AS_GIVEN},
    {"sort",                     "self dim=-1 descending? stable?", sort,    AS_GIVEN},
    {"topk",                     "self k dim=-1 largest=1 sorted?", sort,    AS_GIVEN},
    {"kthvalue",                 "self k dim=-1 keepdim?",     kth_value,    AS_GIVEN},
    {"median",                   AXES,  median, .formula = "numbers < n ? numbers : (n - 1) // 2", AS_GIVEN},
    {"nanmedian",                AXES,  median, .formula = "max(numbers - 1, 0) // 2",             AS_GIVEN},
    {0},
};
// clang-format on
