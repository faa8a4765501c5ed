// Constant bounds by interval arithmetic, forwards from the atoms and backwards from a fact.
#include <limits.h>

#include "arith/reason.h"

// Stands for a missing bound in sums. No sum of finite bounds comes near it.
#define ENDLESS ((Wide)1 << 100)

static bool is_endless(int64_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }
static Wide widen(int64_t bound) { return !is_endless(bound) ? bound : bound < 0 ? -ENDLESS : ENDLESS; }

Interval range_between(Wide low, Wide high) {
    return (Interval){(int64_t)wide_max(INT64_MIN, wide_min(low, INT64_MAX - 1)),
                      (int64_t)wide_min(INT64_MAX, wide_max(high, INT64_MIN + 1))};
}

static Interval hull(Interval x, Interval y) {
    return (Interval){x.low < y.low ? x.low : y.low, x.high > y.high ? x.high : y.high};
}

static Interval meet(Interval x, Interval y) {
    return (Interval){x.low > y.low ? x.low : y.low, x.high < y.high ? x.high : y.high};
}

static Wide bound_product(int64_t x, int64_t y) {
    if (x && y && (is_endless(x) || is_endless(y))) return (x < 0) == (y < 0) ? ENDLESS : -ENDLESS;
    return (Wide)x * y;
}

static Interval product(Interval x, Interval y) {
    if (x.low >= 0 && y.low >= 0) return range_between((Wide)x.low * y.low, bound_product(x.high, y.high));
    Wide p = bound_product(x.low, y.low), q = bound_product(x.low, y.high);
    Wide r = bound_product(x.high, y.low), s = bound_product(x.high, y.high);
    return range_between(wide_min(wide_min(p, q), wide_min(r, s)), wide_max(wide_max(p, q), wide_max(r, s)));
}

static Interval negated(Interval x) { return range_between(-widen(x.high), -widen(x.low)); }

static Interval square(Interval x) {
    Interval size = x.low >= 0    ? x
                    : x.high <= 0 ? negated(x)
                                  : meet(hull(x, negated(x)), (Interval){0, INT64_MAX});
    return product(size, size);
}

// Of the product of the term's factors, but for the one at `skipped`.
static Interval range_of_factors(Arith *a, const Term *term, int skipped) {
    Interval range = {1, 1};
    for (int k = 0; k < term->degree; k++) {
        if (k == skipped) continue;
        Interval factor = range_of_atom(a, term->factors[k]);
        if (k + 1 < term->degree && k + 1 != skipped && term->factors[k + 1] == term->factors[k]) {
            factor = square(factor);
            k++;
        }
        range = k ? product(range, factor) : factor;
    }
    return range;
}

static Interval range_of_term(Arith *a, const Term *term, int sign) {
    Interval range = range_of_factors(a, term, -1);
    int64_t coefficient = sign * term->coefficient;
    return coefficient == 1 ? range : product(range, range_between(coefficient, coefficient));
}

Interval range_of(Arith *a, const Expr *x) {
    Wide low = x->constant, high = x->constant;
    each_term (term, x) {
        Interval range = range_of_term(a, term, 1);
        low += widen(range.low);
        high += widen(range.high);
    }
    return range_between(low, high);
}

// Of x // y, for y >= 1.
static Interval positive_quotient(Interval x, Interval y) {
    Wide low = x.low == INT64_MIN ? -ENDLESS : wide_div(x.low, x.low < 0 ? y.low : widen(y.high));
    Wide high = x.high == INT64_MAX ? ENDLESS : wide_div(x.high, x.high < 0 ? widen(y.high) : y.low);
    return range_between(low, high);
}

// Of x % y, for y >= 1.
static Interval positive_remainder(Interval x, Interval y) {
    if (is_point(y) && !is_endless(x.low) && !is_endless(x.high) &&
        wide_div(x.low, y.low) == wide_div(x.high, y.low))
        return range_between(wide_mod(x.low, y.low), wide_mod(x.high, y.low));
    return range_between(0, wide_min(widen(y.high) - 1, x.low >= 0 ? widen(x.high) : ENDLESS));
}

