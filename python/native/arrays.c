// Between NumPy arrays or DLPack capsules, and the runtime's tensors. No elements are copied.
#include "native.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

// DLPack's names for capsules that nobody has taken the tensor from. In the older one a DLTensor comes first.
#define VERSIONED_CAPSULE "dltensor_versioned"
#define UNVERSIONED_CAPSULE "dltensor"

int arrays_start(void) { return _import_array(); }

// The types that NumPy lacks, under their names in ml_dtypes.
static const struct {
    const char *name;
    DLDataType type;
} EXTRA_TYPES[] = {
    {"bfloat16", {kDLBfloat, 16, 1}},
    {"float8_e4m3fn", {kDLFloat8_e4m3fn, 8, 1}},
    {"float8_e4m3fnuz", {kDLFloat8_e4m3fnuz, 8, 1}},
    {"float8_e5m2", {kDLFloat8_e5m2, 8, 1}},
    {"float8_e5m2fnuz", {kDLFloat8_e5m2fnuz, 8, 1}},
    {"float8_e8m0fnu", {kDLFloat8_e8m0fnu, 8, 1}},
    {"float4_e2m1fn", {kDLFloat4_e2m1fn, 4, 1}},
    {"int4", {kDLInt, 4, 1}},
    {"uint4", {kDLUInt, 4, 1}},
    {"int2", {kDLInt, 2, 1}},
    {"uint2", {kDLUInt, 2, 1}},
};
enum { EXTRA_COUNT = sizeof EXTRA_TYPES / sizeof *EXTRA_TYPES };

static DLDataType extra_type(const PyArray_Descr *descr) {
    PyObject *name = PyType_GetName(descr->typeobj);
    DLDataType type = {0};
    for (int k = 0; name && k < EXTRA_COUNT; k++)
        if (PyUnicode_CompareWithASCIIString(name, EXTRA_TYPES[k].name) == 0) type = EXTRA_TYPES[k].type;
    Py_XDECREF(name);
    return type;
}

// NULL for a type that NumPy has.
static const char *extra_name(DLDataType type) {
    for (int k = 0; k < EXTRA_COUNT; k++)
        if (EXTRA_TYPES[k].type.code == type.code && EXTRA_TYPES[k].type.bits == type.bits)
            return EXTRA_TYPES[k].name;
    return NULL;
}

// It has no bits if Pliant has no such kind of element.
static DLDataType element_type(PyArrayObject *array) {
    const PyArray_Descr *descr = PyArray_DESCR(array);
    if (descr->type_num >= NPY_USERDEF) return extra_type(descr);
    uint8_t bits = (uint8_t)(8 * PyArray_ITEMSIZE(array));
    switch (descr->kind) {
    case 'b': return (DLDataType){kDLBool, bits, 1};
    case 'i': return (DLDataType){kDLInt, bits, 1};
    case 'u': return (DLDataType){kDLUInt, bits, 1};
    case 'f': return (DLDataType){kDLFloat, bits, 1};
    default: return (DLDataType){0};
    }
}

static const DLTensor *tensor_in_capsule(PyObject *value) {
    if (PyCapsule_IsValid(value, UNVERSIONED_CAPSULE))
        return PyCapsule_GetPointer(value, UNVERSIONED_CAPSULE);
    if (!PyCapsule_IsValid(value, VERSIONED_CAPSULE)) return NULL;
    const DLManagedTensorVersioned *managed = PyCapsule_GetPointer(value, VERSIONED_CAPSULE);
    return managed->version.major == DLPACK_MAJOR_VERSION ? &managed->dl_tensor : NULL;
}

int arrays_room_needed(PyObject *value) {
    if (!PyArray_Check(value)) return value == Py_None || tensor_in_capsule(value) ? 0 : -1;
    PyArrayObject *array = (PyArrayObject *)value;
    if (!element_type(array).bits || !PyArray_ISNOTSWAPPED(array)) return -1;
    if (!PyArray_IS_C_CONTIGUOUS(array))
        for (int axis = 0; axis < PyArray_NDIM(array); axis++)
            if (PyArray_STRIDE(array, axis) % PyArray_ITEMSIZE(array)) return -1;
    return 2 * PyArray_NDIM(array);
}

