// The instructions that CUDA C++ has no word for.
#pragma once

#include "scalar.h"

// A kernel may start while the one before it still runs, which hides its launch. So it calls this before it
// touches anything but weights.
INLINE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Starts to bring memory into the L2 cache. Both arguments are multiples of 16.
INLINE void prefetch(const char *start, u32 bytes) {
#if __CUDA_ARCH__ >= 900
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(__cvta_generic_to_global(start)),
                 "r"(bytes));
#endif
}

// Two bf16 in a word, each rounded to nearest even.
INLINE u32 round_to_pair(f32 low, f32 high) {
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

// A warp adds the product of a 16 x 16 and a 16 x 8 matrix of bf16 to f32 sums, on the tensor cores.
// Lane 4g + t gives four elements, the same four of the depth as all lanes with its t: of rows g and g + 8,
// and of column g. It has the sums of those rows, for columns 2t and 2t + 1.
INLINE void multiply_fragments(uint2 upper, uint2 lower, uint2 column, f32 (&sums)[4]) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(column.x), "r"(column.y));
}
