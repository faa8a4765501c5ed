// Sharding: one program for each rank, made from a graph that was written for one. All take the same inputs
// and give the full outputs. A rank's sizes are constants in its program, so shares may be uneven or empty.
#pragma once

#include "ir/graph.h"

typedef struct Sharding Sharding;

// Decides what is split, as the graph's `ranks` ask. NULL if they ask for nothing, or there is one rank.
Sharding *choose_sharding(Graph *g);
// Makes the graph into one rank's program. It may be called again for another.
void take_share(const Sharding *sharding, int rank);
void describe_sharding(const Sharding *sharding, Text *out);
