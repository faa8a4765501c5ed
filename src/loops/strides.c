#include "loops/strides.h"

#include "ir/transform.h"

enum { POLYNOMIAL_WORK = 8, LIBRARY_CALL_WORK = 200 };

const Expr *scalar_stride(Graph *g, const Scalar *x, const Expr *variable) {
    if (!scalar_mentions(x, variable)) return expr_int(g->arith, 0);
    if (x->kind == SCALAR_INDEX)
        return x->type == TYPE_I64 ? expr_stride(g->arith, x->index, variable) : NULL;
    if (!scalar_is_call(x, FN_ADD)) return NULL;
    const Expr *first = scalar_stride(g, x->args[0], variable),
               *second = scalar_stride(g, x->args[1], variable);
    return first && second ? expr_add(g->arith, first, second) : NULL;
}

bool is_contiguous(Graph *g, const Scalar *x, const Expr *variable) {
    return x->kind == SCALAR_LOAD && scalar_stride(g, x->args[0], variable) == expr_int(g->arith, 1);
}

int contiguous_loads(Graph *g, const Scalar *x, const Expr *variable) {
    Scalars parts = scalar_parts(g, x);
    int count = 0;
    each (part, parts) count += is_contiguous(g, *part, variable);
    return count;
}

// Whether the scalars depend on the two axes only through outer * extent + inner.
static bool walks_as_one(Graph *g, Scalars scalars, const Expr *outer, const Expr *inner,
                         const Expr *extent) {
    each (scalar, scalars) {
        Scalars parts = scalar_parts(g, *scalar);
        each (part, parts) {
            if ((*part)->kind != SCALAR_INDEX) continue;
            const Expr *outer_stride = scalar_stride(g, *part, outer),
                       *inner_stride = scalar_stride(g, *part, inner);
            if (!outer_stride || !inner_stride || outer_stride != expr_mul(g->arith, inner_stride, extent))
                return false;
        }
    }
    return true;
}

void merge_axes(Graph *g, Axes *axes, Scalars scalars) {
    Axes merged = {0};
    for (int axis = 0; axis < axes->variables.rank; axis++) {
        const Expr *variable = axes->variables.at[axis], *extent = axes->extents.at[axis];
        int last = merged.variables.rank - 1;
        if (last >= 0 && walks_as_one(g, scalars, merged.variables.at[last], variable, extent)) {
            each (scalar, scalars)
                *scalar = scalar_substitute(g, *scalar, &merged.variables.at[last],
                                            &(Shape){1, {expr_int(g->arith, 0)}});
            extent = expr_mul(g->arith, merged.extents.at[last], extent);
            merged.variables.rank = merged.extents.rank = last;
        }
        axes_append(g, &merged, variable, extent);
    }
    *axes = merged;
}

const Scalar *merge_reduction_axes(Graph *g, const Scalar *x) {
    const Scalar *reduction = scalar_reduction(x);
    if (!reduction || reduction->kind != SCALAR_REDUCE) return x;
    Axes axes = reduction_axes(g, reduction);
    const Scalar *term = reduction->args[0];
    merge_axes(g, &axes, (Scalars){&term, 1});
    Shape renumbered = reduction_axes_of(g, axes.variables.rank);
    term = scalar_substitute(g, term, axes.variables.at, &renumbered);
    return scalar_replace(g, x, reduction, scalar_reduce(g, reduction->function, axes.extents, term));
}

const Expr *scalar_work(Graph *g, const Scalar *x) {
    Scalars parts = scalar_parts(g, x);
    int64_t work = 1;
    each (part, parts) {
        int traits = FUNCTION_INFO[(*part)->function].traits;
        if (traits & COSTLY)
            work += traits & VECTORIZES ? POLYNOMIAL_WORK : LIBRARY_CALL_WORK;
        else
            work += (*part)->count > 0;
    }
    const Scalar *reduction = scalar_reduction(x);
    return expr_scale(g->arith, reduction ? shape_count(g, reduction->extents) : expr_int(g->arith, 1), work);
}
