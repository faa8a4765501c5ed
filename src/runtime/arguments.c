// Checks a caller's tensors against the signature. The model's code relies on all of it.
#include <inttypes.h>

#include "runtime/context.h"
#include "runtime/tensor.h"

enum { UNBOUND = -1 };

// A tensor that was passed for a port.
typedef struct {
    const char *role; // "input", or "the buffer for output"
    const pliant_port *port;
    const DLTensor *tensor;
    pliant_error *error;
} Argument;

// Starts a message with what was expected and what came.
static pliant_error *mismatch(const Argument *argument, const char *what) {
    error_set(argument->error, PLIANT_BAD_ARGUMENT, "%s '%s' has the wrong %s: expected %s, got ",
              argument->role, argument->port->name, what, argument->port->text);
    error_append_tensor(argument->error, argument->tensor);
    return argument->error;
}

static bool unusable(const Argument *argument, const char *why) {
    return error_set(argument->error, PLIANT_BAD_ARGUMENT, "%s '%s' %s", argument->role, argument->port->name,
                     why);
}

static bool check_device(const pliant_context *context, const Argument *argument) {
    DLDevice device = argument->tensor->device;
    if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return true;
    if (!context->model->gpus)
        return unusable(argument, "is not in host memory, but the model runs on the CPU; copy it there");
    if (device.device_type != kDLCUDA)
        return unusable(argument, "is neither in host memory nor on a CUDA device; copy it to one of them");
    return device.device_id == context->device_number ||
           error_set(argument->error, PLIANT_BAD_ARGUMENT,
                     "%s '%s' is on CUDA device %d, but the model runs on device %d; copy it there",
                     argument->role, argument->port->name, device.device_id, context->device_number);
}

static bool check_tensor(const pliant_context *context, const Argument *argument) {
    const DLTensor *tensor = argument->tensor;
    if (!check_device(context, argument)) return false;
    if (!dtype_equal(tensor->dtype, argument->port->dtype)) {
        mismatch(argument, "type");
        return false;
    }
    if (tensor->ndim != argument->port->rank) {
        error_append(mismatch(argument, "rank"), "; its rank must be %d, not %d", argument->port->rank,
                     tensor->ndim);
        return false;
    }
    if (tensor->ndim && !tensor->shape) return unusable(argument, "has a null shape");
    int64_t bytes = tensor_bytes(tensor);
    if (bytes < 0) {
        error_append(mismatch(argument, "size"), "; its sizes and its bytes must lie between 0 and 2**46");
        return false;
    }
    return !bytes || tensor->data || unusable(argument, "has elements, but null data");
}

// Says which axis of which input first gave a dimension its size.
static void append_first_use(pliant_error *error, const pliant_port *inputs,
                             const pliant_dimension *dimension) {
    for (const pliant_port *port = inputs;; port++)
        for (int axis = 0; axis < port->rank; axis++)
            if (port->axes[axis].dimension == dimension) {
                error_append(error, " on axis %d of input '%s'", axis, port->name);
                return;
            }
}

static bool bind_axis(pliant_context *context, const Argument *argument, int axis) {
    const pliant_model_info *info = &context->model->info;
    const pliant_axis *expected = &argument->port->axes[axis];
    const pliant_dimension *dimension = expected->dimension;
    int64_t size = argument->tensor->shape[axis];
    if (!dimension) {
        if (size == expected->size) return true;
        error_append(mismatch(argument, "size"), "; axis %d must be %" PRId64 ", not %" PRId64, axis,
                     expected->size, size);
        return false;
    }
    int64_t *bound = &context->dimensions[dimension - info->dimensions];
    if (*bound != UNBOUND && *bound != size) {
        error_append(mismatch(argument, "size"), "; '%s' is %" PRId64 " on axis %d, but %" PRId64,
                     dimension->name, size, axis, *bound);
        append_first_use(argument->error, info->inputs, dimension);
        return false;
    }
    if (size < dimension->low || size > dimension->high) {
        pliant_error *error = mismatch(argument, "size");
        error_append(error, "; '%s' is %" PRId64 ", but the model was compiled for %" PRId64 "..",
                     dimension->name, size, dimension->low);
        if (dimension->high < LARGEST_SIZE) error_append(error, "%" PRId64, dimension->high);
        error_append(error, "; compile it with a wider --dim");
        return false;
    }
    *bound = size;
    return true;
}

bool arguments_check_inputs(pliant_context *context, const DLTensor *const *inputs, int count) {
    const pliant_model_info *info = &context->model->info;
    if (count > info->input_count)
        return error_set(&context->error, PLIANT_BAD_ARGUMENT, "too many inputs: expected %d, got %d",
                         info->input_count, count);
    for (int i = 0; i < info->dimension_count; i++) context->dimensions[i] = UNBOUND;
    for (int i = 0; i < info->input_count; i++) {
        Argument argument = {"input", &info->inputs[i], i < count ? inputs[i] : NULL, &context->error};
        if (!argument.tensor)
            return error_set(&context->error, PLIANT_BAD_ARGUMENT, "input '%s' is missing: expected %s",
                             argument.port->name, argument.port->text);
        if (!check_tensor(context, &argument)) return false;
        for (int axis = 0; axis < argument.port->rank; axis++)
            if (!bind_axis(context, &argument, axis)) return false;
    }
    for (int i = 0; i < info->dimension_count; i++)
        if (context->dimensions[i] == UNBOUND) context->dimensions[i] = info->dimensions[i].low;
    return true;
}

static bool check_apart(const Argument *argument, const char *role, const pliant_port *ports,
                        const DLTensor *const *others, int count) {
    const DLTensor *tensor = argument->tensor;
    for (int i = 0; i < count; i++)
        if (others[i] && tensor_overlaps(others[i], tensor_data(tensor), (size_t)tensor_bytes(tensor)))
            return error_set(argument->error, PLIANT_BAD_ARGUMENT,
                             "%s '%s' overlaps %s '%s'; give it its own memory", argument->role,
                             argument->port->name, role, ports[i].name);
    return true;
}

bool arguments_check_outputs(pliant_context *context, const DLTensor *const *inputs,
                             const DLTensor *const *outputs, int count) {
    const pliant_model_info *info = &context->model->info;
    if (count != info->output_count)
        return error_set(&context->error, PLIANT_BAD_ARGUMENT,
                         "wrong number of output buffers: expected %d, got %d", info->output_count, count);
    for (int i = 0; i < count; i++) {
        Argument argument = {"the buffer for output", &info->outputs[i], outputs[i], &context->error};
        if (!argument.tensor) continue;
        if (!check_tensor(context, &argument)) return false;
        if (context->outputs[i].tie) return unusable(&argument, "must be null, since that output is a state");
        if (!tensor_is_dense(argument.tensor))
            return unusable(&argument, "must be dense, row-major and aligned to its elements");
        for (const OutputState *output = context->outputs; output < context->outputs + count; output++)
            if (tensor_overlaps(argument.tensor, output->own.block.data, output->own.block.capacity))
                return unusable(&argument,
                                "is the context's own memory; pass null for it, or take the output first");
        if (!check_apart(&argument, "input", info->inputs, inputs, info->input_count) ||
            !check_apart(&argument, argument.role, info->outputs, outputs, i))
            return false;
    }
    return true;
}
