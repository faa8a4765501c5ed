// Vectors of f32, as wide as the target's registers. Each lane of <name>_vf32 has the bits of <name>_f32.
//
// A vmask says which lanes are active. Masked accesses touch no memory for inactive lanes, whose addresses
// may be invalid, and masked loads give 0 there. Nothing need be aligned beyond its element.
#pragma once

#include "scalar.h"

// EACH_LANE(F, x) lists F(lane, x), for initializers and shuffles.
#define FOUR_LANES(F, x, first) F((first), x), F((first) + 1, x), F((first) + 2, x), F((first) + 3, x)
#if defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__) && defined(__FMA__)
#define LANES 16
#define EACH_LANE(F, x) FOUR_LANES(F, x, 0), FOUR_LANES(F, x, 4), FOUR_LANES(F, x, 8), FOUR_LANES(F, x, 12)
#elif defined(__AVX2__) && defined(__FMA__)
#define LANES 8
#define EACH_LANE(F, x) FOUR_LANES(F, x, 0), FOUR_LANES(F, x, 4)
#else
#define LANES 4
#define EACH_LANE(F, x) FOUR_LANES(F, x, 0)
#endif

typedef f32 vf32 __attribute__((vector_size(4 * LANES)));
typedef i32 vi32 __attribute__((vector_size(4 * LANES)));
typedef u32 vu32 __attribute__((vector_size(4 * LANES)));
typedef char vbyte __attribute__((vector_size(LANES)));
typedef vf32 vf32_in_memory __attribute__((aligned(4), may_alias));

#define LANE_NUMBER(lane, unused) lane
#define LANE_NUMBERS ((vi32){EACH_LANE(LANE_NUMBER, 0)})
#define ALL_LANE_BITS ((1U << LANES) - 1)

INLINE vf32 splat_vf32(f32 x) { return x - (vf32){0}; } // adding 0 would lose the sign of -0
INLINE vf32 load_vf32(const f32 *from) { return *(const vf32_in_memory *)from; }
INLINE void store_vf32(f32 *to, vf32 v) { *(vf32_in_memory *)to = v; }

// The total of a long sum. It is wider than a register, so it goes by address.
typedef f64 wide_vf32 __attribute__((vector_size(8 * LANES)));
INLINE void add_to_wide_vf32(wide_vf32 *total, vf32 x) { *total += __builtin_convertvector(x, wide_vf32); }
INLINE vf32 round_wide_vf32(const wide_vf32 *total) { return __builtin_convertvector(*total, vf32); }

INLINE vu32 to_bits_vf32(vf32 x) { return (vu32)x; }
INLINE vf32 from_bits_vf32(vu32 bits) { return (vf32)bits; }

// One instruction on operands of the asm constraint REGISTER, with x as %1 and y as %2. Compilers disagree on
// their builtins for these, and their intrinsics headers are too slow to parse in every generated unit.
#define INSTRUCTION(text, x, y)                                                                              \
    __extension__({                                                                                          \
        vf32 result;                                                                                         \
        __asm__(text : "=" REGISTER(result) : REGISTER(x), REGISTER(y));                                     \
        result;                                                                                              \
    })

// The same with LANES elements in memory as %1.
#define LOADING(text, from)                                                                                  \
    __extension__({                                                                                          \
        vf32 result;                                                                                         \
        __asm__(text : "=" REGISTER(result) : "m"(*(__typeof__ (*(from))(*)[LANES])(from)));                 \
        result;                                                                                              \
    })

// An instruction set supplies REGISTER_COUNT, vmask with its conversions to and from bits, comparisons,
// select, masked accesses, accesses of narrow elements, fma, at_least, at_most, sqrt and the roundings.
#if LANES == 16
#include "vector_avx512.h"
#elif LANES == 8
#include "vector_avx2.h"
#else
#include "vector_portable.h"
#endif

INLINE vf32 load_bf16_vf32(const bf16 *from) { return from_bits_vf32(load_extended_vu32(from) << 16); }

