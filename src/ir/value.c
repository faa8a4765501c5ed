// Building values: they are simplified under the facts so far, then interned.
#include <string.h>

#include "ir/effects.h"
#include "ir/flow.h"
#include "ir/transform.h"

enum {
    MAX_TRACED_ELEMENTS = 32,      // values this small carry their contents
    MAX_COMPARED_BYTES = 16 << 10, // constants this small are one value if they are equal
};

static size_t compared_bytes(const Value *x) {
    size_t bytes = (size_t)shape_static_count(&x->shape) * (size_t)TYPES[x->type].bytes;
    return x->op == OP_CONSTANT && bytes <= MAX_COMPARED_BYTES ? bytes : 0;
}

static bool same_value(const void *left, const void *right) {
    const Value *x = left, *y = right;
    if (x->op != y->op || x->type != y->type || !shape_same(&x->shape, &y->shape) ||
        !shape_same(&x->domain, &y->domain) || x->body != y->body || x->extra.count != y->extra.count ||
        x->base != y->base || x->combine != y->combine || x->axis != y->axis ||
        x->descending != y->descending || x->size != y->size || x->stored != y->stored ||
        x->ragged != y->ragged)
        return false;
    for (int k = 0; k < x->extra.count; k++)
        if (x->extra.items[k] != y->extra.items[k]) return false;
    return x->data == y->data || (compared_bytes(x) && !memcmp(x->data, y->data, compared_bytes(x)));
}

static uint64_t hash_value(const Value *x) {
    uint64_t hash = compared_bytes(x) ? hash_bytes(x->data, compared_bytes(x)) : (uintptr_t)x->data;
    hash = hash_mix(hash_mix(hash, (uintptr_t)x->body), (uintptr_t)x->base);
    each (scalar, x->extra) hash = hash_mix(hash, (uintptr_t)*scalar);
    return shape_hash(shape_hash(hash_mix(hash, (uintptr_t)x->size), &x->shape), &x->domain);
}

static const Scalar **trace_contents(Graph *g, const Value *x) {
    int64_t count = shape_static_count(&x->shape);
    if (x->op != OP_COMPUTE || x->stored || x->body->reduces || count < 1 || count > MAX_TRACED_ELEMENTS)
        return NULL;
    const Scalar **contents = allocate(g, const Scalar *, count);
    for (int64_t offset = 0; offset < count; offset++) {
        Shape position = unflatten(g, expr_int(g->arith, offset), &x->shape);
        const Scalar *element = scalar_simplify(g, scalar_at(g, x->body, &position));
        if (element->kind == SCALAR_CONSTANT || element->kind == SCALAR_INDEX)
            contents[offset] = element;
        else if (type_is_float(x->type))
            break; // floats are traced only to fold constants, and this one is none
    }
    return contents;
}

// Inside a domain, max(n - 1, 0) may be n - 1. But schedules make buffers of that size even for an empty
// domain.
static const Scalar *keep_extents_valid(Graph *g, const Scalar *x, void *context) {
    (void)context;
    if (!x->extents) return x;
    const Expr *zero = expr_int(g->arith, 0);
    Shape extents = *x->extents;
    for (int axis = 0; axis < extents.rank; axis++)
        if (!proves(g->arith, expr_le(g->arith, zero, extents.at[axis])))
            extents.at[axis] = expr_max(g->arith, extents.at[axis], zero);
    Scalar fields = *x;
    fields.extents = &extents;
    return scalar_build(g, fields);
}

static void simplify_value(Graph *g, Value *x) {
    x->shape = shape_simplify(g, x->shape);
    x->domain = x->op == OP_COMPUTE || x->op == OP_SCAN ? x->shape : shape_simplify(g, x->domain);
    bool empty = false;
    for (int axis = 0; axis < x->domain.rank; axis++) empty |= expr_is(x->domain.at[axis], 0);

    FactScope scope = enter_ranges(g, g->axes, &x->domain);
    x->body = empty ? scalar_of(g, x->body->type, 1) : scalar_simplify(g, x->body);
    Scalars extra = {0};
    each (scalar, x->extra)
        push(g, &extra, empty ? scalar_of(g, (*scalar)->type, 0) : scalar_simplify(g, *scalar));
    x->extra = extra;
    facts_leave(g->arith, scope);
    if (x->body->reduces) x->body = scalar_rewrite(g, x->body, keep_extents_valid, NULL);
}

// The value that x copies unchanged, if any.
static Value *copied_value(Graph *g, const Value *x) {
    if (x->op == OP_SCATTER) return scalar_is(x->extra.items[0], 0) ? x->base : NULL;
    Shape position;
    if (x->op != OP_COMPUTE || x->stored || x->body->kind != SCALAR_LOAD ||
        !shape_same(&x->shape, &x->body->source->shape) || !load_position(g, x->body, &position))
        return NULL;
    for (int axis = 0; axis < position.rank; axis++)
        if (position.at[axis] != g->axes[axis] && !expr_is(x->shape.at[axis], 1)) return NULL;
    return x->body->source;
}

