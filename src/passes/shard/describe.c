// The sharding plan, for people to read.
#include <inttypes.h>

#include "ir/transform.h"
#include "passes/shard/cuts.h"

static const char *describe_shares(Graph *g, const Cut *cut) {
    Text text = text_new(g->job);
    if (cut->outer > 1) text_printf(&text, "%" PRId64 " x ", cut->outer);
    if (!expr_is_constant(cut->units))
        return formatted(g, "%s in equal runs", expr_string(g->arith, cut->units));
    for (int rank = 0; rank < g->ranks.count; rank++)
        text_printf(&text, "%s%" PRId64, rank ? " + " : "(", share_of(g, cut->units, rank).count->constant);
    text_printf(&text, ")");
    if (cut->inner > 1) text_printf(&text, " x %" PRId64, cut->inner);
    return text_string(&text);
}

static void describe_cut(const Sharding *s, const Value *value, const Cut *cut, Text *out) {
    Graph *g = s->g;
    text_printf(out, "  %s %s: ", origin_string(g, value->origin), shape_string(g, &value->shape));
    if (cut->is_reduced)
        text_printf(out, "partial over %s, then all-reduced\n", describe_shares(g, cut));
    else
        text_printf(out, "axis %d as %s%s\n", cut->axis, describe_shares(g, cut),
                    map_get(&s->gathered, value) ? ", then gathered" : "");
}

static void describe_mixture(Graph *g, const Mixture *mixture, Text *out) {
    text_printf(out, "  a mixture of %d experts, with ragged dispatch and combine\n", mixture->count);
    for (int k = 0; k < mixture->count; k++)
        text_printf(out, "    on rank %d: the expert that ends with %s\n", k / experts_per_rank(g, mixture),
                    origin_string(g, mixture->items[k].exit->origin));
}

void describe_sharding(const Sharding *s, Text *out) {
    text_printf(out, "sharding: all else is replicated\n");
    each (value, s->order) {
        const Cut *cut = map_get(&s->cuts, *value);
        const Mixture *mixture = map_get(&s->mixtures, *value);
        if (cut) describe_cut(s, *value, cut, out);
        if (mixture && mixture->items[0].exit == *value) describe_mixture(s->g, mixture, out);
    }
}
