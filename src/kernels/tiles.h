// The register tiles of matmul.c. Each keeps a few rows and vectors of sums in registers through one block of
// the reduction. There is a function for every step and size.
#pragma once

#include "crossed.h"
#include "steps.h"

enum {
    TILE_VECTORS = REGISTER_COUNT / 8, // the sums take three quarters of the registers
    TILE_COLUMNS = TILE_VECTORS * LANES,
};

// Some whole runs, or a part of one.
typedef struct {
    const char *left;
    const i64 *run_offsets;
    i64 run_count;
    i64 start, length; // within each run: in bytes of the left side, and in steps
    i64 last_bytes;    // of the left side in the last step, if they do not fill a word; otherwise 0
    i64 row_bytes;     // from one row of the panel to the next
    i64 sums_stride;
    i64 code_bits, header_rows;
    boolean continues; // the sums hold the results of earlier blocks
    // While one block is multiplied, the next is fetched: `pace` bytes at each step of each tile.
    const char *ahead;
    i64 pace;
} Block;

typedef void Tile(Block *block, const i64 *rows, const char *panel, f32 *sums);
typedef Tile *const Tiles[TILE_ROWS][TILE_VECTORS];

// Covers `pace` bytes with few repeats, since even a repeated fetch takes a place in the queue.
INLINE void fetch_into_l2(const char *ahead, i64 pace, i64 most_pace) {
    const i64 most_lines = (most_pace + CACHE_LINE - 1) / CACHE_LINE;
    __builtin_prefetch(ahead, 0, 2);
    if (most_lines < 2 || pace <= CACHE_LINE) return;
    __builtin_prefetch(ahead + CACHE_LINE, 0, 2);
    if (most_lines < 3 || pace <= 2L * CACHE_LINE) return;
    __builtin_prefetch(ahead + 2L * CACHE_LINE, 0, 2);
    __builtin_prefetch(ahead + 3L * CACHE_LINE, 0, 2);
}

// Hides where an address came from. Otherwise gcc keeps every address of a tile on the stack, for its stores.
INLINE const f32 *afresh(const f32 *address) {
    __asm__("" : "+r"(address));
    return address;
}

#define EACH_ROW(m) EACH_BELOW(m, height, TILE_ROWS)
#define EACH_VECTOR(n) EACH_BELOW(n, vectors, TILE_VECTORS)

// One step of a tile, for which each row of the left side has `bytes` at `offset`.
INLINE void take_step(Step step, int height, int vectors, vf32 tile[][TILE_VECTORS], const char *const *row,
                      i64 offset, i64 bytes, const char *panel) {
    EACH_BELOW(phase, step >= PLAIN_PAIRS ? 2 : 1, 2) {
        vu32 weights[TILE_VECTORS];
        EACH_VECTOR(n) { weights[n] = weights_in_phase(step, panel + n * LANES * weight_bytes(step), phase); }
        EACH_ROW(m) {
            vu32 factor = factor_in_phase(step, row[m] + offset, bytes, phase);
            EACH_VECTOR(n) { tile[m][n] = accumulate(step, factor, weights[n], tile[m][n]); }
        }
    }
}

// Half of a crossed step, which is three rows of the panel.
INLINE void take_crossed_half(boolean turned, int height, int vectors, vf32 tile[][TILE_VECTORS],
                              const char *const *row, i64 offset, const char *panel) {
    vf32 w0[TILE_VECTORS], w1[TILE_VECTORS];
    EACH_VECTOR(n) {
        w0[n] = load_vf32((const f32 *)panel + n * LANES);
        w1[n] = load_vf32((const f32 *)panel + PANEL_WIDTH + n * LANES);
    }
    EACH_ROW(m) {
        vf32 x0 = splat_vf32(((const f32 *)(row[m] + offset))[0]),
             x1 = splat_vf32(((const f32 *)(row[m] + offset))[1]);
        EACH_VECTOR(n) { tile[m][n] = accumulate_crossed(turned, x0, x1, w0[n], w1[n], tile[m][n]); }
    }
    take_step(CROSSED, height, vectors, tile, row, offset + 2 * sizeof(f32), sizeof(f32),
              panel + 2 * sizeof(f32[PANEL_WIDTH]));
}

typedef struct {
    vf32 scales, zeros;
    u32 mask;
} Decoder;

// For vector n of the run that starts with `header`.
INLINE Decoder decoder_of(const Block *block, const char *header, i64 n) {
    u32 levels = 1U << block->code_bits;
    return (Decoder){load_vf32((const f32 *)header + n * LANES),
                     block->header_rows > 1 ? load_vf32((const f32 *)(header + block->row_bytes) + n * LANES)
                                            : splat_vf32((f32)levels / 2),
                     levels - 1};
}

INLINE vf32 decode(Decoder decoder, const char *words, i64 n, u32 shift) {
    vu32 codes = (vu32)load_vf32((const f32 *)words + n * LANES) >> shift & decoder.mask;
    return (cast_vf32_vi32((vi32)codes) - decoder.zeros) * decoder.scales;
}

// A step for each code in a word.
INLINE void take_codes(int height, int vectors, vf32 tile[][TILE_VECTORS], const char *const *row, i64 offset,
                       const Block *block, const char *header, const char *panel) {
    Decoder decoders[TILE_VECTORS];
    EACH_VECTOR(n) { decoders[n] = decoder_of(block, header, n); }
    for (u32 shift = 0; shift < 32; shift += (u32)block->code_bits, offset += sizeof(f32)) {
        vf32 weights[TILE_VECTORS];
        EACH_VECTOR(n) { weights[n] = decode(decoders[n], panel, n, shift); }
        EACH_ROW(m) {
            vf32 factor = splat_vf32(*(const f32 *)(row[m] + offset));
            EACH_VECTOR(n) { tile[m][n] = fma_vf32(factor, weights[n], tile[m][n]); }
        }
    }
}

