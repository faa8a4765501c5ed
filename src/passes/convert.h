// Giving a matmul an operand of another type.
#pragma once

#include "ir/graph.h"

typedef const Scalar *Conversion(Graph *g, Type type, const Scalar *x);

// convert(x), done once for each element of the tensor that x loads, and before any padding of it.
const Scalar *load_converted(Graph *g, Type type, const Scalar *x, Conversion *convert);
// Whether an f32 only ever holds values of a narrower type.
bool is_widened(const Scalar *x, Type type);
