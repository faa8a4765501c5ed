// The form of a quantised number, however its steps are spread over values.
#pragma once

#include "ir/graph.h"

// (code - zero) * scale, in f32 or i32.
typedef struct {
    const Scalar *code;  // an integer of at most 8 bits
    const Scalar *zero;  // of the code's type, or else f32
    const Scalar *scale; // f32; 1 if there is none
} Dequantization;

// Padding with 0 is padding of the codes with their zero.
bool match_dequantization(Graph *g, const Scalar *x, Dequantization *form);
