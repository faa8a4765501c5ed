// A kernel is a nest of loops over flat buffers, which runs once for each of a number of independent tasks.
// Its expressions are the graph's scalars, and a reduction stays one of them until it is printed.
#pragma once

#include "ir/forms.h"

typedef struct {
    Value elements; // what flat loads name. It is first, so a load leads back to its buffer
    const char *name;
    Value *tensor;     // the value that it holds; NULL for plain scratch
    const Expr *count; // of scratch, which each thread has to itself; NULL for a parameter
    int dropped_axes;  // scratch that holds a tensor holds one position of its leading axes
    bool written;
    bool aligned; // it must start at a multiple of 16 bytes
} Buffer;
typedef Vec(Buffer *) Buffers;

static inline const Buffer *buffer_of(const Scalar *element) { return (const Buffer *)element->source; }

typedef enum {
    STATEMENT_LOOP,        // for begin <= variable < end: body
    STATEMENT_VECTOR_LOOP, // the same, with the iterations as lanes. On a CPU its body holds only stores
    STATEMENT_LET,         // variable = value, which is known to satisfy begin <= variable < end
    STATEMENT_IF,          // if value: body
    STATEMENT_STORE,       // places[k] = values[k], after all of the values are computed
    STATEMENT_CALL,        // function(arguments), and its result goes to places[0] if there is one
    STATEMENT_FUNCTION,    // defines function(parameters, operand), which runs body and gives `value`, if any
    STATEMENT_RETURN,
} StatementKind;

typedef struct {
    const Scalar *value; // NULL for a null pointer
    bool by_address;
    const char *function; // in place of a value
} Argument;

typedef struct Statement Statement;
typedef Vec(Statement *) Block;

struct Statement {
    StatementKind kind;
    const Expr *variable, *begin, *end;
    const Scalar *value;
    Scalars places, values;
    const char *function;
    Vec(Argument) arguments;
    const Axes *parameters;
    const Buffer *operand;
    Block body;
    Statement *parent;
    FactScope facts; // while it is being built
};

typedef struct {
    const Expr *variable, *value;
} Definition;

// A product that one of CUDA's libraries computes. A kernel without tensors only offers it, if its condition
// holds.
typedef struct {
    const char *library;
    int number;         // a pliant_routine
    const Expr *answer; // a variable that the offer defines: 0 if the product is not taken
    Exprs sizes;        // the fields of a pliant_product, from `batch` on
    Value *left, *right, *sums;
} Routine;

typedef struct {
    Job *job;
    Graph *g;
    const char *name;
    const Origin *origin;
    Buffers buffers;
    Vec(Definition) definitions; // that come before the tasks, on a CPU
    const Expr *task, *tasks;
    const Expr *work;         // of one task, in additions
    const Expr *operations;   // for reports: the multiplies and adds of its products
    const Expr *terms;        // for reports: a bound on how often it reads any one tensor
    const Expr *condition;    // on sizes, if the kernel is one of several ways to do its work
    int threads;              // that share a task, on a device
    const Expr *used_threads; // if sizes decide that, and `threads` is only the most
    const Expr *limit;        // on sizes, if it cannot take them all
    const char *past_limit;   // the error then
    const char *family;       // on a device, kernels with the same one may share a launch
    Value *copied;            // if all that it does is to copy this tensor
    const Routine *routine;   // in place of statements
    Statement *root, *open;
    Map buffers_by_value;
} Kernel;

Kernel *kernel_new(Graph *g, const char *name);
// A variable of the kernel's own. No size has such a name.
const Expr *kernel_variable(Kernel *k, const char *name);

// Buffers. A tensor becomes a parameter when it is first used, unless it was made local before that.

Buffer *kernel_parameter(Kernel *k, Value *tensor);
void kernel_keep_local(Kernel *k, Value *tensor, int dropped_axes);
Buffer *kernel_scratch(Kernel *k, const char *name, Type type, const Expr *count);
const Scalar *element(Kernel *k, Buffer *buffer, const Expr *offset);
// The position (i0, i1, ...), with 0 along each axis of size 1, which gets no loop.
Shape loop_position(Graph *g, const Shape *shape);
// A load of `tensor` there, from its own memory even if it is a view.
const Scalar *stored_element(Graph *g, Value *tensor);
// The element of `tensor` at (i0, i1, ...), as a place to store to.
const Scalar *kernel_result(Kernel *k, Value *tensor);
// x with each load of a tensor made a load of its buffer, simplified under the facts.
const Scalar *kernel_flatten(Kernel *k, const Scalar *x);

// Statements. Each goes into the innermost open one, and is flattened there.

// Opens the loop over tasks, and returns its variable. end_kernel closes all that is open.
const Expr *begin_tasks(Kernel *k, const Expr *tasks, const Expr *work);
void end_kernel(Kernel *k);
const Expr *begin_loop(Kernel *k, const Expr *variable, const Expr *from, const Expr *to);
const Expr *begin_vector_loop(Kernel *k, const Expr *variable, const Expr *from, const Expr *to);
void begin_if(Kernel *k, const Scalar *condition);
void end(Kernel *k);
// Names a value that lies in [from, to), or returns it if it needs no name.
const Expr *let(Kernel *k, const char *name, const Expr *value, const Expr *from, const Expr *to);
// The same for an index in [0, extent) that depends on data.
const Expr *let_loaded(Kernel *k, const char *name, const Scalar *value, const Expr *extent);
// Defines `axes` as the position at a row-major offset.
void let_axes(Kernel *k, const Axes *axes, const Expr *offset);
void store(Kernel *k, const Scalar *place, const Scalar *value);
void store_all(Kernel *k, int count, const Scalar *const *places, const Scalar *const *values);
void emit_call(Kernel *k, const Scalar *place, const char *function, int count, const Argument *arguments);
void emit_return(Kernel *k);
// Opens a function for a template to call, at a position inside `parameters`. Unless `operand` is NULL, the
// template also passes a pointer to elements of that type, for which this returns a buffer.
Buffer *begin_function(Kernel *k, const char *name, Axes parameters, const Type *operand);
Argument end_function(Kernel *k, const Scalar *result);

#define call(k, place, function, ...)                                                                        \
    emit_call(k, place, function, COUNT_OF(((Argument[]){__VA_ARGS__})), (Argument[]){__VA_ARGS__})
static inline Argument number_argument(Kernel *k, const Expr *x) { return (Argument){scalar_index(k->g, x)}; }
static inline Argument address_argument(Kernel *k, Buffer *buffer, const Expr *offset) {
    return (Argument){element(k, buffer, offset), true};
}

static inline bool kernel_offers(const Kernel *k) { return k && k->routine && !k->routine->sums; }
// Those that it needs in order to run.
Exprs kernel_variables(const Kernel *k);
// Assumes what holds inside a statement, or after it if it is a let.
void assume_statement(Graph *g, const Statement *statement);
