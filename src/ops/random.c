// Random tensors. An element is a hash of the run's seed, its draw and its offset, so it needs no state and
// is the same on any number of threads.
#include <math.h>

#include "ir/flow.h"
#include "ir/text_form.h"
#include "ops/normalize.h"
#include "ops/random.h"

// Number `counter` of the SplitMix64 sequence that starts at `key`.
static const Scalar *mix(Graph *g, const Scalar *key, const Scalar *counter) {
    static const char SPLIT_MIX[] = "let a = key + (n + 1) * 11400714819323198485,"
                                    "b = (a ^ a >> 30) * 13787848793156543929,"
                                    "c = (b ^ b >> 27) * 10723151780598845931 in c ^ c >> 31";
    return scalar_formula(g, SPLIT_MIX, 2,
                          (Binding[]){{"key", key}, {"n", scalar_cast(g, TYPE_U64, counter)}});
}

// Each draw in the graph has a key of its own, and so has each iteration of the loops around it.
static Value *new_key(Graph *g) {
    const Scalar *key = mix(g, scalar_of(g, TYPE_U64, 0), scalar_index(g, graph_seed(g)));
    key = mix(g, key, scalar_of(g, TYPE_U64, g->draws++));
    for (const Region *region = g->region; region; region = region->outer)
        if (region->opener->op == OP_LOOP) key = mix(g, key, scalar_index(g, region->opener->flow->counter));
    return graph_compute(g, (Shape){0}, key);
}

Value *op_uniform(Graph *g, Type type, Shape shape) {
    require(g, type_is_float(type), "random numbers are floats, not %s", TYPES[type].name);
    if (type_only_stores(type)) type = TYPE_F32;
    int digits = type == TYPE_F32 ? 24 : 53;
    Shape position = axes_of(g, shape.rank);
    const Scalar *bits = mix(g, only_element(g, new_key(g)), scalar_index(g, flatten(g, &position, &shape)));
    const Scalar *top = scalar_binary(g, FN_SHR, bits, scalar_of(g, TYPE_U64, 64 - digits));
    const Scalar *whole = scalar_cast(g, type, scalar_cast(g, TYPE_I64, top));
    return op_full(g, shape, scalar_binary(g, FN_MUL, whole, scalar_of(g, type, ldexp(1, -digits))));
}

// Box and Muller's transform.
Value *op_normal(Graph *g, Type type, Shape shape) {
    Value *radial = op_uniform(g, type, shape);
    Value *angular = op_uniform(g, type, shape);
    return FORMULA(g, "sqrt(-2 * log(1 - u)) * cos(6.283185307179586 * v)", {"u", radial}, {"v", angular});
}

Value *op_categorical(Graph *g, Value *logits, const Expr *count) {
    require_rank(g, "the logits", logits, 2, 2);
    Value *totals = op_scan(g, FN_ADD, op_softmax(g, op_cast(g, TYPE_F64, logits), 1), 1, false);
    Value *draws = op_uniform(g, TYPE_F64, SHAPE(logits->shape.at[0], count, expr_int(g->arith, 1)));
    totals = op_unsqueeze(g, totals, one_axis(1));
    Value *passed = FORMULA(g, "i64(total <= draw * whole && total < whole)", {"total", totals},
                            {"draw", draws}, {"whole", op_reduce(g, FN_MAX, totals, one_axis(2))});
    return op_squeeze(g, op_reduce(g, FN_ADD, passed, one_axis(2)), one_axis(2));
}
