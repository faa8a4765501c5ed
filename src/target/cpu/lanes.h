// Prints C with the vectors of kernels/vector.h. The text is the same for every width.
#pragma once

#include "target/source.h"

extern const Dialect CPU_DIALECT;

typedef struct {
    const Expr *variable; // in the source, it is the index of the first lane
    const char *active;   // the mask of the lanes that count; NULL for all
} Lanes;

// Whether its type has vectors.
bool has_vector(const Scalar *x);
const char *print_vector(Printer *p, const Scalar *x, const Lanes *lanes);
// `place` is the first lane's element, and the others follow it.
void print_vector_store(Printer *p, const Scalar *place, const char *vector, const Lanes *lanes);
// For the f32 reduction x, with a total in each lane.
Accumulator vector_accumulator(Printer *p, const Scalar *x, const Lanes *lanes);
