// The ways in. Each question gets a fixed amount of fuel, and leaves nothing in memory but its answer.
#include "arith/reason.h"

Arith *arith_new(Job *job) {
    Arith *a = keep(job, Arith, {job, interner_new(job), keep(job, Facts, {.stamp = 1})});
    for (int k = 0; k < MAX_SPLITS; k++)
        a->facts->spare_variables[k] = expr_as_atom(expr_variable(a, formatted(a, "<spare %d>", k)));
    return a;
}

static void begin_question(Arith *a) {
    a->interner->tolerant = true;
    facts_catch_up(a); // what is learnt outlives the question, so it comes before the scratch space
    a->interner->temporary = true;
    a->facts->fuel = QUESTION_FUEL;
}

// Returns whether the answer can be trusted.
static bool end_question(Arith *a) {
    bool overflowed = a->interner->overflowed;
    a->interner->tolerant = a->interner->overflowed = false;
    interner_drop_temporaries(a);
    a->facts->narrowed.count = 0;
    a->facts->stamp++; // remembered results may be temporary
    return !overflowed;
}

static bool is_proved(Arith *a, const Expr *condition, bool negated) {
    if (expr_is_constant(condition)) return (condition->constant != 0) != negated;
    if (condition->weight > MAX_QUESTION_WEIGHT) return false;
    begin_question(a);
    bool proved = holds_by_cases(a, negated ? expr_not(a, condition) : expr_truth(a, condition));
    return end_question(a) && proved;
}

bool proves(Arith *a, const Expr *condition) { return is_proved(a, condition, false); }

Verdict prove(Arith *a, const Expr *condition) {
    return is_proved(a, condition, false) ? PROVED : is_proved(a, condition, true) ? REFUTED : UNKNOWN;
}

Interval expr_bounds(Arith *a, const Expr *x) {
    if (expr_is_constant(x)) return (Interval){x->constant, x->constant};
    if (x->weight > MAX_QUESTION_WEIGHT) return (Interval){INT64_MIN, INT64_MAX};
    begin_question(a);
    Interval plain = range_of(a, x);
    const Expr *simple = simplified(a, x);
    Interval range = range_of(a, simple);
    range = range_between(wide_max(range.low, plain.low), wide_min(range.high, plain.high));
    // Intervals miss how atoms depend on each other, which matters most for the sign.
    if (range.low < 0 && surely_nonnegative(a, simple)) range.low = sure_sign(a, simple) > 0;
    return end_question(a) ? range : plain;
}

const Expr *expr_simplify(Arith *a, const Expr *x) {
    if (expr_is_constant(x) || x->weight > MAX_QUESTION_WEIGHT) return x;
    begin_question(a);
    const Expr *result = simplified(a, x);
    return end_question(a) ? expr_make_lasting(a, result) : x;
}
