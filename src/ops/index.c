// Gathers and scatters. Indices are checked, and also clamped, because other values do not wait for a check.
#include "ops/ops.h"

// A position in which some indices come from data.
typedef struct {
    const Scalar *at[MAX_RANK];
} Place;

static Place place_of(Graph *g, Shape position) {
    Place place = {0};
    for (int k = 0; k < position.rank; k++) place.at[k] = scalar_index(g, position.at[k]);
    return place;
}

// Turns the element of `indices` at `position` into an index into an axis of `size`.
typedef const Scalar *IndexReader(Graph *g, Value *indices, Shape position, const Expr *size);

static const Scalar *trusted_index(Graph *g, Value *indices, Shape position, const Expr *size) {
    (void)size;
    return load(g, indices, position);
}

// The greatest (or least) value of an index over a domain that is not empty; NULL unless it lies at a corner.
static const Expr *at_corner(Graph *g, const Expr *index, const Shape *domain, bool greatest) {
    Arith *a = g->arith;
    const Expr *zero = expr_int(a, 0), *corner[MAX_RANK];
    for (int k = 0; k < domain->rank; k++) {
        const Expr *stride = expr_stride(a, index, g->axes[k]);
        if (!stride || !expr_is_constant(stride)) return NULL;
        corner[k] = (stride->constant > 0) == greatest ? expr_offset(a, domain->at[k], -1) : zero;
    }
    return expr_substitute(a, index, domain->rank, g->axes, corner);
}

static void ensure_indices(Graph *g, Value *indices, const Expr *size) {
    static const char OUTSIDE[] = "index %V is outside an axis of size %E";
    Arith *a = g->arith;
    const Expr *none = shape_is_empty(g, &indices->shape);
    const Scalar *index = scalar_cast(g, TYPE_I64, load(g, indices, axes_of(g, indices->shape.rank)));
    const Expr *symbolic = scalar_expr(g, index);
    if (symbolic && at_corner(g, symbolic, &indices->shape, true)) {
        // A table of positions needs only a check on sizes, which then tells how large they can be.
        for (int greatest = 0; greatest <= 1; greatest++) {
            const Expr *extreme = at_corner(g, symbolic, &indices->shape, greatest);
            const Expr *inside =
                greatest ? expr_lt(a, extreme, size) : expr_le(a, expr_scale(a, size, -1), extreme);
            ensure(g, either(g, inside, none), OUTSIDE, scalar_index(g, extreme), size);
        }
        return;
    }
    const Scalar *end = scalar_index(g, size), *start = scalar_unary(g, FN_NEG, end);
    ensure(g, expr_or(a, expr_lt(a, expr_int(a, 0), size), none), "cannot index an axis of size 0");
    ensure_each(
        g, indices->shape,
        scalar_binary(g, FN_AND, scalar_binary(g, FN_LE, start, index), scalar_binary(g, FN_LT, index, end)),
        OUTSIDE, index, size);
}

static const Scalar *checked_index(Graph *g, Value *indices, Shape position, const Expr *size) {
    require(g, type_is_integer(indices->type), "indices must be integers, not %s", TYPES[indices->type].name);
    ensure_indices(g, indices, size);
    const Scalar *zero = scalar_of(g, TYPE_I64, 0), *last = scalar_index(g, expr_offset(g->arith, size, -1));
    const Scalar *index = scalar_cast(g, TYPE_I64, load(g, indices, position));
    const Scalar *from_end = scalar_binary(g, FN_ADD, index, scalar_index(g, size));
    index = scalar_select(g, scalar_binary(g, FN_LT, index, zero), from_end, index);
    return scalar_binary(g, FN_MAX, scalar_binary(g, FN_MIN, index, last), zero);
}

static Value *gather(Graph *g, Value *x, Value *indices, int axis, IndexReader *read) {
    require_rank(g, "what is indexed", x, axis + 1, MAX_RANK);
    Shape shape = shape_splice(g, &x->shape, axis, indices->shape), at = axes_of(g, shape.rank);
    int end = axis + indices->shape.rank;
    Shape front = shape_join(g, shape_part(&at, 0, axis), shape_filled(g, 1, 0));
    Place place = place_of(g, shape_join(g, front, shape_part(&at, end, at.rank)));
    place.at[axis] = read(g, indices, shape_part(&at, axis, end), x->shape.at[axis]);
    return graph_compute(g, shape, load_at(g, x, place.at));
}

