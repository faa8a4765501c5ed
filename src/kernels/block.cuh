// What the threads of a block do together. Every thread of the block must make each of these calls.
// Elements come and go through functions that generated code supplies.
#pragma once

#include "device_sizes.h"
#include "ptx.cuh"

enum { ALL_LANES = 0xffffffffU };

#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads, 2)

// A launch has the tasks of several members, one after another. Returns whose this is, and its number there.
INLINE int find_member(i64 &) { return 0; }
template <class... Later> INLINE int find_member(i64 &task, i64 tasks, Later... later) {
    if (task < tasks) return 0;
    task -= tasks;
    return 1 + find_member(task, later...);
}

template <class T> INLINE T pick(int, T last) { return last; }
template <class T, class... Later> INLINE T pick(int number, T first, Later... later) {
    return number ? pick(number - 1, later...) : first;
}

// Each block asks for its share of some weights, while the kernel before this one is still at work.
INLINE void prefetch_share(const void *weights, u32 bytes) {
    enum { UNIT = 1 << 10, MOST_BYTES = 64 << 10 };
    if (threadIdx.x) return;
    const i64 share = index_min((bytes / gridDim.x / UNIT + 1) * UNIT, MOST_BYTES),
              first = blockIdx.x * share;
    if (first < bytes) prefetch((const char *)weights + first, index_min(bytes - first, share));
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
