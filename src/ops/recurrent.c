// Recurrent layers. The inputs of all steps are projected at once, so a step multiplies only its state.
#include "ops/recurrent.h"
#include "ops/flow.h"

static const int GATE_COUNTS[] = {[RECURRENT_PLAIN] = 1, [RECURRENT_GRU] = 3, [RECURRENT_LSTM] = 4};

int recurrent_gates(RecurrentKind kind) { return GATE_COUNTS[kind]; }

typedef struct {
    Graph *g;
    const Recurrent *layer;
    const Expr *width;
    Value *projected; // [steps, batch, gates * width], with each bias that is simply added
    bool wants_steps;
} Recurrence;

// The part of x that belongs to a gate.
static Value *gate_of(const Recurrence *r, Value *x, int axis, int gate) {
    return op_narrow(r->g, x, axis, expr_scale(r->g->arith, r->width, r->layer->gate_places[gate]), r->width);
}

static Value *project(Graph *g, Value *x, Value *weights) {
    return op_matmul(g, x, op_move_axis(g, weights, 0, 1));
}

static Value *apply(Graph *g, const Activation *activation, Value *x) {
    Value *alpha = op_scalar(g, x->type, activation->alpha), *beta = op_scalar(g, x->type, activation->beta);
    return FORMULA(g, activation->formula, {"x", x}, {"alpha", alpha}, {"beta", beta});
}

static Value *activate(const Recurrence *r, int which, Value *x) {
    Graph *g = r->g;
    if (r->layer->clip)
        x = FORMULA(g, "max(min(x, clip), -clip)", {"x", x}, {"clip", op_scalar(g, x->type, r->layer->clip)});
    return apply(g, &r->layer->activations[which], x);
}

static Value *step_gru(const Recurrence *r, Value *input, Value *hidden) {
    Graph *g = r->g;
    const Recurrent *layer = r->layer;
    bool late = layer->resets_after_product;
    // The candidate comes last, so the other two gates are one product.
    Value *weights = op_narrow(g, layer->state_weights, 0, expr_int(g->arith, 0),
                               expr_scale(g->arith, r->width, 2 + late));
    Value *bias = op_narrow(g, layer->state_bias, 0, expr_int(g->arith, 0), weights->shape.at[0]);
    Value *state = op_add(g, project(g, hidden, weights), bias);
    Value *update =
        activate(r, 0, op_add(g, gate_of(r, input, 1, GRU_UPDATE), gate_of(r, state, 1, GRU_UPDATE)));
    Value *reset =
        activate(r, 0, op_add(g, gate_of(r, input, 1, GRU_RESET), gate_of(r, state, 1, GRU_RESET)));
    Value *recalled =
        late
            ? op_mul(g, reset, gate_of(r, state, 1, GRU_CANDIDATE))
            : op_add(g,
                     project(g, op_mul(g, reset, hidden), gate_of(r, layer->state_weights, 0, GRU_CANDIDATE)),
                     gate_of(r, layer->state_bias, 0, GRU_CANDIDATE));
    Value *candidate = activate(r, 1, op_add(g, gate_of(r, input, 1, GRU_CANDIDATE), recalled));
    return FORMULA(g, "(1 - z) * n + z * h", {"z", update}, {"n", candidate}, {"h", hidden});
}

static Value *lstm_gate(const Recurrence *r, Value *sums, int gate, Value *memory) {
    Value *x = gate_of(r, sums, 1, gate), *peepholes = r->layer->peepholes;
    if (peepholes) x = op_add(r->g, x, op_mul(r->g, gate_of(r, peepholes, 0, gate), memory));
    return activate(r, 0, x);
}

// Returns the hidden state, and replaces the memory.
static Value *step_lstm(const Recurrence *r, Value *sums, Value **memory) {
    Graph *g = r->g;
    Value *input = lstm_gate(r, sums, LSTM_INPUT, *memory);
    Value *forget = r->layer->couples_gates ? FORMULA(g, "1 - i", {"i", input})
                                            : lstm_gate(r, sums, LSTM_FORGET, *memory);
    Value *candidate = activate(r, 1, gate_of(r, sums, 1, LSTM_CANDIDATE));
    *memory = FORMULA(g, "f * c + i * n", {"f", forget}, {"c", *memory}, {"i", input}, {"n", candidate});
    return op_mul(g, lstm_gate(r, sums, LSTM_OUTPUT, *memory), apply(g, &r->layer->activations[2], *memory));
}

