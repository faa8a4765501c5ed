// The grammar of expressions.
#include <string.h>

#include "ir/flow.h"
#include "ir/text/parser.h"
#include "ir/text_form.h"

static Phrase *parse_level(Parser *p, Level level);

// Names.

const Local *find_local(const Parser *p, const char *name) {
    const Local *local = p->locals;
    while (local && strcmp(local->name, name) != 0) local = local->outer;
    return local;
}

static void bind_local(Parser *p, const char *name, Phrase *phrase, const Expr *extent) {
    p->locals = keep(p, Local, {p->locals, name, phrase, extent});
}

bool find_type(Token token, Type *type) {
    for (*type = 0; *type < TYPE_COUNT; ++*type)
        if (token_is(token, TYPES[*type].name)) return true;
    return false;
}

Token parse_new_name(Parser *p) {
    if (is_reserved(token_text(p->lexer, p->lexer->next)))
        fail_expecting(p->lexer, "a name that is not reserved");
    return expect_kind(p->lexer, TOKEN_NAME, "a name");
}

Value *parse_value_name(Parser *p) {
    Token token = expect_kind(p->lexer, TOKEN_NAME, "the name of a value");
    const char *name = token_text(p->lexer, token);
    Value *value = map_get_named(&p->values, name);
    require_at(p->lexer, token, value, "'%s' is not defined; define it above its first use", name);
    return value;
}

// Ranges.

Phrase *parse_sizes(Parser *p) {
    bool outer = p->in_size;
    p->in_size = true;
    Phrase *phrase = parse_expression(p);
    p->in_size = outer;
    return phrase;
}

const Expr *parse_extent(Parser *p) {
    Graph *g = p->g;
    Token token = p->lexer->next;
    const Scalar *draft = draft_integer(p, parse_sizes(p));
    const Expr *extent = scalar_expr(g, draft);
    require_at(p->lexer, token, extent || draft->kind != SCALAR_CONSTANT, "a size must be from 0 to 2^46");
    require_at(p->lexer, token, extent,
               "an extent must be arithmetic on sizes; read one from data with `size`");
    for (const Local *local = p->locals; local; local = local->outer)
        require_at(p->lexer, token, !local->extent || !expr_mentions(extent, local->phrase->draft->index),
                   "an extent cannot depend on the axis '%s'; range over all, and choose with `?`",
                   local->name);
    const Expr *zero = expr_int(g->arith, 0), *allowed = expr_le(g->arith, zero, extent);
    if (proves(g->arith, allowed)) return extent;
    locate(p->lexer, token);
    ensure(g, allowed, "the extent %E is negative", extent);
    return is_past_failure(g) ? expr_max(g->arith, extent, zero) : extent;
}

bool starts_ranges(Parser *p, Token token) {
    if (token.kind != TOKEN_NAME || !token_is(token_after(p->lexer, token), "<")) return false;
    const char *name = token_text(p->lexer, token);
    return !is_reserved(name) && !find_local(p, name) && !map_get_named(&p->sizes, name) &&
           !map_get_named(&p->values, name);
}

Ranges parse_ranges(Parser *p, const char *closing) {
    Lexer *l = p->lexer;
    Ranges ranges = {0};
    for (const Local *outside = p->locals; !accept_token(l, closing);) {
        if (ranges.axes.rank && !accept_token(l, ","))
            fail_expecting(l, formatted(p, "',' or '%s'", closing));
        Token token = parse_new_name(p);
        const char *name = token_text(l, token);
        for (const Local *local = p->locals; local != outside; local = local->outer)
            require_at(l, token, strcmp(local->name, name) != 0, "two axes are named '%s'", name);
        require_at(l, token, ranges.axes.rank < MAX_RANK, "there can be at most %d axes", MAX_RANK);
        if (!accept_token(l, "<"))
            fail_expecting(l, formatted(p, "the extent of the axis, as in `%s < n`", name));
        const Expr *extent = parse_extent(p);
        const Expr *axis = expr_variable(p->g->arith, formatted(p, "axis.%d", p->statement.axes++));
        shape_append(p->g, &ranges.axes, axis);
        shape_append(p->g, &ranges.extents, extent);
        bind_local(p, name, phrase_index(p, token, axis), extent);
    }
    return ranges;
}

// Loads and reductions.

static Phrase *phrase_load(Parser *p, Token token, Value *source, Scalars position, int depth) {
    Scalar fields = {SCALAR_LOAD, .count = position.count, .args = position.items, .source = source};
    const Scalar *draft = scalar_build(p->g, fields);
    if (!map_get(&p->statement.hazards, draft))
        map_put(p->job, &p->statement.hazards, draft, keep(p, Hazard, {token}));
    return phrase_typed(p, token, draft, depth + 1);
}

