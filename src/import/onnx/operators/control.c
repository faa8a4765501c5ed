// Ops that only route values.
#include "import/onnx/importer.h"

static Value *identity(Graph *g, Call *c) {
    (void)g;
    return tensor(c, "x");
}

static Value *branch(Graph *g, Call *c) {
    const char *name = constant_integer(c, "condition") ? "then_branch" : "else_branch";
    const OnnxGraph *graph = find_argument(c, name)->graph;
    require(g, graph && graph->outputs.count == c->node->outputs.count,
            "'%s' must be a graph with %d outputs", name, c->node->outputs.count);
    Values outputs = import_subgraph(c->scope, graph);
    for (int k = 1; k < outputs.count; k++) set_output(c, k, outputs.items[k]);
    return outputs.items[0];
}

// clang-format off
const Operator CONTROL_OPERATORS[] = {
    {"Identity", 1, "x",                                  identity},
    {"If",       1, "condition; then_branch else_branch", branch},
    {0},
};
// clang-format on
