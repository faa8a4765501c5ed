// Finds how the left side of a matmul can be read along memory.
#include "ir/transform.h"
#include "loops/nests.h"
#include "loops/strides.h"
#include "passes/layout.h"

enum { LONG_RUN = 16 };

static bool is_size(Graph *g, const Expr *x) {
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (expr_mentions(x, g->axes[axis]) || expr_mentions(x, g->reduction_axes[axis])) return false;
    return true;
}

// Returns whether the left side can be read in place.
static bool find_runs(Graph *g, const Value *value, const Matmul *matmul, Runs *runs) {
    Arith *a = g->arith;
    if (matmul->left->kind != SCALAR_LOAD) return false;
    const Axes *depth = &matmul->depth;
    FactScope scope = enter_ranges(g, g->axes, &value->shape);
    enter_ranges(g, depth->variables.at, &depth->extents);
    const Scalar *offset = kernel_flatten(kernel_new(g, NULL), matmul->left)->args[0];
    facts_leave(a, scope);

    const Expr *strides[MAX_RANK];
    for (int axis = 0; axis < depth->variables.rank; axis++) {
        strides[axis] = scalar_stride(g, offset, depth->variables.at[axis]);
        if (!strides[axis] || !is_size(g, strides[axis])) return false;
    }
    *runs = (Runs){.offset = expr_int(a, 0)};
    // An axis extends the run if its stride is the run's length. The search then starts over.
    for (int axis = 0; axis < depth->variables.rank; axis++) {
        if (strides[axis] != axes_count(g, &runs->within)) continue;
        Axes next = {{1, {depth->variables.at[axis]}}, {1, {depth->extents.at[axis]}}};
        runs->within = axes_join(g, next, &runs->within);
        strides[axis] = NULL;
        axis = -1;
    }
    for (int axis = 0; axis < depth->variables.rank; axis++) {
        if (!strides[axis]) continue;
        axes_append(g, &runs->between, depth->variables.at[axis], depth->extents.at[axis]);
        runs->offset = expr_add(a, runs->offset, expr_mul(a, strides[axis], depth->variables.at[axis]));
    }
    return runs->within.variables.rank > 0;
}

// Its own tensor, a reordered copy of that, or failing both a table of the elements.
static Runs choose_left(Graph *g, const Value *value, Matmul *matmul) {
    Runs runs;
    bool found = find_runs(g, value, matmul, &runs);
    if (found && expr_bounds(g->arith, axes_count(g, &runs.within)).high >= LONG_RUN) return runs;
    if (matmul->left->kind == SCALAR_LOAD) {
        Order order = left_operand_order(matmul);
        matmul->left = load_permuted(g, matmul->left, &order);
        if (find_runs(g, value, matmul, &runs)) return runs;
    }
    Axes axes = axes_join(g, axes_join(g, matmul->batch, &matmul->rows), &matmul->depth);
    matmul->left = load(g, stored_along(g, matmul->left, &axes), axes.variables);
    return (Runs){.within = matmul->depth, .offset = expr_int(g->arith, 0)};
}

Runs arrange_left(Graph *g, const Value *value, Matmul *matmul) {
    Runs runs = choose_left(g, value, matmul);
    matmul->depth = axes_join(g, runs.between, &runs.within);
    return runs;
}
