#include "passes/convert.h"

#include "ir/transform.h"
#include "passes/passes.h"

enum { MOST_LEVELS = 3 }; // of padding and concatenation, each of which may double the work

// Whether a conversion to `type` is better done on what this body reads.
static bool lets_through(const Scalar *body, Type type) {
    return !body->reduces &&
           (scalar_is_guard(body) || (body->kind == SCALAR_CAST && body->args[0]->type == type));
}

static const Scalar *converted(Graph *g, Type type, const Scalar *x, Conversion *convert, int levels) {
    if (x->type == type) return x;
    if (scalar_is_guard(x)) {
        const Scalar *yes = converted(g, type, x->args[1], convert, levels);
        return scalar_select(g, x->args[0], yes, converted(g, type, x->args[2], convert, levels));
    }
    Value *source = x->source;
    if (!source) return convert(g, type, x);
    const Scalar *body = levels && source->op == OP_COMPUTE && lets_through(source->body, type)
                             ? converted(g, type, source->body, convert, levels - 1)
                             : convert(g, type, load(g, source, axes_of(g, source->shape.rank)));
    Value *copy = graph_compute(g, source->shape, body);
    return load_at(g, source->op == OP_CONSTANT ? folded(g, copy) : copy, x->args);
}

const Scalar *load_converted(Graph *g, Type type, const Scalar *x, Conversion *convert) {
    return converted(g, type, x, convert, MOST_LEVELS);
}
