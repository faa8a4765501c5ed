// The files that the compiler carries are the ones that building a model needs.
#include <elf.h>
#include <string.h>

#include "kernel_testing.h"
#undef fail // cmocka's gives way to the job's

#include "target/embedded.h"

static boolean contains(Bytes bytes, const char *text) {
    return memmem(bytes.data, bytes.size, text, strlen(text)) != NULL;
}

static void kernels_are_objects_for_this_architecture(void **state) {
#ifdef __aarch64__
    const boolean is_arm = 1;
#else
    const boolean is_arm = 0;
#endif
    for (Isa isa = ISA_X86_64; isa <= ISA_AARCH64; isa++) {
        Bytes object = embedded_kernels(isa);
        assert_int_equal(object.size > 0, (isa == ISA_AARCH64) == is_arm);
        if (!object.size) continue;
        Elf64_Ehdr header;
        memcpy(&header, object.data, sizeof header);
        assert_int_equal(header.e_type, ET_REL);
        assert_int_equal(header.e_shoff + (u64)header.e_shnum * header.e_shentsize, object.size);
        assert_true(contains(object, "multiply_panel"));
        assert_false(contains(object, "__asan"));
    }
    (void)state;
}

static void headers_go_by_their_base_names(void **state) {
    const char *const wanted[][2] = {{"scalar.h", "index_div"},
                                     {"vector.h", "lanes_below"},
                                     {"kernels.h", "multiply_panel"},
                                     {"abi.h", "pliant_call"}};
    Job job;
    job_start(&job);
    EmbeddedFiles headers = embedded_headers(&job);
    for (int at = 0; at < LENGTH_OF(wanted); at++) {
        int found = 0;
        each (header, headers)
            found += !strcmp(header->name, wanted[at][0]) && contains(header->text, wanted[at][1]);
        assert_int_equal(found, 1);
    }
    job_end(&job);
    (void)state;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_are_objects_for_this_architecture),
        cmocka_unit_test(headers_go_by_their_base_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
