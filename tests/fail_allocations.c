// usage: fail_allocations source|compile|run MODEL MOST_TRIALS
// Does one thing again and again, and fails another of its allocations each time, whichever library asks for
// it. Each time must give the usual result or blame memory, and leave nothing behind.
#include <dirent.h>
#include <errno.h>
#include <jansson.h>
#include <limits.h>
#include <pliant/compiler.h>
#include <pliant/runtime.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/containers.h"

// The allocator.

// It is called before the sanitizer has started.
#define UNSANITIZED __attribute__((no_sanitize("address", "undefined")))
#define INTERPOSED __attribute__((visibility("default"))) UNSANITIZED
#ifdef PLIANT_SANITIZE
#include <sanitizer/lsan_interface.h>
#define REAL(name) __interceptor_##name
enum { COUNTS_BLOCKS = false }; // the sanitizer looks for leaks itself, and its strdup would not be counted
#define OVERLOOKING_LEAKS(call) (__lsan_disable(), call, __lsan_enable())
#else
#define REAL(name) __libc_##name
enum { COUNTS_BLOCKS = true };
#define OVERLOOKING_LEAKS(call) call
#endif

void *REAL(malloc)(size_t size), *REAL(calloc)(size_t count, size_t size),
    *REAL(realloc)(void *old, size_t size), *REAL(memalign)(size_t alignment, size_t size),
    REAL(free)(void *block);
__typeof__(mmap) __real_mmap, __wrap_mmap;
__typeof__(munmap) __real_munmap, __wrap_munmap;

// Requests are numbered from 1.
static atomic_long requests, first_refused, last_refused, blocks, mapped_bytes;

UNSANITIZED static bool refuses(void) {
    long number = ++requests;
    if (number < first_refused || number > last_refused) return false;
    errno = ENOMEM;
    return true;
}

UNSANITIZED static void *counted(void *block) {
    blocks += block != NULL;
    return block;
}

INTERPOSED void *malloc(size_t size) { return refuses() ? NULL : counted(REAL(malloc)(size)); }
INTERPOSED void *calloc(size_t count, size_t size) {
    return refuses() ? NULL : counted(REAL(calloc)(count, size));
}
INTERPOSED void *realloc(void *old, size_t size) {
    return !old ? malloc(size) : refuses() ? NULL : REAL(realloc)(old, size);
}
INTERPOSED void *aligned_alloc(size_t alignment, size_t size) {
    return refuses() ? NULL : counted(REAL(memalign)(alignment, size));
}
INTERPOSED void free(void *block) {
    blocks -= block != NULL;
    REAL(free)(block);
}

void *__wrap_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) {
    void *pages = refuses() ? MAP_FAILED : __real_mmap(address, size, protection, flags, file, offset);
    if (pages != MAP_FAILED) mapped_bytes += (long)size;
    return pages;
}

int __wrap_munmap(void *address, size_t size) {
    mapped_bytes -= (long)size;
    return __real_munmap(address, size);
}

// jansson 2.14 drops characters if the buffer for a token cannot grow, so it only notices a lack that lasts.
static void *allocate_for_jansson(size_t size) {
    void *block = malloc(size);
    if (!block) last_refused = LONG_MAX;
    return block;
}

// The things to do.

typedef struct {
    uint64_t hash; // of the result
    char error[sizeof(pliant_error)];
} Outcome;

static void note_error(Outcome *outcome, const char *error) {
    if (error) snprintf(outcome->error, sizeof outcome->error, "%s", error);
}

static void compile_to(const char *stage, const char *path, Outcome *outcome) {
    pliant_compile_options options = PLIANT_COMPILE_OPTIONS_INIT;
    options.emit = stage;
    pliant_result *result = pliant_compile_file(path, &options);
    note_error(outcome, pliant_result_error(result));
    if (!*outcome->error) {
        outcome->hash = hash_bytes(pliant_result_data(result), pliant_result_size(result));
        pliant_result *saved = pliant_save(pliant_result_data(result), pliant_result_size(result), "saved");
        note_error(outcome, pliant_result_error(saved));
        pliant_result_free(saved);
    }
    pliant_result_free(result);
}

static void print_source(const char *path, Outcome *outcome) { compile_to("source", path, outcome); }
static void compile(const char *path, Outcome *outcome) { compile_to(NULL, path, outcome); }

