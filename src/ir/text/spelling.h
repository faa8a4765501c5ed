// How the text form spells things, for both the printer and the parser.
#pragma once

#include "base/characters.h"
#include "ir/transform.h"

// From loose to tight. These are Python's.
typedef enum {
    LEVEL_CHOICE,
    LEVEL_OR,
    LEVEL_AND,
    LEVEL_NOT,
    LEVEL_COMPARISON,
    LEVEL_BIT_OR,
    LEVEL_BIT_XOR,
    LEVEL_BIT_AND,
    LEVEL_SHIFT,
    LEVEL_SUM,
    LEVEL_PRODUCT,
    LEVEL_PREFIX,
    LEVEL_POWER,
    LEVEL_PRIMARY,
} Level;

typedef struct {
    const char *symbol;
    Level level;
} Operator;
extern const Operator OPERATORS[FN_COUNT]; // the infix ones

typedef struct {
    Function combine;
    const char *name;   // of a reduction or a scan
    const char *update; // before the = of a scatter
} Combiner;
enum { COMBINER_COUNT = 6 };
extern const Combiner COMBINERS[COMBINER_COUNT];
const Combiner *combiner_of(Function combine);

// The words that cannot be names.
enum { RESERVED_WORD_COUNT = 11 };
extern const char *const RESERVED_WORDS[RESERVED_WORD_COUNT];
bool is_reserved(const char *name);

// Whether a reduction differs along each axis of a domain. If not, it is computed apart unless marked
// `inline`.
bool varies_throughout(const Scalar *reduction, const Expr *const *axes, const Shape *domain);

// The shortest text that reads back as the number. A NaN loses its sign and payload.
void number_print(Text *out, Type type, Number number);
// The nearest float, or the exact integer or bool; false if the type has no such value.
bool number_parse(Type type, const char *literal, Number *number);

void base64_print(Text *out, const void *bytes, size_t size);
// False unless the digits spell exactly `size` bytes.
bool base64_parse(const char *digits, size_t length, void *bytes, size_t size);
