// Shapes, and positions in them.
#include "ir/graph.h"

void shape_append(Graph *g, Shape *shape, const Expr *size) {
    require(g, shape->rank < MAX_RANK, "a tensor needs more than %d axes, which is the limit", MAX_RANK);
    shape->at[shape->rank++] = size;
}

Shape shape_of_ints(Graph *g, int rank, const int64_t *sizes) {
    Shape shape = {0};
    for (int axis = 0; axis < rank; axis++) shape_append(g, &shape, expr_int(g->arith, sizes[axis]));
    return shape;
}

bool shape_same(const Shape *x, const Shape *y) {
    if (x->rank != y->rank) return false;
    for (int axis = 0; axis < x->rank; axis++)
        if (x->at[axis] != y->at[axis]) return false;
    return true;
}

uint64_t shape_hash(uint64_t hash, const Shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++) hash = hash_mix(hash, shape->at[axis]->hash);
    return hash;
}

const Expr *shape_count(Graph *g, const Shape *shape) {
    const Expr *count = expr_int(g->arith, 1);
    for (int axis = 0; axis < shape->rank; axis++) count = expr_mul(g->arith, count, shape->at[axis]);
    return count;
}

int64_t shape_static_count(const Shape *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!expr_is_constant(shape->at[axis])) return -1;
        if (__builtin_mul_overflow(count, shape->at[axis]->constant, &count)) count = INT64_MAX;
    }
    return count;
}

const char *shape_string(Graph *g, const Shape *shape) {
    Text text = text_new(g->job);
    for (int axis = 0; axis < shape->rank; axis++)
        text_printf(&text, "%s%s", axis ? ", " : "", expr_string(g->arith, shape->at[axis]));
    return formatted(g, "[%s]", text_string(&text));
}

static Shape first_of(Graph *g, const Expr *const *variables, int rank) {
    Shape position = {0};
    for (int axis = 0; axis < rank; axis++) shape_append(g, &position, variables[axis % MAX_RANK]);
    return position;
}

Shape axes_of(Graph *g, int rank) { return first_of(g, g->axes, rank); }
Shape reduction_axes_of(Graph *g, int rank) { return first_of(g, g->reduction_axes, rank); }

const Expr *flatten(Graph *g, const Shape *position, const Shape *shape) {
    Arith *a = g->arith;
    const Expr *offset = expr_int(a, 0);
    for (int axis = 0; axis < shape->rank; axis++)
        offset = expr_add(a, expr_mul(a, offset, shape->at[axis]), position->at[axis]);
    return offset;
}

Shape unflatten(Graph *g, const Expr *offset, const Shape *shape) {
    Arith *a = g->arith;
    Shape position = {.rank = shape->rank};
    int outermost = 0;
    while (outermost < shape->rank && expr_is(shape->at[outermost], 1))
        position.at[outermost++] = expr_int(a, 0);
    const Expr *stride = expr_int(a, 1);
    for (int axis = shape->rank - 1; axis >= outermost; axis--) {
        const Expr *steps = expr_div(a, offset, stride);
        position.at[axis] = axis == outermost ? steps : expr_mod(a, steps, shape->at[axis]);
        stride = expr_mul(a, stride, shape->at[axis]);
    }
    return position;
}

FactScope enter_ranges(Graph *g, const Expr *const *variables, const Shape *extents) {
    FactScope scope = facts_enter(g->arith);
    for (int axis = 0; axis < extents->rank; axis++)
        assume(g->arith, expr_in_range(g->arith, variables[axis], extents->at[axis]));
    return scope;
}
