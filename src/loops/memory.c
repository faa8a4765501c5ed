// The memory plan. Sizes are symbolic, so temporaries share slots and not offsets: the runtime keeps one
// block for each slot, as large as it has had to be.
#include "loops/plan.h"

enum { WEIGHT_ALIGNMENT = 64, SMALL_WEIGHT_BYTES = 32 << 10, MAX_COMPARED_SLOTS = 32, MAX_LISTED_SIZES = 8 };

// Large weights lie in order of use with nothing between them, so that reading ahead finds the next layer's.
static void place_weights(Plan *plan) {
    Storage *previous = NULL;
    for (int large = 0; large <= 1; large++)
        each (weight, plan->weights) {
            int64_t bytes = value_bytes(plan->g, (*weight)->tensor)->constant;
            if ((bytes > SMALL_WEIGHT_BYTES) != large) continue;
            if (previous) previous->following_bytes = bytes;
            previous = *weight;
            (*weight)->index = plan->weight_bytes;
            plan->weight_bytes += (bytes + WEIGHT_ALIGNMENT - 1) / WEIGHT_ALIGNMENT * WEIGHT_ALIGNMENT;
        }
}

typedef Vec(int) Slots;
typedef enum { MAY_BE_SMALLER, LARGE_ENOUGH, SAME_SIZE } Fit;

static int count_listed(const Expr *size) {
    const Atom *atom = expr_as_atom(size);
    return atom && atom->kind == ATOM_MAX ? count_listed(atom->args[0]) + count_listed(atom->args[1]) : 1;
}

// A slot may hold any number of unrelated sizes in turn, and each question about it would cost more.
static const Expr *widened(Arith *a, const Expr *held, const Expr *bytes) {
    if (count_listed(held) >= MAX_LISTED_SIZES) held = expr_variable(a, "<earlier sizes>");
    return expr_simplify(a, expr_max(a, held, bytes));
}

// Prefers a free slot that is known to be large enough, and then the latest freed, as it is in the cache.
static int take_slot(Plan *plan, Slots *free_slots, const Expr *bytes) {
    Arith *a = plan->g->arith;
    if (!free_slots->count) {
        push(plan, &plan->slot_bytes, bytes);
        return plan->slot_bytes.count - 1;
    }
    int last = free_slots->count - 1, best = last;
    Fit best_fit = MAY_BE_SMALLER;
    for (int at = last; at >= 0 && at > last - MAX_COMPARED_SLOTS && best_fit != SAME_SIZE; at--) {
        const Expr *held = plan->slot_bytes.items[free_slots->items[at]];
        Fit fit = held == bytes                        ? SAME_SIZE
                  : proves(a, expr_le(a, bytes, held)) ? LARGE_ENOUGH
                                                       : MAY_BE_SMALLER;
        if (fit > best_fit) best = at, best_fit = fit;
    }
    int slot = free_slots->items[best];
    for (free_slots->count--; best < last; best++) free_slots->items[best] = free_slots->items[best + 1];
    if (best_fit == MAY_BE_SMALLER)
        plan->slot_bytes.items[slot] = widened(a, plan->slot_bytes.items[slot], bytes);
    return slot;
}

static bool is_plain_slot(const Storage *storage) {
    return storage->area == IN_SLOT && !storage->given_away && storage->tensor->op != OP_CELL;
}

Storage *spent_original(const Plan *plan, const Storage *copy) {
    const Kernel *kernel = plan->steps.items[copy->first_step].kernel;
    Storage *source = kernel && kernel->copied ? storage_of(plan, kernel->copied) : NULL;
    return source && source->area == IN_SLOT && source->last_step == copy->first_step ? source : NULL;
}

// Drops each copy of a temporary that nothing reads afterwards, which makes a scatter update it in place.
static void elide_copies(Plan *plan) {
    for (int at = plan->temporaries.count - 1; at >= 0; at--) {
        Storage *copy = plan->temporaries.items[at];
        Storage *source = is_plain_slot(copy) ? spent_original(plan, copy) : NULL;
        if (!source || !is_plain_slot(source)) continue;
        copy->continues = source;
        source->last_step = copy->last_step;
        plan->steps.items[copy->first_step].kernel->root = NULL;
    }
}

void plan_memory(Plan *plan) {
    place_weights(plan);
    elide_copies(plan);
    if (plan->on_device) bundle_steps(plan);
    Slots free_slots = {0}, *freed_after = allocate(plan, Slots, plan->steps.count);
    int step = 0;
    each (temporary, plan->temporaries) {
        Storage *storage = *temporary;
        if (storage->continues) storage->index = storage->continues->index;
        if (storage->area != IN_SLOT || storage->continues) continue;
        for (; step < storage->first_step; step++)
            each (slot, freed_after[step]) push(plan, &free_slots, *slot);
        // What a loop has already done with a slot, it does again in the next iteration.
        storage->index = take_slot(plan, storage->lasting ? &(Slots){0} : &free_slots,
                                   value_bytes(plan->g, storage->tensor));
        while (is_joined(plan, storage->last_step)) storage->last_step++;
        push(plan, &freed_after[storage->last_step], (int)storage->index);
    }
}