Value *graph_build(Graph *g, Value x) {
    if (x.body) simplify_value(g, &x);
    Value *copied = copied_value(g, &x);
    if (copied) return copied;
    uint64_t hash = hash_value(&x);
    x.region = x.body ? g->region : NULL;
    bool is_unique = is_bound(&x) || x.exchange;
    Value *twin = is_unique ? NULL : map_find(&g->values, hash, &x, same_value);
    if (twin && is_visible(twin)) return twin;

    if (!x.origin) x.origin = g->origin;
    x.contents = trace_contents(g, &x);
    Value *old = g->rebuilding;
    bool unchanged = old && !is_effect(old) && old->region == x.region && same_value(&x, old);
    Value *value = unchanged ? old : allocate(g, Value, 1);
    *value = x;
    // Regions that work out the same constant, as in packing a weight, share its elements.
    if (twin) map_put(g->job, &g->folded, value, map_get(&g->folded, twin));
    if (!is_unique) map_add(g->job, &g->values, hash, value, same_value);
    if (is_effect(value)) record_effect(g, value);
    return value;
}

static bool all_equal(const char *data, int64_t count, int bytes) {
    return !memcmp(data, data + bytes, (size_t)(count - 1) * (size_t)bytes);
}

// The expression first + step * offset that gives each element of an i64 constant, if there is one.
// Position tables are such, and so gathers through them are only slices.
static const Expr *arithmetic_sequence(Graph *g, const Shape *shape, const void *data, int64_t count) {
    int64_t first = number_load(TYPE_I64, data, 0).integer, second = number_load(TYPE_I64, data, 1).integer;
    if (first != (int16_t)first || second != (int16_t)second) return NULL;
    for (int64_t at = 2; at < count; at++)
        if (number_load(TYPE_I64, data, at).integer != first + at * (second - first)) return NULL;
    Shape position = axes_of(g, shape->rank);
    return expr_offset(g->arith, expr_scale(g->arith, flatten(g, &position, shape), second - first), first);
}

static Value *simplest_constant(Graph *g, Type type, Shape shape, const void *data) {
    int64_t count = shape_static_count(&shape);
    if (count == 0) return graph_compute(g, shape, scalar_of(g, type, 0));
    // A large fill of floats stays data, since it may be a weight, which matmuls want in memory.
    bool weight = type_is_float(type) && shape.rank > 1 && count > MAX_TRACED_ELEMENTS;
    if (!weight && all_equal(data, count, TYPES[type].bytes))
        return graph_compute(g, shape, scalar_constant(g, type, number_load(type, data, 0)));
    const Expr *sequence = type == TYPE_I64 ? arithmetic_sequence(g, &shape, data, count) : NULL;
    if (sequence) return graph_compute(g, shape, scalar_index(g, sequence));
    return graph_build(g, (Value){OP_CONSTANT, type, shape, shape, .data = data});
}

// A constant belongs to no region, even as a formula, so importers can keep it for later.
Value *graph_constant(Graph *g, Type type, Shape shape, const void *data) {
    Value *constant = simplest_constant(g, type, shape, data);
    constant->region = NULL;
    return constant;
}

Value *graph_compute(Graph *g, Shape shape, const Scalar *body) {
    return graph_build(g, (Value){OP_COMPUTE, body->type, shape, .body = body});
}

Value *graph_scan(Graph *g, Shape shape, const Scalar *body, int axis, Function combine) {
    Type type = body->type;
    require_takes(g->job, combine, type);
    if (!type_only_stores(type))
        return graph_build(g, (Value){OP_SCAN, type, shape, .body = body, .combine = combine, .axis = axis});
    Value *wide = graph_scan(g, shape, scalar_cast(g, TYPE_F32, body), axis, combine);
    return graph_compute(g, wide->shape, scalar_cast(g, type, load(g, wide, axes_of(g, shape.rank))));
}

Value *graph_sort(Graph *g, Shape domain, const Scalar *key, const Expr *count, bool descending) {
    Shape shape = domain;
    shape.at[shape.rank - 1] = count;
    if (type_only_stores(key->type)) key = scalar_cast(g, TYPE_F32, key);
    return graph_build(g, (Value){OP_SORT, TYPE_I64, shape, domain, key, .descending = descending});
}

Value *graph_scatter(Graph *g, Value *base, Shape domain, const Scalar *active, const Scalar *const *position,
                     const Scalar *update, Function combine) {
    require(g, update->type == base->type, "cannot scatter %s into %s", TYPES[update->type].name,
            TYPES[base->type].name);
    if (combine) require_takes(g->job, combine, base->type);
    Scalars extra = {0};
    push(g, &extra, active);
    for (int axis = 0; axis < base->shape.rank; axis++) push(g, &extra, position[axis]);
    return graph_build(g, (Value){OP_SCATTER, base->type, base->shape, domain, update, extra, base, combine});
}
