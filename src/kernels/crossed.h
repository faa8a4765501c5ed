// Products with a third fewer multiplications, which crossed.c explains. The left side has one run, and the
// panel's stride is PANEL_WIDTH.
#pragma once

#include "kernels.h"

enum {
    CROSSED_HALF = 3,                // terms: a crossed pair and a plain one
    CROSSED_STEP = 2 * CROSSED_HALF, // the second pair has the other sign
    CROSSED_TILE_ROWS = 5,
    MOST_CROSSED_ROWS = 24 * CROSSED_TILE_ROWS,
};

// Whether they are faster on this CPU.
MICRO_KERNEL boolean has_spare_adders(void);

// With which the product of terms k and k + 1 counts in a row's or a column's own sum, for a k in a whole
// step.
INLINE f32 crossed_sign(i64 k) { return (f32)((k % CROSSED_STEP == 0) - (k % CROSSED_STEP == CROSSED_HALF)); }

INLINE i64 prepared_row_length(i64 depth) {
    return (depth + 2L * WIDEST_LANES - 1) / WIDEST_LANES * WIDEST_LANES;
}

// Scales the rows of a left side for weights whose root mean square is `weight_size`, which is between 2^-30
// and 2^30. `prepared` is aligned to 64 bytes.
MICRO_KERNEL void prepare_crossed_rows(const f32 *left, const i64 *rows, i64 row_count, i64 depth,
                                       f32 weight_size, f32 *prepared);
// multiply_panel but for rounding, given those rows and each column's own sum. It writes PANEL_WIDTH sums in
// a row. A row that is not finite, or is very large or small, gets the very sums of multiply_panel.
MICRO_KERNEL void multiply_crossed(PANEL_PARAMETERS(f32, f32, f32), const f32 *prepared,
                                   const f32 *column_products);

// The part of it that matmul.c's tiles do.
MICRO_KERNEL void take_crossed_steps(PANEL_PARAMETERS(f32, f32, f32));
