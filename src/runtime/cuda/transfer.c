// Kernels want dense, aligned tensors on the device. All others are copied, on their way in or out.
#include <string.h>

#include "runtime/cuda/device.h"
#include "runtime/tensor.h"

enum {
    GATHER_THREADS = 256,
    // Up to here a kernel copies, as part of the graph. A copy engine is faster, but slow to take turns with.
    MOST_GATHERED_BYTES = 256 << 10,
};

// The parameters of the gather kernel.
typedef struct {
    void *to;
    const void *from;
    int64_t unit, count, rank;
    struct {
        int64_t size, stride;
    } axes[PLIANT_GATHER_AXES];
} Gather;

// Takes a gather whose first axis is a run of bytes, and moves as many at once as alignment allows.
static bool queue_gather(Device *device, Gather *gather) {
    uintptr_t bits = PLIANT_DEVICE_ALIGNMENT | (uintptr_t)gather->to | (uintptr_t)gather->from;
    bits |= (uintptr_t)gather->axes[0].size;
    for (int axis = 1; axis < gather->rank; axis++) bits |= (uintptr_t)gather->axes[axis].stride;
    gather->unit = gather->axes[0].stride = (int64_t)(bits & -bits);
    gather->count = gather->axes[0].size /= gather->unit;
    for (int axis = 1; axis < gather->rank; axis++) gather->count *= gather->axes[axis].size;
    return queue_add(device, device->gpu->gather, -1, gather, sizeof *gather / sizeof(pliant_i64),
                     (gather->count + GATHER_THREADS - 1) / GATHER_THREADS, GATHER_THREADS);
}

bool transfer_copy(Device *device, void *to, const void *from, int64_t bytes) {
    if (bytes <= MOST_GATHERED_BYTES) return queue_gather(device, &(Gather){to, from, .rank = 1, {{bytes}}});
    return queue_flush(device) && DRIVER_CALL(device, cuMemcpyAsync, to, from, (size_t)bytes, device->stream);
}

bool transfer_rows(Device *device, void *to, int64_t pitch, const void *from, int64_t length, int64_t rows) {
    int64_t bits = PLIANT_DEVICE_ALIGNMENT | pitch | length, unit = bits & -bits,
            count = rows * length / unit;
    int64_t words[] = {(intptr_t)to, (intptr_t)from, unit, count, length / unit, pitch / unit};
    return queue_add(device, device->gpu->spread, -1, words, sizeof words / sizeof *words,
                     (count + GATHER_THREADS - 1) / GATHER_THREADS, GATHER_THREADS);
}

static bool gather_on_device(Device *device, const DLTensor *tensor, void *to) {
    int64_t run, element = element_bytes(tensor);
    int strided_axes = tensor_first_dense_axis(tensor, &run);
    Gather gather = {to, tensor_data(tensor), .rank = 1, {{run * element}}};
    for (int axis = strided_axes - 1; axis >= 0; axis--) {
        if (tensor->shape[axis] == 1) continue;
        gather.axes[gather.rank].size = tensor->shape[axis];
        gather.axes[gather.rank++].stride = tensor->strides[axis] * element;
    }
    return queue_gather(device, &gather);
}

static bool upload(Device *device, const DLTensor *tensor, Copies *copies) {
    int64_t bytes = tensor_bytes(tensor);
    char *staged = context_hold(device->context, &copies->staged, PINNED, bytes);
    if (!staged) return false;
    tensor_gather(tensor, staged);
    device->uploading = true;
    return transfer_copy(device, copies->dense.block.data, staged, bytes);
}

static bool suits_kernels(const DLTensor *tensor) {
    return tensor_is_on_device(tensor) && tensor_bytes(tensor) && tensor_is_dense(tensor) &&
           (uintptr_t)tensor_data(tensor) % PLIANT_DEVICE_ALIGNMENT == 0;
}

void *transfer_input(Device *device, int input) {
    const DLTensor *tensor = device->context->arguments[input];
    Copies *copies = &device->context->input_copies[input];
    if (suits_kernels(tensor)) return tensor_data(tensor);
    if (!tensor_bytes(tensor)) return device->gpu->weights;
    void *dense = context_hold(device->context, &copies->dense, ON_DEVICE, tensor_bytes(tensor));
    if (!dense) return NULL;
    bool copied = tensor_is_on_device(tensor) ? gather_on_device(device, tensor, dense)
                                              : upload(device, tensor, copies);
    return copied ? dense : NULL;
}

bool transfer_inputs(Device *device) {
    pliant_context *context = device->context;
    if (device->uploading && !DRIVER_CALL(device, cuEventSynchronize, device->marker)) return false;
    device->uploading = false;
    for (int i = 0; i < context->model->info.input_count; i++) {
        if (context->input_copies[i].is_state) continue;
        context->inputs[i] = transfer_input(device, i);
        if (!context->inputs[i]) return false;
    }
    return true;
}

void *transfer_place_output(Device *device, OutputState *output) {
    if (suits_kernels(output->tensor)) return output->tensor->data;
    return context_hold(device->context, &output->copies.dense, ON_DEVICE, tensor_bytes(output->tensor));
}

static bool is_awaited_on_host(const OutputState *output) {
    return !tensor_is_on_device(output->tensor) && tensor_bytes(output->tensor) > 0;
}

static bool send_output(Device *device, OutputState *output) {
    const DLTensor *tensor = output->tensor;
    int64_t bytes = tensor_bytes(tensor);
    if (!bytes || suits_kernels(tensor) || output->extension.room) return true;
    void *to = is_awaited_on_host(output)
                   ? context_hold(device->context, &output->copies.staged, PINNED, bytes)
                   : tensor->data;
    return to && transfer_copy(device, to, output->copies.dense.block.data, bytes);
}

bool transfer_outputs(Device *device) {
    OutputState *outputs = device->context->outputs,
                *end = outputs + device->context->model->info.output_count;
    bool awaited = false;
    for (OutputState *output = outputs; output < end; output++) {
        if (!send_output(device, output)) return false;
        awaited |= is_awaited_on_host(output);
    }
    if (!awaited) return queue_flush(device);
    if (!reports_wait(device)) return false;
    for (OutputState *output = outputs; output < end; output++)
        if (is_awaited_on_host(output))
            memcpy(output->tensor->data, output->copies.staged.block.data,
                   (size_t)tensor_bytes(output->tensor));
    return true;
}
