// Simplifies // and % with the help of facts, and joins quotients and remainders back together.
#include "arith/reason.h"

// Moves `count` more multiples of y from the remainder to the quotient.
static Division shifted(Arith *a, Division d, const Expr *y, const Expr *count) {
    return (Division){expr_add(a, d.quotient, count), expr_add_product(a, d.remainder, count, y, -1)};
}

// Uses each fact u % m == r: a part s*u of the remainder equals s*m*(u // m) + s*r, and y may divide the
// first.
static Division use_congruences(Arith *a, Division d, const Expr *y) {
    Related related = related_to(d.remainder);
    for (int k = related.count - 1; k >= 0; k--) {
        const Atom *fact = related_fact(a, &related, k);
        if (!(atom_node(fact)->kinds & 1U << ATOM_MOD) || !bounds_one_atom(fact) || known_of(fact)->retired)
            continue;
        const Atom *mod = fact->args[0]->terms[0].factors[0];
        Interval residue = range_of_atom(a, mod);
        if (mod->kind != ATOM_MOD || !is_point(residue) || expr_is_constant(mod->args[0])) continue;
        const Expr *u = mod->args[0], *m = mod->args[1];
        const Expr *s = expr_long_division(a, d.remainder, u).quotient;
        if (expr_is(s, 0)) continue;
        const Expr *multiple = expr_mul(a, expr_mul(a, s, m), with_known_values(a, expr_div(a, u, m)));
        const Expr *times = expr_exact_quotient(a, multiple, y);
        if (!times) continue;
        d.quotient = expr_add(a, d.quotient, times);
        d.remainder = expr_add_product(a, d.remainder, s, expr_offset(a, u, -residue.low), -1);
        d = shifted(a, d, y, expr_long_division(a, d.remainder, y).quotient);
    }
    return d;
}

// Writes x as quotient*y + remainder, and tells whether 0 <= remainder < y. If not, the remainder is the
// simplest that was found.
static bool divide_out(Arith *a, const Expr *x, const Expr *y, Division *result) {
    Division d = use_congruences(a, expr_long_division(a, x, y), y);
    *result = d.remainder->weight <= x->weight ? d : (Division){expr_int(a, 0), x};
    if (expr_is_constant(y)) {
        Interval range = range_of(a, d.remainder);
        Wide least = wide_div(range.low, y->constant);
        if (range.low > INT64_MIN && range.high < INT64_MAX && least == wide_div(range.high, y->constant) &&
            y->constant > 0) {
            *result = shifted(a, d, y, expr_wide(a, least));
            return true;
        }
    } else if (d.remainder->count && d.remainder->terms[0].factors == y->terms[0].factors) {
        Wide estimate = wide_div(d.remainder->terms[0].coefficient, y->terms[0].coefficient);
        d = shifted(a, d, y, expr_wide(a, estimate));
    }
    // An index that counts down, such as -1 - i, lies one multiple too low.
    if (!surely_nonnegative(a, d.remainder)) {
        d = shifted(a, d, y, expr_int(a, -1));
        if (!surely_nonnegative(a, d.remainder)) return false;
        // Dividing what may be negative costs more at run time, so (n + y - 1) // y stays as it is.
        if (!expr_is_constant(y) && d.remainder->weight <= x->weight + y->weight) *result = d;
    }
    if (!surely_less(a, d.remainder, y)) return false;
    *result = d;
    return true;
}

// x == factor*quotient + remainder with 0 <= remainder < factor, and y == factor*rest with rest >= 0. Then
// x // y == quotient // rest, and x % y == factor*(quotient % rest) + remainder.
typedef struct {
    const Expr *factor, *rest;
    Division x;
} CommonFactor;

static bool try_factor(Arith *a, const Expr *x, const Expr *y, const Expr *factor, CommonFactor *found) {
    if ((expr_is_constant(factor) && factor->constant < 2) || factor == y) return false;
    found->factor = factor;
    found->rest = expr_exact_quotient(a, y, factor);
    return found->rest && surely_nonnegative(a, found->rest) && divide_out(a, x, factor, &found->x);
}

