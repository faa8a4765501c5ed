// One tile of attention's queries and channels. The keys pass by a tile at a time, and each query keeps the
// greatest score so far and rescales its sums when that grows, so the scores never reach memory.
#pragma once

#include "block.cuh"

// Four floats of shared memory.
INLINE void read_four(const f32 *from, f32 (&to)[4]) {
    const float4 four = *(const float4 *)from;
    to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
}

INLINE f32 lowest_score() { return from_bits_f32(0xff800000); }
// What is subtracted from the scores. While all are -infinity, that would make a NaN of what may yet be 0.
INLINE f32 score_shift(f32 greatest) { return greatest == lowest_score() ? 0 : greatest; }

INLINE f32 weighted_mean(f32 sum, f32 total, i64 keys, bool drops_nan) {
    return !keys || (drops_nan && !(total > 0)) ? 0 : sum / total;
}

// Each thread has QUERIES queries and CHANNELS channels. The functions are query(query, k), key(key, k),
// score(query, key, &dot), value(key, channel), and put(query, channel, &finish(query, channel, &mean)).
template <int QUERIES, int CHANNELS, class Query, class Key, class Score, class Value, class Finish,
          class Put>
INLINE void attend_tile(i64 first_query, i64 queries, i64 first_channel, i64 channels, i64 keys, i64 depth,
                        bool drops_nan, Query query, Key key, Score score, Value value, Finish finish,
                        Put put) {
    constexpr int LANES = ATTENTION_GROUPS, KEYS = 4, STEP = 32, STRIDE = LANES * KEYS + 4,
                  WIDTH = LANES * CHANNELS;
    constexpr int QUERY_STRIDE = LANES * QUERIES + 4;
    __shared__ __align__(16) f32 staged[LANES * KEYS * STRIDE], values[LANES * KEYS * WIDTH];
    f32 *const staged_queries = staged, *const staged_keys = staged + STEP * STRIDE, *const weights = staged;
    // Past the edge a tile repeats its last query or channel, so that loads need no guard.
    const auto query_of = [&](int k) { return index_min(first_query + k, queries - 1); };
    const auto channel_of = [&](int k) { return index_min(first_channel + k, channels - 1); };
    const int self = threadIdx.x, lane = self % LANES, own = self / LANES * QUERIES;

    f32 greatest[QUERIES], totals[QUERIES] = {}, sums[QUERIES][CHANNELS] = {};
    UNROLLED for (int q = 0; q < QUERIES; q++) greatest[q] = lowest_score();
    for (i64 first_key = 0; first_key < keys; first_key += LANES * KEYS) {
        barrier();
        UNROLLED for (int at = self; at - self < LANES * KEYS * WIDTH; at += BLOCK_THREADS) values[at] =
            first_key + at / WIDTH < keys ? value(first_key + at / WIDTH, channel_of(at % WIDTH)) : 0;

        f32 dots[QUERIES][KEYS] = {};
        for (i64 start = 0; start < depth; start += STEP) {
            const i64 k = start + self % STEP;
            UNROLLED for (int n = 0; n < LANES * KEYS; n += BLOCK_THREADS / STEP) {
                const int row = n + self / STEP;
                staged_keys[self % STEP * STRIDE + row] =
                    k < depth ? key(index_min(first_key + row, keys - 1), k) : 0;
                if (n < LANES * QUERIES)
                    staged_queries[self % STEP * QUERY_STRIDE + row] =
                        k < depth ? query(query_of(row), k) : 0;
            }
            barrier();
#pragma unroll 8
            for (int step = 0; step < STEP; step++) {
                f32 parts[KEYS];
                read_four(staged_keys + step * STRIDE + KEYS * lane, parts);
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
                dots[q][n] = at < keys ? score(query_of(own + q), at, &dots[q][n]) : lowest_score();
                top = at_least_f32(top, dots[q][n]);
            }
            top = fold_lanes<LANES>(top, [](f32 x, f32 y) { return at_least_f32(x, y); });
            const f32 shift = score_shift(top), decay = exp_f32(greatest[q] - shift);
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
                read_four(weights + (own + q) * STRIDE + first, four);
                UNROLLED for (int n = 0; n < 4; n++) {
                    UNROLLED for (int c = 0; c < CHANNELS; c++) sums[q][c] =
                        fma_f32(four[n], values[(first + n) * WIDTH + CHANNELS * lane + c], sums[q][c]);
                }
            }
        }
    }

    UNROLLED for (int q = 0; q < QUERIES; q++) {
        const f32 total = fold_lanes<LANES>(totals[q], [](f32 x, f32 y) { return x + y; });

        UNROLLED for (int c = 0; c < CHANNELS; c++) {
            const i64 row = first_query + own + q, channel = first_channel + CHANNELS * lane + c;
            if (row >= queries || channel >= channels) continue;
            const f32 mean = weighted_mean(sums[q][c], total, keys, drops_nan);
            const auto result = finish(row, channel, &mean);
            put(row, channel, &result);
        }
    }
}

