// Running: arguments, outputs, memory, and threads that share a model.
#include <pthread.h>

#include "handwritten_model.h"

typedef struct {
    Bytes file;
    pliant_model *model;
    pliant_context *context;
    Inputs *inputs; // 5 rows of 3 columns
} Fixture;

static int set_up(void **state) {
    Fixture *f = *state = calloc(1, sizeof *f);
    f->file = handwritten_file(isa_of_host(), 0, 4);
    f->model = pliant_model_load_memory(f->file.data, f->file.size, NULL);
    f->context = pliant_context_new(f->model);
    f->inputs = new_inputs(5, 3);
    return 0;
}

static int tear_down(void **state) {
    Fixture *f = *state;
    free(f->inputs);
    pliant_context_free(f->context);
    pliant_model_free(f->model);
    package_free(f->file);
    free(f);
    return 0;
}

static const char *message(const Fixture *f) { return pliant_context_get_error(f->context)->message; }

static bool runs_right(pliant_context *context, int64_t rows, int64_t columns) {
    Inputs *inputs = new_inputs(rows, columns);
    bool right = pliant_run(context, inputs->all, 3) == PLIANT_OK &&
                 is_right(pliant_context_get_output(context, 0), rows, columns);
    free(inputs);
    return right;
}

static void runs_at_every_size_and_thread_count(void **state) {
    Fixture *f = *state;
    for (int threads = 0; threads <= 5; threads++) {
        pliant_context_set_threads(f->context, threads);
        for (int64_t rows = 0; rows < 700; rows = 2 * rows + 1)
            assert_true(runs_right(f->context, rows, 1 + rows % 100));
    }
}

static void assert_refused(const Fixture *f, int input, const DLTensor *tensor, const char *expected) {
    const DLTensor *inputs[] = {f->inputs->all[0], f->inputs->all[1], f->inputs->all[2]};
    inputs[input] = tensor;
    assert_int_equal(pliant_run(f->context, inputs, 3), PLIANT_BAD_ARGUMENT);
    assert_contains(message(f), expected);
    assert_null(pliant_context_get_output(f->context, 0));
    assert_true(runs_right(f->context, 2, 2));
    assert_string_equal(message(f), "");
}

#define TENSOR(data, type, ...)                                                                              \
    (&(DLTensor){data, {kDLCPU}, COUNT_OF(((int64_t[]){__VA_ARGS__})), type, (int64_t[]){__VA_ARGS__}})

static void says_what_is_wrong_with_an_input(void **state) {
    Fixture *f = *state;
    void *data = f->inputs->elements;
    assert_refused(f, 1, NULL, "input 'index' is missing: expected i64[rows]");
    assert_refused(f, 1, TENSOR(data, F32, 5),
                   "input 'index' has the wrong type: expected i64[rows], got f32[5]");
    assert_refused(f, 1, TENSOR(data, I64, 5, 1),
                   "'index' has the wrong rank: expected i64[rows], got i64[5, 1]");
    assert_refused(f, 2, TENSOR(data, I64, 3), "expected i64[2], got i64[3]; axis 0 must be 2, not 3");
    assert_refused(f, 1, TENSOR(data, I64, 4), "'rows' is 4 on axis 0, but 5 on axis 0 of input 'x'");
    assert_refused(f, 0, TENSOR(data, F32, 5, 0),
                   "'the columns' is 0, but the model was compiled for 1..4096");
    assert_refused(f, 0, TENSOR(data, F32, 5, 4097), "'the columns' is 4097");
    assert_refused(f, 0, TENSOR(data, F32, -1, 3), "between 0 and 2**46");
    assert_refused(f, 0, TENSOR(data, F32, MAX_SIZE + 1, 0), "between 0 and 2**46");
    assert_refused(f, 0, TENSOR(data, F32, MAX_SIZE, MAX_SIZE), "between 0 and 2**46");
    assert_refused(f, 0, TENSOR(NULL, F32, 5, 3), "null data");
    assert_refused(f, 0, &(DLTensor){data, {kDLCUDA}, 2, F32, f->inputs->shape}, "not in host memory");
    assert_int_equal(pliant_run(f->context, f->inputs->all, 2), PLIANT_BAD_ARGUMENT);
    assert_contains(message(f), "'request' is missing");
    assert_int_equal(pliant_run(f->context, f->inputs->all, 4), PLIANT_BAD_ARGUMENT);
    assert_contains(message(f), "expected 3, got 4");
}

static void words_a_failed_check(void **state) {
    Fixture *f = *state;
    f->inputs->indices[3] = -7;
    assert_int_equal(pliant_run(f->context, f->inputs->all, 3), PLIANT_CHECK_FAILED);
    assert_string_equal(message(f), "node 'pick' (Gather): index -7 is outside an axis of 3, 100% sure");
    assert_null(pliant_context_take_output(f->context, 0));
    assert_true(runs_right(f->context, 5, 3));
}

