#include "ir/quantized.h"

#include "ir/transform.h"

static bool is_code(const Scalar *x) { return type_is_integer(x->type) && TYPES[x->type].bytes == 1; }

// The definition of the element that x loads, or x.
static const Scalar *definition(Graph *g, const Scalar *x) {
    Shape position;
    bool defined = x->source && x->source->op == OP_COMPUTE && !x->source->body->reduces;
    return defined && load_position(g, x, &position) ? scalar_at(g, x->source->body, &position) : x;
}

// The code that x widens, or NULL.
static const Scalar *widened_code(Graph *g, const Scalar *x) {
    x = definition(g, x);
    return x->kind == SCALAR_CAST && is_code(x->args[0]) ? x->args[0] : NULL;
}

static const Scalar *as_zero_of(Graph *g, const Scalar *code, const Scalar *x) {
    const Scalar *narrow = x->kind == SCALAR_CONSTANT ? scalar_cast(g, code->type, x) : widened_code(g, x);
    bool exact = narrow && (x->kind != SCALAR_CONSTANT || scalar_cast(g, x->type, narrow) == x);
    return exact && narrow->type == code->type ? narrow : x->type == TYPE_F32 ? x : NULL;
}

static bool match_difference(Graph *g, const Scalar *x, Dequantization *form) {
    x = definition(g, x);
    if (x->kind == SCALAR_CAST && x->args[0]->type == TYPE_I32) x = definition(g, x->args[0]);
    bool shifted = scalar_is_call(x, FN_SUB);
    const Scalar *code = widened_code(g, shifted ? x->args[0] : x);
    if (!code) return false;
    *form = (Dequantization){code, shifted ? as_zero_of(g, code, x->args[1]) : scalar_of(g, code->type, 0),
                             scalar_of(g, TYPE_F32, 1)};
    return form->zero;
}

static bool shares_variables(const Scalar *x, const Scalar *y) {
    each (variable, x->variables)
        if (scalar_mentions(y, *variable)) return true;
    return false;
}

// The zero and the scale leave the guard, so it must not be what keeps their loads in range.
static bool match_padded(Graph *g, const Scalar *x, Dequantization *form) {
    const Scalar *guard = x->args[0];
    if (!scalar_is(x->args[2], 0) || !match_dequantization(g, x->args[1], form) ||
        form->zero->type != form->code->type)
        return false;
    form->code = scalar_select(g, guard, form->code, form->zero);
    return !shares_variables(form->zero, guard) && !shares_variables(form->scale, guard);
}

bool match_dequantization(Graph *g, const Scalar *x, Dequantization *form) {
    if (x->type != TYPE_F32 && x->type != TYPE_I32) return false;
    x = definition(g, x);
    if (scalar_is_guard(x)) return match_padded(g, x, form);
    if (x->type != TYPE_F32 || !scalar_is_call(x, FN_MUL)) return match_difference(g, x, form);
    for (int side = 0; side < 2; side++) {
        if (!match_difference(g, x->args[side], form)) continue;
        form->scale = x->args[!side];
        return true;
    }
    return false;
}
