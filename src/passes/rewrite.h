// Rebuilding a graph value by value, which is what every pass does.
#pragma once

#include "ir/graph.h"

// Returns what replaces `old`. `fields` are its own, but read the replacements of its operands.
typedef Value *ValueRule(Graph *g, Value *old, Value fields, void *context);

// Applies the rule to each value but the inputs, constants and cells, in order, under the facts that hold
// there. A value in the set `inlined` is not loaded but computed where it is used.
void rewrite_graph(Graph *g, ValueRule *rule, void *context, const Map *inlined);

// The fields of a value, reading the replacement of each operand that has one.
Value with_replacements(Graph *g, const Value *old, const Map *replacements);

// The rule that changes nothing.
Value *rebuild(Graph *g, Value *old, Value fields, void *context);
