// Making drafts safe. Each load and each division is proved, or refused, or checked at run time.
//
// Values do not wait for checks, so a load that is not proved is also kept in range by a guard or a clamp.
// Each reduction gets its place here too: inline in the statement, or in a value of its own.
#include "ir/flow.h"
#include "ir/text/estimate.h"
#include "ir/text/parser.h"

// Parts that are shared under many guards are visited under each.
enum { MAX_VISITS = 100000 };

typedef struct Fact {
    const struct Fact *outer;
    const Scalar *condition;
    const Expr *axis, *extent; // if the condition is an axis's range
} Fact;

// The one reduction that a value may hold, or the dot product that an attention's score must.
typedef struct {
    const Ranges *ranges; // that it must vary along
    int first_axis;
    const Scalar *taken;
} Slot;

struct Place {
    const Fact *reached; // all that holds when the text, read as a program, gets here. It decides checks
    const Fact *relied;  // what holds wherever compiled code may compute this. It decides guards
    Slot *slot;
    const Place *outer; // whose results are good here too
    Map done;
};

// Facts.

static const Fact *with_ranges(Parser *p, const Fact *facts, const Ranges *ranges) {
    for (int k = 0; k < ranges->axes.rank; k++) {
        const Expr *axis = ranges->axes.at[k], *extent = ranges->extents.at[k];
        facts = keep(p, Fact,
                     {facts, scalar_condition(p->g, expr_in_range(p->g->arith, axis, extent)), axis, extent});
    }
    return facts;
}

static void assume_facts(Estimator *e, const Fact *facts) {
    if (!facts) return;
    assume_facts(e, facts->outer);
    assume(e->g->arith, estimate(e, facts->condition));
}

// Where nothing gets, anything may be refuted.
static bool is_unreachable(Graph *g, const Fact *facts) {
    bool unreachable = false;
    for (const Fact *fact = facts; fact && !unreachable; fact = fact->outer) {
        Estimator estimator = {g};
        FactScope scope = facts_enter(g->arith);
        assume_facts(&estimator, fact->outer);
        unreachable = proves(g->arith, expr_not(g->arith, estimate(&estimator, fact->condition)));
        facts_leave(g->arith, scope);
    }
    return unreachable;
}

static Verdict verdict_given(Parser *p, const Fact *facts, const Scalar *condition) {
    Arith *a = p->g->arith;
    Estimator estimator = {p->g};
    FactScope scope = facts_enter(a);
    assume_facts(&estimator, facts);
    Verdict verdict = prove(a, estimate(&estimator, condition));
    facts_leave(a, scope);
    return verdict == REFUTED && is_unreachable(p->g, facts) ? PROVED : verdict;
}

static const Scalar *both(Graph *g, const Scalar *x, const Scalar *y) {
    return scalar_binary(g, FN_AND, x, y);
}

static const Scalar *inside(Graph *g, const Scalar *index, const Expr *size) {
    const Scalar *nonnegative = scalar_binary(g, FN_LE, scalar_of(g, TYPE_I64, 0), index);
    return both(g, nonnegative, scalar_binary(g, FN_LT, index, scalar_index(g, size)));
}

static const Scalar *in_graph_axes(Graph *g, const Scalar *x, const Ranges *ranges) {
    Shape axes = axes_of(g, ranges->axes.rank);
    return scalar_substitute(g, x, ranges->axes.at, &axes);
}

// Checks.

// x where the guards among the facts hold, and `otherwise` elsewhere.
static const Scalar *guarded(Graph *g, const Fact *facts, const Scalar *x, const Scalar *otherwise) {
    for (const Fact *fact = facts; fact; fact = fact->outer)
        if (!fact->axis) x = scalar_select(g, fact->condition, x, otherwise);
    return x;
}

// Gathers the axes that a check must range over. Of any other it matters only that it is not empty.
static const Fact *gather_axes(Parser *p, const Fact *facts, const Scalar *condition, const Scalar *index,
                               Ranges *ranges) {
    if (!facts) return NULL;
    Graph *g = p->g;
    const Fact *idle = gather_axes(p, facts->outer, condition, index, ranges);
    if (!facts->axis) return idle;
    if (!condition->reduces && !scalar_mentions(condition, facts->axis) &&
        !scalar_mentions(index, facts->axis))
        return keep(p, Fact,
                    {idle, scalar_condition(g, expr_lt(g->arith, expr_int(g->arith, 0), facts->extent))});
    shape_append(g, &ranges->axes, facts->axis);
    shape_append(g, &ranges->extents, facts->extent);
    return idle;
}

