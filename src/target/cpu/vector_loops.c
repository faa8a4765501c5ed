// Loops whose iterations are lanes, and reductions that spread their terms over the lanes.
#include "ir/transform.h"
#include "kernels/kernels.h"
#include "target/cpu/lanes.h"

enum { MOST_CHAINS = 4, LONG_ROW = 256, MOST_WINDOW_TERMS = 1 << 10, MOST_UNROLLED_TERMS = 25 };

typedef void LaneBody(Printer *p, const Lanes *lanes, const void *context);

// Prints the body for whole vectors, and again under a mask for the rest, unless there is none.
static void print_lane_loop(Printer *p, const Statement *loop, LaneBody *body, const void *context) {
    Arith *a = p->g->arith;
    const Expr *count = expr_sub(a, loop->end, loop->begin);
    bool whole = proves(a, expr_eq(a, expr_mod(a, count, expr_int(a, WIDEST_LANES)), expr_int(a, 0)));
    const char *first = print_expr(p, loop->begin), *end = print_expr(p, loop->end);
    const char *name = declare(p, loop->variable);
    Lanes lanes = {loop->variable};
    FactScope facts = enter_block(p);
    assume_statement(p->g, loop);
    if (whole) {
        line(p, "for (i64 %s = %s; %s < %s; %s += LANES) {", name, first, name, end, name);
    } else {
        line(p, "{");
        line(p, "i64 %s = %s;", name, first);
        line(p, "for (; %s + LANES <= %s; %s += LANES) {", name, end, name);
        body(p, &lanes, context);
        line(p, "}");
        *p->scope = (Scope){.outer = p->scope->outer};
        line(p, "if (%s < %s) {", name, end);
        line(p, "const vmask %s = lanes_below(%s - %s);", lanes.active = temporary(p, "active"), end, name);
    }
    body(p, &lanes, context);
    close_loop(p, facts);
    if (!whole) line(p, "}");
}

static void print_stores(Printer *p, const Lanes *lanes, const void *loop) {
    each (statement, ((const Statement *)loop)->body) {
        const Statement *s = *statement;
        begin_scalars(p, s->values);
        const char **values = allocate(p, const char *, s->values.count);
        for (int k = 0; k < s->values.count; k++) values[k] = print_vector(p, s->values.items[k], lanes);
        for (int k = 0; k < s->places.count; k++) print_vector_store(p, s->places.items[k], values[k], lanes);
    }
}

// A total waits for itself at each step, so several are kept at once, for vectors that lie side by side.
typedef struct {
    const Statement *loop;
    const Scalar *reduction;
    int count;
    const Expr *end; // of the part of the loop that they divide
    const char *totals, *total, *start;
} Chains;

static Chains name_chains(Printer *p, const Statement *loop, const Scalar *reduction) {
    Arith *a = p->g->arith;
    const Expr *length = expr_simplify(a, expr_sub(a, loop->end, loop->begin));
    int count = MOST_CHAINS;
    while (expr_is_constant(length) && count > 2 && length->constant / WIDEST_LANES % count) count--;
    const Expr *rest = expr_mod(a, length, expr_int(a, (int64_t)count * WIDEST_LANES));
    const char *totals = temporary(p, "totals");
    return (Chains){loop,
                    reduction,
                    count,
                    expr_simplify(a, expr_sub(a, loop->end, rest)),
                    totals,
                    formatted(p, "%s[chain]", totals),
                    temporary(p, "start")};
}

static void clear_chains(Printer *p, const Chains *c) {
    line(p, "vf32 %s[%d];", c->totals, c->count);
    line(p, "UNROLLED for (int chain = 0; chain < %d; chain++) %s = %s;", c->count, c->total,
         vector_accumulator(p, c->reduction, NULL).identity);
}

static void open_chain_steps(Printer *p, const Chains *c) {
    const char *first = print_expr(p, c->loop->begin);
    line(p, "for (i64 %s = %s; %s < %s; %s += %d * LANES) {", c->start, first, c->start,
         print_expr(p, c->end), c->start, c->count);
}

static FactScope open_each_chain(Printer *p, const Chains *c) {
    line(p, "UNROLLED for (int chain = 0; chain < %d; chain++) {", c->count);
    line(p, "const i64 %s = %s + chain * LANES;", declare(p, c->loop->variable), c->start);
    FactScope facts = enter_block(p);
    assume_statement(p->g, c->loop);
    return facts;
}

static void advance_chains(Printer *p, const Chains *c) {
    FactScope facts = open_each_chain(p, c);
    Lanes lanes = {c->loop->variable};
    Accumulator accumulator = vector_accumulator(p, c->reduction, &lanes);
    line(p, "%s = %s;", c->total, print_step(p, c->reduction, &accumulator, c->total));
    close_loop(p, facts);
}

