#include "passes/rewrite.h"

#include "ir/transform.h"

typedef struct {
    Map replacements;
    Map definitions; // of the inlined values
} Rewrite;

static const Scalar *redirect_load(Graph *g, const Scalar *x, void *context) {
    const Rewrite *rewrite = context;
    if (!x->source) return x;
    const Scalar *definition = map_get(&rewrite->definitions, x->source);
    Shape position;
    if (definition && load_position(g, x, &position)) return scalar_at(g, definition, &position);
    // A parent that folds away, such as x * 1, brings here a load that is already redirected.
    Value *replacement = map_get(&rewrite->replacements, x->source);
    return replacement ? load_at(g, replacement, x->args) : x;
}

static Value redirect(Graph *g, const Value *old, Rewrite *rewrite) {
    Value fields = *old;
    fields.body = scalar_rewrite(g, fields.body, redirect_load, rewrite);
    fields.extra = (Scalars){0};
    each (scalar, old->extra) push(g, &fields.extra, scalar_rewrite(g, *scalar, redirect_load, rewrite));
    if (fields.base) fields.base = map_get(&rewrite->replacements, fields.base);
    fields.passed = (Values){0};
    each (passed, old->passed) push(g, &fields.passed, map_get(&rewrite->replacements, *passed));
    return fields;
}

Value with_replacements(Graph *g, const Value *old, const Map *replacements) {
    return redirect(g, old, &(Rewrite){*replacements});
}

Value *rebuild(Graph *g, Value *old, Value fields, void *context) {
    (void)old, (void)context;
    return graph_build(g, fields);
}

void rewrite_graph(Graph *g, ValueRule *rule, void *context, const Map *inlined) {
    Values order = graph_order(g);
    Rewrite rewrite = {0};
    graph_forget_effects(g);
    each (old, order) {
        Value *replacement = *old;
        if (replacement->body) {
            graph_set_origin(g, (*old)->origin);
            Value fields = redirect(g, *old, &rewrite);
            if (inlined && map_get(inlined, *old)) {
                map_put(g->job, &rewrite.definitions, *old, fields.body);
                continue;
            }
            g->rebuilding = *old;
            replacement = rule(g, *old, fields, context);
            g->rebuilding = NULL;
        }
        map_put(g->job, &rewrite.replacements, *old, replacement);
    }
    graph_set_origin(g, NULL);
    each (output, g->outputs) output->value = map_get(&rewrite.replacements, output->value);
    each (wish, g->ranks.wishes)
        if (map_get(&rewrite.replacements, wish->value))
            wish->value = map_get(&rewrite.replacements, wish->value);
    map_clear(g->job, &rewrite.replacements);
    map_clear(g->job, &rewrite.definitions);
}
