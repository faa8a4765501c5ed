// Scalars, a vector of elements at a time. f32, bf16, bools and small integers have vectors. Whatever else
// varies from lane to lane is computed by a small loop over the lanes, so every scalar can be printed.
#include "target/cpu/lanes.h"

#include <math.h>

#include "ir/transform.h"
#include "kernels/kernels.h"
#include "loops/strides.h"

enum { MOST_CHAINS = 4, LONG_ROW = 256, MOST_WINDOW_TERMS = 1 << 10, MOST_UNROLLED_TERMS = 25 };

typedef struct {
    const Expr *variable; // in the source, it is the index of the first lane
    const char *active;   // the mask of the lanes that count; NULL for all
} Lanes;

static const char *print_vector(Printer *p, const Scalar *x, const Lanes *lanes);

static const char *const VECTOR_TYPES[TYPE_COUNT] = {
    [TYPE_BOOL] = "vmask", [TYPE_F32] = "vf32", [TYPE_BF16] = "vi32", [TYPE_I32] = "vi32",
    [TYPE_I16] = "vi32",   [TYPE_U16] = "vi32", [TYPE_I8] = "vi32",   [TYPE_U8] = "vi32",
};

bool has_vector(const Scalar *x) { return VECTOR_TYPES[x->type]; }
static const char *vector_type(const Scalar *x) { return VECTOR_TYPES[x->type]; }
static bool in_integer_lanes(const Scalar *x) { return x->type != TYPE_F32 && x->type != TYPE_BOOL; }
static const char *active_mask(const Lanes *lanes) {
    return lanes->active ? lanes->active : "splat_vmask(1)";
}

static const char *lane_by_lane(Printer *p, const Scalar *x, const Lanes *lanes) {
    const Atom *atom = expr_as_atom(lanes->variable);
    const char *name = temporary(p, "t"), *first = print_expr(p, lanes->variable);
    line(p, "%s %s = {0};", x->type == TYPE_BOOL ? "u32" : vector_type(x), name);
    line(p, "for (int each = 0; each < LANES; each++) {");
    if (lanes->active) line(p, "if (!lane_of_vmask(%s, each)) continue;", lanes->active);
    // What is known of the first lane does not hold for the others.
    Scope *scope = p->scope;
    p->scope = allocate(p, Scope, 1);
    map_put(p->job, &p->names, atom, formatted(p, "(%s + each)", first));
    line(p, x->type == TYPE_BOOL ? "%s |= (u32)%s << each;" : "%s[each] = %s;", name, print_scalar(p, x));
    map_put(p->job, &p->names, atom, first);
    p->scope = scope;
    line(p, "}");
    return x->type == TYPE_BOOL ? formatted(p, "bits_to_vmask(%s)", name) : name;
}

// A function that only the C library has, on operands that are vectors.
static const char *call_by_lane(Printer *p, const Scalar *x, const char *const *operands) {
    const char *names[2] = {0}, *elements[2] = {0};
    for (int k = 0; k < x->count; k++) {
        line(p, "vf32 %s = %s;", names[k] = temporary(p, "t"), operands[k]);
        elements[k] = formatted(p, "%s[each]", names[k]);
    }
    line(p, "for (int each = 0; each < LANES; each++) %s = %s;", elements[0],
         print_call(p, x->function, "f32", elements));
    return names[0];
}

static const char *print_load(Printer *p, const Scalar *x, const Lanes *lanes) {
    const Expr *stride = scalar_stride(p->g, x->args[0], lanes->variable);
    if (!stride || (x->type != TYPE_F32 && !expr_is(stride, 1))) return NULL;
    const char *first = print_place(p, x);
    if (x->type == TYPE_BOOL) return formatted(p, "load_vmask(&%s, %s)", first, active_mask(lanes));
    if (in_integer_lanes(x))
        return formatted(p, "load_v%s(&%s, %s)", TYPES[x->type].c_name, first, active_mask(lanes));
    if (!expr_is(stride, 1))
        return formatted(p, "load_strided_vf32(&%s, %s, %s)", first, print_expr(p, stride),
                         active_mask(lanes));
    return lanes->active ? formatted(p, "load_masked_vf32(&%s, %s)", first, lanes->active)
                         : formatted(p, "load_vf32(&%s)", first);
}

