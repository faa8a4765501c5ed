// The device runtime, through the public interface. It runs on the stand-in, or on a GPU.
#include <dlfcn.h>
#include <pliant/compiler.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "counts.h"
#include "runtime/cuda/driver.h"

#define assert_contains(text, part) assert_string_equal(strstr(text, part) ? part : text, part)
#define assert_cuda(call) assert_int_equal(driver.call, CUDA_SUCCESS)

enum { LINKS = 40, MOST = 100000 };
static const DLDataType U32 = {kDLUInt, 32, 1};

static const char TRIPLE[] = "input x: u32[a, b, c]  y[i < a, j < b, k < c] = 3 * x[i, j, k]  output y";
static const char GROWER[] = "input past: u32[m, p]  input next: u32[m]\n"
                             "longer[i < m, j < p + 1] = j < p ? past[i, j] : next[i]  output longer";
static const char CHECKED[] = "input x: u32[n]  input w: u32[m]\n"
                              "check i < n: x[i] != 7, \"seven at {}\", i\n"
                              "check i < n: x[i] != 8, \"eight at {}\", i\n"
                              "check m != 2, \"two\"\n"
                              "y[i < n] = x[i] + 1  output y";

typedef struct {
    pliant_result *file;
    pliant_model *model;
} Compiled;

static Driver driver;
static const Counts *counts; // null on a GPU
static CUstream streams[2];
static Compiled chain, triple, checked;

static Compiled compile_with(const char *text, const char *const *states) {
    pliant_compile_options options = PLIANT_COMPILE_OPTIONS_INIT;
    options.target = "cuda";
    options.states = states;
    pliant_result *file = pliant_compile_memory(text, strlen(text), &options);
    assert_string_equal(pliant_result_error(file) ?: "", "");
    return (Compiled){file,
                      pliant_model_load_memory(pliant_result_data(file), pliant_result_size(file), NULL)};
}

static Compiled compile(const char *text) { return compile_with(text, NULL); }

// Each link reads both ends of the last, so no two are fused, and none may overtake another.
static Compiled compile_chain(void) {
    char text[LINKS * 100], *end = stpcpy(text, "input t0: u32[n]\n");
    for (int k = 0; k < LINKS; k++)
        end += sprintf(end, "stored t%d[i < n] = t%d[n - 1 - i] * 2 + t%d[i] + %d\n", k + 1, k, k, k);
    sprintf(end, "output t%d", LINKS);
    return compile(text);
}

static void follow_chain(uint32_t *x, int64_t n) {
    for (uint32_t k = 0; k < LINKS; k++)
        for (int64_t i = 0, j = n - 1; i <= j; i++, j--) {
            uint32_t first = x[i], last = x[j];
            x[i] = last * 2 + first + k;
            x[j] = first * 2 + last + k;
        }
}

static int set_up(void **state) {
    (void)state;
    pliant_error error = {0};
    driver_load(&driver, &error);
    assert_string_equal(error.message, "");
    CUcontext context;
    assert_cuda(cuDevicePrimaryCtxRetain(&context, 0));
    assert_cuda(cuCtxPushCurrent(context));
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    counts = dlsym(library, "stand_in_counts");
    CUresult (*create_stream)(CUstream *, unsigned non_blocking) = dlsym(library, "cuStreamCreate");
    for (int i = 0; i < 2; i++) assert_int_equal(create_stream(&streams[i], 1), CUDA_SUCCESS);
    chain = compile_chain();
    assert_true(pliant_model_get_info(chain.model)->step_count >= LINKS);
    triple = compile(TRIPLE);
    checked = compile(CHECKED);
    return 0;
}

static void free_compiled(Compiled compiled) {
    pliant_model_free(compiled.model);
    pliant_result_free(compiled.file);
}

static void transfer(void *to, const void *from, int64_t count, CUstream stream) {
    if (count) assert_cuda(cuMemcpyAsync(to, from, (size_t)count * sizeof(uint32_t), stream));
    assert_cuda(cuStreamSynchronize(stream));
}

static uint32_t *counting_from(uint32_t first, int64_t count) {
    uint32_t *numbers = malloc((size_t)count * sizeof *numbers + 1);
    for (int64_t i = 0; i < count; i++) numbers[i] = first + (uint32_t)i;
    return numbers;
}

static void *device_counting_from(uint32_t first, int64_t count) {
    void *memory;
    uint32_t *numbers = counting_from(first, count);
    assert_cuda(cuMemAlloc(&memory, (size_t)count * sizeof *numbers + 1));
    transfer(memory, numbers, count, NULL);
    free(numbers);
    return memory;
}