Phrase *parse_load(Parser *p) {
    Lexer *l = p->lexer;
    Token token = l->next;
    Value *source = parse_value_name(p);
    Scalars position = {0};
    int depth = 0;
    for (bool indexed = accept_token(l, "["); indexed && !accept_token(l, "]");) {
        if (position.count && !accept_token(l, ",")) fail_expecting(l, "',' or ']'");
        Phrase *index = parse_expression(p);
        push(p, &position, draft_integer(p, index));
        depth = index->depth > depth ? index->depth : depth;
    }
    require_at(l, token, position.count == source->shape.rank,
               "'%s' has shape %s, so it takes %d indices, not %d", token_text(l, token),
               shape_string(p->g, &source->shape), source->shape.rank, position.count);
    return phrase_load(p, token, source, position, depth);
}

static Phrase *stand_in_for(Parser *p, Reduction *reduction, int depth) {
    Ranges *outer = &reduction->outer;
    Scalars position = {0};
    Vec(const Local *) around = {0};
    for (const Local *local = p->locals; local; local = local->outer)
        if (local->extent) push(p, &around, local);
    while (around.count) {
        const Local *local = around.items[--around.count];
        const Expr *axis = local->phrase->draft->index;
        if (!scalar_mentions(reduction->args[0], axis) && !scalar_mentions(reduction->args[1], axis))
            continue;
        shape_append(p->g, &outer->axes, axis);
        shape_append(p->g, &outer->extents, local->extent);
        push(p, &position, local->phrase->draft);
    }
    Value *stand_in = keep(p, Value, {OP_INPUT, reduction->args[0]->type, outer->extents});
    map_put(p->job, &p->statement.reductions, stand_in, reduction);
    return phrase_load(p, reduction->token, stand_in, position, depth);
}

void require_combines(Parser *p, Token token, Function combine, Type type) {
    require_at(p->lexer, token, function_takes(combine, type),
               "%s does not take %s; convert first, as in i64(...)", token_text(p->lexer, token),
               TYPES[type].name);
}

// What follows the opening parenthesis. Attention has no function to combine with.
static Phrase *parse_reduction(Parser *p, Token token, Function combine, bool marked_inline) {
    Lexer *l = p->lexer;
    require_at(l, token, !l->formula, "a formula cannot hold a reduction");
    const Local *outside = p->locals;
    Reduction *reduction =
        keep(p, Reduction, {token, combine, token_is(token, "attend_or_zero"), marked_inline});
    reduction->inner = parse_ranges(p, ":");
    Phrase *first = parse_expression(p), *last = first;
    if (combine) {
        require_combines(p, token, combine, first->draft->type);
        reduction->args[0] = reduction->args[1] = first->draft;
    } else {
        require_at(l, token, reduction->inner.axes.rank == 1, "attention ranges over one axis, of keys");
        expect(l, ",");
        last = parse_expression(p);
        reduction->args[0] = draft_as(p, first, TYPE_F32);
        reduction->args[1] = draft_as(p, last, TYPE_F32);
    }
    expect(l, ")");
    p->locals = outside;
    return stand_in_for(p, reduction, first->depth > last->depth ? first->depth : last->depth);
}

// Primaries.

static Function find_function(Token token) {
    for (Function function = FN_NONE + 1; function < FN_COUNT; function++)
        if (token_is(token, FUNCTION_INFO[function].name)) return function;
    return FN_NONE;
}

static Phrase *parse_call(Parser *p, bool marked_inline) {
    Lexer *l = p->lexer;
    Token token = take(l);
    expect(l, "(");
    Function function = find_function(token);
    if (token_is(token, "attend") || token_is(token, "attend_or_zero"))
        return parse_reduction(p, token, FN_NONE, marked_inline);
    for (const Combiner *combiner = COMBINERS; combiner < COMBINERS + COMBINER_COUNT; combiner++)
        if (token_is(token, combiner->name) && (!function || starts_ranges(p, l->next)))
            return parse_reduction(p, token, combiner->combine, marked_inline);

    Type type;
    const char *name = token_text(l, token);
    require_at(l, token, !marked_inline, "only a reduction can be inline");
    require_at(l, token, !strstr(name, "scan") && !strstr(name, "argsort") && !strstr(name, "scatter"),
               "%s must be the whole right side of a statement", name);
    require_at(l, token, function || find_type(token, &type), "there is no function named '%s'", name);
    Phrase *result = parse_expression(p);
    if (!function) {
        result = phrase_cast(p, token, type, result);
    } else if (FUNCTION_INFO[function].operands == 1) {
        result = phrase_call(p, token, function, result, result);
    } else {
        if (!accept_token(l, ",")) fail_expecting(l, formatted(p, "the second operand of %s", name));
        do result = phrase_call(p, token, function, result, parse_expression(p));
        while ((function == FN_MIN || function == FN_MAX) && accept_token(l, ","));
    }
    expect(l, ")");
    return result;
}

