// What the importers share: a node of a model, bound to the signature in its op's row of a table.
#pragma once

#include "ops/ops.h"

// Each importer defines these for its own format.
struct Node;
struct Operator;
struct Scope;
struct Subgraph;

typedef Vec(int64_t) Integers;

// It has one of the last five.
typedef struct {
    const char *name;
    bool is_attribute; // a number, a word or the like, and not one of the model's tensors
    Value *value;
    const char *text;
    const struct Subgraph *graph;
    const Exprs *sizes;
    const Values *tensors; // NULL stands for one that is left out
} Argument;

typedef struct {
    Job *job;
    Graph *g;
    struct Scope *scope;
    const struct Node *node;
    const struct Operator *op;
    Vec(Argument) arguments; // those that the node gives or that have a default
    Values inputs;           // those that the node gives
    Value **outputs;         // one for each that the node names
} Call;

// Builds a node, and returns its first output.
typedef Value *Lowering(Graph *g, Call *c);

// Signatures (signature.c).
//
// A signature is "inputs; attributes". `name?` is optional, `name...` takes all the inputs that are left,
// `name*` too but needs none, and `name=value` has a default: a word, an integer, or a number with a point.

typedef struct {
    const char *name, *fallback;
    bool is_attribute, is_optional, takes_rest;
} Parameter;
typedef Vec(Parameter) Parameters;

Parameters parse_signature(Graph *g, const char *signature);
// `real` is the format's type for a number with a point.
Argument default_argument(Graph *g, const Parameter *parameter, Type real);

// Names with commas between them, each once.
typedef struct {
    Text text;
    Map listed;
} NameList;
void list_once(NameList *list, const char *name);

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
