// Pliant's runtime: all that a deployment needs to run a .pliant file.
//
// A model is immutable, so any number of threads may share one. Each of them runs it through a context of its
// own, which holds all that changes. No function prints, exits or aborts, and all work in a forked child,
// unless both it and its parent use CUDA.
//
// A .pliant file holds native code. Trust one as you would a shared library.
#ifndef PLIANT_RUNTIME_H
#define PLIANT_RUNTIME_H

#include <pliant/dlpack.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// The library's version, such as "1.2.3".
const char *pliant_version(void);

// Errors.

typedef enum {
    PLIANT_OK = 0,
    PLIANT_UNREADABLE = 1,    // the system refused to open or map something
    PLIANT_NOT_COMPILED = 2,  // the bytes are not a .pliant file at all
    PLIANT_DAMAGED = 3,       // the file is truncated or corrupt
    PLIANT_UNSUPPORTED = 4,   // the file needs another CPU, a GPU, or a newer runtime
    PLIANT_BAD_ARGUMENT = 5,  // a tensor does not fit the signature
    PLIANT_CHECK_FAILED = 6,  // the model refused its inputs, as for an index out of range
    PLIANT_OUT_OF_MEMORY = 7, // the system's memory, or the context's limit
    PLIANT_CANCELLED = 8,
    PLIANT_DEVICE_FAILED = 9, // a call to CUDA or to MPI failed
} pliant_status;

// It has room for its message, so that reporting a failure cannot itself fail.
typedef struct {
    pliant_status status;
    char message[1020];
} pliant_error;

// Models.

typedef struct pliant_model pliant_model;

// Maps a file and verifies it. Returns null on failure, and then fills in `error` unless that is null.
// While the model lives the file may be deleted or renamed over, but not written to.
pliant_model *pliant_model_load(const char *path, pliant_error *error);
// The same for bytes, which are borrowed: they must outlive the model and stay as they are. Unless they are
// aligned to 4096 bytes, the model works from a copy.
pliant_model *pliant_model_load_memory(const void *data, size_t size, pliant_error *error);
// The ranks of a model that has several load it together, and all are refused if one is. The two functions
// above use MPI_COMM_WORLD, and start MPI if need be. These take the address of an MPI_Comm, and duplicate
// it. The ranks then make the same runs in the same order, one at a time.
pliant_model *pliant_model_load_on(const char *path, const void *communicator, pliant_error *error);
pliant_model *pliant_model_load_memory_on(const void *data, size_t size, const void *communicator,
                                          pliant_error *error);
// Verifies a file for any machine, and loads none of its code. The model describes itself, but cannot run.
pliant_model *pliant_model_inspect(const char *path, pliant_error *error);
// The same for borrowed bytes if `entry` is null. A model that was emitted as C calls this with its own entry
// function, which is already part of the program.
struct pliant_call;
pliant_model *pliant_model_link(const void *data, size_t size, int (*entry)(const struct pliant_call *),
                                pliant_error *error);
// Free the model's contexts first. Outputs that were taken from them stay valid. Null is ignored.
void pliant_model_free(pliant_model *model);

// A size that the inputs decide, and the inclusive range that the model was compiled for.
typedef struct {
    const char *name;
    int64_t low, high;
} pliant_dimension;

// An axis of an input is a constant or a dimension. One of an output may also be neither.
typedef struct {
    const char *text;                  // "384", "batch", "2*seq + 1"
    int64_t size;                      // -1 unless it is a constant
    const pliant_dimension *dimension; // null unless it is one
} pliant_axis;

// An input or an output.
typedef struct {
    const char *name;
    const char *text; // its type and shape: "f32[batch, 384]"
    DLDataType dtype;
    int32_t rank;
    const pliant_axis *axes;
} pliant_port;

// One launch of a kernel in the model's plan.
typedef struct {
    const char *origin; // the node of the source model that it came from
    const char *kernel;
} pliant_step;

// What a model tells of itself. Later versions only append to it.
typedef struct {
    int32_t dimension_count, input_count, output_count, step_count;
    const pliant_dimension *dimensions;
    const pliant_port *inputs, *outputs;
    const pliant_step *steps;
    const char *description; // for people: the signature, run-time checks, kernels and memory
    const void *file;        // the bytes of the .pliant file
    size_t file_size;
    DLDeviceType device_type; // where it runs: kDLCPU or kDLCUDA
    int32_t rank, rank_count; // this process among those that run it
} pliant_model_info;

