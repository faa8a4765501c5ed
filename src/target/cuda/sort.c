// Sorting. In a short row each key counts those that go before it; a long one takes a radix sort.
#include "ir/transform.h"
#include "target/cuda/schedules.h"

enum { SHORT_ROW = 1024 };

static const Scalar *at_column(Graph *g, Value *tensor, const Expr *column) {
    return load(g, tensor, (Shape){2, {g->axes[0], column}});
}

static const Scalar *half_word(Graph *g) { return scalar_of(g, TYPE_U64, PACKED_BITS); }

const Scalar *packed_key(Graph *g, const Scalar *key, const Expr *position) {
    return scalar_binary(g, FN_OR, scalar_binary(g, FN_SHL, key, half_word(g)),
                         scalar_cast(g, TYPE_U64, scalar_index(g, position)));
}

void limit_to_packed(Kernel *k, const Expr *count) {
    Arith *a = k->g->arith;
    const Expr *fits = expr_lt(a, count, expr_int(a, (int64_t)1 << PACKED_BITS));
    k->limit = proves(a, fits) ? NULL : fits;
    k->past_limit = "on CUDA, a sort's row and a scatter's updates and targets must number less than 2**32; "
                    "split the tensor";
}

const Scalar *sorted_key(Graph *g, Sorted sorted, Shape at) {
    const Scalar *word = load(g, sorted.keys, at);
    return scalar_cast(g, TYPE_I64, sorted.positions ? word : scalar_binary(g, FN_SHR, word, half_word(g)));
}

const Scalar *sorted_position(Graph *g, Sorted sorted, Shape at) {
    if (sorted.positions) return load(g, sorted.positions, at);
    return scalar_cast(g, TYPE_I64, scalar_cast(g, TYPE_U32, load(g, sorted.keys, at)));
}

static void write_sorted(Kernel *k, Sorted sorted) {
    kernel_result(k, sorted.keys);
    if (sorted.positions) kernel_result(k, sorted.positions);
}

static void add_ranking(Plan *plan, Value *keys, Sorted to, const Expr *condition) {
    Graph *g = plan->g;
    Arith *a = g->arith;
    Kernel *k = device_kernel(g, "sort_by_rank", condition);
    write_sorted(k, to);
    begin_threads(k, &(Axes){axes_of(g, 2), keys->shape});
    const Expr *own = g->axes[1], *other = g->reduction_axes[0], *length = keys->shape.at[1];
    const Scalar *key = at_column(g, keys, own), *rival = at_column(g, keys, other);
    const Scalar *wins_tie = scalar_binary(g, FN_AND, scalar_binary(g, FN_EQ, rival, key),
                                           scalar_condition(g, expr_lt(a, other, own)));
    const Scalar *precedes = scalar_binary(g, FN_OR, scalar_binary(g, FN_LT, rival, key), wins_tie);
    const Expr *rank = let_loaded(
        k, "rank", scalar_reduce(g, FN_ADD, (Shape){1, {length}}, scalar_cast(g, TYPE_I64, precedes)),
        length);
    store(k, at_column(g, to.keys, rank), key);
    if (to.positions) store(k, at_column(g, to.positions, rank), scalar_index(g, own));
    plan_add(plan, k);
}

static Argument column_of(Graph *g, Value *tensor, const Expr *column) {
    return (Argument){at_column(g, tensor, column), true};
}

static Argument row_of(Graph *g, Value *tensor) {
    return tensor ? column_of(g, tensor, expr_int(g->arith, 0)) : (Argument){0};
}

