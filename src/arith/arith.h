// Symbolic integers: a normal form, scoped facts and a prover. Nothing here knows of tensors.
//
// The integers are mathematical: they never wrap, and a coefficient past 64 bits fails the job.
// Division floors and is total: x // 0 == 0 and x % 0 == x. A condition is an expression worth 0 or 1.
#pragma once

#include "base/containers.h"
#include "base/text.h"

typedef struct Expr Expr;

typedef enum {
    ATOM_VARIABLE,
    ATOM_DIV,
    ATOM_MOD,
    ATOM_MIN,
    ATOM_MAX,
    ATOM_SELECT,      // args[0] ? args[1] : args[2]
    ATOM_NONNEGATIVE, // args[0] >= 0
    ATOM_ZERO,        // args[0] == 0
    ATOM_NONZERO,     // args[0] != 0
    ATOM_AND,
    ATOM_OR,
} AtomKind;

typedef struct Atom {
    AtomKind kind;
    const char *name; // of a variable
    const Expr *args[3];
    uint64_t hash;
} Atom;

// A coefficient times one or more atoms. An atom repeats for each power.
typedef struct {
    int64_t coefficient;
    int degree;
    const Atom *const *factors;
} Term;

// A polynomial over atoms. Expressions are interned, so equal normal forms are one pointer.
// Terms and factors are ordered by structure, never by address or age.
struct Expr {
    int64_t constant;
    int count;
    const Term *terms;
    uint64_t hash; // of the structure: the same in every run
    int weight;    // the size of the expression written out as a tree, saturating
};

typedef struct Arith {
    Job *job;
    struct Interner *interner;
    struct Facts *facts;
} Arith;

Arith *arith_new(Job *job);

// Building. These use no facts, so their results hold everywhere.
const Expr *expr_int(Arith *a, int64_t value);
const Expr *expr_variable(Arith *a, const char *name); // one variable per name
const Expr *expr_atom(const Atom *atom);
const Expr *expr_add(Arith *a, const Expr *x, const Expr *y);
const Expr *expr_sub(Arith *a, const Expr *x, const Expr *y);
const Expr *expr_mul(Arith *a, const Expr *x, const Expr *y);
const Expr *expr_offset(Arith *a, const Expr *x, int64_t amount);
const Expr *expr_scale(Arith *a, const Expr *x, int64_t factor);
const Expr *expr_div(Arith *a, const Expr *x, const Expr *y);
const Expr *expr_ceil_div(Arith *a, const Expr *x, const Expr *y); // for y >= 1
const Expr *expr_mod(Arith *a, const Expr *x, const Expr *y);
const Expr *expr_min(Arith *a, const Expr *x, const Expr *y);
const Expr *expr_max(Arith *a, const Expr *x, const Expr *y);
const Expr *expr_abs(Arith *a, const Expr *x);
const Expr *expr_clamp(Arith *a, const Expr *x, const Expr *low,
                       const Expr *high); // `low` wins if they cross
const Expr *expr_select(Arith *a, const Expr *condition, const Expr *yes, const Expr *no);
const Expr *expr_eq(Arith *a, const Expr *x, const Expr *y);
const Expr *expr_ne(Arith *a, const Expr *x, const Expr *y);
const Expr *expr_lt(Arith *a, const Expr *x, const Expr *y);
const Expr *expr_le(Arith *a, const Expr *x, const Expr *y);
const Expr *expr_and(Arith *a, const Expr *x, const Expr *y);
const Expr *expr_or(Arith *a, const Expr *x, const Expr *y);
const Expr *expr_not(Arith *a, const Expr *condition);
const Expr *expr_in_range(Arith *a, const Expr *x, const Expr *extent); // 0 <= x < extent

// Looking inside.
static inline bool expr_is_constant(const Expr *x) { return x->count == 0; }
static inline bool expr_is(const Expr *x, int64_t value) { return x->count == 0 && x->constant == value; }
const Atom *expr_as_atom(const Expr *x); // NULL unless x is one atom, alone
bool expr_mentions(const Expr *x, const Expr *variable);
bool expr_divides(const Expr *x); // whether a // or a % is in it
typedef Vec(const Expr *) Exprs;
// Appends the variables of x that the list lacks.
void expr_collect_variables(Arith *a, const Expr *x, Exprs *variables);
// s such that x == s*variable + rest, where neither s nor rest mentions the variable; NULL if there is none.
const Expr *expr_stride(Arith *a, const Expr *x, const Expr *variable);
// q such that x == q*y as polynomials; NULL if there is none, or y is the constant 0.
const Expr *expr_exact_quotient(Arith *a, const Expr *x, const Expr *y);
// Replaces all the variables at once. Any other atom can be replaced too.
const Expr *expr_substitute(Arith *a, const Expr *x, int count, const Expr *const *variables,
                            const Expr *const *replacements);
// The value of x, wrapping on overflow. Allocates nothing.
typedef int64_t VariableValue(const Atom *variable, void *context);
int64_t expr_evaluate(const Expr *x, VariableValue *value_of, void *context);

// Facts hold from when they are assumed until the scope around them is left. Entering is cheap.
typedef int FactScope;
FactScope facts_enter(Arith *a);
void facts_leave(Arith *a, FactScope scope); // also leaves the scopes entered since
void assume(Arith *a, const Expr *condition);

// Asking. Each question ends within a fixed budget. Where the facts contradict, any answer is right.
typedef enum { UNKNOWN, PROVED, REFUTED } Verdict; // refuted: false for every value that the facts allow
Verdict prove(Arith *a, const Expr *condition);
bool proves(Arith *a, const Expr *condition); // prove() == PROVED, without trying to refute
typedef struct {
    int64_t low, high; // inclusive; INT64_MIN and INT64_MAX stand for no bound
} Interval;
Interval expr_bounds(Arith *a, const Expr *x);
// An expression equal to x wherever the facts hold, with what they decide taken out.
const Expr *expr_simplify(Arith *a, const Expr *x);

// Text, in Python's syntax.
void expr_print(Text *out, const Expr *x);
const char *expr_string(Arith *a, const Expr *x);
const Expr *expr_parse(Arith *a, const char *text);
// Parses the longest expression at *cursor and moves past it. `resolve` turns each name into its meaning.
typedef const Expr *NameResolver(const char *name, void *context);
const Expr *expr_parse_prefix(Arith *a, const char **cursor, NameResolver *resolve, void *context);
