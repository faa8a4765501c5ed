// The micro-kernels against plain loops. This file is built once for each instruction set that the host has.
#include <stdlib.h>

#include "kernel_testing.h"
#include "kernels/crossed.h"

#define UNTOUCHED 12345.0F
enum { MOST_ROWS = 64 };

static Fenced fenced_untouched(i64 count) {
    Fenced buffer = fenced_new(count, sizeof(f32));
    for (i64 at = 0; at < count; at++) ((f32 *)buffer.data)[at] = UNTOUCHED;
    return buffer;
}

// The items from the start of the first row to the end of the last.
static i64 span(i64 rows, i64 stride, i64 columns) { return rows ? (rows - 1) * stride + columns : 0; }

// Cuts the panel's elements short, and returns them as bf16.
static Fenced truncate_panel(f32 *panel, i64 count) {
    Fenced halves = fenced_new(count, sizeof(bf16));
    for (i64 at = 0; at < count; at++)
        panel[at] = widen_bf16(((bf16 *)halves.data)[at] = (bf16)(to_bits_f32(panel[at]) >> 16));
    return halves;
}

static void check_product(i64 row_count, i64 run_count, i64 run_length, i64 width, u64 *seed) {
    i64 row_length = span(run_count, run_length + 3, run_length), stride = width + 16 * random_below(seed, 2);
    i64 panel_stride = random_below(seed, 2) ? width : PANEL_WIDTH;
    Fenced input = fenced_random(row_count * row_length, seed);
    Fenced panel = fenced_random(run_count * run_length * panel_stride, seed);
    Fenced output = fenced_untouched(span(row_count, stride, width));
    Fenced row_list = fenced_new(row_count, sizeof(i64)), offset_list = fenced_new(run_count, sizeof(i64));
    const f32 *left = input.data, *weights = panel.data;
    i64 *rows = row_list.data, *offsets = offset_list.data;
    f32 *sums = output.data;
    for (i64 m = 0; m < row_count; m++) rows[m] = (row_count - 1 - m) * row_length;
    for (i64 run = 0; run < run_count; run++) offsets[run] = (run_count - 1 - run) * (run_length + 3);

    const f32 *upcoming = random_below(seed, 2) ? weights : NULL;
    if (random_below(seed, 2)) {
        multiply_panel(left, rows, row_count, offsets, run_count, run_length, weights, panel_stride, width,
                       upcoming, sums, stride);
    } else {
        Fenced halves = truncate_panel(panel.data, run_count * run_length * panel_stride);
        multiply_bf16_panel(left, rows, row_count, offsets, run_count, run_length, halves.data, panel_stride,
                            width, upcoming ? halves.data : NULL, sums, stride);
        fenced_free(halves);
    }

    for (i64 at = 0; at < span(row_count, stride, width); at++) {
        i64 m = at / stride, n = at % stride;
        f32 sum = n < width ? 0 : UNTOUCHED;
        for (i64 run = 0; run < run_count && n < width; run++)
            for (i64 k = 0; k < run_length; k++)
                sum = fma_f32(left[rows[m] + offsets[run] + k],
                              weights[(run * run_length + k) * panel_stride + n], sum);
        assert_same(sums[at], sum);
    }
    Fenced buffers[] = {input, panel, output, row_list, offset_list};
    for (int at = 0; at < LENGTH_OF(buffers); at++) fenced_free(buffers[at]);
}

static void every_tile_is_one_chain_of_multiply_adds(void **state) {
    u64 seed = 1;
    for (i64 rows = 0; rows <= 3 * TILE_ROWS + 1; rows++)
        for (i64 width = WIDEST_LANES; width <= PANEL_WIDTH; width += WIDEST_LANES)
            check_product(rows, 1 + random_below(&seed, 3), 1 + random_below(&seed, 20), width, &seed);
    (void)state;
}

