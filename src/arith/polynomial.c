// Sums, products and quotients of polynomials. Atoms are opaque here.
#include "arith/nodes.h"

enum { MAX_PRODUCT_TERMS = 1024 };

int64_t common_divisor(int64_t x, int64_t y) {
    uint64_t larger = (uint64_t)wide_abs(x), smaller = (uint64_t)wide_abs(y);
    while (smaller) {
        uint64_t rest = larger % smaller;
        larger = smaller;
        smaller = rest;
    }
    return (int64_t)larger;
}

static int64_t as_constant(Arith *a, Wide value) {
    if (value >= INT64_MIN && value <= INT64_MAX) return (int64_t)value;
    interner_overflow(a, "a number past 64 bits");
    return 1;
}

// Unlike a constant, a coefficient can always be negated.
static int64_t as_coefficient(Arith *a, Wide value) {
    return as_constant(a, value == INT64_MIN ? -value : value);
}

Sum sum_begin(Arith *a) { return (Sum){.arith = a, .start = a->interner->pending.count}; }

static void add_constant(Sum *sum, Wide amount) {
    if (__builtin_add_overflow(sum->constant, amount, &sum->constant))
        interner_overflow(sum->arith, "a number past 64 bits");
}

// Adds the term's factors with another coefficient.
static void add_like(Sum *sum, Term term, Wide coefficient) {
    if (!term.degree || !coefficient) {
        add_constant(sum, coefficient);
        return;
    }
    Arith *a = sum->arith;
    Interner *in = a->interner;
    int at = in->pending.count, order = -1;
    while (at > sum->start && (order = term_compare(&in->pending.items[at - 1], &term)) > 0) at--;
    if (!order) {
        Term *like = &in->pending.items[at - 1];
        like->coefficient = as_coefficient(a, like->coefficient + coefficient);
        return;
    }
    term.coefficient = as_coefficient(a, coefficient);
    push(a, &in->pending, term);
    for (int k = in->pending.count - 1; k > at; k--) in->pending.items[k] = in->pending.items[k - 1];
    in->pending.items[at] = term;
}

void sum_add_term(Sum *sum, Term term) { add_like(sum, term, term.coefficient); }

void sum_add(Sum *sum, const Expr *x, Wide factor) {
    each_term (term, x) add_like(sum, *term, term->coefficient * factor);
    add_constant(sum, x->constant * factor);
}

const Expr *sum_end(Sum *sum) {
    Interner *in = sum->arith->interner;
    int end = sum->start;
    for (int k = sum->start; k < in->pending.count; k++)
        if (in->pending.items[k].coefficient) in->pending.items[end++] = in->pending.items[k];
    in->pending.count = sum->start;
    const Term *terms = end > sum->start ? &in->pending.items[sum->start] : NULL;
    return intern_sum(sum->arith, as_constant(sum->arith, sum->constant), end - sum->start, terms);
}

// The product of the factors, with the coefficient 1.
static Term merge_factors(Arith *a, Term x, Term y) {
    if (!x.degree) return (Term){1, y.degree, y.factors};
    if (x.degree + y.degree > MAX_DEGREE)
        interner_overflow(a, "a product of more than 64 factors");
    else if (y.degree) {
        const Atom *factors[MAX_DEGREE];
        int degree = 0;
        for (int i = 0, j = 0; i < x.degree || j < y.degree;) {
            bool from_x = j == y.degree || (i < x.degree && atom_compare(x.factors[i], y.factors[j]) <= 0);
            factors[degree++] = from_x ? x.factors[i++] : y.factors[j++];
        }
        return (Term){1, degree, intern_factors(a, degree, factors)};
    }
    return (Term){1, x.degree, x.factors};
}

static void add_multiple(Sum *sum, const Expr *x, Term by) {
    each_term (term, x)
        add_like(sum, merge_factors(sum->arith, *term, by), (Wide)term->coefficient * by.coefficient);
    add_like(sum, by, (Wide)x->constant * by.coefficient);
}

void sum_add_product(Sum *sum, const Expr *x, const Expr *y, Wide factor) {
    Arith *a = sum->arith;
    if (x->count > 1 && y->count > 1 && (int64_t)x->count * y->count > MAX_PRODUCT_TERMS) {
        interner_overflow(a, "a product of more than 1024 terms");
        return;
    }
    each_term (term, y)
        add_multiple(sum, x,
                     (Term){as_coefficient(a, term->coefficient * factor), term->degree, term->factors});
    if (y->constant) sum_add(sum, x, as_constant(a, y->constant * factor));
}

const Expr *expr_int(Arith *a, int64_t value) { return intern_sum(a, value, 0, NULL); }
const Expr *expr_wide(Arith *a, Wide value) { return expr_int(a, as_constant(a, value)); }

const Expr *expr_term(Arith *a, Term term) {
    return term.degree && term.coefficient ? intern_sum(a, 0, 1, &term) : expr_int(a, term.coefficient);
}

const Expr *expr_affine(Arith *a, const Expr *x, Wide factor, Wide amount) {
    if (factor == 1 && !amount) return x;
    Sum sum = sum_begin(a);
    sum.constant = amount;
    sum_add(&sum, x, factor);
    return sum_end(&sum);
}

const Expr *expr_offset(Arith *a, const Expr *x, int64_t amount) { return expr_affine(a, x, 1, amount); }
const Expr *expr_scale(Arith *a, const Expr *x, int64_t factor) { return expr_affine(a, x, factor, 0); }

