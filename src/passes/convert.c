#include "passes/convert.h"

#include "ir/transform.h"
#include "passes/passes.h"

enum { MOST_LEVELS = 3 };   // of padding and concatenation, each of which may double the work
enum { MOST_PARTS = 1024 }; // that is_widened looks at, since it may come to each by many paths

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

static bool holds_only(const Value *constant, Type type) {
    for (int64_t at = shape_static_count(&constant->shape) - 1; at >= 0; at--) {
        Number number = number_load(TYPE_F32, constant->data, at);
        if (number_cast(type, TYPE_F32, number).real != number.real) return false;
    }
    return true;
}

static bool is_widened_within(const Scalar *x, Type type, int *budget) {
    if (--*budget < 0) return false;
    if (scalar_is_guard(x))
        return is_widened_within(x->args[1], type, budget) && is_widened_within(x->args[2], type, budget);
    if (x->kind == SCALAR_CAST) return x->args[0]->type == type;
    if (!x->source) return scalar_is(x, 0);
    if (x->source->op == OP_CONSTANT) return holds_only(x->source, type);
    return x->source->op == OP_COMPUTE && is_widened_within(x->source->body, type, budget);
}

bool is_widened(const Scalar *x, Type type) { return is_widened_within(x, type, &(int){MOST_PARTS}); }
