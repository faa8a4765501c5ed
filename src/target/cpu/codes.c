// Weights that stay quantised in memory, in the panels that multiply_codes reads.
#include <string.h>

#include "ir/interpret.h"
#include "ir/quantized.h"
#include "ir/transform.h"
#include "kernels/kernels.h"
#include "target/cpu/panels.h"

enum { SHORTEST_CODE_RUN = 16 };

static int code_bits(const Scalar *code) {
    if (scalar_is_call(code, FN_AND) && scalar_is(code->args[1], 3)) return 2;
    if (scalar_is_call(code, FN_AND) && scalar_is(code->args[1], 15)) return 4;
    return TYPES[code->type].bits;
}

// x with its one depth axis split into runs.
static const Scalar *in_runs(Graph *g, const Scalar *x, const Matmul *matmul, const Runs *runs) {
    Axes axes = axes_join(g, runs->between, &runs->within);
    FactScope scope = enter_ranges(g, axes.variables.at, &axes.extents);
    enter_ranges(g, matmul->columns.variables.at, &matmul->columns.extents);
    Shape position = {1, {flatten(g, &axes.variables, &axes.extents)}};
    x = scalar_simplify(g, scalar_substitute(g, x, matmul->depth.variables.at, &position));
    facts_leave(g->arith, scope);
    return x;
}

// Finds the longest runs that have one scale and zero each, and writes the form in their axes.
static bool split_into_runs(Kernel *k, const Matmul *matmul, Dequantization *form, Runs *runs) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Expr *run = kernel_variable(k, "block"), *place = kernel_variable(k, "place");
    int64_t depth = shape_static_count(&matmul->depth.extents);
    for (int64_t length = LONGEST_CODE_RUN; depth > 0 && length >= SHORTEST_CODE_RUN; length /= 2) {
        if (depth % length) continue;
        *runs = (Runs){{{1, {run}}, {1, {expr_int(a, depth / length)}}},
                       {{1, {place}}, {1, {expr_int(a, length)}}},
                       expr_scale(a, run, length)};
        const Scalar *zero = in_runs(g, form->zero, matmul, runs),
                     *scale = in_runs(g, form->scale, matmul, runs);
        if (scalar_mentions(zero, place) || scalar_mentions(scale, place)) continue;
        *form = (Dequantization){in_runs(g, form->code, matmul, runs), zero, scale};
        return true;
    }
    return false;
}

// A part of the weights, as [batch..., panel, depth..., lane]; NULL if it is not constant.
static const void *packed_part(Kernel *k, Matmul matmul, const Scalar *part, Axes depth, Panels *panels) {
    matmul.right = part, matmul.depth = depth;
    *panels = pack_with_members(k, &matmul, &(Axes){0});
    return interpret_constant(k->g, panels->packed);
}

// Each run is a row of scales, a row of zeros unless those are null, and rows of words.
static void interleave(u32 *to, const f32 *scales, const f32 *zeros, const u8 *codes, int64_t runs,
                       int64_t length, int64_t width, int bits) {
    size_t row_bytes = sizeof(f32) * (size_t)width;
    for (int64_t run = 0; run < runs; run++) {
        memcpy(to, scales + run * width, row_bytes);
        to += width;
        if (zeros) memcpy(to, zeros + run * width, row_bytes);
        to += zeros ? width : 0;
        for (int64_t bit = 0; bit < length * bits; bit += bits, codes += width)
            for (int64_t lane = 0; lane < width; lane++)
                to[bit / 32 * width + lane] |= (u32)codes[lane] << bit % 32;
        to += length * bits / 32 * width;
    }
}

bool pack_codes(Kernel *k, const Matmul *matmul, Runs *runs, Panels *panels) {
    Graph *g = k->g;
    Dequantization form;
    Runs blocks;
    if (matmul->depth.variables.rank != 1 || matmul->sum->type != TYPE_F32 ||
        !reads_only_constants(g, matmul->right) || !match_dequantization(g, matmul->right, &form) ||
        !split_into_runs(k, matmul, &form, &blocks))
        return false;

    // Signed codes are moved up, with their zeros, so that the least is 0. A mask has left no sign.
    int bits = code_bits(form.code), middle = 1 << (bits - 1);
    bool has_sign = TYPES[form.code->type].kind == KIND_SIGNED && bits == TYPES[form.code->type].bits;
    const Scalar *shift = scalar_of(g, TYPE_F32, has_sign ? middle : 0);
    const Scalar *zero = scalar_binary(g, FN_ADD, scalar_cast(g, TYPE_F32, form.zero), shift);
    const Scalar *code = scalar_is(shift, 0)
                             ? form.code
                             : scalar_binary(g, FN_ADD, scalar_cast(g, TYPE_F32, form.code), shift);
    bool has_zeros = !scalar_is(zero, middle);
    const f32 *scales = packed_part(k, *matmul, form.scale, blocks.between, panels);
    const f32 *zeros = has_zeros ? packed_part(k, *matmul, zero, blocks.between, panels) : NULL;
    const u8 *codes = packed_part(k, *matmul, scalar_cast(g, TYPE_U8, code),
                                  axes_join(g, blocks.between, &blocks.within), panels);
    if (!codes || !scales || (has_zeros && !zeros)) return false;

    int64_t length = blocks.within.extents.at[0]->constant, width = panels->width->constant;
    int64_t run_words = (1 + has_zeros + length * bits / 32) * width;
    int64_t run_count = shape_static_count(&panels->packed->shape) / (length * width);
    u32 *words = allocate(g, u32, run_count * run_words);
    interleave(words, scales, zeros, codes, run_count, length, width, bits);
    panels->packed =
        graph_constant(g, TYPE_U32, shape_of_ints(g, 2, (int64_t[]){run_count, run_words}), words);
    panels->size = expr_scale(g->arith, blocks.between.extents.at[0], run_words);
    panels->codes = (CodeFormat){bits, has_zeros};
    *runs = blocks;
    return true;
}