// The message may show `index` and `size`. The index is guarded too, since its own loads may rely on that.
static void check_each(Parser *p, const Fact *facts, const Scalar *condition, const char *message,
                       const Scalar *index, const Expr *size) {
    Graph *g = p->g;
    const Scalar *yes = scalar_of(g, TYPE_BOOL, 1), *zero = scalar_of(g, TYPE_I64, 0);
    condition = guarded(g, facts, condition, yes);
    if (!scalar_expr(g, index)) index = guarded(g, facts, index, zero);
    Scalars parts = scalar_parts(g, condition);
    each (part, parts)
        require(p, !(*part)->first_axis, "this cannot depend on the dot product of an attention");

    Ranges ranges = {0};
    const Fact *idle = gather_axes(p, facts, condition, index, &ranges);
    if (!scalar_expr(g, index)) index = guarded(g, idle, index, zero);
    ensure_each(g, ranges.extents, in_graph_axes(g, guarded(g, idle, condition, yes), &ranges), message,
                in_graph_axes(g, index, &ranges), size);
}

// The least and the greatest value of an index that moves steadily along each axis, with no guard around it.
static bool find_extremes(Arith *a, const Fact *facts, const Expr **least, const Expr **greatest) {
    for (const Fact *fact = facts; fact; fact = fact->outer) {
        const Expr *stride = fact->axis ? expr_stride(a, *least, fact->axis) : NULL, *zero = expr_int(a, 0);
        if (!stride) return false;
        for (const Fact *other = facts; other; other = other->outer)
            if (other->axis && expr_mentions(stride, other->axis)) return false;
        bool rises = proves(a, expr_le(a, zero, stride));
        if (!rises && !proves(a, expr_le(a, stride, zero))) return false;
        const Expr *last = expr_offset(a, fact->extent, -1);
        *least = expr_substitute(a, *least, 1, &fact->axis, rises ? &zero : &last);
        *greatest = expr_substitute(a, *greatest, 1, &fact->axis, rises ? &last : &zero);
    }
    return true;
}

// Checks one index of all, by a condition on sizes that then is a fact. False if that is refuted.
static bool check_extreme(Parser *p, const Fact *facts, const Expr *index, const Expr *allowed,
                          const char *message, const Expr *size) {
    Arith *a = p->g->arith;
    if (verdict_given(p, facts, scalar_condition(p->g, allowed)) == REFUTED) return false;
    const Expr *condition = allowed;
    for (const Fact *fact = facts; fact; fact = fact->outer) {
        const Expr *empty = expr_le(a, fact->extent, expr_int(a, 0));
        if (!proves(a, expr_or(a, expr_not(a, empty), allowed))) condition = expr_or(a, empty, condition);
    }
    ensure_each(p->g, (Shape){0}, scalar_condition(p->g, condition), message, scalar_index(p->g, index),
                size);
    return true;
}

static void check_index(Parser *p, const Fact *facts, const Scalar *draft, int axis, const Scalar *index) {
    Graph *g = p->g;
    Arith *a = g->arith;
    const Expr *size = draft->source->shape.at[axis];
    const Scalar *allowed = inside(g, index, size);
    Verdict verdict = verdict_given(p, facts, allowed);
    if (verdict == PROVED || is_past_failure(g)) return;

    const Hazard *hazard = map_get(&p->statement.hazards, draft);
    locate(p->lexer, hazard->token);
    const char *message = formatted(p, "index %%V is outside axis %d, of size %%E", axis);
    const Expr *least = scalar_expr(g, index), *greatest = least;
    bool possible = verdict != REFUTED;
    if (possible && least && find_extremes(a, facts, &least, &greatest))
        possible = check_extreme(p, facts, least, expr_le(a, expr_int(a, 0), least), message, size) &&
                   check_extreme(p, facts, greatest, expr_lt(a, greatest, size), message, size);
    else if (possible)
        check_each(p, facts, allowed, message, index, size);
    require(p, possible,
            "this index goes outside axis %d of '%s', of size %s; narrow the range, or guard it with `?`",
            axis, token_text(p->lexer, hazard->token), expr_string(a, size));
}

