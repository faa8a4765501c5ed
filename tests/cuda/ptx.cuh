// Takes the place of src/kernels/ptx.cuh. It follows the PTX manual's description of each instruction.
#pragma once

#include "scalar.h"

INLINE void await_earlier_kernels() {}

INLINE void prefetch(const char *start, u32 bytes) {
    if (((Word)start | bytes) % 16) __builtin_trap();
    (void)*(const volatile char *)start, (void)*(const volatile char *)(start + bytes - 1);
}

INLINE u32 round_to_pair(f32 low, f32 high) { return narrow_bf16(low) | (u32)narrow_bf16(high) << 16; }

namespace stand_in {

struct Fragments {
    bf16 rows[2][4], column[4];
    f32 *sums;
};

// The first lane to go on does the work of all, while their fragments are still on their stacks.
__attribute__((noinline, optimize("O3"), no_sanitize("alignment", "bounds"))) inline void
multiply(Fragments *own) {
    typedef f32 Columns __attribute__((vector_size(32)));
    const Exchange *offered = exchange(~0U, own);
    if (~offered->lanes) __builtin_trap();
    if (!own->sums) return;
    Fragments *const *lanes = (Fragments *const *)offered->values;
    Columns right[16], products[16] = {};
    for (int lane = 0; lane < 32; lane++)
        for (int k = 0; k < 4; k++) right[lane % 4 * 4 + k][lane / 4] = widen_bf16(lanes[lane]->column[k]);
    for (int row = 0; row < 16; row++)
        for (int k = 0; k < 16; k++)
            products[row] += widen_bf16(lanes[row % 8 * 4 + k / 4]->rows[row / 8][k % 4]) * right[k];
    for (int lane = 0; lane < 32; lane++) {
        for (int k = 0; k < 4; k++)
            lanes[lane]->sums[k] += products[lane / 4 + k / 2 * 8][lane % 4 * 2 + k % 2];
        lanes[lane]->sums = nullptr;
    }
}

} // namespace stand_in

INLINE void multiply_fragments(uint2 upper, uint2 lower, uint2 column, f32 (&sums)[4]) {
    stand_in::Fragments own = {.sums = sums};
    const uint2 words[] = {upper, lower, column};
    memcpy(&own, words, sizeof words);
    stand_in::multiply(&own);
}
