// The masks of instruction sets that have no mask registers: each lane is all ones or all zeros.
#pragma once

typedef vi32 vmask;

INLINE vmask bits_to_vmask(u32 bits) { return ((i32)bits & (1 << LANE_NUMBERS)) != 0; }
INLINE u32 vmask_to_bits(vmask x); // from the instruction set

INLINE vmask eq_vf32(vf32 x, vf32 y) { return x == y; }
INLINE vmask lt_vf32(vf32 x, vf32 y) { return x < y; }
INLINE vmask le_vf32(vf32 x, vf32 y) { return x <= y; }

INLINE vf32 select_vf32(vmask condition, vf32 yes, vf32 no) {
    return (vf32)((condition & (vi32)yes) | (~condition & (vi32)no));
}

// Copies the active lanes, each of `size` bytes.
INLINE void copy_lanes(void *to, const void *from, u64 size, vmask active) {
    u32 lanes = vmask_to_bits(active);
    if (lanes == ALL_LANE_BITS) {
        __builtin_memcpy(to, from, LANES * size);
        return;
    }
    for (; lanes; lanes &= lanes - 1) {
        u64 at = __builtin_ctz(lanes) * size;
        __builtin_memcpy((char *)to + at, (const char *)from + at, size);
    }
}

#define LANE_OF(lane, v) (v)[lane]
INLINE vmask load_vmask(const boolean *from, vmask active) {
    vbyte bytes = {0};
    copy_lanes(&bytes, from, 1, active);
    return (vi32){EACH_LANE(LANE_OF, bytes)} != 0;
}
INLINE void store_vmask(boolean *to, vmask v, vmask active) {
    vbyte bytes = __builtin_convertvector(v & 1, vbyte);
    copy_lanes(to, &bytes, 1, active);
}

#define SCALED_LANE(lane, factor) ((lane) * (factor))
#define DEFINE_EXTENDING_ACCESSES(T, extension, size)                                                        \
    INLINE vi32 load_v##T(const T *from, vmask active) {                                                     \
        T elements[LANES] = {0};                                                                             \
        copy_lanes(elements, from, sizeof(T), active);                                                       \
        return (vi32){EACH_LANE(LANE_OF, elements)};                                                         \
    }                                                                                                        \
    INLINE void store_v##T(T to[], vi32 v, vmask active) {                                                   \
        typedef T Parts __attribute__((vector_size(sizeof v)));                                              \
        __auto_type low =                                                                                    \
            __builtin_shufflevector((Parts)v, (Parts)v, EACH_LANE(SCALED_LANE, 4 / sizeof(T)));              \
        copy_lanes(to, &low, sizeof(T), active);                                                             \
    }
