// Builds atoms in normal form, by rules that hold for all integers.
#include "arith/nodes.h"

// x == divisor*whole + rest, where the rest has no coefficient that the divisor divides, and a constant in
// [0, divisor).
static Division split_multiples(Arith *a, const Expr *x, int64_t divisor) {
    Sum whole = sum_begin(a);
    whole.constant = wide_div(x->constant, divisor);
    each_term (term, x)
        if (term->coefficient % divisor == 0)
            sum_add_term(&whole, (Term){term->coefficient / divisor, term->degree, term->factors});
    const Expr *quotient = sum_end(&whole);
    Sum rest = sum_begin(a);
    sum_add(&rest, x, 1);
    sum_add(&rest, quotient, -divisor);
    return (Division){quotient, sum_end(&rest)};
}

static const Expr *divide_by_constant(Arith *a, AtomKind kind, const Expr *x, int64_t divisor) {
    Division outer = split_multiples(a, x, divisor);
    if (expr_is_constant(outer.remainder)) return kind == ATOM_DIV ? outer.quotient : outer.remainder;
    // For 0 <= r < g: (g*u + r) // (g*e) == u // e, and (g*u + r) % (g*e) == g*(u % e) + r.
    int64_t common = common_divisor(expr_coefficient_gcd(outer.remainder), divisor);
    Division inner = split_multiples(a, outer.remainder, common);
    const Expr *atom = intern_atom(a, kind, inner.quotient, expr_int(a, divisor / common), NULL);
    if (kind == ATOM_DIV) return expr_add(a, outer.quotient, atom);
    return expr_affine(a, atom, common, inner.remainder->constant);
}

static const Expr *divide(Arith *a, AtomKind kind, const Expr *x, const Expr *y) {
    bool is_div = kind == ATOM_DIV;
    if (expr_is(x, 0)) return x;
    if (expr_is(y, 0)) return is_div ? y : x;
    if (!expr_is_constant(y))
        return !is_div && expr_exact_quotient(a, x, y) ? expr_int(a, 0) : intern_atom(a, kind, x, y, NULL);
    if (expr_is_constant(x))
        return expr_wide(a, is_div ? wide_div(x->constant, y->constant) : wide_mod(x->constant, y->constant));
    if (y->constant > 0) return divide_by_constant(a, kind, x, y->constant);
    const Expr *mirrored = divide(a, kind, expr_scale(a, x, -1), expr_scale(a, y, -1));
    return is_div ? mirrored : expr_scale(a, mirrored, -1);
}

const Expr *expr_div(Arith *a, const Expr *x, const Expr *y) { return divide(a, ATOM_DIV, x, y); }
const Expr *expr_mod(Arith *a, const Expr *x, const Expr *y) { return divide(a, ATOM_MOD, x, y); }

const Expr *expr_ceil_div(Arith *a, const Expr *x, const Expr *y) {
    return expr_div(a, expr_add(a, x, expr_offset(a, y, -1)), y);
}

static const Expr *commutative(Arith *a, AtomKind kind, const Expr *x, const Expr *y) {
    return expr_compare(x, y) < 0 ? intern_atom(a, kind, x, y, NULL) : intern_atom(a, kind, y, x, NULL);
}

static bool has_operand(const Expr *x, AtomKind kind, const Expr *operand) {
    const Atom *atom = expr_as_atom(x);
    return atom && atom->kind == kind && (atom->args[0] == operand || atom->args[1] == operand);
}

// The laws that min and max share with `and` and `or`:
// min(x, min(x, y)) == min(x, y), and min(x, max(x, y)) == x.
static const Expr *lattice(Arith *a, AtomKind kind, AtomKind dual, const Expr *x, const Expr *y) {
    if (x == y || has_operand(x, kind, y) || has_operand(y, dual, x)) return x;
    if (has_operand(y, kind, x) || has_operand(x, dual, y)) return y;
    return commutative(a, kind, x, y);
}

const Expr *expr_min(Arith *a, const Expr *x, const Expr *y) {
    if (expr_same_terms(x, y, 1)) return x->constant < y->constant ? x : y;
    return lattice(a, ATOM_MIN, ATOM_MAX, x, y);
}

const Expr *expr_max(Arith *a, const Expr *x, const Expr *y) {
    if (expr_same_terms(x, y, 1)) return x->constant > y->constant ? x : y;
    return lattice(a, ATOM_MAX, ATOM_MIN, x, y);
}

const Expr *expr_abs(Arith *a, const Expr *x) { return expr_max(a, x, expr_scale(a, x, -1)); }

const Expr *expr_clamp(Arith *a, const Expr *x, const Expr *low, const Expr *high) {
    return expr_max(a, low, expr_min(a, x, high));
}

const Expr *expr_tightened(Arith *a, const Expr *x) {
    int64_t common = expr_coefficient_gcd(x);
    return common > 1 ? split_multiples(a, x, common).quotient : x;
}

static bool compares(AtomKind kind, Wide value) {
    return kind == ATOM_NONNEGATIVE ? value >= 0 : (value == 0) == (kind == ATOM_ZERO);
}

