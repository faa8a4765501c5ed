// The geometry of sliding windows, and pooling.
#include "ops/window.h"

static Shape space_of(const Shape *shape) { return shape_part(shape, 2, shape->rank); }

void window_check(Graph *g, const Window *window, const Value *x) {
    Arith *a = g->arith;
    require_rank(g, "the input", x, 3, MAX_RANK);
    const struct {
        const char *what;
        const Shape *sizes;
    } parts[] = {
        {"kernel sizes", &window->kernel}, {"strides", &window->strides}, {"dilations", &window->dilations}};
    int rank = x->shape.rank - 2;
    for (int k = 0; k < COUNT_OF(parts); k++) {
        const Shape *sizes = parts[k].sizes;
        require(g, sizes->rank == rank, "an input of shape %s takes %d %s, not %d",
                shape_string(g, &x->shape), rank, parts[k].what, sizes->rank);
        for (int axis = 0; axis < rank; axis++)
            ensure(g, expr_lt(a, expr_int(a, 0), sizes->at[axis]), "the %s %S must be positive",
                   parts[k].what, sizes);
    }
}

const Expr *window_span(Graph *g, const Window *window, int axis) {
    Arith *a = g->arith;
    return expr_offset(
        a, expr_mul(a, expr_offset(a, window->kernel.at[axis], -1), window->dilations.at[axis]), 1);
}

void window_split_padding(Graph *g, Window *window, int axis, const Expr *total, bool odd_after) {
    const Expr *half = expr_div(g->arith, total, expr_int(g->arith, 2)),
               *rest = expr_sub(g->arith, total, half);
    window->before.at[axis] = expr_simplify(g->arith, odd_after ? half : rest);
    window->after.at[axis] = expr_simplify(g->arith, odd_after ? rest : half);
}

void window_pad_same(Graph *g, Window *window, const Value *x, bool odd_after) {
    Arith *a = g->arith;
    for (int k = 0; k < window->kernel.rank; k++) {
        // The last window starts (size - 1) % stride before the last element.
        const Expr *overlap =
            expr_offset(a, expr_mod(a, expr_offset(a, x->shape.at[2 + k], -1), window->strides.at[k]), 1);
        const Expr *total = expr_max(a, expr_sub(a, window_span(g, window, k), overlap), expr_int(a, 0));
        window_split_padding(g, window, k, total, odd_after);
    }
}

Shape window_counts(Graph *g, const Window *window, const Value *x) {
    Arith *a = g->arith;
    window_check(g, window, x);
    Shape counts = space_of(&x->shape);
    for (int k = 0; k < counts.rank; k++) {
        const Expr *stride = window->strides.at[k], *end = expr_add(a, window->before.at[k], counts.at[k]);
        const Expr *slack = expr_sub(a, expr_add(a, end, window->after.at[k]), window_span(g, window, k));
        const Expr *count = expr_offset(a, (window->ceil ? expr_ceil_div : expr_div)(a, slack, stride), 1);
        if (window->ceil) count = expr_min(a, count, expr_ceil_div(a, end, stride));
        ensure(g, expr_le(a, expr_int(a, 0), count), "the window %S does not fit the input %S",
               &window->kernel, &x->shape);
        counts.at[k] = graph_light_size(g, expr_simplify(a, count));
    }
    return counts;
}

Value *window_pad(Graph *g, const Window *window, Value *x, const Scalar *fill) {
    Shape none = shape_filled(g, 2, 0), after = window->after;
    for (int k = 0; window->ceil && k < after.rank; k++)
        after.at[k] = expr_add(g->arith, after.at[k], expr_offset(g->arith, window->strides.at[k], -1));
    return op_pad(g, x, shape_join(g, none, window->before), shape_join(g, none, after), fill);
}

Shape window_position(Graph *g, const Window *window, Shape at, Shape tap) {
    Arith *a = g->arith;
    for (int k = 0; k < at.rank; k++)
        at.at[k] = expr_add(a, expr_mul(a, at.at[k], window->strides.at[k]),
                            expr_mul(a, tap.at[k], window->dilations.at[k]));
    return at;
}

static Shape pooled_shape(Graph *g, const Window *window, const Value *x) {
    Shape counts = window_counts(g, window, x);
    return shape_join(g, shape_part(&x->shape, 0, 2), counts);
}

// Element (r0, r1, ...) of the window at (i2, i3, ...), padded with what `combine` ignores.
static const Scalar *load_tap(Graph *g, const Window *window, Value *x, Function combine) {
    Shape at = axes_of(g, x->shape.rank);
    Shape tap = window_position(g, window, space_of(&at), reduction_axes_of(g, window->kernel.rank));
    Value *padded =
        window_pad(g, window, x, scalar_constant(g, x->type, function_identity(combine, x->type)));
    return load(g, padded, shape_join(g, axes_of(g, 2), tap));
}

Value *op_pool(Graph *g, Function combine, Value *x, const Window *window) {
    Shape shape = pooled_shape(g, window, x);
    const Scalar *total =
        scalar_reduce(g, combine, window->kernel, load_tap(g, window, op_widen(g, x), combine));
    return op_cast(g, x->type, graph_compute(g, shape, total));
}

Value *window_sizes(Graph *g, const Window *window, const Value *x, Type type, bool count_padding) {
    Shape none = shape_filled(g, window->kernel.rank, 0);
    bool padded = !shape_same(&window->before, &none) || !shape_same(&window->after, &none);
    if (!window->ceil && (count_padding || !padded))
        return op_size_as(g, type, shape_count(g, &window->kernel));

    Window inside = *window;
    Shape plane = shape_join(g, shape_filled(g, 2, 1), space_of(&x->shape)),
          counts = window_counts(g, window, x);
    if (count_padding) {
        for (int k = 0; k < none.rank; k++)
            plane.at[2 + k] = expr_add(g->arith, plane.at[2 + k],
                                       expr_add(g->arith, window->before.at[k], window->after.at[k]));
        inside.before = inside.after = none;
    }
    const Scalar *one = load_tap(g, &inside, op_full(g, plane, scalar_of(g, type, 1)), FN_ADD);
    return graph_compute(g, shape_join(g, shape_filled(g, 2, 1), counts),
                         scalar_reduce(g, FN_ADD, window->kernel, one));
}

Value *op_average_pool(Graph *g, Value *x, const Window *window, bool count_padding) {
    Value *sums = op_pool(g, FN_ADD, op_widen(g, x), window);
    return op_cast(g, x->type, op_div(g, sums, window_sizes(g, window, x, sums->type, count_padding)));
}

Value *op_arg_max_pool(Graph *g, Value *x, const Window *window) {
    Value *maxima = op_pool(g, FN_MAX, x, window);
    Shape at = axes_of(g, x->shape.rank), position = space_of(&at), space = space_of(&x->shape);
    Value *offsets = graph_compute(g, x->shape, scalar_index(g, flatten(g, &position, &space)));
    const Scalar *found = is_extreme(g, load_tap(g, window, x, FN_MAX), load(g, maxima, at));
    const Scalar *never = scalar_constant(g, TYPE_I64, number_highest(TYPE_I64));
    const Scalar *offset = scalar_select(g, found, load_tap(g, window, offsets, FN_MIN), never);
    return graph_compute(g, maxima->shape, scalar_reduce(g, FN_MIN, window->kernel, offset));
}
