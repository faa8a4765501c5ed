#include "ops/sequence.h"
#include "ops/flow.h"

// A sequence of a known length is made item by item, up to here.
enum { MAX_UNROLLED_ITEMS = 256 };

Sequence sequence_of(Graph *g, Type type, Values items) {
    Sequence s = {type, .items = items};
    each (item, items) {
        require(g, (*item)->type == type, "a sequence of %s cannot hold %s", TYPES[type].name,
                TYPES[(*item)->type].name);
        s.ranks |= 1U << (*item)->shape.rank;
    }
    return s;
}

Sequence sequence_pack(Graph *g, Sequence s) {
    if (s.elements) return s;
    Arith *a = g->arith;
    Values elements = {0}, sizes = {0};
    if (!s.items.count) {
        push(g, &elements, op_zeros(g, s.type, SHAPE(expr_int(a, 0))));
        push(g, &sizes, op_zeros(g, TYPE_I64, SHAPE(expr_int(a, 0), expr_int(a, MAX_RANK))));
    }
    each (item, s.items) {
        Shape shape = (*item)->shape,
              padded = shape_join(g, shape, shape_filled(g, MAX_RANK - shape.rank, 1));
        push(g, &elements, op_reshape(g, *item, SHAPE(shape_count(g, &shape))));
        push(g, &sizes, op_unsqueeze(g, op_sizes(g, padded), one_axis(0)));
    }
    return (Sequence){s.type, s.ranks, .elements = op_concat(g, elements, 0), op_concat(g, sizes, 0)};
}

const Expr *sequence_length(Graph *g, const Sequence *s) {
    return s->elements ? expr_simplify(g->arith, s->sizes->shape.at[0]) : expr_int(g->arith, s->items.count);
}

// `spare` is 1 if the position may be the one after the last item.
static const Expr *checked_position(Graph *g, const Sequence *s, const Expr *position, int spare) {
    Arith *a = g->arith;
    const Expr *length = sequence_length(g, s);
    const Expr *from_start =
        expr_select(a, expr_lt(a, position, expr_int(a, 0)), expr_add(a, position, length), position);
    ensure(g, expr_in_range(a, from_start, expr_offset(a, length, spare)),
           "position %E is outside a sequence of %E tensors", position, length);
    return expr_simplify(a, from_start);
}

// Where the item at a position starts among the elements. The position may be the length.
static const Expr *start_of(Graph *g, const Sequence *s, const Expr *position) {
    Arith *a = g->arith;
    const Expr *zero = expr_int(a, 0), *total = s->elements->shape.at[0];
    if (sizes_equal(g, position, zero)) return zero;
    if (sizes_equal(g, position, sequence_length(g, s))) return total;
    Value *ends = op_scan(g, FN_ADD, op_reduce(g, FN_MUL, s->sizes, one_axis(1)), 0, false);
    const Scalar *previous_end = load(g, ends, SHAPE(expr_offset(a, position, -1), zero));
    const Scalar *start = scalar_select(g, scalar_condition(g, expr_lt(a, zero, position)), previous_end,
                                        scalar_index(g, zero));
    return graph_size(g, start, zero, total);
}

static int only_rank(Graph *g, const Sequence *s) {
    ensure(g, expr_int(g->arith, s->ranks != 0), "the sequence is empty");
    require(g, __builtin_popcount(s->ranks) == 1,
            "the tensors of this sequence differ in rank, so their positions have to be constant");
    return __builtin_ctz(s->ranks);
}

Value *sequence_at(Graph *g, Sequence s, const Expr *position) {
    Arith *a = g->arith;
    position = checked_position(g, &s, position, 0);
    if (!s.elements && expr_is_constant(position)) return s.items.items[position->constant];
    Shape shape = {only_rank(g, &s)};
    for (int axis = 0; axis < shape.rank; axis++) {
        const Expr *size = s.items.count ? s.items.items[0]->shape.at[axis] : NULL;
        each (item, s.items) size = size == (*item)->shape.at[axis] ? size : NULL;
        shape.at[axis] = size;
    }
    s = sequence_pack(g, s);
    for (int axis = 0; axis < shape.rank; axis++)
        if (!shape.at[axis])
            shape.at[axis] =
                graph_size(g, load(g, s.sizes, SHAPE(position, expr_int(a, axis))), expr_int(a, 0), NULL);
    const Expr *start = start_of(g, &s, position), *count = shape_count(g, &shape);
    ensure(g, expr_le(a, expr_add(a, start, count), s.elements->shape.at[0]),
           "a tensor lies outside its sequence");
    Shape axes = axes_of(g, shape.rank);
    return graph_compute(g, shape, load(g, s.elements, SHAPE(expr_add(a, start, flatten(g, &axes, &shape)))));
}

static Value *concat_two(Graph *g, Value *first, Value *second) {
    return op_concat(g, (Values){(Value *[]){first, second}, 2}, 0);
}

// A list is extended in place unless another has been made from it so, which keeps a chain of appends linear.
static Values join_lists(Graph *g, Values first, Values second) {
    if (first.count < first.capacity && first.items[first.count]) first.capacity = first.count;
    each (item, second) push(g, &first, *item);
    return first;
}

