// Rewrites an expression from the leaves up, taking out what the facts decide.
#include "arith/reason.h"

// Only an arm this light is simplified a second time, or a chain of selections would take exponential time.
enum { MAX_SHARED_ARM_WEIGHT = 32 };

static const Expr *known_value(Arith *a, const Atom *atom, void *context) {
    (void)context;
    Interval range = range_of_atom(a, atom);
    if (is_point(range)) return expr_int(a, range.low);
    if (!known_of(atom)->value || !spend_fuel(a, 1)) return atom_alone(atom);
    a->facts->nesting++;
    const Expr *value = simplified(a, known_of(atom)->value);
    a->facts->nesting--;
    return value;
}

const Expr *with_known_values(Arith *a, const Expr *x) { return expr_map_factors(a, x, known_value, NULL); }

// x simplified where the condition holds; NULL if it never does.
static const Expr *simplified_given(Arith *a, const Expr *condition, const Expr *x) {
    Checkpoint before = facts_checkpoint(a);
    facts_learn(a, condition);
    const Expr *result = a->facts->contradictory ? NULL : simplified(a, x);
    facts_restore(a, before);
    return result;
}

static bool has_counterexample(Arith *a, const Expr *condition, const Expr *claim) {
    int before = a->facts->samples.conditions.count;
    samples_require(a, condition);
    bool found = some_sample_is_below(a, claim, 1);
    samples_restore(a, before);
    return found;
}

static bool equal_given(Arith *a, const Expr *condition, const Expr *x, const Expr *y) {
    if (x->weight > MAX_SHARED_ARM_WEIGHT || y->weight > MAX_SHARED_ARM_WEIGHT) return false;
    const Expr *equal = expr_eq(a, x, y);
    if (has_counterexample(a, condition, equal)) return false;
    equal = simplified_given(a, condition, equal);
    return !equal || expr_is(equal, 1);
}

// The minimum or maximum that a selection spells out, if any.
static const Expr *as_extremum(Arith *a, const Atom *condition, const Expr *yes, const Expr *no) {
    if (condition->kind != ATOM_NONNEGATIVE) return NULL;
    const Expr *test = atom_alone(condition);
    if (test == expr_le(a, yes, no) || test == expr_lt(a, yes, no)) return expr_min(a, yes, no);
    return test == expr_le(a, no, yes) || test == expr_lt(a, no, yes) ? expr_max(a, yes, no) : NULL;
}

static const Expr *simplified_select(Arith *a, const Atom *atom) {
    const Expr *condition = expr_truth(a, simplified(a, atom->args[0]));
    if (expr_is_constant(condition)) return simplified(a, atom->args[condition->constant ? 1 : 2]);
    const Expr *cases[2] = {condition, expr_not(a, condition)}, *arms[2];
    for (int k = 0; k < 2; k++) {
        const Expr *arm = atom->args[1 + k];
        arms[k] = simplified_given(a, cases[k], arm);
        if (!arms[k]) return simplified(a, atom->args[2 - k]);
        if (arms[k]->weight > arm->weight) arms[k] = simplified(a, arm);
    }
    // One arm may do for both cases, either as simplified for its own or as it was written.
    for (int k = 1; k >= 0; k--) {
        const Expr *written = atom->args[1 + k];
        if (equal_given(a, cases[!k], arms[k], arms[!k])) return arms[k];
        if (written != arms[k] && equal_given(a, cases[!k], written, arms[!k])) return simplified(a, written);
    }
    const Expr *extremum = as_extremum(a, expr_as_atom(condition), arms[0], arms[1]);
    return with_known_values(a, extremum ? extremum : expr_select(a, condition, arms[0], arms[1]));
}

// Whether x is sure to be the minimum, or the maximum, of the two.
static bool prevails(Arith *a, AtomKind kind, const Expr *x, const Expr *y) {
    Interval first = range_of(a, kind == ATOM_MIN ? x : y), second = range_of(a, kind == ATOM_MIN ? y : x);
    if (first.high <= second.low) return true;
    return surely_nonnegative(a, kind == ATOM_MIN ? expr_sub(a, y, x) : expr_sub(a, x, y));
}

static const Expr *simplified_extremum(Arith *a, AtomKind kind, const Expr *x, const Expr *y) {
    const Expr *operands[2] = {x, y};
    for (int k = 0; k < 2; k++)
        if (prevails(a, kind, operands[k], operands[!k])) return operands[k];
    // The facts may bound the extremum itself: max(n, 0) == n if max(n, 0) > 0.
    const Expr *result = expr_rebuild(a, kind, x, y, NULL);
    const Atom *atom = expr_as_atom(result);
    for (int k = 0; k < 2 && atom && known_of(atom)->explained; k++)
        if (kind == ATOM_MIN ? surely_less(a, result, operands[k]) : surely_less(a, operands[k], result))
            return operands[!k];
    // min(min(u, v) + c, y) == min(v + c, y) if y <= u + c.
    for (int k = 0; k < 2; k++) {
        int64_t c = operands[k]->constant;
        const Atom *inner = expr_as_atom(expr_affine(a, operands[k], 1, -(Wide)c));
        for (int j = 0; j < 2 && inner && inner->kind == kind; j++)
            if (prevails(a, kind, operands[!k], expr_offset(a, inner->args[j], c)))
                return simplified_extremum(a, kind, expr_offset(a, inner->args[!j], c), operands[!k]);
    }
    return with_known_values(a, result);
}

