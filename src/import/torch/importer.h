// What the parts of the PyTorch importer share: the table of operators, tensors that may alias, and nodes.
#pragma once

#include "import/call.h"
#include "import/torch/archive.h"

typedef enum {
    VIEW = 1,        // the results share the memory of the first argument
    MAY_COPY = 2,    // with VIEW: unless they need another type or order of elements, as the file tells
    OF_STORAGE = 4,  // with VIEW: the first argument stands for all the tensor that it is a view of
    AS_VECTORS = 8,  // a tensor of rank 0 counts as a vector of one element, so it has an axis to name
    CAST_FIRST = 16, // the first argument is converted to the type of the result
    WITH_PARTS = 32, // it takes or gives complex tensors as they are stored: see operators/complex.c
} Traits;

// `names` has spaces between ops that differ in nothing. A name stands for all the overloads of an ATen op,
// unless it names one, and for its forms that work in place (`add_`) or copy (`view_copy`).
//
// Arguments are found by name. One that is required may have another name, if it stands at its position.
// Those before the semicolon take part in type promotion, except for a `condition` and a `mask`.
typedef struct Operator {
    const char *names;
    const char *signature; // NULL for an op whose arguments have no names
    Lowering *lower;       // NULL for an op that works element by element, and is wholly one of these two:
    Function function;     // of its arguments
    const char *formula;   // likewise
    Traits traits;
} Operator;

// The tables. Each ends with a row of zeros.
extern const Operator ATEN_ELEMENTWISE[], ATEN_VIEWS[], ATEN_SHAPES[], ATEN_FACTORIES[], ATEN_REDUCTIONS[],
    ATEN_LAYERS[], ATEN_WINDOWS[], ATEN_RESAMPLING[], ATEN_INDEXING[], ATEN_CONTROL[], ATEN_RECURRENT[],
    ATEN_FOURIER[], TORCH_COLLECTIVES[];

// A tensor or a Python number. Ops in place replace its value.
typedef struct Tensor {
    Value *value;
    Json meta;              // its type and strides as they were traced; NULL for a number
    struct Tensor *base;    // what it is a view of, if anything,
    Call *view;             // by this call, or else the whole of it,
    int output;             // as this result
    struct Tensor *storage; // of a view: the last in its chain of bases
    int writes;             // to its storage so far, or for a view until `value` was made
    int *shared_writes;     // of a storage: to it and to all that overlap it, if any do
    int shared_writes_seen; // when `value` was made
} Tensor;
typedef Vec(Tensor *) Tensors;

// The tensors of one graph. A subgraph sees only its arguments.
typedef struct Scope {
    Job *job;
    Graph *g;
    Map *operators;      // each Operator, by each of its names
    struct Sizes *sizes; // what the file's symbols stand for
    Json graph;
    Map tensors;
} Scope;

typedef struct Node {
    JsonList inputs;
    Map operands;                // the Tensor of each argument that is one, by its name in the signature
    Tensors listed;              // the items of its first argument that is a list
    Tensors results;             // with their `meta`, before they have values
    Type number_type;            // of those that are Python's numbers
    const Operator *complex_row; // which computes it, if it involves complex tensors
} Node;

// From targets to rows (lookup.c).

typedef struct {
    const Operator *op; // NULL if there is none
    bool in_place, copies;
} Form;

Map *index_operators(Job *job);
const char *short_name(const char *target);
Form find_form(Job *job, Map *operators, const char *target);
// The row that computes a bound call in place of its own, if it involves complex tensors; otherwise NULL.
const Operator *complex_row(const Call *c, const char *target);
// Fails with a list of all the ops that have no row.
void require_supported(Scope *scope);

// Nodes (nodes.c).

void import_nodes(Scope *scope);
// The results of a graph, given as the content of an `as_graph`.
Tensors import_torch_subgraph(const Scope *outer, Json subgraph, Tensors arguments);
// Runs a call's row, and leaves the values in its outputs.
void lower_call(Call *c);
Call copy_of_call(const Call *c); // with arguments of its own
Type result_type(const Call *c);
void set_result(Call *c, int position, Value *value); // ignored unless the node has that many
Value *set_results(Call *c, Values values);           // all of them; returns the first

