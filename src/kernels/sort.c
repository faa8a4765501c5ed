// sort_positions sets aside the keys that cannot be among the first, and sorts the rest by radix.
#include "kernels.h"

enum {
    SELECTION_RATIO = 8,  // selecting pays when at most one key in this many is wanted
    INSERTION_LIMIT = 48, // up to this many keys, counting digits costs more than it saves
    DIGIT_BITS = 8,
    DIGITS = 1 << DIGIT_BITS,
};

// Keys, each with the position that it came from.
typedef struct {
    u64 *keys, *positions;
} Items;

static u64 lesser(u64 x, u64 y) { return x < y ? x : y; }
static u64 greater(u64 x, u64 y) { return x < y ? y : x; }

// Puts a lesser `key` in the place of the greatest item of a heap. A small one is kept in descending order,
// which takes more steps, but no branch that is hard to predict.
static void replace_greatest(u64 *heap, i64 count, u64 key) {
    if (count <= INSERTION_LIMIT) {
        for (i64 at = 0; at + 1 < count; at++) heap[at] = lesser(heap[at], greater(heap[at + 1], key));
        heap[count - 1] = lesser(heap[count - 1], key);
        return;
    }
    i64 hole = 0;
    for (i64 child = 1; child < count; child = 2 * hole + 1) {
        child += child + 1 < count && heap[child + 1] > heap[child];
        if (heap[child] <= key) break;
        heap[hole] = heap[child];
        hole = child;
    }
    heap[hole] = key;
}

// Moves the `count` least keys to the front, in their original order. Of equal keys the earliest stay.
// Only those that ever enter the heap are looked at twice.
static void select_least(Items items, i64 length, i64 count, u64 *heap) {
    for (i64 at = 0; at < count; at++) heap[at] = ~(u64)0;
    i64 entered = 0;
    u64 limit = heap[0];
    for (i64 at = 0; at < length; at++) {
        u64 key = items.keys[at];
        if (key >= limit && at >= count) continue;
        replace_greatest(heap, count, key);
        limit = heap[0];
        items.keys[entered] = key;
        items.positions[entered++] = (u64)at;
    }
    i64 ties = 0;
    for (i64 at = 0; at < count; at++) ties += heap[at] == limit;
    for (i64 at = 0, kept = 0; kept < count; at++) {
        u64 key = items.keys[at];
        if (key > limit || (key == limit && ties-- <= 0)) continue;
        items.keys[kept] = key;
        items.positions[kept++] = items.positions[at];
    }
}

static Items sort_by_insertion(Items items, i64 length) {
    for (i64 at = 1; at < length; at++) {
        u64 key = items.keys[at], position = items.positions[at];
        i64 hole = at;
        for (; hole > 0 && items.keys[hole - 1] > key; hole--) {
            items.keys[hole] = items.keys[hole - 1];
            items.positions[hole] = items.positions[hole - 1];
        }
        items.keys[hole] = key;
        items.positions[hole] = position;
    }
    return items;
}

static void distribute_by_digit(Items from, i64 length, int shift, Items to) {
    i64 starts[DIGITS + 1];
    for (int digit = 0; digit <= DIGITS; digit++) starts[digit] = 0;
    for (i64 at = 0; at < length; at++) starts[(from.keys[at] >> shift) % DIGITS + 1]++;
    for (int digit = 1; digit < DIGITS; digit++) starts[digit] += starts[digit - 1];
    for (i64 at = 0; at < length; at++) {
        i64 place = starts[(from.keys[at] >> shift) % DIGITS]++;
        to.keys[place] = from.keys[at];
        to.positions[place] = from.positions[at];
    }
}

// Returns whichever of `items` and `other` holds the result. Digits that all keys share are skipped.
static Items sort_by_radix(Items items, i64 length, Items other) {
    u64 varying = 0;
    for (i64 at = 1; at < length; at++) varying |= items.keys[at] ^ items.keys[0];
    for (int shift = 0; shift < 64; shift += DIGIT_BITS) {
        if ((varying >> shift) % DIGITS == 0) continue;
        distribute_by_digit(items, length, shift, other);
        Items emptied = items;
        items = other;
        other = emptied;
    }
    return items;
}

void sort_positions(u64 *keys, i64 length, i64 count, u64 *spare, i64 *positions) {
    if (count == 0) return;
    Items items = {keys, spare}, other = {spare + length, spare + 2 * length};
    if (count <= length / SELECTION_RATIO) {
        select_least(items, length, count, other.keys);
        length = count;
    } else {
        for (i64 at = 0; at < length; at++) items.positions[at] = (u64)at;
    }
    items =
        length <= INSERTION_LIMIT ? sort_by_insertion(items, length) : sort_by_radix(items, length, other);
    for (i64 at = 0; at < count; at++) positions[at] = (i64)items.positions[at];
}
