// The stacks of recurrent layers behind nn.RNN, nn.GRU and nn.LSTM.
#include <inttypes.h>

#include "import/torch/importer.h"
#include "ops/recurrent.h"

static const Activation SIGMOID = {"sigmoid(x)"}, TANH = {"tanh(x)"}, RELU = {"max(x, 0)"};

// The first state of one layer in one direction.
static Value *state_at(Graph *g, Value *states, int position, int count) {
    require_rank(g, "the first state", states, 3, 3);
    ensure(g, expr_eq(g->arith, states->shape.at[0], expr_int(g->arith, count)),
           "the first state, of shape %S, must have a part for each of %d layers and directions",
           &states->shape, count);
    return op_slice_at(g, states, 0, expr_int(g->arith, position));
}

static Value *run_layers(Graph *g, Call *c, Recurrent layer, Values first_states) {
    if (flag(c, "train")) refuse_dropout(c, "dropout");
    Values weights = tensor_list(c, "params"), last_states[2] = {0}, results = {0};
    int directions = 1 + flag(c, "bidirectional"), each_has = flag(c, "has_biases") ? 4 : 2;
    int64_t layers = constant_integer(c, "num_layers");
    require(g, layers > 0 && layers <= weights.count && weights.count == layers * directions * each_has,
            "%d weights do not suit %" PRId64 " plain layers; projections are not supported", weights.count,
            layers);
    require_rank(g, "the input", tensor(c, "input"), 3, 3);

    int count = (int)layers * directions;
    Value *x = op_move_axis(g, tensor(c, "input"), flag(c, "batch_first"), 0);
    for (int position = 0; position < count;) {
        Values sides = {0};
        for (int direction = 0; direction < directions; direction++, position++) {
            Value **own = &weights.items[(ptrdiff_t)position * each_has];
            layer.input_weights = own[0], layer.state_weights = own[1];
            if (each_has > 2) layer.input_bias = own[2], layer.state_bias = own[3];
            layer.hidden = state_at(g, first_states.items[0], position, count);
            if (first_states.count > 1) layer.memory = state_at(g, first_states.items[1], position, count);
            layer.reverse = direction;
            RecurrentResult result = op_recurrent(g, x, layer, true);
            push(g, &sides, result.steps);
            push(g, &last_states[0], result.hidden);
            if (result.memory) push(g, &last_states[1], result.memory);
        }
        x = op_concat(g, sides, 2);
    }
    push(g, &results, op_move_axis(g, x, 0, flag(c, "batch_first")));
    for (int k = 0; k < first_states.count; k++) push(g, &results, op_stack(g, last_states[k], 0));
    return set_results(c, results);
}

static Value *with_one_state(Graph *g, Call *c, Recurrent layer) {
    Value *state = tensor(c, "hx");
    return run_layers(g, c, layer, (Values){&state, 1});
}

static Value *rnn_tanh(Graph *g, Call *c) {
    return with_one_state(g, c, (Recurrent){RECURRENT_PLAIN, {0}, {TANH}});
}

static Value *rnn_relu(Graph *g, Call *c) {
    return with_one_state(g, c, (Recurrent){RECURRENT_PLAIN, {0}, {RELU}});
}

static Value *gru(Graph *g, Call *c) {
    Recurrent layer = {
        RECURRENT_GRU, {[GRU_RESET] = 0, [GRU_UPDATE] = 1, [GRU_CANDIDATE] = 2}, {SIGMOID, TANH}};
    layer.resets_after_product = true;
    return with_one_state(g, c, layer);
}

static Value *lstm(Graph *g, Call *c) {
    Values states = tensor_list(c, "hx");
    require(g, states.count == 2, "it needs two first states, not %d", states.count);
    Recurrent layer = {RECURRENT_LSTM,
                       {[LSTM_INPUT] = 0, [LSTM_FORGET] = 1, [LSTM_CANDIDATE] = 2, [LSTM_OUTPUT] = 3},
                       {SIGMOID, TANH, TANH}};
    return run_layers(g, c, layer, states);
}

#define LAYERS "input hx params has_biases num_layers dropout train bidirectional batch_first"

// clang-format off
const Operator ATEN_RECURRENT[] = {
    {"gru.input",      LAYERS, gru},
    {"lstm.input",     LAYERS, lstm},
    {"rnn_relu.input", LAYERS, rnn_relu},
    {"rnn_tanh.input", LAYERS, rnn_tanh},
    {0},
};
// clang-format on
