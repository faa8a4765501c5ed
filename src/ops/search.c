// Sorting, and the ops whose size depends on what they find.
#include "ops/flow.h"

static const Scalar *entry(Graph *g, Value *vector) { return load(g, vector, axes_of(g, 1)); }

static Value *integer(Graph *g, int value) { return op_scalar(g, TYPE_I64, value); }

Value *op_arg_sort(Graph *g, Value *x, int axis, const Expr *count, bool descending) {
    Arith *a = g->arith;
    ensure(g, expr_in_range(a, count, expr_offset(a, x->shape.at[axis], 1)),
           "cannot take %E elements from axis %d of %S", count, axis, &x->shape);
    int last = x->shape.rank - 1;
    Value *keys = op_move_axis(g, op_widen(g, x), axis, last);
    Value *order = graph_sort(g, keys->shape, load(g, keys, axes_of(g, last + 1)), count, descending);
    return op_move_axis(g, order, last, axis);
}

// A vector of `size` with k at places[k], for each k where `active` holds.
static Value *invert(Graph *g, Value *places, const Scalar *active, const Expr *size) {
    const Scalar *place = entry(g, places);
    return graph_scatter(g, op_zeros(g, TYPE_I64, SHAPE(size)), places->shape, active, &place,
                         scalar_index(g, g->axes[0]), FN_NONE);
}

static Value *invert_permutation(Graph *g, Value *order) {
    return invert(g, order, scalar_of(g, TYPE_BOOL, 1), order->shape.at[0]);
}

// For each position of a bool vector, which of the true ones was the latest.
static Value *ordinals(Graph *g, Value *mask) {
    return op_sub(g, op_scan(g, FN_ADD, op_cast(g, TYPE_I64, mask), 0, false), integer(g, 1));
}

static Value *true_positions(Graph *g, Value *mask) {
    Value *total = op_fold(g, op_reduce(g, FN_ADD, op_cast(g, TYPE_I64, mask), one_axis(0)));
    const Expr *count = graph_size(g, only_element(g, total), expr_int(g->arith, 0), mask->shape.at[0]);
    return invert(g, ordinals(g, mask), entry(g, mask), count);
}

Value *op_nonzero(Graph *g, Value *x) {
    Value *offsets = true_positions(g, op_flatten(g, op_cast(g, TYPE_BOOL, x), 0, x->shape.rank));
    Shape strides = x->shape;
    for (int k = 0; k < strides.rank; k++) {
        Shape inner = shape_part(&x->shape, k + 1, strides.rank);
        strides.at[k] = shape_count(g, &inner);
    }
    const Scalar *offset = load(g, offsets, SHAPE(g->axes[1]));
    const Scalar *steps = scalar_binary(g, FN_DIV, offset, entry(g, op_sizes(g, strides)));
    return graph_compute(g, SHAPE(expr_int(g->arith, strides.rank), offsets->shape.at[0]),
                         scalar_binary(g, FN_REM, steps, entry(g, op_sizes(g, x->shape))));
}

Value *op_compress(Graph *g, Value *x, Value *mask, int axis) {
    require_rank(g, "the mask", mask, 1, 1);
    bool fits = proves(g->arith, expr_le(g->arith, mask->shape.at[0], x->shape.at[axis]));
    return (fits ? op_take : op_gather)(g, x, true_positions(g, op_cast(g, TYPE_BOOL, mask)), axis);
}

// A mark at the end of each run, summed up to a position, counts the runs that lie before it.
Value *op_run_indices(Graph *g, Value *counts) {
    require_rank(g, "the counts", counts, 1, 1);
    counts =
        FORMULA(g, "min(max(i64(n), 0), most)", {"n", counts}, {"most", op_scalar(g, TYPE_I64, MAX_SIZE)});
    Value *total = op_fold(g, op_reduce(g, FN_ADD, counts, one_axis(0)));
    const Expr *size = graph_size(g, only_element(g, total), NULL, NULL);
    Value *marks = op_zeros(g, TYPE_I64, SHAPE(size)), *ends = op_scan(g, FN_ADD, counts, 0, false);
    Value *inside = FORMULA(g, "0 <= end && end < size", {"end", ends}, {"size", op_size(g, size)});
    const Scalar *place = entry(g, ends);
    marks = graph_scatter(g, marks, ends->shape, entry(g, inside), &place, scalar_of(g, TYPE_I64, 1), FN_ADD);
    return op_scan(g, FN_ADD, marks, 0, false);
}

typedef struct {
    Value *sorted, *x;
    bool right;
    const Expr *bits; // of the length of `sorted`
} Search;

// A NaN is greatest.
static Value *comes_before(Graph *g, Value *element, Value *x, bool right) {
    return FORMULA(g, right ? "s <= x || x != x" : "s < x || x != x", {"s", element}, {"x", x});
}

