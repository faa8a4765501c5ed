// Text that grows in a job's memory.
#pragma once

#include <stdarg.h>

#include "base/job.h"

typedef struct {
    Job *job;
    char *bytes;
    size_t length, capacity;
} Text;

static inline Text text_new(Job *job) { return (Text){.job = job}; }
static inline const char *text_string(const Text *text) { return text->bytes ? text->bytes : ""; }

void text_append(Text *text, const void *bytes, size_t length);
void text_printf(Text *text, const char *format, ...) PRINTF_LIKE(2);
void text_vprintf(Text *text, const char *format, va_list arguments) __attribute__((format(printf, 2, 0)));

const char *job_format(Job *job, const char *format, ...) PRINTF_LIKE(2);
#define formatted(owner, ...) job_format((owner)->job, __VA_ARGS__)
