// One tile of attention's queries and channels. The keys pass by a tile at a time, and each query keeps the
// greatest score so far and rescales its sums when that grows, so the scores never reach memory.
#pragma once

#include "matmul.cuh"

// Each thread has QUERIES queries and CHANNELS channels. The functions are query(query, k), key(key, k),
// score(query, key, &dot), value(key, channel) and finish(query, channel, &result).
template <int QUERIES, int CHANNELS, class Query, class Key, class Score, class Value, class Finish>
INLINE void attend_tile(i64 first_query, i64 queries, i64 first_channel, i64 channels, i64 keys, i64 depth,
                        bool drops_nan, Query query, Key key, Score score, Value value, Finish finish) {
    constexpr int LANES = ATTENTION_GROUPS, KEYS = 4, STEP = 32, STRIDE = LANES * KEYS + 4,
                  WIDTH = LANES * CHANNELS;
    constexpr int QUERY_STRIDE = LANES * QUERIES + 4;
    __shared__ __align__(16) f32 staged[LANES * KEYS * STRIDE], values[LANES * KEYS * WIDTH];
    f32 *const staged_queries = staged, *const staged_keys = staged + STEP * STRIDE, *const weights = staged;
    const TileBounds tile = {first_query, queries, first_channel, channels, depth};
    const int self = threadIdx.x, lane = self % LANES, own = self / LANES * QUERIES;
    const f32 lowest = from_bits_f32(0xff800000);

    f32 greatest[QUERIES], totals[QUERIES] = {}, sums[QUERIES][CHANNELS] = {};
    UNROLLED for (int q = 0; q < QUERIES; q++) greatest[q] = lowest;
    for (i64 first_key = 0; first_key < keys; first_key += LANES * KEYS) {
        barrier();
        UNROLLED for (int at = self; at - self < LANES * KEYS * WIDTH; at += BLOCK_THREADS) values[at] =
            first_key + at / WIDTH < keys ? value(first_key + at / WIDTH, tile.column(at % WIDTH)) : 0;

        f32 dots[QUERIES][KEYS] = {};
        for (i64 start = 0; start < depth; start += STEP) {
            const i64 k = start + self % STEP;
            UNROLLED for (int n = 0; n < LANES * KEYS; n += BLOCK_THREADS / STEP) {
                const int row = n + self / STEP;
                staged_keys[self % STEP * STRIDE + row] =
                    k < depth ? key(index_min(first_key + row, keys - 1), k) : 0;
                if (n < LANES * QUERIES)
                    staged_queries[self % STEP * QUERY_STRIDE + row] =
                        k < depth ? query(tile.row(row), k) : 0;
            }
            barrier();
#pragma unroll 8
            for (int step = 0; step < STEP; step++) {
                f32 parts[KEYS];
                read_fours<KEYS>(staged_keys + step * STRIDE + KEYS * lane, 0, parts);
                UNROLLED for (int q = 0; q < QUERIES; q++) {
                    UNROLLED for (int n = 0; n < KEYS; n++) dots[q][n] =
                        fma_f32(staged_queries[step * QUERY_STRIDE + own + q], parts[n], dots[q][n]);
                }
            }
            barrier();
        }

        UNROLLED for (int q = 0; q < QUERIES; q++) {
            f32 top = greatest[q];
            UNROLLED for (int n = 0; n < KEYS; n++) {
                const i64 at = first_key + KEYS * lane + n;
                dots[q][n] = at < keys ? score(tile.row(own + q), at, &dots[q][n]) : lowest;
                top = at_least_f32(top, dots[q][n]);
            }
            top = fold_lanes<LANES>(top, [](f32 x, f32 y) { return at_least_f32(x, y); });
            // While every score is -infinity, subtracting that would make a NaN of what may yet be 0.
            const f32 shift = top == lowest ? 0 : top, decay = exp_f32(greatest[q] - shift);
            greatest[q] = top;
            totals[q] *= decay;
            UNROLLED for (int c = 0; c < CHANNELS; c++) sums[q][c] *= decay;
            UNROLLED for (int n = 0; n < KEYS; n++) totals[q] +=
                weights[(own + q) * STRIDE + KEYS * lane + n] = exp_f32(dots[q][n] - shift);
        }
        barrier();
#pragma unroll 2
        for (int first = 0; first < LANES * KEYS && first_key + first < keys; first += 4) {
            UNROLLED for (int q = 0; q < QUERIES; q++) {
                f32 four[4];
                read_fours<4>(weights + (own + q) * STRIDE + first, 0, four);
                UNROLLED for (int n = 0; n < 4; n++) {
                    UNROLLED for (int c = 0; c < CHANNELS; c++) sums[q][c] =
                        fma_f32(four[n], values[(first + n) * WIDTH + CHANNELS * lane + c], sums[q][c]);
                }
            }
        }
    }

    UNROLLED for (int q = 0; q < QUERIES; q++) {
        const f32 total = fold_lanes<LANES>(totals[q], [](f32 x, f32 y) { return x + y; });
        const bool vanishes = !keys || (drops_nan && !(total > 0));
        UNROLLED for (int c = 0; c < CHANNELS; c++) {
            const i64 row = first_query + own + q, channel = first_channel + CHANNELS * lane + c;
            const f32 result = vanishes ? 0 : sums[q][c] / total;
            if (row < queries && channel < channels) finish(row, channel, &result);
        }
    }
}
