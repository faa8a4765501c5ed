// exp, log, sin, cos, tanh, erf, sigmoid and both GELUs for f32. scalar.h and vector.h each include this
// file, with Real, RealBits and REAL(name) defined, so a lane of a vector has the very bits of the scalar.
//
// The polynomials are minimax fits, with the constant term first. NaN, infinities, signed zeros and
// subnormals are handled in full. These errors bound the results with and without FMA, as test_math_vectors.c
// checks:
//
//     exp  1.5 ulp      tanh  4 ulp        sigmoid  2.5 ulp      gelu       1 ulp + 2.2e-7 * |x|
//     log  1 ulp        erf   2.5 ulp                            gelu_tanh  1 ulp + 3e-7 * |x|
//     sin  3 ulp        cos   3 ulp

#define splat REAL(splat)
#define multiply_add REAL(fma)
#define to_bits REAL(to_bits)
#define from_bits REAL(from_bits)
#define where_less(x, bound, yes, no) REAL(select)(REAL(lt)(x, splat(bound)), yes, no)
#define horner(x, terms) REAL(polynomial)(x, terms, sizeof(terms) / sizeof(f32))
#define SIGN_BIT 0x80000000U
// Adding 1.5 * 2**23 rounds a small number to an integer, and leaves it in the low bits.
#define ROUNDER 12582912.0F

// Of at most 16 terms.
INLINE Real REAL(polynomial)(Real x, const f32 *terms, int count) {
    Real sum = splat(terms[count - 1]);
    EACH_BELOW(k, count - 1, 16) { sum = multiply_add(sum, x, splat(terms[count - 2 - k])); }
    return sum;
}

INLINE Real REAL(with_sign_of)(Real magnitude, Real x) {
    return from_bits(to_bits(magnitude) | (to_bits(x) & SIGN_BIT));
}

// 2**n, for a whole n from -126 to 127.
INLINE Real REAL(power_of_two)(Real n) { return from_bits(to_bits(n + (ROUNDER + 127)) << 23); }

#ifndef REAL_HAS_SCALE
// x * 2**n rounded once, for an x near 1 and a whole n from -200 to 200. The first product is exact.
INLINE Real REAL(scale)(Real x, Real n) {
    Real half = multiply_add(n, splat(0.5F), splat(ROUNDER)) - ROUNDER;
    return x * REAL(power_of_two)(half) * REAL(power_of_two)(n - half);
}
#endif

// exp(x) = 2**doublings * (1 + rest * slope), where |rest| <= log(2) / 2.
typedef struct {
    Real doublings, rest, slope;
} REAL(exponential);

INLINE REAL(exponential) REAL(split_exp)(Real x) {
    const f32 terms[] = {1, 0.49999994F, 0.16666521F, 0.041668262F, 0.008368673F, 0.0013820995F};
    REAL(exponential) e;
    e.doublings = multiply_add(x, splat(1.442695F), splat(ROUNDER)) - ROUNDER;
    // log(2) in two parts. The first is short, so its product is exact even when it is not fused.
    e.rest = multiply_add(e.doublings, splat(-0.693359375F), x);
    e.rest = multiply_add(e.doublings, splat(2.1219444e-4F), e.rest);
    e.slope = horner(e.rest, terms);
    return e;
}

// What would vanish is zeroed before it is scaled: masked scores are common, and underflow can be slow.
INLINE Real REAL(exp)(Real x) {
    REAL(exponential) e = REAL(split_exp)(REAL(at_least)(REAL(at_most)(x, splat(89)), splat(-104)));
    return REAL(scale)(where_less(x, -104, splat(0), multiply_add(e.rest, e.slope, splat(1))), e.doublings);
}

// x = 2**doublings * (1 + rest), with 1 + rest between sqrt(1/2) and sqrt(2).
INLINE Real REAL(log)(Real x) {
    const f32 terms[] = {-0.49999988F, 0.33333325F, -0.2500161F, 0.20002013F, -0.1660843F,
                         0.14180596F,  -0.132475F,  0.12914729F, -0.0762317F};
    const f32 infinity = from_bits_f32(0x7f800000), least_normal = from_bits_f32(0x800000);
    const u32 root_half = to_bits_f32(0.70710677F);
    Real normal = x * where_less(x, least_normal, splat(1 << 23), splat(1));
    RealBits bits = to_bits(normal) + (to_bits_f32(1) - root_half);
    Real doublings = from_bits((bits >> 23) + to_bits_f32(ROUNDER)) -
                     where_less(x, least_normal, splat(ROUNDER + 127 + 23), splat(ROUNDER + 127));
    Real rest = from_bits((bits & 0x7fffff) + root_half) - 1.0F;
    Real small = multiply_add(rest * rest, horner(rest, terms), doublings * -2.1219444e-4F) + rest;
    Real sum = multiply_add(doublings, splat(0.693359375F), small);
    Real outside = where_less(x, 0, splat(from_bits_f32(0x7fc00000)), splat(-infinity));
    return REAL(select)(REAL(le)(x, splat(0)), outside, where_less(x, infinity, sum, x));
}