// Whether this is what the chain gives, `times` over, for numbers that count from `first`.
static bool is_chained(const DLTensor *y, uint32_t first, int64_t n, int times, CUstream stream) {
    uint32_t *expected = counting_from(first, n), *actual = counting_from(0, n);
    while (times--) follow_chain(expected, n);
    if (y->device.device_type == kDLCUDA) transfer(actual, y->data, n, stream);
    const void *elements = y->device.device_type == kDLCUDA ? actual : y->data;
    bool same = y->shape[0] == n && memcmp(elements, expected, (size_t)n * sizeof *expected) == 0;
    free(expected);
    free(actual);
    return same;
}

static const char *message(const pliant_context *context) {
    return pliant_context_get_error(context)->message;
}

static pliant_status run_on(pliant_context *context, void *data, DLDeviceType type, int64_t n) {
    return pliant_run(context, (const DLTensor *[]){&(DLTensor){data, {type}, 1, U32, &n}}, 1);
}

static bool chains_on_host(pliant_context *context, int64_t n) {
    uint32_t *x = counting_from(5, n);
    bool ran = run_on(context, x, kDLCPU, n) == PLIANT_OK;
    free(x);
    const DLTensor *y = pliant_context_get_output(context, 0);
    return ran && y->device.device_type == kDLCPU && is_chained(y, 5, n, 1, NULL);
}

static void copies_host_arrays_of_every_size(void **state) {
    (void)state;
    pliant_context *context = pliant_context_new(chain.model);
    for (int64_t n = 0; n < MOST; n = 4 * n + 1) assert_true(chains_on_host(context, n));
    for (int64_t n = 300; n >= 0; n -= 100) assert_true(chains_on_host(context, n));
    pliant_context_free(context);
}

static void keeps_graphs_while_sizes_change(void **state) {
    (void)state;
    pliant_context *context = pliant_context_new(chain.model);
    for (int round = 0; round < 3; round++)
        for (int64_t n = 9; n > 0; n--) assert_true(chains_on_host(context, n));
    Counts before = counts ? *counts : (Counts){0};
    for (int64_t n = 9; n > 0; n--) assert_true(chains_on_host(context, n));
    if (counts) {
        assert_int_equal(counts->instantiations, before.instantiations);
        assert_int_equal(counts->direct_launches, before.direct_launches);
        assert_int_equal(counts->allocations, before.allocations);
        assert_int_equal(counts->waits, before.waits + 9);
    }

    // Sizes that never come again must not cost a graph each.
    for (int64_t n = 250; n > 100; n--) assert_true(chains_on_host(context, n));
    if (counts) before = *counts;
    for (int64_t n = 100; n > 90; n--) assert_true(chains_on_host(context, n));
    if (counts) assert_int_equal(counts->instantiations, before.instantiations);
    pliant_context_free(context);
}

static void never_waits_for_device_tensors(void **state) {
    (void)state;
    enum { RUNS = 12, N = 700 };
    uint32_t *x = device_counting_from(0, N + 4 * RUNS);
    pliant_context *context = pliant_context_new(chain.model);
    assert_int_equal(run_on(context, x, kDLCUDA, 1), PLIANT_OK);
    int64_t waits = counts ? counts->waits : 0;
    DLManagedTensorVersioned *outputs[RUNS];
    // Meanwhile sizes grow and shrink, streams change, and outputs are recycled.
    for (size_t k = 0; k < RUNS; k++) {
        pliant_context_set_stream(context, streams[k / 2 % 2]);
        assert_int_equal(run_on(context, x + 4 * k, kDLCUDA, N >> k % 5), PLIANT_OK);
        outputs[k] = pliant_context_take_output(context, 0);
        if (k % 3 == 0) outputs[k]->deleter(outputs[k]);
    }
    if (counts) assert_int_equal(counts->waits, waits);
    for (int k = RUNS - 1; k >= 0; k--) {
        if (k % 3 == 0) continue;
        assert_int_equal(outputs[k]->dl_tensor.device.device_type, kDLCUDA);
        assert_true(is_chained(&outputs[k]->dl_tensor, 4 * k, N >> k % 5, 1, streams[k / 2 % 2]));
        outputs[k]->deleter(outputs[k]);
    }
    pliant_context_free(context);
    assert_cuda(cuMemFree(x));
}

