// Chooses the order in which each value's axes lie in memory. A value is replaced by a view of a permuted
// one, and the view vanishes into its users. Convolutions so come to run channels-last, and attention writes
// its heads side by side, with no rule for either.
#include "passes/layout.h"

#include "ir/transform.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum { LAST = 2 * MAX_RANK, NO_KEY = -1, SHORTEST_ROW = 16 };

// Axes by ascending key, stably. An axis without a key stays behind the one before it.
static Order sorted_by(int *keys, int rank) {
    Order order = {rank};
    for (int axis = 0; axis < rank; axis++) {
        if (keys[axis] == NO_KEY && axis) keys[axis] = keys[axis - 1];
        int place = axis;
        for (; place && keys[order.axes[place - 1]] > keys[axis]; place--)
            order.axes[place] = order.axes[place - 1];
        order.axes[place] = axis;
    }
    return order;
}

static bool moves_elements(const Order *order, const Shape *shape) {
    int previous = -1;
    for (int place = 0; place < order->rank; place++) {
        if (expr_is(shape->at[order->axes[place]], 1)) continue;
        if (order->axes[place] < previous) return true;
        previous = order->axes[place];
    }
    return false;
}

// The compute with its axes in `order`.
static Value permute(Graph *g, Value fields, const Order *order) {
    Shape shape = fields.shape, position = shape;
    for (int place = 0; place < order->rank; place++) {
        fields.shape.at[place] = shape.at[order->axes[place]];
        position.at[order->axes[place]] = g->axes[place];
    }
    fields.domain = fields.shape;
    fields.body = scalar_at(g, fields.body, &position);
    return fields;
}

static Value *unpermuted_view(Graph *g, Value *permuted, Shape shape, const Order *order) {
    Shape position = shape;
    for (int place = 0; place < order->rank; place++) position.at[place] = g->axes[order->axes[place]];
    return graph_compute(g, shape, load(g, permuted, position));
}

const Scalar *load_permuted(Graph *g, const Scalar *element, const Order *order) {
    Value *source = element->source;
    if (!moves_elements(order, &source->shape)) return element;
    Value copy = {OP_COMPUTE, source->type, source->shape, .stored = true,
                  .body = load(g, source, axes_of(g, source->shape.rank))};
    const Scalar *position[MAX_RANK];
    for (int place = 0; place < order->rank; place++) position[place] = element->args[order->axes[place]];
    return load_at(g, folded(g, graph_build(g, permute(g, copy, order))), position);
}

static int first_mentioned(const Scalar *index, const Axes *axes) {
    for (int k = 0; k < axes->variables.rank; k++)
        if (scalar_mentions(index, axes->variables.at[k])) return k;
    return NO_KEY;
}

Order left_operand_order(const Matmul *matmul) {
    int keys[MAX_RANK];
    for (int axis = 0; axis < matmul->left->count; axis++) {
        const Scalar *index = matmul->left->args[axis];
        keys[axis] = first_mentioned(index, &matmul->rows);
        if (keys[axis] == NO_KEY && first_mentioned(index, &matmul->depth) != NO_KEY) keys[axis] = LAST;
    }
    return sorted_by(keys, matmul->left->count);
}

// A matmul writes along its columns.
static Order result_order(Graph *g, const Value *value, const Matmul *matmul) {
    int keys[MAX_RANK];
    bool after_columns = false, misplaced = false;
    for (int axis = 0; axis < value->shape.rank; axis++) {
        bool column = axes_contain(&matmul->columns, g->axes[axis]);
        misplaced |= after_columns && !column && !expr_is(value->shape.at[axis], 1);
        after_columns |= column;
        keys[axis] = column ? 2 : axes_contain(&matmul->batch, g->axes[axis]);
    }
    return sorted_by(keys, misplaced ? value->shape.rank : 0);
}

typedef struct {
    Map wanted;   // see wanted_orders
    Map permuted; // the set of new values that were permuted
    Map outputs;  // of the graph and of its regions
} Layouts;

// Whether rows would otherwise be read across memory, and would be long enough for vectors.
static bool straightens_rows(Graph *g, const Order *order, const Shape *shape) {
    int last = shape->rank - 1, place = last;
    while (last > 0 && expr_is(shape->at[last], 1)) last--;
    while (place > 0 && expr_is(shape->at[order->axes[place]], 1)) place--;
    return last > 0 && order->axes[place] != last &&
           expr_bounds(g->arith, shape->at[order->axes[place]]).high >= SHORTEST_ROW;
}

