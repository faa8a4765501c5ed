// Products of f32 on tensor cores that only multiply bf16.
//
// An f32 is exactly the sum of three bf16, each at most 2^-8 of the one before. Of the nine products of two
// such sums, the three that are left out come to less than the rounding of one f32 product.
#pragma once

#include "ptx.cuh"

// What one lane holds of a row or a column: four elements that are neighbours along the depth.
template <class T> struct alignas(4 * sizeof(T)) Four { T at[4]; };

template <int COUNT> struct Parts { uint2 at[COUNT]; };

INLINE Parts<1> split(Four<bf16> x) {
    Parts<1> parts;
    memcpy(&parts, &x, sizeof x);
    return parts;
}

// Returns the leading parts of two numbers, and leaves them the rest.
INLINE u32 take_leading(f32 &low, f32 &high) {
    const u32 pair = round_to_pair(low, high);
    low -= from_bits_f32(pair << 16);
    high -= from_bits_f32(pair & 0xffff0000);
    return pair;
}

INLINE Parts<3> split(Four<f32> x) {
    Parts<3> parts;
    UNROLLED for (int k = 0; k < 3; k++)
        parts.at[k] = {take_leading(x.at[0], x.at[1]), take_leading(x.at[2], x.at[3])};
    return parts;
}

// Adds 16 rows times COUNT groups of 8 columns to the sums.
template <int COUNT, int LEFT, int RIGHT>
INLINE void multiply_parts(const Parts<LEFT> &upper, const Parts<LEFT> &lower,
                           const Parts<RIGHT> (&columns)[COUNT], f32 (&sums)[COUNT][4]) {
    // Tensor cores truncate as they add, which would bias a long sum. So they only add up this step, smallest
    // terms first.
    constexpr bool IS_EXACT = LEFT * RIGHT > 1;
    f32 step[COUNT][4] = {};
    UNROLLED for (int order = 2; order >= 0; order--) {
        UNROLLED for (int left = 0; left < LEFT; left++) {
            if (order < left || order - left >= RIGHT) continue;
            UNROLLED for (int n = 0; n < COUNT; n++) multiply_fragments(
                upper.at[left], lower.at[left], columns[n].at[order - left], IS_EXACT ? step[n] : sums[n]);
        }
    }
    UNROLLED for (int n = 0; IS_EXACT && n < 4 * COUNT; n++) sums[n / 4][n % 4] += step[n / 4][n % 4];
}
