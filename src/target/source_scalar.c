// Scalars, one element at a time.
#include <math.h>
#include <string.h>

#include "ir/transform.h"
#include "target/source.h"

enum {
    MAX_INLINE_LENGTH = 72,
    LONG_SUM = 1 << 11, // a float sum that may be longer is added up in blocks of this many terms
};

FactScope enter_block(Printer *p) {
    p->scope = keep(p, Scope, {.outer = p->scope});
    return facts_enter(p->g->arith);
}

void leave_block(Printer *p, FactScope facts) {
    p->scope = p->scope->outer;
    facts_leave(p->g->arith, facts);
}

FactScope open_strided_loop(Printer *p, const Expr *variable, const Expr *from, const Expr *to,
                            const char *start, const char *step) {
    const char *first = print_expr(p, from), *end = print_expr(p, to), *name = declare(p, variable);
    line(p, "for (i64 %s = %s%s; %s < %s; %s%s) {", name, first, start, name, end, name, step);
    FactScope facts = enter_block(p);
    assume_statement(p->g, &(Statement){STATEMENT_LOOP, variable, from, to});
    return facts;
}

FactScope open_loop(Printer *p, const Expr *variable, const Expr *from, const Expr *to) {
    return open_strided_loop(p, variable, from, to, "", "++");
}

void close_loop(Printer *p, FactScope facts) {
    leave_block(p, facts);
    line(p, "}");
}

static void find_shared(Printer *p, const Scalar *x, Map *seen) {
    if (map_get(seen, x)) return map_put(p->job, &p->shared, x, x);
    map_put(p->job, seen, x, x);
    for (int k = 0; k < x->count; k++) find_shared(p, x->args[k], seen);
}

// An earlier statement may have changed memory, so none of its names is used again.
void begin_scalars(Printer *p, Scalars scalars) {
    p->shared = (Map){0};
    *p->scope = (Scope){.outer = p->scope->outer};
    Map seen = {0};
    each (scalar, scalars) find_shared(p, *scalar, &seen);
    map_clear(p->job, &seen);
}

const char *remember(Printer *p, Map *known, const Scalar *x, const char *type, const char *text) {
    bool is_name = !text[strspn(text, "abcdefghijklmnopqrstuvwxyz_0123456789")];
    if (!is_name && x->kind != SCALAR_CONSTANT &&
        (map_get(&p->shared, x) || (x->count && strlen(text) > MAX_INLINE_LENGTH))) {
        const char *name = temporary(p, "t");
        line(p, "const %s %s = %s;", type, name, text);
        text = name;
    }
    if (map_get(&p->shared, x)) map_put(p->job, known, x, text);
    return text;
}

static const char *print_constant(Printer *p, Type type, Number number) {
    if (type == TYPE_F32 && isfinite(number.real)) {
        const char *digits = formatted(p, "%.9g", number.real);
        return formatted(p, strpbrk(digits, ".e") ? "%sF" : "%s.0F", digits);
    }
    if (type_is_float(type) || type_is_small(type)) {
        uint64_t bits = 0;
        number_store(type, &bits, 0, number);
        if (type_only_stores(type))
            return formatted(p, "(%s)0x%llx", TYPES[type].c_name, (unsigned long long)bits);
        return formatted(p, "from_bits_%s(0x%llx)", TYPES[type].c_name, (unsigned long long)bits);
    }
    if (number.integer == (int32_t)number.integer && type != TYPE_U64)
        return formatted(p, "%d", (int)number.integer);
    return formatted(p, "(%s)0x%llx", TYPES[type].c_name, (unsigned long long)number.integer);
}

const char *print_call(Printer *p, Function function, const char *suffix, const char *const *operands) {
    static const char SIGNS[FN_COUNT] = {[FN_ADD] = '+', [FN_SUB] = '-', [FN_MUL] = '*', [FN_DIV] = '/'};
    const char *name = FUNCTION_INFO[function].name;
    if (SIGNS[function] && strchr(suffix, 'f'))
        return formatted(p, "(%s %c %s)", operands[0], SIGNS[function], operands[1]);
    if (FUNCTION_INFO[function].operands == 1) return formatted(p, "%s_%s(%s)", name, suffix, operands[0]);
    return formatted(p, "%s_%s(%s, %s)", name, suffix, operands[0], operands[1]);
}

