// Keeping scalars in memory. They may be written in any variables, and the loads come back in the same.
#pragma once

#include "ir/forms.h"

// x, read from a table that varies only along those of `axes` that x mentions.
const Scalar *tabulate(Graph *g, const Scalar *x, const Axes *axes);
// The same for x combined along `over`. A repeated term must not change the result, as with max and or.
const Scalar *reduce_over(Graph *g, Function combine, const Scalar *x, const Axes *axes, const Axes *over);

Axes axes_without(Graph *g, const Axes *axes, const Axes *others);
// Those of `axes` that any of the scalars mentions.
Axes axes_among(Graph *g, const Axes *axes, const Scalar *const *scalars, int count);
