// What each function of single elements means, as <name>_<type>, and each cast, as cast_<to>_<from>. All are
// total. The interpreter, generated C and generated CUDA include this file, so it uses no system header.
#pragma once

#ifdef __CUDACC__
#define INLINE __device__ __forceinline__
#define PLAIN INLINE
#define UNROLLED _Pragma("unroll")
#define LIBM(name) name
typedef long long i64;
typedef unsigned long long u64;
#else
#define INLINE static inline __attribute__((always_inline, unused))
#define PLAIN static inline __attribute__((unused))
#define UNROLLED _Pragma("GCC unroll 16")
#define LIBM(name) __builtin_##name
typedef __INT64_TYPE__ i64;
typedef __UINT64_TYPE__ u64;
#endif

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef float f32;
typedef double f64;
typedef u16 f16;
typedef u16 bf16;
typedef u8 boolean; // 0 or 1, once it has passed through `truth`

// An unrolled loop up to `count`, which need only be a constant once inlined. clang unrolls before it
// inlines, so the loop itself runs to `most`, a constant of at most 16.
#define EACH_BELOW(index, count, most)                                                                       \
    UNROLLED for (i64 index = 0; (index) < (most); (index)++) if ((index) < (count))

INLINE boolean truth(u8 byte) { return byte != 0; }

// ---- Bools and integers

#define DEFINE_COMPARISONS(T)                                                                                \
    INLINE boolean eq_##T(T x, T y) { return x == y; }                                                       \
    INLINE boolean lt_##T(T x, T y) { return x < y; }                                                        \
    INLINE boolean le_##T(T x, T y) { return x <= y; }

#define DEFINE_BITS(T, all_ones)                                                                             \
    DEFINE_COMPARISONS(T)                                                                                    \
    INLINE T min_##T(T x, T y) { return x < y ? x : y; }                                                     \
    INLINE T max_##T(T x, T y) { return x < y ? y : x; }                                                     \
    INLINE T and_##T(T x, T y) { return (T)(x & y); }                                                        \
    INLINE T or_##T(T x, T y) { return (T)(x | y); }                                                         \
    INLINE T xor_##T(T x, T y) { return (T)(x ^ y); }                                                        \
    INLINE T not_##T(T x) { return (T)(x ^ (all_ones)); }

INLINE u64 wrapping_power(u64 base, u64 exponent) {
    u64 power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}

// Wrapping is done in `Wide`, an unsigned type that C does not promote.
#define DEFINE_INTEGER(T, Wide)                                                                              \
    DEFINE_BITS(T, (T)-1)                                                                                    \
    INLINE T add_##T(T x, T y) { return (T)((Wide)x + (Wide)y); }                                            \
    INLINE T sub_##T(T x, T y) { return (T)((Wide)x - (Wide)y); }                                            \
    INLINE T mul_##T(T x, T y) { return (T)((Wide)x * (Wide)y); }                                            \
    INLINE T neg_##T(T x) { return (T)(0 - (Wide)x); }                                                       \
    INLINE T shl_##T(T x, T y) { return (T)((Wide)y < 8 * sizeof x ? (Wide)x << y : 0); }

// order_<type> maps to integers that sort as the elements do.
#define DEFINE_UNSIGNED(T, Wide)                                                                             \
    DEFINE_INTEGER(T, Wide)                                                                                  \
    INLINE T abs_##T(T x) { return x; }                                                                      \
    INLINE T div_##T(T x, T y) { return (T)(y ? x / y : 0); }                                                \
    INLINE T rem_##T(T x, T y) { return (T)(y ? x % y : 0); }                                                \
    INLINE T mod_##T(T x, T y) { return rem_##T(x, y); }                                                     \
    INLINE T pow_##T(T x, T y) { return (T)wrapping_power(x, y); }                                           \
    INLINE T shr_##T(T x, T y) { return (T)(y < 8 * sizeof x ? x >> y : 0); }                                \
    INLINE u64 order_##T(T x) { return x; }

