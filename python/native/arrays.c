// Between NumPy arrays or DLPack capsules, and the runtime's tensors. No elements are copied.
#include "native.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

// DLPack's names for capsules that nobody has taken the tensor from. In the older one a DLTensor comes first.
#define VERSIONED_CAPSULE "dltensor_versioned"
#define UNVERSIONED_CAPSULE "dltensor"

int arrays_start(void) { return _import_array(); }

static bool is_bfloat16(const PyArray_Descr *descr) {
    PyObject *name = PyType_GetName(descr->typeobj);
    bool found = name && PyUnicode_CompareWithASCIIString(name, "bfloat16") == 0;
    Py_XDECREF(name);
    return found;
}

// -1 if Pliant has no such kind of element.
static int type_code(const PyArray_Descr *descr) {
    if (descr->type_num >= NPY_USERDEF) return is_bfloat16(descr) ? kDLBfloat : -1;
    switch (descr->kind) {
    case 'b': return kDLBool;
    case 'i': return kDLInt;
    case 'u': return kDLUInt;
    case 'f': return kDLFloat;
    default: return -1;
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
    if (type_code(PyArray_DESCR(array)) < 0 || !PyArray_ISNOTSWAPPED(array)) return -1;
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
    DLDataType type = {(uint8_t)type_code(PyArray_DESCR(array)), (uint8_t)(8 * width), 1};
    *tensor = (DLTensor){PyArray_DATA(array), {kDLCPU}, rank, type, room};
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
    int width = __builtin_ctz(type.bits / 8);
    switch (type.code) {
    case kDLBool: return PyArray_DescrFromType(NPY_BOOL);
    case kDLInt: return PyArray_DescrFromType(SIGNED[width]);
    case kDLUInt: return PyArray_DescrFromType(UNSIGNED[width]);
    case kDLFloat: return PyArray_DescrFromType(FLOAT[width]);
    default: break;
    }
    PyObject *tensors = PyImport_ImportModule("pliant.tensors");
    PyObject *descr = tensors ? PyObject_CallMethod(tensors, "bfloat16", NULL) : NULL;
    Py_XDECREF(tensors);
    return (PyArray_Descr *)descr;
}

PyObject *arrays_to_numpy(DLManagedTensorVersioned *managed) {
    const DLTensor *tensor = &managed->dl_tensor;
    PyObject *owner = arrays_to_capsule(managed);
    PyArray_Descr *descr = owner ? numpy_type(tensor->dtype) : NULL;
    npy_intp strides[NPY_MAXDIMS];
    for (int axis = 0; axis < tensor->ndim; axis++)
        strides[axis] = (npy_intp)((uint64_t)tensor->strides[axis] * (tensor->dtype.bits / 8));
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
    switch (type.code) {
    case kDLBool: return PyUnicode_FromString("bool");
    case kDLInt: return PyUnicode_FromFormat("int%d", type.bits);
    case kDLUInt: return PyUnicode_FromFormat("uint%d", type.bits);
    case kDLBfloat: return PyUnicode_FromFormat("bfloat%d", type.bits);
    default: return PyUnicode_FromFormat("float%d", type.bits);
    }
}
