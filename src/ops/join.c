// Concatenation and padding: an element comes from one of several places, chosen by guards on its position.
#include "ops/ops.h"

enum { MOST_PIECES = 64 }; // in one kernel; the C compiler takes more than linear time over many more

typedef struct {
    Value *value;
    const Expr *start;
} Piece;

// A balanced tree, so that an element of one of n pieces is found with log n guards.
static const Scalar *choose_piece(Graph *g, const Piece *pieces, int count, int axis) {
    Arith *a = g->arith;
    if (count == 1) {
        const Shape *shape = &pieces->value->shape;
        Shape position = axes_of(g, shape->rank);
        position.at[axis] = expr_sub(a, position.at[axis], pieces->start);
        return load(g, pieces->value, broadcast_position(g, shape, shape, &position));
    }
    int half = count / 2;
    const Scalar *early = choose_piece(g, pieces, half, axis);
    const Scalar *late = choose_piece(g, pieces + half, count - half, axis);
    return scalar_select(g, scalar_condition(g, expr_lt(a, g->axes[axis], pieces[half].start)), early, late);
}

static Values join_neighbours(Graph *g, Values pieces, int axis) {
    Values joined = {0};
    for (int at = 0; at < pieces.count; at += MOST_PIECES) {
        int count = pieces.count - at < MOST_PIECES ? pieces.count - at : MOST_PIECES;
        push(g, &joined, op_concat(g, (Values){pieces.items + at, count}, axis));
    }
    return joined;
}

Value *op_concat(Graph *g, Values pieces, int axis) {
    int rank = pieces.items[0]->shape.rank;
    each (piece, pieces) require_rank(g, "each piece", *piece, rank, rank);
    while (pieces.count > MOST_PIECES) pieces = join_neighbours(g, pieces, axis);
    Value *first = pieces.items[0];
    Shape shape = first->shape;
    Vec(Piece) filled = {0};
    const Expr *length = expr_int(g->arith, 0);
    each (piece, pieces) {
        Value *x = *piece;
        require(g, x->type == first->type, "cannot join %s with %s", TYPES[first->type].name,
                TYPES[x->type].name);
        shape.at[axis] = x->shape.at[axis];
        ensure_shape(g, "to match the first, a piece", x, shape);
        if (!expr_is(shape.at[axis], 0)) push(g, &filled, (Piece){x, length});
        length = graph_light_size(g, expr_add(g->arith, length, shape.at[axis]));
    }
    if (filled.count <= 1) return filled.count ? filled.items[0].value : first;
    shape.at[axis] = length;
    return graph_compute(g, shape, choose_piece(g, filled.items, filled.count, axis));
}

Value *op_stack(Graph *g, Values pieces, int axis) {
    int rank = pieces.items[0]->shape.rank;
    Values slices = {0};
    each (piece, pieces) {
        require_rank(g, "each piece", *piece, rank, rank);
        push(g, &slices, op_unsqueeze(g, *piece, one_axis(axis)));
    }
    return op_concat(g, slices, axis);
}

static Shape padded_shape(Graph *g, const Value *x, const Shape *before, const Shape *after) {
    Arith *a = g->arith;
    Shape shape = x->shape;
    for (int k = 0; k < shape.rank; k++) {
        shape.at[k] = expr_add(a, shape.at[k], expr_add(a, before->at[k], after->at[k]));
        ensure(g, expr_le(a, expr_int(a, 0), shape.at[k]),
               "padding by %E and %E crops more than axis %d of %S", before->at[k], after->at[k], k,
               &x->shape);
        shape.at[k] = graph_light_size(g, shape.at[k]);
    }
    return shape;
}

static bool is_padded(const Shape *before, const Shape *after, int axis) {
    return !expr_is(before->at[axis], 0) || !expr_is(after->at[axis], 0);
}

Value *op_pad(Graph *g, Value *x, Shape before, Shape after, const Scalar *fill) {
    Arith *a = g->arith;
    Shape shape = padded_shape(g, x, &before, &after), position = axes_of(g, shape.rank);
    const Expr *inside = expr_int(a, 1);
    for (int k = 0; k < shape.rank; k++) {
        if (!is_padded(&before, &after, k)) continue;
        position.at[k] = expr_sub(a, position.at[k], before.at[k]);
        inside = expr_and(a, inside, expr_in_range(a, position.at[k], x->shape.at[k]));
    }
    if (expr_is(inside, 1)) return x;
    return graph_compute(g, shape, scalar_select(g, scalar_condition(g, inside), load(g, x, position), fill));
}

Value *op_pad_axis(Graph *g, Value *x, int axis, const Expr *before, const Expr *after, const Scalar *fill) {
    Shape none = shape_filled(g, x->shape.rank, 0);
    return op_pad(g, x, shape_splice(g, &none, axis, SHAPE(before)),
                  shape_splice(g, &none, axis, SHAPE(after)), fill);
}

Value *op_pad_end(Graph *g, Value *x, int axis, const Expr *amount) {
    return op_pad_axis(g, x, axis, expr_int(g->arith, 0), amount, scalar_of(g, x->type, 0));
}

// Brings any index into [0, size).
static const Expr *fold_index(Arith *a, const Expr *index, const Expr *size, Border border) {
    const Expr *last = expr_offset(a, size, -1);
    if (border == BORDER_EDGE) return expr_max(a, expr_min(a, index, last), expr_int(a, 0));
    if (border == BORDER_WRAP) return expr_mod(a, index, size);
    const Expr *period = expr_max(a, expr_scale(a, last, 2), expr_int(a, 1));
    const Expr *phase = expr_mod(a, index, period);
    return expr_min(a, phase, expr_sub(a, period, phase));
}

Value *op_pad_border(Graph *g, Value *x, Shape before, Shape after, Border border) {
    Arith *a = g->arith;
    const Expr *zero = expr_int(a, 0);
    Shape shape = padded_shape(g, x, &before, &after), position = axes_of(g, shape.rank);
    for (int k = 0; k < shape.rank; k++) {
        if (!is_padded(&before, &after, k)) continue;
        // Cropping comes first, so the border is that of what remains.
        const Expr *added = expr_max(a, before.at[k], zero), *cropped = expr_sub(a, added, before.at[k]);
        const Expr *size = expr_sub(a, shape.at[k], expr_add(a, added, expr_max(a, after.at[k], zero)));
        ensure(g, expr_or(a, expr_lt(a, zero, size), shape_is_empty(g, &shape)),
               "axis %d of %S leaves no elements to pad with", k, &x->shape);
        position.at[k] = expr_add(a, cropped, fold_index(a, expr_sub(a, g->axes[k], added), size, border));
    }
    return graph_compute(g, shape, load(g, x, position));
}
