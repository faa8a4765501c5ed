// Proves conditions: directly where the search for inequalities can, and otherwise case by case.
//
// A claim that fails in one case fails altogether, so a false claim usually costs one path through the cases.
#include "arith/reason.h"

enum { MAX_CASES = 8, MAX_SPLIT_DIVISOR = 16 };

typedef struct {
    Arith *arith;
    int first_supposed; // the facts from here on were supposed along the way
} Proof;

// Cases that cover everything, up to the first NULL. In each, an atom may take a value.
typedef struct {
    const Expr *cases[MAX_CASES];
    const Atom *atom;
    const Expr *values[MAX_CASES];
    const Atom *spent; // a fact that has nothing to add in either case
} Split;

static Split split_on(Arith *a, const Expr *condition) {
    return (Split){.cases = {condition, expr_not(a, condition)}};
}

static Split split_atom(Arith *a, const Expr *condition, const Atom *atom, const Expr *yes, const Expr *no) {
    return (Split){{condition, expr_not(a, condition)}, atom, {yes, no}};
}

typedef bool SplitFinder(Arith *a, const Atom *atom, Split *split);

// Tries the atoms of x, the inner ones first. The conditions that x is made of are not atoms to split on.
static bool find_within(Arith *a, const Expr *x, bool is_number, SplitFinder *finder, Split *split) {
    each_term (term, x)
        each_factor (factor, term) {
            const Atom *atom = *factor;
            if (known_of(atom)->value) continue;
            for (int k = 0; k < atom_arity(atom); k++) {
                bool is_condition = atom_is_junction(atom) || (atom->kind == ATOM_SELECT && k == 0);
                if (find_within(a, atom->args[k], !is_condition, finder, split)) return true;
            }
            if (is_number && finder(a, atom, split)) return true;
        }
    return false;
}

static bool split_choice(Arith *a, const Atom *atom, Split *split) {
    const Expr *x = atom->args[0], *y = atom->args[1];
    if (atom->kind == ATOM_MIN)
        *split = split_atom(a, expr_le(a, x, y), atom, x, y);
    else if (atom->kind == ATOM_MAX)
        *split = split_atom(a, expr_le(a, y, x), atom, x, y);
    else if (atom->kind == ATOM_SELECT)
        *split = split_atom(a, x, atom, y, atom->args[2]);
    else if (atom_is_condition(atom))
        *split = split_atom(a, atom_alone(atom), atom, expr_int(a, 1), expr_int(a, 0));
    else if (atom_is_division(atom) && !sure_sign(a, y))
        *split = surely_nonnegative(a, y) || surely_nonnegative(a, expr_scale(a, y, -1))
                     ? split_atom(a, expr_not(a, y), atom, atom->kind == ATOM_DIV ? expr_int(a, 0) : x, NULL)
                     : split_on(a, expr_lt(a, y, expr_int(a, 0)));
    else
        return false;
    return true;
}

static bool split_few_values(Arith *a, const Atom *atom, Split *split) {
    Interval range = range_of_atom(a, atom);
    if (is_point(range) || (Wide)range.high - range.low >= MAX_CASES) return false;
    if (range.low == INT64_MIN || range.high == INT64_MAX) return false;
    *split = split_on(a, expr_le(a, atom_alone(atom), expr_int(a, range.low)));
    return true;
}

static const Expr *unused_variable(const Arith *a) {
    for (int k = 0; k < MAX_SPLITS; k++)
        if (!known_of(a->facts->spare_variables[k])->age) return atom_alone(a->facts->spare_variables[k]);
    return NULL;
}

// Under a division by a multiple of p, a variable is p*t + r for a new variable t and one of p values of r.
static bool split_residues(Arith *a, const Atom *atom, Split *split) {
    if (!atom_is_division(atom) || !expr_is_constant(atom->args[1])) return false;
    int64_t divisor = atom->args[1]->constant, prime = 2;
    const Atom *variable = atom->args[0]->terms[0].factors[0];
    if (divisor > MAX_SPLIT_DIVISOR || variable->kind != ATOM_VARIABLE || known_of(variable)->value)
        return false;
    while (divisor % prime) prime++;
    const Expr *multiples = unused_variable(a);
    if (prime > MAX_CASES || !multiples) return false;
    *split = (Split){.atom = variable};
    for (int r = 0; r < prime; r++) {
        split->values[r] = expr_affine(a, multiples, prime, r);
        split->cases[r] = expr_eq(a, atom_alone(variable), split->values[r]);
    }
    return true;
}

// Products are easier with the sign of each factor known.
static bool split_sign_of_factor(Arith *a, const Expr *x, Split *split) {
    each_term (term, x)
        each_factor (factor, term) {
            Interval range = range_of_atom(a, *factor);
            if (term->degree > 1 && range.low <= 0 && range.high >= 0 && !is_point(range)) {
                *split = split_on(a, expr_le(a, atom_alone(*factor), expr_int(a, range.low < 0 ? -1 : 0)));
                return true;
            }
            for (int k = 0; k < atom_arity(*factor); k++)
                if (split_sign_of_factor(a, (*factor)->args[k], split)) return true;
        }
    return false;
}

