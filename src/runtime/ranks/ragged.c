// The direct ragged all-to-all. A note holds all of a rank's slots, so after one meeting every rank can check
// what every other would get, and a fault needs no second one to be known.
#include <stdlib.h>

#include "runtime/ranks/ragged_messages.h"
#include "runtime/ranks/ranks.h"

// A rank's note, after the sizes that agree. The first of those is the number of slots.
typedef struct {
    int64_t count, output_rows;
    const int64_t *send_sizes, *output_offsets, *recv_sizes;
} Slots;

static Slots slots_of(const Exchanging *x, int rank) {
    const int64_t *words = note_of(x->ranks, rank)->words, *own = words + x->exchange->size_count;
    int64_t count = words[0];
    return (Slots){count, own[0], own + 1, own + 1 + count, own + 1 + 2 * count};
}

typedef struct {
    int64_t first, count;
} Rows;

static bool is_inside(Rows rows, int64_t all) {
    return !rows.count || (rows.count > 0 && rows.first >= 0 && rows.first <= all - rows.count);
}

// What the sender says of the rows that arrive in a slot of a group's peer.
static Rows arriving(const Exchanging *x, const int *group, int peer, int64_t slot) {
    int64_t updates = slots_of(x, group[peer]).count / x->exchange->group_size;
    Slots sender = slots_of(x, group[slot / updates]);
    int64_t theirs = peer * updates + slot % updates;
    return (Rows){sender.output_offsets[theirs], sender.send_sizes[theirs]};
}

static int compare_rows(const void *left, const void *right) {
    int64_t one = ((const Rows *)left)->first, other = ((const Rows *)right)->first;
    return (one > other) - (one < other);
}

// Lists the arrivals that are not empty, from the first row to the last, and returns how many there are.
static int64_t sort_arrivals(const Exchanging *x, const int *group, int peer, Rows *sorted) {
    int64_t count = 0;
    bool in_order = true;
    for (int64_t slot = 0; slot < slots_of(x, group[peer]).count; slot++) {
        Rows rows = arriving(x, group, peer, slot);
        if (!rows.count) continue;
        in_order &= !count || sorted[count - 1].first <= rows.first;
        sorted[count++] = rows;
    }
    if (!in_order) qsort(sorted, (size_t)count, sizeof *sorted, compare_rows);
    return count;
}

static bool overlap(Rows one, Rows other) {
    return one.count && other.count && one.first < other.first + other.count &&
           other.first < one.first + one.count;
}

static bool refuse_overlap(const Exchanging *x, const int *group, int peer) {
    for (int64_t one = 0;; one++)
        for (int64_t other = one + 1; other < slots_of(x, group[peer]).count; other++)
            if (overlap(arriving(x, group, peer, one), arriving(x, group, peer, other)))
                return refuse_exchange(x, RAGGED_OVERLAP("{}"), (int64_t[]){one, other});
}

static bool check_arrivals(const Exchanging *x, const int *group, int peer, Rows *sorted) {
    Slots own = slots_of(x, group[peer]);
    for (int64_t slot = 0; slot < own.count; slot++) {
        int64_t sent = arriving(x, group, peer, slot).count;
        if (sent != own.recv_sizes[slot])
            return refuse_exchange(x, RAGGED_SIZES_DISAGREE("{}"),
                                   (int64_t[]){slot, own.recv_sizes[slot], sent});
    }
    for (int64_t slot = 0; slot < own.count; slot++) {
        Rows rows = arriving(x, group, peer, slot);
        if (!is_inside(rows, own.output_rows))
            return refuse_exchange(x, RAGGED_BAD_DESTINATION("{}"),
                                   (int64_t[]){slot, rows.count, rows.first, own.output_rows});
    }
    int64_t count = sort_arrivals(x, group, peer, sorted);
    for (int64_t at = 1; at < count; at++)
        if (overlap(sorted[at - 1], sorted[at])) return refuse_overlap(x, group, peer);
    return true;
}

