// Linear attention, as a loop over the tokens.
#include "ops/attention.h"
#include "ops/flow.h"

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
