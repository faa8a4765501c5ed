#include "ir/forms.h"

#include <math.h>

#include "ir/transform.h"

void axes_append(Graph *g, Axes *axes, const Expr *variable, const Expr *extent) {
    shape_append(g, &axes->variables, variable);
    shape_append(g, &axes->extents, extent);
}

bool axes_contain(const Axes *axes, const Expr *variable) {
    for (int k = 0; k < axes->variables.rank; k++)
        if (axes->variables.at[k] == variable) return true;
    return false;
}

Axes axes_join(Graph *g, Axes first, const Axes *second) {
    for (int k = 0; k < second->variables.rank; k++)
        axes_append(g, &first, second->variables.at[k], second->extents.at[k]);
    return first;
}

Axes shape_axes(Graph *g, const Shape *shape) {
    Axes axes = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        if (!expr_is(shape->at[axis], 1)) axes_append(g, &axes, g->axes[axis], shape->at[axis]);
    return axes;
}

Axes domain_axes(Graph *g, const Value *value) { return shape_axes(g, &value->domain); }

Axes reduction_axes(Graph *g, const Scalar *reduction) {
    Axes axes = {0};
    for (int k = 0; k < reduction->extents->rank; k++)
        axes_append(g, &axes, bound_axes(g, reduction)[k], reduction->extents->at[k]);
    return axes;
}

const Scalar *scalar_at_offset(Graph *g, const Scalar *x, const Axes *axes, const Expr *offset) {
    Shape position = unflatten(g, offset, &axes->extents);
    return scalar_substitute(g, x, axes->variables.at, &position);
}

Value *stored_table(Graph *g, const Scalar *x, const Axes *axes) {
    Shape position = axes_of(g, axes->variables.rank);
    x = scalar_substitute(g, x, axes->variables.at, &position);
    return graph_build(g, (Value){OP_COMPUTE, x->type, axes->extents, .body = x, .stored = true});
}

bool reads_only_constants(Graph *g, const Scalar *x) {
    Scalars parts = scalar_parts(g, x);
    bool reads = false;
    each (part, parts) {
        if ((*part)->source && (*part)->source->op != OP_CONSTANT) return false;
        reads |= (*part)->kind == SCALAR_LOAD;
    }
    return reads;
}

Map guarded_parts(Graph *g, const Scalars *parts) {
    Map guarded = {0};
    for (int at = parts->count - 1; at >= 0; at--) {
        const Scalar *part = parts->items[at];
        if (!scalar_is_guard(part) && !map_get(&guarded, part)) continue;
        for (int k = 0; k < part->count; k++) map_put(g->job, &guarded, part->args[k], part);
    }
    return guarded;
}

const Scalar *unguarded_reduction_in(Graph *g, const Scalar *x) {
    const Scalar *reduction = scalar_reduction(x);
    if (!reduction) return NULL;
    Scalars parts = scalar_parts(g, x);
    Map guarded = guarded_parts(g, &parts);
    return map_get(&guarded, reduction) ? NULL : reduction;
}

const Scalar *unguarded_reduction(Graph *g, const Value *value) {
    return value->op == OP_COMPUTE ? unguarded_reduction_in(g, value->body) : NULL;
}

// Weights make the best right side, as they are packed once. Failing that, it is the side along the last
// axis.
static int right_operand(Graph *g, const Scalar *product, const Axes *axes) {
    bool first = reads_only_constants(g, product->args[0]),
         second = reads_only_constants(g, product->args[1]);
    if (first != second) return second;
    return scalar_mentions(product->args[1], axes->variables.at[axes->variables.rank - 1]);
}

static void find_narrow_sides(Matmul *matmul) {
    if (matmul->left->kind != SCALAR_CAST || matmul->right->kind != SCALAR_CAST) return;
    const Scalar *left = matmul->left->args[0], *right = matmul->right->args[0];
    bool pairs = matmul->sum->type == TYPE_F32 && left->type == TYPE_BF16 && right->type == TYPE_BF16;
    bool quads = matmul->sum->type == TYPE_I32 && left->type == TYPE_U8 && right->type == TYPE_I8;
    if (pairs || quads) matmul->left = left, matmul->right = right;
}

