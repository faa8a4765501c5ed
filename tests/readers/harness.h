// What libFuzzer calls and offers, and the choices that mutators make.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/containers.h"
#include "base/file.h"
#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

typedef struct {
    Job *job;
    unsigned seed;
    Bytes input;
    Text output;
} Mutation;

static inline int below(Mutation *m, int count) { return rand_r(&m->seed) % count; }
#define any_of(m, list) ((list).items[below(m, (list).count)])

// Mostly small, as axes and sizes are, and otherwise next to a power of two at which something may overflow.
static inline int64_t any_number(Mutation *m) {
    static const int POWERS[] = {4, 5, 8, 16, 24, 31, 32, 46, 62, 63};
    if (below(m, 3)) return below(m, 12) - 3;
    uint64_t number = ((uint64_t)1 << POWERS[below(m, COUNT_OF(POWERS))]) + (uint64_t)(below(m, 3) - 1);
    return (int64_t)(below(m, 4) ? number : -number);
}

// Changed bytes would rarely get past a format's framing, so most changes are left to `mutate`, which knows
// it. That takes a Mutation, and may fail if the input is too damaged for it.
static inline size_t mutate_with(JobWork *mutate, uint8_t *data, size_t size, size_t capacity,
                                 unsigned seed) {
    Job job;
    job_start(&job);
    Mutation m = {&job, seed, {data, size}, text_new(&job)};
    if (below(&m, 8) && job_attempt(&job, mutate, &m) && m.output.length <= capacity) {
        size = m.output.length;
        memcpy(data, text_string(&m.output), size);
    } else {
        size = LLVMFuzzerMutate(data, size, capacity);
    }
    job_end(&job);
    return size;
}
