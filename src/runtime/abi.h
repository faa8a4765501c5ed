// How a model's native code and the runtime call each other. Released files depend on all of it: only append.
// Generated code includes this file, so it includes nothing.
#pragma once

typedef __INT64_TYPE__ pliant_i64;
typedef struct pliant_context pliant_context;

// Does the tasks from `begin` up to `end`. `scratch` is this thread's alone, and aligned to 64 bytes.
typedef void pliant_kernel(void *const *buffers, const pliant_i64 *sizes, pliant_i64 begin, pliant_i64 end,
                           void *scratch);

// All along the first axis, as docs/ranks.md defines them.
typedef enum {
    PLIANT_ALL_GATHER,
    PLIANT_ALL_TO_ALL,
    PLIANT_BROADCAST_FROM_ROOT,
    PLIANT_SCATTER_FROM_ROOT,
    PLIANT_GATHER_TO_ROOT,
    PLIANT_RAGGED_ALL_TO_ALL,
} pliant_exchange_kind;

typedef struct {
    pliant_exchange_kind kind;
    int number;  // among the model's exchanges: the same on all ranks
    int step;    // for timings and messages
    int is_last; // no exchange and no check comes after it
    int group_size;
    const int *groups; // all the ranks, one group after another
    int size_count;
    const pliant_i64 *sizes; // which a group must agree on. Those of a ragged one start with its slots
    // One tensor, or the six of a ragged one, whose four vectors are i64 in host memory.
    void *const *operands;
    void *result;
    pliant_i64 bytes; // of the tensor, or of one row of a ragged one
    pliant_i64 input_rows, output_rows;
} pliant_exchange;

typedef enum {
    PLIANT_MATMUL_BF16, // these two with sums in f32
    PLIANT_MATMUL_F16,
    PLIANT_MATMUL_F32,
    PLIANT_MATMUL_F64,
    PLIANT_MATMUL_I8,        // with sums in i32
    PLIANT_CONVOLUTION_TF32, // of f32 that TF32 holds exactly
    PLIANT_CONVOLUTION_F64,
    PLIANT_WINOGRAD_F32, // its right side is [columns, depth, taps, taps]
    PLIANT_ROUTINE_COUNT,
} pliant_routine;

typedef struct {
    pliant_i64 inputs, outputs, taps, stride, dilation;
} pliant_window;

// Work for one of CUDA's libraries, on dense tensors that are not empty. A matmul takes left[batch, rows,
// depth] and right[batch, columns, depth], and gives sums[batch, rows, columns]. A convolution takes
// left[rows, inputs, inputs, depth] and right[columns, taps, taps, depth], and gives sums[rows, outputs,
// outputs, columns].
typedef struct {
    void *left, *right, *sums;
    pliant_i64 routine, batch, rows, columns, depth;
    pliant_window windows[2];
} pliant_product;

enum { PLIANT_DEVICE_ALIGNMENT = 16 };

// A service that fails records why in the context, and the code then returns at once.
typedef struct {
    pliant_i64 size; // of this table, in bytes

    // Memory for a slot of the workspace, aligned to 64 bytes; what it held is lost. Null only on failure.
    void *(*reserve)(pliant_context *context, int slot, pliant_i64 bytes);
    // Where an output of this shape goes. Null only on failure.
    void *(*output)(pliant_context *context, int output, const pliant_i64 *shape);
    // Runs the tasks of one step on the threads, and waits. Fewer than `grain` tasks are not worth handing to
    // another thread. Returns nonzero on failure or cancellation.
    int (*launch)(pliant_context *context, int step, pliant_kernel *kernel, void *const *buffers,
                  const pliant_i64 *sizes, pliant_i64 tasks, pliant_i64 grain, pliant_i64 scratch_bytes);
    // Records that a check failed. `values` fill in the {} of its message.
    void (*fail)(pliant_context *context, int check, const pliant_i64 *values);

    // The rest is for a model that runs on a device, where weights, inputs, slots and outputs are the
    // device's addresses, at PLIANT_DEVICE_ALIGNMENT. Its kernels only have to have run when `synchronize`
    // returns. As machine code for sm_90 or later they may start early, so they begin with
    // griddepcontrol.wait.

    // Queues the step's kernel, whose parameters are 8-byte words. With no blocks it launches nothing. It may
    // launch fewer than asked, as every kernel loops over its tasks. Returns nonzero on failure.
    int (*launch_on_device)(pliant_context *context, int step, const pliant_i64 *words, int word_count,
                            pliant_i64 blocks, int threads);
    // Zeroed memory that kernels write and the host reads, for `records` of `length` words. It is valid until
    // the first `report` after the next `synchronize`. Unless `check` is -1, the first record whose first
    // word is not 0 fails that check, with the other words as its values. Null only on failure.
    pliant_i64 *(*report)(pliant_context *context, int check, int records, int length);
    // Runs all that is queued, and waits. Returns nonzero on failure, as when a check reported one.
    int (*synchronize)(pliant_context *context);

    // For any model: like `reserve`, but the first `kept` bytes stay, and growing by steps takes linear time.
    void *(*grow)(pliant_context *context, int slot, pliant_i64 kept, pliant_i64 bytes);

    // Where an output goes that extends an input in place. The input's elements are there already, and the
    // axis that grows has `*capacity` places. Null only on failure.
    void *(*extend)(pliant_context *context, int output, const pliant_i64 *shape, pliant_i64 *capacity);

    // While steps are timed: adds to a step's totals of floating-point operations and of bytes.
    void (*tally)(pliant_context *context, int step, pliant_i64 operations, pliant_i64 bytes);

    // For a model with several ranks. Returns nonzero if any of them has failed.
    int (*exchange)(pliant_context *context, const pliant_exchange *exchange);

    // On a device: whether a library takes a product of these sizes, which has no tensors yet. 1 or 0, or -1
    // on failure.
    int (*offer_product)(pliant_context *context, const pliant_product *product);
    // Queues one that was taken in this run. Returns nonzero on failure.
    int (*launch_product)(pliant_context *context, int step, const pliant_product *product);
} pliant_services;

#define PLIANT_HAS(services, name) ((services)->size > (pliant_i64) __builtin_offsetof(pliant_services, name))

typedef struct pliant_call {
    const pliant_services *services;
    pliant_context *context;
    const char *weights;          // aligned to a page
    void *const *inputs;          // dense, row-major and aligned to their elements; never written
    const pliant_i64 *dimensions; // the signature's free dimensions, already checked against it
    __UINT64_TYPE__ seed;
    pliant_i64 threads; // the most that share a launch
    pliant_i64 timed;
    pliant_i64 rank;
} pliant_call;

// Device code also has a kernel for the runtime, which copies `count` units of 1, 2, 4, 8 or 16 bytes to
// dense memory. Its parameters are to, from, unit, count and rank, and then a size and a stride in bytes for
// each axis, the innermost first.
#define PLIANT_GATHER_NAME "pliant_gather"
enum { PLIANT_GATHER_AXES = 17 };
// That of a model with a state has one more, which copies dense rows to rows that lie further apart. Its
// parameters are to, from, unit and count, and then a row's length and pitch in units.
#define PLIANT_SPREAD_NAME "pliant_spread"

// The one symbol that a model's code exports. Returns nonzero if a service failed or a check did.
#define PLIANT_ENTRY_NAME "pliant_entry"
typedef int pliant_entry_function(const pliant_call *call);
#ifndef PLIANT_EXPORT
#define PLIANT_EXPORT __attribute__((visibility("default"))) // a model that is emitted as C makes it static
#endif
