// Sequences and optionals. Among the importer's values, a stand-in takes the place of each.
//
// Only inputs that a signature calls `sequence` or `anything` may be stand-ins.
#pragma once

#include "import/onnx/importer.h"
#include "ops/sequence.h"

// An optional sequence is a sequence that may be absent, and an optional tensor is such a sequence of one.
typedef struct {
    Sequence sequence;
    const Expr *present;
    bool is_tensor;
} Container;

Value *stand_in(Graph *g, Container container);
// NULL for a tensor.
static inline const Container *container_of(const Value *x) { return x->op == OP_INPUT ? x->data : NULL; }
// Returns x, which `what` names in the message if it is no tensor.
Value *require_tensor(Graph *g, const char *what, Value *x);
