// Ops that pick or rearrange elements by position alone.
#include "ops/ops.h"

// x, with `size` elements along one axis, of which the one at i<axis> is x's at `source`.
static Value *remap_axis(Graph *g, Value *x, int axis, const Expr *size, const Expr *source) {
    Shape shape = x->shape, position = axes_of(g, shape.rank);
    shape.at[axis] = size;
    position.at[axis] = source;
    return graph_compute(g, shape, load(g, x, position));
}

Value *op_transpose(Graph *g, Value *x, const int *order) {
    Shape shape = x->shape, position = {shape.rank};
    for (int k = 0; k < shape.rank; k++) {
        shape.at[k] = x->shape.at[order[k]];
        position.at[order[k]] = g->axes[k];
    }
    return graph_compute(g, shape, load(g, x, position));
}

Value *op_move_axis(Graph *g, Value *x, int from, int to) {
    int order[MAX_RANK] = {0};
    for (int k = 0; k < x->shape.rank; k++) {
        int other = k - (k > to);
        order[k] = k == to ? from : other + (other >= from);
    }
    return from == to ? x : op_transpose(g, x, order);
}

// A bound of a slice lies in [0, size] going up, and in [-1, size - 1] going down. But the lesser bound need
// not be kept from being too great, nor the greater from being too small: the slice is then empty either way.
static const Expr *slice_bound(Graph *g, const Expr *bound, const Expr *size, const Expr *down,
                               bool is_start) {
    Arith *a = g->arith;
    const Expr *low = expr_scale(a, down, -1), *high = expr_add(a, size, low);
    if (expr_is(bound, MAX_SIZE)) return high;
    if (expr_is(bound, -MAX_SIZE)) return low;
    const Expr *from_end = expr_add(a, bound, size), *from_start = bound;
    if (!expr_is(down, is_start)) from_end = expr_max(a, from_end, low);
    if (!expr_is(down, !is_start)) from_start = expr_min(a, from_start, high);
    return expr_simplify(a, expr_select(a, expr_lt(a, bound, expr_int(a, 0)), from_end, from_start));
}

Value *op_slice(Graph *g, Value *x, int axis, const Expr *start, const Expr *stop, const Expr *step) {
    Arith *a = g->arith;
    const Expr *zero = expr_int(a, 0), *size = x->shape.at[axis];
    ensure(g, expr_ne(a, step, zero), "the step of a slice must not be 0");
    const Expr *down = expr_simplify(a, expr_lt(a, step, zero));
    start = slice_bound(g, start, size, down, true);
    stop = slice_bound(g, stop, size, down, false);
    const Expr *steps =
        expr_select(a, down, expr_ceil_div(a, expr_sub(a, start, stop), expr_scale(a, step, -1)),
                    expr_ceil_div(a, expr_sub(a, stop, start), step));
    return remap_axis(g, x, axis, graph_light_size(g, expr_max(a, steps, zero)),
                      expr_add(a, start, expr_mul(a, g->axes[axis], step)));
}

Value *op_narrow(Graph *g, Value *x, int axis, const Expr *start, const Expr *length) {
    return remap_axis(g, x, axis, length, expr_add(g->arith, start, g->axes[axis]));
}

Value *op_slice_at(Graph *g, Value *x, int axis, const Expr *index) {
    Shape shape = shape_splice(g, &x->shape, axis, (Shape){0}), axes = axes_of(g, shape.rank);
    Shape position = shape_join(g, shape_join(g, shape_part(&axes, 0, axis), SHAPE(index)),
                                shape_part(&axes, axis, axes.rank));
    // In a loop that never runs, there may be nothing to read.
    return graph_compute(g, shape,
                         expr_is(x->shape.at[axis], 0) ? scalar_of(g, x->type, 0) : load(g, x, position));
}

Values op_split(Graph *g, Value *x, int axis, Exprs lengths) {
    Arith *a = g->arith;
    const Expr *zero = expr_int(a, 0), *total = zero, *start = zero;
    each (length, lengths) {
        ensure(g, expr_le(a, zero, *length), "a part cannot have the length %E", *length);
        total = graph_light_size(g, expr_add(a, total, *length));
    }
    ensure(g, expr_eq(a, total, x->shape.at[axis]), "parts that add up to %E cannot make axis %d of %S",
           total, axis, &x->shape);
    Values parts = {0};
    each (length, lengths) {
        push(g, &parts, op_narrow(g, x, axis, start, *length));
        start = graph_light_size(g, expr_add(a, start, *length));
    }
    return parts;
}

Value *op_flip(Graph *g, Value *x, int axis) {
    const Expr *size = x->shape.at[axis];
    return remap_axis(g, x, axis, size, expr_sub(g->arith, expr_offset(g->arith, size, -1), g->axes[axis]));
}

