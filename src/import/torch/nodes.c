// Imports each node of a graph through its row in the tables.
#include <string.h>

#include "import/torch/importer.h"
#include "import/torch/torch.h"

static const Operator *const TABLES[] = {ATEN_ELEMENTWISE, ATEN_VIEWS,     ATEN_SHAPES,  ATEN_FACTORIES,
                                         ATEN_REDUCTIONS,  ATEN_LAYERS,    ATEN_WINDOWS, ATEN_INDEXING,
                                         ATEN_CONTROL,     ATEN_RECURRENT, ATEN_FOURIER, TORCH_COLLECTIVES};

static void index_table(Job *job, Map *operators, const Operator *table) {
    for (const Operator *op = table; op->names; op++)
        for (const char *name = op->names; *(name += strspn(name, " ")); name += strcspn(name, " "))
            map_put_named(job, operators, formatted(job, "%.*s", (int)strcspn(name, " "), name), op);
}

Map *index_operators(Job *job) {
    Map *operators = allocate(job, Map, 1);
    for (int k = 0; k < COUNT_OF(TABLES); k++) index_table(job, operators, TABLES[k]);
    return operators;
}

static const char *without_prefix(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) ? text : text + strlen(prefix);
}

static const char *short_name(const char *target) { return without_prefix(target, "torch.ops."); }

typedef struct {
    const Operator *op;
    bool in_place, copies;
} Form;

// The row of an op whose name, up to `end`, is followed by `suffix`.
static const Operator *find_row(Job *job, Map *operators, const char *name, const char *end,
                                const char *suffix) {
    int length = (int)(end - name) - (int)strlen(suffix);
    if (length <= 0 || strncmp(name + length, suffix, strlen(suffix)) != 0) return NULL;
    const Operator *op = map_get_named(operators, formatted(job, "%.*s%s", length, name, end));
    return op ? op : map_get_named(operators, formatted(job, "%.*s", length, name));
}

static Form find_form(Job *job, Map *operators, const char *target) {
    const char *name = without_prefix(short_name(target), "aten.");
    const Operator *op = map_get_named(operators, name);
    const char *overload = strrchr(name, '.');
    if (op || !overload) return (Form){op};
    if ((op = find_row(job, operators, name, overload, ""))) return (Form){op};
    // A view in place, such as t_, changes no element, and later nodes read its result.
    if ((op = find_row(job, operators, name, overload, "_")))
        return (Form){op, .in_place = !(op->traits & VIEW)};
    if ((op = find_row(job, operators, name, overload, "_copy")) && op->traits & VIEW)
        return (Form){op, .copies = true};
    if (without_prefix(name, "__i") == name) return (Form){0};
    return (Form){find_form(job, operators, formatted(job, "__%s", name + 3)).op, .in_place = true};
}

bool torch_supports(Job *job, const char *target) { return find_form(job, index_operators(job), target).op; }

static void list_unsupported(Scope *scope, Json graph, NameList *list) {
    Job *job = scope->job;
    JsonList nodes = items(job, member(job, graph, "nodes"));
    require_node_count(job, nodes.count);
    each (node, nodes) {
        const char *target = string_of(job, member(job, *node, "target"));
        if (!find_form(job, scope->operators, target).op) list_once(list, short_name(target));
        JsonList inputs = items(job, member(job, *node, "inputs"));
        each (input, inputs) {
            Json subgraph = json_object_get(member(job, *input, "arg"), "as_graph");
            if (subgraph) list_unsupported(scope, member(job, subgraph, "graph"), list);
        }
    }
}

void require_supported(Scope *scope) {
    NameList list = {text_new(scope->job)};
    list_unsupported(scope, scope->graph, &list);
    require(scope, !list.text.length,
            "the model needs ops that are not supported: %s. If PyTorch can decompose them, then in Python "
            "pliant.compile(torch.export.load(path)) does so",
            list.text.bytes);
}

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
        if (c->outputs[k] && meta && !traced_integers(g->job, meta, "sizes").count)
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

static const Operator *complex_row(const Call *c, const char *target) {
    if (c->op->traits & WITH_PARTS || !involves_complex(c)) return NULL;
    Map rows = {0};
    index_table(c->job, &rows, ON_COMPLEX);
    const Operator *row = find_form(c->job, &rows, target).op;
    require(c, row,
            "it does not support complex numbers: apply it to the parts that torch.view_as_real gives");
    return row;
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
