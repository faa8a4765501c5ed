// multiply_panel cuts the reduction into blocks that stay in the cache, and each block into register tiles.
// Partial sums rest in `sums` between blocks, so no cut changes a bit.
#include "kernels.h"
#include "vector.h"

enum {
    TILE_VECTORS = REGISTER_COUNT / 8, // sums take three quarters of the registers
    TILE_COLUMNS = TILE_VECTORS * LANES,
    BLOCK_DEPTH = 256, // at most this many rows of the panel make a block
    CACHE_LINE = 64,
};

// Some whole runs, or a part of one.
typedef struct {
    const i64 *run_offsets;
    i64 run_count;
    i64 start, length; // within each run
    i64 width, sums_stride;
    boolean continues; // the sums hold the results of earlier blocks
    // While one block is multiplied, the next is fetched: `pace` bytes for each step of each tile.
    const char *ahead;
    i64 pace;
} Block;

typedef void Tile(Block *block, const f32 *const *rows, const f32 *panel, f32 *sums);

INLINE void fetch_into_l2(const char *address) { __builtin_prefetch(address, 0, 2); }

// `row_count` and `vectors` are constants, so the arrays become registers.
INLINE void multiply_tile(int row_count, int vectors, Block *block, const f32 *const *rows, const f32 *panel,
                          f32 *sums) {
    const i64 length = block->length, pace = block->pace, sums_stride = block->sums_stride;
    const i64 width = block->width;
    const char *ahead = block->ahead;
    vf32 tile[TILE_ROWS][TILE_VECTORS];
    UNROLLED for (int m = 0; m < row_count; m++) UNROLLED for (int n = 0; n < vectors; n++) tile[m][n] =
        block->continues ? load_vf32(sums + m * sums_stride + n * LANES) : splat_vf32(0);

    for (i64 run = 0; run < block->run_count; run++) {
        const f32 *row[TILE_ROWS];
        UNROLLED for (int m = 0; m < row_count; m++) row[m] =
            rows[m] + block->run_offsets[run] + block->start;
        for (i64 k = 0; k < length; k++, panel += width, ahead += pace) {
            fetch_into_l2(ahead);
            if (pace > CACHE_LINE)
                UNROLLED for (int line = 1; line < vectors * (int)sizeof(vf32) / CACHE_LINE; line++)
                    fetch_into_l2(ahead + line * CACHE_LINE);
            vf32 weights[TILE_VECTORS];
            UNROLLED for (int n = 0; n < vectors; n++) weights[n] = load_vf32(panel + n * LANES);
            UNROLLED for (int m = 0; m < row_count; m++) {
                vf32 factor = splat_vf32(row[m][k]);
                UNROLLED for (int n = 0; n < vectors; n++) tile[m][n] =
                    fma_vf32(factor, weights[n], tile[m][n]);
            }
        }
    }

    block->ahead = ahead;
    UNROLLED for (int m = 0; m < row_count; m++) UNROLLED for (int n = 0; n < vectors; n++)
        store_vf32(sums + m * sums_stride + n * LANES, tile[m][n]);
}

// Only a tile that is wider than WIDEST_LANES can meet a narrower panel.
#define EACH_HEIGHT(X, vectors)                                                                              \
    X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#if LANES == 16
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)
#else
#define EACH_TILE(X) EACH_HEIGHT(X, TILE_VECTORS)
#endif

#define X(height, vectors)                                                                                   \
    static void tile_##height##_by_##vectors(Block *block, const f32 *const *rows, const f32 *panel,         \
                                             f32 *sums) {                                                    \
        multiply_tile(height, vectors, block, rows, panel, sums);                                            \
    }
EACH_TILE(X)
#undef X

#define X(height, vectors) [(height)-1][(vectors)-1] = tile_##height##_by_##vectors,
static Tile *const TILES[TILE_ROWS][TILE_VECTORS] = {EACH_TILE(X)};
#undef X

static i64 divide_up(i64 x, i64 y) { return (x + y - 1) / y; }

// Tiles differ in height by one at most, since a short tile spends its time on loads.
static void multiply_block(Block *block, const f32 *const *rows, i64 row_count, const f32 *panel,
                           const f32 *next, f32 *sums) {
    i64 tiles = divide_up(row_count, TILE_ROWS), columns = index_min(block->width, TILE_COLUMNS);
    i64 least_height = row_count / tiles, taller_tiles = row_count % tiles;
    block->ahead = (const char *)(next ? next : panel);
    block->pace = next ? divide_up(columns * (i64)sizeof(f32), tiles) : 0;
    for (i64 tile = 0; tile < tiles; tile++) {
        i64 height = least_height + (tile < taller_tiles);
        for (i64 column = 0; column < block->width; column += columns)
            TILES[height - 1][columns / LANES - 1](block, rows, panel + column, sums + column);
        rows += height;
        sums += height * block->sums_stride;
    }
}

// The size of the fewest equal parts of `total` that are at most `limit` each.
static i64 even_part(i64 total, i64 limit) {
    return total <= limit ? total : divide_up(total, divide_up(total, limit));
}

void multiply_panel(const f32 *const *rows, i64 row_count, const i64 *run_offsets, i64 run_count,
                    i64 run_length, const f32 *panel, i64 width, const f32 *upcoming, f32 *sums,
                    i64 sums_stride) {
    if (row_count == 0) return;
    Block block = {.width = width, .sums_stride = sums_stride};
    if (run_count == 0 || run_length == 0) {
        multiply_block(&block, rows, row_count, panel, 0, sums);
        return;
    }
    const f32 *end = panel + run_count * run_length * width;
    i64 length = even_part(run_length, BLOCK_DEPTH);
    i64 runs = even_part(run_count, index_max(BLOCK_DEPTH / run_length, 1));
    for (i64 run = 0; run < run_count; run += runs) {
        block.run_offsets = run_offsets + run;
        block.run_count = index_min(runs, run_count - run);
        for (block.start = 0; block.start < run_length; block.start += length) {
            block.length = index_min(length, run_length - block.start);
            const f32 *next = panel + block.run_count * block.length * width;
            multiply_block(&block, rows, row_count, panel, next < end ? next : upcoming, sums);
            block.continues = 1;
            panel = next;
        }
    }
}
