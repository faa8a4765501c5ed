// Turns assumptions into ranges, values of atoms and a list of relations, all of which a scope can undo.
#include "arith/reason.h"

// Ranges can shrink by small steps for ever, as under x < y < x. Nor is a long sum worth the time.
enum { MAX_ROUNDS = 8, MAX_PROPAGATED_TERMS = 16 };

Checkpoint facts_checkpoint(const Arith *a) {
    const Facts *facts = a->facts;
    return (Checkpoint){facts->list.count, facts->changes.count, facts->samples.conditions.count,
                        facts->contradictory};
}

void facts_restore(Arith *a, Checkpoint checkpoint) {
    Facts *facts = a->facts;
    while (facts->changes.count > checkpoint.changes) {
        const Change *change = &facts->changes.items[--facts->changes.count];
        change->atom->known = change->before;
    }
    samples_restore(a, checkpoint.sample_conditions);
    while (facts->list.count > checkpoint.facts) related_pop(a);
    facts->contradictory = checkpoint.contradictory;
    facts->narrowed.count = 0;
    facts->stamp++;
}

static Known *change(Arith *a, const Atom *atom) {
    AtomNode *node = atom_node(atom);
    push(a, &a->facts->changes, (Change){node, node->known});
    a->facts->stamp++;
    return &node->known;
}

void facts_retire(Arith *a, const Atom *fact) { change(a, fact)->retired = true; }

void facts_narrow(Arith *a, const Atom *atom, Interval range) {
    Interval old = range_of_atom(a, atom);
    if (range.low <= old.low && range.high >= old.high) return;
    range = range_between(wide_max(range.low, old.low), wide_min(range.high, old.high));
    if (range.low > range.high) {
        a->facts->contradictory = true;
        return;
    }
    change(a, atom)->range = range;
    push(a, &a->facts->narrowed, atom);
    if (atom->kind == ATOM_VARIABLE && is_point(range)) facts_define(a, atom, expr_int(a, range.low));
}

static void record(Arith *a, const Expr *condition);
static void add_simplified(Arith *a, const Expr *condition);

void facts_define(Arith *a, const Atom *atom, const Expr *value) {
    if (known_of(atom)->value) return;
    change(a, atom)->value = value;
    const Expr *replaced = atom_alone(atom);
    Related related = related_to(replaced);
    for (int k = related.count - 1; k >= 0; k--) {
        const Atom *fact = related_fact(a, &related, k);
        if (known_of(fact)->retired || !expr_contains(atom_alone(fact), atom)) continue;
        facts_retire(a, fact);
        record(a, expr_substitute(a, atom_alone(fact), 1, &replaced, &value));
    }
}

static void give_ages(Arith *a, const Expr *x, int age) {
    each_term (term, x)
        each_factor (factor, term) {
            if ((*factor)->kind == ATOM_VARIABLE && !known_of(*factor)->age) change(a, *factor)->age = age;
            for (int k = 0; k < atom_arity(*factor); k++) give_ages(a, (*factor)->args[k], age);
        }
}

static void review(Arith *a, const Atom *fact);

static void list_fact(Arith *a, const Atom *fact) {
    if (known_of(fact)->listed) return;
    change(a, fact)->listed = true;
    related_push(a, fact);
    review(a, fact);
}

// The operand that a minimum, maximum or selection must be, judging by ranges alone.
static const Expr *forced_operand(Arith *a, const Atom *atom) {
    bool is_select = atom->kind == ATOM_SELECT;
    if (!is_select && !atom_is_extremum(atom)) return NULL;
    Interval range = range_of_atom(a, atom);
    for (int k = 0; k < 2; k++) {
        Interval operand = range_of(a, atom->args[is_select + k]);
        if (operand.high < range.low || operand.low > range.high) return atom->args[is_select + !k];
    }
    return NULL;
}

static const Expr *condition_for_operand(Arith *a, const Atom *atom, const Expr *operand) {
    const Expr *first = atom->args[0], *second = atom->args[1];
    if (atom->kind == ATOM_SELECT) return operand == second ? first : expr_not(a, first);
    const Expr *other = operand == first ? second : first;
    return atom->kind == ATOM_MIN ? expr_le(a, operand, other) : expr_le(a, other, operand);
}

// Lets what is known of an atom in a fact reach its operands.
static void explain(Arith *a, const Atom *atom) {
    if (atom->kind == ATOM_VARIABLE || known_of(atom)->value) return;
    const Expr *operand = forced_operand(a, atom);
    if (operand) {
        facts_define(a, atom, operand);
        record(a, condition_for_operand(a, atom, operand));
        return;
    }
    if (known_of(atom)->explained) return;
    Relations relations =
        defining_relations(a, atom, atom_is_division(atom) ? sure_sign(a, atom->args[1]) : 0);
    if (relations.count) change(a, atom)->explained = true;
    for (int k = 0; k < relations.count; k++)
        if (!expr_is_constant(relations.at[k])) list_fact(a, expr_as_atom(relations.at[k]));
}

