// A context's settings, its memory, and the handing over of outputs.
#include "runtime/context.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/cpus.h"
#include "runtime/cuda/device.h"
#include "runtime/pool.h"

static void *new_list(int count, size_t item_size) { return calloc((size_t)count + 1, item_size); }

static bool prepare_outputs(pliant_context *context) {
    const pliant_model_info *info = &context->model->info;
    for (int i = 0; i < info->output_count; i++) {
        const pliant_port *port = &info->outputs[i];
        OutputState *output = &context->outputs[i];
        for (DLTensor *turn = output->turns; turn < output->turns + 2; turn++) {
            int64_t *sizes = new_list(port->rank, 2 * sizeof *sizes);
            if (!sizes) return false;
            *turn = (DLTensor){NULL, {kDLCPU}, port->rank, port->dtype, sizes, sizes + port->rank};
        }
        output->tensor = output->turns;
    }
    for (int i = 0; i < context->model->tie_count; i++) {
        Tie *tie = &context->model->ties[i];
        context->outputs[tie->output].tie = tie;
        context->input_copies[tie->input].is_state = true;
    }
    return true;
}

pliant_context *pliant_context_new(const pliant_model *model) {
    const pliant_model_info *info = &model->info;
    pliant_context *context = calloc(1, sizeof *context);
    if (!context) return NULL;
    context->model = model;
    if (model->gpus && model->ranks) context->device_number = gpu_for_rank(info->rank);
    pliant_context_set_threads(context, 0);
    context->step_times = new_list(info->step_count, sizeof *context->step_times);
    context->dimensions = new_list(info->dimension_count, sizeof *context->dimensions);
    context->inputs = new_list(info->input_count, sizeof *context->inputs);
    context->input_copies = new_list(info->input_count, sizeof *context->input_copies);
    context->outputs = new_list(info->output_count, sizeof *context->outputs);
    if (context->step_times && context->dimensions && context->inputs && context->input_copies &&
        context->outputs && prepare_outputs(context))
        return context;
    pliant_context_free(context);
    return NULL;
}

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

static void free_holdings(pliant_context *context) {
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

void pliant_context_free(pliant_context *context) {
    if (!context) return;
    free_holdings(context);
    if (context->device) device_close(context->device);
    for (int i = 0; context->outputs && i < context->model->info.output_count; i++)
        for (int turn = 0; turn < 2; turn++) free(context->outputs[i].turns[turn].shape);
    free(context->outputs);
    free(context->input_copies);
    free(context->inputs);
    free(context->dimensions);
    free(context->step_times);
    free(context->slots);
    free(context);
}

void pliant_context_trim(pliant_context *context) {
    free_holdings(context);
    for (int i = 0; i < context->model->info.output_count; i++) context->outputs[i].tensor->data = NULL;
    recycler_drain(context->model->recycler);
}

void pliant_context_set_device(pliant_context *context, int device) {
    if (context->device && device != context->device_number) {
        pliant_context_trim(context);
        device_close(context->device);
        context->device = NULL;
    }
    context->device_number = device;
}

void pliant_context_set_stream(pliant_context *context, void *stream) {
    if (context->device) device_set_stream(context->device, stream);
    context->stream = stream;
}

void pliant_context_set_threads(pliant_context *context, int threads) {
    if (threads <= 0) threads = cpus_available();
    context->threads = threads < POOL_MOST_THREADS ? threads : POOL_MOST_THREADS;
}

int pliant_context_get_threads(const pliant_context *context) { return context->threads; }
void pliant_context_set_seed(pliant_context *context, uint64_t seed) { context->seed = seed; }
void pliant_context_set_cancelled(pliant_context *context, bool cancelled) { context->cancelled = cancelled; }
void pliant_context_set_memory_limit(pliant_context *context, size_t bytes) { context->memory_limit = bytes; }
size_t pliant_context_get_memory(const pliant_context *context) { return context->memory; }
const pliant_error *pliant_context_get_error(const pliant_context *context) { return &context->error; }

void pliant_context_set_timing(pliant_context *context, bool on) {
    context->timing = on;
    memset(context->step_times, 0, (size_t)context->model->info.step_count * sizeof *context->step_times);
}

void context_add_time(pliant_context *context, int step, int64_t nanoseconds) {
    if (step < 0 || step >= context->model->info.step_count) return;
    context->step_times[step].launches++;
    context->step_times[step].nanoseconds += nanoseconds;
}

const pliant_step_time *pliant_context_get_step_times(const pliant_context *context) {
    return context->step_times;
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

const DLTensor *pliant_context_get_output(const pliant_context *context, int output) {
    bool exists =
        context->error.status == PLIANT_OK && 0 <= output && output < context->model->info.output_count;
    return exists && context->outputs[output].tensor->data ? context->outputs[output].tensor : NULL;
}

typedef struct {
    DLManagedTensorVersioned managed;
    Room *room; // or else a block
    MemoryBlock block;
    Recycler *recycler; // for a block on the host
    Gpu *gpu;           // for one on a device
    CUstream stream;
    int64_t sizes[]; // the shape, then the strides
} TakenOutput;

static void delete_taken(DLManagedTensorVersioned *managed) {
    TakenOutput *taken = managed->manager_ctx;
    if (taken->room) {
        room_release(taken->room);
    } else if (taken->block.place == ON_HOST) {
        recycler_give(taken->recycler, taken->block);
        recycler_release(taken->recycler);
    } else {
        gpu_free(taken->gpu, taken->block, taken->stream);
        gpu_release(taken->gpu);
    }
    free(taken);
}

DLManagedTensorVersioned *pliant_context_take_output(pliant_context *context, int output) {
    const DLTensor *tensor = pliant_context_get_output(context, output);
    if (!tensor || context->outputs[output].given) return NULL;
    size_t size_bytes = 2 * (size_t)tensor->ndim * sizeof(int64_t);
    TakenOutput *taken = malloc(sizeof *taken + size_bytes);
    if (!taken) return NULL;
    taken->managed =
        (DLManagedTensorVersioned){{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
                                   taken,
                                   delete_taken,
                                   tensor->dtype.bits < 8 ? DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED : 0,
                                   *tensor};
    taken->managed.dl_tensor.shape = memcpy(taken->sizes, tensor->shape, size_bytes);
    taken->managed.dl_tensor.strides = taken->sizes + tensor->ndim;
    taken->block = context_let_go(context, &context->outputs[output].own);
    taken->stream = context->stream;
    taken->room = context->outputs[output].extension.room;
    if (taken->room)
        context->outputs[output].extension.room = NULL;
    else if (taken->block.place == ON_HOST)
        taken->recycler = recycler_retain(context->model->recycler);
    else
        taken->gpu = gpu_retain(context->device->gpu);
    context->outputs[output].tensor->data = NULL;
    return &taken->managed;
}
