// Symbolic integers, on examples: normal forms, text, simplifying, bounds, scopes and limits.
#include <inttypes.h>

#include "arith/nodes.h"
#include "job_testing.h"

typedef const char *Answer(Arith *a, const char *text);

typedef struct {
    Answer *answer;
    const char *facts, *text, *result;
} Question;

static void ask(Job *job, void *argument) {
    Question *question = argument;
    Arith *a = arith_new(job);
    for (const char *at = question->facts; *at; at += *at == ';')
        assume(a, expr_parse_prefix(a, &at, NULL, NULL));
    question->result = question->answer(a, question->text);
}

static void expect(Answer *answer, const char *facts, const char *text, const char *expected) {
    Question question = {answer, facts, text};
    expect_outcome(ask, &question, &question.result, text, expected);
}

static const char *printed(Arith *a, const char *text) {
    const Expr *x = expr_parse(a, text);
    assert_ptr_equal(expr_parse(a, expr_string(a, x)), x);
    return expr_string(a, x);
}

static const char *simplest(Arith *a, const char *text) {
    const Expr *x = expr_simplify(a, expr_parse(a, text));
    assert_ptr_equal(expr_parse(a, expr_string(a, x)), x);
    return expr_string(a, x);
}

static const char *verdict(Arith *a, const char *text) {
    return (const char *[]){
        [UNKNOWN] = "unknown", [PROVED] = "proved", [REFUTED] = "refuted"}[prove(a, expr_parse(a, text))];
}

static const char *bound_string(Arith *a, int64_t bound) {
    return bound == INT64_MIN || bound == INT64_MAX ? "" : formatted(a, "%" PRId64, bound);
}

static const char *bounds(Arith *a, const char *text) {
    Interval range = expr_bounds(a, expr_parse(a, text));
    return formatted(a, "%s..%s", bound_string(a, range.low), bound_string(a, range.high));
}

static const char *rest_after_prefix(Arith *a, const char *text) {
    expr_parse_prefix(a, &text, NULL, NULL);
    return text;
}

static const char *stride_of_i(Arith *a, const char *text) {
    const Expr *stride = expr_stride(a, expr_parse(a, text), expr_variable(a, "i"));
    return stride ? expr_string(a, stride) : "none";
}

static const char *exact_quotient(Arith *a, const char *text) {
    const Expr *x = expr_parse_prefix(a, &text, NULL, NULL);
    const Expr *quotient = expr_exact_quotient(a, x, expr_parse(a, text + 1));
    return quotient ? expr_string(a, quotient) : "none";
}

static const char *with_i_and_j_swapped(Arith *a, const char *text) {
    const Expr *i = expr_variable(a, "i"), *j = expr_variable(a, "j");
    return expr_string(
        a, expr_substitute(a, expr_parse(a, text), 2, (const Expr *[]){i, j}, (const Expr *[]){j, i}));
}

static void test_normal_forms(void **state) {
    (void)state;
    expect(printed, "", "(n + 1)*(n - 1) - n**2", "-1");
    expect(printed, "", "j + m*i", "i*m + j");
    expect(printed, "", "-7 // 2 + 10*(-7 % 2) + 100*(7 % -2)", "-94");
    expect(printed, "", "x // 0 + y % 0", "y");
    expect(printed, "", "(8*x + 4*y + 11) // 8", "x + y // 2 + 1");
    expect(printed, "", "(8*x + 4*y + 11) % 8", "4*(y % 2) + 3");
    expect(printed, "", "n*m % m + n*m // m", "m*n // m");
    expect(printed, "", "max(3, n, n + 1) + min(n, max(n, m))", "n + max(n + 1, max(n, 3))");
    expect(printed, "", "2*n == 3 or 2*n > 3", "n >= 2");
    expect(printed, "", "x if n else y", "y if n == 0 else x");
    expect(printed, "", "(i < n) == False", "n <= i");
    expect(printed, "", "i < n or i >= n", "1");
}

