#include "text_testing.h"

#define EMPTY VECTOR("f32", 0, "")

static void computes(void **state) {
    (void)state;
    const char *matmul =
        "input x: f32[m, k] input w: f32[k, n] y[i < m, j < n] = sum(r < k: x[i, r] * w[r, j]) output y";
    expect_run(matmul, "const x: f32[2, 2] = [1, 2, 3, 4] const w: f32[2, 1] = [5, 6] output x, w",
               "17.0 39.0");
    expect_run(matmul, "const x: f32[2, 0] = [] const w: f32[0, 1] = [] output x, w", "0.0 0.0");
    expect_run(matmul, "const x: f32[0, 1] = [] const w: f32[1, 1] = [1] output x, w", "");
    expect_run("input x: u8[n] y[i < n] = x[n - 1 - i] + 200 output y", VECTOR("u8", 3, "1, 2, 100"),
               "44 202 201");
    expect_run("input x: f16[n] y[i < n] = x[i] + 1 output y", VECTOR("f16", 2, "0.5, 2048"), "1.5 2048.0");
    expect_run("input x: f32[n] a = min(r < n: x[r]) b = prod(r < n: x[r]) output a, b", EMPTY, "inf; 1.0");
    expect_run("input x: f32[n] y = max(r < n: x[r]) output y", VECTOR("f32", 3, "1, nan, 2"), "nan");
}

static void sums_in_double(void **state) {
    (void)state;
    const char *terms = VECTOR("f32", 3, "1e10, 1, -1e10");
    expect_run("input x: f32[n] y = sum(r < n: x[r]) output y", terms, "1.0");
    expect_run("input x: f32[n] y[i < n] = scan(sum, i: x[i]) output y", terms, "1e+10 1e+10 1.0");
}

static void guards_protect_loads(void **state) {
    (void)state;
    const char *pad = "input x: f32[n] y[i < n + 2] = 1 <= i <= n ? x[i - 1] : -1 output y";
    expect_run(pad, VECTOR("f32", 2, "5, 6"), "-1.0 5.0 6.0 -1.0");
    expect_run(pad, EMPTY, "-1.0 -1.0");
    // Both ends of the block agree, and its middle does not.
    expect_run("input x: f32[n] y[i < 2 * n + 1] = i % 2 == 1 ? x[i // 2] : 0 output y",
               VECTOR("f32", 2, "5, 6"), "0.0 5.0 0.0 6.0 0.0");
}

static void scans(void **state) {
    (void)state;
    expect_run(
        "input x: i32[m, n] a[i < m, j < n] = scan(sum, i: x[i, j]) b[i < m, j < n] = scan(max, j: x[i, j])"
        "output a, b",
        "const x: i32[2, 3] = [[3, 1, 4], [1, 5, 2]] output x", "3 1 4 4 6 6; 3 3 4 1 5 5");
    expect_run("input x: f32[n] y[i < n] = scan(sum, i: x[i]) output y", EMPTY, "");
}

static void sorts_stably(void **state) {
    (void)state;
    const char *sorts = "input x: f32[n] a[i < n] = argsort(r < n: x[r])"
                        "b[i < min(n, 3)] = argsort_descending(r < n: x[r]) output a, b";
    expect_run(sorts, VECTOR("f32", 5, "2, nan, 1, 2, -inf"), "4 2 0 3 1; 1 0 3");
    expect_run(sorts, EMPTY, "; ");
    expect_run("input x: u64[n] y[i < n] = argsort(r < n: x[r]) output y",
               VECTOR("u64", 2, "18446744073709551615, 1"), "1 0");
}

static void scatters_in_order(void **state) {
    (void)state;
    expect_run("input x: i64[n] z[i < 3] = 0 last = scatter(i < n: z[x[i]] = i + 1 where x[i] >= 0)"
               "count = scatter(i < n: z[x[i]] += 1 where x[i] >= 0) output last, count, z",
               VECTOR("i64", 4, "2, -1, 2, 0"), "4 0 3; 1 0 2; 0 0 0");
}

