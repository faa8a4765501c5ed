// The steps of the tiles in tiles.h. A step takes one row of the panel, and as much of the left side as goes
// with it. A pair of bf16 or a quad of bytes is one 32-bit word, just as an f32 is.
#pragma once

#include "vector.h"

typedef enum {
    FLOATS,
    CROSSED,      // floats, CROSSED_STEP rows at a time
    BF16_WEIGHTS, // these two are widened as they are loaded
    F16_WEIGHTS,
    PAIRS,
    QUADS,
    CODES,       // a word of the panel has a code for each of several floats on the left
    PLAIN_PAIRS, // these two need no dot instruction, and take each word in two phases
    PLAIN_QUADS,
} Step;

INLINE boolean takes_pairs(Step step) { return step == PAIRS || step == PLAIN_PAIRS; }
INLINE boolean takes_quads(Step step) { return step == QUADS || step == PLAIN_QUADS; }
INLINE i64 element_bytes(Step step) { return takes_pairs(step) ? 2 : takes_quads(step) ? 1 : 4; }
INLINE i64 weight_bytes(Step step) { return step == BF16_WEIGHTS || step == F16_WEIGHTS ? 2 : 4; }

typedef u32 word_in_memory __attribute__((aligned(1), may_alias));
typedef i16 vi16_pairs __attribute__((vector_size(sizeof(vu32))));

// The first `bytes` of a word, from 1 to 4, with zeros for the rest.
INLINE u32 load_word(const char *from, i64 bytes) {
    if (bytes == 4) return *(const word_in_memory *)from;
    u32 first = (u8)from[0], middle = (u8)from[bytes / 2], last = (u8)from[bytes - 1];
    return first | middle << bytes / 2 * 8 | last << (bytes - 1) * 8;
}

// vdpbf16ps adds the product of the upper halves first.
INLINE vu32 half_of_pair(vu32 words, i64 phase) { return phase ? words << 16 : words & 0xffff0000; }

INLINE vu32 weights_in_phase(Step step, const char *from, i64 phase) {
    if (step == BF16_WEIGHTS) return (vu32)load_bf16_vf32((const bf16 *)from);
    if (step == F16_WEIGHTS) return (vu32)load_finite_f16_vf32((const f16 *)from);
    vu32 words = (vu32)load_vf32((const f32 *)from);
    if (step == PLAIN_QUADS) return (vu32)((vi16_pairs)(phase ? words : words << 8) >> 8);
    return step == PLAIN_PAIRS ? half_of_pair(words, phase) : words;
}

INLINE vu32 factor_in_phase(Step step, const char *from, i64 bytes, i64 phase) {
    if (element_bytes(step) == 4) return (vu32)splat_vf32(((const f32 *)from)[phase]);
    vu32 words = load_word(from, bytes) + (vu32){0};
    if (step == PLAIN_QUADS) return phase ? (vu32)((vi16_pairs)words >> 8) & 0x00ff00ff : words & 0x00ff00ff;
    return step == PLAIN_PAIRS ? half_of_pair(words, phase) : words;
}

// In each lane, the two products of its signed halves, added.
INLINE vu32 dot_of_halves(vu32 x, vu32 y) {
#if LANES > 4
    return (vu32)INSTRUCTION("vpmaddwd %2, %1, %0", x, y);
#elif defined(__SSE2__)
    return (vu32)__builtin_ia32_pmaddwd128((vi16_pairs)x, (vi16_pairs)y);
#elif defined(__aarch64__)
    vu32 low, high;
    __asm__("smull %0.4s, %2.4h, %3.4h; smull2 %1.4s, %2.8h, %3.8h; addp %0.4s, %0.4s, %1.4s"
            : "=&w"(low), "=w"(high)
            : "w"(x), "w"(y));
    return low;
#else
    return (vu32)(((vi32)x >> 16) * ((vi32)y >> 16) + ((vi32)(x << 16) >> 16) * ((vi32)(y << 16) >> 16));
#endif
}

// Sums of quads are the bits of integers.
INLINE vf32 accumulate(Step step, vu32 factor, vu32 weights, vf32 sums) {
#if LANES == 16
    if (step == PAIRS) __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(factor), "v"(weights));
    if (step == QUADS) __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(factor), "v"(weights));
    // Left to arrange a crossed step itself, the compiler moves sums from register to register.
    if (step == CROSSED) __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sums) : "v"(factor), "v"(weights));
    if (step == PAIRS || step == QUADS || step == CROSSED) return sums;
#endif
    if (step == PLAIN_QUADS) return (vf32)((vu32)sums + dot_of_halves(factor, weights));
    return fma_vf32((vf32)factor, (vf32)weights, sums);
}

// The tile takes every register, so this is one statement, which leaves the compiler nothing to hoist.
#define CROSSING(op)                                                                                         \
    __asm__ volatile(op " %6, %3, %1\n\t" op " %4, %5, %2\n\tvfmadd231ps %2, %1, %0"                         \
                     : "+v"(sums), "=&v"(first), "=&v"(second)                                               \
                     : "v"(x0), "v"(x1), "v"(w0), "v"(w1))

INLINE vf32 accumulate_crossed(boolean turned, vf32 x0, vf32 x1, vf32 w0, vf32 w1, vf32 sums) {
#if LANES == 16
    vf32 first, second;
    if (turned)
        CROSSING("vsubps");
    else
        CROSSING("vaddps");
    return sums;
#else
    return turned ? fma_vf32(x0 - w1, w0 - x1, sums) : fma_vf32(x0 + w1, w0 + x1, sums);
#endif
}

#if LANES == 16
#include <cpuid.h>

// Not every x86-64-v4 CPU has the dot instructions. Asking is slow in a virtual machine, so it is done once.
INLINE boolean has_dot_instruction(Step step) {
    static u32 known; // bit `step` for each that it has, and bit 0 once asked
    u32 steps = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (!steps) {
        u32 last_subleaf, features, more_features = 0, unused[3];
        __cpuid_count(7, 0, last_subleaf, unused[0], features, unused[2]);
        if (last_subleaf >= 1) __cpuid_count(7, 1, more_features, unused[0], unused[1], unused[2]);
        steps = 1 | (features & bit_AVX512VNNI ? 1 << QUADS : 0) |
                (more_features & bit_AVX512BF16 ? 1 << PAIRS : 0);
        __atomic_store_n(&known, steps, __ATOMIC_RELAXED);
    }
    return steps >> step & 1;
}
#endif
