// Branches and loops: the text form, the interpreter, the verifier, and cancelling.
#include <pthread.h>
#include <unistd.h>

#include "ir/flow.h"
#include "pliant/compiler.h"
#include "pliant/runtime.h"
#include "text_testing.h"

#define X "input x: i64[n] "

static void branches(void **state) {
    (void)state;
    const char *text = X "when n > 0 && x[0] > 1 into y: i64[k] {"
                         "  a[i < n - 1] = x[i] * 2 yield a"
                         "} else { a[i < n + 1] = i yield a } z = k output y, z";
    expect_run(text, VECTOR("i64", 3, "4, 5, 6"), "8 10; 2");
    expect_run(text, VECTOR("i64", 1, "1"), "0 1; 2");
    expect_run(text, VECTOR("i64", 0, ""), "0; 1");
}

static void loops(void **state) {
    (void)state;
    const char *sums = X "zero = 0 loop t < n carry s: i64[] = zero join all_sums: i64[1] {"
                         "  next = s + x[t] row[i < 1] = next yield next, row while next < 10"
                         "} steps = t output s, all_sums, steps";
    expect_run(sums, VECTOR("i64", 3, "1, 2, 3"), "6; 1 3 6; 3");
    expect_run(sums, VECTOR("i64", 3, "9, 2, 3"), "11; 9 11; 2");
    expect_run(sums, VECTOR("i64", 0, ""), "0; ; 0");
    // Both cells are set at once, sizes included.
    expect_run(X "e[i < 1] = 7 loop t < 3 carry a: i64[p] = x carry b: i64[q] = e { yield b, a } output a, b",
               VECTOR("i64", 2, "1, 2"), "7; 1 2");
    expect_run(
        X "loop t < n join y: i64[total] { loop u < t join z: i64[1] { r[i < 1] = x[u] yield r } yield z }"
          "output y",
        VECTOR("i64", 4, "5, 6, 7, 8"), "5 5 6 5 6 7");
}

static void a_region_keeps_its_facts_and_failures(void **state) {
    (void)state;
    const char *guarded =
        X "when n >= 2 into y: i64[] { a = x[1] yield a } else { a = 0 yield a } z = x[1] output y, z";
    expect_run(guarded, VECTOR("i64", 2, "4, 5"), "5; 5");
    expect_run(guarded, VECTOR("i64", 1, "4"), "!index 1 is outside");
    const char *doomed =
        X "when n == 1 into y: i64[n] { check n == 2, \"not {}\", n } else { yield x } output y";
    expect_run(doomed, VECTOR("i64", 2, "4, 5"), "4 5");
    expect_run(doomed, VECTOR("i64", 1, "4"), "!not 1");
    // What follows a sure failure is still built, and must be valid.
    const char *negative = X "when n == 1 into y: i64[k] { a[i < -2] = i yield a } else { yield x } output y";
    expect_run(negative, VECTOR("i64", 2, "4, 5"), "4 5");
    expect_run(negative, VECTOR("i64", 1, "4"), "!the extent -2 is negative");
    const char *overlong = X "when n == 1 into y: i64[k] { s[i < 3] = argsort(r < n: x[r])"
                             " a[i < 3] = x[s[i]] yield a } else { yield x } output y";
    expect_run(overlong, VECTOR("i64", 2, "4, 5"), "4 5");
    expect_run(overlong, VECTOR("i64", 1, "4"), "!cannot keep 3 positions out of 1");
    const char *misfit = X "when n > 1 into y: i64[2] { yield x } else { a[i < 2] = i yield a } output y";
    expect_run(misfit, VECTOR("i64", 3, "1, 2, 3"), "!has the size 3 where 2 is expected");
    expect_run(X "loop t < n join y: i64[1, w] { r[i < 1, j < t] = 0 yield r } output y",
               VECTOR("i64", 2, "1, 2"), "!has the size 1 where 0 is expected");
}

static void bad_text_is_refused(void **state) {
    (void)state;
    expect_run(X "when n > 0 { a = 1 } else { } output a", NULL, "!'a' is not defined");
    expect_run(X "when n > 0 { size k = x[0] } else { } y[i < k] = 0 output y", NULL, "!'k'");
    expect_run(X "when n > 0 into y: i64[n] { } else { yield x } output y", NULL, "!expected 'yield'");
    expect_run(X "when n > 0 into y: f32[n] { yield x } else { yield x } output y", NULL, "!expected f32[n]");
    expect_run(X "when n > 0 into y: i64[n] { yield y } else { yield x } output y", NULL,
               "!'y' is not defined");
    expect_run(X "loop t < n join y: i64[n] { yield y } output y", NULL, "!'y' is not defined");
    expect_run(X "loop t < n carry y: i64[t] = x { yield y } output y", NULL, "!'t' is declared twice");
    expect_run(X "loop t < n { output x }", NULL, "!`output` cannot be inside braces");
    expect_run(X "loop t < n {", NULL, "!the text ends");
}

static const char *nest_too_deep(Job *job, const Trial *trial) {
    parsed(job, repeated(job, trial->text, MAX_REGION_DEPTH + 1));
    return "parsed";
}

static const char *leak_a_value(Job *job, const Trial *trial) {
    Graph *g = parsed(job, trial->text);
    g->outputs.items[0].value = g->effects.items[1]->passed.items[0];
    graph_verify(g);
    return "valid";
}

static void limits_and_leaks_are_found(void **state) {
    (void)state;
    expect_of((Trial){nest_too_deep, "when true { "}, "!nests more than 32 deep");
    expect_of((Trial){leak_a_value,
                      X "when n > 0 into y: i64[] { a = x[0] yield a } else { a = 0 yield a } output y"},
              "!is inside a region");
}

static const char *count_interned(Job *job, const Trial *trial) {
    Graph *g = parsed(job, formatted(job, X "%s output x", repeated(job, trial->text, 50)));
    return formatted(job, "%zu", g->values.count);
}

// Twins have one hash, so each that stayed would slow down all later ones.
static void regions_leave_no_twins_behind(void **state) {
    (void)state;
    expect_of((Trial){count_interned, "when n > 1 { a[i < n] = x[i] * x[i] } else { } "}, "1");
}

static void *cancel_soon(void *context) {
    usleep(10000);
    pliant_context_set_cancelled(context, true);
    return NULL;
}

static void an_endless_loop_can_be_cancelled(void **state) {
    (void)state;
    const char *text = "loop t < 70368744177664 { } y = t output y";
    pliant_result *file = pliant_compile_memory(text, strlen(text), NULL);
    assert_null(pliant_result_error(file));
    pliant_model *model = pliant_model_load_memory(pliant_result_data(file), pliant_result_size(file), NULL);
    pliant_context *context = pliant_context_new(model);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, cancel_soon, context), 0);
    assert_int_equal(pliant_run(context, NULL, 0), PLIANT_CANCELLED);
    pthread_join(thread, NULL);
    pliant_context_free(context);
    pliant_model_free(model);
    pliant_result_free(file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(branches),
        cmocka_unit_test(loops),
        cmocka_unit_test(a_region_keeps_its_facts_and_failures),
        cmocka_unit_test(bad_text_is_refused),
        cmocka_unit_test(limits_and_leaks_are_found),
        cmocka_unit_test(regions_leave_no_twins_behind),
        cmocka_unit_test(an_endless_loop_can_be_cancelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
