// An axis that a value takes apart with // and % becomes two. Rows that an exporter flattened for a matmul so
// get their sequences back, and heads that share their keys become queries of one attention.
#include "ir/forms.h"
#include "ir/transform.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

// The first d for which x has axis // d; NULL if there is none.
static const Expr *divisor_in(const Expr *x, const Expr *axis) {
    for (const Term *term = x->terms; term != x->terms + x->count; term++)
        for (int k = 0; k < term->degree; k++) {
            const Atom *atom = term->factors[k];
            if (atom->kind == ATOM_DIV && atom->args[0] == axis) return atom->args[1];
        }
    return NULL;
}

// The size of the inner of the two axes that `axis` is, if it is two; otherwise NULL.
static const Expr *inner_size(Graph *g, const Value *value, int axis) {
    Matmul matmul;
    Attention attention;
    Axes free = match_matmul(g, value, &matmul)         ? matmul.rows
                : match_attention(g, value, &attention) ? attention.batch
                                                        : (Axes){0};
    Scalars parts = scalar_parts(g, value->body);
    each (part, parts) {
        const Expr *inner = (*part)->index ? divisor_in((*part)->index, g->axes[axis]) : NULL;
        // Schedules flatten the free axes again. Elsewhere, a short inner axis could make short loops.
        if (!inner || (expr_is_constant(inner) && !axes_contain(&free, g->axes[axis]))) continue;
        const Expr *outer = expr_exact_quotient(g->arith, value->shape.at[axis], inner),
                   *zero = expr_int(g->arith, 0);
        if (outer && proves(g->arith, expr_and(g->arith, expr_le(g->arith, zero, outer),
                                               expr_le(g->arith, zero, inner))))
            return inner;
    }
    return NULL;
}

static Value *split(Graph *g, Value *value);

static Value *split_at(Graph *g, const Value *value, int axis, const Expr *inner) {
    Arith *a = g->arith;
    Shape shape = {0}, whole = {0}, parted = {0};
    for (int at = 0; at < value->shape.rank; at++) {
        const Expr *outer = g->axes[shape.rank];
        if (at == axis) {
            shape_append(g, &whole, expr_add(a, expr_mul(a, outer, inner), g->axes[at + 1]));
            shape_append(g, &shape, expr_exact_quotient(a, value->shape.at[at], inner));
            shape_append(g, &parted, expr_div(a, g->axes[at], inner));
        } else {
            shape_append(g, &whole, outer);
        }
        shape_append(g, &shape, at == axis ? inner : value->shape.at[at]);
        shape_append(g, &parted, at == axis ? expr_mod(a, g->axes[at], inner) : g->axes[at]);
    }
    Value *parts = split(g, graph_compute(g, shape, scalar_at(g, value->body, &whole)));
    return graph_compute(g, value->shape, load(g, parts, parted));
}

static Value *split(Graph *g, Value *value) {
    if (value->op != OP_COMPUTE || value->stored || is_transparent(g, value) ||
        value->shape.rank >= MAX_RANK / 2)
        return value;
    for (int axis = 0; axis < value->shape.rank; axis++) {
        const Expr *inner = inner_size(g, value, axis);
        if (inner) return split_at(g, value, axis, inner);
    }
    return value;
}

static Value *split_rule(Graph *g, Value *old, Value fields, void *context) {
    return split(g, rebuild(g, old, fields, context));
}

void split_axes(Graph *g) { rewrite_graph(g, split_rule, NULL, NULL); }
