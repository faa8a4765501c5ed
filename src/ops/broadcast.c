// NumPy's broadcasting, for sizes that may turn out to be 1 only at run time.
#include "ops/ops.h"

// Each choice in a size doubles the cases that the prover must go through.
enum { MOST_CHOICES = 2 };

static int count_choices(const Expr *size) {
    const Atom *atom = expr_as_atom(size);
    return atom && atom->kind == ATOM_SELECT ? 1 + count_choices(atom->args[1]) + count_choices(atom->args[2])
                                             : 0;
}

static const Expr *is_one(Graph *g, const Expr *size) {
    return expr_eq(g->arith, size, expr_int(g->arith, 1));
}

// When `size` stretches to `whole`. For min(seq, 512) and seq, that is just when they are equal.
static const Expr *stretches(Graph *g, const Expr *size, const Expr *whole) {
    return either(g, expr_eq(g->arith, size, whole), is_one(g, size));
}

static const Expr *broadcast_sizes(Graph *g, const Expr *x, const Expr *y, const Shape *xs, const Shape *ys) {
    static const char MISMATCH[] = "the shapes %S and %S do not broadcast";
    Arith *a = g->arith;
    if (x == y || expr_is(y, 1)) return x;
    if (expr_is(x, 1)) return y;

    const Expr *equal = expr_eq(a, x, y);
    const Expr *x_fits = stretches(g, x, y), *y_fits = stretches(g, y, x);
    if (x_fits != equal && y_fits != equal) {
        ensure(g, expr_or(a, x_fits, is_one(g, y)), MISMATCH, xs, ys);
        const Expr *twice = y->weight < x->weight ? y : x, *once = twice == x ? y : x;
        const Expr *size = expr_simplify(a, expr_select(a, is_one(g, twice), once, twice));
        return count_choices(size) > MOST_CHOICES ? graph_named_size(g, size) : graph_light_size(g, size);
    }
    ensure(g, x_fits == equal ? y_fits : x_fits, MISMATCH, xs, ys);
    x = expr_simplify(a, x);
    y = expr_simplify(a, y);
    if (x_fits == y_fits) return y->weight < x->weight || expr_is_constant(y) ? y : x;
    return x_fits == equal ? x : y;
}

static Shape with_rank(Graph *g, Shape shape, int rank) {
    return shape_join(g, shape_filled(g, rank - shape.rank, 1), shape);
}

Shape broadcast_shapes(Graph *g, Shape x, Shape y) {
    Shape shape = with_rank(g, x, y.rank), other = with_rank(g, y, x.rank);
    for (int k = 0; k < shape.rank; k++) shape.at[k] = broadcast_sizes(g, shape.at[k], other.at[k], &x, &y);
    return shape;
}

void ensure_broadcasts(Graph *g, const char *what, const Value *x, Shape shape) {
    require_rank(g, what, x, 0, shape.rank);
    Shape own = with_rank(g, x->shape, shape.rank);
    for (int k = 0; k < shape.rank; k++)
        ensure(g, stretches(g, own.at[k], shape.at[k]), "%s has the shape %S, which does not broadcast to %S",
               what, &x->shape, &shape);
}

Shape broadcast_position(Graph *g, const Shape *shape, const Shape *whole, const Shape *position) {
    Arith *a = g->arith;
    int skipped = whole->rank - shape->rank;
    Shape own = shape_part(position, skipped, whole->rank);
    for (int k = 0; k < own.rank; k++) {
        const Expr *size = shape->at[k];
        if (expr_is(size, 1) || !sizes_equal(g, size, whole->at[skipped + k]))
            own.at[k] = expr_mul(a, own.at[k], expr_not(a, is_one(g, size)));
    }
    return own;
}

const Scalar *load_broadcast(Graph *g, Value *x, const Shape *whole) {
    Shape position = axes_of(g, whole->rank);
    return load(g, x, broadcast_position(g, &x->shape, whole, &position));
}

Value *op_expand(Graph *g, Value *x, Shape shape) {
    ensure_sizes(g, &shape);
    shape = broadcast_shapes(g, x->shape, shape);
    return graph_compute(g, shape, load_broadcast(g, x, &shape));
}

Value *op_broadcast_to(Graph *g, Value *x, Shape shape) {
    ensure_sizes(g, &shape);
    ensure_broadcasts(g, "a tensor", x, shape);
    return graph_compute(g, shape, load_broadcast(g, x, &shape));
}

Value *op_along_axis(Graph *g, Value *vector, const Value *x, int axis) {
    return op_unsqueeze(g, vector, axis_range(1, x->shape.rank - axis));
}

Value *op_per_channel(Graph *g, const char *what, Value *vector, const Value *x) {
    require_rank(g, "the input", x, 2, MAX_RANK);
    ensure_shape(g, what, vector, SHAPE(x->shape.at[1]));
    return op_along_axis(g, vector, x, 1);
}
