// The determinant, as a loop over the columns.
#include "ops/flow.h"

// One column of Gaussian elimination, on [batch, n, n], with the largest pivot.
static void eliminate(Graph *g, Iteration *iteration, void *context) {
    (void)context;
    Value *matrix = iteration->carried.items[0], *k = op_size(g, iteration->index);
    Value *row = op_iota(g, matrix->shape.at[1]), *column = op_slice_at(g, matrix, 2, iteration->index);
    Value *sizes = FORMULA(g, "row < k ? -1 : abs(x)", {"x", column}, {"row", row}, {"k", k});
    Value *best = op_arg_reduce(g, FN_MAX, sizes, 1, false);
    Value *order =
        FORMULA(g, "row == k ? best : row == best ? k : row", {"row", row}, {"k", k}, {"best", best});
    order = op_expand(g, op_unsqueeze(g, order, one_axis(2)), matrix->shape);
    matrix = op_take_elements(g, matrix, order, 1);

    Value *top = op_narrow(g, matrix, 1, iteration->index, expr_int(g->arith, 1));
    Value *left = op_narrow(g, matrix, 2, iteration->index, expr_int(g->arith, 1));
    Value *pivot = op_narrow(g, top, 2, iteration->index, expr_int(g->arith, 1));
    push(g, &iteration->next,
         FORMULA(g, "pivot == 0 ? x : x - left / pivot * top", {"x", matrix}, {"left", left}, {"top", top},
                 {"pivot", pivot}));
    push(g, &iteration->next,
         FORMULA(g, "product * (best == k ? pivot : -pivot)", {"product", iteration->carried.items[1]},
                 {"pivot", pivot}, {"best", op_unsqueeze(g, best, one_axis(2))}, {"k", k}));
}

Value *op_determinant(Graph *g, Value *x) {
    require_rank(g, "the input", x, 2, MAX_RANK);
    Shape batch = shape_part(&x->shape, 0, x->shape.rank - 2);
    const Expr *n = x->shape.at[batch.rank], *one = expr_int(g->arith, 1);
    ensure_shape(g, "a square matrix", x, shape_join(g, batch, SHAPE(n, n)));
    Value *matrix = op_reshape(g, op_widen(g, x), SHAPE(shape_count(g, &batch), n, n));
    Value *ones = op_full(g, SHAPE(matrix->shape.at[0], one, one), scalar_of(g, matrix->type, 1));
    Values results = op_loop(g, (Loop){n, .initial = {(Value *[]){matrix, ones}, 2}, .body = eliminate});
    return op_cast(g, x->type, op_reshape(g, results.items[1], batch));
}
