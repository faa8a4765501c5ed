// The meaning of scalar functions and casts, as the interpreter reaches it.
#include <float.h>

#include "kernel_testing.h"
#undef fail // cmocka's gives way to the job's

#include "ir/function.h"

static i64 on_integers(Function function, Type type, i64 x, i64 y) {
    Number result;
    function_evaluate(function, type, 1, &(Number){.integer = x}, &(Number){.integer = y}, &result);
    return result.integer;
}

static f64 on_reals(Function function, Type type, f64 x, f64 y) {
    Number result;
    function_evaluate(function, type, 1, &(Number){.real = x}, &(Number){.real = y}, &result);
    return FUNCTION_INFO[function].traits & COMPARES ? (f64)result.integer : result.real;
}

static void integers_wrap_and_never_trap(void **state) {
    const struct {
        Function function;
        Type type;
        i64 x, y, result;
    } cases[] = {
        {FN_ADD, TYPE_I8, 127, 1, -128},
        {FN_SUB, TYPE_U8, 0, 1, 255},
        {FN_MUL, TYPE_U16, 65535, 65535, 1},
        {FN_MUL, TYPE_I64, INT64_MAX, 2, -2},
        {FN_ABS, TYPE_I32, INT32_MIN, 0, INT32_MIN},
        {FN_DIV, TYPE_I32, -7, 2, -3},
        {FN_DIV, TYPE_I32, 7, 0, 0},
        {FN_DIV, TYPE_I64, INT64_MIN, -1, INT64_MIN},
        {FN_DIV, TYPE_U64, -2, -1, 0},
        {FN_REM, TYPE_I32, -7, 2, -1},
        {FN_REM, TYPE_I32, INT32_MIN, -1, 0},
        {FN_MOD, TYPE_I32, -7, 2, 1},
        {FN_MOD, TYPE_I32, 7, -2, -1},
        {FN_MOD, TYPE_U32, 7, 0, 0},
        {FN_POW, TYPE_I8, -3, 5, 13},
        {FN_POW, TYPE_I32, 0, 0, 1},
        {FN_POW, TYPE_I32, 2, -1, 0},
        {FN_POW, TYPE_I32, 0, -1, 0},
        {FN_POW, TYPE_I32, -1, -3, -1},
        {FN_POW, TYPE_I64, -1, INT64_MIN, 1},
        {FN_SHL, TYPE_I8, 1, 7, -128},
        {FN_SHL, TYPE_U32, 1, 32, 0},
        {FN_SHL, TYPE_I64, 1, -1, 0},
        {FN_SHR, TYPE_I16, -8, 2, -2},
        {FN_SHR, TYPE_I16, -8, 16, -1},
        {FN_SHR, TYPE_U64, -1, 64, 0},
        {FN_LT, TYPE_U64, 1, -1, 1},
        {FN_NOT, TYPE_U8, 1, 0, 254},
        {FN_NOT, TYPE_BOOL, 1, 0, 0},
        {FN_MAX, TYPE_BOOL, 0, 1, 1},
    };
    for (int at = 0; at < LENGTH_OF(cases); at++)
        assert_int_equal(on_integers(cases[at].function, cases[at].type, cases[at].x, cases[at].y),
                         cases[at].result);
    (void)state;
}

static void floats_follow_numpy(void **state) {
    const struct {
        Function function;
        f64 x, y, result;
    } cases[] = {
        {FN_MIN, 1, NAN, NAN},
        {FN_MAX, 1, NAN, NAN},
        {FN_MIN, -2, 1, -2},
        {FN_MAX, -2, 1, 1},
        {FN_MAX, -2, -1, -1},
        {FN_MIN, 0.0, -0.0, -0.0},
        {FN_MAX, 0.0, -0.0, 0.0},
        {FN_REM, -7.5, 2, -1.5},
        {FN_MOD, -7.5, 2, 0.5},
        {FN_MOD, 4, -2, -0.0},
        {FN_MOD, 1, 0, NAN},
        {FN_ROUND, 2.5, 0, 2},
        {FN_ROUND, -0.5, 0, -0.0},
        {FN_LE, NAN, NAN, 0},
        {FN_EQ, 0.0, -0.0, 1},
        {FN_EXP, -INFINITY, 0, 0},
        {FN_LOG, -0.0, 0, -INFINITY},
        {FN_SIGMOID, 0, 0, 0.5},
        {FN_GELU, INFINITY, 0, INFINITY},
        {FN_GELU_TANH, -0.0, 0, -0.0},
    };
    for (int at = 0; at < LENGTH_OF(cases); at++) {
        for (Type type = TYPE_F32; type <= TYPE_F64; type++) {
            assert_same(on_reals(cases[at].function, type, cases[at].x, cases[at].y), cases[at].result);
            if (FUNCTION_INFO[cases[at].function].traits & COMMUTES)
                assert_same(on_reals(cases[at].function, type, cases[at].y, cases[at].x), cases[at].result);
        }
    }
    assert_true(fabs(gelu_f64(1) - 0.8413447460685429) < 1e-15);
    assert_true(fabs(gelu_tanh_f64(1) - 0.8411919906082768) < 1e-15);
    (void)state;
}

