// Joining the other ranks when a model is loaded, and keeping in step with them from run to run.
#include <stdlib.h>

#include "runtime/ranks/ranks.h"

// A note has room for any message.
enum { FIRST_STRIDE = 2048 };
_Static_assert(sizeof(RankNote) + sizeof(pliant_error) <= FIRST_STRIDE, "a failure must fit in a note");

// The plug-in is never unloaded, since it may have to end MPI when the process exits.
Ranks *ranks_open(const char *plugin, size_t size, const void *given, pliant_error *error) {
    Library library = {"the model's MPI plug-in, which needs the MPI that it was compiled with",
                       COMMUNICATOR_ENTRY_NAME};
    if (!library_open(&library, plugin, size, error)) return NULL;
    Communicator *communicator;
    const char *failure = ((CommunicatorEntry *)library.entry)(given, &communicator);
    if (failure) {
        error_set(error, PLIANT_DEVICE_FAILED, "cannot join the other ranks: %s", failure);
        return NULL;
    }
    Ranks *ranks = malloc(sizeof *ranks);
    char *notes = notes_new(communicator->count, FIRST_STRIDE);
    if (ranks && notes) {
        *ranks = (Ranks){communicator, notes, FIRST_STRIDE, .running = PTHREAD_MUTEX_INITIALIZER};
        return ranks;
    }
    communicator->close(communicator);
    free(notes);
    free(ranks);
    error_out_of_memory(error);
    return NULL;
}

void ranks_close(Ranks *ranks) {
    if (ranks->device_communicator) ranks->device_communicator->close(ranks->device_communicator);
    ranks->communicator->close(ranks->communicator);
    free(ranks->notes);
    free(ranks->moves);
    free(ranks);
}

bool ranks_compare_files(Ranks *ranks, uint64_t checksum, pliant_error *error) {
    if (!ranks_meet(ranks, AT_LOADING, true, &(NoteWords){&(int64_t){(int64_t)checksum}, 1}, 1, error))
        return false;
    for (int rank = 1; rank < ranks->communicator->count; rank++)
        if (note_of(ranks, rank)->words[0] != note_of(ranks, 0)->words[0])
            return error_set(
                error, PLIANT_UNSUPPORTED,
                "rank 0 and rank %d hold different files; compile once, and give every rank a copy", rank);
    return true;
}

bool ranks_begin_run(pliant_context *context) {
    Ranks *ranks = context->model->ranks;
    if (!ranks) return true;
    // Two runs at once could pair up differently on each rank. The second still waits its turn to say so.
    bool is_alone = pthread_mutex_trylock(&ranks->running) == 0;
    if (!is_alone) pthread_mutex_lock(&ranks->running);
    ranks->settled = false;
    return is_alone || error_set(&context->error, PLIANT_BAD_ARGUMENT,
                                 "two threads ran the model at once, but ranks take one run at a time");
}

// A rank that failed tells the others at whichever meeting they come to next.
void ranks_settle_run(pliant_context *context) {
    Ranks *ranks = context->model->ranks;
    if (ranks && !ranks->settled) ranks_meet(ranks, AT_END_OF_RUN, true, NULL, 0, &context->error);
}

void ranks_end_run(pliant_context *context) {
    if (!context->model->ranks) return;
    ranks_settle_run(context);
    pthread_mutex_unlock(&context->model->ranks->running);
}
