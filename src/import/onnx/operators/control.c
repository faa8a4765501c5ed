// If and Loop. Only tensors leave a region, so a sequence or an optional leaves as the parts of its packed
// form.
#include <string.h>

#include "import/onnx/containers.h"
#include "ops/flow.h"

static Value *identity(Graph *g, Call *c) {
    (void)g;
    return tensor(c, "anything");
}

enum { ELEMENTS, SIZES, PRESENT };

// What is known of one result, whichever branch or iteration gives it.
typedef struct {
    Value *first;   // the first value that it was seen to have
    Values parts;   // of that
    uint32_t ranks; // of a container's items
} Form;

static void add_parts(Graph *g, Form *form, Value *x, Values *parts) {
    const Container *container = container_of(x), *first = container_of(form->first ? form->first : x);
    require(g, !container == !first && (!first || first->is_tensor == container->is_tensor),
            "a result must be always a tensor, always a sequence, or always an optional");
    Values own = {0};
    if (container) {
        Sequence packed = sequence_pack(g, container->sequence);
        push(g, &own, packed.elements);
        push(g, &own, packed.sizes);
        push(g, &own, op_fold(g, op_full(g, (Shape){0}, scalar_condition(g, container->present))));
        form->ranks |= packed.ranks;
    } else {
        push(g, &own, x);
    }
    if (!form->first) form->first = x, form->parts = own;
    each (part, own) push(g, parts, *part);
}

// Takes the parts of one result from the front of a list.
static Value *take_parts(Graph *g, const Form *form, Value *const **rest) {
    Value *const *parts = *rest;
    *rest += form->parts.count;
    const Container *first = container_of(form->first);
    if (!first) return parts[0];
    Sequence packed = {first->sequence.type, form->ranks, .elements = parts[ELEMENTS], parts[SIZES]};
    return stand_in(g, (Container){packed, truth_of(g, parts[PRESENT]), first->is_tensor});
}

// If.

typedef struct {
    Call *c;
    Form *forms;
} Choice;

static Values import_branch(Call *c, bool side) {
    return import_subgraph(c->scope, subgraph(c, side ? "then_branch" : "else_branch", 0, 0), (Values){0});
}

static Values build_branch(Graph *g, bool side, void *context) {
    const Choice *choice = context;
    Values outputs = import_branch(choice->c, side), parts = {0};
    for (int k = 0; k < outputs.count; k++) add_parts(g, &choice->forms[k], outputs.items[k], &parts);
    return parts;
}

static Value *branch(Graph *g, Call *c) {
    const Expr *condition = truth_of(g, tensor(c, "condition"));
    if (expr_is_constant(condition)) return set_outputs(c, import_branch(c, condition->constant));
    Choice choice = {c, allocate(g, Form, c->node->outputs.count)};
    Value *const *parts = op_if(g, condition, build_branch, &choice).items;
    Values outputs = {0};
    for (int k = 0; k < c->node->outputs.count; k++)
        push(g, &outputs, take_parts(g, &choice.forms[k], &parts));
    return set_outputs(c, outputs);
}

// Loop.

typedef struct {
    Form form;
    bool only_appended; // a sequence that the body never reads, so that it can grow in place
    bool outgrown;      // the latest build of the body met items of a rank that it was not built for
} Carried;

typedef struct {
    Call *c;
    const OnnxGraph *body;
    Vec(Carried) carried;
} Repetition;

static int count_name(const Names *names, const char *name) {
    int count = 0;
    each (other, *names) count += !strcmp(*other, name);
    return count;
}

// The last node that reads a value, if any. Being an output counts among the `reads` too.
static const OnnxNode *last_reader(const OnnxGraph *graph, const char *name, int *reads) {
    const OnnxNode *reader = NULL;
    *reads = count_name(&graph->outputs, name);
    each (node, graph->schedule) {
        int count = count_name(&(*node)->inputs, name);
        each (attribute, (*node)->attributes)
            if (attribute->graph) count += count_name(&attribute->graph->captured, name);
        if (count) reader = *node;
        *reads += count;
    }
    return reader;
}

// Whether all that the body does with a sequence is to append to it, and so make the output `last`.
static bool only_appends(const OnnxGraph *body, const char *name, const char *last) {
    for (int reads; *name;) {
        const OnnxNode *node = last_reader(body, name, &reads);
        if (reads != 1 || !node) return reads == 1 && !strcmp(name, last);
        int inputs = node->inputs.count - count_name(&node->inputs, "");
        if (inputs != 2 || strcmp(node->op, "SequenceInsert") != 0) return false;
        name = node->outputs.items[0];
    }
    return false;
}

