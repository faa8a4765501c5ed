// What a model's code asks of the runtime: the services of abi.h.
#include <string.h>

#include "runtime/cuda/device.h"
#include "runtime/pool.h"
#include "runtime/ranks/ranks.h"
#include "runtime/tensor.h"

// The caller's buffer, if it has the shape that the output turned out to have.
static void *use_given(pliant_context *context, const pliant_port *port, const OutputState *output) {
    const DLTensor *given = output->given;
    for (int axis = 0; axis < port->rank; axis++) {
        if (given->shape[axis] == output->tensor->shape[axis]) continue;
        error_set(&context->error, PLIANT_BAD_ARGUMENT,
                  "the buffer for output '%s' has the wrong size: expected ", port->name);
        error_append_tensor(&context->error, output->tensor);
        error_append(&context->error, ", got ");
        error_append_tensor(&context->error, given);
        return NULL;
    }
    // An empty buffer may have no address, but null would mean failure.
    return given->data ? tensor_data(given) : (void *)output->tensor->shape;
}

// Returns the output's bytes, or -1 after setting the error.
static int64_t shape_output(pliant_context *context, int number, const pliant_i64 *shape) {
    const pliant_port *port = &context->model->info.outputs[number];
    OutputState *output = &context->outputs[number];
    for (int axis = 0; axis < port->rank; axis++) output->tensor->shape[axis] = shape[axis];
    int64_t bytes = tensor_bytes(output->tensor);
    if (bytes < 0) {
        error_set(&context->error, PLIANT_OUT_OF_MEMORY, "output '%s' would be ", port->name);
        error_append_tensor(&context->error, output->tensor);
        error_append(&context->error, ", but sizes and bytes end at 2**46; use smaller sizes");
    }
    return bytes;
}

static void *place_output(pliant_context *context, int number, const pliant_i64 *shape) {
    const pliant_port *port = &context->model->info.outputs[number];
    OutputState *output = &context->outputs[number];
    int64_t bytes = shape_output(context, number, shape);
    if (bytes < 0) return NULL;
    tensor_set_dense_strides(output->tensor);
    output->tensor->data =
        output->given ? use_given(context, port, output) : context_hold_output(context, output, bytes);
    if (context->device && output->tensor->data) return transfer_place_output(context->device, output);
    return output->tensor->data;
}

// Copies a state's input to memory that has `capacity` places along the axis that grows.
static bool copy_state(pliant_context *context, const Tie *tie, char *to, int64_t capacity) {
    const DLTensor *input = context->arguments[tie->input];
    int64_t rows = 1, bytes = tensor_bytes(input);
    if (!bytes) return true;
    for (int axis = 0; axis < tie->axis; axis++) rows *= input->shape[axis];
    int64_t length = bytes / rows, pitch = length / input->shape[tie->axis] * capacity;
    const char *from = context->device ? transfer_input(context->device, tie->input)
                                       : context_stage_input(context, tie->input);
    if (!from) return false;
    if (context->device) return transfer_rows(context->device, to, pitch, from, length, rows);
    for (int64_t row = 0; row < rows; row++) memcpy(to + row * pitch, from + row * length, (size_t)length);
    return true;
}

static void *extend(pliant_context *context, int number, const pliant_i64 *shape, pliant_i64 *capacity) {
    OutputState *output = &context->outputs[number];
    Tie *tie = output->tie;
    const DLTensor *input = context->arguments[tie->input];
    DLTensor *tensor = output->tensor;
    if (shape_output(context, number, shape) < 0) return NULL;
    // Sizes that would shrink the state fail a check, but later.
    for (int axis = 0; axis < input->ndim; axis++)
        if (axis != tie->axis || shape[axis] < input->shape[axis]) tensor->shape[axis] = input->shape[axis];
    // A state that the caller keeps on the host crosses to the device and back whole, as any tensor does.
    if (context->device && !tensor_is_on_device(tensor)) {
        void *dense = place_output(context, number, tensor->shape);
        *capacity = tensor->shape[tie->axis];
        return dense && copy_state(context, tie, dense, *capacity) ? dense : NULL;
    }
    bool in_place = extend_in_place(tie, input, tensor, context->device, &output->extension);
    if (!in_place && !extend_in_new_room(tie, input, tensor, context->device, &output->extension)) {
        if (context->error.status == PLIANT_OK) error_out_of_memory(&context->error);
        return NULL;
    }
    *capacity = room_capacity(output->extension.room);
    return in_place || copy_state(context, tie, tensor->data, *capacity) ? tensor->data : NULL;
}

