// Works out, as values that run before the layers, which rows are live.
//
// A row is a candidate if the masks do not hide it, or if a dense value reads it and gives it weight. That
// is only a guess, and a test makes it right: whatever the scores are, no candidate may give weight to a key
// that is not one. Then candidates depend on candidates alone in every layer. Where it fails, all are live.
#include <math.h>

#include "ir/transform.h"
#include "passes/masks/padding.h"
#include "passes/masks/tables.h"

static const Scalar *truth(Graph *g, bool x) { return scalar_of(g, TYPE_BOOL, x); }
static const Scalar *both(Graph *g, const Scalar *x, const Scalar *y) {
    return x == y ? x : scalar_binary(g, FN_AND, x, y);
}

static const Scalar *either(Graph *g, const Scalar *x, const Scalar *y) {
    if (x == y || x == scalar_unary(g, FN_NOT, y)) return x == y ? x : truth(g, true);
    return scalar_binary(g, FN_OR, x, y);
}

// Each distinct term once: layers with the same mask give the same scalar.
static const Scalar *combined(Graph *g, Function combine, Scalars terms) {
    const Scalar *total = truth(g, combine == FN_AND);
    Map seen = {0};
    each (term, terms) {
        if (!map_get(&seen, *term)) total = scalar_binary(g, combine, total, *term);
        map_put(g->job, &seen, *term, *term);
    }
    return total;
}

// Gates: what decides whether a read matters, and is known before the layers run.

typedef struct {
    Skipping *s;
    Axes picking, others; // the value's axes that pick the packed rows that it reads, and the rest
    Map guarded;
} Gates;

static Gates gates_of(Skipping *s, const Value *value, const Scalar *body) {
    Graph *g = s->g;
    Scalars parts = scalar_parts(g, body), rows = {0};
    each (part, parts) {
        if (!(*part)->source || !map_get(&s->packed, (*part)->source)) continue;
        const Scalar *row[2];
        row_of_load(s, *part, row);
        push(g, &rows, row[0]);
        push(g, &rows, row[1]);
    }
    Axes axes = all_axes(g, value), picking = axes_among(g, &axes, rows.items, rows.count);
    return (Gates){s, picking, axes_without(g, &axes, &picking), guarded_parts(g, &parts)};
}

static bool is_gate(const Gates *gates, const Scalar *x) {
    Graph *g = gates->s->g;
    return !x->reduces && mentions_any(x, &gates->picking) && !mentions_any(x, &gates->others) &&
           !map_get(&gates->guarded, x) && !reads_only_constants(g, x) &&
           !reads_any(g, x, &gates->s->dependent);
}

// A dead row holds no number at all, so a product with a weight of 0 must not look at it.
static const Scalar *select_by_weight(Graph *g, const Scalar *x, void *context) {
    const Gates *gates = context;
    for (int k = 0; scalar_is_call(x, FN_MUL) && k < 2; k++) {
        if (!is_gate(gates, x->args[k]) || !reads_any(g, x->args[!k], &gates->s->packed)) continue;
        const Scalar *zero = scalar_of(g, x->type, 0);
        return scalar_select(g, scalar_binary(g, FN_EQ, x->args[k], zero), zero, x);
    }
    return x;
}

// The same for an attention, and the keys that none of its queries sees.
static const Scalar *select_by_mask(const Gates *gates, const Mask *mask) {
    Graph *g = gates->s->g;
    const Attention *form = &mask->form;
    Axes keys = axes_without(g, &gates->picking, &form->queries), rest = axes_without(g, &mask->axes, &keys);
    if (!axes_contain(&keys, g->reduction_axes[0])) return form->body;
    const Scalar *hidden = reduce_over(g, FN_AND, vanishes(g, mask, mask->high), &keys, &rest);
    const Scalar *score = scalar_select(g, hidden, scalar_of(g, TYPE_F32, -INFINITY), form->score);
    const Scalar *value = scalar_select(g, hidden, scalar_of(g, TYPE_F32, 0), form->value);
    return scalar_replace(g, form->body, form->attend,
                          scalar_attend(g, form->keys, score, value, form->attend->drops_nan));
}

static const Scalar *gated_body(Skipping *s, const Value *value) {
    Gates gates = gates_of(s, value, value->body);
    const Mask *mask = map_get(&s->mask_of, value);
    if (mask) return select_by_mask(&gates, mask);
    const Scalar *reduction = scalar_reduction(value->body);
    if (reduction && reduction->kind == SCALAR_ATTEND) return value->body;
    return scalar_rewrite(s->g, value->body, select_by_weight, &gates);
}

