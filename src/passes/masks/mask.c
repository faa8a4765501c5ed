#include "passes/masks/mask.h"

#include <float.h>
#include <math.h>

#include "ir/transform.h"
#include "passes/masks/magnitude.h"
#include "passes/masks/tables.h"

static const double HUGE_PENALTY = 1e30; // hides a key under even a loose bound

// Whether x is monotone in its operand `k`, in one direction or the other, while the rest stay as they are.
static bool is_monotone(const Scalar *x, int k) {
    if (x->kind == SCALAR_SELECT) return k > 0;
    if (x->kind == SCALAR_CAST) return type_is_float(x->type);
    if (x->count == 2 && x->args[!k]->reduces) return false;
    Function f = x->function;
    return f == FN_ADD || f == FN_SUB || f == FN_MUL || f == FN_NEG || f == FN_MIN || f == FN_MAX ||
           f == FN_TANH || (f == FN_DIV && k == 0);
}

// Returns whether the score is monotone, and its parts can be evaluated outside any guards around them.
static bool collect_parts(Graph *g, Mask *mask) {
    Scalars parts = scalar_parts(g, mask->form.score);
    Map guarded = guarded_parts(g, &parts);
    each (part, parts) {
        const Scalar *x = *part;
        for (int k = 0; x->reduces && x != mask->form.dot && k < x->count; k++) {
            const Scalar *operand = x->args[k];
            if (operand->reduces ? !is_monotone(x, k)
                                 : map_get(&guarded, operand) && !loads_in_range(g, operand))
                return false;
            if (!operand->reduces) push(g, &mask->parts, operand);
        }
    }
    return true;
}

bool mask_mentions(const Mask *mask, const Expr *axis) {
    each (part, mask->parts)
        if (scalar_mentions(*part, axis)) return true;
    return false;
}

Mask *mask_of(Graph *g, Value *value) {
    Attention form;
    if (value->ragged || value->shape.rank > MAX_RANK / 2 || !match_attention(g, value, &form)) return NULL;
    Axes axes = domain_axes(g, value);
    Mask *mask =
        keep(g, Mask,
             {value, form, .axes = axes_without(g, &axes, &form.channels), reduction_axes(g, form.attend)});
    FactScope scope = enter_ranges(g, g->axes, &value->shape);
    enter_ranges(g, g->reduction_axes, form.attend->extents);
    bool understood = collect_parts(g, mask);
    facts_leave(g->arith, scope);
    return understood && mask_mentions(mask, g->reduction_axes[0]) ? mask : NULL;
}

// In x, or in the elementwise work that leads to it.
static bool has_huge_penalty(Graph *g, const Scalar *x) {
    Scalars pending = {0};
    Map seen = {0};
    push(g, &pending, x);
    while (pending.count) {
        Scalars parts = scalar_parts(g, pending.items[--pending.count]);
        each (part, parts) {
            const Value *source = (*part)->source;
            if ((*part)->kind == SCALAR_CONSTANT && type_is_float((*part)->type) &&
                fabs((*part)->number.real) >= HUGE_PENALTY)
                return true;
            if (!source || source->op != OP_COMPUTE || source->body->reduces || map_get(&seen, source))
                continue;
            map_put(g->job, &seen, source, source);
            push(g, &pending, source->body);
        }
    }
    return false;
}

// A causal part may have a huge penalty while that for padding is mild, so each part counts.
static bool needs_tight_bound(Graph *g, const Mask *mask) {
    bool huge = false, mild = false;
    each (part, mask->parts) {
        if (!type_is_float((*part)->type)) continue;
        bool has = has_huge_penalty(g, *part);
        huge |= has;
        mild |= !has && scalar_mentions(*part, g->reduction_axes[0]);
    }
    return mild || !huge;
}

const Scalar *bound_dots(Graph *g, Masks masks) {
    Magnitudes magnitudes = {g};
    const Scalar *bound = scalar_of(g, TYPE_F32, 0), *most = scalar_of(g, TYPE_F32, FLT_MAX);
    each (mask, masks) {
        magnitudes.tight = needs_tight_bound(g, *mask);
        bound = scalar_binary(g, FN_MAX, bound, dot_magnitude(&magnitudes, (*mask)->value, &(*mask)->form));
    }
    return tabulate(g, scalar_select(g, scalar_binary(g, FN_LT, bound, most), bound, most), &(Axes){0});
}

const Scalar *score_at(Graph *g, const Mask *mask, const Scalar *dot) {
    return scalar_replace(g, mask->form.score, mask->form.dot, dot);
}

void bound_score(Graph *g, Mask *mask, const Scalar *bound) {
    const Scalar *one = score_at(g, mask, bound), *other = score_at(g, mask, scalar_unary(g, FN_NEG, bound));
    mask->low = scalar_binary(g, FN_MIN, one, other);
    mask->high = scalar_binary(g, FN_MAX, one, other);
}

const Scalar *vanishes_beside(Graph *g, const Scalar *score, const Scalar *best) {
    return scalar_binary(g, FN_LT, score,
                         scalar_binary(g, FN_SUB, best, scalar_of(g, TYPE_F32, VANISHING_GAP)));
}

const Scalar *vanishes(Graph *g, const Mask *mask, const Scalar *score) {
    return vanishes_beside(g, score, reduce_over(g, FN_MAX, mask->low, &mask->axes, &mask->keys));
}

bool has_reach(const Mask *mask) {
    bool varies = false, shared = false;
    for (int k = 0; k < mask->axes.variables.rank; k++) {
        const Expr *axis = mask->axes.variables.at[k];
        varies |= mask_mentions(mask, axis) && axes_contain(&mask->form.queries, axis);
        shared |= !mask_mentions(mask, axis) && expr_is_constant(mask->axes.extents.at[k]);
    }
    return varies && shared && !mask->form.reach;
}

const Scalar *key_reach(Graph *g, const Mask *mask) {
    const Scalar *count = scalar_index(g, expr_offset(g->arith, g->reduction_axes[0], 1));
    const Scalar *needed = scalar_select(g, vanishes(g, mask, mask->high), scalar_of(g, TYPE_I64, 0), count);
    return reduce_over(g, FN_MAX, needed, &mask->axes, &mask->keys);
}