const Expr *simplified_operand(Arith *a, const Atom *comparison) {
    const Expr *x = simplified(a, comparison->args[0]);
    if (x->count && !x->constant) {
        // A positive factor of the whole changes neither its sign nor whether it is 0.
        Term content = expr_content(a, x);
        for (int k = 0; k < content.degree; k++)
            if (range_of_atom(a, content.factors[k]).low > 0) x = expr_cofactor(a, x, content.factors[k]);
    }
    return x == comparison->args[0] ? atom_alone(comparison)
                                    : expr_rebuild(a, comparison->kind, x, NULL, NULL);
}

static const Expr *simplified_comparison(Arith *a, const Atom *atom) {
    const Expr *condition = with_known_values(a, simplified_operand(a, atom));
    const Atom *comparison = expr_as_atom(condition);
    if (!comparison || atom_is_junction(comparison)) return condition;
    if (search_proves(a, comparison, QUICK_STEPS)) return expr_int(a, 1);
    return search_refutes(a, comparison, QUICK_STEPS) ? expr_int(a, 0) : condition;
}

static const Expr *simplified_junction(Arith *a, const Atom *atom) {
    const Expr *sides[2] = {simplified(a, atom->args[0])};
    if (expr_is(sides[0], atom->kind == ATOM_OR)) return sides[0];
    sides[1] = simplified(a, atom->args[1]);
    // A side matters only where the other one leaves the answer open, and there it may be decided.
    for (int k = 0; k < 2 && expr_variables(sides[0]) & expr_variables(sides[1]); k++) {
        const Atom *side = expr_as_atom(sides[k]);
        if (!side || atom_is_junction(side)) continue;
        const Expr *open = atom->kind == ATOM_AND ? sides[!k] : expr_not(a, sides[!k]);
        const Expr *decided = simplified_given(a, open, sides[k]);
        if (!decided) return expr_int(a, atom->kind == ATOM_OR);
        if (expr_is_constant(decided)) sides[k] = decided;
    }
    return with_known_values(a, expr_rebuild(a, atom->kind, sides[0], sides[1], NULL));
}

static const Expr *simplified_compound(Arith *a, const Atom *atom) {
    if (atom->kind == ATOM_SELECT) return simplified_select(a, atom);
    if (atom_is_junction(atom)) return simplified_junction(a, atom);
    if (atom_is_condition(atom)) return simplified_comparison(a, atom);
    const Expr *x = simplified(a, atom->args[0]), *y = simplified(a, atom->args[1]);
    if (atom_is_extremum(atom)) return simplified_extremum(a, atom->kind, x, y);
    return atom->kind == ATOM_DIV ? simplified_div(a, x, y) : simplified_mod(a, x, y);
}

static const Expr *simplified_atom(Arith *a, const Atom *atom, void *context) {
    AtomNode *node = atom_node(atom);
    if (node->simplified_stamp == a->facts->stamp) return node->simplified;
    const Expr *result = known_value(a, atom, context);
    if (result == node->alone && atom->kind != ATOM_VARIABLE && spend_fuel(a, 1)) {
        a->facts->nesting++;
        result = simplified_compound(a, atom);
        a->facts->nesting--;
    }
    node->simplified = result;
    node->simplified_stamp = a->facts->stamp;
    return result;
}

// A condition is needless as a factor of something that is 0 wherever it fails: i*(n != 1) == i for i < n.
static const Expr *drop_needless_conditions(Arith *a, const Expr *x) {
    each_term (term, x)
        each_factor (factor, term) {
            if (term->degree == 1 || !atom_is_condition(*factor) || !spend_fuel(a, 1)) continue;
            const Expr *cofactor = expr_cofactor(a, x, *factor), *condition = atom_alone(*factor);
            if (equal_given(a, expr_not(a, condition), cofactor, expr_int(a, 0)))
                return drop_needless_conditions(
                    a, expr_add_product(a, x, cofactor, expr_offset(a, condition, -1), -1));
        }
    return x;
}

const Expr *simplified(Arith *a, const Expr *x) {
    if (expr_is_constant(x)) return x;
    const Expr *result = expr_map_factors(a, x, simplified_atom, NULL);
    return expr_as_atom(result) ? result : rejoin_divisions(a, drop_needless_conditions(a, result));
}
