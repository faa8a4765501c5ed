// Skips padding: finds the values that work row by row around masked attentions, works out at run time which
// rows can reach an output, and computes those alone, packed together.
#include "passes/masks/padding.h"

#include <float.h>

#include "ir/transform.h"
#include "passes/masks/tables.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

static const char *describe_bound(Graph *g, const Scalar *bound) {
    if (bound->kind != SCALAR_CONSTANT) return "are bounded at run time, by the magnitude of the inputs";
    if (bound->number.real == FLT_MAX) return "have no bound";
    return formatted(g, "are proved to be at most %.3g in magnitude", bound->number.real);
}

// A gather reads a view from the view's own memory, which would need every row. With tables of the view's
// indices, it reads the rows themselves.
static const Scalar *gather_through_view(Graph *g, const Scalar *x, void *context) {
    (void)context;
    if (!x->source || !is_transparent(g, x->source) || !x->source->body->source) return x;
    const Scalar *element = x->source->body, *position[MAX_RANK];
    Axes axes = {axes_of(g, x->count), x->source->shape};
    for (int k = 0; k < element->count; k++) {
        const Scalar *index = element->args[k], *at[MAX_RANK];
        Axes own = axes_among(g, &axes, &index, 1);
        for (int axis = 0, rank = 0; axis < x->count; axis++)
            if (axes_contain(&own, g->axes[axis])) at[rank++] = x->args[axis];
        bool is_axis = own.variables.rank == 1 && index->index == own.variables.at[0];
        position[k] = is_axis              ? at[0]
                      : own.variables.rank ? load_at(g, stored_table(g, index, &own), at)
                                           : index;
    }
    return load_at(g, element->source, position);
}

static Value *open_views(Graph *g, Value *old, Value fields, void *context) {
    if (map_get(context, old)) fields.body = scalar_rewrite(g, fields.body, gather_through_view, NULL);
    return graph_build(g, fields);
}

// The set of values that gather from a view of packed rows.
static Map gathers_from_views(const Skipping *s) {
    Map gathers = {0};
    each (value, s->values) {
        Values operands = value_operands(s->g, *value);
        each (operand, operands)
            if (is_transparent(s->g, *operand) && reads_any(s->g, (*operand)->body, &s->packed))
                map_put(s->job, &gathers, *value, *value);
    }
    return gathers;
}

void skip_padding(Graph *g) {
    Skipping s = {g->job, g};
    const char *obstacle = g->padding == PADDING_DENSE ? "the option padding is 'dense'" : find_rows(&s);
    Map gathers = gathers_from_views(&s);
    if (gathers.count) {
        rewrite_graph(g, open_views, &gathers, NULL);
        s = (Skipping){g->job, g};
        obstacle = find_rows(&s);
    }
    if (!obstacle) obstacle = find_live_rows(&s);
    if (obstacle) {
        g->padding_note = formatted(g, "not skipped, since %s", obstacle);
        graph_set_origin(g, NULL);
        return;
    }
    g->padding_note = formatted(
        g,
        "skipped. Of the rows %s, the live ones are packed for %d attention%s.%s\n"
        "  Dot products %s. A sequence whose mask does not outweigh them runs dense.",
        shape_string(g, &s.rows.extents), s.masks.count, s.masks.count == 1 ? "" : "s",
        g->padding == PADDING_ZERO ? " Padded rows of outputs are 0." : "", describe_bound(g, s.bound));
    pack_rows(&s);
    graph_set_origin(g, NULL);
}
