// Loading: the signature, the choice of code, and files that must be refused.
#include <fcntl.h>
#include <unistd.h>

#include "handwritten_model.h"
#include "runtime/format.h"

static float mark_of(const pliant_model *model) {
    pliant_context *context = pliant_context_new(model);
    Inputs *inputs = new_inputs(1, 1);
    assert_int_equal(pliant_run(context, inputs->all, 3), PLIANT_OK);
    assert_true(is_right(pliant_context_get_output(context, 0), 1, 1));
    float mark = *(float *)pliant_context_get_output(context, 1)->data;
    free(inputs);
    pliant_context_free(context);
    return mark;
}

static float mark_of_file(Bytes file) {
    pliant_model *model = pliant_model_load_memory(file.data, file.size, NULL);
    assert_non_null(model);
    float mark = mark_of(model);
    pliant_model_free(model);
    package_free(file);
    return mark;
}

static pliant_error refusal(const void *data, size_t size) {
    pliant_error error = {0};
    assert_null(pliant_model_load_memory(data, size, &error));
    assert_int_not_equal(error.status, PLIANT_OK);
    return error;
}

static void describes_itself(void **state) {
    (void)state;
    Bytes file = handwritten_file(isa_of_host(), 0, 4);
    pliant_model *model = pliant_model_load_memory(file.data, file.size, NULL);
    const pliant_model_info *info = pliant_model_get_info(model);
    assert_true(info->input_count == 3 && info->output_count == 2 && info->dimension_count == 2);
    assert_true(info->dimensions[1].low == 1 && info->dimensions[1].high == MOST_COLUMNS);
    assert_ptr_equal(info->inputs[0].axes[1].dimension, &info->dimensions[1]);
    assert_true(info->inputs[2].axes[0].size == 2 && !info->inputs[2].axes[0].dimension);
    assert_memory_equal(&info->inputs[1].dtype, &I64, sizeof I64);
    assert_string_equal(info->steps[0].kernel, "scale_rows");
    assert_string_equal(info->description,
                        "inputs\n  x: f32[rows, the columns]\n  index: i64[rows]\n  request: i64[2]\n"
                        "outputs\n  y: f32[rows, the columns]\n  picked: f32[rows]\n"
                        "dimensions\n  rows: 0..\n  the columns: 1..4096\nthe report\n");
    pliant_model_free(model);
    package_free(file);
}

static void copies_bytes_that_are_not_aligned(void **state) {
    (void)state;
    Bytes file = handwritten_file(0, isa_of_host(), 4);
    char *moved = malloc(file.size + 1);
    pliant_model *model = pliant_model_load_memory(memcpy(moved + 1, file.data, file.size), file.size, NULL);
    assert_true(mark_of(model) == 1);
    pliant_model_free(model);
    free(moved);
    package_free(file);
}

static void models_keep_their_own_code_and_no_descriptor(void **state) {
    (void)state;
    Bytes files[] = {handwritten_file(isa_of_host(), 0, 4), handwritten_file(0, isa_of_host(), 4)};
    int lowest_free = open("/dev/null", O_RDONLY);
    close(lowest_free);
    pliant_model *models[20];
    for (int i = 0; i < COUNT_OF(models); i++)
        models[i] = pliant_model_load_memory(files[i % 2].data, files[i % 2].size, NULL);
    assert_int_equal(open("/dev/null", O_RDONLY), lowest_free);
    close(lowest_free);
    for (int i = 0; i < COUNT_OF(models); i++) {
        assert_true(mark_of(models[i]) == (float)(i % 2));
        pliant_model_free(models[i]);
    }
    package_free(files[0]);
    package_free(files[1]);
}

static void takes_the_best_code_that_runs(void **state) {
    (void)state;
    Isa host = isa_of_host(), foreign = host == ISA_AARCH64 ? ISA_X86_64 : ISA_AARCH64;
    assert_true(mark_of_file(handwritten_file(foreign, host, 4)) == 1);
    assert_true(mark_of_file(handwritten_file(host, foreign, 4)) == 0);
    if (host == ISA_X86_64_V3 || host == ISA_X86_64_V4) {
        assert_true(mark_of_file(handwritten_file(ISA_X86_64, host, 4)) == 1);
        assert_true(mark_of_file(handwritten_file(host, ISA_X86_64, 4)) == 0);
        assert_true(mark_of_file(handwritten_file(foreign, ISA_X86_64, 4)) == 1);
    }
    assert_false(isa_runs(ISA_X86_64_V3, ISA_X86_64_V4));
    assert_false(isa_runs(ISA_AARCH64, ISA_X86_64));

    Bytes file = handwritten_file(foreign, 0, 4);
    pliant_error error = refusal(file.data, file.size);
    assert_int_equal(error.status, PLIANT_UNSUPPORTED);
    assert_contains(error.message, isa_name(foreign));
    assert_contains(error.message, "--cpu");
    package_free(file);
}

static void refuses_every_truncation_and_every_changed_byte(void **state) {
    (void)state;
    Bytes file = handwritten_file(isa_of_host(), 0, 100);
    for (size_t size = 1; size < file.size; size++)
        assert_contains(refusal(file.data, size).message, "truncated");
    assert_int_equal(refusal(file.data, 0).status, PLIANT_NOT_COMPILED);
    char *bytes = (char *)file.data;
    for (size_t at = 0; at < file.size; at++) {
        bytes[at] ^= (char)(1 << at % 8);
        refusal(bytes, file.size);
        bytes[at] ^= (char)(1 << at % 8);
    }
    assert_true(mark_of_file(file) == 0);
}

static void verifies_every_piece_of_large_weights(void **state) {
    (void)state;
    size_t weight_bytes = 9 * CHECKSUM_PIECE + 5;
    Bytes file = handwritten_file(isa_of_host(), 0, (int64_t)weight_bytes);
    char *weights = (char *)file.data + file.size - weight_bytes;
    for (size_t at = 4; at < weight_bytes; at += CHECKSUM_PIECE) {
        weights[at] = 1;
        assert_int_equal(refusal(file.data, file.size).status, PLIANT_DAMAGED);
        weights[at] = 0;
    }
    assert_true(mark_of_file(file) == 0);
}

// With right checksums, the readers of the tables are all that stands between bad bytes and a crash.
static void survives_malformed_tables(void **state) {
    (void)state;
    Bytes file = handwritten_file(isa_of_host(), 0, 4);
    FileHeader *header = (FileHeader *)file.data;
    int refused = 0;
    for (FileSection *section = (FileSection *)(header + 1); section->tag != SECTION_CODE; section++) {
        char *bytes = (char *)file.data + section->offset;
        for (size_t at = 0; at < 2 * section->size; at++) {
            bytes[at / 2] ^= 0x55; // the second time puts it back
            section->checksum = checksum_bytes(bytes, section->size);
            header->checksum = checksum_header(header);
            if (at % 2) continue;
            pliant_model *model = pliant_model_load_memory(file.data, file.size, NULL);
            refused += !model;
            pliant_model_free(model);
        }
    }
    assert_in_range(refused, 100, file.size);
    assert_true(mark_of_file(file) == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(describes_itself),
        cmocka_unit_test(copies_bytes_that_are_not_aligned),
        cmocka_unit_test(models_keep_their_own_code_and_no_descriptor),
        cmocka_unit_test(takes_the_best_code_that_runs),
        cmocka_unit_test(refuses_every_truncation_and_every_changed_byte),
        cmocka_unit_test(verifies_every_piece_of_large_weights),
        cmocka_unit_test(survives_malformed_tables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
