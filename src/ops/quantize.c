// Quantised tensors, in which an integer or a small float q stands for (q - zero) * scale.
#include "ir/text_form.h"
#include "ops/ops.h"

Value *op_saturate(Graph *g, Type type, Value *x) {
    Value *limits[] = {op_full(g, (Shape){0}, scalar_constant(g, type, number_lowest(type))),
                       op_full(g, (Shape){0}, scalar_constant(g, type, number_highest(type)))};
    x = type_is_float(x->type) ? op_widen(g, x) : op_cast(g, TYPE_F64, x);
    return op_cast(g, type,
                   FORMULA(g, "min(max(x, low), high)", {"x", x}, {"low", op_cast(g, x->type, limits[0])},
                           {"high", op_cast(g, x->type, limits[1])}));
}

Value *op_spread(Graph *g, const char *what, Value *parameter, const Value *x, int axis, const Expr *block) {
    Arith *a = g->arith;
    Shape expected = x->shape, position = axes_of(g, x->shape.rank);
    if (!block) {
        ensure_shape(g, what, parameter, SHAPE(x->shape.at[axis]));
        return op_unsqueeze(g, parameter, axis_range(1, x->shape.rank - axis));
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

// Packing. A row is a string of bits, least significant first, of which each word holds the next few.

// Regroups the last axis from pieces of `from` bits into `count` pieces of `to` bits, as u64.
static Value *regroup_bits(Graph *g, Value *x, int from, int to, const Expr *count) {
    Arith *a = g->arith;
    int last = x->shape.rank - 1;
    Shape shape = x->shape, position = axes_of(g, last + 1);
    shape.at[last] = count;
    const Expr *bit = expr_add(a, expr_scale(a, g->axes[last], to), g->reduction_axes[0]);
    position.at[last] = expr_div(a, bit, expr_int(a, from));
    const Scalar *piece =
        scalar_select(g, scalar_condition(g, expr_lt(a, position.at[last], x->shape.at[last])),
                      scalar_cast(g, TYPE_U64, load(g, x, position)), scalar_of(g, TYPE_U64, 0));
    const Binding parts[] = {{"piece", piece},
                             {"from", scalar_index(g, expr_mod(a, bit, expr_int(a, from)))},
                             {"to", scalar_index(g, g->reduction_axes[0])}};
    const Scalar *moved = scalar_formula(g, "(piece >> u64(from) & 1) << u64(to)", COUNT_OF(parts), parts);
    return graph_compute(g, shape, scalar_reduce(g, FN_OR, shape_filled(g, 1, to), moved));
}

static int group_bits(Graph *g, Digits digits) {
    require(g, digits.radix >= 2 && digits.radix <= 256 && digits.count >= 1,
            "the radix must be 2 to 256, and a group must not be empty");
    int64_t limit = 1;
    for (int64_t k = 0; k < digits.count; k++)
        require(g, !__builtin_mul_overflow(limit, digits.radix, &limit), "a group must fit in 63 bits");
    return 64 - __builtin_clzll((uint64_t)limit - 1);
}

static Value *place_values(Graph *g, Digits digits) {
    return op_pow(g, op_scalar(g, TYPE_U64, (double)digits.radix),
                  op_iota(g, expr_int(g->arith, digits.count)));
}

static const Expr *word_count(Graph *g, const Expr *groups, int bits, Type word) {
    require(g, word == TYPE_U8 || word == TYPE_U32, "words must be u8 or u32, not %s", TYPES[word].name);
    return expr_ceil_div(g->arith, expr_scale(g->arith, groups, bits), expr_int(g->arith, TYPES[word].bits));
}

Value *op_pack(Graph *g, Value *x, Digits digits, Type word) {
    Arith *a = g->arith;
    int bits = group_bits(g, digits), last = x->shape.rank - 1;
    const Expr *size = expr_int(a, digits.count), *groups = expr_ceil_div(a, x->shape.at[last], size);
    Shape before = shape_filled(g, last + 1, 0), after = before;
    after.at[last] = expr_sub(a, expr_mul(a, groups, size), x->shape.at[last]);
    x = op_pad(g, op_cast(g, TYPE_U64, x), before, after, scalar_of(g, TYPE_U64, 0));
    x = op_mul(g, op_reshape(g, x, shape_splice(g, &x->shape, last, SHAPE(groups, size))),
               place_values(g, digits));
    x = op_squeeze(g, op_reduce(g, FN_ADD, x, one_axis(last + 1)), one_axis(last + 1));
    return op_cast(g, word, regroup_bits(g, x, bits, TYPES[word].bits, word_count(g, groups, bits, word)));
}

Value *op_unpack(Graph *g, Value *x, Digits digits, const Expr *count) {
    Arith *a = g->arith;
    int bits = group_bits(g, digits), last = x->shape.rank - 1;
    ensure_sizes(g, &SHAPE(count));
    const Expr *groups = expr_ceil_div(a, count, expr_int(a, digits.count));
    ensure_shape(g, "the words", x,
                 shape_splice(g, &x->shape, last, SHAPE(word_count(g, groups, bits, x->type))));
    x = op_unsqueeze(g, regroup_bits(g, x, TYPES[x->type].bits, bits, groups), one_axis(last + 1));
    x = FORMULA(g, "u8(x / place % radix)", {"x", x}, {"place", place_values(g, digits)},
                {"radix", op_scalar(g, TYPE_U64, (double)digits.radix)});
    return op_narrow(g, op_flatten(g, x, last, last + 2), last, expr_int(a, 0), count);
}
