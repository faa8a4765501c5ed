// The prover, on text.
#include "arith/arith.h"
#include "driver/result.h"

typedef struct {
    const char *text;
    const char *const *facts;
} Question;

static const Expr *parse_condition(Arith *a, const char *text) {
    return expr_ne(a, expr_parse(a, text), expr_int(a, 0));
}

static Arith *assuming(Job *job, const char *const *facts) {
    Arith *a = arith_new(job);
    for (; facts && *facts; facts++) assume(a, parse_condition(a, *facts));
    return a;
}

static void answer_claim(Job *job, const void *argument, pliant_result *result) {
    static const char *const VERDICTS[] = {[UNKNOWN] = "unknown", [PROVED] = "proved", [REFUTED] = "refuted"};
    const Question *question = argument;
    Arith *a = assuming(job, question->facts);
    result_set_text(job, result, VERDICTS[prove(a, parse_condition(a, question->text))]);
}

static void simplify_text(Job *job, const void *argument, pliant_result *result) {
    const Question *question = argument;
    Arith *a = assuming(job, question->facts);
    result_set_text(job, result, expr_string(a, expr_simplify(a, expr_parse(a, question->text))));
}

pliant_result *pliant_prove(const char *claim, const char *const *facts) {
    return result_of(answer_claim, &(Question){claim, facts});
}

pliant_result *pliant_simplify(const char *expression, const char *const *facts) {
    return result_of(simplify_text, &(Question){expression, facts});
}
