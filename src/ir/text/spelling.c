#include "ir/text/spelling.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const Operator OPERATORS[FN_COUNT] = {
    [FN_EQ] = {"==", LEVEL_COMPARISON}, [FN_LT] = {"<", LEVEL_COMPARISON}, [FN_LE] = {"<=", LEVEL_COMPARISON},
    [FN_OR] = {"|", LEVEL_BIT_OR},      [FN_XOR] = {"^", LEVEL_BIT_XOR},   [FN_AND] = {"&", LEVEL_BIT_AND},
    [FN_SHL] = {"<<", LEVEL_SHIFT},     [FN_SHR] = {">>", LEVEL_SHIFT},    [FN_ADD] = {"+", LEVEL_SUM},
    [FN_SUB] = {"-", LEVEL_SUM},        [FN_MUL] = {"*", LEVEL_PRODUCT},   [FN_DIV] = {"/", LEVEL_PRODUCT},
    [FN_MOD] = {"%", LEVEL_PRODUCT},    [FN_POW] = {"**", LEVEL_POWER},
};

const Combiner COMBINERS[COMBINER_COUNT] = {
    {FN_ADD, "sum", "+"},   {FN_MUL, "prod", "*"}, {FN_MIN, "min", "min"},
    {FN_MAX, "max", "max"}, {FN_AND, "all", "&"},  {FN_OR, "any", "|"},
};

const Combiner *combiner_of(Function combine) {
    const Combiner *combiner = COMBINERS;
    while (combiner->combine != combine) combiner++;
    return combiner;
}

const char *const RESERVED_WORDS[] = {"and",   "or",   "not",   "if",  "else", "true",
                                      "false", "True", "False", "inf", "nan"};

bool is_reserved(const char *name) {
    for (int k = 0; k < RESERVED_WORD_COUNT; k++)
        if (!strcmp(name, RESERVED_WORDS[k])) return true;
    return false;
}

bool varies_throughout(const Scalar *reduction, const Expr *const *axes, const Shape *domain) {
    for (int axis = 0; axis < domain->rank; axis++)
        if (!expr_is(domain->at[axis], 1) && !scalar_mentions(reduction, axes[axis])) return false;
    return true;
}

static Number nearest_float(Type type, const char *literal) {
    // Going through a double would round an f32 twice.
    double real = type == TYPE_F32 ? strtof(literal, NULL) : strtod(literal, NULL);
    return number_cast(type, TYPE_F64, (Number){.real = real});
}

static void float_print(Text *out, Type type, double real) {
    char digits[sizeof "-1.2345678901234567e-308"];
    for (int precision = 1; precision <= DBL_DECIMAL_DIG; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, real);
        if (nearest_float(type, digits).real == real) break;
    }
    if (real == trunc(real) && fabs(real) < 1e6)
        text_printf(out, "%.1f", real);
    else
        text_printf(out, "%s", isnan(real) ? "nan" : digits);
}

void number_print(Text *out, Type type, Number number) {
    switch (TYPES[type].kind) {
    case KIND_BOOL: text_printf(out, number.integer ? "true" : "false"); break;
    case KIND_SIGNED: text_printf(out, "%" PRId64, number.integer); break;
    case KIND_UNSIGNED: text_printf(out, "%" PRIu64, (uint64_t)number.integer); break;
    case KIND_FLOAT: float_print(out, type, number.real); break;
    }
}

bool number_parse(Type type, const char *literal, Number *number) {
    if (type_is_float(type)) {
        *number = nearest_float(type, literal);
        return true;
    }
    char *end;
    errno = 0;
    bool wide = type == TYPE_U64 && literal[0] != '-';
    number->integer = wide ? (int64_t)strtoull(literal, &end, 10) : strtoll(literal, &end, 10);
    if (errno || *end) return false;
    return wide || (number->integer >= number_lowest(type).integer &&
                    number->integer <= number_highest(type).integer);
}

static const char BASE64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_print(Text *out, const void *bytes, size_t size) {
    const unsigned char *from = bytes;
    for (size_t at = 0; at < size; at += 3) {
        uint32_t bits = 0;
        for (size_t k = 0; k < 3; k++) bits = bits << 8 | (at + k < size ? from[at + k] : 0);
        char digits[4];
        for (size_t k = 0; k < 4; k++)
            digits[k] = (char)(at + k <= size ? BASE64[bits >> (18 - 6 * k) & 63] : '=');
        text_append(out, digits, sizeof digits);
    }
}

bool base64_parse(const char *digits, size_t length, void *bytes, size_t size) {
    while (length && digits[length - 1] == '=') length--;
    if (length != (size * 8 + 5) / 6) return false;
    unsigned char *to = bytes;
    uint32_t bits = 0;
    for (size_t at = 0, held = 0; at < length; at++) {
        const char *digit = memchr(BASE64, digits[at], sizeof BASE64 - 1);
        if (!digit) return false;
        bits = bits << 6 | (uint32_t)(digit - BASE64);
        held += 6;
        if (held < 8) continue;
        held -= 8;
        *to++ = (unsigned char)(bits >> held);
    }
    return true;
}
