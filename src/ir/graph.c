// The graph and its signature.
#include "ir/graph.h"

#include <inttypes.h>
#include <string.h>

#include "ir/text/spelling.h"

enum { MAX_VARIABLE_NAME = 32 };

Graph *graph_new(Job *job) {
    Graph *g = keep(job, Graph, {.job = job, .arith = arith_new(job), .ranks = {1}});
    for (int axis = 0; axis < MAX_RANK; axis++) {
        g->axes[axis] = graph_variable(g, formatted(g, "i%d", axis));
        g->reduction_axes[axis] = graph_variable(g, formatted(g, "r%d", axis));
    }
    for (int k = 0; k < RESERVED_WORD_COUNT; k++) graph_variable(g, RESERVED_WORDS[k]);
    g->facts = facts_enter(g->arith);
    return g;
}

const char *origin_string(Graph *g, const Origin *origin) {
    if (!origin) return "the model";
    if (!origin->op) return origin->name;
    return formatted(g, "node '%s' (%s)", origin->name, origin->op);
}

void graph_set_origin(Graph *g, const Origin *origin) {
    g->origin = origin;
    g->job->where = origin ? origin_string(g, origin) : NULL;
}

void require_node_count(Job *job, int64_t count) {
    require(job, count <= MAX_NODES,
            "the model has more than %d nodes, which is the limit; compile it in parts", MAX_NODES);
}

const Expr *graph_variable(Graph *g, const char *hint) {
    Text stem = text_new(g->job);
    if (!is_letter(hint[0])) text_printf(&stem, "n");
    for (const char *c = hint; *c && stem.length < MAX_VARIABLE_NAME; c++)
        if (is_letter(*c) || is_digit(*c))
            text_append(&stem, c, 1);
        else if (c[1])
            text_printf(&stem, "_");

    const char *name = text_string(&stem);
    int *uses = map_get_named(&g->variable_names, name);
    while (map_get_named(&g->variable_names, name)) name = formatted(g, "%s_%d", stem.bytes, ++*uses);
    map_put_named(g->job, &g->variable_names, name, keep(g, int, 1));
    return expr_variable(g->arith, name);
}

const Expr *graph_seed(Graph *g) {
    if (!g->seed) g->seed = graph_variable(g, "seed");
    return g->seed;
}

static void assume_rank(Graph *g) {
    if (g->ranks.rank)
        assume(g->arith, expr_in_range(g->arith, g->ranks.rank, expr_int(g->arith, g->ranks.count)));
}

// The range is assumed each time, since it may have been left with a region.
const Expr *graph_rank(Graph *g) {
    if (g->ranks.count == 1) return expr_int(g->arith, 0);
    if (!g->ranks.rank) g->ranks.rank = graph_variable(g, "rank");
    assume_rank(g);
    return g->ranks.rank;
}

static void assume_range(Graph *g, const Dimension *dimension) {
    Arith *a = g->arith;
    assume(a, expr_le(a, expr_int(a, dimension->low), dimension->variable));
    assume(a, expr_le(a, dimension->variable, expr_int(a, dimension->high)));
}

void graph_forget_effects(Graph *g) {
    facts_leave(g->arith, g->facts);
    g->facts = facts_enter(g->arith);
    each (dimension, g->dimensions) assume_range(g, dimension);
    assume_rank(g);
    each (tie, g->ties)
        if (tie->room) assume(g->arith, expr_le(g->arith, tie->length, tie->room->shape.at[tie->axis]));
    g->effects = (Values){0};
    g->region = NULL;
    map_clear(g->job, &g->values);
    map_clear(g->job, &g->sizes_read);
}

const Expr *graph_dimension_within(Graph *g, Dimension dimension) {
    int *place = map_get_named(&g->dimensions_by_name, dimension.name);
    if (place) return g->dimensions.items[*place].variable;
    each (asked, g->ranges) {
        if (strcmp(asked->name, dimension.name) != 0) continue;
        require(g, asked->low <= dimension.high && dimension.low <= asked->high,
                "'%s' is declared from %" PRId64 " to %" PRId64
                ", which leaves nothing of the range asked for",
                dimension.name, dimension.low, dimension.high);
        if (asked->low > dimension.low) dimension.low = asked->low;
        if (asked->high < dimension.high) dimension.high = asked->high;
    }
    dimension.variable = graph_variable(g, dimension.name);
    place = keep(g, int, g->dimensions.count);
    map_put_named(g->job, &g->dimensions_by_name, dimension.name, place);
    map_put(g->job, &g->dimensions_by_variable, dimension.variable, place);
    push(g, &g->dimensions, dimension);
    assume_range(g, &dimension);
    return dimension.variable;
}

const Expr *graph_dimension(Graph *g, const char *name) {
    return graph_dimension_within(g, (Dimension){name, .high = MAX_SIZE});
}

const Dimension *dimension_of(const Graph *g, const Expr *size) {
    const int *place = map_get(&g->dimensions_by_variable, size);
    return place ? &g->dimensions.items[*place] : NULL;
}

Value *graph_input(Graph *g, const char *name, Type type, Shape shape) {
    require(g, !map_get_named(&g->inputs_by_name, name), "two inputs are named '%s'", name);
    Value *value = keep(g, Value, {OP_INPUT, type, shape, shape, .origin = g->origin});
    map_put_named(g->job, &g->inputs_by_name, name, value);
    push(g, &g->inputs, (Port){name, value});
    return graph_name_tensor(g, name, value);
}

// A computed tensor that is to be split is kept in memory, or fusion would leave nothing to split.
Value *graph_name_tensor(Graph *g, const char *name, Value *value) {
    each (wish, g->ranks.wishes) {
        if (strcmp(wish->name, name) != 0) continue;
        int rank = value->shape.rank;
        require(g, -rank <= wish->axis && wish->axis < rank,
                "'%s' cannot be sharded along axis %d, since it has the shape %s", name, wish->axis,
                shape_string(g, &value->shape));
        if (wish->axis < 0) wish->axis += rank;
        if (value->op != OP_INPUT && value->op != OP_CONSTANT)
            value = graph_build(g, (Value){OP_COMPUTE, value->type, value->shape,
                                           .body = load(g, value, axes_of(g, rank)), .stored = true});
        wish->value = value;
    }
    return value;
}

void graph_output(Graph *g, const char *name, Value *value) { push(g, &g->outputs, (Port){name, value}); }
