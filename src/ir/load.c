// Loads, and how they see through values that need no memory.
#include "ir/transform.h"

// Reshapes that do not cancel make ever larger indices, so past this a view is kept in memory.
enum { MAX_VIEW_WEIGHT = 300 };

bool is_transparent(Graph *g, const Value *x) {
    if (x->op != OP_COMPUTE || x->stored || x->body->weight > MAX_VIEW_WEIGHT) return false;
    if (x->body->kind == SCALAR_LOAD) return load_position(g, x->body, &(Shape){0});
    return x->body->kind == SCALAR_CONSTANT || x->body->kind == SCALAR_INDEX;
}

// The row-major offset of a constant position inside a static shape; -1 for any other.
static int64_t constant_offset(const Shape *position, const Shape *shape) {
    int64_t offset = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t index = position->at[axis]->constant, size = shape->at[axis]->constant;
        if (!expr_is_constant(position->at[axis]) || index < 0 || index >= size) return -1;
        offset = offset * size + index;
    }
    return offset;
}

const Scalar *load_at(Graph *g, Value *x, const Scalar *const *position) {
    const Scalar *plain =
        scalar_build(g, (Scalar){SCALAR_LOAD, .count = x->shape.rank, .args = position, .source = x});
    if (x->op == OP_COMPUTE && x->body->kind == SCALAR_CONSTANT && !x->stored) return x->body;
    Shape at;
    if (!load_position(g, plain, &at)) return plain;
    int64_t offset = x->data || x->contents ? constant_offset(&at, &x->shape) : -1;
    if (offset >= 0 && x->data) return scalar_constant(g, x->type, number_load(x->type, x->data, offset));
    if (offset >= 0 && x->contents[offset]) return x->contents[offset];
    return is_transparent(g, x) ? scalar_at(g, x->body, &at) : plain;
}

const Scalar *load(Graph *g, Value *x, Shape position) {
    require(g, position.rank == x->shape.rank, "a tensor of shape %s is read with %d indices",
            shape_string(g, &x->shape), position.rank);
    const Scalar *indices[MAX_RANK];
    for (int axis = 0; axis < position.rank; axis++) indices[axis] = scalar_index(g, position.at[axis]);
    return load_at(g, x, indices);
}
