// multiply_panel cuts the reduction into blocks that stay in the cache, and each block into register tiles.
// Partial sums rest in `sums` between blocks, so no cut changes a bit.
#include "kernels.h"
#include "vector.h"

enum {
    TILE_VECTORS = REGISTER_COUNT / 8, // the sums take three quarters of the registers
    TILE_COLUMNS = TILE_VECTORS * LANES,
    CACHE_LINE = 64,
    L1_BLOCK_BYTES = 24 << 10,
    L2_BLOCK_BYTES = 128 << 10,
    MANY_ROWS = 16,          // enough that arithmetic takes longer than fetching the panel from memory
    LONGEST_CHAIN = 1 << 15, // of multiply-adds; past any layer's depth, and short of where its errors matter
    PART_TERMS = 1 << 11,
    PART_ROWS = 8 * TILE_ROWS,
};

typedef enum { AS_F32, AS_BF16, AS_F16, FORMAT_COUNT } Format;

INLINE i64 weight_bytes(Format format) { return format == AS_F32 ? sizeof(f32) : sizeof(u16); }

// The arguments of multiply_panel.
typedef struct {
    const f32 *left;
    const i64 *rows;
    i64 row_count;
    const i64 *run_offsets;
    i64 run_count, run_length;
    const char *panel;
    i64 panel_stride, width;
    const char *upcoming;
    f32 *sums;
    i64 sums_stride;
    Format format; // of the panel
} Product;

// Some whole runs, or a part of one.
typedef struct {
    const f32 *left;
    const i64 *run_offsets;
    i64 run_count;
    i64 start, length; // within each run
    i64 step;          // from one row of the panel to the next, in bytes
    i64 sums_stride;
    boolean continues; // the sums hold the results of earlier blocks
    // While one block is multiplied, the next is fetched: `pace` bytes at each step of each tile.
    const char *ahead;
    i64 pace;
} Block;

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

INLINE vf32 load_weights(const void *from, Format format) {
    if (format == AS_F32) return load_vf32(from);
    return format == AS_BF16 ? load_bf16_vf32(from) : load_finite_f16_vf32(from);
}

// `height`, `vectors` and `format` are constants, so the arrays become registers.
INLINE void multiply_tile(int height, int vectors, Format format, Block *block, const i64 *rows,
                          const char *panel, f32 *sums) {
    const i64 bytes = weight_bytes(format);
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

    const i64 length = block->length, step = block->step, pace = block->pace;
    const char *ahead = block->ahead;
    for (i64 run = 0; run < block->run_count; run++) {
        const f32 *row[TILE_ROWS];
        EACH_ROW(m) { row[m] = block->left + (rows[m] + block->run_offsets[run] + block->start); }
        for (i64 k = 0; k < length; k++, panel += step, ahead += pace) {
            fetch_into_l2(ahead, pace, bytes * vectors * LANES);
            vf32 weights[TILE_VECTORS];
            EACH_VECTOR(n) { weights[n] = load_weights(panel + n * LANES * bytes, format); }
            EACH_ROW(m) {
                vf32 factor = splat_vf32(row[m][k]);
                EACH_VECTOR(n) { tile[m][n] = fma_vf32(factor, weights[n], tile[m][n]); }
            }
        }
    }
    block->ahead = ahead;

    const i64 stride = block->sums_stride;
    EACH_ROW(m) {
        EACH_VECTOR(n) { store_vf32(sums + m * stride + n * LANES, tile[m][n]); }
    }
}

// X(format, height, vectors) for each tile. Only where tiles are wider than WIDEST_LANES can a panel be
// narrower.
#define EACH_HEIGHT(X, as, wide)                                                                             \
    X(as, 1, wide) X(as, 2, wide) X(as, 3, wide) X(as, 4, wide) X(as, 5, wide) X(as, 6, wide)
#if LANES == 16
#define EACH_TILE(X, as)                                                                                     \
    EACH_HEIGHT(X, as, 1) EACH_HEIGHT(X, as, 2) EACH_HEIGHT(X, as, 3) EACH_HEIGHT(X, as, 4)
#else
#define EACH_TILE(X, as) EACH_HEIGHT(X, as, TILE_VECTORS)
#endif
#define EACH_FORMAT(X) EACH_TILE(X, AS_F32) EACH_TILE(X, AS_BF16) EACH_TILE(X, AS_F16)

typedef void Tile(Block *block, const i64 *rows, const char *panel, f32 *sums);

#define DEFINE_TILE(format, height, vectors)                                                                 \
    static void tile_##height##_by_##vectors##_##format(Block *block, const i64 *rows, const char *panel,    \
                                                        f32 *sums) {                                         \
        multiply_tile(height, vectors, format, block, rows, panel, sums);                                    \
    }
#define LIST_TILE(format, height, vectors)                                                                   \
    [format][(height)-1][(vectors)-1] = tile_##height##_by_##vectors##_##format,

EACH_FORMAT(DEFINE_TILE)
static Tile *const TILES[FORMAT_COUNT][TILE_ROWS][TILE_VECTORS] = {EACH_FORMAT(LIST_TILE)};

static i64 divide_up(i64 x, i64 y) { return (x + y - 1) / y; }

