// Each allocation ends at a guard page. The device's are only accessible while work that names them runs.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "stand_in.h"

enum { ALIGNMENT = 64 };
#define MOST_BYTES ((size_t)4 << 30)

typedef struct Allocation {
    struct Allocation *next;
    char *pages, *data;
    size_t page_bytes, bytes; // `pages` lie between two guards
    bool pinned, open;
} Allocation;

static Allocation *allocations;

// As a float it is NaN, and as an index it is far outside.
void poison(void *memory, size_t bytes) {
    for (uint32_t *word = memory; bytes >= sizeof *word; bytes -= sizeof *word) *word++ = 0xffa5a5a5;
}

static void set_open(Allocation *allocation, bool open) {
    if (allocation->open == open || (allocation->pinned && !open)) return;
    if (mprotect(allocation->pages, allocation->page_bytes, open ? PROT_READ | PROT_WRITE : PROT_NONE))
        abort();
    allocation->open = open;
}

static CUresult allocate(void **memory, size_t bytes, bool pinned) {
    ENTER_DRIVER;
    if (!bytes) return refuse(INVALID_VALUE, "an allocation of no bytes");
    if (bytes > MOST_BYTES) return refuse(CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
    size_t page = (size_t)getpagesize(), page_bytes = bytes + -bytes % page;
    char *guard = mmap(NULL, page_bytes + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (guard == MAP_FAILED) return refuse(CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
    *memory = guard + page + (page_bytes - bytes) / ALIGNMENT * ALIGNMENT;
    Allocation *allocation = malloc(sizeof *allocation);
    *allocation = (Allocation){allocations, guard + page, *memory, page_bytes, bytes, pinned};
    allocations = allocation;
    set_open(allocation, true);
    poison(allocation->pages, page_bytes);
    set_open(allocation, false);
    stand_in_counts.allocations++;
    stand_in_counts.live_allocations++;
    return CUDA_SUCCESS;
}

static Allocation **find(const char *address) {
    Allocation **place = &allocations;
    while (*place && (uintptr_t)address - (uintptr_t)(*place)->data > (*place)->bytes)
        place = &(*place)->next;
    return place;
}

bool memory_open(const void *address) {
    Allocation *allocation = *find(address);
    if (allocation) set_open(allocation, true);
    return allocation != NULL;
}

void memory_close(void) {
    for (Allocation *allocation = allocations; allocation; allocation = allocation->next)
        set_open(allocation, false);
}

// Nobody checks the result of freeing, so a mistake aborts.
static CUresult release(void *address, bool pinned) {
    Allocation **place = find(address), *allocation = *place;
    if (!allocation || allocation->data != address || allocation->pinned != pinned) abort();
    size_t page = (size_t)getpagesize();
    munmap(allocation->pages - page, allocation->page_bytes + 2 * page);
    *place = allocation->next;
    free(allocation);
    stand_in_counts.live_allocations--;
    return CUDA_SUCCESS;
}

static CUresult release_on_stream(const void *argument) { return release(*(void *const *)argument, false); }

CUresult cuMemAlloc(void **memory, size_t bytes) { return allocate(memory, bytes, false); }

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
    (void)flags;
    return allocate(memory, bytes, true);
}

CUresult cuMemAllocFromPoolAsync(void **memory, size_t bytes, CUmemoryPool pool, CUstream stream) {
    (void)pool, (void)stream;
    return allocate(memory, bytes, false);
}

CUresult cuMemFree(void *memory) {
    ENTER_DRIVER;
    return release(memory, false);
}

CUresult cuMemFreeHost(void *memory) {
    ENTER_DRIVER;
    return release(memory, true);
}

CUresult cuMemFreeAsync(void *memory, CUstream stream) {
    ENTER_DRIVER;
    stream_add(stream, release_on_stream, &memory, sizeof memory);
    return CUDA_SUCCESS;
}

typedef struct {
    void *to;
    const void *from;
    size_t bytes;
} Copy;

static CUresult run_copy(const void *argument) {
    const Copy *copy = argument;
    memory_open(copy->to);
    memory_open(copy->from);
    memcpy(copy->to, copy->from, copy->bytes);
    memory_close();
    return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(void *to, const void *from, size_t bytes, CUstream stream) {
    ENTER_DRIVER;
    stream_add(stream, run_copy, &(Copy){to, from, bytes}, sizeof(Copy));
    return CUDA_SUCCESS;
}

typedef struct {
    void *to;
    unsigned char byte;
    size_t count;
} Fill;

static CUresult run_fill(const void *argument) {
    const Fill *fill = argument;
    memory_open(fill->to);
    memset(fill->to, fill->byte, fill->count);
    memory_close();
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(void *to, unsigned char byte, size_t count, CUstream stream) {
    ENTER_DRIVER;
    stream_add(stream, run_fill, &(Fill){to, byte, count}, sizeof(Fill));
    return CUDA_SUCCESS;
}

// Pools keep nothing, so that every allocation is fresh poison.

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
    (void)properties;
    *pool = malloc(1);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
    free(pool);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, int attribute, void *value) {
    (void)pool, (void)attribute, (void)value;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t bytes) {
    (void)pool, (void)bytes;
    return CUDA_SUCCESS;
}
