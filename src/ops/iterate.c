// Ops that take steps, each of which works on whole tensors.
#include "ops/ops.h"

static Value *index_of(Graph *g, const Iteration *iteration) { return op_size(g, iteration->index); }

// After step k, each element covers the 2^(k + 1) that end at it.
static void double_reach(Graph *g, Iteration *iteration, void *context) {
    static const char LOG_ADD_EXP[] =
        "from < 0 ? x : x == y ? x + 0.6931471805599453 : max(x, y) + log1p(exp(-abs(x - y)))";
    int axis = *(const int *)context;
    Value *x = iteration->carried.items[0], *size = op_size(g, x->shape.at[axis]);
    Value *reach = FORMULA(g, "1 << k", {"k", index_of(g, iteration)});
    Value *from = op_sub(g, op_iota(g, x->shape.at[axis]), reach);
    Value *earlier = op_take(g, x, FORMULA(g, "max(from, 0)", {"from", from}), axis);
    push(g, &iteration->next,
         FORMULA(g, LOG_ADD_EXP, {"x", x}, {"y", earlier},
                 {"from", op_unsqueeze(g, from, axis_range(1, x->shape.rank - axis))}));
    iteration->go_on = truth_of(g, FORMULA(g, "2 * reach < size", {"reach", reach}, {"size", size}));
}

Value *op_log_scan_exp(Graph *g, Value *x, int axis) {
    Loop loop = {.initial = {(Value *[]){op_widen(g, x)}, 1}, .body = double_reach, .context = &axis};
    return op_cast(g, x->type, op_loop(g, loop).items[0]);
}

