// Finds the nodes that a graph's outputs need, and an order for them: the file's own, wherever that is valid.
#include "import/onnx/model.h"

typedef enum { UNSEEN, OPEN, DONE } State;

typedef struct {
    const OnnxNode *node;
    Names reads; // its inputs, and what its subgraphs capture
    State state;
    int next_read;
} Task;
typedef Vec(Task *) Tasks;

typedef struct {
    Job *job;
    OnnxGraph *graph;
    Map producers; // the Task of each tensor that a node makes
    Map given;     // inputs, initializers, and what is captured so far
} Scheduler;

static Task *producer_of(Scheduler *s, const char *name) {
    Task *task = map_get_named(&s->producers, name);
    if (!task && *name && !map_get_named(&s->given, name)) {
        map_put_named(s->job, &s->given, name, name);
        push(s, &s->graph->captured, name);
    }
    return task;
}

// Depth first, on a stack of its own, since a model may be a chain of any length.
static void visit(Scheduler *s, Task *root, Tasks *order) {
    Tasks stack = {0};
    if (root && root->state == UNSEEN) push(s, &stack, root);
    while (stack.count) {
        Task *task = stack.items[stack.count - 1];
        task->state = OPEN;
        if (task->next_read == task->reads.count) {
            task->state = DONE;
            push(s, order, stack.items[--stack.count]);
            continue;
        }
        const char *name = task->reads.items[task->next_read++];
        Task *producer = producer_of(s, name);
        require(s, !producer || producer->state != OPEN, "the tensor '%s' depends on itself", name);
        if (producer && producer->state == UNSEEN) push(s, &stack, producer);
    }
}

static void add_task(Scheduler *s, Task *task, const OnnxNode *node) {
    task->node = node;
    each (input, node->inputs) push(s, &task->reads, *input);
    each (attribute, node->attributes) {
        if (!attribute->graph) continue;
        onnx_schedule(s->job, attribute->graph);
        each (name, attribute->graph->captured) push(s, &task->reads, *name);
    }
    each (output, node->outputs) {
        if (!**output) continue;
        require(s, !map_get_named(&s->producers, *output) && !map_get_named(&s->given, *output),
                "the tensor '%s' is defined twice", *output);
        map_put_named(s->job, &s->producers, *output, task);
    }
}

void onnx_schedule(Job *job, OnnxGraph *graph) {
    Scheduler s = {job, graph};
    each (input, graph->inputs) map_put_named(job, &s.given, input->name, input);
    each (tensor, graph->initializers) map_put_named(job, &s.given, tensor->name, tensor);
    Task *tasks = allocate(job, Task, graph->nodes.count);
    for (int k = 0; k < graph->nodes.count; k++) add_task(&s, &tasks[k], &graph->nodes.items[k]);

    Tasks needed = {0}, order = {0};
    each (output, graph->outputs) visit(&s, producer_of(&s, *output), &needed);
    // Now only the needed nodes are left to visit.
    for (int k = 0; k < graph->nodes.count; k++) tasks[k].state = DONE;
    each (task, needed) **task = (Task){(*task)->node, (*task)->reads, UNSEEN};
    for (int k = 0; k < graph->nodes.count; k++) visit(&s, &tasks[k], &order);
    each (task, order) push(job, &graph->schedule, (*task)->node);
}
