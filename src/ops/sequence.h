// Sequences of tensors of one type. The graph has none: a sequence is a list that the compiler keeps, or
// where that cannot be, two tensors into which its items are packed.
#pragma once

#include "ops/ops.h"

typedef struct {
    Type type;
    uint32_t ranks;  // bit k: an item may have rank k
    Values items;    // unless it is packed
    Value *elements; // of all the items, in a row; NULL unless it is packed
    Value *sizes;    // [items, MAX_RANK], with 1 for the axes that an item lacks
} Sequence;

Sequence sequence_of(Graph *g, Type type, Values items);
Sequence sequence_pack(Graph *g, Sequence s);
const Expr *sequence_length(Graph *g, const Sequence *s);
// A negative position counts from the end, and one out of range is an error.
Value *sequence_at(Graph *g, Sequence s, const Expr *position);
Sequence sequence_insert(Graph *g, Sequence s, const Expr *position, Value *item);
Sequence sequence_erase(Graph *g, Sequence s, const Expr *position);
Sequence sequence_join(Graph *g, Sequence first, Sequence second);
// `axis` may be negative. If `stacks`, it is a new one.
Value *sequence_concat(Graph *g, Sequence s, int64_t axis, bool stacks);

// Gives the item at `index` of each of some sequences.
typedef Values ItemMaker(Graph *g, const Expr *index, void *context);
// Returns those sequences, of `count` items each.
Sequence *sequences_made_by(Graph *g, const Expr *count, ItemMaker *make, void *context);
