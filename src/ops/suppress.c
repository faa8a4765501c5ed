// Non-maximum suppression. Each step picks one box for every image and class.
#include "ops/flow.h"
#include "ops/regions.h"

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
