// An ONNX file, as it is written. Strings are never NULL, and an omitted input or output is named "".
#pragma once

#include "base/file.h"
#include "import/call.h"

typedef Vec(const char *) Names;

typedef struct {
    const char *name;
    int type; // ONNX's number for it
    Integers sizes;
    Bytes bytes;      // the elements as they lie in memory,
    Integers numbers; // or one integer for each,
    bool is_external; // or where to find them
    const char *location, *offset, *length;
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
    ATTRIBUTE_TYPE = 13,
} AttributeKind;

// At most one of the last three is set. Numbers and lists of them are tensors too, and a list of strings
// is one text with spaces between them.
typedef struct {
    const char *name;
    const OnnxTensor *tensor;
    const char *text;
    struct Subgraph *graph;
} OnnxAttribute;

typedef struct Node {
    const char *name, *op, *domain; // the standard domain is ""
    Names inputs, outputs;
    Vec(OnnxAttribute) attributes;
} OnnxNode;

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
    Vec(OnnxNode) nodes;
    Vec(OnnxTensor) initializers;
    Vec(OnnxInput) inputs;
    Names outputs;
    // What onnx_schedule finds:
    Vec(const OnnxNode *) schedule; // the nodes that the outputs need, each after those that it reads
    Names captured;                 // the tensors that they need and that this graph does not define
} OnnxGraph;

typedef struct {
    OnnxGraph *graph;
    int64_t opset; // of the standard domain; 0 if the model names none
} OnnxModel;

OnnxModel onnx_read(Job *job, Bytes file);
// Schedules a graph and those inside it.
void onnx_schedule(Job *job, OnnxGraph *graph);
