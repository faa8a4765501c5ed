// Scans, sorts, scatters and checks: work that has an order along some axes, and is parallel along the rest.
#include "ir/transform.h"
#include "target/cpu/schedules.h"

enum {
    SORT_WORK = 256,
    SERIAL_WORK = 16,
    FEW_LANES = 4,
    PREFETCHED_BYTES = 1024, // past its end, a run that is read at random brings in up to this much
    SCANNED_BYTES = 8192,    // threads that write narrower strips side by side are slower than one alone
    SIFTED_STEPS = 512,
    ROWS_TOGETHER = 4,
};

// Work that has an order along some axes is shared out by its lanes, in strips of their last axis.
typedef struct {
    Axes lanes;
    Range own;
    const Expr *width; // a bound on that range
} Strip;

static Split strips_of(Graph *g, const Axes *lanes, Type type, int64_t unit_bytes) {
    int last = lanes->variables.rank - 1;
    return split_into_strips(g, last < 0 ? expr_int(g->arith, 1) : lanes->extents.at[last], type, unit_bytes);
}

// Opens the tasks, each of which takes one strip through `steps` steps.
static Strip begin_strips(Kernel *k, Axes tasks, Axes lanes, Split strips, const Expr *steps) {
    Graph *g = k->g;
    Arith *a = g->arith;
    int last = lanes.variables.rank - 1;
    const Expr *strip = kernel_variable(k, "strip");
    axes_append(g, &tasks, strip, expr_mul(a, strips.count, expr_min(a, steps, expr_int(a, 1))));
    Shape part = lanes.extents;
    if (last >= 0) part.at[last] = expr_ceil_div(a, strips.size, expr_int(a, FEW_LANES));
    let_axes(k, &tasks,
             begin_tasks(k, axes_count(g, &tasks),
                         expr_scale(a, expr_mul(a, steps, shape_count(g, &part)), SERIAL_WORK)));
    return (Strip){lanes, let_part(k, "lane", &strips, strip), strips.size};
}

static void store_strip(Kernel *k, const Strip *strip, const Scalar *place, const Scalar *value) {
    store_within(k, &strip->lanes, strip->own, place, value);
}

// An element of new scratch for each of the strip's lanes.
static const Scalar *strip_scratch(Kernel *k, const Strip *strip, const char *name, Type type) {
    Graph *g = k->g;
    Axes own = strip->lanes;
    int last = own.variables.rank - 1;
    if (last >= 0) {
        own.variables.at[last] = expr_sub(g->arith, own.variables.at[last], strip->own.first);
        own.extents.at[last] = strip->width;
    }
    return element(k, kernel_scratch(k, name, type, axes_count(g, &own)),
                   flatten(g, &own.variables, &own.extents));
}

static const Scalar *finished_total(Graph *g, Value *scan, const Value *stored, const Scalar *total) {
    return stored == scan ? total : scalar_replace(g, stored->body, stored_element(g, scan), total);
}

// A scan along memory waits for its total at each step, so a task takes several rows through the steps
// together. Past the last row it repeats that row.
static void scan_rows(Kernel *k, Value *scan, Value *stored, const Axes *rows) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Expr *step = g->axes[scan->axis], *steps = scan->shape.at[scan->axis], *one = expr_int(a, 1);
    const Expr *count = axes_count(g, rows), *together = expr_int(a, ROWS_TOGETHER);
    const Scalar *result = kernel_result(k, stored);
    Buffer *scratch = kernel_scratch(k, "totals", scan->type, together);
    const Expr *task = begin_tasks(k, expr_mul(a, expr_ceil_div(a, count, together), expr_min(a, steps, one)),
                                   expr_scale(a, steps, 2L * SERIAL_WORK));
    const Scalar *totals[ROWS_TOGETHER], *firsts[ROWS_TOGETHER], *nexts[ROWS_TOGETHER];
    const Scalar *results[ROWS_TOGETHER], *finished[ROWS_TOGETHER];
    for (int at = 0; at < ROWS_TOGETHER; at++) {
        const Expr *row =
            expr_min(a, grid_offset(a, task, together, expr_int(a, at)), expr_offset(a, count, -1));
        row = let(k, formatted(k, "row%d", at), row, expr_int(a, 0), count);
        totals[at] = element(k, scratch, expr_int(a, at));
        firsts[at] = scalar_at_offset(g, scan->body, rows, row);
        nexts[at] = scalar_binary(g, scan->combine, totals[at], firsts[at]);
        results[at] = scalar_at_offset(g, result, rows, row);
        finished[at] = scalar_at_offset(g, finished_total(g, scan, stored, totals[at]), rows, row);
    }
    for (int later = 0; later <= 1; later++) {
        begin_loop(k, step, expr_int(a, later), later ? steps : one);
        store_all(k, ROWS_TOGETHER, totals, later ? nexts : firsts);
        store_all(k, ROWS_TOGETHER, results, finished);
        end(k);
    }
}

