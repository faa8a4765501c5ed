#include "base/containers.h"

#include <limits.h>
#include <string.h>
#include <xxhash.h>

void *vec_grow(Job *job, void *items, int count, int *capacity, size_t item_size) {
    if (count < *capacity) return items;
    require(job, count < INT_MAX / 2, "out of memory");
    *capacity = count ? 2 * count : 4;
    void *larger = job_alloc(job, (size_t)*capacity, item_size);
    return count ? memcpy(larger, items, (size_t)count * item_size) : larger;
}

typedef struct MapEntry {
    uint64_t hash;
    const void *key, *value;
} MapEntry;

// The spare tables of one capacity, linked by their first keys. The next list is for the next capacity.
typedef struct SpareTable {
    MapEntry *first;
    struct SpareTable *larger;
} SpareTable;

enum { FIRST_CAPACITY = 8, GROWTH = 4 };

static SpareTable *spares_of(Job *job, size_t capacity) {
    SpareTable **list = &job->spare_tables;
    for (;; list = &(*list)->larger, capacity /= GROWTH) {
        if (!*list) *list = allocate(job, SpareTable, 1);
        if (capacity == FIRST_CAPACITY) return *list;
    }
}

static MapEntry *new_table(Job *job, size_t capacity) {
    SpareTable *spares = spares_of(job, capacity);
    MapEntry *table = spares->first;
    if (!table) return allocate(job, MapEntry, capacity);
    spares->first = (MapEntry *)table->key;
    return memset(table, 0, capacity * sizeof *table);
}

void map_clear(Job *job, Map *map) {
    if (!map->capacity) return;
    SpareTable *spares = spares_of(job, map->capacity);
    map->entries->key = spares->first;
    spares->first = map->entries;
    *map = (Map){0};
}

static bool same_address(const void *a, const void *b) { return a == b; }
static bool same_string(const void *a, const void *b) { return !strcmp(a, b); }
static uint64_t hash_address(const void *key) { return hash_mix(0, (uintptr_t)key); }
uint64_t hash_bytes(const void *bytes, size_t length) { return XXH3_64bits(bytes, length); }

// The entry that holds `key`, or the free one where it would go.
static MapEntry *probe(const Map *map, uint64_t hash, const void *key, MapEqual *equal) {
    for (size_t at = hash;; at++) {
        MapEntry *entry = &map->entries[at & (map->capacity - 1)];
        if (!entry->key || (entry->hash == hash && equal(entry->key, key))) return entry;
    }
}

static void put(Job *job, Map *map, MapEntry entry, MapEqual *equal) {
    if (2 * map->count >= map->capacity) {
        Map old = *map;
        size_t capacity = old.capacity ? GROWTH * old.capacity : FIRST_CAPACITY;
        *map = (Map){new_table(job, capacity), old.count, capacity};
        for (size_t k = 0; k < old.capacity; k++)
            if (old.entries[k].key)
                *probe(map, old.entries[k].hash, old.entries[k].key, same_address) = old.entries[k];
        map_clear(job, &old);
    }
    MapEntry *place = probe(map, entry.hash, entry.key, equal);
    map->count += !place->key;
    *place = entry;
}

void *map_find(const Map *map, uint64_t hash, const void *key, MapEqual *equal) {
    return map->count ? (void *)probe(map, hash, key, equal)->value : NULL;
}

void map_add(Job *job, Map *map, uint64_t hash, const void *key, MapEqual *equal) {
    put(job, map, (MapEntry){hash, key, key}, equal);
}

void *map_get(const Map *map, const void *key) { return map_find(map, hash_address(key), key, same_address); }

void map_put(Job *job, Map *map, const void *key, const void *value) {
    put(job, map, (MapEntry){hash_address(key), key, value}, same_address);
}

void *map_get_named(const Map *map, const char *name) {
    return map_find(map, hash_bytes(name, strlen(name)), name, same_string);
}

void map_put_named(Job *job, Map *map, const char *name, const void *value) {
    put(job, map, (MapEntry){hash_bytes(name, strlen(name)), name, value}, same_string);
}
