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

typedef union {
    bool proved;
    Interval bounds;
    const Expr *simplest;
} Answer;

typedef Answer Reasoning(Arith *a, const Expr *x);

typedef struct {
    const Premises *premises;
    Reasoning *reasoning;
    const Expr *subject;
    Answer answer;
} Question;

static bool same_question(const void *left, const void *right) {
    const Question *x = left, *y = right;
    return x->premises == y->premises && x->reasoning == y->reasoning && x->subject == y->subject;
}

// Answers are remembered, since each pass asks what the one before it did, and so does each layer of a model.
static Answer ask(Arith *a, Reasoning *reasoning, const Expr *x) {
    Question question = {facts_premises(a), reasoning, x};
    uint64_t hash = hash_mix(x->hash, (uintptr_t)question.premises);
    const Question *earlier = map_find(&a->facts->answers, hash, &question, same_question);
    if (earlier) return earlier->answer;
    begin_question(a);
    question.answer = reasoning(a, x);
    map_add(a->job, &a->facts->answers, hash, keep(a, Question, question), same_question);
    return question.answer;
}

// Each of these ends the question.

static Answer try_proof(Arith *a, const Expr *condition) {
    bool proved = holds_by_cases(a, expr_truth(a, condition));
    return (Answer){end_question(a) && proved};
}

static Answer try_refutation(Arith *a, const Expr *condition) { return try_proof(a, expr_not(a, condition)); }

static Answer find_bounds(Arith *a, const Expr *x) {
    Interval plain = range_of(a, x);
    const Expr *simple = simplified(a, x);
    Interval range = range_of(a, simple);
    range = range_between(wide_max(range.low, plain.low), wide_min(range.high, plain.high));
    // Intervals miss how atoms depend on each other, which matters most for the sign.
    if (range.low < 0 && surely_nonnegative(a, simple)) range.low = sure_sign(a, simple) > 0;
    return (Answer){.bounds = end_question(a) ? range : plain};
}

static Answer find_simplest(Arith *a, const Expr *x) {
    const Expr *result = simplified(a, x);
    return (Answer){.simplest = end_question(a) ? expr_make_lasting(a, result) : x};
}

static bool is_proved(Arith *a, const Expr *condition, bool negated) {
    if (expr_is_constant(condition)) return (condition->constant != 0) != negated;
    return condition->weight <= MAX_QUESTION_WEIGHT &&
           ask(a, negated ? try_refutation : try_proof, condition).proved;
}

bool proves(Arith *a, const Expr *condition) { return is_proved(a, condition, false); }

Verdict prove(Arith *a, const Expr *condition) {
    return is_proved(a, condition, false) ? PROVED : is_proved(a, condition, true) ? REFUTED : UNKNOWN;
}

Interval expr_bounds(Arith *a, const Expr *x) {
    if (expr_is_constant(x)) return (Interval){x->constant, x->constant};
    return x->weight > MAX_QUESTION_WEIGHT ? (Interval){INT64_MIN, INT64_MAX} : ask(a, find_bounds, x).bounds;
}

const Expr *expr_simplify(Arith *a, const Expr *x) {
    return expr_is_constant(x) || x->weight > MAX_QUESTION_WEIGHT ? x : ask(a, find_simplest, x).simplest;
}