void schedule_scan(Kernel *k, Value *scan, Value *stored) {
    Graph *g = k->g;
    Arith *a = g->arith;
    Axes before = {0}, after = {0};
    for (int axis = 0; axis < scan->shape.rank; axis++)
        if (axis != scan->axis && !expr_is(scan->shape.at[axis], 1))
            axes_append(g, axis < scan->axis ? &before : &after, g->axes[axis], scan->shape.at[axis]);
    if (before.variables.rank && !after.variables.rank && type_is_float(scan->type))
        return scan_rows(k, scan, stored, &before);
    const Expr *step = g->axes[scan->axis], *steps = scan->shape.at[scan->axis];
    const Scalar *result = kernel_result(k, stored);
    Strip strip = begin_strips(k, before, after, strips_of(g, &after, stored->type, SCANNED_BYTES), steps);
    const Scalar *total = strip_scratch(k, &strip, "totals", scan->type);
    const Scalar *finished = finished_total(g, scan, stored, total);

    Shape first = {1, {expr_int(a, 0)}};
    store_strip(k, &strip, total, scalar_substitute(g, scan->body, &step, &first));
    store_strip(k, &strip, scalar_substitute(g, result, &step, &first),
                scalar_substitute(g, finished, &step, &first));
    begin_loop(k, step, expr_int(a, 1), steps);
    store_strip(k, &strip, total, scalar_binary(g, scan->combine, total, scan->body));
    store_strip(k, &strip, result, finished);
}

void schedule_sort(Kernel *k, Value *sort) {
    Graph *g = k->g;
    Arith *a = g->arith;
    int last = sort->domain.rank - 1;
    const Expr *length = sort->domain.at[last], *zero = expr_int(a, 0);
    Axes rows = {axes_of(g, last), sort->domain};
    rows.extents.rank = last;
    const Scalar *result = scalar_substitute(g, kernel_result(k, sort), &g->axes[last], &(Shape){1, {zero}});
    Buffer *keys = kernel_scratch(k, "keys", TYPE_U64, length);
    Buffer *spare = kernel_scratch(k, "spare", TYPE_U64, expr_scale(a, length, 3));
    let_axes(k, &rows, begin_tasks(k, axes_count(g, &rows), expr_scale(a, length, SORT_WORK)));

    store_sort_key(k, element(k, keys, begin_loop(k, g->axes[last], zero, length)), sort);
    end(k);
    call(k, NULL, "sort_positions", address_argument(k, keys, zero), number_argument(k, length),
         number_argument(k, sort->shape.at[last]), address_argument(k, spare, zero),
         (Argument){result, true});
}

// Whether updates that differ along this axis never meet, as it is one of the indices of the position.
static bool separates_updates(const Value *scatter, const Expr *axis) {
    for (int at = 1; at < scatter->extra.count; at++)
        if (scatter->extra.items[at]->index == axis) return true;
    return false;
}

// The axis of the base along which data choose a place for all the lanes at once; or -1.
static int chosen_axis(const Value *scatter, const Axes *lanes) {
    for (int axis = 0; lanes->variables.rank && axis < scatter->shape.rank; axis++) {
        const Scalar *index = scatter->extra.items[1 + axis];
        if (index->count && !mentions_any(index, lanes)) return axis;
    }
    return -1;
}

// Opens a loop over the steps at which `wanted` holds. They are first sifted out without a branch, which
// could not be predicted, and would keep the processor from fetching for several steps at once.
static void begin_wanted_steps(Kernel *k, const Axes *ordered, const Scalar *wanted) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Expr *zero = expr_int(a, 0), *size = expr_int(a, SIFTED_STEPS), *steps = axes_count(g, ordered);
    Buffer *kept = kernel_scratch(k, "kept", TYPE_I64, size);
    const Scalar *count = element(k, kernel_scratch(k, "count", TYPE_I64, expr_int(a, 1)), zero);
    const Expr *first =
        expr_mul(a, begin_loop(k, kernel_variable(k, "stretch"), zero, expr_ceil_div(a, steps, size)), size);
    store(k, count, scalar_index(g, zero));
    const Expr *step =
        begin_loop(k, kernel_variable(k, "step"), first, expr_min(a, expr_add(a, first, size), steps));
    let_axes(k, ordered, step);
    store(k, element(k, kept, let_loaded(k, "next", count, size)), scalar_index(g, step));
    store(k, count, scalar_binary(g, FN_ADD, count, scalar_cast(g, TYPE_I64, wanted)));
    end(k);
    const Expr *at = begin_loop(k, kernel_variable(k, "at"), zero,
                                let_loaded(k, "wanted", count, expr_offset(a, size, 1)));
    let_axes(k, ordered, let_loaded(k, "step", element(k, kept, at), steps));
}