// Arguments in the file (bind.c).

// The name that an argument refers to; NULL for a literal.
const char *referred_name(Job *job, Json argument);
void define_tensor(Scope *scope, const char *name, Tensor *tensor);
Tensor *tensor_named(Scope *scope, const char *name);
Json traced_meta(Job *job, Json graph, Json argument); // NULL unless it refers to a tensor
// A new tensor for a name that the graph defines, with what the file says of it.
Tensor *declared_tensor(Scope *scope, Json argument);
// What one argument holds: a tensor, a number, a list of them, or nothing for None.
Tensors tensors_in(Scope *scope, Json argument);
void bind_arguments(Call *c, Node *node);
Tensor *operand(const Call *c, const char *name); // NULL if it is absent, or is no tensor
Tensor *traced_self(const Call *c);               // the operand "self", which must be there
Values tensor_list(Call *c, const char *name);
Values optional_tensors(Call *c, const char *name); // with NULL for each None
// A size for each axis of space, of which one may stand for all.
Shape for_each_axis(Call *c, const char *name, int rank);
void refuse_dropout(Call *c, const char *probability); // unless that argument is 0
// The axis of `self` that an argument names.
int self_axis(Call *c, const char *name);

// Tensors in the file (tensor.c).

// The type of a Python number in an argument with this tag.
Type number_type(const char *tag);
bool is_complex(Job *job, Json meta);   // false for NULL
Type element_type(Graph *g, Json meta); // of each part, if it is complex
Type traced_type(Graph *g, Json meta);  // of an input or a weight, which must be real
// As in the example that was traced, with a stride for each size. What depended on data is negative.
typedef struct {
    Integers sizes, strides;
} Layout;
Layout traced_layout(Job *job, Json meta);
Value *import_stored(Graph *g, Archive *archive, const char *name);

// Views and writes (aliases.c).

Value *tensor_read(Graph *g, Tensor *tensor);
void tensor_write(Graph *g, Tensor *tensor, Value *value);
Tensor *storage_of(Tensor *tensor);
// Makes `alias` another name for a tensor.
void become_alias(Tensor *alias, Tensor *tensor);
// Makes a result of a call a view of its first argument, if it is one in PyTorch.
void link_view(Call *c, int output);
// Says that a result shares a tensor's memory in a way that is not followed: once either has been written,
// reading the other is refused.
void link_overlap(Call *c, int output, Tensor *source);
// What a call's first argument becomes, if `value` is written to the view that `view` takes of it.
Value *write_through(Graph *g, Call *c, Lowering *view, Value *value);

// Complex tensors (operators/complex.c).

extern const Operator ON_COMPLEX[];
bool involves_complex(const Call *c);
Value *join_parts(Graph *g, Value *real, Value *imaginary);

// Type promotion (promote.c).

// PyTorch's result_type, of the arguments that take part.
Type common_type(const Call *c);
// Converts those arguments, and the numbers after them, to the type that the op computes in.
void promote_arguments(Graph *g, Call *c);
// The one or more tensors of a list, converted to the type of the result.
Values promoted_list(Graph *g, Call *c, const char *name);
Value *apply_formula(Graph *g, Call *c, const char *formula); // of the arguments, promoted

// The signature and where it is valid (sizes.c, guards.c).

// Declares the user's inputs, given as arguments, and ensures what the program assumes of their sizes.
void import_user_inputs(Scope *scope, Json program, JsonList arguments);
// A size, a stride or an offset of the file, which must follow from the sizes of the inputs.
const Expr *size_in_graph(Scope *scope, Json size);
// An integer as a size. One too large for that fails the run, where graph_size would saturate.
const Expr *exact_size(Graph *g, const Scalar *x);
// `names` and `inputs` are the user's, with NULL for those that were constant.
void ensure_guards(Graph *g, Json program, const char *const *names, Values inputs);
