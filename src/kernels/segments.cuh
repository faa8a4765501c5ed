// What a scatter does with its sorted updates. Each thread calls these on its own.
#pragma once

#include "block.cuh"

// The totals of WIDTH columns of one target, which share the work of finding each update.
template <class T, int WIDTH> struct Totals {
    i64 columns[WIDTH];
    T at[WIDTH];

    template <class Item, class Combine> INLINE void take(i64 first, i64 end, Item item, Combine combine) {
        constexpr int AT_ONCE = WIDTH > 1 ? 4 : 8;
#pragma unroll 1
        for (; first < end; first += AT_ONCE) {
            T items[AT_ONCE][WIDTH];
            UNROLLED for (int k = 0; k < AT_ONCE; k++) {
                UNROLLED for (int n = 0; n < WIDTH; n++) items[k][n] =
                    item(index_min(first + k, end - 1), columns[n]);
            }
            UNROLLED for (int k = 0; k < AT_ONCE; k++) {
                UNROLLED for (int n = 0; n < WIDTH; n++) at[n] =
                    first + k < end ? combined(combine, at[n], items[k][n]) : at[n];
            }
        }
    }
};

template <class T, class Item, class Combine>
INLINE T fold_run(T identity, i64 run, i64 column, Item item, Combine combine) {
    Totals<T, 1> totals = {{column}, {identity}};
    totals.take(run * SEGMENT_FAN, (run + 1) * SEGMENT_FAN, item, combine);
    return totals.at[0];
}

// Combines the items from `first` to `end` into every `stride`th column. Those of each aligned run of
// SEGMENT_FAN are already combined in `run`, and each aligned SEGMENT_FAN of those in `long_run`. So a target
// that takes most of the updates costs few steps.
template <class T, int WIDTH, class Get, class Put, class Item, class Run, class LongRun, class Combine>
INLINE void fold_segment(i64 first, i64 end, i64 column, i64 stride, i64 columns, Get get, Put put, Item item,
                         Run run, LongRun long_run, Combine combine) {
    if (first == end) return;
    Totals<T, WIDTH> totals;
    UNROLLED for (int n = 0; n < WIDTH; n++) totals.at[n] =
        get(totals.columns[n] = column + n * stride < columns ? column + n * stride : column);
    const i64 first_run = (first + SEGMENT_FAN - 1) / SEGMENT_FAN, end_run = end / SEGMENT_FAN;
    const i64 first_long = (first_run + SEGMENT_FAN - 1) / SEGMENT_FAN, end_long = end_run / SEGMENT_FAN;
    const bool has_runs = first_run < end_run, has_long = first_long < end_long;
    totals.take(first, has_runs ? first_run * SEGMENT_FAN : end, item, combine);
    if (has_runs) {
        totals.take(first_run, has_long ? first_long * SEGMENT_FAN : end_run, run, combine);
        if (has_long) {
            totals.take(first_long, end_long, long_run, combine);
            totals.take(end_long * SEGMENT_FAN, end_run, run, combine);
        }
        totals.take(end_run * SEGMENT_FAN, end, item, combine);
    }
    UNROLLED for (int n = 0; n < WIDTH; n++) {
        if (column + n * stride < columns) put(totals.columns[n], &totals.at[n]);
    }
}
