// Assertions, and ops that run graphs. The arguments of those have no names.
#include "import/torch/importer.h"
#include "ops/flow.h"

static Value *assertion(Graph *g, Call *c) {
    ensure_each(g, (Shape){0}, scalar_cast(g, TYPE_BOOL, only_element(g, tensor(c, "self"))),
                "an assertion in the model does not hold");
    return NULL;
}

static Value *constrain_range(Graph *g, Call *c) {
    const Expr *size = one_size(c, "size");
    if (optional(c, "min"))
        ensure(g, expr_le(g->arith, one_size(c, "min"), size), "%E must be at least %E", size,
               one_size(c, "min"));
    if (optional(c, "max"))
        ensure(g, expr_le(g->arith, size, one_size(c, "max")), "%E must be at most %E", size,
               one_size(c, "max"));
    return NULL;
}

// Types are settled when the model is compiled, and strides are Pliant's own.
static Value *assert_metadata(Graph *g, Call *c) {
    if (find_argument(c, "size")) ensure_shape(g, "the tensor", tensor(c, "a"), size_shape(c, "size"));
    return NULL;
}

static Json argument_at(Call *c, int position) {
    require(c, position < c->node->inputs.count, "argument %d is missing", position);
    return member(c->job, c->node->inputs.items[position], "arg");
}

static Json graph_at(Call *c, int position) { return member(c->job, argument_at(c, position), "as_graph"); }

// The tensors in the arguments from one position up to another, with lists spread out.
static Tensors tensors_between(Call *c, int from, int to) {
    Tensors all = {0};
    for (int k = from; k < to; k++) {
        Tensors some = tensors_in(c->scope, argument_at(c, k));
        each (tensor, some) {
            require(c, *tensor, "argument %d must not hold None", k);
            push(c, &all, *tensor);
        }
    }
    return all;
}

// Runs the graph at a position on the arguments after it, as if its nodes stood here.
static Value *run_inline(Call *c, int position) {
    Tensors arguments = tensors_between(c, position + 1, c->node->inputs.count);
    Tensors results = import_torch_subgraph(c->scope, graph_at(c, position), arguments);
    for (int k = 0; k < results.count && k < c->node->results.count; k++)
        become_alias(c->node->results.items[k], results.items[k]);
    return NULL;
}

static Value *without_gradients(Graph *g, Call *c) {
    (void)g;
    return run_inline(c, 1);
}

static Value *autocast(Graph *g, Call *c) {
    require(g, !integer_of(g->job, variant_of(g->job, argument_at(c, 2)).content),
            "autocast is not supported: export the model without it, and choose a precision when compiling");
    return run_inline(c, 4);
}

// The results of the graph at a position. It gets tensors of its own, since it may not run, or run again.
static Values run_apart(Call *c, int position, Values carried, Tensors shared) {
    Graph *g = c->g;
    Values given = {0}, values = {0};
    each (value, carried) push(g, &given, *value);
    each (tensor, shared) push(g, &given, tensor_read(g, *tensor));
    Json graph = member(g->job, graph_at(c, position), "graph");
    JsonList inputs = items(g->job, member(g->job, graph, "inputs"));
    Tensors arguments = {0};
    for (int k = 0; k < given.count; k++) {
        Json meta = k < inputs.count ? traced_meta(g->job, graph, inputs.items[k]) : NULL;
        push(g, &arguments, keep(g, Tensor, {given.items[k], meta}));
    }
    Tensors results = import_torch_subgraph(c->scope, graph_at(c, position), arguments);
    each (argument, arguments)
        require(g, !(*argument)->writes, "its graphs must not write to their arguments");
    each (result, results) push(g, &values, tensor_read(g, *result));
    return values;
}

static Value *only_value(Call *c, Values values) {
    require(c, values.count == 1, "its condition must be one value, not %d", values.count);
    return values.items[0];
}

static Values values_at(Call *c, int position) {
    Tensors tensors = tensors_between(c, position, position + 1);
    Values values = {0};
    each (tensor, tensors) push(c, &values, tensor_read(c->g, *tensor));
    return values;
}

// cond(condition, if_true, if_false, arguments)

static Values build_branch(Graph *g, bool side, void *call) {
    (void)g;
    return run_apart(call, side ? 1 : 2, (Values){0}, tensors_between(call, 3, 4));
}

static Value *cond(Graph *g, Call *c) {
    return set_results(c, op_if(g, truth_of(g, only_value(c, values_at(c, 0))), build_branch, c));
}

// while_loop(condition, body, carried, arguments)

static const Expr *goes_on(Graph *g, Call *c, Values carried) {
    return truth_of(g, only_value(c, run_apart(c, 0, carried, tensors_between(c, 3, 4))));
}

static void build_iteration(Graph *g, Iteration *iteration, void *call) {
    iteration->next = run_apart(call, 1, iteration->carried, tensors_between(call, 3, 4));
    iteration->go_on = goes_on(g, call, iteration->next);
}

static Value *while_loop(Graph *g, Call *c) {
    Values initial = values_at(c, 2);
    return set_results(c,
                       op_loop(g, (Loop){NULL, goes_on(g, c, initial), initial, false, build_iteration, c}));
}

// clang-format off
const Operator ATEN_CONTROL[] = {
    {"_assert_scalar _assert_async",            "self assert_msg?",   assertion},
    {"_assert_tensor_metadata",                 "a size? stride?",    assert_metadata},
    {"sym_constrain_range",                     "size min? max?",     constrain_range},
    {"sym_constrain_range_for_size",            "size min=0 max?",    constrain_range},
    {"higher_order.cond",                       NULL,                 cond},
    {"higher_order.while_loop",                 NULL,                 while_loop},
    {"higher_order.wrap_with_autocast",         NULL,                 autocast},
    {"higher_order.wrap_with_set_grad_enabled", NULL,                 without_gradients},
    {0},
};
// clang-format on