typedef struct {
    const Scalar *element, *matters;
    bool guarded;
} Use;
typedef Vec(Use) Uses;

// The loads of packed rows in x, each with the condition under which it counts.
static Uses uses_in(Skipping *s, const Value *value, const Scalar *x) {
    Graph *g = s->g;
    Gates gates = gates_of(s, value, x);
    Scalars parts = scalar_parts(g, x);
    Map matters = {0};
    Uses uses = {0};
    map_put(s->job, &matters, x, truth(g, true));
    for (int at = parts.count - 1; at >= 0; at--) {
        const Scalar *part = parts.items[at], *here = map_get(&matters, part);
        if (part->source && map_get(&s->packed, part->source))
            push(s, &uses, (Use){part, here, map_get(&gates.guarded, part)});
        const Scalar *gate =
            part->kind == SCALAR_SELECT && is_gate(&gates, part->args[0]) ? part->args[0] : NULL;
        for (int k = 0; k < part->count; k++) {
            const Scalar *there =
                gate && k ? both(g, here, k == 1 ? gate : scalar_unary(g, FN_NOT, gate)) : here;
            const Scalar *before = map_get(&matters, part->args[k]);
            map_put(s->job, &matters, part->args[k], before ? either(g, before, there) : there);
        }
    }
    return uses;
}

bool is_gated(Skipping *s, const Value *value) {
    Uses uses = uses_in(s, value, gated_body(s, value));
    each (use, uses)
        if (scalar_is(use->matters, 1)) return false;
    return uses.count;
}

// Rows that are read.

// Whether a use reads most rows whatever the inputs are, or rows that cannot be told in advance.
static bool reads_all(Skipping *s, const Value *value, const Use *use) {
    Graph *g = s->g;
    const Scalar *row[2];
    row_of_load(s, use->element, row);
    for (int k = 0; k < 2; k++)
        if (row[k]->reduces || reads_any(g, row[k], &s->dependent) ||
            (use->guarded && !scalar_expr(g, row[k])))
            return true;
    Axes axes = all_axes(g, value), moving = axes_among(g, &axes, &row[1], 1);
    return scalar_is(use->matters, 1) && row[1]->index &&
           expr_bounds(g->arith, axes_count(g, &moving)).high >
               expr_bounds(g->arith, s->rows.extents.at[1]).high / 2;
}

// Whether the use reads the row, and it counts.
static const Scalar *reads_row(Skipping *s, const Value *value, const Use *use) {
    Graph *g = s->g;
    const Scalar *row[2];
    row_of_load(s, use->element, row);
    Axes axes = all_axes(g, value), picking = axes_among(g, &axes, row, 2),
         others = axes_without(g, &axes, &picking);
    const Scalar *reads = reduce_over(g, FN_OR, use->matters, &picking, &others);
    // An axis that is the row's own needs no search.
    Axes own = {0};
    Shape replacements = {0};
    for (int k = 0; k < 2; k++) {
        const Expr *axis = row[k]->index;
        if (axis && axes_contain(&picking, axis) && !axes_contain(&own, axis) &&
            axes_among(g, &picking, &row[k], 1).extents.at[0] == s->rows.extents.at[k]) {
            axes_append(g, &own, axis, s->rows.extents.at[k]);
            shape_append(g, &replacements, s->rows.variables.at[k]);
        } else {
            reads = both(g, reads, scalar_binary(g, FN_EQ, row[k], scalar_index(g, s->rows.variables.at[k])));
        }
    }
    Axes searched = axes_without(g, &axes, &own);
    return reduce_over(g, FN_OR, scalar_substitute(g, reads, own.variables.at, &replacements), &s->rows,
                       &searched);
}

// Adds the rows that a dense value needs. Returns false if that is all of them.
static bool add_needs(Skipping *s, Value *value, Scalars *needs) {
    Graph *g = s->g;
    if (map_get(&s->packed, value) || !map_get(&s->dependent, value)) return true;
    if (value->base && map_get(&s->packed, value->base)) return false;
    each (extra, value->extra)
        if (reads_any(g, *extra, &s->packed)) return false;
    if (!reads_any(g, value->body, &s->packed)) return true;
    if (all_axes(g, value).variables.rank > MAX_RANK / 2) return false;

    const Scalar *body = gated_body(s, value);
    map_put(s->job, &s->gated, value, body);
    Uses uses = uses_in(s, value, body);
    each (use, uses) {
        if (reads_all(s, value, use)) return false;
        push(s, needs, reads_row(s, value, use));
    }
    return true;
}

