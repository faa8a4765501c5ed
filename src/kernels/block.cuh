// What the threads of a block do together. Every thread of the block must make each of these calls.
// Elements come and go through functions that generated code supplies.
#pragma once

#include "device_sizes.h"
#include "scalar.h"

enum { WARP = 32, ALL_LANES = 0xffffffffU };

#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads, 2)

// A kernel may start while the one before it still runs, which hides its launch. So each begins with this.
INLINE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

INLINE void barrier() { __syncthreads(); }

// The order of these cannot show in the result. Threads call them on their own.
INLINE void lower_to(i64 *place, i64 value) { atomicMin(place, value); }

// Combines the values of each WIDTH neighbouring threads of a warp, in a fixed order, for all of them.
template <int WIDTH, class T, class Combine> INLINE T fold_lanes(T x, Combine combine) {
    UNROLLED for (int distance = WIDTH / 2; distance; distance /= 2) x =
        combine(x, (T)__shfl_xor_sync(ALL_LANES, +x, distance));
    return x;
}

template <class T, class Combine> INLINE T fold_block(T x, Combine combine) {
    __shared__ T of_warps[WARP];
    x = fold_lanes<WARP>(x, combine);
    if (blockDim.x == WARP) return x;
    barrier();
    if (threadIdx.x % WARP == 0) of_warps[threadIdx.x / WARP] = x;
    barrier();
    x = of_warps[0];
    for (unsigned warp = 1; warp < blockDim.x / WARP; warp++) x = combine(x, of_warps[warp]);
    return x;
}

// Generated functions take their operands through a pointer.
template <class T, class Combine> INLINE T combined(Combine combine, T x, T y) {
    const T pair[] = {x, y};
    return combine(pair);
}

enum { SCAN_ITEMS = 8 };

// Returns `carry` combined with the values of the threads before this one, and adds all of them to `carry`.
template <class T, class Combine> INLINE T scan_block(T x, T &carry, Combine combine) {
    __shared__ T totals[2][BLOCK_THREADS];
    const int self = threadIdx.x;
    int side = 0;
    barrier();
    totals[side][self] = x;
    for (int distance = 1; distance < BLOCK_THREADS; distance *= 2) {
        barrier();
        if (self >= distance) x = combined(combine, totals[side][self - distance], x);
        totals[side ^= 1][self] = x;
    }
    barrier();
    const T before = self ? combined(combine, carry, totals[side][self - 1]) : carry;
    carry = combined(combine, carry, totals[side][BLOCK_THREADS - 1]);
    return before;
}

// put(i, carry combined with item(first) to item(i)), for first <= i < end.
template <class T, class Item, class Combine, class Put>
INLINE void scan_range(i64 first, i64 end, T carry, T identity, Item item, Combine combine, Put put) {
    for (; first < end; first += BLOCK_THREADS * SCAN_ITEMS) {
        const i64 own = first + threadIdx.x * SCAN_ITEMS;
        T items[SCAN_ITEMS], total = identity;
        UNROLLED for (int k = 0; k < SCAN_ITEMS; k++) {
            if (own + k < end) total = combined(combine, total, item(own + k));
            items[k] = total;
        }
        const T before = scan_block(total, carry, combine);
        UNROLLED for (int k = 0; k < SCAN_ITEMS; k++) {
            const T result = combined(combine, before, items[k]);
            if (own + k < end) put(own + k, &result);
        }
    }
}
