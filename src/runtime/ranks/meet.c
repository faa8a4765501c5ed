// Meetings: every rank reads every rank's note.
#include <stdlib.h>
#include <string.h>

#include "runtime/ranks/ranks.h"

bool ranks_transport_failed(Ranks *ranks, const char *reason, pliant_error *error) {
    ranks->settled = true;
    return error_set(error, PLIANT_DEVICE_FAILED, "rank %d cannot reach the others: %s",
                     ranks->communicator->rank, reason);
}

bool error_of_rank(pliant_error *error, int rank, pliant_status status, const char *message) {
    return error_set(error, status, "rank %d: %s", rank, message);
}

char *notes_new(int ranks, size_t stride) { return calloc((size_t)ranks + 1, stride); }

static size_t note_bytes(int64_t words) { return sizeof(RankNote) + (size_t)words * sizeof(int64_t); }

// Returns its bytes. Words that do not fit are left out.
static size_t write_note(Ranks *ranks, int place, bool is_last, const NoteWords *pieces, int count,
                         const pliant_error *error) {
    RankNote *note = note_of(ranks, ranks->communicator->rank);
    *note = (RankNote){(int16_t)error->status, is_last, place};
    if (error->status) return (size_t)(stpcpy((char *)note->words, error->message) + 1 - (char *)note);
    for (int k = 0; k < count; k++) note->length += pieces[k].count;
    if (note_bytes(note->length) > ranks->stride) return sizeof *note;
    int64_t *word = note->words;
    for (const NoteWords *piece = pieces; piece < pieces + count; piece++)
        for (int64_t k = 0; k < piece->count; k++) *word++ = piece->words[k];
    return note_bytes(note->length);
}

static void append_place(pliant_error *error, int rank, int place) {
    if (place == AT_END_OF_RUN)
        error_append(error, "rank %d has finished", rank);
    else
        error_append(error, "rank %d is at exchange %d", rank, place);
}

static bool read_notes(Ranks *ranks, pliant_error *error) {
    int count = ranks->communicator->count;
    for (int rank = 0; rank < count; rank++) {
        const RankNote *note = note_of(ranks, rank);
        if (note->status)
            return error_of_rank(error, rank, (pliant_status)note->status, (const char *)note->words);
    }
    for (int rank = 1; rank < count; rank++) {
        if (note_of(ranks, rank)->place == note_of(ranks, 0)->place) continue;
        error_set(error, PLIANT_CHECK_FAILED, "the ranks took different paths: ");
        append_place(error, 0, note_of(ranks, 0)->place);
        error_append(error, ", but ");
        append_place(error, rank, note_of(ranks, rank)->place);
        error_append(error, "; a branch or a loop around a collective must go the same way on all");
        return false;
    }
    return true;
}

// A rank may have no memory for longer notes, so the stride changes only once all have said that they do.
static bool lengthen_notes(Ranks *ranks, int place, size_t stride, pliant_error *error) {
    char *notes = notes_new(ranks->communicator->count, stride);
    if (!notes) error_out_of_memory(error);
    bool all_can = ranks_meet(ranks, place, false, NULL, 0, error);
    free(all_can ? ranks->notes : notes);
    if (all_can) ranks->notes = notes, ranks->stride = stride;
    return all_can;
}

bool ranks_meet(Ranks *ranks, int place, bool is_last, const NoteWords *pieces, int count,
                pliant_error *error) {
    Communicator *communicator = ranks->communicator;
    size_t bytes = write_note(ranks, place, is_last, pieces, count, error), longest = 0;
    const char *failure = communicator->share(communicator, ranks->notes, ranks->stride, bytes);
    if (failure) return ranks_transport_failed(ranks, failure, error);
    ranks->settled = true;
    if (!read_notes(ranks, error)) return false;
    for (int rank = 0; rank < communicator->count; rank++) {
        const RankNote *note = note_of(ranks, rank);
        ranks->settled &= note->is_last;
        if (note_bytes(note->length) > longest) longest = note_bytes(note->length);
    }
    return longest <= ranks->stride || (lengthen_notes(ranks, place, 2 * longest, error) &&
                                        ranks_meet(ranks, place, is_last, pieces, count, error));
}
