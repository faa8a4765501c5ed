// What does not change in a loop is computed in its first iteration only. That is safer than hoisting, since
// it may rely on the loop running and on the checks before it, and it also covers what schedules add, such as
// the packing of a matrix.
#include "ir/flow.h"
#include "ir/transform.h"
#include "loops/plan.h"

typedef struct {
    Plan *plan;
    int began;
    Map varying; // the set of variables that the loop binds, and of its cells
} Invariance;

static void mark_varying(Invariance *loop, const void *key) {
    map_put(loop->plan->job, &loop->varying, key, key);
}

static void note_effect(Invariance *loop, const Value *effect) {
    if (effect->size) mark_varying(loop, effect->size);
    if (!effect->flow) return;
    if (effect->flow->counter) mark_varying(loop, effect->flow->counter);
    Exprs sizes = flow_sizes(loop->plan->g, effect->flow);
    each (size, sizes) mark_varying(loop, *size);
    each (cell, effect->flow->cells) mark_varying(loop, *cell);
}

static bool mentions_varying(const Invariance *loop, const Value *x) {
    Graph *g = loop->plan->g;
    Exprs variables = {0};
    for (int axis = 0; axis < x->shape.rank; axis++)
        expr_collect_variables(g->arith, x->shape.at[axis], &variables);
    if (x->body)
        each (variable, x->body->variables) push(g, &variables, *variable);
    each (variable, variables)
        if (map_get(&loop->varying, *variable)) return true;
    return false;
}

static bool computes_the_same(Invariance *loop, const Value *x);

static bool reads_the_same(Invariance *loop, const Value *x) {
    const Storage *storage = storage_of(loop->plan, x);
    if (x->op == OP_CONSTANT) return true;
    if (!storage) return computes_the_same(loop, x); // a stage that its kernel keeps to itself
    if (map_get(&loop->varying, storage->tensor) || mentions_varying(loop, x)) return false;
    return storage->first_step <= loop->began || storage->lasting;
}

static bool computes_the_same(Invariance *loop, const Value *x) {
    if (x->op != OP_COMPUTE || mentions_varying(loop, x)) return false;
    Values operands = value_operands(loop->plan->g, x);
    each (operand, operands)
        if (!reads_the_same(loop, *operand)) return false;
    return true;
}

// The storage that a buffer of a kernel writes; NULL if it is read, or is scratch.
static Storage *written_by(const Plan *plan, const Buffer *buffer) {
    return buffer->written ? buffer_storage(plan, buffer) : NULL;
}

static bool writes_the_same(Invariance *loop, const Kernel *kernel) {
    each (buffer, kernel->buffers) {
        const Storage *storage = written_by(loop->plan, *buffer);
        if (storage &&
            (storage->area != IN_SLOT || storage->given_away || !computes_the_same(loop, storage->tensor)))
            return false;
    }
    return true;
}

void skip_repeated_work(Plan *plan, int began) {
    Invariance loop = {plan, began};
    const Value *opener = plan->steps.items[began].effect;
    note_effect(&loop, opener);
    int depth = 0; // a region inside may not run in the first iteration
    for (Step *step = plan->steps.items + began + 1; step < plan->steps.items + plan->steps.count; step++) {
        if (step->effect) {
            note_effect(&loop, step->effect);
            depth += (is_bound(step->effect) && step->effect->op != OP_END) - ends_region(step->effect);
        }
        if (step->effect || depth || kernel_offers(step->kernel) || !writes_the_same(&loop, step->kernel))
            continue;
        step->once = opener->flow->counter;
        step->joins = false;
        if (is_joined(plan, (int)(step - plan->steps.items))) step[1].joins = false;
        each (buffer, step->kernel->buffers) {
            Storage *storage = written_by(plan, *buffer);
            if (storage) storage->lasting = true, storage->last_step = plan->steps.count;
        }
    }
}
