// transpose_block moves squares of LANES by LANES elements through registers.
#include "kernels.h"
#include "vector.h"

enum { FEW_ROWS = LANES / 4 };

// Swapping one bit of the row number with the same bit of the lane number, for each bit, is a transposition.
#define FOR_UPPER_ROW(lane, bit) ((lane) & (bit) ? LANES + (lane) - (bit) : (lane))
#define FOR_LOWER_ROW(lane, bit) ((lane) & (bit) ? LANES + (lane) : (lane) + (bit))
#define SWAP_BIT(square, bit)                                                                                \
    UNROLLED for (int row = 0; row + (bit) < LANES; row++) {                                                 \
        if (row & (bit)) continue;                                                                           \
        vf32 upper = (square)[row], lower = (square)[row + (bit)];                                           \
        (square)[row] = __builtin_shufflevector(upper, lower, EACH_LANE(FOR_UPPER_ROW, bit));                \
        (square)[row + (bit)] = __builtin_shufflevector(upper, lower, EACH_LANE(FOR_LOWER_ROW, bit));        \
    }

// `rows` and `columns` are at most LANES.
INLINE void transpose_square(const f32 *from, i64 from_stride, i64 rows, i64 columns, f32 *to,
                             i64 to_stride) {
    vf32 square[LANES];
    UNROLLED for (int row = 0; row < LANES; row++) {
        if (row >= rows)
            square[row] = splat_vf32(0);
        else if (columns == LANES)
            square[row] = load_vf32(from + row * from_stride);
        else
            square[row] = load_masked_vf32(from + row * from_stride, lanes_below(columns));
    }
    SWAP_BIT(square, 1)
    SWAP_BIT(square, 2)
#if LANES > 4
    SWAP_BIT(square, 4)
#endif
#if LANES > 8
    SWAP_BIT(square, 8)
#endif
    EACH_BELOW(column, columns, LANES) {
        if (rows == LANES)
            store_vf32(to + column * to_stride, square[column]);
        else
            store_masked_vf32(to + column * to_stride, square[column], lanes_below(rows));
    }
}

// A few rows, such as an image's colours, would leave most of each square empty.
INLINE void interleave(const f32 *from, i64 from_stride, i64 rows, i64 columns, f32 *to, i64 to_stride) {
    for (i64 column = 0; column < columns; column++) EACH_BELOW(row, rows, FEW_ROWS) {
            to[column * to_stride + row] = from[row * from_stride + column];
        }
}

void transpose_block(const f32 *from, i64 from_stride, i64 rows, i64 columns, f32 *to, i64 to_stride) {
    if (rows <= FEW_ROWS) return interleave(from, from_stride, rows, columns, to, to_stride);
    for (i64 row = 0; row < rows; row += LANES) {
        for (i64 column = 0; column < columns; column += LANES) {
            const f32 *source = from + row * from_stride + column;
            f32 *target = to + column * to_stride + row;
            i64 height = index_min(rows - row, LANES), width = index_min(columns - column, LANES);
            // The first call has constant sizes, so it is compiled without masks.
            if (height == LANES && width == LANES)
                transpose_square(source, from_stride, LANES, LANES, target, to_stride);
            else
                transpose_square(source, from_stride, height, width, target, to_stride);
        }
    }
}
