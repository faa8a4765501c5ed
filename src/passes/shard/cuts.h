// What the steps of sharding share. A value is replicated, unless it has a cut or belongs to an expert.
#pragma once

#include "passes/shard/shard.h"

// An axis has outer * units * inner positions, and each rank owns a run of the units. Fused queries, keys and
// values are so 3 * heads * size. If it is an axis of the value's reduction, each rank has a partial result.
typedef struct {
    int axis;
    bool is_reduced;
    int64_t outer;
    const Expr *units;
    int64_t inner;
} Cut;

// The values of one expert work on the rows that were routed to it, and run on one rank.
typedef struct {
    const Expr *rows;
    Values members;
    Value *entry, *exit; // the rows that it takes, and those that it gives
} Expert;
typedef Vec(Expert) Mixture;

struct Sharding {
    Job *job;
    Graph *g;
    Values order;
    const Port *outputs; // these two as they were, since each rank's program changes them
    const StateTie *ties;
    Map users;    // the Values that read each, with a NULL for each output
    Map cuts;     // from a value
    Map gathered; // the set of those that some user needs whole
    Map orders;   // that the whole graph wants
    Map mixtures; // from each entry and each member of an expert
};

// cuts.c

const Expr *cut_variable(Graph *g, const Cut *cut);
const Expr *cut_extent(const Value *value, const Cut *cut);
// The units that a rank owns. All have the longest share, until none is left.
typedef struct {
    const Expr *first, *count;
} Share;
Share share_of(Graph *g, const Expr *units, int rank);

// Whether each position that a rank owns of the user reads only what it owns of the source.
bool reads_own_share(Graph *g, const Value *user, const Cut *own, const Value *source, const Cut *theirs);
// These find the one cut from the other, such that this holds.
bool cut_of_source(Graph *g, const Value *user, const Cut *own, const Value *source, Cut *theirs);
bool cut_of_user(Graph *g, const Value *user, Cut *own, const Value *source, const Cut *theirs);
// The axes of its reduction along which a value may be cut: none, unless partial results can be combined.
int reduced_axes(Graph *g, const Value *value);

// The constant that a value multiplies by or looks rows up in, if any; the largest, if there are several.
Value *weight_of(Graph *g, const Value *value);
int64_t constant_bytes(const Value *constant);
// Whether some user needs all of a value that has a cut.
bool is_needed_whole(const Sharding *s, const Value *value, const Cut *cut, const Map *cuts);

// experts.c

void find_mixtures(Sharding *s);
int experts_per_rank(Graph *g, const Mixture *mixture);

// share.c and dispatch.c

// One rank's program, while it is built.
typedef struct {
    const Sharding *sharding;
    Graph *g;
    int rank;
    Map begun;         // the set of values and mixtures
    Map wholes, parts; // what replaces each value, and this rank's share of it
    Map slices;        // from each constant to the Slices that have been taken of it
} Program;

void build_operands(Program *p, const Value *value); // those that are not built yet
// Builds a value that is replicated, or that is an expert's.
void build_whole(Program *p, Value *value);
Value *build_part(Program *p, const Value *value, const Cut *cut);
void build_mixture(Program *p, const Mixture *mixture);