static void sizes_flow_on_and_saturate(void **state) {
    (void)state;
    expect_run(
        "input x: f32[n] size k = sum(r < n: i64(x[r] > 0)) where 0 <= k <= n y[i < k] = x[i] output y",
        VECTOR("f32", 3, "7, -1, 8"), "7.0 -1.0");
    expect_run("input x: i64[1] size k = x[0] y = k output y", VECTOR("i64", 1, "9223372036854775807"),
               "70368744177664");
    expect_run("input x: i64[1] size k = x[0] y[i < k, j < k] = i output y",
               VECTOR("i64", 1, "1099511627776"), "!too large");
}

static void checks_show_the_first_failure(void **state) {
    (void)state;
    const char *check = "input x: i64[n]\ncheck i < n: x[i] < 5, \"x[{}] is {}.\", i, x[i]\noutput x";
    expect_run(check, VECTOR("i64", 2, "1, 4"), "1 4");
    expect_run(check, VECTOR("i64", 3, "1, 7, 9"), "!line 2: x[1] is 7.");
}

static void attends(void **state) {
    (void)state;
#define ATTENTION(name)                                                                                      \
    "input x: f32[n] y[i < 3] = " name "(k < n: k < i ? sum(d < 2: x[k] * 0) + 1000 : -inf, x[k]) output y"
    expect_run(ATTENTION("attend"), VECTOR("f32", 2, "2, 4"), "nan 2.0 3.0");
    expect_run(ATTENTION("attend_or_zero"), VECTOR("f32", 2, "2, 4"), "0.0 2.0 3.0");
    expect_run(ATTENTION("attend"), EMPTY, "0.0 0.0 0.0");
    expect_run("input x: f32[n] y = round(100 * attend(k < n: sum(d < 2: log(x[k]) / 2), x[k])) output y",
               VECTOR("f32", 2, "1, 3"), "250.0");
}

static void inputs_must_fit_the_signature(void **state) {
    (void)state;
    expect_run("input x: f64[n] output x", EMPTY, "!input 'x' must be f64, but it is f32");
    expect_run("input x: f32[n, 2] output x", EMPTY, "!of rank 2, but it has rank 1");
    expect_run("input x: f32[2] output x", EMPTY, "!must have size 2, but it has size 0");
    expect_run("dim n in 1..4 input x: f32[n] output x", EMPTY, "!must be from 1 to 4");
    expect_run("input x: f32[n, n] output x", "const x: f32[1, 2] = [1, 2] output x",
               "!axis 1 must have size 1");
}

// Counts the elements in which packing a matrix differs from a loop that does the same.
static const char *pack(Job *job, const Trial *trial) {
    enum { ROWS = 37, COLUMNS = 150, PANEL = 100 };
    Graph *g =
        parsed(job, formatted(job,
                              "w[i < 37, j < 150] = %s(f32(i) * 3 + f32(j))"
                              "t[j < 150, i < 37] = w[i, j] + 1 const one: %s[] = 1 "
                              "a[p < 2, i < 37, j < 100] = p * 100 + j < 150 ? w[i, p * 100 + j] : 0 "
                              "b[p < 2, i < 37, j < 100] = p * 100 + j < 150 ? t[p * 100 + j, i] : one "
                              "c[j < 150, i < 2] = w[36 - i, 149 - j] output a, b, c",
                              trial->text, trial->text));
    const void *packed[3];
    for (int k = 0; k < 3; k++) {
        packed[k] = interpret_constant(g, g->outputs.items[k].value);
        require(g, packed[k] && (uintptr_t)packed[k] % 64 == 0, "a result is not aligned");
    }
    Type type = g->outputs.items[0].value->type;
    int wrong = 0;
    for (int at = 0; at < 2 * ROWS * PANEL; at++) {
        int row = at / PANEL % ROWS, column = at / PANEL / ROWS * PANEL + at % PANEL;
        int element = column < COLUMNS ? 3 * row + column : 0;
        wrong += number_load(type, packed[0], at).real != element;
        wrong += number_load(type, packed[1], at).real != element + 1;
    }
    for (int at = 0; at < 2 * COLUMNS; at++) {
        int element = 3 * (ROWS - 1 - at % 2) + COLUMNS - 1 - at / 2;
        wrong += number_load(type, packed[2], at).real != element;
    }
    return formatted(job, "%d wrong", wrong);
}

