// Outputs that extend an input in place. The runtime's side of this is runtime/state.h.
#pragma once

#include "ir/graph.h"

// Adds the ties that "OUTPUT=INPUT" names. A * in both names stands for any text, the same in each.
void tie_ports(Graph *g, const char *names);
// Rewrites the graph to read each tied input in its room, and to compute only what the output adds to it.
void move_into_rooms(Graph *g);