// A negative power is 1 / x**-y, truncated. Shifting right fills with the sign.
#define DEFINE_SIGNED(T, Wide)                                                                               \
    DEFINE_INTEGER(T, Wide)                                                                                  \
    INLINE T abs_##T(T x) { return (T)(x < 0 ? neg_##T(x) : x); }                                            \
    INLINE T div_##T(T x, T y) { return (T)(y == 0 ? 0 : y == -1 ? neg_##T(x) : x / y); }                    \
    INLINE T rem_##T(T x, T y) { return (T)(y == 0 || y == -1 ? 0 : x % y); }                                \
    INLINE T mod_##T(T x, T y) {                                                                             \
        T rest = rem_##T(x, y);                                                                              \
        return (T)(rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest);                                    \
    }                                                                                                        \
    INLINE T pow_##T(T x, T y) { return (T)(y < 0 && abs_##T(x) != 1 ? 0 : wrapping_power(x, y)); }          \
    INLINE T shr_##T(T x, T y) { return (T)((Wide)y < 8 * sizeof x ? x >> y : -(x < 0)); }                   \
    INLINE u64 order_##T(T x) { return (u64)x + ((u64)1 << (8 * sizeof x - 1)); }

DEFINE_BITS(boolean, 1)
INLINE u64 order_boolean(boolean x) { return truth(x); }
DEFINE_SIGNED(i8, u32)
DEFINE_SIGNED(i16, u32)
DEFINE_SIGNED(i32, u32)
DEFINE_SIGNED(i64, u64)
DEFINE_UNSIGNED(u8, u32)
DEFINE_UNSIGNED(u16, u32)
DEFINE_UNSIGNED(u32, u32)
DEFINE_UNSIGNED(u64, u64)

// ---- Indices and sizes
//
// A model's entry function calls these by the thousand and is not optimised, so inlining is not forced.

PLAIN i64 index_min(i64 x, i64 y) { return min_i64(x, y); }
PLAIN i64 index_max(i64 x, i64 y) { return max_i64(x, y); }
// Division rounds down, and x == index_div(x, y) * y + index_mod(x, y) even where y is 0. It has no branches,
// since NVRTC can take many minutes over a few of those in one long index. -a / b rounds down to ~((a - 1) /
// b).
PLAIN i64 index_div(i64 x, i64 y) {
    u64 dividend = x < 0 ? 0 - (u64)x : (u64)x, divisor = y < 0 ? 0 - (u64)y : (u64)y;
    u64 negative = ((x ^ y) < 0) & (x != 0);
    return (i64)(((dividend - negative) / (divisor + (y == 0)) ^ (0 - negative)) * (y != 0));
}
PLAIN i64 index_mod(i64 x, i64 y) { return (i64)((u64)x - (u64)index_div(x, y) * (u64)y); }
// The same, where x >= 0 and y > 0 are proved.
PLAIN i64 plain_div(i64 x, i64 y) { return (i64)((u64)x / (u64)y); }
PLAIN i64 plain_mod(i64 x, i64 y) { return (i64)((u64)x % (u64)y); }

// Limits a result to +-2**62. Where its estimate is below 1.5 * 2**62, it has not wrapped.
INLINE i64 size_saturated(i64 wrapped, f64 estimate) {
    const i64 limit = (i64)1 << 62;
    if (LIBM(fabs)(estimate) > 1.5 * (f64)limit) return estimate < 0 ? -limit : limit;
    return max_i64(-limit, min_i64(wrapped, limit));
}
// Each launch does dozens of these, unoptimised, so small operands take a short way.
#define ARE_SMALL_SIZES(x, y) ((((u64)(x) + (1 << 22)) | ((u64)(y) + (1 << 22))) < 1 << 23)
PLAIN i64 size_add(i64 x, i64 y) {
    return ARE_SMALL_SIZES(x, y) ? x + y : size_saturated(add_i64(x, y), (f64)x + (f64)y);
}
PLAIN i64 size_mul(i64 x, i64 y) {
    return ARE_SMALL_SIZES(x, y) ? x * y : size_saturated(mul_i64(x, y), (f64)x * (f64)y);
}

// ---- Floats

#if defined(__CUDACC__) || defined(__FMA__) || defined(__ARM_FEATURE_FMA)
#define HAS_FMA 1
#else
#define HAS_FMA 0 // libm's exact emulation would be far too slow
#endif

#define DEFINE_FROM_LIBM(T, name, libm_name)                                                                 \
    INLINE T name##_##T(T x) { return LIBM(libm_name)(x); }

