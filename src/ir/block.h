// The interpreter's inner half: it walks a domain, and evaluates scalars for a block of positions at a time.
#pragma once

#include "ir/interpret.h"

enum { LANES = 64 }; // so that a set of lanes is one word

// What has been computed so far.
typedef struct {
    Job *job;
    Graph *g;
    Map *arrays;   // from a value to its Array
    Map variables; // from the atom of a variable to its int64_t
    int64_t axes[MAX_RANK], reduction_axes[MAX_RANK];
} Machine;

Machine *machine_new(Graph *g, Map *arrays);
void machine_bind(Machine *m, const Expr *variable, int64_t *place);
int64_t machine_evaluate(Machine *m, const Expr *x);

// Consecutive positions along one axis of a domain. The machine's axes hold the first of them.
typedef struct {
    Machine *m;
    const Array *domain;
    int along;
    int count;              // of positions; 0 before the first block
    int64_t offset, stride; // of the positions, in a dense array the shape of the domain
    uint64_t visit, visits; // a new visit starts whenever an axis moves
    Map steps;
} Block;

// Blocks that run along the last axis come in row-major order.
Block block_over(Machine *m, const Array *domain, int along);
bool block_next(Block *block);

// A scalar that is ready to be evaluated in the blocks of one walk.
typedef struct Step Step;
Step *block_prepare(Block *block, const Scalar *x);
// The scalar at each position. Only the lanes in `wanted` count as reached.
const Number *block_evaluate(Block *block, Step *step, uint64_t wanted);
// Writes the scalar at each position into an array the shape of the domain.
void block_store(Block *block, Step *step, void *elements);

#define ALL_LANES UINT64_MAX

// The type in which a reduction or a scan keeps its total. Being the reference, it sums in double.
static inline Type accumulator_type(Function combine, Type type) {
    if (type_is_float(type) && combine == FN_ADD) return TYPE_F64;
    return type_only_stores(type) ? TYPE_F32 : type;
}