// A bound on the lanes' own index holds for a run of them.
static const char *print_bound(Printer *p, const Scalar *x, const Lanes *lanes) {
    Graph *g = p->g;
    Arith *a = g->arith;
    const Atom *atom = x->type == TYPE_BOOL ? expr_as_atom(x->index) : NULL;
    if (atom && (atom->kind == ATOM_AND || atom->kind == ATOM_OR)) {
        const char *first = print_vector(p, scalar_condition(g, atom->args[0]), lanes);
        return print_call(
            p, atom->kind == ATOM_AND ? FN_AND : FN_OR, "vmask",
            (const char *[]){first, print_vector(p, scalar_condition(g, atom->args[1]), lanes)});
    }
    const Expr *step =
        atom && atom->kind == ATOM_NONNEGATIVE ? expr_stride(a, atom->args[0], lanes->variable) : NULL;
    if (!step || !expr_is_constant(step) || !step->constant) return NULL;
    const Expr *slack = atom->args[0];
    if (step->constant < 0)
        return formatted(p, "lanes_below(%s)",
                         print_expr(p, expr_offset(a, expr_div(a, slack, expr_scale(a, step, -1)), 1)));
    return formatted(p, "not_vmask(lanes_below(%s))",
                     print_expr(p, expr_ceil_div(a, expr_scale(a, slack, -1), step)));
}

// Each side runs under its own mask, and not at all if that is empty, so its loads stay in range.
static const char *print_guard(Printer *p, const Scalar *x, const Lanes *lanes) {
    const Scalar *guard = x->args[0];
    bool varies = scalar_mentions(guard, lanes->variable);
    const char *condition = varies ? print_vector(p, guard, lanes) : print_scalar(p, guard);
    const char *name = temporary(p, "t"), *type = vector_type(x);
    bool constant_else = x->args[2]->kind == SCALAR_CONSTANT;
    line(p, "%s %s = %s;", type, name, constant_else ? print_vector(p, x->args[2], lanes) : "{0}");
    for (int side = 1; side <= 2 - constant_else; side++) {
        Lanes own = *lanes;
        if (varies) {
            const char *chosen = formatted(p, side == 1 ? "%s" : "not_vmask(%s)", condition);
            line(p, "const vmask %s = and_vmask(%s, %s);", own.active = temporary(p, "active"), chosen,
                 active_mask(lanes));
            line(p, "if (any_vmask(%s)) {", own.active);
        } else {
            line(p, side == 1 ? "if (%s) {" : "if (!%s) {", condition);
        }
        FactScope facts = enter_block(p);
        assume(p->g->arith, side == 1 ? guard->index : expr_not(p->g->arith, guard->index));
        const char *text = print_vector(p, x->args[side], &own);
        if (varies) text = formatted(p, "select_%s(%s, %s, %s)", type, own.active, text, name);
        line(p, "%s = %s;", name, text);
        close_loop(p, facts);
    }
    return name;
}

static const char *print_term(Printer *p, const Scalar *x, void *lanes) { return print_vector(p, x, lanes); }

static Accumulator vector_accumulator(Printer *p, const Scalar *x, const Lanes *lanes) {
    return (Accumulator){"vf32", "vf32", formatted(p, "splat_vf32(%s)", scalar_accumulator(p, x).identity),
                         print_term, .context = (void *)lanes};
}

// A minimum or maximum with a constant is one instruction, but for the sign of a zero. NULL for all else.
static const char *print_clamp(Printer *p, const Scalar *x, const char *const *operands) {
    if (x->function != FN_MIN && x->function != FN_MAX) return NULL;
    int constant = x->args[1]->kind == SCALAR_CONSTANT;
    double limit = x->args[constant]->number.real;
    bool rectifies = x->function == FN_MAX && limit == 0 && !signbit(limit);
    if (x->args[constant]->kind != SCALAR_CONSTANT || isnan(limit) || (limit == 0 && !rectifies)) return NULL;
    const char *text = formatted(p, "at_%s_vf32(%s, %s)", x->function == FN_MAX ? "least" : "most",
                                 operands[!constant], operands[constant]);
    return rectifies ? formatted(p, "(%s + 0.0F)", text) : text;
}

// Whether x is a cast or a function that vector_integers.h has.
static bool has_integer_form(const Scalar *x) {
    Type from = x->args[0]->type;
    if (x->kind == SCALAR_CAST)
        return from == TYPE_F32 || x->type == TYPE_F32 || (type_is_integer(from) && type_is_integer(x->type));
    return (x->function >= FN_ADD && x->function <= FN_MUL) ||
           (x->function >= FN_AND && x->function <= FN_XOR);
}

