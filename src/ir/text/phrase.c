// Giving expressions their types.
#include <math.h>

#include "ir/index_arithmetic.h"
#include "ir/text/parser.h"

enum { MAX_WRITTEN_SIZE_WEIGHT = 1 << 12 };

static Phrase *phrase_new(Parser *p, Phrase phrase) {
    for (int k = 0; k < COUNT_OF(phrase.args) && phrase.args[k]; k++) {
        if (phrase.args[k]->depth >= phrase.depth) phrase.depth = phrase.args[k]->depth + 1;
        phrase.wraps |= phrase.args[k]->wraps;
    }
    require_at(p->lexer, phrase.token, phrase.depth <= MAX_NESTING,
               "this expression is more than %d levels deep; make part of it a value of its own",
               MAX_NESTING);
    return keep(p, Phrase, phrase);
}

Phrase *phrase_typed(Parser *p, Token token, const Scalar *draft, int depth) {
    return phrase_new(p, (Phrase){token, draft, .depth = depth});
}

Phrase *phrase_index(Parser *p, Token token, const Expr *index) {
    return phrase_new(p, (Phrase){token, scalar_index(p->g, index), .adapts = true});
}

Phrase *phrase_literal(Parser *p, Token token, const char *literal) {
    static const Type types[] = {TYPE_I64, TYPE_U64, TYPE_F32};
    const Type *type = types;
    Number number;
    while (!number_parse(*type, literal, &number)) type++;
    return phrase_new(p, (Phrase){token, scalar_constant(p->g, *type, number), true, .literal = literal});
}

static const Scalar *floor_divide(Graph *g, const Scalar *x, const Scalar *y) {
    const Expr *dividend = scalar_expr(g, x), *divisor = scalar_expr(g, y);
    if (dividend && divisor) return scalar_index(g, expr_div(g->arith, dividend, divisor));
    const Scalar *quotient = scalar_binary(g, FN_DIV, x, y);
    if (type_is_float(x->type)) return scalar_unary(g, FN_FLOOR, quotient);
    // Truncation has rounded up just where the two remainders differ.
    const Scalar *exact =
        scalar_binary(g, FN_EQ, scalar_binary(g, FN_REM, x, y), scalar_binary(g, FN_MOD, x, y));
    return scalar_binary(g, FN_SUB, quotient, scalar_cast(g, x->type, scalar_unary(g, FN_NOT, exact)));
}

// Builds a function or a choice from operands of the given type.
static const Scalar *build(Parser *p, const Phrase *x, Type type) {
    Graph *g = p->g;
    if (!x->function) {
        const Scalar *yes = draft_as(p, x->args[1], type);
        return scalar_select(g, x->args[0]->draft, yes, draft_as(p, x->args[2], type));
    }
    const FunctionInfo *info = &FUNCTION_INFO[x->function];
    require_at(p->lexer, x->token, TYPES[type].kind & info->kinds, "%s does not take %s", info->name,
               TYPES[type].name);
    const Scalar *first = draft_as(p, x->args[0], type), *last = draft_as(p, x->args[1], type);
    if (x->floors) return floor_divide(g, first, last);
    const Expr *left = p->in_size ? scalar_expr(g, first) : NULL, *right = left ? scalar_expr(g, last) : NULL;
    bool light = right && left->weight + right->weight <= MAX_WRITTEN_SIZE_WEIGHT;
    const Expr *size = light ? size_apply(g->arith, x->function, type, left, right) : NULL;
    if (size)
        return (type == TYPE_BOOL || info->traits & COMPARES ? scalar_condition : scalar_index)(g, size);
    return info->operands == 1 ? scalar_unary(g, x->function, first)
                               : scalar_binary(g, x->function, first, last);
}

static const Scalar *adapt(Parser *p, const Phrase *x, Type type) {
    Number number;
    if (x->literal && number_parse(type, x->literal, &number)) return scalar_constant(p->g, type, number);
    // A formula serves every type, so its integers wrap.
    require_at(p->lexer, x->token, !x->literal || p->lexer->formula, "%s is not a value of %s", x->literal,
               TYPES[type].name);
    bool exact = scalar_expr(p->g, x->draft) && !x->wraps;
    return exact || !x->args[0] ? scalar_cast(p->g, type, x->draft) : build(p, x, type);
}

const Scalar *draft_as(Parser *p, Phrase *x, Type type) {
    Type own = x->draft->type;
    if (own == type) return x->draft;
    require_at(p->lexer, x->token, x->adapts && (type_is_float(type) || !type_is_float(own)),
               "expected %s, but this is %s; convert it with %s(...)", TYPES[type].name,
               x->adapts ? "a float" : TYPES[own].name, TYPES[type].name);
    if (!x->adapted || x->adapted->type != type) x->adapted = adapt(p, x, type);
    return x->adapted;
}

