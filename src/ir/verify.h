// Checking that a graph keeps the rules of graph.h. It is for finding faults in passes.
#pragma once

#include "ir/graph.h"

// Fails with an internal error at the first value that breaks one. The facts in force stay as they are.
void graph_verify(Graph *g);
