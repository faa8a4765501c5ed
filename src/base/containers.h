// Lists and hash tables in a job's memory. All start out as {0}.
#pragma once

#include "base/job.h"

#define Vec(Type)                                                                                            \
    struct {                                                                                                 \
        Type *items;                                                                                         \
        int count, capacity;                                                                                 \
    }

// The item is evaluated first, so it may itself push to the same list.
#define push(owner, list, ...)                                                                               \
    __extension__({                                                                                          \
        __typeof__(*(list)->items) pushed_ = __VA_ARGS__;                                                    \
        (list)->items =                                                                                      \
            vec_grow((owner)->job, (list)->items, (list)->count, &(list)->capacity, sizeof pushed_);         \
        (list)->items[(list)->count++] = pushed_;                                                            \
    })

// each (item, list) { ... }: `item` points at each element. The list must not grow meanwhile.
#define each(item, list)                                                                                     \
    for (__typeof__(*(list).items) *item = (list).items; (item) && (item) != (list).items + (list).count;    \
         (item)++)

void *vec_grow(Job *job, void *items, int count, int *capacity, size_t item_size);

// A hash table. One table takes one kind of key; it has no order, so nothing iterates over it.
// A copy is good only until the original changes.
typedef struct {
    struct MapEntry *entries;
    size_t count, capacity;
} Map;

// Keys compared by address.
void *map_get(const Map *map, const void *key);
void map_put(Job *job, Map *map, const void *key, const void *value);
// Keys compared as strings, which must outlive the table.
void *map_get_named(const Map *map, const char *name);
void map_put_named(Job *job, Map *map, const char *name, const void *value);
// Keys compared by `equal`, for interning: map_find gives the latest twin of `key` that map_add was given.
typedef bool MapEqual(const void *a, const void *b);
void *map_find(const Map *map, uint64_t hash, const void *key, MapEqual *equal);
void map_add(Job *job, Map *map, uint64_t hash, const void *key, MapEqual *equal);
// Empties a table and lets others use its memory. Walks make so many that they would otherwise fill the job.
void map_clear(Job *job, Map *map);

uint64_t hash_bytes(const void *bytes, size_t length);
static inline uint64_t hash_mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ (hash >> 29) ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 32);
}
