// Scatter, in parallel over the updates and with the same bits on every run.
//
// Where updates cannot meet they are plain stores. Otherwise the scatter is turned around, and each element
// of the result gathers its own: the last one, found by an atomic minimum, or all of them, found by a stable
// sort.
#include "ir/transform.h"
#include "target/cuda/schedules.h"

// A slice is the elements that one update writes. Its axes are those of the result that the position takes
// straight from the domain; the other axes of the result number the targets.
typedef struct {
    Plan *plan;
    Graph *g;
    Value *scatter;
    Axes updates;
    Axes slice, targets;        // in the result's axes. A slice may be narrower than the result
    Shape slice_in_domain;      // the domain's axis for each of the slice's
    const Expr *count, *places; // of updates and of targets
    const Scalar *target;       // of an update, as an offset; `places` if it is inactive
} Scatter;

// The result's axis that is indexed by `variable` and nothing else is, or -1.
static int slice_axis(const Value *scatter, const Expr *variable) {
    int found = -1;
    for (int at = 0; at < scatter->extra.count; at++) {
        if (!scalar_mentions(scatter->extra.items[at], variable)) continue;
        if (found >= 0 || scatter->extra.items[at]->index != variable) return -1;
        found = at - 1;
    }
    return found;
}

static Scatter analyze(Plan *plan, Value *scatter) {
    Graph *g = plan->g;
    Scatter s = {plan, g, scatter, .target = scalar_of(g, TYPE_I64, 0)};
    Axes domain = domain_axes(g, scatter);
    for (int k = 0; k < domain.variables.rank; k++) {
        int axis = slice_axis(scatter, domain.variables.at[k]);
        axes_append(g, axis < 0 ? &s.updates : &s.slice, axis < 0 ? domain.variables.at[k] : g->axes[axis],
                    domain.extents.at[k]);
        if (axis >= 0) shape_append(g, &s.slice_in_domain, domain.variables.at[k]);
    }
    for (int axis = 0; axis < scatter->shape.rank; axis++) {
        if (axes_contain(&s.slice, g->axes[axis])) continue;
        axes_append(g, &s.targets, g->axes[axis], scatter->shape.at[axis]);
        s.target = scalar_binary(g, FN_ADD,
                                 scalar_binary(g, FN_MUL, s.target, scalar_index(g, scatter->shape.at[axis])),
                                 scatter->extra.items[axis + 1]);
    }
    // The position may rely on the slice not being empty.
    const Expr *any =
        expr_simplify(g->arith, expr_min(g->arith, shape_count(g, &s.slice.extents), expr_int(g->arith, 1)));
    if (s.updates.extents.rank) s.updates.extents.at[0] = expr_mul(g->arith, s.updates.extents.at[0], any);
    s.count = shape_count(g, &s.updates.extents);
    s.places = shape_count(g, &s.targets.extents);
    s.target = scalar_select(g, scatter->extra.items[0], s.target, scalar_index(g, s.places));
    return s;
}

// The element of update number `update` for the slice's position, which is in the result's axes.
static const Scalar *update_at(const Scatter *s, const Expr *update) {
    Graph *g = s->g;
    Axes replaced = {s->slice_in_domain, s->slice.variables};
    replaced =
        axes_join(g, replaced, &(Axes){s->updates.variables, unflatten(g, update, &s->updates.extents)});
    return scalar_substitute(g, s->scatter->body, replaced.variables.at, &replaced.extents);
}

static const Scalar *base_element(const Scatter *s) {
    return load(s->g, s->scatter->base, loop_position(s->g, &s->scatter->shape));
}

static void store_directly(const Scatter *s) {
    Graph *g = s->g;
    Value *scatter = s->scatter;
    add_map(s->plan, "copy", shape_axes(g, &scatter->shape), scatter, base_element(s));
    Kernel *k = device_kernel(g, "scatter", NULL);
    Axes domain = domain_axes(g, scatter);
    kernel_result(k, scatter);
    begin_threads(k, &domain);
    begin_if(k, scatter->extra.items[0]);
    store(k, scatter_place(g, scatter), scatter_update(g, scatter));
    plan_add(s->plan, k);
}