static void check_divisor(Parser *p, const Fact *facts, Token token, const Scalar *divisor) {
    Graph *g = p->g;
    const Scalar *allowed =
        scalar_unary(g, FN_NOT, scalar_binary(g, FN_EQ, divisor, scalar_of(g, divisor->type, 0)));
    Verdict verdict = verdict_given(p, facts, allowed);
    if (verdict == PROVED) return;
    locate(p->lexer, token);
    require(p, verdict != REFUTED, "this divides an integer by zero");
    check_each(p, facts, allowed, "an integer is divided by zero", scalar_of(g, TYPE_I64, 0), NULL);
}

// Rebuilding.

static const Scalar *rebuild(Parser *p, Place *place, const Scalar *x);

static const Scalar *rebuild_load(Parser *p, Place *place, const Scalar *x) {
    Graph *g = p->g;
    const Scalar *position[MAX_RANK], *zero = scalar_of(g, TYPE_I64, 0);
    const Expr *guard = expr_int(g->arith, 1);
    for (int axis = 0; axis < x->count; axis++) {
        const Expr *size = x->source->shape.at[axis];
        const Scalar *index = position[axis] = rebuild(p, place, x->args[axis]);
        if (verdict_given(p, place->relied, inside(g, index, size)) == PROVED) continue;
        check_index(p, place->reached, x, axis, index);
        if (!scalar_expr(g, index)) {
            const Scalar *last = scalar_index(g, expr_offset(g->arith, size, -1));
            position[axis] = scalar_binary(g, FN_MIN, scalar_binary(g, FN_MAX, index, zero), last);
            index = zero; // the clamp works unless the axis is empty
        }
        guard = expr_and(g->arith, guard, expr_in_range(g->arith, scalar_expr(g, index), size));
    }
    return scalar_select(g, scalar_condition(g, guard), scalar_with_args(g, x, position),
                         scalar_of(g, x->type, 0));
}

static const Scalar *rebuild_if(Parser *p, const Place *outer, const Scalar *condition, const Scalar *x) {
    Place place = {&(Fact){outer->reached, condition}, outer->relied, outer->slot, outer};
    Fact guard = {outer->relied, condition};
    if (condition->kind == SCALAR_INDEX) place.relied = &guard;
    return rebuild(p, &place, x);
}

static const Scalar *rebuild_select(Parser *p, Place *place, const Scalar *x) {
    const Scalar *condition = rebuild(p, place, x->args[0]);
    if (condition->kind == SCALAR_CONSTANT)
        return rebuild(p, place, x->args[condition->number.integer ? 1 : 2]);
    const Scalar *yes = rebuild_if(p, place, condition, x->args[1]);
    const Scalar *no = rebuild_if(p, place, scalar_unary(p->g, FN_NOT, condition), x->args[2]);
    return scalar_select(p->g, condition, yes, no);
}

// A reduction is computed before the choices around it, so it relies on no guard outside itself.
static const Scalar *reduce(Parser *p, const Place *outer, const Reduction *reduction, const Fact *relied,
                            int first_axis) {
    Graph *g = p->g;
    const Ranges *inner = &reduction->inner;
    Shape axes = {0};
    for (int k = 0; k < inner->axes.rank; k++) shape_append(g, &axes, g->reduction_axes[first_axis + k]);

    bool attends = !reduction->combine;
    Slot dot = {inner, 1};
    const Scalar *args[2];
    for (int k = 0; k <= attends; k++) {
        Place place = {with_ranges(p, outer->reached, inner), with_ranges(p, relied, inner),
                       attends && !k ? &dot : NULL};
        args[k] = scalar_substitute(g, rebuild(p, &place, reduction->args[k]), inner->axes.at, &axes);
    }
    if (!attends)
        return scalar_build(g, (Scalar){SCALAR_REDUCE, args[0]->type, reduction->combine, 1, args,
                                        .extents = &inner->extents, .first_axis = first_axis});
    require_at(
        p->lexer, reduction->token, args[0]->reduces,
        "an attention's score must hold a sum over one axis, such as the dot product of query and key");
    return scalar_attend(g, inner->extents.at[0], args[0], args[1], reduction->drops_nan);
}

