// Scan: a loop over the slices of some tensors.
#include "import/onnx/containers.h"
#include "ops/flow.h"

typedef struct {
    Call *c;
    Values sequences; // each in the order in which it is scanned, along its first axis
} Scan;

// An attribute that has a number for each of `count` tensors, 0 by default.
static Integers setting_of_each(Call *c, const char *name, int count) {
    if (!find_argument(c, name)) return (Integers){allocate(c, int64_t, count), count};
    Integers settings = constant_integers(c, name);
    require(c, settings.count == count, "'%s' must have %d items, but has %d", name, count, settings.count);
    return settings;
}

static void scan_body(Graph *g, Iteration *iteration, void *context) {
    const Scan *scan = context;
    Values inputs = {0};
    each (carried, iteration->carried) push(g, &inputs, *carried);
    each (sequence, scan->sequences) push(g, &inputs, op_slice_at(g, *sequence, 0, iteration->index));
    Values outputs = import_subgraph(scan->c->scope, subgraph(scan->c, "body", inputs.count, 0), inputs);
    each (y, outputs) {
        require_tensor(g, "each output of the body", *y);
        if (iteration->next.count < iteration->carried.count)
            push(g, &iteration->next, *y);
        else
            push(g, &iteration->pieces, op_unsqueeze(g, *y, one_axis(0)));
    }
}

// The size of the first axis, which the tensors must share.
static const Expr *common_length(Graph *g, Values tensors) {
    each (x, tensors) {
        require_rank(g, "a scanned input", *x, 1, MAX_RANK);
        const Expr *length = (*x)->shape.at[0], *first = tensors.items[0]->shape.at[0];
        ensure(g, expr_eq(g->arith, length, first),
               "inputs of the lengths %E and %E cannot be scanned together", first, length);
    }
    return tensors.items[0]->shape.at[0];
}

// `inputs` are the states and then the sequences.
static Values scan_tensors(Graph *g, Call *c, Values inputs, const char *directions_name) {
    int64_t scanned = constant_integer(c, "num_scan_inputs");
    require(g, scanned >= 1 && scanned <= inputs.count, "'num_scan_inputs' must be from 1 to %d",
            inputs.count);
    int states = inputs.count - (int)scanned, stacked = c->node->outputs.count - states;
    require(g, stacked >= 0, "it has %d states, so it needs as many outputs", states);
    Scan scan = {c};
    Integers axes = setting_of_each(c, "scan_input_axes", (int)scanned);
    Integers directions = setting_of_each(c, directions_name, (int)scanned);
    for (int k = 0; k < scanned; k++) {
        Value *x = inputs.items[states + k];
        x = op_move_axis(g, x, checked_axis(g, axes.items[k], x->shape.rank), 0);
        push(g, &scan.sequences, directions.items[k] ? op_flip(g, x, 0) : x);
    }
    Values results = op_loop(
        g,
        (Loop){
            common_length(g, scan.sequences), NULL, {inputs.items, states}, stacked > 0, scan_body, &scan});
    axes = setting_of_each(c, "scan_output_axes", stacked);
    directions = setting_of_each(c, "scan_output_directions", stacked);
    for (int k = 0; k < stacked; k++) {
        Value *y = results.items[states + k];
        y = directions.items[k] ? op_flip(g, y, 0) : y;
        results.items[states + k] = op_move_axis(g, y, 0, checked_axis(g, axes.items[k], y->shape.rank));
    }
    return results;
}

static Value *scan(Graph *g, Call *c) {
    return set_outputs(c, scan_tensors(g, c, c->inputs, "scan_input_directions"));
}

// At opset 8 each tensor has a batch axis, and each member of the batch may have a length of its own.
static void scan_member(Graph *g, Iteration *iteration, void *context) {
    Call *c = context;
    Arith *a = g->arith;
    Value *lengths = optional(c, "lengths");
    Values inputs = {0};
    for (int k = !!lengths; k < c->inputs.count; k++)
        push(g, &inputs, op_slice_at(g, c->inputs.items[k], 0, iteration->index));
    int64_t states = inputs.count - constant_integer(c, "num_scan_inputs");
    const Expr *zero = expr_int(a, 0), *spare = zero;
    if (lengths && states >= 0 && states < inputs.count) {
        const Expr *most = common_length(g, (Values){inputs.items + states, inputs.count - (int)states});
        const Expr *length =
            graph_size(g, only_element(g, op_slice_at(g, lengths, 0, iteration->index)), NULL, NULL);
        ensure(g, expr_in_range(a, length, expr_offset(a, most, 1)), "the length %E is not from 0 to %E",
               length, most);
        for (int k = (int)states; k < inputs.count; k++)
            inputs.items[k] = op_narrow(g, inputs.items[k], 0, zero, length);
        spare = expr_sub(a, most, length);
    }
    Values results = scan_tensors(g, c, inputs, "directions");
    for (int k = 0; k < results.count; k++) {
        Value *y = k < states ? results.items[k] : op_pad_end(g, results.items[k], 0, spare);
        push(g, &iteration->pieces, op_unsqueeze(g, y, one_axis(0)));
    }
}

static Value *scan_batch(Graph *g, Call *c) {
    Loop loop = {common_length(g, c->inputs), .has_pieces = true, scan_member, c};
    return set_outputs(c, op_loop(g, loop));
}

// clang-format off
const Operator SCAN_OPERATORS[] = {
    {"Scan", 8, "lengths? inputs...; body num_scan_inputs directions?", scan_batch},
    {"Scan", 9, "inputs...; body num_scan_inputs scan_input_axes? scan_input_directions? scan_output_axes? "
                "scan_output_directions?", scan},
    {0},
};
// clang-format on
