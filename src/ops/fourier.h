// The discrete Fourier transform.
#pragma once

#include "ops/ops.h"

typedef struct {
    const Expr *length; // to which the signal is cut or padded
    bool inverse;
    bool one_sided; // the signal is real, and the spectrum lacks its mirrored half
} Fourier;
// The last axis holds the real part, and the imaginary one unless it has size 1.
Value *op_fourier(Graph *g, Value *x, int axis, Fourier how);
