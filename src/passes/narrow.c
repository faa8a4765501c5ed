// A value that is the same all along an axis is computed once, and broadcast. Exporters expand masks to
// [batch, heads, queries, keys] before they compute on them.
#include "ir/transform.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

static Value *narrow(Graph *g, Value *old, Value fields, void *context) {
    Arith *a = g->arith;
    Value *value = rebuild(g, old, fields, context);
    if (value->op != OP_COMPUTE || value->stored || is_transparent(g, value)) return value;
    Shape shape = value->shape, position = axes_of(g, shape.rank);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (scalar_mentions(value->body, g->axes[axis])) continue;
        // The body may rely on the axis not being empty.
        shape.at[axis] = expr_simplify(a, expr_min(a, shape.at[axis], expr_int(a, 1)));
        position.at[axis] = expr_int(a, 0);
    }
    if (shape_same(&shape, &value->shape)) return value;
    return graph_compute(g, value->shape, load(g, graph_compute(g, shape, value->body), position));
}

void narrow_broadcasts(Graph *g) { rewrite_graph(g, narrow, NULL, NULL); }
