// Scatter, in parallel over the updates and with the same bits on every run.
//
// It updates a copy of the base. Where updates cannot meet they are plain stores. Otherwise only the last of
// each target is stored, which an atomic maximum finds, or each target combines all of its own, which a
// stable sort finds.
#include "ir/transform.h"
#include "target/cuda/schedules.h"

enum { WIDE_SLICE = 32, COLUMNS_PER_THREAD = 4 };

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
    const Expr *columns;        // the elements of a slice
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
        expr_simplify(g->arith, expr_min(g->arith, axes_count(g, &s.slice), expr_int(g->arith, 1)));
    if (s.updates.extents.rank) s.updates.extents.at[0] = expr_mul(g->arith, s.updates.extents.at[0], any);
    s.count = axes_count(g, &s.updates);
    s.columns = axes_count(g, &s.slice);
    s.places = axes_count(g, &s.targets);
    s.target = scalar_select(g, scatter->extra.items[0], s.target, scalar_index(g, s.places));
    return s;
}

// Whether two updates at the same position must be the same one. What depends on data is of no help to the
// proof.
static bool updates_are_distinct(Graph *g, const Value *scatter) {
    Arith *a = g->arith;
    const Shape *domain = &scatter->domain;
    Shape other = {0};
    const Expr *same = expr_int(a, 1);
    for (int axis = 0; axis < domain->rank; axis++) {
        shape_append(g, &other, expr_variable(a, formatted(g, "$other%d", axis)));
        same = expr_and(a, same, expr_eq(a, g->axes[axis], other.at[axis]));
    }
    FactScope scope = enter_ranges(g, g->axes, domain);
    enter_ranges(g, other.at, domain);
    each (part, scatter->extra) {
        const Expr *own = scalar_expr(g, *part);
        if (!own) continue;
        const Expr *others = expr_substitute(a, own, other.rank, g->axes, other.at);
        assume(a, part == scatter->extra.items ? expr_and(a, own, others) : expr_eq(a, own, others));
    }
    bool distinct = proves(a, same);
    facts_leave(a, scope);
    return distinct;
}

static void copy_base(Plan *plan, Value *scatter) {
    Graph *g = plan->g;
    const Scalar *element = load(g, scatter->base, loop_position(g, &scatter->shape));
    Kernel *k = add_map(plan, "copy", shape_axes(g, &scatter->shape), scatter, element);
    if (element->source == scatter->base) k->copied = scatter->base;
}

static const Scalar *entry(Graph *g, Value *vector, const Expr *at) {
    return load(g, vector, (Shape){1, {at}});
}

static Value *filled(Plan *plan, const Expr *count, const Expr *value) {
    Graph *g = plan->g;
    Value *table = plain_tensor(g, TYPE_I64, (Shape){1, {count}});
    add_map(plan, "scatter_clear", one_axis_of(g->axes[0], count), table, scalar_index(g, value));
    return table;
}

// Opens a kernel with a thread for each active position of `axes`.
static Kernel *begin_active(const Scatter *s, const char *name, Value *written, Axes axes) {
    Kernel *k = device_kernel(s->g, name, NULL);
    kernel_result(k, written);
    begin_threads(k, &axes);
    begin_if(k, s->scatter->extra.items[0]);
    return k;
}

// Stores each update, or if `latest` is given, those that it names for their targets.
static void store_updates(const Scatter *s, Value *latest) {
    Graph *g = s->g;
    Kernel *k = begin_active(s, "scatter", s->scatter, domain_axes(g, s->scatter));
    if (latest)
        begin_if(k, scalar_binary(g, FN_EQ,
                                  entry(g, latest, let_loaded(k, "target", s->target, latest->shape.at[0])),
                                  scalar_index(g, flatten(g, &s->updates.variables, &s->updates.extents))));
    store(k, scatter_place(g, s->scatter), scatter_update(g, s->scatter));
    plan_add(s->plan, k);
}