static Phrase *parse_let(Parser *p) {
    const Local *outside = p->locals;
    do {
        const char *name = token_text(p->lexer, parse_new_name(p));
        expect(p->lexer, "=");
        bind_local(p, name, parse_expression(p), NULL);
    } while (accept_token(p->lexer, ","));
    expect(p->lexer, "in");
    Phrase *result = parse_expression(p);
    p->locals = outside;
    return result;
}

// The same phrase, written somewhere else.
static Phrase *mention(Parser *p, Token token, const Phrase *phrase) {
    Phrase *copy = keep(p, Phrase, *phrase);
    copy->token = token;
    return copy;
}

static Phrase *phrase_bool(Parser *p, Token token, bool value) {
    return phrase_typed(p, token, scalar_of(p->g, TYPE_BOOL, value), 0);
}

static Phrase *parse_name(Parser *p) {
    Lexer *l = p->lexer;
    Token token = l->next, after = token_after(l, token);
    if (token_is(after, "(")) return parse_call(p, false);
    if (token_is(after, "[")) return parse_load(p);
    const char *name = token_text(l, token);
    const Local *local = find_local(p, name);
    if (local) return mention(p, take(l), local->phrase);
    const Expr *size = map_get_named(&p->sizes, name);
    if (size) return phrase_index(p, take(l), size);
    if (token_is(token, "inf") || token_is(token, "nan")) return phrase_literal(p, take(l), name);
    if (token_is(token, "true") || token_is(token, "True")) return phrase_bool(p, take(l), true);
    if (token_is(token, "false") || token_is(token, "False")) return phrase_bool(p, take(l), false);
    if (is_reserved(name)) fail_expecting(l, "an expression");
    return parse_load(p);
}

// Takes a word that is a keyword only in front of a name, so that a dimension may be called the same.
static bool accept_keyword(Lexer *l, const char *keyword, const char *after_name) {
    if (!token_is(l->next, keyword)) return false;
    Token name = token_after(l, l->next);
    return name.kind == TOKEN_NAME && name.line == l->next.line &&
           token_is(token_after(l, name), after_name) && !is_reserved(token_text(l, name)) &&
           accept_token(l, keyword);
}

static Phrase *parse_primary(Parser *p) {
    Lexer *l = p->lexer;
    Token token = l->next;
    if (accept_keyword(l, "let", "=")) return parse_let(p);
    if (accept_keyword(l, "inline", "(")) return parse_call(p, true);
    if (token.kind == TOKEN_NAME) return parse_name(p);
    if (token.kind == TOKEN_NUMBER) return phrase_literal(p, take(l), token_text(l, token));
    if (!accept_token(l, "(")) fail_expecting(l, "an expression");
    Phrase *inside = parse_expression(p);
    expect(l, ")");
    return inside;
}

// Operators.

static Phrase *negation(Parser *p, Token token, Phrase *x) {
    x = phrase_condition(p, x);
    return phrase_call(p, token, FN_NOT, x, x);
}

static Phrase *parse_prefix(Parser *p) {
    Lexer *l = p->lexer;
    Token token = l->next;
    // Touching its parenthesis, `not` is the function, which also takes integers.
    if (token_is(token, "not") && *token.end != '(') {
        take(l);
        return negation(p, token, parse_level(p, LEVEL_NOT));
    }
    if (accept_token(l, "!")) return negation(p, token, parse_level(p, LEVEL_PREFIX));
    if (!accept_token(l, "-") && !accept_token(l, "~")) return parse_primary(p);
    Phrase *x = parse_level(p, LEVEL_PREFIX);
    if (token_is(token, "~")) return phrase_call(p, token, FN_NOT, x, x);
    if (x->literal && x->literal[0] != '-') return phrase_literal(p, token, formatted(p, "-%s", x->literal));
    return phrase_call(p, token, FN_NEG, x, x);
}

