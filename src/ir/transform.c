#include "ir/transform.h"

bool scalar_mentions(const Scalar *x, const Expr *variable) {
    each (free, x->variables)
        if (*free == variable) return true;
    return false;
}

bool scalar_is(const Scalar *x, double number) {
    if (x->kind != SCALAR_CONSTANT) return false;
    return (type_is_float(x->type) ? x->number.real : (double)x->number.integer) == number;
}

static void collect_parts(Graph *g, const Scalar *x, Map *seen, Scalars *parts) {
    if (map_get(seen, x)) return;
    map_put(g->job, seen, x, x);
    for (int k = 0; k < x->count; k++) collect_parts(g, x->args[k], seen, parts);
    push(g, parts, x);
}

Scalars scalar_parts(Graph *g, const Scalar *x) {
    Scalars parts = {0};
    Map seen = {0};
    collect_parts(g, x, &seen, &parts);
    map_clear(g->job, &seen);
    return parts;
}

Scalars value_parts(Graph *g, const Value *value) {
    Scalars parts = {0};
    Map seen = {0};
    if (value->body) collect_parts(g, value->body, &seen, &parts);
    each (scalar, value->extra) collect_parts(g, *scalar, &seen, &parts);
    map_clear(g->job, &seen);
    return parts;
}

const Scalar *scalar_reduction(const Scalar *x) {
    if (x->extents) return x;
    for (int k = 0; k < x->count; k++)
        if (x->args[k]->reduces) return scalar_reduction(x->args[k]);
    return NULL;
}

bool load_position(Graph *g, const Scalar *load, Shape *position) {
    position->rank = load->count;
    for (int axis = 0; axis < load->count; axis++)
        if (!(position->at[axis] = scalar_expr(g, load->args[axis]))) return false;
    return true;
}

const Scalar *scalar_definition(Graph *g, const Scalar *x) {
    Shape position;
    if (!x->source || x->source->op != OP_COMPUTE || !load_position(g, x, &position)) return x;
    if (x->source->body->reduces && scalar_mentions(x, g->reduction_axes[0])) return x;
    return scalar_at(g, x->source->body, &position);
}

const Expr *load_offset(Graph *g, const Scalar *load) {
    Shape position;
    if (!load_position(g, load, &position)) return NULL;
    return expr_simplify(g->arith, flatten(g, &position, &load->source->shape));
}

const Scalar *scalar_with_args(Graph *g, const Scalar *x, const Scalar *const *args) {
    for (int k = 0; k < x->count; k++) {
        if (args[k] == x->args[k]) continue;
        Scalar fields = *x;
        fields.args = args;
        return scalar_build(g, fields);
    }
    return x;
}

typedef struct {
    ScalarRule *rule;
    void *context;
    Map done;
} Rewriting;

static const Scalar *rewrite(Graph *g, const Scalar *x, Rewriting *rewriting) {
    const Scalar *result = map_get(&rewriting->done, x);
    if (result) return result;
    const Scalar *args[MAX_RANK];
    for (int k = 0; k < x->count; k++) args[k] = rewrite(g, x->args[k], rewriting);
    result = rewriting->rule(g, scalar_with_args(g, x, args), rewriting->context);
    map_put(g->job, &rewriting->done, x, result);
    return result;
}

static const Scalar *rewrite_whole(Graph *g, const Scalar *x, Rewriting rewriting) {
    x = rewrite(g, x, &rewriting);
    map_clear(g->job, &rewriting.done);
    return x;
}

const Scalar *scalar_rewrite(Graph *g, const Scalar *x, ScalarRule *rule, void *context) {
    return rewrite_whole(g, x, (Rewriting){rule, context});
}

static const Scalar *unchanged(Graph *g, const Scalar *x, void *context) {
    (void)g, (void)context;
    return x;
}

const Scalar *scalar_replace(Graph *g, const Scalar *x, const Scalar *part, const Scalar *replacement) {
    Rewriting rewriting = {unchanged};
    map_put(g->job, &rewriting.done, part, replacement);
    return rewrite_whole(g, x, rewriting);
}

typedef struct {
    Shape variables, replacements;
    Map done;
} Substitution;

// The part of a substitution that changes something in x. It so leaves out what a reduction x binds.
static Substitution narrow(Graph *g, const Scalar *x, const Expr *const *variables,
                           const Shape *replacements) {
    Substitution narrowed = {0};
    for (int k = 0; k < replacements->rank; k++) {
        if (variables[k] == replacements->at[k] || !scalar_mentions(x, variables[k])) continue;
        shape_append(g, &narrowed.variables, variables[k]);
        shape_append(g, &narrowed.replacements, replacements->at[k]);
    }
    return narrowed;
}

static const Expr *substitute_expr(Graph *g, const Expr *x, const Substitution *s) {
    return expr_substitute(g->arith, x, s->variables.rank, s->variables.at, s->replacements.at);
}

static const Scalar *substitute(Graph *g, const Scalar *x, Substitution *s) {
    bool affected = false;
    for (int k = 0; k < s->variables.rank; k++) affected |= scalar_mentions(x, s->variables.at[k]);
    const Scalar *result = affected ? map_get(&s->done, x) : x;
    if (result) return result;

    const Scalar *args[MAX_RANK];
    Scalar fields = *x;
    fields.args = args;
    if (x->kind == SCALAR_INDEX) fields.index = substitute_expr(g, x->index, s);
    if (x->extents) {
        Substitution inside = narrow(g, x, s->variables.at, &s->replacements);
        for (int k = 0; k < x->count; k++) args[k] = substitute(g, x->args[k], &inside);
        map_clear(g->job, &inside.done);
    } else {
        for (int k = 0; k < x->count; k++) args[k] = substitute(g, x->args[k], s);
    }
    result = scalar_build(g, fields);
    map_put(g->job, &s->done, x, result);
    return result;
}

const Scalar *scalar_substitute(Graph *g, const Scalar *x, const Expr *const *variables,
                                const Shape *replacements) {
    Substitution s = narrow(g, x, variables, replacements);
    x = substitute(g, x, &s);
    map_clear(g->job, &s.done);
    return x;
}