// The error is that of the lowest rank, as if it had failed a check of its own.
static bool check_all_arrivals(const Exchanging *x, Rows *sorted) {
    const pliant_exchange *exchange = x->exchange;
    int count = x->ranks->communicator->count, lowest = count;
    for (int at = 0; at < count; at++) {
        int peer = at % exchange->group_size, rank = exchange->groups[at];
        if (rank < lowest && !check_arrivals(x, exchange->groups + at - peer, peer, sorted)) lowest = rank;
    }
    if (lowest == count) return true;
    pliant_error own = x->context->error;
    x->ranks->settled = true;
    return error_of_rank(&x->context->error, lowest, own.status, own.message);
}

static bool check_departures(const Exchanging *x) {
    const pliant_exchange *exchange = x->exchange;
    const int64_t *offsets = exchange->operands[INPUT_OFFSETS], *sizes = exchange->operands[SEND_SIZES];
    for (int64_t slot = 0; slot < exchange->sizes[0]; slot++)
        if (!is_inside((Rows){offsets[slot], sizes[slot]}, exchange->input_rows))
            return refuse_exchange(x, RAGGED_BAD_SOURCE("{}"),
                                   (int64_t[]){slot, sizes[slot], offsets[slot], exchange->input_rows});
    return true;
}

static void move_slices(const Exchanging *x) {
    const pliant_exchange *exchange = x->exchange;
    const int64_t *offsets = exchange->operands[INPUT_OFFSETS], *sizes = exchange->operands[SEND_SIZES];
    int64_t count = exchange->sizes[0], row = exchange->bytes;
    for (int64_t slot = 0; slot < count; slot++) {
        int peer = (int)(slot / (count / exchange->group_size));
        Rows rows = arriving(x, x->group, x->peer, slot);
        const char *from = (const char *)exchange->operands[INPUT] + (sizes[slot] ? offsets[slot] * row : 0);
        char *to = (char *)exchange->result + (rows.count ? rows.first * row : 0);
        add_move(x, peer == x->peer ? MOVE_COPY : MOVE_SEND, peer, from, to, sizes[slot] * row);
        if (peer != x->peer) add_move(x, MOVE_RECEIVE, peer, NULL, to, rows.count * row);
    }
}

// Only the rows that nothing lands on are copied from `output`.
static void keep_other_rows(const Exchanging *x, Rows *sorted) {
    const pliant_exchange *exchange = x->exchange;
    int64_t count = sort_arrivals(x, x->group, x->peer, sorted), row = exchange->bytes, done = 0;
    for (int64_t at = 0; at <= count; at++) {
        Rows next = at < count ? sorted[at] : (Rows){exchange->output_rows};
        add_move(x, MOVE_COPY, x->peer, (const char *)exchange->operands[OUTPUT] + done * row,
                 (char *)exchange->result + done * row, (next.first - done) * row);
        done = next.first + next.count;
    }
}

bool plan_ragged_moves(const Exchanging *x) {
    const pliant_exchange *exchange = x->exchange;
    int64_t count = exchange->sizes[0];
    NoteWords pieces[] = {{exchange->sizes, exchange->size_count},
                          {&exchange->output_rows, 1},
                          {exchange->operands[SEND_SIZES], count},
                          {exchange->operands[OUTPUT_OFFSETS], count},
                          {exchange->operands[RECV_SIZES], count}};
    if (!check_departures(x) || !reserve_moves(x, 3 * count + 1) ||
        !meet_for_exchange(x, pieces, sizeof pieces / sizeof *pieces))
        return false;
    // A slot takes three words of a note, and only two here.
    Rows *sorted = (Rows *)spare_note(x->ranks);
    if (!check_all_arrivals(x, sorted)) return false;
    move_slices(x);
    keep_other_rows(x, sorted);
    return true;
}
