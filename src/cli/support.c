// Failing, memory, and small pieces of text.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

typedef struct Owned {
    struct Owned *older;
    void *resource;
    void (*release)(void *);
} Owned;

// The command is one job, so the process is what owns its resources.
static Owned *newest;

void quit(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("pliant: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    release_everything();
    exit(status);
}

void *until_exit(void *resource, void (*release)(void *)) {
    Owned *owned = resource ? malloc(sizeof *owned) : NULL;
    if (!owned) quit(EXIT_REFUSED, "out of memory");
    *owned = (Owned){newest, resource, release};
    newest = owned;
    return resource;
}

void release_everything(void) {
    while (newest) {
        Owned *owned = newest;
        newest = owned->older;
        owned->release(owned->resource);
        free(owned);
    }
}

void *new_items(size_t count, size_t item_size) {
    return until_exit(count <= PTRDIFF_MAX / item_size ? calloc(count ? count : 1, item_size) : NULL, free);
}

char *new_text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return until_exit(length < 0 ? NULL : text, free);
}

Words new_words(int most) { return (Words){new_items((size_t)most + 1, sizeof(const char *))}; }

static size_t smaller(size_t x, size_t y) { return x < y ? x : y; }

// The fewest insertions, deletions and replacements that turn x into y.
static size_t edit_distance(const char *x, const char *y) {
    size_t length = strlen(y), *row = new_items(length + 1, sizeof *row);
    for (size_t j = 0; j <= length; j++) row[j] = j;
    for (; *x; x++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (*x != y[j - 1]);
            diagonal = row[j];
            row[j] = smaller(replaced, smaller(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

const char *suggestion(const char *word, Words choices, const char *otherwise) {
    const char *nearest = NULL;
    size_t too_far = strlen(word) / 4 + 2;
    for (int i = 0; i < choices.count; i++) {
        size_t distance = edit_distance(word, choices.items[i]);
        if (distance >= too_far) continue;
        too_far = distance;
        nearest = choices.items[i];
    }
    return nearest ? new_text("did you mean '%s'?", nearest) : otherwise;
}

void print_json_string(const char *text) {
    putchar('"');
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            printf("\\%c", *text);
        else if ((unsigned char)*text < ' ')
            printf("\\u%04x", *text);
        else
            putchar(*text);
    }
    putchar('"');
}

void print_json_step(const pliant_step *step) {
    printf("\"kernel\": ");
    print_json_string(step->kernel);
    printf(", \"origin\": ");
    print_json_string(step->origin);
}
