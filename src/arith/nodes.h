// How expressions are stored and built. Private to this folder.
#pragma once

#include "arith/arith.h"

typedef __int128 Wide; // holds any product of two coefficients

static inline Wide wide_abs(Wide x) { return x < 0 ? -x : x; }
static inline Wide wide_min(Wide x, Wide y) { return x < y ? x : y; }
static inline Wide wide_max(Wide x, Wide y) { return x > y ? x : y; }
static inline Wide wide_div(Wide x, Wide y) { return y ? x / y - (x % y && (x < 0) != (y < 0)) : 0; }
static inline Wide wide_mod(Wide x, Wide y) { return x - y * wide_div(x, y); }
// Of two numbers that are not both INT64_MIN or 0.
int64_t common_divisor(int64_t x, int64_t y);

typedef enum { NODE_ATOM, NODE_PRODUCT, NODE_EXPR } NodeKind;

typedef struct Node {
    struct Node *next;  // in its bucket
    struct Node *older; // among the temporary nodes
    uint64_t hash;
    NodeKind kind;
    bool temporary;
} Node;

// One bit for each variable mentioned. Variables may share a bit, so this only rules things out.
typedef uint64_t VariableMask;

typedef struct {
    Node node;
    Expr expr;
    VariableMask variables;
    unsigned kinds; // a bit for each kind of atom, at any depth
    int depth;      // of atoms inside each other
    Term terms[];
} ExprNode;

// What the facts in scope say of an atom.
typedef struct {
    Interval range;
    const Expr *value; // takes the atom's place in simplified expressions
    int age;           // of a variable: the number of the first condition about it, from 1; or 0
    bool listed;       // of a condition: it is among the facts
    bool retired;      // of a listed condition: later facts say all that it does
    bool explained;    // the relations that define it are among the facts
} Known;

enum { SAMPLE_COUNT = 6 };

typedef struct {
    Node node;
    Atom atom;
    const Atom *self;  // the factors of a term that is this atom alone
    const Expr *alone; // the atom as an expression
    VariableMask variables;
    unsigned kinds;
    int weight, depth;
    Known known;
    Vec(int) mentions;       // of a variable: the places in the list of facts of those that have it
    int moves[SAMPLE_COUNT]; // of a variable: how far it is from where it starts in each sample
    // Results remembered for as long as the stamp beside them is current.
    uint64_t image_stamp, range_stamp, simplified_stamp;
    const Expr *image, *simplified;
    Interval range;
    int age;
} AtomNode;

static inline const ExprNode *expr_node(const Expr *x) {
    return (const ExprNode *)((const char *)x - offsetof(ExprNode, expr));
}
static inline AtomNode *atom_node(const Atom *atom) {
    return (AtomNode *)((const char *)atom - offsetof(AtomNode, atom));
}
static inline const Expr *atom_alone(const Atom *atom) { return atom_node(atom)->alone; }
static inline VariableMask expr_variables(const Expr *x) { return expr_node(x)->variables; }
static inline bool expr_is_sum(const Expr *x) { return x->count + (x->constant != 0) > 1; }
static inline bool atom_is_condition(const Atom *atom) { return atom->kind >= ATOM_NONNEGATIVE; }
static inline bool atom_is_junction(const Atom *atom) { return atom->kind >= ATOM_AND; }
static inline bool atom_is_division(const Atom *atom) {
    return atom->kind == ATOM_DIV || atom->kind == ATOM_MOD;
}
static inline bool atom_is_extremum(const Atom *atom) {
    return atom->kind == ATOM_MIN || atom->kind == ATOM_MAX;
}
static inline int atom_arity(const Atom *atom) { return !!atom->args[0] + !!atom->args[1] + !!atom->args[2]; }

#define each_term(term, x) for (const Term *term = (x)->terms; term != (x)->terms + (x)->count; term++)
#define each_factor(factor, term)                                                                            \
    for (const Atom *const *factor = (term)->factors; factor != (term)->factors + (term)->degree; factor++)