static const char *print_integer_form(Printer *p, const Scalar *x, const char *const *operands) {
    const Scalar *first = x->args[0];
    const char *text = x->kind == SCALAR_CAST ? operands[0] : print_call(p, x->function, "vi32", operands);
    if (x->type == TYPE_I32 && first->type != TYPE_F32) return text;
    return formatted(p, "cast_v%s_%s(%s)", TYPES[x->type].c_name,
                     first->type == TYPE_BF16 ? "vbf16" : vector_type(first), text);
}

// NULL if x has no vector form.
static const char *print_varying(Printer *p, const Scalar *x, const Lanes *lanes) {
    if (x->kind == SCALAR_INDEX) return print_bound(p, x, lanes);
    if (x->kind == SCALAR_LOAD) return print_load(p, x, lanes);
    if (scalar_is_guard(x)) return print_guard(p, x, lanes);
    if (x->extents) {
        Accumulator accumulator = vector_accumulator(p, x, lanes);
        return x->type == TYPE_F32 ? print_accumulation(p, x, &accumulator) : NULL;
    }
    Type operand = x->args[0]->type;
    bool logic = x->function >= FN_AND && x->function <= FN_NOT;
    if (!has_vector(x->args[0]) || (x->kind == SCALAR_APPLY && operand == TYPE_BOOL && !logic)) return NULL;

    bool integers = x->kind != SCALAR_SELECT && (in_integer_lanes(x) || in_integer_lanes(x->args[0]));
    if (integers && !has_integer_form(x)) return NULL;

    const char *operands[3] = {0};
    for (int k = 0; k < x->count; k++) operands[k] = print_vector(p, x->args[k], lanes);
    if (integers) return print_integer_form(p, x, operands);
    if (x->kind == SCALAR_SELECT)
        return formatted(p, "select_%s(%s, %s, %s)", vector_type(x), operands[0], operands[1], operands[2]);
    if (x->kind == SCALAR_CAST)
        return formatted(p,
                         operand == TYPE_BOOL ? "select_vf32(%s, splat_vf32(1), splat_vf32(0))"
                                              : "not_vmask(eq_vf32(%s, splat_vf32(0)))",
                         operands[0]);
    const char *bounded = print_clamp(p, x, operands);
    if (bounded) return bounded;
    if (!logic && !(FUNCTION_INFO[x->function].traits & VECTORIZES)) return call_by_lane(p, x, operands);
    return print_call(p, x->function, vector_type(x->args[0]), operands);
}

static const char *print_vector(Printer *p, const Scalar *x, const Lanes *lanes) {
    for (const Scope *scope = p->scope; scope; scope = scope->outer)
        if (map_get(&scope->vectors, x)) return map_get(&scope->vectors, x);
    if (!scalar_mentions(x, lanes->variable))
        return formatted(p, "splat_%s(%s)", vector_type(x), print_scalar(p, x));
    const char *text = print_varying(p, x, lanes);
    if (!text) text = lane_by_lane(p, x, lanes);
    return remember(p, &p->scope->vectors, x, vector_type(x), text);
}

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
        for (int k = 0; k < s->places.count; k++) {
            const char *place = print_place(p, s->places.items[k]);
            if (s->values.items[k]->type == TYPE_BOOL)
                line(p, "store_vmask(&%s, %s, %s);", place, values[k], active_mask(lanes));
            else if (in_integer_lanes(s->values.items[k]))
                line(p, "store_v%s(&%s, %s, %s);", TYPES[s->values.items[k]->type].c_name, place, values[k],
                     active_mask(lanes));
            else if (lanes->active)
                line(p, "store_masked_vf32(&%s, %s, %s);", place, values[k], lanes->active);
            else
                line(p, "store_vf32(&%s, %s);", place, values[k]);
        }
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
    const Scalar *window = only && only->values.count == 1 ? scalar_reduction(only->values.items[0]) : NULL;
    if (!window || window->kind != SCALAR_REDUCE || window->type != TYPE_F32) return NULL;
    Scalars parts = scalar_parts(p->g, only->values.items[0]);
    Map guarded = guarded_parts(p->g, &parts);
    Arith *a = p->g->arith;
    bool suits = !map_get(&guarded, window) &&
                 expr_bounds(a, shape_count(p->g, window->extents)).high <= MOST_WINDOW_TERMS &&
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