Value *op_roll(Graph *g, Value *x, int axis, const Expr *shift) {
    const Expr *size = x->shape.at[axis];
    return remap_axis(g, x, axis, size, expr_mod(g->arith, expr_sub(g->arith, g->axes[axis], shift), size));
}

Value *op_diagonal(Graph *g, Value *x, int row_axis, int column_axis, const Expr *above) {
    Arith *a = g->arith;
    require(g, row_axis != column_axis, "a diagonal needs two different axes");
    Shape shape = {0}, position = x->shape;
    for (int k = 0; k < position.rank; k++) {
        if (k == row_axis || k == column_axis) continue;
        position.at[k] = g->axes[shape.rank];
        shape_append(g, &shape, x->shape.at[k]);
    }
    const Expr *zero = expr_int(a, 0), *column = expr_max(a, above, zero), *row = expr_sub(a, column, above);
    position.at[row_axis] = expr_add(a, row, g->axes[shape.rank]);
    position.at[column_axis] = expr_add(a, column, g->axes[shape.rank]);
    const Expr *length =
        expr_min(a, expr_sub(a, x->shape.at[row_axis], row), expr_sub(a, x->shape.at[column_axis], column));
    shape_append(g, &shape, expr_max(a, length, zero));
    return graph_compute(g, shape, load(g, x, position));
}

Value *op_windows(Graph *g, Value *x, int axis, const Expr *length, const Expr *step) {
    Arith *a = g->arith;
    const Expr *size = x->shape.at[axis];
    ensure(g,
           expr_and(a, expr_in_range(a, length, expr_offset(a, size, 1)), expr_lt(a, expr_int(a, 0), step)),
           "axis %d of %S has no windows of %E that are %E apart", axis, &x->shape, length, step);
    Shape shape = shape_join(g, x->shape, SHAPE(length)), position = axes_of(g, x->shape.rank);
    shape.at[axis] = expr_offset(a, expr_div(a, expr_sub(a, size, length), step), 1);
    position.at[axis] = expr_add(a, expr_mul(a, g->axes[axis], step), g->axes[position.rank]);
    return graph_compute(g, shape, load(g, x, position));
}

static const Expr *repeated_size(Graph *g, const Expr *size, const Expr *times) {
    ensure(g, expr_le(g->arith, expr_int(g->arith, 0), times), "cannot repeat %E times", times);
    return expr_mul(g->arith, size, times);
}

Value *op_tile(Graph *g, Value *x, Shape repeats) {
    require_rank(g, "to match the repeats, the input", x, repeats.rank, repeats.rank);
    for (int k = 0; k < repeats.rank; k++) {
        const Expr *size = x->shape.at[k];
        if (!expr_is(repeats.at[k], 1))
            x = remap_axis(g, x, k, repeated_size(g, size, repeats.at[k]),
                           expr_mod(g->arith, g->axes[k], size));
    }
    return x;
}

Value *op_repeat(Graph *g, Value *x, int axis, const Expr *times) {
    const Expr *size = repeated_size(g, x->shape.at[axis], times);
    return remap_axis(g, x, axis, size, expr_div(g->arith, g->axes[axis], times));
}

static void check_blocks(Graph *g, const Value *x, const Expr *block) {
    require_rank(g, "the input", x, 4, 4);
    ensure(g, expr_lt(g->arith, expr_int(g->arith, 0), block), "the block size, %E, must be positive", block);
}

Value *op_depth_to_space(Graph *g, Value *x, const Expr *block, bool channel_outside) {
    Arith *a = g->arith;
    check_blocks(g, x, block);
    const Expr *n = x->shape.at[0], *h = x->shape.at[2], *w = x->shape.at[3];
    const Expr *c = divide_evenly(g, "the number of channels", x->shape.at[1], expr_mul(a, block, block));
    if (channel_outside)
        x = op_transpose(g, op_reshape(g, x, SHAPE(n, c, block, block, h, w)), (int[]){0, 1, 4, 2, 5, 3});
    else
        x = op_transpose(g, op_reshape(g, x, SHAPE(n, block, block, c, h, w)), (int[]){0, 3, 4, 1, 5, 2});
    return op_flatten(g, op_flatten(g, x, 4, 6), 2, 4);
}

Value *op_space_to_depth(Graph *g, Value *x, const Expr *block, bool channel_outside) {
    check_blocks(g, x, block);
    const Expr *h = divide_evenly(g, "the height", x->shape.at[2], block);
    const Expr *w = divide_evenly(g, "the width", x->shape.at[3], block);
    x = op_reshape(g, x, SHAPE(x->shape.at[0], x->shape.at[1], h, block, w, block));
    x = op_transpose(g, x, channel_outside ? (int[]){0, 1, 3, 5, 2, 4} : (int[]){0, 3, 5, 1, 2, 4});
    return op_flatten(g, x, 1, 4);
}