static bool split_fact(Arith *a, const Atom *fact, Split *split) {
    const Expr *x = fact->args[0];
    if (fact->kind == ATOM_OR) {
        *split = (Split){.cases = {x, expr_and(a, expr_not(a, x), fact->args[1])}, .spent = fact};
        return true;
    }
    if (find_within(a, x, true, split_choice, split)) return true;
    if (fact->kind != ATOM_NONZERO) return false;
    *split = (Split){.cases = {expr_lt(a, x, expr_int(a, 0)), expr_lt(a, expr_int(a, 0), x)}, .spent = fact};
    return true;
}

// Looks at the facts that share a variable with the claim, and then at those that share one with these.
static bool split_related_fact(const Proof *p, const Expr *claim, Split *split) {
    Arith *a = p->arith;
    Related related = related_to(claim);
    for (int k = p->first_supposed; k < a->facts->list.count; k++)
        related_add(&related, atom_alone(a->facts->list.items[k]));
    for (int round = 0; round < 2; round++) {
        Related reached = related;
        for (int k = 0; k < related.count; k++) {
            const Atom *fact = related_fact(a, &related, k);
            if (known_of(fact)->retired) continue;
            if (split_fact(a, fact, split)) return true;
            related_add(&reached, atom_alone(fact));
        }
        related = reached;
    }
    return false;
}

static bool find_split(const Proof *p, const Expr *claim, Split *split) {
    Arith *a = p->arith;
    return find_within(a, claim, false, split_choice, split) || split_related_fact(p, claim, split) ||
           find_within(a, claim, false, split_residues, split) || split_sign_of_factor(a, claim, split) ||
           find_within(a, claim, false, split_few_values, split);
}

static bool holds(const Proof *p, const Expr *claim, int splits);

static bool holds_in_case(const Proof *p, const Split *split, int k, const Expr *claim, int splits) {
    Arith *a = p->arith;
    Checkpoint before = facts_checkpoint(a);
    if (split->spent) facts_retire(a, split->spent);
    if (split->values[k]) {
        samples_require(a, split->cases[k]); // which the definition rests on
        facts_define(a, split->atom, split->values[k]);
    }
    facts_learn(a, split->cases[k]);
    bool result = holds(p, claim, splits);
    facts_restore(a, before);
    return result;
}

static bool holds_given(const Proof *p, const Expr *condition, const Expr *claim, int splits) {
    return holds_in_case(p, &(Split){.cases = {condition}}, 0, claim, splits);
}

// Supposes the opposite of a claim. That may lead to a contradiction, or else to a counterexample.
static Verdict try_denial(Arith *a, const Expr *claim) {
    Checkpoint before = facts_checkpoint(a);
    facts_learn(a, expr_not(a, claim));
    Verdict verdict = a->facts->contradictory             ? PROVED
                      : some_sample_is_below(a, claim, 1) ? REFUTED
                                                          : UNKNOWN;
    facts_restore(a, before);
    return verdict;
}

static bool holds(const Proof *p, const Expr *claim, int splits) {
    Arith *a = p->arith;
    if (a->facts->contradictory || range_of(a, claim).low > 0) return true;
    if (!spend_fuel(a, 1)) return false;
    const Atom *atom = expr_as_atom(claim);
    if (atom && !atom_is_junction(atom)) {
        claim = with_known_values(a, simplified_operand(a, atom));
        atom = expr_as_atom(claim);
    }
    if (expr_is(claim, 1)) return true;
    if (atom && atom->kind == ATOM_AND)
        return holds(p, atom->args[0], splits) &&
               (range_of(a, atom->args[1]).low > 0 || holds_given(p, atom->args[0], atom->args[1], splits));
    if (atom && atom->kind == ATOM_OR)
        return holds_given(p, expr_not(a, atom->args[0]), atom->args[1], splits);
    if (atom && search_proves(a, atom, QUICK_STEPS)) return true;
    if (some_sample_is_below(a, claim, 1)) return false;
    Verdict verdict = atom ? try_denial(a, claim) : UNKNOWN;
    if (verdict != UNKNOWN) return verdict == PROVED;
    Split split;
    if (!splits || !find_split(p, claim, &split)) return false;
    for (int k = 0; k < MAX_CASES && split.cases[k]; k++)
        if (!holds_in_case(p, &split, k, claim, splits - 1)) return false;
    return true;
}

bool holds_by_cases(Arith *a, const Expr *claim) {
    a->facts->wary = true;
    bool result = holds(&(Proof){a, a->facts->list.count}, claim, MAX_SPLITS);
    a->facts->wary = false;
    return result;
}