static void takes_any_strides_and_alignment(void **state) {
    Fixture *f = *state;
    int64_t layouts[][2] = {{3, 1}, {1, 5}, {-3, -1}, {7, 1}, {-8, 2}};
    for (int i = 0; i < 2 * COUNT_OF(layouts); i++) {
        _Alignas(float) char room[400] = {0};
        int64_t *strides = layouts[i / 2], first = 200 + i % 2;
        for (int64_t at = 0; at < 15; at++)
            memcpy(room + first + 4 * (at / 3 * strides[0] + at % 3 * strides[1]), &(float){(float)at}, 4);
        f->inputs->x = (DLTensor){room, {kDLCPU}, 2, F32, f->inputs->shape, strides, (uint64_t)first};
        assert_int_equal(pliant_run(f->context, f->inputs->all, 3), PLIANT_OK);
        assert_true(is_right(pliant_context_get_output(f->context, 0), 5, 3));
    }
}

static pliant_status run_into(const Fixture *f, const DLTensor *y, const DLTensor *picked) {
    return pliant_run_into(f->context, f->inputs->all, 3, (const DLTensor *[]){y, picked}, 2);
}

static void writes_into_the_callers_buffers(void **state) {
    Fixture *f = *state;
    float room[20] = {0};
    DLTensor *y = TENSOR(room, F32, 5, 3);
    assert_int_equal(run_into(f, y, NULL), PLIANT_OK);
    assert_true(is_right(y, 5, 3) && room[15] == 0);
    assert_null(pliant_context_take_output(f->context, 0));
    assert_true(((float *)pliant_context_get_output(f->context, 1)->data)[4] == 14);
    assert_int_equal(run_into(f, y, TENSOR(room + 15, F32, 5)), PLIANT_OK);
    assert_true(room[19] == 14);
    assert_int_equal(run_into(f, pliant_context_get_output(f->context, 0), NULL), PLIANT_OK);
    assert_ptr_equal(pliant_context_get_output(f->context, 0)->data, room);
    assert_int_equal(run_into(f, y, pliant_context_get_output(f->context, 1)), PLIANT_BAD_ARGUMENT);
    assert_contains(message(f), "the context's own memory");

    assert_int_equal(run_into(f, y, TENSOR(room + 14, F32, 5)), PLIANT_BAD_ARGUMENT);
    assert_contains(message(f), "output 'picked' overlaps the buffer for output 'y'");
    assert_int_equal(run_into(f, NULL, TENSOR(f->inputs->elements + 10, F32, 5)), PLIANT_BAD_ARGUMENT);
    assert_contains(message(f), "overlaps input 'x'");
    assert_int_equal(run_into(f, TENSOR(room, F32, 3, 5), NULL), PLIANT_BAD_ARGUMENT);
    assert_contains(message(f), "output 'y' has the wrong size: expected f32[5, 3], got f32[3, 5]");
    assert_int_equal(run_into(f, TENSOR(room, I64, 5, 3), NULL), PLIANT_BAD_ARGUMENT);
    y->strides = (int64_t[]){1, 5};
    assert_int_equal(run_into(f, y, NULL), PLIANT_BAD_ARGUMENT);
    assert_contains(message(f), "must be dense");

    f->inputs->shape[0] = 0;
    assert_int_equal(run_into(f, TENSOR(NULL, F32, 0, 3), TENSOR(NULL, F32, 0)), PLIANT_OK);
}

static void an_output_may_come_back_as_an_input(void **state) {
    Fixture *f = *state;
    float expected = 14;
    pliant_context_set_memory_limit(f->context, 3000);
    f->inputs->request[1] = 2000;
    for (int step = 0; step < 4; step++) {
        f->inputs->request[0] = step / 2; // the third run has to start over to fit
        assert_int_equal(pliant_run(f->context, f->inputs->all, 3), PLIANT_OK);
        assert_true(((float *)pliant_context_get_output(f->context, 1)->data)[4] == expected);
        expected = sinf(expected) * WEIGHT;
        f->inputs->all[0] = pliant_context_get_output(f->context, 0);
    }
}

static void taken_outputs_outlive_later_runs_and_the_model(void **state) {
    Fixture *f = *state;
    int64_t rows[] = {0, 3, 100, 2000};
    DLManagedTensorVersioned *taken[COUNT_OF(rows)];
    for (int i = 0; i < COUNT_OF(rows); i++) {
        assert_true(runs_right(f->context, rows[i], 200));
        taken[i] = pliant_context_take_output(f->context, 0);
        assert_null(pliant_context_take_output(f->context, 0));
    }
    pliant_context_free(f->context);
    pliant_model_free(f->model);
    f->context = NULL;
    f->model = NULL;
    for (int i = 0; i < COUNT_OF(rows); i++) {
        assert_true(taken[i]->version.major == 1 && taken[i]->dl_tensor.strides[0] == 200);
        assert_true(is_right(&taken[i]->dl_tensor, rows[i], 200));
        taken[i]->deleter(taken[i]);
    }
}

