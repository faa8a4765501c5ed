// The communicator on MPI. MPIs differ in their ABI, so this is no part of the library: the user's mpicc
// builds it into each model that has several ranks.
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "communicator.h"

enum { NOTE_TAG, PAYLOAD_TAG };
enum { MOST_BYTES = 1 << 30 }; // in one message, since MPI counts in ints

typedef struct {
    Communicator interface;
    MPI_Comm ranks;
    MPI_Request *requests;
    size_t pending, capacity;
    int code; // of the first call that failed
    char failure[MPI_MAX_ERROR_STRING];
} Mpi;

static void note_result(Mpi *mpi, int code) {
    if (mpi->code == MPI_SUCCESS) mpi->code = code;
}

static void start(Mpi *mpi, const Move *move, int tag) {
    for (size_t done = 0; done < move->bytes && mpi->code == MPI_SUCCESS; done += MOST_BYTES) {
        if (mpi->pending == mpi->capacity) {
            size_t capacity = 2 * mpi->capacity + 8;
            MPI_Request *requests = realloc(mpi->requests, capacity * sizeof(MPI_Request));
            if (!requests) return note_result(mpi, MPI_ERR_NO_MEM);
            mpi->requests = requests;
            mpi->capacity = capacity;
        }
        int bytes = move->bytes - done < MOST_BYTES ? (int)(move->bytes - done) : MOST_BYTES;
        MPI_Request *request = &mpi->requests[mpi->pending++];
        note_result(mpi, move->kind == MOVE_SEND ? MPI_Isend((const char *)move->from + done, bytes, MPI_BYTE,
                                                             move->peer, tag, mpi->ranks, request)
                                                 : MPI_Irecv((char *)move->to + done, bytes, MPI_BYTE,
                                                             move->peer, tag, mpi->ranks, request));
    }
}

// After a failure the ranks are out of step for good, so it stays.
static const char *finish(Mpi *mpi) {
    if (mpi->code == MPI_SUCCESS)
        mpi->code = MPI_Waitall((int)mpi->pending, mpi->requests, MPI_STATUSES_IGNORE);
    mpi->pending = 0;
    if (mpi->code == MPI_SUCCESS) return NULL;
    MPI_Error_string(mpi->code, mpi->failure, &(int){0});
    return mpi->failure;
}

static const char *share(Communicator *self, char *notes, size_t stride, size_t own_bytes) {
    Mpi *mpi = (Mpi *)self;
    for (int step = 1; step < self->count; step++) {
        int peer = (self->rank + step) % self->count;
        start(mpi, &(Move){MOVE_SEND, peer, notes + (size_t)self->rank * stride, NULL, own_bytes}, NOTE_TAG);
        start(mpi, &(Move){MOVE_RECEIVE, peer, NULL, notes + (size_t)peer * stride, stride}, NOTE_TAG);
    }
    return finish(mpi);
}

// Messages start first, so that they travel while this rank copies.
static const char *make_moves(Communicator *self, const Move *moves, size_t count, void *stream) {
    (void)stream;
    Mpi *mpi = (Mpi *)self;
    for (const Move *move = moves; move < moves + count; move++)
        if (move->kind == MOVE_SEND || move->kind == MOVE_RECEIVE) start(mpi, move, PAYLOAD_TAG);
    for (const Move *move = moves; move < moves + count; move++) {
        if (move->kind == MOVE_COPY) memcpy(move->to, move->from, move->bytes);
        if (move->kind == MOVE_CLEAR) memset(move->to, 0, move->bytes);
    }
    return finish(mpi);
}

static int has_ended(void) {
    int ended;
    MPI_Finalized(&ended);
    return ended;
}

static void close_mpi(Communicator *self) {
    Mpi *mpi = (Mpi *)self;
    if (!has_ended()) MPI_Comm_free(&mpi->ranks);
    free(mpi->requests);
    free(mpi);
}

// MPI_Finalize waits for all ranks. A process that fails must not: without it, the launcher ends the job.
static void end_mpi(int status, void *starter) {
    if (status == 0 && getpid() == (pid_t)(size_t)starter && !has_ended()) MPI_Finalize();
}

static const char *start_mpi(void) {
    int started, threads;
    MPI_Initialized(&started);
    if (started) return has_ended() ? "MPI has been finalised" : NULL;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &threads) != MPI_SUCCESS)
        return "MPI does not start";
    on_exit(end_mpi, (void *)(size_t)getpid());
    return NULL;
}

CommunicatorEntry pliant_open_communicator;

// Works on a duplicate, so that its messages never meet the caller's.
const char *pliant_open_communicator(const void *given, Communicator **opened) {
    const char *failure = start_mpi();
    if (failure) return failure;
    MPI_Comm ranks = given ? *(const MPI_Comm *)given : MPI_COMM_WORLD;
    if (ranks == MPI_COMM_NULL) return "the communicator is MPI_COMM_NULL";
    Mpi *mpi = calloc(1, sizeof *mpi);
    if (!mpi || MPI_Comm_dup(ranks, &mpi->ranks) != MPI_SUCCESS) {
        free(mpi);
        return "the communicator cannot be duplicated";
    }
    mpi->interface = (Communicator){sizeof(Communicator), 0, 0, share, make_moves, close_mpi};
    MPI_Comm_set_errhandler(mpi->ranks, MPI_ERRORS_RETURN);
    MPI_Comm_rank(mpi->ranks, &mpi->interface.rank);
    MPI_Comm_size(mpi->ranks, &mpi->interface.count);
    *opened = &mpi->interface;
    return NULL;
}
