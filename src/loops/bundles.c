// Reorders a device's steps. A launch costs about as much as a small kernel, and a wait for a size much more.
//
// Steps are first sorted into rounds, by how many waits they need, so that the sizes of a round are read
// together. Then each step takes with it, in one launch, the next few of its family that are ready.
#include <limits.h>
#include <string.h>

#include "ir/transform.h"
#include "loops/plan.h"

enum { MOST_MEMBERS = 32, MOST_WORDS = 500, LOOKAHEAD = 512 }; // a launch has 4 KB for its parameters

typedef struct Node Node;
typedef Vec(Node *) Nodes;

struct Node {
    Step step;
    Nodes needs;
    Node *earlier_check; // failures are reported in order, so it may share that one's launch but not pass it
    int words;           // at least as many as its kernel has parameters
    int round;
    int first_data;      // the earliest round in which any tensor that it reads is there
    int place, launched; // its new number, and that of its launch's last member; -1 until they are known
};

// What has been done to some memory so far.
typedef struct {
    Node *writer;
    Nodes readers;
} Uses;

typedef struct {
    Job *job;
    Plan *plan;
    Node *nodes;
    Map uses;  // by storage
    Map sizes; // from a variable to the node that reads it
    Node *last_check;
    int first_round; // since the last step that nothing may pass
    int last_round;
    Steps ordered;
} Order;

static bool has_effect(const Node *node, Op op) { return node->step.effect && node->step.effect->op == op; }
static bool launches(const Node *node) { return node->step.kernel && node->step.kernel->root; }

static void need(Order *order, Node *node, Node *earlier) {
    if (!earlier || earlier == node) return;
    push(order, &node->needs, earlier);
    int round = earlier->round + has_effect(earlier, OP_SIZE);
    if (round > node->round) node->round = round;
}

static void need_memory(Order *order, Node *node, const Buffer *buffer, const Storage *storage) {
    while (storage->continues) storage = storage->continues;
    Uses *uses = map_get(&order->uses, storage);
    if (!uses) map_put(order->job, &order->uses, storage, uses = allocate(order, Uses, 1));
    need(order, node, uses->writer);
    if (buffer->written) {
        each (reader, uses->readers) need(order, node, *reader);
        *uses = (Uses){node};
        return;
    }
    push(order, &uses->readers, node);
    int there = uses->writer ? uses->writer->round : 0;
    if (there < node->first_data) node->first_data = there;
}

static void find_needs(Order *order, Node *node) {
    const Kernel *kernel = node->step.kernel;
    Arith *a = order->plan->g->arith;
    Exprs variables = kernel_variables(kernel);
    each (buffer, kernel->buffers) {
        const Storage *storage = buffer_storage(order->plan, *buffer);
        if (!storage) continue;
        const Shape *shape = &storage->tensor->shape;
        for (int axis = 0; axis < shape->rank; axis++) expr_collect_variables(a, shape->at[axis], &variables);
        if ((kernel->root || kernel->routine) && storage->area != IN_WEIGHTS)
            need_memory(order, node, *buffer, storage);
    }
    Map distinct = {0};
    each (variable, variables) {
        need(order, node, map_get(&order->sizes, *variable));
        map_put(order->job, &distinct, *variable, *variable);
    }
    node->words = 1 + kernel->buffers.count + (int)distinct.count;
    map_clear(order->job, &distinct);
}

static void follow_checks(Order *order, Node *node) {
    Node *check = order->last_check;
    // A size may count on the checks of its data, but not on those of what only exists after a later wait.
    while (check && has_effect(node, OP_SIZE) && check->first_data > node->round)
        check = check->earlier_check;
    node->earlier_check = check;
    if (check && check->round > node->round) node->round = check->round;
    if (has_effect(node, OP_CHECK)) order->last_check = node;
}

// Whether later steps may have relied on it without naming its size or reading its results.
static bool stops_all(Graph *g, const Step *step) {
    const Value *effect = step->effect;
    if (!effect) return false;
    if (!step->report || (effect->op != OP_SIZE && effect->op != OP_CHECK)) return true;
    const Expr *fact = effect_fact(g, effect), *zero = expr_int(g->arith, 0);
    if (!fact) return false;
    return !effect->size || !proves(g->arith, expr_substitute(g->arith, fact, 1, &effect->size, &zero));
}

