// A key's hash picks one of a fixed number of files, so the cache is bounded and nothing has to evict.
// Each file is an object followed by a digest of it and its key, so a stale or damaged one is a miss.
#include "target/cache.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/containers.h"
#include "base/text.h"

enum { ENTRIES = 1024, MAX_OBJECT_BYTES = 8 << 20 };

typedef struct {
    const char *key;
    Bytes object;
} Entry;

static XXH128_hash_t digest(const Entry *entry) {
    XXH128_hash_t halves[] = {XXH3_128bits(entry->key, strlen(entry->key)),
                              XXH3_128bits(entry->object.data, entry->object.size)};
    return XXH3_128bits(halves, sizeof halves);
}

static const char *entry_path(Job *job, const Entry *entry) {
    const char *root = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (!root || *root != '/') {
        require(job, home && *home, "there is no home directory");
        root = formatted(job, "%s/.cache", home);
    }
    const char *directory = formatted(job, "%s/pliant", root);
    mkdir(root, 0700);
    mkdir(directory, 0700);
    return formatted(job, "%s/%04d", directory, (int)(hash_bytes(entry->key, strlen(entry->key)) % ENTRIES));
}

static void find(Job *job, void *argument) {
    Entry *entry = argument;
    Bytes file = file_map(job, entry_path(job, entry));
    require(job, file.size > sizeof(XXH128_hash_t), "the entry is cut short");
    entry->object = (Bytes){file.data, file.size - sizeof(XXH128_hash_t)};
    XXH128_hash_t expected = digest(entry);
    require(job, !memcmp(&expected, (const char *)file.data + entry->object.size, sizeof expected),
            "it is another's");
}

static void add(Job *job, void *argument) {
    const Entry *entry = argument;
    XXH128_hash_t hash = digest(entry);
    Text file = text_new(job);
    text_append(&file, entry->object.data, entry->object.size);
    text_append(&file, &hash, sizeof hash);
    file_replace(job, entry_path(job, entry), (Bytes){file.bytes, file.length});
}

Bytes cache_find(Job *job, const char *key) {
    Entry entry = {key};
    return job_attempt(job, find, &entry) ? entry.object : (Bytes){0};
}

void cache_add(Job *job, const char *key, Bytes object) {
    if (object.size <= MAX_OBJECT_BYTES) job_attempt(job, add, &(Entry){key, object});
}
