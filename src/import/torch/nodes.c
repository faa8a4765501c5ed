// Imports each node of a graph through its row in the tables.
#include <string.h>

#include "import/torch/importer.h"

static Type declared_type(const Call *c, int position) {
    Json meta = c->node->results.items[position]->meta;
    return meta ? element_type(c->g, meta) : c->node->number_type;
}

Type result_type(const Call *c) {
    require(c, c->node->results.count, "it must have a result");
    return declared_type(c, 0);
}

void set_result(Call *c, int position, Value *value) {
    if (position < c->node->results.count) c->outputs[position] = value;
}

Value *set_results(Call *c, Values values) {
    require(c, values.count == c->node->results.count, "it has %d results, but the file lists %d",
            values.count, c->node->results.count);
    for (int k = 0; k < values.count; k++) set_result(c, k, values.items[k]);
    return values.count ? values.items[0] : NULL;
}

static Value *lower(Graph *g, Call *c) {
    if (c->op->lower) return c->op->lower(g, c);
    if (c->op->formula) return apply_formula(g, c, c->op->formula);
    promote_arguments(g, c);
    if (FUNCTION_INFO[c->op->function].operands == 1) return op_unary(g, c->op->function, tensor(c, "self"));
    return op_binary(g, c->op->function, tensor(c, "self"), tensor(c, "other"));
}

Call copy_of_call(const Call *c) {
    Call copy = *c;
    copy.arguments.items = job_copy(c->job, c->arguments.items, (size_t)c->arguments.count, sizeof(Argument));
    return copy;
}

void lower_call(Call *c) {
    Graph *g = c->g;
    c->outputs = allocate(g, Value *, c->node->results.count);
    if (c->node->complex_row) return set_result(c, 0, c->node->complex_row->lower(g, c));
    if (c->op->traits & CAST_FIRST)
        c->arguments.items[0].value = op_cast(g, result_type(c), tensor(c, "self"));
    each (argument, c->arguments)
        if (c->op->traits & AS_VECTORS && operand(c, argument->name) && !argument->value->shape.rank)
            argument->value = op_unsqueeze(g, argument->value, one_axis(0));
    set_result(c, 0, lower(g, c));
    for (int k = 0; k < c->node->results.count && c->op->traits & AS_VECTORS; k++) {
        Json meta = c->node->results.items[k]->meta;
        if (c->outputs[k] && meta && !traced_layout(g->job, meta).sizes.count)
            c->outputs[k] = op_reshape(g, c->outputs[k], (Shape){0});
    }
}

// What the file says of a result decides its type, and catches a meaning that differs from PyTorch's.
static Value *as_declared(Call *c, int position) {
    Value *value = c->outputs[position];
    Json meta = c->node->results.items[position]->meta;
    if (!value || (!meta && value->shape.rank)) return NULL; // the file has None for it
    if (meta) {
        JsonList sizes = items(c->job, member(c->job, meta, "sizes"));
        bool agrees = sizes.count + is_complex(c->job, meta) == value->shape.rank;
        for (int k = 0; agrees && k < sizes.count; k++) {
            Json size = json_object_get(sizes.items[k], "as_int");
            const Expr *own = value->shape.at[k];
            agrees = !size || !expr_is_constant(own) || expr_is(own, integer_of(c->job, size));
        }
        require(c, agrees,
                "these arguments are not supported: they give the shape %s, and PyTorch has another",
                shape_string(c->g, &value->shape));
    }
    return op_cast(c->g, declared_type(c, position), value);
}

// The tensor that a node writes its result to, if any.
static Tensor *written_tensor(Call *c, Form form) {
    each (input, c->node->inputs) {
        const char *name = string_of(c->job, member(c->job, *input, "name"));
        if (!form.in_place && strcmp(name, "out") != 0) continue;
        Tensors written = tensors_in(c->scope, member(c->job, *input, "arg"));
        require(c, written.count == 1 && written.items[0] && c->node->results.count == 1,
                "it can write to one tensor only");
        return written.items[0];
    }
    return NULL;
}

static Node *read_node(Scope *scope, Json json) {
    Job *job = scope->job;
    Node *node = keep(job, Node, {items(job, member(job, json, "inputs"))});
    JsonList outputs = items(job, member(job, json, "outputs"));
    each (output, outputs) {
        Variant given = variant_of(job, *output);
        node->number_type = number_type(given.tag);
        JsonList listed = json_is_array(given.content) ? items(job, given.content) : (JsonList){output, 1};
        each (item, listed) push(job, &node->results, declared_tensor(scope, *item));
    }
    return node;
}

static void import_node(Scope *scope, Json json) {
    Graph *g = scope->g;
    const char *target = string_of(g->job, member(g->job, json, "target"));
    Json name = json_object_get(json, "name");
    require_node_count(g->job, ++g->nodes);
    const Origin *outer = g->origin;
    graph_set_origin(
        g, keep(g, Origin, {json_is_string(name) ? json_string_value(name) : "", short_name(target)}));

    Form form = find_form(g->job, scope->operators, target);
    Node *node = read_node(scope, json);
    Call *c = keep(g, Call, {g->job, g, scope, node, form.op});
    if (form.op->signature) bind_arguments(c, node);
    node->complex_row = complex_row(c, target);
    lower_call(c);
    Tensor *written = written_tensor(c, form);
    for (int k = 0; k < node->results.count; k++) {
        Tensor *result = node->results.items[k];
        if (result->value) continue;
        result->value = as_declared(c, k);
        if (result->value && node->results.count == 1)
            result->value = graph_name_tensor(g, g->origin->name, result->value);
        if (result->value && written) {
            tensor_write(g, written, result->value);
            become_alias(result, written);
        } else if (result->value && form.op->traits & VIEW && !form.copies) {
            link_view(c, k);
        }
    }
    graph_set_origin(g, outer);
}

void import_nodes(Scope *scope) {
    JsonList nodes = items(scope->job, member(scope->job, scope->graph, "nodes"));
    each (node, nodes) import_node(scope, *node);
}

Tensors import_torch_subgraph(const Scope *outer, Json subgraph, Tensors arguments) {
    Job *job = outer->job;
    Scope *scope =
        keep(job, Scope, {job, outer->g, outer->operators, outer->sizes, member(job, subgraph, "graph")});
    JsonList inputs = items(job, member(job, scope->graph, "inputs"));
    require(job, inputs.count == arguments.count, "its graph takes %d arguments, but gets %d", inputs.count,
            arguments.count);
    for (int k = 0; k < inputs.count; k++)
        define_tensor(scope, referred_name(job, inputs.items[k]), arguments.items[k]);
    import_nodes(scope);
    JsonList outputs = items(job, member(job, scope->graph, "outputs"));
    Tensors results = {0};
    each (output, outputs) {
        Tensors one = tensors_in(scope, *output);
        require(job, one.count == 1 && one.items[0], "its graph must return tensors and numbers");
        push(job, &results, one.items[0]);
    }
    return results;
}
