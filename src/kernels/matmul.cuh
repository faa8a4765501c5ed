// One tile of a matmul. Each warp reads its operands straight into the registers that the tensor cores take,
// so warps only meet at the end. Those that have no outputs to themselves take slices of the depth, which are
// added in a fixed order.
#pragma once

#include "block.cuh"
#include "fragments.cuh"

// The left side is `runs` runs of `length` elements, at left[row_offset(row) + run_offset(run)]. If it is
// ALIGNED, the length and the offsets are multiples of 4. Each run is a whole number of steps, with zeros to
// fill it, and the right side is packed as [group of columns, step, column, depth].
template <bool ALIGNED, class Left, class Right, class RowOffset, class RunOffset> struct Product {
    const Left *left;
    RowOffset row_offset;
    RunOffset run_offset;
    i64 runs, length;
    const Right *right;

    INLINE u32 steps_in_run() const { return (length + STEP_DEPTH - 1) / STEP_DEPTH; }
    INLINE u32 steps() const { return runs * steps_in_run(); }
    INLINE const Right *column(i64 n) const {
        return right + (n / GROUP * steps() * GROUP + n % GROUP) * STEP_DEPTH;
    }

    // From `first` on, of a step of the row that starts at `row`.
    INLINE Four<Left> left_four(const Left *row, u32 step, int first) const {
        const u32 run = runs == 1 ? 0 : step / steps_in_run();
        const i64 at = (i64)(step - run * steps_in_run()) * STEP_DEPTH + first;
        const Left *start = row + (run_offset(run) + at);
        if constexpr (ALIGNED) {
            return length % STEP_DEPTH == 0 || at < length ? *(const Four<Left> *)start : Four<Left>{};
        } else {
            Left elements[4];
            UNROLLED for (int k = 0; k < 4; k++) elements[k] = at + k < length ? start[k] : 0;
            return Four<Left>::of(elements);
        }
    }

    INLINE Four<Right> right_four(const Right *column, u32 step, int first) const {
        return *(const Four<Right> *)(column + (i64)step * GROUP * STEP_DEPTH + first);
    }

    INLINE f32 checked(f32 sum, i64 row, i64 n) const {
        if (sizeof(Left) + sizeof(Right) == 2 * sizeof(bf16) || is_finite(sum)) return sum;
        sum = 0;
#pragma unroll 1
        for (i64 at = 0; at < (i64)steps() * STEP_DEPTH; at += 4) {
            const Four<Left> x = left_four(left + row_offset(row), at / STEP_DEPTH, at % STEP_DEPTH);
            const Four<Right> y = right_four(column(n), at / STEP_DEPTH, at % STEP_DEPTH);
            UNROLLED for (int k = 0; k < 4; k++) sum = fma_f32(x[k], y[k], sum);
            if (sum != sum) break;
        }
        return sum;
    }
};