// The order of the first operand that spans all the axes, and was permuted or is read transposed.
static Order operand_order(Graph *g, const Layouts *layouts, const Value *value) {
    Scalars parts = scalar_parts(g, value->body);
    each (part, parts) {
        if (!(*part)->source || (*part)->source->op == OP_CONSTANT) continue;
        int keys[MAX_RANK];
        bool spans = true;
        for (int axis = 0; axis < value->shape.rank; axis++) {
            keys[axis] = NO_KEY;
            for (int k = (*part)->count - 1; k >= 0; k--)
                if (scalar_mentions((*part)->args[k], g->axes[axis])) keys[axis] = k;
            spans &= keys[axis] != NO_KEY || expr_is(value->shape.at[axis], 1);
        }
        Order order = sorted_by(keys, value->shape.rank);
        if (spans &&
            (map_get(&layouts->permuted, (*part)->source) || straightens_rows(g, &order, &value->shape)))
            return order;
    }
    return (Order){0};
}

// Weights follow their user: its last axis becomes theirs, as depthwise convolutions need.
static const Scalar *align_constant(Graph *g, const Scalar *x, void *context) {
    const Expr *last_axis = context;
    if (!x->source || x->source->op != OP_CONSTANT || !load_position(g, x, &(Shape){0})) return x;
    int keys[MAX_RANK];
    for (int axis = 0; axis < x->count; axis++) keys[axis] = scalar_mentions(x->args[axis], last_axis);
    Order order = sorted_by(keys, x->count);
    return load_permuted(g, x, &order);
}

static Value *lay_out(Graph *g, Value *old, Value fields, void *context) {
    Layouts *layouts = context;
    if (fields.op != OP_COMPUTE || fields.stored) return rebuild(g, old, fields, context);
    Matmul matmul;
    bool is_matmul = match_matmul(g, &fields, &matmul);
    const Order *wanted = map_get(&layouts->wanted, old);
    Order order = is_matmul ? result_order(g, &fields, &matmul)
                  : wanted  ? *wanted
                            : operand_order(g, layouts, &fields);
    // An output has to be put back in order, which an elementwise kernel may as well do itself.
    if (!moves_elements(&order, &fields.shape) || (map_get(&layouts->outputs, old) && !fields.body->reduces))
        return rebuild(g, old, fields, context);

    Value permuted = permute(g, fields, &order);
    Axes axes = domain_axes(g, &permuted);
    if (!is_matmul)
        permuted.body = scalar_rewrite(g, permuted.body, align_constant,
                                       (void *)axes.variables.at[axes.variables.rank - 1]);
    Value *value = graph_build(g, permuted);
    map_put(g->job, &layouts->permuted, value, value);
    return unpermuted_view(g, value, fields.shape, &order);
}

// Attention can write in any order, so it takes that of an elementwise user, unless a matmul has asked.
static void want_attention_in_order(Graph *g, Map *wanted, const Value *user) {
    Scalars parts = scalar_parts(g, user->body);
    Axes axes = domain_axes(g, user);
    each (part, parts) {
        const Value *source = (*part)->source;
        const Scalar *reduction = source && source->op == OP_COMPUTE ? scalar_reduction(source->body) : NULL;
        if (!reduction || reduction->kind != SCALAR_ATTEND || map_get(wanted, source)) continue;
        int keys[MAX_RANK];
        for (int axis = 0; axis < (*part)->count; axis++)
            keys[axis] = first_mentioned((*part)->args[axis], &axes);
        Order order = sorted_by(keys, (*part)->count);
        if (order.rank && order.axes[order.rank - 1] == order.rank - 1)
            map_put(g->job, wanted, source, keep(g, Order, order));
    }
}

Map wanted_orders(Graph *g) {
    Map wanted = {0};
    Values order = graph_order(g);
    each (value, order) {
        if ((*value)->op == OP_COMPUTE && !(*value)->body->reduces)
            want_attention_in_order(g, &wanted, *value);
        Matmul matmul;
        if (match_matmul(g, *value, &matmul) && matmul.left->source)
            map_put(g->job, &wanted, matmul.left->source, keep(g, Order, left_operand_order(&matmul)));
    }
    return wanted;
}

void choose_layouts(Graph *g) {
    Layouts layouts = {g->ranks.orders ? *g->ranks.orders : wanted_orders(g)};
    each (output, g->outputs) map_put(g->job, &layouts.outputs, output->value, output);
    each (effect, g->effects)
        each (passed, (*effect)->passed) map_put(g->job, &layouts.outputs, *passed, *passed);
    rewrite_graph(g, lay_out, &layouts, NULL);
}
