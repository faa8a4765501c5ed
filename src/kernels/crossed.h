// Products with a third fewer multiplications, which crossed.c explains.
#pragma once

#include "kernels.h"

enum {
    CROSSED_HALF = 3,                // terms: a crossed pair and a plain one
    CROSSED_STEP = 2 * CROSSED_HALF, // the second pair has the other sign
    CROSSED_TILE_ROWS = 5,
};

// Whether they are faster on this CPU.
MICRO_KERNEL boolean has_spare_adders(void);

// With which the product of terms k and k + 1 counts in a row's or a column's own sum, within whole steps.
INLINE f32 crossed_sign(i64 k) { return (f32)((k % CROSSED_STEP == 0) - (k % CROSSED_STEP == CROSSED_HALF)); }

INLINE i64 prepared_row_length(i64 depth) {
    return (depth + 2L * WIDEST_LANES - 1) / WIDEST_LANES * WIDEST_LANES;
}

// Scales a row for weights whose root mean square is `weight_size`, which is between 2^-30 and 2^30, and
// writes two more floats after it. `prepared` may be x. The row at `upcoming`, which need not exist, is
// fetched meanwhile.
MICRO_KERNEL void prepare_crossed_row(const f32 *x, i64 depth, const f32 *upcoming, f32 weight_size,
                                      f32 *prepared);
// The same for a left side of multiply_panel. Each row becomes one run, and `rows` then say where it is.
MICRO_KERNEL void prepare_crossed_rows(const f32 *left, i64 *rows, i64 row_count, const i64 *run_offsets,
                                       i64 run_count, i64 run_length, f32 weight_size, f32 *prepared);
// multiply_panel but for rounding, given prepared rows, a panel whose stride is PANEL_WIDTH, and each
// column's own sum. It may write that many sums in a row. A row that is not finite, or is very large or
// small, gets the very sums of multiply_panel.
MICRO_KERNEL void multiply_crossed(PANEL_PARAMETERS(f32, f32, f32), const f32 *column_products);

// The part of it that the register tiles do.
MICRO_KERNEL void take_crossed_steps(PANEL_PARAMETERS(f32, f32, f32));
