// A batch runs as a CUDA graph: a chain of kernel nodes. Making one is slow, but any node of a finished graph
// can be changed, so graphs are kept, and a batch only pays for the launches in which it differs from one.
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "runtime/cuda/device.h"

enum { MOST_GRAPHS = 128 };

struct LaunchGraph {
    LaunchGraph *next;
    uint64_t steps, sizes; // hashes of what it last ran: which steps, and for which dimensions
    Batch batch;
    CUgraph graph; // it owns the nodes, by which those of the executable are named
    CUgraphExec executable;
    CUgraphNode nodes[];
};

static void free_graph(Device *device, LaunchGraph *graph) {
    if (graph->executable) device->driver->cuGraphExecDestroy(graph->executable);
    if (graph->graph) device->driver->cuGraphDestroy(graph->graph);
    batch_free(&graph->batch);
    free(graph);
}

static LaunchGraph *unlink_graph(Device *device, LaunchGraph **place) {
    LaunchGraph *graph = *place;
    *place = graph->next;
    device->graph_count--;
    return graph;
}

void graphs_free(Device *device) {
    while (device->graphs) free_graph(device, unlink_graph(device, &device->graphs));
}

static bool instantiate(Device *device, LaunchGraph *graph) {
    const Batch *queue = &device->queue;
    CUgraphEdgeData edge = {0};
    if (device->gpu->overlaps_launches)
        edge = (CUgraphEdgeData){CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                 .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    if (!DRIVER_CALL(device, cuGraphCreate, &graph->graph, 0)) return false;
    for (size_t i = 0; i < queue->count; i++) {
        CUDA_KERNEL_NODE_PARAMS parameters = queue_describe(device, i);
        CUgraphNode *node = &graph->nodes[i];
        if (!DRIVER_CALL(device, cuGraphAddKernelNode, node, graph->graph, NULL, 0, &parameters))
            return false;
        if (i && !DRIVER_CALL(device, cuGraphAddDependencies, graph->graph, node - 1, node, &edge, 1))
            return false;
    }
    return DRIVER_CALL(device, cuGraphInstantiateWithFlags, &graph->executable, graph->graph, 0);
}

static bool is_same_launch(const Batch *x, const Batch *y, size_t at) {
    const Launch *first = &x->launches[at], *second = &y->launches[at];
    return first->kernel == second->kernel && first->blocks == second->blocks &&
           first->threads == second->threads && first->word_count == second->word_count &&
           memcmp(x->words + first->first_word, y->words + second->first_word,
                  first->word_count * sizeof *x->words) == 0;
}

// Launches of the graph that are still in flight keep the parameters that they had.
static bool update(Device *device, LaunchGraph *graph) {
    const Batch *queue = &device->queue;
    for (size_t i = 0; i < queue->count; i++) {
        if (is_same_launch(queue, &graph->batch, i)) continue;
        CUDA_KERNEL_NODE_PARAMS parameters = queue_describe(device, i);
        if (!DRIVER_CALL(device, cuGraphExecKernelNodeSetParams, graph->executable, graph->nodes[i],
                         &parameters))
            return false;
    }
    return true;
}

// Takes the graph to update out of the list. Null if a new one is better, for which there is room then.
static LaunchGraph *take_graph(Device *device, uint64_t steps, uint64_t sizes) {
    LaunchGraph **same_steps = NULL, **same_length = NULL, **oldest = NULL;
    for (LaunchGraph **place = &device->graphs; *place; place = &(*place)->next) {
        oldest = place;
        if ((*place)->batch.count != device->queue.count) continue;
        same_length = place;
        if ((*place)->steps != steps) continue;
        same_steps = place;
        if ((*place)->sizes == sizes) return unlink_graph(device, place);
    }
    if (!oldest || device->graph_count < MOST_GRAPHS) return NULL;
    if (same_length) return unlink_graph(device, same_steps ? same_steps : same_length);
    free_graph(device, unlink_graph(device, oldest));
    return NULL;
}

static uint64_t hash_steps(const Batch *batch) {
    uint64_t hash = 0;
    for (size_t i = 0; i < batch->count; i++) hash = hash * 1000003 + (uint64_t)batch->launches[i].step;
    return hash;
}

bool graphs_launch(Device *device) {
    const pliant_context *context = device->context;
    uint64_t steps = hash_steps(&device->queue);
    uint64_t sizes =
        XXH64(context->dimensions, (size_t)context->model->info.dimension_count * sizeof(int64_t), 0);
    LaunchGraph *graph = take_graph(device, steps, sizes);
    if (!graph) graph = calloc(1, sizeof *graph + device->queue.count * sizeof(CUgraphNode));
    if (!graph) return error_out_of_memory(device->error);
    if (!(graph->executable ? update(device, graph) : instantiate(device, graph)) ||
        !DRIVER_CALL(device, cuGraphLaunch, graph->executable, device->stream) ||
        !batch_copy(&graph->batch, &device->queue, device->error)) {
        free_graph(device, graph);
        return false;
    }
    graph->steps = steps;
    graph->sizes = sizes;
    graph->next = device->graphs;
    device->graphs = graph;
    device->graph_count++;
    return true;
}
