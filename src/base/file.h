// Whole files, read and written on behalf of a job.
#pragma once

#include <string.h>

#include "base/job.h"

typedef struct {
    const void *data;
    size_t size;
} Bytes;

static inline Bytes bytes_of(const char *text) { return (Bytes){text, strlen(text)}; }

// Maps a file until the job ends.
Bytes file_map(Job *job, const char *path);
// Replaces a file all at once: after a failure or a crash it is either as it was, or complete.
void file_replace(Job *job, const char *path, Bytes contents);
// A path's folder, ending with a slash.
const char *folder_of(Job *job, const char *path);
