// Keeps a few points at which all the facts hold. What is false at one of them cannot be proved, so the
// search for a proof can stop there. Samples only ever make a search give up: nothing is concluded from them.
#include "arith/reason.h"

// Larger values could wrap when they are multiplied. Moves are tried for this many variables of a fact.
// A move must meet each condition since its variable came, so one that is very old stays where it is.
enum { MAX_SAMPLE_VALUE = 1 << 12, MAX_MOVED_VARIABLES = 6, MAX_RECHECKED = 256 };

static int64_t value_in_sample(const Atom *variable, void *sample) {
    // Some samples start out with tiny values and some with large ones.
    static const uint64_t spans[SAMPLE_COUNT] = {2, 4, 9, 23, 97, 251};
    int k = *(int *)sample;
    return (int64_t)(hash_mix(variable->hash, (uint64_t)k) % spans[k]) + atom_node(variable)->moves[k];
}

static int64_t value_at(const Expr *x, int sample) { return expr_evaluate(x, value_in_sample, &sample); }

// An attempt to make one sample meet one more condition, by moving one variable.
typedef struct {
    Arith *arith;
    int sample;
    AtomNode *variable;
} Repair;

static bool try_move(const Repair *r, Wide distance) {
    Arith *a = r->arith;
    Samples *samples = &a->facts->samples;
    int *move = &r->variable->moves[r->sample], before = *move;
    int age = r->variable->known.age, first = age && age <= samples->met ? age - 1 : samples->met;
    if (!distance || wide_abs(before + distance) > MAX_SAMPLE_VALUE || samples->met - first > MAX_RECHECKED)
        return false;
    *move += (int)distance;
    for (int k = samples->met; k >= first; k--) {
        const Expr *condition = samples->conditions.items[k].condition;
        if (expr_variables(condition) & r->variable->variables && !value_at(condition, r->sample)) {
            *move = before;
            return false;
        }
    }
    push(a, &samples->moves, (Move){move, before});
    return true;
}

// Moves to where a comparison changes its truth, supposing it to be linear in the variable.
static bool move_to_meet(const Repair *r, const Expr *condition) {
    const Atom *atom = expr_as_atom(condition);
    if (!atom || !(expr_variables(condition) & r->variable->variables)) return false;
    if (atom_is_junction(atom)) return move_to_meet(r, atom->args[0]) || move_to_meet(r, atom->args[1]);
    if (value_at(condition, r->sample)) return false;
    Wide here = value_at(atom->args[0], r->sample);
    r->variable->moves[r->sample]++;
    Wide slope = value_at(atom->args[0], r->sample) - here;
    r->variable->moves[r->sample]--;
    Wide root = wide_div(-here, slope), value = value_at(r->variable->alone, r->sample);
    return try_move(r, root) || try_move(r, root + 1) || try_move(r, root - 1) || try_move(r, 1 - value) ||
           try_move(r, -value);
}

typedef struct {
    int count;
    const Atom *at[MAX_MOVED_VARIABLES];
} Newest;

// The newest variables of x come first, since the fewest facts hold them in place.
static void gather_newest(Arith *a, const Expr *x, Newest *newest) {
    each_term (term, x)
        each_factor (factor, term) {
            for (int k = 0; k < atom_arity(*factor); k++) gather_newest(a, (*factor)->args[k], newest);
            if ((*factor)->kind != ATOM_VARIABLE) continue;
            const Atom *carried = *factor;
            int k = 0;
            for (; k < newest->count && newest->at[k] != carried; k++)
                if (carried != *factor || age_of_atom(a, newest->at[k]) < age_of_atom(a, carried)) {
                    const Atom *older = newest->at[k];
                    newest->at[k] = carried;
                    carried = older;
                }
            if (k == newest->count && k < MAX_MOVED_VARIABLES) newest->at[newest->count++] = carried;
        }
}

static bool repair(Arith *a, const Expr *condition, int sample) {
    Newest newest = {0};
    gather_newest(a, condition, &newest);
    for (int k = 0; k < newest.count; k++)
        if (move_to_meet(&(Repair){a, sample, atom_node(newest.at[k])}, condition)) return true;
    return false;
}

static void catch_up(Arith *a) {
    Samples *samples = &a->facts->samples;
    for (; samples->met < samples->conditions.count; samples->met++) {
        SampleCondition *next = &samples->conditions.items[samples->met];
        next->moves_before = samples->moves.count;
        next->lost_before = samples->lost;
        for (int k = 0; k < SAMPLE_COUNT; k++)
            if (!(samples->lost >> k & 1) && !value_at(next->condition, k) && !repair(a, next->condition, k))
                samples->lost |= 1U << k;
    }
}

void samples_require(Arith *a, const Expr *condition) {
    push(a, &a->facts->samples.conditions, (SampleCondition){condition});
}

void samples_restore(Arith *a, int count) {
    Samples *samples = &a->facts->samples;
    samples->conditions.count = count;
    if (samples->met <= count) return;
    const SampleCondition *first = &samples->conditions.items[count];
    while (samples->moves.count > first->moves_before) {
        const Move *move = &samples->moves.items[--samples->moves.count];
        *move->place = move->before;
    }
    samples->lost = first->lost_before;
    samples->met = count;
}

bool some_sample_is_below(Arith *a, const Expr *x, int64_t limit) {
    catch_up(a);
    for (int k = 0; k < SAMPLE_COUNT; k++)
        if (!(a->facts->samples.lost >> k & 1) && value_at(x, k) < limit) return true;
    return false;
}
