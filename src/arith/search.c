// Proves x >= 0 by eliminating one atom at a time: Fourier-Motzkin, led by the goal, with polynomial
// multipliers.
//
// Write the goal as A*t + B and a fact as C*t + D >= 0, and take k, m >= 0 with k*A == m*C. Then
//     k*(goal + 1) - 1 - m*fact
// is free of t. If it is >= 0, then k*(goal + 1) >= 1, so goal >= 0 among the integers.
// The facts tried are those assumed, those that define t, and the ends of its range.
#include "arith/reason.h"

enum { MAX_PATH = 16, MAX_GOAL_TERMS = 48 };
// Most proofs take fewer steps than this, and are found sooner than samples are.
enum { STEPS_WITHOUT_SAMPLES = 4 };

typedef struct {
    Arith *arith;
    int steps, steps_taken;
    int max_length; // of a path
    bool cut_short; // some path was too long
    // Of the first goal, as a fact: a proof may use it, as any proof by contradiction does.
    const Expr *denial;
} Search;

// The facts used on the way to a goal. Using each once keeps the search from going round in circles.
typedef struct Path {
    const struct Path *before;
    const Expr *fact;
    int length;
} Path;

typedef struct {
    const Expr *goal;
    const Atom *atom;
    const Expr *slope; // A, or as much of it as is to be cancelled
    const Path *path;
} Elimination;

Relations defining_relations(Arith *a, const Atom *atom, int divisor_sign) {
    const Expr *self = atom_alone(atom), *x = atom->args[0], *y = atom->args[1];
    if (atom->kind == ATOM_MIN) return (Relations){2, {expr_le(a, self, x), expr_le(a, self, y)}};
    if (atom->kind == ATOM_MAX) return (Relations){2, {expr_le(a, x, self), expr_le(a, y, self)}};
    if (!divisor_sign) return (Relations){0};
    const Expr *rest = expr_add_product(a, x, y, atom->kind == ATOM_DIV ? self : expr_div(a, x, y), -1);
    const Expr *remainder = expr_scale(a, atom->kind == ATOM_DIV ? rest : self, divisor_sign);
    Relations relations = {
        2, {expr_le(a, expr_int(a, 0), remainder), expr_lt(a, remainder, expr_scale(a, y, divisor_sign))}};
    if (atom->kind == ATOM_MOD) relations.at[relations.count++] = expr_eq(a, self, rest);
    return relations;
}

static bool follows(Search *s, const Expr *goal, const Path *path);

static bool path_has(const Path *path, const Expr *fact) {
    for (; path; path = path->before)
        if (path->fact == fact) return true;
    return false;
}

typedef struct {
    const Expr *of_goal, *of_fact;
} Multipliers;

// The least k and m with k*goal_slope == m*fact_slope, up to a common sign.
static Multipliers multipliers_for(Arith *a, const Expr *goal_slope, const Expr *fact_slope) {
    const Expr *ratio = expr_exact_quotient(a, goal_slope, fact_slope);
    if (ratio) return (Multipliers){expr_int(a, 1), ratio};
    ratio = expr_exact_quotient(a, fact_slope, goal_slope);
    if (ratio) return (Multipliers){ratio, expr_int(a, 1)};
    const Expr *common = expr_term(a, term_gcd(a, expr_content(a, goal_slope), expr_content(a, fact_slope)));
    return (Multipliers){expr_long_division(a, fact_slope, common).quotient,
                         expr_long_division(a, goal_slope, common).quotient};
}

// The goal that is left after using `fact >= 0`, or `fact == 0` for an equation. NULL if the signs do not
// fit.
static const Expr *cancel(Search *s, const Elimination *e, const Expr *fact, bool is_equation,
                          const Path *path) {
    Arith *a = s->arith;
    const Expr *fact_slope = expr_cofactor(a, fact, e->atom);
    Interval ours = range_of(a, e->slope), theirs = range_of(a, fact_slope);
    if (!is_equation && ((ours.low >= 0 && theirs.high <= 0) || (ours.high <= 0 && theirs.low >= 0)))
        return NULL;
    Multipliers by = multipliers_for(a, e->slope, fact_slope);
    for (int sign = 1; sign >= -1; sign -= 2) {
        if (!follows(s, expr_scale(a, by.of_goal, sign), path)) continue;
        if (!is_equation && !follows(s, expr_scale(a, by.of_fact, sign), path)) return NULL;
        Sum rest = sum_begin(a);
        rest.constant = -1;
        sum_add_product(&rest, e->goal, by.of_goal, sign);
        sum_add(&rest, by.of_goal, sign);
        sum_add_product(&rest, fact, by.of_fact, -sign);
        return sum_end(&rest);
    }
    return NULL;
}

