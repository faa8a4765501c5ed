#include "runtime/cuda/device.h"

#include <stdlib.h>

static bool open_device(pliant_context *context) {
    Gpu *gpu = gpu_open(context->model, context->device_number, context->stream, &context->error);
    if (!gpu) return false;
    Device *device = malloc(sizeof *device);
    if (!device) return error_out_of_memory(&context->error);
    *device = (Device){context, gpu, &gpu->driver, &context->error, context->stream};
    gpu_enter(gpu);
    bool opened = DRIVER_CALL(device, cuEventCreate, &device->marker, CU_EVENT_DISABLE_TIMING);
    gpu_leave(gpu);
    if (opened)
        context->device = device;
    else
        free(device);
    return opened;
}

bool device_begin_run(pliant_context *context) {
    if (!context->device && !open_device(context)) return false;
    Device *device = context->device;
    gpu_enter(device->gpu);
    device->batches_sent = 0;
    device->routine_bytes = 0;
    device->unsettled = false;
    return gpu_check_stream(device->gpu, device->stream, device->error) && transfer_inputs(device);
}

void device_end_run(pliant_context *context) {
    Device *device = context->device;
    if (!device) return;
    if (context->error.status == PLIANT_OK) transfer_outputs(device);
    // A check that was reported stands earlier in the plan than whatever the host has met since.
    if (device->report_count) reports_wait(device);
    device->queue.count = device->queue.word_count = 0;
    if (device->uploading) device->driver->cuEventRecord(device->marker, device->stream);
    gpu_leave(device->gpu);
}

MemoryBlock device_allocate(Device *device, Place place, size_t bytes) {
    size_t capacity = memory_capacity(bytes);
    void *data;
    // With unified addressing, which every supported GPU has, kernels reach pinned memory by its host
    // address.
    bool allocated =
        place == ON_DEVICE
            ? DRIVER_CALL(device, cuMemAllocFromPoolAsync, &data, capacity, device->gpu->pool, device->stream)
            : DRIVER_CALL(device, cuMemHostAlloc, &data, capacity, CU_MEMHOSTALLOC_DEVICEMAP);
    return allocated ? (MemoryBlock){data, capacity, place} : (MemoryBlock){0};
}

void device_free(Device *device, MemoryBlock block) {
    // Queued launches may use the block, and the driver only knows of those that it has.
    device->unsettled = true;
    queue_flush(device);
    gpu_free(device->gpu, block, device->stream);
}

void device_trim(Device *device) {
    gpu_enter(device->gpu);
    device->driver->cuStreamSynchronize(device->stream);
    device->uploading = false;
    graphs_free(device);
    reports_free(device);
    batch_free(&device->queue);
    device->driver->cuMemPoolTrimTo(device->gpu->pool, 0);
    gpu_leave(device->gpu);
}

void device_close(Device *device) {
    gpu_enter(device->gpu);
    routines_stop(device);
    device->driver->cuEventDestroy(device->marker);
    gpu_leave(device->gpu);
    free(device->parameters);
    free(device);
}

void device_set_stream(Device *device, CUstream stream) {
    if (stream == device->stream) return;
    gpu_enter(device->gpu);
    device->driver->cuEventRecord(device->marker, device->stream);
    device->driver->cuStreamWaitEvent(stream, device->marker, 0);
    device->stream = stream;
    gpu_leave(device->gpu);
}
