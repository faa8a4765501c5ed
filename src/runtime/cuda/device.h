// A context's use of a GPU. Those functions that can fail set the context's error.
#pragma once

#include "runtime/context.h"
#include "runtime/cuda/gpu.h"

typedef struct {
    CUfunction kernel; // null for a library's routine
    int step;          // -1 for the runtime's own copies
    unsigned blocks, threads;
    size_t first_word, word_count;
} Launch;

// Launches that go to the driver together, and their parameters.
typedef struct {
    Launch *launches;
    pliant_i64 *words;
    size_t count, capacity, word_count, word_capacity;
} Batch;

typedef struct {
    int check, records;
    int64_t length;
    const pliant_i64 *words;
} Report;

typedef struct LaunchGraph LaunchGraph;

typedef struct {
    bool sought;
    void *started; // null if the machine lacks it
} VendorUse;

enum { VENDOR_COUNT = 2 };

struct Device {
    pliant_context *context;
    Gpu *gpu;
    const Driver *driver;
    pliant_error *error;
    CUstream stream;

    Batch queue;
    void **parameters; // room for the addresses of any queued launch's words
    size_t parameter_capacity;
    int batches_sent;    // in this run
    bool unsettled;      // this run is growing memory, so its addresses are not worth a graph
    LaunchGraph *graphs; // the latest used first
    int graph_count;

    Report *reports; // since the last wait
    size_t report_count, report_capacity;
    MemoryBlock *pages; // that hold reports
    size_t page_count, page_capacity, page, page_used;

    CUevent marker; // of the end of the last run, while `uploading`
    bool uploading; // the GPU may still be reading staged inputs

    VendorUse vendors[VENDOR_COUNT];
    size_t routine_bytes; // the most workspace that a product of this run needs
};

// device.c: runs and memory.

// Binds the context to its GPU, and gives the code's inputs their device addresses.
bool device_begin_run(pliant_context *context);
// Follows device_begin_run whatever happened since. Delivers the outputs, or finds the earliest failure.
void device_end_run(pliant_context *context);
MemoryBlock device_allocate(Device *device, Place place, size_t bytes);
void device_free(Device *device, MemoryBlock block);
// Waits for the GPU, and gives back all that was kept for later runs.
void device_trim(Device *device);
// Call it on a trimmed device.
void device_close(Device *device);
// Orders all later work after the work on the stream so far.
void device_set_stream(Device *device, CUstream stream);

// transfer.c: tensors on their way in and out.

// Either side may be pinned memory.
bool transfer_copy(Device *device, void *to, const void *from, int64_t bytes);
// Copies dense rows of `length` bytes to rows that lie `pitch` apart. Both sides are aligned for kernels.
bool transfer_rows(Device *device, void *to, int64_t pitch, const void *from, int64_t length, int64_t rows);
// Where the code can read an input. Null on failure.
void *transfer_input(Device *device, int input);
bool transfer_inputs(Device *device);
// Where the code should write an output whose `tensor` says where it must end up. Null on failure.
void *transfer_place_output(Device *device, OutputState *output);
bool transfer_outputs(Device *device);

// queue.c: launches.

bool queue_add(Device *device, CUfunction kernel, int step, const void *words, size_t word_count,
               int64_t blocks, int threads);
// Sends what is queued to the stream.
bool queue_flush(Device *device);
// A queued launch as the driver takes it. It is valid until the next one is described.
CUDA_KERNEL_NODE_PARAMS queue_describe(Device *device, size_t at);
bool batch_copy(Batch *to, const Batch *from, pliant_error *error);
void batch_free(Batch *batch);

// graphs.c

// Launches the queue as a graph.
bool graphs_launch(Device *device);
void graphs_free(Device *device);

// reports.c

pliant_i64 *reports_add(Device *device, int check, int records, int64_t length);
// Flushes the queue, waits for the stream, and fails the first check that was reported.
bool reports_wait(Device *device);
void reports_free(Device *device);

// routines.c: products for cuBLASLt and cuDNN. The first two are the services of abi.h.

int routines_offer(Device *device, const pliant_product *product);
bool routines_queue(Device *device, int step, const pliant_product *product);
// Sends a queued one to the stream.
bool routines_launch(Device *device, const pliant_i64 *words);
void routines_stop(Device *device);

// nccl.c

// Readies the device for the ranks to meet. `operands` become the exchange's, with a ragged one's vectors on
// the host.
bool device_begin_exchange(Device *device, const pliant_exchange *exchange, void **operands);