static void test_printing(void **state) {
    (void)state;
    expect(printed, "", "n - i - 1 >= 0", "i < n");
    expect(printed, "", "n - m == 0", "m == n");
    expect(printed, "", "512 - n >= 0", "n <= 512");
    expect(printed, "", "n + 3 > i", "i <= n + 2");
    expect(printed, "", "-n + 3", "3 - n");
    expect(printed, "", "-(n // 2) + 0", "-(n // 2)");
    expect(printed, "", "-n // 2", "(-n) // 2");
    expect(printed, "", "x // (c*d) % e * (n != 1)", "(x // (c*d) % e)*(n != 1)");
    expect(printed, "", "not (a and (b or c))", "a == 0 or b == 0 and c == 0");
    expect(printed, "", "n - 9223372036854775807 - 1 >= 0", "n - 9223372036854775807 - 1 >= 0");
}

static const char *printed_many_times(Arith *a, const char *text) {
    return printed(a, formatted(a, "%sn", repeated(a->job, text, 10000)));
}

static void test_bad_text(void **state) {
    (void)state;
    expect(printed, "", "", "!expected a number, a name or '(', but the expression ends");
    expect(printed, "", "(n + 1", "!expected ')'");
    expect(printed, "", "n m", "!expected an operator or the end of the expression, but found 'm'");
    expect(printed, "", "n / 2", "!expected '//'");
    expect(printed, "", "n = 2", "!expected '=='");
    expect(printed, "", "1.5", "!expected a whole number");
    expect(printed, "", "n if m", "!expected 'else'");
    expect(printed, "", "min(n)", "!a second argument");
    expect(printed, "", "log(n)", "!unknown function 'log'");
    expect(printed, "", "2**n", "!a constant from 0 to 64");
    expect(printed, "", "9223372036854775808", "!fits 64 bits");
    expect(printed, "", "2**62*n*2", "!a number past 64 bits");
    expect(printed, "", "(a + b + c + d)**64", "!too large");
    expect(printed_many_times, "", "(", "!nests more than");
    expect(printed_many_times, "", "n // ", "!more than 4096 levels");
}

static void test_prefixes(void **state) {
    (void)state;
    expect(rest_after_prefix, "", "n + 1, m]", ", m]");
    expect(rest_after_prefix, "", "n -> m", " -> m");
    expect(rest_after_prefix, "", "i < n order", " order");
    expect(rest_after_prefix, "", "(n\n+ 1)\n- m", "\n- m");
}

static void test_looking_inside(void **state) {
    (void)state;
    expect(stride_of_i, "", "i*n*4 + i + j // 2", "4*n + 1");
    expect(stride_of_i, "", "j", "0");
    expect(stride_of_i, "", "i*i", "none");
    expect(stride_of_i, "", "i + i // 2", "none");
    expect(exact_quotient, "", "6*n*n - 6, 2*n + 2", "3*n - 3");
    expect(exact_quotient, "", "6*n + 3, 2", "none");
    expect(exact_quotient, "", "n, 0", "none");
    expect(exact_quotient, "", "n**9, n - 2**40", "none");
    expect(with_i_and_j_swapped, "", "i // j + 2*i", "2*j + j // i");
}

#define SIZES "0 <= batch <= 2**46; 0 <= seq <= 2**46;"
#define LOOPS SIZES "0 <= i0 < batch; 0 <= i1 < seq; 0 <= i2 < 12; 0 <= i3 < 32"
#define WINDOWS "h >= 3; w >= 3; 0 <= y < h - 2; 0 <= x < w - 2"

