// Vectors of the integers up to i32, and of bf16. Each is a vi32, with the element or its bits in each lane.
#pragma once

INLINE vi32 splat_vi32(i32 x) { return x + (vi32){0}; }
INLINE vi32 select_vi32(vmask condition, vi32 yes, vi32 no) {
    return (vi32)select_vf32(condition, (vf32)yes, (vf32)no);
}
INLINE vi32 load_vi32(const i32 *from, vmask active) {
    return (vi32)load_masked_vf32((const f32 *)from, active);
}
INLINE void store_vi32(i32 *to, vi32 v, vmask active) { store_masked_vf32((f32 *)to, (vf32)v, active); }

INLINE vi32 add_vi32(vi32 x, vi32 y) { return (vi32)((vu32)x + (vu32)y); }
INLINE vi32 sub_vi32(vi32 x, vi32 y) { return (vi32)((vu32)x - (vu32)y); }
INLINE vi32 mul_vi32(vi32 x, vi32 y) { return (vi32)((vu32)x * (vu32)y); }
INLINE vi32 and_vi32(vi32 x, vi32 y) { return x & y; }
INLINE vi32 or_vi32(vi32 x, vi32 y) { return x | y; }
INLINE vi32 xor_vi32(vi32 x, vi32 y) { return x ^ y; }

INLINE vf32 cast_vf32_vi32(vi32 x) { return __builtin_convertvector(x, vf32); }
INLINE vi32 truncate_between(vf32 x, f32 low, f32 high) {
    vf32 number = select_vf32(eq_vf32(x, x), x, splat_vf32(0));
    return __builtin_convertvector(at_most_vf32(at_least_vf32(number, splat_vf32(low)), splat_vf32(high)),
                                   vi32);
}
INLINE vi32 cast_vi32_vf32(vf32 x) {
    return select_vi32(le_vf32(splat_vf32(0x1p31F), x), splat_vi32(0x7fffffff),
                       truncate_between(x, -0x1p31F, 0x1.fffffep30F));
}

// `extension` and `size` are as x86 spells them.
#define DEFINE_INTEGER_LANES(T, low, high, extension, size)                                                  \
    DEFINE_EXTENDING_ACCESSES(T, extension, size)                                                            \
    INLINE vi32 cast_v##T##_vi32(vi32 x) {                                                                   \
        return (sub_vi32(x, splat_vi32(low)) & ((high) - (low))) + (low);                                    \
    }                                                                                                        \
    INLINE vi32 cast_v##T##_vf32(vf32 x) { return truncate_between(x, low, high); }
DEFINE_INTEGER_LANES(i8, -0x80, 0x7f, "sx", "b")
DEFINE_INTEGER_LANES(u8, 0, 0xff, "zx", "b")
DEFINE_INTEGER_LANES(i16, -0x8000, 0x7fff, "sx", "w")
DEFINE_INTEGER_LANES(u16, 0, 0xffff, "zx", "w")

DEFINE_EXTENDING_ACCESSES(bf16, "zx", "w")
INLINE vf32 cast_vf32_vbf16(vi32 x) { return from_bits_vf32((vu32)x << 16); }
INLINE vi32 cast_vbf16_vf32(vf32 x) {
    vu32 bits = to_bits_vf32(x);
    vi32 nearest = (vi32)(bits + 0x7fff + (bits >> 16 & 1));
    return (vi32)((vu32)select_vi32(eq_vf32(x, x), nearest, (vi32)(bits | 0x400000)) >> 16);
}