// Under the sanitizers, this also finds undefined behaviour at the extremes.
static void check_extremes(Function function, Type type) {
    Number extremes[] = {
        number_lowest(type), number_highest(type), {0}, number_cast(type, TYPE_I64, (Number){.integer = -1})};
    Type result_type = function_result(function, type);
    for (int pair = 0; pair < 16; pair++) {
        Number result;
        function_evaluate(function, type, 1, &extremes[pair / 4], &extremes[pair % 4], &result);
        Number stored = number_cast(result_type, result_type, result);
        if (type_is_float(result_type))
            assert_same(stored.real, result.real);
        else
            assert_int_equal(stored.integer, result.integer);
    }
}

static void every_result_fits_its_type(void **state) {
    for (Function function = FN_NONE + 1; function < FN_COUNT; function++)
        for (Type type = 0; type < TYPE_COUNT; type++)
            if (FUNCTION_INFO[function].kinds & TYPES[type].kind && !type_only_stores(type))
                check_extremes(function, type);
    (void)state;
}

static void reductions_start_from_identities(void **state) {
    assert_int_equal(function_identity(FN_MAX, TYPE_I16).integer, INT16_MIN);
    assert_int_equal(function_identity(FN_MIN, TYPE_U64).integer, UINT64_MAX);
    assert_int_equal(function_identity(FN_MAX, TYPE_BOOL).integer, 0);
    assert_int_equal(function_identity(FN_AND, TYPE_BOOL).integer, 1);
    assert_int_equal(function_identity(FN_AND, TYPE_U8).integer, 255);
    assert_same(function_identity(FN_MAX, TYPE_F16).real, -INFINITY);
    assert_same(function_identity(FN_MUL, TYPE_F32).real, 1);
    assert_same(function_identity(FN_ADD, TYPE_F32).real, 0);
    (void)state;
}

static void casts_saturate_floats_and_wrap_integers(void **state) {
    assert_int_equal(cast_i32_f32(-2.9F), -2);
    assert_int_equal(cast_i32_f32(0x1p31F), INT32_MAX);
    assert_int_equal(cast_i32_f64(-1e10), INT32_MIN);
    assert_int_equal(cast_i64_f64(0x1p63), INT64_MAX);
    assert_int_equal(cast_i64_f32(NAN), 0);
    assert_int_equal(cast_u8_f32(-1), 0);
    assert_int_equal(cast_u64_f32(0x1p63F), (u64)1 << 63);
    assert_int_equal(cast_u8_i32(-1), 255);
    assert_int_equal(cast_boolean_i32(256), 1);
    assert_int_equal(cast_boolean_f32(NAN), 1);
    assert_int_equal(cast_boolean_f16(0x8000), 0);
    assert_same(number_cast(TYPE_F32, TYPE_U64, (Number){.integer = -1}).real, 0x1p64);

    _Alignas(8) u8 bytes[9] = {2};
    assert_int_equal(number_load(TYPE_BOOL, bytes, 0).integer, 1);
    number_store(TYPE_I32, bytes + 1, 1, (Number){.integer = -2});
    assert_int_equal(number_load(TYPE_I32, bytes + 1, 1).integer, -2);
    assert_int_equal(number_load(TYPE_U32, bytes + 1, 0).integer, 0);
    (void)state;
}

static u16 narrowed(Type type, f64 x) {
    u16 bits;
    number_store(type, &bits, 0, (Number){.real = x});
    return bits;
}