// The same for one query, where there are too few to fill the device with tiles. Each group of lanes takes
// some of the keys, and reads them in place.
template <int CHANNELS, class Query, class Key, class Score, class Value, class Finish, class Put>
INLINE void attend_query(i64 row, i64, i64 first_channel, i64 channels, i64 keys, i64 depth, bool drops_nan,
                         Query query, Key key, Score score, Value value, Finish finish, Put put) {
    constexpr int LANES = ATTENTION_GROUPS, KEYS = 4;
    __shared__ f32 group_greatest[LANES], group_totals[LANES], group_sums[LANES][LANES * CHANNELS];
    const int self = threadIdx.x, lane = self % LANES, group = self / LANES;

    f32 greatest = lowest_score(), total = 0, sums[CHANNELS] = {};
    for (i64 first = group; first - group < keys; first += LANES * KEYS) {
        const auto key_of = [&](int n) { return index_min(first + n * LANES, keys - 1); };
        f32 values[KEYS][CHANNELS], scores[KEYS] = {}, top = greatest;
        UNROLLED for (int n = 0; n < KEYS; n++) {
            UNROLLED for (int c = 0; c < CHANNELS; c++) values[n][c] =
                value(key_of(n), index_min(first_channel + lane + c * LANES, channels - 1));
        }
#pragma unroll 4
        for (i64 start = 0; start < depth; start += LANES) {
            if (start + lane >= depth) continue;
            const f32 factor = query(row, start + lane);
            UNROLLED for (int n = 0; n < KEYS; n++) scores[n] =
                fma_f32(factor, key(key_of(n), start + lane), scores[n]);
        }
        UNROLLED for (int n = 0; n < KEYS; n++) {
            const f32 dot = fold_lanes<LANES>(scores[n], [](f32 x, f32 y) { return x + y; });
            scores[n] = score(row, key_of(n), &dot);
            top = at_least_f32(top, scores[n]);
        }
        const f32 shift = score_shift(top), decay = exp_f32(greatest - shift);
        greatest = top;
        total *= decay;
        UNROLLED for (int c = 0; c < CHANNELS; c++) sums[c] *= decay;
        UNROLLED for (int n = 0; n < KEYS; n++) {
            if (first + n * LANES >= keys) break;
            const f32 weight = exp_f32(scores[n] - shift);
            total += weight;
            UNROLLED for (int c = 0; c < CHANNELS; c++) sums[c] = fma_f32(weight, values[n][c], sums[c]);
        }
    }

    barrier();
    if (!lane) group_greatest[group] = greatest;
    barrier();
    const f32 top = fold_lanes<LANES>(group_greatest[lane], [](f32 x, f32 y) { return at_least_f32(x, y); });
    const f32 decay = exp_f32(greatest - score_shift(top));
    if (!lane) group_totals[group] = total * decay;
    UNROLLED for (int c = 0; c < CHANNELS; c++) group_sums[group][lane + c * LANES] = sums[c] * decay;
    barrier();
    const i64 channel = first_channel + self;
    if (self >= LANES * CHANNELS || channel >= channels) return;
    f32 sum = total = 0;
    UNROLLED for (int other = 0; other < LANES; other++) sum += group_sums[other][self],
        total += group_totals[other];
    const f32 mean = weighted_mean(sum, total, keys, drops_nan);
    const auto result = finish(row, channel, &mean);
    put(row, channel, &result);
}
