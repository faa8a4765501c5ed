// Panels of the types other than f32, with register tiles of one height and no blocking.
#include "kernels.h"
#include "vector.h"

enum { MOST_VECTORS = REGISTER_COUNT / 8 };

#define EACH_ROW(m) EACH_BELOW(m, TILE_ROWS, TILE_ROWS)
#define EACH_VECTOR(n) EACH_BELOW(n, vectors, MOST_VECTORS)

#define MULTIPLY_AND_ADD(sums, x, weights) (sums) += (x) * (weights)
#if LANES > 4
#define MULTIPLY_ADD_F64(sums, x, weights)                                                                   \
    __asm__("vfmadd231pd %2, %1, %0"                                                                         \
            : "+" REGISTER(sums)                                                                             \
            : REGISTER((x) - (__typeof__(sums)){0}), REGISTER(weights))
#else
#define MULTIPLY_ADD_F64 MULTIPLY_AND_ADD
#endif

// Past the last row a tile repeats that row. `Lane` is T, or unsigned so as to wrap.
#define DEFINE_PANEL_KERNEL(T, Lane, ACCUMULATE)                                                             \
    INLINE void multiply_##T##_strip(i64 vectors, const T *left, const i64 *rows, i64 row_count,             \
                                     const i64 *run_offsets, i64 run_count, i64 run_length, const T *panel,  \
                                     i64 panel_stride, T sums[], i64 sums_stride) {                          \
        typedef Lane Vector __attribute__((vector_size(sizeof(vf32)), may_alias));                           \
        for (i64 first = 0; first < row_count; first += TILE_ROWS) {                                         \
            Vector tile[TILE_ROWS][MOST_VECTORS];                                                            \
            EACH_ROW(m) {                                                                                    \
                EACH_VECTOR(n) { tile[m][n] = (Vector){0}; }                                                 \
            }                                                                                                \
            const T *weights = panel, *row[TILE_ROWS];                                                       \
            for (i64 run = 0; run < run_count; run++) {                                                      \
                EACH_ROW(m) {                                                                                \
                    row[m] = left + rows[index_min(first + m, row_count - 1)] +                              \
                             (run_offsets ? run_offsets[run] : 0);                                           \
                }                                                                                            \
                for (i64 k = 0; k < run_length; k++, weights += panel_stride) {                              \
                    EACH_ROW(m) {                                                                            \
                        EACH_VECTOR(n) {                                                                     \
                            ACCUMULATE(tile[m][n], (Lane)row[m][k], ((const Vector *)weights)[n]);           \
                        }                                                                                    \
                    }                                                                                        \
                }                                                                                            \
            }                                                                                                \
            EACH_BELOW(m, row_count - first, TILE_ROWS) {                                                    \
                EACH_VECTOR(n) { ((Vector *)(sums + (first + m) * sums_stride))[n] = tile[m][n]; }           \
            }                                                                                                \
        }                                                                                                    \
    }                                                                                                        \
    PANEL_KERNEL(T, T) {                                                                                     \
        const i64 lanes = sizeof(vf32) / sizeof(T);                                                          \
        (void)upcoming;                                                                                      \
        for (i64 column = 0; column < width; column += MOST_VECTORS * lanes)                                 \
            UNROLLED for (i64 vectors = 1; vectors <= MOST_VECTORS; vectors++) {                             \
                if (vectors != index_min((width - column) / lanes, MOST_VECTORS)) continue;                  \
                multiply_##T##_strip(vectors, left, rows, row_count, run_offsets, run_count, run_length,     \
                                     panel + column, panel_stride, sums + column, sums_stride);              \
            }                                                                                                \
    }

DEFINE_PANEL_KERNEL(f64, f64, MULTIPLY_ADD_F64)
DEFINE_PANEL_KERNEL(i32, u32, MULTIPLY_AND_ADD)
DEFINE_PANEL_KERNEL(i64, u64, MULTIPLY_AND_ADD)
