// Graphs as text. What is printed parses back to the same graph.
#pragma once

#include "base/file.h"
#include "ir/graph.h"

void graph_print(Graph *g, Text *out);
void graph_parse(Graph *g, Bytes text);

// Prints a scalar on one line. `name_of` names the values that it loads.
typedef const char *ValueNamer(const Value *value, void *context);
void scalar_print(Graph *g, Text *out, const Scalar *x, ValueNamer *name_of, void *context);

typedef struct {
    const char *name;
    const Scalar *value;
} Binding;

// Parses a formula such as "x < 0 ? alpha * x : x". A literal takes the type of what it meets.
const Scalar *scalar_formula(Graph *g, const char *formula, int count, const Binding *bindings);
