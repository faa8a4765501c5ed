// Convolution and its transpose.
#include "ops/window.h"

static void check_weights(Graph *g, const Value *x, const Value *weights, const Expr *groups,
                          const Window *window) {
    window_check(g, window, x);
    require_rank(g, "the weights", weights, x->shape.rank, x->shape.rank);
    require(g, x->type == weights->type, "the input is %s but the weights are %s", TYPES[x->type].name,
            TYPES[weights->type].name);
    ensure_shape(g, "the weights", weights, shape_join(g, shape_part(&weights->shape, 0, 2), window->kernel));
    ensure(g, expr_lt(g->arith, expr_int(g->arith, 0), groups), "there cannot be %E groups", groups);
}

Value *op_conv(Graph *g, Value *x, Value *weights, const Expr *groups, const Window *window) {
    Arith *a = g->arith;
    check_weights(g, x, weights, groups, window);
    const Expr *inputs = weights->shape.at[1];
    const Expr *outputs = divide_evenly(g, "the number of filters", weights->shape.at[0], groups);
    ensure(g, expr_eq(a, x->shape.at[1], expr_mul(a, inputs, groups)),
           "the input %S must have %E channels, to match the weights %S", &x->shape,
           expr_mul(a, inputs, groups), &weights->shape);

    // The result is [batch, group, filter, space...], with no axis for the group if there is only one.
    bool grouped = !expr_is(groups, 1);
    Shape front = grouped ? SHAPE(x->shape.at[0], groups, outputs) : SHAPE(x->shape.at[0], outputs);
    Shape shape = shape_join(g, front, window_counts(g, window, x)), at = axes_of(g, shape.rank);
    Shape extents = shape_join(g, SHAPE(inputs), window->kernel), r = reduction_axes_of(g, extents.rank);
    const Expr *group = grouped ? at.at[1] : expr_int(a, 0);
    const Expr *channel = expr_add(a, expr_mul(a, group, inputs), r.at[0]);
    const Expr *filter = expr_add(a, expr_mul(a, group, outputs), at.at[front.rank - 1]);
    Shape tap = window_position(g, window, shape_part(&at, front.rank, at.rank), shape_part(&r, 1, r.rank));

    Value *wide = op_widen(g, x), *padded = window_pad(g, window, wide, scalar_of(g, wide->type, 0));
    const Scalar *product =
        scalar_binary(g, FN_MUL, load(g, padded, shape_join(g, SHAPE(at.at[0], channel), tap)),
                      load(g, op_widen(g, weights), shape_join(g, SHAPE(filter), r)));
    Value *y = graph_compute(g, shape, scalar_reduce(g, FN_ADD, extents, product));
    return op_cast(g, x->type, op_flatten(g, y, 1, front.rank));
}

const Expr *conv_transpose_size(Graph *g, const Window *window, const Value *x, int axis) {
    Arith *a = g->arith;
    const Expr *last = expr_mul(a, expr_offset(a, x->shape.at[2 + axis], -1), window->strides.at[axis]);
    return expr_add(a, last, window_span(g, window, axis));
}

// A transposed convolution adds x[i] * w[t] to y[i * stride + t], so
//
//     y[q * stride + phase] = sum over j of x[q - j] * w[j * stride + phase].
//
// That is an ordinary convolution with a filter for each phase, which does no work on the zeros that
// spreading out the input would insert. These are its weights: [(group, filter, phases), input, taps...].
static Value *phase_filters(Graph *g, Value *weights, const Expr *groups, const Window *window, Shape taps) {
    Arith *a = g->arith;
    const Expr *inputs = divide_evenly(g, "the number of channels", weights->shape.at[0], groups);
    Shape filters = shape_join(g, SHAPE(groups, weights->shape.at[1]), window->strides);
    Shape shape = shape_join(g, filters, shape_join(g, SHAPE(inputs), taps)), at = axes_of(g, shape.rank);
    Shape source = SHAPE(expr_add(a, expr_mul(a, at.at[0], inputs), at.at[filters.rank]), at.at[1]);
    for (int k = 0; k < taps.rank; k++) {
        const Expr *j = expr_sub(a, expr_offset(a, taps.at[k], -1), at.at[filters.rank + 1 + k]);
        shape_append(g, &source, expr_add(a, expr_mul(a, j, window->strides.at[k]), at.at[2 + k]));
    }
    const Scalar *weight = load(g, weights, source);
    return op_flatten(g, graph_compute(g, shape, weight), 0, filters.rank);
}

