// The plan of a call: its steps in order, and where each tensor lives meanwhile.
#pragma once

#include "loops/groups.h"
#include "loops/kernel.h"

// Runs a kernel, or takes an effect, or both. An effect that needs a kernel has it write a `report`:
// the size, or for a check whether it failed and then the values of its message.
// On a device, each task of a check has a record like that of its own.
typedef struct {
    Kernel *kernel;
    Value *effect, *report;
    Values passed;    // by a bound: tensors that are the cells' to keep. Or an exchange's operands
    const Expr *once; // the counter of a loop in whose first iteration alone the kernel runs
    bool joins;       // its kernel may run at the same time as the previous step's
} Step;

typedef Vec(Step) Steps;

typedef enum { IN_INPUT, IN_WEIGHTS, IN_OUTPUT, IN_SLOT, IN_CELL } Area;

typedef struct Storage {
    Area area;
    int64_t index; // of the input, output or slot; for a weight, its offset in bytes
    Value *tensor;
    int first_step, last_step;
    const Value *cell;         // IN_CELL: the growing cell at whose end it is computed
    bool given_away;           // a cell takes its slot, and leaves it its own
    struct Storage *continues; // it starts as a copy of this, which is done with, and so it takes that over
    bool lasting;              // it is computed in a loop's first iteration, for all of them
    Values given;              // to the cell of an `if`, by its branches, if each could as well be an output
    int64_t following_bytes;   // of a weight: the size of the one that lies after it
    bool aligned;              // a kernel reads it in vectors
} Storage;
typedef Vec(Storage *) Storages;

typedef struct Plan Plan;
// Adds the steps that compute a group. For an effect, `report` is the tensor to write.
typedef void Schedule(Plan *plan, const Group *group, Value *report);

struct Plan {
    Job *job;
    Graph *g;
    Schedule *schedule;
    bool on_device; // kernels are queued, and their reports come later
    Steps steps;
    Map storage; // of each tensor that is computed or used so far. A reshape shares its source's
    Map derived; // what schedules have worked out from a tensor, and can use again
    Storages weights, temporaries;
    Vec(int) open_regions; // the step at which each began
    int steps_to_effect;   // up to and with the latest effect that may say something of sizes
    int64_t weight_bytes;
    Exprs slot_bytes; // the most that each slot of the workspace holds
};

Plan *plan_graph(Graph *g, Schedule *schedule, bool on_device);
// Closes a kernel and adds it as a step, after steps for any new values that it reads.
void plan_add(Plan *plan, Kernel *kernel);
// Adds the step for a bound of a region, after steps for any copies that it needs.
void plan_bound(Plan *plan, Value *bound);
// In the loop that began at a step and is about to end, marks the kernels that need to run only once.
void skip_repeated_work(Plan *plan, int began);
// Reorders a device's steps, so that they take few launches and few waits.
void bundle_steps(Plan *plan);
// Places the weights, and shares slots among temporaries that are never needed together.
void plan_memory(Plan *plan);

Storage *add_storage(Plan *plan, Value *tensor, Area area, int64_t index);
// NULL until the tensor is computed or used.
static inline Storage *storage_of(const Plan *plan, const Value *tensor) {
    return map_get(&plan->storage, tensor);
}
// NULL for scratch.
static inline Storage *buffer_storage(const Plan *plan, const Buffer *buffer) {
    return buffer->count ? NULL : storage_of(plan, buffer->tensor);
}
// For a tensor that is about to be read. If it was put off, or a schedule made it, it is computed now.
Storage *storage_to_read(Plan *plan, Value *tensor);
// Adds a step that copies the tensor.
Storage *storage_of_copy(Plan *plan, Value *tensor);
// Whether a tensor's memory is no other port's, and its shape is known when that is allocated.
bool can_be_output(const Plan *plan, const Value *tensor);
// The storage that the step which starts this one only copies, and that nothing reads afterwards; or NULL.
Storage *spent_original(const Plan *plan, const Storage *copy);

const Expr *value_bytes(Graph *g, const Value *tensor);
// Assumes what an effect establishes. A walk over the steps starts from graph_forget_effects.
void assume_step(Graph *g, const Step *step);
static inline bool is_joined(const Plan *plan, int step) {
    return step + 1 < plan->steps.count && plan->steps.items[step + 1].joins;
}
void plan_print(Plan *plan, Text *out);
