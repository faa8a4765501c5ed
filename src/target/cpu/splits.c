#include "target/cpu/splits.h"

enum { WIDEST_STRIP = 2048 };

const Expr *name_count(Kernel *k, const char *name, const Expr *count, int64_t least) {
    Arith *a = k->g->arith;
    if (!expr_is_constant(count)) {
        push(k, &k->definitions, (Definition){kernel_variable(k, name), count});
        count = kernel_variable(k, name);
    }
    return expr_max(a, count, expr_int(a, least));
}

static Split split_into(Arith *a, const Expr *total, const Expr *parts, int64_t most, int64_t unit) {
    const Expr *units = expr_ceil_div(a, total, expr_max(a, expr_scale(a, parts, unit), expr_int(a, 1)));
    return (Split){total, expr_simplify(a, parts), expr_simplify(a, expr_scale(a, units, unit)), most};
}

Split split_evenly(Arith *a, const Expr *total, int64_t most, int64_t unit) {
    return split_into(a, total, expr_ceil_div(a, total, expr_int(a, most)), most, unit);
}

Split split_into_about(Arith *a, const Expr *total, const Expr *parts, int64_t most, int64_t unit) {
    Split split = split_into(a, total, parts, most, unit);
    split.count = expr_ceil_div(a, total, expr_max(a, split.size, expr_int(a, 1)));
    return split;
}

Split split_into_strips(Graph *g, const Expr *columns, Type type, int64_t unit_bytes) {
    Arith *a = g->arith;
    int64_t unit = unit_bytes / TYPES[type].bytes;
    if (unit >= WIDEST_STRIP) return split_evenly(a, columns, WIDEST_STRIP, LINE_PAIR / TYPES[type].bytes);
    if (expr_bounds(a, columns).high <= unit) return split_evenly(a, columns, unit, 1);
    const Expr *threads = thread_count(g),
               *rounds = expr_ceil_div(a, columns, expr_scale(a, threads, WIDEST_STRIP));
    return split_into_about(a, columns, expr_mul(a, rounds, threads), WIDEST_STRIP, unit);
}

Range let_part(Kernel *k, const char *name, const Split *split, const Expr *part) {
    Arith *a = k->g->arith;
    const Expr *zero = expr_int(a, 0);
    if (expr_is(split->count, 1)) return (Range){zero, split->total};
    const Expr *size =
        let(k, formatted(k, "%s_step", name), split->size, expr_int(a, 1), expr_int(a, split->most + 1));
    const Expr *first = let(k, formatted(k, "first_%s", name), expr_mul(a, part, size), zero, split->total);
    return (Range){first,
                   let(k, formatted(k, "end_%s", name), expr_min(a, expr_add(a, first, size), split->total),
                       expr_offset(a, first, 1), expr_offset(a, split->total, 1))};
}