// Tiles differ in height by one at most, since a short tile spends its time on loads. `next` may be null.
static void multiply_block(const Product *p, Block *block, const char *panel, const char *next) {
    i64 tiles = divide_up(p->row_count, TILE_ROWS), columns = index_min(p->width, TILE_COLUMNS);
    i64 least_height = p->row_count / tiles, taller_tiles = p->row_count % tiles;
    block->ahead = next ? next : panel;
    block->pace = next ? divide_up(columns * weight_bytes(p->format), tiles) : 0;
    for (i64 tile = 0, row = 0; tile < tiles; tile++) {
        i64 height = least_height + (tile < taller_tiles);
        Tile *multiply_one = TILES[p->format][height - 1][columns / LANES - 1];
        for (i64 column = 0; column < p->width; column += columns)
            multiply_one(block, p->rows + row, panel + column * weight_bytes(p->format),
                         p->sums + row * p->sums_stride + column);
        row += height;
    }
}

// The most rows of the panel in a block. Deep blocks save and restore the sums less often. But with few rows
// L2 is busy taking in the next block, so tiles after the first should find this one in L1.
static i64 block_depth(const Product *p) {
    boolean has_one_tile = p->row_count <= TILE_ROWS && p->width <= TILE_COLUMNS;
    return (has_one_tile || p->row_count >= MANY_ROWS ? L2_BLOCK_BYTES : L1_BLOCK_BYTES) /
           (p->width * weight_bytes(p->format));
}

// The size of the fewest near-equal parts of `total` that are at most `limit` each.
static i64 even_part(i64 total, i64 limit) {
    return total <= limit ? total : divide_up(total, divide_up(total, limit));
}

static void multiply_blocks(const Product *p) {
    Block block = {
        .left = p->left, .step = p->panel_stride * weight_bytes(p->format), .sums_stride = p->sums_stride};
    const char *panel = p->panel, *end = panel + p->run_count * p->run_length * block.step;
    if (panel == end) return multiply_block(p, &block, panel, 0); // a block of no runs stores zeros
    i64 depth = block_depth(p), length = even_part(p->run_length, depth);
    i64 runs = p->run_count > 1 && p->run_length < depth ? even_part(p->run_count, depth / p->run_length) : 1;
    for (i64 run = 0; run < p->run_count; run += runs) {
        block.run_offsets = p->run_offsets + run;
        block.run_count = index_min(runs, p->run_count - run);
        for (block.start = 0; block.start < p->run_length; block.start += length) {
            block.length = index_min(length, p->run_length - block.start);
            const char *next = panel + block.run_count * block.length * block.step;
            multiply_block(p, &block, panel, next < end ? next : p->upcoming);
            block.continues = 1;
            panel = next;
        }
    }
}

// One chain would lose the small terms of a very long sum. So each part has its own, and those are added in
// f64. This takes the rows from `first_row`, and at most PART_ROWS of them.
static void multiply_parts(const Product *whole, i64 first_row) {
    f64 totals[PART_ROWS][PANEL_WIDTH];
    Product part = *whole;
    part.rows += first_row;
    part.row_count = index_min(PART_ROWS, whole->row_count - first_row);
    part.sums += first_row * part.sums_stride;
    part.upcoming = 0;
    i64 runs = index_max(PART_TERMS / whole->run_length, 1);
    for (i64 run = 0; run < whole->run_count; run += runs)
        for (i64 start = 0; start < whole->run_length; start += PART_TERMS) {
            part.left = whole->left + start;
            part.run_offsets = whole->run_offsets + run;
            part.run_count = index_min(runs, whole->run_count - run);
            part.run_length = index_min(PART_TERMS, whole->run_length - start);
            part.panel = whole->panel +
                         (run * whole->run_length + start) * part.panel_stride * weight_bytes(part.format);
            multiply_blocks(&part);
            for (i64 m = 0; m < part.row_count; m++)
                for (i64 n = 0; n < part.width; n++)
                    totals[m][n] = (run || start ? totals[m][n] : 0) + part.sums[m * part.sums_stride + n];
        }
    for (i64 m = 0; m < part.row_count; m++)
        for (i64 n = 0; n < part.width; n++) part.sums[m * part.sums_stride + n] = (f32)totals[m][n];
}

INLINE void multiply(Product *p) {
    static const i64 ONLY_RUN = 0;
    if (p->row_count == 0 || p->width == 0) return;
    if (!p->run_offsets) p->run_offsets = &ONLY_RUN;
    if (p->run_count * p->run_length <= LONGEST_CHAIN) return multiply_blocks(p);
    for (i64 row = 0; row < p->row_count; row += PART_ROWS) multiply_parts(p, row);
}

#define PRODUCT_OF_ARGUMENTS(format)                                                                         \
    (Product) {                                                                                              \
        left, rows, row_count, run_offsets, run_count, run_length, (const char *)panel, panel_stride, width, \
            (const char *)upcoming, sums, sums_stride, format                                                \
    }

void multiply_panel(const f32 *left, const i64 *rows, i64 row_count, const i64 *run_offsets, i64 run_count,
                    i64 run_length, const f32 *panel, i64 panel_stride, i64 width, const f32 *upcoming,
                    f32 *sums, i64 sums_stride) {
    multiply(&PRODUCT_OF_ARGUMENTS(AS_F32));
}

PANEL_KERNEL(f32, bf16) { multiply(&PRODUCT_OF_ARGUMENTS(AS_BF16)); }
PANEL_KERNEL(f32, f16) { multiply(&PRODUCT_OF_ARGUMENTS(AS_F16)); }
