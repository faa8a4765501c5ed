#include "ir/flow.h"

bool is_past_failure(const Graph *g) {
    const Region *region = g->region;
    while (region && !region->doomed) region = region->outer;
    return region;
}

Value *flow_add_cell(Graph *g, Flow *flow, Type type, Shape shape, unsigned own_axes, bool grows) {
    Value *cell = keep(g, Value, {OP_CELL, type, shape, shape, .own_axes = own_axes, .grows = grows});
    push(g, &flow->cells, cell);
    return cell;
}

void ensure_fits(Graph *g, const Flow *flow, const Value *cell, const Value *x) {
    Arith *a = g->arith;
    require(g, x->type == cell->type && x->shape.rank == cell->shape.rank, "expected %s%s, but got %s%s",
            TYPES[cell->type].name, shape_string(g, &cell->shape), TYPES[x->type].name,
            shape_string(g, &x->shape));
    for (int axis = 0; axis < x->shape.rank; axis++) {
        const Expr *size = cell->shape.at[axis], *excused = expr_int(a, is_own_size(cell, axis));
        if (cell->grows && !is_own_size(cell, axis) && !axis) size = expr_stride(a, size, flow->counter);
        if (cell->grows && is_own_size(cell, axis) && axis) excused = expr_not(a, flow->counter);
        ensure(g, expr_or(a, excused, expr_eq(a, x->shape.at[axis], size)),
               "a result of shape %S has the size %E where %E is expected", &x->shape, x->shape.at[axis],
               size);
    }
}

Exprs flow_sizes(Graph *g, const Flow *flow) {
    Exprs sizes = {0};
    each (cell, flow->cells)
        for (int axis = 0; axis < (*cell)->shape.rank; axis++)
            if (is_own_size(*cell, axis)) push(g, &sizes, (*cell)->shape.at[axis]);
    return sizes;
}

const Expr *size_after_passing(Graph *g, const Value *cell, int axis, const Value *x) {
    return cell->grows && !axis ? expr_add(g->arith, cell->shape.at[0], x->shape.at[0]) : x->shape.at[axis];
}

// Building.

static Value *add_bound(Graph *g, Op op, Flow *flow, const Scalar *body, Values passed) {
    return graph_build(g, (Value){op, body->type, .body = body, .flow = flow, .passed = passed});
}

Value *graph_if(Graph *g, Flow *flow, const Expr *condition) {
    return add_bound(g, OP_IF, flow, scalar_condition(g, condition), (Values){0});
}

Value *graph_else(Graph *g, Values passed) {
    return add_bound(g, OP_ELSE, g->region->opener->flow, scalar_of(g, TYPE_BOOL, 1), passed);
}

Value *graph_loop(Graph *g, Flow *flow, const Expr *count, Values passed) {
    return add_bound(g, OP_LOOP, flow, scalar_index(g, count), passed);
}

Value *graph_end(Graph *g, Values passed, const Expr *go_on) {
    return add_bound(g, OP_END, g->region->opener->flow, scalar_condition(g, go_on), passed);
}

// Walking.

const Expr *bound_expr(Graph *g, const Value *bound) {
    return bound->body->index ? bound->body->index : expr_int(g->arith, bound->body->number.integer);
}

void leave_regions(Graph *g, const Region *outer) {
    for (; g->region != outer; g->region = g->region->outer) {
        g->region->closed = true;
        facts_leave(g->arith, g->region->facts);
    }
}

// A region that never runs is still built, and contradictory facts would make nonsense of its shapes.
static void enter_region(Graph *g, const Value *opener, const Expr *fact) {
    int depth = region_depth(g->region) + 1;
    require(g, depth <= MAX_REGION_DEPTH, "control flow nests more than %d deep, which is the limit",
            MAX_REGION_DEPTH);
    g->region = keep(g, Region, {g->region, opener, depth, facts_enter(g->arith)});
    if (!proves(g->arith, expr_not(g->arith, fact))) assume(g->arith, fact);
}

void assume_cells(Graph *g, const Flow *flow) {
    Exprs sizes = flow_sizes(g, flow);
    each (size, sizes) assume(g->arith, expr_le(g->arith, expr_int(g->arith, 0), *size));
}

static void assume_iterations(Graph *g, const Value *loop, const Value *end) {
    Arith *a = g->arith;
    const Expr *zero = expr_int(a, 0), *counter = loop->flow->counter;
    const Expr *most = expr_simplify(a, expr_max(a, bound_expr(g, loop), zero));
    assume(a, expr_le(a, zero, counter));
    assume(a, expr_is(bound_expr(g, end), 1) ? expr_eq(a, counter, most) : expr_le(a, counter, most));
}

void cross_bound(Graph *g, const Value *bound) {
    Arith *a = g->arith;
    const Value *opener = ends_region(bound) ? g->region->opener : bound;
    const Expr *head = bound_expr(g, opener);
    if (ends_region(bound)) leave_regions(g, g->region->outer);
    if (bound->op == OP_IF || bound->op == OP_ELSE) {
        enter_region(g, bound, bound->op == OP_IF ? head : expr_not(a, head));
        return;
    }
    if (bound->op == OP_LOOP) {
        enter_region(g, bound, expr_lt(a, expr_int(a, 0), head));
        assume(a,
               expr_in_range(a, bound->flow->counter, expr_simplify(a, expr_max(a, head, expr_int(a, 1)))));
    } else if (opener->op == OP_LOOP) {
        assume_iterations(g, opener, bound);
    }
    assume_cells(g, bound->flow);
}
