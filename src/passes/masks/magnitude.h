// Bounds on attention's dot products, from the norms and weights before them.
#pragma once

#include "ir/forms.h"

typedef struct {
    Graph *g;
    bool tight;  // also weigh each head's weights as a matrix, which takes longer
    Map largest; // from a value to the bound on its elements
    int depth;   // of the search for one of those
    int steps;   // that are left for taking a row apart
} Magnitudes;

// An f32 without axes that no finite dot product of the attention exceeds in magnitude, at any query and key.
// It is a constant, unless a float input reaches the attention with no norm on the way and has to be
// measured. Infinity and NaN say that there is no bound.
const Scalar *dot_magnitude(Magnitudes *m, const Value *value, const Attention *form);
