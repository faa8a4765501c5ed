#include "ir/verify.h"

#include "ir/exchange.h"
#include "ir/flow.h"
#include "ir/transform.h"

typedef struct {
    Job *job;
    Graph *g;
    Exprs variables;                       // in scope
    int outer_variables[MAX_REGION_DEPTH]; // how many of them outlast each open region
    Map places;                            // from a value to the Region in which the walk met it
} Verifier;

#define VERIFY(v, condition, ...) require(v, condition, "internal error: " __VA_ARGS__)

static bool in_scope(const Verifier *v, const Expr *variable) {
    each (other, v->variables)
        if (*other == variable) return true;
    return false;
}

static void verify_scope(Verifier *v, Exprs variables) {
    each (variable, variables)
        VERIFY(v, in_scope(v, *variable), "%s is not in scope", expr_string(v->g->arith, *variable));
}

// Sizes mention no axes, so this is called while none is in scope.
static void verify_shape(Verifier *v, const Shape *shape) {
    Arith *a = v->g->arith;
    Exprs variables = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        expr_collect_variables(a, shape->at[axis], &variables);
        VERIFY(v, prove(a, expr_le(a, expr_int(a, 0), shape->at[axis])) != REFUTED, "the size %s is negative",
               expr_string(a, shape->at[axis]));
    }
    verify_scope(v, variables);
}

static bool combines(Function function, Type type) {
    bool has_identity = function == FN_ADD || function == FN_MUL || function == FN_MIN ||
                        function == FN_MAX || function == FN_AND || function == FN_OR;
    return has_identity && function_takes(function, type);
}

// Scalars.

static bool operands_are(const Scalar *x, int first, int count, Type type) {
    for (int k = first; k < x->count; k++)
        if (x->args[k]->type != type) return false;
    return x->count == count;
}

static bool is_well_typed(const Scalar *x) {
    const FunctionInfo *info = &FUNCTION_INFO[x->function];
    switch (x->kind) {
    case SCALAR_CONSTANT: return true;
    case SCALAR_INDEX: return (x->type == TYPE_I64 || x->type == TYPE_BOOL) && !expr_is_constant(x->index);
    case SCALAR_LOAD:
        return x->type == x->source->type && operands_are(x, 0, x->source->shape.rank, TYPE_I64);
    case SCALAR_APPLY: {
        Type type = x->args[0]->type;
        return operands_are(x, 0, info->operands, type) && function_takes(x->function, type) &&
               !type_only_stores(type) && x->type == function_result(x->function, type);
    }
    case SCALAR_CAST: return x->count == 1;
    case SCALAR_SELECT: return operands_are(x, 1, 3, x->type) && x->args[0]->type == TYPE_BOOL;
    case SCALAR_REDUCE:
        return operands_are(x, 0, 1, x->type) && combines(x->function, x->type) && !type_only_stores(x->type);
    case SCALAR_ATTEND: return operands_are(x, 0, 2, x->type) && x->type == TYPE_F32 && x->extents->rank == 1;
    }
    return false;
}

static void verify_parts(Verifier *v, const Value *value) {
    Scalars parts = value_parts(v->g, value);
    int reductions = 0, dots = 0, attentions = 0;
    each (part, parts) {
        const Scalar *x = *part;
        VERIFY(v, is_well_typed(x), "a scalar of type %s does not suit its operands", TYPES[x->type].name);
        VERIFY(v, !x->source || !is_effect(x->source), "an effect is loaded");
        if (!x->extents) continue;
        verify_shape(v, x->extents);
        VERIFY(v, !x->args[x->count - 1]->reduces, "a reduction holds another");
        if (x->kind == SCALAR_ATTEND) {
            const Scalar *dot = scalar_reduction(x->args[0]);
            VERIFY(v, dot && dot->first_axis == 1, "the score of an attention has no dot product");
            attentions++;
        }
        reductions += !x->first_axis;
        dots += !!x->first_axis;
    }
    VERIFY(v, reductions <= 1 && dots <= 1, "a value holds more than one reduction");
    VERIFY(v, dots == attentions, "a reduction that starts at r1 is outside an attention");
}

// Ranges.

// Whether the facts contradict each other, as they do inside a loop of no steps.
static bool is_unreachable(Graph *g) {
    const Expr *any = expr_eq(g->arith, g->axes[0], g->reduction_axes[0]);
    return proves(g->arith, any) && proves(g->arith, expr_not(g->arith, any));
}

