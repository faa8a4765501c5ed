// Recording failures. The runtime never unwinds: a function that fails fills in an error and returns false.
#pragma once

#include <pliant/runtime.h>

// Returns false, for the caller to pass on.
bool error_set(pliant_error *error, pliant_status status, const char *format, ...)
    __attribute__((cold, format(printf, 3, 4)));
void error_append(pliant_error *error, const char *format, ...) __attribute__((cold, format(printf, 2, 3)));
bool error_out_of_memory(pliant_error *error) __attribute__((cold));
// Each {} in the message stands for one of the values.
bool error_of_check(pliant_error *error, const char *origin, const char *message, const int64_t *values)
    __attribute__((cold));
