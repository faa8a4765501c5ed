#include "runtime/symbols.h"

#include <dlfcn.h>
#include <string.h>

bool symbols_find(void *library, const char *names, void *table) {
    if (!library) return false;
    for (char *entry = table; *names; names = strchr(names, 0) + 1, entry += sizeof(void *)) {
        void *function = dlsym(library, names);
        if (!function) return false;
        memcpy(entry, &function, sizeof function);
    }
    return true;
}
