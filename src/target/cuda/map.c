// Elementwise work, reductions, groups of rows and checks.
#include "ir/transform.h"
#include "loops/strides.h"
#include "target/cuda/schedules.h"

enum {
    LIGHT_WORK = 16,
    MANY_ELEMENTS = 1 << 16,
    MAX_SHARED_BYTES = 40 << 10,
    MOST_CHECK_BLOCKS = 512,
    CHECKS_PER_BLOCK = CHECKS_AT_ONCE * BLOCK_THREADS
};

Kernel *device_kernel(Graph *g, const char *name, const Expr *condition) {
    Kernel *k = kernel_new(g, name);
    k->threads = BLOCK_THREADS;
    k->condition = condition;
    k->family = "plain";
    return k;
}

void begin_blocks(Kernel *k, const Axes *axes) {
    let_axes(k, axes, begin_tasks(k, axes_count(k->g, axes), expr_int(k->g->arith, 1)));
}

void begin_threads(Kernel *k, const Axes *axes) {
    Arith *a = k->g->arith;
    const Expr *count = axes_count(k->g, axes), *threads = expr_int(a, k->threads);
    const Expr *first = expr_mul(a, begin_tasks(k, expr_ceil_div(a, count, threads), threads), threads);
    let_axes(k, axes,
             begin_vector_loop(k, kernel_variable(k, "position"), first,
                               expr_min(a, expr_add(a, first, threads), count)));
}

// Gives a block no more threads than so many elements keep busy, which for a short row saves its barriers.
static void fit_block(Kernel *k, const Expr *elements) {
    Arith *a = k->g->arith;
    const Expr *threads = expr_int(a, BLOCK_THREADS);
    for (int64_t fewer = BLOCK_THREADS / 2; fewer >= WARP; fewer /= 2)
        threads = expr_select(a, expr_le(a, elements, expr_int(a, fewer * ELEMENTS_AT_ONCE)),
                              expr_int(a, fewer), threads);
    threads = expr_simplify(a, threads);
    if (expr_is_constant(threads))
        k->threads = (int)threads->constant;
    else
        k->used_threads = threads;
}

// Neighbouring threads should read neighbouring elements, whether those belong to one sum or to several.
static bool reduces_together(Graph *g, const Scalar *value, const Axes *axes) {
    const Scalar *reduction = scalar_reduction(value);
    if (!reduction) return false;
    int last = reduction->extents->rank - 1, rank = axes->variables.rank;
    if (expr_bounds(g->arith, reduction->extents->at[last]).high < WARP) return false;
    const Scalar *term = reduction->args[0];
    return !rank || contiguous_loads(g, term, bound_axes(g, reduction)[last]) >
                        contiguous_loads(g, term, axes->variables.at[rank - 1]);
}

static bool waits_for_memory(Graph *g, const Scalar *value, const Axes *axes) {
    return !value->reduces && scalar_work(g, value)->constant <= LIGHT_WORK &&
           expr_bounds(g->arith, axes_count(g, axes)).high >= MANY_ELEMENTS;
}

static void store_several(Kernel *k, const Axes *axes, const Scalar *place, const Scalar *value) {
    Arith *a = k->g->arith;
    const Expr *count = axes_count(k->g, axes), *position = kernel_variable(k, "position");
    const Expr *share = expr_int(a, (int64_t)ELEMENTS_AT_ONCE * BLOCK_THREADS);
    const Expr *first = expr_mul(a, begin_tasks(k, expr_ceil_div(a, count, share), share), share);
    begin_function(k, "element", one_axis_of(position, count), NULL);
    let_axes(k, axes, position);
    Argument compute = end_function(k, value);
    Buffer *result = begin_function(k, "put", one_axis_of(position, count), &place->type);
    let_axes(k, axes, position);
    store(k, place, element(k, result, expr_int(a, 0)));
    Argument put = end_function(k, NULL);
    call(k, NULL, "map_elements", number_argument(k, first), number_argument(k, count), compute, put);
}

