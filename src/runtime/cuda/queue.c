// Launches go to the driver in batches. The first is short, so that the GPU soon has work, and each is twice
// as long as the last, since the host prepares a launch faster than the GPU runs it.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/cuda/device.h"

enum {
    FIRST_BATCH = 16,
    MOST_DOUBLINGS = 3,
    FEWEST_IN_GRAPH = 3,
    MICROSECONDS_PER_TIMED_LAUNCH = 15, // more than the host takes to send one
};

static bool batch_reserve(Batch *batch, size_t launches, size_t words, pliant_error *error) {
    return (list_reserve(&batch->launches, &batch->capacity, launches, sizeof *batch->launches) &&
            list_reserve(&batch->words, &batch->word_capacity, words, sizeof *batch->words)) ||
           error_out_of_memory(error);
}

bool batch_copy(Batch *to, const Batch *from, pliant_error *error) {
    if (!batch_reserve(to, from->count, from->word_count, error)) return false;
    to->count = from->count;
    to->word_count = from->word_count;
    memcpy(to->launches, from->launches, from->count * sizeof *from->launches);
    memcpy(to->words, from->words, from->word_count * sizeof *from->words);
    return true;
}

void batch_free(Batch *batch) {
    free(batch->launches);
    free(batch->words);
    *batch = (Batch){0};
}

CUDA_KERNEL_NODE_PARAMS queue_describe(Device *device, size_t at) {
    const Launch *launch = &device->queue.launches[at];
    for (size_t i = 0; i < launch->word_count; i++)
        device->parameters[i] = &device->queue.words[launch->first_word + i];
    device->parameters[launch->word_count] = NULL;
    return (CUDA_KERNEL_NODE_PARAMS){
        launch->kernel, {launch->blocks, 1, 1}, {launch->threads, 1, 1}, .parameters = device->parameters};
}

static bool launch_directly(Device *device, size_t at, bool overlapping) {
    const Launch *queued = &device->queue.launches[at];
    if (!queued->kernel) return routines_launch(device, device->queue.words + queued->first_word);
    CUDA_KERNEL_NODE_PARAMS launch = queue_describe(device, at);
    CUlaunchAttribute overlap = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, .value = {1}};
    CUlaunchConfig config = {
        {launch.grid[0], 1, 1}, {launch.block[0], 1, 1}, 0, device->stream, &overlap, overlapping};
    return DRIVER_CALL(device, cuLaunchKernelEx, &config, launch.function, launch.parameters, NULL);
}

static bool launch_each(Device *device) {
    for (size_t i = 0; i < device->queue.count; i++)
        if (!launch_directly(device, i, device->gpu->overlaps_launches)) return false;
    return true;
}

static void hold_stream(void *launches) {
    usleep((useconds_t)(uintptr_t)launches * MICROSECONDS_PER_TIMED_LAUNCH);
}

// The stream is held up until it has the whole batch, or the times would be those of the host.
static bool launch_between(Device *device, CUevent *events) {
    const Batch *queue = &device->queue;
    for (size_t i = 0; i <= queue->count; i++)
        if (!DRIVER_CALL(device, cuEventCreate, &events[i], 0)) return false;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (!DRIVER_CALL(device, cuLaunchHostFunc, device->stream, hold_stream, (void *)queue->count))
        return false;
    for (size_t i = 0; i <= queue->count; i++) {
        if (i && !launch_directly(device, i - 1, false)) return false;
        if (!DRIVER_CALL(device, cuEventRecord, events[i], device->stream)) return false;
    }
    return DRIVER_CALL(device, cuStreamSynchronize, device->stream);
}

static bool launch_timed(Device *device) {
    const Batch *queue = &device->queue;
    CUevent *events = calloc(queue->count + 1, sizeof(CUevent));
    if (!events) return error_out_of_memory(device->error);
    bool timed = launch_between(device, events);
    for (size_t i = 0; timed && i < queue->count; i++) {
        float milliseconds = 0;
        timed = DRIVER_CALL(device, cuEventElapsedTime, &milliseconds, events[i], events[i + 1]);
        context_add_time(device->context, queue->launches[i].step, (int64_t)(milliseconds * 1e6));
    }
    for (size_t i = 0; i <= queue->count && events[i]; i++) device->driver->cuEventDestroy(events[i]);
    free(events);
    return timed;
}

// A library launches its own kernels, and beside those the cost of ours hardly counts.
static bool suits_a_graph(const Batch *queue) {
    for (size_t i = 0; i < queue->count; i++)
        if (!queue->launches[i].kernel) return false;
    return queue->count >= FEWEST_IN_GRAPH;
}

static bool send_queue(Device *device) {
    if (device->context->timing) return launch_timed(device);
    return device->unsettled || !suits_a_graph(&device->queue) ? launch_each(device) : graphs_launch(device);
}

bool queue_flush(Device *device) {
    if (!device->queue.count) return true;
    bool sent = send_queue(device);
    device->batches_sent++;
    device->queue.count = device->queue.word_count = 0;
    return sent;
}

bool queue_add(Device *device, CUfunction kernel, int step, const void *words, size_t word_count,
               int64_t blocks, int threads) {
    if (blocks <= 0) return true;
    if (blocks > device->gpu->most_blocks) blocks = device->gpu->most_blocks;
    Batch *queue = &device->queue;
    if (!batch_reserve(queue, queue->count + 1, queue->word_count + word_count, device->error)) return false;
    if (!list_reserve(&device->parameters, &device->parameter_capacity, word_count + 1, sizeof(void *)))
        return error_out_of_memory(device->error);
    queue->launches[queue->count++] =
        (Launch){kernel, step, (unsigned)blocks, (unsigned)threads, queue->word_count, word_count};
    memcpy(queue->words + queue->word_count, words, word_count * sizeof *queue->words);
    queue->word_count += word_count;
    int doublings = device->batches_sent < MOST_DOUBLINGS ? device->batches_sent : MOST_DOUBLINGS;
    return queue->count < (size_t)FIRST_BATCH << doublings || queue_flush(device);
}
