// Finds the facts that bear on an expression.
#include <string.h>

#include "arith/reason.h"

typedef void VariableVisitor(AtomNode *variable, void *context);

static void visit_variables(const Expr *x, VariableVisitor *visit, void *context) {
    each_term (term, x)
        each_factor (factor, term) {
            if ((*factor)->kind == ATOM_VARIABLE) visit(atom_node(*factor), context);
            for (int k = 0; k < atom_arity(*factor); k++) visit_variables((*factor)->args[k], visit, context);
        }
}

static bool in_newest_fact(const Arith *a, const AtomNode *variable) {
    int count = variable->mentions.count;
    return count && variable->mentions.items[count - 1] == a->facts->list.count - 1;
}

static void mention(AtomNode *variable, void *context) {
    Arith *a = context;
    if (!in_newest_fact(a, variable)) push(a, &variable->mentions, a->facts->list.count - 1);
}

static void unmention(AtomNode *variable, void *context) {
    variable->mentions.count -= in_newest_fact(context, variable);
}

void related_push(Arith *a, const Atom *fact) {
    push(a, &a->facts->list, fact);
    visit_variables(atom_alone(fact), mention, a);
}

void related_pop(Arith *a) {
    visit_variables(atom_alone(a->facts->list.items[a->facts->list.count - 1]), unmention, a);
    a->facts->list.count--;
}

static void merge_mentions(AtomNode *variable, void *context) {
    Related *related = context;
    int *places = related->places;
    for (int k = variable->mentions.count - 1, at = 0; k >= 0; k--) {
        int place = variable->mentions.items[k];
        while (at < related->count && places[at] > place) at++;
        if (at == MAX_RELATED_FACTS) return;
        if (at < related->count && places[at] == place) continue;
        related->count += related->count < MAX_RELATED_FACTS;
        memmove(places + at + 1, places + at, (size_t)(related->count - 1 - at) * sizeof *places);
        places[at] = place;
    }
}

void related_add(Related *related, const Expr *x) { visit_variables(x, merge_mentions, related); }