// Returns the nodes of each round. A step that stops all has one to itself.
static Nodes *sort_into_rounds(Order *order) {
    Plan *plan = order->plan;
    Nodes *rounds = allocate(order, Nodes, 2 * plan->steps.count + 1);
    graph_forget_effects(plan->g);
    for (int at = 0; at < plan->steps.count; at++) {
        Node *node = &order->nodes[at];
        *node = (Node){plan->steps.items[at], .round = order->first_round, INT_MAX, -1, -1};
        if (stops_all(plan->g, &node->step)) {
            node->round = order->last_round + 1;
            order->last_round = order->first_round = node->round + 1;
            order->last_check = NULL;
        } else {
            find_needs(order, node);
            if (node->step.effect) follow_checks(order, node);
            if (has_effect(node, OP_SIZE)) map_put(order->job, &order->sizes, node->step.effect->size, node);
            if (kernel_offers(node->step.kernel))
                map_put(order->job, &order->sizes, node->step.kernel->routine->answer, node);
            if (node->round > order->last_round) order->last_round = node->round;
        }
        push(order, &rounds[node->round], node);
        assume_step(plan->g, &node->step);
    }
    return rounds;
}

static bool can_join(const Node *node, const Node *first) {
    const Kernel *kernel = node->step.kernel, *other = first->step.kernel;
    if (node->place >= 0 || !launches(node) || !kernel->family ||
        strcmp(kernel->family, other->family) != 0 || kernel->threads != other->threads ||
        kernel->used_threads != other->used_threads || node->step.once != first->step.once)
        return false;
    each (earlier, node->needs)
        if ((*earlier)->launched < 0) return false;
    return !node->earlier_check || node->earlier_check->place >= 0;
}

static void place(Order *order, Node *node, bool joins) {
    Step step = node->step;
    step.joins = joins;
    if (step.report && has_effect(node, OP_SIZE)) step.effect = NULL; // it is read at the end of the round
    node->place = order->ordered.count;
    push(order, &order->ordered, step);
}

static void place_bundle(Order *order, Node **first, Node **end) {
    Node *members[MOST_MEMBERS] = {*first};
    int count = 1, words = (*first)->words;
    place(order, *first, false);
    if (!launches(*first) || !(*first)->step.kernel->family) end = first;
    for (Node **node = first + 1; node < end && node < first + LOOKAHEAD && count < MOST_MEMBERS; node++) {
        if (!can_join(*node, *first)) continue;
        words += (*node)->words;
        if (words > MOST_WORDS) break;

        place(order, members[count++] = *node, true);
    }
    while (count--) members[count]->launched = order->ordered.count - 1;
}

static void place_round(Order *order, Nodes round) {
    // An offer only needs sizes, and would otherwise keep its product's kernels out of earlier launches.
    each (node, round)
        if (kernel_offers((*node)->step.kernel)) place_bundle(order, node, node);
    each (node, round)
        if ((*node)->place < 0) place_bundle(order, node, round.items + round.count);
    each (node, round) {
        const Step *step = &(*node)->step;
        if (!step->report || !has_effect(*node, OP_SIZE)) continue;
        (*node)->launched = order->ordered.count;
        push(order, &order->ordered, (Step){.effect = step->effect, step->report});
    }
}

static void extend_life(Storage *storage, const Node *node) {
    for (; storage; storage = storage->continues) {
        if (node->place < storage->first_step) storage->first_step = node->place;
        if (node->launched > storage->last_step) storage->last_step = node->launched;
    }
}

static void renumber_lives(Order *order) {
    Plan *plan = order->plan;
    each (storage, plan->temporaries) {
        (*storage)->first_step = order->nodes[(*storage)->first_step].place;
        (*storage)->last_step = order->nodes[(*storage)->last_step].launched;
    }
    for (const Node *node = order->nodes; node < order->nodes + plan->steps.count; node++) {
        if (!node->step.kernel) continue;
        each (buffer, node->step.kernel->buffers) extend_life(buffer_storage(plan, *buffer), node);
    }
    Storages *starting = allocate(order, Storages, order->ordered.count);
    each (storage, plan->temporaries) push(order, &starting[(*storage)->first_step], *storage);
    plan->temporaries.count = 0;
    for (int step = 0; step < order->ordered.count; step++)
        each (storage, starting[step]) push(plan, &plan->temporaries, *storage);
}

void bundle_steps(Plan *plan) {
    Order order = {plan->job, plan, allocate(plan, Node, plan->steps.count)};
    Nodes *rounds = sort_into_rounds(&order);
    for (int round = 0; round <= order.last_round; round++) place_round(&order, rounds[round]);
    renumber_lives(&order);
    plan->steps = order.ordered;
}