// Reads the spare part of a block, which the sanitizer guards.
__attribute__((no_sanitize_address, noinline)) static float spare_element(const float *block, int at) {
    return block[at];
}

static void large_outputs_are_recycled(void **state) {
    Fixture *f = *state;
    assert_true(runs_right(f->context, 2000, 200));
    DLManagedTensorVersioned *taken = pliant_context_take_output(f->context, 0);
    ((float *)taken->dl_tensor.data)[399999] = 42; // fresh pages would hold 0
    taken->deleter(taken);
    assert_true(runs_right(f->context, 1500, 200));
    assert_true(spare_element(pliant_context_get_output(f->context, 0)->data, 399999) == 42);
}

static pliant_status reserve(const Fixture *f, int slot, int64_t bytes) {
    f->inputs->request[0] = slot;
    f->inputs->request[1] = bytes;
    return pliant_run(f->context, f->inputs->all, 3);
}

static void the_limit_does_not_depend_on_history(void **state) {
    Fixture *f = *state;
    assert_int_equal(reserve(f, 0, 3 << 20), PLIANT_OK);
    size_t needed = pliant_context_get_memory(f->context);
    assert_in_range(needed, 3 << 20, 4 << 20);
    assert_int_equal(reserve(f, 0, 100), PLIANT_OK);
    assert_int_equal(pliant_context_get_memory(f->context), needed);

    pliant_context_set_memory_limit(f->context, needed);
    for (int slot = 0; slot < 40; slot += 7) {
        assert_int_equal(reserve(f, slot, 3 << 20), PLIANT_OK);
        assert_int_equal(pliant_context_get_memory(f->context), needed);
    }
    pliant_context_set_memory_limit(f->context, needed - 1);
    assert_int_equal(reserve(f, 35, 3 << 20), PLIANT_OUT_OF_MEMORY);
    assert_contains(message(f), "memory limit");
    assert_int_equal(reserve(f, 1, 0), PLIANT_OK);
    pliant_context_trim(f->context);
    assert_int_equal(pliant_context_get_memory(f->context), 0);
    assert_null(pliant_context_get_output(f->context, 0));
}

static void refuses_absurd_amounts_of_memory(void **state) {
    Fixture *f = *state;
    int64_t amounts[] = {MAX_SIZE + 1, INT64_MAX, -1, INT64_MIN};
    for (int i = 0; i < COUNT_OF(amounts); i++) {
        assert_int_equal(reserve(f, 0, amounts[i]), PLIANT_OUT_OF_MEMORY);
        assert_contains(message(f), "2**46");
        assert_int_equal(reserve(f, 0, 8), PLIANT_OK);
    }
}

static void follows_the_seed_the_cancel_flag_and_timing(void **state) {
    Fixture *f = *state;
    pliant_context_set_cancelled(f->context, true);
    assert_int_equal(pliant_run(f->context, f->inputs->all, 3), PLIANT_CANCELLED);
    pliant_context_set_cancelled(f->context, false);
    pliant_context_set_seed(f->context, 9);
    pliant_context_set_timing(f->context, true);
    for (int i = 0; i < 3; i++) assert_int_equal(pliant_run(f->context, f->inputs->all, 3), PLIANT_OK);
    assert_true(*(float *)pliant_context_get_output(f->context, 0)->data == 9);
    assert_int_equal(pliant_context_get_step_times(f->context)->launches, 3);
    pliant_context_set_timing(f->context, false);
    assert_int_equal(pliant_run(f->context, f->inputs->all, 3), PLIANT_OK);
    assert_int_equal(pliant_context_get_step_times(f->context)->launches, 0);
}

// Returns its argument if all went right.
static void *serve_requests(void *model) {
    pliant_context *context = pliant_context_new(model);
    pliant_context_set_threads(context, 3);
    bool right = true;
    for (int request = 0; request < 40 && right; request++) {
        right = runs_right(context, request * 37 % 200, 150);
        DLManagedTensorVersioned *taken = pliant_context_take_output(context, 0);
        if (taken) taken->deleter(taken);
    }
    pliant_context_free(context);
    return right ? model : NULL;
}

static void eight_threads_share_a_model(void **state) {
    Fixture *f = *state;
    pthread_t threads[8];
    for (int i = 0; i < COUNT_OF(threads); i++) pthread_create(&threads[i], NULL, serve_requests, f->model);
    for (int i = 0; i < COUNT_OF(threads); i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(runs_at_every_size_and_thread_count),
        TEST(says_what_is_wrong_with_an_input),
        TEST(words_a_failed_check),
        TEST(takes_any_strides_and_alignment),
        TEST(writes_into_the_callers_buffers),
        TEST(an_output_may_come_back_as_an_input),
        TEST(taken_outputs_outlive_later_runs_and_the_model),
        TEST(large_outputs_are_recycled),
        TEST(the_limit_does_not_depend_on_history),
        TEST(refuses_absurd_amounts_of_memory),
        TEST(follows_the_seed_the_cancel_flag_and_timing),
        TEST(eight_threads_share_a_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
