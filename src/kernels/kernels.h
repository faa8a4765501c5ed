// The micro-kernels that generated CPU code calls. They neither allocate nor fail, and any count may be 0.
// Their data layouts are the same for every vector width, so all CPUs share one copy of the weights.
#pragma once

#include "scalar.h"

// Marks the declaration of each function that is not static, so that a model emitted as C can make it so.
#ifndef MICRO_KERNEL
#define MICRO_KERNEL
#endif

enum {
    WIDEST_LANES = 16, // f32 lanes of the widest vector; every other width divides it
    PANEL_WIDTH = 64,  // columns of a full panel
    TILE_ROWS = 6,     // rows that are multiplied at once
    LONGEST_CODE_RUN = 128,
    CACHE_LINE = 64,
};

#define PANEL_PARAMETERS(Left, Weight, Sum)                                                                  \
    const Left *left, const i64 *rows, i64 row_count, const i64 *run_offsets, i64 run_count, i64 run_length, \
        const Weight *panel, i64 panel_stride, i64 width, const Weight *upcoming, Sum sums[],                \
        i64 sums_stride

// sums[m * sums_stride + n] = the sum over run and k of
//     left[rows[m] + run_offsets[run] + k] * panel[(run * run_length + k) * panel_stride + n],
// for m < row_count and n < width. Each sum is one chain of multiply-adds in that order, starting from 0,
// unless it has more than 2^15 terms.
// `width` <= `panel_stride` <= PANEL_WIDTH make whole cache lines of sums. `panel` and `sums` are aligned to
// 64 bytes. `upcoming`, unless null, is the next panel of the same size, whose start is prefetched meanwhile.
MICRO_KERNEL void multiply_panel(PANEL_PARAMETERS(f32, f32, f32));
// The same for other types. A panel of bf16 or finite f16 gives the sums that it would as f32, bit for bit.
#define PANEL_KERNEL(T, Weight) MICRO_KERNEL void multiply_##Weight##_panel(PANEL_PARAMETERS(T, Weight, T))
PANEL_KERNEL(f32, bf16);
PANEL_KERNEL(f32, f16);
PANEL_KERNEL(f64, f64);
PANEL_KERNEL(i32, i32);
PANEL_KERNEL(i64, i64);
// In these a panel's row has a 32-bit word for each column, with the next two or four of a run's elements.
// Zeros fill a run's last word. Of a pair the second product is added first, and subnormals may count as 0.
MICRO_KERNEL void multiply_pairs(PANEL_PARAMETERS(bf16, bf16, f32));
MICRO_KERNEL void multiply_quads(PANEL_PARAMETERS(u8, i8, i32));
// A weight is (code - zero) * scale. A run has a row of f32 scales, then one of zeros if it `has_zeros`,
// which are otherwise 2^(bits - 1), and then words full of codes, low bits first. `bits` is 2, 4 or 8, and a
// run has at most LONGEST_CODE_RUN codes.
MICRO_KERNEL void multiply_codes(PANEL_PARAMETERS(f32, u32, f32), i64 bits, boolean has_zeros);

// The offset of the panel that a thread is likely to want next. That is `in_turn` until it has no panel left
// in its share of the tasks. It then goes on to the next layer's weights, which start at `end`: to its own
// part of them if there are too few blocks of rows to go round.
INLINE i64 upcoming_panel(i64 in_turn, i64 panels_left, i64 task, i64 tasks, i64 blocks, i64 threads, i64 end,
                          i64 following) {
    i64 dealt = (task + 1) * threads, thread = (dealt - 1) / tasks;
    if (panels_left || dealt + threads <= (thread + 1) * tasks) return in_turn;
    return blocks < threads ? end + following / threads * thread : end;
}

// Starts to bring bytes into the cache. They need not exist.
INLINE void fetch_run(const void *first, i64 bytes) {
    const char *line = (const char *)first - (u64)first % CACHE_LINE;
    for (; line < (const char *)first + bytes; line += CACHE_LINE) __builtin_prefetch(line, 0, 2);
}

// The same for bytes that are about to be written.
INLINE void claim_run(const void *first, i64 bytes) {
    const char *line = (const char *)first - (u64)first % CACHE_LINE;
    for (; line < (const char *)first + bytes; line += CACHE_LINE) __builtin_prefetch(line, 1);
}

// to[column * to_stride + row] = from[row * from_stride + column], for a whole block of rows and columns.
// Writes nothing else.
MICRO_KERNEL void transpose_block(const f32 *from, i64 from_stride, i64 rows, i64 columns, f32 *to,
                                  i64 to_stride);

// Replaces the first `length` scores of each row by exp(score - the row's greatest), and sets scales[row] to
// 1 over their sum. Where the softmax is NaN, the scale is too; with `drops_nan` the row and its scale are
// then 0. A row of no scores has scale 0. Rows are aligned to 64 bytes, and may be overwritten up to the
// next 64.
MICRO_KERNEL void exponentiate_rows(f32 *scores, i64 stride, i64 rows, i64 length, boolean drops_nan,
                                    f32 *scales);

// Writes the first `count` positions of keys[0..length), in stable ascending order. Keys are overwritten.
// `spare` has room for 3 * length items.
MICRO_KERNEL void sort_positions(u64 *keys, i64 length, i64 count, u64 *spare, i64 *positions);

// One buffer in a thread's scratch. The sanitizer sees only the ends of allocations, so there each gets one.
#ifdef __SANITIZE_ADDRESS__
#define SCRATCH(Element, count, address) __builtin_alloca_with_align(sizeof(Element) * (count), 8 * 64)
#else
#define SCRATCH(Element, count, address) (address)
#endif
