#include "passes/masks/tables.h"

#include "ir/transform.h"

// An axis that x does not mention goes. If it can be empty it only shrinks, as x may rely on its not being.
static Axes shrunk(Graph *g, const Scalar *x, const Axes *axes) {
    Axes kept = {0};
    for (int k = 0; k < axes->variables.rank; k++) {
        const Expr *axis = axes->variables.at[k], *extent = axes->extents.at[k];
        if (!scalar_mentions(x, axis)) extent = expr_min(g->arith, extent, expr_int(g->arith, 1));
        if (scalar_mentions(x, axis) || !expr_is(extent, 1)) axes_append(g, &kept, axis, extent);
    }
    return kept;
}

const Scalar *tabulate(Graph *g, const Scalar *x, const Axes *axes) {
    if (x->kind == SCALAR_CONSTANT || (x->source && load_position(g, x, &(Shape){0}))) return x;
    Axes table = shrunk(g, x, axes);
    Shape position = table.variables;
    for (int k = 0; k < position.rank; k++)
        if (!scalar_mentions(x, position.at[k])) position.at[k] = expr_int(g->arith, 0);
    return load(g, stored_table(g, x, &table), position);
}

const Scalar *reduce_over(Graph *g, Function combine, const Scalar *x, const Axes *axes, const Axes *over) {
    // The table's axes may be among the reduction's variables, so all are renamed at once.
    Axes reduced = shrunk(g, x, over), all = axes_join(g, *axes, &reduced);
    Axes kept = {axes_of(g, axes->variables.rank), axes->extents};
    Shape renamed = kept.variables;
    for (int k = 0; k < reduced.variables.rank; k++) shape_append(g, &renamed, g->reduction_axes[k]);
    const Scalar *total =
        scalar_reduce(g, combine, reduced.extents, scalar_substitute(g, x, all.variables.at, &renamed));
    return scalar_at(g, tabulate(g, total, &kept), &axes->variables);
}

Axes axes_without(Graph *g, const Axes *axes, const Axes *others) {
    Axes rest = {0};
    for (int k = 0; k < axes->variables.rank; k++)
        if (!axes_contain(others, axes->variables.at[k]))
            axes_append(g, &rest, axes->variables.at[k], axes->extents.at[k]);
    return rest;
}

Axes axes_among(Graph *g, const Axes *axes, const Scalar *const *scalars, int count) {
    Axes some = {0};
    for (int k = 0; k < axes->variables.rank; k++) {
        bool mentioned = false;
        for (int at = 0; at < count; at++) mentioned |= scalar_mentions(scalars[at], axes->variables.at[k]);
        if (mentioned) axes_append(g, &some, axes->variables.at[k], axes->extents.at[k]);
    }
    return some;
}