static bool follows_using(Search *s, const Elimination *e, const Expr *fact, bool is_equation) {
    Interner *in = s->arith->interner;
    if (s->steps_taken > s->steps || in->overflowed || !expr_has_factor(fact, e->atom)) return false;
    Path path = {e->path, fact, e->path->length + 1};
    const Expr *rest = cancel(s, e, fact, is_equation, &path);
    bool found = rest && follows(s, rest, &path) && !in->overflowed;
    in->overflowed = false; // it spoilt only this attempt
    return found;
}

static bool follows_using_once(Search *s, const Elimination *e, const Atom *fact) {
    return fact && fact->kind <= ATOM_ZERO && !path_has(e->path, fact->args[0]) &&
           follows_using(s, e, fact->args[0], fact->kind == ATOM_ZERO);
}

// Facts that the atom leads bound it by older atoms, and make sure progress. The others are a last resort.
static bool follows_from_facts(Search *s, const Elimination *e, bool led_by_atom) {
    Arith *a = s->arith;
    Related related = related_to(atom_alone(e->atom));
    for (int k = 0; k < related.count && s->steps_taken <= s->steps; k++) {
        const Atom *fact = related_fact(a, &related, k);
        if (!expr_has_factor(fact->args[0], e->atom) || known_of(fact)->retired || bounds_one_atom(fact))
            continue;
        if ((leading_atom(a, fact->args[0]) == e->atom) == led_by_atom && follows_using_once(s, e, fact))
            return true;
    }
    return false;
}

static bool follows_from_range(Search *s, const Elimination *e) {
    Arith *a = s->arith;
    Interval range = range_of_atom(a, e->atom), slope = range_of(a, e->slope);
    const Expr *self = atom_alone(e->atom);
    if (is_point(range)) return follows_using(s, e, expr_offset(a, self, -range.low), true);
    if (range.low > INT64_MIN && slope.high > 0 &&
        follows_using(s, e, expr_offset(a, self, -range.low), false))
        return true;
    return range.high < INT64_MAX && slope.low < 0 &&
           follows_using(s, e, expr_affine(a, self, -1, range.high), false);
}

static bool follows_from_definition(Search *s, const Elimination *e) {
    Arith *a = s->arith;
    if (e->atom->kind == ATOM_VARIABLE || known_of(e->atom)->explained) return false;
    // The divisor is another matter, for which any fact may serve again.
    Path fresh = {.length = e->path->length + 1};
    int divisor_sign = 0;
    for (int sign = 1; sign >= -1 && atom_is_division(e->atom) && !divisor_sign; sign -= 2)
        if (follows(s, expr_affine(a, e->atom->args[1], sign, -1), &fresh)) divisor_sign = sign;
    Relations relations = defining_relations(a, e->atom, divisor_sign);
    for (int k = 0; k < relations.count; k++)
        if (follows_using_once(s, e, expr_as_atom(relations.at[k]))) return true;
    return false;
}

// A minimum, a maximum or a selection is one of two operands, so it is enough that both would do.
static bool follows_for_both_operands(Search *s, const Elimination *e) {
    Arith *a = s->arith;
    bool is_select = e->atom->kind == ATOM_SELECT;
    if (!is_select && !atom_is_extremum(e->atom)) return false;
    for (int k = 0; k < 2; k++)
        if (!follows_using(s, e, expr_sub(a, atom_alone(e->atom), e->atom->args[is_select + k]), true))
            return false;
    return true;
}

