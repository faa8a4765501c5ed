// Tables of functions, from libraries that are loaded on demand.
#pragma once

#include <stdbool.h>

// Each library's header lists its functions as X(result, name, parameters...). With that list as their
// argument, these give a struct of pointers, and the names to fill it from.
#define FUNCTION_TABLE(list)                                                                                 \
    struct {                                                                                                 \
        list(FUNCTION_MEMBER)                                                                                \
    }
#define FUNCTION_NAMES(list) list(FUNCTION_NAME)
#define FUNCTION_MEMBER(result, name, ...) result (*name)(__VA_ARGS__); // NOLINT(bugprone-macro-parentheses)
#define FUNCTION_NAME(result, name, ...) #name "\0"

// If `library` is null or lacks a function, returns false and leaves the reason to dlerror.
bool symbols_find(void *library, const char *names, void *table);
