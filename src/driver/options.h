// The options of a compile, checked.
#pragma once

#include "target/target.h"

typedef enum { EMIT_FILE, EMIT_GRAPH, EMIT_LOOPS, EMIT_SOURCE, EMIT_C, EMIT_HEADER } Emit;

typedef struct {
    pliant_compile_options given;
    const Target *target;
    Emit emit;
} Options;

// Also gives the graph its ranges, its padding and its ranks. `given` may be null, or from an older header.
Options read_options(Graph *g, const pliant_compile_options *given);
// Fails if the options name a dimension or a tensor that the imported model lacks.
void check_names_are_used(Graph *g);
