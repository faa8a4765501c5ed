// Scans, sorts, scatters and checks: work that has an order along some axes, and is parallel along the rest.
#include "ir/transform.h"
#include "loops/strides.h"
#include "target/cpu/schedules.h"

enum { SORT_WORK = 256, SERIAL_WORK = 16, FEW_LANES = 4 };

// Work that has an order along some axes is shared out by its lanes, in strips of their last axis.
typedef struct {
    Axes lanes;
    Range own;
    const Expr *width; // a bound on that range
} Strip;

// Opens the tasks, each of which takes one strip through `steps` steps.
static Strip begin_strips(Kernel *k, Axes tasks, Axes lanes, Type type, const Expr *steps) {
    Graph *g = k->g;
    Arith *a = g->arith;
    int last = lanes.variables.rank - 1;
    const Expr *one = expr_int(a, 1), *extent = last < 0 ? one : lanes.extents.at[last];
    Split strips = split_into_strips(g, extent, type);
    const Expr *strip = kernel_variable(k, "strip");
    axes_append(g, &tasks, strip, expr_mul(a, strips.count, expr_min(a, steps, one)));
    Shape part = lanes.extents;
    if (last >= 0) part.at[last] = expr_ceil_div(a, strips.size, expr_int(a, FEW_LANES));
    let_axes(k, &tasks,
             begin_tasks(k, shape_count(g, &tasks.extents),
                         expr_scale(a, expr_mul(a, steps, shape_count(g, &part)), SERIAL_WORK)));
    return (Strip){lanes, let_part(k, "lane", &strips, strip), strips.size};
}

static void store_strip(Kernel *k, const Strip *strip, const Scalar *place, const Scalar *value) {
    const Shape *variables = &strip->lanes.variables;
    int last = variables->rank - 1;
    if (last < 0) return store(k, place, value);
    for (int axis = 0; axis < last; axis++)
        begin_loop(k, variables->at[axis], expr_int(k->g->arith, 0), strip->lanes.extents.at[axis]);
    store_along(k, variables->at[last], strip->own.first, strip->own.end, place, value);
    for (int axis = 0; axis < last; axis++) end(k);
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
    return element(k, kernel_scratch(k, name, type, shape_count(g, &own.extents)),
                   flatten(g, &own.variables, &own.extents));
}

void schedule_scan(Kernel *k, Value *scan, Value *stored) {
    Graph *g = k->g;
    Arith *a = g->arith;
    Axes before = {0}, after = {0};
    for (int axis = 0; axis < scan->shape.rank; axis++)
        if (axis != scan->axis && !expr_is(scan->shape.at[axis], 1))
            axes_append(g, axis < scan->axis ? &before : &after, g->axes[axis], scan->shape.at[axis]);
    const Expr *step = g->axes[scan->axis], *steps = scan->shape.at[scan->axis];
    const Scalar *result = kernel_result(k, stored);
    Strip strip = begin_strips(k, before, after, stored->type, steps);
    const Scalar *total = strip_scratch(k, &strip, "totals", scan->type);
    const Scalar *finished =
        stored == scan ? total : scalar_replace(g, stored->body, stored_element(g, scan), total);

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
    let_axes(k, &rows, begin_tasks(k, shape_count(g, &rows.extents), expr_scale(a, length, SORT_WORK)));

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

void schedule_scatter(Kernel *k, Value *scatter) {
    Graph *g = k->g;
    Arith *a = g->arith;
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
    Strip strip = begin_strips(k, parallel, lanes, scatter->type, shape_count(g, &ordered.extents));
    for (int axis = 0; axis < ordered.variables.rank; axis++)
        begin_loop(k, ordered.variables.at[axis], expr_int(a, 0), ordered.extents.at[axis]);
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
    for (int axis = 0; axis < axes.variables.rank; axis++)
        begin_loop(k, axes.variables.at[axis], zero, axes.extents.at[axis]);
    begin_if(k, scalar_unary(g, FN_NOT, check->body));
    store(k, element(k, out, zero), scalar_index(g, one));
    for (int at = 0; at < check->extra.count; at++)
        store(k, element(k, out, expr_int(a, at + 1)), check->extra.items[at]);
    emit_return(k);
}
