// The memory that a context keeps from run to run, and its limit.
#include <inttypes.h>
#include <string.h>

#include "runtime/context.h"
#include "runtime/cuda/device.h"

MemoryBlock context_let_go(pliant_context *context, Holding *holding) {
    MemoryBlock block = holding->block;
    context->memory -= holding->charged;
    *holding = (Holding){0};
    return block;
}

static void free_block(pliant_context *context, MemoryBlock block) {
    if (block.place == ON_HOST)
        memory_free(block);
    else
        device_free(context->device, block);
}

void context_recycle(pliant_context *context, MemoryBlock block) {
    if (block.place == ON_HOST)
        recycler_give(context->model->recycler, block);
    else
        device_free(context->device, block);
}

static void release(pliant_context *context, Holding *holding) {
    free_block(context, context_let_go(context, holding));
}

static void release_copies(pliant_context *context, Copies *copies) {
    release(context, &copies->dense);
    release(context, &copies->staged);
}

void context_release_all(pliant_context *context) {
    const pliant_model_info *info = &context->model->info;
    release(context, &context->scratch);
    for (size_t i = 0; i < context->slot_count; i++) release(context, &context->slots[i]);
    for (int i = 0; context->input_copies && i < info->input_count; i++)
        release_copies(context, &context->input_copies[i]);
    for (int i = 0; context->outputs && i < info->output_count; i++) {
        release(context, &context->outputs[i].own);
        room_release(context->outputs[i].extension.room);
        context->outputs[i].extension.room = NULL;
        release_copies(context, &context->outputs[i].copies);
    }
    if (context->device) device_trim(context->device);
}

static bool may_grow(pliant_context *context, const Holding *holding, int64_t bytes) {
    if (bytes < 0 || bytes > LARGEST_SIZE)
        return error_set(&context->error, PLIANT_OUT_OF_MEMORY,
                         "these inputs need a tensor of more than 2**46 bytes; use smaller sizes");
    size_t total = context->memory - holding->charged + (size_t)bytes;
    if (context->memory_limit && total > context->memory_limit)
        return error_set(
            &context->error, PLIANT_OUT_OF_MEMORY,
            "these inputs need at least %zu bytes, but the memory limit is %zu; raise the limit, or "
            "use smaller sizes",
            total, context->memory_limit);
    return true;
}

static MemoryBlock allocate(pliant_context *context, Place place, size_t bytes, Recycler *recycler) {
    if (place != ON_HOST) return device_allocate(context->device, place, bytes);
    return recycler ? recycler_take(recycler, bytes) : memory_allocate(bytes);
}

static void *hold(pliant_context *context, Holding *holding, Place place, int64_t bytes, Recycler *recycler) {
    if (holding->block.place != place) release(context, holding);
    if (holding->block.data && (size_t)bytes <= holding->charged)
        return memory_use(holding->block, (size_t)bytes);
    if (!may_grow(context, holding, bytes)) return NULL;
    MemoryBlock block = context_let_go(context, holding);
    if (!block.data || block.capacity < (size_t)bytes) {
        free_block(context, block);
        block = allocate(context, place, (size_t)bytes, recycler);
    }
    if (!block.data) {
        if (context->error.status != PLIANT_DEVICE_FAILED)
            error_set(&context->error, PLIANT_OUT_OF_MEMORY,
                      "out of memory: cannot allocate %" PRId64
                      " bytes%s for these inputs; use smaller sizes",
                      bytes, place == ON_DEVICE ? " on the GPU" : "");
        return NULL;
    }
    *holding = (Holding){block, (size_t)bytes};
    context->memory += (size_t)bytes;
    return memory_use(block, (size_t)bytes);
}

void *context_hold(pliant_context *context, Holding *holding, Place place, int64_t bytes) {
    return hold(context, holding, place, bytes, NULL);
}

void *context_hold_output(pliant_context *context, OutputState *output, int64_t bytes) {
    Place place = context->home.device_type == kDLCUDA ? ON_DEVICE : ON_HOST;
    return hold(context, &output->own, place, bytes, context->model->recycler);
}

void *context_hold_slot(pliant_context *context, int slot, int64_t bytes) {
    size_t count = (size_t)slot + 1;
    if (!list_reserve(&context->slots, &context->slot_capacity, count, sizeof *context->slots)) {
        error_out_of_memory(&context->error);
        return NULL;
    }
    while (context->slot_count < count) context->slots[context->slot_count++] = (Holding){0};
    return context_hold(context, &context->slots[slot], context->device ? ON_DEVICE : ON_HOST, bytes);
}

// Capacities grow geometrically, and a block that is large enough stays where it is.
void *context_grow_slot(pliant_context *context, int slot, int64_t kept, int64_t bytes) {
    if (!kept || (size_t)bytes <= context->slots[slot].block.capacity)
        return context_hold_slot(context, slot, bytes);
    MemoryBlock old = context_let_go(context, &context->slots[slot]);
    void *data = context_hold_slot(context, slot, bytes);
    if (data && !context->device) memcpy(data, old.data, (size_t)kept);
    if (data && context->device && !transfer_copy(context->device, data, old.data, kept)) data = NULL;
    free_block(context, old);
    return data;
}
