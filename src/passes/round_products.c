// Gives a matmul bf16 operands, if the user asks for that or they lose nothing by it. Its sum stays f32.
#include "ir/forms.h"
#include "ir/transform.h"
#include "passes/convert.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

static bool should_round(Graph *g, const Matmul *matmul) {
    if (matmul->left->type != TYPE_F32) return false;
    bool is_packed = !matmul->right->source && reads_only_constants(g, matmul->right);
    return g->precision == PRECISION_BF16
               ? !is_packed
               : is_widened(matmul->left, TYPE_BF16) && is_widened(matmul->right, TYPE_BF16);
}

static const Scalar *rounded(Graph *g, const Scalar *x) {
    return scalar_cast(g, TYPE_F32, load_converted(g, TYPE_BF16, x, scalar_cast));
}

static Value *round_operands(Graph *g, Value *old, Value fields, void *context) {
    Matmul matmul;
    if (!match_matmul(g, &fields, &matmul) || !should_round(g, &matmul))
        return rebuild(g, old, fields, context);
    const Scalar *product = matmul.sum->args[0], *first = rounded(g, product->args[0]);
    product = scalar_binary(g, FN_MUL, first, rounded(g, product->args[1]));
    fields.body = scalar_replace(g, fields.body, matmul.sum, scalar_with_args(g, matmul.sum, &product));
    return graph_build(g, fields);
}

void round_products(Graph *g) { rewrite_graph(g, round_operands, NULL, NULL); }