static void stages_inputs_while_earlier_ones_are_on_their_way(void **state) {
    (void)state;
    int64_t n = 50;
    pliant_context *context = pliant_context_new(chain.model);
    DLTensor outputs[3];
    for (uint32_t k = 0; k < 3; k++)
        outputs[k] = (DLTensor){device_counting_from(0, n), {kDLCUDA}, 1, U32, &n};
    for (uint32_t k = 0; k < 3; k++) {
        DLTensor x = {counting_from(k, n), {kDLCPU}, 1, U32, &n};
        assert_int_equal(
            pliant_run_into(context, (const DLTensor *[]){&x}, 1, (const DLTensor *[]){&outputs[k]}, 1),
            PLIANT_OK);
        free(x.data);
    }
    for (uint32_t k = 0; k < 3; k++) assert_true(is_chained(&outputs[k], k, n, 1, NULL));
    for (uint32_t k = 0; k < 3; k++) assert_cuda(cuMemFree(outputs[k].data));
    pliant_context_free(context);
}

static void takes_its_own_output_and_outlives_its_model(void **state) {
    (void)state;
    int64_t live = counts ? counts->live_allocations : 0;
    pliant_model *model =
        pliant_model_load_memory(pliant_result_data(chain.file), pliant_result_size(chain.file), NULL);
    pliant_context *context = pliant_context_new(model);
    void *x = device_counting_from(1, 33);
    assert_int_equal(run_on(context, x, kDLCUDA, 33), PLIANT_OK);
    for (int k = 0; k < 3; k++)
        assert_int_equal(pliant_run(context, (const DLTensor *[]){pliant_context_get_output(context, 0)}, 1),
                         PLIANT_OK);
    DLManagedTensorVersioned *y = pliant_context_take_output(context, 0);
    pliant_context_free(context);
    pliant_model_free(model);
    assert_true(is_chained(&y->dl_tensor, 1, 33, 4, NULL));
    y->deleter(y);
    assert_cuda(cuMemFree(x));
    assert_cuda(cuStreamSynchronize(NULL));
    if (counts) assert_true(counts->live_allocations <= live);
}

static void extends_a_state_where_it_lies(void **state) {
    (void)state;
    enum { ROWS = 3, STEPS = 70 };
    Compiled grower = compile_with(GROWER, (const char *[]){"longer=past", NULL});
    pliant_context *context = pliant_context_new(grower.model);
    uint32_t *numbers = device_counting_from(0, ROWS * STEPS), row[STEPS];
    // This leaves the output a block on the host, which must not be lost when a later output is taken.
    DLTensor none = {NULL, {kDLCPU}, 2, U32, (int64_t[]){ROWS, 0}},
             first = {(uint32_t[ROWS]){0}, {kDLCPU}, 1, U32, none.shape};
    assert_int_equal(pliant_run(context, (const DLTensor *[]){&none, &first}, 2), PLIANT_OK);
    const DLTensor *past = &(DLTensor){NULL, {kDLCUDA}, 2, U32, (int64_t[]){ROWS, 0}};
    int moves = 0;
    for (int64_t step = 0; step < STEPS; step++) {
        DLTensor next = {numbers + step, {kDLCUDA}, 1, U32, &(int64_t){ROWS}, &(int64_t){STEPS}};
        assert_int_equal(pliant_run(context, (const DLTensor *[]){past, &next}, 2), PLIANT_OK);
        moves += pliant_context_get_output(context, 0)->data != past->data;
        past = pliant_context_get_output(context, 0);
    }
    assert_int_equal(moves, 2);
    size_t memory = pliant_context_get_memory(context);
    DLManagedTensorVersioned *kept = pliant_context_take_output(context, 0);
    assert_int_equal(pliant_context_get_memory(context), memory);
    pliant_context_free(context);
    free_compiled(grower);
    for (int64_t i = 0; i < ROWS; i++) {
        transfer(row, (uint32_t *)kept->dl_tensor.data + i * kept->dl_tensor.strides[0], STEPS, NULL);
        for (int64_t j = 0; j < STEPS; j++) assert_int_equal(row[j], i * STEPS + j);
    }
    kept->deleter(kept);
    assert_cuda(cuMemFree(numbers));
}

