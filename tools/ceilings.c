// The most that one core can multiply and read. The benchmark runs these on several threads at once.
#include "kernels/vector.h"

enum { CHAINS = 12, STREAMS = 4 };

// These return how many floating-point operations they did, and how many bytes they read.
i64 multiply_add(i64 steps, f32 *sink);
i64 read_through(const f32 *from, i64 count, i64 passes, f32 *sink);

i64 multiply_add(i64 steps, f32 *sink) {
    vf32 chains[CHAINS], factor = splat_vf32(*sink), total = {0};
    EACH_BELOW(n, CHAINS, CHAINS) { chains[n] = splat_vf32((f32)n); }
    for (i64 step = 0; step < steps; step++) {
        EACH_BELOW(n, CHAINS, CHAINS) { chains[n] = fma_vf32(chains[n], factor, factor); }
    }
    EACH_BELOW(n, CHAINS, CHAINS) { total += chains[n]; }
    *sink = fold_add_vf32(total);
    return 2 * steps * CHAINS * LANES;
}

i64 read_through(const f32 *from, i64 count, i64 passes, f32 *sink) {
    vf32 totals[STREAMS] = {0};
    i64 length = count / STREAMS / LANES * LANES;
    for (i64 pass = 0; pass < passes; pass++)
        for (i64 at = 0; at < length; at += LANES) {
            EACH_BELOW(n, STREAMS, STREAMS) { totals[n] += load_vf32(from + n * length + at); }
        }
    EACH_BELOW(n, STREAMS, STREAMS) { *sink += fold_add_vf32(totals[n]); }
    return passes * STREAMS * length * (i64)sizeof *from;
}