static void packs_constants(void **state) {
    (void)state;
    expect_of((Trial){pack, "f16"}, "0 wrong");
    expect_of((Trial){pack, "f32"}, "0 wrong");
    expect_of((Trial){pack, "f64"}, "0 wrong");
}

// Folds the end of a long chain in which each value reads both of the two before it.
static const char *fold_chain(Job *job, const Trial *trial) {
    Graph *g = parsed(job, trial->text);
    Value *older = g->outputs.items[0].value, *newer = older;
    for (int k = 0; k < 5000; k++) {
        Shape at = axes_of(g, 1);
        Value *next = graph_compute(
            g, newer->shape,
            scalar_binary(g, FN_MAX, load(g, older, at), scalar_unary(g, FN_ABS, load(g, newer, at))));
        older = newer;
        newer = next;
    }
    const float *elements = interpret_constant(g, newer);
    return elements ? formatted(job, "%g", elements[39]) : "not constant";
}

static void folds_only_constants(void **state) {
    (void)state;
    expect_of((Trial){fold_chain, "y[i < 40] = f32(-i) output y"}, "39");
    expect_of((Trial){fold_chain, "input x: f32[40] output x"}, "not constant");
    expect_of((Trial){fold_chain, "input x: f32[n] y[i < 40] = f32(n) output y"}, "not constant");
    expect_of((Trial){fold_chain, "input x: f32[n] y[i < 40] = sum(r < n: f32(i)) output y"}, "not constant");
    expect_of((Trial){fold_chain, "input x: f32[n] y[i < n] = f32(i) output y"}, "not constant");
}

static const char *read_past_the_end(Job *job, const Trial *trial) {
    Graph *g = parsed(job, trial->text);
    Value *x = g->outputs.items[0].value;
    interpret_constant(
        g, graph_compute(g, x->shape, load(g, x, (Shape){1, {expr_offset(g->arith, g->axes[0], 1)}})));
    return "read";
}

static void stray_loads_are_internal_errors(void **state) {
    (void)state;
    expect_of((Trial){read_past_the_end, VECTOR("f32", 3, "1, 5, 2")},
              "!internal error: a load is out of range");
}

static const char *add_to_a_count(Job *job, const Trial *trial) {
    Graph *g = parsed(job, trial->text);
    const Scalar *count = scalar_index(g, shape_count(g, &g->inputs.items[0].value->shape));
    return scalar_binary(g, FN_ADD, count, scalar_of(g, TYPE_I64, 1))->index ? "a size" : "a tensor integer";
}

static void only_modest_products_are_sizes(void **state) {
    (void)state;
    expect_of((Trial){add_to_a_count, "input x: f32[a, b, c] output x"}, "a size");
    expect_of((Trial){add_to_a_count, "input x: f32[a, b, c, d, e, f, g, h, k] output x"},
              "a tensor integer");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(computes),
        cmocka_unit_test(sums_in_double),
        cmocka_unit_test(guards_protect_loads),
        cmocka_unit_test(scans),
        cmocka_unit_test(sorts_stably),
        cmocka_unit_test(scatters_in_order),
        cmocka_unit_test(sizes_flow_on_and_saturate),
        cmocka_unit_test(checks_show_the_first_failure),
        cmocka_unit_test(attends),
        cmocka_unit_test(inputs_must_fit_the_signature),
        cmocka_unit_test(packs_constants),
        cmocka_unit_test(folds_only_constants),
        cmocka_unit_test(only_modest_products_are_sizes),
        cmocka_unit_test(stray_loads_are_internal_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
