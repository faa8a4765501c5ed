#include "ir/function.h"

#include "kernels/scalar.h"

#define X(NAME, name, operands, kinds, traits) [FN_##NAME] = {#name, operands, kinds, traits},
const FunctionInfo FUNCTION_INFO[FN_COUNT] = {[FN_NONE] = {"none"}, FUNCTIONS(X)};
#undef X

// FOR_<kinds> does Y for each computing type of those kinds, with the member of Number that holds it.
#define FOR_KIND_BOOL(Y, ...) Y(BOOL, boolean, integer, __VA_ARGS__)
#define FOR_KIND_FLOAT(Y, ...) Y(F32, f32, real, __VA_ARGS__) Y(F64, f64, real, __VA_ARGS__)
#define FOR_KIND_SIGNED(Y, ...)                                                                              \
    Y(I8, i8, integer, __VA_ARGS__)                                                                          \
    Y(I16, i16, integer, __VA_ARGS__)                                                                        \
    Y(I32, i32, integer, __VA_ARGS__)                                                                        \
    Y(I64, i64, integer, __VA_ARGS__)
#define FOR_KIND_UNSIGNED(Y, ...)                                                                            \
    Y(U8, u8, integer, __VA_ARGS__)                                                                          \
    Y(U16, u16, integer, __VA_ARGS__)                                                                        \
    Y(U32, u32, integer, __VA_ARGS__)                                                                        \
    Y(U64, u64, integer, __VA_ARGS__)
#define FOR_KINDS_INTEGER(...) FOR_KIND_SIGNED(__VA_ARGS__) FOR_KIND_UNSIGNED(__VA_ARGS__)
#define FOR_KINDS_NUMBER(...) FOR_KINDS_INTEGER(__VA_ARGS__) FOR_KIND_FLOAT(__VA_ARGS__)
#define FOR_KINDS_BITS(...) FOR_KINDS_INTEGER(__VA_ARGS__) FOR_KIND_BOOL(__VA_ARGS__)
#define FOR_KINDS_ALL(...) FOR_KINDS_NUMBER(__VA_ARGS__) FOR_KIND_BOOL(__VA_ARGS__)

typedef void Evaluator(int count, const Number *x, const Number *y, Number *results);

static Number from_real(double real) { return (Number){.real = real}; }
static Number from_integer(uint64_t integer) { return (Number){.integer = (int64_t)integer}; }
#define NUMBER_OF(x) _Generic(x, f32 : from_real, f64 : from_real, default : from_integer)(x)

#define CALL_1(function, T, member) function((T)x[k].member)
#define CALL_2(function, T, member) function((T)x[k].member, (T)y[k].member)
#define DEFINE_EVALUATOR(TYPE, T, member, name, operands)                                                    \
    static void evaluate_##name##_##T(int count, const Number *x, const Number *y, Number *results) {        \
        (void)y;                                                                                             \
        for (int k = 0; k < count; k++) results[k] = NUMBER_OF(CALL_##operands(name##_##T, T, member));      \
    }
#define X(NAME, name, operands, kinds, traits) FOR_##kinds(DEFINE_EVALUATOR, name, operands)
FUNCTIONS(X)
#undef X

#define LIST_EVALUATOR(TYPE, T, member, name) [TYPE_##TYPE] = evaluate_##name##_##T,
#define X(NAME, name, operands, kinds, traits) [FN_##NAME] = {FOR_##kinds(LIST_EVALUATOR, name)},
static Evaluator *const EVALUATORS[FN_COUNT][TYPE_COUNT] = {FUNCTIONS(X)};
#undef X

bool function_takes(Function function, Type type) {
    return TYPES[type].kind & FUNCTION_INFO[function].kinds &&
           (type_is_float(type) || !type_only_stores(type));
}

void require_takes(Job *job, Function function, Type type) {
    const FunctionInfo *info = &FUNCTION_INFO[function];
    require(job, function_takes(function, type), "%s does not take %s%s", info->name, TYPES[type].name,
            TYPES[type].kind & info->kinds ? ": cast it first" : "");
}

Type function_result(Function function, Type operand) {
    if (function == FN_TO_BITS) return operand == TYPE_F64 ? TYPE_U64 : TYPE_U32;
    if (function == FN_AS_FLOAT) return operand == TYPE_U64 ? TYPE_F64 : TYPE_F32;
    return FUNCTION_INFO[function].traits & COMPARES ? TYPE_BOOL : operand;
}

void function_evaluate(Function function, Type type, int count, const Number *x, const Number *y,
                       Number *results) {
    EVALUATORS[function][type](count, x, y, results);
}

Number function_identity(Function function, Type type) {
    switch (function) {
    case FN_MIN: return number_highest(type);
    case FN_MAX: return number_lowest(type);
    case FN_MUL: return number_cast(type, TYPE_I64, (Number){.integer = 1});
    case FN_AND: return number_cast(type, TYPE_I64, (Number){.integer = -1});
    default: return number_cast(type, TYPE_I64, (Number){.integer = 0});
    }
}