// Opens a kernel with a thread for each element of the result. Those that no slice covers keep the base's.
static Kernel *begin_gather(const Scatter *s, const Scalar **result) {
    Graph *g = s->g;
    Arith *a = g->arith;
    Kernel *k = device_kernel(g, "scatter", NULL);
    *result = kernel_result(k, s->scatter);
    begin_threads(k, &(Axes){axes_of(g, s->scatter->shape.rank), s->scatter->shape});
    store(k, *result, base_element(s));
    const Expr *covered = expr_int(a, 1);
    for (int axis = 0; axis < s->slice.variables.rank; axis++)
        covered = expr_and(a, covered, expr_lt(a, s->slice.variables.at[axis], s->slice.extents.at[axis]));
    begin_if(k, scalar_condition(g, covered));
    return k;
}

static const Scalar *entry(Graph *g, Value *vector, const Expr *at) {
    return load(g, vector, (Shape){1, {at}});
}
static const Expr *own_target(const Scatter *s) {
    return flatten(s->g, &s->targets.variables, &s->targets.extents);
}

static void keep_last(const Scatter *s) {
    Graph *g = s->g;
    Arith *a = g->arith;
    // For each target, how many updates come after its last one. Inactive updates go to one more.
    Shape shape = {1, {expr_offset(a, s->places, 1)}};
    Value *after = plain_tensor(g, TYPE_I64, shape);
    add_map(s->plan, "scatter_clear", (Axes){axes_of(g, 1), shape}, after, scalar_index(g, s->count));

    Kernel *k = device_kernel(g, "scatter_claim", NULL);
    const Expr *last = expr_offset(a, s->count, -1);
    kernel_result(k, after);
    begin_threads(k, &s->updates);
    begin_if(k, s->scatter->extra.items[0]);
    call(k, NULL, "lower_to",
         (Argument){entry(g, after, let_loaded(k, "target", s->target, shape.at[0])), true},
         number_argument(k, expr_sub(a, last, flatten(g, &s->updates.variables, &s->updates.extents))));
    plan_add(s->plan, k);

    const Scalar *result;
    k = begin_gather(s, &result);
    const Expr *later = let_loaded(k, "later", entry(g, after, own_target(s)), expr_offset(a, s->count, 1));
    begin_if(k, scalar_condition(g, expr_lt(a, later, s->count)));
    store(k, result, update_at(s, expr_sub(a, last, later)));
    plan_add(s->plan, k);
}

static const Scalar *sorted_at(Graph *g, Value *row, const Expr *at) {
    return load(g, row, (Shape){2, {expr_int(g->arith, 0), at}});
}

// For each target, and one more, where its updates start in the sorted order.
static Value *find_starts(const Scatter *s, Sorted sorted) {
    Graph *g = s->g;
    Value *starts = map_get(&s->plan->derived, sorted.keys);
    if (starts && starts->shape.at[0] == expr_offset(g->arith, s->places, 1)) return starts;
    starts = plain_tensor(g, TYPE_I64, (Shape){1, {expr_offset(g->arith, s->places, 1)}});
    map_put(g->job, &s->plan->derived, sorted.keys, starts);
    Kernel *k = device_kernel(g, "scatter_starts", NULL);
    const Scalar *result = kernel_result(k, starts);
    begin_threads(k, &(Axes){axes_of(g, 1), starts->shape});
    call(k, result, "count_below", (Argument){sorted_at(g, sorted.keys, expr_int(g->arith, 0)), true},
         number_argument(k, s->count), number_argument(k, g->axes[0]));
    plan_add(s->plan, k);
    return starts;
}