static const Expr *add_signed(Arith *a, const Expr *x, const Expr *y, int sign) {
    Sum sum = sum_begin(a);
    sum_add(&sum, x, 1);
    sum_add(&sum, y, sign);
    return sum_end(&sum);
}

const Expr *expr_add(Arith *a, const Expr *x, const Expr *y) { return add_signed(a, x, y, 1); }
const Expr *expr_sub(Arith *a, const Expr *x, const Expr *y) { return add_signed(a, x, y, -1); }

const Expr *expr_mul(Arith *a, const Expr *x, const Expr *y) {
    Sum sum = sum_begin(a);
    sum_add_product(&sum, x, y, 1);
    return sum_end(&sum);
}

const Expr *expr_add_product(Arith *a, const Expr *x, const Expr *y, const Expr *z, Wide factor) {
    Sum sum = sum_begin(a);
    sum_add(&sum, x, 1);
    sum_add_product(&sum, y, z, factor);
    return sum_end(&sum);
}

const Atom *expr_as_atom(const Expr *x) {
    if (x->count != 1 || x->constant) return NULL;
    return x->terms[0].coefficient == 1 && x->terms[0].degree == 1 ? x->terms[0].factors[0] : NULL;
}

static bool term_has(const Term *term, const Atom *atom) {
    each_factor (factor, term)
        if (*factor == atom) return true;
    return false;
}

bool expr_has_factor(const Expr *x, const Atom *atom) {
    if (atom_node(atom)->variables & ~expr_variables(x)) return false;
    each_term (term, x)
        if (term_has(term, atom)) return true;
    return false;
}

bool expr_same_terms(const Expr *x, const Expr *y, int sign) {
    if (x->count != y->count) return false;
    for (int k = 0; k < x->count; k++)
        if (x->terms[k].factors != y->terms[k].factors ||
            x->terms[k].coefficient != sign * y->terms[k].coefficient)
            return false;
    return true;
}

Term term_gcd(Arith *a, Term x, Term y) {
    const Atom *factors[MAX_DEGREE];
    int degree = 0;
    for (int i = 0, j = 0; i < x.degree && j < y.degree;) {
        int order = atom_compare(x.factors[i], y.factors[j]);
        if (!order) factors[degree++] = x.factors[i];
        i += order <= 0;
        j += order >= 0;
    }
    return (Term){common_divisor(x.coefficient, y.coefficient), degree, intern_factors(a, degree, factors)};
}

Term expr_content(Arith *a, const Expr *x) {
    Term content = x->constant ? (Term){.coefficient = x->constant} : x->terms[0];
    each_term (term, x) content = term_gcd(a, content, *term);
    return content;
}

int64_t expr_coefficient_gcd(const Expr *x) {
    int64_t divisor = 0;
    for (int k = 0; k < x->count && divisor != 1; k++)
        divisor = common_divisor(x->terms[k].coefficient, divisor);
    return divisor;
}

// Whether `by` divides the term, which then becomes the quotient.
static bool divide_term(Arith *a, Term *term, Term by) {
    const Atom *factors[MAX_DEGREE];
    int degree = 0, matched = 0;
    for (int k = 0; k < term->degree; k++)
        if (matched < by.degree && term->factors[k] == by.factors[matched])
            matched++;
        else
            factors[degree++] = term->factors[k];
    if (matched < by.degree || term->coefficient % by.coefficient) return false;
    *term = (Term){term->coefficient / by.coefficient, degree, intern_factors(a, degree, factors)};
    return true;
}

// The quotients of those terms of x that `by` divides, the constant included.
static const Expr *divide_terms(Arith *a, const Expr *x, Term by) {
    Sum sum = sum_begin(a);
    each_term (term, x) {
        Term quotient = *term;
        if (divide_term(a, &quotient, by)) sum_add_term(&sum, quotient);
    }
    if (!by.degree && !wide_mod(x->constant, by.coefficient))
        sum.constant += wide_div(x->constant, by.coefficient);
    return sum_end(&sum);
}

const Expr *expr_cofactor(Arith *a, const Expr *x, const Atom *atom) {
    return divide_terms(a, x, atom_alone(atom)->terms[0]);
}

Division expr_long_division(Arith *a, const Expr *x, const Expr *y) {
    Term lead = y->count ? y->terms[0] : (Term){.coefficient = y->constant};
    Division division = {expr_int(a, 0), x};
    // Each round trades the terms that it divides for later ones in the order, so the rounds end.
    while (!a->interner->overflowed) {
        const Expr *step = divide_terms(a, division.remainder, lead);
        if (expr_is(step, 0)) break;
        division.quotient = expr_add(a, division.quotient, step);
        division.remainder = expr_add_product(a, division.remainder, step, y, -1);
    }
    return division;
}

const Expr *expr_exact_quotient(Arith *a, const Expr *x, const Expr *y) {
    if (expr_is(y, 0)) return NULL;
    if (expr_is(y, 1) || expr_is(x, 0)) return x;
    if (expr_variables(y) & ~expr_variables(x)) return NULL;
    // A division that is not exact can run through huge coefficients, which only means that there is no
    // quotient.
    Interner *in = a->interner;
    bool tolerant = in->tolerant, overflowed = in->overflowed;
    in->tolerant = true;
    Division division = expr_long_division(a, x, y);
    bool exact = !in->overflowed && expr_is(division.remainder, 0);
    in->tolerant = tolerant;
    in->overflowed = overflowed;
    return exact ? division.quotient : NULL;
}
