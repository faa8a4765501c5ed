// Files and folders that last only as long as a job.
#pragma once

#include <sys/types.h>

#include "base/job.h"

typedef struct {
    const char *path;
    int descriptor; // the job's to close; negative on failure, and then errno says why
} Temporary;

// Makes a file in `folder`, or a folder if `mode` has S_IFDIR. It is removed when the job ends, unless it has
// been renamed. If the process is killed first, it is removed when a later one is made in the same folder.
Temporary temporary_new(Job *job, const char *folder, mode_t mode);