static void review_disjunction(Arith *a, const Atom *fact) {
    for (int k = 0; k < 2; k++) {
        Interval side = range_of(a, fact->args[k]);
        if (!is_point(side)) continue;
        facts_retire(a, fact);
        if (!side.low) record(a, fact->args[!k]);
        return;
    }
}

static void review_disequality(Arith *a, const Atom *fact) {
    const Expr *x = fact->args[0];
    for (int sign = 1; sign >= -1; sign -= 2)
        if (surely_nonnegative(a, expr_scale(a, x, sign))) {
            facts_retire(a, fact);
            add_simplified(a, expr_lt(a, expr_int(a, 0), expr_scale(a, x, sign)));
            return;
        }
}

// Draws from a fact what the present ranges allow.
static void review(Arith *a, const Atom *fact) {
    const Expr *x = fact->args[0];
    if (a->facts->contradictory || !spend_fuel(a, 1)) return;
    a->facts->nesting++;
    if (fact->kind == ATOM_OR)
        review_disjunction(a, fact);
    else if (fact->kind == ATOM_NONZERO)
        review_disequality(a, fact);
    else if (x->count <= MAX_PROPAGATED_TERMS) {
        range_propagate(a, x, 1);
        if (fact->kind == ATOM_ZERO) range_propagate(a, x, -1);
        each_term (term, x)
            each_factor (factor, term) explain(a, *factor);
    }
    a->facts->nesting--;
}

static bool is_plain_bound(const Atom *fact) {
    return bounds_one_atom(fact) && fact->args[0]->terms[0].factors[0]->kind == ATOM_VARIABLE;
}

static void review_narrowed(Arith *a) {
    Facts *facts = a->facts;
    for (int round = 0; round < MAX_ROUNDS && facts->narrowed.count; round++) {
        Related related = {0};
        while (facts->narrowed.count)
            related_add(&related, atom_alone(facts->narrowed.items[--facts->narrowed.count]));
        for (int k = related.count - 1; k >= 0; k--) {
            const Atom *fact = related_fact(a, &related, k);
            if (!known_of(fact)->retired && !is_plain_bound(fact)) review(a, fact);
        }
    }
}

// The term of an equation to solve for. It has the newest variable, so that a size is never written in terms
// of a loop's variable, and its atom appears nowhere else.
static const Term *unknown_of(Arith *a, const Expr *x) {
    int newest = age_of_atom(a, leading_atom(a, x)), best_score = -1;
    const Term *best = NULL;
    each_term (term, x) {
        const Atom *atom = term->factors[0];
        if (term->degree > 1 || age_of_atom(a, atom) < newest || atom_is_condition(atom)) continue;
        if (expr_contains(expr_sub(a, x, expr_term(a, *term)), atom)) continue;
        int score = (wide_abs(term->coefficient) == 1 ? 2 * MAX_QUESTION_WEIGHT : 0) +
                    (atom->kind == ATOM_VARIABLE ? MAX_QUESTION_WEIGHT : atom_node(atom)->weight);
        if (score < best_score) continue;
        best = term;
        best_score = score;
    }
    return best;
}

// A new congruence may simplify the divisions in the facts before it, as it will those in questions.
static void restate_divisions(Arith *a, const Atom *congruence, int earlier) {
    Related related = related_to(atom_alone(congruence));
    for (int k = related.count - 1; k >= 0 && related.places[k] < earlier; k--) {
        const AtomNode *fact = atom_node(related_fact(a, &related, k));
        if (fact->kinds & 1U << ATOM_DIV && !fact->known.retired) record(a, fact->alone);
    }
}

static void add_equation(Arith *a, const Atom *fact) {
    const Expr *x = fact->args[0];
    const Term *unknown = x->count > 1 ? unknown_of(a, x) : NULL;
    if (!unknown || known_of(unknown->factors[0])->value) {
        int earlier = a->facts->list.count;
        list_fact(a, fact);
        if (bounds_one_atom(fact) && x->terms[0].factors[0]->kind == ATOM_MOD)
            restate_divisions(a, fact, earlier);
        return;
    }
    const Expr *multiple = expr_sub(a, expr_term(a, *unknown), x),
               *factor = expr_int(a, unknown->coefficient);
    const Expr *value = expr_div(a, multiple, factor);
    const Atom *atom = unknown->factors[0];
    if (expr_contains(value, atom)) value = NULL;
    if (value) facts_define(a, atom, value);
    record(a, expr_not(a, expr_mod(a, multiple, factor)));
    if (!value || atom->kind != ATOM_VARIABLE) list_fact(a, fact);
}

