// Loop nests for elementwise work and reductions.
#include "ir/transform.h"
#include "loops/strides.h"
#include "target/cpu/lanes.h"
#include "target/cpu/schedules.h"

enum {
    TASK_ELEMENTS = 4096, // about how many a task stores: enough to repay finding its position
    FEWEST_LANES = 4,
};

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
    if (is_contiguous(k->g, stored->places.items[0], variable) &&
        suits_lanes(k->g, stored->values.items[0], variable, expr_sub(k->g->arith, to, from)))
        k->open->kind = STATEMENT_VECTOR_LOOP;
    end(k);
}

static Axes some_axes(Graph *g, const Axes *axes, int from, int to) {
    Axes some = {0};
    for (int axis = from; axis < to; axis++)
        axes_append(g, &some, axes->variables.at[axis], axes->extents.at[axis]);
    return some;
}

void begin_loops(Kernel *k, const Axes *axes) {
    for (int axis = 0; axis < axes->variables.rank; axis++)
        begin_loop(k, axes->variables.at[axis], expr_int(k->g->arith, 0), axes->extents.at[axis]);
}

void store_within(Kernel *k, const Axes *axes, Range stretch, const Scalar *place, const Scalar *value) {
    int last = axes->variables.rank - 1;
    if (last < 0) return store(k, place, value);
    Axes outer = some_axes(k->g, axes, 0, last);
    begin_loops(k, &outer);
    store_along(k, axes->variables.at[last], stretch.first, stretch.end, place, value);
    for (int axis = 0; axis < last; axis++) end(k);
}

void store_each(Kernel *k, Axes axes, const Scalar *place, const Scalar *value) {
    const Scalar *scalars[] = {place, value};
    prepare_nest(k, &axes, (Scalars){scalars, 2});
    int last = axes.variables.rank - 1;
    Range whole = {expr_int(k->g->arith, 0), last < 0 ? NULL : axes.extents.at[last]};
    store_within(k, &axes, whole, scalars[0], scalars[1]);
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

    const Expr *positions = expr_mul(a, expr_min(a, extent, stretch), axes_count(g, &inner));
    let_axes(k, &outer, begin_tasks(k, axes_count(g, &outer), expr_mul(a, positions, scalar_work(g, value))));
    const Expr *from = expr_mul(a, part, stretch), *to = expr_min(a, expr_add(a, from, stretch), extent);
    if (!inner.variables.rank) return store_along(k, variable, from, to, place, value);
    begin_loop(k, variable, from, to);
    store_each(k, inner, place, value);
}