INLINE vmask and_vmask(vmask x, vmask y) { return x & y; }
INLINE vmask or_vmask(vmask x, vmask y) { return x | y; }
INLINE vmask xor_vmask(vmask x, vmask y) { return x ^ y; }
INLINE vmask not_vmask(vmask x) { return (vmask)~x; }
INLINE vmask splat_vmask(boolean x) { return bits_to_vmask(x ? ALL_LANE_BITS : 0); }
INLINE vmask lanes_below(i64 n) { return bits_to_vmask((1U << index_min(index_max(n, 0), LANES)) - 1); }
INLINE vmask select_vmask(vmask condition, vmask yes, vmask no) {
    return or_vmask(and_vmask(condition, yes), and_vmask(not_vmask(condition), no));
}
INLINE boolean any_vmask(vmask x) { return vmask_to_bits(x) != 0; }
INLINE boolean lane_of_vmask(vmask x, i64 lane) { return vmask_to_bits(x) >> lane & 1; }

static __attribute__((noinline, unused)) vf32 load_lanes_vf32(const f32 *from, i64 stride, vmask active) {
    vf32 v = {0};
    for (u32 lanes = vmask_to_bits(active); lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctz(lanes);
        v[lane] = from[lane * stride];
    }
    return v;
}

INLINE vf32 load_strided_vf32(const f32 *from, i64 stride, vmask active) {
    if (stride == 1) return load_masked_vf32(from, active);
    if (stride == 0 && any_vmask(active)) return select_vf32(active, splat_vf32(*from), splat_vf32(0));
    return load_lanes_vf32(from, stride, active);
}

INLINE vf32 add_vf32(vf32 x, vf32 y) { return x + y; }
INLINE vf32 sub_vf32(vf32 x, vf32 y) { return x - y; }
INLINE vf32 mul_vf32(vf32 x, vf32 y) { return x * y; }
INLINE vf32 div_vf32(vf32 x, vf32 y) { return x / y; }
INLINE vf32 neg_vf32(vf32 x) { return -x; }
INLINE vf32 abs_vf32(vf32 x) { return (vf32)((vu32)x & 0x7fffffff); }
INLINE vf32 min_vf32(vf32 x, vf32 y) { return (vf32)((vu32)at_most_vf32(x, y) | (vu32)at_most_vf32(y, x)); }
INLINE vf32 max_vf32(vf32 x, vf32 y) {
    vu32 one = (vu32)at_least_vf32(x, y), other = (vu32)at_least_vf32(y, x);
    return (vf32)((one | other) ^ ((one ^ other) & 0x80000000));
}

// Combines lanes that are half a vector apart, then a quarter, and so on.
#define PARTNER(lane, distance) (((lane) ^ (distance)) % LANES)
#define FOLD_STEP(combine, v, distance)                                                                      \
    if ((distance) < LANES) (v) = combine(v, __builtin_shufflevector(v, v, EACH_LANE(PARTNER, distance)))
#define DEFINE_FOLD(name)                                                                                    \
    INLINE f32 fold_##name(vf32 v) {                                                                         \
        FOLD_STEP(name, v, 8);                                                                               \
        FOLD_STEP(name, v, 4);                                                                               \
        FOLD_STEP(name, v, 2);                                                                               \
        FOLD_STEP(name, v, 1);                                                                               \
        return v[0];                                                                                         \
    }
DEFINE_FOLD(add_vf32)
DEFINE_FOLD(mul_vf32)
DEFINE_FOLD(min_vf32)
DEFINE_FOLD(max_vf32)

static __attribute__((noinline, unused)) vf32 mend_far_lanes(vf32 near, vf32 x, boolean cosine) {
    for (int lane = 0; lane < LANES; lane++) near[lane] = unless_far_f32(near[lane], x[lane], cosine);
    return near;
}

INLINE vf32 unless_far_vf32(vf32 near, vf32 x, boolean cosine) {
    boolean any = any_vmask(lt_vf32(splat_vf32(FAR_ANGLE), abs_vf32(x)));
    return __builtin_expect(any, 0) ? mend_far_lanes(near, x, cosine) : near;
}

#include "vector_integers.h"

#define Real vf32
#define RealBits vu32
#define REAL(name) name##_vf32
#include "elementary.h"