static bool suits(const Slot *slot, const Reduction *reduction, const Scalar *stand_in) {
    if (!slot) return false;
    if (slot->first_axis) return reduction->combine == FN_ADD && reduction->inner.axes.rank == 1;
    return reduction->marked_inline ||
           varies_throughout(stand_in, slot->ranges->axes.at, &slot->ranges->extents);
}

static const Fact *ranges_among(Parser *p, const Fact *facts) {
    if (!facts) return NULL;
    const Fact *outer = ranges_among(p, facts->outer);
    return facts->axis ? keep(p, Fact, {outer, facts->condition, facts->axis, facts->extent}) : outer;
}

static const Scalar *rebuild_reduction(Parser *p, const Place *place, const Scalar *stand_in,
                                       const Reduction *reduction) {
    Slot *slot = place->slot;
    if (suits(slot, reduction, stand_in)) {
        const Scalar *x = reduce(p, place, reduction, ranges_among(p, place->relied), slot->first_axis);
        if (!slot->taken) slot->taken = x;
        if (slot->taken == x) return x;
    }
    const Ranges *outer = &reduction->outer;
    const Scalar *body = reduce(p, place, reduction, with_ranges(p, NULL, outer), 0);
    return load(p->g, graph_compute(p->g, outer->extents, in_graph_axes(p->g, body, outer)), outer->axes);
}

static const Scalar *rebuild_operands(Parser *p, Place *place, const Scalar *x) {
    const Scalar *args[2];
    for (int k = 0; k < x->count; k++) args[k] = rebuild(p, place, x->args[k]);
    return scalar_with_args(p->g, x, args);
}

static const Scalar *rebuild(Parser *p, Place *place, const Scalar *x) {
    for (const Place *around = place; around; around = around->outer) {
        const Scalar *done = map_get(&around->done, x);
        if (done) return done;
    }
    require(p, ++p->statement.visits <= MAX_VISITS, "this statement is too intricate; split it into several");
    const Reduction *reduction = x->source ? map_get(&p->statement.reductions, x->source) : NULL;
    const Scalar *result = reduction                  ? rebuild_reduction(p, place, x, reduction)
                           : x->kind == SCALAR_LOAD   ? rebuild_load(p, place, x)
                           : x->kind == SCALAR_SELECT ? rebuild_select(p, place, x)
                                                      : rebuild_operands(p, place, x);
    map_put(p->job, &place->done, x, result);
    const Hazard *hazard = map_get(&p->statement.hazards, x);
    if (hazard && hazard->divisor)
        check_divisor(p, place->reached, hazard->token, rebuild(p, place, hazard->divisor));
    return result;
}

// Statements.

Place *place_over(Parser *p, const Ranges *ranges) {
    const Fact *facts = with_ranges(p, NULL, ranges);
    return keep(p, Place, {facts, facts, keep(p, Slot, {ranges})});
}

const Scalar *secure(Parser *p, Place *place, const Scalar *draft) {
    return in_graph_axes(p->g, rebuild(p, place, draft), place->slot->ranges);
}

Value *secure_scatter(Parser *p, const Ranges *ranges, const Scalar *active, const Scalar *target,
                      const Scalar *update, Function combine) {
    Graph *g = p->g;
    Place *outer = place_over(p, ranges);
    active = rebuild(p, outer, active);
    Place place = {outer->reached, outer->relied, outer->slot, outer};
    if (!scalar_is(active, 1)) place.reached = keep(p, Fact, {outer->reached, active});

    const Scalar *position[MAX_RANK];
    for (int axis = 0; axis < target->count; axis++) {
        const Scalar *index = rebuild(p, &place, target->args[axis]);
        const Scalar *allowed = inside(g, index, target->source->shape.at[axis]);
        check_index(p, place.reached, target, axis, index);
        if (verdict_given(p, place.reached, allowed) != PROVED) active = both(g, active, allowed);
        position[axis] = in_graph_axes(g, index, ranges);
    }
    update = secure(p, &place, update);
    return graph_scatter(g, target->source, ranges->extents, in_graph_axes(g, active, ranges), position,
                         update, combine);
}