// Takes positive, negative and zero divisors in turn: x // -y == -x // y, and x % -y == -(-x % y).
static Interval range_of_division(AtomKind kind, Interval x, Interval y) {
    const Interval positive = {1, INT64_MAX};
    bool is_div = kind == ATOM_DIV;
    Interval (*divide)(Interval, Interval) = is_div ? positive_quotient : positive_remainder;
    Interval range = {INT64_MAX, INT64_MIN};
    if (y.high > 0) range = divide(x, meet(y, positive));
    if (y.low < 0) {
        Interval mirrored = divide(negated(x), meet(negated(y), positive));
        range = hull(range, is_div ? mirrored : negated(mirrored));
    }
    if (y.low <= 0 && y.high >= 0) range = hull(range, is_div ? (Interval){0, 0} : x);
    return range;
}

static Interval range_from_operands(AtomKind kind, Interval x, Interval y, Interval z) {
    bool can_be_zero = x.low <= 0 && x.high >= 0, is_zero = !x.low && !x.high;
    switch (kind) {
    case ATOM_DIV:
    case ATOM_MOD: return range_of_division(kind, x, y);
    case ATOM_MIN:
    case ATOM_AND: return (Interval){hull(x, y).low, meet(x, y).high};
    case ATOM_MAX:
    case ATOM_OR: return (Interval){meet(x, y).low, hull(x, y).high};
    case ATOM_SELECT: return is_zero ? z : can_be_zero ? hull(y, z) : y;
    case ATOM_NONNEGATIVE: return (Interval){x.low >= 0, x.high >= 0};
    case ATOM_ZERO: return (Interval){is_zero, can_be_zero};
    default: return (Interval){!can_be_zero, !is_zero};
    }
}

static const AtomNode *measured(Arith *a, const Atom *atom) {
    AtomNode *node = atom_node(atom);
    if (node->range_stamp == a->facts->stamp) return node;
    Interval operands[3] = {0};
    node->age = 0;
    for (int k = 0; k < atom_arity(atom); k++) {
        operands[k] = range_of(a, atom->args[k]);
        const Atom *lead = leading_atom(a, atom->args[k]);
        if (lead && age_of_atom(a, lead) > node->age) node->age = age_of_atom(a, lead);
    }
    node->range =
        meet(range_from_operands(atom->kind, operands[0], operands[1], operands[2]), node->known.range);
    // Only facts that contradict leave no value. Then any range is right, and the rest relies on having one.
    if (node->range.low > node->range.high) node->range = node->known.range;
    node->range_stamp = a->facts->stamp;
    return node;
}

Interval range_of_atom(Arith *a, const Atom *atom) {
    return atom->kind == ATOM_VARIABLE ? known_of(atom)->range : measured(a, atom)->range;
}

int age_of_atom(Arith *a, const Atom *atom) {
    if (atom->kind != ATOM_VARIABLE) return measured(a, atom)->age;
    return known_of(atom)->age ? known_of(atom)->age : INT_MAX;
}

const Atom *leading_atom(Arith *a, const Expr *x) {
    const Atom *lead = NULL;
    int lead_age = -1;
    each_term (term, x)
        each_factor (factor, term) {
            int age = age_of_atom(a, *factor);
            if (age < lead_age) continue;
            if (lead && age == lead_age && atom_node(*factor)->weight <= atom_node(lead)->weight) continue;
            lead = *factor;
            lead_age = age;
        }
    return lead;
}

// Given that the product of the term's factors lies in the range.
static void narrow_factors(Arith *a, const Term *term, Interval range) {
    if (term->degree == 1) {
        facts_narrow(a, term->factors[0], range);
        return;
    }
    for (int k = 0; k < term->degree; k++) {
        Interval others = range_of_factors(a, term, k);
        if (others.low < 0) continue;
        Wide low = range.low > 0 && others.high ? -wide_div(-range.low, widen(others.high)) : -ENDLESS;
        Wide high = range.high < 0                         ? -1
                    : range.high < INT64_MAX && others.low ? range.high / others.low
                                                           : ENDLESS;
        facts_narrow(a, term->factors[k], range_between(low, high));
    }
}

void range_propagate(Arith *a, const Expr *x, int sign) {
    for (int k = 0; k < x->count; k++) {
        Wide others = (Wide)sign * x->constant; // the most that they add up to
        for (int j = 0; j < x->count; j++)
            if (j != k) others += widen(range_of_term(a, &x->terms[j], sign).high);
        if (others > ENDLESS / 2) continue;
        int64_t coefficient = sign * x->terms[k].coefficient;
        Wide bound = wide_div(others, wide_abs(coefficient));
        narrow_factors(a, &x->terms[k],
                       coefficient > 0 ? range_between(-bound, ENDLESS) : range_between(-ENDLESS, bound));
    }
}