// The factors worth trying are those that y shares with the stride of some atom in x.
static bool find_common_factor(Arith *a, const Expr *x, const Expr *y, CommonFactor *found) {
    Term content = expr_content(a, y);
    each_term (term, x) {
        if (try_factor(a, x, y, expr_term(a, term_gcd(a, content, *term)), found)) return true;
        if (!expr_is_sum(y)) continue;
        each_factor (factor, term) {
            const Expr *stride = expr_cofactor(a, x, *factor);
            if (expr_is_sum(stride) && try_factor(a, x, y, stride, found)) return true;
        }
    }
    return false;
}

// (u // c + v) // y == (u + c*v) // (c*y), for y >= 0 and c != 0. Without v, c may be 0 as well.
static const Expr *merge_nested_div(Arith *a, const Expr *x, const Expr *y) {
    each_term (term, x) {
        const Atom *inner = term->factors[0];
        if (term->degree > 1 || term->coefficient != 1 || inner->kind != ATOM_DIV) continue;
        const Expr *c = inner->args[1], *v = expr_sub(a, x, atom_alone(inner));
        if (expr_has_factor(v, inner) || !(expr_is(v, 0) || sure_sign(a, c)) || !surely_nonnegative(a, y))
            continue;
        return simplified_div(a, rejoin_divisions(a, expr_add_product(a, inner->args[0], c, v, 1)),
                              expr_mul(a, c, y));
    }
    return NULL;
}

// u % (y*e) // y == u // y % e, for e >= 0.
static const Expr *swap_with_mod(Arith *a, const Expr *x, const Expr *y) {
    const Atom *inner = expr_as_atom(x);
    const Expr *e = inner && inner->kind == ATOM_MOD ? expr_exact_quotient(a, inner->args[1], y) : NULL;
    return e && surely_nonnegative(a, e) ? simplified_mod(a, simplified_div(a, inner->args[0], y), e) : NULL;
}

// x // y, where x has no multiples of y to give up.
static const Expr *reduced_div(Arith *a, const Expr *x, const Expr *y) {
    CommonFactor common;
    if (find_common_factor(a, x, y, &common)) return simplified_div(a, common.x.quotient, common.rest);
    const Expr *result = merge_nested_div(a, x, y);
    if (!result) result = swap_with_mod(a, x, y);
    return result ? result : with_known_values(a, expr_div(a, x, y));
}

// Drops an inner % that the outer one makes needless: (s*(u % m) + v) % y == (s*u + v) % y if y divides s*m.
static const Expr *drop_inner_mod(Arith *a, const Expr *x, const Expr *y) {
    each_term (term, x)
        each_factor (factor, term) {
            const Atom *inner = *factor;
            if (inner->kind != ATOM_MOD) continue;
            const Expr *s = expr_cofactor(a, x, inner);
            if (!expr_exact_quotient(a, expr_mul(a, s, inner->args[1]), y)) continue;
            const Expr *wider = expr_add_product(a, x, s, expr_sub(a, inner->args[0], atom_alone(inner)), 1);
            return simplified_mod(a, rejoin_divisions(a, wider), y);
        }
    return NULL;
}

// x % y, where x has no multiples of y to give up.
static const Expr *reduced_mod(Arith *a, const Expr *x, const Expr *y) {
    CommonFactor common;
    if (find_common_factor(a, x, y, &common))
        return expr_add_product(a, common.x.remainder, common.factor,
                                simplified_mod(a, common.x.quotient, common.rest), 1);
    const Expr *result = drop_inner_mod(a, x, y);
    return result ? result : with_known_values(a, expr_mod(a, x, y));
}

static const Expr *divided(Arith *a, AtomKind kind, const Expr *x, const Expr *y) {
    // x % 0 == x, so multiples of y can always leave a remainder. They can leave a quotient only if y != 0.
    if (kind == ATOM_DIV && !sure_sign(a, y)) return reduced_div(a, x, y);
    Division d;
    bool complete = divide_out(a, x, y, &d);
    if (kind == ATOM_MOD) return complete ? d.remainder : reduced_mod(a, d.remainder, y);
    return complete ? d.quotient : expr_add(a, d.quotient, reduced_div(a, d.remainder, y));
}

