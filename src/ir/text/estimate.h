// What the prover can know of integers that depend on data.
#pragma once

#include "ir/graph.h"

// Scalars estimated together agree on the unknowns that they share.
typedef struct {
    Graph *g;
    Map done;
    int unknowns, depth;
} Estimator;

// An expression that, under the facts, equals an integer or bool scalar for some value of its new variables.
// So what is proved of it holds of the scalar. The scalar's loads must be in range where they are reached.
const Expr *estimate(Estimator *e, const Scalar *x);
