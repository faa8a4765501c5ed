// Showing a run's outputs to the caller, and handing them over.
#include <stdlib.h>
#include <string.h>

#include "runtime/context.h"
#include "runtime/cuda/device.h"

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

static void move_memory(pliant_context *context, OutputState *output, TakenOutput *taken) {
    output->tensor->data = NULL;
    taken->room = output->extension.room;
    output->extension.room = NULL;
    if (taken->room) return;
    taken->block = context_let_go(context, &output->own);
    taken->stream = context->stream;
    if (taken->block.place == ON_HOST)
        taken->recycler = recycler_retain(context->model->recycler);
    else
        taken->gpu = gpu_retain(context->device->gpu);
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
    move_memory(context, &context->outputs[output], taken);
    return &taken->managed;
}
