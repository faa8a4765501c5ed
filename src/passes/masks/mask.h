// Which keys a mask gives no weight. A mask is whatever a score does to its dot product, so none has a
// pattern: the score is evaluated at run time for the least and the greatest dot product that there can be. A
// key is hidden from a query if its highest score is so far below another's lowest that its weight is 0.
#pragma once

#include "ir/forms.h"

enum { VANISHING_GAP = 104 }; // exp(-104) is 0 in f32

typedef struct {
    Value *value;
    Attention form;
    Scalars parts;            // the largest parts of the score that have no dot product in them
    Axes axes, keys;          // of a score: those of the value that it may mention, and r0
    const Scalar *low, *high; // bounds on the score, once bound_score has run
} Mask;
typedef Vec(Mask *) Masks;

// NULL unless the value is a dense attention whose score treats keys unalike, and is monotone in the dot.
Mask *mask_of(Graph *g, Value *value);
bool mask_mentions(const Mask *mask, const Expr *axis);
const Scalar *score_at(Graph *g, const Mask *mask, const Scalar *dot);
// One finite bound on the dot products of all the masks, so that layers share their tables.
const Scalar *bound_dots(Graph *g, Masks masks);
void bound_score(Graph *g, Mask *mask, const Scalar *bound);

// Whether `score` has no weight in a softmax with `best`. NaN has weight.
const Scalar *vanishes_beside(Graph *g, const Scalar *score, const Scalar *best);
// Whether a score has no weight for the mask's query, whatever the dot products are.
const Scalar *vanishes(Graph *g, const Mask *mask, const Scalar *score);
// How many keys a query needs to look at, as all later ones are hidden.
const Scalar *key_reach(Graph *g, const Mask *mask);
// Whether that is worth a table: the mask differs from query to query, and heads share it.
bool has_reach(const Mask *mask);
