#include "passes/passes.h"

#include "ir/verify.h"

static void (*const PASSES[])(Graph *g) = {
    keep_products_quantized, // before folding, which would expand the weights
    fold_constants,          // before fusion, which would mix constant work into kernels
    recognize_attention,     // before fusion, while softmax has one form
    narrow_broadcasts,       // before fusion, which must see what is read repeatedly
    widen_scans,             // before fusion, which takes in the casts
    round_products,          // after attention, which stays f32; before fusion, which takes in the casts
    fuse,                    // from here on, each value is a kernel or a stage of one
    recognize_activations,   // after fusion, when each is one expression
    split_axes,       // so that the next three find sequences, positions and heads on axes of their own
    narrow_to_reads,  // after fusion, when there are few values
    skip_padding,     // after narrowing, which settles what it can without looking at data
    limit_keys,       // for the attentions that are left dense
    choose_layouts,   // after fusion, so that only what is stored is laid out
    split_reductions, // last, since it hides the forms that the others look for
};

void run_passes(Graph *g) {
    for (int k = 0; k < COUNT_OF(PASSES); k++) {
        PASSES[k](g);
#ifdef PLIANT_SANITIZE
        graph_verify(g);
#endif
    }
}
