// Matches a node's inputs and attributes with the signature of its op.
#include <string.h>

#include "import/onnx/importer.h"
#include "ir/text_form.h"

typedef struct {
    const char *name, *fallback;
    bool is_attribute, is_optional, takes_rest;
} Parameter;
typedef Vec(Parameter) Parameters;

static Parameters parse_signature(Graph *g, const char *signature) {
    Parameters parameters = {0};
    const char *attributes = signature + strcspn(signature, ";");
    for (const char *word = signature; *(word += strspn(word, "; "));) {
        int length = (int)strcspn(word, "; "), name_length = (int)strcspn(word, "?.=; ");
        char mark = word[name_length];
        Parameter parameter = {formatted(g, "%.*s", name_length, word), NULL, word > attributes, mark == '?',
                               mark == '.'};
        if (mark == '=')
            parameter.fallback = formatted(g, "%.*s", length - name_length - 1, word + name_length + 1);
        push(g, &parameters, parameter);
        word += length;
    }
    return parameters;
}

// A default is a word, an integer, or a number with a point, which is an f32 like any float attribute.
static Argument default_argument(Graph *g, const Parameter *parameter) {
    Argument argument = {parameter->name, true};
    if (!strchr("-0123456789", *parameter->fallback)) {
        argument.text = parameter->fallback;
    } else if (!strchr(parameter->fallback, '.')) {
        argument.value = op_size(g, expr_parse(g->arith, parameter->fallback));
    } else {
        argument.value =
            op_full(g, (Shape){0}, scalar_cast(g, TYPE_F32, scalar_formula(g, parameter->fallback, 0, NULL)));
    }
    return argument;
}

static void bind_input(Call *c, const Parameter *parameter, int position) {
    const char *name = position < c->node->inputs.count ? c->node->inputs.items[position] : "";
    require(c, *name || parameter->is_optional, "input %d, '%s', is missing", position, parameter->name);
    if (!*name) return;
    Value *value = scope_find(c->scope, name);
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
        push(c, &c->arguments, default_argument(c->g, parameter));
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
    require(g, node->inputs.count <= position, "it has %d inputs, and takes at most %d", node->inputs.count,
            position);
    each (attribute, node->attributes) {
        const Argument *argument = find_argument(&c, attribute->name);
        require(g, argument && argument->is_attribute, "the attribute '%s' is not supported",
                attribute->name);
    }
    return c;
}
