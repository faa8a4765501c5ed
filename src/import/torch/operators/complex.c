// Complex tensors, which exist only between a program's inputs and its outputs.
//
// The value of one has a last axis more, for the real and the imaginary part. An op on them is bound by its
// usual row, and computed by its row here. So an op that has none is refused, and never mistakes that axis.
#include <string.h>

#include "import/torch/importer.h"

enum { REAL, IMAGINARY };

static bool has_parts(const Call *c, const char *name) {
    const Tensor *given = operand(c, name);
    return given && is_complex(c->job, given->meta);
}

// Of an argument, which may be real.
static Value *part(Graph *g, Call *c, const char *name, int which) {
    Value *x = tensor(c, name);
    if (!has_parts(c, name)) return which == REAL ? x : op_zeros(g, x->type, x->shape);
    return op_slice_at(g, x, checked_axis(g, -1, x->shape.rank), expr_int(g->arith, which));
}

Value *join_parts(Graph *g, Value *real, Value *imaginary) {
    Shape shape = broadcast_shapes(g, real->shape, imaginary->shape);
    Value *parts[] = {real, imaginary};
    for (int k = 0; k < COUNT_OF(parts); k++)
        parts[k] = op_unsqueeze(g, op_broadcast_to(g, parts[k], shape), one_axis(shape.rank));
    return op_concat(g, (Values){parts, COUNT_OF(parts)}, shape.rank);
}

static bool holds_elements(const Argument *argument) {
    return !strcmp(argument->name, "self") || !strcmp(argument->name, "other") ||
           !strcmp(argument->name, "value");
}

// The results of the usual row, on one part of each argument.
static Value **on_part(Graph *g, Call *c, int which) {
    Call real = copy_of_call(c);
    Node node = *c->node;
    node.complex_row = NULL;
    real.node = &node;
    each (argument, real.arguments)
        if (holds_elements(argument)) argument->value = part(g, c, argument->name, which);
    lower_call(&real);
    return real.outputs;
}

static Value *on_real_part(Graph *g, Call *c) {
    Value **results = on_part(g, c, REAL);
    return c->node->results.count ? results[0] : NULL;
}

static Value *on_each_part(Graph *g, Call *c) {
    Value **real = on_part(g, c, REAL), **imaginary = on_part(g, c, IMAGINARY);
    Values results = {0};
    for (int k = 0; k < c->node->results.count; k++) {
        require(g, real[k] && is_complex(g->job, c->node->results.items[k]->meta),
                "its results must be complex: take the real part first");
        push(g, &results, join_parts(g, real[k], imaginary[k]));
    }
    return set_results(c, results);
}

// A formula of `self`, which is a + bi, and of `other`, which is c + di.
static Value *of_parts(Graph *g, Call *c, const char *formula) {
    static const char *const NAMES[] = {"a", "b", "c", "d"};
    Operand operands[COUNT_OF(NAMES)];
    int count = optional(c, "other") ? 4 : 2;
    for (int k = 0; k < count; k++)
        operands[k] =
            (Operand){NAMES[k], op_cast(g, result_type(c), part(g, c, k < 2 ? "self" : "other", k % 2))};
    return op_formula(g, formula, count, operands);
}

static Value *to_real(Graph *g, Call *c) { return of_parts(g, c, c->node->complex_row->formula); }

static Value *to_complex(Graph *g, Call *c, const char *real, const char *imaginary) {
    Value *first = of_parts(g, c, real);
    return join_parts(g, first, of_parts(g, c, imaginary));
}

static Value *conjugate(Graph *g, Call *c) { return to_complex(g, c, "a", "-b"); }
static Value *multiply(Graph *g, Call *c) { return to_complex(g, c, "a * c - b * d", "a * d + b * c"); }

// The divisor is first brought to length 1, since its square could overflow.
static Value *divide(Graph *g, Call *c) {
    return to_complex(g, c, "let r = hypot(c, d) in (r == 0 ? a : a * (c / r) + b * (d / r)) / r",
                      "let r = hypot(c, d) in (r == 0 ? b : b * (c / r) - a * (d / r)) / r");
}

// clang-format off
const Operator ON_COMPLEX[] = {
    {"add sub rsub neg sum mean alias detach resolve_conj clone _to_copy contiguous constant_pad_nd pad "
     "expand flatten.using_ints flip narrow permute reshape roll select.int slice.Tensor split "
     "split_with_sizes squeeze t transpose unbind unsqueeze view.default _unsafe_view",
                                                         .lower = on_each_part},
    {"real sym_numel sym_size.int _assert_tensor_metadata", .lower = on_real_part},
    {"abs",                                              .lower = to_real, .formula = "hypot(a, b)"},
    {"angle",                                            .lower = to_real, .formula = "atan2(b, a)"},
    {"conj _conj _conj_physical",                        .lower = conjugate},
    {"div.Tensor div.Scalar",                            .lower = divide},
    {"mul",                                              .lower = multiply},
    {0},
};
// clang-format on

bool involves_complex(const Call *c) {
    bool found = false;
    each (argument, c->arguments) found |= has_parts(c, argument->name);
    each (result, c->node->results) found |= is_complex(c->job, (*result)->meta);
    return found;
}
