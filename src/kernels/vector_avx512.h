// The part of vector.h that is particular to AVX-512.
#pragma once

#define REGISTER "v"
#define REGISTER_COUNT 32

typedef u16 vmask;

INLINE vmask bits_to_vmask(u32 bits) { return (vmask)bits; }
INLINE u32 vmask_to_bits(vmask x) { return x; }

enum { IS_EQUAL = 0, IS_LESS = 1, IS_AT_MOST = 2, IS_UNEQUAL = 4, USUAL_ROUNDING = 4 };

INLINE vmask eq_vf32(vf32 x, vf32 y) {
    return __builtin_ia32_cmpps512_mask(x, y, IS_EQUAL, ALL_LANE_BITS, USUAL_ROUNDING);
}
INLINE vmask lt_vf32(vf32 x, vf32 y) {
    return __builtin_ia32_cmpps512_mask(x, y, IS_LESS, ALL_LANE_BITS, USUAL_ROUNDING);
}
INLINE vmask le_vf32(vf32 x, vf32 y) {
    return __builtin_ia32_cmpps512_mask(x, y, IS_AT_MOST, ALL_LANE_BITS, USUAL_ROUNDING);
}

INLINE vf32 select_vf32(vmask condition, vf32 yes, vf32 no) {
#ifdef __clang__
    return __builtin_ia32_selectps_512(condition, yes, no);
#else
    return __builtin_ia32_blendmps_512_mask(no, yes, condition);
#endif
}

INLINE vf32 load_masked_vf32(const f32 *from, vmask active) {
    return __builtin_ia32_loadups512_mask(from, (vf32){0}, active);
}
INLINE void store_masked_vf32(f32 *to, vf32 v, vmask active) {
    __builtin_ia32_storeups512_mask(to, v, active);
}
INLINE vf32 load_finite_f16_vf32(const f16 *from) { return LOADING("vcvtph2ps %1, %0", from); }
INLINE vu32 load_extended_vu32(const u16 *from) { return (vu32)LOADING("vpmovzxwd %1, %0", from); }
INLINE vmask load_vmask(const boolean *from, vmask active) {
    vbyte bytes = __builtin_ia32_loaddquqi128_mask((const void *)from, (vbyte){0}, active);
    return __builtin_ia32_cmpb128_mask(bytes, (vbyte){0}, IS_UNEQUAL, ALL_LANE_BITS);
}
INLINE void store_vmask(boolean *to, vmask v, vmask active) {
    __builtin_ia32_storedquqi128_mask((void *)to, __builtin_ia32_cvtmask2b128(v) & 1, active);
}

#define DEFINE_EXTENDING_ACCESSES(T, extension, size)                                                        \
    INLINE vi32 load_v##T(const T *from, vmask active) {                                                     \
        vi32 v;                                                                                              \
        __asm__("vpmov" extension size "d %1, %0%{%2%}%{z%}"                                                 \
                : "=v"(v)                                                                                    \
                : "m"(*(const T(*)[LANES])from), "Yk"(active));                                              \
        return v;                                                                                            \
    }                                                                                                        \
    INLINE void store_v##T(T to[], vi32 v, vmask active) {                                                   \
        __asm__("vpmovd" size " %1, %0%{%2%}" : "+m"(*(T(*)[LANES])to) : "v"(v), "Yk"(active));              \
    }

INLINE vf32 fma_vf32(vf32 x, vf32 y, vf32 z) {
    return __builtin_ia32_vfmaddps512_mask(x, y, z, ALL_LANE_BITS, USUAL_ROUNDING);
}
INLINE vf32 at_least_vf32(vf32 x, vf32 low) { return INSTRUCTION("vmaxps %1, %2, %0", x, low); }
INLINE vf32 at_most_vf32(vf32 x, vf32 high) { return INSTRUCTION("vminps %1, %2, %0", x, high); }
INLINE vf32 sqrt_vf32(vf32 x) { return INSTRUCTION("vsqrtps %1, %0", x, x); }
INLINE vf32 round_vf32(vf32 x) { return INSTRUCTION("vrndscaleps $8, %1, %0", x, x); }
INLINE vf32 floor_vf32(vf32 x) { return INSTRUCTION("vrndscaleps $9, %1, %0", x, x); }
INLINE vf32 ceil_vf32(vf32 x) { return INSTRUCTION("vrndscaleps $10, %1, %0", x, x); }
INLINE vf32 trunc_vf32(vf32 x) { return INSTRUCTION("vrndscaleps $11, %1, %0", x, x); }

// Takes the place of elementary.h's own, whose results it matches.
#define REAL_HAS_SCALE
INLINE vf32 scale_vf32(vf32 x, vf32 n) { return INSTRUCTION("vscalefps %2, %1, %0", x, n); }