Kernel *add_map(Plan *plan, const char *name, Axes axes, Value *tensor, const Scalar *value) {
    Graph *g = plan->g;
    Kernel *k = device_kernel(g, name, NULL);
    const Scalar *scalars[] = {kernel_result(k, tensor), value};
    prepare_nest(k, &axes, (Scalars){scalars, 2});
    if (waits_for_memory(g, scalars[1], &axes)) {
        store_several(k, &axes, scalars[0], scalars[1]);
    } else if (reduces_together(g, scalars[1], &axes)) {
        const Shape *extents = scalar_reduction(scalars[1])->extents;
        fit_block(k, extents->at[extents->rank - 1]);
        begin_blocks(k, &axes);
        store(k, scalars[0], scalars[1]);
    } else {
        begin_threads(k, &axes);
        store(k, scalars[0], scalars[1]);
    }
    plan_add(plan, k);
    return k;
}

static void store_stage(Kernel *k, Axes axes, const Scalar *place, const Scalar *value) {
    const Scalar *scalars[] = {place, value};
    prepare_nest(k, &axes, (Scalars){scalars, 2});
    bool spread = axes.variables.rank;
    if (spread)
        let_axes(k, &axes,
                 begin_vector_loop(k, kernel_variable(k, "position"), expr_int(k->g->arith, 0),
                                   axes_count(k->g, &axes)));
    store(k, scalars[0], scalars[1]);
    if (spread) end(k);
    emit_call(k, NULL, "barrier", 0, NULL);
}

// Intermediate rows go to shared memory if they are known to fit, and otherwise stay ordinary tensors.
void add_rows(Plan *plan, const char *name, const Group *group) {
    Graph *g = plan->g;
    Kernel *k = device_kernel(g, name, NULL);
    int64_t room = MAX_SHARED_BYTES;
    const Expr *longest = expr_int(g->arith, 0);
    k->family = NULL;
    each (entry, group->stages) {
        Value *stage = *entry;
        Shape row = {0};
        for (int axis = group->shared_axes; axis < stage->shape.rank; axis++)
            shape_append(g, &row, stage->shape.at[axis]);
        int64_t count = shape_static_count(&row);
        if (map_get(&group->local, stage) && count > 0 && count <= room / TYPES[stage->type].bytes) {
            kernel_keep_local(k, stage, group->shared_axes);
            room -= count * TYPES[stage->type].bytes;
        }
        const Scalar *reduction = scalar_reduction(stage->body);
        longest = expr_max(g->arith, longest, shape_count(g, reduction ? reduction->extents : &row));
    }
    fit_block(k, longest);
    schedule_rows(k, group, store_stage);
    plan_add(plan, k);
}

// Each block finds the first failure in its stretch of the domain, and has a record of the report for it.
void add_check(Plan *plan, Value *check, Value *report) {
    Graph *g = plan->g;
    Arith *a = g->arith;
    Kernel *k = device_kernel(g, "check", NULL);
    Axes axes = domain_axes(g, check);
    kernel_result(k, report);
    Buffer *records = kernel_parameter(k, report);
    const Expr *count = axes_count(g, &axes), *one = expr_int(a, 1);
    const Expr *blocks =
        expr_min(a, expr_ceil_div(a, count, expr_int(a, CHECKS_PER_BLOCK)), expr_int(a, MOST_CHECK_BLOCKS));
    const Expr *block = begin_tasks(k, blocks, one),
               *length = expr_ceil_div(a, count, expr_max(a, blocks, one));

    const Expr *first = expr_mul(a, block, length), *position = kernel_variable(k, "position");
    begin_function(k, "passes", one_axis_of(position, count), NULL);
    let_axes(k, &axes, position);
    Argument passes = end_function(k, check->body);

    const Expr *record = expr_scale(a, block, 1 + check->extra.count);
    begin_function(k, "report", one_axis_of(position, count), NULL);
    let_axes(k, &axes, position);
    store(k, element(k, records, record), scalar_index(g, one));
    for (int at = 0; at < check->extra.count; at++)
        store(k, element(k, records, expr_offset(a, record, at + 1)), check->extra.items[at]);
    Argument write_report = end_function(k, NULL);
    call(k, NULL, "find_failure", number_argument(k, first),
         number_argument(k, expr_min(a, expr_add(a, first, length), count)), passes, write_report);
    plan_add(plan, k);
}