// A warp has HIGH x WIDE groups of sums, and a block has DOWN x ACROSS x SLICES warps. A warp loads AHEAD
// steps while it multiplies as many.
template <int HIGH, int WIDE, int DOWN, int ACROSS, int SLICES, int AHEAD> struct Tile {
    static constexpr int THREADS = WARP * DOWN * ACROSS * SLICES, COLUMNS = ACROSS * WIDE * GROUP;
    // The tensor cores take two groups of rows at once, which is a band.
    static constexpr int BANDS = (HIGH + 1) / 2, BAND_ROWS = HIGH > 1 ? 2 * GROUP : GROUP;

    i64 first_row, rows, first_column, columns;
    f32 sums[BANDS][WIDE][4];

    static INLINE int across() { return threadIdx.x / WARP % ACROSS; }
    static INLINE int down() { return threadIdx.x / (WARP * ACROSS) % DOWN; }
    static INLINE int slice() { return SLICES > 1 ? threadIdx.x / (WARP * ACROSS * DOWN) : 0; }
    static INLINE int member() { return threadIdx.x % WARP / 4; } // of each group

    template <class P> INLINE void multiply(const P &product) {
        u32 steps = product.steps();
        asm("" : "+r"(steps)); // NVRTC would unroll a known count whatever the pragma says, and spill
        const int first = threadIdx.x % 4 * 4;
        // Past the edge a tile repeats its last row or column, so that loads need no guard.
        decltype(product.left) row_starts[HIGH];
        decltype(product.right) column_starts[WIDE];
        UNROLLED for (int m = 0; m < HIGH; m++) row_starts[m] =
            product.left +
            product.row_offset(index_min(first_row + (down() * HIGH + m) * GROUP + member(), rows - 1));
        UNROLLED for (int n = 0; n < WIDE; n++) column_starts[n] =
            product.column(index_min(first_column + (across() * WIDE + n) * GROUP + member(), columns - 1));

        decltype(product.left_four(0, 0, 0)) lefts[AHEAD][HIGH];
        decltype(product.right_four(0, 0, 0)) rights[AHEAD][WIDE];
        const auto fetch = [&](u32 start) {
            UNROLLED for (int stage = 0; stage < AHEAD; stage++) {
                const u32 step = min_u32(start + stage * SLICES, steps - 1);
                UNROLLED for (int n = 0; n < WIDE; n++) rights[stage][n] =
                    product.right_four(column_starts[n], step, first);
                UNROLLED for (int m = 0; m < HIGH; m++) lefts[stage][m] =
                    product.left_four(row_starts[m], step, first);
            }
        };
        fetch(slice());
#pragma unroll 1
        for (u32 start = slice(); start < steps; start += AHEAD * SLICES) {
            // A wait for one load is a wait for all in flight, so the next only start when these are all
            // taken.
            decltype(split(lefts[0][0])) row_parts[AHEAD][2 * BANDS] = {};
            decltype(split(rights[0][0])) column_parts[AHEAD][WIDE];
            UNROLLED for (int stage = 0; stage < AHEAD; stage++) {
                UNROLLED for (int n = 0; n < WIDE; n++) column_parts[stage][n] = split(rights[stage][n]);
                UNROLLED for (int m = 0; m < HIGH; m++) row_parts[stage][m] = split(lefts[stage][m]);
            }
            fetch(start + AHEAD * SLICES);
            UNROLLED for (int stage = 0; stage < AHEAD; stage++) {
                if (stage && start + stage * SLICES >= steps) break;
                UNROLLED for (int band = 0; band < BANDS; band++)
                    multiply_parts(row_parts[stage][2 * band], row_parts[stage][2 * band + 1],
                                   column_parts[stage], sums[band]);
            }
        }
    }

    // One band of each warp, laid out so that neighbouring threads can finish neighbouring columns.
    typedef f32 Staged[SLICES][DOWN * BAND_ROWS][COLUMNS + GROUP];
    static INLINE Staged &staged() {
        __shared__ __align__(8) Staged memory;
        return memory;
    }

    INLINE void stage(int chosen) const {
        f32 *own =
            &staged()[slice()][down() * BAND_ROWS + member()][across() * WIDE * GROUP + threadIdx.x % 4 * 2];
        UNROLLED for (int band = 0; band < BANDS; band++) {
            if (band != chosen) continue; // an index that varied would move the sums out of registers
            UNROLLED for (int n = 0; n < WIDE; n++) {
                UNROLLED for (int half = 0; half < BAND_ROWS / GROUP; half++) *
                    (float2 *)(own + half * GROUP * (COLUMNS + GROUP) +
                               n * GROUP) = {sums[band][n][2 * half], sums[band][n][2 * half + 1]};
            }
        }
    }

    // Several results are computed before any is stored, so that their loads overlap.
    template <class P, class Finish, class Put>
    INLINE void deliver(int band, const P &product, Finish finish, Put put) const {
        constexpr int COUNT = DOWN * BAND_ROWS * COLUMNS, AT_ONCE = COUNT >= 4 * THREADS   ? 4
                                                                    : COUNT >= 2 * THREADS ? 2
                                                                                           : 1;
        static_assert(THREADS % COLUMNS == 0, "a thread stays in one column");
        const int across = threadIdx.x % COLUMNS;
        const i64 column = first_column + across;
        const auto row_of = [&](int at) {
            return first_row + (at / BAND_ROWS * BANDS + band) * BAND_ROWS + at % BAND_ROWS;
        };
#pragma unroll 1
        for (int first = threadIdx.x / COLUMNS; first < DOWN * BAND_ROWS;
             first += AT_ONCE * THREADS / COLUMNS) {
            if (column >= columns || row_of(first) >= rows) break;
            f32 totals[AT_ONCE];
            decltype(finish(0, 0, totals)) results[AT_ONCE];
            UNROLLED for (int k = 0; k < AT_ONCE; k++) {
                const int at = first + k * THREADS / COLUMNS;
                totals[k] = staged()[0][at][across];
                UNROLLED for (int other = 1; other < SLICES; other++) totals[k] +=
                    staged()[other][at][across];
                totals[k] = product.checked(totals[k], index_min(row_of(at), rows - 1), column);
            }
            UNROLLED for (int k = 0; k < AT_ONCE; k++) results[k] =
                finish(index_min(row_of(first + k * THREADS / COLUMNS), rows - 1), column, &totals[k]);
            UNROLLED for (int k = 0; k < AT_ONCE; k++) {
                const i64 row = row_of(first + k * THREADS / COLUMNS);
                if (row < rows) put(row, column, &results[k]);
            }
        }
    }
};

// put(row, column, &finish(row, column, &sum)) for each sum of the tile.
template <class Tile, bool ALIGNED, class Left, class RowOffset, class RunOffset, class Right, class Finish,
          class Put>
INLINE void multiply_tile(i64 first_row, i64 rows, i64 first_column, i64 columns, const Left *left,
                          RowOffset row_offset, RunOffset run_offset, i64 runs, i64 length,
                          const Right *right, Finish finish, Put put) {
    const Product<ALIGNED, Left, Right, RowOffset, RunOffset> product = {left, row_offset, run_offset,
                                                                         runs, length,     right};
    Tile tile = {first_row, rows, first_column, columns};
    if (product.steps()) tile.multiply(product);
#pragma unroll 1
    for (int band = 0; band < Tile::BANDS; band++) {
        barrier();
        tile.stage(band);
        barrier();
        tile.deliver(band, product, finish, put);
    }
}
