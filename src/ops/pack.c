// Codes packed into words. A row is a string of bits, least significant first, and each word holds the next
// few.
#include "ir/text_form.h"
#include "ops/quantize.h"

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
    x = op_pad_end(g, op_cast(g, TYPE_U64, x), last,
                   expr_sub(a, expr_mul(a, groups, size), x->shape.at[last]));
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
