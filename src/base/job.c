#include "base/job.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { BLOCK_BYTES = 256 << 10, ALIGNMENT = 16 };

typedef struct Landing {
    jmp_buf registers;
} Landing;

// Also heads every block of memory, so that one list frees everything.
typedef struct Cleanup {
    _Alignas(ALIGNMENT) struct Cleanup *next;
    void (*release)(void *);
    void *resource;
} Cleanup;

void job_start(Job *job) { *job = (Job){.job = job}; }

void job_end(Job *job) {
    // Resources go first, since they may live in the blocks.
    for (Cleanup *cleanup = job->cleanups; cleanup; cleanup = cleanup->next)
        if (cleanup->release) cleanup->release(cleanup->resource);
    for (Cleanup *cleanup = job->cleanups, *next; cleanup; cleanup = next) {
        next = cleanup->next;
        free(cleanup);
    }
    job_start(job);
}

bool job_attempt(Job *job, JobWork *work, void *argument) {
    Landing landing, *outer = job->landing;
    const char *where = job->where;
    job->landing = &landing;
    if (setjmp(landing.registers)) {
        job->landing = outer;
        job->where = where;
        return false;
    }
    work(job, argument);
    job->landing = outer;
    return true;
}

static _Noreturn void unwind(Job *job, const char *message) {
    job->failure = message;
    longjmp(job->landing->registers, 1);
}

void job_fail(Job *job, const char *format, ...) {
    Text message = text_new(job);
    if (job->where) text_printf(&message, "%s: ", job->where);
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    unwind(job, text_string(&message));
}

void job_fail_again(Job *job) { unwind(job, job->failure); }

static Cleanup *add_cleanup(Job *job, size_t payload_bytes) {
    Cleanup *cleanup = calloc(1, sizeof *cleanup + payload_bytes);
    if (!cleanup) return NULL;
    cleanup->next = job->cleanups;
    return job->cleanups = cleanup;
}

static char *add_block(Job *job, size_t bytes) {
    Cleanup *block = add_cleanup(job, bytes);
    if (!block) unwind(job, "out of memory");
    return (char *)(block + 1);
}

void *job_alloc(Job *job, size_t count, size_t item_size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, item_size, &bytes) || bytes > PTRDIFF_MAX / 2)
        unwind(job, "out of memory");
#ifdef PLIANT_SANITIZE
    return add_block(job, bytes); // a block each, so that the sanitizer sees overruns
#else
    bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (bytes > BLOCK_BYTES / 4) return add_block(job, bytes);
    if (bytes >= (size_t)(job->free_end - job->free_begin)) {
        job->free_begin = add_block(job, BLOCK_BYTES);
        job->free_end = job->free_begin + BLOCK_BYTES;
    }
    job->free_begin += bytes;
    return job->free_begin - bytes;
#endif
}

void *job_copy(Job *job, const void *items, size_t count, size_t item_size) {
    void *copy = job_alloc(job, count, item_size);
    return count ? memcpy(copy, items, count * item_size) : copy;
}

void job_defer(Job *job, void (*release)(void *), void *resource) {
    Cleanup *cleanup = add_cleanup(job, 0);
    if (!cleanup) {
        release(resource);
        unwind(job, "out of memory");
    }
    cleanup->release = release;
    cleanup->resource = resource;
}
