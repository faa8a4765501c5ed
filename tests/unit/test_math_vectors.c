// vector.h against scalar.h, and the polynomials against f64. This file is built once for each instruction
// set that the host has.
#include <float.h>

#include "kernel_testing.h"
#include "kernels/vector.h"

static const f32 SPECIALS[] = {0,       1,        0.5F,  1.5F,      2.5F,         0.49999997F, 4,
                               5.5F,    10,       87.5F, 88.72283F, 88.72284F,    103.9F,      104,
                               104.1F,  1e-20F,   1e20F, FLT_MIN,   FLT_TRUE_MIN, 8388607.5F,  0x1p23F,
                               FLT_MAX, INFINITY, NAN};

static f32 random_operand(u64 *seed) {
    switch (random_below(seed, 3)) {
    case 0: return copysignf(SPECIALS[random_below(seed, LENGTH_OF(SPECIALS))], random_real(seed));
    case 1: return from_bits_f32((u32)random_bits(seed));
    default: return ldexpf(random_real(seed), (int)random_below(seed, 8));
    }
}

static vf32 random_vector(u64 *seed) {
    vf32 v = {0};
    for (int lane = 0; lane < LANES; lane++) v[lane] = random_operand(seed);
    return v;
}

static void check_lanes(const char *name, vf32 x, vf32 got, const f32 *expected) {
    for (int lane = 0; lane < LANES; lane++)
        if (!is_same(got[lane], expected[lane]))
            fail_msg("%s of %a is %a, not %a", name, x[lane], got[lane], expected[lane]);
}

static vf32 as_reals(vmask mask) { return select_vf32(mask, splat_vf32(1), splat_vf32(0)); }

