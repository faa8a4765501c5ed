// Branches and loops. These work out which sizes vary, and so which cells the graph needs.
#include "ir/flow.h"

#include "ir/transform.h"
#include "ops/flow.h"

// A body is built up to a few times, and so is each loop inside it each time.
enum { MAX_LOOP_DEPTH = 8 };

const Expr *truth_of(Graph *g, Value *condition) {
    Arith *a = g->arith;
    const Scalar *holds = scalar_cast(g, TYPE_BOOL, only_element(g, op_fold(g, condition)));
    const Expr *zero = expr_int(a, 0), *read = graph_size(g, holds, zero, expr_int(a, 1));
    const Expr *truth = expr_ne(a, read, zero);
    Verdict verdict = prove(a, truth);
    return verdict == UNKNOWN ? truth : expr_int(a, verdict == PROVED);
}

// Builds the inside of the region that was just entered. Returns false if that stopped at a check that is
// sure to fail, which is then an error of the runs that get there.
static bool build_region(Graph *g, JobWork *work, void *argument) {
    Region *region = g->region;
    const Origin *origin = g->origin;
    region->abandons = true;
    if (job_attempt(g->job, work, argument)) return true;
    if (!region->doomed) job_fail_again(g->job);
    graph_set_origin(g, origin);
    return false;
}

// Whether a size means something in the region around a flow whose first effect is at `first`.
static bool is_known_outside(Graph *g, const Expr *size, int first) {
    for (int at = first; at < g->effects.count; at++) {
        const Value *effect = g->effects.items[at];
        Exprs bound = effect->flow ? flow_sizes(g, effect->flow) : (Exprs){0};
        if (effect->flow && effect->flow->counter) push(g, &bound, effect->flow->counter);
        if (effect->size) push(g, &bound, effect->size);
        each (variable, bound)
            if (expr_mentions(size, *variable)) return false;
    }
    return true;
}

// A size that is NULL varies.
static Value *add_cell(Graph *g, Flow *flow, Type type, Shape shape, bool grows) {
    AxisSet varying = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.at[axis]) continue;
        shape.at[axis] = graph_variable(g, "size");
        varying |= one_axis(axis);
    }
    return flow_add_cell(g, flow, type, shape, varying, grows);
}

static void require_alike(Graph *g, const char *what, const Value *x, const Value *y) {
    require(g, x->type == y->type && x->shape.rank == y->shape.rank,
            "%s must have one type and one rank, but they are %s%s and %s%s", what, TYPES[x->type].name,
            shape_string(g, &x->shape), TYPES[y->type].name, shape_string(g, &y->shape));
}

// Branches.

typedef struct {
    Graph *g;
    Branch *build;
    void *context;
    bool side;
    Values results;
} Side;

static void build_side(Job *job, void *argument) {
    (void)job;
    Side *side = argument;
    side->results = side->build(side->g, side->side, side->context);
}

// A size that is `yes` under the condition and `no` otherwise; NULL if that cannot be said outside the
// branches.
static const Expr *common_size(Graph *g, const Expr *condition, const Expr *yes, const Expr *no, int first) {
    Arith *a = g->arith;
    if (!is_known_outside(g, yes, first) || !is_known_outside(g, no, first)) return NULL;
    const Expr *same = expr_eq(a, yes, no);
    const Expr *size = implies(g, expr_not(a, condition), same) ? yes
                       : implies(g, condition, same)            ? no
                                                                : expr_select(a, condition, yes, no);
    return proves(a, expr_le(a, expr_int(a, 0), size)) ? size : NULL;
}

Values op_if(Graph *g, const Expr *condition, Branch *build, void *context) {
    if (expr_is_constant(condition)) return build(g, condition->constant, context);
    int first = g->effects.count;
    Flow *flow = allocate(g, Flow, 1);
    Side yes = {g, build, context, true}, no = {g, build, context, false};
    graph_if(g, flow, condition);
    bool yes_ends = build_region(g, build_side, &yes);
    Value *between = graph_else(g, (Values){0});
    bool no_ends = build_region(g, build_side, &no);
    Value *end = graph_end(g, (Values){0}, expr_int(g->arith, 1));
    if (!yes_ends && !no_ends && !g->region) job_fail_again(g->job);
    ensure(g, expr_int(g->arith, yes_ends || no_ends), "neither branch can run");

    if (!yes_ends) yes.results = no.results;
    if (!no_ends) no.results = yes.results;
    require(g, yes.results.count == no.results.count, "one branch has %d results, and the other %d",
            yes.results.count, no.results.count);
    Values results = {0};
    for (int k = 0; k < yes.results.count; k++) {
        Value *x = yes.results.items[k], *y = no.results.items[k];
        if (x == y && is_visible(x)) {
            push(g, &results, x);
            continue;
        }
        require(
            g, x->shape.rank == y->shape.rank,
            "the rank depends on the branch, since result %d is %s if %s and otherwise %s: give the sizes "
            "ranges that decide the condition, or make its inputs constant",
            k, shape_string(g, &x->shape), expr_string(g->arith, condition), shape_string(g, &y->shape));
        require_alike(g, formatted(g, "the branches' results at position %d", k), x, y);
        Shape shape = x->shape;
        for (int axis = 0; axis < shape.rank; axis++)
            shape.at[axis] = common_size(g, condition, x->shape.at[axis], y->shape.at[axis], first);
        push(g, &results, add_cell(g, flow, x->type, shape, false));
        if (yes_ends) push(g, &between->passed, x);
        if (no_ends) push(g, &end->passed, y);
    }
    assume_cells(g, flow);
    return results;
}