// Rows that masks hide.

// The axes of a ragged attention's score, with its row in the variables of `rows` and without r0.
typedef struct {
    const RowAxes *own;
    Axes batch, position, others;
} ScoreAxes;

static ScoreAxes score_axes(Skipping *s, const Mask *mask) {
    ScoreAxes axes = {map_get(&s->packed, mask->value)};
    axes_append(s->g, &axes.batch, s->rows.variables.at[0], s->rows.extents.at[0]);
    axes_append(s->g, &axes.position, s->rows.variables.at[1], s->rows.extents.at[1]);
    axes.others = axes_without(s->g, &mask->axes, &(Axes){own_row(s->g, axes.own)});
    return axes;
}

// A row is hidden if the mask is much harder on its attending to itself than on another row's doing so.
static const Scalar *hides_row(Skipping *s, const Mask *mask) {
    Graph *g = s->g;
    ScoreAxes axes = score_axes(s, mask);
    const Scalar *score = in_row_variables(s, score_at(g, mask, scalar_of(g, TYPE_F32, 0)), axes.own);
    score = scalar_substitute(g, score, g->reduction_axes, &axes.position.variables);
    Axes rest = axes_join(g, axes.batch, &axes.others);
    const Scalar *best = reduce_over(g, FN_MAX, score, &rest, &axes.position);
    const Expr *has_scores = expr_lt(g->arith, expr_int(g->arith, 0), axes_count(g, &axes.others));
    return both(g, reduce_over(g, FN_AND, vanishes_beside(g, score, best), &s->rows, &axes.others),
                scalar_condition(g, has_scores));
}

// Whether some candidate of the sequence may give weight to a key that is no candidate.
static const Scalar *leaks(Skipping *s, const Mask *mask, const Scalar *candidate) {
    Graph *g = s->g;
    ScoreAxes axes = score_axes(s, mask);
    Shape key_row = own_row(g, axes.own);
    key_row.at[1] = g->reduction_axes[0];
    const Scalar *left_out = scalar_select(g, scalar_substitute(g, candidate, s->rows.variables.at, &key_row),
                                           scalar_of(g, TYPE_F32, -INFINITY), mask->high);
    const Scalar *harmless = vanishes(g, mask, reduce_over(g, FN_MAX, left_out, &mask->axes, &mask->keys));
    const Scalar *leak = both(g, candidate, scalar_unary(g, FN_NOT, in_row_variables(s, harmless, axes.own)));
    Axes queries = axes_join(g, axes.position, &axes.others);
    return reduce_over(g, FN_OR, leak, &axes.batch, &queries);
}

static void bound_scores(Skipping *s) {
    Masks all = {0};
    each (mask, s->masks) push(s, &all, *mask);
    each (mask, s->readers) push(s, &all, *mask);
    s->bound = bound_dots(s->g, all);
    each (mask, all) bound_score(s->g, *mask, s->bound);
}

const char *find_live_rows(Skipping *s) {
    Graph *g = s->g;
    each (output, g->outputs)
        if (g->padding == PADDING_KEEP && map_get(&s->packed, output->value))
            return formatted(g,
                             "padded rows are part of the output '%s'. If they are not wanted, set the "
                             "option padding to 'zero'",
                             output->name);

    graph_set_origin(g, s->masks.items[0]->value->origin);
    bound_scores(s);
    Scalars hidden = {0}, candidates = {0}, live = {0};
    each (value, s->values) {
        if (add_needs(s, *value, &candidates)) continue;
        // Outputs that were asked to have zeros get them even so.
        push(s, &candidates, truth(g, true));
        if (g->padding == PADDING_KEEP)
            return formatted(g, "%s reads rows whatever the mask says", origin_string(g, (*value)->origin));
    }
    each (mask, s->masks) push(s, &hidden, hides_row(s, *mask));
    s->padded = combined(g, FN_AND, hidden);
    push(s, &candidates, scalar_unary(g, FN_NOT, s->padded));
    const Scalar *candidate = tabulate(g, combined(g, FN_OR, candidates), &s->rows);
    push(s, &live, candidate);
    each (mask, s->masks) push(s, &live, leaks(s, *mask, candidate));
    s->live = combined(g, FN_OR, live);
    return NULL;
}
