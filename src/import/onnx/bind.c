// Matches a node's inputs and attributes with the signature of its op.
#include <string.h>

#include "import/onnx/containers.h"

static void bind_input(Call *c, const Parameter *parameter, int position) {
    const char *name = position < c->node->inputs.count ? c->node->inputs.items[position] : "";
    require(c, *name || parameter->is_optional, "input %d, '%s', is missing", position, parameter->name);
    if (!*name) return;
    Value *value = scope_find(c->scope, name);
    if (strcmp(parameter->name, "sequence") != 0 && strcmp(parameter->name, "anything") != 0)
        require_tensor(c->g, parameter->name, value);
    push(c, &c->inputs, value);
    push(c, &c->arguments, (Argument){parameter->name, false, value});
}

static void bind_attribute(Call *c, const Parameter *parameter) {
    each (attribute, c->node->attributes) {
        if (strcmp(attribute->name, parameter->name) != 0) continue;
        require(c, attribute->tensor || attribute->text || attribute->graph,
                "the attribute '%s' is of a kind that is not supported", attribute->name);
        Value *value = attribute->tensor ? import_tensor(c->scope->importer, attribute->tensor) : NULL;
        push(c, &c->arguments, (Argument){parameter->name, true, value, attribute->text, attribute->graph});
        return;
    }
    if (parameter->fallback)
        push(c, &c->arguments, default_argument(c->g, parameter, TYPE_F32));
    else
        require(c, parameter->is_optional, "the attribute '%s' is missing", parameter->name);
}

Call bind_node(Scope *scope, const OnnxNode *node, const Operator *op) {
    Graph *g = scope->importer->g;
    Call c = {g->job, g, scope, node, op, .outputs = allocate(g, Value *, node->outputs.count)};
    Parameters parameters = parse_signature(g, op->signature);
    int position = 0;
    each (parameter, parameters) {
        if (parameter->is_attribute) {
            bind_attribute(&c, parameter);
            continue;
        }
        do bind_input(&c, parameter, position++);
        while (parameter->takes_rest && position < node->inputs.count);
    }
    for (int k = position; k < node->inputs.count; k++)
        require(g, !*node->inputs.items[k], "it has %d inputs, and takes at most %d", node->inputs.count,
                position);
    each (attribute, node->attributes) {
        const Argument *argument = find_argument(&c, attribute->name);
        require(g, argument && argument->is_attribute, "the attribute '%s' is not supported",
                attribute->name);
    }
    return c;
}

bool wants_output(const Call *c, int position) {
    return position < c->node->outputs.count && *c->node->outputs.items[position];
}

void set_output(Call *c, int position, Value *value) {
    if (wants_output(c, position)) c->outputs[position] = value;
}

Value *set_outputs(Call *c, Values outputs) {
    for (int k = 1; k < outputs.count; k++) set_output(c, k, outputs.items[k]);
    return outputs.items[0];
}

const OnnxGraph *subgraph(Call *c, const char *name, int inputs, int extra) {
    const OnnxGraph *graph = find_argument(c, name)->graph;
    int outputs = c->node->outputs.count + extra;
    require(c, graph && graph->inputs.count == inputs && graph->outputs.count == outputs,
            "'%s' must be a graph with %d inputs and %d outputs", name, inputs, outputs);
    return graph;
}
