// The part of the DLPack 1.x ABI that Pliant uses to exchange tensors.
//
// A program that also uses DLPack's own header includes that one first, and this one then adds nothing.
#ifndef PLIANT_DLPACK_H
#define PLIANT_DLPACK_H

#ifdef DLPACK_DLPACK_H_
#if !defined(DLPACK_MAJOR_VERSION) || DLPACK_MAJOR_VERSION != 1
#error "Pliant needs DLPack 1.x, but the dlpack.h that was included has another version"
#endif
#else

#include <stdint.h>

#define DLPACK_MAJOR_VERSION 1
#define DLPACK_MINOR_VERSION 1

typedef struct {
    uint32_t major, minor;
} DLPackVersion;

#ifdef __cplusplus
typedef enum : int32_t { kDLCPU = 1, kDLCUDA = 2, kDLCUDAHost = 3 } DLDeviceType;
#else
typedef enum { kDLCPU = 1, kDLCUDA = 2, kDLCUDAHost = 3 } DLDeviceType;
#endif

typedef struct {
    DLDeviceType device_type;
    int32_t device_id;
} DLDevice;

typedef enum {
    kDLInt = 0,
    kDLUInt = 1,
    kDLFloat = 2,
    kDLOpaqueHandle = 3,
    kDLBfloat = 4,
    kDLComplex = 5,
    kDLBool = 6,
    kDLFloat8_e4m3fn = 10,
    kDLFloat8_e4m3fnuz = 11,
    kDLFloat8_e5m2 = 12,
    kDLFloat8_e5m2fnuz = 13,
    kDLFloat8_e8m0fnu = 14,
    kDLFloat4_e2m1fn = 17,
} DLDataTypeCode;

// An element type. A float is {kDLFloat, 32, 1}, and a bool takes a byte: {kDLBool, 8, 1}.
// In Pliant an element of fewer than 8 bits takes a byte too, and lies in its low bits.
typedef struct {
    uint8_t code, bits;
    uint16_t lanes;
} DLDataType;

// A view of elements. It owns nothing.
typedef struct {
    void *data;
    DLDevice device;
    int32_t ndim;
    DLDataType dtype;
    int64_t *shape;
    int64_t *strides;     // in elements; null for dense and row-major
    uint64_t byte_offset; // from `data` to the first element
} DLTensor;

// In `flags`: each element of fewer than 8 bits takes a byte.
#define DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED (1UL << 2)

// A tensor that owns its elements. Its holder ends it by calling `deleter` on it, once.
typedef struct DLManagedTensorVersioned {
    DLPackVersion version;
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    DLTensor dl_tensor;
} DLManagedTensorVersioned;

#endif
#endif