static void add_radix_pass(Plan *plan, Sorted from, Sorted to, int shift, const Expr *condition) {
    Graph *g = plan->g;
    Arith *a = g->arith;
    const Expr *rows = from.keys->shape.at[0], *length = from.keys->shape.at[1];
    const Expr *size = expr_int(a, SORT_PART), *parts = expr_ceil_div(a, length, size), *part = g->axes[1];
    const Expr *first = expr_mul(a, part, size), *end = expr_min(a, expr_add(a, first, size), length);
    const Expr *own = expr_scale(a, part, DIGITS), *all = expr_scale(a, parts, DIGITS);
    Shape table = {2, {rows, expr_mul(a, expr_offset(a, all, DIGITS), condition)}};
    Value *counts = plain_tensor(g, TYPE_I64, table), *earlier = plain_tensor(g, TYPE_I64, table);
    Axes tasks = {axes_of(g, 2), {2, {rows, parts}}};

    Kernel *k = device_kernel(g, "sort_count", condition);
    Argument digit = number_argument(k, expr_int(a, shift < 64 - DIGIT_BITS ? shift : 64 - DIGIT_BITS));
    kernel_result(k, counts);
    begin_blocks(k, &tasks);
    call(k, NULL, "count_digits", row_of(g, from.keys), number_argument(k, first), number_argument(k, end),
         digit, column_of(g, counts, own));
    plan_add(plan, k);

    k = device_kernel(g, "sort_add", condition);
    kernel_result(k, earlier);
    begin_blocks(k, &(Axes){axes_of(g, 2), {2, {rows, expr_int(a, DIGITS / DIGITS_IN_BLOCK)}}});
    const Expr *first_digit = expr_scale(a, g->axes[1], DIGITS_IN_BLOCK);
    call(k, NULL, "add_up_counts", column_of(g, counts, first_digit), number_argument(k, parts),
         column_of(g, earlier, first_digit));
    plan_add(plan, k);

    k = device_kernel(g, "sort_move", condition);
    k->family = "sort_move";
    write_sorted(k, to);
    begin_blocks(k, &tasks);
    call(k, NULL, "move_by_digit", row_of(g, from.keys), row_of(g, from.positions), number_argument(k, first),
         number_argument(k, end), digit, column_of(g, earlier, own), column_of(g, earlier, all),
         row_of(g, to.keys), row_of(g, to.positions));
    plan_add(plan, k);
}

static Sorted new_sorted(Graph *g, Shape shape, bool packed) {
    return (Sorted){plain_tensor(g, TYPE_U64, shape), packed ? NULL : plain_tensor(g, TYPE_I64, shape)};
}

Sorted sort_rows(Plan *plan, Value *keys, const Expr *greatest, int bits) {
    Graph *g = plan->g;
    Arith *a = g->arith;
    const Sorted *known = map_get(&plan->derived, keys);
    if (known) return *known;
    bool packed = bits <= PACKED_BITS;
    Sorted sorted = new_sorted(g, keys->shape, packed), spare = new_sorted(g, keys->shape, packed);
    const Expr *is_short = expr_simplify(a, expr_le(a, keys->shape.at[1], expr_int(a, SHORT_ROW)));
    if (!expr_is(is_short, 0)) add_ranking(plan, keys, sorted, is_short);

    // Passes come in pairs, so that those that are not needed can be left out without moving the result.
    for (int done = 0; done < bits; done += 2 * DIGIT_BITS) {
        const Expr *needed = expr_not(a, is_short);
        if (greatest && done)
            needed = expr_and(a, needed, expr_le(a, expr_int(a, (int64_t)1 << done), greatest));
        if (prove(a, needed) == REFUTED) break;
        int shift = done + (packed ? PACKED_BITS : 0);
        add_radix_pass(plan, done ? sorted : (Sorted){keys}, spare, shift, needed);
        add_radix_pass(plan, spare, sorted, shift + DIGIT_BITS, needed);
    }

    map_put(g->job, &plan->derived, keys, keep(g, Sorted, sorted));
    return sorted;
}

void add_sort(Plan *plan, Value *sort) {
    Graph *g = plan->g;
    int last = sort->domain.rank - 1;
    Shape position = axes_of(g, last), rows = sort->domain;
    rows.rank = last;
    Value *keys = plain_tensor(g, TYPE_U64, (Shape){2, {shape_count(g, &rows), sort->domain.at[last]}});
    Shape in_rows = {2, {flatten(g, &position, &rows), g->axes[last]}};

    Kernel *k = device_kernel(g, "sort_keys", NULL);
    kernel_result(k, keys);
    int bits = 8 * TYPES[sort->body->type].bytes;
    if (bits <= PACKED_BITS) limit_to_packed(k, sort->domain.at[last]);
    begin_threads(k, &(Axes){axes_of(g, last + 1), sort->domain});
    const Scalar *key = load(g, keys, in_rows);
    store_sort_key(k, key, sort);
    if (bits <= PACKED_BITS) store(k, key, packed_key(g, key, g->axes[last]));
    plan_add(plan, k);

    Sorted sorted = sort_rows(plan, keys, NULL, bits);
    add_map(plan, "sort_result", (Axes){axes_of(g, last + 1), sort->shape}, sort,
            sorted_position(g, sorted, in_rows));
}
