// Resampling along one axis. The filters are separable, so more axes take one call each.
#include "ops/ops.h"

static Value *real(Graph *g, double value) { return op_scalar(g, TYPE_F32, value); }

// Whole numbers, as indices that repeat the edge of an axis.
static Value *clamp_to_axis(Graph *g, Value *whole, const Expr *size) {
    return FORMULA(g, "max(min(i, size - 1), 0)", {"i", op_cast(g, TYPE_I64, whole)},
                   {"size", op_size(g, size)});
}

// The weight of the element at each of `taps`, [coordinate, tap].
static Value *tap_weights(Graph *g, Value *taps, Value *centers, Value *shrink, const Expr *size,
                          const Resampling *how) {
    static const char LINEAR[] = "max(1 - d, 0)";
    static const char CUBIC[] = "d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1"
                                ": d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0";
    Value *distances = op_mul(g, op_unary(g, FN_ABS, op_sub(g, taps, centers)), shrink);
    Value *weights = FORMULA(g, how->filter == FILTER_LINEAR ? LINEAR : CUBIC, {"d", distances},
                             {"a", real(g, how->cubic_slope)});
    if (how->exclude_outside)
        weights = FORMULA(g, "tap < 0 || tap >= size ? 0 : w", {"w", weights}, {"tap", taps},
                          {"size", op_cast(g, TYPE_F32, op_size(g, size))});
    if (!how->exclude_outside && !how->shrink) return weights;
    return FORMULA(g, "total == 0 ? w : w / total", {"w", weights},
                   {"total", op_reduce(g, FN_ADD, weights, one_axis(1))});
}

static Value *interpolate(Graph *g, Value *x, int axis, Value *coordinates, const Resampling *how) {
    Arith *a = g->arith;
    require(g, type_is_float(x->type), "only floats can be interpolated, not %s", TYPES[x->type].name);
    // Shrinking without aliases widens the filter by the same ratio.
    Value *shrink =
        how->shrink ? FORMULA(g, "ratio > 0 ? min(ratio, 1) : 1", {"ratio", how->shrink}) : real(g, 1);
    Value *reach = op_unary(g, FN_CEIL, op_div(g, real(g, how->filter == FILTER_LINEAR ? 1 : 2), shrink));
    const Expr *radius = expr_max(a, sizes_in(g, op_cast(g, TYPE_I64, reach)).items[0], expr_int(a, 1));
    const Expr *width = expr_scale(a, radius, 2), *size = x->shape.at[axis];

    Value *centers = op_unsqueeze(g, coordinates, one_axis(1));
    Value *taps = FORMULA(g, "floor(center) + (k + 1 - reach)", {"center", centers}, {"reach", reach},
                          {"k", op_cast(g, TYPE_F32, op_iota(g, width))});
    Value *samples = op_take(g, op_widen(g, x), clamp_to_axis(g, taps, size), axis);
    Value *weights = op_cast(g, samples->type, tap_weights(g, taps, centers, shrink, size, how));
    weights = op_unsqueeze(g, weights, axis_range(2, samples->shape.rank - axis));
    Value *sums = op_reduce(g, FN_ADD, op_mul(g, samples, weights), one_axis(axis + 1));
    return op_cast(g, x->type, op_squeeze(g, sums, one_axis(axis + 1)));
}

Value *op_resample(Graph *g, Value *x, int axis, Value *coordinates, const Resampling *how) {
    static const char *const ROUNDINGS[] = {[NEAREST_HALF_DOWN] = "ceil(x - 0.5)",
                                            [NEAREST_HALF_UP] = "floor(x + 0.5)",
                                            [NEAREST_FLOOR] = "floor(x)",
                                            [NEAREST_CEIL] = "ceil(x)"};
    Arith *a = g->arith;
    const Expr *size = x->shape.at[axis];
    ensure(g, expr_or(a, expr_lt(a, expr_int(a, 0), size), shape_is_empty(g, &coordinates->shape)),
           "axis %d of %S has no elements to sample", axis, &x->shape);
    if (how->filter != FILTER_NEAREST) return interpolate(g, x, axis, coordinates, how);
    return op_take(g, x, clamp_to_axis(g, FORMULA(g, ROUNDINGS[how->nearest], {"x", coordinates}), size),
                   axis);
}
