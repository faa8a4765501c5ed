// What the printers of scalars and of graphs share.
#pragma once

#include <string.h>

#include "ir/text/spelling.h"
#include "ir/text_form.h"

typedef struct {
    Graph *g;
    Text *out;
    ValueNamer *name_of;
    void *context;
    const Shape *domain; // of the value being printed, if any
    Map names;           // of the parts that a `let` around has named
    int named;
    int depth; // of regions
    bool notes_origins;
} Printer;

static inline void put(Printer *p, const char *string) { text_append(p->out, string, strlen(string)); }

// `i0 < m, i1 < n`
void print_ranges(Printer *p, const Expr *const *axes, const Shape *extents);
// Names each part that is used twice. Written out as a tree, a scalar can be exponentially long.
void print_sharing(Printer *p, const Scalar *x);
