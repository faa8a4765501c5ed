// Products of f32 on tensor cores that only multiply bf16.
//
// An f32 is exactly the sum of three bf16, each at most 2^-8 of the one before. Of the nine products of two
// such sums, the three that are left out come to less than the rounding of one f32 product.
#pragma once

#include "ptx.cuh"

// What one lane holds of a row or a column: four elements of the depth.
template <class T> struct Four;

template <> struct alignas(16) Four<f32> {
    f32 at[4];
    static INLINE Four of(const f32 (&x)[4]) { return {{x[0], x[1], x[2], x[3]}}; }
    INLINE f32 operator[](int k) const { return at[k]; }
};

template <> struct Four<bf16> {
    uint2 pairs;
    static INLINE Four of(const bf16 (&x)[4]) { return {{x[0] | (u32)x[1] << 16, x[2] | (u32)x[3] << 16}}; }
    INLINE f32 operator[](int k) const { return widen_bf16((k < 2 ? pairs.x : pairs.y) >> k % 2 * 16); }
};

template <int COUNT> struct Parts { uint2 at[COUNT]; };

// An infinity has no parts, so a sum that is not finite must be worked out again in plain f32.
INLINE bool is_finite(f32 sum) { return sum - sum == 0; }

INLINE Parts<1> split(Four<bf16> x) { return {{x.pairs}}; }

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
