// The text form, on examples: what it means, what it checks, and how it prints.
#include "text_testing.h"

// Formulas.

static const char *name_input(const Value *value, void *context) {
    const Graph *g = context;
    return g->inputs.items[value != g->inputs.items[0].value].name;
}

static const char *print_formula(Job *job, const Trial *trial) {
    Graph *g =
        parsed(job, formatted(job, "input x: %s[] input y: %s[] output x", trial->inputs, trial->inputs));
    Binding bindings[] = {{"x", load(g, g->inputs.items[0].value, (Shape){0})},
                          {"y", load(g, g->inputs.items[1].value, (Shape){0})}};
    Text text = text_new(job);
    scalar_print(g, &text, scalar_formula(g, trial->text, COUNT_OF(bindings), bindings), name_input, g);
    return text_string(&text);
}

static void expect_formula(const char *type, const char *formula, const char *expected) {
    expect_of((Trial){print_formula, formula, type}, expected);
}

static void formulas(void **state) {
    (void)state;
    expect_formula("f32", "x < 0 ? y * x : x", "x[] < 0.0 ? y[] * x[] : x[]");
    expect_formula("f32", "x if x > y else -inf", "y[] < x[] ? x[] : -inf");
    expect_formula("f32", "x != x || y >= 1 and not x == nan",
                   "!(x[] == x[]) | (1.0 <= y[]) & !(x[] == nan)");
    expect_formula("f32", "x - (y - 1) - -x ** y", "x[] - (y[] - 1.0) - -pow(x[], y[])");
    expect_formula("f32", "x * (1 / 3)", "x[] * 0.33333334");
    expect_formula("f64", "x * (1 / 3)", "x[] * 0.3333333333333333");
    expect_formula("f64", "x / sqrt(2)", "x[] / 1.4142135623730951");
    expect_formula("f32", "let e = exp(x) in e / (e + 1)", "let v0 = exp(x[]) in v0 / (v0 + 1.0)");
    expect_formula("u8", "x > y ? 1 : -1", "y[] < x[] ? u8(1) : 255");
    expect_formula("i32", "x / y % 3", "mod(div(x[], y[]), 3)");
    expect_formula("i32", "and(not(x), ~y << 1)", "~x[] & ~y[] << 1");
    expect_formula("i32", "x * 0.5", "!expected i32, but this is a float");
    expect_formula("i32", "exp(x)", "!exp does not take i32, in `exp(x)`");
    expect_formula("f32", "x y", "!expected an operator, but found 'y'");
}

static void every_function_has_its_name(void **state) {
    (void)state;
    Job job;
    job_start(&job);
    for (Function function = FN_NONE + 1; function < FN_COUNT; function++) {
        const FunctionInfo *info = &FUNCTION_INFO[function];
        Graph *g = graph_new(&job);
        Value *input = graph_input(g, "x", info->kinds & KIND_FLOAT ? TYPE_F32 : TYPE_U32,
                                   shape_of_ints(g, 1, (int64_t[]){2}));
        Binding bindings[] = {{"x", load(g, input, shape_of_ints(g, 1, (int64_t[]){0}))},
                              {"y", load(g, input, shape_of_ints(g, 1, (int64_t[]){1}))}};
        const char *formula = formatted(g, info->operands == 1 ? "%s(x)" : "%s(x, y)", info->name);
        assert_int_equal(scalar_formula(g, formula, 2, bindings)->function, function);
    }
    job_end(&job);
}

// Expressions.

static void expect_elements(const char *expression, const char *expected) {
    Job job;
    job_start(&job);
    expect_run(formatted(&job, "input x: i32[n] y[i < n] = %s output y", expression),
               "const x: i32[3] = [-7, 0, 7] output x", expected);
    job_end(&job);
}

