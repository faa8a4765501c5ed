#include "passes/passes.h"

#include "ir/verify.h"

typedef void Pass(Graph *g);

static Pass *const EARLY_PASSES[] = {
    keep_products_quantized, // before folding, which would expand the weights
    fold_constants,          // before fusion, which would mix constant work into kernels
    recognize_attention,     // before fusion, while softmax has one form
    narrow_broadcasts,       // before fusion, which must see what is read repeatedly
    widen_scans,             // before fusion, which takes in the casts
    round_products,          // after attention, which stays f32; before fusion, which takes in the casts
    fuse,                    // from here on, each value is a kernel or a stage of one
    recognize_activations,   // after fusion, when each is one expression
    split_axes,      // so that the next three find sequences, positions and heads on axes of their own
    narrow_to_reads, // after fusion, when there are few values
    skip_padding,    // after narrowing, which settles what it can without looking at data
    limit_keys,      // for the attentions that are left dense
};

// Sharding comes between the two lists: heads have axes of their own by then, and layouts suit each share.
static Pass *const LATE_PASSES[] = {
    choose_layouts,   // after fusion, so that only what is stored is laid out
    split_reductions, // last, since it hides the forms that the others look for
};

static void run_list(Graph *g, Pass *const *passes, int count) {
    for (int k = 0; k < count; k++) {
        passes[k](g);
#ifdef PLIANT_SANITIZE
        graph_verify(g);
#endif
    }
}

void run_early_passes(Graph *g) { run_list(g, EARLY_PASSES, COUNT_OF(EARLY_PASSES)); }
void run_late_passes(Graph *g) { run_list(g, LATE_PASSES, COUNT_OF(LATE_PASSES)); }
