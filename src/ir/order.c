// The order in which values run.
#include "ir/flow.h"
#include "ir/transform.h"

static void add_operand(Graph *g, Value *operand, Map *seen, Values *operands) {
    if (map_get(seen, operand)) return;
    map_put(g->job, seen, operand, operand);
    push(g, operands, operand);
}

Values value_operands(Graph *g, const Value *value) {
    Values operands = {0};
    Map seen = {0};
    if (value->base) add_operand(g, value->base, &seen, &operands);
    each (passed, value->passed) add_operand(g, *passed, &seen, &operands);
    Scalars parts = value_parts(g, value);
    each (part, parts)
        if ((*part)->source) add_operand(g, (*part)->source, &seen, &operands);
    map_clear(g->job, &seen);
    return operands;
}

typedef struct {
    Value *value;
    Values operands;
    int next;
} Visit;

bool walk_values(Graph *g, Values roots, WalkStep (*choose)(Graph *g, const Value *x), Values *list) {
    *list = (Values){0};
    Map seen = {0};
    Vec(Visit) stack = {0};
    push(g, &stack, (Visit){NULL, roots});
    for (WalkStep step = WALK_ENTER; stack.count && step != WALK_STOP;) {
        Visit *top = &stack.items[stack.count - 1];
        if (top->next == top->operands.count) {
            if (top->value) push(g, list, top->value);
            stack.count--;
            continue;
        }
        Value *operand = top->operands.items[top->next++];
        if (map_get(&seen, operand)) continue;
        map_put(g->job, &seen, operand, operand);
        step = choose ? choose(g, operand) : WALK_ENTER;
        if (step != WALK_SKIP) push(g, &stack, (Visit){operand, value_operands(g, operand)});
    }
    map_clear(g->job, &seen);
    if (!stack.count) return true;
    list->count = 0;
    for (int k = 1; k < stack.count; k++) push(g, list, stack.items[k].value);
    return false;
}

// `lists` has one list for each open region. A region joins the one around it when it ends, so a value from
// outside comes before the whole region, however late in it that is first used.
static void place(Graph *g, Values *lists, Value *value) {
    bool opens = value->op == OP_IF || value->op == OP_LOOP;
    Values *list = &lists[region_depth(value->region) + opens];
    push(g, list, value);
    if (value->op != OP_END) return;
    each (inner, *list) push(g, list - 1, *inner);
    list->count = 0;
}

// Effects come first and keep their order. A value then precedes an effect only if that effect or an earlier
// one needs it, so it was built before, and cannot rely on the effect's fact.
Values graph_order(Graph *g) {
    Values roots = {0}, lists[MAX_REGION_DEPTH + 1] = {0};
    each (effect, g->effects) push(g, &roots, *effect);
    each (output, g->outputs) push(g, &roots, output->value);
    Values needed;
    walk_values(g, roots, NULL, &needed);
    each (value, needed) place(g, lists, *value);
    return lists[0];
}

Values values_after_effects(Graph *g) {
    Values order = graph_order(g);
    int first = order.count;
    while (first && !is_effect(order.items[first - 1])) first--;
    return (Values){order.items + first, order.count - first};
}
