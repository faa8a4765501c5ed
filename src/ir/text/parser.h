// The parser's stages. A statement's expressions become drafts: scalars as the user wrote them, in variables
// of their own, whose loads may be out of range. Securing a draft gives a scalar that keeps the graph's
// rules.
#pragma once

#include "ir/text/lexer.h"
#include "ir/text/spelling.h"

enum { MAX_NESTING = 1000 };

// An expression. One made only of literals and indices adapts: it takes the type of what it meets.
typedef struct Phrase {
    Token token;
    const Scalar *draft; // if it adapts, as an i64 or an f32
    bool adapts;
    bool
        wraps; // arithmetic on its literals has left the i64, so the draft says nothing of it in another type
    int depth;
    // How to build it in another type: from a literal, or else as a function or a choice of other phrases.
    const char *literal;
    Function function;
    bool floors; // the function is a division, by //
    struct Phrase *args[3];
    const Scalar *adapted; // the latest such build
} Phrase;

// The axes that a statement or a reduction ranges over.
typedef struct {
    Shape axes, extents;
} Ranges;

// Reductions may nest in text but not in scalars, so a draft has a load of a stand-in for each.
typedef struct {
    Token token;
    Function combine; // FN_NONE for attention
    bool drops_nan, marked_inline;
    Ranges inner, outer; // its own axes, and those around it that it mentions
    const Scalar *args[2];
} Reduction;

// A name that is bound inside a statement.
typedef struct Local {
    const struct Local *outer;
    const char *name;
    Phrase *phrase;
    const Expr *extent; // of an axis
} Local;

// Something in a draft that can fail, and where it was written.
typedef struct {
    Token token;
    const Scalar *divisor;
} Hazard;

// A name, and the table that it is in.
typedef struct {
    Map *table;
    const char *name;
} Definition;

typedef struct {
    Job *job;
    Graph *g;
    Lexer *lexer;
    Map values, sizes, outputs;  // by name
    Vec(Definition) definitions; // in order, so that a region can forget its own
    const Local *locals;
    int nesting;
    bool in_size; // what is being read is a size or a claim about sizes, so its integers do not wrap
    struct {
        int axes, visits;
        Map reductions; // from a stand-in
        Map hazards;    // from the draft of a load or of an integer division
    } statement;
} Parser;

// phrase.c: types.

Phrase *phrase_literal(Parser *p, Token token, const char *literal);
Phrase *phrase_index(Parser *p, Token token, const Expr *index);
Phrase *phrase_typed(Parser *p, Token token, const Scalar *draft, int depth);
// A function of one operand has it as both x and y.
Phrase *phrase_call(Parser *p, Token token, Function function, Phrase *x, Phrase *y);
// The operators /, // and %.
Phrase *phrase_divide(Parser *p, Token token, Phrase *x, Phrase *y);
Phrase *phrase_choose(Parser *p, Token token, Phrase *condition, Phrase *yes, Phrase *no);
Phrase *phrase_cast(Parser *p, Token token, Type type, Phrase *x);
Phrase *phrase_condition(Parser *p, Phrase *x);
// The draft of a phrase that must have this type, or adapt to it.
const Scalar *draft_as(Parser *p, Phrase *x, Type type);
// The draft of an integer of any type, as an i64.
const Scalar *draft_integer(Parser *p, Phrase *x);

// expression.c: grammar.

Phrase *parse_expression(Parser *p);
// A value's name and its indices, as a load.
Phrase *parse_load(Parser *p);
Value *parse_value_name(Parser *p);
Token parse_new_name(Parser *p);
Phrase *parse_sizes(Parser *p); // an expression of sizes alone
// An expression of sizes, which is made sure not to be negative.
const Expr *parse_extent(Parser *p);
// Whether `name <` comes at the token, with a name that means nothing yet.
bool starts_ranges(Parser *p, Token token);
// `i < m, j < n` and the closing symbol. The names stay bound until the caller restores p->locals.
Ranges parse_ranges(Parser *p, const char *closing);
const Local *find_local(const Parser *p, const char *name);
bool find_type(Token token, Type *type);
// Fails unless the reduction, scan or update that `token` spells takes the type.
void require_combines(Parser *p, Token token, Function combine, Type type);

// statement.c

void parse_statement(Parser *p);
// The name that a statement defines, which the table must lack.
const char *parse_defined_name(Parser *p, Map *table);

// declaration.c, flow.c and collective.c: more statements. Each starts after its keyword.

void parse_dimension(Parser *p);
void parse_seed(Parser *p);
void parse_rank(Parser *p);
void parse_input(Parser *p);
void parse_output(Parser *p);
void parse_constant(Parser *p);
void parse_when(Parser *p);
void parse_loop(Parser *p);
Value *accept_collective(Parser *p); // a right side; NULL unless one comes next
Type parse_element_type(Parser *p);  // with the colon before it
int64_t parse_count(Parser *p, const char *wanted);

// secure.c: proofs and checks. The results are written in the axes i0, i1, ...

typedef struct Place Place;
Place *place_over(Parser *p, const Ranges *ranges);
const Scalar *secure(Parser *p, Place *place, const Scalar *draft);
// `target` is the load of the element that is written.
Value *secure_scatter(Parser *p, const Ranges *ranges, const Scalar *active, const Scalar *target,
                      const Scalar *update, Function combine);
