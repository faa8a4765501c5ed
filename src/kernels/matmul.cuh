// One tile of a matmul, in plain f32: finish(row, column, &sum) for the sums of left(row, k) * right(k,
// column). Threads that have no outputs to themselves take slices of the depth, which are added in a fixed
// order.
#pragma once

#include "block.cuh"

// What a tile covers of the whole product.
struct TileBounds {
    i64 first_row, rows, first_column, columns, depth;

    // Past the edge a tile repeats its last row or column, so that loads need no guard.
    INLINE i64 row(int k) const { return index_min(first_row + k, rows - 1); }
    INLINE i64 column(int k) const { return index_min(first_column + k, columns - 1); }
};

// COUNT floats of shared memory, as groups of four that lie `stride` apart.
template <int COUNT> INLINE void read_fours(const f32 *from, int stride, f32 *to) {
    UNROLLED for (int k = 0; k < COUNT / 4; k++) {
        const float4 four = *(const float4 *)(from + k * stride);
        to[4 * k] = four.x, to[4 * k + 1] = four.y, to[4 * k + 2] = four.z, to[4 * k + 3] = four.w;
    }
}

// Both sides pass through shared memory, STEP deep at a time, and each thread has SIDE x SIDE sums.
template <int ROWS, int COLUMNS, int SIDE, int STEP, class Left, class Right, class Finish>
INLINE void multiply_tile(i64 first_row, i64 rows, i64 first_column, i64 columns, i64 depth, Left left,
                          Right right, Finish finish) {
    constexpr int DOWN = ROWS / SIDE, ACROSS = COLUMNS / SIDE, SLICES = BLOCK_THREADS / (DOWN * ACROSS);
    constexpr int LEFT_LOADS = ROWS * STEP / BLOCK_THREADS, RIGHT_LOADS = COLUMNS * STEP / BLOCK_THREADS;
    constexpr int LEFT_STRIDE = ROWS + 4, STAGE = STEP * (LEFT_STRIDE + COLUMNS);
    static_assert(2 * STAGE >= BLOCK_THREADS * SIDE, "the sums pass through the same memory");
    __shared__ __align__(16) f32 staged[2 * STAGE];
    const TileBounds tile = {first_row, rows, first_column, columns, depth};
    const int self = threadIdx.x, across = self % ACROSS, down = self / ACROSS % DOWN,
              slice = self / (ACROSS * DOWN);

    // The next step's elements wait in registers while this step's are multiplied.
    f32 next_left[LEFT_LOADS], next_right[RIGHT_LOADS];
    auto fetch = [&](i64 start) {
        UNROLLED for (int n = 0; n < LEFT_LOADS; n++) {
            const i64 k = start + self % STEP;
            next_left[n] = k < depth ? left(tile.row(self / STEP + n * (BLOCK_THREADS / STEP)), k) : 0;
        }
        UNROLLED for (int n = 0; n < RIGHT_LOADS; n++) {
            const i64 k = start + self / COLUMNS + n * (BLOCK_THREADS / COLUMNS);
            next_right[n] = k < depth ? right(k, tile.column(self % COLUMNS)) : 0;
        }
    };
    f32 sums[SIDE][SIDE] = {};
    fetch(0);
    barrier();
    for (i64 start = 0; start < depth; start += STEP) {
        f32 *lefts = staged + (start & STEP ? STAGE : 0), *rights = lefts + STEP * LEFT_STRIDE;
        UNROLLED for (int n = 0; n < LEFT_LOADS; n++)
            lefts[self % STEP * LEFT_STRIDE + self / STEP + n * (BLOCK_THREADS / STEP)] = next_left[n];
        UNROLLED for (int n = 0; n < RIGHT_LOADS; n++) rights[self + n * BLOCK_THREADS] = next_right[n];
        barrier();
        fetch(start + STEP);
        UNROLLED for (int k = 0; k < STEP; k += SLICES) {
            f32 x[SIDE], y[SIDE];
            read_fours<SIDE>(lefts + (k + slice) * LEFT_STRIDE + 4 * down, 4 * DOWN, x);
            read_fours<SIDE>(rights + (k + slice) * COLUMNS + 4 * across, 4 * ACROSS, y);
            UNROLLED for (int m = 0; m < SIDE; m++) {
                UNROLLED for (int n = 0; n < SIDE; n++) sums[m][n] = fma_f32(x[m], y[n], sums[m][n]);
            }
        }
    }

    // One row of each thread's sums at a time, regrouped so that neighbouring threads finish neighbouring
    // columns.
    UNROLLED for (int m = 0; m < SIDE; m++) {
        barrier();
        UNROLLED for (int n = 0; n < SIDE; n++)
            staged[(slice * DOWN + down) * COLUMNS + n / 4 * 4 * ACROSS + 4 * across + n % 4] = sums[m][n];
        barrier();
#pragma unroll 1
        for (int at = self; at < DOWN * COLUMNS; at += BLOCK_THREADS) {
            f32 sum = staged[at];
            UNROLLED for (int other = 1; other < SLICES; other++) sum += staged[other * DOWN * COLUMNS + at];
            const i64 row = first_row + m / 4 * 4 * DOWN + at / COLUMNS * 4 + m % 4,
                      column = first_column + at % COLUMNS;
            if (row < rows && column < columns) finish(row, column, &sum);
        }
    }
}

// For few rows, where the time goes to waiting for the right side: it is read straight from memory, by as
// many threads as can be, each with one column and a thin slice of the depth.
template <int ROWS, int COLUMNS, class Left, class Right, class Finish>
INLINE void multiply_strip(i64 first_row, i64 rows, i64 first_column, i64 columns, i64 depth, Left left,
                           Right right, Finish finish) {
    constexpr int SLICES = BLOCK_THREADS / COLUMNS, AT_ONCE = ROWS > 4 ? 4 : 8;
    __shared__ f32 partial[ROWS][BLOCK_THREADS + COLUMNS];
    const TileBounds tile = {first_row, rows, first_column, columns, depth};
    const int self = threadIdx.x;
    f32 sums[ROWS] = {};
#pragma unroll AT_ONCE
    for (i64 k = self / COLUMNS; k < depth; k += SLICES) {
        const f32 factor = right(k, tile.column(self % COLUMNS));
        UNROLLED for (int m = 0; m < ROWS; m++) sums[m] = fma_f32(left(tile.row(m), k), factor, sums[m]);
    }
    barrier();
    UNROLLED for (int m = 0; m < ROWS; m++) partial[m][self] = sums[m];
    barrier();
    const i64 row = first_row + self / COLUMNS, column = first_column + self % COLUMNS;
    if (self >= ROWS * COLUMNS || row >= rows || column >= columns) return;
    f32 sum = 0;
    UNROLLED for (int slice = 0; slice < SLICES; slice++) sum +=
        partial[self / COLUMNS][slice * COLUMNS + self % COLUMNS];
    finish(row, column, &sum);
}
