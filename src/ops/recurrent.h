// Recurrent layers.
#pragma once

#include "ops/ops.h"

typedef enum { RECURRENT_PLAIN, RECURRENT_GRU, RECURRENT_LSTM } RecurrentKind;
enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE };
enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CANDIDATE };
typedef struct {
    const char *formula; // of x, alpha and beta
    double alpha, beta;
} Activation;
// One layer in one direction. Only the weights must be given.
typedef struct {
    RecurrentKind kind;
    int gate_places[4];                   // where each gate lies among the rows. A GRU's candidate is last
    Activation activations[3];            // of the gates, of the candidate, and of an LSTM's memory
    Value *input_weights, *state_weights; // [gates * width, features] and [gates * width, width]
    Value *input_bias, *state_bias, *peepholes;
    Value *hidden, *memory; // before the first step: [batch, width]
    Value *lengths;         // past its length, a sequence gives zeros and keeps its state
    double clip;            // of what the gates and the candidate are activations of; 0 for none
    bool reverse, couples_gates, resets_after_product;
} Recurrent;
typedef struct {
    Value *steps, *hidden, *memory;
} RecurrentResult;
int recurrent_gates(RecurrentKind kind);
// x is [steps, batch, features].
RecurrentResult op_recurrent(Graph *g, Value *x, Recurrent layer, bool wants_steps);
