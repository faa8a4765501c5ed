// multiply_panel cuts the reduction into blocks that stay in the cache, and each block into register tiles.
// Partial sums rest in `sums` between blocks, so no cut changes a bit.
#if defined(__aarch64__) && !defined(__clang__)
// Scheduling ahead of register allocation loads all of a step's factors first, and so spills the sums.
#pragma GCC optimize("no-schedule-insns", "fp-contract=off")
#endif
#include "crossed.h"
#include "steps.h"

enum {
    TILE_VECTORS = REGISTER_COUNT / 8, // the sums take three quarters of the registers
    TILE_COLUMNS = TILE_VECTORS * LANES,
    L1_BLOCK_BYTES = 24 << 10,
    L2_BLOCK_BYTES = 128 << 10,
    MANY_ROWS = 16,          // enough that arithmetic takes longer than fetching the panel from memory
    LONGEST_CHAIN = 1 << 15, // of multiply-adds; past any layer's depth, and short of where its errors matter
    DECODING_ROWS = 25,      // enough to repay a pass of its own for decoding
    PART_TERMS = 1 << 11,
    PART_ROWS = 8 * TILE_ROWS,
};

_Static_assert(LONGEST_CODE_RUN <= L1_BLOCK_BYTES / PANEL_WIDTH, "no block may cut a run of codes");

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

// X(step, height, vectors) for each tile. Only where tiles are wider than WIDEST_LANES can a panel be
// narrower.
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
