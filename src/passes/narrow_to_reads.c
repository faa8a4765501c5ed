// Only the part of a value that is read is computed. Going back from the outputs, each axis gets a window
// that covers all reads along it. A classifier's last layer so runs for one row, but for its keys and values.
#include "ir/transform.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

typedef struct {
    Shape first, length;
} Window;

typedef struct {
    const Expr *first, *length;
} Span;

static Window whole_window(Graph *g, const Value *value) {
    Window window = {value->shape, value->shape};
    for (int axis = 0; axis < value->shape.rank; axis++) window.first.at[axis] = expr_int(g->arith, 0);
    return window;
}

static bool covers(Arith *a, Span outer, Span inner) {
    return (outer.first == inner.first && outer.length == inner.length) ||
           (proves(a, expr_le(a, outer.first, inner.first)) &&
            proves(a, expr_le(a, expr_add(a, inner.first, inner.length),
                              expr_add(a, outer.first, outer.length))));
}

// Where an index goes, if it is fixed or is one of the user's axes plus a size; otherwise `all`.
static Span span_of(Graph *g, const Expr *index, const Window *user, Span all) {
    Arith *a = g->arith;
    if (!index) return all;
    Span span = {index, expr_int(a, 1)};
    bool moves = false;
    for (int axis = 0; axis < MAX_RANK; axis++) {
        if (expr_mentions(index, g->reduction_axes[axis])) return all;
        if (!expr_mentions(index, g->axes[axis])) continue;
        const Expr *rest = expr_sub(a, index, g->axes[axis]);
        if (moves || expr_mentions(rest, g->axes[axis])) return all;
        span = (Span){expr_add(a, rest, user->first.at[axis]), user->length.at[axis]};
        moves = true;
    }
    if (covers(a, all, span)) return span;
    // A read that is reached is in range, so cutting the span to the axis loses nothing.
    const Expr *first = expr_simplify(a, expr_min(a, expr_max(a, span.first, all.first), all.length));
    return (Span){first, expr_simplify(a, expr_min(a, span.length, expr_sub(a, all.length, first)))};
}

static void add_read(Graph *g, Map *windows, const Scalar *element, const Window *user) {
    Arith *a = g->arith;
    Window *window = map_get(windows, element->source), wider = whole_window(g, element->source);
    for (int axis = 0; axis < element->count; axis++) {
        Span all = {wider.first.at[axis], wider.length.at[axis]};
        Span span = span_of(g, scalar_expr(g, element->args[axis]), user, all);
        if (window) {
            Span before = {window->first.at[axis], window->length.at[axis]};
            span = covers(a, before, span) ? before : covers(a, span, before) ? span : all;
        }
        // Windows grow heavier with each value that they pass through.
        if (span.first->weight + span.length->weight > MAX_SIZE_WEIGHT || covers(a, span, all)) continue;
        // A slice from the end has a size such as n - max(n - 1, 0), which does not look as small as it is.
        const Expr *one = expr_min(a, all.length, expr_int(a, 1));
        if (!expr_is_constant(span.length) && proves(a, expr_eq(a, span.length, one))) span.length = one;
        wider.first.at[axis] = span.first;
        wider.length.at[axis] = span.length;
    }
    map_put(g->job, windows, element->source, keep(g, Window, wider));
}

static void read_whole(Graph *g, Map *windows, Value *value) {
    map_put(g->job, windows, value, keep(g, Window, whole_window(g, value)));
}

// The view's positions outside the window are never loaded, and the view itself vanishes into its users.
static Value *narrow(Graph *g, Value *old, Value fields, void *context) {
    const Window *window = map_get(context, old);
    if (!window) return rebuild(g, old, fields, context);
    Shape outside = axes_of(g, fields.shape.rank), inside = outside;
    for (int axis = 0; axis < fields.shape.rank; axis++) {
        bool single = expr_bounds(g->arith, window->length.at[axis]).high <= 1;
        const Expr *first = window->first.at[axis];
        outside.at[axis] = single ? first : expr_add(g->arith, g->axes[axis], first);
        inside.at[axis] = single ? expr_int(g->arith, 0) : expr_sub(g->arith, g->axes[axis], first);
    }
    Value *part = graph_compute(g, window->length, scalar_at(g, fields.body, &outside));
    Value *view = keep(g, Value, {OP_COMPUTE, old->type, old->shape, old->shape, load(g, part, inside)});
    return is_transparent(g, view) ? view : rebuild(g, old, fields, context);
}

void narrow_to_reads(Graph *g) {
    Values values = values_after_effects(g);
    Map windows = {0}, narrowed = {0};
    each (output, g->outputs) read_whole(g, &windows, output->value);
    for (int at = values.count - 1; at >= 0; at--) {
        Value *value = values.items[at];
        const Window *window = map_get(&windows, value);
        if (value->op == OP_COMPUTE && !value->stored && !shape_same(&window->length, &value->shape))
            map_put(g->job, &narrowed, value, window);
        else
            window = keep(g, Window, whole_window(g, &(Value){.shape = value->domain}));
        if (value->base) read_whole(g, &windows, value->base);
        Scalars parts = value_parts(g, value);
        each (part, parts) {
            if (!(*part)->source) continue;
            if (load_position(g, *part, &(Shape){0}))
                add_read(g, &windows, *part, window);
            else
                read_whole(g, &windows, (*part)->source);
        }
    }
    if (narrowed.count) rewrite_graph(g, narrow, &narrowed, NULL);
}