static void expressions(void **state) {
    (void)state;
    expect_elements("x[i] / 2", "-3 0 3");
    expect_elements("x[i] // 2", "-4 0 3");
    expect_elements("x[i] % 4", "1 0 3");
    expect_elements("i / 2", "0.0 0.5 1.0");
    expect_elements("(i - 1) // 2", "-1 0 0");
    expect_elements("i64(i - 1) / 2", "0 0 0");
    expect_elements("f32(x[i]) * 2 ** -1 / n * 3", "-3.5 0.0 3.5");
    expect_elements("f32(x[i]) * 2 ** 62 / 2 ** 64", "-1.75 0.0 1.75");
    expect_elements("f64(i * 2 ** 64 + 1)", "1.0 1.8446744073709552e+19 3.6893488147419103e+19");
    expect_elements("x[i] * (i < 1) + i", "-7 1 2");
    expect_elements("i64(i > 0)", "0 1 1");
    expect_elements("i > 0 && x[i - 1] < 0", "false true false");
    expect_elements("max(x[i], i, 1)", "1 1 7");
    expect_elements("f64(x[i] < 0 ? 0.1 : 1e300)", "0.1 1e+300 1e+300");
    expect_elements("f64(x[i] < 0 ? f32(0.1) : -0)", "0.10000000149011612 -0.0 -0.0");
    expect_elements("i64(x[i]) + -9223372036854775808",
                    "9223372036854775801 -9223372036854775808 -9223372036854775801");
    expect_elements("sum(a < n, b < 2: x[a] * x[a] + b) + i", "199 200 201");
    expect_elements("sum(a < n: x[a] * max(b < n: x[b] * x[a] + i)) - min(a < n: x[a] * i)", "0 7 14");
    expect_elements("let s = sum(a < n: x[a] * x[i] + 1) in s > 0 ? s * s : sum(a < n: s)", "9 9 9");
}

// What is proved, refused and checked.

static const char *count_checks(Job *job, const Trial *trial) {
    Graph *g = parsed(
        job, formatted(job, "input x: f32[n] input w: f32[m] input k: i64[m] %s output y", trial->text));
    int counts[2] = {0};
    each (effect, g->effects) counts[(*effect)->domain.rank > 0] += (*effect)->op == OP_CHECK;
    return formatted(job, "%d once, %d each", counts[0], counts[1]);
}

static void expect_checks(const char *statements, const char *expected) {
    expect_of((Trial){count_checks, statements}, expected);
}

static void what_is_proved_is_not_checked(void **state) {
    (void)state;
    const char *none = "0 once, 0 each";
    expect_checks("y[i < n + m] = i < n ? x[i] : w[i - n]", none);
    expect_checks("y[i < n] = x[i + 1] if i + 1 < n else 0", none);
    expect_checks("y[i < n * m] = x[i // m] * w[i % m]", none);
    expect_checks("y[i < n] = sum(r < m: 0 <= i - r ? x[i - r] * w[r] : 0)", none);
    expect_checks("y[i < m] = n > 0 ? x[max(0, min(k[i], n - 1))] : 0", none);
    expect_checks("y[i < m] = 0 <= k[i] < n ? x[k[i]] : 0", none);
    expect_checks("y[i < m] = w[k[i] % m]", none);
    expect_checks("y[i < m] = k[i] != 0 ? 1 / k[i] : div(2, k[i])", none);
    expect_checks("s[i < n] = argsort(r < n: x[r]) y[i < n] = x[s[i]]", none);
    expect_checks("const t: i64[3] = [2, 0, 1] const u: f32[3] = [4, 6, 5] y[i < 3] = u[t[i]]", none);
    expect_checks("size c = sum(r < n: i64(x[r] > 0)) where 0 <= c <= n y[i < c] = x[i]", none);
    expect_checks("y = scatter(i < m: x[k[i]] += w[i] where 0 <= k[i] < n)", none);
}

