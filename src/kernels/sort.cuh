// The passes of a stable radix sort, and what a scatter does with sorted updates.
#pragma once

#include "block.cuh"

enum { SORT_ITEMS = SORT_PART / BLOCK_THREADS, OWN_DIGITS = DIGITS / BLOCK_THREADS };

INLINE int digit_of(u64 key, int shift) { return key >> shift & (DIGITS - 1); }

// counts[digit] = how many of the keys of one part have it.
INLINE void count_digits(const u64 *keys, i64 first, i64 end, int shift, i64 *counts) {
    __shared__ int found[DIGITS];
    int digits[SORT_ITEMS];
    UNROLLED for (int k = 0; k < SORT_ITEMS; k++) digits[k] =
        digit_of(keys[index_min(first + k * BLOCK_THREADS + threadIdx.x, end - 1)], shift);
    barrier();
    UNROLLED for (int k = 0; k < OWN_DIGITS; k++) found[k * BLOCK_THREADS + threadIdx.x] = 0;
    barrier();
    UNROLLED for (int k = 0; k < SORT_ITEMS; k++) {
        if (first + k * BLOCK_THREADS + threadIdx.x < end) atomicAdd(&found[digits[k]], 1);
    }
    barrier();
    UNROLLED for (int k = 0; k < OWN_DIGITS; k++) counts[k * BLOCK_THREADS + threadIdx.x] =
        found[k * BLOCK_THREADS + threadIdx.x];
}

// For DIGITS_IN_BLOCK digits: earlier[part, digit] = the sum of counts[other, digit] for other < part <=
// parts.
INLINE void add_up_counts(const i64 *counts, i64 parts, i64 *earlier) {
    enum { STRETCHES = BLOCK_THREADS / DIGITS_IN_BLOCK, AT_ONCE = 8 };
    __shared__ i64 totals[STRETCHES][DIGITS_IN_BLOCK];
    const int digit = threadIdx.x % DIGITS_IN_BLOCK, stretch = threadIdx.x / DIGITS_IN_BLOCK;
    const i64 length = parts / STRETCHES + 1, first = stretch * length,
              end = index_min(first + length, parts + 1);
    const auto read = [&](i64 start, i64(&items)[AT_ONCE]) {
        UNROLLED for (int k = 0; k < AT_ONCE; k++) items[k] =
            start + k < index_min(end, parts) ? counts[(start + k) * DIGITS + digit] : 0;
    };
    i64 items[AT_ONCE], total = 0;
    for (i64 start = first; start < end; start += AT_ONCE) {
        read(start, items);
        UNROLLED for (int k = 0; k < AT_ONCE; k++) total += items[k];
    }
    barrier();
    totals[stretch][digit] = total;
    barrier();
    total = 0;
    for (int other = 0; other < stretch; other++) total += totals[other][digit];
    for (i64 start = first; start < end; start += AT_ONCE) {
        read(start, items);
        UNROLLED for (int k = 0; k < AT_ONCE; total += items[k++]) {
            if (start + k < end) earlier[(start + k) * DIGITS + digit] = total;
        }
    }
}

// Moves the keys of one part to their places in the order of a digit, given how many of each digit there are
// in `earlier` parts and in `all`. Null positions stand for 0, 1, 2, ...
INLINE void move_by_digit(const u64 *keys, const i64 *positions, i64 first, i64 end, int shift,
                          const i64 *earlier, const i64 *all, u64 *moved_keys, i64 *moved_positions) {
    enum { WARPS = BLOCK_THREADS / WARP };
    __shared__ u16 in_warp[WARPS][DIGITS];
    __shared__ i64 starts[DIGITS];
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP, first_digit = threadIdx.x * OWN_DIGITS;
    first += warp * WARP * SORT_ITEMS + lane;
    u64 own_keys[SORT_ITEMS];
    i64 own_positions[SORT_ITEMS], own_starts[OWN_DIGITS], total = 0, carry = 0;
    UNROLLED for (int k = 0; k < SORT_ITEMS; k++) {
        const i64 at = index_min(first + k * WARP, end - 1);
        own_keys[k] = keys[at];
        own_positions[k] = positions ? positions[at] : at;
    }
    UNROLLED for (int k = 0; k < OWN_DIGITS; total += all[first_digit + k++]) own_starts[k] =
        total + earlier[first_digit + k];
    const i64 lower = scan_block(total, carry, [](const i64 *pair) { return pair[0] + pair[1]; });
    UNROLLED for (int k = 0; k < OWN_DIGITS; k++) {
        starts[first_digit + k] = lower + own_starts[k];
        UNROLLED for (int other = 0; other < WARPS; other++) in_warp[other][first_digit + k] = 0;
    }
    barrier();

    // Each warp ranks a stretch of the keys by itself.
    int ranks[SORT_ITEMS];
    UNROLLED for (int k = 0; k < SORT_ITEMS; k++) {
        const int digit = digit_of(own_keys[k], shift);
        const u32 peers = __match_any_sync(ALL_LANES, digit), before = peers & ((1U << lane) - 1);
        ranks[k] = in_warp[warp][digit] + __popc(before);
        __syncwarp();
        if (!before) in_warp[warp][digit] += __popc(peers);
        __syncwarp();
    }
    barrier();
    UNROLLED for (int digit = first_digit; digit < first_digit + OWN_DIGITS; digit++) {
        int before = 0;
        UNROLLED for (int other = 0; other < WARPS; other++) {
            const int count = in_warp[other][digit];
            in_warp[other][digit] = before;
            before += count;
        }
    }
    barrier();
    UNROLLED for (int k = 0; k < SORT_ITEMS; k++) {
        if (first + k * WARP >= end) break;
        const int digit = digit_of(own_keys[k], shift);
        const i64 place = starts[digit] + in_warp[warp][digit] + ranks[k];
        moved_keys[place] = own_keys[k];
        moved_positions[place] = own_positions[k];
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
