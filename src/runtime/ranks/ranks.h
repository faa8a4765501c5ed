// A model's ties to its other ranks.
//
// Before any payload moves, all ranks meet: each tells every other where it is and what sizes it has, or else
// why it failed. They then all know the same, so they all go on or all stop, and none is left waiting.
#pragma once

#include <pthread.h>

#include "runtime/context.h"
#include "runtime/ranks/communicator.h"

// Where ranks meet besides exchanges, which are numbered from 0.
enum { AT_LOADING = -1, AT_END_OF_RUN = -2 };

typedef struct {
    int16_t status, is_last;
    int32_t place;
    int64_t length;  // of `words`
    int64_t words[]; // after a failure, its message
} RankNote;

struct Ranks {
    Communicator *communicator;
    char *notes; // of the last meeting, one for each rank, and then a spare one
    size_t stride;
    Move *moves;
    size_t move_count, move_capacity;
    pthread_mutex_t running;
    Communicator *device_communicator; // for payload on a GPU, from the first exchange on
    bool settled;                      // the ranks will not meet again in this run
};

typedef struct {
    const int64_t *words;
    int64_t count;
} NoteWords;

// meet.c

// The note is the pieces, joined. If `error` holds a failure, it is that. Returns false if any rank failed or
// is somewhere else, and `error` is then the same on all.
bool ranks_meet(Ranks *ranks, int place, bool is_last, const NoteWords *pieces, int count,
                pliant_error *error);
static inline RankNote *note_of(const Ranks *ranks, int rank) {
    return (RankNote *)(ranks->notes + (size_t)rank * ranks->stride);
}
static inline void *spare_note(const Ranks *ranks) { return note_of(ranks, ranks->communicator->count); }
char *notes_new(int ranks, size_t stride);
bool error_of_rank(pliant_error *error, int rank, pliant_status status, const char *message);
bool ranks_transport_failed(Ranks *ranks, const char *reason, pliant_error *error);

// join.c

// Loads a file's plug-in and opens its communicator. Null on failure.
Ranks *ranks_open(const char *plugin, size_t size, const void *given, pliant_error *error);
void ranks_close(Ranks *ranks);
// Ends loading on all ranks together. `error` says how it went on this one.
bool ranks_compare_files(Ranks *ranks, uint64_t checksum, pliant_error *error);
// These stand around each run, even if the first one fails.
bool ranks_begin_run(pliant_context *context);
void ranks_end_run(pliant_context *context);
// Between them: learns whether the run failed on any rank, unless that is known.
void ranks_settle_run(pliant_context *context);

// exchange.c

int ranks_exchange(pliant_context *context, const pliant_exchange *exchange);

// Of a ragged exchange. The last four are its vectors.
enum { INPUT, OUTPUT, INPUT_OFFSETS, SEND_SIZES, OUTPUT_OFFSETS, RECV_SIZES, RAGGED_OPERANDS };

// One exchange, as a rank sees it.
typedef struct {
    pliant_context *context;
    Ranks *ranks;
    const pliant_exchange *exchange;
    const int *group; // this rank's
    int peer;         // its position there
} Exchanging;

// Makes room for so many moves, which must happen before meeting, since nothing may fail afterwards.
bool reserve_moves(const Exchanging *x, int64_t count);
void add_move(const Exchanging *x, MoveKind kind, int peer, const char *from, char *to, int64_t bytes);
// Meets with the sizes that must agree, which are the first of the pieces.
bool meet_for_exchange(const Exchanging *x, const NoteWords *pieces, int count);
// Fails the run with a message like a check's, in which each {} stands for a value.
bool refuse_exchange(const Exchanging *x, const char *message, const int64_t *values);

// ragged.c

bool plan_ragged_moves(const Exchanging *x);
