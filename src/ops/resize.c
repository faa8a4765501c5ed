// Nearest, linear and cubic filters: along one axis, since they are separable, or at scattered places.
#include <math.h>

#include "ops/resize.h"

static Value *real(Graph *g, double value) { return op_scalar(g, TYPE_F32, value); }

const Expr *scaled_size(Graph *g, const Expr *size, Value *scale) {
    enum { DENOMINATOR = 256, MAX_NUMERATOR = 1 << 20 };
    Arith *a = g->arith;
    ensure_each(g, (Shape){0}, only_element(g, FORMULA(g, "scale > 0", {"scale", scale})),
                "a scale must be positive");
    const Scalar *known = only_element(g, scale);
    double numerator = known->kind == SCALAR_CONSTANT ? known->number.real * DENOMINATOR : NAN;
    if (numerator == floor(numerator) && numerator < MAX_NUMERATOR)
        return expr_div(a, expr_scale(a, size, (int64_t)numerator), expr_int(a, DENOMINATOR));
    return sizes_in(g, op_cast(g, TYPE_I64, op_mul(g, op_size_as(g, scale->type, size), scale))).items[0];
}

// Whole numbers, as indices that repeat the edge of an axis.
static Value *clamp_to_axis(Graph *g, Value *whole, const Expr *size) {
    return FORMULA(g, "max(min(i, size - 1), 0)", {"i", op_cast(g, TYPE_I64, whole)},
                   {"size", op_size(g, size)});
}

// Of an element at the distance d, for a cubic slope of a.
static const char *const WEIGHTS[] = {[FILTER_LINEAR] = "max(1 - d, 0)",
                                      [FILTER_CUBIC] = "d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1"
                                                       ": d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0"};

// The weight of the element at each of `taps`, [coordinate, tap].
static Value *tap_weights(Graph *g, Value *taps, Value *centers, Value *shrink, const Expr *size,
                          const Resampling *how) {
    Value *distances = op_mul(g, op_unary(g, FN_ABS, op_sub(g, taps, centers)), shrink);
    Value *weights = FORMULA(g, WEIGHTS[how->filter], {"d", distances}, {"a", real(g, how->cubic_slope)});
    if (how->exclude_outside)
        weights = FORMULA(g, "tap < 0 || tap >= size ? 0 : w", {"w", weights}, {"tap", taps},
                          {"size", op_size_as(g, TYPE_F32, size)});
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

// Brings coordinates into an axis of size n. A reflection turns at the corners' centres, or at their edges.
static Value *bring_inside(Graph *g, Value *x, Value *n, Outside outside, bool align_corners) {
    static const char REFLECT[] =
        "let low = 0 - margin, span = n - 1 + 2 * margin, phase = mod(x - low, 2 * span) in "
        "span == 0 ? 0 : low + min(phase, 2 * span - phase)";
    if (outside == OUTSIDE_REFLECT)
        x = FORMULA(g, REFLECT, {"x", x}, {"n", n},
                    {"margin", op_scalar(g, x->type, align_corners ? 0 : 0.5)});
    return outside == OUTSIDE_ZERO ? x : FORMULA(g, "min(max(x, 0), n - 1)", {"x", x}, {"n", n});
}

// Each axis of space adds an axis of taps to the indices and the weights: [batch, result space..., taps...].
Value *op_sample(Graph *g, Value *x, Value *const *places, Filter filter, Outside outside,
                 bool align_corners) {
    require_rank(g, "the input", x, 3, MAX_RANK / 2);
    int rank = x->shape.rank - 2, width = filter == FILTER_NEAREST ? 1 : filter == FILTER_LINEAR ? 2 : 4;
    Value *wide = op_widen(g, x), *weights = op_scalar(g, wide->type, 1),
          *counted = op_scalar(g, TYPE_BOOL, 1);
    AxisSet tap_axes = axis_range(rank + 1, 2 * rank + 1);
    Values indices = {0};
    push(g, &indices, op_unsqueeze(g, op_iota(g, x->shape.at[0]), axis_range(1, 2 * rank + 1)));
    for (int k = 0; k < rank; k++) {
        Value *n = op_size_as(g, wide->type, x->shape.at[2 + k]);
        Value *at = op_unsqueeze(g, places[k], tap_axes);
        if (filter != FILTER_CUBIC) at = bring_inside(g, at, n, outside, align_corners);
        Value *steps = op_unsqueeze(g, op_iota(g, expr_int(g->arith, width)), axis_range(1, rank - k));
        Value *taps =
            FORMULA(g, filter == FILTER_NEAREST ? "round(x)" : "floor(x) + k + 1 - reach", {"x", at},
                    {"k", op_cast(g, wide->type, steps)}, {"reach", op_scalar(g, wide->type, width / 2.0)});
        if (filter != FILTER_NEAREST)
            weights = op_mul(g, weights,
                             FORMULA(g, WEIGHTS[filter], {"d", op_unary(g, FN_ABS, op_sub(g, taps, at))},
                                     {"a", op_scalar(g, wide->type, -0.75)}));
        if (filter == FILTER_CUBIC) taps = bring_inside(g, taps, n, outside, align_corners);
        counted = FORMULA(g, "counted && 0 <= tap && tap < n", {"counted", counted}, {"tap", taps}, {"n", n});
        push(g, &indices, clamp_to_axis(g, taps, x->shape.at[2 + k]));
    }
    Value *samples = op_index(g, op_move_axis(g, wide, 1, rank + 1), indices);
    AxisSet channel = one_axis(2 * rank + 1);
    samples =
        FORMULA(g, "counted ? x * w : 0", {"counted", op_unsqueeze(g, counted, channel)}, {"x", samples},
                {"w", weights->shape.rank ? op_unsqueeze(g, weights, channel) : weights});
    Value *sums = op_squeeze(g, op_reduce(g, FN_ADD, samples, tap_axes), tap_axes);
    return op_cast(g, x->type, op_move_axis(g, sums, rank + 1, 1));
}