static void test_flattening_and_back(void **state) {
    (void)state;
    expect(simplest, SIZES, "f // seq*seq*384 + f % seq*384 + k", "384*f + k");
    expect(simplest, LOOPS, "(i0*seq*384 + i1*384 + i2*32 + i3) // 384 % seq", "i1");
    expect(simplest, LOOPS, "(i0*seq*384 + i1*384 + i2*32 + i3) // 32 % 12", "i2");
    expect(simplest, LOOPS, "(i0*seq*12 + i1*12 + i2) // (seq*12)", "i0");
    expect(simplest, LOOPS, "(i0*seq*12 + i1*12 + i2) // seq // 12", "i0");
    expect(simplest, LOOPS, "(i0*seq + seq - 1 - i1) % seq", "seq - i1 - 1");
    expect(simplest, "0 <= r < 384", "(i*384 + r) // 32 % 12", "r // 32");
    expect(simplest, SIZES "0 <= f < batch*seq", "f // seq % batch", "f // seq");
    expect(simplest, "d >= 0", "x // (c*d)*c*d*t + x // c % d*c*t + x % c*t", "t*x");
    expect(simplest, "", "x // 24 % 5*24 + x // 6 % 4*6 + x // 2 % 3*2 + x % 2", "x % 120");
    expect(simplest, "", "x - x // 4*4", "x % 4");
    expect(simplest, WINDOWS, "((n*(h - 2) + y)*(w - 2) + x) // (w - 2) % (h - 2)", "y");
    expect(simplest, WINDOWS, "(f*(w - 2) + x) // ((h - 2)*(w - 2))", "f // (h - 2)");
    expect(simplest, "n % 4 == 0; 0 <= j < n // 4; 0 <= r < 4", "(i*n + j*4 + r) // n", "i");
}

static void test_zero_divisors(void **state) {
    (void)state;
    expect(simplest, SIZES, "batch*seq // batch", "batch*seq // batch");
    expect(simplest, SIZES "0 <= f < batch*seq", "batch*seq // batch", "seq");
    expect(simplest, SIZES, "seq if batch == 0 else batch*seq // batch", "seq");
}

static void test_equations(void **state) {
    (void)state;
    expect(simplest, "0 <= i < 1", "i*n + j", "j");
    expect(simplest, "n >= 0; m >= 0; m == n + 3", "m + n", "2*n + 3");
    expect(simplest, "m >= 0; n >= 0; m == n + 3", "m + n", "2*m - 3");
    expect(simplest, "n >= 0; m >= 0; m == 4*n", "m", "4*n");
    expect(simplest, "m >= 0; n >= 0; m == 4*n", "4*n + m", "2*m");
    expect(simplest, "n >= 0; 0 <= i < n; i >= n - 1", "i + n", "2*n - 1");
    expect(simplest, "n % c == 0; c == 4", "n % 2", "0");
    expect(simplest, SIZES "min(seq, 512) == seq", "min(seq, 512) + (seq <= 512)", "seq + 1");
    expect(simplest, "n >= 0; m >= 0; n == 1 or n == m; n != 1", "m", "n");
}

static void test_choices(void **state) {
    (void)state;
    expect(simplest, SIZES, "batch*seq if batch == 0 else batch", "batch");
    expect(simplest, "0 <= i < n", "0 if n == 1 else i", "i");
    expect(simplest, "0 <= i < n", "i*(n != 1)", "i");
    expect(simplest, "n >= 0", "1 if n == -1 else n", "n");
    expect(simplest, "n >= 0", "max(min(n, 512), 0)", "min(n, 512)");
    expect(simplest, "", "min(min(n, 7), 5)", "min(n, 5)");
    expect(simplest, "", "max(max(n - 1, 0) - 1, 0)", "max(n - 2, 0)");
    expect(simplest, "", "n if n < m else m", "min(m, n)");
    expect(simplest, "", "min(n, 8) + 1 if n < 4 else max(n, 2)", "n + 1 if n <= 3 else n");
    expect(simplest, "lo <= hi; s >= 1", "(max(hi - lo, 0) + s - 1) // s", "(hi + s - lo - 1) // s");
    expect(simplest, "s >= 1; 0 <= i < (max(hi - lo, 0) + s - 1) // s", "max(hi - lo, 0)", "hi - lo");
    expect(simplest, "0 <= i < n", "0 <= i < n and j < 5 and j < 7", "j <= 4");
}

