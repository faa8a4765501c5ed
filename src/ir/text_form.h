// Graphs as text. What is printed parses back to the same graph.
#pragma once

#include "base/file.h"
#include "ir/graph.h"

// Unless `whole`, the elements of large constants are left out, and the text is only for reading.
void graph_print(Graph *g, Text *out, bool whole);
// Whether a file starts like the text form, and not like any binary format.
bool is_text_form(Bytes contents);
// The text is not trusted: whatever it needs to be safe is proved, or refused, or checked at run time.
void graph_parse(Graph *g, Bytes text);

// Prints a scalar on one line. `name_of` names the values that it loads.
typedef const char *ValueNamer(const Value *value, void *context);
void scalar_print(Graph *g, Text *out, const Scalar *x, ValueNamer *name_of, void *context);
// Prints the lines that define a value or an effect, without its origin.
void value_print(Graph *g, Text *out, const Value *x, ValueNamer *name_of, void *context);

typedef struct {
    const char *name;
    const Scalar *value;
} Binding;

// Parses a formula such as "x < 0 ? alpha * x : x". A literal takes the type of what it meets, and
// a result made of literals alone that of the first binding. Nothing is checked at run time.
const Scalar *scalar_formula(Graph *g, const char *formula, int count, const Binding *bindings);
