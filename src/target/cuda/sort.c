// Sorting. In a short row each key counts those that go before it; a long one takes a radix sort.
#include "ir/transform.h"
#include "target/cuda/schedules.h"

enum { SHORT_ROW = 1024 };

static const Scalar *at_column(Graph *g, Value *tensor, const Expr *column) {
    return load(g, tensor, (Shape){2, {g->axes[0], column}});
}

static void add_ranking(Plan *plan, Value *keys, Sorted to, const Expr *condition) {
    Graph *g = plan->g;
    Arith *a = g->arith;
    Kernel *k = device_kernel(g, "sort_by_rank", condition);
    kernel_result(k, to.keys);
    kernel_result(k, to.positions);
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
    store(k, at_column(g, to.positions, rank), scalar_index(g, own));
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
    kernel_result(k, to.keys);
    kernel_result(k, to.positions);
    begin_blocks(k, &tasks);
    call(k, NULL, "move_by_digit", row_of(g, from.keys), row_of(g, from.positions), number_argument(k, first),
         number_argument(k, end), digit, column_of(g, earlier, own), column_of(g, earlier, all),
         row_of(g, to.keys), row_of(g, to.positions));
    plan_add(plan, k);
}

static Sorted new_sorted(Graph *g, Shape shape) {
    return (Sorted){plain_tensor(g, TYPE_U64, shape), plain_tensor(g, TYPE_I64, shape)};
}

Sorted sort_rows(Plan *plan, Value *keys, const Expr *greatest, int bits) {
    Graph *g = plan->g;
    Arith *a = g->arith;
    const Sorted *known = map_get(&plan->derived, keys);
    if (known) return *known;
    Sorted sorted = new_sorted(g, keys->shape), spare = new_sorted(g, keys->shape);
    const Expr *is_short = expr_simplify(a, expr_le(a, keys->shape.at[1], expr_int(a, SHORT_ROW)));
    if (!expr_is(is_short, 0)) add_ranking(plan, keys, sorted, is_short);

    // Passes come in pairs, so that those that are not needed can be left out without moving the result.
    for (int shift = 0; shift < bits; shift += 2 * DIGIT_BITS) {
        const Expr *needed = expr_not(a, is_short);
        if (greatest && shift)
            needed = expr_and(a, needed, expr_le(a, expr_int(a, (int64_t)1 << shift), greatest));
        if (prove(a, needed) == REFUTED) break;
        add_radix_pass(plan, shift ? sorted : (Sorted){keys}, spare, shift, needed);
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
    begin_threads(k, &(Axes){axes_of(g, last + 1), sort->domain});
    store_sort_key(k, load(g, keys, in_rows), sort);
    plan_add(plan, k);

    Sorted sorted = sort_rows(plan, keys, NULL, 8 * TYPES[sort->body->type].bytes);
    add_map(plan, "sort_result", (Axes){axes_of(g, last + 1), sort->shape}, sort,
            load(g, sorted.positions, in_rows));
}