static void test_bounds(void **state) {
    (void)state;
    expect(bounds, "", "x", "..");
    expect(bounds, "", "x % 8 + x*x", "0..");
    expect(bounds, "0 <= o < 112; 0 <= r < 7", "o*2 + r - 3", "-3..225");
    expect(bounds, "0 <= n <= 10; 0 <= m <= 20; 0 <= f < n*m", "f", "0..199");
    expect(bounds, "-7 <= x <= 9; -2 <= y <= 3", "x // y", "-9..9");
    expect(bounds, SIZES, "batch*seq", "0..");
    expect(bounds, "0 <= i < n", "n - i", "1..");
}

static void test_overflow_is_no_failure(void **state) {
    (void)state;
    expect(verdict, "x == 2**62*y", "4*x >= y", "unknown");
    expect(simplest, "x == 2**62", "4*x", "4*x");
    expect(verdict, "x == 2**62; 4*x*y > 0; n >= 1", "n > 0", "proved");
    expect(verdict, SIZES "0 <= f < batch*seq*seq", "f // (seq*seq) < batch", "proved");
}

static const char *verdicts_around_a_scope(Arith *a, const char *text) {
    const char *before = verdict(a, text);
    FactScope outer = facts_enter(a);
    assume(a, expr_parse(a, "n == m"));
    facts_enter(a);
    assume(a, expr_parse(a, "m > 4"));
    const char *inside = verdict(a, text);
    facts_leave(a, outer);
    return formatted(a, "%s %s %s", before, inside, verdict(a, text));
}

static void test_scopes(void **state) {
    (void)state;
    expect(verdicts_around_a_scope, "n >= 0", "n > 2", "unknown proved unknown");
    expect(verdicts_around_a_scope, "n >= 0", "n != m", "unknown refuted unknown");
}

// Ranges that shrink by one at each step, and a claim that is true but far out of reach.
static void test_endless_reasoning_ends(void **state) {
    (void)state;
    expect(bounds, "0 <= x <= 2**46; 0 <= y <= 2**46; x < y; y < x; 0 <= z < 4", "z", "0..3");
    expect(verdict, "x > 0; y > 0; z > 0", "x**3 + y**3 != z**3", "unknown");
}

static const char *memory_use(Arith *a, const char *text) {
    const Expr *x = expr_parse(a, text), *n = expr_variable(a, "n");
    enum { QUESTIONS = 200 };
    const Expr *claims[QUESTIONS];
    for (int k = 0; k < QUESTIONS; k++) claims[k] = expr_lt(a, x, expr_offset(a, n, k));
    prove(a, claims[0]);
    size_t nodes = a->interner->count;
    for (int k = 0; k < QUESTIONS; k++) assert_true(proves(a, claims[k]));
    assert_int_equal(a->interner->count, nodes);
    Job before = *a->job;
    for (int k = 0; k < QUESTIONS; k++) assert_true(proves(a, claims[k]));
    return before.cleanups == a->job->cleanups && before.free_begin == a->job->free_begin ? "none" : "some";
}

static void test_questions_leave_only_their_answers(void **state) {
    (void)state;
    expect(memory_use, "c >= 1; 0 <= o < n // c; 0 <= r < c", "o*c + r", "none");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_normal_forms),
        cmocka_unit_test(test_printing),
        cmocka_unit_test(test_bad_text),
        cmocka_unit_test(test_prefixes),
        cmocka_unit_test(test_looking_inside),
        cmocka_unit_test(test_flattening_and_back),
        cmocka_unit_test(test_zero_divisors),
        cmocka_unit_test(test_equations),
        cmocka_unit_test(test_choices),
        cmocka_unit_test(test_bounds),
        cmocka_unit_test(test_overflow_is_no_failure),
        cmocka_unit_test(test_scopes),
        cmocka_unit_test(test_endless_reasoning_ends),
        cmocka_unit_test(test_questions_leave_only_their_answers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