const Scalar *draft_integer(Parser *p, Phrase *x) {
    require_at(p->lexer, x->token, !type_is_float(x->draft->type),
               "expected an integer, but this is a float; divide with //, or convert with i64(...)");
    return scalar_cast(p->g, TYPE_I64, x->draft);
}

// Among numbers, a condition on indices counts as 0 or 1.
static Phrase *as_number(Parser *p, Phrase *x) {
    bool condition = x->draft->type == TYPE_BOOL && x->draft->kind == SCALAR_INDEX;
    return condition ? phrase_index(p, x->token, x->draft->index) : x;
}

// The type in which two operands meet.
static Type meet(Parser *p, Phrase **x, Phrase **y, int kinds) {
    if (!(kinds & KIND_BOOL) || (*x)->draft->type != (*y)->draft->type) {
        *x = as_number(p, *x);
        *y = as_number(p, *y);
    }
    if (!(*x)->adapts) return (*x)->draft->type;
    if (!(*y)->adapts) return (*y)->draft->type;
    if (kinds == KIND_FLOAT || (*x)->draft->type == TYPE_F32 || (*y)->draft->type == TYPE_F32)
        return TYPE_F32;
    return (*x)->draft->type == TYPE_U64 ? TYPE_U64 : (*y)->draft->type;
}

static bool leaves_i64(Parser *p, const Phrase *call) {
    const Scalar *x = call->args[0]->draft, *y = call->args[1]->draft;
    if (call->draft->type != TYPE_I64 || x->kind != SCALAR_CONSTANT || y->kind != SCALAR_CONSTANT)
        return false;
    return fabs(build(p, call, TYPE_F64)->number.real) >= 0x1p63;
}

static Phrase *apply(Parser *p, Phrase call, int kinds) {
    Type type = meet(p, &call.args[0], &call.args[1], kinds);
    const FunctionInfo *info = &FUNCTION_INFO[call.function];
    bool truncates = call.function == FN_DIV && !call.floors && !type_is_float(type);
    call.adapts = call.args[0]->adapts && call.args[1]->adapts && info->kinds & KIND_FLOAT &&
                  function_result(call.function, type) == type && !truncates;
    call.draft = build(p, &call, type);
    call.wraps = call.adapts && leaves_i64(p, &call);
    return phrase_new(p, call);
}

Phrase *phrase_call(Parser *p, Token token, Function function, Phrase *x, Phrase *y) {
    bool fractional = function == FN_POW && y->literal && y->literal[0] == '-';
    return apply(p, (Phrase){token, .function = function, .args = {x, y}},
                 fractional ? KIND_FLOAT : FUNCTION_INFO[function].kinds);
}

Phrase *phrase_divide(Parser *p, Token token, Phrase *x, Phrase *y) {
    bool modulo = token_is(token, "%"), floors = token_is(token, "//");
    Phrase *result = apply(p, (Phrase){token, .function = modulo ? FN_MOD : FN_DIV, floors, {x, y}},
                           modulo || floors ? KINDS_NUMBER : KIND_FLOAT);
    Type type = result->draft->type;
    if (type_is_float(type)) return result;
    const Scalar *divisor = draft_as(p, result->args[1], type);
    require_at(p->lexer, token, p->lexer->formula || !scalar_is(divisor, 0),
               "this divides an integer by zero");

    // Between indices, // and % are the prover's, which are total.
    const Expr *left = scalar_expr(p->g, result->args[0]->draft), *right = scalar_expr(p->g, divisor);
    if (result->adapts && left && right) {
        if (modulo) result->draft = scalar_index(p->g, expr_mod(p->g->arith, left, right));
    } else if (divisor->kind != SCALAR_CONSTANT) {
        map_put(p->job, &p->statement.hazards, result->draft, keep(p, Hazard, {token, divisor}));
    }
    return result;
}

Phrase *phrase_condition(Parser *p, Phrase *x) {
    if (x->adapts && x->draft->type == TYPE_I64) return phrase_cast(p, x->token, TYPE_BOOL, x);
    require_at(p->lexer, x->token, x->draft->type == TYPE_BOOL,
               "expected a condition, but this is %s; compare it with something", TYPES[x->draft->type].name);
    return x;
}

Phrase *phrase_choose(Parser *p, Token token, Phrase *condition, Phrase *yes, Phrase *no) {
    Type type = meet(p, &yes, &no, KINDS_ALL);
    Phrase choice = {token, .adapts = yes->adapts && no->adapts,
                     .args = {phrase_condition(p, condition), yes, no}};
    choice.draft = build(p, &choice, type);
    return phrase_new(p, choice);
}

Phrase *phrase_cast(Parser *p, Token token, Type type, Phrase *x) {
    bool adapts = x->adapts && (type_is_float(type) || (x->literal && !type_is_float(x->draft->type)));
    const Scalar *draft =
        adapts && type != TYPE_BOOL ? draft_as(p, x, type) : scalar_cast(p->g, type, x->draft);
    return phrase_typed(p, token, draft, x->depth + 1);
}
