// Where data divide work into parts, as a router does among experts, each part has a chain of small kernels.
// Threads that shared every one of those would spend their time on handing rows to each other. So the same
// step of all the parts is brought together, for one launch in which each thread keeps to a few parts.
#include <string.h>

#include "loops/groups.h"

enum { LOOKAHEAD = 1024 }; // groups

typedef struct {
    Group group;
    const Expr *part; // its first size, if that was read from data
    const char *name;
    Values operands; // of all its stages
    bool placed;
} Candidate;

typedef struct {
    Graph *g;
    Groups order;
    Map pending; // from each value that no earlier launch computes to the first stage of its group
} Siblings;

static Candidate describe(Graph *g, const Group *group, const Map *sizes_read) {
    const Value *value = group->stages.items[0];
    bool is_part = value->op == OP_COMPUTE && !group->on_demand && value->shape.rank &&
                   map_get(sizes_read, value->shape.at[0]);
    if (!is_part) return (Candidate){*group};
    Candidate candidate = {*group, value->shape.at[0], group_name(g, group)};
    each (stage, group->stages) {
        Values operands = value_operands(g, *stage);
        each (operand, operands) push(g, &candidate.operands, *operand);
    }
    return candidate;
}

static bool is_ready(const Siblings *s, const Candidate *c) {
    each (operand, c->operands) {
        const Value *first_stage = map_get(&s->pending, *operand);
        if (first_stage && first_stage != c->group.stages.items[0]) return false;
    }
    return true;
}

// Places a group, and with it those of other parts that do the same and can run at the same time. None passes
// an effect, on whose fact it may rely.
static void place_with_siblings(Siblings *s, Candidate *first, const Candidate *end) {
    int launch = s->order.count;
    Map parts = {0};
    if (end - first > LOOKAHEAD) end = first + LOOKAHEAD;
    push(s->g, &s->order, first->group);
    if (first->part) map_put(s->g->job, &parts, first->part, first);
    for (Candidate *c = first; first->part && c < end && !is_effect(c->group.stages.items[0]); c++) {
        if (!c->part || c->placed || map_get(&parts, c->part) || strcmp(c->name, first->name) != 0 ||
            !is_ready(s, c))
            continue;
        map_put(s->g->job, &parts, c->part, c);
        c->placed = c->group.is_sibling = true;
        push(s->g, &s->order, c->group);
    }
    map_clear(s->g->job, &parts);
    for (; launch < s->order.count; launch++)
        each (stage, s->order.items[launch].stages) map_put(s->g->job, &s->pending, *stage, NULL);
}

Groups gather_siblings(Graph *g, Groups groups) {
    Siblings s = {g};
    Map sizes_read = {0};
    each (effect, g->effects)
        if ((*effect)->op == OP_SIZE && !scalar_expr(g, (*effect)->body))
            map_put(g->job, &sizes_read, (*effect)->size, *effect);
    if (sizes_read.count < 2) return groups;

    Vec(Candidate) candidates = {0};
    each (group, groups) {
        push(g, &candidates, describe(g, group, &sizes_read));
        each (stage, group->stages) map_put(g->job, &s.pending, *stage, group->stages.items[0]);
    }
    each (candidate, candidates)
        if (!candidate->placed) place_with_siblings(&s, candidate, candidates.items + candidates.count);
    return s.order;
}
