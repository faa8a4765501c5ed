// pliant._native: a client of the two public headers, on Python's stable ABI. The Python package checks
// options, and converts odd inputs; what a run of plain arrays needs is all here.
#pragma once

#define Py_LIMITED_API 0x030b0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <pliant/compiler.h>
#include <pliant/runtime.h>

typedef struct {
    PyObject *result_type;
} ModuleState;

typedef struct {
    PyObject ob_base;
    pliant_result *result;
    int ranks; // that it was compiled for
} ResultObject;

extern PyType_Spec RUNNER_SPEC;

// Raises the class of that name in pliant.errors. Returns null.
PyObject *raise_error(const char *class_name, const char *message);
// Whether the result is an error. If so, raises it and frees the result.
bool raise_if_failed(pliant_result *result, const char *class_name);
// Names come from model files, and need not be UTF-8.
PyObject *decode_text(const char *text);
// The end of a heap type's tp_dealloc.
void free_instance(PyObject *self);

int arrays_start(void);
// The numbers that describing this value needs; -1 unless it is None, a DLPack capsule or a plain array.
int arrays_room_needed(PyObject *value);
// Describes such a value other than None, using `room`. The tensor borrows the value's elements.
void arrays_describe(PyObject *value, DLTensor *tensor, int64_t *room);
// Both take over the tensor, even if they fail.
PyObject *arrays_to_numpy(DLManagedTensorVersioned *managed);
PyObject *arrays_to_capsule(DLManagedTensorVersioned *managed);
// NumPy's name for a type.
PyObject *arrays_type_name(DLDataType type);