// Row 0 is all zeros, and rows 1 to 4 cannot be crossed. The others are positive, and of many sizes.
static void check_crossed(i64 row_count, i64 depth, u64 *seed) {
    const f32 odd_ones[] = {0, INFINITY, NAN, 0x1p100F, 0x1p-100F};
    Fenced input = fenced_random(row_count * depth, seed), panel = fenced_random(depth * PANEL_WIDTH, seed);
    Fenced prepared = fenced_untouched(row_count * prepared_row_length(depth));
    _Alignas(64) f32 crossed[MOST_ROWS][PANEL_WIDTH], plain[MOST_ROWS][PANEL_WIDTH];
    f32 *left = input.data, *weights = panel.data, own_sums[PANEL_WIDTH] = {0}, sizes[MOST_ROWS];
    i64 rows[MOST_ROWS];
    for (i64 m = 0; m < row_count; m++) {
        rows[m] = (row_count - 1 - m) * depth;
        sizes[m] = m < LENGTH_OF(odd_ones) ? odd_ones[m] : ldexpf(1, (int)random_below(seed, 40) - 20);
        for (i64 k = 0; k < depth; k++)
            left[rows[m] + k] = fabsf(left[rows[m] + k]) * (m == 1 && k ? 1 : sizes[m]);
    }
    for (i64 at = 0; at < (depth - depth % CROSSED_STEP - 1) * PANEL_WIDTH; at++)
        own_sums[at % PANEL_WIDTH] +=
            crossed_sign(at / PANEL_WIDTH) * weights[at] * weights[at + PANEL_WIDTH];

    multiply_panel(left, rows, row_count, NULL, 1, depth, weights, PANEL_WIDTH, PANEL_WIDTH, NULL, plain[0],
                   PANEL_WIDTH);
    const i64 halves[] = {0, depth / 2}, runs = 2 - depth % 2;
    prepare_crossed_rows(left, rows, row_count, runs > 1 ? halves : NULL, runs, depth / runs, 0.6F,
                         prepared.data);
    multiply_crossed(prepared.data, rows, row_count, NULL, 1, depth, weights, PANEL_WIDTH, PANEL_WIDTH,
                     weights, crossed[0], PANEL_WIDTH, own_sums);
    for (i64 m = 0; m < row_count; m++)
        for (i64 n = 0; n < PANEL_WIDTH; n++)
            if (m < LENGTH_OF(odd_ones))
                assert_same(crossed[m][n], plain[m][n]);
            else
                assert_true(fabsf(crossed[m][n] - plain[m][n]) <= 4e-6F * sizes[m] * sqrtf((f32)depth));
    Fenced buffers[] = {input, panel, prepared};
    for (int at = 0; at < LENGTH_OF(buffers); at++) fenced_free(buffers[at]);
}

static void crossed_products_are_as_good_as_plain_ones(void **state) {
    const i64 depths[] = {5, 6, 47, 48, 49, 96, 101, 200, 1031};
    u64 seed = 6;
    for (int at = 0; at < LENGTH_OF(depths); at++)
        for (i64 rows = 1; rows <= MOST_ROWS; rows += 1 + rows / 4) check_crossed(rows, depths[at], &seed);
    (void)state;
}

static void every_finite_f16_is_widened_exactly(void **state) {
    _Alignas(64) f16 panel[PANEL_WIDTH];
    _Alignas(64) f32 sums[PANEL_WIDTH];
    const f32 one = 1;
    const i64 row = 0;
    for (u32 first = 0; first < 1 << 16; first += PANEL_WIDTH) {
        if (!isfinite(widen_f16((f16)first))) continue;
        for (u32 n = 0; n < PANEL_WIDTH; n++) panel[n] = (f16)(first + n);
        multiply_f16_panel(&one, &row, 1, NULL, 1, 1, panel, PANEL_WIDTH, PANEL_WIDTH, NULL, sums,
                           PANEL_WIDTH);
        for (u32 n = 0; n < PANEL_WIDTH; n++) assert_true(sums[n] == widen_f16(panel[n]));
    }
    (void)state;
}

static void blocking_changes_no_bit(void **state) {
    const i64 runs[][2] = {{0, 5},    {3, 0},   {1, 128}, {1, 129}, {1, 257}, {1, 513},
                           {1, 1537}, {2, 700}, {7, 21},  {9, 100}, {48, 16}, {700, 1}};
    u64 seed = 2;
    for (int at = 0; at < LENGTH_OF(runs); at++) {
        check_product(2, runs[at][0], runs[at][1], 48, &seed);
        check_product(13, runs[at][0], runs[at][1], PANEL_WIDTH, &seed);
    }
    check_product(97, 1, 600, 32, &seed);
    (void)state;
}

// Runs lie end to end, so a read past one finds the next, or the fence.
typedef struct {
    i64 rows, runs, length, width;
    i64 group; // 2 for pairs, 4 for quads
} Words;

static void fill_narrow(void *elements, i64 at, i64 group, u64 *seed) {
    if (group == 2)
        ((bf16 *)elements)[at] = narrow_bf16(random_real(seed));
    else
        ((u8 *)elements)[at] = (u8)random_bits(seed);
}

static i64 place_in_panel(Words w, i64 run, i64 k, i64 n) {
    return ((run * ((w.length + w.group - 1) / w.group) + k / w.group) * w.width + n) * w.group + k % w.group;
}

