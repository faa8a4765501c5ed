#include "ir/convolution.h"

#include "ir/transform.h"

// Moves the first of the axes along which `index` climbs steadily to `taken`, and returns by how much; or
// else 0.
static int64_t take_axis(Graph *g, const Expr *index, Axes *axes, Axes *taken) {
    Axes rest = {0};
    int64_t step = 0;
    for (int k = 0; k < axes->variables.rank; k++) {
        const Expr *stride = step ? NULL : expr_stride(g->arith, index, axes->variables.at[k]);
        bool climbs = stride && expr_is_constant(stride) && stride->constant > 0;
        if (climbs) step = stride->constant;
        axes_append(g, climbs ? taken : &rest, axes->variables.at[k], axes->extents.at[k]);
    }
    *axes = rest;
    return step;
}

// Makes a window of the two axes that an index adds up, if the image depends on them through that sum alone.
static bool take_window(Graph *g, const Expr *index, Convolution *convolution, int number) {
    Arith *a = g->arith;
    Convolution c = *convolution;
    Window *w = &c.windows[number];
    w->stride = take_axis(g, index, &c.images, &w->outputs);
    w->dilation = take_axis(g, index, &c.channels, &w->taps);
    if (!w->stride || !w->dilation || (w->stride > 1 && w->dilation > 1)) return false;
    const Expr *both[] = {w->outputs.variables.at[0], w->taps.variables.at[0]};
    Shape same_sum = {2, {expr_offset(a, both[0], w->dilation), expr_offset(a, both[1], -w->stride)}};
    if (scalar_substitute(g, c.image, both, &same_sum) != c.image) return false;

    const Expr *input = expr_variable(a, formatted(g, "$input%d", number)), *zero = expr_int(a, 0);
    const Expr *last = expr_add(a, expr_scale(a, expr_offset(a, w->outputs.extents.at[0], -1), w->stride),
                                expr_scale(a, expr_offset(a, w->taps.extents.at[0], -1), w->dilation));
    axes_append(g, &w->inputs, input, expr_offset(a, last, 1));
    Shape at_input = w->stride == 1 ? (Shape){2, {input, zero}} : (Shape){2, {zero, input}};
    c.image = scalar_substitute(g, c.image, both, &at_input);
    *convolution = c;
    return true;
}

bool match_convolution(Graph *g, const Matmul *matmul, Convolution *convolution) {
    const Window none = {.stride = 1, .dilation = 1};
    *convolution = (Convolution){matmul->left, matmul->rows, matmul->depth, matmul->columns, {none, none}};
    Scalars parts = scalar_parts(g, matmul->left);
    int missing = 2;
    each (part, parts)
        for (int axis = (*part)->count - 1; (*part)->source && axis >= 0 && missing; axis--) {
            const Expr *index = (*part)->args[axis]->index;
            missing -= index && take_window(g, index, convolution, missing - 1);
        }
    return missing < 2 && !matmul->batch.variables.rank;
}

bool is_three_by_three(Graph *g, const Convolution *convolution) {
    for (const Window *w = convolution->windows; w < convolution->windows + 2; w++)
        if (!expr_is(axes_count(g, &w->taps), 3) || w->stride != 1 || w->dilation != 1) return false;
    return true;
}