bool match_product(Graph *g, const Value *value, Matmul *matmul) {
    const Scalar *sum = unguarded_reduction(g, value);
    Axes axes = domain_axes(g, value);
    if (!sum || sum->function != FN_ADD || !scalar_is_call(sum->args[0], FN_MUL) || !axes.variables.rank)
        return false;
    int right = right_operand(g, sum->args[0], &axes);
    *matmul =
        (Matmul){sum, sum->args[0]->args[!right], sum->args[0]->args[right], .depth = reduction_axes(g, sum)};
    find_narrow_sides(matmul);
    for (int k = 0; k < axes.variables.rank; k++) {
        const Expr *axis = axes.variables.at[k];
        Axes *role = !scalar_mentions(matmul->right, axis) ? &matmul->rows
                     : scalar_mentions(matmul->left, axis) ? &matmul->batch
                                                           : &matmul->columns;
        axes_append(g, role, axis, axes.extents.at[k]);
    }
    // One row cannot repay the packing of a right side that changes.
    return matmul->columns.variables.rank &&
           (matmul->rows.variables.rank || reads_only_constants(g, matmul->right));
}

bool match_matmul(Graph *g, const Value *value, Matmul *matmul) {
    return match_product(g, value, matmul) && (matmul->sum->type == TYPE_F32 || is_narrow(matmul));
}

bool mentions_any(const Scalar *x, const Axes *axes) {
    for (int k = 0; k < axes->variables.rank; k++)
        if (scalar_mentions(x, axes->variables.at[k])) return true;
    return false;
}

bool is_convolution(Graph *g, const Matmul *matmul) {
    Scalars parts = scalar_parts(g, matmul->left);
    each (part, parts)
        if ((*part)->index && mentions_any(*part, &matmul->rows) && mentions_any(*part, &matmul->depth))
            return true;
    return false;
}

bool loads_in_range(Graph *g, const Scalar *x) {
    Scalars parts = scalar_parts(g, x);
    Map guarded = guarded_parts(g, &parts);
    bool safe = true;
    each (part, parts)
        for (int axis = 0; (*part)->source && !map_get(&guarded, *part) && axis < (*part)->count; axis++) {
            const Expr *index = scalar_expr(g, (*part)->args[axis]);
            safe &=
                index && proves(g->arith, expr_in_range(g->arith, index, (*part)->source->shape.at[axis]));
        }
    return safe;
}

typedef struct {
    Map guarded;   // the parts that have a guard of their own
    bool possible; // an index that comes from data can have none
} Guarding;

static const Scalar *guard_load(Graph *g, const Scalar *x, void *context) {
    Arith *a = g->arith;
    Guarding *guarding = context;
    if (!x->source || map_get(&guarding->guarded, x)) return x;
    const Expr *unproved = expr_int(a, 1);
    for (int axis = 0; axis < x->count; axis++) {
        const Expr *index = scalar_expr(g, x->args[axis]);
        guarding->possible &= index != NULL;
        const Expr *inside = index ? expr_in_range(a, index, x->source->shape.at[axis]) : NULL;
        if (inside && !proves(a, inside)) unproved = expr_and(a, unproved, inside);
    }
    return scalar_select(g, scalar_condition(g, unproved), x, scalar_of(g, x->type, 0));
}

// The schedules compute the dot product at every key, so its loads must be safe outside any guard around it.
// Those that are not proved to be get a guard, since a proof that one pass finds may be lost after the next.
static bool make_dot_safe(Graph *g, const Value *value, Attention *attention) {
    Scalars parts = scalar_parts(g, attention->score);
    Map guarded = guarded_parts(g, &parts);
    if (!map_get(&guarded, attention->dot)) return true;
    FactScope scope = enter_ranges(g, g->axes, &value->domain);
    enter_ranges(g, g->reduction_axes, &(Shape){2, {attention->keys, attention->depth}});
    parts = scalar_parts(g, attention->dot);
    Guarding guarding = {guarded_parts(g, &parts), .possible = true};
    attention->query = scalar_rewrite(g, attention->query, guard_load, &guarding);
    attention->key = scalar_rewrite(g, attention->key, guard_load, &guarding);
    facts_leave(g->arith, scope);
    return guarding.possible;
}

