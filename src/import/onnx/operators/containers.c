// Ops on sequences and optionals.
#include "import/onnx/containers.h"

Value *stand_in(Graph *g, Container container) {
    return keep(g, Value, {OP_INPUT, container.sequence.type, .data = keep(g, Container, container)});
}

Value *require_tensor(Graph *g, const char *what, Value *x) {
    require(g, !container_of(x), "%s must be a tensor, not a sequence or an optional", what);
    return x;
}

// Sequences.

static Value *as_value(Graph *g, Sequence s) { return stand_in(g, (Container){s, expr_int(g->arith, 1)}); }

static Sequence sequence(Call *c) {
    const Container *container = container_of(tensor(c, "sequence"));
    require(c, container && !container->is_tensor, "its first input must be a sequence");
    return container->sequence;
}

static const Expr *position_or(Call *c, const Expr *usual) {
    return optional(c, "position") ? one_size(c, "position") : usual;
}

static Value *empty(Graph *g, Call *c) {
    return as_value(g, (Sequence){onnx_type(g, constant_integer(c, "dtype"))});
}

static Value *construct(Graph *g, Call *c) {
    return as_value(g, sequence_of(g, c->inputs.items[0]->type, c->inputs));
}

static Value *length(Graph *g, Call *c) {
    Sequence s = sequence(c);
    return op_size(g, sequence_length(g, &s));
}

static Value *at(Graph *g, Call *c) { return sequence_at(g, sequence(c), one_size(c, "position")); }

static Value *insert(Graph *g, Call *c) {
    Sequence s = sequence(c);
    return as_value(g, sequence_insert(g, s, position_or(c, sequence_length(g, &s)), tensor(c, "x")));
}

static Value *erase(Graph *g, Call *c) {
    return as_value(g, sequence_erase(g, sequence(c), position_or(c, expr_int(g->arith, -1))));
}

static Value *concat(Graph *g, Call *c) {
    return sequence_concat(g, sequence(c), constant_integer(c, "axis"), flag(c, "new_axis"));
}

typedef struct {
    Value *x;
    int axis;
    const Expr *length;    // of each part but the last,
    Value *lengths, *ends; // or of each part
    bool drops_axis;
} Splitting;

static Values part_at(Graph *g, const Expr *index, void *context) {
    const Splitting *s = context;
    Arith *a = g->arith;
    const Expr *zero = expr_int(a, 0), *size = s->x->shape.at[s->axis], *start, *length;
    if (s->lengths) {
        // The check that makes these claims true comes earlier.
        const Expr *end = graph_size(g, load(g, s->ends, SHAPE(index)), zero, size);
        length = graph_size(g, load(g, s->lengths, SHAPE(index)), zero, end);
        start = expr_sub(a, end, length);
    } else {
        start = expr_mul(a, index, s->length);
        length = expr_max(a, zero, expr_min(a, s->length, expr_sub(a, size, start)));
    }
    Value *part =
        s->drops_axis ? op_slice_at(g, s->x, s->axis, index) : op_narrow(g, s->x, s->axis, start, length);
    return (Values){keep(g, Value *, part), 1};
}

static void split_by_tensor(Graph *g, Splitting *s, Value *lengths) {
    const Expr *size = s->x->shape.at[s->axis];
    s->lengths = op_cast(g, TYPE_I64, lengths);
    s->ends = op_scan(g, FN_ADD, s->lengths, 0, false);
    ensure_lengths(g, s->lengths, size);
    const Expr *total =
        graph_size(g, only_element(g, op_reduce(g, FN_ADD, s->lengths, one_axis(0))), NULL, NULL);
    ensure(g, expr_eq(g->arith, total, size), "parts that add up to %E cannot make a size of %E", total,
           size);
}

