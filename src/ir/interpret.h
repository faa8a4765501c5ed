// The reference interpreter. It folds constants, and is what tests compare compiled code with.
#pragma once

#include "ir/graph.h"

typedef struct {
    Type type;
    int rank;
    int64_t sizes[MAX_RANK];
    const void *data; // dense and row-major, in the job's memory or borrowed from a constant or an input
} Array;

int64_t array_count(const Array *array); // of elements, saturating

// Runs the whole graph, and fails the job where a compiled model would fail its call.
void interpret_graph(Graph *g, const Array *inputs, Array *outputs);
// The elements of a value that depends on no input and no size, aligned to 64 bytes; NULL for any other,
// and for one that allowance.h refuses. Answers are remembered, so asking again is free.
const void *interpret_constant(Graph *g, Value *value);
