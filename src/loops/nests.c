#include "loops/nests.h"

#include <math.h>

#include "ir/transform.h"
#include "kernels/scalar.h"
#include "loops/strides.h"
#include "passes/passes.h"

Value *plain_tensor(Graph *g, Type type, Shape shape) {
    return keep(g, Value, {OP_INPUT, type, shape, shape});
}

Value *stored_along(Graph *g, const Scalar *x, const Axes *axes) {
    return folded(g, stored_table(g, x, axes));
}

Value *narrowed_if_exact(Graph *g, Value *weights, Type type) {
    if (weights->op != OP_CONSTANT || weights->type != TYPE_F32) return weights;
    const f32 *wide = weights->data;
    int64_t count = shape_static_count(&weights->shape);
    u16 *narrow = NULL;
    for (int64_t at = 0; at < count; at++) {
        u16 half = type == TYPE_BF16 ? narrow_bf16(wide[at]) : narrow_f16(wide[at]);
        if (!isfinite(wide[at]) || wide[at] != (type == TYPE_BF16 ? widen_bf16(half) : widen_f16(half)))
            return weights;
        if (!narrow) narrow = allocate(g, u16, count);
        narrow[at] = half;
    }
    return narrow ? graph_build(g, (Value){OP_CONSTANT, type, weights->shape, weights->shape, .data = narrow})
                  : weights;
}

void prepare_nest(Kernel *k, Axes *axes, Scalars scalars) {
    FactScope scope = enter_ranges(k->g, axes->variables.at, &axes->extents);
    each (scalar, scalars) *scalar = merge_reduction_axes(k->g, kernel_flatten(k, *scalar));
    facts_leave(k->g->arith, scope);
    merge_axes(k->g, axes, scalars);
}

void store_sort_key(Kernel *k, const Scalar *place, const Value *sort) {
    call(k, place, formatted(k, "order_%s", TYPES[sort->body->type].c_name), (Argument){sort->body});
    if (sort->descending) store(k, place, scalar_unary(k->g, FN_NOT, place));
}

const Scalar *scatter_place(Graph *g, Value *scatter) {
    return scalar_build(g, (Scalar){SCALAR_LOAD, .count = scatter->shape.rank,
                                    .args = scatter->extra.items + 1, .source = scatter});
}

const Scalar *scatter_update(Graph *g, Value *scatter) {
    return scatter->combine ? scalar_binary(g, scatter->combine, scatter_place(g, scatter), scatter->body)
                            : scatter->body;
}

void schedule_rows(Kernel *k, const Group *group, StoreEach *store_each) {
    Graph *g = k->g;
    Arith *a = g->arith;
    Axes rows = {0}, *rest = allocate(k, Axes, group->stages.count);
    Scalars scalars = {0};
    const Expr *work = expr_int(a, 0);
    for (int at = 0; at < group->stages.count; at++) {
        Value *stage = group->stages.items[at];
        rows = (Axes){0};
        for (int axis = 0; axis < stage->shape.rank; axis++)
            if (!expr_is(stage->shape.at[axis], 1))
                axes_append(g, axis < group->shared_axes ? &rows : &rest[at], g->axes[axis],
                            stage->shape.at[axis]);
        FactScope scope = enter_ranges(g, g->axes, &stage->shape);
        push(k, &scalars, kernel_flatten(k, kernel_result(k, stage)));
        push(k, &scalars, kernel_flatten(k, stage->body));
        facts_leave(a, scope);
        work = expr_add(a, work, expr_mul(a, axes_count(g, &rest[at]), scalar_work(g, stage->body)));
    }
    merge_axes(g, &rows, scalars);
    let_axes(k, &rows, begin_tasks(k, axes_count(g, &rows), work));
    for (const Scalar **pair = scalars.items; pair < scalars.items + scalars.count; pair += 2)
        store_each(k, *rest++, pair[0], pair[1]);
}

const Scalar *enter_sequence(Kernel *k, Value *value, Attention *form) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Scalar *result = kernel_result(k, value);
    if (!form->row) return result;
    int axis = 0;
    while (g->axes[axis] != form->row) axis++;
    const Expr *bound = expr_offset(a, value->shape.at[axis], 1);
    const Expr *first = let_loaded(k, "first_row", form->first_row, bound);
    const Expr *length = let_loaded(k, "length", form->length, expr_sub(a, bound, first));

    Shape row = {1, {expr_add(a, first, form->row)}};
    form->body = scalar_replace(g, form->body, form->first_row, scalar_index(g, first));
    form->body = scalar_substitute(g, form->body, &form->row, &row);
    take_attention_apart(g, form);
    form->keys = length;
    for (int at = 0; at < form->queries.variables.rank; at++)
        if (form->queries.variables.at[at] == form->row) form->queries.extents.at[at] = length;
    return scalar_substitute(g, result, &form->row, &row);
}

// One key is always looked at, so that a query that sees none gets the softmax of -inf, not of nothing.
const Expr *let_seen_keys(Kernel *k, const Attention *form, const Expr *first, const Expr *count) {
    Graph *g = k->g;
    if (!form->reach) return form->keys;
    const Scalar *reach =
        scalar_at_offset(g, form->reach, &form->queries, expr_add(g->arith, first, g->reduction_axes[0]));
    const Scalar *furthest = scalar_binary(g, FN_MAX, scalar_reduce(g, FN_MAX, (Shape){1, {count}}, reach),
                                           scalar_of(g, TYPE_I64, 1));
    return let_loaded(k, "seen", scalar_binary(g, FN_MIN, furthest, scalar_index(g, form->keys)),
                      expr_offset(g->arith, form->keys, 1));
}