static Value *split(Graph *g, Call *c) {
    Arith *a = g->arith;
    Value *x = tensor(c, "x"), *given = optional(c, "split");
    Splitting s = {x, constant_axis(c, "axis", x->shape.rank), .drops_axis = !given && !flag(c, "keepdims")};
    if (given) require_rank(g, "'split'", given, 0, 1);
    if (!given || !given->shape.rank) {
        s.length = given ? one_size(c, "split") : expr_int(a, 1);
        ensure(g, expr_lt(a, expr_int(a, 0), s.length), "a part cannot have the length %E", s.length);
        const Expr *count = expr_simplify(a, expr_ceil_div(a, x->shape.at[s.axis], s.length));
        return as_value(g, *sequences_made_by(g, count, part_at, &s));
    }
    if (expr_is_constant(given->shape.at[0]))
        return as_value(g, sequence_of(g, x->type, op_split(g, x, s.axis, size_list(c, "split"))));
    split_by_tensor(g, &s, given);
    return as_value(g, *sequences_made_by(g, given->shape.at[0], part_at, &s));
}

static Values map_item(Graph *g, const Expr *index, void *context) {
    Call *c = context;
    Values inputs = {0};
    each (x, c->inputs)
        push(g, &inputs, container_of(*x) ? sequence_at(g, container_of(*x)->sequence, index) : *x);
    Values outputs = import_subgraph(c->scope, subgraph(c, "body", inputs.count, 0), inputs);
    each (y, outputs) require_tensor(g, "each output of the body", *y);
    return outputs;
}

static Value *map(Graph *g, Call *c) {
    Sequence first = sequence(c);
    const Expr *count = sequence_length(g, &first);
    each (x, c->inputs) {
        const Expr *other = container_of(*x) ? sequence_length(g, &container_of(*x)->sequence) : count;
        ensure(g, expr_eq(g->arith, other, count), "sequences of %E and %E tensors cannot be mapped together",
               count, other);
    }
    const Sequence *results = sequences_made_by(g, count, map_item, c);
    for (int k = 1; k < c->node->outputs.count; k++) set_output(c, k, as_value(g, results[k]));
    return as_value(g, results[0]);
}

// Optionals.

static Value *make_optional(Graph *g, Call *c) {
    Value *x = optional(c, "anything");
    if (x && container_of(x)) return x;
    if (x) return stand_in(g, (Container){sequence_of(g, x->type, c->inputs), expr_int(g->arith, 1), true});
    require(g, optional(c, "type"), "it needs an input or a type");
    Integers type = constant_integers(c, "type");
    require(g, type.count == 2, "'type' must be a type");
    return stand_in(g, (Container){{onnx_type(g, type.items[0])}, expr_int(g->arith, 0), !type.items[1]});
}

static Value *has_element(Graph *g, Call *c) {
    Value *x = optional(c, "anything");
    const Expr *present = x && container_of(x) ? container_of(x)->present : expr_int(g->arith, x != NULL);
    return op_full(g, (Shape){0}, scalar_condition(g, present));
}

static Value *get_element(Graph *g, Call *c) {
    const Container *container = container_of(tensor(c, "anything"));
    if (!container) return tensor(c, "anything");
    ensure(g, container->present, "the optional is empty");
    return container->is_tensor ? sequence_at(g, container->sequence, expr_int(g->arith, 0))
                                : as_value(g, container->sequence);
}

// clang-format off
const Operator CONTAINER_OPERATORS[] = {
    {"ConcatFromSequence", 11, "sequence; axis new_axis=0",    concat},
    {"Optional",           15, "anything?; type?",             make_optional},
    {"OptionalGetElement", 15, "anything",                     get_element},
    {"OptionalHasElement", 15, "anything?",                    has_element},
    {"SequenceAt",         11, "sequence position",            at},
    {"SequenceConstruct",  11, "x...",                         construct},
    {"SequenceEmpty",      11, "; dtype=1",                    empty},
    {"SequenceErase",      11, "sequence position?",           erase},
    {"SequenceInsert",     11, "sequence x position?",         insert},
    {"SequenceLength",     11, "sequence",                     length},
    {"SequenceMap",        17, "sequence anything*; body",     map},
    {"SplitToSequence",    11, "x split?; axis=0 keepdims=1",  split},
    {0},
};
// clang-format on
