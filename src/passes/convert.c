#include "passes/convert.h"

#include "ir/transform.h"
#include "passes/passes.h"

const Scalar *load_converted(Graph *g, Type type, const Scalar *x, Conversion *convert) {
    if (x->type == type) return x;
    if (scalar_is_guard(x))
        return scalar_select(g, x->args[0], load_converted(g, type, x->args[1], convert),
                             load_converted(g, type, x->args[2], convert));
    Value *source = x->source;
    if (!source) return convert(g, type, x);
    const Scalar *own = source->op == OP_COMPUTE && !source->body->reduces ? source->body : NULL;
    const Scalar *body =
        own && (scalar_is_guard(own) || (own->kind == SCALAR_CAST && own->args[0]->type == type))
            ? load_converted(g, type, own, convert)
            : convert(g, type, load(g, source, axes_of(g, source->shape.rank)));
    Value *converted = graph_compute(g, source->shape, body);
    return load_at(g, source->op == OP_CONSTANT ? folded(g, converted) : converted, x->args);
}
