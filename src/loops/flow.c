// Where cells live. Passing a tensor to a cell trades their slots, and a piece of a growing cell is computed
// where it belongs, so neither is copied unless its memory is someone else's.
#include "ir/flow.h"

#include "loops/plan.h"

// Whether the storage was made inside the region that ends, and is not yet promised to a cell.
static bool is_disposable(const Plan *plan, const Storage *storage) {
    int began = plan->open_regions.items[plan->open_regions.count - 1];
    return storage->area == IN_SLOT && storage->first_step > began && !storage->given_away;
}

static Value *prepare_passing(Plan *plan, const Value *bound, const Value *cell, Value *x) {
    Storage *storage = storage_to_read(plan, x);
    if (storage->tensor == cell) return x;
    bool disposable = ends_region(bound) && is_disposable(plan, storage);
    if (!disposable || (cell->grows && (storage->tensor->op == OP_CELL || storage->aligned))) {
        storage = storage_of_copy(plan, x);
        x = storage->tensor;
    }
    storage->given_away = !cell->grows;
    if (cell->grows) storage->area = IN_CELL, storage->cell = cell;
    return x;
}

static void keep_until_now(Plan *plan, const Value *tensor) {
    storage_of(plan, tensor)->last_step = plan->steps.count;
}

static void keep_if_from_outside(Plan *plan, Storage *storage, int began) {
    if (storage && storage->first_step <= began) storage->last_step = plan->steps.count;
}

// What one iteration reads from outside, the next reads again.
static void keep_for_loop(Plan *plan, int began) {
    for (int at = began + 1; at < plan->steps.count; at++) {
        const Step *step = &plan->steps.items[at];
        each (passed, step->passed) keep_if_from_outside(plan, storage_of(plan, *passed), began);
        if (!step->kernel) continue;
        each (buffer, step->kernel->buffers) keep_if_from_outside(plan, buffer_storage(plan, *buffer), began);
    }
}

// A branch's result can be computed straight into an output of the model, if the cell turns out to be one.
static void note_given(Plan *plan, const Value *bound, const Value *cell, Value *x) {
    Storage *storage = storage_of(plan, cell);
    bool others_can = bound->op == OP_ELSE || storage->given.count;
    if (others_can && can_be_output(plan, x))
        push(plan, &storage->given, x);
    else
        storage->given.count = 0;
}

// Scatters that start from a carried tensor, and end up in its place, update it where it is.
static void update_in_place(Plan *plan, const Value *cell, const Value *x) {
    Storage *last = storage_of(plan, x), *first = last;
    while (first && first->tensor != cell) first = spent_original(plan, first);
    for (Storage *copy = last; first && copy != first; copy = copy->continues) {
        copy->continues = spent_original(plan, copy);
        plan->steps.items[copy->first_step].kernel->root = NULL;
    }
}

void plan_bound(Plan *plan, Value *bound) {
    const Values *cells = &bound->flow->cells;
    Step step = {.effect = bound};
    for (int k = 0; k < bound->passed.count; k++)
        push(plan, &step.passed, prepare_passing(plan, bound, cells->items[k], bound->passed.items[k]));
    for (int k = 0; k < step.passed.count && ends_region(bound); k++) {
        if (!bound->flow->counter)
            note_given(plan, bound, cells->items[k], step.passed.items[k]);
        else if (!cells->items[k]->grows)
            update_in_place(plan, cells->items[k], step.passed.items[k]);
    }
    each (passed, step.passed) keep_until_now(plan, *passed);
    each (cell, *cells) {
        if (!ends_region(bound)) add_storage(plan, *cell, IN_SLOT, 0);
        keep_until_now(plan, *cell);
    }
    if (ends_region(bound)) {
        int began = plan->open_regions.items[--plan->open_regions.count];
        if (bound->flow->counter) {
            keep_for_loop(plan, began);
            skip_repeated_work(plan, began);
        }
        plan->derived = (Map){0};
    }
    if (bound->op != OP_END) push(plan, &plan->open_regions, plan->steps.count);
    push(plan, &plan->steps, step);
    assume_step(plan->g, &step);
}
