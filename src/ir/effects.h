// How sizes and checks enter the graph. Private to src/ir.
#pragma once

#include "ir/graph.h"

// Lists a new effect, unless it is a check that is proved to pass, and assumes what it establishes.
void record_effect(Graph *g, Value *effect);
