#include "ir/allowance.h"

#include <math.h>

#include "ir/transform.h"

enum { FREE_BYTES = 256 << 20, BYTES_PER_WEIGHT_BYTE = 64, STEPS_PER_BYTE = 16 };

// Time is paid for in bytes too. Doubles do not overflow.
static double cost_of(Graph *g, const Value *x) {
    Scalars parts = value_parts(g, x);
    double positions = (double)shape_static_count(&x->domain), steps = positions * parts.count;
    each (part, parts)
        if ((*part)->extents) steps *= fmax(1, (double)shape_static_count((*part)->extents));
    double elements = fmax(positions, (double)shape_static_count(&x->shape));
    return elements * TYPES[x->type].bytes + steps / STEPS_PER_BYTE;
}

void allowance_note_computed(Graph *g, const void *data) { map_put(g->job, &g->accounted, data, data); }

bool allowance_spend(Graph *g, Values values) {
    double cost = 0;
    each (next, values) {
        const Value *x = *next;
        if (x->body) {
            cost += cost_of(g, x);
        } else if (!map_get(&g->accounted, x->data)) {
            map_put(g->job, &g->accounted, x->data, x);
            g->folding_spent -=
                BYTES_PER_WEIGHT_BYTE * (double)shape_static_count(&x->shape) * TYPES[x->type].bytes;
        }
    }
    if (g->folding_spent + cost > FREE_BYTES) return false;
    g->folding_spent += cost;
    return true;
}
