// Attention. The keys pass by a few at a time, and each query keeps the greatest score so far and rescales
// its sums when that grows, so the scores never reach memory.
#pragma once

#include "block.cuh"
#include "fragments.cuh"

INLINE f32 lowest_score() { return from_bits_f32(0xff800000); }
// What is subtracted from the scores. While all are -infinity, that would make a NaN of what may yet be 0.
INLINE f32 score_shift(f32 greatest) { return greatest == lowest_score() ? 0 : greatest; }

// What generated code supplies: query(query, k), key(key, k), score(query, key, &dot), value(key, channel),
// and put(query, channel, &finish(query, channel, &mean)).
template <class Query, class Key, class Score, class Value, class Finish, class Put> struct Attention {
    i64 queries, channels, keys, depth;
    bool drops_nan;
    Query query;
    Key key;
    Score score;
    Value value;
    Finish finish;
    Put put;

    INLINE f32 plain_dot(i64 row, i64 at) const {
        f32 dot = 0;
#pragma unroll 1
        for (i64 k = 0; k < depth; k++) dot = fma_f32(query(row, k), key(at, k), dot);
        return dot;
    }

    INLINE f32 plain_sum(i64 row, i64 channel, f32 shift) const {
        f32 sum = 0;
#pragma unroll 1
        for (i64 at = 0; at < keys && sum == sum; at++) {
            const f32 dot = plain_dot(row, at);
            sum = fma_f32(exp_f32(score(row, at, &dot) - shift), value(at, channel), sum);
        }
        return sum;
    }

    INLINE void deliver(i64 row, i64 channel, f32 sum, f32 total) const {
        const f32 mean = !keys || (drops_nan && !(total > 0)) ? 0 : sum / total;
        const auto result = finish(row, channel, &mean);
        put(row, channel, &result);
    }
};

template <class... Functions>
INLINE Attention<Functions...> attention_of(i64 queries, i64 channels, i64 keys, i64 depth, bool drops_nan,
                                            Functions... functions) {
    return {queries, channels, keys, depth, drops_nan, functions...};
}

INLINE f32 greater(f32 x, f32 y) { return at_least_f32(x, y); }
INLINE f32 plus(f32 x, f32 y) { return x + y; }

