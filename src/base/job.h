// A job is one call into the compiler. It owns all memory, and a failure unwinds to its start.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

typedef struct Job {
    struct Job *job;     // itself: the macros below take anything that has a `job` member
    const char *where;   // prefixed to failures, such as "node 'fc1' (Gemm)"; may be NULL
    const char *failure; // the message of the last failure
    struct Landing *landing;
    struct Cleanup *cleanups;
    char *free_begin, *free_end;
    struct SpareTable *spare_tables; // see map_clear
} Job;

typedef void JobWork(Job *job, void *argument);

void job_start(Job *job);
// Frees the job's memory, its message included, and runs its cleanups, newest first.
void job_end(Job *job);
// Runs `work` and returns whether it ended without a failure. Attempts nest, and nothing is rolled back.
bool job_attempt(Job *job, JobWork *work, void *argument);
_Noreturn void job_fail(Job *job, const char *format, ...) PRINTF_LIKE(2);
// Passes on the failure that an attempt caught.
_Noreturn void job_fail_again(Job *job);

// Zeroed memory for `count` items, aligned to 16 bytes.
void *job_alloc(Job *job, size_t count, size_t item_size);
void *job_copy(Job *job, const void *items, size_t count, size_t item_size);
// Calls `release(resource)` when the job ends, or at once if that cannot be arranged.
void job_defer(Job *job, void (*release)(void *), void *resource);

#define fail(owner, ...) job_fail((owner)->job, __VA_ARGS__)
#define require(owner, condition, ...) ((condition) ? (void)0 : fail(owner, __VA_ARGS__))
#define allocate(owner, Type, count) ((Type *)job_alloc((owner)->job, (size_t)(count), sizeof(Type)))
// A copy that lasts as long as the job: keep(g, Shape, shape).
#define keep(owner, Type, ...) ((Type *)job_copy((owner)->job, (Type[]){__VA_ARGS__}, 1, sizeof(Type)))
