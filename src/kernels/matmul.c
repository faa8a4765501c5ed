// multiply_panel cuts the reduction into blocks that stay in the cache, and each block into register tiles.
// Partial sums rest in `sums` between blocks, so no cut changes a bit.
#if defined(__aarch64__) && !defined(__clang__)
// Scheduling ahead of register allocation loads all of a step's factors first, and so spills the sums.
#pragma GCC optimize("no-schedule-insns", "fp-contract=off")
#endif
#include "tiles.h"

enum {
    L1_BLOCK_BYTES = 24 << 10,
    L2_BLOCK_BYTES = 128 << 10,
    MANY_ROWS = 16,          // enough that arithmetic takes longer than fetching the panel from memory
    LONGEST_CHAIN = 1 << 15, // of multiply-adds; past any layer's depth, and short of where its errors matter
    DECODING_ROWS = 25,      // enough to repay a pass of its own for decoding
    PART_TERMS = 1 << 11,
    PART_ROWS = 8 * TILE_ROWS,
};

_Static_assert(LONGEST_CODE_RUN <= L1_BLOCK_BYTES / PANEL_WIDTH, "no block may cut a run of codes");

// The arguments of multiply_panel, with a run's length in steps.
typedef struct {
    const char *left;
    const i64 *rows;
    i64 row_count;
    const i64 *run_offsets;
    i64 run_count, run_length;
    const char *panel;
    i64 panel_stride, width;
    const char *upcoming;
    f32 *sums;
    i64 sums_stride;
    Step step;
    Tiles *tiles;
    i64 last_bytes, code_bits, header_rows;
} Product;

static i64 divide_up(i64 x, i64 y) { return (x + y - 1) / y; }

// Tiles differ in height by one at most, since a short tile spends its time on loads. `next` may be null.
static void multiply_block(const Product *p, Block *block, const char *panel, const char *next) {
    i64 tiles = divide_up(p->row_count, p->step == CROSSED ? CROSSED_TILE_ROWS : TILE_ROWS),
        columns = index_min(p->width, TILE_COLUMNS);
    i64 least_height = p->row_count / tiles, taller_tiles = p->row_count % tiles;
    block->ahead = next ? next : panel;
    block->pace = next ? divide_up(columns * weight_bytes(p->step), tiles) : 0;
    for (i64 tile = 0, row = 0; tile < tiles; tile++) {
        i64 height = least_height + (tile < taller_tiles);
        Tile *multiply_one = (*p->tiles)[height - 1][columns / LANES - 1];
        for (i64 column = 0; column < p->width; column += columns)
            multiply_one(block, p->rows + row, panel + column * weight_bytes(p->step),
                         p->sums + row * p->sums_stride + column);
        row += height;
    }
}

// The most rows of the panel in a block. Deep blocks save and restore the sums less often. But with few rows
// L2 is busy taking in the next block, so tiles after the first should find this one in L1.
static i64 block_depth(const Product *p) {
    boolean has_one_tile = p->row_count <= TILE_ROWS && p->width <= TILE_COLUMNS;
    return (has_one_tile || p->row_count >= MANY_ROWS ? L2_BLOCK_BYTES : L1_BLOCK_BYTES) /
           (p->width * weight_bytes(p->step));
}

// The size of the fewest near-equal parts of `total` that are at most `limit` each.
static i64 even_part(i64 total, i64 limit) {
    return total <= limit ? total : divide_up(total, divide_up(total, limit));
}

