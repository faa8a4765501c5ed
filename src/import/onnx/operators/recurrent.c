// RNN, GRU and LSTM.
#include <string.h>

#include "import/onnx/importer.h"
#include "ir/interpret.h"
#include "ops/recurrent.h"

// Activations are the ops of the same name, or one of these two, which are ops no longer.
static const Operator RETIRED_ACTIVATIONS[] = {
    {"Affine", 1, "x; alpha=1.0 beta=0.0", .formula = "alpha * x + beta"},
    {"ScaledTanh", 1, "x; alpha=1.0 beta=1.0", .formula = "alpha * tanh(beta * x)"},
    {0},
};

// What is left of the node's lists of activations and of their parameters.
typedef struct {
    const char *names;
    int used[2];
} Unread;

static const Operator *find_activation(Call *c, const char *name) {
    const Operator *const tables[] = {RETIRED_ACTIVATIONS, ELEMENTWISE_OPERATORS};
    for (int k = 0; k < COUNT_OF(tables); k++)
        for (const Operator *op = tables[k]; op->name; op++)
            if (!strcasecmp(op->name, name) && !op->lower && strcspn(op->signature, ";") == strlen("x"))
                return op;
    fail(c, "'%s' is not an activation; use one such as Tanh, Sigmoid or Relu", name);
}

static double next_parameter(Call *c, const Parameter *parameter, int *used) {
    Value *list = optional(c, formatted(c, "activation_%s", parameter->name));
    bool given = list && *used < shape_static_count(&list->shape);
    if (!given) list = default_argument(c->g, parameter, TYPE_F32).value;
    const void *numbers = interpret_constant(c->g, op_cast(c->g, TYPE_F64, list));
    require(c, numbers, "'activation_%s' is too large", parameter->name);
    return number_load(TYPE_F64, numbers, given ? (*used)++ : 0).real;
}

static Activation next_activation(Call *c, Unread *unread) {
    int length = (int)strcspn(unread->names, " ");
    require(c, length, "'activations' names too few");
    const Operator *op = find_activation(c, formatted(c, "%.*s", length, unread->names));
    unread->names += length + (unread->names[length] == ' ');
    Activation activation = {op->formula ? op->formula
                                         : formatted(c, "%s(x)", FUNCTION_INFO[op->function].name)};
    Parameters parameters = parse_signature(c->g, op->signature);
    each (parameter, parameters) {
        if (!strcmp(parameter->name, "alpha"))
            activation.alpha = next_parameter(c, parameter, &unread->used[0]);
        if (!strcmp(parameter->name, "beta"))
            activation.beta = next_parameter(c, parameter, &unread->used[1]);
    }
    return activation;
}

// One direction's part of an input; NULL if that is absent.
static Value *part_for(Call *c, const char *name, int rank, int axis, int direction, int directions) {
    Graph *g = c->g;
    Value *x = optional(c, name);
    if (!x) return NULL;
    require_rank(g, formatted(g, "'%s'", name), x, rank, rank);
    ensure(g, expr_eq(g->arith, x->shape.at[axis], expr_int(g->arith, directions)),
           "'%s' of shape %S must have %d directions along axis %d", name, &x->shape, directions, axis);
    return op_slice_at(g, x, axis, expr_int(g->arith, direction));
}

