// The functions of single elements. kernels/scalar.h says what each means, as <name>_<type>.
#pragma once

#include "ir/type.h"

enum {
    COMPARES = 1,   // the result is bool
    COMMUTES = 2,   // the operands may swap
    VECTORIZES = 4, // kernels/vector.h has it for f32, as <name>_vf32
    COSTLY = 8,     // worth many additions
};

// X(NAME, name, operands, the kinds of type that it takes, traits). All operands have one type.
#define FUNCTIONS(X)                                                                                         \
    X(ADD, add, 2, KINDS_NUMBER, COMMUTES | VECTORIZES)                                                      \
    X(SUB, sub, 2, KINDS_NUMBER, VECTORIZES)                                                                 \
    X(MUL, mul, 2, KINDS_NUMBER, COMMUTES | VECTORIZES)                                                      \
    X(DIV, div, 2, KINDS_NUMBER, VECTORIZES) /* integers truncate, and x / 0 is 0 */                         \
    X(REM, rem, 2, KINDS_NUMBER, COSTLY)     /* with the dividend's sign */                                  \
    X(MOD, mod, 2, KINDS_NUMBER, COSTLY)     /* with the divisor's sign */                                   \
    X(POW, pow, 2, KINDS_NUMBER, COSTLY)                                                                     \
    X(MIN, min, 2, KINDS_ALL, COMMUTES | VECTORIZES) /* NaN wins */                                          \
    X(MAX, max, 2, KINDS_ALL, COMMUTES | VECTORIZES)                                                         \
    X(NEG, neg, 1, KINDS_NUMBER, VECTORIZES)                                                                 \
    X(ABS, abs, 1, KINDS_NUMBER, VECTORIZES)                                                                 \
    X(EQ, eq, 2, KINDS_ALL, COMPARES | COMMUTES | VECTORIZES)                                                \
    X(LT, lt, 2, KINDS_ALL, COMPARES | VECTORIZES)                                                           \
    X(LE, le, 2, KINDS_ALL, COMPARES | VECTORIZES)                                                           \
    X(AND, and, 2, KINDS_BITS, COMMUTES)                                                                     \
    X(OR, or, 2, KINDS_BITS, COMMUTES)                                                                       \
    X(XOR, xor, 2, KINDS_BITS, COMMUTES)                                                                     \
    X(NOT, not, 1, KINDS_BITS, 0)                                                                            \
    X(SHL, shl, 2, KINDS_INTEGER, 0) /* a count outside the width shifts everything out */                   \
    X(SHR, shr, 2, KINDS_INTEGER, 0)                                                                         \
    X(TO_BITS, to_bits, 1, KIND_FLOAT, 0)                                                                    \
    X(AS_FLOAT, as_float, 1, KIND_UNSIGNED, 0)                                                               \
    X(FLOOR, floor, 1, KIND_FLOAT, VECTORIZES)                                                               \
    X(CEIL, ceil, 1, KIND_FLOAT, VECTORIZES)                                                                 \
    X(TRUNC, trunc, 1, KIND_FLOAT, VECTORIZES)                                                               \
    X(ROUND, round, 1, KIND_FLOAT, VECTORIZES) /* ties to even */                                            \
    X(SQRT, sqrt, 1, KIND_FLOAT, VECTORIZES)                                                                 \
    X(EXP, exp, 1, KIND_FLOAT, COSTLY | VECTORIZES)                                                          \
    X(LOG, log, 1, KIND_FLOAT, COSTLY | VECTORIZES)                                                          \
    X(TANH, tanh, 1, KIND_FLOAT, COSTLY | VECTORIZES)                                                        \
    X(ERF, erf, 1, KIND_FLOAT, COSTLY | VECTORIZES)                                                          \
    X(SIGMOID, sigmoid, 1, KIND_FLOAT, COSTLY | VECTORIZES)                                                  \
    X(GELU, gelu, 1, KIND_FLOAT, COSTLY | VECTORIZES)                                                        \
    X(GELU_TANH, gelu_tanh, 1, KIND_FLOAT, COSTLY | VECTORIZES)                                              \
    X(EXPM1, expm1, 1, KIND_FLOAT, COSTLY)                                                                   \
    X(LOG1P, log1p, 1, KIND_FLOAT, COSTLY)                                                                   \
    X(LOG2, log2, 1, KIND_FLOAT, COSTLY)                                                                     \
    X(LOG10, log10, 1, KIND_FLOAT, COSTLY)                                                                   \
    X(ERFC, erfc, 1, KIND_FLOAT, COSTLY)                                                                     \
    X(LGAMMA, lgamma, 1, KIND_FLOAT, COSTLY)                                                                 \
    X(HYPOT, hypot, 2, KIND_FLOAT, COSTLY)                                                                   \
    X(COPYSIGN, copysign, 2, KIND_FLOAT, 0)                                                                  \
    X(SIN, sin, 1, KIND_FLOAT, COSTLY | VECTORIZES)                                                          \
    X(COS, cos, 1, KIND_FLOAT, COSTLY | VECTORIZES)                                                          \
    X(TAN, tan, 1, KIND_FLOAT, COSTLY)                                                                       \
    X(ASIN, asin, 1, KIND_FLOAT, COSTLY)                                                                     \
    X(ACOS, acos, 1, KIND_FLOAT, COSTLY)                                                                     \
    X(ATAN, atan, 1, KIND_FLOAT, COSTLY)                                                                     \
    X(ATAN2, atan2, 2, KIND_FLOAT, COSTLY)                                                                   \
    X(SINH, sinh, 1, KIND_FLOAT, COSTLY)                                                                     \
    X(COSH, cosh, 1, KIND_FLOAT, COSTLY)                                                                     \
    X(ASINH, asinh, 1, KIND_FLOAT, COSTLY)                                                                   \
    X(ACOSH, acosh, 1, KIND_FLOAT, COSTLY)                                                                   \
    X(ATANH, atanh, 1, KIND_FLOAT, COSTLY)

#define X(NAME, name, operands, kinds, traits) FN_##NAME,
typedef enum { FN_NONE, FUNCTIONS(X) FN_COUNT } Function;
#undef X

typedef struct {
    const char *name;
    int operands, kinds, traits;
} FunctionInfo;

extern const FunctionInfo FUNCTION_INFO[FN_COUNT];

// Whether a function is defined on a type. None is on the integers that only store.
bool function_takes(Function function, Type type);
void require_takes(Job *job, Function function, Type type);
Type function_result(Function function, Type operand);
// results[k] = function(x[k], y[k]), on operands of a type that it takes and that does not only store.
// A function of one operand ignores y.
void function_evaluate(Function function, Type type, int count, const Number *x, const Number *y,
                       Number *results);
// What a reduction by ADD, MUL, MIN, MAX, AND or OR gives for no elements.
Number function_identity(Function function, Type type);
