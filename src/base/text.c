#include "base/text.h"

#include <stdio.h>
#include <string.h>

// Lengthens the text and returns where the new bytes go. A zero always follows them.
static char *extend(Text *text, size_t length) {
    if (text->length + length >= text->capacity) {
        text->capacity = 2 * text->capacity + length + 1;
        char *bytes = allocate(text, char, text->capacity);
        text->bytes = text->length ? memcpy(bytes, text->bytes, text->length) : bytes;
    }
    text->length += length;
    return text->bytes + text->length - length;
}

void text_append(Text *text, const void *bytes, size_t length) {
    if (length) memcpy(extend(text, length), bytes, length);
}

void text_vprintf(Text *text, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (length > 0) vsnprintf(extend(text, (size_t)length), (size_t)length + 1, format, arguments);
}

void text_printf(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

const char *job_format(Job *job, const char *format, ...) {
    Text text = text_new(job);
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    return text_string(&text);
}