static bool eliminates(Search *s, const Elimination *e) {
    return follows_from_facts(s, e, true) || follows_from_definition(s, e) ||
           follows_for_both_operands(s, e) || follows_from_range(s, e) || follows_from_facts(s, e, false) ||
           (s->denial && !path_has(e->path, s->denial) && follows_using(s, e, s->denial, false));
}

static bool follows(Search *s, const Expr *goal, const Path *path) {
    Arith *a = s->arith;
    Interval range = range_of(a, goal);
    if (range.low >= 0) return true;
    if (range.high < 0 || goal->count > MAX_GOAL_TERMS) return false;
    if (path->length >= s->max_length) {
        s->cut_short = true;
        return false;
    }
    if (s->steps_taken >= STEPS_WITHOUT_SAMPLES && some_sample_is_below(a, goal, 0)) return false;
    if (++s->steps_taken > s->steps || !spend_fuel(a, goal->count)) return false;
    Elimination e = {.goal = expr_tightened(a, goal), .path = path};
    e.atom = leading_atom(a, e.goal);
    e.slope = expr_cofactor(a, e.goal, e.atom);
    if (eliminates(s, &e)) return true;
    if (expr_is_constant(e.slope)) return false;
    // A product can also be cancelled through another of its factors.
    Elimination other = {.goal = e.goal, .atom = leading_atom(a, e.slope), .path = path};
    other.slope = expr_cofactor(a, e.goal, other.atom);
    if (other.atom != e.atom && eliminates(s, &other)) return true;
    // The terms with the atom may each need a fact of their own.
    if (!expr_is_sum(e.slope)) return false;
    e.slope = expr_term(a, e.slope->terms[0]);
    return eliminates(s, &e);
}

static bool search_nonnegative(Arith *a, const Expr *x, int steps) {
    // One dive finds most proofs.
    Search search = {.arith = a, .steps = QUICK_STEPS, .max_length = MAX_PATH};
    if (follows(&search, x, &(Path){0})) return true;
    if (steps <= QUICK_STEPS || range_of(a, x).high < 0 || some_sample_is_below(a, x, 0)) return false;
    // Then short proofs come before long ones, so that a wrong turn cannot use up all the steps.
    search = (Search){.arith = a,
                      .steps = steps,
                      .steps_taken = search.steps_taken,
                      .cut_short = true,
                      .denial = expr_affine(a, x, -1, -1)};
    for (search.max_length = 2; search.cut_short && search.max_length <= MAX_PATH;
         search.max_length += 1 + search.max_length / 3) {
        search.cut_short = false;
        if (follows(&search, x, &(Path){0})) return true;
    }
    return false;
}

static bool search_zero(Arith *a, const Expr *x, int steps) {
    return search_nonnegative(a, x, steps) && search_nonnegative(a, expr_scale(a, x, -1), steps);
}

static int search_sign(Arith *a, const Expr *x, int steps) {
    Interval range = range_of(a, x);
    if (range.low > 0 || (range.high > 0 && search_nonnegative(a, expr_offset(a, x, -1), steps))) return 1;
    return range.low < 0 && search_nonnegative(a, expr_affine(a, x, -1, -1), steps) ? -1 : 0;
}

bool search_proves(Arith *a, const Atom *comparison, int steps) {
    const Expr *x = comparison->args[0];
    if (comparison->kind == ATOM_NONNEGATIVE) return search_nonnegative(a, x, steps);
    return comparison->kind == ATOM_ZERO ? search_zero(a, x, steps) : search_sign(a, x, steps) != 0;
}

bool search_refutes(Arith *a, const Atom *comparison, int steps) {
    const Atom *opposite = expr_as_atom(expr_not(a, atom_alone(comparison)));
    return opposite && search_proves(a, opposite, steps);
}

bool surely_nonnegative(Arith *a, const Expr *x) { return search_nonnegative(a, x, QUICK_STEPS); }

bool surely_less(Arith *a, const Expr *x, const Expr *y) {
    return surely_nonnegative(a, expr_offset(a, expr_sub(a, y, x), -1));
}

int sure_sign(Arith *a, const Expr *x) { return search_sign(a, x, QUICK_STEPS); }
