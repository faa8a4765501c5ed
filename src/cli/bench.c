// pliant bench
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cli.h"

enum { FEWEST_RUNS = 3, MOST_RUNS = 1000000, MOST_TIMED_RUNS = 255 };

typedef struct {
    const pliant_model_info *info;
    pliant_context *context;
    const DLTensor **inputs;
    int runs;
    double *latencies; // in milliseconds, sorted
    int timed_runs;
    double (*step_times)[MOST_TIMED_RUNS]; // likewise, for each step
} Bench;

// Moves each --dim NAME=SIZE out of the call. Those size the inputs, and must not make the code special.
static Words take_sizes(Invocation *call) {
    Words all = call->options[OPTION_DIM], sizes = new_words(all.count);
    Words *ranges = &call->options[OPTION_DIM];
    *ranges = new_words(all.count);
    for (int i = 0; i < all.count; i++) {
        const char *equals = strrchr(all.items[i], '=');
        if (!equals) quit(EXIT_MISUSE, "expected --dim NAME=SIZE, got '%s'", all.items[i]);
        Words *list = strstr(equals, "..") ? ranges : &sizes;
        list->items[list->count++] = all.items[i];
    }
    return sizes;
}

static int find_dimension(const pliant_model_info *info, const char *name) {
    Words names = new_words(info->dimension_count);
    for (int i = 0; i < info->dimension_count; i++) {
        if (strcmp(name, info->dimensions[i].name) == 0) return i;
        names.items[names.count++] = info->dimensions[i].name;
    }
    quit(EXIT_MISUSE, "the model has no dimension '%s'; %s", name,
         suggestion(name, names, "`pliant show` lists its dimensions"));
}

// Sizes come from the given inputs and from --dim, and are otherwise as near to 1 as is allowed.
static const int64_t *choose_sizes(const Bench *bench, Words asked) {
    const pliant_model_info *info = bench->info;
    int64_t *sizes = new_items((size_t)info->dimension_count, sizeof *sizes);
    for (int i = 0; i < info->dimension_count; i++) {
        const pliant_dimension *dimension = &info->dimensions[i];
        sizes[i] = dimension->low > 0 || dimension->high == 0 ? dimension->low : 1;
    }
    for (int i = 0; i < info->input_count; i++) {
        const pliant_port *port = &info->inputs[i];
        const DLTensor *given = bench->inputs[i];
        for (int axis = 0; given && axis < port->rank && axis < given->ndim; axis++)
            if (port->axes[axis].dimension)
                sizes[port->axes[axis].dimension - info->dimensions] = given->shape[axis];
    }
    for (int i = 0; i < asked.count; i++) {
        const char *equals = strrchr(asked.items[i], '=');
        const char *name = new_text("%.*s", (int)(equals - asked.items[i]), asked.items[i]);
        sizes[find_dimension(info, name)] =
            (int64_t)parse_number(equals + 1, INT64_MAX, new_text("--dim %s", name));
    }
    return sizes;
}

// The bits of an element. Floats lie between 0.5 and 1. Integers are 1, which is safe as an id, a mask, a
// count and a divisor.
static uint64_t made_up_element(DLDataType type, uint64_t position) {
    if (type.code != kDLFloat && type.code != kDLBfloat) return 1;
    int exponent_bits = type.bits == 64 ? 11 : type.bits == 32 || type.code == kDLBfloat ? 8 : 5;
    int fraction_bits = type.bits - 1 - exponent_bits;
    uint64_t exponent_of_half = (1U << (exponent_bits - 1)) - 2;
    return exponent_of_half << fraction_bits | position * 0x9e3779b97f4a7c15U >> (64 - fraction_bits);
}

static const DLTensor *make_up_input(const pliant_model_info *info, const pliant_port *port,
                                     const int64_t *sizes) {
    DLTensor *tensor = new_items(1, sizeof *tensor);
    *tensor =
        (DLTensor){NULL, {kDLCPU}, port->rank, port->dtype, new_items((size_t)port->rank, sizeof(int64_t))};
    for (int axis = 0; axis < port->rank; axis++) {
        const pliant_dimension *dimension = port->axes[axis].dimension;
        tensor->shape[axis] = dimension ? sizes[dimension - info->dimensions] : port->axes[axis].size;
    }
    size_t bytes = dense_bytes(tensor), width = element_bytes(port->dtype);
    tensor->data = new_items(bytes, 1);
    for (size_t i = 0; i < bytes / width; i++) {
        uint64_t element = made_up_element(port->dtype, i);
        memcpy((char *)tensor->data + i * width, &element, width);
    }
    return tensor;
}

static double milliseconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

// Returns how many runs it made.
static int run_for(const Bench *bench, double seconds, int fewest, double *latencies) {
    double now = milliseconds_now(), end = now + seconds * 1e3;
    int runs = 0;
    for (; runs < fewest || (now < end && runs < MOST_RUNS); runs++) {
        double start = now;
        run_or_quit(bench->context, bench->info, bench->inputs);
        now = milliseconds_now();
        if (latencies) latencies[runs] = now - start;
    }
    return runs;
}

static int compare_doubles(const void *x, const void *y) {
    return (*(const double *)x > *(const double *)y) - (*(const double *)x < *(const double *)y);
}

