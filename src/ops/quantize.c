// Quantised tensors, in which an integer or a small float q stands for (q - zero) * scale.
#include "ops/quantize.h"

Value *op_saturate(Graph *g, Type type, Value *x) {
    Value *limits[] = {op_full(g, (Shape){0}, scalar_constant(g, type, number_lowest(type))),
                       op_full(g, (Shape){0}, scalar_constant(g, type, number_highest(type)))};
    x = op_as_real(g, x);
    return op_cast(g, type,
                   FORMULA(g, "min(max(x, low), high)", {"x", x}, {"low", op_cast(g, x->type, limits[0])},
                           {"high", op_cast(g, x->type, limits[1])}));
}

Value *op_spread(Graph *g, const char *what, Value *parameter, const Value *x, int axis, const Expr *block) {
    Arith *a = g->arith;
    Shape expected = x->shape, position = axes_of(g, x->shape.rank);
    if (!block) {
        ensure_shape(g, what, parameter, SHAPE(x->shape.at[axis]));
        return op_along_axis(g, parameter, x, axis);
    }
    ensure(g, expr_lt(a, expr_int(a, 0), block), "the block size, %E, must be positive", block);
    expected.at[axis] = expr_ceil_div(a, expected.at[axis], block);
    ensure_shape(g, what, parameter, expected);
    position.at[axis] = expr_div(a, position.at[axis], block);
    return graph_compute(g, x->shape, load(g, parameter, position));
}

Value *op_center(Graph *g, Value *q, Value *zero) {
    Type type = type_is_float(q->type) ? TYPE_F32 : TYPE_I32;
    if (!zero) return op_cast(g, type, q);
    require(g, zero->type == q->type, "the zero point must be %s, as its tensor is, not %s",
            TYPES[q->type].name, TYPES[zero->type].name);
    ensure_broadcasts(g, "the zero point", zero, q->shape);
    return op_sub(g, op_cast(g, type, q), op_cast(g, type, zero));
}

Value *op_dequantize(Graph *g, Value *q, Value *scale, Value *zero) {
    return op_mul(g, op_cast(g, TYPE_F32, op_center(g, q, zero)), op_cast(g, TYPE_F32, scale));
}

Value *op_quantize(Graph *g, Type type, Value *steps, Value *zero, bool saturate) {
    steps = op_widen(g, steps);
    if (type_is_integer(type)) steps = op_unary(g, FN_ROUND, steps);
    // Subtracting keeps the sign of -0.
    if (zero) steps = FORMULA(g, "x - (0 - zero)", {"x", steps}, {"zero", op_cast(g, steps->type, zero)});
    return saturate || type_is_integer(type) ? op_saturate(g, type, steps) : op_cast(g, type, steps);
}

Quantized op_quantize_to_fit(Graph *g, Value *x) {
    AxisSet all = axis_range(0, x->shape.rank);
    Value *low = FORMULA(g, "min(x, 0)", {"x", op_squeeze(g, op_reduce(g, FN_MIN, x, all), all)});
    Value *high = FORMULA(g, "max(x, 0)", {"x", op_squeeze(g, op_reduce(g, FN_MAX, x, all), all)});
    Value *scale = FORMULA(g, "high == low ? 1 : (high - low) / 255", {"low", low}, {"high", high});
    Value *zero = op_quantize(g, TYPE_U8, op_div(g, op_unary(g, FN_NEG, low), scale), NULL, true);
    return (Quantized){op_quantize(g, TYPE_U8, op_div(g, x, scale), zero, true), scale, zero};
}

// One of the codes that lie side by side in the bytes of the last axis, low bits first.
static const Scalar *load_code(Graph *g, Value *bytes, Shape position, int bits) {
    Arith *a = g->arith;
    const Expr **last = &position.at[position.rank - 1], *per_byte = expr_int(a, 8 / bits);
    const Scalar *shift =
        scalar_cast(g, TYPE_U8, scalar_index(g, expr_scale(a, expr_mod(a, *last, per_byte), bits)));
    *last = expr_div(a, *last, per_byte);
    return scalar_binary(g, FN_AND, scalar_binary(g, FN_SHR, load(g, bytes, position), shift),
                         scalar_of(g, TYPE_U8, (1 << bits) - 1));
}

Value *op_dequantize_blocks(Graph *g, Blocks blocks, Shape shape) {
    Arith *a = g->arith;
    require(g, blocks.bits == 2 || blocks.bits == 4 || blocks.bits == 8, "codes must have 2, 4 or 8 bits");
    require(g, blocks.codes->type == TYPE_U8, "packed codes must be u8, not %s",
            TYPES[blocks.codes->type].name);
    ensure(g, expr_lt(a, expr_int(a, 0), blocks.size), "the block size, %E, must be positive", blocks.size);
    const Expr *rows = shape.at[0], *count = expr_ceil_div(a, shape.at[1], blocks.size);
    const Expr *per_byte = expr_int(a, 8 / blocks.bits);
    const Expr *row_bytes = expr_mul(a, count, divide_evenly(g, "the block size", blocks.size, per_byte));
    Shape block = SHAPE(g->axes[0], expr_div(a, g->axes[1], blocks.size));

    const Scalar *zero = scalar_of(g, TYPE_F32, 1 << (blocks.bits - 1));
    if (blocks.zeros && blocks.zeros->type == TYPE_U8)
        zero = load_code(g, op_reshape(g, blocks.zeros, SHAPE(rows, expr_ceil_div(a, count, per_byte))),
                         block, blocks.bits);
    else if (blocks.zeros)
        zero = load(g, op_reshape(g, blocks.zeros, SHAPE(rows, count)), block);
    const Scalar *code =
        load_code(g, op_reshape(g, blocks.codes, SHAPE(rows, row_bytes)), axes_of(g, 2), blocks.bits);
    const Scalar *scale = load(g, op_reshape(g, blocks.scales, SHAPE(rows, count)), block);
    const Scalar *steps =
        scalar_binary(g, FN_SUB, scalar_cast(g, TYPE_F32, code), scalar_cast(g, TYPE_F32, zero));
    return graph_compute(g, shape, scalar_binary(g, FN_MUL, steps, scalar_cast(g, TYPE_F32, scale)));
}