const Scalar *below_key(Graph *g, const Scalar *limit, const Scalar *x, double otherwise) {
    return scalar_select(g, scalar_binary(g, FN_LT, scalar_index(g, g->reduction_axes[0]), limit), x,
                         scalar_of(g, x->type, otherwise));
}

// The limit, if the score is r0 < limit ? ... : -inf and that depends on data; otherwise NULL.
static const Scalar *key_limit(Graph *g, const Scalar *score) {
    if (score->kind != SCALAR_SELECT || !scalar_is_call(score->args[0], FN_LT) ||
        !scalar_is(score->args[2], -INFINITY))
        return NULL;
    const Scalar *const *sides = score->args[0]->args;
    const Expr *key = g->reduction_axes[0];
    return sides[0]->index == key && !scalar_mentions(sides[1], key) && !sides[1]->reduces ? sides[1] : NULL;
}

bool take_attention_apart(Graph *g, Attention *attention) {
    const Scalar *attend = scalar_reduction(attention->body), *dot = scalar_reduction(attend->args[0]);
    if (!dot || dot->function != FN_ADD || dot->type != TYPE_F32 || dot->extents->rank != 1) return false;
    const Scalar *first = dot->args[0], *second = scalar_of(g, TYPE_F32, 1);
    if (scalar_is_call(first, FN_MUL)) second = first->args[1], first = first->args[0];
    bool swapped = scalar_mentions(first, g->reduction_axes[0]);
    attention->attend = attend;
    attention->score = attend->args[0];
    attention->reach = key_limit(g, attention->score);
    attention->dot = dot;
    attention->query = swapped ? second : first;
    attention->key = swapped ? first : second;
    attention->value = attend->args[1];
    attention->keys = attend->extents->at[0];
    attention->depth = dot->extents->at[0];
    return !scalar_mentions(attention->query, g->reduction_axes[0]);
}

// Makes the sequence an axis, and leaves it to the schedule to stay inside it.
static void open_sequences(Graph *g, const Scalar *attend, Attention *attention) {
    const Scalar *length = key_limit(g, attend->args[0]), *first_row = length->args[1];
    const Scalar *sequence = first_row->args[0];
    const Expr *variable = expr_variable(g->arith, "$sequence");
    const Scalar *axis = scalar_index(g, variable);
    const Scalar *value = attend->args[1];
    const Scalar *inside = scalar_attend(g, attend->extents->at[0], attend->args[0]->args[1],
                                         scalar_is(value, 0) ? value : value->args[1], attend->drops_nan);
    attention->body = scalar_replace(g, scalar_replace(g, attention->body, attend, inside), sequence, axis);
    attention->row = sequence->args[0]->index;
    attention->first_row = scalar_replace(g, first_row, sequence, axis);
    attention->length = scalar_replace(g, length, sequence, axis);
    axes_append(g, &attention->batch, variable, expr_offset(g->arith, first_row->source->shape.at[0], -1));
}

bool match_attention(Graph *g, const Value *value, Attention *attention) {
    const Scalar *attend = unguarded_reduction(g, value);
    if (!attend || attend->kind != SCALAR_ATTEND) return false;
    *attention = (Attention){value->body};
    if (value->ragged) open_sequences(g, attend, attention);
    if (!take_attention_apart(g, attention)) return false;

    Axes axes = domain_axes(g, value);
    for (int k = 0; k < axes.variables.rank; k++) {
        const Expr *axis = axes.variables.at[k];
        bool picks_keys = scalar_mentions(attention->key, axis) || scalar_mentions(attention->value, axis);
        Axes *role = !picks_keys                               ? &attention->queries
                     : scalar_mentions(attention->score, axis) ? &attention->batch
                                                               : &attention->channels;
        axes_append(g, role, axis, axis == attention->row ? attention->keys : axes.extents.at[k]);
    }
    return make_dot_safe(g, value, attention);
}