// sin(x) or cos(x) is sin(rest) or its negative, where x = turns * pi + rest and |rest| <= pi / 2. For the
// cosine, `turns` is a whole number less a half.
INLINE Real REAL(wave)(Real x, boolean cosine) {
    // Taylor's series. All the parts of pi but the last are short, so their products are exact.
    const f32 terms[] = {
        1, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880, -1.0F / 39916800, 1.6059044e-10F};
    const f32 pi[] = {0x1.921p+1F, 0x1.f6ap-12F, 0x1.11p-25F, 0x1.68c234p-38F}, half = cosine ? 0.5F : 0;
    Real whole = multiply_add(x, splat(0.31830987F), splat(half)) + ROUNDER;
    Real turns = whole - ROUNDER - half, rest = x;
    EACH_BELOW(k, 4, 4) { rest = multiply_add(turns, splat(-pi[k]), rest); }
    Real near = from_bits(to_bits(rest * horner(rest * rest, terms)) ^ to_bits(whole) << 31);
    return REAL(unless_far)(near, x, cosine);
}

INLINE Real REAL(sin)(Real x) { return REAL(wave)(x, 0); }
INLINE Real REAL(cos)(Real x) { return REAL(wave)(x, 1); }

// growth / (growth + 2), where growth = exp(2|x|) - 1 is found without cancellation.
INLINE Real REAL(tanh)(Real x) {
    Real magnitude = REAL(at_most)(REAL(abs)(x), splat(10));
    REAL(exponential) e = REAL(split_exp)(magnitude + magnitude);
    Real power = REAL(power_of_two)(e.doublings);
    Real growth = multiply_add(power * e.rest, e.slope, power - 1.0F);
    return REAL(with_sign_of)(growth / (growth + 2.0F), x);
}

INLINE Real REAL(sigmoid)(Real x) {
    Real decay = REAL(exp)(-REAL(abs)(x));
    return where_less(x, 0, decay, splat(1)) / (decay + 1.0F);
}

// A Gaussian tail falls too steeply for a short polynomial, but its fourth root does not. So erf and the
// GELUs fit that root and square it twice, and need neither exp nor a division.
INLINE Real REAL(fourth_power)(Real x) { return (x * x) * (x * x); }

INLINE Real REAL(erf)(Real x) {
    // erf(a) / a - 1 in a * a, below 1; and the root of erfc(a) in a - 1, from 1 to 4.
    const f32 near[] = {0.12837917F,  -0.37612626F,   0.11283579F,  -0.026853347F,
                        0.005187162F, -0.0007997853F, 7.806903e-05F};
    const f32 far[] = {0.62976956F,    -0.41549042F,   0.0043958356F, 0.050438523F,
                       -0.0028379397F, -0.0065817544F, 0.0020204377F, -0.00019232326F};
    Real a = REAL(at_most)(REAL(abs)(x), splat(4));
    Real small = multiply_add(a, horner(a * a, near), a);
    Real large = 1.0F - REAL(fourth_power)(horner(a - 1.0F, far));
    return REAL(with_sign_of)(where_less(a, 1, small, large), x);
}

// x * weight(x) = max(x, 0) - |x| * weight(-|x|), since weight(x) + weight(-x) = 1. `terms` give the root of
// the weight from -reach to 0. Further out it is under 2e-8, and is dropped.
INLINE Real REAL(gated)(Real x, f32 reach, const f32 *terms, int count) {
    Real left = where_less(REAL(abs)(x), reach, from_bits(to_bits(x) | SIGN_BIT), splat(0));
    Real weight = REAL(fourth_power)(REAL(polynomial)(left, terms, count));
    return multiply_add(left, weight, REAL(at_least)(x, splat(0)));
}

INLINE Real REAL(gelu)(Real x) {
    const f32 terms[] = {0.8408964F,    0.16773395F,     -0.050198197F,   -0.004650853F, 0.0037942056F,
                         3.429947e-05F, -0.00030771332F, -5.8455546e-05F, -3.401834e-06F};
    return REAL(gated)(x, 5.5F, terms, sizeof terms / sizeof(f32));
}

INLINE Real REAL(gelu_tanh)(Real x) {
    const f32 terms[] = {0.84089637F,    0.1677305F,      -0.050240163F,  -0.0049907328F, 0.0033965607F,
                         -0.0005556917F, -0.00079789216F, -0.0002327132F, -3.09081e-05F,  -1.6083868e-06F};
    return REAL(gated)(x, 5.25F, terms, sizeof terms / sizeof(f32));
}

#undef splat
#undef multiply_add
#undef to_bits
#undef from_bits
#undef where_less
#undef horner
#undef SIGN_BIT
#undef ROUNDER
#undef Real
#undef RealBits
#undef REAL
#undef REAL_HAS_SCALE
