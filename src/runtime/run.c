// One run of a model, from the caller's tensors to the model's code.
#include "runtime/cuda/device.h"
#include "runtime/ranks/ranks.h"
#include "runtime/tensor.h"

static bool any_overlaps(const DLTensor *const *tensors, int count, MemoryBlock block) {
    for (int i = 0; block.data && i < count; i++)
        if (tensor_overlaps(tensors[i], block.data, block.capacity)) return true;
    return false;
}

void *context_stage_input(pliant_context *context, int input) {
    const DLTensor *tensor = context->arguments[input];
    // An empty tensor may have no address, but null would mean failure.
    if (tensor_is_dense(tensor)) return tensor->data ? tensor_data(tensor) : (void *)context;
    void *copy = context_hold(context, &context->input_copies[input].dense, ON_HOST, tensor_bytes(tensor));
    if (copy) tensor_gather(tensor, copy);
    return copy;
}

static bool stage_inputs(pliant_context *context) {
    for (int i = 0; i < context->model->info.input_count; i++) {
        if (context->input_copies[i].is_state) continue;
        context->inputs[i] = context_stage_input(context, i);
        if (!context->inputs[i]) return false;
    }
    return true;
}

static void enter_code(pliant_context *context, const char *weights) {
    pliant_call call = {&CONTEXT_SERVICES,        context,       weights,          context->inputs,
                        context->dimensions,      context->seed, context->threads, context->timing,
                        context->model->info.rank};
    if (context->model->entry(&call) != 0 && context->error.status == PLIANT_OK)
        error_set(&context->error, PLIANT_UNSUPPORTED,
                  "the model's code failed without a reason; update Pliant");
}

static void call_code(pliant_context *context) {
    context->error.status = PLIANT_OK;
    context->error.message[0] = 0;
    if (context->model->gpus) {
        if (device_begin_run(context)) enter_code(context, context->device->gpu->weights);
        device_end_run(context);
    } else if (stage_inputs(context)) {
        enter_code(context, context->model->weights);
    }
    ranks_settle_run(context);
    for (int i = 0; context->error.status != PLIANT_OK && i < context->model->info.output_count; i++)
        extension_undo(&context->outputs[i].extension);
}

static void call_within_limit(pliant_context *context) {
    // One rank cannot start over alone, so it starts empty instead.
    bool is_alone = !context->model->ranks;
    if (context->memory_limit && (context->memory > context->memory_limit || !is_alone))
        pliant_context_trim(context);
    bool started_empty = context->memory == 0;
    call_code(context);
    // What earlier runs left may be all that is in the way. A run changes nothing, so it can start over.
    if (context->error.status == PLIANT_OUT_OF_MEMORY && !started_empty && is_alone) {
        pliant_context_trim(context);
        call_code(context);
    }
}

// Runs on arguments that were checked. `outputs` may be null.
static void run(pliant_context *context, const DLTensor *const *inputs, const DLTensor *const *outputs) {
    const pliant_model_info *info = &context->model->info;
    context->arguments = inputs;
    context->home = (DLDevice){kDLCPU};
    for (int i = 0; i < info->input_count; i++)
        if (tensor_is_on_device(inputs[i])) context->home = inputs[i]->device;
    for (int i = 0; i < info->output_count; i++) {
        OutputState *output = &context->outputs[i];
        output->given = outputs ? outputs[i] : NULL;
        output->tensor = &output->turns[output->tensor == output->turns];
        output->tensor->data = NULL;
        output->tensor->device = output->given ? output->given->device : context->home;
        output->last_room = output->extension.room;
        output->extension.room = NULL;
        // An output that comes back as an input is set aside, and this run writes to another block.
        if (any_overlaps(inputs, info->input_count, output->own.block))
            output->lent = context_let_go(context, &output->own);
    }
    call_within_limit(context);
    for (int i = 0; i < info->output_count; i++) {
        room_release(context->outputs[i].last_room);
        context_recycle(context, context->outputs[i].lent);
        context->outputs[i].lent = (MemoryBlock){0};
    }
}

pliant_status pliant_run(pliant_context *context, const DLTensor *const *inputs, int input_count) {
    if (ranks_begin_run(context) && arguments_check_inputs(context, inputs, input_count))
        run(context, inputs, NULL);
    ranks_end_run(context);
    return context->error.status;
}

pliant_status pliant_run_into(pliant_context *context, const DLTensor *const *inputs, int input_count,
                              const DLTensor *const *outputs, int output_count) {
    if (ranks_begin_run(context) && arguments_check_inputs(context, inputs, input_count) &&
        arguments_check_outputs(context, inputs, outputs, output_count))
        run(context, inputs, outputs);
    ranks_end_run(context);
    return context->error.status;
}
