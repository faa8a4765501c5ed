// All that changes while a model runs.
#pragma once

#include <stdatomic.h>

#include "runtime/model.h"

// Memory that only grows.
typedef struct {
    MemoryBlock block;
    size_t charged; // the most that was asked of it, which is what counts against the limit
} Holding;

typedef struct {
    // Runs take turns between two descriptions, so that the last run's can be an argument of this one.
    DLTensor turns[2];
    DLTensor *tensor;      // the latest turn; its data is null unless the last run made the output
    const DLTensor *given; // the caller's buffer, during a run
    Holding own;
    MemoryBlock lent; // the last run's block, while this run reads it as an input
} OutputState;

struct pliant_context {
    const pliant_model *model;
    int threads;
    uint64_t seed;
    atomic_bool cancelled;
    bool timing;
    pliant_step_time *step_times;

    size_t memory, memory_limit;
    int slot_count;
    Holding *slots;
    Holding scratch;
    Holding *input_copies;

    int64_t *dimensions;
    void **inputs;
    OutputState *outputs;
    pliant_error error;
};

// Each returns memory whose contents are undefined, or null after setting the context's error.
void *context_hold(pliant_context *context, Holding *holding, int64_t bytes);
void *context_hold_slot(pliant_context *context, int slot, int64_t bytes);
void *context_hold_output(pliant_context *context, OutputState *output, int64_t bytes);
// Moves a block out of the context.
MemoryBlock context_let_go(pliant_context *context, Holding *holding);

// Checks the inputs against the signature, and sets the context's dimensions.
bool arguments_check_inputs(pliant_context *context, const DLTensor *const *inputs, int count);
// Checks the caller's buffers, as far as that is possible before the outputs' shapes are known.
bool arguments_check_outputs(pliant_context *context, const DLTensor *const *inputs,
                             const DLTensor *const *outputs, int count);

extern const pliant_services CONTEXT_SERVICES;