static void multiply_blocks(const Product *p) {
    Block block = {.left = p->left,
                   .row_bytes = p->panel_stride * weight_bytes(p->step),
                   .sums_stride = p->sums_stride,
                   .code_bits = p->code_bits,
                   .header_rows = p->header_rows};
    const char *panel = p->panel,
               *end = panel + p->run_count * (p->header_rows + p->run_length) * block.row_bytes;
    if (panel == end) return multiply_block(p, &block, panel, 0); // a block of no runs stores zeros
    i64 depth = block_depth(p), length = even_part(p->run_length, depth);
    if (p->step == CROSSED) length = divide_up(length, CROSSED_STEP) * CROSSED_STEP;
    i64 runs = p->run_count > 1 && p->run_length < depth ? even_part(p->run_count, depth / p->run_length) : 1;
    for (i64 run = 0; run < p->run_count; run += runs) {
        block.run_offsets = p->run_offsets + run;
        block.run_count = index_min(runs, p->run_count - run);
        for (i64 start = 0; start < p->run_length; start += length) {
            block.start = 4 * start;
            block.length = index_min(length, p->run_length - start);
            block.last_bytes = start + length < p->run_length ? 0 : p->last_bytes;
            const char *next = panel + block.run_count * (p->header_rows + block.length) * block.row_bytes;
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
            part.left = whole->left + 4 * start;
            part.last_bytes = start + PART_TERMS < whole->run_length ? 0 : whole->last_bytes;
            part.run_offsets = whole->run_offsets + run;
            part.run_count = index_min(runs, whole->run_count - run);
            part.run_length = index_min(PART_TERMS, whole->run_length - start);
            part.panel = whole->panel + (run * (part.header_rows + whole->run_length) + start) *
                                            part.panel_stride * weight_bytes(part.step);
            multiply_blocks(&part);
            for (i64 m = 0; m < part.row_count; m++)
                for (i64 n = 0; n < part.width; n++)
                    totals[m][n] = (run || start ? totals[m][n] : 0) + part.sums[m * part.sums_stride + n];
        }
    for (i64 m = 0; m < part.row_count; m++)
        for (i64 n = 0; n < part.width; n++) part.sums[m * part.sums_stride + n] = (f32)totals[m][n];
}

static void decode_run(Block codes, const char *header, i64 width, f32 *weights) {
    for (i64 n = 0; n < width / LANES; n++) {
        Decoder decoder = decoder_of(&codes, header, n);
        const char *words = header + codes.header_rows * codes.row_bytes;
        f32 *to = weights + n * LANES;
        for (i64 k = 0; k < codes.length; k++, words += codes.row_bytes)
            for (u32 shift = 0; shift < 32; shift += (u32)codes.code_bits, to += width)
                store_vf32(to, decode(decoder, words, n, shift));
    }
}

// Many rows repay decoding each block just once, into a panel of floats that stays in L1.
static void multiply_decoded(const Product *p) {
    _Alignas(CACHE_LINE) f32 weights[LONGEST_CODE_RUN * PANEL_WIDTH];
    const Block codes = {.length = p->run_length,
                         .row_bytes = p->panel_stride * weight_bytes(CODES),
                         .code_bits = p->code_bits,
                         .header_rows = p->header_rows};
    Block block = {.left = p->left,
                   .length = p->run_length * 32 / p->code_bits,
                   .row_bytes = p->width * weight_bytes(FLOATS),
                   .sums_stride = p->sums_stride};
    Product floats = *p;
    floats.tiles = &TILES_OF_FLOATS;
    for (i64 first = 0; first < p->run_count; first += block.run_count) {
        block.run_offsets = p->run_offsets + first;
        block.run_count = index_min(LONGEST_CODE_RUN / block.length, p->run_count - first);
        for (i64 run = 0; run < block.run_count; run++)
            decode_run(codes, p->panel + (first + run) * (p->header_rows + p->run_length) * codes.row_bytes,
                       p->width, weights + run * block.length * p->width);
        multiply_block(&floats, &block, (const char *)weights, 0);
        block.continues = 1;
    }
}

INLINE void multiply(Product *p) {
    static const i64 ONLY_RUN = 0;
    if (p->row_count == 0 || p->width == 0) return;
    if (!p->run_offsets) p->run_offsets = &ONLY_RUN;
    i64 run_bytes = p->run_length * element_bytes(p->step);
    boolean is_long = !takes_quads(p->step) && p->run_count * p->run_length > LONGEST_CHAIN;
    p->last_bytes = run_bytes % 4;
    p->run_length = p->step == CODES ? p->run_length * p->code_bits / 32 : divide_up(run_bytes, 4);
    boolean decodes_first =
        p->step == CODES && p->row_count >= DECODING_ROWS && p->run_count && p->run_length;
    if (!is_long) return decodes_first ? multiply_decoded(p) : multiply_blocks(p);
    for (i64 row = 0; row < p->row_count; row += PART_ROWS) multiply_parts(p, row);
}

#define PRODUCT_OF_ARGUMENTS(...)                                                                            \
    (Product) {                                                                                              \
        (const char *)left, rows, row_count, run_offsets, run_count, run_length, (const char *)panel,        \
            panel_stride, width, (const char *)upcoming, (f32 *)sums, sums_stride, __VA_ARGS__               \
    }

void multiply_panel(PANEL_PARAMETERS(f32, f32, f32)) {
    multiply(&PRODUCT_OF_ARGUMENTS(FLOATS, &TILES_OF_FLOATS));
}

void take_crossed_steps(PANEL_PARAMETERS(f32, f32, f32)) {
    multiply(&PRODUCT_OF_ARGUMENTS(CROSSED, &TILES_OF_CROSSED));
}

PANEL_KERNEL(f32, bf16) { multiply(&PRODUCT_OF_ARGUMENTS(BF16_WEIGHTS, &TILES_OF_BF16_WEIGHTS)); }
PANEL_KERNEL(f32, f16) { multiply(&PRODUCT_OF_ARGUMENTS(F16_WEIGHTS, &TILES_OF_F16_WEIGHTS)); }

void multiply_pairs(PANEL_PARAMETERS(bf16, bf16, f32)) {
    multiply(&PRODUCT_OF_ARGUMENTS(PAIRS, BEST_TILES(PAIRS)));
}

void multiply_quads(PANEL_PARAMETERS(u8, i8, i32)) {
    multiply(&PRODUCT_OF_ARGUMENTS(QUADS, BEST_TILES(QUADS)));
}

void multiply_codes(PANEL_PARAMETERS(f32, u32, f32), i64 bits, boolean has_zeros) {
    multiply(&PRODUCT_OF_ARGUMENTS(CODES, &TILES_OF_CODES, .code_bits = bits, .header_rows = 1 + has_zeros));
}
