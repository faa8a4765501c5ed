// Imports a model: its inputs, then each node through its row in the tables, then its outputs.
#include "import/onnx/onnx.h"

#include <inttypes.h>
#include <string.h>

#include "import/onnx/containers.h"
#include "ir/flow.h"

static const Operator *const TABLES[] = {
    ELEMENTWISE_OPERATORS, SHAPE_OPERATORS,     REDUCTION_OPERATORS, LAYER_OPERATORS,
    NORM_OPERATORS,        LOSS_OPERATORS,      WINDOW_OPERATORS,    INDEX_OPERATORS,
    RESIZE_OPERATORS,      ATTENTION_OPERATORS, CONTROL_OPERATORS,   SCAN_OPERATORS,
    CONTAINER_OPERATORS,   RECURRENT_OPERATORS, QUANTIZED_OPERATORS, VISION_OPERATORS,
    SIGNAL_OPERATORS,      RANDOM_OPERATORS,    FUSED_OPERATORS,     FUSED_ATTENTION_OPERATORS,
    COLLECTIVE_OPERATORS};

static const Operator *find_operator(const OnnxNode *node, int64_t opset) {
    const Operator *found = NULL;
    for (int k = 0; k < COUNT_OF(TABLES); k++)
        for (const Operator *op = TABLES[k]; op->name; op++)
            if (op->since <= opset && !strcmp(op->name, node->op) && (!found || op->since > found->since))
                found = op;
    return found;
}

static void list_unsupported(Importer *importer, const OnnxGraph *graph, NameList *list) {
    each (scheduled, graph->schedule) {
        const OnnxNode *node = *scheduled;
        each (attribute, node->attributes)
            if (attribute->graph) list_unsupported(importer, attribute->graph, list);
        if (find_operator(node, importer->opset)) continue;
        const char *name = node->op;
        if (find_operator(node, INT64_MAX))
            name = formatted(importer, "%s at opset %" PRId64, name, importer->opset);
        list_once(list, name);
    }
}

static void require_supported(Importer *importer, const OnnxGraph *graph) {
    NameList list = {text_new(importer->job)};
    list_unsupported(importer, graph, &list);
    require(importer, !list.text.length, "the model needs ops that are not supported: %s", list.text.bytes);
}

static Scope scope_new(Importer *importer, Scope *outer, const OnnxGraph *graph) {
    Scope scope = {importer, outer};
    each (tensor, graph->initializers)
        map_put_named(importer->job, &scope.initializers, tensor->name, tensor);
    return scope;
}

// Initializers are imported on first use, so one that nothing needs can be of any kind. A sparse one that is
// made dense at run time belongs to the region of that use, so it is imported again after that has ended.
Value *scope_find(Scope *scope, const char *name) {
    Importer *importer = scope->importer;
    for (; scope; scope = scope->outer) {
        Value *value = map_get_named(&scope->values, name);
        if (value && is_visible(value)) return value;
        const OnnxTensor *tensor = map_get_named(&scope->initializers, name);
        if (!tensor) continue;
        value = graph_name_tensor(importer->g, name, import_tensor(importer, tensor));
        map_put_named(importer->job, &scope->values, tensor->name, value);
        return value;
    }
    fail(importer, "the model has no tensor named '%s'", name);
}

static Value *lower_formula(Graph *g, const Call *c) {
    Type type = c->inputs.items[0]->type;
    Vec(Operand) operands = {0};
    each (argument, c->arguments) {
        Value *value = argument->value;
        if (argument->is_attribute) {
            require(g, type_is_float(type), "the input must be a float, not %s", TYPES[type].name);
            require(g, value && !value->shape.rank, "'%s' must be a number", argument->name);
            value = op_cast(g, type_only_stores(type) ? TYPE_F32 : type, value);
        }
        push(g, &operands, (Operand){argument->name, value});
    }
    return op_formula(g, c->op->formula, operands.count, operands.items);
}

static Value *lower(Graph *g, Call *c) {
    if (c->op->lower) return c->op->lower(g, c);
    if (c->op->formula) return lower_formula(g, c);
    Value *result = c->inputs.items[0];
    if (FUNCTION_INFO[c->op->function].operands == 1) return op_unary(g, c->op->function, result);
    for (int k = 1; k < c->inputs.count; k++)
        result = op_binary(g, c->op->function, result, c->inputs.items[k]);
    return result;
}

