// Products that cuBLASLt or cuDNN may compute in place of the model's own kernels.
#pragma once

#include "loops/plan.h"

typedef struct Offer Offer;

// Adds the step that asks a library. NULL if the product is never large enough, or no library is faster.
const Offer *offer_product(Plan *plan, Value *value, const Matmul *matmul);
// The condition under which the model's own kernels must run. The offer may be NULL.
const Expr *is_declined(Graph *g, const Offer *offer);
// Adds the steps for when it is taken. They come after the model's own, which can then still share launches
// with those of other products. `right` is the right side, from wherever the file keeps it.
void add_routine(Plan *plan, const Offer *offer, const Scalar *right);