static void verify_position(Verifier *v, const Scalar *const *position, const Shape *shape) {
    Arith *a = v->g->arith;
    for (int axis = 0; axis < shape->rank; axis++) {
        const Expr *index = scalar_expr(v->g, position[axis]);
        if (!index || prove(a, expr_in_range(a, index, shape->at[axis])) != REFUTED) continue;
        VERIFY(v, is_unreachable(v->g), "the index %s is outside axis %d of %s", expr_string(a, index), axis,
               shape_string(v->g, shape));
    }
}

// A shared part is looked at once, under the guards around its first use.
static void verify_loads(Verifier *v, const Scalar *x, Map *seen) {
    Arith *a = v->g->arith;
    if (map_get(seen, x)) return;
    map_put(v->job, seen, x, x);
    if (x->source) verify_position(v, x->args, &x->source->shape);
    for (int k = 0; k < x->count; k++) {
        const Expr *guard = k && scalar_is_guard(x) ? x->args[0]->index : NULL;
        if (guard && k == 2) guard = expr_not(a, guard);
        if (guard && proves(a, expr_not(a, guard))) continue; // where nothing gets, anything is refuted
        FactScope scope = x->extents ? enter_ranges(v->g, bound_axes(v->g, x), x->extents) : facts_enter(a);
        if (guard) assume(a, guard);
        verify_loads(v, x->args[k], seen);
        facts_leave(a, scope);
    }
}

static void verify_scalars(Verifier *v, const Value *x) {
    Graph *g = v->g;
    int outside = v->variables.count;
    for (int axis = 0; axis < x->domain.rank; axis++) push(v, &v->variables, g->axes[axis]);
    verify_scope(v, x->body->variables);
    each (scalar, x->extra) verify_scope(v, (*scalar)->variables);
    v->variables.count = outside;

    Map seen = {0};
    FactScope scope = enter_ranges(g, g->axes, &x->domain);
    if (x->op == OP_SCATTER) {
        const Scalar *active = x->extra.items[0];
        verify_loads(v, active, &seen);
        if (active->index) assume(g->arith, active->index);
        if (scalar_expr(g, active)) verify_position(v, x->extra.items + 1, &x->shape);
    }
    verify_loads(v, x->body, &seen);
    each (scalar, x->extra) verify_loads(v, *scalar, &seen);
    facts_leave(g->arith, scope);
}

// Values.

static bool extras_are_i64(const Value *x, int first, int count) {
    for (int k = first; k < x->extra.count; k++)
        if (x->extra.items[k]->type != TYPE_I64) return false;
    return x->extra.count == first + count;
}

static bool is_input(const Graph *g, const Value *x) {
    each (input, g->inputs)
        if (input->value == x) return true;
    return false;
}

static bool suits_its_cells(const Value *x) {
    for (int k = 0; k < x->passed.count; k++) {
        const Value *cell = k < x->flow->cells.count ? x->flow->cells.items[k] : NULL,
                    *passed = x->passed.items[k];
        if (!cell || cell->type != passed->type || cell->shape.rank != passed->shape.rank) return false;
    }
    return !x->domain.rank && !x->body->count;
}

static bool sorts_its_domain(Graph *g, const Value *x) {
    int last = x->domain.rank - 1;
    if (last < 0 || x->shape.rank != x->domain.rank) return false;
    Shape kept = x->domain;
    kept.at[last] = x->shape.at[last];
    return shape_same(&kept, &x->shape) &&
           prove(g->arith, expr_le(g->arith, x->shape.at[last], x->domain.at[last])) != REFUTED;
}

static bool is_well_formed(Graph *g, const Value *x) {
    if (x->op == OP_INPUT) return is_input(g, x);
    if (x->op == OP_CONSTANT) return x->data && shape_static_count(&x->shape) >= 0;
    if (!x->body || (x->op != OP_SORT && x->body->type != x->type)) return false;
    if (is_bound(x)) return suits_its_cells(x);
    switch (x->op) {
    case OP_SCAN:
        return shape_same(&x->shape, &x->domain) && x->axis >= 0 && x->axis < x->shape.rank &&
               combines(x->combine, x->type);
    case OP_SORT: return x->type == TYPE_I64 && sorts_its_domain(g, x);
    case OP_SCATTER:
        return x->base && x->base->type == x->type && x->base->shape.rank == x->shape.rank &&
               extras_are_i64(x, 1, x->shape.rank) && x->extra.items[0]->type == TYPE_BOOL &&
               (!x->combine || combines(x->combine, x->type));
    case OP_SIZE: return x->type == TYPE_I64 && !x->domain.rank && x->size && x->known;
    case OP_EXCHANGE: return x->exchange && x->passed.count == exchange_operand_count(x->exchange->kind);
    case OP_CHECK: return x->type == TYPE_BOOL && x->message && extras_are_i64(x, 0, count_holes(x->message));
    default: return shape_same(&x->shape, &x->domain);
    }
}

