// Keeps the operands of a matmul quantised. Where both are, scales and zeros come out of the sum:
//
//     sum((a - za) * sa * (b - zb) * sb) = (sum(a * b) - za * sum(b - zb) - zb * sum(a)) * sa * sb
//
// which is exact in i32, with a made u8 and b made i8. Where only the weights are, their definition moves
// into the product, where folding leaves it alone.
#include "ir/forms.h"
#include "ir/interpret.h"
#include "ir/quantized.h"
#include "ir/transform.h"
#include "passes/convert.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum { DEEPEST_EXACT_SUM = INT32_MAX / (255 * 255) };

static bool is_uniform(const Value *constant) {
    for (int64_t at = shape_static_count(&constant->shape) - 1; at > 0; at--)
        if (number_load(constant->type, constant->data, at).integer !=
            number_load(constant->type, constant->data, 0).integer)
            return false;
    return true;
}

// Nothing is folded yet, so weights may still be computed from constants.
static const Scalar *fold_load(Graph *g, const Scalar *x, void *context) {
    (void)context;
    Value *source = x->source;
    const void *data = source && source->body ? interpret_constant(g, source) : NULL;
    return data ? load_at(g, graph_constant(g, source->type, source->shape, data), x->args) : x;
}

// The form of what a factor loads, in the axes of that tensor.
static bool match_source(Graph *g, const Scalar *factor, Dequantization *form) {
    const Value *source = factor->source;
    if (!source || source->op != OP_COMPUTE || source->body->reduces ||
        !load_position(g, factor, &(Shape){0}) || !match_dequantization(g, source->body, form))
        return false;
    form->code = scalar_rewrite(g, form->code, fold_load, NULL);
    form->scale = scalar_rewrite(g, form->scale, fold_load, NULL);
    form->zero = scalar_rewrite(g, form->zero, fold_load, NULL);
    const Value *zeros = form->zero->source;
    if (zeros && zeros->op == OP_CONSTANT && shape_static_count(&zeros->shape) && is_uniform(zeros))
        form->zero = scalar_constant(g, zeros->type, number_load(zeros->type, zeros->data, 0));
    return true;
}

static const Scalar *where_read(Graph *g, const Scalar *x, const Scalar *factor) {
    Shape position;
    load_position(g, factor, &position);
    return scalar_at(g, x, &position);
}

// Whether a factor has codes in memory, and one zero and scale all along the sum.
static bool match_integers(Graph *g, const Scalar *sum, const Scalar *factor, Dequantization *form) {
    if (!match_source(g, factor, form) || form->zero->type != form->code->type) return false;
    form->zero = where_read(g, form->zero, factor);
    form->scale = where_read(g, form->scale, factor);
    for (int axis = 0; axis < sum->extents->rank; axis++)
        if (scalar_mentions(form->zero, bound_axes(g, sum)[axis]) ||
            scalar_mentions(form->scale, bound_axes(g, sum)[axis]))
            return false;
    form->code =
        fold_load(g, load_at(g, graph_compute(g, factor->source->shape, form->code), factor->args), NULL);
    return true;
}

// A change of sign moves codes and their zero alike, by 128.
static const Scalar *as_byte(Graph *g, Type type, const Scalar *code) {
    if (TYPES[code->type].kind == TYPES[type].kind) return scalar_cast(g, type, code);
    int shift = type == TYPE_U8 ? 128 : -128;
    return scalar_cast(
        g, type, scalar_binary(g, FN_ADD, scalar_cast(g, TYPE_I32, code), scalar_of(g, TYPE_I32, shift)));
}

static Dequantization as_bytes(Graph *g, Type type, Dequantization form) {
    return (Dequantization){scalar_cast(g, TYPE_I32, load_converted(g, type, form.code, as_byte)),
                            scalar_cast(g, TYPE_I32, as_byte(g, type, form.zero)), form.scale};
}