// For each target, the number of its last update.
static Value *find_latest(const Scatter *s) {
    Graph *g = s->g;
    Value *latest = filled(s->plan, expr_offset(g->arith, s->places, 1), expr_int(g->arith, 0));
    Kernel *k = begin_active(s, "scatter_claim", latest, s->updates);
    call(k, NULL, "raise_to",
         (Argument){entry(g, latest, let_loaded(k, "target", s->target, latest->shape.at[0])), true},
         number_argument(k, flatten(g, &s->updates.variables, &s->updates.extents)));
    plan_add(s->plan, k);
    return latest;
}

static Shape in_row(Graph *g, const Expr *at) { return (Shape){2, {expr_int(g->arith, 0), at}}; }

// For each target, where its updates start in the sorted order, and then where they end.
static Value *find_segments(const Scatter *s, Sorted sorted) {
    Graph *g = s->g;
    Arith *a = g->arith;
    const Expr *targets = expr_offset(a, s->places, 1), *at = g->axes[0];
    Value *segments = map_get(&s->plan->derived, sorted.keys);
    if (segments && segments->shape.at[0] == expr_scale(a, targets, 2)) return segments;
    segments = filled(s->plan, expr_scale(a, targets, 2), expr_int(a, 0));
    map_put(g->job, &s->plan->derived, sorted.keys, segments);

    Kernel *k = device_kernel(g, "scatter_segments", NULL);
    kernel_result(k, segments);
    begin_threads(k, &(Axes){{1, {at}}, {1, {s->count}}});
    const Expr *own = let_loaded(k, "target", sorted_key(g, sorted, in_row(g, at)), targets);
    for (int side = 0; side < 2; side++) {
        const Expr *next = expr_offset(a, at, 2 * side - 1);
        const Scalar *neighbour =
            scalar_select(g, scalar_condition(g, expr_in_range(a, next, s->count)),
                          sorted_key(g, sorted, in_row(g, next)), scalar_of(g, TYPE_I64, -1));
        begin_if(k, scalar_unary(g, FN_NOT, scalar_binary(g, FN_EQ, neighbour, scalar_index(g, own))));
        store(k, entry(g, segments, expr_offset(a, expr_scale(a, own, 2), side)),
              scalar_index(g, expr_offset(a, at, side)));
        end(k);
    }
    plan_add(s->plan, k);
    return segments;
}

// The function for a column of the sorted updates, or of the totals of `runs` of them.
static Argument item_function(Kernel *k, const Scatter *s, const char *name, Sorted sorted, Value *runs) {
    Graph *g = s->g;
    const Expr *at = kernel_variable(k, "at"), *column = kernel_variable(k, "column");
    begin_function(k, name, (Axes){{2, {at, column}}, {2, {runs ? runs->shape.at[0] : s->count, s->columns}}},
                   NULL);
    if (runs) return end_function(k, load(g, runs, (Shape){2, {at, column}}));
    const Expr *update = let_loaded(k, "update", sorted_position(g, sorted, in_row(g, at)), s->count);
    const Scalar *x =
        scalar_at_offset(g, s->scatter->body, &(Axes){s->slice_in_domain, s->slice.extents}, column);
    return end_function(k, scalar_at_offset(g, x, &s->updates, update));
}

// The total of each aligned run of `length` updates that all have one target, from those of `shorter` runs.
static Value *total_runs(const Scatter *s, Sorted sorted, Value *shorter, int64_t length) {
    Graph *g = s->g;
    Arith *a = g->arith;
    Type type = s->scatter->type;
    Value *runs = plain_tensor(g, type, (Shape){2, {expr_div(a, s->count, expr_int(a, length)), s->columns}});
    Kernel *k = device_kernel(g, "scatter_runs", NULL);
    Axes axes = {{2, {kernel_variable(k, "run"), kernel_variable(k, "own")}}, runs->shape};
    const Expr *run = axes.variables.at[0], *first = expr_scale(a, run, length);
    kernel_result(k, runs);
    begin_threads(k, &axes);
    const Scalar *target = sorted_key(g, sorted, in_row(g, first)),
                 *last = sorted_key(g, sorted, in_row(g, expr_offset(a, first, length - 1)));
    begin_if(k, scalar_binary(g, FN_AND, scalar_binary(g, FN_LT, target, scalar_index(g, s->places)),
                              scalar_binary(g, FN_EQ, target, last)));
    Argument item = item_function(k, s, "item", sorted, shorter),
             combine = combining_function(k, s->scatter->combine, type);
    call(k, load(g, runs, axes.variables), formatted(g, "fold_run<%s>", TYPES[type].c_name),
         (Argument){scalar_constant(g, type, function_identity(s->scatter->combine, type))},
         number_argument(k, run), number_argument(k, axes.variables.at[1]), item, combine);
    plan_add(s->plan, k);
    return runs;
}