// Tries each value, each midpoint between neighbours, and the nearest f64 on either side of it.
static void check_rounding(Type type, u16 infinity, f64 beyond_greatest) {
    for (u16 bits = 0; bits < infinity; bits++) {
        u16 next = bits + 1;
        f64 low = number_load(type, &bits, 0).real;
        f64 middle = (low + (next < infinity ? number_load(type, &next, 0).real : beyond_greatest)) / 2;
        assert_int_equal(narrowed(type, low), bits);
        assert_int_equal(narrowed(type, -low), bits | 0x8000);
        assert_int_equal(narrowed(type, middle), bits % 2 ? next : bits);
        assert_int_equal(narrowed(type, nextafter(middle, 0)), bits);
        assert_int_equal(narrowed(type, nextafter(middle, INFINITY)), next);
    }
    assert_int_equal(narrowed(type, DBL_MAX), infinity);
    assert_same(number_load(type, &infinity, 0).real, INFINITY);
    assert_same(number_cast(type, TYPE_F64, (Number){.real = NAN}).real, NAN);
}

static void narrow_floats_round_once(void **state) {
    check_rounding(TYPE_F16, 0x7c00, 0x1p16);
    check_rounding(TYPE_BF16, 0x7f80, 0x1p128);
    assert_same(cast_f32_f16(0x3c00), 1);
    assert_same(cast_f32_f16(1), 0x1p-24);
    i64 tie = (1L << 60) + (1L << 52);
    assert_same(cast_f64_bf16(cast_bf16_i64(tie)), 0x1p60);
    assert_same(cast_f64_bf16(cast_bf16_i64(-tie - 1)), -0x1.02p60);
    assert_same(cast_f64_bf16(cast_bf16_u64(UINT64_MAX)), 0x1p64);
    (void)state;
}

static void indices_round_down_and_sizes_saturate(void **state) {
    for (i64 x = -7; x <= 7; x++) {
        for (i64 y = -3; y <= 3; y++) {
            assert_int_equal(index_div(x, y), y ? (i64)floor((f64)x / (f64)y) : 0);
            assert_int_equal(index_mod(x, y), x - index_div(x, y) * y);
        }
    }
    const i64 edges[] = {INT64_MIN, INT64_MIN + 1, -(1L << 32), -2, -1, 1, 3, 1L << 32, INT64_MAX};
    for (int k = 0; k < 9 * 9; k++) {
        i64 x = edges[k / 9], y = edges[k % 9];
        __int128 rest = ((__int128)x % y + y) % y;
        assert_int_equal(index_mod(x, y), (i64)rest);
        assert_int_equal(index_div(x, y), (i64)((x - rest) / y));
    }
    const i64 limit = 1L << 62;
    assert_int_equal(size_add(limit, -1), limit - 1);
    assert_int_equal(size_add(limit, limit), limit);
    assert_int_equal(size_add(INT64_MIN, INT64_MIN), -limit);
    assert_int_equal(size_mul(limit / 3, 3), limit - 1);
    assert_int_equal(size_mul(limit / 3 + 1, -3), -limit);
    assert_int_equal(size_mul(limit, 4), limit);
    assert_int_equal(size_mul(limit, 0), 0);
    (void)state;
}

static void keys_sort_as_elements_do(void **state) {
    const f32 rising[] = {-INFINITY, -2, -FLT_TRUE_MIN, 0, FLT_TRUE_MIN, 2, INFINITY, -NAN};
    for (int at = 1; at < LENGTH_OF(rising); at++) {
        assert_true(order_f32(rising[at - 1]) < order_f32(rising[at]));
        assert_true(order_f64(rising[at - 1]) < order_f64(rising[at]));
    }
    assert_int_equal(order_f32(-0.0F), order_f32(0));
    assert_int_equal(order_f64(NAN), order_f64(-NAN));
    assert_true(order_i8(INT8_MIN) < order_i8(-1) && order_i8(-1) < order_i8(0));
    assert_true(order_i64(INT64_MIN) < order_i64(-1) && order_i64(-1) < order_i64(INT64_MAX));
    (void)state;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_wrap_and_never_trap),
        cmocka_unit_test(floats_follow_numpy),
        cmocka_unit_test(every_result_fits_its_type),
        cmocka_unit_test(reductions_start_from_identities),
        cmocka_unit_test(casts_saturate_floats_and_wrap_integers),
        cmocka_unit_test(narrow_floats_round_once),
        cmocka_unit_test(indices_round_down_and_sizes_saturate),
        cmocka_unit_test(keys_sort_as_elements_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