Value *op_gather(Graph *g, Value *x, Value *indices, int axis) {
    return gather(g, x, indices, axis, checked_index);
}

Value *op_take(Graph *g, Value *x, Value *indices, int axis) {
    return gather(g, x, indices, axis, trusted_index);
}

// The place in x that each element of `indices` names.
static Place element_place(Graph *g, const Value *x, Value *indices, int axis, IndexReader *read) {
    require_rank(g, "the indices", indices, x->shape.rank, x->shape.rank);
    for (int k = 0; k < x->shape.rank; k++)
        if (k != axis)
            ensure(g, expr_le(g->arith, indices->shape.at[k], x->shape.at[k]),
                   "the indices %S reach past the input %S along axis %d", &indices->shape, &x->shape, k);
    Shape at = axes_of(g, x->shape.rank);
    Place place = place_of(g, at);
    place.at[axis] = read(g, indices, at, x->shape.at[axis]);
    return place;
}

Value *op_gather_elements(Graph *g, Value *x, Value *indices, int axis) {
    Place place = element_place(g, x, indices, axis, checked_index);
    return graph_compute(g, indices->shape, load_at(g, x, place.at));
}

Value *op_take_elements(Graph *g, Value *x, Value *indices, int axis) {
    Place place = element_place(g, x, indices, axis, trusted_index);
    return graph_compute(g, indices->shape, load_at(g, x, place.at));
}

// The slices of x that the tuples in `indices` name: their shape, and the place of each of their elements.
static Place tuple_place(Graph *g, const Value *x, Value *indices, int batch_rank, Shape *shape) {
    Arith *a = g->arith;
    require_rank(g, "the indices", indices, batch_rank + 1, MAX_RANK);
    int last = indices->shape.rank - 1;
    const Expr *length = expr_simplify(a, indices->shape.at[last]);
    require(g, expr_is_constant(length) && length->constant <= x->shape.rank - batch_rank,
            "the last size of the indices %s decides a rank, so it must be a constant of at most %d",
            shape_string(g, &indices->shape), x->shape.rank - batch_rank);
    for (int k = 0; k < batch_rank; k++)
        ensure(g, expr_eq(a, indices->shape.at[k], x->shape.at[k]),
               "the indices %S and the input %S must agree along axis %d", &indices->shape, &x->shape, k);

    int end = batch_rank + (int)length->constant;
    *shape = shape_join(g, shape_part(&indices->shape, 0, last), shape_part(&x->shape, end, x->shape.rank));
    Shape at = axes_of(g, shape->rank);
    Place place = place_of(g, shape_join(g, axes_of(g, end), shape_part(&at, last, at.rank)));
    for (int k = batch_rank; k < end; k++) {
        Value *column = op_narrow(g, indices, last, expr_int(a, k - batch_rank), expr_int(a, 1));
        place.at[k] =
            checked_index(g, op_squeeze(g, column, one_axis(last)), axes_of(g, last), x->shape.at[k]);
    }
    return place;
}

Value *op_gather_nd(Graph *g, Value *x, Value *indices, int batch_rank) {
    Shape shape;
    Place place = tuple_place(g, x, indices, batch_rank, &shape);
    return graph_compute(g, shape, load_at(g, x, place.at));
}

// The indices' axes take the place of those that they index if these are neighbours, and otherwise come
// first.
static Place indexed_place(Graph *g, const Value *x, Values indices, Shape *shape) {
    require_rank(g, "for so many indices, the input", x, indices.count, MAX_RANK);
    Shape together = {0}, whole = {0};
    int first = 0, used = 0;
    for (int k = 0; k < x->shape.rank; k++) {
        if (k >= indices.count || !indices.items[k]) {
            shape_append(g, &whole, x->shape.at[k]);
            continue;
        }
        together = broadcast_shapes(g, together, indices.items[k]->shape);
        first = !used++ || first == whole.rank ? whole.rank : 0;
    }
    *shape = shape_join(g, shape_join(g, shape_part(&whole, 0, first), together),
                        shape_part(&whole, first, whole.rank));
    Shape at = axes_of(g, shape->rank), in_together = shape_part(&at, first, first + together.rank);
    Place place = {0};
    for (int k = 0, next = 0; k < x->shape.rank; k++) {
        if (k < indices.count && indices.items[k]) {
            place.at[k] =
                checked_index(g, op_broadcast_to(g, indices.items[k], together), in_together, x->shape.at[k]);
        } else {
            place.at[k] = scalar_index(g, at.at[next < first ? next : next + together.rank]);
            next++;
        }
    }
    return place;
}

