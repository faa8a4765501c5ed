// Computes at compile time what depends on constants alone.
#include "ir/interpret.h"
#include "ir/transform.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum { SMALL_ELEMENTS = 1 << 16, MAX_FOLDED_TERMS = 1 << 28 };

// How many elements the operands hold; -1 unless all are constants.
static int64_t constant_elements(Graph *g, const Value *value) {
    Values operands = value_operands(g, value);
    int64_t elements = 0;
    each (operand, operands) {
        if ((*operand)->op != OP_CONSTANT) return -1;
        elements += shape_static_count(&(*operand)->shape);
    }
    return elements;
}

Value *folded(Graph *g, Value *value) {
    const void *data = value->body && constant_elements(g, value) > 0 ? interpret_constant(g, value) : NULL;
    if (!data) return value;
    return graph_build(g, (Value){OP_CONSTANT, value->type, value->shape, value->shape, .data = data});
}

// Weights of a byte each may become floats, but narrower ones stay packed.
static bool swells_bytes(Graph *g, const Value *value) {
    Values operands = value_operands(g, value);
    int64_t read = 0;
    each (operand, operands) read += shape_static_count(&(*operand)->shape) * TYPES[(*operand)->type].bytes;
    return shape_static_count(&value->shape) * TYPES[value->type].bytes > 8 * SMALL_ELEMENTS + 4 * read;
}

// Folding must not swell the file, nor take long. A view costs nothing as it is.
static bool worth_folding(Graph *g, const Value *value) {
    int64_t read = value->body ? constant_elements(g, value) : -1;
    int64_t count = shape_static_count(&value->shape), positions = shape_static_count(&value->domain);
    if (read < 0 || count < 0 || positions < 0 || count > SMALL_ELEMENTS + 2 * read) return false;
    if (is_transparent(g, value) || swells_bytes(g, value)) return false;
    const Scalar *reduction = scalar_reduction(value->body);
    double terms = reduction ? (double)shape_static_count(reduction->extents) : 1;
    return (double)positions * terms <= MAX_FOLDED_TERMS;
}

// A check of constants that passes is dropped. One that fails is left to report its values.
static bool always_passes(Graph *g, const Value *check) {
    if (constant_elements(g, check) <= 0 || check->body->reduces) return false;
    Shape position = reduction_axes_of(g, check->domain.rank);
    Value *all = graph_compute(g, (Shape){0},
                               scalar_reduce(g, FN_AND, check->domain, scalar_at(g, check->body, &position)));
    const void *data = interpret_constant(g, all);
    return data && number_load(TYPE_BOOL, data, 0).integer;
}

static Value *fold(Graph *g, Value *old, Value fields, void *context) {
    if (fields.op == OP_CHECK && always_passes(g, &fields)) return old;
    Value *value = rebuild(g, old, fields, context);
    if (is_effect(&fields) || !worth_folding(g, value)) return value;
    const void *data = interpret_constant(g, value);
    return data ? graph_constant(g, value->type, value->shape, data) : value;
}

void fold_constants(Graph *g) { rewrite_graph(g, fold, NULL, NULL); }