// From [batch, (channel, phases), q...] to [batch, channel, (q, phase)...].
static Value *interleave_phases(Graph *g, Value *y, const Expr *channels, const Shape *strides) {
    y = op_reshape(g, y, shape_splice(g, &y->shape, 1, shape_join(g, SHAPE(channels), *strides)));
    for (int left = strides->rank; left > 0; left--) {
        int q = 2 * left; // once its phase has moved behind it
        y = op_flatten(g, op_move_axis(g, y, 1 + left, q + 1), q, q + 2);
    }
    return y;
}

// The general way: each pixel makes a window of its own, and these overlap.
static Value *spread_windows(Graph *g, Value *x, Value *weights, const Expr *groups, const Window *window) {
    Arith *a = g->arith;
    int rank = window->kernel.rank;
    const Expr *inputs = divide_evenly(g, "the number of channels", weights->shape.at[0], groups);
    Shape pixels = shape_splice(g, &x->shape, 1, (Shape){0}), space = window->kernel;
    Shape shape = shape_join(g, shape_join(g, pixels, window->kernel), SHAPE(groups, weights->shape.at[1]));
    Shape at = axes_of(g, shape.rank);
    const Expr *channel = expr_add(a, expr_mul(a, at.at[at.rank - 2], inputs), g->reduction_axes[0]);
    const Scalar *left =
        load(g, op_widen(g, x), shape_join(g, SHAPE(at.at[0], channel), shape_part(&at, 1, 1 + rank)));
    const Scalar *right =
        load(g, op_widen(g, weights),
             shape_join(g, SHAPE(channel, at.at[at.rank - 1]), shape_part(&at, 1 + rank, at.rank - 2)));
    Value *windows = graph_compute(
        g, shape, scalar_reduce(g, FN_ADD, SHAPE(inputs), scalar_binary(g, FN_MUL, left, right)));
    for (int k = 0; k < rank; k++)
        space.at[k] = expr_sub(a, conv_transpose_size(g, window, x, k),
                               expr_add(a, window->before.at[k], window->after.at[k]));
    return op_cast(g, x->type,
                   op_overlap_add(g, op_flatten(g, windows, at.rank - 2, at.rank), window, space));
}

// Otherwise some phases would need taps of 0, which make NaN of an infinite input.
static bool fills_phases(Graph *g, const Window *window) {
    Arith *a = g->arith;
    for (int k = 0; k < window->kernel.rank; k++)
        if (!expr_is(window->dilations.at[k], 1) ||
            !expr_is(expr_mod(a, window->kernel.at[k], window->strides.at[k]), 0))
            return false;
    return true;
}

Value *op_conv_transpose(Graph *g, Value *x, Value *weights, const Expr *groups, const Window *window) {
    Arith *a = g->arith;
    check_weights(g, x, weights, groups, window);
    ensure(g, expr_eq(a, x->shape.at[1], weights->shape.at[0]),
           "the input %S must have %E channels, to match the weights %S", &x->shape, weights->shape.at[0],
           &weights->shape);
    if (!fills_phases(g, window)) return spread_windows(g, x, weights, groups, window);
    int rank = window->kernel.rank;
    Shape ones = shape_filled(g, rank, 1);
    Window plain = {.kernel = ones, .strides = ones, .dilations = ones, .before = ones, .after = ones};
    for (int k = 0; k < rank; k++) {
        plain.kernel.at[k] = expr_div(a, window->kernel.at[k], window->strides.at[k]);
        plain.before.at[k] = plain.after.at[k] = expr_offset(a, plain.kernel.at[k], -1);
    }
    Value *y = op_conv(g, x, phase_filters(g, weights, groups, window, plain.kernel), groups, &plain);
    y = interleave_phases(g, y, expr_mul(a, groups, weights->shape.at[1]), &window->strides);

    Shape before = shape_filled(g, 2 + rank, 0), after = before;
    for (int k = 0; k < rank; k++) {
        const Expr *end = expr_sub(a, conv_transpose_size(g, window, x, k), window->after.at[k]);
        before.at[2 + k] = expr_scale(a, window->before.at[k], -1);
        after.at[2 + k] = expr_sub(a, end, y->shape.at[2 + k]);
    }
    return op_pad(g, y, before, after, scalar_of(g, y->type, 0));
}

Value *op_add_bias(Graph *g, Value *y, Value *bias) {
    return bias ? op_add(g, y, op_per_channel(g, "the bias", op_widen(g, bias), y)) : y;
}
