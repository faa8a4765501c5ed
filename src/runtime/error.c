#include "runtime/error.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool error_set(pliant_error *error, pliant_status status, const char *format, ...) {
    error->status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return false;
}

void error_append(pliant_error *error, const char *format, ...) {
    size_t length = strlen(error->message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message + length, sizeof error->message - length, format, arguments);
    va_end(arguments);
}

bool error_out_of_memory(pliant_error *error) {
    return error_set(error, PLIANT_OUT_OF_MEMORY, "out of memory");
}

bool error_of_check(pliant_error *error, const char *origin, const char *message, const int64_t *values) {
    error_set(error, PLIANT_CHECK_FAILED, "%s%s", origin, *origin ? ": " : "");
    for (const char *hole; (hole = strstr(message, "{}")); message = hole + strlen("{}"))
        error_append(error, "%.*s%" PRId64, (int)(hole - message), message, *values++);
    error_append(error, "%s", message);
    return false;
}