static void the_rest_is_checked(void **state) {
    (void)state;
    expect_checks("y[i < m] = x[i] + x[m - 1 - i]", "1 once, 0 each");
    expect_checks("y[i < n - m] = x[i + m]", "1 once, 0 each");
    expect_checks("y[i < m] = x[k[i]]", "0 once, 1 each");
    expect_checks("y[i < m] = m > 0 ? x[k[0]] : 0", "1 once, 0 each");
    expect_checks("y[i < m] = 1 / k[i]", "0 once, 1 each");
    expect_checks("y[i < 3] = argsort(r < n: x[r])", "1 once, 0 each");
    expect_checks("size c = sum(r < m: k[r]) where 0 <= c <= n y[i < c] = x[i]", "1 once, 0 each");

#define SIGNATURE "input x: f32[n] input k: i64[m]\n"
#define INPUTS(n, x, m, k) "const x: f32[" #n "] = [" x "] const k: i64[" #m "] = [" k "] output x, k"
    const char *gather = SIGNATURE "y[i < m] = k[i] == -1 ? 0 : x[k[i]] output y";
    expect_run(gather, INPUTS(2, "5, 6", 3, "1, -1, 0"), "6.0 0.0 5.0");
    expect_run(gather, INPUTS(2, "5, 6", 2, "1, 2"),
               "!node 'y' (line 2): index 2 is outside axis 0, of size 2");
    expect_run(gather, INPUTS(0, "", 1, "-1"), "0.0");
    expect_run(gather, INPUTS(0, "", 1, "0"), "!index 0 is outside axis 0, of size 0");
    const char *strided = SIGNATURE "y[i < m] = sum(r < 2: x[2 * i + r + 1]) output y";
    expect_run(strided, INPUTS(3, "1, 2, 4", 1, "0"), "6.0");
    expect_run(strided, INPUTS(2, "1, 2", 1, "0"), "!index 2 is outside");
    expect_run(strided, INPUTS(0, "", 0, ""), "");
    // The sum is computed apart, even when nothing needs it.
    expect_run(SIGNATURE "y[i < n] = x[i] / sum(r < m: x[0]) output y", INPUTS(0, "", 1, "0"), "");
    expect_run(SIGNATURE "y[i < m] = i % 2 == 1 ? x[i * i] : 0 output y", INPUTS(2, "1, 2", 3, "0, 0, 0"),
               "0.0 2.0 0.0");
    expect_run(SIGNATURE "y[i < m] = i % 2 == 1 ? x[i * i] : 0 output y", INPUTS(2, "1, 2", 4, "0, 0, 0, 0"),
               "!index 9");
    expect_run(SIGNATURE "y = scatter(i < m: x[k[i]] = 0) output y", INPUTS(1, "1", 1, "-3"),
               "!index -3 is outside");
    expect_run(SIGNATURE "y[i < m] = 6 // k[i] output y", INPUTS(0, "", 2, "1, 0"), "!divided by zero");
    expect_run(SIGNATURE "y[i < n - m] = x[i] output y", INPUTS(0, "", 1, "0"), "!the extent -1 is negative");
    expect_run(SIGNATURE "size c = k[0] where c <= n y[i < c] = x[i] output y", INPUTS(1, "1", 1, "2"),
               "!the size 2 breaks");
}

static void errors_say_where(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"y[i < n] = x[i + 1]", "!line 2, column 12: this index goes outside axis 0 of 'x', of size n"},
        {"y[i < n] = i > 0 ? x[-i] : 0", "!line 2, column 20: this index goes outside"},
        {"y[i < n] = x[i, i]", "!column 12: 'x' has shape [n], so it takes 1 indices, not 2"},
        {"y[i < n] = z[i]", "!column 12: 'z' is not defined"},
        {"y[i < n] = x[i / 2]", "!expected an integer, but this is a float"},
        {"y[i < n] = x[i] + f64(1)", "!column 19: expected f32, but this is f64"},
        {"y[i < n] = u8(x[i]) + 256", "!column 23: 256 is not a value of u8"},
        {"y[i < n] = x[i] ? 1 : 0", "!expected a condition"},
        {"y[i < n] = i32(x[i]) / 0", "!divides an integer by zero"},
        {"y = sum(r < n: i4(x[r]))", "!column 5: sum does not take i4; convert first"},
        {"y[i < n] = scan(all, i: u2(x[i]))", "!column 17: all does not take u2"},
        {"z[i < 2] = i4(i) y = scatter(i < 2: z[i] += 2)", "!+ does not take i4"},
        {"y[i < n] = relu(x[i])", "!there is no function named 'relu'"},
        {"y[i < n] = sum(r < i: x[r])", "!an extent cannot depend on the axis 'i'"},
        {"y[i < -1 - n] = 0", "!column 7: the extent"},
        {"y[i < n + 1] = argsort(r < n: x[r])", "!cannot keep"},
        {"y[i < n, i < n] = 0", "!two axes are named 'i'"},
        {"y[i] = 0", "!as in `i < n`"},
        {"y = 1.5f", "!no suffix"},
        {"y = (1", "!line 3, column 1: expected ')', but found 'output'"},
        {"dim k as \"\xc3\xa9\" \xff", "!line 2, column 14: unexpected byte 0xff"},
        {"x = 1", "!'x' is already defined"},
        {"dim k y = k", "!nothing decides the dimension 'k'"},
        {"const y: f32[2, 2] = [[1, 2], [3]]", "!this list must have 2 items, but it has 1"},
        {"const y: f32[64] = ...", "!were left out when this graph was printed"},
        {"const y: f32[70368744177664, 70368744177664] = base64 \"AAAA\"", "!this is not base64 for"},
        {"const y: bool[1] = base64 \"Ag==\"", "!must be 0 or 1"},
        {"check n > 1, \"{} and {}\", n", "!the message has 2 of {}, but 1"},
        {"check n > 1, \"a\\x1bb\"", "!a message must be printable ASCII"},
    };
    Job job;
    job_start(&job);
    for (int k = 0; k < COUNT_OF(cases); k++)
        expect_run(formatted(&job, "input x: f32[n]\n%s\noutput y", cases[k][0]), NULL, cases[k][1]);
    expect_run("", NULL, "!the graph has no output");
    job_end(&job);
}

