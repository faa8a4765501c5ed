// Puts the body of each of a model's own functions in the place of each call.
#include <string.h>

#include "import/onnx/model.h"

enum { MAX_CALL_DEPTH = 64 };

typedef struct {
    Job *job;
    Map functions;
    int calls, nodes, depth;
} Inliner;

// What the names inside one call of a function mean outside it.
typedef struct {
    const OnnxFunction *function;
    const OnnxNode *call;
    const char *prefix;
} Frame;

static const char *outer_name(Inliner *in, const Frame *frame, const char *name) {
    if (!frame || !*name) return name;
    const Names *given = &frame->call->inputs;
    for (int k = 0; k < frame->function->inputs.count; k++)
        if (!strcmp(frame->function->inputs.items[k], name)) return k < given->count ? given->items[k] : "";
    return formatted(in, "%s%s", frame->prefix, name);
}

static Names outer_names(Inliner *in, const Frame *frame, Names names) {
    Names renamed = {0};
    each (name, names) push(in, &renamed, outer_name(in, frame, *name));
    return renamed;
}

static const OnnxAttribute *find_attribute(const OnnxAttributes *attributes, const char *name) {
    each (attribute, *attributes)
        if (!strcmp(attribute->name, name)) return attribute;
    return NULL;
}

static OnnxGraph *expand_graph(Inliner *in, const Frame *frame, const OnnxGraph *graph);

static OnnxAttributes expand_attributes(Inliner *in, const Frame *frame, const OnnxNode *node) {
    OnnxAttributes expanded = {0};
    each (written, node->attributes) {
        const OnnxAttribute *meant = written;
        // The call's own attributes are expanded already. Copying a graph again gives each use its own.
        const Frame *home = frame;
        if (frame && *written->reference) {
            meant = find_attribute(&frame->call->attributes, written->reference);
            if (meant) home = NULL;
            if (!meant) meant = find_attribute(&frame->function->defaults, written->reference);
            if (!meant) continue;
        }
        OnnxAttribute attribute = *meant;
        attribute.name = written->name;
        if (attribute.graph) attribute.graph = expand_graph(in, home, attribute.graph);
        push(in, &expanded, attribute);
    }
    return expanded;
}

static void expand_node(Inliner *in, const Frame *frame, const OnnxNode *written, OnnxGraph *into) {
    require_node_count(in->job, ++in->nodes);
    require(in, ++in->depth <= MAX_CALL_DEPTH,
            "the model's functions call themselves, or nest more than %d deep", MAX_CALL_DEPTH);
    OnnxNode node = *written;
    if (frame) node.name = formatted(in, "%s/%s", frame->call->name, node.name);
    node.inputs = outer_names(in, frame, node.inputs);
    node.outputs = outer_names(in, frame, node.outputs);
    node.attributes = expand_attributes(in, frame, written);

    const OnnxFunction *function = map_get_named(&in->functions, node.op);
    if (!function) {
        push(in, &into->nodes, node);
    } else {
        require(in,
                node.inputs.count <= function->inputs.count && node.outputs.count <= function->outputs.count,
                "node '%s' has more inputs or outputs than the function %s", node.name, node.op);
        Frame inner = {function, &node, formatted(in, "call %d/", in->calls++)};
        each (next, function->nodes) expand_node(in, &inner, next, into);
        for (int k = 0; k < node.outputs.count; k++) {
            const char **result = keep(in, const char *, outer_name(in, &inner, function->outputs.items[k]));
            push(in, &into->nodes,
                 (OnnxNode){node.name, "Identity", {result, 1}, {&node.outputs.items[k], 1}});
        }
    }
    in->depth--;
}

static OnnxGraph *expand_graph(Inliner *in, const Frame *frame, const OnnxGraph *graph) {
    OnnxGraph *expanded = keep(in, OnnxGraph, {.outputs = outer_names(in, frame, graph->outputs)});
    each (input, graph->inputs) push(in, &expanded->inputs, *input);
    each (input, expanded->inputs) input->name = outer_name(in, frame, input->name);
    each (tensor, graph->initializers) push(in, &expanded->initializers, *tensor);
    each (tensor, expanded->initializers) tensor->name = outer_name(in, frame, tensor->name);
    each (node, graph->nodes) expand_node(in, frame, node, expanded);
    return expanded;
}

OnnxGraph *onnx_inline(Job *job, const OnnxModel *model) {
    if (!model->functions.count) return model->graph;
    Inliner in = {job};
    each (function, model->functions) map_put_named(job, &in.functions, function->op, function);
    return expand_graph(&in, NULL, model->graph);
}
