// The types that quantised models store: floats of 8 and 4 bits, and integers of 4 and 2. An element takes a
// byte and lies in its low bits. These are cast to and from f64 and i64, and to any other type through those.
#pragma once

// A sign bit, then an exponent with a bias, then a fraction.
typedef struct {
    int exponent_bits, fraction_bits, bias;
} SmallFloat;

INLINE u32 small_sign(SmallFloat format) { return 1U << (format.exponent_bits + format.fraction_bits); }
// The step between subnormal numbers.
INLINE f32 small_unit(SmallFloat format) {
    return from_bits_f32((u32)(128 - format.bias - format.fraction_bits) << 23);
}

// What a code means if it is finite.
INLINE f32 small_value(SmallFloat format, u32 code) {
    u32 magnitude = code & (small_sign(format) - 1);
    f32 value =
        magnitude >> format.fraction_bits
            ? from_bits_f32((magnitude << (23 - format.fraction_bits)) + ((u32)(127 - format.bias) << 23))
            : (f32)magnitude * small_unit(format);
    return code & small_sign(format) ? -value : value;
}

// The nearest code, with ties to even. Past the code `limit`, and for NaN, it is that one.
INLINE u32 small_code(SmallFloat format, f64 x, u32 limit) {
    int shift = 52 - format.fraction_bits;
    f64 units = abs_f64(x) / small_unit(format);
    u64 bits = to_bits_f64(abs_f64(x)) - ((u64)(1023 - format.bias) << 52);
    u64 code = units < 1 << format.fraction_bits
                   ? (u64)round_f64(units)
                   : (bits + ((u64)1 << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
    return (u32)min_u64(code, limit) | (to_bits_f64(x) >> 63 ? small_sign(format) : 0);
}

// These formats have no infinity and no -0, whose code is their one NaN.
INLINE u32 unsigned_zero_code(SmallFloat format, f64 x) {
    u32 magnitude = small_code(format, abs_f64(x), 0x80);
    return magnitude && x < 0 ? magnitude | 0x80 : magnitude;
}

// Only an exponent. Ties round up, and what is not positive or is too large becomes NaN.
INLINE u32 exponent_code(f64 x) {
    i64 exponent = (i64)((to_bits_f64(x) + ((u64)1 << 51)) >> 52) - (1023 - 127);
    return x > 0 ? (u32)max_i64(0, min_i64(exponent, 0xff)) : 0xff;
}

#define SMALL_NAN from_bits_f32(0x7fc00000)
#define DEFINE_SMALL_FLOAT(T, exponent_bits, fraction_bits, bias, value, code)                               \
    typedef u8 T;                                                                                            \
    INLINE f64 cast_f64_##T(T x) {                                                                           \
        const SmallFloat format = {exponent_bits, fraction_bits, bias};                                      \
        return (void)format, (value);                                                                        \
    }                                                                                                        \
    INLINE T cast_##T##_f64(f64 x) {                                                                         \
        const SmallFloat format = {exponent_bits, fraction_bits, bias};                                      \
        return (void)format, (T)(code);                                                                      \
    }                                                                                                        \
    INLINE i64 cast_i64_##T(T x) { return cast_i64_f64(cast_f64_##T(x)); }                                   \
    INLINE T cast_##T##_i64(i64 x) { return cast_##T##_f64((f64)x); }                                        \
    INLINE T cast_##T##_u64(u64 x) { return cast_##T##_f64((f64)x); }

DEFINE_SMALL_FLOAT(f8e4m3fn, 4, 3, 7, (x & 0x7f) == 0x7f ? SMALL_NAN : small_value(format, x),
                   small_code(format, x, 0x7f))
DEFINE_SMALL_FLOAT(f8e4m3fnuz, 4, 3, 8, x == 0x80 ? SMALL_NAN : small_value(format, x),
                   unsigned_zero_code(format, x))
DEFINE_SMALL_FLOAT(f8e5m2, 5, 2, 15, widen_f16((f16)(x << 8)), x != x ? 0x7e : small_code(format, x, 0x7c))
DEFINE_SMALL_FLOAT(f8e5m2fnuz, 5, 2, 16, x == 0x80 ? SMALL_NAN : small_value(format, x),
                   unsigned_zero_code(format, x))
DEFINE_SMALL_FLOAT(f8e8m0fnu, 8, 0, 127, x == 0xff ? SMALL_NAN : from_bits_f32(x ? (u32)x << 23 : 1U << 22),
                   exponent_code(x))
// It has neither infinity nor NaN, so it saturates, and NaN becomes -0.
DEFINE_SMALL_FLOAT(f4e2m1fn, 2, 1, 1, small_value(format, x), x != x ? 8 : small_code(format, x, 7))

// Integers wrap. Floats truncate, and become 0 if they are out of range, as in ml_dtypes.
// `sign` is the sign bit, or 0.
#define DEFINE_SMALL_INTEGER(T, mask, sign)                                                                  \
    typedef u8 T;                                                                                            \
    INLINE i64 cast_i64_##T(T x) { return ((x & (mask)) ^ (sign)) - (sign); }                                \
    INLINE f64 cast_f64_##T(T x) { return (f64)cast_i64_##T(x); }                                            \
    INLINE T cast_##T##_u64(u64 x) { return (T)(x & (mask)); }                                               \
    INLINE T cast_##T##_i64(i64 x) { return cast_##T##_u64((u64)x); }                                        \
    INLINE T cast_##T##_f64(f64 x) {                                                                         \
        return x > -1 - (sign) && x < (mask) + 1 - (sign) ? cast_##T##_i64((i64)x) : 0;                      \
    }

DEFINE_SMALL_INTEGER(i4, 15, 8)
DEFINE_SMALL_INTEGER(u4, 15, 0)
DEFINE_SMALL_INTEGER(i2, 3, 2)
DEFINE_SMALL_INTEGER(u2, 3, 0)
