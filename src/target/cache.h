// Built objects, kept by content under XDG_CACHE_HOME. If it cannot be read or written, that only costs time.
#pragma once

#include "base/file.h"

// `key` is all that the object depends on. The result has no bytes if the cache lacks it.
Bytes cache_find(Job *job, const char *key);
void cache_add(Job *job, const char *key, Bytes object);