// The function for the sorted updates, or for the totals of `runs` of them, at the slice's position.
static Argument item_function(Kernel *k, const Scatter *s, const char *name, Sorted sorted, Value *runs) {
    Graph *g = s->g;
    const Expr *at = kernel_variable(k, "at");
    begin_function(k, name, one_axis_of(at, runs ? runs->shape.at[0] : s->count), NULL);
    if (runs)
        return end_function(
            k, load(g, runs, (Shape){2, {at, flatten(g, &s->slice.variables, &s->slice.extents)}}));
    return end_function(k,
                        update_at(s, let_loaded(k, "update", sorted_at(g, sorted.positions, at), s->count)));
}

// The total of each aligned run of `length` updates that all have one target, from those of `shorter` runs.
static Value *total_runs(const Scatter *s, Sorted sorted, Value *shorter, int64_t length) {
    Graph *g = s->g;
    Arith *a = g->arith;
    Type type = s->scatter->type;
    Value *runs = plain_tensor(
        g, type, (Shape){2, {expr_div(a, s->count, expr_int(a, length)), shape_count(g, &s->slice.extents)}});
    Kernel *k = device_kernel(g, "scatter_runs", NULL);
    const Expr *run = kernel_variable(k, "run"), *first = expr_scale(a, run, length),
               *first_item = expr_scale(a, run, SEGMENT_FAN);
    kernel_result(k, runs);
    Axes axes = axes_join(g, one_axis_of(run, runs->shape.at[0]), &s->slice);
    begin_threads(k, &axes);
    const Scalar *target = sorted_at(g, sorted.keys, first),
                 *is_active =
                     scalar_binary(g, FN_LT, target, scalar_cast(g, TYPE_U64, scalar_index(g, s->places)));
    begin_if(k, scalar_binary(g, FN_AND, is_active,
                              scalar_binary(g, FN_EQ, target,
                                            sorted_at(g, sorted.keys, expr_offset(a, first, length - 1)))));
    Argument item = item_function(k, s, "item", sorted, shorter),
             combine = combining_function(k, s->scatter->combine, type);
    call(k, load(g, runs, (Shape){2, {run, flatten(g, &s->slice.variables, &s->slice.extents)}}),
         formatted(g, "fold_range<%s>", TYPES[type].c_name),
         (Argument){scalar_constant(g, type, function_identity(s->scatter->combine, type))},
         number_argument(k, first_item), number_argument(k, expr_offset(a, first_item, SEGMENT_FAN)), item,
         combine);
    plan_add(s->plan, k);
    return runs;
}

static void combine_all(const Scatter *s) {
    Graph *g = s->g;
    Arith *a = g->arith;
    // The keys are an interned value, so scatters with the same indices share their sort.
    const Scalar *key = scalar_at_offset(g, scalar_cast(g, TYPE_U64, s->target), &s->updates, g->axes[1]);
    Value *keys = graph_build(
        g, (Value){OP_COMPUTE, TYPE_U64, {2, {expr_int(a, 1), s->count}}, .body = key, .stored = true});
    Sorted sorted = sort_rows(s->plan, keys, s->places, 64 - __builtin_clzll(MAX_SIZE));
    Value *starts = find_starts(s, sorted), *runs = total_runs(s, sorted, NULL, SEGMENT_FAN);
    Value *long_runs = total_runs(s, sorted, runs, (int64_t)SEGMENT_FAN * SEGMENT_FAN);

    const Scalar *result;
    Kernel *k = begin_gather(s, &result);
    Argument item = item_function(k, s, "item", sorted, NULL), run = item_function(k, s, "run", sorted, runs);
    Argument long_run = item_function(k, s, "long_run", sorted, long_runs),
             combine = combining_function(k, s->scatter->combine, s->scatter->type);
    call(k, result, formatted(g, "fold_segment<%s>", TYPES[s->scatter->type].c_name), (Argument){result},
         (Argument){entry(g, starts, own_target(s))},
         (Argument){entry(g, starts, expr_offset(a, own_target(s), 1))}, item, run, long_run, combine);
    plan_add(s->plan, k);
}

void add_scatter(Plan *plan, Value *scatter) {
    Scatter s = analyze(plan, scatter);
    if (!s.updates.variables.rank)
        store_directly(&s);
    else if (scatter->combine)
        combine_all(&s);
    else
        keep_last(&s);
}
