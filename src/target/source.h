// Prints kernels as C source. What a target spells its own way is in its dialect.
//
// Functions that return a string return an expression, after printing any statements that it needs.
#pragma once

#include "loops/kernel.h"

typedef struct Printer Printer;

typedef struct {
    // A loop whose iterations are lanes.
    void (*vector_loop)(Printer *p, const Statement *loop);
    // A reduction outside such a loop, which can have the lanes to itself.
    const char *(*reduction)(Printer *p, const Scalar *x);
    // The condition under which a store outside such a loop is made, if every lane gets there.
    const char *one_lane;
} Dialect;

// The parts that already have a name, in one pair of braces.
typedef struct Scope {
    Map scalars, vectors;
    struct Scope *outer;
} Scope;

struct Printer {
    Job *job;
    Graph *g;
    const Dialect *dialect;
    Text *out;
    int depth, temporaries;
    Map names;   // of variables
    Exprs sizes; // the variables that nothing here defines, which are n0, n1, ...
    Map shared;  // the set of parts that the statement uses more than once
    Scope *scope;
    bool in_lanes;  // inside a vector loop
    bool saturates; // arithmetic on sizes cannot wrap
};

Printer printer_new(Graph *g, const Dialect *dialect);
// A line that ends in { indents those after it, until one that starts with }.
void line(Printer *p, const char *format, ...) PRINTF_LIKE(2);
const char *temporary(Printer *p, const char *stem);
// The name of a variable that is about to be declared.
const char *declare(Printer *p, const Expr *variable);
const char *print_expr(Printer *p, const Expr *x);

// Names given between these two are forgotten, as are the facts assumed.
FactScope enter_block(Printer *p);
void leave_block(Printer *p, FactScope facts);
// Opens `for (from <= variable < to)` as such a block; close_loop ends it.
FactScope open_loop(Printer *p, const Expr *variable, const Expr *from, const Expr *to);
// The same, with text to put after the first value, and after the variable to advance it.
FactScope open_strided_loop(Printer *p, const Expr *variable, const Expr *from, const Expr *to,
                            const char *start, const char *step);
void close_loop(Printer *p, FactScope facts);

// Starts on the scalars of one statement.
void begin_scalars(Printer *p, Scalars scalars);
const char *print_scalar(Printer *p, const Scalar *x);
// The element that a flat load names.
const char *print_place(Printer *p, const Scalar *element);
// Records `text` as the meaning of x, under a new name of this C type if it is used again or is long.
const char *remember(Printer *p, Map *known, const Scalar *x, const char *type, const char *text);
// `function` of operands whose type has this suffix.
const char *print_call(Printer *p, Function function, const char *suffix, const char *const *operands);

// How a reduction prints its total, so that its loops are printed once for scalars and vectors.
typedef struct Accumulator {
    const char *type, *suffix, *identity;
    const char *(*print_term)(Printer *p, const Scalar *x, void *context);
    // If set, prints the innermost loop, over [from, to), adding to `total`.
    void (*innermost)(Printer *p, const Scalar *x, const Expr *from, const Expr *to, const char *total);
    void *context;
} Accumulator;

const char *print_accumulation(Printer *p, const Scalar *x, const Accumulator *accumulator);
// `total` combined with one term of the reduction x.
const char *print_step(Printer *p, const Scalar *x, const Accumulator *accumulator, const char *total);
Accumulator scalar_accumulator(Printer *p, const Scalar *x);

void print_block(Printer *p, Block block);
