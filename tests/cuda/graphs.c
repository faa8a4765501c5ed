// Graphs, as far as they are chains of kernels.
#include <stdlib.h>

#include "stand_in.h"

struct CUgraphNode_st {
    CUgraph graph;
    int number;
    bool follows_previous;
    KernelLaunch launch;
};

struct CUgraph_st {
    int count;
    CUgraphNode *nodes;
};

struct CUgraphExec_st {
    CUgraph graph;
    int count;
    KernelLaunch launches[];
};

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
    (void)flags;
    *graph = calloc(1, sizeof **graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    for (int i = 0; i < graph->count; i++) free(graph->nodes[i]);
    free(graph->nodes);
    free(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                              size_t dependency_count, const CUDA_KERNEL_NODE_PARAMS *parameters) {
    ENTER_DRIVER;
    if (dependencies || dependency_count) return refuse(INVALID_VALUE, "the stand-in takes edges separately");
    graph->nodes = reallocarray(graph->nodes, (size_t)graph->count + 1, sizeof(CUgraphNode));
    *node = graph->nodes[graph->count] = calloc(1, sizeof **node);
    (*node)->graph = graph;
    (*node)->number = graph->count++;
    return launch_prepare(&(*node)->launch, parameters);
}

CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                                const CUgraphEdgeData *edges, size_t count) {
    (void)edges;
    for (size_t i = 0; i < count; i++) {
        if (from[i]->graph != graph || to[i]->graph != graph || from[i]->number + 1 != to[i]->number)
            return refuse(INVALID_VALUE, "the edge is not a link of the chain");
        to[i]->follows_previous = true;
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
    (void)flags;
    ENTER_DRIVER;
    for (int i = 1; i < graph->count; i++)
        if (!graph->nodes[i]->follows_previous) return refuse(INVALID_VALUE, "the graph is not a chain");
    *executable = malloc(sizeof **executable + (size_t)graph->count * sizeof(KernelLaunch));
    **executable = (struct CUgraphExec_st){graph, graph->count};
    for (int i = 0; i < graph->count; i++) (*executable)->launches[i] = graph->nodes[i]->launch;
    stand_in_counts.instantiations++;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    free(executable);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *parameters) {
    ENTER_DRIVER;
    if (node->graph != executable->graph) return refuse(INVALID_VALUE, "the node is of another graph");
    stand_in_counts.node_updates++;
    return launch_prepare(&executable->launches[node->number], parameters);
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    ENTER_DRIVER;
    for (int i = 0; i < executable->count; i++) stream_add_launch(stream, &executable->launches[i]);
    return CUDA_SUCCESS;
}
