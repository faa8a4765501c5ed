// The part of vector.h that is particular to AVX2 with FMA.
#pragma once

#include "vector_masks.h"

#define REGISTER "x"
#define REGISTER_COUNT 16

INLINE u32 vmask_to_bits(vmask x) { return (u32)__builtin_ia32_movmskps256((vf32)x); }

INLINE vf32 load_masked_vf32(const f32 *from, vmask active) {
    return __builtin_ia32_maskloadps256((const void *)from, active);
}
INLINE void store_masked_vf32(f32 *to, vf32 v, vmask active) {
    __builtin_ia32_maskstoreps256((void *)to, active, v);
}
INLINE vf32 load_finite_f16_vf32(const f16 *from) { return LOADING("vcvtph2ps %1, %0", from); }
INLINE vu32 load_extended_vu32(const u16 *from) { return (vu32)LOADING("vpmovzxwd %1, %0", from); }

INLINE vf32 fma_vf32(vf32 x, vf32 y, vf32 z) {
#if __has_builtin(__builtin_elementwise_fma)
    return __builtin_elementwise_fma(x, y, z);
#else
    return __builtin_ia32_vfmaddps256(x, y, z);
#endif
}
INLINE vf32 at_least_vf32(vf32 x, vf32 low) { return INSTRUCTION("vmaxps %1, %2, %0", x, low); }
INLINE vf32 at_most_vf32(vf32 x, vf32 high) { return INSTRUCTION("vminps %1, %2, %0", x, high); }
INLINE vf32 sqrt_vf32(vf32 x) { return INSTRUCTION("vsqrtps %1, %0", x, x); }
INLINE vf32 round_vf32(vf32 x) { return INSTRUCTION("vroundps $8, %1, %0", x, x); }
INLINE vf32 floor_vf32(vf32 x) { return INSTRUCTION("vroundps $9, %1, %0", x, x); }
INLINE vf32 ceil_vf32(vf32 x) { return INSTRUCTION("vroundps $10, %1, %0", x, x); }
INLINE vf32 trunc_vf32(vf32 x) { return INSTRUCTION("vroundps $11, %1, %0", x, x); }
