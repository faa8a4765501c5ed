// The parts that reason from facts. Private to this folder.
//
// Every function here may give up, and none may be wrong. They run only within a question, whose fuel they
// share.
#pragma once

#include "arith/nodes.h"

typedef struct {
    int facts, changes, sample_conditions;
    bool contradictory;
} Checkpoint;

// A list of conditions, the last first. Lists are interned, so the same assumptions are one pointer.
typedef struct Premises {
    const struct Premises *earlier;
    const Expr *condition;
} Premises;

typedef struct {
    const Premises *premises; // its condition, and those before it
    Checkpoint before;        // set once it has been learnt
} Assumption;

typedef struct {
    AtomNode *atom;
    Known before;
} Change;

typedef struct {
    const Expr *condition;
    int moves_before;
    unsigned lost_before;
} SampleCondition;

typedef struct {
    int *place, before;
} Move;

typedef struct {
    Vec(SampleCondition) conditions; // the samples are brought to meet them only when they are consulted
    int met;
    Vec(Move) moves;
    unsigned lost; // a bit for each sample that could not meet them
} Samples;

enum { MAX_SPLITS = 12 };

typedef struct Facts {
    Vec(Assumption) assumptions; // as they were given; they are learnt when a question needs them
    int learnt;
    Map premises, answers;
    Vec(const Atom *) list; // what was learnt: comparisons and disjunctions
    Vec(Change) changes;    // undone on leaving a scope
    bool contradictory;
    Samples samples;
    Vec(const Atom *) narrowed;              // the facts about these are due another look
    uint64_t stamp;                          // changes whenever anything known does
    const Atom *spare_variables[MAX_SPLITS]; // for the prover to bring in, one at most for each split
    int fuel, nesting;
    bool wary; // set by the prover: look for a contradiction in each new fact
} Facts;

enum { QUESTION_FUEL = 20000, MAX_REASONING_DEPTH = 100 };

static inline bool spend_fuel(Arith *a, int amount) {
    Facts *facts = a->facts;
    if (facts->fuel < amount || facts->nesting > MAX_REASONING_DEPTH || a->interner->overflowed) return false;
    facts->fuel -= amount;
    return true;
}

static inline const Known *known_of(const Atom *atom) { return &atom_node(atom)->known; }
static inline bool is_point(Interval range) { return range.low == range.high; }
// Whether a comparison only bounds one atom by a constant, which that atom's range then tells.
static inline bool bounds_one_atom(const Atom *fact) {
    return fact->kind <= ATOM_ZERO && fact->args[0]->count == 1 && fact->args[0]->terms[0].degree == 1;
}

// range.c: constant bounds by interval arithmetic.
Interval range_between(Wide low, Wide high); // widened where it does not fit
Interval range_of(Arith *a, const Expr *x);
Interval range_of_atom(Arith *a, const Atom *atom);
// Narrows the ranges of the factors of x, given that sign*x >= 0.
void range_propagate(Arith *a, const Expr *x, int sign);
// The age of the newest variable. One that no fact mentions is newest of all.
int age_of_atom(Arith *a, const Atom *atom);
// The factor to eliminate first: the one with the newest variable, and of those the heaviest.
const Atom *leading_atom(Arith *a, const Expr *x);

// related.c: the list of facts is indexed by variable, so a question costs no more for all that is known of
// others.
enum { MAX_RELATED_FACTS = 48 };
typedef struct {
    int count;
    int places[MAX_RELATED_FACTS]; // in the list, newest first
} Related;
void related_push(Arith *a, const Atom *fact);
void related_pop(Arith *a);
// Adds the facts that share a variable with x. Past the limit, the oldest are left out.
void related_add(Related *related, const Expr *x);
static inline Related related_to(const Expr *x) {
    Related related = {0};
    related_add(&related, x);
    return related;
}
static inline const Atom *related_fact(const Arith *a, const Related *related, int k) {
    return a->facts->list.items[related->places[k]];
}

// facts.c
Checkpoint facts_checkpoint(const Arith *a);
void facts_restore(Arith *a, Checkpoint checkpoint);
const Premises *facts_premises(const Arith *a); // NULL if nothing is assumed
void facts_catch_up(Arith *a);
void facts_learn(Arith *a, const Expr *condition);
void facts_narrow(Arith *a, const Atom *atom, Interval range);
void facts_retire(Arith *a, const Atom *fact);
// Puts the value in the atom's place from now on. The caller sees to it that the facts imply their equality.
void facts_define(Arith *a, const Atom *atom, const Expr *value);

// samples.c: points that the facts allow, as counterexamples.
void samples_require(Arith *a, const Expr *condition);
void samples_restore(Arith *a, int count);
bool some_sample_is_below(Arith *a, const Expr *x, int64_t limit);

// search.c: inequalities, by eliminating one atom at a time.
enum { QUICK_STEPS = 24, THOROUGH_STEPS = 400 };
bool search_proves(Arith *a, const Atom *comparison, int steps);
bool search_refutes(Arith *a, const Atom *comparison, int steps);
bool surely_nonnegative(Arith *a, const Expr *x);
bool surely_less(Arith *a, const Expr *x, const Expr *y);
int sure_sign(Arith *a, const Expr *x); // 1 for x > 0, -1 for x < 0, otherwise 0
// Comparisons that tie an atom to its operands, given the sign of its divisor: 0 if unknown or absent.
typedef struct {
    int count;
    const Expr *at[3];
} Relations;
Relations defining_relations(Arith *a, const Atom *atom, int divisor_sign);

// simplify.c
const Expr *simplified(Arith *a, const Expr *x);
const Expr *simplified_operand(Arith *a, const Atom *comparison); // the comparison, not yet decided
const Expr *with_known_values(Arith *a, const Expr *x);

// division.c. The operands are already simplified.
const Expr *simplified_div(Arith *a, const Expr *x, const Expr *y);
const Expr *simplified_mod(Arith *a, const Expr *x, const Expr *y);
const Expr *rejoin_divisions(Arith *a, const Expr *x);

// prove.c
bool holds_by_cases(Arith *a, const Expr *claim);
