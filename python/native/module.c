// The module, its errors, and the calls into the compiler.
#include "native.h"

#include <string.h>

PyObject *decode_text(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

PyObject *raise_error(const char *class_name, const char *message) {
    PyObject *errors = PyImport_ImportModule("pliant.errors");
    PyObject *class = errors ? PyObject_GetAttrString(errors, class_name) : NULL;
    PyObject *text = class ? decode_text(message) : NULL;
    if (text) PyErr_SetObject(class, text);
    Py_XDECREF(text);
    Py_XDECREF(class);
    Py_XDECREF(errors);
    return NULL;
}

bool raise_if_failed(pliant_result *result, const char *class_name) {
    const char *error = pliant_result_error(result);
    if (!error) return false;
    raise_error(pliant_result_is_misuse(result) ? "UsageError" : class_name, error);
    pliant_result_free(result);
    return true;
}

void free_instance(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    PyObject_Free(self);
    Py_DECREF(type);
}

static PyObject *result_text(PyObject *self, PyObject *Py_UNUSED(none)) {
    return decode_text(pliant_result_data(((ResultObject *)self)->result));
}

static PyObject *result_data(PyObject *self, PyObject *Py_UNUSED(none)) {
    const pliant_result *result = ((ResultObject *)self)->result;
    return PyBytes_FromStringAndSize(pliant_result_data(result), (Py_ssize_t)pliant_result_size(result));
}

static PyObject *result_ranks(PyObject *self, PyObject *Py_UNUSED(none)) {
    return PyLong_FromLong(((ResultObject *)self)->ranks);
}

static void result_dealloc(PyObject *self) {
    pliant_result_free(((ResultObject *)self)->result);
    free_instance(self);
}

static PyMethodDef RESULT_METHODS[] = {{"text", result_text, METH_NOARGS},
                                       {"data", result_data, METH_NOARGS},
                                       {"ranks", result_ranks, METH_NOARGS},
                                       {0}};
static PyType_Slot RESULT_SLOTS[] = {{Py_tp_dealloc, result_dealloc}, {Py_tp_methods, RESULT_METHODS}, {0}};
static PyType_Spec RESULT_SPEC = {"pliant._native.Result", sizeof(ResultObject), 0,
                                  Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, RESULT_SLOTS};

static PyObject *wrap_result(PyObject *module, pliant_result *result) {
    if (raise_if_failed(result, "CompileError")) return NULL;
    const ModuleState *state = PyModule_GetState(module);
    ResultObject *wrapped = PyObject_New(ResultObject, (PyTypeObject *)state->result_type);
    if (wrapped)
        wrapped->result = result, wrapped->ranks = 0;
    else
        pliant_result_free(result);
    return (PyObject *)wrapped;
}

// For "O&": a tuple of bytes as a list that ends with a null and borrows them, or null if it is empty.
// Python calls it again with no tuple if a later argument is wrong.
static int to_words(PyObject *tuple, void *address) {
    const char ***list = address;
    Py_ssize_t count = tuple ? PyTuple_Size(tuple) : 0;
    if (!tuple) PyMem_Free(*list);
    if (count <= 0) return count == 0;
    *list = PyMem_Calloc((size_t)count + 1, sizeof **list);
    if (!*list) return PyErr_NoMemory() != NULL;
    for (Py_ssize_t i = 0; i < count; i++) {
        (*list)[i] = PyBytes_AsString(PyTuple_GetItem(tuple, i));
        if ((*list)[i]) continue;
        PyMem_Free(*list);
        return 0;
    }
    return Py_CLEANUP_SUPPORTED;
}

static PyObject *compile(PyObject *module, PyObject *arguments) {
    const char *source, **cpus = NULL, **dims = NULL, **outputs = NULL, **states = NULL, **groups = NULL,
                        **shards = NULL;
    Py_ssize_t size;
    int is_path;
    pliant_compile_options options = PLIANT_COMPILE_OPTIONS_INIT;
    if (!PyArg_ParseTuple(arguments, "y#pzO&O&O&zzO&zziizO&O&:compile", &source, &size, &is_path,
                          &options.target, to_words, &cpus, to_words, &dims, to_words, &outputs,
                          &options.precision, &options.emit, to_words, &states, &options.padding,
                          &options.name, &options.ranks, &options.ranks_per_host, &options.ragged, to_words,
                          &groups, to_words, &shards))
        return NULL;
    options.cpus = cpus;
    options.dims = dims;
    options.outputs = outputs;
    options.states = states;
    options.groups = groups;
    options.shards = shards;
    PyThreadState *thread = PyEval_SaveThread();
    pliant_result *result = is_path ? pliant_compile_file(source, &options)
                                    : pliant_compile_memory(source, (size_t)size, &options);
    PyEval_RestoreThread(thread);
    PyMem_Free(cpus);
    PyMem_Free(dims);
    PyMem_Free(outputs);
    PyMem_Free(states);
    PyMem_Free(groups);
    PyMem_Free(shards);
    PyObject *wrapped = wrap_result(module, result);
    if (wrapped) ((ResultObject *)wrapped)->ranks = options.ranks;
    return wrapped;
}

static PyObject *supports_torch_op(PyObject *module, PyObject *arguments) {
    const char *target;
    return PyArg_ParseTuple(arguments, "s", &target) ? wrap_result(module, pliant_supports_torch_op(target))
                                                     : NULL;
}

typedef pliant_result *Question(const char *text, const char *const *facts);

static PyObject *ask(PyObject *module, PyObject *arguments, Question *question) {
    const char *text, **facts = NULL;
    if (!PyArg_ParseTuple(arguments, "sO&", &text, to_words, &facts)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    pliant_result *result = question(text, facts);
    PyEval_RestoreThread(thread);
    PyMem_Free(facts);
    return wrap_result(module, result);
}

static PyObject *prove(PyObject *module, PyObject *arguments) { return ask(module, arguments, pliant_prove); }
static PyObject *simplify(PyObject *module, PyObject *arguments) {
    return ask(module, arguments, pliant_simplify);
}

// Returns a reference that the module holds.
static PyObject *add_type(PyObject *module, PyType_Spec *spec) {
    PyObject *type = PyType_FromModuleAndSpec(module, spec, NULL);
    bool added = type && PyModule_AddType(module, (PyTypeObject *)type) == 0;
    Py_XDECREF(type);
    return added ? type : NULL;
}

static int fill_module(PyObject *module) {
    ModuleState *state = PyModule_GetState(module);
    state->result_type = add_type(module, &RESULT_SPEC);
    if (!state->result_type || !add_type(module, &RUNNER_SPEC) || arrays_start() != 0) return -1;
    return PyModule_AddStringConstant(module, "version", pliant_version());
}

static PyMethodDef FUNCTIONS[] = {
    {"compile", compile, METH_VARARGS},
    {"supports_torch_op", supports_torch_op, METH_VARARGS},
    {"prove", prove, METH_VARARGS},
    {"simplify", simplify, METH_VARARGS},
    {0},
};
static PyModuleDef_Slot MODULE_SLOTS[] = {{Py_mod_exec, fill_module}, {0}};
static PyModuleDef MODULE = {PyModuleDef_HEAD_INIT, "pliant._native", NULL,
                             sizeof(ModuleState),   FUNCTIONS,        MODULE_SLOTS};

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&MODULE); }