#define CHECK_LANES(vector, scalar)                                                                          \
    do {                                                                                                     \
        f32 expected[LANES];                                                                                 \
        for (int lane = 0; lane < LANES; lane++) expected[lane] = scalar;                                    \
        check_lanes(#vector, x, vector, expected);                                                           \
    } while (0)
#define CHECK_UNARY(name) CHECK_LANES(name##_vf32(x), name##_f32(x[lane]))
#define CHECK_BINARY(name) CHECK_LANES(name##_vf32(x, y), name##_f32(x[lane], y[lane]))
#define CHECK_COMPARISON(name) CHECK_LANES(as_reals(name##_vf32(x, y)), name##_f32(x[lane], y[lane]))

static void lanes_have_the_bits_of_scalars(void **state) {
    u64 seed = 1;
    for (int trial = 0; trial < 100000 / LANES; trial++) {
        vf32 x = random_vector(&seed), y = random_vector(&seed), z = random_vector(&seed);
        CHECK_LANES(splat_vf32(x[0]), x[0]);
        CHECK_LANES(fma_vf32(x, y, z), fma_f32(x[lane], y[lane], z[lane]));
        CHECK_BINARY(add);
        CHECK_BINARY(sub);
        CHECK_BINARY(mul);
        CHECK_BINARY(div);
        CHECK_BINARY(min);
        CHECK_BINARY(max);
        CHECK_COMPARISON(eq);
        CHECK_COMPARISON(lt);
        CHECK_COMPARISON(le);
        CHECK_UNARY(neg);
        CHECK_UNARY(abs);
        CHECK_UNARY(floor);
        CHECK_UNARY(ceil);
        CHECK_UNARY(trunc);
        CHECK_UNARY(round);
        CHECK_UNARY(sqrt);
        CHECK_UNARY(exp);
        CHECK_UNARY(log);
        CHECK_UNARY(sin);
        CHECK_UNARY(cos);
        CHECK_UNARY(tanh);
        CHECK_UNARY(erf);
        CHECK_UNARY(sigmoid);
        CHECK_UNARY(gelu);
        CHECK_UNARY(gelu_tanh);
    }
    (void)state;
}

typedef struct {
    const char *name;
    f32 (*ours)(f32);
    f64 (*exact)(f64);
    f64 ulps, of_operand; // the error may be this many ulps of the result, plus this share of |x|
} Bound;

#define DEFINE_CALLABLE(name)                                                                                \
    static f32 our_##name(f32 x) { return name##_f32(x); }                                                   \
    static f64 exact_##name(f64 x) { return name##_f64(x); }
DEFINE_CALLABLE(exp)
DEFINE_CALLABLE(log)
DEFINE_CALLABLE(sin)
DEFINE_CALLABLE(cos)
DEFINE_CALLABLE(tanh)
DEFINE_CALLABLE(erf)
DEFINE_CALLABLE(sigmoid)
DEFINE_CALLABLE(gelu)
DEFINE_CALLABLE(gelu_tanh)

#define BOUND(name, ...)                                                                                     \
    { #name, our_##name, exact_##name, __VA_ARGS__ }
static const Bound BOUNDS[] = {
    BOUND(exp, 1.5),           BOUND(log, 1),       BOUND(tanh, 4),
    BOUND(erf, 2.5),           BOUND(sigmoid, 2.5), BOUND(gelu, 1, 2.2e-7),
    BOUND(gelu_tanh, 1, 3e-7), BOUND(sin, 3),       BOUND(cos, 3),
};

static void check_bound(const Bound *bound, f32 x) {
    f64 got = bound->ours(x), exact = bound->exact(x);
    if (is_same(got, (f32)exact) || (isinf(x) && x < 0 && got == 0 && exact == 0)) return;
    f64 ulp = ldexp(1, ilogb(fmax(fabs(exact), FLT_MIN)) - 23);
    boolean must_be_exact = x == 0 || !isfinite(x) || !isfinite(exact);
    if (must_be_exact || !(fabs(got - exact) <= bound->ulps * ulp + bound->of_operand * fabsf(x)))
        fail_msg("%s(%a) is %a, not %a", bound->name, x, got, exact);
}

static void polynomials_keep_their_bounds(void **state) {
    for (const Bound *bound = BOUNDS; bound < BOUNDS + LENGTH_OF(BOUNDS); bound++) {
        for (u64 bits = 0; bits <= UINT32_MAX; bits += 10007) check_bound(bound, from_bits_f32((u32)bits));
        for (int at = -50000; at < 50000; at++) check_bound(bound, (f32)at / 7919);
        for (int at = 1; at < 2500; at++) check_bound(bound, (f32)(at * 1.5707963267948966));
        for (int at = 0; at < LENGTH_OF(SPECIALS); at++) {
            check_bound(bound, SPECIALS[at]);
            check_bound(bound, -SPECIALS[at]);
        }
    }
    (void)state;
}

static void masks_combine_as_bits_do(void **state) {
    u64 seed = 2;
    for (int trial = 0; trial < 1000; trial++) {
        u32 a = random_bits(&seed) & ALL_LANE_BITS, b = random_bits(&seed) & ALL_LANE_BITS;
        vmask x = bits_to_vmask(a | ~ALL_LANE_BITS), y = bits_to_vmask(b);
        for (int lane = 0; lane < LANES; lane++) assert_int_equal(lane_of_vmask(x, lane), a >> lane & 1);
        assert_int_equal(vmask_to_bits(and_vmask(x, y)), a & b);
        assert_int_equal(vmask_to_bits(or_vmask(x, y)), a | b);
        assert_int_equal(vmask_to_bits(xor_vmask(x, y)), a ^ b);
        assert_int_equal(vmask_to_bits(not_vmask(x)), a ^ ALL_LANE_BITS);
        assert_int_equal(any_vmask(x), a != 0);
    }
    assert_false(any_vmask(splat_vmask(0)) || any_vmask(not_vmask(splat_vmask(1))));
    const i64 counts[] = {INT64_MIN, -(1L << 32) + 2, -1, 0, 1, 3, LANES, LANES + 1, 1L << 32, INT64_MAX};
    for (int at = 0; at < LENGTH_OF(counts); at++)
        for (int lane = 0; lane < LANES; lane++)
            assert_int_equal(lane_of_vmask(lanes_below(counts[at]), lane), lane < counts[at]);
    (void)state;
}

// The active lanes are `first` up to `end`, and memory ends after them.
static void check_accesses(int first, int end, u64 *seed) {
    vmask active = and_vmask(lanes_below(end), not_vmask(lanes_below(first)));
    Fenced reals = fenced_random(end, seed), bools = fenced_new(end, 1);
    f32 *items = reals.data;
    boolean *flags = bools.data;
    for (int at = 0; at < end; at++) flags[at] = at % 3 ? 0x80 >> at % 8 : 0;

    vf32 loaded = load_masked_vf32(items, active);
    vmask truths = load_vmask(flags, active);
    for (int lane = 0; lane < LANES; lane++) {
        assert_same(loaded[lane], first <= lane && lane < end ? items[lane] : 0);
        assert_int_equal(lane_of_vmask(truths, lane), first <= lane && lane < end && lane % 3);
    }
    store_masked_vf32(items, splat_vf32(7), active);
    store_vmask(flags, not_vmask(truths), active);
    for (int at = 0; at < end; at++) {
        assert_int_equal(items[at] == 7, at >= first);
        assert_int_equal(flags[at], at >= first ? at % 3 == 0 : at % 3 ? 0x80 >> at % 8 : 0);
    }
    fenced_free(reals);
    fenced_free(bools);
}

static void masked_accesses_touch_only_active_lanes(void **state) {
    u64 seed = 3;
    for (int end = 0; end <= LANES; end++)
        for (int first = 0; first <= end; first++) check_accesses(first, end, &seed);
    (void)state;
}

static void strided_loads_touch_only_active_lanes(void **state) {
    u64 seed = 4;
    for (i64 stride = -2; stride <= 3; stride++) {
        for (i64 count = 0; count <= LANES; count++) {
            i64 length = count ? (count - 1) * abs_i64(stride) + 1 : 0;
            Fenced buffer = fenced_random(length, &seed);
            const f32 *from = (f32 *)buffer.data + (stride < 0 ? length - 1 : 0);
            vf32 loaded = load_strided_vf32(from, stride, lanes_below(count));
            for (int lane = 0; lane < LANES; lane++)
                assert_same(loaded[lane], lane < count ? from[lane * stride] : 0);
            fenced_free(buffer);
        }
    }
    (void)state;
}

static void folds_see_every_lane(void **state) {
    for (int lane = 0; lane < LANES; lane++) {
        vf32 v = splat_vf32(1);
        v[lane] = -3;
        assert_same(fold_add_vf32(v), LANES - 4);
        assert_same(fold_mul_vf32(v), -3);
        assert_same(fold_min_vf32(v), -3);
        assert_same(fold_max_vf32(-v), 3);
        v[lane] = NAN;
        assert_same(fold_min_vf32(v), NAN);
        assert_same(fold_max_vf32(v), NAN);
    }
    (void)state;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lanes_have_the_bits_of_scalars),
        cmocka_unit_test(polynomials_keep_their_bounds),
        cmocka_unit_test(masks_combine_as_bits_do),
        cmocka_unit_test(masked_accesses_touch_only_active_lanes),
        cmocka_unit_test(strided_loads_touch_only_active_lanes),
        cmocka_unit_test(folds_see_every_lane),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
