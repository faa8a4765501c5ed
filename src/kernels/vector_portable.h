// The part of vector.h for all other CPUs: four lanes of plain GNU C, helped along on SSE2 and NEON.
#pragma once

#include "vector_masks.h"

#ifdef __aarch64__
#define REGISTER_COUNT 32
#else
#define REGISTER_COUNT 16
#endif

#ifdef __SSE2__
INLINE u32 vmask_to_bits(vmask x) { return (u32)__builtin_ia32_movmskps((vf32)x); }
INLINE vf32 at_least_vf32(vf32 x, vf32 low) { return __builtin_ia32_maxps(low, x); }
INLINE vf32 at_most_vf32(vf32 x, vf32 high) { return __builtin_ia32_minps(high, x); }
#else
INLINE u32 vmask_to_bits(vmask x) {
    vi32 bits = x & (1 << LANE_NUMBERS);
    return (u32)(bits[0] | bits[1] | bits[2] | bits[3]);
}
INLINE vf32 at_least_vf32(vf32 x, vf32 low) { return select_vf32(low > x, low, x); }
INLINE vf32 at_most_vf32(vf32 x, vf32 high) { return select_vf32(high < x, high, x); }
#endif

INLINE vf32 load_masked_vf32(const f32 *from, vmask active) {
    vf32 v = {0};
    copy_lanes(&v, from, sizeof(f32), active);
    return v;
}
INLINE vu32 load_extended_vu32(const u16 *from) { return (vu32){from[0], from[1], from[2], from[3]}; }
#ifdef __aarch64__
INLINE vf32 load_finite_f16_vf32(const f16 *from) {
    typedef f16 Halves __attribute__((vector_size(2 * LANES), aligned(2), may_alias));
    vf32 x;
    __asm__("fcvtl %0.4s, %1.4h" : "=w"(x) : "w"(*(const Halves *)from));
    return x;
}
#else
// Moving the exponent's bias gives a subnormal a leading 1, which is the one case where 2x - 2**-14 < x.
INLINE vf32 load_finite_f16_vf32(const f16 *from) {
    vu32 bits = load_extended_vu32(from);
    vf32 x = from_bits_vf32(((bits & 0x7fff) << 13) + (112 << 23));
    return from_bits_vf32(to_bits_vf32(at_most_vf32(x, x + x - 0x1p-14F)) | (bits & 0x8000) << 16);
}
#endif
INLINE void store_masked_vf32(f32 *to, vf32 v, vmask active) { copy_lanes(to, &v, sizeof(f32), active); }

#define FMA_OF_LANE(lane, unused) fma_f32(x[lane], y[lane], z[lane])
INLINE vf32 fma_vf32(vf32 x, vf32 y, vf32 z) {
#if __has_builtin(__builtin_aarch64_fmav4sf)
    return __builtin_aarch64_fmav4sf(x, y, z);
#elif defined(__aarch64__)
    __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(z) : "w"(x), "w"(y));
    return z;
#elif HAS_FMA
    return (vf32){EACH_LANE(FMA_OF_LANE, 0)};
#else
    return x * y + z;
#endif
}

#define SQRT_OF_LANE(lane, x) sqrt_f32((x)[lane])
INLINE vf32 sqrt_vf32(vf32 x) { return (vf32){EACH_LANE(SQRT_OF_LANE, x)}; }

// Floats from 2**23 up have no fraction, so adding that much rounds one away. All results have x's sign.
INLINE vf32 copy_sign_vf32(vf32 magnitude, vf32 x) {
    return (vf32)(((vu32)magnitude & 0x7fffffff) | ((vu32)x & 0x80000000));
}
INLINE vf32 round_vf32(vf32 x) {
    vf32 magnitude = copy_sign_vf32(x, splat_vf32(0)), whole = splat_vf32(1 << 23);
    return select_vf32(magnitude < whole, copy_sign_vf32(magnitude + whole - whole, x), x);
}
INLINE vf32 floor_vf32(vf32 x) {
    vf32 near = round_vf32(x);
    return select_vf32(near > x, near - 1.0F, near);
}
INLINE vf32 ceil_vf32(vf32 x) { return -floor_vf32(-x); }
INLINE vf32 trunc_vf32(vf32 x) { return copy_sign_vf32(floor_vf32(copy_sign_vf32(x, splat_vf32(0))), x); }
