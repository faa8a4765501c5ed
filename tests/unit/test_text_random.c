// Random kernels in the text form: none reads out of range, and printing one does not change it.
#include "text_testing.h"

// In a pattern, I is an index, C a condition, V an integer from data, and A one of the axes in scope.
static void write_random(uint64_t *dice, Text *out, const char *pattern, int depth, int axes) {
    static const char *const indices[] = {"A",        "A",       "n",         "m",
                                          "1",        "(A - 1)", "(I + I)",   "(I - I)",
                                          "(I // I)", "(I % I)", "min(I, I)", "(C ? I : I)"};
    static const char *const conditions[] = {"A < n", "A > 0",    "A < m", "I == I",   "0 <= I < n",
                                             "I < I", "(C || C)", "V < V", "(C && C)", "!(C)"};
    static const char *const values[] = {"x[A]",          "k[A]",          "x[I]",         "k[I]",
                                         "x[V]",          "i64(I)",        "(C ? V : V)",  "(V + V)",
                                         "(V % (V + 2))", "sum(B < n: V)", "max(B < m: V)"};
    for (const char *c = pattern; *c; c++) {
        if (*c == 'A') text_printf(out, "a%d", roll(dice, axes));
        if (*c == 'B') text_printf(out, "a%d", axes++);
        if (*c == 'I')
            write_random(dice, out, indices[roll(dice, depth ? COUNT_OF(indices) : 6)], depth - 1, axes);
        if (*c == 'C')
            write_random(dice, out, conditions[roll(dice, depth ? COUNT_OF(conditions) : 3)], depth - 1,
                         axes);
        if (*c == 'V')
            write_random(dice, out, values[roll(dice, depth ? COUNT_OF(values) : 2)], depth - 1, axes);
        if (!strchr("ABICV", *c)) text_append(out, c, 1);
    }
}

typedef struct {
    Graph *g;
    const char *text;
    Array inputs[2];
} Kernel;

static void parse_kernel(Job *job, void *argument) {
    Kernel *kernel = argument;
    kernel->g = parsed(job, kernel->text);
}

static void run_kernel(Job *job, void *argument) {
    Kernel *kernel = argument;
    job->failure = outputs_string(kernel->g, kernel->inputs);
}

// The outputs, or only that a check has failed.
static const char *outcome(Job *job, Kernel kernel, int n, int m) {
    static const int64_t elements[] = {1, 0, 2, -1, 3};
    kernel.inputs[0] = (Array){TYPE_I64, 1, {n}, elements};
    kernel.inputs[1] = (Array){TYPE_I64, 1, {m}, elements + 1};
    if (job_attempt(job, run_kernel, &kernel)) return job->failure;
    require(job, !strstr(job->failure, "internal error"), "%s", job->failure);
    return "fails";
}

static const char *try_kernel(Job *job, const Trial *trial) {
    Kernel kernel = {.text = trial->text};
    if (!job_attempt(job, parse_kernel, &kernel)) {
        bool refuted = strstr(job->failure, "goes outside axis") || strstr(job->failure, "by zero");
        return refuted ? "sound" : job->failure;
    }
    Kernel again = {parsed(job, printed(parsed(job, trial->text)))}, hasty = {parsed(job, trial->text)};
    // Only checks of sizes are facts that other values may rely on.
    Values effects = hasty.g->effects;
    hasty.g->effects = (Values){0};
    each (effect, effects)
        if (!(*effect)->domain.rank && scalar_expr(hasty.g, (*effect)->body))
            push(job, &hasty.g->effects, *effect);
    for (int sizes = 0; sizes < 16; sizes++) {
        outcome(job, hasty, sizes / 4, sizes % 4);
        if (strcmp(outcome(job, kernel, sizes / 4, sizes % 4), outcome(job, again, sizes / 4, sizes % 4)) !=
            0)
            return "changed by printing";
    }
    return "sound";
}

static void random_kernels_never_read_out_of_range(void **state) {
    (void)state;
    for (int seed = 1; seed <= 300; seed++) {
        Job job;
        job_start(&job);
        Text text = text_new(&job);
        write_random(&(uint64_t){(uint64_t)seed}, &text,
                     "input x: i64[n] input k: i64[m] y[B < n, B < m] = V output y", 4, 0);
        expect_of((Trial){try_kernel, text_string(&text)}, "sound");
        job_end(&job);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_kernels_never_read_out_of_range)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