// What a warp knows of two groups of queries and WIDE groups of channels, laid out as the tensor cores have
// it. Past the edge it repeats the last query, key or channel, so that loads need no guard.
template <int WIDE> struct QueryBand {
    i64 rows[2], first_channel;
    f32 greatest[2], totals[2], sums[WIDE][4];

    static INLINE int member() { return threadIdx.x % WARP / 4; }
    static INLINE int pair() { return threadIdx.x % 4; }
    // Of the keys of a step, those whose scores this lane has.
    static INLINE int own_key(int k) { return k / 2 * GROUP + 2 * pair() + k % 2; }

    template <class Element>
    static INLINE Parts<3> depth_parts(Element element, i64 row, i64 start, i64 depth) {
        Four<f32> four;
        UNROLLED for (int k = 0; k < 4; k++) {
            const i64 at = start + 4 * k + pair();
            const f32 x = element(row, depth % STEP_DEPTH ? index_min(at, depth - 1) : at);
            four.at[k] = depth % STEP_DEPTH && at >= depth ? 0 : x;
        }
        return split(four);
    }

    template <class A> INLINE void find_scores(const A &a, i64 first, Four<f32> (&scores)[2]) const {
        f32 dots[2][4] = {};
#pragma unroll 4
        for (i64 start = 0; start < a.depth; start += STEP_DEPTH) {
            Parts<3> keys[2];
            UNROLLED for (int n = 0; n < 2; n++) keys[n] =
                depth_parts(a.key, index_min(first + n * GROUP + member(), a.keys - 1), start, a.depth);
            multiply_parts(depth_parts(a.query, rows[0], start, a.depth),
                           depth_parts(a.query, rows[1], start, a.depth), keys, dots);
        }
        f32 all = 0;
        UNROLLED for (int k = 0; k < 8; k++) all += dots[k / 4][k % 4];
#pragma unroll 1
        for (int k = is_finite(all) ? 8 : 0; k < 8; k++) {
            const f32 dot = a.plain_dot(k % 4 < 2 ? rows[0] : rows[1],
                                        index_min(first + own_key(k / 4 * 2 + k % 2), a.keys - 1));
            UNROLLED for (int n = 0; n < 8; n++) dots[n / 4][n % 4] = n == k ? dot : dots[n / 4][n % 4];
        }
        UNROLLED for (int m = 0; m < 2; m++) {
            UNROLLED for (int k = 0; k < 4; k++) {
                const f32 score =
                    a.score(rows[m], index_min(first + own_key(k), a.keys - 1), &dots[k / 2][2 * m + k % 2]);
                scores[m].at[k] = first + own_key(k) < a.keys ? score : lowest_score();
            }
        }
    }

    template <class A> INLINE void take_keys(const A &a, i64 first) {
        Four<f32> values[WIDE], weights[2];
        UNROLLED for (int n = 0; n < WIDE; n++) {
            UNROLLED for (int k = 0; k < 4; k++) values[n].at[k] =
                a.value(index_min(first + own_key(k), a.keys - 1),
                        index_min(first_channel + n * GROUP + member(), a.channels - 1));
        }
        find_scores(a, first, weights);
        UNROLLED for (int m = 0; m < 2; m++) {
            f32 top = greatest[m];
            UNROLLED for (int k = 0; k < 4; k++) top = greater(top, weights[m].at[k]);
            top = fold_lanes<4>(top, greater);
            const f32 shift = score_shift(top), decay = exp_f32(greatest[m] - shift);
            greatest[m] = top;
            totals[m] *= decay;
            UNROLLED for (int n = 0; n < 2 * WIDE; n++) sums[n / 2][2 * m + n % 2] *= decay;
            UNROLLED for (int k = 0; k < 4; k++) totals[m] += weights[m].at[k] =
                exp_f32(weights[m].at[k] - shift);
        }
        Parts<3> value_parts[WIDE];
        UNROLLED for (int n = 0; n < WIDE; n++) value_parts[n] = split(values[n]);
        multiply_parts(split(weights[0]), split(weights[1]), value_parts, sums);
    }
};

// WIDTH channels of DOWN bands of queries. The warps that have no band to themselves take slices of the keys.
template <int DOWN, int WIDTH, class... Rest>
INLINE void attend_tile(i64 first_query, i64 first_channel, Rest... rest) {
    typedef QueryBand<WIDTH / GROUP> Band;
    constexpr int SLICES = ATTENTION_WARPS / DOWN, ROWS = DOWN * 2 * GROUP;
    __shared__ f32 greatest[SLICES][ROWS], totals[SLICES][ROWS], sums[SLICES][ROWS][WIDTH + GROUP];
    const auto a = attention_of(rest...);
    const int warp = threadIdx.x / WARP, slice = warp / DOWN, top_row = warp % DOWN * 2 * GROUP,
              own = top_row + Band::member();
    Band band = {
        {index_min(first_query + own, a.queries - 1), index_min(first_query + own + GROUP, a.queries - 1)},
        first_channel,
        {lowest_score(), lowest_score()}};
    if (first_query + top_row < a.queries) {
#pragma unroll 1
        for (i64 first = slice * STEP_DEPTH; first < a.keys; first += SLICES * STEP_DEPTH)
            band.take_keys(a, first);
    }

    barrier();
    UNROLLED for (int m = 0; m < 2; m++) {
        if (!Band::pair()) greatest[slice][own + m * GROUP] = band.greatest[m];
    }
    barrier();
    const auto shift_of = [&](int row) {
        f32 top = greatest[0][row];
        UNROLLED for (int other = 1; other < SLICES; other++) top = greater(top, greatest[other][row]);
        return score_shift(top);
    };
    UNROLLED for (int m = 0; m < 2; m++) {
        const int row = own + m * GROUP;
        const f32 decay = exp_f32(band.greatest[m] - shift_of(row)),
                  total = fold_lanes<4>(band.totals[m], plus);
        if (!Band::pair()) totals[slice][row] = total * decay;
        UNROLLED for (int n = 0; n < WIDTH / GROUP * 2; n++) sums[slice][row][Band::own_key(n)] =
            band.sums[n / 2][2 * m + n % 2] * decay;
    }
    barrier();
#pragma unroll 1
    for (int at = threadIdx.x; at < ROWS * WIDTH; at += ATTENTION_WARPS * WARP) {
        const i64 row = first_query + at / WIDTH, channel = first_channel + at % WIDTH;
        if (row >= a.queries || channel >= a.channels) break;
        f32 sum = 0, total = 0;
        UNROLLED for (int other = 0; other < SLICES; other++) sum += sums[other][at / WIDTH][at % WIDTH],
            total += totals[other][at / WIDTH];
        if (!is_finite(sum) && is_finite(total)) sum = a.plain_sum(row, channel, shift_of(at / WIDTH));
        a.deliver(row, channel, sum, total);
    }
}

