// The discrete Fourier transform, as a product with a table of waves.
#include "ops/fourier.h"
#include "ir/text_form.h"

// [input, its part, output, its part]: what the one adds to the other. Part 0 is real and part 1 imaginary.
static Value *waves(Graph *g, Shape shape, Fourier how) {
    // Counting in quarter turns makes the zeros exact, so that a real bin has no phase.
    static const char WAVE[] =
        "let q = (4 * (j * k % n) + n * (inverse ? from - to : to - from)) % (4 * n) in "
        "q == n || q == 3 * n ? 0 : cos(1.5707963267948966 * f64(q) / f64(n))";
    // The inverse of one side counts each bin for its mirror image too.
    static const char WEIGHT[] =
        "(!inverse ? 1 : one_sided && 0 < 2 * j && 2 * j < n ? 2 / f64(n) : 1 / f64(n)) * wave";
    Binding names[] = {{"j", scalar_index(g, g->axes[0])},
                       {"from", scalar_index(g, g->axes[1])},
                       {"k", scalar_index(g, g->axes[2])},
                       {"to", scalar_index(g, g->axes[3])},
                       {"n", scalar_index(g, how.length)},
                       {"inverse", scalar_of(g, TYPE_BOOL, how.inverse)},
                       {"one_sided", scalar_of(g, TYPE_BOOL, how.one_sided)},
                       {"wave", NULL}};
    int last = COUNT_OF(names) - 1;
    names[last].value = scalar_formula(g, WAVE, last, names);
    return graph_compute(g, shape, scalar_formula(g, WEIGHT, last + 1, names));
}

Value *op_fourier(Graph *g, Value *x, int axis, Fourier how) {
    Arith *a = g->arith;
    const Expr *one = expr_int(a, 1), *two = expr_int(a, 2);
    int last = x->shape.rank - 1;
    require(g, type_is_float(x->type), "the signal must be a float, not %s", TYPES[x->type].name);
    require(g, axis < last, "the last axis holds the real and imaginary parts, so it cannot be transformed");
    const Expr *parts = x->shape.at[last], *half = expr_offset(a, expr_div(a, how.length, two), 1);
    ensure(g, expr_or(a, expr_eq(a, parts, one), expr_eq(a, parts, two)),
           "the last size of %S must be 1 or 2", &x->shape);
    ensure(g, expr_le(a, one, how.length), "a transform cannot have the length %E", how.length);

    bool to_real = how.one_sided && how.inverse;
    const Expr *inputs = expr_min(a, x->shape.at[axis], to_real ? half : how.length);
    Shape outputs = to_real ? SHAPE(how.length, one) : SHAPE(how.one_sided ? half : how.length, two);
    Value *rows = op_move_axis(g, op_narrow(g, op_widen(g, x), axis, expr_int(a, 0), inputs), axis, last - 1);
    Value *table = op_cast(g, rows->type, waves(g, shape_join(g, SHAPE(inputs, parts), outputs), how));
    Value *y = op_matmul(g, op_flatten(g, rows, last - 1, last + 1),
                         op_flatten(g, op_flatten(g, table, 2, 4), 0, 2));
    y = op_reshape(g, y, shape_splice(g, &y->shape, last - 1, outputs));
    return op_cast(g, x->type, op_move_axis(g, y, last - 1, axis));
}