static void verify_value(Verifier *v, const Value *x) {
    v->job->where = origin_string(v->g, x->origin);
    VERIFY(v, is_well_formed(v->g, x), "a value of shape %s has fields that do not suit its op",
           shape_string(v->g, &x->shape));
    verify_shape(v, &x->shape);
    if (!x->body) return;
    verify_shape(v, &x->domain);
    verify_parts(v, x);
    verify_scalars(v, x);
    if (x->op != OP_SIZE) return;
    VERIFY(v, !in_scope(v, x->size), "%s is bound twice", expr_string(v->g->arith, x->size));
    push(v, &v->variables, x->size);
    Exprs variables = {0};
    expr_collect_variables(v->g->arith, x->known, &variables);
    verify_scope(v, variables);
}

// Regions.

static void verify_operands(Verifier *v, const Value *x) {
    Values operands = value_operands(v->g, x);
    each (operand, operands) {
        const Region *place = map_get(&v->places, *operand);
        VERIFY(v, place && !place->closed, "a value is used outside its region");
    }
}

static void note_place(Verifier *v, const Value *x) {
    static const Region WHOLE_GRAPH;
    map_put(v->job, &v->places, x, v->g->region ? v->g->region : &WHOLE_GRAPH);
}

// Brings the cells of a flow and their sizes into scope, at the start of a loop or after any flow.
static void declare_cells(Verifier *v, const Value *bound) {
    Exprs sizes = flow_sizes(v->g, bound->flow);
    if (bound->flow->counter) push(v, &sizes, bound->flow->counter);
    each (size, sizes) push(v, &v->variables, *size);
    each (cell, bound->flow->cells) {
        verify_shape(v, &(*cell)->shape);
        if (bound->op == OP_END || !(*cell)->grows) note_place(v, *cell);
    }
}

static void walk_past(Verifier *v, const Value *effect) {
    Graph *g = v->g;
    VERIFY(v, g->region || !ends_region(effect), "a region ends that never began");
    if (ends_region(effect))
        v->variables.count = v->outer_variables[g->region->depth - 1];
    else if (is_bound(effect))
        v->outer_variables[region_depth(g->region)] = v->variables.count;
    assume_effect(g, effect);
    if (effect->op == OP_LOOP || effect->op == OP_END) declare_cells(v, effect);
    if (!effect->exchange) return;
    verify_shape(v, &effect->exchange->agreed);
    verify_shape(v, &effect->exchange->result->shape);
    note_place(v, effect->exchange->result);
}

void graph_verify(Graph *g) {
    const char *where = g->job->where;
    Verifier *v = &(Verifier){g->job, g};
    each (dimension, g->dimensions) push(v, &v->variables, dimension->variable);
    if (g->seed) push(v, &v->variables, g->seed);
    if (g->ranks.rank) push(v, &v->variables, g->ranks.rank);
    Values order = graph_order(g);
    Graph before = *g;
    g->values = g->sizes_read = (Map){0};
    graph_forget_effects(g);
    each (value, order) {
        if ((*value)->op == OP_CELL || (*value)->op == OP_RECEIVED) continue;
        verify_value(v, *value);
        verify_operands(v, *value);
        if (!is_effect(*value)) {
            note_place(v, *value);
            continue;
        }
        push(g, &g->effects, *value);
        walk_past(v, *value);
    }
    VERIFY(v, !g->region, "a region never ends");
    each (output, g->outputs) {
        const Region *place = map_get(&v->places, output->value);
        VERIFY(v, place && !place->closed, "output '%s' is an effect, or is inside a region", output->name);
    }
    g->values = before.values;
    g->sizes_read = before.sizes_read;
    g->job->where = where;
}