Sequence sequence_join(Graph *g, Sequence first, Sequence second) {
    require(g, first.type == second.type, "a sequence of %s cannot hold %s", TYPES[first.type].name,
            TYPES[second.type].name);
    if (!first.elements && !first.items.count) return second;
    if (!second.elements && !second.items.count) return first;
    if (!first.elements && !second.elements)
        return (Sequence){first.type, first.ranks | second.ranks, join_lists(g, first.items, second.items)};
    first = sequence_pack(g, first);
    second = sequence_pack(g, second);
    return (Sequence){first.type, first.ranks | second.ranks,
                      .elements = concat_two(g, first.elements, second.elements),
                      concat_two(g, first.sizes, second.sizes)};
}

// The items before a position, or else those from it on.
static Sequence side_of(Graph *g, Sequence s, const Expr *position, bool before) {
    Arith *a = g->arith;
    const Expr *zero = expr_int(a, 0), *length = sequence_length(g, &s);
    if (sizes_equal(g, position, before ? zero : length)) return (Sequence){s.type};
    if (sizes_equal(g, position, before ? length : zero)) return s;
    if (!s.elements && expr_is_constant(position)) {
        int cut = (int)position->constant;
        return sequence_of(g, s.type,
                           before ? (Values){s.items.items, cut}
                                  : (Values){s.items.items + cut, s.items.count - cut});
    }
    s = sequence_pack(g, s);
    const Expr *start = start_of(g, &s, position), *total = s.elements->shape.at[0];
    s.elements =
        op_narrow(g, s.elements, 0, before ? zero : start, before ? start : expr_sub(a, total, start));
    s.sizes =
        op_narrow(g, s.sizes, 0, before ? zero : position, before ? position : expr_sub(a, length, position));
    return s;
}

Sequence sequence_insert(Graph *g, Sequence s, const Expr *position, Value *item) {
    position = checked_position(g, &s, position, 1);
    Sequence one = sequence_of(g, s.type, (Values){keep(g, Value *, item), 1});
    Sequence front = sequence_join(g, side_of(g, s, position, true), one);
    return sequence_join(g, front, side_of(g, s, position, false));
}

Sequence sequence_erase(Graph *g, Sequence s, const Expr *position) {
    position = checked_position(g, &s, position, 0);
    Sequence front = side_of(g, s, position, true);
    return sequence_join(g, front, side_of(g, s, expr_offset(g->arith, position, 1), false));
}

typedef struct {
    Sequence s;
    int axis;
    bool stacks;
} Concatenation;

static Value *piece_at(Graph *g, const Concatenation *c, const Expr *position) {
    Value *item = sequence_at(g, c->s, position);
    return c->stacks ? op_unsqueeze(g, item, one_axis(c->axis)) : item;
}

static void add_piece(Graph *g, Iteration *iteration, void *context) {
    const Concatenation *c = context;
    push(g, &iteration->pieces, op_move_axis(g, piece_at(g, c, iteration->index), c->axis, 0));
}

Value *sequence_concat(Graph *g, Sequence s, int64_t axis, bool stacks) {
    const Expr *length = sequence_length(g, &s);
    ensure(g, expr_lt(g->arith, expr_int(g->arith, 0), length), "an empty sequence cannot be concatenated");
    Concatenation c = {s, checked_axis(g, axis, only_rank(g, &s) + stacks), stacks};
    if (s.elements) {
        Values joined = op_loop(g, (Loop){length, .has_pieces = true, add_piece, &c});
        return op_move_axis(g, joined.items[0], 0, c.axis);
    }
    Values pieces = {0};
    for (int k = 0; k < s.items.count; k++) push(g, &pieces, piece_at(g, &c, expr_int(g->arith, k)));
    return op_concat(g, pieces, c.axis);
}

typedef struct {
    ItemMaker *make;
    void *context;
    Vec(Sequence) made;
} Making;

static void make_packed(Graph *g, Iteration *iteration, void *context) {
    Making *making = context;
    Values items = making->make(g, iteration->index, making->context);
    making->made.count = 0;
    each (item, items) {
        Sequence one = sequence_pack(g, sequence_of(g, (*item)->type, (Values){item, 1}));
        push(g, &making->made, one);
        push(g, &iteration->pieces, one.elements);
        push(g, &iteration->pieces, one.sizes);
    }
}

Sequence *sequences_made_by(Graph *g, const Expr *count, ItemMaker *make, void *context) {
    Making making = {make, context};
    if (!expr_is_constant(count) || count->constant < 1 || count->constant > MAX_UNROLLED_ITEMS) {
        Value **joined = op_loop(g, (Loop){count, .has_pieces = true, make_packed, &making}).items;
        each (s, making.made) {
            s->elements = *joined++;
            s->sizes = *joined++;
        }
        return making.made.items;
    }
    for (int64_t index = 0; index < count->constant; index++) {
        Values items = make(g, expr_int(g->arith, index), context);
        for (int k = 0; k < items.count; k++) {
            if (!index) push(g, &making.made, (Sequence){items.items[k]->type});
            Sequence *s = &making.made.items[k];
            push(g, &s->items, items.items[k]);
        }
    }
    each (s, making.made) *s = sequence_of(g, s->type, s->items);
    return making.made.items;
}