const char *print_place(Printer *p, const Scalar *element) {
    return formatted(p, "%s[%s]", buffer_of(element)->name, print_scalar(p, element->args[0]));
}

// One side of a guard: the statements that it needs go to `statements`.
static const char *print_side(Printer *p, const Scalar *x, const Expr *fact, Text *statements) {
    Text *out = p->out;
    p->out = statements;
    p->depth++;
    FactScope facts = enter_block(p);
    assume(p->g->arith, fact);
    const char *text = print_scalar(p, x);
    leave_block(p, facts);
    p->depth--;
    p->out = out;
    return text;
}

static const char *print_guard(Printer *p, const Scalar *x) {
    const Expr *guard = x->args[0]->index;
    const char *condition = print_scalar(p, x->args[0]);
    Text before_yes = text_new(p->job), before_no = text_new(p->job);
    const char *yes = print_side(p, x->args[1], guard, &before_yes);
    const char *no = print_side(p, x->args[2], expr_not(p->g->arith, guard), &before_no);
    if (!before_yes.length && !before_no.length) return formatted(p, "(%s ? %s : %s)", condition, yes, no);

    const char *name = temporary(p, "t");
    line(p, "%s %s;", TYPES[x->type].c_name, name);
    line(p, "if (%s) {", condition);
    text_append(p->out, before_yes.bytes, before_yes.length);
    line(p, "%s = %s;", name, yes);
    line(p, "} else {");
    text_append(p->out, before_no.bytes, before_no.length);
    line(p, "%s = %s;", name, no);
    line(p, "}");
    return name;
}

const char *print_step(Printer *p, const Scalar *x, const Accumulator *accumulator, const char *total) {
    const Scalar *term = x->args[0];
    if (x->function == FN_ADD && type_is_float(x->type) && scalar_is_call(term, FN_MUL)) {
        const char *first = accumulator->print_term(p, term->args[0], accumulator->context);
        const char *second = accumulator->print_term(p, term->args[1], accumulator->context);
        return formatted(p, "fma_%s(%s, %s, %s)", accumulator->suffix, first, second, total);
    }
    return print_call(p, x->function, accumulator->suffix,
                      (const char *[]){total, accumulator->print_term(p, term, accumulator->context)});
}

static const char *declare_total(Printer *p, const Accumulator *accumulator, const char *stem) {
    const char *name = temporary(p, stem);
    line(p, "%s %s = %s;", accumulator->type, name, accumulator->identity);
    return name;
}

static void accumulate_range(Printer *p, const Scalar *x, const Accumulator *accumulator, const Expr *from,
                             const Expr *to, const char *total) {
    if (accumulator->innermost) return accumulator->innermost(p, x, from, to, total);
    FactScope facts = open_loop(p, bound_axes(p->g, x)[x->extents->rank - 1], from, to);
    line(p, "%s = %s;", total, print_step(p, x, accumulator, total));
    close_loop(p, facts);
}

// One running total would lose the small terms of a long sum. So each block has its own, and those are added
// up in f64.
static void accumulate_blocks(Printer *p, const Scalar *x, const Accumulator *accumulator, const char *wide) {
    Arith *a = p->g->arith;
    const Expr *block = expr_variable(a, "$sum_block"), *extent = x->extents->at[x->extents->rank - 1];
    FactScope facts = open_loop(p, block, expr_int(a, 0), expr_ceil_div(a, extent, expr_int(a, LONG_SUM)));
    const Expr *from = expr_scale(a, block, LONG_SUM);
    const char *part = declare_total(p, accumulator, "part");
    accumulate_range(p, x, accumulator, from,
                     expr_simplify(a, expr_min(a, expr_offset(a, from, LONG_SUM), extent)), part);
    line(p, "add_to_wide_%s(&%s, %s);", accumulator->suffix, wide, part);
    close_loop(p, facts);
}

