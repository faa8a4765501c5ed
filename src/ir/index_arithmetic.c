#include "ir/index_arithmetic.h"

// Sums and products of sizes count elements, so they stay far from 2^63. These limits tell them from the
// rest.
enum { MAX_COEFFICIENT = 1 << 30, MAX_DEGREE = 5, MAX_POWER = 2, MAX_EXPR_WEIGHT = 400 };

static bool within(int64_t x, int64_t limit) { return -limit <= x && x <= limit; }

static bool size_like(const Expr *x) {
    if (!within(x->constant, MAX_COEFFICIENT) || x->weight > MAX_EXPR_WEIGHT) return false;
    for (const Term *term = x->terms; term != x->terms + x->count; term++) {
        if (term->degree > MAX_DEGREE ||
            !within(term->coefficient, MAX_COEFFICIENT >> 4 * (term->degree - 1)))
            return false;
        for (int k = MAX_POWER; k < term->degree; k++)
            if (term->factors[k] == term->factors[k - MAX_POWER]) return false;
    }
    return true;
}

static const Expr *truncating_div(Arith *a, const Expr *x, const Expr *y) {
    const Expr *zero = expr_int(a, 0);
    if (proves(a, expr_and(a, expr_le(a, zero, x), expr_le(a, zero, y)))) return expr_div(a, x, y);
    if (!proves(a, expr_le(a, zero, y))) return NULL;
    const Expr *magnitude = expr_div(a, expr_abs(a, x), y);
    return expr_select(a, expr_le(a, zero, x), magnitude, expr_scale(a, magnitude, -1));
}

// A tensor's x % 0 is 0, where an expression's is x.
static const Expr *remainder_of(Arith *a, const Expr *x, const Expr *y, const Expr *quotient) {
    if (!quotient || !proves(a, expr_ne(a, y, expr_int(a, 0)))) return NULL;
    return quotient == expr_div(a, x, y) ? expr_mod(a, x, y) : expr_sub(a, x, expr_mul(a, quotient, y));
}

static const Expr *on_integers(Arith *a, Function function, const Expr *x, const Expr *y) {
    switch (function) {
    case FN_ADD: return expr_add(a, x, y);
    case FN_SUB: return expr_sub(a, x, y);
    case FN_MUL: return expr_mul(a, x, y);
    case FN_NEG: return expr_scale(a, x, -1);
    case FN_ABS: return expr_abs(a, x);
    case FN_DIV: return truncating_div(a, x, y);
    case FN_REM: return remainder_of(a, x, y, truncating_div(a, x, y));
    case FN_MOD: return remainder_of(a, x, y, expr_div(a, x, y));
    default: return NULL;
    }
}

static const Expr *on_conditions(Arith *a, Function function, const Expr *x, const Expr *y) {
    switch (function) {
    case FN_MIN:
    case FN_AND: return expr_and(a, x, y);
    case FN_MAX:
    case FN_OR: return expr_or(a, x, y);
    case FN_XOR: return expr_ne(a, x, y);
    case FN_NOT: return expr_not(a, x);
    default: return NULL;
    }
}

const Expr *size_apply(Arith *a, Function function, Type type, const Expr *x, const Expr *y) {
    if (function == FN_EQ) return expr_eq(a, x, y);
    if (function == FN_LT) return expr_lt(a, x, y);
    if (function == FN_LE) return expr_le(a, x, y);
    if (type == TYPE_BOOL) return on_conditions(a, function, x, y);
    if (function == FN_MIN) return expr_min(a, x, y);
    if (function == FN_MAX) return expr_max(a, x, y);
    return on_integers(a, function, x, y);
}

const Expr *index_apply(Arith *a, Function function, Type type, const Expr *x, const Expr *y) {
    if (x->weight + y->weight > MAX_EXPR_WEIGHT) return NULL;
    bool chooses = function == FN_MIN || function == FN_MAX || FUNCTION_INFO[function].traits & COMPARES;
    if (chooses || type == TYPE_BOOL) return size_apply(a, function, type, x, y);
    const Expr *result = size_like(x) && size_like(y) ? size_apply(a, function, type, x, y) : NULL;
    return result && size_like(result) ? result : NULL;
}
