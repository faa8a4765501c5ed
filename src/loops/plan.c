#include "loops/plan.h"

#include "ir/exchange.h"
#include "ir/flow.h"
#include "ir/transform.h"
#include "loops/nests.h"

const Expr *value_bytes(Graph *g, const Value *tensor) {
    return expr_scale(g->arith, shape_count(g, &tensor->shape), TYPES[tensor->type].bytes);
}

void assume_step(Graph *g, const Step *step) {
    if (step->effect) assume_effect(g, step->effect);
}

Storage *add_storage(Plan *plan, Value *tensor, Area area, int64_t index) {
    Storage *storage = keep(plan, Storage, {area, index, tensor, plan->steps.count, plan->steps.count});
    map_put(plan->job, &plan->storage, tensor, storage);
    if (area == IN_WEIGHTS) push(plan, &plan->weights, storage);
    if (area == IN_SLOT) push(plan, &plan->temporaries, storage);
    return storage;
}

static void schedule_alone(Plan *plan, Value *value) {
    plan->schedule(plan, &(Group){.stages = {&value, 1}}, NULL);
}

Storage *storage_to_read(Plan *plan, Value *tensor) {
    if (!storage_of(plan, tensor)) {
        if (tensor->op == OP_CONSTANT) return add_storage(plan, tensor, IN_WEIGHTS, 0);
        schedule_alone(plan, tensor);
    }
    return storage_of(plan, tensor);
}

Storage *storage_of_copy(Plan *plan, Value *tensor) {
    Value *copy = keep(plan, Value, {OP_COMPUTE, tensor->type, tensor->shape, tensor->shape, .stored = true});
    copy->body = stored_element(plan->g, tensor);
    return storage_to_read(plan, copy);
}

void plan_add(Plan *plan, Kernel *kernel) {
    end_kernel(kernel);
    each (buffer, kernel->buffers)
        if (!(*buffer)->written) storage_to_read(plan, (*buffer)->tensor);
    each (buffer, kernel->buffers) {
        if ((*buffer)->count) continue;
        Storage *storage = storage_of(plan, (*buffer)->tensor);
        if (!storage) storage = add_storage(plan, (*buffer)->tensor, IN_SLOT, 0);
        storage->last_step = plan->steps.count;
        storage->aligned |= (*buffer)->aligned;
    }
    push(plan, &plan->steps, (Step){kernel});
}

static bool needs_no_kernel(Graph *g, const Value *effect) {
    if (effect->domain.rank || !scalar_expr(g, effect->body)) return false;
    each (shown, effect->extra)
        if (!scalar_expr(g, *shown)) return false;
    return true;
}

static void add_effect(Plan *plan, const Group *group) {
    Graph *g = plan->g;
    Value *effect = group->stages.items[0];
    if (needs_no_kernel(g, effect)) {
        push(plan, &plan->steps, (Step){0});
    } else {
        Shape shape = {1, {expr_int(g->arith, 1 + effect->extra.count)}};
        Value *report = plain_tensor(g, TYPE_I64, shape);
        plan->schedule(plan, group, report);
        plan->steps.items[plan->steps.count - 1].report = report;
    }
    Step *step = &plan->steps.items[plan->steps.count - 1];
    step->effect = effect;
    assume_step(g, step);
}

static void add_exchange(Plan *plan, Value *exchange) {
    each (operand, exchange->passed) storage_to_read(plan, *operand);
    each (operand, exchange->passed) storage_of(plan, *operand)->last_step = plan->steps.count;
    add_storage(plan, exchange->exchange->result, IN_SLOT, 0);
    push(plan, &plan->steps, (Step){.effect = exchange, .passed = exchange->passed});
}

// The tensor whose elements are the value's, in the same order; NULL if there is none.
static Value *reshaped_source(Graph *g, const Value *value) {
    if (value->op != OP_COMPUTE || value->body->kind != SCALAR_LOAD) return NULL;
    Shape axes = axes_of(g, value->shape.rank);
    FactScope scope = enter_ranges(g, g->axes, &value->shape);
    const Expr *offset = load_offset(g, value->body);
    bool same = offset && offset == expr_simplify(g->arith, flatten(g, &axes, &value->shape));
    facts_leave(g->arith, scope);
    return same && value_bytes(g, value) == value_bytes(g, value->body->source) ? value->body->source : NULL;
}

static void add_group(Plan *plan, const Group *group) {
    Graph *g = plan->g;
    Value *value = group->stages.items[0];
    Value *source = group->stages.count == 1 ? reshaped_source(g, value) : NULL;
    if (value->op == OP_COMPUTE && storage_of(plan, value)) return;
    if (is_bound(value)) {
        plan_bound(plan, value);
    } else if (value->exchange) {
        add_exchange(plan, value);
    } else if (is_effect(value)) {
        add_effect(plan, group);
    } else if (!shape_static_count(&value->shape)) {
        Kernel *nothing = kernel_new(g, "nothing");
        kernel_result(nothing, value);
        plan_add(plan, nothing);
    } else if (source) {
        map_put(g->job, &plan->storage, value, storage_to_read(plan, source));
    } else {
        plan->schedule(plan, group, NULL);
    }
}

bool can_be_output(const Plan *plan, const Value *tensor) {
    const Storage *storage = storage_of(plan, tensor);
    if (storage->area != IN_SLOT) return false;
    if (storage->tensor->op == OP_CELL) return storage->tensor == tensor && storage->given.count;
    return storage->tensor == tensor || storage->first_step >= plan->steps_to_effect;
}

static void make_output(Plan *plan, Value *tensor, int index) {
    Storage *storage = storage_of(plan, tensor);
    each (given, storage->given) make_output(plan, *given, index);
    *storage = (Storage){IN_OUTPUT, index, tensor, storage->first_step};
}

static void add_output(Plan *plan, int index) {
    Graph *g = plan->g;
    Value *value = g->outputs.items[index].value;
    each (tie, g->ties)
        if (tie->output == index) return;
    storage_to_read(plan, value);
    make_output(plan, can_be_output(plan, value) ? value : storage_of_copy(plan, value)->tensor, index);
}

Plan *plan_graph(Graph *g, Schedule *schedule, bool on_device) {
    Plan *plan = keep(g, Plan, {g->job, g, schedule, on_device});
    Groups groups = gather_siblings(g, group_values(g));
    graph_forget_effects(g);
    for (int index = 0; index < g->inputs.count; index++)
        add_storage(plan, g->inputs.items[index].value, IN_INPUT, index);

    each (tie, g->ties) {
        Storage *room = add_storage(plan, tie->room, IN_OUTPUT, tie->output);
        map_put(g->job, &plan->storage, tie->filled, room);
        map_put(g->job, &plan->storage, g->outputs.items[tie->output].value, room);
    }

    int previous = 0; // the first step of the previous group
    each (group, groups) {
        int first = plan->steps.count;
        graph_set_origin(g, group->stages.items[group->stages.count - 1]->origin);
        if (!group->on_demand) add_group(plan, group);
        if (group->is_sibling && previous < first && plan->steps.count == first + 1)
            plan->steps.items[first].joins = true;
        previous = first;
        const Value *effect = plan->steps.count ? plan->steps.items[plan->steps.count - 1].effect : NULL;
        if (effect && !effect->exchange) plan->steps_to_effect = plan->steps.count;
    }
    graph_set_origin(g, NULL);
    for (int index = 0; index < g->outputs.count; index++) add_output(plan, index);
    plan_memory(plan);
    return plan;
}
