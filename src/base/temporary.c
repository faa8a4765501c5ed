// A job holds a lock on each of its temporaries, which the system drops however the process ends.
#include "base/temporary.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"

#define NAME_FORMAT ".pliant-%016llx.partial"
#define NAME_PATTERN ".pliant-????????????????.partial"

// A new one may be about to be locked, or be locked on another machine that shares the folder.
enum { GRACE_SECONDS = 60 };

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void release(void *resource) {
    const Temporary *temporary = resource;
    if (remove(temporary->path) != 0) nftw(temporary->path, remove_entry, 2, FTW_DEPTH | FTW_PHYS);
    close(temporary->descriptor);
}

static void remove_if_abandoned(const char *path) {
    struct stat status;
    if (lstat(path, &status) != 0 || status.st_uid != geteuid() ||
        time(NULL) - status.st_mtime < GRACE_SECONDS)
        return;
    int descriptor = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0) return;
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0)
        release(&(Temporary){path, descriptor});
    else
        close(descriptor);
}

static void sweep(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing) return;
    char path[PATH_MAX];
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (fnmatch(NAME_PATTERN, entry->d_name, 0) == 0 &&
            snprintf(path, sizeof path, "%s/%s", folder, entry->d_name) < (int)sizeof path)
            remove_if_abandoned(path);
    closedir(listing);
}

static int create(const char *path, mode_t mode) {
    if (!S_ISDIR(mode)) return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return mkdir(path, mode) == 0 ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

Temporary temporary_new(Job *job, const char *folder, mode_t mode) {
    sweep(folder);
    // mkstemp would ignore the umask.
    unsigned long long unique;
    if (getrandom(&unique, sizeof unique, 0) < 0) return (Temporary){.descriptor = -1};
    Temporary *temporary = keep(job, Temporary, {formatted(job, "%s/" NAME_FORMAT, folder, unique)});
    temporary->descriptor = create(temporary->path, mode);
    if (temporary->descriptor >= 0) {
        flock(temporary->descriptor, LOCK_EX | LOCK_NB);
        job_defer(job, release, temporary);
    }
    return *temporary;
}
