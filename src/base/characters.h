// The characters of numbers and names, as Python and C spell them in ASCII.
#pragma once

#include <stdbool.h>

static inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
static inline bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
static inline bool starts_name(char c) { return is_letter(c) || c == '_'; }
static inline bool continues_name(char c) { return starts_name(c) || is_digit(c); }
