// The passes of a stable radix sort, and what a scatter does with sorted updates.
#pragma once

#include "block.cuh"

static_assert(+DIGITS == +BLOCK_THREADS, "a block has one thread for each digit");

// counts[digit] = how many of keys[first..end) have it.
INLINE void count_digits(const u64 *keys, i64 first, i64 end, int shift, i64 *counts) {
    __shared__ int found[DIGITS];
    barrier();
    found[threadIdx.x] = 0;
    barrier();
    for (i64 at = first + threadIdx.x; at < end; at += DIGITS)
        atomicAdd(&found[keys[at] >> shift & (DIGITS - 1)], 1);
    barrier();
    counts[threadIdx.x] = found[threadIdx.x];
}

// Moves keys[first..end), which are part `part` of a row, to their places in the order of one digit.
// `counts` are those of all the parts. Null positions stand for 0, 1, 2, ...
INLINE void move_by_digit(const u64 *keys, const i64 *positions, i64 first, i64 end, int shift,
                          const i64 *counts, i64 part, i64 parts, u64 *moved_keys, i64 *moved_positions) {
    enum { WARPS = DIGITS / WARP };
    __shared__ int in_warp[WARPS][DIGITS];
    __shared__ i64 starts[DIGITS];
    const int self = threadIdx.x, warp = self / WARP;
    i64 total = 0, earlier = 0, carry = 0;
#pragma unroll 8
    for (i64 other = 0; other < parts; other++) {
        const i64 count = counts[other * DIGITS + self];
        total += count;
        earlier += other < part ? count : 0;
    }
    i64 next = earlier + scan_block(total, carry, [](const i64 *pair) { return pair[0] + pair[1]; });

    for (i64 at = first + self; at - self < end; at += DIGITS) {
        const u64 key = at < end ? keys[at] : 0;
        const i64 position = at < end && positions ? positions[at] : at;
        const int digit = at < end ? (int)(key >> shift & (DIGITS - 1)) : DIGITS;
        const u32 peers = __match_any_sync(ALL_LANES, digit);
        const int rank = __popc(peers & ((1U << self % WARP) - 1));
        barrier();
        UNROLLED for (int other = 0; other < WARPS; other++) in_warp[other][self] = 0;
        barrier();
        if (at < end && !rank) in_warp[warp][digit] = __popc(peers);
        barrier();
        int before = 0;
        UNROLLED for (int other = 0; other < WARPS; other++) {
            const int count = in_warp[other][self];
            in_warp[other][self] = before;
            before += count;
        }
        starts[self] = next;
        next += before;
        barrier();
        if (at >= end) continue;
        const i64 place = starts[digit] + in_warp[warp][digit] + rank;
        moved_keys[place] = key;
        moved_positions[place] = position;
    }
}

// The functions from here on are each thread's own.

// How many of the sorted keys are less than `key`.
INLINE i64 count_below(const u64 *keys, i64 length, u64 key) {
    i64 low = 0;
    while (low < length) {
        const i64 middle = (low + length) / 2;
        if (keys[middle] < key)
            low = middle + 1;
        else
            length = middle;
    }
    return low;
}

template <class T, class Item, class Combine>
INLINE T fold_range(T total, i64 first, i64 end, Item item, Combine combine) {
#pragma unroll 4
    for (i64 at = first; at < end; at++) total = combined(combine, total, item(at));
    return total;
}

// The same, where the items of each aligned run of SEGMENT_FAN are already combined in `run`, and each
// aligned SEGMENT_FAN of those in `long_run`. So a place that takes most of the updates costs few steps.
template <class T, class Item, class Run, class LongRun, class Combine>
INLINE T fold_segment(T total, i64 first, i64 end, Item item, Run run, LongRun long_run, Combine combine) {
    const i64 first_run = (first + SEGMENT_FAN - 1) / SEGMENT_FAN, end_run = end / SEGMENT_FAN;
    if (first_run >= end_run) return fold_range(total, first, end, item, combine);
    total = fold_range(total, first, first_run * SEGMENT_FAN, item, combine);
    const i64 first_long = (first_run + SEGMENT_FAN - 1) / SEGMENT_FAN, end_long = end_run / SEGMENT_FAN;
    if (first_long >= end_long) {
        total = fold_range(total, first_run, end_run, run, combine);
    } else {
        total = fold_range(total, first_run, first_long * SEGMENT_FAN, run, combine);
        total = fold_range(total, first_long, end_long, long_run, combine);
        total = fold_range(total, end_long * SEGMENT_FAN, end_run, run, combine);
    }
    return fold_range(total, end_run * SEGMENT_FAN, end, item, combine);
}
