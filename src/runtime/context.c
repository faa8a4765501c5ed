// A context's life and its settings.
#include "runtime/context.h"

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

void pliant_context_free(pliant_context *context) {
    if (!context) return;
    context_release_all(context);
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
    context_release_all(context);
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

const pliant_step_time *pliant_context_get_step_times(const pliant_context *context) {
    return context->step_times;
}