Value *op_index(Graph *g, Value *x, Values indices) {
    Shape shape;
    Place place = indexed_place(g, x, indices, &shape);
    return graph_compute(g, shape, load_at(g, x, place.at));
}

static Value *combine_at(Graph *g, const Place *place, Function combine, Value *x, Value *updates) {
    const Scalar *update = load(g, updates, axes_of(g, updates->shape.rank));
    return graph_scatter(g, x, updates->shape, scalar_of(g, TYPE_BOOL, 1), place->at, update, combine);
}

// The sums of a formula of each element and of its updates.
static Value *sum_at(Graph *g, const Place *place, const char *formula, Type type, Value *x, Value *updates) {
    return combine_at(g, place, FN_ADD, FORMULA(g, formula, {"x", op_cast(g, type, x)}),
                      FORMULA(g, formula, {"x", op_cast(g, type, updates)}));
}

static Value *mean_at(Graph *g, const Place *place, Value *x, Value *updates) {
    Type type = type_is_float(x->type) ? TYPE_F64 : x->type == TYPE_U64 ? TYPE_U64 : TYPE_I64;
    const Scalar *one = scalar_of(g, type, 1);
    Value *counts = combine_at(g, place, FN_ADD, op_full(g, x->shape, one), op_full(g, updates->shape, one));
    if (type == TYPE_F64)
        return op_cast(g, x->type, op_div(g, sum_at(g, place, "x", type, x, updates), counts));
    // The halves of integers are summed apart, where they cannot wrap, and then divided as in long division.
    Value *high = sum_at(g, place, "x >> 32", type, x, updates);
    Value *low = sum_at(g, place, "x & 4294967295", type, x, updates);
    return op_cast(g, x->type,
                   FORMULA(g, "((high - high % n) / n << 32) + ((high % n << 32) + low) / n", {"high", high},
                           {"low", low}, {"n", counts}));
}

static Value *scatter(Graph *g, Value *x, Shape domain, const Place *place, Value *updates, Merge merge) {
    static const Function ON_NUMBERS[] = {FN_NONE, FN_ADD, FN_MUL, FN_MAX, FN_MIN};
    static const Function ON_BOOLS[] = {FN_NONE, FN_OR, FN_AND, FN_OR, FN_AND};
    require(g, x->type == updates->type, "the input is %s but the updates are %s", TYPES[x->type].name,
            TYPES[updates->type].name);
    require(g, x->type != TYPE_BOOL || merge != MERGE_MEAN, "bools have no mean");
    ensure_shape(g, "the updates", updates, domain);
    if (merge == MERGE_MEAN) return mean_at(g, place, x, updates);
    return combine_at(g, place, (x->type == TYPE_BOOL ? ON_BOOLS : ON_NUMBERS)[merge], x, updates);
}

Value *op_scatter_elements(Graph *g, Value *x, Value *indices, Value *updates, int axis, Merge merge) {
    Place place = element_place(g, x, indices, axis, checked_index);
    return scatter(g, x, indices->shape, &place, updates, merge);
}

Value *op_scatter_nd(Graph *g, Value *x, Value *indices, Value *updates, Merge merge) {
    Shape domain;
    Place place = tuple_place(g, x, indices, 0, &domain);
    return scatter(g, x, domain, &place, updates, merge);
}

Value *op_index_put(Graph *g, Value *x, Values indices, Value *updates, Merge merge) {
    Shape domain;
    Place place = indexed_place(g, x, indices, &domain);
    if (updates->shape.rank > domain.rank)
        updates = op_squeeze(g, updates, axis_range(0, updates->shape.rank - domain.rank));
    return scatter(g, x, domain, &place, op_broadcast_to(g, updates, domain), merge);
}
