// Element types, and one element of any type.
#pragma once

#include "base/job.h"

typedef enum { KIND_BOOL = 1, KIND_SIGNED = 2, KIND_UNSIGNED = 4, KIND_FLOAT = 8 } TypeKind;
enum {
    KINDS_INTEGER = KIND_SIGNED | KIND_UNSIGNED,
    KINDS_NUMBER = KINDS_INTEGER | KIND_FLOAT,
    KINDS_BITS = KINDS_INTEGER | KIND_BOOL,
    KINDS_ALL = KINDS_NUMBER | KIND_BOOL,
};

// X(NAME, name, kind, bits). The names are also the C types of kernels/scalar.h, where bool is `boolean`.
// Floats narrower than f32 only store: arithmetic on them is done in f32 and rounded back. So do integers
// narrower than a byte, which have no arithmetic. An element takes at least a byte.
#define ELEMENT_TYPES(X)                                                                                     \
    X(BOOL, boolean, KIND_BOOL, 8)                                                                           \
    X(I8, i8, KIND_SIGNED, 8)                                                                                \
    X(I16, i16, KIND_SIGNED, 16)                                                                             \
    X(I32, i32, KIND_SIGNED, 32)                                                                             \
    X(I64, i64, KIND_SIGNED, 64)                                                                             \
    X(U8, u8, KIND_UNSIGNED, 8)                                                                              \
    X(U16, u16, KIND_UNSIGNED, 16)                                                                           \
    X(U32, u32, KIND_UNSIGNED, 32)                                                                           \
    X(U64, u64, KIND_UNSIGNED, 64)                                                                           \
    X(F16, f16, KIND_FLOAT, 16)                                                                              \
    X(BF16, bf16, KIND_FLOAT, 16)                                                                            \
    X(F32, f32, KIND_FLOAT, 32)                                                                              \
    X(F64, f64, KIND_FLOAT, 64)                                                                              \
    X(F8E4M3FN, f8e4m3fn, KIND_FLOAT, 8)                                                                     \
    X(F8E4M3FNUZ, f8e4m3fnuz, KIND_FLOAT, 8)                                                                 \
    X(F8E5M2, f8e5m2, KIND_FLOAT, 8)                                                                         \
    X(F8E5M2FNUZ, f8e5m2fnuz, KIND_FLOAT, 8)                                                                 \
    X(F8E8M0FNU, f8e8m0fnu, KIND_FLOAT, 8)                                                                   \
    X(F4E2M1FN, f4e2m1fn, KIND_FLOAT, 4)                                                                     \
    X(I4, i4, KIND_SIGNED, 4)                                                                                \
    X(U4, u4, KIND_UNSIGNED, 4)                                                                              \
    X(I2, i2, KIND_SIGNED, 2)                                                                                \
    X(U2, u2, KIND_UNSIGNED, 2)

#define X(NAME, name, kind, bits) TYPE_##NAME,
typedef enum { ELEMENT_TYPES(X) TYPE_COUNT } Type;
#undef X

typedef struct {
    const char *name;   // as users see it: bool, i8, ..., f64
    const char *c_name; // as generated code spells it
    TypeKind kind;
    int bytes, bits;
} TypeInfo;

extern const TypeInfo TYPES[TYPE_COUNT];

static inline bool type_is_float(Type type) { return TYPES[type].kind == KIND_FLOAT; }
static inline bool type_is_integer(Type type) { return TYPES[type].kind & KINDS_INTEGER; }
static inline bool type_only_stores(Type type) { return TYPES[type].bits < (type_is_float(type) ? 32 : 8); }
// Those of kernels/small_types.h.
static inline bool type_is_small(Type type) { return type_only_stores(type) && TYPES[type].bytes == 1; }

// Floats of every width are held exactly in `real`. Bools and integers are extended into `integer`.
typedef union {
    int64_t integer;
    double real;
} Number;

// Element `at` of an array, which need not be aligned.
Number number_load(Type type, const void *elements, int64_t at);
void number_store(Type type, void *elements, int64_t at, Number number);
Number number_cast(Type to, Type from, Number number);
// Infinite for floats, unless they are small.
Number number_lowest(Type type);
Number number_highest(Type type);