static void import_node(Scope *scope, const OnnxNode *node) {
    Graph *g = scope->importer->g;
    require_node_count(g->job, ++g->nodes);
    const Origin *outer = g->origin;
    graph_set_origin(g, keep(g, Origin, {node->name, node->op}));
    Call call = bind_node(scope, node, find_operator(node, scope->importer->opset));
    set_output(&call, 0, lower(g, &call));
    for (int k = 0; k < node->outputs.count; k++) {
        if (!wants_output(&call, k)) continue;
        require(g, call.outputs[k], "output %d, '%s', is not supported", k, node->outputs.items[k]);
        const char *name = node->outputs.items[k];
        Value *value = call.outputs[k];
        map_put_named(g->job, &scope->values, name,
                      container_of(value) ? value : graph_name_tensor(g, name, value));
    }
    graph_set_origin(g, outer);
}

static Values import_nodes(Scope *scope, const OnnxGraph *graph) {
    each (node, graph->schedule) import_node(scope, *node);
    Values outputs = {0};
    each (name, graph->outputs) push(scope->importer, &outputs, scope_find(scope, *name));
    return outputs;
}

Values import_subgraph(Scope *outer, const OnnxGraph *graph, Values inputs) {
    Scope scope = scope_new(outer->importer, outer, graph);
    for (int k = 0; k < inputs.count; k++)
        map_put_named(outer->importer->job, &scope.values, graph->inputs.items[k].name, inputs.items[k]);
    return import_nodes(&scope, graph);
}

// Tools have many ways to write that a size has no name.
static bool is_named(const OnnxSize *size) {
    static const char *const BLANKS[] = {"", "None", "?", "-1"};
    for (int k = 0; k < COUNT_OF(BLANKS); k++)
        if (!strcmp(size->name, BLANKS[k])) return false;
    return true;
}

static const Expr *import_size(Graph *g, const OnnxInput *input, int axis, Map *names) {
    const OnnxSize *size = &input->sizes.items[axis];
    require(g, size->value <= MAX_SIZE, "the size %" PRId64 " is too large", size->value);
    if (size->value >= 0) return expr_int(g->arith, size->value);
    if (is_named(size)) return graph_dimension(g, size->name);
    const char *name = formatted(g, "%s[%d]", input->name, axis);
    while (map_get_named(names, name)) name = formatted(g, "%s'", name);
    map_put_named(g->job, names, name, name);
    return graph_dimension(g, name);
}

static void import_inputs(Graph *g, Scope *scope, const OnnxGraph *graph) {
    Map size_names = {0};
    each (input, graph->inputs)
        each (size, input->sizes) map_put_named(g->job, &size_names, size->name, size);
    each (input, graph->inputs) {
        if (map_get_named(&scope->initializers, input->name)) continue;
        graph_set_origin(g, keep(g, Origin, {formatted(g, "input '%s'", input->name)}));
        require(g, input->is_tensor, "only tensors are supported, not sequences, maps or optionals");
        require(g, input->has_shape,
                "its rank is not given: declare its shape, with a name for each free size");
        Shape shape = {0};
        for (int k = 0; k < input->sizes.count; k++)
            shape_append(g, &shape, import_size(g, input, k, &size_names));
        map_put_named(g->job, &scope->values, input->name,
                      graph_input(g, input->name, onnx_type(g, input->type), shape));
    }
    graph_set_origin(g, NULL);
}

void import_onnx(Graph *g, Bytes model, const char *directory, const char *const *outputs) {
    OnnxModel file = onnx_read(g->job, model);
    OnnxGraph *graph = onnx_inline(g->job, &file);
    if (outputs) graph->outputs.count = 0;
    for (; outputs && *outputs; outputs++) push(g, &graph->outputs, *outputs);
    require(g, graph->outputs.count, "the model has no outputs");
    onnx_schedule(g->job, graph);

    Importer importer = {g->job, g, file.opset, directory};
    require_supported(&importer, graph);
    Scope scope = scope_new(&importer, NULL, graph);
    import_inputs(g, &scope, graph);
    Values results = import_nodes(&scope, graph);
    for (int k = 0; k < results.count; k++) {
        const char *name = graph->outputs.items[k];
        require(g, !container_of(results.items[k]),
                "output '%s': only tensors are supported, not sequences or optionals", name);
        graph_output(g, name, results.items[k]);
    }
}
