// What the tests of the compiler's parts share: cmocka, outcomes of jobs, and seeded dice.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/containers.h"
#include "base/text.h"

// cmocka has a `fail` too.
#pragma push_macro("fail")
#undef fail
#include <cmocka.h>
#pragma pop_macro("fail")

// Runs `work` in a job of its own, and asserts what it leaves in *result. An expectation that starts with !
// is part of the message that it must fail with.
static inline void expect_outcome(JobWork *work, void *argument, const char *const *result,
                                  const char *subject, const char *expected) {
    Job job;
    job_start(&job);
    bool succeeded = job_attempt(&job, work, argument);
    const char *outcome = succeeded ? *result : job.failure;
    size_t mark = strspn(expected, "!");
    bool right = succeeded ? !strcmp(outcome, expected) : mark && strstr(outcome, expected + mark);
    if (!right) print_error("%.2000s\ngave\n%.2000s\ninstead of\n%s\n", subject, outcome, expected);
    job_end(&job);
    assert_true(right);
}

static inline const char *repeated(Job *job, const char *piece, int count) {
    Text text = text_new(job);
    for (int k = 0; k < count; k++) text_append(&text, piece, strlen(piece));
    return text_string(&text);
}

// A number from 0 to sides - 1.
static inline int roll(uint64_t *seed, int sides) {
    *seed = hash_mix(*seed, 1);
    return (int)((*seed >> 8) % (uint64_t)sides);
}