static void check_word_sum(Words w, const void *left, const void *panel, const void *sums, i64 m, i64 n) {
    f32 real = 0;
    i32 integer = 0;
    for (i64 run = 0; run < w.runs; run++)
        for (i64 step = 0; step <= w.length; step++) {
            i64 k = w.group == 2 ? step ^ 1 : step;
            if (k >= w.length) continue;
            i64 at = (m * w.runs + run) * w.length + k, place = place_in_panel(w, run, k, n);
            if (w.group == 2)
                real += widen_bf16(((const bf16 *)left)[at]) * widen_bf16(((const bf16 *)panel)[place]);
            else
                integer += ((const u8 *)left)[at] * ((const i8 *)panel)[place];
        }
    if (w.group == 2)
        assert_same(((const f32 *)sums)[m * w.width + n], real);
    else
        assert_int_equal(((const i32 *)sums)[m * w.width + n], integer);
}

static void check_words(Words w, u64 *seed) {
    size_t bytes = 4 / (size_t)w.group;
    Fenced left = fenced_new(w.rows * w.runs * w.length, bytes), sums = fenced_untouched(w.rows * w.width);
    Fenced panel = fenced_new(place_in_panel(w, w.runs, 0, 0), bytes);
    Fenced rows = fenced_new(w.rows, sizeof(i64)), offsets = fenced_new(w.runs, sizeof(i64));
    for (i64 m = 0; m < w.rows; m++) ((i64 *)rows.data)[m] = m * w.runs * w.length;
    for (i64 at = 0; at < w.rows * w.runs * w.length; at++) fill_narrow(left.data, at, w.group, seed);
    for (i64 run = 0; run < w.runs; run++) {
        ((i64 *)offsets.data)[run] = run * w.length;
        for (i64 at = 0; at < w.length * w.width; at++)
            fill_narrow(panel.data, place_in_panel(w, run, at / w.width, at % w.width), w.group, seed);
    }
    if (w.group == 2)
        multiply_pairs(left.data, rows.data, w.rows, offsets.data, w.runs, w.length, panel.data, w.width,
                       w.width, NULL, sums.data, w.width);
    else
        multiply_quads(left.data, rows.data, w.rows, offsets.data, w.runs, w.length, panel.data, w.width,
                       w.width, NULL, sums.data, w.width);
    for (i64 at = 0; at < w.rows * w.width; at++)
        check_word_sum(w, left.data, panel.data, sums.data, at / w.width, at % w.width);
    Fenced buffers[] = {left, panel, sums, rows, offsets};
    for (int at = 0; at < LENGTH_OF(buffers); at++) fenced_free(buffers[at]);
}

static void pairs_and_quads_have_the_same_sums_on_every_cpu(void **state) {
    u64 seed = 7;
    for (i64 group = 2; group <= 4; group += 2) {
        for (i64 rows = 0; rows <= 2 * TILE_ROWS + 1; rows++)
            for (i64 width = WIDEST_LANES; width <= PANEL_WIDTH; width += WIDEST_LANES)
                check_words((Words){rows, random_below(&seed, 4), random_below(&seed, 20), width, group},
                            &seed);
        for (i64 length = 2100; length < 2104; length++)
            check_words((Words){7, 2, length, PANEL_WIDTH, group}, &seed);
    }
    (void)state;
}

static void transposing_writes_only_the_block(void **state) {
    const i64 sizes[] = {0, 1, 3, 4, 8, 15, 16, 17, 32, 45};
    u64 seed = 3;
    for (int pair = 0; pair < LENGTH_OF(sizes) * LENGTH_OF(sizes); pair++) {
        i64 rows = sizes[pair / LENGTH_OF(sizes)], columns = sizes[pair % LENGTH_OF(sizes)];
        i64 from_stride = columns + random_below(&seed, 3), to_stride = rows + random_below(&seed, 3);
        Fenced input = fenced_random(span(rows, from_stride, columns), &seed);
        Fenced output = fenced_untouched(span(columns, to_stride, rows));
        f32 *from = input.data, *to = output.data;
        transpose_block(from, from_stride, rows, columns, to, to_stride);
        for (i64 at = 0; at < span(columns, to_stride, rows); at++) {
            i64 column = at / to_stride, row = at % to_stride;
            assert_same(to[at], row < rows ? from[row * from_stride + column] : UNTOUCHED);
        }
        fenced_free(input);
        fenced_free(output);
    }
    (void)state;
}

static void check_weights(const f32 *scores, const f32 *weights, i64 length, f32 scale) {
    f32 greatest = -INFINITY;
    for (i64 at = 0; at < length; at++) greatest = max_f32(greatest, scores[at]);
    f64 sum = 0;
    for (i64 at = 0; at < length; at++) {
        f64 x = scores[at] - greatest, exact = exp(x);
        if (x < -80)
            assert_same(weights[at], 0);
        else
            assert_true(fabs(weights[at] - exact) <= (3 - x) * 0x1p-23 * exact);
        sum += exact;
    }
    assert_true(length ? fabs(scale * sum - 1) < 2e-6 : scale == 0);
}