static void time_steps(Bench *bench, double seconds) {
    int steps = bench->info->step_count, runs = 0;
    bench->step_times = new_items((size_t)steps, sizeof *bench->step_times);
    for (double end = milliseconds_now() + seconds * 1e3;
         runs < FEWEST_RUNS || (milliseconds_now() < end && runs < MOST_TIMED_RUNS); runs++) {
        pliant_context_set_timing(bench->context, true);
        run_or_quit(bench->context, bench->info, bench->inputs);
        const pliant_step_time *times = pliant_context_get_step_times(bench->context);
        for (int step = 0; step < steps; step++)
            bench->step_times[step][runs] = (double)times[step].nanoseconds / 1e6;
    }
    for (int step = 0; step < steps; step++)
        qsort(bench->step_times[step], (size_t)runs, sizeof(double), compare_doubles);
    bench->timed_runs = runs;
}

// Reading the clock at each step takes time, so latency is measured without that.
static void measure(Bench *bench, double seconds) {
    run_for(bench, seconds / 10, 1, NULL);
    bench->latencies = new_items(MOST_RUNS, sizeof *bench->latencies);
    bench->runs = run_for(bench, seconds, FEWEST_RUNS, bench->latencies);
    qsort(bench->latencies, (size_t)bench->runs, sizeof *bench->latencies, compare_doubles);
    time_steps(bench, seconds / 2);
}

static double percentile(const Bench *bench, int percent) {
    return bench->latencies[bench->runs * percent / 100];
}

static double step_milliseconds(const Bench *bench, int step) {
    return bench->step_times[step][bench->timed_runs / 2];
}

// In billions a second.
static double step_rate(const Bench *bench, int step, double amount) {
    double time = step_milliseconds(bench, step);
    return time > 0 ? amount / time / 1e6 : 0;
}

static void print_table(const Bench *bench) {
    const pliant_step_time *work = pliant_context_get_step_times(bench->context);
    const pliant_model_info *info = bench->info;
    for (int i = 0; i < info->input_count; i++)
        printf("%s: %s\n", info->inputs[i].name, tensor_text(&info->inputs[i], bench->inputs[i]));
    printf("latency: %.4g ms median, %.4g ms fastest, %.4g ms at the 90th percentile\n",
           percentile(bench, 50), percentile(bench, 0), percentile(bench, 90));
    printf("runs: %d, threads: %d, memory: %.1f MB\n", bench->runs,
           pliant_context_get_threads(bench->context),
           (double)pliant_context_get_memory(bench->context) / 1e6);

    double total = 0;
    int width = (int)strlen("kernel");
    for (int step = 0; step < info->step_count; step++) {
        total += step_milliseconds(bench, step);
        int length = (int)strlen(info->steps[step].kernel);
        if (length > width) width = length;
    }
    if (info->step_count)
        printf("\nstep         ms   share  GFLOP/s    GB/s  %-*s  origin\n", width, "kernel");
    for (int step = 0; step < info->step_count; step++) {
        double time = step_milliseconds(bench, step);
        printf("%4d %10.4f %6.1f%% %8.1f %7.1f  %-*s  %s\n", step, time, total > 0 ? 100 * time / total : 0,
               step_rate(bench, step, work[step].operations), step_rate(bench, step, work[step].bytes), width,
               info->steps[step].kernel, info->steps[step].origin);
    }
}

static void print_json(const Bench *bench) {
    const pliant_step_time *work = pliant_context_get_step_times(bench->context);
    const pliant_model_info *info = bench->info;
    printf("{\n  \"inputs\": {");
    for (int i = 0; i < info->input_count; i++) {
        if (i) printf(", ");
        print_json_string(info->inputs[i].name);
        printf(": %s", strchr(tensor_text(&info->inputs[i], bench->inputs[i]), '['));
    }
    printf("},\n  \"median_ms\": %.6g, \"fastest_ms\": %.6g, \"p90_ms\": %.6g,\n", percentile(bench, 50),
           percentile(bench, 0), percentile(bench, 90));
    printf("  \"runs\": %d, \"threads\": %d, \"memory_bytes\": %zu,\n  \"steps\": [", bench->runs,
           pliant_context_get_threads(bench->context), pliant_context_get_memory(bench->context));
    for (int step = 0; step < info->step_count; step++) {
        printf("%s\n    {\"ms\": %.6g, \"fastest_ms\": %.6g, ", step ? "," : "",
               step_milliseconds(bench, step), bench->step_times[step][0]);
        printf("\"operations\": %.0f, \"bytes\": %.0f, ", work[step].operations, work[step].bytes);
        print_json_step(&info->steps[step]);
        printf("}");
    }
    printf("]\n}\n");
}

static double seconds_to_measure(const Invocation *call) {
    const char *text = option_value(call, OPTION_SECONDS);
    if (!text) return 1;
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || *end || !(seconds >= 0))
        quit(EXIT_MISUSE, "--seconds must be a number that is not negative, but is '%s'", text);
    return seconds;
}

void command_bench(const Invocation *call) {
    double seconds = seconds_to_measure(call);
    Invocation rest = *call;
    Words asked = take_sizes(&rest);
    const pliant_model *model = open_subject(&rest);
    Bench bench = {.info = pliant_model_get_info(model), .context = new_context(call, model)};
    if (bench.info->rank_count > 1)
        quit(EXIT_REFUSED,
             "bench runs for a time, so ranks would fall out of step; time a fixed number of runs instead");
    bench.inputs = read_inputs(call, bench.info);
    const int64_t *sizes = choose_sizes(&bench, asked);
    for (int i = 0; i < bench.info->input_count; i++)
        if (!bench.inputs[i]) bench.inputs[i] = make_up_input(bench.info, &bench.info->inputs[i], sizes);

    measure(&bench, seconds);
    if (option_value(call, OPTION_JSON))
        print_json(&bench);
    else
        print_table(&bench);
}