// Threads that took strips of short rows would fetch each other's lines. So each owns some rows of the base,
// and takes the updates that go there.
static Strip begin_own_updates(Kernel *k, const Value *scatter, int axis, Axes tasks, const Axes *ordered,
                               Axes lanes) {
    Graph *g = k->g;
    Arith *a = g->arith;
    Split strips = strips_of(g, &lanes, scatter->type, PREFETCHED_BYTES);
    const Expr *others = expr_mul(a, axes_count(g, &tasks), strips.count);
    const Expr *owner = kernel_variable(k, "owner"),
               *owners = expr_ceil_div(a, thread_count(g), expr_max(a, others, expr_int(a, 1)));
    axes_append(g, &tasks, owner, owners);
    Strip strip = begin_strips(k, tasks, lanes, strips, expr_ceil_div(a, axes_count(g, ordered), owners));

    const Expr *share = let(k, "share", expr_ceil_div(a, scatter->shape.at[axis], owners), expr_int(a, 0),
                            expr_int(a, MAX_SIZE + 1));
    const Scalar *offset =
        scalar_binary(g, FN_SUB, scatter->extra.items[1 + axis], scalar_index(g, expr_mul(a, owner, share)));
    const Scalar *owned = scalar_binary(g, FN_LT, scalar_cast(g, TYPE_U64, offset),
                                        scalar_cast(g, TYPE_U64, scalar_index(g, share)));
    begin_wanted_steps(k, ordered,
                       scalar_select(g, scatter->extra.items[0], owned, scalar_of(g, TYPE_BOOL, 0)));
    return strip;
}

static Strip begin_all_updates(Kernel *k, const Value *scatter, Axes tasks, const Axes *ordered, Axes lanes) {
    Graph *g = k->g;
    Strip strip =
        begin_strips(k, tasks, lanes, strips_of(g, &lanes, scatter->type, LINE_PAIR), axes_count(g, ordered));
    begin_loops(k, ordered);
    return strip;
}

void schedule_scatter(Kernel *k, Value *scatter) {
    Graph *g = k->g;
    const Scalar *active = scatter->extra.items[0];
    Axes axes = domain_axes(g, scatter), parallel = {0}, ordered = {0}, lanes = {0};
    for (int axis = 0; axis < axes.variables.rank; axis++) {
        const Expr *variable = axes.variables.at[axis];
        Axes *role = &ordered;
        if (separates_updates(scatter, variable) && axis < axes.variables.rank - 1) role = &parallel;
        if (separates_updates(scatter, variable) && ordered.variables.rank &&
            !scalar_mentions(active, variable))
            role = &lanes;
        axes_append(g, role, variable, axes.extents.at[axis]);
    }
    kernel_result(k, scatter);
    int chosen = chosen_axis(scatter, &lanes);
    Strip strip = chosen < 0 ? begin_all_updates(k, scatter, parallel, &ordered, lanes)
                             : begin_own_updates(k, scatter, chosen, parallel, &ordered, lanes);
    if (!scalar_is(active, 1)) begin_if(k, active);
    store_strip(k, &strip, scatter_place(g, scatter), scatter_update(g, scatter));
}

void schedule_check(Kernel *k, Value *check, Value *report) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Expr *zero = expr_int(a, 0), *one = expr_int(a, 1);
    kernel_result(k, report);
    Buffer *out = kernel_parameter(k, report);
    begin_tasks(k, one, one);
    store(k, element(k, out, zero), scalar_index(g, zero));
    Axes axes = domain_axes(g, check);
    begin_loops(k, &axes);
    begin_if(k, scalar_unary(g, FN_NOT, check->body));
    store(k, element(k, out, zero), scalar_index(g, one));
    for (int at = 0; at < check->extra.count; at++)
        store(k, element(k, out, expr_int(a, at + 1)), check->extra.items[at]);
    emit_return(k);
}
