// A loaded model, with a context for each thread that has run it at the same time as another.
#include "native.h"

// A context, and room to describe its inputs.
typedef struct Lane {
    struct Lane *next_idle;
    pliant_context *context;
    int device;
    int64_t *room;
    size_t room_count;
    const DLTensor **inputs;
    DLTensor tensors[];
} Lane;

typedef struct {
    PyObject ob_base;
    PyObject *file; // what the model borrows its bytes from, if it does
    pliant_model *model;
    const pliant_model_info *info;
    int threads;
    unsigned long long seed;
    Py_ssize_t memory_limit;
    Lane *idle; // guarded by the GIL
} Runner;

static void free_lane(Lane *lane) {
    pliant_context_free(lane->context);
    PyMem_Free(lane->inputs);
    PyMem_Free(lane->room);
    PyMem_Free(lane);
}

static Lane *new_lane(const Runner *runner, int device) {
    size_t count = (size_t)runner->info->input_count;
    Lane *lane = PyMem_Calloc(1, sizeof *lane + count * sizeof(DLTensor));
    if (!lane) return NULL;
    lane->inputs = PyMem_Calloc(count, sizeof(const DLTensor *));
    lane->context = pliant_context_new(runner->model);
    if (!lane->inputs || !lane->context) {
        free_lane(lane);
        return NULL;
    }
    if (runner->threads) pliant_context_set_threads(lane->context, runner->threads);
    lane->device = device;
    if (device >= 0) pliant_context_set_device(lane->context, device);
    pliant_context_set_seed(lane->context, runner->seed);
    pliant_context_set_memory_limit(lane->context, (size_t)runner->memory_limit);
    return lane;
}

static Lane *pop_lane(Lane **place) {
    Lane *lane = *place;
    *place = lane->next_idle;
    return lane;
}

static Lane *take_lane(Runner *runner, int device) {
    Lane **place = &runner->idle;
    while (*place && (*place)->device != device) place = &(*place)->next_idle;
    return *place ? pop_lane(place) : new_lane(runner, device);
}

static bool describe_inputs(Lane *lane, PyObject *values, int count, size_t room_count) {
    if (!lane->room || room_count > lane->room_count) {
        int64_t *room = PyMem_Realloc(lane->room, room_count * sizeof *room);
        if (!room) return false;
        lane->room = room;
        lane->room_count = room_count;
    }
    int64_t *room = lane->room;
    for (int i = 0; i < count; i++) {
        PyObject *value = PyTuple_GetItem(values, i);
        lane->inputs[i] = value == Py_None ? NULL : &lane->tensors[i];
        if (value != Py_None) arrays_describe(value, &lane->tensors[i], room);
        room += arrays_room_needed(value);
    }
    return true;
}

static PyObject *take_outputs(pliant_context *context, int count, bool as_capsules) {
    PyObject *outputs = PyList_New(count);
    for (int i = 0; outputs && i < count; i++) {
        DLManagedTensorVersioned *managed = pliant_context_take_output(context, i);
        PyObject *output = !managed      ? PyErr_NoMemory()
                           : as_capsules ? arrays_to_capsule(managed)
                                         : arrays_to_numpy(managed);
        if (output)
            PyList_SetItem(outputs, i, output);
        else
            Py_CLEAR(outputs);
    }
    return outputs;
}

static PyObject *run_lane(const Runner *runner, Lane *lane, int count, bool as_capsules) {
    PyThreadState *thread = PyEval_SaveThread();
    pliant_status status = pliant_run(lane->context, lane->inputs, count);
    PyEval_RestoreThread(thread);
    if (status == PLIANT_OK) return take_outputs(lane->context, runner->info->output_count, as_capsules);
    return raise_error(status == PLIANT_BAD_ARGUMENT ? "InputError" : "RunError",
                       pliant_context_get_error(lane->context)->message);
}

// run(values, as_capsules, device, stream) gives the outputs, or None if the values have to be converted
// first.
static PyObject *runner_run(PyObject *self, PyObject *const *arguments, Py_ssize_t argument_count) {
    Runner *runner = (Runner *)self;
    if (argument_count != 4 || !PyTuple_Check(arguments[0]))
        return PyErr_Format(PyExc_TypeError, "expected a tuple, a bool and two integers");
    int device = (int)PyLong_AsLong(arguments[2]);
    void *stream = PyLong_AsVoidPtr(arguments[3]);
    if (PyErr_Occurred()) return NULL;
    PyObject *values = arguments[0];
    if (PyTuple_Size(values) > runner->info->input_count) Py_RETURN_NONE;
    int count = (int)PyTuple_Size(values);
    size_t room_count = 0;
    for (int i = 0; i < count; i++) {
        int needed = arrays_room_needed(PyTuple_GetItem(values, i));
        if (needed < 0) Py_RETURN_NONE;
        room_count += (size_t)needed;
    }

    Lane *lane = take_lane(runner, device);
    if (!lane) return PyErr_NoMemory();
    pliant_context_set_stream(lane->context, stream);
    PyObject *outputs = describe_inputs(lane, values, count, room_count)
                            ? run_lane(runner, lane, count, arguments[1] == Py_True)
                            : PyErr_NoMemory();
    lane->next_idle = runner->idle;
    runner->idle = lane;
    return outputs;
}

static PyObject *shape_tuple(const pliant_port *port) {
    PyObject *shape = PyTuple_New(port->rank);
    for (int i = 0; shape && i < port->rank; i++) {
        const pliant_axis *axis = &port->axes[i];
        PyObject *size = axis->size >= 0 ? PyLong_FromLongLong(axis->size) : decode_text(axis->text);
        if (!size || PyTuple_SetItem(shape, i, size) != 0) Py_CLEAR(shape);
    }
    return shape;
}