// The keys are an interned value, so scatters with the same indices share their sort.
static Sorted sort_updates(const Scatter *s) {
    Graph *g = s->g;
    const Scalar *target = scalar_at_offset(g, scalar_cast(g, TYPE_U64, s->target), &s->updates, g->axes[1]);
    Value fields = {OP_COMPUTE,
                    TYPE_U64,
                    {2, {expr_int(g->arith, 1), s->count}},
                    .body = packed_key(g, target, g->axes[1]),
                    .stored = true};
    Value *keys = graph_build(g, fields);
    if (!storage_of(s->plan, keys))
        limit_to_packed(add_map(s->plan, "scatter_keys", domain_axes(g, keys), keys, keys->body),
                        expr_max(g->arith, s->count, s->places));
    return sort_rows(s->plan, keys, s->places, PACKED_BITS);
}

static void combine_updates(const Scatter *s) {
    Graph *g = s->g;
    Arith *a = g->arith;
    Type type = s->scatter->type;
    Sorted sorted = sort_updates(s);
    Value *segments = find_segments(s, sorted), *runs = total_runs(s, sorted, NULL, SEGMENT_FAN);
    Value *long_runs = total_runs(s, sorted, runs, (int64_t)SEGMENT_FAN * SEGMENT_FAN);

    Kernel *k = device_kernel(g, "scatter", NULL);
    int width = expr_bounds(a, s->columns).high >= WIDE_SLICE ? COLUMNS_PER_THREAD : 1;
    const Expr *own = kernel_variable(k, "own"), *column = kernel_variable(k, "column");
    const Expr *stride = expr_ceil_div(a, s->columns, expr_int(a, width));
    const Scalar *place = scalar_at_offset(g, kernel_result(k, s->scatter), &s->slice, column);
    Axes threads = s->targets;
    axes_append(g, &threads, own, stride);
    begin_threads(k, &threads);
    begin_function(k, "get", one_axis_of(column, s->columns), NULL);
    Argument get = end_function(k, place);
    store(k, place,
          element(k, begin_function(k, "put", one_axis_of(column, s->columns), &type), expr_int(a, 0)));
    Argument put = end_function(k, NULL);
    Argument item = item_function(k, s, "item", sorted, NULL), run = item_function(k, s, "run", sorted, runs);
    Argument long_run = item_function(k, s, "long_run", sorted, long_runs),
             combine = combining_function(k, s->scatter->combine, type);
    const Expr *segment = expr_scale(a, flatten(g, &s->targets.variables, &s->targets.extents), 2);
    call(k, NULL, formatted(g, "fold_segment<%s, %d>", TYPES[type].c_name, width),
         (Argument){entry(g, segments, segment)}, (Argument){entry(g, segments, expr_offset(a, segment, 1))},
         number_argument(k, own), number_argument(k, stride), number_argument(k, s->columns), get, put, item,
         run, long_run, combine);
    plan_add(s->plan, k);
}

void add_scatter(Plan *plan, Value *scatter) {
    Scatter s = analyze(plan, scatter);
    if (!storage_of(plan, scatter)) copy_base(plan, scatter); // a state's base is there already
    if (!s.updates.variables.rank || updates_are_distinct(plan->g, scatter))
        store_updates(&s, NULL);
    else if (scatter->combine)
        combine_updates(&s);
    else
        store_updates(&s, find_latest(&s));
}
