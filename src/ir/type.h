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

// X(NAME, name, kind, bytes). The names are also the C types of kernels/scalar.h, where bool is `boolean`.
// Floats narrower than f32 only store: arithmetic on them is done in f32 and rounded back.
#define ELEMENT_TYPES(X)                                                                                     \
    X(BOOL, boolean, KIND_BOOL, 1)                                                                           \
    X(I8, i8, KIND_SIGNED, 1)                                                                                \
    X(I16, i16, KIND_SIGNED, 2)                                                                              \
    X(I32, i32, KIND_SIGNED, 4)                                                                              \
    X(I64, i64, KIND_SIGNED, 8)                                                                              \
    X(U8, u8, KIND_UNSIGNED, 1)                                                                              \
    X(U16, u16, KIND_UNSIGNED, 2)                                                                            \
    X(U32, u32, KIND_UNSIGNED, 4)                                                                            \
    X(U64, u64, KIND_UNSIGNED, 8)                                                                            \
    X(F16, f16, KIND_FLOAT, 2)                                                                               \
    X(BF16, bf16, KIND_FLOAT, 2)                                                                             \
    X(F32, f32, KIND_FLOAT, 4)                                                                               \
    X(F64, f64, KIND_FLOAT, 8)

#define X(NAME, name, kind, bytes) TYPE_##NAME,
typedef enum { ELEMENT_TYPES(X) TYPE_COUNT } Type;
#undef X

typedef struct {
    const char *name;   // as users see it: bool, i8, ..., f64
    const char *c_name; // as generated code spells it
    TypeKind kind;
    int bytes;
} TypeInfo;

extern const TypeInfo TYPES[TYPE_COUNT];

static inline bool type_is_float(Type type) { return TYPES[type].kind == KIND_FLOAT; }
static inline bool type_is_integer(Type type) { return TYPES[type].kind & KINDS_INTEGER; }
static inline bool type_only_stores(Type type) { return type_is_float(type) && TYPES[type].bytes < 4; }

// Floats of every width are held exactly in `real`. Bools and integers are extended into `integer`.
typedef union {
    int64_t integer;
    double real;
} Number;

// Element `at` of an array, which need not be aligned.
Number number_load(Type type, const void *elements, int64_t at);
void number_store(Type type, void *elements, int64_t at, Number number);
Number number_cast(Type to, Type from, Number number);
Number number_lowest(Type type);  // -infinity for floats
Number number_highest(Type type); // +infinity for floats
