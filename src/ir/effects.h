// How sizes and checks enter the graph. Private to src/ir.
#pragma once

#include "ir/graph.h"

// Lists a new size or check, unless it is proved to pass, and assumes what it establishes.
void record_effect(Graph *g, Value *effect);
