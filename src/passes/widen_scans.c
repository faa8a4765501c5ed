// A running sum in f32 stops growing once its terms are small beside it, so one that may be long runs in f64.
#include "passes/passes.h"
#include "passes/rewrite.h"

enum { LONG_SCAN = 1 << 11 };

static Value *widen(Graph *g, Value *old, Value fields, void *context) {
    if (fields.op != OP_SCAN || fields.combine != FN_ADD || fields.type != TYPE_F32 ||
        expr_bounds(g->arith, fields.shape.at[fields.axis]).high <= LONG_SCAN)
        return rebuild(g, old, fields, context);
    Value *wide = graph_scan(g, fields.shape, scalar_cast(g, TYPE_F64, fields.body), fields.axis, FN_ADD);
    return graph_compute(g, fields.shape,
                         scalar_cast(g, TYPE_F32, load(g, wide, axes_of(g, fields.shape.rank))));
}

void widen_scans(Graph *g) { rewrite_graph(g, widen, NULL, NULL); }
