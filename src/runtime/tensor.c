#include "runtime/tensor.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/model.h"

int64_t tensor_bytes(const DLTensor *tensor) {
    int64_t bytes = element_bytes(tensor);
    for (int axis = 0; axis < tensor->ndim; axis++) {
        int64_t size = tensor->shape[axis];
        if (size < 0 || size > LARGEST_SIZE) return -1;
        // It saturates, since a later size may still be 0.
        if (__builtin_mul_overflow(bytes, size, &bytes)) bytes = INT64_MAX;
    }
    return bytes <= LARGEST_SIZE ? bytes : -1;
}

int tensor_first_dense_axis(const DLTensor *tensor, int64_t *count) {
    int axis = tensor->ndim;
    for (*count = 1; axis > 0; axis--) {
        int64_t size = tensor->shape[axis - 1];
        if (tensor->strides && size != 1 && tensor->strides[axis - 1] != *count) break;
        *count *= size;
    }
    return axis;
}

bool tensor_is_dense(const DLTensor *tensor) {
    int64_t count;
    return !tensor_bytes(tensor) ||
           (((uintptr_t)tensor_data(tensor) & (uintptr_t)(element_bytes(tensor) - 1)) == 0 &&
            tensor_first_dense_axis(tensor, &count) == 0);
}

bool tensor_overlaps(const DLTensor *tensor, const char *data, size_t bytes) {
    if (!bytes || !tensor_bytes(tensor)) return false;
    uintptr_t begin = (uintptr_t)tensor_data(tensor), element = (uintptr_t)element_bytes(tensor);
    uintptr_t end = begin + (tensor->strides ? element : (uintptr_t)tensor_bytes(tensor));
    for (int axis = 0; tensor->strides && axis < tensor->ndim; axis++) {
        uintptr_t reach = (uintptr_t)(tensor->shape[axis] - 1) * (uintptr_t)tensor->strides[axis] * element;
        *(tensor->strides[axis] < 0 ? &begin : &end) += reach;
    }
    return begin < (uintptr_t)data + bytes && (uintptr_t)data < end;
}

// With a constant `run` the copies become plain loads and stores.
static inline char *copy_runs(char *to, const char *from, int64_t count, int64_t stride, size_t run) {
    for (int64_t i = 0; i < count; i++, to += run) memcpy(to, from + i * stride, run);
    return to;
}

// Copies a run of bytes for each position of the axes from `axis` up to `end`. Returns where the copy ends.
static char *gather_axes(const DLTensor *tensor, int axis, int end, size_t run, const char *from, char *to) {
    int64_t count = tensor->shape[axis],
            stride = count > 1 ? tensor->strides[axis] * element_bytes(tensor) : 0;
    if (axis + 1 < end) {
        for (int64_t i = 0; i < count; i++)
            to = gather_axes(tensor, axis + 1, end, run, from + i * stride, to);
        return to;
    }
    if (run == 4) return copy_runs(to, from, count, stride, 4);
    if (run == 8) return copy_runs(to, from, count, stride, 8);
    return copy_runs(to, from, count, stride, run);
}

void tensor_gather(const DLTensor *tensor, char *to) {
    int64_t count;
    int strided_axes = tensor_first_dense_axis(tensor, &count);
    size_t run = (size_t)(count * element_bytes(tensor));
    if (strided_axes)
        gather_axes(tensor, 0, strided_axes, run, tensor_data(tensor), to);
    else
        memcpy(to, tensor_data(tensor), run);
}

void tensor_set_dense_strides(DLTensor *tensor) {
    uint64_t stride = 1; // it can only wrap in a tensor of no elements
    for (int axis = tensor->ndim - 1; axis >= 0; axis--) {
        tensor->strides[axis] = (int64_t)stride;
        stride *= (uint64_t)tensor->shape[axis];
    }
}

static void append_type(pliant_error *error, DLDataType type) {
    switch (type.code) {
    case kDLInt: error_append(error, "i%d", type.bits); break;
    case kDLUInt: error_append(error, "u%d", type.bits); break;
    case kDLFloat: error_append(error, "f%d", type.bits); break;
    case kDLBfloat: error_append(error, "bf%d", type.bits); break;
    case kDLFloat8_e4m3fn: error_append(error, "f8e4m3fn"); break;
    case kDLFloat8_e4m3fnuz: error_append(error, "f8e4m3fnuz"); break;
    case kDLFloat8_e5m2: error_append(error, "f8e5m2"); break;
    case kDLFloat8_e5m2fnuz: error_append(error, "f8e5m2fnuz"); break;
    case kDLFloat8_e8m0fnu: error_append(error, "f8e8m0fnu"); break;
    case kDLFloat4_e2m1fn: error_append(error, "f4e2m1fn"); break;
    case kDLComplex: error_append(error, "complex%d", type.bits); break;
    case kDLBool: error_append(error, type.bits == 8 ? "bool" : "bool%d", type.bits); break;
    default: error_append(error, "(DLPack type %d of %d bits)", type.code, type.bits);
    }
    if (type.lanes != 1) error_append(error, "x%d", type.lanes);
}

void error_append_tensor(pliant_error *error, const DLTensor *tensor) {
    append_type(error, tensor->dtype);
    error_append(error, "[");
    for (int axis = 0; tensor->shape && axis < tensor->ndim; axis++)
        error_append(error, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
    error_append(error, "]");
}