// at_least and at_most keep a NaN in `x`, and keep `x` in a tie, so each is one instruction. min and max
// combine both orders of operands, so that they commute: any NaN wins, and -0 is less than +0.
// `f` is libm's suffix for the type.
#define DEFINE_FLOAT(T, Bits, f)                                                                             \
    typedef union {                                                                                          \
        T real;                                                                                              \
        Bits bits;                                                                                           \
    } T##_pun;                                                                                               \
    INLINE Bits to_bits_##T(T x) {                                                                           \
        T##_pun pun = {x};                                                                                   \
        return pun.bits;                                                                                     \
    }                                                                                                        \
    INLINE T from_bits_##T(Bits bits) {                                                                      \
        T##_pun pun;                                                                                         \
        pun.bits = bits;                                                                                     \
        return pun.real;                                                                                     \
    }                                                                                                        \
    DEFINE_COMPARISONS(T)                                                                                    \
    INLINE T add_##T(T x, T y) { return x + y; }                                                             \
    INLINE T sub_##T(T x, T y) { return x - y; }                                                             \
    INLINE T mul_##T(T x, T y) { return x * y; }                                                             \
    INLINE T div_##T(T x, T y) { return x / y; }                                                             \
    INLINE T neg_##T(T x) { return -x; }                                                                     \
    INLINE T fma_##T(T x, T y, T z) { return HAS_FMA ? LIBM(fma##f)(x, y, z) : x * y + z; }                  \
    INLINE T pow_##T(T x, T y) { return LIBM(pow##f)(x, y); }                                                \
    INLINE T atan2_##T(T x, T y) { return LIBM(atan2##f)(x, y); }                                            \
    INLINE T hypot_##T(T x, T y) { return LIBM(hypot##f)(x, y); }                                            \
    INLINE T copysign_##T(T x, T y) { return LIBM(copysign##f)(x, y); }                                      \
    INLINE T rem_##T(T x, T y) { return LIBM(fmod##f)(x, y); }                                               \
    INLINE T mod_##T(T x, T y) {                                                                             \
        T rest = rem_##T(x, y);                                                                              \
        if (rest == 0) return LIBM(copysign##f)(rest, y);                                                    \
        return (rest < 0) != (y < 0) ? rest + y : rest;                                                      \
    }                                                                                                        \
    INLINE T at_least_##T(T x, T low) { return low > x ? low : x; }                                          \
    INLINE T at_most_##T(T x, T high) { return high < x ? high : x; }                                        \
    INLINE T min_##T(T x, T y) {                                                                             \
        return from_bits_##T(to_bits_##T(at_most_##T(x, y)) | to_bits_##T(at_most_##T(y, x)));               \
    }                                                                                                        \
    INLINE T max_##T(T x, T y) {                                                                             \
        Bits one = to_bits_##T(at_least_##T(x, y)), other = to_bits_##T(at_least_##T(y, x));                 \
        return from_bits_##T((one | other) ^ ((one ^ other) & to_bits_##T(-0.0F)));                          \
    }                                                                                                        \
    INLINE u64 order_##T(T x) {                                                                              \
        Bits sign = to_bits_##T(-0.0F), magnitude = to_bits_##T(x) & ~sign;                                  \
        Bits negative = -(to_bits_##T(x) / sign), is_nan = -(Bits)(x != x);                                  \
        return (sign + ((magnitude ^ negative) - negative)) | is_nan;                                        \
    }                                                                                                        \
    DEFINE_FROM_LIBM(T, abs, fabs##f)                                                                        \
    DEFINE_FROM_LIBM(T, floor, floor##f)                                                                     \
    DEFINE_FROM_LIBM(T, ceil, ceil##f)                                                                       \
    DEFINE_FROM_LIBM(T, trunc, trunc##f)                                                                     \
    DEFINE_FROM_LIBM(T, round, rint##f)                                                                      \
    DEFINE_FROM_LIBM(T, sqrt, sqrt##f)                                                                       \
    DEFINE_FROM_LIBM(T, expm1, expm1##f)                                                                     \
    DEFINE_FROM_LIBM(T, log1p, log1p##f)                                                                     \
    DEFINE_FROM_LIBM(T, log2, log2##f)                                                                       \
    DEFINE_FROM_LIBM(T, log10, log10##f)                                                                     \
    DEFINE_FROM_LIBM(T, erfc, erfc##f)                                                                       \
    DEFINE_FROM_LIBM(T, lgamma, lgamma##f)                                                                   \
    DEFINE_FROM_LIBM(T, tan, tan##f)                                                                         \
    DEFINE_FROM_LIBM(T, asin, asin##f)                                                                       \
    DEFINE_FROM_LIBM(T, acos, acos##f)                                                                       \
    DEFINE_FROM_LIBM(T, atan, atan##f)                                                                       \
    DEFINE_FROM_LIBM(T, sinh, sinh##f)                                                                       \
    DEFINE_FROM_LIBM(T, cosh, cosh##f)                                                                       \
    DEFINE_FROM_LIBM(T, asinh, asinh##f)                                                                     \
    DEFINE_FROM_LIBM(T, acosh, acosh##f)                                                                     \
    DEFINE_FROM_LIBM(T, atanh, atanh##f)

DEFINE_FLOAT(f32, u32, f)
DEFINE_FLOAT(f64, u64, )

DEFINE_FROM_LIBM(f64, exp, exp)
DEFINE_FROM_LIBM(f64, log, log)
DEFINE_FROM_LIBM(f64, sin, sin)
DEFINE_FROM_LIBM(f64, cos, cos)
DEFINE_FROM_LIBM(f64, tanh, tanh)
DEFINE_FROM_LIBM(f64, erf, erf)
INLINE f64 sigmoid_f64(f64 x) {
    f64 decay = exp_f64(-abs_f64(x));
    return (x < 0 ? decay : 1) / (1 + decay);
}
// Both weights are 0 below -40, where the limit spares -infinity a product with 0.
INLINE f64 gelu_f64(f64 x) { return at_least_f64(x, -40) * (0.5 * LIBM(erfc)(x * -0.7071067811865476)); }
INLINE f64 gelu_tanh_f64(f64 x) {
    return at_least_f64(x, -40) * sigmoid_f64(1.5957691216057308 * (x + 0.044715 * x * x * x));
}

// The same nine for f32 are written once for scalars and vectors.
INLINE f32 splat_f32(f32 x) { return x; }
INLINE f32 select_f32(boolean condition, f32 yes, f32 no) { return condition ? yes : no; }
// Past this, taking whole turns from an angle needs more digits of pi, which libm has.
#define FAR_ANGLE 3000.0F
INLINE f32 unless_far_f32(f32 near, f32 x, boolean cosine) {
    return abs_f32(x) > FAR_ANGLE ? (cosine ? LIBM(cosf)(x) : LIBM(sinf)(x)) : near;
}
#define Real f32
#define RealBits u32
#define REAL(name) name##_f32
#include "elementary.h"

// ---- Casts

INLINE f64 as_float_u64(u64 x) { return from_bits_f64(x); }
INLINE f32 as_float_u32(u32 x) { return from_bits_f32(x); }
INLINE f32 as_float_u16(u16 x) { return from_bits_f32(x); }
INLINE f32 as_float_u8(u8 x) { return from_bits_f32(x); }

INLINE f32 widen_bf16(bf16 x) { return from_bits_f32((u32)x << 16); }
INLINE bf16 narrow_bf16(f32 x) {
    u32 bits = to_bits_f32(x);
    return (bf16)((x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

// The exponents' biases differ by 112. A subnormal f16 counts units of 2**-24, as the low bits of 0.5F do.
INLINE f32 widen_f16(f16 x) {
    u32 sign = (x & 0x8000U) << 16, magnitude = x & 0x7fffU;
    if (magnitude < 0x400) return from_bits_f32(sign | to_bits_f32((f32)magnitude / (1 << 24)));
    return from_bits_f32(sign | ((magnitude << 13) + (magnitude < 0x7c00 ? 112U << 23 : 224U << 23)));
}
INLINE f16 narrow_f16(f32 x) {
    u32 sign = to_bits_f32(x) >> 16 & 0x8000;
    f32 magnitude = at_most_f32(abs_f32(x), 65536);
    if (x != x) return (f16)(sign | 0x7e00);
    if (magnitude < 1.0F / (1 << 14)) return (f16)(sign | (to_bits_f32(magnitude + 0.5F) & 0x7ff));
    u32 bits = to_bits_f32(magnitude) - (112U << 23);
    return (f16)(sign | (bits + 0xfff + (bits >> 13 & 1)) >> 13);
}

// These round to odd: they truncate, and set the last bit if any was lost. Rounding such a result to a much
// narrower type gives what rounding the original would.
INLINE f32 odd_from_f64(f64 x) {
    f32 near = (f32)x;
    return near == x ? near : from_bits_f32((to_bits_f32(near) - (abs_f32(near) > abs_f64(x))) | 1);
}
INLINE f32 odd_from_u64(u64 x) {
    return odd_from_f64((f64)(x >> 53 && x & 0x7ff ? (x & ~(u64)0x7ff) | 0x800 : x));
}
INLINE f32 odd_from_i64(i64 x) { return x < 0 ? -odd_from_u64(0 - (u64)x) : odd_from_u64((u64)x); }

// Each argument after the type is the result for an `x` of that kind.
#define DEFINE_CASTS(T, of_signed, of_unsigned, of_f32, of_f64)                                              \
    INLINE T cast_##T##_i64(i64 x) { return (T)(of_signed); }                                                \
    INLINE T cast_##T##_i32(i32 x) { return (T)(of_signed); }                                                \
    INLINE T cast_##T##_i16(i16 x) { return (T)(of_signed); }                                                \
    INLINE T cast_##T##_i8(i8 x) { return (T)(of_signed); }                                                  \
    INLINE T cast_##T##_u64(u64 x) { return (T)(of_unsigned); }                                              \
    INLINE T cast_##T##_u32(u32 x) { return (T)(of_unsigned); }                                              \
    INLINE T cast_##T##_u16(u16 x) { return (T)(of_unsigned); }                                              \
    INLINE T cast_##T##_u8(u8 x) { return (T)(of_unsigned); }                                                \
    INLINE T cast_##T##_boolean(boolean x) { return cast_##T##_u8(truth(x)); }                               \
    INLINE T cast_##T##_f64(f64 x) { return (T)(of_f64); }                                                   \
    INLINE T cast_##T##_f32(f32 x) { return (T)(of_f32); }                                                   \
    INLINE T cast_##T##_f16(f16 x) { return cast_##T##_f32(widen_f16(x)); }                                  \
    INLINE T cast_##T##_bf16(bf16 x) { return cast_##T##_f32(widen_bf16(x)); }

// Integers wrap. Floats truncate and saturate, and NaN becomes 0.
#define SATURATED(T, Float, low, high)                                                                       \
    (x != x ? 0 : x <= (Float)(low) ? (low) : x >= (Float)(high) ? (high) : (T)x)
#define DEFINE_INTEGER_CASTS(T, low, high)                                                                   \
    DEFINE_CASTS(T, x, x, SATURATED(T, f32, low, high), SATURATED(T, f64, low, high))
// Rounds once, to nearest even.
#define DEFINE_NARROW_CASTS(T)                                                                               \
    DEFINE_CASTS(T, narrow_##T(odd_from_i64(x)), narrow_##T(odd_from_u64(x)), narrow_##T(x),                 \
                 narrow_##T(odd_from_f64(x)))

DEFINE_CASTS(boolean, x != 0, x != 0, x != 0, x != 0)
DEFINE_INTEGER_CASTS(i8, -0x80, 0x7f)
DEFINE_INTEGER_CASTS(i16, -0x8000, 0x7fff)
DEFINE_INTEGER_CASTS(i32, -0x7fffffff - 1, 0x7fffffff)
DEFINE_INTEGER_CASTS(i64, -0x7fffffffffffffff - 1, 0x7fffffffffffffff)
DEFINE_INTEGER_CASTS(u8, 0, 0xff)
DEFINE_INTEGER_CASTS(u16, 0, 0xffff)
DEFINE_INTEGER_CASTS(u32, 0U, 0xffffffff)
DEFINE_INTEGER_CASTS(u64, 0U, 0xffffffffffffffff)
DEFINE_NARROW_CASTS(f16)
DEFINE_NARROW_CASTS(bf16)
DEFINE_CASTS(f32, x, x, x, x)
DEFINE_CASTS(f64, x, x, x, x)

// The total of a long sum.
typedef f64 wide_f32;
INLINE void add_to_wide_f32(wide_f32 *total, f32 x) { *total += x; }
INLINE f32 round_wide_f32(const wide_f32 *total) { return (f32)*total; }

#include "small_types.h"
