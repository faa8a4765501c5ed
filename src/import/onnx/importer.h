// What the parts of the ONNX importer share: the table of operators, and a node bound to its row.
#pragma once

#include "import/onnx/model.h"
#include "ops/ops.h"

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

typedef struct Call Call;
// Builds a node, and returns its first output.
typedef Value *Lowering(Graph *g, Call *c);

// One meaning of an op, which lasts from an opset until that of the op's next row.
//
// A signature is "inputs; attributes". `name?` is optional, `name...` takes all the inputs that are left, and
// `name=value` has a default. Inputs and attributes are both found by name, so a lowering need not know that
// an opset turned one into the other.
typedef struct {
    const char *name;
    int since;
    const char *signature;
    Lowering *lower;     // NULL for an op that works element by element, and is wholly one of these two:
    Function function;   // of its inputs, from left to right
    const char *formula; // of its inputs and attributes
} Operator;

// The tables. Each ends with a row of zeros.
extern const Operator ELEMENTWISE_OPERATORS[], SHAPE_OPERATORS[], REDUCTION_OPERATORS[], LAYER_OPERATORS[],
    WINDOW_OPERATORS[], INDEX_OPERATORS[], RESIZE_OPERATORS[], ATTENTION_OPERATORS[], CONTROL_OPERATORS[];

typedef struct {
    const char *name;
    bool is_attribute;
    Value *value;
    const char *text;
    const OnnxGraph *graph;
} Argument;

struct Call {
    Job *job;
    Graph *g;
    Scope *scope;
    const OnnxNode *node;
    const Operator *op;
    Vec(Argument) arguments; // those that the node gives or that have a default
    Values inputs;           // those that the node gives
    Value **outputs;         // one for each that the node names
};

// Graphs (onnx.c).

Value *scope_find(Scope *scope, const char *name);
// Builds a subgraph that has no inputs, and returns its outputs.
Values import_subgraph(Scope *outer, const OnnxGraph *graph);

// Tensors (tensor.c).

Type onnx_type(Graph *g, int64_t number);
Value *import_tensor(Importer *importer, const OnnxTensor *tensor);

// Binding a node to a signature (bind.c).

Call bind_node(Scope *scope, const OnnxNode *node, const Operator *op);

// Arguments, by name (arguments.c). Those called constant must be known at compile time.

const Argument *find_argument(const Call *c, const char *name); // NULL if it is absent
Value *optional(Call *c, const char *name);                     // likewise
Value *tensor(Call *c, const char *name);
const char *text(Call *c, const char *name);
// The position of a string among `choices`, which has a space between each two.
int choice(Call *c, const char *name, const char *choices);
Exprs size_list(Call *c, const char *name);
Shape size_shape(Call *c, const char *name);
const Expr *one_size(Call *c, const char *name);
Integers constant_integers(Call *c, const char *name);
int64_t constant_integer(Call *c, const char *name);
double constant_real(Call *c, const char *name);
bool flag(Call *c, const char *name); // false if it is absent
int constant_axis(Call *c, const char *name, int rank);
// Distinct axes in the order given. If the argument is absent, they are the first `count`.
Integers constant_axes(Call *c, const char *name, int rank, int count);
AxisSet constant_axis_set(Call *c, const char *name, int rank); // empty if it is absent
bool wants_output(const Call *c, int position);
void set_output(Call *c, int position, Value *value); // ignored unless the node wants it