// The infix operator that a token is, or is written with; FN_NONE if it is none.
static Function infix_of(Token token, Level *level) {
    static const struct {
        const char *symbol;
        Function function;
        Level level;
    } derived[] = {
        {"||", FN_OR, LEVEL_OR},         {"or", FN_OR, LEVEL_OR},        {"&&", FN_AND, LEVEL_AND},
        {"and", FN_AND, LEVEL_AND},      {">", FN_LT, LEVEL_COMPARISON}, {">=", FN_LE, LEVEL_COMPARISON},
        {"!=", FN_EQ, LEVEL_COMPARISON}, {"//", FN_DIV, LEVEL_PRODUCT},
    };
    for (int k = 0; k < COUNT_OF(derived); k++) {
        *level = derived[k].level;
        if (token_is(token, derived[k].symbol)) return derived[k].function;
    }
    for (Function function = FN_NONE; function < FN_COUNT; function++) {
        *level = OPERATORS[function].level;
        if (OPERATORS[function].symbol && token_is(token, OPERATORS[function].symbol)) return function;
    }
    return FN_NONE;
}

// What is on the right is reached only if the left does not decide.
static Phrase *connect(Parser *p, Token token, Function function, Phrase *x, Phrase *y) {
    x = phrase_condition(p, x);
    y = phrase_condition(p, y);
    if (p->lexer->formula || scalar_expr(p->g, y->draft)) return phrase_call(p, token, function, x, y);
    Phrase *decided = phrase_bool(p, token, function == FN_OR);
    return function == FN_OR ? phrase_choose(p, token, x, decided, y)
                             : phrase_choose(p, token, x, y, decided);
}

static Phrase *compare(Parser *p, Token token, Function function, Phrase *x, Phrase *y) {
    Phrase *holds =
        *token.begin == '>' ? phrase_call(p, token, function, y, x) : phrase_call(p, token, function, x, y);
    return token_is(token, "!=") ? negation(p, token, holds) : holds;
}

static Phrase *parse_infixes(Parser *p, Level loosest) {
    Phrase *left = parse_prefix(p), *compared = NULL;
    for (;;) {
        Level level;
        Function function = infix_of(p->lexer->next, &level);
        if (!function || level < loosest) return left;
        Token token = take(p->lexer);
        Phrase *right = parse_level(p, level == LEVEL_POWER ? LEVEL_PREFIX : level + 1);
        if (level == LEVEL_COMPARISON && compared) // a chain, as in 0 <= i < n
            left = connect(p, token, FN_AND, left, compare(p, token, function, compared, right));
        else if (level == LEVEL_COMPARISON)
            left = compare(p, token, function, left, right);
        else if (level <= LEVEL_AND)
            left = connect(p, token, function, left, right);
        else if (function == FN_DIV || function == FN_MOD)
            left = phrase_divide(p, token, left, right);
        else
            left = phrase_call(p, token, function, left, right);
        compared = level == LEVEL_COMPARISON ? right : NULL;
    }
}

static Phrase *parse_choice(Parser *p, Phrase *first) {
    Token token = p->lexer->next;
    if (!accept_token(p->lexer, "?") && !accept_token(p->lexer, "if")) return first;
    bool python = token_is(token, "if");
    Phrase *second = parse_expression(p);
    expect(p->lexer, python ? "else" : ":");
    return phrase_choose(p, token, python ? second : first, python ? first : second, parse_expression(p));
}

static Phrase *parse_level(Parser *p, Level level) {
    require_at(p->lexer, p->lexer->next, ++p->nesting <= MAX_NESTING,
               "this expression nests more than %d levels deep; make part of it a value of its own",
               MAX_NESTING);
    Phrase *result = parse_infixes(p, level);
    if (level == LEVEL_CHOICE) result = parse_choice(p, result);
    p->nesting--;
    return result;
}

Phrase *parse_expression(Parser *p) { return parse_level(p, LEVEL_CHOICE); }

const Scalar *scalar_formula(Graph *g, const char *formula, int count, const Binding *bindings) {
    Lexer lexer = lexer_new(g->job, bytes_of(formula));
    lexer.formula = formula;
    Parser *p = &(Parser){g->job, g, &lexer};
    for (int k = 0; k < count; k++)
        bind_local(p, bindings[k].name, phrase_typed(p, lexer.next, bindings[k].value, 0), NULL);
    Phrase *result = parse_expression(p);
    expect_kind(&lexer, TOKEN_END, "an operator");
    return result->adapts && count ? draft_as(p, result, bindings[0].value->type) : result->draft;
}
