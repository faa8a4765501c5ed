#include "loops/state.h"

#include <string.h>

#include "ir/transform.h"
#include "loops/nests.h"
#include "passes/rewrite.h"

// What stands for the * in `pattern`, or "" if it has none; NULL if the name does not match.
static const char *match_name(Graph *g, const char *pattern, const char *name) {
    const char *star = strchr(pattern, '*');
    if (!star || !strcmp(pattern, name)) return strcmp(pattern, name) ? NULL : "";
    size_t before = (size_t)(star - pattern), after = strlen(star + 1), length = strlen(name);
    bool matches = length >= before + after && !strncmp(name, pattern, before) &&
                   !strcmp(name + length - after, star + 1);
    return matches ? formatted(g, "%.*s", (int)(length - before - after), name + before) : NULL;
}

static void add_tie(Graph *g, int output, int input) {
    each (tie, g->ties)
        require(g, tie->output != output && tie->input != input, "the state '%s' is tied twice",
                g->outputs.items[output].name);
    push(g, &g->ties, (StateTie){output, input});
}

void tie_ports(Graph *g, const char *names) {
    const char *equals = strchr(names, '=');
    require(g, equals, "expected a state as OUTPUT=INPUT, such as 'present.*=past.*', but got '%s'", names);
    const char *outputs = formatted(g, "%.*s", (int)(equals - names), names);
    int before = g->ties.count;
    for (int output = 0; output < g->outputs.count; output++) {
        const char *part = match_name(g, outputs, g->outputs.items[output].name);
        for (int input = 0; part && input < g->inputs.count; input++) {
            const char *other = match_name(g, equals + 1, g->inputs.items[input].name);
            if (other && !strcmp(part, other)) add_tie(g, output, input);
        }
    }
    require(g, g->ties.count > before, "the state '%s' names no output and input of the model", names);
}

static bool inputs_decide(Graph *g, const Expr *size) {
    Exprs variables = {0};
    expr_collect_variables(g->arith, size, &variables);
    each (variable, variables)
        if (!dimension_of(g, *variable)) return false;
    return true;
}

// Whether the output has the input's shape but for `axis`, along which it starts with the input.
static bool starts_with(Graph *g, const Value *output, Value *input, int axis) {
    Arith *a = g->arith;
    for (int other = 0; other < input->shape.rank; other++) {
        const Expr *was = input->shape.at[other], *is = output->shape.at[other];
        if (!inputs_decide(g, is) || !proves(a, other == axis ? expr_le(a, was, is) : expr_eq(a, was, is)))
            return false;
    }
    FactScope scope = enter_ranges(g, g->axes, &input->shape);
    bool same =
        scalar_simplify(g, output->body) == scalar_simplify(g, load(g, input, axes_of(g, input->shape.rank)));
    facts_leave(a, scope);
    return same;
}

static void make_room(Graph *g, StateTie *tie) {
    const Port *output = &g->outputs.items[tie->output], *input = &g->inputs.items[tie->input];
    int rank = input->value->shape.rank;
    bool alike =
        output->value->op == OP_COMPUTE && output->value->shape.rank == rank && !output->value->body->reduces;
    while (alike && tie->axis < rank && !starts_with(g, output->value, input->value, tie->axis)) tie->axis++;
    require(g, alike && tie->axis < rank,
            "the output '%s' cannot be a state of the input '%s': it is not that input with more appended "
            "along one axis",
            output->name, input->name);
    Shape shape = input->value->shape;
    shape.at[tie->axis] = graph_variable(g, "capacity");
    tie->room = plain_tensor(g, input->value->type, shape);
    tie->length = output->value->shape.at[tie->axis];
}

static Value *start_of(Graph *g, Value *room, Shape shape) {
    return graph_compute(g, shape, load(g, room, axes_of(g, shape.rank)));
}

static const Scalar *read_in_room(Graph *g, const Scalar *x, void *context) {
    (void)context;
    each (tie, g->ties)
        if (x->source == g->inputs.items[tie->input].value) return load_at(g, tie->room, x->args);
    return x;
}

// The output as a view of the room, once the rest of it has been written there.
static Value *append(Graph *g, StateTie *tie, Value fields) {
    Arith *a = g->arith;
    const Expr *before = g->inputs.items[tie->input].value->shape.at[tie->axis];
    Shape added = fields.shape, position = axes_of(g, added.rank);
    added.at[tie->axis] = expr_sub(a, added.at[tie->axis], before);
    position.at[tie->axis] = expr_add(a, position.at[tie->axis], before);
    const Scalar *indices[MAX_RANK];
    for (int axis = 0; axis < position.rank; axis++) indices[axis] = scalar_index(g, position.at[axis]);
    tie->filled = graph_scatter(g, tie->room, added, scalar_of(g, TYPE_BOOL, 1), indices,
                                scalar_at(g, fields.body, &position), FN_NONE);
    return start_of(g, tie->filled, fields.shape);
}

static Value *dense_operand(Graph *g, Value *operand) {
    each (tie, g->ties)
        if (operand == g->inputs.items[tie->input].value) return start_of(g, tie->room, operand->shape);
    return operand;
}

static Value *use_rooms(Graph *g, Value *old, Value fields, void *context) {
    fields.body = scalar_rewrite(g, fields.body, read_in_room, NULL);
    each (scalar, fields.extra) *scalar = scalar_rewrite(g, *scalar, read_in_room, NULL);
    each (passed, fields.passed) *passed = dense_operand(g, *passed);
    fields.base = dense_operand(g, fields.base);
    each (tie, g->ties)
        if (old == g->outputs.items[tie->output].value) return append(g, tie, fields);
    return rebuild(g, old, fields, context);
}

void move_into_rooms(Graph *g) {
    if (!g->ties.count) return;
    each (tie, g->ties) make_room(g, tie);
    rewrite_graph(g, use_rooms, NULL, NULL);
    each (output, g->outputs) output->value = dense_operand(g, output->value);
    // A tied output needs no memory of its own, unlike another that happens to equal it.
    each (tie, g->ties)
        g->outputs.items[tie->output].value = keep(g, Value, *g->outputs.items[tie->output].value);
}
