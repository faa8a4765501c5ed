#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/temporary.h"
#include "base/text.h"

enum { MOST_LINKS = 40 }; // as in the kernel

static void unmap(void *resource) {
    const Bytes *bytes = resource;
    munmap((void *)bytes->data, bytes->size);
}

// Returns why it failed, or NULL.
static const char *map_open_file(int file, Bytes *bytes) {
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0) return strerror(errno);
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file";
    bytes->size = (size_t)status.st_size;
    bytes->data = bytes->size ? mmap(NULL, bytes->size, PROT_READ, MAP_PRIVATE, file, 0) : "";
    return bytes->data == MAP_FAILED ? strerror(errno) : NULL;
}

Bytes file_map(Job *job, const char *path) {
    Bytes *bytes = allocate(job, Bytes, 1);
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // a pipe must not block before it is refused
    const char *problem = map_open_file(file, bytes);
    if (file >= 0) close(file);
    require(job, !problem, "cannot read %s: %s", path, problem);
    if (bytes->size) job_defer(job, unmap, bytes);
    return *bytes;
}

const char *folder_of(Job *job, const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? formatted(job, "%.*s", (int)(slash + 1 - path), path) : "./";
}

// Where a chain of symbolic links ends, which need not exist. NULL if it leads to an open descriptor, as
// /dev/stdout does: that file's name, if it has one, is not the caller's to replace.
static const char *follow_links(Job *job, const char *path) {
    const char *end = path;
    for (int link = 0; link < MOST_LINKS; link++) {
        char target[PATH_MAX];
        int length = (int)readlink(end, target, sizeof target);
        if (length < 0) return end;
        const char *folder = folder_of(job, end);
        struct statfs system;
        if (statfs(folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC) return NULL;
        end = formatted(job, "%s%.*s", target[0] == '/' ? "" : folder, length, target);
    }
    fail(job, "cannot write %s: %s", path, strerror(ELOOP));
}

// These return 0, or an errno.

static int write_and_close(int file, Bytes contents) {
    int problem = 0;
    for (size_t done = 0; done < contents.size && !problem;) {
        ssize_t written = write(file, (const char *)contents.data + done, contents.size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            problem = errno;
    }
    return close(file) != 0 && !problem ? errno : problem;
}

static int write_to_stream(const char *path, Bytes contents) {
    int file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    return file < 0 ? errno : write_and_close(file, contents);
}

// `old` is null if there is no file yet.
static int write_and_rename(Job *job, const char *path, const struct stat *old, Bytes contents) {
    if (old && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0) return errno;
    Temporary partial = temporary_new(job, folder_of(job, path), old ? old->st_mode & 0777 : 0666);
    // Some file systems only report a full disk when a descriptor is closed.
    int file = partial.descriptor < 0 ? -1 : fcntl(partial.descriptor, F_DUPFD_CLOEXEC, 0);
    if (file < 0) return errno;
    if (old) fchmod(file, old->st_mode & 0777);
    int problem = write_and_close(file, contents);
    return !problem && rename(partial.path, path) != 0 ? errno : problem;
}

void file_replace(Job *job, const char *path, Bytes contents) {
    const char *end = follow_links(job, path);
    struct stat status;
    bool exists = stat(path, &status) == 0;
    int problem = !end || (exists && !S_ISREG(status.st_mode))
                      ? write_to_stream(path, contents)
                      : write_and_rename(job, end, exists ? &status : NULL, contents);
    require(job, !problem, "cannot write %s: %s", path, strerror(problem));
}