// One column of Gaussian elimination, on [batch, n, n], with the largest pivot.
static void eliminate(Graph *g, Iteration *iteration, void *context) {
    (void)context;
    Value *matrix = iteration->carried.items[0], *k = index_of(g, iteration);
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

// Non-maximum suppression. Each step picks one box for every image and class.

static Value *overlap(Graph *g, const Suppression *s, Value *picked) {
    Value *shared = op_scalar(g, s->scores->type, 1), *own = shared, *other = shared;
    for (int k = 0; k < 2; k++) {
        Value *low = op_expand(g, op_unsqueeze(g, s->low[k], one_axis(1)), s->scores->shape);
        Value *high = op_expand(g, op_unsqueeze(g, s->high[k], one_axis(1)), s->scores->shape);
        Value *from = op_take_elements(g, low, picked, 2), *to = op_take_elements(g, high, picked, 2);
        shared = FORMULA(g, "area * max(min(high, to) - max(low, from), 0)", {"area", shared}, {"low", low},
                         {"high", high}, {"from", from}, {"to", to});
        own = op_mul(g, own, op_sub(g, high, low));
        other = op_mul(g, other, op_sub(g, to, from));
    }
    return FORMULA(g, "shared / (own + other - shared)", {"shared", shared}, {"own", own}, {"other", other});
}

static void pick_best(Graph *g, Iteration *iteration, void *context) {
    const Suppression *s = context;
    Value *open = iteration->carried.items[0], *box = op_iota(g, open->shape.at[2]);
    Value *any = op_reduce(g, FN_OR, open, one_axis(2));
    Value *best =
        op_reduce(g, FN_MAX, FORMULA(g, "open ? x : -inf", {"x", s->scores}, {"open", open}), one_axis(2));
    Value *places = FORMULA(g, "open && x == best ? box : count - 1", {"open", open}, {"x", s->scores},
                            {"best", best}, {"box", box}, {"count", op_size(g, open->shape.at[2])});
    Value *picked = op_reduce(g, FN_MIN, places, one_axis(2));
    open = FORMULA(g, "open && box != picked && !(overlap > limit)", {"open", open}, {"box", box},
                   {"picked", picked}, {"overlap", overlap(g, s, picked)}, {"limit", s->most_overlap});
    push(g, &iteration->next, open);
    push(g, &iteration->pieces,
         op_move_axis(g, FORMULA(g, "any ? box : -1", {"any", any}, {"box", picked}), 2, 0));
    iteration->go_on = truth_of(g, op_reduce(g, FN_OR, open, axis_range(0, 3)));
}

Value *op_suppress(Graph *g, Suppression s) {
    Arith *a = g->arith;
    Value *open = s.least_score ? op_binary(g, FN_LT, s.least_score, s.scores)
                                : op_binary(g, FN_EQ, s.scores, s.scores);
    Loop loop = {expr_max(a, expr_min(a, s.most_boxes, open->shape.at[2]), expr_int(a, 0)),
                 .initial = {(Value *[]){open}, 1}, .has_pieces = true, .body = pick_best, .context = &s};
    Value *picks = op_move_axis(g, op_loop(g, loop).items[1], 0, 2);
    Value *places = op_move_axis(g, op_nonzero(g, FORMULA(g, "box >= 0", {"box", picks})), 0, 1);
    Value *columns[] = {op_narrow(g, places, 1, expr_int(a, 0), expr_int(a, 2)),
                        op_unsqueeze(g, op_gather_nd(g, picks, places, 0), one_axis(1))};
    return op_concat(g, (Values){columns, 2}, 1);
}

// Linear attention.

static void attend_to_token(Graph *g, Iteration *iteration, void *context) {
    const LinearAttention *all = context;
    const Expr *t = iteration->index, *one = expr_int(g->arith, 1);
    Value *state = iteration->carried.items[0];
    Value *key = op_narrow(g, all->keys, 2, t, one), *update = op_narrow(g, all->values, 2, t, one);
    if (all->decay)
        state = FORMULA(g, "exp(decay) * x", {"x", state},
                        {"decay", op_move_axis(g, op_narrow(g, all->decay, 2, t, one), 2, 3)});
    if (all->rates)
        update = op_mul(g, op_narrow(g, all->rates, 2, t, one), op_sub(g, update, op_matmul(g, key, state)));
    state = op_add(g, state, op_mul(g, op_move_axis(g, key, 2, 3), update));
    push(g, &iteration->next, state);
    Value *read = op_matmul(g, op_narrow(g, all->queries, 2, t, one),
                            op_share_heads(g, state, all->queries->shape.at[1]));
    push(g, &iteration->pieces, op_move_axis(g, read, 2, 0));
    if (all->keeps_states) push(g, &iteration->pieces, op_unsqueeze(g, state, one_axis(0)));
}

Values op_linear_attention(Graph *g, LinearAttention all, Value *state) {
    const Expr *batch = state->shape.at[0], *heads = state->shape.at[1], *tokens = all.queries->shape.at[2];
    all.keys = op_share_heads(g, all.keys, heads);
    ensure_shape(g, "the queries", all.queries,
                 SHAPE(batch, all.queries->shape.at[1], tokens, state->shape.at[2]));
    ensure_shape(g, "the keys", all.keys, SHAPE(batch, heads, tokens, state->shape.at[2]));
    ensure_shape(g, "the values", all.values, SHAPE(batch, heads, tokens, state->shape.at[3]));
    Value *gates[] = {all.decay, all.rates};
    for (int k = 0; k < COUNT_OF(gates); k++) {
        if (!gates[k]) continue;
        ensure_broadcasts(g, "a gate", gates[k], all.keys->shape);
        ensure(g, expr_eq(g->arith, gates[k]->shape.at[2], tokens), "a gate must have %E tokens", tokens);
    }
    Values results = op_loop(g, (Loop){tokens, .initial = {&state, 1}, true, attend_to_token, &all});
    results.items[1] = op_move_axis(g, results.items[1], 0, 2);
    if (all.keeps_states) results.items[2] = op_move_axis(g, results.items[2], 0, 1);
    return results;
}
