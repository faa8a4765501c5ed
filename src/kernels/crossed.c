// Winograd's inner product of 1968 takes two terms with one multiplication:
//
//     x0 * w0 + x1 * w1 = (x0 + w1) * (x1 + w0) - x0 * x1 - w0 * w1
//
// The last two products belong to a row and to a column, so each is summed just once. That leaves two
// additions and one multiply-add in place of two multiply-adds, which pays on a CPU whose adders are units of
// their own. With one plain term beside each such pair, all the units are busy.
//
// The additions round away whichever side is smaller, so each row is first scaled, by a power of two, to the
// size of the weights. Every other pair is taken as (x0 - w1) * (w0 - x1), which turns the sign of the two
// products, so that they do not pile up where x is all positive. The error is then about that of a plain sum.
#include "crossed.h"

#include "vector.h"

#if LANES == 16
#include <cpuid.h>

// Asking is slow in a virtual machine, so it is done once.
boolean has_spare_adders(void) {
    enum { ZEN_5 = 0x1a };
    static u32 known; // 1 for no, 2 for yes
    u32 answer = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (!answer) {
        u32 vendor, version, unused[3];
        __cpuid(0, unused[0], vendor, unused[1], unused[2]);
        __cpuid(1, version, unused[0], unused[1], unused[2]);
        answer = 1 + (vendor == signature_AMD_ebx && (version >> 8 & 0xf) + (version >> 20 & 0xff) >= ZEN_5);
        __atomic_store_n(&known, answer, __ATOMIC_RELAXED);
    }
    return answer == 2;
}
#else
boolean has_spare_adders(void) { return 0; }
#endif

// What follows the elements of a prepared row.
typedef struct {
    f32 products; // its sum of x0 * x1
    f32 unscale;  // 0 if it is all zeros; negative if it is to be multiplied plainly
} RowNote;

typedef struct {
    f32 squares, products, squared_products;
    boolean is_zero;
} RowSums;

enum {
    CHAINS = CROSSED_HALF, // vectors after which the signs repeat
    ROWS_AHEAD = 2,
};

#define SIGN_OF_LANE(lane, first) crossed_sign((first) + (lane))

INLINE f32 fold_chains(const vf32 chains[CHAINS]) { return fold_add_vf32(chains[0] + chains[1] + chains[2]); }

static RowSums sum_row(const f32 *x, i64 depth, const f32 *upcoming) {
    const i64 crossed = depth - depth % CROSSED_STEP;
    vf32 squares[CHAINS] = {0}, products[CHAINS] = {0}, squared_products[CHAINS] = {0};
    vmask zeros = splat_vmask(1);
    for (i64 start = 0; start < depth; start += (i64)CHAINS * LANES) {
        EACH_BELOW(chain, CHAINS, CHAINS) {
            const i64 at = start + chain * LANES;
            const boolean whole = start + (i64)CHAINS * LANES < crossed;
            __builtin_prefetch(upcoming + at);
            vf32 v = whole ? load_vf32(x + at) : load_masked_vf32(x + at, lanes_below(depth - at));
            vf32 next =
                whole ? load_vf32(x + at + 1) : load_masked_vf32(x + at + 1, lanes_below(crossed - at - 1));
            vf32 product = (vf32){EACH_LANE(SIGN_OF_LANE, chain * LANES)} * v * next;
            zeros = and_vmask(zeros, eq_vf32(v, splat_vf32(0)));
            squares[chain] = fma_vf32(v, v, squares[chain]);
            products[chain] += product;
            squared_products[chain] = fma_vf32(product, product, squared_products[chain]);
        }
    }
    return (RowSums){fold_chains(squares), fold_chains(products), fold_chains(squared_products),
                     !any_vmask(not_vmask(zeros))};
}

INLINE void copy_scaled(const f32 *from, i64 count, f32 scale, f32 *to) {
    i64 at = 0;
    for (; at + LANES <= count; at += LANES) store_vf32(to + at, load_vf32(from + at) * scale);
    vmask rest = lanes_below(count - at);
    if (at < count) store_masked_vf32(to + at, load_masked_vf32(from + at, rest) * scale, rest);
}

void prepare_crossed_row(const f32 *x, i64 depth, const f32 *upcoming, f32 weight_size, f32 *prepared) {
    const RowSums sums = sum_row(x, depth, upcoming);
    RowNote note = {0, sums.is_zero ? 0 : -1};
    f32 scale = 1;
    if (sums.squares > 0x1p-50F && sums.squares < 0x1p60F) { // which NaN fails
        // Its mean square; or more if its products are large, as when two outliers are neighbours.
        f32 fourth_power = (sums.squared_products + sums.products * sums.products) / (f32)depth;
        f32 square = max_f32(sums.squares / (f32)depth, sqrt_vf32(splat_vf32(fourth_power))[0]);
        // Half of an exponent is that of the square root.
        scale = from_bits_f32(((to_bits_f32(weight_size * weight_size / square) >> 24) + 64) << 23);
        note = (RowNote){sums.products * scale * scale, 1 / scale};
    }
    copy_scaled(x, depth, scale, prepared);
    *(RowNote *)(prepared + depth) = note;
}

void prepare_crossed_rows(const f32 *left, i64 *rows, i64 row_count, const i64 *run_offsets, i64 run_count,
                          i64 run_length, f32 weight_size, f32 *prepared) {
    const i64 depth = run_count * run_length;
    for (i64 m = 0; m < row_count; m++) {
        const f32 *x = left + rows[m], *upcoming = left + rows[index_min(m + ROWS_AHEAD, row_count - 1)];
        f32 *own = prepared + (rows[m] = m * prepared_row_length(depth));
        for (i64 run = 0; run_offsets && run < run_count; run++)
            copy_scaled(x + run_offsets[run], run_length, 1, own + run * run_length);
        prepare_crossed_row(run_offsets ? own : x, depth, run_offsets ? own : upcoming, weight_size, own);
    }
}

void multiply_crossed(PANEL_PARAMETERS(f32, f32, f32), const f32 *column_products) {
    take_crossed_steps(left, rows, row_count, run_offsets, run_count, run_length, panel, panel_stride,
                       PANEL_WIDTH, upcoming, sums, sums_stride);
    for (i64 m = 0; m < row_count; m++, sums += sums_stride) {
        const RowNote note = *(const RowNote *)(left + rows[m] + run_length);
        if (note.unscale < 0) {
            multiply_panel(left, rows + m, 1, run_offsets, run_count, run_length, panel, panel_stride, width,
                           0, sums, sums_stride);
            continue;
        }
        UNROLLED for (i64 n = 0; n < PANEL_WIDTH; n += LANES) {
            vf32 scaled = load_vf32(sums + n) - (load_vf32(column_products + n) + note.products);
            store_vf32(sums + n, fma_vf32(scaled, splat_vf32(note.unscale), splat_vf32(0)));
        }
    }
}
