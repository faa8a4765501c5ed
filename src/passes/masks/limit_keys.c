// Tells an attention how far each of its queries sees, so that schedules can skip what a causal mask hides.
#include <float.h>
#include <math.h>

#include "ir/transform.h"
#include "passes/masks/mask.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

typedef struct {
    Map chosen;
    const Scalar *bound;
} Limits;

static Value *limit(Graph *g, Value *old, Value fields, void *context) {
    const Limits *limits = context;
    Value *value = rebuild(g, old, fields, context);
    Mask *mask = map_get(&limits->chosen, old) ? mask_of(g, value) : NULL;
    if (!mask) return value;
    bound_score(g, mask, limits->bound);
    const Attention *form = &mask->form;
    const Scalar *score = below_key(g, key_reach(g, mask), form->score, -INFINITY);
    return graph_compute(
        g, value->shape,
        scalar_replace(g, value->body, form->attend,
                       scalar_attend(g, form->keys, score, form->value, form->attend->drops_nan)));
}

void limit_keys(Graph *g) {
    if (g->padding == PADDING_DENSE) return;
    Values order = graph_order(g);
    Limits limits = {0};
    Masks masks = {0};
    each (value, order) {
        Mask *mask = mask_of(g, *value);
        if (!mask || !has_reach(mask)) continue;
        push(g, &masks, mask);
        map_put(g->job, &limits.chosen, *value, mask);
    }
    if (!masks.count) return;
    // A bound that is measured may rely on facts that do not hold yet where an attention runs.
    limits.bound = bound_dots(g, masks);
    if (limits.bound->kind != SCALAR_CONSTANT) limits.bound = scalar_of(g, TYPE_F32, FLT_MAX);
    rewrite_graph(g, limit, &limits, NULL);
}