typedef struct {
    pliant_kernel *kernel;
    void *const *buffers;
    const pliant_i64 *sizes;
    char *scratch;
    int64_t scratch_stride;
} KernelCall;

static void call_kernel(void *argument, int thread, int64_t begin, int64_t end) {
    const KernelCall *call = argument;
    call->kernel(call->buffers, call->sizes, begin, end, call->scratch + thread * call->scratch_stride);
}

void context_add_time(pliant_context *context, int step, int64_t nanoseconds) {
    if (step < 0 || step >= context->model->info.step_count) return;
    context->step_times[step].launches++;
    context->step_times[step].nanoseconds += nanoseconds;
}

static bool may_go_on(pliant_context *context) {
    return !atomic_load_explicit(&context->cancelled, memory_order_relaxed) ||
           error_set(&context->error, PLIANT_CANCELLED, "the run was cancelled");
}

static int launch(pliant_context *context, int step, pliant_kernel *kernel, void *const *buffers,
                  const pliant_i64 *sizes, pliant_i64 tasks, pliant_i64 grain, pliant_i64 scratch_bytes) {
    if (!may_go_on(context)) return 1;
    if (tasks <= 0) return 0;
    if (grain < 1) grain = 1;
    int threads = pool_useful_threads(context->threads, tasks, grain);

    KernelCall call = {kernel, buffers, sizes};
    bool sane = 0 <= scratch_bytes && scratch_bytes <= LARGEST_SIZE;
    if (sane) call.scratch_stride = (scratch_bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    call.scratch =
        context_hold(context, &context->scratch, ON_HOST, sane ? threads * call.scratch_stride : INT64_MAX);
    if (!call.scratch) return 1;

    int64_t start = context->timing ? nanoseconds_now() : 0;
    pool_run(call_kernel, &call, tasks, grain, threads);
    if (context->timing) context_add_time(context, step, nanoseconds_now() - start);
    return 0;
}

void context_fail_check(pliant_context *context, int check, const pliant_i64 *values) {
    const CheckNote *note = &context->model->checks[check];
    error_of_check(&context->error, note->origin, note->message, values);
}

static int launch_on_device(pliant_context *context, int step, const pliant_i64 *words, int word_count,
                            pliant_i64 blocks, int threads) {
    Device *device = context->device;
    CUfunction kernel =
        gpu_kernel(device->gpu, step, context->model->info.steps[step].kernel, &context->error);
    return !kernel || !may_go_on(context) ||
           !queue_add(device, kernel, step, words, (size_t)word_count, blocks, threads);
}

static int offer_product(pliant_context *context, const pliant_product *product) {
    return routines_offer(context->device, product);
}

static int launch_product(pliant_context *context, int step, const pliant_product *product) {
    return !may_go_on(context) || !routines_queue(context->device, step, product);
}

static pliant_i64 *report(pliant_context *context, int check, int records, int length) {
    return reports_add(context->device, check, records, length);
}

static int synchronize(pliant_context *context) { return !reports_wait(context->device); }

static void tally(pliant_context *context, int step, pliant_i64 operations, pliant_i64 bytes) {
    if (step < 0 || step >= context->model->info.step_count) return;
    context->step_times[step].operations += (double)operations;
    context->step_times[step].bytes += (double)bytes;
}

const pliant_services CONTEXT_SERVICES = {sizeof CONTEXT_SERVICES,
                                          context_hold_slot,
                                          place_output,
                                          launch,
                                          context_fail_check,
                                          launch_on_device,
                                          report,
                                          synchronize,
                                          context_grow_slot,
                                          extend,
                                          tally,
                                          ranks_exchange,
                                          offer_product,
                                          launch_product};