// Each step decides one bit of the count, from the highest down.
static void bisect(Graph *g, Iteration *iteration, void *context) {
    const Search *s = context;
    int last = s->sorted->shape.rank - 1;
    Value *count = iteration->carried.items[0], *length = op_size(g, s->sorted->shape.at[last]);
    Value *bit = op_size(g, expr_sub(g->arith, expr_offset(g->arith, s->bits, -1), iteration->index));
    Value *more = FORMULA(g, "min(count + (1 << bit), n)", {"count", count}, {"bit", bit}, {"n", length});
    Value *element = (last ? op_take_elements : op_take)(g, s->sorted, op_sub(g, more, integer(g, 1)), last);
    push(g, &iteration->next, op_where(g, comes_before(g, element, s->x, s->right), more, count));
}

static const Expr *bit_length(Graph *g, const Expr *size) {
    Value *used =
        FORMULA(g, "i64(n >> k != 0)", {"n", op_size(g, size)}, {"k", op_iota(g, expr_int(g->arith, 63))});
    return sizes_in(g, op_reduce(g, FN_ADD, used, one_axis(0))).items[0];
}

Value *op_search_sorted(Graph *g, Value *sorted, Value *x, bool right) {
    enum { MOST_COMPARED = 128 }; // up to here one kernel compares with all, which is quicker than a loop
    Arith *a = g->arith;
    require_rank(g, "the sorted sequence", sorted, 1, MAX_RANK);
    int last = sorted->shape.rank - 1;
    const Expr *length = sorted->shape.at[last];
    if (!proves(a, expr_le(a, length, expr_int(a, MOST_COMPARED)))) {
        Search search = {sorted, x, right, bit_length(g, length)};
        Value *none = op_zeros(g, TYPE_I64, x->shape);
        return op_loop(g, (Loop){search.bits, .initial = {&none, 1}, .body = bisect, .context = &search})
            .items[0];
    }
    if (last) sorted = op_unsqueeze(g, sorted, one_axis(last));
    Value *before = comes_before(g, sorted, op_unsqueeze(g, x, one_axis(x->shape.rank)), right);
    AxisSet compared = one_axis(before->shape.rank - 1);
    return op_squeeze(g, op_reduce(g, FN_ADD, op_cast(g, TYPE_I64, before), compared), compared);
}

static Value *reorder_by_column(Graph *g, Value *rows, Value *order, const Expr *step) {
    const Expr *k = expr_sub(g->arith, expr_offset(g->arith, rows->shape.at[1], -1), step);
    Value *column = op_take(g, op_slice_at(g, rows, 1, k), order, 0);
    return op_take(g, order, op_arg_sort(g, column, 0, rows->shape.at[0], false), 0);
}

static void reorder(Graph *g, Iteration *iteration, void *rows) {
    push(g, &iteration->next, reorder_by_column(g, rows, iteration->carried.items[0], iteration->index));
}

// The order of a matrix's rows, as in a dictionary: stable sorts, from the last column to the first.
static Value *order_rows(Graph *g, Value *rows) {
    enum { MAX_UNROLLED_COLUMNS = 8 };
    const Expr *width = rows->shape.at[1];
    Value *order = op_iota(g, rows->shape.at[0]);
    if (!expr_is_constant(width) || width->constant > MAX_UNROLLED_COLUMNS)
        return op_loop(g, (Loop){width, .initial = {&order, 1}, .body = reorder, .context = rows}).items[0];
    for (int step = 0; step < width->constant; step++)
        order = reorder_by_column(g, rows, order, expr_int(g->arith, step));
    return order;
}

// Whether each row is the first, or differs from the one before. NaNs count as equal.
static Value *starts_run(Graph *g, Value *rows) {
    Arith *a = g->arith;
    Value *previous = op_pad_axis(g, rows, 0, expr_int(a, 1), expr_int(a, -1), scalar_of(g, rows->type, 0));
    Value *differs = FORMULA(g, "x != y && (x == x || y == y)", {"x", rows}, {"y", previous});
    Value *changes = op_squeeze(g, op_reduce(g, FN_OR, differs, one_axis(1)), one_axis(1));
    return op_binary(g, FN_OR, changes, op_binary(g, FN_EQ, op_iota(g, rows->shape.at[0]), integer(g, 0)));
}

Unique op_unique(Graph *g, Value *x, int axis, bool sorted) {
    Arith *a = g->arith;
    Value *rows = op_flatten(g, op_move_axis(g, x, axis, 0), 1, x->shape.rank), *order = order_rows(g, rows);
    Value *is_start = starts_run(g, op_take(g, rows, order, 0)), *starts = true_positions(g, is_start);
    Value *ends =
        op_pad(g, starts, SHAPE(expr_int(a, -1)), SHAPE(expr_int(a, 1)), scalar_index(g, x->shape.at[axis]));
    Unique unique = {.firsts = op_take(g, order, starts, 0),
                     .inverse = op_take(g, ordinals(g, is_start), invert_permutation(g, order), 0),
                     .counts = op_sub(g, ends, starts)};
    if (!sorted) {
        Value *appearance = op_arg_sort(g, unique.firsts, 0, starts->shape.at[0], false);
        unique.firsts = op_take(g, unique.firsts, appearance, 0);
        unique.inverse = op_take(g, invert_permutation(g, appearance), unique.inverse, 0);
        unique.counts = op_take(g, unique.counts, appearance, 0);
    }
    unique.values = op_take(g, x, unique.firsts, axis);
    return unique;
}
