// Scans. Along the last axis a block takes each part of a row, and starts from the total of the parts before.
#include "ir/transform.h"
#include "target/cuda/schedules.h"

enum { PART_LENGTH = 1 << 13, SHORT_ROW = 32 };

Argument combining_function(Kernel *k, Function combine, Type type) {
    Arith *a = k->g->arith;
    Buffer *pair = begin_function(k, "combine", (Axes){0}, &type);
    return end_function(
        k, scalar_binary(k->g, combine, element(k, pair, expr_int(a, 0)), element(k, pair, expr_int(a, 1))));
}

static const Scalar *at_step(Graph *g, const Scalar *x, const Value *scan, const Expr *step) {
    return scalar_substitute(g, x, &g->axes[scan->axis], &(Shape){1, {step}});
}

static void scan_by_threads(Plan *plan, Value *scan, const Axes *rows) {
    Graph *g = plan->g;
    Arith *a = g->arith;
    Kernel *k = device_kernel(g, "scan", NULL);
    const Scalar *result = kernel_result(k, scan);
    begin_threads(k, rows);
    const Expr *step = begin_loop(k, g->axes[scan->axis], expr_int(a, 0), scan->shape.at[scan->axis]);
    const Scalar *next =
        scalar_binary(g, scan->combine, at_step(g, result, scan, expr_offset(a, step, -1)), scan->body);
    store(k, result,
          scalar_select(g, scalar_condition(g, expr_lt(a, expr_int(a, 0), step)), next, scan->body));
    plan_add(plan, k);
}

// The running totals of all the whole parts that another follows.
static Value *part_totals(Graph *g, const Value *scan, const Expr *parts) {
    Arith *a = g->arith;
    Shape shape = scan->shape;
    shape.at[scan->axis] = expr_max(a, expr_offset(a, parts, -1), expr_int(a, 0));
    const Expr *length = expr_int(a, PART_LENGTH),
               *step = grid_offset(a, g->axes[scan->axis], length, g->reduction_axes[0]);
    Value *totals = graph_compute(
        g, shape, scalar_reduce(g, scan->combine, (Shape){1, {length}}, at_step(g, scan->body, scan, step)));
    Value running = {OP_SCAN,
                     scan->type,
                     shape,
                     .body = load(g, totals, axes_of(g, shape.rank)),
                     .combine = scan->combine,
                     .axis = scan->axis,
                     .stored = true};
    return graph_build(g, running);
}

void add_scan(Plan *plan, Value *scan) {
    Graph *g = plan->g;
    Arith *a = g->arith;
    Axes all = domain_axes(g, scan), rows = {0};
    const Expr *step = g->axes[scan->axis], *length = scan->shape.at[scan->axis];
    for (int axis = 0; axis < all.variables.rank; axis++)
        if (all.variables.at[axis] != step)
            axes_append(g, &rows, all.variables.at[axis], all.extents.at[axis]);
    int64_t longest = expr_bounds(a, length).high;
    // A type that only stores is rounded at each step, so its order is kept.
    if (longest <= SHORT_ROW || all.variables.at[all.variables.rank - 1] != step ||
        type_only_stores(scan->type))
        return scan_by_threads(plan, scan, &rows);

    // The scan of totals is marked `stored`, and is not cut again.
    bool whole = scan->stored || longest <= PART_LENGTH;
    const Expr *one = expr_int(a, 1), *size = whole ? length : expr_int(a, PART_LENGTH);
    const Expr *parts = whole ? expr_min(a, length, one) : expr_ceil_div(a, length, size);
    Kernel *k = device_kernel(g, "scan", NULL);
    const Expr *part = kernel_variable(k, "part"), *first = expr_mul(a, part, size);
    const Scalar *identity = scalar_constant(g, scan->type, function_identity(scan->combine, scan->type)),
                 *carry = identity;
    if (!whole) {
        const Scalar *before = load(g, part_totals(g, scan, parts), axes_of(g, scan->shape.rank));
        carry = scalar_select(g, scalar_condition(g, expr_le(a, one, part)),
                              at_step(g, before, scan, expr_sub(a, part, one)), identity);
    }
    const Scalar *result = kernel_result(k, scan);
    axes_append(g, &rows, part, parts);
    begin_blocks(k, &rows);
    begin_function(k, "item", one_axis_of(step, length), NULL);
    Argument item = end_function(k, scan->body), combine = combining_function(k, scan->combine, scan->type);
    store(k, result,
          element(k, begin_function(k, "put", one_axis_of(step, length), &scan->type), expr_int(a, 0)));
    Argument put = end_function(k, NULL);
    call(k, NULL, formatted(g, "scan_range<%s>", TYPES[scan->type].c_name), number_argument(k, first),
         number_argument(k, expr_min(a, expr_add(a, first, size), length)), (Argument){carry},
         (Argument){identity}, item, combine, put);
    plan_add(plan, k);
}
