// How much may be computed at compile time. A few bytes of a model can describe a constant of any size, so
// the allowance starts small, and grows with the weights that are read.
#pragma once

#include "ir/graph.h"

// Whether these constant values may be computed. If so, they are paid for.
bool allowance_spend(Graph *g, Values values);
// Notes that these elements were computed, and so are not weights.
void allowance_note_computed(Graph *g, const void *data);
