// Simplifying scalars under the facts, which grow inside each guard and each reduction.
#include "ir/transform.h"

enum { MAX_UNROLLED_TERMS = 8 };

Shape shape_simplify(Graph *g, Shape shape) {
    for (int axis = 0; axis < shape.rank; axis++) shape.at[axis] = expr_simplify(g->arith, shape.at[axis]);
    return shape;
}

static const Scalar *simplify(Graph *g, const Scalar *x, Map *done);

static const Scalar *simplify_given(Graph *g, const Scalar *x, const Expr *fact) {
    if (!x->variables.count) return x;
    FactScope scope = facts_enter(g->arith);
    assume(g->arith, fact);
    x = scalar_simplify(g, x);
    facts_leave(g->arith, scope);
    return x;
}

static const Scalar *simplify_select(Graph *g, const Scalar *x, Map *done) {
    const Scalar *condition = simplify(g, x->args[0], done), *yes = x->args[1], *no = x->args[2];
    if (condition->kind == SCALAR_CONSTANT) return simplify(g, condition->number.integer ? yes : no, done);
    // A reduction stays one shared part, so it is not specialised to either side.
    if (condition->kind == SCALAR_INDEX && !x->reduces) {
        yes = simplify_given(g, yes, condition->index);
        no = simplify_given(g, no, expr_not(g->arith, condition->index));
    } else {
        yes = simplify(g, yes, done);
        no = simplify(g, no, done);
    }
    return scalar_select(g, condition, yes, no);
}

static const Scalar *unroll(Graph *g, const Scalar *x, const Shape *extents, int64_t terms) {
    const Scalar *total = scalar_constant(g, x->type, function_identity(x->function, x->type));
    for (int64_t term = 0; term < terms; term++) {
        Shape position = unflatten(g, expr_int(g->arith, term), extents);
        const Scalar *next = scalar_substitute(g, x->args[0], bound_axes(g, x), &position);
        total = term ? scalar_binary(g, x->function, total, next) : next;
    }
    return scalar_simplify(g, total);
}

static const Scalar *simplify_reduction(Graph *g, const Scalar *x) {
    Shape extents = shape_simplify(g, *x->extents);
    // Short integer reductions are unrolled so that a product of sizes is a size.
    int64_t terms = shape_static_count(&extents);
    if (x->kind == SCALAR_REDUCE && !x->first_axis && terms >= 0 &&
        terms <= (type_is_float(x->type) ? 1 : MAX_UNROLLED_TERMS))
        return unroll(g, x, &extents, terms);

    // Axes of one element go.
    Shape kept = {0}, position = {.rank = extents.rank};
    for (int axis = 0; axis < extents.rank; axis++) {
        bool unit = expr_is(extents.at[axis], 1) && terms != 1;
        position.at[axis] = unit ? expr_int(g->arith, 0) : bound_axes(g, x)[kept.rank];
        if (!unit) shape_append(g, &kept, extents.at[axis]);
    }
    const Scalar *args[2];
    FactScope scope = enter_ranges(g, bound_axes(g, x), &kept);
    for (int k = 0; k < x->count; k++)
        args[k] = scalar_simplify(g, scalar_substitute(g, x->args[k], bound_axes(g, x), &position));
    facts_leave(g->arith, scope);
    Scalar fields = *x;
    fields.args = args;
    fields.extents = &kept;
    return scalar_build(g, fields);
}

static const Scalar *simplify_index(Graph *g, const Scalar *x) {
    if (x->kind != SCALAR_INDEX) return x;
    Scalar fields = *x;
    fields.index = expr_simplify(g->arith, x->index);
    return scalar_build(g, fields);
}

static const Scalar *simplify_operands(Graph *g, const Scalar *x, Map *done) {
    const Scalar *args[MAX_RANK];
    for (int k = 0; k < x->count; k++) args[k] = simplify(g, x->args[k], done);
    if (x->kind != SCALAR_LOAD) return simplify_index(g, scalar_with_args(g, x, args));
    const Scalar *element = load_at(g, x->source, args);
    bool looked_through = element->kind != SCALAR_LOAD || element->source != x->source;
    return looked_through ? simplify(g, element, done) : element;
}

static const Scalar *simplify(Graph *g, const Scalar *x, Map *done) {
    if (x->kind == SCALAR_CONSTANT) return x;
    const Scalar *result = map_get(done, x);
    if (result) return result;
    if (x->kind == SCALAR_SELECT)
        result = simplify_index(g, simplify_select(g, x, done));
    else
        result = x->extents ? simplify_reduction(g, x) : simplify_operands(g, x, done);
    map_put(g->job, done, x, result);
    return result;
}

const Scalar *scalar_simplify(Graph *g, const Scalar *x) {
    Map done = {0};
    x = simplify(g, x, &done);
    map_clear(g->job, &done);
    return x;
}
