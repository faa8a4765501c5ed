// What the tests of src/kernels share: seeded random numbers, exact comparison, and fenced buffers.
#pragma once

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "kernels/scalar.h"

#define LENGTH_OF(array) ((int)(sizeof(array) / sizeof *(array)))

static inline u64 random_bits(u64 *seed) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return *seed ^ *seed >> 32;
}
static inline i64 random_below(u64 *seed, i64 limit) { return (i64)(random_bits(seed) % (u64)limit); }
// From -1 to 1.
static inline f32 random_real(u64 *seed) { return (f32)(i32)random_bits(seed) * 0x1p-31F; }

// Tells -0 from +0, but not one NaN from another.
static inline u64 identity_of(f64 x) { return to_bits_f64(isnan(x) ? NAN : x); }
static inline boolean is_same(f64 x, f64 y) { return identity_of(x) == identity_of(y); }
#define assert_same(got, expected) assert_int_equal(identity_of(got), identity_of(expected))

// A buffer that ends where an inaccessible page begins. Sanitizers do not see masked accesses, but this does.
typedef struct {
    void *data;
    char *mapping;
    size_t mapped;
} Fenced;

static inline Fenced fenced_new(i64 count, size_t item_size) {
    size_t page = (size_t)getpagesize(), bytes = (size_t)count * item_size;
    size_t usable = (bytes + page - 1) / page * page, mapped = usable + 2 * page;
    char *mapping = mmap(NULL, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(mapping, MAP_FAILED);
    assert_int_equal(mprotect(mapping + page, usable, PROT_READ | PROT_WRITE), 0);
    return (Fenced){mapping + page + usable - bytes, mapping, mapped};
}
static inline void fenced_free(Fenced buffer) { munmap(buffer.mapping, buffer.mapped); }

static inline Fenced fenced_random(i64 count, u64 *seed) {
    Fenced buffer = fenced_new(count, sizeof(f32));
    for (i64 at = 0; at < count; at++) ((f32 *)buffer.data)[at] = random_real(seed);
    return buffer;
}
