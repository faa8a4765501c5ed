// Reductions and scans along axes.
#include <math.h>

#include "ops/flow.h"

typedef struct {
    Shape result, extents;
    Shape position; // in the operand
} Reduction;

static Reduction reduction_over(Graph *g, const Shape *shape, AxisSet axes) {
    Reduction r = {.result = *shape, .position = axes_of(g, shape->rank)};
    for (int k = 0; k < shape->rank; k++) {
        if (!(axes & one_axis(k))) continue;
        r.result.at[k] = expr_int(g->arith, 1);
        r.position.at[k] = g->reduction_axes[r.extents.rank];
        shape_append(g, &r.extents, shape->at[k]);
    }
    return r;
}

// The result of reducing a vector of sizes, such as a shape, as a size; NULL if x is anything else.
static const Scalar *reduce_sizes(Graph *g, Function combine, Value *x) {
    int64_t count = shape_static_count(&x->shape);
    if (x->type != TYPE_I64 || x->shape.rank != 1 || count < 0 || count > MAX_RANK) return NULL;
    const Scalar *total = scalar_constant(g, x->type, function_identity(combine, x->type));
    for (int k = 0; k < count; k++) {
        const Scalar *size = load(g, x, shape_filled(g, 1, k));
        if (!scalar_expr(g, size)) return NULL;
        total = k ? scalar_binary(g, combine, total, size) : size;
    }
    return total;
}

Value *op_reduce(Graph *g, Function combine, Value *x, AxisSet axes) {
    if (!axes) return x;
    Reduction r = reduction_over(g, &x->shape, axes);
    const Scalar *total = reduce_sizes(g, combine, x);
    if (!total) total = scalar_reduce(g, combine, r.extents, load(g, op_widen(g, x), r.position));
    return op_cast(g, x->type, graph_compute(g, r.result, total));
}

Value *op_mean(Graph *g, Value *x, AxisSet axes) {
    Reduction r = reduction_over(g, &x->shape, axes);
    Value *sum = op_reduce(g, FN_ADD, op_widen(g, x), axes);
    Value *count = op_size_as(g, sum->type, shape_count(g, &r.extents));
    return op_cast(g, x->type, op_div(g, sum, count));
}

Value *op_log_sum_exp(Graph *g, Value *x, AxisSet axes) {
    Value *real = op_as_real(g, x);
    // Subtracting an infinite maximum from itself would make NaN.
    Value *shift = FORMULA(g, "abs(most) < inf ? most : 0", {"most", op_reduce(g, FN_MAX, real, axes)});
    Value *sum = op_reduce(g, FN_ADD, op_unary(g, FN_EXP, op_sub(g, real, shift)), axes);
    return op_cast(g, x->type, op_add(g, op_unary(g, FN_LOG, sum), shift));
}

Value *op_norm(Graph *g, Value *x, double p, AxisSet axes) {
    Value *wide = op_widen(g, x), *magnitudes = op_unary(g, FN_ABS, wide), *norm = NULL;
    if (isinf(p)) {
        norm = FORMULA(g, "max(x, 0)", {"x", op_reduce(g, p > 0 ? FN_MAX : FN_MIN, magnitudes, axes)});
    } else if (p == 0 || p == 1) {
        norm = op_reduce(g, FN_ADD, p == 0 ? op_cast(g, wide->type, op_cast(g, TYPE_BOOL, wide)) : magnitudes,
                         axes);
    } else if (p == 2) {
        norm = op_unary(g, FN_SQRT, op_reduce(g, FN_ADD, op_mul(g, wide, wide), axes));
    } else {
        Value *powers = op_pow(g, magnitudes, op_scalar(g, TYPE_F64, p));
        norm = op_pow(g, op_reduce(g, FN_ADD, powers, axes), op_scalar(g, TYPE_F64, 1 / p));
    }
    return op_cast(g, x->type, norm);
}

const Scalar *is_extreme(Graph *g, const Scalar *x, const Scalar *extreme) {
    const Scalar *equal = scalar_binary(g, FN_EQ, x, extreme);
    if (!type_is_float(x->type)) return equal;
    return scalar_binary(g, FN_OR, equal, scalar_unary(g, FN_NOT, scalar_binary(g, FN_EQ, x, x)));
}

Value *op_arg_reduce(Graph *g, Function extreme, Value *x, int axis, bool last) {
    Arith *a = g->arith;
    Reduction r = reduction_over(g, &x->shape, one_axis(axis));
    const Expr *size = x->shape.at[axis];
    ensure(g, expr_or(a, expr_lt(a, expr_int(a, 0), size), shape_is_empty(g, &r.result)),
           "axis %d of %S is empty, so no position in it holds an extreme", axis, &x->shape);
    const Scalar *best = load_broadcast(g, op_reduce(g, extreme, x, one_axis(axis)), &r.result);
    const Scalar *found = is_extreme(g, load(g, x, r.position), best);
    const Scalar *worst = scalar_index(g, last ? expr_int(a, 0) : expr_offset(a, size, -1));
    const Scalar *position = scalar_select(g, found, scalar_index(g, r.position.at[axis]), worst);
    return graph_compute(g, r.result, scalar_reduce(g, last ? FN_MAX : FN_MIN, r.extents, position));
}

Value *op_scan(Graph *g, Function combine, Value *x, int axis, bool exclusive) {
    require(g, FUNCTION_INFO[combine].kinds & TYPES[x->type].kind, "%s does not take %s",
            FUNCTION_INFO[combine].name, TYPES[x->type].name);
    Value *terms = op_widen(g, x);
    if (exclusive) {
        const Scalar *identity = scalar_constant(g, terms->type, function_identity(combine, terms->type));
        terms = op_pad_axis(g, terms, axis, expr_int(g->arith, 1), expr_int(g->arith, -1), identity);
    }
    const Scalar *term = load(g, terms, axes_of(g, x->shape.rank));
    return op_cast(g, x->type, graph_scan(g, x->shape, term, axis, combine));
}

// After step k, each element covers the 2^(k + 1) that end at it.
static void double_reach(Graph *g, Iteration *iteration, void *context) {
    static const char LOG_ADD_EXP[] =
        "from < 0 ? x : x == y ? x + 0.6931471805599453 : max(x, y) + log1p(exp(-abs(x - y)))";
    int axis = *(const int *)context;
    Value *x = iteration->carried.items[0], *size = op_size(g, x->shape.at[axis]);
    Value *reach = FORMULA(g, "1 << k", {"k", op_size(g, iteration->index)});
    Value *from = op_sub(g, op_iota(g, x->shape.at[axis]), reach);
    Value *earlier = op_take(g, x, FORMULA(g, "max(from, 0)", {"from", from}), axis);
    push(g, &iteration->next,
         FORMULA(g, LOG_ADD_EXP, {"x", x}, {"y", earlier}, {"from", op_along_axis(g, from, x, axis)}));
    iteration->go_on = truth_of(g, FORMULA(g, "2 * reach < size", {"reach", reach}, {"size", size}));
}

Value *op_log_scan_exp(Graph *g, Value *x, int axis) {
    Loop loop = {.initial = {(Value *[]){op_widen(g, x)}, 1}, .body = double_reach, .context = &axis};
    return op_cast(g, x->type, op_loop(g, loop).items[0]);
}