static const Expr *simplified_division(Arith *a, AtomKind kind, const Expr *x, const Expr *y) {
    bool trivial = expr_is(y, 0) || expr_is(y, 1) || (expr_is_constant(x) && expr_is_constant(y));
    if (trivial || !spend_fuel(a, x->count + 1)) return expr_rebuild(a, kind, x, y, NULL);
    a->facts->nesting++;
    const Expr *result = divided(a, kind, x, y);
    a->facts->nesting--;
    return result;
}

const Expr *simplified_div(Arith *a, const Expr *x, const Expr *y) {
    return simplified_division(a, ATOM_DIV, x, y);
}
const Expr *simplified_mod(Arith *a, const Expr *x, const Expr *y) {
    return simplified_division(a, ATOM_MOD, x, y);
}

static const Atom *heaviest_division(const Expr *x, const Atom *except) {
    const Atom *heaviest = NULL;
    each_term (term, x)
        each_factor (factor, term)
            if (atom_is_division(*factor) && *factor != except &&
                (!heaviest || atom_node(*factor)->weight > atom_node(heaviest)->weight))
                heaviest = *factor;
    return heaviest;
}

// Writes u % y as u - y*(u // y), if that cancels a quotient in x.
static const Expr *cancel_mod(Arith *a, const Expr *x, const Atom *mod) {
    const Expr *u = mod->args[0], *y = mod->args[1], *quotient = simplified_div(a, u, y);
    const Atom *partner = heaviest_division(quotient, NULL);
    if (!partner || !expr_has_factor(x, partner)) return NULL;
    const Expr *zero = expr_add_product(a, expr_sub(a, u, atom_alone(mod)), y, quotient, -1);
    const Expr *result = expr_add_product(a, x, expr_cofactor(a, x, mod), zero, 1);
    return expr_has_factor(result, partner) || expr_has_factor(result, mod) ? NULL : result;
}

// Writes y*(u // y) as u - u % y, if that is simpler.
static const Expr *cancel_div(Arith *a, const Expr *x, const Atom *div) {
    const Expr *u = div->args[0], *y = div->args[1];
    const Expr *times = expr_exact_quotient(a, expr_cofactor(a, x, div), y);
    if (!times) return NULL;
    const Expr *remainder = simplified_mod(a, u, y);
    const Expr *zero = expr_add_product(a, expr_sub(a, u, remainder), y, atom_alone(div), -1);
    const Expr *result = expr_add_product(a, x, times, zero, 1);
    const Atom *partner = heaviest_division(remainder, NULL);
    bool cancels = !partner || (expr_has_factor(x, partner) && !expr_has_factor(result, partner));
    return cancels || result->weight < x->weight ? result : NULL;
}

// Joins neighbouring digits: c*(v % e) + u % c == (c*v + u % c) % (c*e) for e >= 0, and v may be u // c.
static const Expr *join_mods(Arith *a, const Expr *x, const Atom *low) {
    const Expr *c = low->args[1], *stride = expr_cofactor(a, x, low), *next_stride = expr_mul(a, stride, c);
    each_term (term, x)
        each_factor (factor, term) {
            const Atom *high = *factor;
            if (high->kind != ATOM_MOD || high == low || expr_cofactor(a, x, high) != next_stride) continue;
            const Expr *e = high->args[1];
            const Expr *joined =
                cancel_mod(a, expr_add_product(a, atom_alone(low), c, high->args[0], 1), low);
            if (!joined || !surely_nonnegative(a, e)) continue;
            const Expr *digits = expr_add_product(a, atom_alone(low), c, atom_alone(high), 1);
            return expr_add_product(a, x, stride,
                                    expr_sub(a, simplified_mod(a, joined, expr_mul(a, c, e)), digits), 1);
        }
    return NULL;
}

static const Expr *rejoin_once(Arith *a, const Expr *x) {
    each_term (term, x)
        each_factor (factor, term) {
            const Expr *result = NULL;
            if (!atom_is_division(*factor) || !spend_fuel(a, x->count)) continue;
            if ((*factor)->kind == ATOM_DIV)
                result = cancel_div(a, x, *factor);
            else if (heaviest_division(x, *factor)) {
                result = cancel_mod(a, x, *factor);
                if (!result) result = join_mods(a, x, *factor);
            }
            if (result && result != x) return result;
        }
    return NULL;
}

const Expr *rejoin_divisions(Arith *a, const Expr *x) {
    for (const Expr *next; (next = rejoin_once(a, x));) x = next;
    return x;
}
