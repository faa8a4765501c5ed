// Questions about DLPack tensors. Those that read sizes need tensor_bytes to have accepted them.
#pragma once

#include "runtime/error.h"

static inline char *tensor_data(const DLTensor *tensor) {
    return tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL;
}

static inline bool tensor_is_on_device(const DLTensor *tensor) {
    return tensor->device.device_type == kDLCUDA;
}

static inline bool dtype_equal(DLDataType x, DLDataType y) {
    return x.code == y.code && x.bits == y.bits && x.lanes == y.lanes;
}

static inline int64_t element_bytes(const DLTensor *tensor) { return (tensor->dtype.bits + 7) / 8; }

// The bytes of a dense tensor of this shape; -1 if a size is negative, or it or the result is too large.
int64_t tensor_bytes(const DLTensor *tensor);
// The first of the trailing axes whose elements lie side by side, and how many elements those axes hold.
int tensor_first_dense_axis(const DLTensor *tensor, int64_t *count);
// Whether it is row-major, without gaps, and aligned to its elements.
bool tensor_is_dense(const DLTensor *tensor);
// Whether the span from its lowest element to its highest meets these bytes.
bool tensor_overlaps(const DLTensor *tensor, const char *data, size_t bytes);
// Copies the elements of a tensor that has some, in row-major order.
void tensor_gather(const DLTensor *tensor, char *to);
// Sets `strides` to those of a dense tensor.
void tensor_set_dense_strides(DLTensor *tensor);
// Appends text like "f32[2, 3]".
void error_append_tensor(pliant_error *error, const DLTensor *tensor);