static bool lists_converse(const Arith *a, const Atom *inequality) {
    const Expr *x = inequality->args[0];
    Related related = related_to(x);
    for (int k = 0; k < related.count; k++) {
        const Atom *fact = related_fact(a, &related, k);
        const Expr *y = fact->args[0];
        if (expr_variables(x) == expr_variables(y) && fact->kind == ATOM_NONNEGATIVE &&
            (Wide)x->constant + y->constant == 0 && expr_same_terms(x, y, -1))
            return true;
    }
    return false;
}

static void add_simplified(Arith *a, const Expr *condition) {
    Facts *facts = a->facts;
    const Atom *fact = expr_as_atom(condition);
    if (expr_is(condition, 0)) facts->contradictory = true;
    if (!fact || facts->contradictory || known_of(fact)->listed) return;
    if (fact->kind == ATOM_AND) {
        record(a, fact->args[0]);
        record(a, fact->args[1]);
    } else if (facts->wary && fact->kind != ATOM_OR && search_refutes(a, fact, THOROUGH_STEPS))
        facts->contradictory = true;
    else if (fact->kind == ATOM_ZERO)
        add_equation(a, fact);
    else if (fact->kind == ATOM_NONNEGATIVE && fact->args[0]->count > 1 && lists_converse(a, fact))
        add_simplified(a, expr_not(a, fact->args[0]));
    else {
        list_fact(a, fact);
        // Ranges of numbers cannot hold these, so they are noted on the conditions themselves.
        if (fact->kind != ATOM_NONNEGATIVE) {
            facts_narrow(a, fact, (Interval){1, 1});
            const Atom *opposite = expr_as_atom(expr_not(a, condition));
            if (opposite) facts_narrow(a, opposite, (Interval){0, 0});
        }
    }
}

static void record(Arith *a, const Expr *condition) {
    if (!spend_fuel(a, 1)) return;
    const Atom *atom = expr_as_atom(condition);
    a->facts->nesting++;
    if (atom && atom->kind == ATOM_OR) {
        const Expr *first = simplified(a, atom->args[0]);
        condition = expr_or(a, first, simplified(a, atom->args[1]));
    } else if (atom && atom->kind != ATOM_AND)
        condition = simplified_operand(a, atom);
    add_simplified(a, condition);
    a->facts->nesting--;
}

static void learn_part(Arith *a, const Expr *condition) {
    const Atom *atom = expr_as_atom(condition);
    if (atom && atom->kind == ATOM_AND) {
        learn_part(a, atom->args[0]);
        learn_part(a, atom->args[1]);
        return;
    }
    if (a->interner->overflowed) return;
    samples_require(a, condition);
    Checkpoint before = facts_checkpoint(a);
    record(a, condition);
    review_narrowed(a);
    if (a->interner->overflowed) {
        facts_restore(a, before);
        a->interner->overflowed = false;
    }
    // Whatever came of it, the same condition is now known to hold.
    if (atom) change(a, atom)->range = (Interval){1, 1};
}

void facts_learn(Arith *a, const Expr *condition) {
    give_ages(a, condition, a->facts->samples.conditions.count + 1);
    learn_part(a, expr_truth(a, condition));
}

void facts_catch_up(Arith *a) {
    Facts *facts = a->facts;
    for (; facts->learnt < facts->assumptions.count; facts->learnt++) {
        Assumption *assumption = &facts->assumptions.items[facts->learnt];
        assumption->before = facts_checkpoint(a);
        facts->fuel = QUESTION_FUEL;
        const Expr *condition = assumption->premises->condition;
        if (condition->weight <= MAX_QUESTION_WEIGHT) facts_learn(a, condition);
        a->interner->overflowed = false;
    }
}

FactScope facts_enter(Arith *a) { return a->facts->assumptions.count; }

void facts_leave(Arith *a, FactScope scope) {
    Facts *facts = a->facts;
    if (scope < facts->learnt) {
        facts_restore(a, facts->assumptions.items[scope].before);
        facts->learnt = scope;
    }
    if (scope < facts->assumptions.count) facts->assumptions.count = scope;
}

const Premises *facts_premises(const Arith *a) {
    int count = a->facts->assumptions.count;
    return count ? a->facts->assumptions.items[count - 1].premises : NULL;
}

static bool same_premises(const void *left, const void *right) {
    const Premises *x = left, *y = right;
    return x->earlier == y->earlier && x->condition == y->condition;
}

void assume(Arith *a, const Expr *condition) {
    if (expr_is(condition, 1)) return;
    Premises wanted = {facts_premises(a), condition};
    uint64_t hash = hash_mix(condition->hash, (uintptr_t)wanted.earlier);
    const Premises *premises = map_find(&a->facts->premises, hash, &wanted, same_premises);
    if (!premises)
        map_add(a->job, &a->facts->premises, hash, premises = keep(a, Premises, wanted), same_premises);
    push(a, &a->facts->assumptions, (Assumption){premises});
}