// x >= 0, x == 0 or x != 0.
static const Expr *comparison(Arith *a, AtomKind kind, const Expr *x) {
    bool at_zero = compares(kind, x->constant);
    if (expr_is_constant(x)) return expr_int(a, at_zero);
    const Term *lead = &x->terms[0];
    if (x->count == 1 && lead->degree == 1 && atom_is_condition(lead->factors[0])) {
        const Expr *condition = atom_alone(lead->factors[0]);
        if (at_zero == compares(kind, (Wide)x->constant + lead->coefficient)) return expr_int(a, at_zero);
        return at_zero ? expr_not(a, condition) : condition;
    }
    if (kind != ATOM_NONNEGATIVE) {
        if (x->constant % expr_coefficient_gcd(x)) return expr_int(a, kind == ATOM_NONZERO);
        if (lead->coefficient < 0) x = expr_scale(a, x, -1);
    }
    return intern_atom(a, kind, expr_tightened(a, x), NULL, NULL);
}

// Compares x - y + amount with 0.
static const Expr *compare_difference(Arith *a, AtomKind kind, const Expr *x, const Expr *y, int amount) {
    if (expr_same_terms(x, y, 1))
        return expr_int(a, compares(kind, (Wide)x->constant - y->constant + amount));
    Sum difference = sum_begin(a);
    difference.constant = amount;
    sum_add(&difference, x, 1);
    sum_add(&difference, y, -1);
    return comparison(a, kind, sum_end(&difference));
}

const Expr *expr_eq(Arith *a, const Expr *x, const Expr *y) {
    return compare_difference(a, ATOM_ZERO, x, y, 0);
}
const Expr *expr_ne(Arith *a, const Expr *x, const Expr *y) {
    return compare_difference(a, ATOM_NONZERO, x, y, 0);
}

const Expr *expr_lt(Arith *a, const Expr *x, const Expr *y) {
    return compare_difference(a, ATOM_NONNEGATIVE, y, x, -1);
}

const Expr *expr_le(Arith *a, const Expr *x, const Expr *y) {
    return compare_difference(a, ATOM_NONNEGATIVE, y, x, 0);
}

const Expr *expr_truth(Arith *a, const Expr *x) {
    const Atom *atom = expr_as_atom(x);
    return atom && atom_is_condition(atom) ? x : comparison(a, ATOM_NONZERO, x);
}

const Expr *expr_not(Arith *a, const Expr *condition) {
    const Atom *atom = expr_as_atom(condition);
    if (!atom || !atom_is_condition(atom)) return comparison(a, ATOM_ZERO, condition);
    const Expr *x = atom->args[0];
    switch (atom->kind) {
    case ATOM_NONNEGATIVE: return comparison(a, ATOM_NONNEGATIVE, expr_affine(a, x, -1, -1));
    case ATOM_ZERO: return intern_atom(a, ATOM_NONZERO, x, NULL, NULL);
    case ATOM_NONZERO: return intern_atom(a, ATOM_ZERO, x, NULL, NULL);
    default:
        return commutative(a, atom->kind == ATOM_AND ? ATOM_OR : ATOM_AND, expr_not(a, x),
                           expr_not(a, atom->args[1]));
    }
}

static bool are_opposite(const Atom *x, const Atom *y) {
    const Expr *p = x->args[0], *q = y->args[0];
    if (x->kind == ATOM_NONNEGATIVE && y->kind == ATOM_NONNEGATIVE)
        return expr_same_terms(p, q, -1) && (Wide)p->constant + q->constant == -1;
    return p == q && ((x->kind == ATOM_ZERO && y->kind == ATOM_NONZERO) ||
                      (x->kind == ATOM_NONZERO && y->kind == ATOM_ZERO));
}

static const Expr *junction(Arith *a, AtomKind kind, const Expr *x, const Expr *y) {
    bool decisive = kind == ATOM_OR;
    x = expr_truth(a, x);
    y = expr_truth(a, y);
    if (expr_is_constant(x)) return x->constant == decisive ? x : y;
    if (expr_is_constant(y)) return y->constant == decisive ? y : x;
    if (are_opposite(expr_as_atom(x), expr_as_atom(y))) return expr_int(a, decisive);
    return lattice(a, kind, decisive ? ATOM_AND : ATOM_OR, x, y);
}

const Expr *expr_and(Arith *a, const Expr *x, const Expr *y) { return junction(a, ATOM_AND, x, y); }
const Expr *expr_or(Arith *a, const Expr *x, const Expr *y) { return junction(a, ATOM_OR, x, y); }

const Expr *expr_in_range(Arith *a, const Expr *x, const Expr *extent) {
    return expr_and(a, comparison(a, ATOM_NONNEGATIVE, x), expr_lt(a, x, extent));
}

const Expr *expr_select(Arith *a, const Expr *condition, const Expr *yes, const Expr *no) {
    condition = expr_truth(a, condition);
    if (expr_is_constant(condition)) return condition->constant ? yes : no;
    if (yes == no) return yes;
    if (expr_is(yes, 1) && expr_is(no, 0)) return condition;
    if (expr_is(yes, 0) && expr_is(no, 1)) return expr_not(a, condition);
    if (expr_as_atom(condition)->kind == ATOM_NONZERO)
        return intern_atom(a, ATOM_SELECT, expr_not(a, condition), no, yes);
    return intern_atom(a, ATOM_SELECT, condition, yes, no);
}

const Expr *expr_rebuild(Arith *a, AtomKind kind, const Expr *x, const Expr *y, const Expr *z) {
    switch (kind) {
    case ATOM_DIV:
    case ATOM_MOD: return divide(a, kind, x, y);
    case ATOM_MIN: return expr_min(a, x, y);
    case ATOM_MAX: return expr_max(a, x, y);
    case ATOM_SELECT: return expr_select(a, x, y, z);
    case ATOM_AND:
    case ATOM_OR: return junction(a, kind, x, y);
    default: return comparison(a, kind, x);
    }
}
