// All that changes while a model runs.
#pragma once

#include <stdatomic.h>

#include "runtime/model.h"

// Memory that only grows.
typedef struct {
    MemoryBlock block;
    size_t charged; // the most that was asked of it, which is what counts against the limit
} Holding;

// What a tensor goes through if the code cannot use it where it is.
typedef struct {
    Holding dense;  // what the code uses
    Holding staged; // pinned memory, between the host and a device
    bool is_state;  // of an input: it is read in its output's room
} Copies;

typedef struct {
    // Runs take turns between two descriptions, so that the last run's can be an argument of this one.
    DLTensor turns[2];
    DLTensor *tensor;      // the latest turn; its data is null unless the last run made the output
    const DLTensor *given; // the caller's buffer, during a run
    Holding own;
    Copies copies;
    MemoryBlock lent; // the last run's block, while this run reads it as an input
    Tie *tie;         // if it extends an input, and so lies in a room
    Extension extension;
    Room *last_room; // the last run's, while this run may read it
} OutputState;

typedef struct Device Device;

struct pliant_context {
    const pliant_model *model;
    int threads;
    uint64_t seed;
    atomic_bool cancelled;
    bool timing;
    pliant_step_time *step_times;

    int device_number;
    void *stream;
    Device *device; // null until a model for CUDA runs
    DLDevice home;  // of the outputs that the context owns, in this run

    size_t memory, memory_limit;
    size_t slot_count, slot_capacity;
    Holding *slots;
    Holding scratch;
    Copies *input_copies;

    int64_t *dimensions;
    const DLTensor *const *arguments; // the caller's inputs, during a run
    void **inputs;
    OutputState *outputs;
    pliant_error error;
};

// holdings.c

// Each returns memory whose contents are undefined, or null after setting the context's error.
void *context_hold(pliant_context *context, Holding *holding, Place place, int64_t bytes);
void *context_hold_slot(pliant_context *context, int slot, int64_t bytes);
void *context_hold_output(pliant_context *context, OutputState *output, int64_t bytes);
// The same for a slot whose first `kept` bytes stay.
void *context_grow_slot(pliant_context *context, int slot, int64_t kept, int64_t bytes);
// Moves a block out of the context.
MemoryBlock context_let_go(pliant_context *context, Holding *holding);
// Frees the block of an output, or keeps it for a later one.
void context_recycle(pliant_context *context, MemoryBlock block);
void context_release_all(pliant_context *context);

// run.c

// The input densely, in a copy if need be; null after setting the error.
void *context_stage_input(pliant_context *context, int input);

// services.c

extern const pliant_services CONTEXT_SERVICES;
// Counts a launch, if there is such a step.
void context_add_time(pliant_context *context, int step, int64_t nanoseconds);
void context_fail_check(pliant_context *context, int check, const pliant_i64 *values);

// arguments.c

// Checks the inputs against the signature, and sets the context's dimensions.
bool arguments_check_inputs(pliant_context *context, const DLTensor *const *inputs, int count);
// Checks the caller's buffers, as far as that is possible before the outputs' shapes are known.
bool arguments_check_outputs(pliant_context *context, const DLTensor *const *inputs,
                             const DLTensor *const *outputs, int count);