static void handles_any_strides_and_alignment(void **state) {
    (void)state;
    enum { COUNT = 2 * 3 * 8, ROOM = 400, MIDDLE = 200 };
    int64_t shape[] = {2, 3, 8};
    int64_t strides[][3] = {{24, 8, 1}, {1, 2, 6}, {48, 16, 1}, {0, -8, 1}, {-24, 0, -1}, {50, 10, 1}};
    uint32_t *host = counting_from(0x01020304, ROOM), *x = device_counting_from(0x01020304, ROOM);
    uint32_t *y = device_counting_from(0, ROOM), got[ROOM];
    pliant_context *context = pliant_context_new(triple.model);
    for (size_t k = 0; k < sizeof strides / sizeof *strides; k++)
        for (size_t shift = 0; shift <= 8; shift += shift + !shift) {
            size_t offset = MIDDLE * sizeof *x + shift, skipped = shift / sizeof *y;
            DLTensor input = {x, {kDLCUDA}, 3, U32, shape, strides[k], offset};
            DLTensor output = {y + skipped, {kDLCUDA}, 3, U32, shape};
            pliant_run_into(context, (const DLTensor *[]){&input}, 1, (const DLTensor *[]){&output}, 1);
            assert_string_equal(message(context), "");
            transfer(got, y, ROOM, NULL);
            for (int64_t i = 0; i < COUNT; i++) {
                int64_t at = i / 24 * strides[k][0] + i / 8 % 3 * strides[k][1] + i % 8 * strides[k][2];
                uint32_t element;
                memcpy(&element, (char *)(host + at) + offset, sizeof element);
                assert_int_equal(got[skipped + (size_t)i], (uint32_t)(3 * element));
            }
            assert_int_equal(got[COUNT + 2], COUNT + 2);
        }
    pliant_context_free(context);
    assert_cuda(cuMemFree(x));
    assert_cuda(cuMemFree(y));
    free(host);
}

static const char *failure_for(pliant_context *context, int64_t seven, int64_t eight, int64_t m) {
    static uint32_t x[MOST];
    int64_t n = MOST;
    for (int64_t i = 0; i < n; i++) x[i] = i >= seven && i % 2 ? 7 : i >= eight && i % 2 == 0 ? 8 : 0;
    pliant_run(
        context,
        (const DLTensor *[]){&(DLTensor){x, {kDLCPU}, 1, U32, &n}, &(DLTensor){x, {kDLCPU}, 1, U32, &m}}, 2);
    return message(context);
}

static void fails_with_the_earliest_check(void **state) {
    (void)state;
    pliant_context *context = pliant_context_new(checked.model);
    assert_contains(failure_for(context, 70001, 4, 2), "seven at 70001");
    assert_int_equal(pliant_context_get_error(context)->status, PLIANT_CHECK_FAILED);
    assert_null(pliant_context_get_output(context, 0));
    assert_contains(failure_for(context, MOST, 300, 2), "eight at 300");
    assert_contains(failure_for(context, MOST, MOST, 2), "two");
    assert_contains(failure_for(context, 1, MOST, 0), "seven at 1");
    assert_string_equal(failure_for(context, MOST, MOST, 0), "");
    assert_int_equal(((uint32_t *)pliant_context_get_output(context, 0)->data)[MOST - 1], 1);
    pliant_context_free(context);
}

static void keeps_to_its_memory_limit(void **state) {
    (void)state;
    pliant_context *context = pliant_context_new(chain.model);
    assert_true(chains_on_host(context, 1000));
    size_t needed = pliant_context_get_memory(context);
    assert_true(chains_on_host(context, 3000));
    pliant_context_set_memory_limit(context, needed);
    assert_true(chains_on_host(context, 1000));
    assert_false(chains_on_host(context, 1001));
    assert_contains(message(context), "the memory limit is");
    assert_true(chains_on_host(context, 999));

    pliant_context_set_memory_limit(context, 0);
    void *x = device_counting_from(0, 1);
    DLTensor huge = {x, {kDLCUDA}, 1, U32, &(int64_t){1LL << 40}, &(int64_t){0}};
    assert_int_equal(pliant_run(context, (const DLTensor *[]){&huge}, 1), PLIANT_OUT_OF_MEMORY);
    assert_contains(message(context), "bytes on the GPU");
    assert_true(chains_on_host(context, 10));
    pliant_context_trim(context);
    assert_int_equal(pliant_context_get_memory(context), 0);
    pliant_context_free(context);
    assert_cuda(cuMemFree(x));
}

