// Finds mixtures of experts. An expert is the products, and what lies between and after them, that have one
// number of rows that was read from data. A mixture is several that do not depend on one another.
#include "passes/shard/cuts.h"

int experts_per_rank(Graph *g, const Mixture *mixture) { return (mixture->count - 1) / g->ranks.count + 1; }

typedef struct {
    Sharding *s;
    Map routed; // the set of sizes that were read from data
    Mixture experts;
    Map expert_of; // from a member to the rows of its expert
    Map after;     // the set of other values that depend on a member
    bool entangled;
} Search;

static Expert *expert_with(Search *search, const Expr *rows) {
    each (expert, search->experts)
        if (expert->rows == rows) return expert;
    push(search->s, &search->experts, (Expert){rows});
    return &search->experts.items[search->experts.count - 1];
}

static void look_at(Search *search, Value *value) {
    Graph *g = search->s->g;
    const Expr *rows = value->op == OP_COMPUTE && value->shape.rank ? value->shape.at[0] : NULL;
    bool is_routed = rows && map_get(&search->routed, rows), reads_own = false, reads_other = false;
    Values operands = value_operands(g, value);
    each (operand, operands) {
        const Expr *theirs = map_get(&search->expert_of, *operand);
        reads_own |= theirs && theirs == rows;
        reads_other |= (theirs && theirs != rows) || map_get(&search->after, *operand);
    }
    if (reads_own || (is_routed && value->body->reduces && weight_of(g, value))) {
        map_put(g->job, &search->expert_of, value, rows);
        Expert *expert = expert_with(search, rows);
        push(g, &expert->members, value);
        search->entangled |= reads_other;
    } else if (reads_other) {
        map_put(g->job, &search->after, value, value);
    }
}

static bool is_read_outside(const Search *search, const Value *value, const Expert *expert) {
    const Values *users = map_get(&search->s->users, value);
    each (user, *users)
        if (!*user || map_get(&search->expert_of, *user) != expert->rows) return true;
    return false;
}

// Returns whether the expert has one way out. Its way in is the rows that its first product alone reads.
static bool find_doors(const Search *search, Expert *expert) {
    Graph *g = search->s->g;
    const Value *first = expert->members.items[0];
    Values operands = value_operands(g, first);
    each (operand, operands) {
        const Value *x = *operand;
        if (!expert->entry && x->op == OP_COMPUTE && x->region == first->region && x->shape.rank &&
            x->shape.at[0] == expert->rows && !is_read_outside(search, x, expert))
            expert->entry = *operand;
    }
    int exits = 0;
    each (member, expert->members)
        if (is_read_outside(search, *member, expert)) expert->exit = *member, exits++;
    return expert->entry && exits == 1;
}

static bool have_like_rows(const Value *x, const Value *y) {
    Shape shape = y->shape;
    shape.at[0] = x->shape.at[0];
    return x->type == y->type && shape_same(&x->shape, &shape);
}

static void take_mixture(Search *search) {
    Sharding *s = search->s;
    if (search->entangled || search->experts.count < 2) return;
    const Expert *first = search->experts.items;
    each (expert, search->experts)
        if (!find_doors(search, expert) || !have_like_rows(first->entry, expert->entry) ||
            !have_like_rows(first->exit, expert->exit))
            return;
    Mixture *mixture = keep(s, Mixture, search->experts);
    each (expert, *mixture) {
        map_put(s->job, &s->mixtures, expert->entry, mixture);
        each (member, expert->members) map_put(s->job, &s->mixtures, *member, mixture);
    }
}

// A mixture lies between two effects, where its values may be built in any order.
void find_mixtures(Sharding *s) {
    Search search = {s};
    each (value, s->order) {
        if (!is_effect(*value)) {
            look_at(&search, *value);
            continue;
        }
        take_mixture(&search);
        if ((*value)->size) map_put(s->job, &search.routed, (*value)->size, *value);
        search = (Search){s, search.routed};
    }
    take_mixture(&search);
}