static void work_is_bounded(void **state) {
    (void)state;
    Job job;
    job_start(&job);
    static const char *const pieces[] = {"(", "-", "exp(", "x[", "x + ", "x ** ", "x < 0 ? x : ", "let x = "};
    for (int k = 0; k < COUNT_OF(pieces); k++)
        expect_run(formatted(&job, "input x: f32[] y = %s", repeated(&job, pieces[k], 5000)), NULL,
                   "!levels deep");
    expect_run(
        formatted(&job, "input x: f32[] y = let a = x%s in a output y", repeated(&job, ", a = a * a", 100)),
        "x = -1.0 output x", "1.0");
    job_end(&job);
}

// Printing.

static const char *reprint(Job *job, const Trial *trial) { return printed(parsed(job, trial->text)); }

static void prints_what_it_read(void **state) {
    (void)state;
    const char *text = "dim batch_size as \"batch size\" in 1..64\n"
                       "dim size in 2..\n"
                       "input input: f32[batch_size, size]\n"
                       "input t0 as \"\\\"\\\\\\x0a#\\xc3\\xa9\": i64[]\n"
                       "const t1: f32[3] = [-0.0, 1e-45, 3.4028235e+38]\n"
                       "const t2: f32[3] = base64 \"AQDAfwAAgD8AAAAA\"\n"
                       "stored t3[i0 < size, i1 < batch_size] = input[i1, i0]\n"
                       "t4[i0 < 3, i1 < size] = t1[i0] * t2[i0] + inline sum(r0 < batch_size: t3[i1, r0])\n"
                       "output t4 as \"y\"\n";
    expect_of((Trial){reprint, text}, text);
    expect_of((Trial){reprint, "\xef\xbb\xbf# \xc3\xa9\r\ninput\tx: f32[]\r\n\r\noutput x # end"},
              "input x: f32[]\noutput x\n");
}

static const char *print_for_reading(Job *job, const Trial *trial) {
    Graph *g = parsed(job, trial->text);
    g->outputs.items[0].value->origin = &(Origin){"a\nb", "Op"};
    Text text = text_new(job);
    graph_print(g, &text, false);
    return text_string(&text);
}

static void large_constants_can_be_left_out(void **state) {
    (void)state;
    Job job;
    job_start(&job);
    const char *text = formatted(&job, "const w: u8[40] = [%s] output w", repeated(&job, "1, 255, ", 20));
    expect_of((Trial){print_for_reading, text},
              "const t0: u8[40] = ...  # node 'a\\x0ab' (Op)\noutput t0 as \"w\"\n");
    expect_run(text, NULL, formatted(&job, "%s1 255", repeated(&job, "1 255 ", 19)));
    job_end(&job);
}

static bool sniff(const char *contents) { return is_text_form(bytes_of(contents)); }

static void text_is_told_from_binary(void **state) {
    (void)state;
    assert_true(sniff("input x: f32[]"));
    assert_true(sniff("\xef\xbb\xbf\r\n\t# \xc3\xa9"));
    assert_false(sniff("\x08\x07\x12\x07pytorch"));
    assert_false(sniff("PK\x03\x04"));
    assert_false(sniff(" \n"));
    assert_false(sniff(""));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(formulas),
        cmocka_unit_test(every_function_has_its_name),
        cmocka_unit_test(expressions),
        cmocka_unit_test(what_is_proved_is_not_checked),
        cmocka_unit_test(the_rest_is_checked),
        cmocka_unit_test(errors_say_where),
        cmocka_unit_test(work_is_bounded),
        cmocka_unit_test(prints_what_it_read),
        cmocka_unit_test(large_constants_can_be_left_out),
        cmocka_unit_test(text_is_told_from_binary),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