static void take_outputs(pliant_context *context, int count, Outcome *outcome) {
    for (int k = 0; k < count; k++) {
        DLManagedTensorVersioned *output = pliant_context_take_output(context, k);
        if (!output) return note_error(outcome, "no memory to take an output");
        outcome->hash = hash_mix(outcome->hash, hash_bytes(output->dl_tensor.data, sizeof(float)));
        output->deleter(output);
    }
}

// The inputs are those of tests/formats/model.txt. Strides make the runtime copy them.
static void run_in(pliant_context *context, int output_count, Outcome *outcome) {
    enum { ROWS = 100000 };
    float number = 100;
    int64_t at = 1, repeat[] = {0, 0};
    DLDataType f32 = {kDLFloat, 32, 1};
    const DLTensor *inputs[] = {&(DLTensor){&number, {kDLCPU}, 2, f32, (int64_t[]){ROWS, 2}, repeat},
                                &(DLTensor){&at, {kDLCPU}, 0, {kDLInt, 64, 1}},
                                &(DLTensor){&number, {kDLCPU}, 2, f32, (int64_t[]){2, 3}, repeat}};
    pliant_context_set_threads(context, 3);
    if (pliant_run(context, inputs, COUNT_OF(inputs)) != PLIANT_OK) {
        note_error(outcome, pliant_context_get_error(context)->message);
        // The context must work again once there is memory.
        last_refused = 0;
        if (pliant_run(context, inputs, COUNT_OF(inputs)) != PLIANT_OK) note_error(outcome, "it is broken");
    }
    take_outputs(context, output_count, outcome);
}

static void load_and_run(const char *path, Outcome *outcome) {
    pliant_error error;
    pliant_model *model = pliant_model_load(path, &error);
    if (!model) return note_error(outcome, error.message);
    pliant_context *context = pliant_context_new(model);
    if (context)
        run_in(context, pliant_model_get_info(model)->output_count, outcome);
    else
        note_error(outcome, "no memory for a context");
    pliant_context_free(context);
    pliant_model_free(model);
}

// The trials.

typedef struct {
    void (*act)(const char *path, Outcome *outcome);
    const char *path;
} Subject;

static long open_descriptors(void) {
    DIR *listing = opendir("/proc/self/fd");
    long count = 0;
    while (readdir(listing)) count++;
    closedir(listing);
    return count;
}

static long resources_held(void) { return open_descriptors() + mapped_bytes + COUNTS_BLOCKS * blocks; }

static Outcome attempt(Subject subject, long first, long last) {
    Outcome outcome = {0};
    requests = 0;
    first_refused = first;
    last_refused = last;
    subject.act(subject.path, &outcome);
    last_refused = 0;
    return outcome;
}

static bool leaks(Subject subject, long first, long last, Outcome *outcome) {
    long held = resources_held();
    *outcome = attempt(subject, first, last);
    return resources_held() > held;
}

// Returns whether the subject failed.
static bool check_trial(Subject subject, uint64_t usual, long first, long last) {
    Outcome outcome;
    // The C library keeps some things from their first use on, so only what is lost twice is a leak.
    bool lost = leaks(subject, first, last, &outcome);
    if (lost) lost = leaks(subject, first, last, &outcome);
    if (!lost && (*outcome.error ? strstr(outcome.error, "memory") != NULL : outcome.hash == usual))
        return *outcome.error;
    fprintf(stderr, "refusing requests %ld to %ld: %s\n", first, last,
            lost             ? "something leaks"
            : *outcome.error ? outcome.error
                             : "the result differs");
    exit(EXIT_FAILURE);
}

int main(int count, char **arguments) {
    if (count != 4) return EXIT_FAILURE;
    Subject subject = {!strcmp(arguments[1], "source")    ? print_source
                       : !strcmp(arguments[1], "compile") ? compile
                                                          : load_and_run,
                       arguments[2]};
    json_set_alloc_funcs(allocate_for_jansson, free);
    // This fills the cache, starts the workers, and makes the dynamic linker's tables, which seem to leak.
    OVERLOOKING_LEAKS(attempt(subject, 0, 0));
    Outcome usual = attempt(subject, 0, 0);
    long total = requests, stride = total / strtol(arguments[3], NULL, 10) + 1, failures = 0;
    for (long first = 1; first <= total && !*usual.error; first += stride)
        failures += check_trial(subject, usual.hash, first, first) +
                    check_trial(subject, usual.hash, first, 2 * total);
    printf("%ld requests, %ld failures %s\n", total, failures, usual.error);
    return failures ? EXIT_SUCCESS : EXIT_FAILURE;
}