// The short reduction that a loop does for each lane, as in pooling or a depthwise convolution; or NULL.
static const Scalar *window_of(Printer *p, const Statement *loop) {
    const Statement *only = loop->body.count == 1 ? loop->body.items[0] : NULL;
    const Scalar *window =
        only && only->values.count == 1 ? unguarded_reduction_in(p->g, only->values.items[0]) : NULL;
    if (!window || window->kind != SCALAR_REDUCE || window->type != TYPE_F32) return NULL;
    Arith *a = p->g->arith;
    bool suits = expr_bounds(a, shape_count(p->g, window->extents)).high <= MOST_WINDOW_TERMS &&
                 expr_bounds(a, expr_sub(a, loop->end, loop->begin)).high >= 2L * WIDEST_LANES;
    return suits ? window : NULL;
}

// The chains also share the window's loops and guards. Returns where they end.
static const Expr *print_windows(Printer *p, const Statement *loop, const Scalar *window) {
    Chains c = name_chains(p, loop, window);
    open_chain_steps(p, &c);
    clear_chains(p, &c);
    begin_scalars(p, loop->body.items[0]->values);
    FactScope loops[MAX_RANK];
    int64_t terms = shape_static_count(window->extents);
    for (int axis = 0; axis < window->extents->rank; axis++) {
        if (terms > 0 && terms <= MOST_UNROLLED_TERMS) line(p, "UNROLLED");
        loops[axis] =
            open_loop(p, bound_axes(p->g, window)[axis], expr_int(p->g->arith, 0), window->extents->at[axis]);
    }
    advance_chains(p, &c);
    for (int axis = window->extents->rank - 1; axis >= 0; axis--) close_loop(p, loops[axis]);

    FactScope facts = open_each_chain(p, &c);
    map_put(p->job, &p->scope->vectors, window, c.total);
    FactScope inner = enter_block(p);
    print_stores(p, &(Lanes){loop->variable}, loop);
    leave_block(p, inner);
    close_loop(p, facts);
    line(p, "}");
    return c.end;
}

static void print_vector_loop(Printer *p, const Statement *loop) {
    Statement rest = *loop;
    const Scalar *window = window_of(p, loop);
    if (window) rest.begin = print_windows(p, loop, window);
    if (rest.begin != rest.end) print_lane_loop(p, &rest, print_stores, loop);
}

typedef struct {
    const Scalar *reduction;
    const char *total;
} Reducing;

static void print_reduction_step(Printer *p, const Lanes *lanes, const void *context) {
    const Reducing *r = context;
    Accumulator accumulator = vector_accumulator(p, r->reduction, lanes);
    const char *step = print_step(p, r->reduction, &accumulator, r->total);
    if (lanes->active) step = formatted(p, "select_vf32(%s, %s, %s)", lanes->active, step, r->total);
    line(p, "%s = %s;", r->total, step);
}

// Returns where the chains end.
static const Expr *reduce_in_chains(Printer *p, const Scalar *x, const Statement *loop, const char *total) {
    Chains c = name_chains(p, loop, x);
    clear_chains(p, &c);
    open_chain_steps(p, &c);
    advance_chains(p, &c);
    line(p, "}");
    line(p, "UNROLLED for (int chain = 0; chain < %d; chain++) %s = %s;", c.count, total,
         print_call(p, x->function, "vf32", (const char *[]){total, c.total}));
    return c.end;
}

static void reduce_along_lanes(Printer *p, const Scalar *x, const Expr *from, const Expr *to,
                               const char *total) {
    Statement loop = {STATEMENT_VECTOR_LOOP, bound_axes(p->g, x)[x->extents->rank - 1], from, to};
    if (expr_bounds(p->g->arith, expr_sub(p->g->arith, to, from)).high >= LONG_ROW)
        loop.begin = reduce_in_chains(p, x, &loop, total);
    if (loop.begin != to) print_lane_loop(p, &loop, print_reduction_step, &(Reducing){x, total});
}

static const char *print_reduction(Printer *p, const Scalar *x) {
    bool short_rows = expr_bounds(p->g->arith, x->extents->at[x->extents->rank - 1]).high < WIDEST_LANES / 2;
    Accumulator accumulator = scalar_accumulator(p, x);
    if (x->type != TYPE_F32 || short_rows) return print_accumulation(p, x, &accumulator);
    accumulator = vector_accumulator(p, x, NULL);
    accumulator.innermost = reduce_along_lanes;
    const char *total = print_accumulation(p, x, &accumulator);
    return formatted(p, "fold_%s_vf32(%s)", FUNCTION_INFO[x->function].name, total);
}

const Dialect CPU_DIALECT = {print_vector_loop, print_reduction};