const char *print_accumulation(Printer *p, const Scalar *x, const Accumulator *accumulator) {
    Arith *a = p->g->arith;
    require(p, x->kind == SCALAR_REDUCE, "attend needs a score with one dot product of a query and a key");
    bool long_sum = x->function == FN_ADD && x->type == TYPE_F32 &&
                    expr_bounds(a, shape_count(p->g, x->extents)).high > LONG_SUM;
    const char *total = long_sum ? temporary(p, "wide") : declare_total(p, accumulator, "total");
    if (long_sum) line(p, "wide_%s %s = {0};", accumulator->suffix, total);
    int last = x->extents->rank - 1;
    FactScope loops[MAX_RANK];
    for (int axis = 0; axis < last; axis++)
        loops[axis] = open_loop(p, bound_axes(p->g, x)[axis], expr_int(a, 0), x->extents->at[axis]);
    if (long_sum)
        accumulate_blocks(p, x, accumulator, total);
    else
        accumulate_range(p, x, accumulator, expr_int(a, 0), x->extents->at[last], total);
    for (int axis = last - 1; axis >= 0; axis--) close_loop(p, loops[axis]);
    if (!long_sum) return total;
    const char *rounded = temporary(p, "total");
    line(p, "%s %s = round_wide_%s(&%s);", accumulator->type, rounded, accumulator->suffix, total);
    return rounded;
}

static const char *print_term(Printer *p, const Scalar *x, void *context) {
    (void)context;
    return print_scalar(p, x);
}

Accumulator scalar_accumulator(Printer *p, const Scalar *x) {
    const char *type = TYPES[x->type].c_name;
    return (Accumulator){type, type, print_constant(p, x->type, function_identity(x->function, x->type)),
                         print_term};
}

static const char *print_reduction(Printer *p, const Scalar *x) {
    if (!p->in_lanes) return p->dialect->reduction(p, x);
    Accumulator accumulator = scalar_accumulator(p, x);
    return print_accumulation(p, x, &accumulator);
}

static const char *print_cast(Printer *p, Type to, Type from, const char *operand) {
    Type wide = type_is_float(from) ? TYPE_F64 : from == TYPE_U64 ? TYPE_U64 : TYPE_I64;
    if ((type_is_small(to) || type_is_small(from)) && to != wide && from != wide)
        return print_cast(p, to, wide, print_cast(p, wide, from, operand));
    return formatted(p, "cast_%s_%s(%s)", TYPES[to].c_name, TYPES[from].c_name, operand);
}

static const char *print_new(Printer *p, const Scalar *x) {
    if (x->kind == SCALAR_CONSTANT) return print_constant(p, x->type, x->number);
    if (x->kind == SCALAR_INDEX) return print_expr(p, x->index);
    if (x->kind == SCALAR_LOAD)
        return formatted(p, x->type == TYPE_BOOL ? "truth(%s)" : "%s", print_place(p, x));
    if (x->extents) return print_reduction(p, x);
    if (scalar_is_guard(x)) return print_guard(p, x);

    const char *operands[3] = {0}, *type = TYPES[x->args[0]->type].c_name;
    for (int k = 0; k < x->count; k++) operands[k] = print_scalar(p, x->args[k]);
    if (x->kind == SCALAR_APPLY) return print_call(p, x->function, type, operands);
    if (x->kind == SCALAR_CAST) return print_cast(p, x->type, x->args[0]->type, operands[0]);
    return formatted(p, "(%s ? %s : %s)", operands[0], operands[1], operands[2]);
}

const char *print_scalar(Printer *p, const Scalar *x) {
    for (const Scope *scope = p->scope; scope; scope = scope->outer)
        if (map_get(&scope->scalars, x)) return map_get(&scope->scalars, x);
    const char *text = print_new(p, x);
    return remember(p, &p->scope->scalars, x, TYPES[x->type].c_name, text);
}
