// What the steps of skipping padding share. A row is one position of one sequence. See docs/padding.md.
#pragma once

#include "passes/masks/mask.h"

enum { NO_AXIS = -1 };

// Which of a value's axes pick a row. With one sequence there is no batch axis.
typedef struct {
    int batch, position;
} RowAxes;

typedef struct {
    Job *job;
    Graph *g;
    Axes rows;     // a sequence and a position in it, in variables of their own
    Values values; // those that no effect needs, in order. Only they change

    // What rows.c finds.
    Map from_inputs; // the set of values that depend on the elements of an input
    Masks masks;     // of the attentions that become ragged
    Masks readers;   // of the other attentions that read packed rows
    Map mask_of;     // from any of those attentions
    Map dependent;   // the set of values that come after a ragged attention, too late to say what is live
    Map packed;      // from each value that gets packed to its RowAxes

    // What live.c finds.
    Map gated; // from a dense value that reads packed rows to its body, with each zero weight a select
    const Scalar *bound;  // on all dot products
    const Scalar *padded; // whether the masks hide the row, whatever the scores
    const Scalar *live;   // whether it is computed
} Skipping;

// Each returns NULL, or why padding cannot be skipped.
const char *find_rows(Skipping *s);
const char *find_live_rows(Skipping *s);
void pack_rows(Skipping *s);

// The sequence and the position that a load of a packed value reads, as two i64 scalars.
void row_of_load(const Skipping *s, const Scalar *element, const Scalar **row);
// The same for the position (i0, i1, ...) of a value with these row axes.
Shape own_row(Graph *g, const RowAxes *axes);
// x, with the row axes replaced by the variables of `rows`.
const Scalar *in_row_variables(const Skipping *s, const Scalar *x, const RowAxes *axes);
// The axes of the value's domain and of its reductions.
Axes all_axes(Graph *g, const Value *value);
// Whether x reads a value of the set.
bool reads_any(Graph *g, const Scalar *x, const Map *set);
// Whether each read of a packed row in the value's body is chosen or weighted by something known in advance.
bool is_gated(Skipping *s, const Value *value);