static void step(Graph *g, Iteration *iteration, void *context) {
    const Recurrence *r = context;
    const Recurrent *layer = r->layer;
    const Expr *last = expr_offset(g->arith, r->projected->shape.at[0], -1);
    const Expr *time = layer->reverse ? expr_sub(g->arith, last, iteration->index) : iteration->index;
    Value *input = op_slice_at(g, r->projected, 0, time), *hidden = iteration->carried.items[0];
    Value *next[2] = {NULL, iteration->carried.items[iteration->carried.count - 1]};
    if (layer->kind == RECURRENT_GRU) {
        next[0] = step_gru(r, input, hidden);
    } else {
        Value *sums = op_add(g, project(g, hidden, layer->state_weights), input);
        next[0] = layer->kind == RECURRENT_LSTM ? step_lstm(r, sums, &next[1]) : activate(r, 0, sums);
    }
    Value *result = next[0];
    if (layer->lengths) {
        Value *active = op_binary(g, FN_LT, op_size(g, time),
                                  op_unsqueeze(g, op_cast(g, TYPE_I64, layer->lengths), one_axis(1)));
        result = op_where(g, active, result, op_scalar(g, result->type, 0));
        for (int k = 0; k < iteration->carried.count; k++)
            next[k] = op_where(g, active, next[k], iteration->carried.items[k]);
    }
    for (int k = 0; k < iteration->carried.count; k++) push(g, &iteration->next, next[k]);
    if (r->wants_steps) push(g, &iteration->pieces, op_unsqueeze(g, result, one_axis(0)));
}

// x widened, once it has its shape; zeros if it is absent.
static Value *checked(Graph *g, const char *what, Value *x, Type type, Shape shape) {
    if (!x) return op_zeros(g, type, shape);
    ensure_shape(g, what, x, shape);
    return op_widen(g, x);
}

RecurrentResult op_recurrent(Graph *g, Value *x, Recurrent layer, bool wants_steps) {
    Arith *a = g->arith;
    require_rank(g, "the input", x, 3, 3);
    require(g, type_is_float(x->type), "the input must be a float, not %s", TYPES[x->type].name);
    require_rank(g, "the weights of the state", layer.state_weights, 2, 2);
    Value *wide = op_widen(g, x);
    Type type = wide->type;
    const Expr *steps = x->shape.at[0], *batch = x->shape.at[1], *width = layer.state_weights->shape.at[1];
    const Expr *gates = expr_scale(a, width, recurrent_gates(layer.kind));
    layer.state_weights =
        checked(g, "the weights of the state", layer.state_weights, type, SHAPE(gates, width));
    layer.state_bias = checked(g, "the bias of the state", layer.state_bias, type, SHAPE(gates));
    if (layer.peepholes)
        layer.peepholes = checked(g, "the peepholes", layer.peepholes, type, SHAPE(expr_scale(a, width, 3)));
    if (layer.lengths) {
        ensure_shape(g, "the lengths", layer.lengths, SHAPE(batch));
        ensure_lengths(g, layer.lengths, steps);
    }

    Value *weights =
        checked(g, "the weights of the input", layer.input_weights, type, SHAPE(gates, x->shape.at[2]));
    Value *bias = checked(g, "the bias of the input", layer.input_bias, type, SHAPE(gates));
    if (layer.kind != RECURRENT_GRU) bias = op_add(g, bias, layer.state_bias);
    Recurrence recurrence = {g, &layer, width, op_add(g, project(g, wide, weights), bias), wants_steps};
    Loop loop = {steps, .has_pieces = wants_steps, step, &recurrence};
    push(g, &loop.initial, checked(g, "the first hidden state", layer.hidden, type, SHAPE(batch, width)));
    if (layer.kind == RECURRENT_LSTM)
        push(g, &loop.initial, checked(g, "the first cell state", layer.memory, type, SHAPE(batch, width)));

    Values results = op_loop(g, loop);
    each (result, results) *result = op_cast(g, x->type, *result);
    Value *all = wants_steps ? results.items[loop.initial.count] : NULL;
    return (RecurrentResult){all && layer.reverse ? op_flip(g, all, 0) : all, results.items[0],
                             layer.kind == RECURRENT_LSTM ? results.items[1] : NULL};
}