// A container that has not changed is still the list that it may have been.
static Value *take_carried(Graph *g, const Form *form, Value *const **rest) {
    if (memcmp(*rest, form->parts.items, (size_t)form->parts.count * sizeof(Value *)) != 0)
        return take_parts(g, form, rest);
    *rest += form->parts.count;
    return form->first;
}

static Values body_inputs(Graph *g, const Repetition *r, const Iteration *iteration) {
    Values inputs = {0};
    // These two have one element, in whatever rank the body declares.
    const Scalar *given[] = {scalar_index(g, iteration->index), scalar_of(g, TYPE_BOOL, 1)};
    for (int k = 0; k < COUNT_OF(given); k++)
        push(g, &inputs, op_full(g, shape_filled(g, r->body->inputs.items[k].sizes.count, 1), given[k]));
    Value *const *parts = iteration->carried.items;
    each (carried, r->carried) {
        Container nothing = {{carried->form.first->type}, expr_int(g->arith, 1)};
        push(g, &inputs,
             carried->only_appended ? stand_in(g, nothing) : take_carried(g, &carried->form, &parts));
    }
    return inputs;
}

static void loop_body(Graph *g, Iteration *iteration, void *context) {
    Repetition *r = context;
    Values outputs = import_subgraph(r->c->scope, r->body, body_inputs(g, r, iteration));
    Value *const *y = outputs.items + 1;
    each (carried, r->carried) {
        uint32_t ranks = carried->form.ranks;
        add_parts(g, &carried->form, *y++, carried->only_appended ? &iteration->pieces : &iteration->next);
        iteration->pieces.count -= carried->only_appended; // it is always present
        carried->outgrown = !carried->only_appended && ranks != carried->form.ranks;
    }
    for (; y < outputs.items + outputs.count; y++)
        push(g, &iteration->pieces, op_unsqueeze(g, require_tensor(g, "a stacked output", *y), one_axis(0)));
    iteration->go_on = truth_of(g, require_tensor(g, "the condition", outputs.items[0]));
}

static Values loop_outputs(Graph *g, const Repetition *r, Values results, int carried_parts) {
    Value *const *parts = results.items, *const *pieces = parts + carried_parts;
    Values outputs = {0};
    each (carried, r->carried) {
        require(g, !carried->outgrown,
                "the tensors of a sequence that is carried and read must keep one rank");
        if (!carried->only_appended) {
            push(g, &outputs, take_carried(g, &carried->form, &parts));
            continue;
        }
        Container joined = *container_of(carried->form.first);
        Sequence added = {joined.sequence.type, carried->form.ranks, .elements = pieces[ELEMENTS],
                          pieces[SIZES]};
        joined.sequence = sequence_join(g, joined.sequence, added);
        push(g, &outputs, stand_in(g, joined));
        pieces += PRESENT;
    }
    while (pieces < results.items + results.count) push(g, &outputs, *pieces++);
    return outputs;
}

static Value *loop(Graph *g, Call *c) {
    Value *condition = optional(c, "condition");
    int given = !!optional(c, "count") + !!condition, count = c->inputs.count - given;
    require(g, c->node->outputs.count >= count, "it carries %d values, so it needs as many outputs", count);
    Repetition r = {c, subgraph(c, "body", 2 + count, 1)};
    Loop loop = {.has_pieces = c->node->outputs.count > count, loop_body, &r};
    if (optional(c, "count")) loop.count = one_size(c, "count");
    if (condition) loop.condition = truth_of(g, condition);
    for (int k = 0; k < count; k++) {
        Value *x = c->inputs.items[given + k];
        const char *input = r.body->inputs.items[2 + k].name, *output = r.body->outputs.items[1 + k];
        const Container *container = container_of(x);
        Carried carried = {.only_appended = container && !container->is_tensor &&
                                            strcmp(input, output) != 0 &&
                                            only_appends(r.body, input, output)};
        add_parts(g, &carried.form, x, carried.only_appended ? &(Values){0} : &loop.initial);
        loop.has_pieces |= carried.only_appended;
        push(g, &r.carried, carried);
    }
    return set_outputs(c, loop_outputs(g, &r, op_loop(g, loop), loop.initial.count));
}

// clang-format off
const Operator CONTROL_OPERATORS[] = {
    {"Identity", 1, "anything",                           identity},
    {"If",       1, "condition; then_branch else_branch", branch},
    {"Loop",     1, "count? condition? anything*; body",  loop},
    {0},
};
// clang-format on
