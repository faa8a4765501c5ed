// An ONNX file, as it is written. Strings are never NULL, and an omitted input or output is named "".
#pragma once

#include "base/file.h"
#include "import/call.h"

typedef Vec(const char *) Names;

typedef struct OnnxTensor {
    const char *name;
    int type; // ONNX's number for it
    Integers sizes;
    Bytes bytes;      // the elements as they lie in memory,
    Integers numbers; // or one integer for each,
    bool is_external; // or where to find them
    const char *location, *offset, *length;
    const struct OnnxTensor *values, *indices; // of a sparse one, which is 0 elsewhere
} OnnxTensor;

typedef enum {
    ATTRIBUTE_FLOAT = 1,
    ATTRIBUTE_INT = 2,
    ATTRIBUTE_STRING = 3,
    ATTRIBUTE_TENSOR = 4,
    ATTRIBUTE_GRAPH = 5,
    ATTRIBUTE_FLOATS = 6,
    ATTRIBUTE_INTS = 7,
    ATTRIBUTE_STRINGS = 8,
    ATTRIBUTE_SPARSE_TENSOR = 11,
    ATTRIBUTE_TYPE = 13,
} AttributeKind;

// At most one of `tensor`, `text` and `graph` is set. Numbers and lists of them are tensors too, and a list
// of strings is one text with spaces between them.
typedef struct {
    const char *name;
    const OnnxTensor *tensor;
    const char *text;
    struct Subgraph *graph;
    const char *reference; // in a function: the attribute of the call that it stands for, or ""
} OnnxAttribute;
typedef Vec(OnnxAttribute) OnnxAttributes;

typedef struct Node {
    const char *name, *op; // the op comes after its domain and a dot, unless that is the standard one
    Names inputs, outputs;
    OnnxAttributes attributes;
} OnnxNode;
typedef Vec(OnnxNode) OnnxNodes;

typedef struct {
    int64_t value; // negative unless the size is fixed
    const char *name;
} OnnxSize;

typedef struct {
    const char *name;
    bool is_tensor, has_shape;
    int type;
    Vec(OnnxSize) sizes;
} OnnxInput;

typedef struct Subgraph {
    OnnxNodes nodes;
    Vec(OnnxTensor) initializers;
    Vec(OnnxInput) inputs;
    Names outputs;
    // What onnx_schedule finds:
    Vec(const OnnxNode *) schedule; // the nodes that the outputs need, each after those that it reads
    Names captured;                 // the tensors that they need and that this graph does not define
} OnnxGraph;

typedef struct {
    const char *op; // as a node that calls it has it
    Names inputs, outputs;
    OnnxAttributes defaults;
    OnnxNodes nodes;
} OnnxFunction;

typedef struct {
    OnnxGraph *graph;
    Vec(OnnxFunction) functions;
    int64_t opset; // of the standard domain; 0 if the model names none
} OnnxModel;

OnnxModel onnx_read(Job *job, Bytes file);
// The model's graph, without calls of its functions.
OnnxGraph *onnx_inline(Job *job, const OnnxModel *model);
// Schedules a graph and those inside it.
void onnx_schedule(Job *job, OnnxGraph *graph);