// zero * sum(term), with the sum stored once for the axes along which it varies.
static const Scalar *correction(Graph *g, const Value *product, const Scalar *zero, const Scalar *term) {
    if (scalar_is(zero, 0)) return zero;
    Arith *a = g->arith;
    const Expr *one = expr_int(a, 1);
    bool constant = reads_only_constants(g, term);
    Shape shape = product->shape, position = axes_of(g, shape.rank);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (scalar_mentions(term, g->axes[axis])) continue;
        shape.at[axis] = constant ? one : expr_simplify(a, expr_min(a, shape.at[axis], one));
        position.at[axis] = expr_int(a, 0);
    }
    Value *sums = graph_compute(g, shape, scalar_reduce(g, FN_ADD, *product->body->extents, term));
    return scalar_binary(g, FN_MUL, load(g, sums, position), zero);
}

// Whether the value would be a matmul with these factors.
static bool match_factors(Graph *g, Value value, const Scalar *first, const Scalar *second, Matmul *matmul) {
    value.body = scalar_reduce(g, FN_ADD, *value.body->extents, scalar_binary(g, FN_MUL, first, second));
    return match_product(g, &value, matmul);
}

static const Scalar *in_integers(Graph *g, const Value *value) {
    const Scalar *sum = value->body, *const *factors = sum->args[0]->args;
    Dequantization forms[2];
    Matmul matmul;
    bool fits = sum->type == TYPE_I32 ||
                expr_bounds(g->arith, shape_count(g, sum->extents)).high <= DEEPEST_EXACT_SUM;
    if (!fits || !match_integers(g, sum, factors[0], &forms[0]) ||
        !match_integers(g, sum, factors[1], &forms[1]))
        return NULL;
    const Scalar *first = scalar_cast(g, TYPE_I32, forms[0].code);
    if (!match_factors(g, *value, first, scalar_cast(g, TYPE_I32, forms[1].code), &matmul)) return NULL;

    bool swapped = scalar_cast(g, TYPE_I32, matmul.left) != first;
    Dequantization left = as_bytes(g, TYPE_U8, forms[swapped]), right = as_bytes(g, TYPE_I8, forms[!swapped]);
    const Scalar *total =
        scalar_reduce(g, FN_ADD, *sum->extents, scalar_binary(g, FN_MUL, left.code, right.code));
    total = scalar_binary(g, FN_SUB, total,
                          correction(g, value, left.zero, scalar_binary(g, FN_SUB, right.code, right.zero)));
    total = scalar_binary(g, FN_SUB, total, correction(g, value, right.zero, left.code));
    if (sum->type == TYPE_I32) return total;
    return scalar_binary(g, FN_MUL, scalar_cast(g, TYPE_F32, total),
                         scalar_binary(g, FN_MUL, left.scale, right.scale));
}

static const Scalar *with_packed_weights(Graph *g, const Value *value) {
    const Scalar *sum = value->body, *const *factors = sum->args[0]->args;
    for (int side = 1; side >= 0 && sum->type == TYPE_F32 && sum->extents->rank == 1; side--) {
        Dequantization form;
        if (!match_source(g, factors[side], &form)) continue;
        const Scalar *steps = scalar_binary(g, FN_SUB, scalar_cast(g, TYPE_F32, form.code),
                                            scalar_cast(g, TYPE_F32, form.zero));
        const Scalar *weight = where_read(g, scalar_binary(g, FN_MUL, steps, form.scale), factors[side]);
        Matmul matmul;
        if (reads_only_constants(g, weight) && match_factors(g, *value, factors[!side], weight, &matmul))
            return matmul.sum;
    }
    return NULL;
}

static Value *keep_quantized(Graph *g, Value *old, Value fields, void *context) {
    const Scalar *sum = fields.body;
    if (fields.op != OP_COMPUTE || sum->kind != SCALAR_REDUCE || sum->function != FN_ADD ||
        !scalar_is_call(sum->args[0], FN_MUL))
        return rebuild(g, old, fields, context);
    const Scalar *body = in_integers(g, &fields);
    if (!body) body = with_packed_weights(g, &fields);
    if (body) fields.body = body;
    return graph_build(g, fields);
}

void keep_products_quantized(Graph *g) { rewrite_graph(g, keep_quantized, NULL, NULL); }
