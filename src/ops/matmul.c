// NumPy's matmul.
#include "ops/ops.h"

static Shape batch_of(const Shape *shape) { return shape_part(shape, 0, shape->rank - 2); }

// The element of x in the matrix that broadcasting pairs with the result's.
static const Scalar *load_factor(Graph *g, Value *x, const Shape *batch, Shape in_matrix) {
    Shape own = batch_of(&x->shape), position = axes_of(g, batch->rank);
    return load(g, op_widen(g, x), shape_join(g, broadcast_position(g, &own, batch, &position), in_matrix));
}

Value *op_matmul(Graph *g, Value *x, Value *y) {
    require_rank(g, "the left factor", x, 1, MAX_RANK);
    require_rank(g, "the right factor", y, 1, MAX_RANK);
    require(g, x->type == y->type, "cannot multiply %s by %s", TYPES[x->type].name, TYPES[y->type].name);
    bool has_rows = x->shape.rank > 1, has_columns = y->shape.rank > 1;
    const Expr *depth = x->shape.at[x->shape.rank - 1], *r = g->reduction_axes[0];
    ensure(g, expr_eq(g->arith, depth, y->shape.at[y->shape.rank - 1 - has_columns]),
           "cannot multiply %S by %S: the inner sizes differ", &x->shape, &y->shape);

    Shape batch = broadcast_shapes(g, batch_of(&x->shape), batch_of(&y->shape)), shape = batch;
    if (has_rows) shape_append(g, &shape, x->shape.at[x->shape.rank - 2]);
    if (has_columns) shape_append(g, &shape, y->shape.at[y->shape.rank - 1]);
    const Scalar *left = load_factor(g, x, &batch, has_rows ? SHAPE(g->axes[batch.rank], r) : SHAPE(r));
    const Scalar *right =
        load_factor(g, y, &batch, has_columns ? SHAPE(r, g->axes[shape.rank - 1]) : SHAPE(r));
    const Scalar *sum = scalar_reduce(g, FN_ADD, SHAPE(depth), scalar_binary(g, FN_MUL, left, right));
    return op_cast(g, x->type, graph_compute(g, shape, sum));
}
