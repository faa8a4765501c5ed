#include "target/cuda/dense.h"

#include "ir/transform.h"

enum { PADDED_TO = 16 };

Span whole_span(Graph *g, Axes axes) { return (Span){axes, axes_count(g, &axes)}; }

Span padded_span(Graph *g, Axes axes) {
    Arith *a = g->arith;
    return (Span){
        axes, expr_simplify(a, expr_scale(a, expr_ceil_div(a, axes_count(g, &axes), expr_int(a, PADDED_TO)),
                                          PADDED_TO))};
}

bool lies_as(Graph *g, const Scalar *x, const Layout *layout) {
    Arith *a = g->arith;
    const Expr *offset = expr_int(a, 0);
    bool dense = x->source != NULL;
    FactScope scope = facts_enter(a);
    for (const Span *span = layout->at; span < layout->at + layout->count; span++) {
        enter_ranges(g, span->axes.variables.at, &span->axes.extents);
        dense &= span->extent == axes_count(g, &span->axes);
        offset = grid_offset(a, offset, span->extent, flatten(g, &span->axes.variables, &span->axes.extents));
    }
    dense = dense && load_offset(g, x) == expr_simplify(a, offset);
    facts_leave(a, scope);
    return dense;
}

static Shape shape_of(Graph *g, const Layout *layout) {
    Shape shape = {0};
    for (int axis = 0; axis < layout->count; axis++) shape_append(g, &shape, layout->at[axis].extent);
    return shape;
}

Value *dense_tensor(Graph *g, Type type, const Layout *layout, const Expr *condition) {
    Shape shape = shape_of(g, layout);
    shape.at[0] = expr_mul(g->arith, shape.at[0], condition);
    return plain_tensor(g, type, shape);
}

Value *lay_out(Plan *plan, const Scalar *x, const Layout *layout, const Expr *condition) {
    Graph *g = plan->g;
    Arith *a = g->arith;
    if (lies_as(g, x, layout)) return x->source;
    const Expr *places[MOST_SPANS], *inside = expr_int(a, 1);
    for (int axis = 0; axis < layout->count; axis++) {
        places[axis] = expr_variable(a, formatted(g, "$place%d", axis));
        x = scalar_at_offset(g, x, &layout->at[axis].axes, places[axis]);
        inside = expr_and(a, inside, expr_lt(a, places[axis], axes_count(g, &layout->at[axis].axes)));
    }
    Axes axes = {axes_of(g, layout->count), shape_of(g, layout)};
    x = scalar_select(g, scalar_condition(g, inside), x, scalar_of(g, x->type, 0));
    Value *copy = dense_tensor(g, x->type, layout, condition);
    Kernel *k = add_map(plan, "lay_out", axes, copy, scalar_substitute(g, x, places, &axes.variables));
    k->condition = condition;
    k->family = NULL; // or one launch would copy the weights of many layers, which would then all need memory
    return copy;
}

const Scalar *dense_element(Graph *g, Value *tensor, const Layout *layout) {
    Shape position = {0};
    for (const Span *span = layout->at; span < layout->at + layout->count; span++)
        shape_append(g, &position, flatten(g, &span->axes.variables, &span->axes.extents));
    return load(g, tensor, position);
}
