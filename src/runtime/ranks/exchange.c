// The service by which a model's code exchanges tensors: meet, compare sizes, and move the payload.
#include <inttypes.h>
#include <string.h>

#include "runtime/cuda/device.h"
#include "runtime/pool.h"
#include "runtime/ranks/ranks.h"

bool reserve_moves(const Exchanging *x, int64_t count) {
    Ranks *ranks = x->ranks;
    ranks->move_count = 0;
    return list_reserve(&ranks->moves, &ranks->move_capacity, (size_t)count, sizeof *ranks->moves) ||
           error_out_of_memory(&x->context->error);
}

void add_move(const Exchanging *x, MoveKind kind, int peer, const char *from, char *to, int64_t bytes) {
    if (bytes)
        x->ranks->moves[x->ranks->move_count++] = (Move){kind, x->group[peer], from, to, (size_t)bytes};
}

bool refuse_exchange(const Exchanging *x, const char *message, const int64_t *values) {
    const char *origin = x->context->model->info.steps[x->exchange->step].origin;
    return error_of_check(&x->context->error, origin, message, values);
}

static void append_sizes(const Exchanging *x, int rank) {
    pliant_error *error = &x->context->error;
    error_append(error, "rank %d has [", rank);
    for (int k = 0; k < x->exchange->size_count; k++)
        error_append(error, "%s%" PRId64, k ? ", " : "", note_of(x->ranks, rank)->words[k]);
    error_append(error, "]");
}

bool meet_for_exchange(const Exchanging *x, const NoteWords *pieces, int count) {
    const pliant_exchange *exchange = x->exchange;
    if (!ranks_meet(x->ranks, exchange->number, exchange->is_last, pieces, count, &x->context->error))
        return false;
    for (int at = 0; at < x->ranks->communicator->count; at++) {
        int rank = exchange->groups[at], root = exchange->groups[at - at % exchange->group_size];
        if (!memcmp(note_of(x->ranks, rank)->words, note_of(x->ranks, root)->words,
                    (size_t)exchange->size_count * sizeof(int64_t)))
            continue;
        refuse_exchange(x, "sizes disagree between ranks: ", NULL);
        append_sizes(x, root);
        error_append(&x->context->error, ", but ");
        append_sizes(x, rank);
        x->ranks->settled = true;
        return false;
    }
    return true;
}

static bool is_sent(pliant_exchange_kind kind, int from, int to) {
    if (kind == PLIANT_BROADCAST_FROM_ROOT || kind == PLIANT_SCATTER_FROM_ROOT) return from == 0;
    return kind != PLIANT_GATHER_TO_ROOT || to == 0;
}

static bool plan_dense_moves(const Exchanging *x) {
    const pliant_exchange *exchange = x->exchange;
    pliant_exchange_kind kind = exchange->kind;
    if (!reserve_moves(x, 2 * (int64_t)exchange->group_size) ||
        !meet_for_exchange(x, &(NoteWords){exchange->sizes, exchange->size_count}, 1))
        return false;
    bool splits = kind == PLIANT_ALL_TO_ALL || kind == PLIANT_SCATTER_FROM_ROOT;
    int64_t piece = splits ? exchange->bytes / exchange->group_size : exchange->bytes;
    for (int peer = 0; peer < exchange->group_size; peer++) {
        const char *from = (const char *)exchange->operands[0] + (splits ? peer * piece : 0);
        bool sends = is_sent(kind, x->peer, peer), receives = is_sent(kind, peer, x->peer);
        // What comes from the root is the whole result, and the root is peer 0.
        char *to = (char *)exchange->result + (receives || kind == PLIANT_GATHER_TO_ROOT ? peer * piece : 0);
        if (sends) add_move(x, peer == x->peer ? MOVE_COPY : MOVE_SEND, peer, from, to, piece);
        if (receives && peer != x->peer) add_move(x, MOVE_RECEIVE, peer, NULL, to, piece);
        if (!receives && kind == PLIANT_GATHER_TO_ROOT) add_move(x, MOVE_CLEAR, peer, NULL, to, piece);
    }
    return true;
}

int ranks_exchange(pliant_context *context, const pliant_exchange *exchange) {
    Ranks *ranks = context->model->ranks;
    Communicator *communicator = ranks->communicator;
    int64_t start = context->timing ? nanoseconds_now() : 0;
    void *operands[RAGGED_OPERANDS];
    pliant_exchange staged;
    if (context->device) {
        if (!device_begin_exchange(context->device, exchange, operands)) return 1;
        staged = *exchange;
        staged.operands = operands;
        exchange = &staged;
        communicator = ranks->device_communicator;
    }
    int at = 0;
    while (exchange->groups[at] != communicator->rank) at++;
    int peer = at % exchange->group_size;
    Exchanging x = {context, ranks, exchange, exchange->groups + at - peer, peer};
    if (!(exchange->kind == PLIANT_RAGGED_ALL_TO_ALL ? plan_ragged_moves(&x) : plan_dense_moves(&x)))
        return 1;

    const char *failure = communicator->move(communicator, ranks->moves, ranks->move_count, context->stream);
    if (failure) return !ranks_transport_failed(ranks, failure, &context->error);
    if (context->timing) context_add_time(context, exchange->step, nanoseconds_now() - start);
    return 0;
}
