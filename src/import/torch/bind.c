// Matches a node's arguments with the signature of its op.
#include <string.h>

#include "import/torch/importer.h"

// Whatever these decide of a result, the file records with it.
static const char *const SETTLED[] = {"dtype",        "layout",        "device",        "pin_memory",
                                      "non_blocking", "memory_format", "requires_grad", "out"};

const char *referred_name(Job *job, Json argument) {
    if (json_is_string(argument)) return json_string_value(argument);
    if (!json_is_object(argument)) return NULL;
    Variant inner = variant_of(job, argument);
    return has_tag(inner, "as_string") || has_tag(inner, "as_float") ? NULL
                                                                     : referred_name(job, inner.content);
}

void define_tensor(Scope *scope, const char *name, Tensor *tensor) {
    if (name) map_put_named(scope->job, &scope->tensors, name, tensor);
}

Tensor *tensor_named(Scope *scope, const char *name) {
    Tensor *tensor = map_get_named(&scope->tensors, name);
    require(scope, tensor && tensor->value, "the model has no tensor named '%s'", name);
    return tensor;
}

Json traced_meta(Job *job, Json graph, Json argument) {
    const char *name = referred_name(job, argument);
    return name ? json_object_get(member(job, graph, "tensor_values"), name) : NULL;
}

Tensor *declared_tensor(Scope *scope, Json argument) {
    Tensor *tensor = keep(scope, Tensor, {.meta = traced_meta(scope->job, scope->graph, argument)});
    define_tensor(scope, referred_name(scope->job, argument), tensor);
    return tensor;
}

// A tensor or a number, alone or as an item of a list whose tag is given; NULL for None.
static Tensor *one_tensor(Scope *scope, const char *tag, Json item) {
    Graph *g = scope->g;
    if (json_is_object(item)) {
        Variant inner = variant_of(g->job, item);
        return one_tensor(scope, inner.tag, inner.content);
    }
    if (!strcmp(tag, "as_none")) return NULL;
    if (strstr(tag, "name")) return tensor_named(scope, string_of(g->job, item));
    Type type = number_type(tag);
    Number number =
        type == TYPE_F64 ? (Number){.real = real_of(g->job, item)} : (Number){integer_of(g->job, item)};
    return keep(g, Tensor, {op_full(g, (Shape){0}, scalar_constant(g, type, number))});
}

Tensors tensors_in(Scope *scope, Json argument) {
    Job *job = scope->job;
    Variant given = variant_of(job, argument);
    require(job, !has_tag(given, "as_complex"),
            "Python's complex numbers are not supported: use torch.complex");
    Tensors tensors = {0};
    if (json_is_array(given.content)) {
        JsonList list = items(job, given.content);
        each (item, list) push(job, &tensors, one_tensor(scope, given.tag, *item));
    } else if (!has_tag(given, "as_none")) {
        push(job, &tensors, one_tensor(scope, given.tag, given.content));
    }
    return tensors;
}

static Argument list_argument(Call *c, const Parameter *parameter, const char *tag, Tensors tensors) {
    Values *values = allocate(c, Values, 1);
    Exprs *sizes = strstr(tag, "int") || !tensors.count ? allocate(c, Exprs, 1) : NULL;
    each (tensor, tensors) {
        require(c, *tensor || !sizes, "'%s' must hold integers", parameter->name);
        push(c, values, *tensor ? tensor_read(c->g, *tensor) : NULL);
        if (sizes) push(c, sizes, graph_size(c->g, only_element(c->g, (*tensor)->value), NULL, NULL));
    }
    return (Argument){parameter->name, true, .sizes = sizes, .tensors = values};
}

// Returns whether the argument is anything but None.
static bool bind_argument(Call *c, Node *node, const Parameter *parameter, Json argument) {
    Variant given = variant_of(c->job, argument);
    if (has_tag(given, "as_string")) {
        push(c, &c->arguments, (Argument){parameter->name, true, .text = string_of(c->job, given.content)});
        return true;
    }
    Tensors tensors = tensors_in(c->scope, argument);
    if (json_is_array(given.content)) {
        if (!node->listed.count) node->listed = tensors;
        push(c, &c->arguments, list_argument(c, parameter, given.tag, tensors));
        return true;
    }
    Tensor *tensor = tensors.count ? tensors.items[0] : NULL;
    if (!tensor) return false;
    if (tensor->meta) map_put_named(c->job, &node->operands, parameter->name, tensor);
    if (c->op->traits & OF_STORAGE && !c->arguments.count) tensor = storage_of(tensor);
    push(c, &c->arguments, (Argument){parameter->name, parameter->is_attribute, tensor_read(c->g, tensor)});
    return true;
}

static const char *name_of(Call *c, Json input) { return string_of(c->job, member(c->job, input, "name")); }

static bool is_settled(const char *name) {
    for (int k = 0; k < COUNT_OF(SETTLED); k++)
        if (!strcmp(name, SETTLED[k])) return true;
    return false;
}

// The parameter that the input at a position is for; NULL if there is none.
static const Parameter *parameter_for(Call *c, Parameters parameters, int position) {
    const char *name = name_of(c, c->node->inputs.items[position]);
    each (parameter, parameters)
        if (!strcmp(parameter->name, name)) return parameter;
    if (is_settled(name)) return NULL;
    const Parameter *there = position < parameters.count ? &parameters.items[position] : NULL;
    require(c, there && !there->is_optional && !there->fallback, "the argument '%s' is not supported", name);
    return there;
}

void bind_arguments(Call *c, Node *node) {
    Parameters parameters = parse_signature(c->g, c->op->signature);
    Json *given = allocate(c, Json, parameters.count);
    for (int k = 0; k < node->inputs.count; k++) {
        const Parameter *parameter = parameter_for(c, parameters, k);
        if (!parameter) continue;
        require(c, !given[parameter - parameters.items], "'%s' is given twice", parameter->name);
        given[parameter - parameters.items] = member(c->job, node->inputs.items[k], "arg");
    }
    each (parameter, parameters) {
        Json argument = given[parameter - parameters.items];
        if (argument && bind_argument(c, node, parameter, argument)) continue;
        require(c, parameter->is_optional || parameter->fallback, "the argument '%s' is missing",
                parameter->name);
        if (parameter->fallback) push(c, &c->arguments, default_argument(c->g, parameter, TYPE_F64));
    }
}

Tensor *operand(const Call *c, const char *name) { return map_get_named(&c->node->operands, name); }

Tensor *traced_self(const Call *c) {
    require(c, operand(c, "self"), "'self' must be a tensor");
    return operand(c, "self");
}

Values optional_tensors(Call *c, const char *name) {
    const Argument *argument = find_argument(c, name);
    require(c, argument && argument->tensors, "'%s' must be a list", name);
    return *argument->tensors;
}

Values tensor_list(Call *c, const char *name) {
    Values tensors = optional_tensors(c, name);
    each (tensor, tensors) require(c, *tensor, "'%s' must not hold None", name);
    return tensors;
}

Shape for_each_axis(Call *c, const char *name, int rank) {
    Shape sizes = size_shape(c, name);
    require(c, sizes.rank == 1 || sizes.rank == rank, "'%s' must have 1 or %d sizes, not %d", name, rank,
            sizes.rank);
    while (sizes.rank < rank) shape_append(c->g, &sizes, sizes.at[0]);
    return sizes;
}

void refuse_dropout(Call *c, const char *probability) {
    require(c, constant_real(c, probability) == 0,
            "dropout in training is not supported: call eval() before exporting the model");
}

int self_axis(Call *c, const char *name) { return constant_axis(c, name, tensor(c, "self")->shape.rank); }