static void rows_are_exponentiated(void **state) {
    const i64 lengths[] = {0, 1, 3, 4, 15, 16, 17, 100, 509};
    u64 seed = 4;
    for (int trial = 0; trial < 8 * LENGTH_OF(lengths); trial++) {
        i64 rows = trial % 8, length = lengths[trial / 8], stride = (length + 15) / 16 * 16;
        Fenced before = fenced_new(rows * stride, sizeof(f32)), after = fenced_untouched(rows * stride);
        Fenced scales = fenced_untouched(rows);
        f32 *scores = before.data, *weights = after.data;
        for (i64 at = 0; at < rows * stride; at++) {
            f32 score = random_real(&seed) * (at / stride % 2 ? 60.0F : 2.0F) - 100;
            if (at % stride > 0 && random_below(&seed, 8) == 0) score = -INFINITY;
            weights[at] = scores[at] = at % stride < length ? score : NAN;
        }
        exponentiate_rows(weights, stride, rows, length, 0, scales.data);
        for (i64 row = 0; row < rows; row++)
            check_weights(scores + row * stride, weights + row * stride, length, ((f32 *)scales.data)[row]);
        fenced_free(before);
        fenced_free(after);
        fenced_free(scales);
    }
    (void)state;
}

static void undefined_rows_are_nan_or_dropped(void **state) {
    enum { LENGTH = 19, ROWS = 4 };
    for (int trial = 0; trial < 2 * LENGTH; trial++) {
        boolean drops_nan = trial % 2;
        _Alignas(64) f32 scores[ROWS][32] = {0};
        f32 scales[ROWS];
        scores[0][trial / 2] = NAN;
        scores[1][trial / 2] = INFINITY;
        for (int at = 0; at < LENGTH; at++) scores[2][at] = -INFINITY;
        exponentiate_rows((f32 *)scores, 32, ROWS, LENGTH, drops_nan, scales);
        for (int row = 0; row < 3; row++) {
            assert_same(scales[row], drops_nan ? 0 : NAN);
            for (int at = 0; at < LENGTH && drops_nan; at++) assert_same(scores[row][at], 0);
        }
        assert_same(scales[3], 1.0F / LENGTH);
        assert_same(scores[3][trial / 2], 1);
    }
    (void)state;
}

static int compare_pairs(const void *a, const void *b) {
    const u64 *x = a, *y = b;
    int field = x[0] == y[0];
    return (x[field] > y[field]) - (x[field] < y[field]);
}

static void check_sort(i64 length, i64 count, u64 varying, u64 *seed) {
    Fenced keys = fenced_new(length, sizeof(u64)), spare = fenced_new(3 * length, sizeof(u64));
    Fenced positions = fenced_new(count, sizeof(i64)), expected = fenced_new(length, sizeof(u64[2]));
    u64(*pairs)[2] = expected.data;
    for (i64 at = 0; at < length; at++) {
        ((u64 *)keys.data)[at] = pairs[at][0] = random_bits(seed) | ~varying;
        pairs[at][1] = (u64)at;
    }
    qsort(pairs, (size_t)length, sizeof *pairs, compare_pairs);
    sort_positions(keys.data, length, count, spare.data, positions.data);
    for (i64 at = 0; at < count; at++) assert_int_equal(((i64 *)positions.data)[at], pairs[at][1]);
    Fenced buffers[] = {keys, spare, positions, expected};
    for (int at = 0; at < LENGTH_OF(buffers); at++) fenced_free(buffers[at]);
}

static void sorting_is_stable(void **state) {
    const i64 lengths[] = {0, 1, 2, 9, 48, 49, 1000};
    const u64 varying[] = {0, 3, 0x8000000000100001, 0xffffffff, ~(u64)0};
    u64 seed = 5;
    for (int at = 0; at < LENGTH_OF(lengths); at++)
        for (int kind = 0; kind < LENGTH_OF(varying); kind++)
            for (i64 share = 1; share <= 1024; share *= 2)
                check_sort(lengths[at], lengths[at] / share, varying[kind], &seed);
    (void)state;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_tile_is_one_chain_of_multiply_adds),
        cmocka_unit_test(blocking_changes_no_bit),
        cmocka_unit_test(crossed_products_are_as_good_as_plain_ones),
        cmocka_unit_test(pairs_and_quads_have_the_same_sums_on_every_cpu),
        cmocka_unit_test(every_finite_f16_is_widened_exactly),
        cmocka_unit_test(transposing_writes_only_the_block),
        cmocka_unit_test(rows_are_exponentiated),
        cmocka_unit_test(undefined_rows_are_nan_or_dropped),
        cmocka_unit_test(sorting_is_stable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
