// Memory from the system, and a small cache of it for outputs.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { CACHE_LINE = 64 };

// Zeroed pages, huge ones if there are enough to gain by it. Null on failure.
void *pages_map(size_t bytes);
void pages_unmap(const void *pages, size_t bytes);

// Makes room for `count` items in a list from malloc, whose pointer is at `items`. After a success that is
// not null.
bool list_reserve(void *items, size_t *capacity, size_t count, size_t item_size);

// Pinned memory is the host's, but a GPU reaches it too. The functions here only deal with ON_HOST.
typedef enum { ON_HOST, ON_DEVICE, PINNED } Place;

// Memory that is aligned to a cache line. {0} is no block.
typedef struct {
    char *data;
    size_t capacity;
    Place place;
} MemoryBlock;

// Capacities grow geometrically, so slowly rising sizes seldom need a new block.
size_t memory_capacity(size_t bytes);
// No block on failure.
MemoryBlock memory_allocate(size_t bytes);
// Returns its data. A sanitized build then reports any access past these bytes.
void *memory_use(MemoryBlock block, size_t bytes);
void memory_free(MemoryBlock block);

// Keeps a few large blocks that were given back, since faulting in fresh pages can take as long as computing
// what goes in them. Any thread may use it. It is counted, because outputs can outlive their model.
typedef struct Recycler Recycler;

Recycler *recycler_new(int most_blocks);
Recycler *recycler_retain(Recycler *recycler);
void recycler_release(Recycler *recycler);
MemoryBlock recycler_take(Recycler *recycler, size_t bytes);
void recycler_give(Recycler *recycler, MemoryBlock block);
// Frees the blocks that it keeps.
void recycler_drain(Recycler *recycler);
// Drains it, and keeps nothing from now on.
void recycler_close(Recycler *recycler);
