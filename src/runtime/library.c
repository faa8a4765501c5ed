// Hands a model's native code to the dynamic linker, through a file that only exists in memory.
#include <dlfcn.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/model.h"

static bool write_all(int file, const char *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(file, bytes + done, size - done);
        if (written < 0) return false;
        done += (size_t)written;
    }
    return true;
}

// dlopen answers a path that it knows with the library that it already has, and descriptors are reused. So
// the path also spells out the file's inode number, in steps that lead nowhere: "/." for 1 and "//" for 0.
static bool unique_path(int file, char path[PATH_MAX]) {
    struct stat status;
    // A debugger opens the path too, and to it "self" would be the debugger.
    if (fstat(file, &status) != 0 || !realpath("/proc/self/fd", path)) return false;
    char *end = strchr(path, 0);
    for (ino_t bits = status.st_ino; bits; bits /= 2) end = stpcpy(end, bits % 2 ? "/." : "//");
    snprintf(end, (size_t)(path + PATH_MAX - end), "/%d", file);
    return true;
}

static bool link_code(Library *library, const char *path, pliant_error *error) {
    errno = 0;
    // The code names no library, so that it is tied to no version of one. It finds sinf and the like in the
    // global scope, where libm is not if the runtime itself was loaded by dlopen.
    if (dlopen(LIBM_SO, RTLD_NOW | RTLD_GLOBAL)) library->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (library->handle) library->entry = dlsym(library->handle, library->entry_name);
    if (library->entry) return true;
    if (errno == ENOMEM) return error_out_of_memory(error);
    const char *reason = dlerror();
    if (reason && strncmp(reason, path, strlen(path)) == 0) reason += strlen(path) + strlen(": ");
    return error_set(error, PLIANT_UNSUPPORTED, "cannot load %s: %s", library->what,
                     reason ? reason : "no entry");
}

bool library_open(Library *library, const char *bytes, size_t size, pliant_error *error) {
    char path[PATH_MAX];
    int file = memfd_create("pliant-model", MFD_CLOEXEC);
    bool opened = file >= 0 && write_all(file, bytes, size) && unique_path(file, path)
                      ? link_code(library, path, error)
                      : error_set(error, PLIANT_UNREADABLE,
                                  "cannot load the model's code, which needs memfd_create and /proc: %s",
                                  strerror(errno));
    if (file >= 0) close(file);
    return opened;
}
