#include "ir/type.h"

#include <math.h>
#include <string.h>

#include "kernels/scalar.h"

#define X(NAME, name, kind, bits)                                                                            \
    [TYPE_##NAME] = {(kind) == KIND_BOOL ? "bool" : #name, #name, kind, ((bits) + 7) / 8, bits},
const TypeInfo TYPES[TYPE_COUNT] = {ELEMENT_TYPES(X)};
#undef X

#define X(NAME, name, kind, bits)                                                                            \
    static Number load_##name(const char *address) {                                                         \
        name x;                                                                                              \
        memcpy(&x, address, sizeof x);                                                                       \
        if ((kind) == KIND_FLOAT) return (Number){.real = cast_f64_##name(x)};                               \
        return (Number){.integer = cast_i64_##name(x)};                                                      \
    }                                                                                                        \
    static void store_##name(char *address, TypeKind from, Number number) {                                  \
        name x = from == KIND_FLOAT    ? cast_##name##_f64(number.real)                                      \
                 : from == KIND_SIGNED ? cast_##name##_i64(number.integer)                                   \
                                       : cast_##name##_u64((u64)number.integer);                             \
        memcpy(address, &x, sizeof x);                                                                       \
    }
ELEMENT_TYPES(X)
#undef X

#define X(NAME, name, kind, bits) [TYPE_##NAME] = {load_##name, store_##name},
static const struct {
    Number (*load)(const char *address);
    void (*store)(char *address, TypeKind from, Number number); // casts from a number of that kind
} ACCESS[TYPE_COUNT] = {ELEMENT_TYPES(X)};
#undef X

Number number_load(Type type, const void *elements, int64_t at) {
    return ACCESS[type].load((const char *)elements + at * TYPES[type].bytes);
}

void number_store(Type type, void *elements, int64_t at, Number number) {
    ACCESS[type].store((char *)elements + at * TYPES[type].bytes, TYPES[type].kind, number);
}

Number number_cast(Type to, Type from, Number number) {
    char element[sizeof(Number)];
    ACCESS[to].store(element, TYPES[from].kind, number);
    return ACCESS[to].load(element);
}

static Number extreme(Type type, double sign) {
    if (!type_is_small(type)) return number_cast(type, TYPE_F64, (Number){.real = sign * INFINITY});
    double most = -INFINITY;
    for (int code = 0; code <= UINT8_MAX; code++) {
        double value =
            sign * number_cast(TYPE_F64, type, number_load(type, &(uint8_t){(uint8_t)code}, 0)).real;
        if (isfinite(value) && value > most) most = value;
    }
    return number_cast(type, TYPE_F64, (Number){.real = sign * most});
}

Number number_lowest(Type type) { return type == TYPE_BOOL ? (Number){.integer = 0} : extreme(type, -1); }
Number number_highest(Type type) { return extreme(type, 1); }