// Heavier expressions are not reasoned about, which bounds the time and the stack that a walk over one takes.
enum { MAX_QUESTION_WEIGHT = 4096, MAX_DEGREE = 64 };

typedef struct Interner {
    Node **buckets;
    size_t count, capacity;
    Vec(Term) pending; // the terms of unfinished sums
    uint64_t walks;    // stamps the images of atoms
    // While `tolerant`, a number or an expression that grows too large sets `overflowed` and does not fail
    // the job. Whatever is built from then on is meaningless, and whoever clears the flag must discard it.
    bool tolerant, overflowed;
    // While `temporary`, new nodes go to the scratch space, which the next question reuses.
    bool temporary;
    Node *newest_temporary;
    char *scratch;
    size_t scratch_used, scratch_size;
} Interner;

// intern.c
Interner *interner_new(Job *job);
void interner_overflow(Arith *a, const char *what);
// Forgets the temporary nodes. They stay readable until the next one is made.
void interner_drop_temporaries(Arith *a);
const Expr *intern_sum(Arith *a, int64_t constant, int count, const Term *terms);
const Atom *const *intern_factors(Arith *a, int degree, const Atom *const *factors);
const Expr *intern_atom(Arith *a, AtomKind kind, const Expr *x, const Expr *y, const Expr *z);
int atom_compare(const Atom *x, const Atom *y);
int term_compare(const Term *x, const Term *y); // of the factors alone; the leading term is the least
int expr_compare(const Expr *x, const Expr *y);

// polynomial.c. A term of degree 0 is a constant. Equal lists of factors are one pointer.
typedef struct {
    Arith *arith;
    int start;
    Wide constant;
} Sum; // sums under way must end in the reverse of the order in which they began
Sum sum_begin(Arith *a);
void sum_add_term(Sum *sum, Term term);
void sum_add(Sum *sum, const Expr *x, Wide factor);
void sum_add_product(Sum *sum, const Expr *x, const Expr *y, Wide factor);
const Expr *sum_end(Sum *sum);
const Expr *expr_wide(Arith *a, Wide value);
const Expr *expr_term(Arith *a, Term term);
const Expr *expr_affine(Arith *a, const Expr *x, Wide factor, Wide amount); // factor*x + amount
const Expr *expr_add_product(Arith *a, const Expr *x, const Expr *y, const Expr *z,
                             Wide factor); // x + factor*y*z
bool expr_has_factor(const Expr *x, const Atom *atom);
bool expr_same_terms(const Expr *x, const Expr *y, int sign); // x - sign*y is a constant
Term term_gcd(Arith *a, Term x, Term y);
Term expr_content(Arith *a, const Expr *x);  // the greatest term that divides x, which is not 0
int64_t expr_coefficient_gcd(const Expr *x); // leaves out the constant; 0 if there is nothing else
// s such that x == s*atom + rest, where no term of the rest has the atom as a factor.
const Expr *expr_cofactor(Arith *a, const Expr *x, const Atom *atom);
typedef struct {
    const Expr *quotient, *remainder;
} Division;
// x == quotient*y + remainder, where the leading term of y, which is not 0, divides no term of the remainder.
Division expr_long_division(Arith *a, const Expr *x, const Expr *y);

// atoms.c
const Expr *expr_truth(Arith *a, const Expr *x); // x != 0, which is x itself for a condition
const Expr *expr_rebuild(Arith *a, AtomKind kind, const Expr *x, const Expr *y, const Expr *z);
const Expr *expr_tightened(Arith *a, const Expr *x); // the least multiple of x that is >= 0 just when x is

// walk.c
typedef const Expr *AtomMap(Arith *a, const Atom *atom, void *context);
const Expr *expr_map_factors(Arith *a, const Expr *x, AtomMap *map, void *context);
bool expr_contains(const Expr *x, const Atom *atom); // at any depth
// A copy of x that lasts, for use just after the temporary nodes are dropped.
const Expr *expr_make_lasting(Arith *a, const Expr *x);
