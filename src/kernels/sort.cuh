// The passes of a stable radix sort.
#pragma once

#include "block.cuh"

enum { SORT_ITEMS = SORT_PART / BLOCK_THREADS, OWN_DIGITS = DIGITS / BLOCK_THREADS };

INLINE int digit_of(u64 key, int shift) { return key >> shift & (DIGITS - 1); }

template <class T> INLINE T add_pair(const T *pair) { return pair[0] + pair[1]; }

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

// The places of a part's keys in the order of a digit. Each warp ranks a stretch of them by itself. Returns
// where this thread's digits start.
INLINE int rank_in_part(const int (&digits)[SORT_ITEMS], int (&ranks)[SORT_ITEMS],
                        int (&counts)[OWN_DIGITS]) {
    enum { WARPS = BLOCK_THREADS / WARP };
    __shared__ u16 in_warp[WARPS][DIGITS];
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP, first_digit = threadIdx.x * OWN_DIGITS;
    UNROLLED for (int digit = 0; digit < DIGITS; digit += WARP) in_warp[warp][digit + lane] = 0;
    u32 peers[SORT_ITEMS];
    UNROLLED for (int k = 0; k < SORT_ITEMS; k++) peers[k] = __match_any_sync(ALL_LANES, digits[k]);
    UNROLLED for (int k = 0; k < SORT_ITEMS; k++) {
        const u32 before = peers[k] & ((1U << lane) - 1);
        __syncwarp();
        ranks[k] = in_warp[warp][digits[k]] + __popc(before);
        __syncwarp();
        if (!before) in_warp[warp][digits[k]] = ranks[k] + __popc(peers[k]);
    }
    barrier();
    int total = 0, carry = 0;
    UNROLLED for (int k = 0; k < OWN_DIGITS; total += counts[k++]) {
        counts[k] = 0;
        UNROLLED for (int other = 0; other < WARPS; other++) counts[k] += in_warp[other][first_digit + k];
    }
    const int start = total = scan_block(total, carry, add_pair<int>);
    UNROLLED for (int k = 0; k < OWN_DIGITS * WARPS; k++) {
        u16 &entry = in_warp[k % WARPS][first_digit + k / WARPS];
        const int count = entry;
        entry = total;
        total += count;
    }
    barrier();
    UNROLLED for (int k = 0; k < SORT_ITEMS; k++) ranks[k] += in_warp[warp][digits[k]];
    return start;
}

// Moves the keys of one part to their places in the order of a digit, given how many of each digit there are
// in `earlier` parts and in `all`. Positions move too, if they have somewhere to go; null ones stand for 0,
// 1, 2, ... The part is sorted in shared memory first, so that neighbouring threads write neighbouring
// places.
INLINE void move_by_digit(const u64 *keys, const i64 *positions, i64 first, i64 end, int shift,
                          const i64 *earlier, const i64 *all, u64 *moved_keys, i64 *moved_positions) {
    __shared__ u64 staged[SORT_PART];
    __shared__ i64 offsets[DIGITS]; // from a place in the part to one in the row
    const int self = threadIdx.x, first_digit = self * OWN_DIGITS;
    const auto source = [&](int k) { return first + (self / WARP * SORT_ITEMS + k) * WARP + self % WARP; };
    u64 own_keys[SORT_ITEMS];
    int digits[SORT_ITEMS], ranks[SORT_ITEMS], counts[OWN_DIGITS];
    i64 starts[OWN_DIGITS], total = 0, carry = 0;
    UNROLLED for (int k = 0; k < SORT_ITEMS; k++) own_keys[k] = keys[index_min(source(k), end - 1)];
    UNROLLED for (int k = 0; k < OWN_DIGITS; total += all[first_digit + k++]) starts[k] =
        total + earlier[first_digit + k];
    UNROLLED for (int k = 0; k < SORT_ITEMS; k++) digits[k] =
        source(k) < end ? digit_of(own_keys[k], shift) : DIGITS - 1;

    i64 lower = scan_block(total, carry, add_pair<i64>);
    lower -= rank_in_part(digits, ranks, counts);
    UNROLLED for (int k = 0; k < OWN_DIGITS; lower -= counts[k++]) offsets[first_digit + k] =
        lower + starts[k];
    UNROLLED for (int k = 0; k < SORT_ITEMS; k++) staged[ranks[k]] = own_keys[k];
    barrier();
    i64 places[SORT_ITEMS];
    UNROLLED for (int k = 0; k < SORT_ITEMS; k++) {
        const int at = k * BLOCK_THREADS + self;
        places[k] = offsets[digit_of(staged[at], shift)] + at;
        if (first + at < end) moved_keys[places[k]] = staged[at];
    }
    if (!moved_positions) return;
    barrier();
    UNROLLED for (int k = 0; k < SORT_ITEMS; k++) staged[ranks[k]] =
        positions ? positions[index_min(source(k), end - 1)] : source(k);
    barrier();
    UNROLLED for (int k = 0; k < SORT_ITEMS; k++) {
        if (first + k * BLOCK_THREADS + self < end)
            moved_positions[places[k]] = staged[k * BLOCK_THREADS + self];
    }
}
