// Imports an exported program: its weights and inputs, then its nodes, then its outputs and what it mutates.
#include "import/torch/torch.h"

#include <string.h>

#include "import/torch/importer.h"

// Something that outlives a call, and that the program might write to.
typedef struct {
    const char *name;
    Tensor *tensor;
    bool is_stored; // in the file
} State;

typedef struct {
    Job *job;
    Archive archive;
    Scope scope;
    Json signature;
    Vec(State) states;
    Map mutated; // the names of the stored tensors that are known to be written
} Program;

// The name in the module of a parameter, a buffer or a constant.
static const char *stored_name(Job *job, Variant spec) {
    require(job, !has_tag(spec, "custom_obj") && !has_tag(spec, "token"),
            "custom objects and ops with side effects are not supported");
    return string_of(job, member(job, spec.content, formatted(job, "%s_name", spec.tag)));
}

// A compiled model is immutable, so what it would change in itself becomes an input and an output.
static void import_state(Program *p, Variant spec) {
    Graph *g = p->scope.g;
    const char *name = stored_name(p->job, spec);
    graph_set_origin(g, keep(g, Origin, {formatted(g, "weight '%s'", name)}));
    Tensor *tensor = declared_tensor(&p->scope, member(p->job, spec.content, "arg"));
    tensor->value = graph_name_tensor(g, name, import_stored(g, &p->archive, name));
    if (map_get_named(&p->mutated, name))
        tensor->value = graph_input(g, name, tensor->value->type, tensor->value->shape);
    push(p, &p->states, (State){name, tensor, true});
    graph_set_origin(g, NULL);
}

static void import_inputs(Program *p) {
    JsonList specs = items(p->job, member(p->job, p->signature, "input_specs")), arguments = {0},
             stored = {0};
    each (json, specs) {
        Variant spec = variant_of(p->job, *json);
        if (has_tag(spec, "user_input"))
            push(p, &arguments, member(p->job, spec.content, "arg"));
        else if (has_tag(spec, "constant_input"))
            push(p, &arguments, member(p->job, spec.content, "value"));
        else
            push(p, &stored, *json);
    }
    import_user_inputs(&p->scope, p->archive.program, arguments);
    each (input, p->scope.g->inputs)
        push(p, &p->states, (State){input->name, tensor_named(&p->scope, input->name)});
    each (json, stored) import_state(p, variant_of(p->job, *json));
}

// A functional graph returns the new value of what it mutates.
static void apply_mutation(Program *p, Variant spec, Value *value) {
    const char *ending = strstr(spec.tag, "_mutation");
    require(p, ending, "an output of the kind '%s' is not supported: export the model for inference",
            spec.tag);
    const char *key = formatted(p, "%.*s_name", (int)(ending - spec.tag), spec.tag);
    const char *name = string_of(p->job, member(p->job, spec.content, key));
    each (state, p->states)
        if (!strcmp(state->name, name) && state->is_stored != has_tag(spec, "user_input_mutation"))
            return tensor_write(p->scope.g, state->tensor, value);
    fail(p, "the model mutates '%s', which it does not have", name);
}

static Value *output_value(Graph *g, Tensor *tensor) {
    require(g, !is_complex(g->job, tensor->meta),
            "outputs cannot hold complex numbers: use torch.view_as_real");
    return tensor_read(g, tensor);
}

// Returns the user's outputs, without those that are None or text.
static Values import_outputs(Program *p) {
    JsonList specs = items(p->job, member(p->job, p->signature, "output_specs"));
    Values outputs = {0}, values = {0};
    each (json, specs) {
        Json argument = member(p->job, variant_of(p->job, *json).content, "arg");
        bool is_text = has_tag(variant_of(p->job, argument), "as_string");
        Tensors found = is_text ? (Tensors){0} : tensors_in(&p->scope, argument);
        push(p, &values, found.count && found.items[0] ? output_value(p->scope.g, found.items[0]) : NULL);
    }
    for (int k = 0; k < specs.count; k++) {
        Variant spec = variant_of(p->job, specs.items[k]);
        if (!values.items[k]) continue;
        if (has_tag(spec, "user_output"))
            push(p, &outputs, values.items[k]);
        else
            apply_mutation(p, spec, values.items[k]);
    }
    return outputs;
}

// Returns whether the program writes to a stored tensor that was taken for a constant.
static bool find_mutated(Program *p) {
    bool found = false;
    each (state, p->states) {
        if (!state->is_stored || !state->tensor->writes || map_get_named(&p->mutated, state->name)) continue;
        map_put_named(p->job, &p->mutated, state->name, state);
        found = true;
    }
    return found;
}

static Values import_program(Program *p) {
    Graph *g = p->scope.g;
    import_inputs(p);
    import_nodes(&p->scope);
    Values outputs = import_outputs(p);
    if (!find_mutated(p)) return outputs;
    graph_forget_effects(g);
    g->inputs_by_name = (Map){0};
    g->inputs.count = p->states.count = 0;
    return import_program(p);
}

void import_torch(Graph *g, Bytes file, const char *const *outputs) {
    Job *job = g->job;
    Program p = {job, archive_read(job, file)};
    Json module = member(job, p.archive.program, "graph_module");
    p.scope = (Scope){job, g, index_operators(job), .graph = member(job, module, "graph")};
    p.signature = member(job, module, "signature");
    require_supported(&p.scope);

    Values results = import_program(&p);
    for (const char *const *name = outputs; name && *name; name++)
        graph_output(g, *name, output_value(g, tensor_named(&p.scope, *name)));
    for (int k = 0; !outputs && k < results.count; k++)
        graph_output(g, results.count == 1 ? "output" : formatted(g, "output_%d", k), results.items[k]);
    each (state, p.states) {
        Value *last = tensor_read(g, state->tensor);
        if (state->tensor->writes) graph_output(g, formatted(g, "%s.updated", state->name), last);
    }
    require(g, g->outputs.count, "the model has no outputs");
}
