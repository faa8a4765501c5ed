// exponentiate_rows works on several rows at once, to hide the latency of each row's maximum and sum.
#include "kernels.h"
#include "vector.h"

enum { ROWS_AT_ONCE = 4 };

// exp(x) for x <= 0, in fewer steps than exp_vf32. Its error, (3 + |x|) * 2**-23 of the result, grows
// no faster than what rounding x itself costs. Below -80 it gives 0: such weights count for nothing beside
// the greatest, which is 1, and subnormal ones would slow the product that follows.
INLINE vf32 exp_of_negative(vf32 x) {
    const f32 exp2_terms[] = {1, 0.693147F, 0.24022247F, 0.055507112F, 0.009671294F, 0.0013269406F};
    // Adding this rounds to an integer, and leaves it in the low bits as a biased exponent.
    const vf32 rounder = splat_vf32(0x1.8p23F + 127), log2_e = splat_vf32(1.442695F);
    vf32 rounded = fma_vf32(x, log2_e, rounder);
    vf32 fraction = fma_vf32(x, log2_e, rounder - rounded);
    vf32 power = from_bits_vf32(to_bits_vf32(rounded) << 23);
    vf32 result = power * polynomial_vf32(fraction, exp2_terms, sizeof exp2_terms / sizeof(f32));
    return select_vf32(lt_vf32(x, splat_vf32(-80)), splat_vf32(0), result);
}

// The greatest score may miss a NaN, which reaches the sum regardless.
DEFINE_FOLD(at_least_vf32)

#define EACH_ROW(row) EACH_BELOW(row, rows, ROWS_AT_ONCE)

// `rows` is a constant, and `length` is at least 1.
INLINE void exponentiate_together(int rows, f32 *scores, i64 stride, i64 length, f32 *scales) {
    const i64 last = (length - 1) / LANES * LANES;
    vf32 greatest[ROWS_AT_ONCE], sums[ROWS_AT_ONCE];
    // Padding the last vector with -infinity makes it like any other.
    EACH_ROW(row) {
        f32 *tail = scores + row * stride + last;
        greatest[row] =
            select_vf32(lanes_below(length - last), load_vf32(tail), splat_vf32(-__builtin_inff()));
        store_vf32(tail, greatest[row]);
    }
    for (i64 at = 0; at < last; at += LANES) {
        EACH_ROW(row) { greatest[row] = at_least_vf32(greatest[row], load_vf32(scores + row * stride + at)); }
    }
    EACH_ROW(row) {
        greatest[row] = splat_vf32(fold_at_least_vf32(greatest[row]));
        sums[row] = splat_vf32(0);
    }
    for (i64 at = 0; at <= last; at += LANES) {
        EACH_ROW(row) {
            vf32 weights = exp_of_negative(load_vf32(scores + row * stride + at) - greatest[row]);
            store_vf32(scores + row * stride + at, weights);
            sums[row] += weights;
        }
    }
    EACH_ROW(row) { scales[row] = 1 / fold_add_vf32(sums[row]); }
}

void exponentiate_rows(f32 *scores, i64 stride, i64 rows, i64 length, boolean drops_nan, f32 *scales) {
    if (length == 0) {
        for (i64 row = 0; row < rows; row++) scales[row] = 0;
        return;
    }
    i64 done = 0;
    for (; done + ROWS_AT_ONCE <= rows; done += ROWS_AT_ONCE)
        exponentiate_together(ROWS_AT_ONCE, scores + done * stride, stride, length, scales + done);
    for (; done + 2 <= rows; done += 2)
        exponentiate_together(2, scores + done * stride, stride, length, scales + done);
    if (done < rows) exponentiate_together(1, scores + done * stride, stride, length, scales + done);

    if (!drops_nan) return;
    for (i64 row = 0; row < rows; row++) {
        if (!__builtin_isnan(scales[row])) continue;
        scales[row] = 0;
        for (i64 at = 0; at < length; at += LANES) store_vf32(scores + row * stride + at, splat_vf32(0));
    }
}