void arrays_describe(PyObject *value, DLTensor *tensor, int64_t *room) {
    if (!PyArray_Check(value)) {
        *tensor = *tensor_in_capsule(value);
        return;
    }
    // The shape is copied, since another thread may reshape the array during the run.
    PyArrayObject *array = (PyArrayObject *)value;
    int rank = PyArray_NDIM(array), width = (int)PyArray_ITEMSIZE(array);
    *tensor = (DLTensor){PyArray_DATA(array), {kDLCPU}, rank, element_type(array), room};
    if (!PyArray_IS_C_CONTIGUOUS(array)) tensor->strides = room + rank;
    for (int axis = 0; axis < rank; axis++) {
        tensor->shape[axis] = PyArray_DIM(array, axis);
        if (tensor->strides) tensor->strides[axis] = PyArray_STRIDE(array, axis) / width;
    }
}

// A consumer renames the capsule when it takes the tensor.
static void delete_unless_taken(PyObject *capsule) {
    if (!PyCapsule_IsValid(capsule, VERSIONED_CAPSULE)) return;
    DLManagedTensorVersioned *managed = PyCapsule_GetPointer(capsule, VERSIONED_CAPSULE);
    managed->deleter(managed);
}

PyObject *arrays_to_capsule(DLManagedTensorVersioned *managed) {
    PyObject *capsule = PyCapsule_New(managed, VERSIONED_CAPSULE, delete_unless_taken);
    if (!capsule) managed->deleter(managed);
    return capsule;
}

static PyArray_Descr *numpy_type(DLDataType type) {
    static const int SIGNED[] = {NPY_INT8, NPY_INT16, NPY_INT32, NPY_INT64};
    static const int UNSIGNED[] = {NPY_UINT8, NPY_UINT16, NPY_UINT32, NPY_UINT64};
    static const int FLOAT[] = {NPY_NOTYPE, NPY_FLOAT16, NPY_FLOAT32, NPY_FLOAT64};
    if (extra_name(type)) {
        PyObject *tensors = PyImport_ImportModule("pliant.tensors");
        PyObject *descr = tensors ? PyObject_CallMethod(tensors, "dtype_named", "s", extra_name(type)) : NULL;
        Py_XDECREF(tensors);
        return (PyArray_Descr *)descr;
    }
    int width = __builtin_ctz(type.bits / 8);
    switch (type.code) {
    case kDLBool: return PyArray_DescrFromType(NPY_BOOL);
    case kDLInt: return PyArray_DescrFromType(SIGNED[width]);
    case kDLUInt: return PyArray_DescrFromType(UNSIGNED[width]);
    default: return PyArray_DescrFromType(FLOAT[width]);
    }
}

PyObject *arrays_to_numpy(DLManagedTensorVersioned *managed) {
    const DLTensor *tensor = &managed->dl_tensor;
    PyObject *owner = arrays_to_capsule(managed);
    PyArray_Descr *descr = owner ? numpy_type(tensor->dtype) : NULL;
    npy_intp strides[NPY_MAXDIMS];
    for (int axis = 0; axis < tensor->ndim; axis++)
        strides[axis] = (npy_intp)((uint64_t)tensor->strides[axis] * ((tensor->dtype.bits + 7U) / 8));
    PyObject *array = descr ? PyArray_NewFromDescr(&PyArray_Type, descr, tensor->ndim, tensor->shape, strides,
                                                   tensor->data, NPY_ARRAY_CARRAY, NULL)
                            : NULL;
    if (!array)
        Py_XDECREF(owner);
    else if (PyArray_SetBaseObject((PyArrayObject *)array, owner) != 0)
        Py_CLEAR(array);
    return array;
}

PyObject *arrays_type_name(DLDataType type) {
    if (extra_name(type)) return PyUnicode_FromString(extra_name(type));
    switch (type.code) {
    case kDLBool: return PyUnicode_FromString("bool");
    case kDLInt: return PyUnicode_FromFormat("int%d", type.bits);
    case kDLUInt: return PyUnicode_FromFormat("uint%d", type.bits);
    default: return PyUnicode_FromFormat("float%d", type.bits);
    }
}
