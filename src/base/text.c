#include "base/text.h"

#include <stdio.h>
#include <string.h>

enum { USUAL_LENGTH = 1024 }; // what is shorter is formatted only once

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
    char line[USUAL_LENGTH];
    int length = vsnprintf(line, sizeof line, format, again);
    va_end(again);
    if (length < USUAL_LENGTH)
        text_append(text, line, length > 0 ? (size_t)length : 0);
    else
        vsnprintf(extend(text, (size_t)length), (size_t)length + 1, format, arguments);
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
