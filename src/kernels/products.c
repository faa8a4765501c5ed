// Panels of the types other than f32, with one shape of register tile and no blocking.
#include "kernels.h"
#include "vector.h"

#define EACH_ROW(m) EACH_BELOW(m, TILE_ROWS, TILE_ROWS)
#define EACH_VECTOR(n) EACH_BELOW(n, VECTORS, VECTORS)

// A tile is LANES columns wide. Past the last row it repeats that row. `Lane` is T, or unsigned so as to
// wrap.
#define DEFINE_PANEL_KERNEL(T, Lane)                                                                         \
    PANEL_KERNEL(T, T) {                                                                                     \
        typedef Lane Vector __attribute__((vector_size(sizeof(vf32)), may_alias));                           \
        enum { VECTORS = sizeof(T) / sizeof(f32) };                                                          \
        (void)upcoming;                                                                                      \
        for (i64 column = 0; column < width; column += LANES)                                                \
            for (i64 first = 0; first < row_count; first += TILE_ROWS) {                                     \
                Vector tile[TILE_ROWS][VECTORS] = {0};                                                       \
                const T *weights = panel + column, *row[TILE_ROWS];                                          \
                for (i64 run = 0; run < run_count; run++) {                                                  \
                    EACH_ROW(m) {                                                                            \
                        row[m] = left + rows[index_min(first + m, row_count - 1)] +                          \
                                 (run_offsets ? run_offsets[run] : 0);                                       \
                    }                                                                                        \
                    for (i64 k = 0; k < run_length; k++, weights += panel_stride) {                          \
                        EACH_ROW(m) {                                                                        \
                            EACH_VECTOR(n) { tile[m][n] += (Lane)row[m][k] * ((const Vector *)weights)[n]; } \
                        }                                                                                    \
                    }                                                                                        \
                }                                                                                            \
                EACH_BELOW(m, row_count - first, TILE_ROWS) {                                                \
                    EACH_VECTOR(n) {                                                                         \
                        ((Vector *)(sums + (first + m) * sums_stride + column))[n] = tile[m][n];             \
                    }                                                                                        \
                }                                                                                            \
            }                                                                                                \
    }

DEFINE_PANEL_KERNEL(f64, f64)
DEFINE_PANEL_KERNEL(i32, u32)
DEFINE_PANEL_KERNEL(i64, u64)