static PyObject *port_list(const pliant_port *ports, int count) {
    PyObject *list = PyList_New(count);
    for (int i = 0; list && i < count; i++) {
        PyObject *port = Py_BuildValue("NNN", decode_text(ports[i].name), arrays_type_name(ports[i].dtype),
                                       shape_tuple(&ports[i]));
        if (!port || PyList_SetItem(list, i, port) != 0) Py_CLEAR(list);
    }
    return list;
}

static PyObject *dimension_list(const pliant_dimension *dimensions, int count) {
    PyObject *list = PyList_New(count);
    for (int i = 0; list && i < count; i++) {
        PyObject *item = Py_BuildValue("N(LL)", decode_text(dimensions[i].name), (long long)dimensions[i].low,
                                       (long long)dimensions[i].high);
        if (!item || PyList_SetItem(list, i, item) != 0) Py_CLEAR(list);
    }
    return list;
}

static PyObject *runner_signature(PyObject *self, PyObject *Py_UNUSED(none)) {
    const pliant_model_info *info = ((Runner *)self)->info;
    return Py_BuildValue("NNN", port_list(info->inputs, info->input_count),
                         port_list(info->outputs, info->output_count),
                         dimension_list(info->dimensions, info->dimension_count));
}

static PyObject *runner_ranks(PyObject *self, PyObject *Py_UNUSED(none)) {
    const pliant_model_info *info = ((Runner *)self)->info;
    return Py_BuildValue("ii", info->rank, info->rank_count);
}

static PyObject *runner_describe(PyObject *self, PyObject *Py_UNUSED(none)) {
    return decode_text(((Runner *)self)->info->description);
}

static PyObject *runner_explain(PyObject *self, PyObject *Py_UNUSED(none)) {
    const pliant_model_info *info = ((Runner *)self)->info;
    pliant_result *result = pliant_explain(info->file, info->file_size, "Model");
    if (raise_if_failed(result, "FileError")) return NULL;
    PyObject *page = decode_text(pliant_result_data(result));
    pliant_result_free(result);
    return page;
}

static PyObject *runner_save(PyObject *self, PyObject *path_bytes) {
    const pliant_model_info *info = ((Runner *)self)->info;
    const char *path = PyBytes_AsString(path_bytes);
    if (!path) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    pliant_result *result = pliant_save(info->file, info->file_size, path);
    PyEval_RestoreThread(thread);
    if (raise_if_failed(result, "FileError")) return NULL;
    pliant_result_free(result);
    Py_RETURN_NONE;
}

static PyObject *runner_trim(PyObject *self, PyObject *Py_UNUSED(none)) {
    for (Lane *lane = ((Runner *)self)->idle; lane; lane = lane->next_idle)
        pliant_context_trim(lane->context);
    Py_RETURN_NONE;
}

static void runner_dealloc(PyObject *self) {
    Runner *runner = (Runner *)self;
    while (runner->idle) free_lane(pop_lane(&runner->idle));
    pliant_model_free(runner->model);
    Py_XDECREF(runner->file);
    free_instance(self);
}

// `file` is a path as bytes, or the compiler's result.
static bool load_model(Runner *runner, PyObject *file, const void *communicator, bool only_inspects,
                       const ModuleState *state) {
    const pliant_result *result =
        Py_IS_TYPE(file, (PyTypeObject *)state->result_type) ? ((ResultObject *)file)->result : NULL;
    const char *path = result ? NULL : PyBytes_AsString(file);
    if (!result && !path) return false;
    runner->file = Py_NewRef(file);
    pliant_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const void *data = pliant_result_data(result);
    size_t size = pliant_result_size(result);
    runner->model = !result         ? pliant_model_load_on(path, communicator, &error)
                    : only_inspects ? pliant_model_link(data, size, NULL, &error)
                                    : pliant_model_load_memory_on(data, size, communicator, &error);
    PyEval_RestoreThread(thread);
    if (runner->model)
        runner->info = pliant_model_get_info(runner->model);
    else
        raise_error("FileError", error.message);
    return runner->model != NULL;
}

static PyObject *runner_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    Runner *runner = (Runner *)PyType_GenericAlloc(type, 0);
    if (!runner) return NULL;
    PyObject *file;
    unsigned long long communicator;
    int only_inspects;
    if (!PyArg_ParseTuple(arguments, "OiKnKp", &file, &runner->threads, &runner->seed, &runner->memory_limit,
                          &communicator, &only_inspects) ||
        !load_model(runner, file, (const void *)(uintptr_t)communicator, only_inspects,
                    PyType_GetModuleState(type)))
        Py_CLEAR(runner);
    return (PyObject *)runner;
}

static PyMethodDef RUNNER_METHODS[] = {
    {"run", (PyCFunction)(void (*)(void))runner_run, METH_FASTCALL},
    {"signature", runner_signature, METH_NOARGS},
    {"ranks", runner_ranks, METH_NOARGS},
    {"describe", runner_describe, METH_NOARGS},
    {"explain", runner_explain, METH_NOARGS},
    {"save", runner_save, METH_O},
    {"trim", runner_trim, METH_NOARGS},
    {0},
};
static PyType_Slot RUNNER_SLOTS[] = {
    {Py_tp_new, runner_new},
    {Py_tp_dealloc, runner_dealloc},
    {Py_tp_methods, RUNNER_METHODS},
    {0},
};
PyType_Spec RUNNER_SPEC = {"pliant._native.Runner", sizeof(Runner), 0, Py_TPFLAGS_DEFAULT, RUNNER_SLOTS};