static void refuses_other_devices_and_can_be_cancelled(void **state) {
    (void)state;
    pliant_context *context = pliant_context_new(chain.model);
    assert_true(chains_on_host(context, 3));
    pliant_context_set_device(context, 99);
    assert_false(chains_on_host(context, 3));
    assert_contains(message(context), "there is no CUDA device 99");
    assert_int_equal(run_on(context, NULL, kDLCUDA, 0), PLIANT_BAD_ARGUMENT);
    assert_contains(message(context), "input 't0' is on CUDA device 0, but the model runs on device 99");
    pliant_context_set_device(context, 0);
    pliant_context_set_cancelled(context, true);
    assert_false(chains_on_host(context, 3));
    assert_int_equal(pliant_context_get_error(context)->status, PLIANT_CANCELLED);
    pliant_context_set_cancelled(context, false);
    assert_true(chains_on_host(context, 3));
    pliant_context_free(context);
}

static void times_each_step(void **state) {
    (void)state;
    pliant_context *context = pliant_context_new(chain.model);
    pliant_context_set_timing(context, true);
    assert_true(chains_on_host(context, 100) && chains_on_host(context, 50));
    for (int step = 0; step < pliant_model_get_info(chain.model)->step_count; step++) {
        assert_int_equal(pliant_context_get_step_times(context)[step].launches, 2);
        assert_true(pliant_context_get_step_times(context)[step].nanoseconds > 0);
    }
    pliant_context_free(context);
}

static void keeps_the_libraries_on_its_stream(void **state) {
    (void)state;
    enum { ROWS = 1100, WIDTH = 64, TAPS = 3 };
    Compiled layers =
        compile("input x: f64[n, 64]  input w: f64[3, 64, 64]\n"
                "h[i < n, j < 64] = sum(r < 64: x[i, r] * w[0, r, j])\n"
                "y[i < n - 2, j < 64] = sum(t < 3, r < 64: h[i + t, r] * w[t, r, j])  output y");
    static double ones[ROWS * WIDTH];
    for (int i = 0; i < ROWS * WIDTH; i++) ones[i] = 1;
    DLTensor x = {ones, {kDLCPU}, 2, {kDLFloat, 64, 1}, (int64_t[]){ROWS, WIDTH}};
    DLTensor w = {ones, {kDLCPU}, 3, x.dtype, (int64_t[]){TAPS, WIDTH, WIDTH}};
    pliant_context *context = pliant_context_new(layers.model);
    int64_t calls = counts ? counts->library_calls : 0;
    for (int k = 0; k < 2; k++) {
        pliant_context_set_stream(context, streams[k]);
        assert_int_equal(pliant_run(context, (const DLTensor *[]){&x, &w}, 2), PLIANT_OK);
        const double *y = pliant_context_get_output(context, 0)->data;
        for (int i = 0; i < (ROWS - 2) * WIDTH; i++) assert_true(y[i] == TAPS * WIDTH * WIDTH);
        pliant_context_trim(context);
    }
    if (counts) assert_int_equal(counts->library_calls, calls + 4);
    pliant_context_free(context);
    free_compiled(layers);
}

static void *run_many(void *model) {
    pliant_context *context = pliant_context_new(model);
    bool right = true;
    for (int64_t n = 0; n < 20; n++) right &= chains_on_host(context, n % 7);
    pliant_context_free(context);
    return right ? model : NULL;
}

static void is_shared_by_threads_from_its_first_run(void **state) {
    (void)state;
    pliant_model *model =
        pliant_model_load_memory(pliant_result_data(chain.file), pliant_result_size(chain.file), NULL);
    pthread_t threads[3];
    void *results[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, run_many, model);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], &results[i]);
    for (int i = 0; i < 3; i++) assert_non_null(results[i]);
    pliant_model_free(model);
}

static int tear_down(void **state) {
    (void)state;
    free_compiled(chain);
    free_compiled(triple);
    free_compiled(checked);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_host_arrays_of_every_size),
        cmocka_unit_test(keeps_graphs_while_sizes_change),
        cmocka_unit_test(never_waits_for_device_tensors),
        cmocka_unit_test(stages_inputs_while_earlier_ones_are_on_their_way),
        cmocka_unit_test(takes_its_own_output_and_outlives_its_model),
        cmocka_unit_test(extends_a_state_where_it_lies),
        cmocka_unit_test(handles_any_strides_and_alignment),
        cmocka_unit_test(fails_with_the_earliest_check),
        cmocka_unit_test(keeps_to_its_memory_limit),
        cmocka_unit_test(refuses_other_devices_and_can_be_cancelled),
        cmocka_unit_test(times_each_step),
        cmocka_unit_test(keeps_the_libraries_on_its_stream),
        cmocka_unit_test(is_shared_by_threads_from_its_first_run),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
