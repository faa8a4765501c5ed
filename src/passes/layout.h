// What schedules and sharding share with the layout pass.
#pragma once

#include "ir/forms.h"

// A tensor's axes, from the outermost in memory to the innermost.
typedef struct {
    int rank;
    int axes[MAX_RANK];
} Order;

// How a matmul whose left side is a load would like that tensor stored: by rows, then along the depth.
Order left_operand_order(const Matmul *matmul);
// From each value to the Order in which a user would like to read it, if any has a preference.
Map wanted_orders(Graph *g);
// The same element, from a copy of its tensor in this order.
const Scalar *load_permuted(Graph *g, const Scalar *element, const Order *order);