// The result, and all that it points to, belongs to the model.
const pliant_model_info *pliant_model_get_info(const pliant_model *model);

// Contexts.
//
// A context may move between threads, but only one may use it at a time. pliant_context_set_cancelled is the
// exception. A context keeps its memory between runs, so a run no larger than an earlier one allocates
// nothing.

typedef struct pliant_context pliant_context;

// Null if memory ran out. The model must outlive the context.
pliant_context *pliant_context_new(const pliant_model *model);
// Null is ignored.
void pliant_context_free(pliant_context *context);

// The most threads that a run uses, the caller's included. 0, the default, means one for each CPU that the
// process's affinity and container allow. All contexts share one pool, and a step that finds it busy runs on
// the calling thread alone. Results never depend on the count.
void pliant_context_set_threads(pliant_context *context, int threads);
int pliant_context_get_threads(const pliant_context *context);
// Random ops give the same values for the same seed, which is 0 at first.
void pliant_context_set_seed(pliant_context *context, uint64_t seed);
// While set, runs stop before their next step with PLIANT_CANCELLED. Any thread may call this at any time,
// and so may a signal handler.
void pliant_context_set_cancelled(pliant_context *context, bool cancelled);

// For a model that was compiled for CUDA: the number of the GPU, which at first is the rank modulo the number
// of GPUs. Changing it trims the context. CUDA is loaded, and the weights are uploaded, when a model first
// runs on a GPU.
void pliant_context_set_device(pliant_context *context, int device);
// The CUstream or cudaStream_t of that GPU to queue all work on; null, the default stream, at first. Work on
// the new stream follows the context's work on the old one. A stream must outlive the context's use of it,
// and the outputs that were taken meanwhile.
void pliant_context_set_stream(pliant_context *context, void *stream);

// Caps the bytes that the context holds: its workspace, scratch, copies of inputs and own outputs. 0, the
// default, means no cap. Whether a run fits never depends on earlier runs.
void pliant_context_set_memory_limit(pliant_context *context, size_t bytes);
// The bytes that count against that cap now.
size_t pliant_context_get_memory(const pliant_context *context);
// Gives the context's memory back to the system, the outputs that it still owns included.
void pliant_context_trim(pliant_context *context);

// Running.

// Runs the model. `inputs` are in the order of the model's, and are only read, during the call. They may have
// any strides and alignment; those that are dense and aligned are not copied. An input may be an output of
// this context's last run. After a failure the context can run again.
//
// A model for CUDA takes tensors in host memory, which it copies, and on the context's device. Those it reads
// and writes in the order of the context's stream, perhaps after the call has returned. The outputs are on
// the device if any input is.
pliant_status pliant_run(pliant_context *context, const DLTensor *const *inputs, int input_count);
// The same, into the caller's buffers. Each must have its output's type and exact shape, be dense and aligned
// to its elements, and overlap no input and no other output. A null entry leaves that output to the context,
// which suits a shape that depends on the data. After a failure the buffers' contents are undefined.
pliant_status pliant_run_into(pliant_context *context, const DLTensor *const *inputs, int input_count,
                              const DLTensor *const *outputs, int output_count);
// How the context's last run ended. It belongs to the context.
const pliant_error *pliant_context_get_error(const pliant_context *context);

// An output of the last run: dense and row-major unless it is a state, and valid until the context runs
// again, is trimmed or is freed. Null if the run failed, if there is no such output, or if it was taken.
const DLTensor *pliant_context_get_output(const pliant_context *context, int output);
// Hands an output that the context owns over to the caller, without copying. It stays valid until its deleter
// is called, from any thread, even after the model is freed. Null if the context owns no such output or
// memory ran out. On a device, later work on the stream may reuse its memory as soon as it is deleted.
DLManagedTensorVersioned *pliant_context_take_output(pliant_context *context, int output);

// Timing.

typedef struct {
    int64_t launches, nanoseconds;
    // On a CPU: the multiplies and adds of its products as the model writes them, and its tensors' bytes.
    double operations, bytes;
} pliant_step_time;

// Turns the timing of steps on or off, and clears the totals.
void pliant_context_set_timing(pliant_context *context, bool on);
// The totals, one for each of the model's steps. They belong to the context.
const pliant_step_time *pliant_context_get_step_times(const pliant_context *context);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
