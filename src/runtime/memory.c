#include "runtime/memory.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#ifdef PLIANT_SANITIZE
#include <sanitizer/asan_interface.h>
#endif

enum {
    HUGE_PAGE = 2 << 20,
    LEAST_HUGE = HUGE_PAGE / 2,
    LEAST_RECYCLED = 64 << 10, // malloc reuses smaller blocks well
    MOST_RECYCLED = 512 << 20, // in all
    MOST_OVERSIZE = 4, // its holder may keep an output for long, so its block must not be far too large
};

static size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

static size_t mapped_size(size_t bytes) { return bytes < LEAST_HUGE ? bytes : round_up(bytes, HUGE_PAGE); }

void *pages_map(size_t bytes) {
    size_t size = mapped_size(bytes), spare = bytes < LEAST_HUGE ? 0 : HUGE_PAGE;
    char *pages = mmap(NULL, size + spare, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return NULL;
    if (!spare) return pages;

    size_t before = -(uintptr_t)pages % HUGE_PAGE;
    if (before) munmap(pages, before);
    munmap(pages + before + size, spare - before);
    madvise(pages + before, size, MADV_HUGEPAGE);
    return pages + before;
}

void pages_unmap(const void *pages, size_t bytes) {
    if (pages) munmap((void *)pages, mapped_size(bytes));
}

bool list_reserve(void *items, size_t *capacity, size_t count, size_t item_size) {
    if (*capacity > count) return true;
    void *grown;
    memcpy(&grown, items, sizeof grown);
    grown = reallocarray(grown, 2 * count + 1, item_size);
    if (!grown) return false;
    memcpy(items, &grown, sizeof grown);
    *capacity = 2 * count + 1;
    return true;
}

size_t memory_capacity(size_t bytes) {
    // Between four and eight steps to each doubling.
    size_t step = CACHE_LINE;
    while (step * 8 <= bytes) step *= 2;
    return round_up(bytes ? bytes : 1, step);
}

MemoryBlock memory_allocate(size_t bytes) {
    size_t capacity = mapped_size(memory_capacity(bytes));
    char *data = capacity < LEAST_HUGE ? aligned_alloc(CACHE_LINE, capacity) : pages_map(capacity);
    return (MemoryBlock){data, data ? capacity : 0};
}

void *memory_use(MemoryBlock block, size_t bytes) {
#ifdef PLIANT_SANITIZE
    if (block.place != ON_HOST) return block.data;
    ASAN_POISON_MEMORY_REGION(block.data, block.capacity);
    ASAN_UNPOISON_MEMORY_REGION(block.data, bytes);
#endif
    (void)bytes;
    return block.data;
}

void memory_free(MemoryBlock block) {
    memory_use(block, block.capacity);
    if (block.capacity < LEAST_HUGE)
        free(block.data);
    else
        pages_unmap(block.data, block.capacity);
}

struct Recycler {
    atomic_long references;
    // Nobody waits for it: who finds it set does without the cache. So a fork cannot leave a deadlock behind.
    atomic_bool in_use;
    atomic_bool closed;
    int count, most_blocks;
    size_t bytes;
    MemoryBlock blocks[]; // oldest first
};

static bool enter(Recycler *recycler) { return !atomic_exchange(&recycler->in_use, true); }
static void leave(Recycler *recycler) { atomic_store(&recycler->in_use, false); }

static MemoryBlock remove_block(Recycler *recycler, int at) {
    MemoryBlock *blocks = recycler->blocks, block = blocks[at];
    recycler->count--;
    recycler->bytes -= block.capacity;
    memmove(blocks + at, blocks + at + 1, (size_t)(recycler->count - at) * sizeof block);
    return block;
}

Recycler *recycler_new(int most_blocks) {
    Recycler *recycler = calloc(1, sizeof *recycler + (size_t)most_blocks * sizeof(MemoryBlock));
    if (!recycler) return NULL;
    recycler->most_blocks = most_blocks;
    return recycler_retain(recycler);
}

Recycler *recycler_retain(Recycler *recycler) {
    atomic_fetch_add(&recycler->references, 1);
    return recycler;
}

void recycler_release(Recycler *recycler) {
    if (atomic_fetch_sub(&recycler->references, 1) > 1) return;
    recycler_drain(recycler);
    free(recycler);
}

MemoryBlock recycler_take(Recycler *recycler, size_t bytes) {
    if (bytes < LEAST_RECYCLED || !enter(recycler)) return memory_allocate(bytes);
    const MemoryBlock *blocks = recycler->blocks;
    int above = -1, below = -1; // the nearest capacities on either side
    for (int i = 0; i < recycler->count; i++) {
        size_t capacity = blocks[i].capacity;
        if (capacity >= bytes && (above < 0 || capacity <= blocks[above].capacity)) above = i;
        if (capacity < bytes && (below < 0 || capacity > blocks[below].capacity)) below = i;
    }
    bool fits = above >= 0 && blocks[above].capacity / MOST_OVERSIZE <= bytes;
    // On a miss the new block replaces one that it outgrew, so that growing outputs leave no trail.
    int chosen = fits ? above : below;
    MemoryBlock block = chosen >= 0 ? remove_block(recycler, chosen) : (MemoryBlock){0};
    leave(recycler);
    if (fits) return block;
    memory_free(block);
    return memory_allocate(bytes);
}

void recycler_give(Recycler *recycler, MemoryBlock block) {
    bool wanted = LEAST_RECYCLED <= block.capacity && block.capacity <= MOST_RECYCLED && !recycler->closed;
    if (!wanted || !enter(recycler)) {
        memory_free(block);
        return;
    }
    while (recycler->count == recycler->most_blocks || recycler->bytes + block.capacity > MOST_RECYCLED)
        memory_free(remove_block(recycler, 0));
    recycler->blocks[recycler->count++] = block;
    recycler->bytes += block.capacity;
    leave(recycler);
}

void recycler_drain(Recycler *recycler) {
    if (!enter(recycler)) return;
    while (recycler->count) memory_free(remove_block(recycler, recycler->count - 1));
    leave(recycler);
}

void recycler_close(Recycler *recycler) {
    recycler->closed = true;
    recycler_drain(recycler);
}
