// Finds attention: a sum of values weighted by a softmax, whose scores hold a dot product.
//
// Exporters differ in how they scale, mask, transpose and reshape. Views are gone by now, and whatever is
// done to a score between the dot product and the softmax is simply kept, so none of that needs a pattern.
#include "ir/forms.h"
#include "ir/transform.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum { MAX_SCORE_STEPS = 10 };

static const Scalar *definition(Graph *g, const Scalar *x) {
    const Scalar *defined = scalar_definition(g, x);
    return defined == x ? x : scalar_simplify(g, defined);
}

static bool reduces_over_keys(Graph *g, const Scalar *x, Function combine, const Expr *keys,
                              const Scalar *term) {
    x = definition(g, x);
    return x->kind == SCALAR_REDUCE && x->function == combine &&
           shape_same(x->extents, &(Shape){1, {keys}}) && definition(g, x->args[0]) == definition(g, term);
}

// s, if the weight is exp(s - max(s)) / sum(exp(s - max(s))); otherwise NULL.
static const Scalar *softmax_operand(Graph *g, const Scalar *weight, const Expr *keys) {
    if (!scalar_is_call(weight, FN_DIV) ||
        !reduces_over_keys(g, weight->args[1], FN_ADD, keys, weight->args[0]))
        return NULL;
    const Scalar *power = definition(g, weight->args[0]);
    const Scalar *shifted = scalar_is_call(power, FN_EXP) ? definition(g, power->args[0]) : NULL;
    if (!shifted || !scalar_is_call(shifted, FN_SUB)) return NULL;
    return reduces_over_keys(g, shifted->args[1], FN_MAX, keys, shifted->args[0]) ? shifted->args[0] : NULL;
}

// w, if the weight is w == w ? w : 0; otherwise NULL.
static const Scalar *without_nan_guard(Graph *g, const Scalar *weight) {
    if (weight->kind != SCALAR_SELECT) return NULL;
    weight = scalar_select(g, definition(g, weight->args[0]), weight->args[1], weight->args[2]);
    if (weight->kind != SCALAR_SELECT) return NULL;
    const Scalar *kept = weight->args[1];
    return weight->args[0] == scalar_binary(g, FN_EQ, kept, kept) && scalar_is(weight->args[2], 0) ? kept
                                                                                                   : NULL;
}

// The element that `element` loads, with its dot product summed over r1; NULL if it has none.
static const Scalar *dot_product(Graph *g, const Scalar *element, const Shape *position) {
    const Scalar *sum = scalar_reduction(element->source->body);
    if (sum->function != FN_ADD || sum->extents->rank != 1 || !scalar_is_call(sum->args[0], FN_MUL))
        return NULL;
    Scalar renamed = *sum;
    renamed.first_axis = 1;
    renamed.args = (const Scalar *[]){
        scalar_substitute(g, sum->args[0], g->reduction_axes, &(Shape){1, {g->reduction_axes[1]}})};
    return scalar_at(g, scalar_replace(g, element->source->body, sum, scalar_build(g, renamed)), position);
}

// The score, written out along one path to a dot product; NULL if there is none.
static const Scalar *expose_dot(Graph *g, const Scalar *score, int steps, Map *dead_ends) {
    Scalars parts = scalar_parts(g, score);
    each (part, parts) {
        const Scalar *x = *part;
        Shape position;
        if (steps > MAX_SCORE_STEPS || x->kind != SCALAR_LOAD || x->source->op != OP_COMPUTE ||
            !scalar_mentions(x, g->reduction_axes[0]) || map_get(dead_ends, x->source) ||
            !load_position(g, x, &position))
            continue;
        const Scalar *body = x->source->body;
        const Scalar *exposed = body->reduces
                                    ? dot_product(g, x, &position)
                                    : expose_dot(g, scalar_at(g, body, &position), steps + 1, dead_ends);
        if (exposed) return scalar_replace(g, score, x, exposed);
        map_put(g->job, dead_ends, x->source, x);
    }
    return NULL;
}

static const Scalar *multiply_by_reciprocal(Graph *g, const Scalar *x, void *context) {
    (void)context;
    if (!scalar_is_call(x, FN_DIV) || x->type != TYPE_F32 || x->args[1]->kind != SCALAR_CONSTANT) return x;
    double divisor = x->args[1]->number.real;
    if (!(divisor >= 1 && divisor < 1e6)) return x;
    return scalar_binary(g, FN_MUL, x->args[0], scalar_of(g, TYPE_F32, 1 / divisor));
}

static const Scalar *attention_of(Graph *g, const Scalar *weight, const Scalar *value, const Expr *keys) {
    weight = definition(g, weight);
    const Scalar *unguarded = without_nan_guard(g, weight);
    const Scalar *score = softmax_operand(g, unguarded ? definition(g, unguarded) : weight, keys);
    score = score ? expose_dot(g, score, 0, &(Map){0}) : NULL;
    if (!score) return NULL;
    return scalar_attend(g, keys, scalar_rewrite(g, score, multiply_by_reciprocal, NULL), value, unguarded);
}

static Value *recognize(Graph *g, Value *old, Value fields, void *context) {
    Value *value = rebuild(g, old, fields, context);
    const Scalar *sum = value->op == OP_COMPUTE ? scalar_reduction(value->body) : NULL;
    if (!sum || sum->function != FN_ADD || sum->type != TYPE_F32 || sum->extents->rank != 1 ||
        !scalar_is_call(sum->args[0], FN_MUL))
        return value;

    const Scalar *const *factors = sum->args[0]->args;
    FactScope scope = enter_ranges(g, g->axes, &value->shape);
    enter_ranges(g, g->reduction_axes, sum->extents);
    const Scalar *attend = attention_of(g, factors[0], factors[1], sum->extents->at[0]);
    if (!attend) attend = attention_of(g, factors[1], factors[0], sum->extents->at[0]);
    facts_leave(g->arith, scope);
    if (!attend) return value;

    Value *whole = graph_compute(g, value->shape, scalar_replace(g, value->body, sum, attend));
    return match_attention(g, whole, &(Attention){0}) ? whole : value;
}

void recognize_attention(Graph *g) { rewrite_graph(g, recognize, NULL, NULL); }
