// Loop nests for elementwise work and reductions.
#include "ir/transform.h"
#include "loops/strides.h"
#include "target/cpu/lanes.h"
#include "target/cpu/schedules.h"

enum {
    TASK_ELEMENTS = 4096, // about how many a task stores: enough to repay finding its position
    FEWEST_LANES = 4,
    WIDEST_STRIP = 2048,
};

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

static bool computes_with_floats(Graph *g, const Scalar *x) {
    Scalars parts = scalar_parts(g, x);
    each (part, parts)
        if ((*part)->type == TYPE_F32) return true;
    return false;
}

// A reduction that is not inside a vector loop spreads its own innermost axis over the lanes.
static bool suits_lanes(Graph *g, const Scalar *value, const Expr *variable, const Expr *count) {
    if (expr_bounds(g->arith, count).high < FEWEST_LANES) return false;
    if (!has_vector(value) || (value->type == TYPE_BOOL && !computes_with_floats(g, value))) return false;
    const Scalar *reduction = scalar_reduction(value);
    if (!reduction) return true;
    int last = reduction->extents->rank - 1;
    const Scalar *term = reduction->args[0];
    return reduction->type == TYPE_F32 &&
           (expr_bounds(g->arith, reduction->extents->at[last]).high < 2 * FEWEST_LANES ||
            contiguous_loads(g, term, variable) >= contiguous_loads(g, term, bound_axes(g, reduction)[last]));
}

void store_along(Kernel *k, const Expr *variable, const Expr *from, const Expr *to, const Scalar *place,
                 const Scalar *value) {
    begin_loop(k, variable, from, to);
    store(k, place, value);
    const Statement *stored = k->open->body.items[0];
    const Expr *stride = scalar_stride(k->g, stored->places.items[0]->args[0], variable);
    if (stride && expr_is(stride, 1) &&
        suits_lanes(k->g, stored->values.items[0], variable, expr_sub(k->g->arith, to, from)))
        k->open->kind = STATEMENT_VECTOR_LOOP;
    end(k);
}

void fetch(Kernel *k, const Scalar *first, const Expr *count) {
    call(k, NULL, kernel_parameter(k, first->source)->written ? "claim_run" : "fetch_run",
         (Argument){first, true},
         number_argument(k, expr_scale(k->g->arith, count, TYPES[first->type].bytes)));
}

void fetch_ahead(Kernel *k, const Scalar *x, const Expr *axis, int64_t steps, const Expr *count) {
    Graph *g = k->g;
    Scalars parts = scalar_parts(g, x);
    Map guarded = guarded_parts(g, &parts);
    each (part, parts) {
        const Scalar *start = *part;
        if (!start->source || start->source->op == OP_CONSTANT || map_get(&guarded, start) ||
            !scalar_mentions(start, axis) || !load_position(g, start, &(Shape){0}))
            continue;
        fetch(k, scalar_substitute(g, start, &axis, &(Shape){1, {expr_offset(g->arith, axis, steps)}}),
              count);
    }
}

static Axes some_axes(Graph *g, const Axes *axes, int from, int to) {
    Axes some = {0};
    for (int axis = from; axis < to; axis++)
        axes_append(g, &some, axes->variables.at[axis], axes->extents.at[axis]);
    return some;
}

void store_each(Kernel *k, Axes axes, const Scalar *place, const Scalar *value) {
    const Scalar *scalars[] = {place, value};
    prepare_nest(k, &axes, (Scalars){scalars, 2});
    int last = axes.variables.rank - 1;
    if (last < 0) return store(k, scalars[0], scalars[1]);
    const Expr *zero = expr_int(k->g->arith, 0);
    for (int axis = 0; axis < last; axis++)
        begin_loop(k, axes.variables.at[axis], zero, axes.extents.at[axis]);
    store_along(k, axes.variables.at[last], zero, axes.extents.at[last], scalars[0], scalars[1]);
    for (int axis = 0; axis < last; axis++) end(k);
}

// How many positions make a task. Lanes need a few; a reduction along memory needs only one.
static int64_t task_positions(Graph *g, const Scalar *value, const Axes *axes) {
    const Scalar *reduction = scalar_reduction(value);
    if (!reduction) return TASK_ELEMENTS;
    int last = axes->variables.rank - 1;
    int64_t terms = expr_bounds(g->arith, shape_count(g, reduction->extents)).high, positions = TASK_ELEMENTS;
    int64_t fewest = suits_lanes(g, value, axes->variables.at[last], axes->extents.at[last]) ? 64 : 1;
    while (positions > fewest && terms > 8 * TASK_ELEMENTS / positions) positions /= 2;
    return positions;
}

void schedule_map(Kernel *k, Axes axes, const Scalar *place, const Scalar *value) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Scalar *scalars[] = {place, value};
    prepare_nest(k, &axes, (Scalars){scalars, 2});
    place = scalars[0], value = scalars[1];
    if (!axes.variables.rank) {
        begin_tasks(k, expr_int(a, 1), scalar_work(g, value));
        return store(k, place, value);
    }
    if (schedule_across(k, &axes, place, value)) return;

    // A task takes the inner axes that fit it whole, and a stretch of the next one.
    int64_t room = task_positions(g, value, &axes);
    int cut = axes.variables.rank - 1;
    for (; cut > 0 && expr_bounds(a, axes.extents.at[cut]).high <= room; cut--) {
        int64_t extent = expr_bounds(a, axes.extents.at[cut]).high;
        room /= extent > 1 ? extent : 1;
    }
    Axes outer = some_axes(g, &axes, 0, cut), inner = some_axes(g, &axes, cut + 1, axes.variables.rank);
    const Expr *variable = axes.variables.at[cut], *extent = axes.extents.at[cut],
               *stretch = expr_int(a, room);
    const Expr *part = kernel_variable(k, "part");
    axes_append(g, &outer, part, expr_simplify(a, expr_ceil_div(a, extent, stretch)));

    const Expr *positions = expr_mul(a, expr_min(a, extent, stretch), shape_count(g, &inner.extents));
    let_axes(k, &outer,
             begin_tasks(k, shape_count(g, &outer.extents), expr_mul(a, positions, scalar_work(g, value))));
    const Expr *from = expr_mul(a, part, stretch), *to = expr_min(a, expr_add(a, from, stretch), extent);
    if (!inner.variables.rank) return store_along(k, variable, from, to, place, value);
    begin_loop(k, variable, from, to);
    store_each(k, inner, place, value);
}