// `step`, `height` and `vectors` are constants, so the arrays become registers.
INLINE void multiply_tile(Step step, int height, int vectors, Block *block, const i64 *rows,
                          const char *panel, f32 *sums) {
    vf32 tile[TILE_ROWS][TILE_VECTORS];
    EACH_ROW(m) {
        EACH_VECTOR(n) { tile[m][n] = splat_vf32(0); }
    }
    if (block->continues) {
        EACH_ROW(m) {
            const f32 *from = afresh(sums + m * block->sums_stride);
            EACH_VECTOR(n) { tile[m][n] = load_vf32(from + n * LANES); }
        }
    }

    const i64 last_bytes = element_bytes(step) < 4 ? block->last_bytes : 0;
    const i64 length = block->length - (last_bytes > 0), row_bytes = block->row_bytes, pace = block->pace;
    const i64 step_bytes = step == CODES ? 4 * (32 / (i32)block->code_bits) : 4;
    const char *ahead = block->ahead;
    for (i64 run = 0; run < block->run_count; run++) {
        const char *row[TILE_ROWS], *header = panel;
        EACH_ROW(m) {
            row[m] = block->left + ((rows[m] + block->run_offsets[run]) * element_bytes(step) + block->start);
        }
        for (i64 k = 0; step == CODES && k < block->header_rows; k++, panel += row_bytes, ahead += pace)
            fetch_into_l2(ahead, pace, weight_bytes(step) * vectors * LANES);
        i64 k = 0;
        while (step == CROSSED && k + CROSSED_STEP <= length) {
            EACH_BELOW(half, 2, 2) {
                __builtin_prefetch(ahead, 0, 2);
                __builtin_prefetch(ahead + CACHE_LINE, 0, 2);
                take_crossed_half(half, height, vectors, tile, row, k * step_bytes, panel);
                k += CROSSED_HALF, panel += CROSSED_HALF * sizeof(f32[PANEL_WIDTH]),
                    ahead += CROSSED_HALF * pace;
            }
        }
        for (; k < length; k++, panel += row_bytes, ahead += pace) {
            fetch_into_l2(ahead, pace, weight_bytes(step) * vectors * LANES);
            if (step == CODES)
                take_codes(height, vectors, tile, row, k * step_bytes, block, header, panel);
            else
                take_step(step, height, vectors, tile, row, k * step_bytes, 4, panel);
        }
        if (!last_bytes) continue;
        take_step(step, height, vectors, tile, row, length * step_bytes, takes_pairs(step) ? 2 : last_bytes,
                  panel);
        panel += row_bytes;
    }
    block->ahead = ahead;

    const i64 stride = block->sums_stride;
    EACH_ROW(m) {
        EACH_VECTOR(n) { store_vf32(sums + m * stride + n * LANES, tile[m][n]); }
    }
}

#undef EACH_ROW
#undef EACH_VECTOR

// X(step, height, vectors) for each tile. A panel can be narrower than the widest one only with AVX-512.
#define EACH_LOW_HEIGHT(X, step, wide)                                                                       \
    X(step, 1, wide) X(step, 2, wide) X(step, 3, wide) X(step, 4, wide) X(step, 5, wide)
#define EACH_HEIGHT(X, step, wide) EACH_LOW_HEIGHT(X, step, wide) X(step, 6, wide)
#if LANES == 16
#define EACH_TILE(X, step)                                                                                   \
    EACH_HEIGHT(X, step, 1) EACH_HEIGHT(X, step, 2) EACH_HEIGHT(X, step, 3) EACH_HEIGHT(X, step, 4)
#else
#define EACH_TILE(X, step) EACH_HEIGHT(X, step, TILE_VECTORS)
#endif

#define DEFINE_TILE(step, height, vectors)                                                                   \
    static void step##_##height##_by_##vectors(Block *block, const i64 *rows, const char *panel,             \
                                               f32 *sums) {                                                  \
        multiply_tile(step, height, vectors, block, rows, panel, sums);                                      \
    }
#define LIST_TILE(step, height, vectors) [(height)-1][(vectors)-1] = step##_##height##_by_##vectors,
// Each step has a table of its own, so that a model links only the tiles that it uses.
#define DEFINE_TILES(step)                                                                                   \
    EACH_TILE(DEFINE_TILE, step) static Tiles TILES_OF_##step = {EACH_TILE(LIST_TILE, step)}

DEFINE_TILES(FLOATS);
DEFINE_TILES(BF16_WEIGHTS);
DEFINE_TILES(F16_WEIGHTS);
DEFINE_TILES(CODES);
DEFINE_TILES(PLAIN_PAIRS);
DEFINE_TILES(PLAIN_QUADS);
EACH_LOW_HEIGHT(DEFINE_TILE, CROSSED, TILE_VECTORS)
static Tiles TILES_OF_CROSSED = {EACH_LOW_HEIGHT(LIST_TILE, CROSSED, TILE_VECTORS)};
#if LANES == 16
DEFINE_TILES(PAIRS);
DEFINE_TILES(QUADS);
#define BEST_TILES(step) (has_dot_instruction(step) ? &TILES_OF_##step : &TILES_OF_PLAIN_##step)
#else
#define BEST_TILES(step) (&TILES_OF_PLAIN_##step)
#endif
