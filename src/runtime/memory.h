// Memory from the system, and a small cache of it for outputs.
#pragma once

#include <stddef.h>

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

// Zeroed pages, huge ones if there are enough to gain by it. Null on failure.
void *pages_map(size_t bytes);
void pages_unmap(const void *pages, size_t bytes);

// Memory that is aligned to a cache line. {0} is no block.
typedef struct {
    char *data;
    size_t capacity;
} MemoryBlock;

// Capacities grow geometrically, so slowly rising sizes seldom need a new block. No block on failure.
MemoryBlock memory_allocate(size_t bytes);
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