static Recurrent layer_for(Graph *g, Call *c, RecurrentKind kind, int direction, int directions) {
    Arith *a = g->arith;
    bool batch_first = flag(c, "layout");
    // The gates lie in the order update, reset, candidate, or else input, output, forget, candidate.
    Recurrent layer = {kind, {0, 1, 2, 3}, .lengths = optional(c, "lengths")};
    layer.input_weights = part_for(c, "W", 3, 0, direction, directions);
    layer.state_weights = part_for(c, "R", 3, 0, direction, directions);
    layer.peepholes = part_for(c, "P", 2, 0, direction, directions);
    layer.hidden = part_for(c, "initial_h", 3, batch_first, direction, directions);
    layer.memory = part_for(c, "initial_c", 3, batch_first, direction, directions);
    const Expr *width = layer.state_weights->shape.at[1],
               *gates = expr_scale(a, width, recurrent_gates(kind));
    if (optional(c, "hidden_size"))
        ensure(g, expr_eq(a, one_size(c, "hidden_size"), width), "'hidden_size' must be %E, as in 'R'",
               width);
    Value *bias = part_for(c, "B", 2, 0, direction, directions);
    if (bias) {
        ensure_shape(g, "the bias of one direction", bias, SHAPE(expr_scale(a, gates, 2)));
        layer.input_bias = op_narrow(g, bias, 0, expr_int(a, 0), gates);
        layer.state_bias = op_narrow(g, bias, 0, gates, gates);
    }
    layer.clip = optional(c, "clip") ? constant_real(c, "clip") : 0;
    require(g, layer.clip > 0 || !optional(c, "clip"), "'clip' must be positive");
    layer.couples_gates = flag(c, "input_forget");
    layer.resets_after_product = flag(c, "linear_before_reset");
    return layer;
}

static Value *recurrent(Graph *g, Call *c, RecurrentKind kind, int activations, const char *usual) {
    enum { FORWARD, REVERSE, BOTH };
    int way = choice(c, "direction", "forward reverse bidirectional"), directions = way == BOTH ? 2 : 1;
    bool batch_first = flag(c, "layout");
    require_rank(g, "'X'", tensor(c, "X"), 3, 3);
    Value *x = op_move_axis(g, tensor(c, "X"), batch_first, 0);
    Unread unread = {find_argument(c, "activations") ? text(c, "activations")
                                                     : formatted(g, "%s %s", usual, usual)};
    Values outputs[3] = {0};
    for (int direction = 0; direction < directions; direction++) {
        Recurrent layer = layer_for(g, c, kind, direction, directions);
        layer.reverse = direction || way == REVERSE;
        for (int k = 0; k < activations; k++) layer.activations[k] = next_activation(c, &unread);
        RecurrentResult result = op_recurrent(g, x, layer, wants_output(c, 0));
        Value *parts[] = {result.steps, result.hidden, result.memory};
        for (int k = 0; k < COUNT_OF(parts); k++)
            if (parts[k]) push(g, &outputs[k], parts[k]);
    }
    Value *joined[3] = {0};
    for (int k = 0; k < COUNT_OF(outputs); k++) {
        if (!outputs[k].count) continue;
        joined[k] = op_stack(g, outputs[k], k == 0 ? 1 : 0); // the steps come before the directions
        if (batch_first) joined[k] = op_move_axis(g, joined[k], joined[k]->shape.rank - 2, 0);
    }
    return set_outputs(c, (Values){joined, COUNT_OF(joined)});
}

static Value *plain(Graph *g, Call *c) { return recurrent(g, c, RECURRENT_PLAIN, 1, "Tanh"); }
static Value *gru(Graph *g, Call *c) { return recurrent(g, c, RECURRENT_GRU, 2, "Sigmoid Tanh"); }
static Value *lstm(Graph *g, Call *c) { return recurrent(g, c, RECURRENT_LSTM, 3, "Sigmoid Tanh Tanh"); }

#define INPUTS "X W R B? lengths? initial_h?"
#define SETTINGS                                                                                             \
    "activations? activation_alpha? activation_beta? clip? direction=forward hidden_size? layout=0"

// clang-format off
const Operator RECURRENT_OPERATORS[] = {
    {"GRU",  7, INPUTS "; " SETTINGS " linear_before_reset=0",        gru},
    {"LSTM", 7, INPUTS " initial_c? P?; " SETTINGS " input_forget=0", lstm},
    {"RNN",  7, INPUTS "; " SETTINGS,                                 plain},
    {0},
};
// clang-format on