// Loops.

// What is supposed of a carried tensor. The first build supposes that it never changes, and each build that
// finds a guess wrong is thrown away.
typedef struct {
    Shape shape; // NULL for a size that varies
    bool stays;  // the body passes it on as it is, so it needs no cell
} Guess;

typedef struct {
    Graph *g;
    const Loop *loop;
    Guess *guesses;
    Iteration iteration;
} Attempt;

static void build_body(Job *job, void *argument) {
    (void)job;
    Attempt *attempt = argument;
    attempt->loop->body(attempt->g, &attempt->iteration, attempt->loop->context);
}

// Returns whether the guesses were right, and otherwise corrects them.
static bool review_guesses(Graph *g, Attempt *attempt) {
    const Iteration *iteration = &attempt->iteration;
    require(g, iteration->next.count == iteration->carried.count, "the loop carries %d values, but gives %d",
            iteration->carried.count, iteration->next.count);
    bool right = true;
    for (int k = 0; k < iteration->carried.count; k++) {
        Guess *guess = &attempt->guesses[k];
        const Value *before = iteration->carried.items[k], *after = iteration->next.items[k];
        require_alike(g, formatted(g, "the values of carried tensor %d", k), before, after);
        for (int axis = 0; axis < guess->shape.rank; axis++) {
            if (!guess->shape.at[axis] || sizes_equal(g, after->shape.at[axis], guess->shape.at[axis]))
                continue;
            guess->shape.at[axis] = NULL;
            right = false;
        }
        if (guess->stays && before != after) right = guess->stays = false;
    }
    return right;
}

static Flow *enter_loop(Graph *g, Attempt *attempt) {
    const Loop *loop = attempt->loop;
    Flow *flow = keep(g, Flow, {.counter = graph_variable(g, "step")});
    Iteration *iteration = &attempt->iteration;
    *iteration = (Iteration){flow->counter, .go_on = expr_int(g->arith, 1)};
    Values passed = {0};
    for (int k = 0; k < loop->initial.count; k++) {
        Value *x = loop->initial.items[k];
        if (!attempt->guesses[k].stays) {
            push(g, &passed, x);
            x = add_cell(g, flow, x->type, attempt->guesses[k].shape, false);
        }
        push(g, &iteration->carried, x);
    }
    graph_loop(g, flow, loop->count, passed);
    return flow;
}

static Value *add_growing_cell(Graph *g, Flow *flow, const Value *piece, int first) {
    Arith *a = g->arith;
    require_rank(g, "a piece of a loop's result", piece, 1, MAX_RANK);
    Shape shape = piece->shape;
    // Only the body's checks may say that a size is not negative, and the body may never run.
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] =
            is_known_outside(g, shape.at[axis], first) ? expr_max(a, shape.at[axis], expr_int(a, 0)) : NULL;
    if (shape.at[0]) shape.at[0] = expr_mul(a, flow->counter, shape.at[0]);
    Value *cell = add_cell(g, flow, piece->type, shape, true);
    ensure_fits(g, flow, cell, piece);
    return cell;
}

static Values leave_loop(Graph *g, Flow *flow, const Attempt *attempt, int first) {
    const Iteration *iteration = &attempt->iteration;
    Values passed = {0}, results = {0};
    for (int k = 0; k < iteration->next.count; k++) {
        if (!attempt->guesses[k].stays) push(g, &passed, iteration->next.items[k]);
        push(g, &results, iteration->carried.items[k]);
    }
    each (piece, iteration->pieces) {
        push(g, &passed, *piece);
        push(g, &results, add_growing_cell(g, flow, *piece, first));
    }
    graph_end(g, passed, iteration->go_on);
    for (int k = iteration->next.count; k < results.count; k++) {
        Value *cell = results.items[k];
        for (int axis = 1; axis < cell->shape.rank; axis++)
            cell->shape.at[axis] = cell->domain.at[axis] = expr_simplify(g->arith, cell->shape.at[axis]);
        // The view has the number of iterations in place of the counter, if that is known.
        results.items[k] = graph_compute(g, cell->shape, load(g, cell, axes_of(g, cell->shape.rank)));
    }
    return results;
}

Values op_loop(Graph *g, Loop loop) {
    Arith *a = g->arith;
    int depth = 0, first = g->effects.count;
    for (const Region *region = g->region; region; region = region->outer)
        depth += region->opener->op == OP_LOOP;
    require(g, depth < MAX_LOOP_DEPTH, "loops nest more than %d deep, which is the limit", MAX_LOOP_DEPTH);
    if (!loop.count) loop.count = expr_int(a, MAX_SIZE);
    if (loop.condition) loop.count = expr_select(a, loop.condition, loop.count, expr_int(a, 0));

    Attempt attempt = {g, &loop, allocate(g, Guess, loop.initial.count)};
    for (int k = 0; k < loop.initial.count; k++)
        attempt.guesses[k] = (Guess){shape_simplify(g, loop.initial.items[k]->shape), true};
    for (;;) {
        Flow *flow = enter_loop(g, &attempt);
        if (!build_region(g, build_body, &attempt)) {
            if (loop.has_pieces) job_fail_again(g->job); // nothing tells their shapes
            graph_end(g, (Values){0}, expr_int(a, 1));
            return loop.initial;
        }
        if (review_guesses(g, &attempt)) return leave_loop(g, flow, &attempt, first);
        leave_regions(g, g->region->outer);
        g->effects.count = first;
    }
}
