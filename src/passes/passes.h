// The passes. Each takes the graph to an equal one.
#pragma once

#include "ir/graph.h"

void run_early_passes(Graph *g);
void run_late_passes(Graph *g);

void keep_products_quantized(Graph *g);
void fold_constants(Graph *g);
void recognize_attention(Graph *g);
void narrow_broadcasts(Graph *g);
void widen_scans(Graph *g);
void round_products(Graph *g);
void fuse(Graph *g);
void recognize_activations(Graph *g);
void split_axes(Graph *g);
void narrow_to_reads(Graph *g);
void skip_padding(Graph *g);
void limit_keys(Graph *g);
void choose_layouts(Graph *g);
void split_reductions(Graph *g);

// The constant that a value equals, if it reads only constants; otherwise the value.
Value *folded(Graph *g, Value *value);
