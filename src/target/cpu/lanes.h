#pragma once

#include "target/source.h"

// C with the vectors of kernels/vector.h. The text is the same for every width.
extern const Dialect CPU_DIALECT;

bool has_vector(const Scalar *x);
