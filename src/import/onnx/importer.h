// What the parts of the ONNX importer share: the table of operators, and a node bound to its row.
#pragma once

#include "import/call.h"
#include "import/onnx/model.h"
#include "ops/window.h"

typedef struct {
    Job *job;
    Graph *g;
    int64_t opset;
    const char *directory;
    Map files; // the Bytes of each external data file, by location
} Importer;

// The tensors that the nodes of one graph can see.
typedef struct Scope {
    Importer *importer;
    struct Scope *outer;
    Map values, initializers;
} Scope;

// One meaning of an op, which lasts from an opset until that of the op's next row.
// Inputs and attributes are both found by name, so a lowering need not know that an opset turned one into the
// other.
typedef struct Operator {
    const char *name; // after its domain, unless that is the standard one
    int since;        // an opset of the standard domain
    const char *signature;
    Lowering *lower;     // NULL for an op that works element by element, and is wholly one of these two:
    Function function;   // of its inputs, from left to right
    const char *formula; // of its inputs and attributes
} Operator;

// The tables. Each ends with a row of zeros.
extern const Operator ELEMENTWISE_OPERATORS[], SHAPE_OPERATORS[], REDUCTION_OPERATORS[], LAYER_OPERATORS[],
    NORM_OPERATORS[], LOSS_OPERATORS[], WINDOW_OPERATORS[], INDEX_OPERATORS[], RESIZE_OPERATORS[],
    ATTENTION_OPERATORS[], CONTROL_OPERATORS[], SCAN_OPERATORS[], CONTAINER_OPERATORS[],
    RECURRENT_OPERATORS[], QUANTIZED_OPERATORS[], VISION_OPERATORS[], SIGNAL_OPERATORS[], RANDOM_OPERATORS[],
    FUSED_OPERATORS[], FUSED_ATTENTION_OPERATORS[], COLLECTIVE_OPERATORS[];

// What the tables share.

#define WINDOW_ATTRIBUTES "auto_pad=NOTSET dilations? pads? strides? "
#define CONV_ATTRIBUTES WINDOW_ATTRIBUTES "kernel_shape? group=1 "
Window window_of(Graph *g, Call *c); // from those attributes, for the inputs "x" and "weights"

// Graphs (onnx.c).

Value *scope_find(Scope *scope, const char *name);
// Builds a subgraph on a value for each of its inputs, and returns its outputs.
Values import_subgraph(Scope *outer, const OnnxGraph *graph, Values inputs);

// Tensors (tensor.c).

Type onnx_type(Graph *g, int64_t number);
// The type that an attribute names, unless it is absent or 0.
Type type_or(Call *c, const char *name, Type otherwise);
Value *import_tensor(Importer *importer, const OnnxTensor *tensor);

// Binding a node to a signature (bind.c).

Call bind_node(Scope *scope, const OnnxNode *node, const Operator *op);
bool wants_output(const Call *c, int position);
void set_output(Call *c, int position, Value *value); // ignored unless the node wants it
// Sets all the outputs, and returns the first.
Value *set_outputs(Call *c, Values outputs);
// An attribute that must be a graph with so many inputs, and with `extra` outputs more than the node.
const OnnxGraph *subgraph(Call *c, const char *name, int inputs, int extra);