// The same for one query, in plain f32, where there are too few to fill the device with tiles. Each group of
// LANES threads takes some of the keys.
template <int WIDTH, class... Rest> INLINE void attend_query(i64 row, i64 first_channel, Rest... rest) {
    constexpr int LANES = 16, KEYS = 4, CHANNELS = WIDTH / LANES;
    static_assert(LANES * LANES == BLOCK_THREADS, "a group has a lane for each group");
    __shared__ f32 group_greatest[LANES], group_totals[LANES], group_sums[LANES][WIDTH];
    const auto a = attention_of(rest...);
    const int self = threadIdx.x, lane = self % LANES, group = self / LANES;

    f32 greatest = lowest_score(), total = 0, sums[CHANNELS] = {};
    for (i64 first = group; first - group < a.keys; first += LANES * KEYS) {
        const auto key_of = [&](int n) { return index_min(first + n * LANES, a.keys - 1); };
        f32 values[KEYS][CHANNELS], scores[KEYS] = {}, top = greatest;
        UNROLLED for (int n = 0; n < KEYS; n++) {
            UNROLLED for (int c = 0; c < CHANNELS; c++) values[n][c] =
                a.value(key_of(n), index_min(first_channel + lane + c * LANES, a.channels - 1));
        }
#pragma unroll 4
        for (i64 start = 0; start < a.depth; start += LANES) {
            if (a.depth % LANES && start + lane >= a.depth) break;
            const f32 factor = a.query(row, start + lane);
            UNROLLED for (int n = 0; n < KEYS; n++) scores[n] =
                fma_f32(factor, a.key(key_of(n), start + lane), scores[n]);
        }
        UNROLLED for (int n = 0; n < KEYS; n++) {
            const f32 dot = fold_lanes<LANES>(scores[n], plus);
            scores[n] = a.score(row, key_of(n), &dot);
            top = greater(top, scores[n]);
        }
        const f32 shift = score_shift(top), decay = exp_f32(greatest - shift);
        greatest = top;
        total *= decay;
        UNROLLED for (int c = 0; c < CHANNELS; c++) sums[c] *= decay;
        UNROLLED for (int n = 0; n < KEYS; n++) {
            if (first + n * LANES >= a.keys) break;
            const f32 weight = exp_f32(scores[n] - shift);
            total += weight;
            UNROLLED for (int c = 0; c < CHANNELS; c++) sums[c] = fma_f32(weight, values[n][c], sums[c]);
        }
    }

    barrier();
    if (!lane) group_greatest[group] = greatest;
    barrier();
    const f32 decay = exp_f32(greatest - score_shift(fold_lanes<LANES>(group_greatest[lane], greater)));
    if (!lane) group_totals[group] = total * decay;
    UNROLLED for (int c = 0; c < CHANNELS; c++) group_sums[group][lane + c * LANES] = sums[c] * decay;
    barrier();
    if (self >= WIDTH || first_channel + self >= a.channels) return;
    f32 sum = total = 0;
    UNROLLED for (int other = 0; other < LANES; other++) sum += group_sums[other][self],
        total += group_totals[other];
    a.deliver(row, first_channel + self, sum, total);
}
