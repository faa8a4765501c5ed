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

// The order of these calls cannot show in the result. Threads make them on their own.
INLINE void raise_to(i64 *place, i64 value) { atomicMax(place, value); }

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

// put(i, &element(i)) for one block's share of i < count. A thread has several loads in flight, or memory
// would idle.
template <class Element, class Put> INLINE void map_elements(i64 first, i64 count, Element element, Put put) {
    first += threadIdx.x;
    if (first >= count) return;
    decltype(element(0)) elements[ELEMENTS_AT_ONCE];
    UNROLLED for (int k = 0; k < ELEMENTS_AT_ONCE; k++) elements[k] =
        element(index_min(first + k * BLOCK_THREADS, count - 1));
    UNROLLED for (int k = 0; k < ELEMENTS_AT_ONCE; k++) {
        if (first + k * BLOCK_THREADS < count) put(first + k * BLOCK_THREADS, &elements[k]);
    }
}

// report(i) for the least first <= i < end that fails, if any does.
template <class Passes, class Report>
INLINE void find_failure(i64 first, i64 end, Passes passes, Report report) {
    i64 least = end;
    for (first += threadIdx.x; first < end; first += CHECKS_AT_ONCE * BLOCK_THREADS) {
        UNROLLED for (int k = 0; k < CHECKS_AT_ONCE; k++) {
            const i64 at = index_min(first + k * BLOCK_THREADS, end - 1);
            least = index_min(least, passes(at) ? end : at);
        }
    }
    least = fold_block(least, index_min);
    if (!threadIdx.x && least < end) report(least);
}

// Generated functions take their operands through a pointer.
template <class T, class Combine> INLINE T combined(Combine combine, T x, T y) {
    const T pair[] = {x, y};
    return combine(pair);
}

enum { SCAN_ITEMS = 8 };

// Returns `carry` combined with the values of the threads before this one, and adds all of them to `carry`.
template <class T, class Combine> INLINE T scan_block(T x, T &carry, Combine combine) {
    __shared__ T of_warps[BLOCK_THREADS / WARP];
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    UNROLLED for (int distance = 1; distance < WARP; distance *= 2) {
        const T earlier = (T)__shfl_up_sync(ALL_LANES, +x, distance);
        if (lane >= distance) x = combined(combine, earlier, x);
    }
    barrier();
    if (lane == WARP - 1) of_warps[warp] = x;
    barrier();
    T before = carry;
    UNROLLED for (int other = 0; other < BLOCK_THREADS / WARP; other++) {
        if (other == warp) before = carry;
        carry = combined(combine, carry, of_warps[other]);
    }
    x = (T)__shfl_up_sync(ALL_LANES, +x, 1);
    return lane ? combined(combine, before, x) : before;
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
