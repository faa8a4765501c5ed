// Parses Python's integer expressions, with one function for each level of precedence.
#include <string.h>

#include "arith/nodes.h"
#include "base/characters.h"

enum { MAX_NESTING = 200, MAX_WEIGHT = 1 << 14, MAX_EXPONENT = 64, QUOTED_CHARACTERS = 24 };

typedef struct {
    Job *job;
    Arith *arith;
    const char *at; // just past the last token taken
    NameResolver *resolve;
    void *context;
    int nesting;
    int brackets; // as in Python, only inside brackets does an expression go on past the end of a line
} Parser;

static const char *next_token(const Parser *p) {
    return p->at + strspn(p->at, p->brackets ? " \t\r\n" : " \t");
}

static _Noreturn void expected(const Parser *p, const char *what) {
    const char *found = next_token(p);
    int length = (int)strcspn(found, "\r\n");
    require(p, length, "expected %s, but the expression ends", what);
    fail(p, "expected %s, but found '%.*s'", what, length < QUOTED_CHARACTERS ? length : QUOTED_CHARACTERS,
         found);
}

static bool sees(const Parser *p, const char *token) {
    const char *at = next_token(p);
    size_t length = strlen(token);
    return !strncmp(at, token, length) && !(starts_name(*token) && continues_name(at[length]));
}

static bool accept(Parser *p, const char *token) {
    if (!sees(p, token)) return false;
    p->at = next_token(p) + strlen(token);
    return true;
}

// Long chains nest as deeply as brackets do, and each abs doubles what it is given.
static const Expr *bounded(const Parser *p, const Expr *x) {
    require(p, x->weight <= MAX_WEIGHT, "the expression has more than %d parts", MAX_WEIGHT);
    return x;
}

typedef const Expr *Rule(Parser *p);
static Rule parse_select, parse_unary;

static const Expr *nested(Parser *p, Rule *rule) {
    require(p, ++p->nesting <= MAX_NESTING, "the expression nests more than %d deep", MAX_NESTING);
    const Expr *x = rule(p);
    p->nesting--;
    return bounded(p, x);
}

static const Expr *parse_number(Parser *p) {
    const char *at = next_token(p);
    int64_t value = 0;
    for (; is_digit(*at); at++)
        if (__builtin_mul_overflow(value, 10, &value) || __builtin_add_overflow(value, *at - '0', &value))
            expected(p, "a number that fits 64 bits");
    if (starts_name(*at) || (*at == '.' && is_digit(at[1]))) expected(p, "a whole number in decimal digits");
    p->at = at;
    return expr_int(p->arith, value);
}

static void close_bracket(Parser *p) {
    if (!accept(p, ")")) expected(p, "')'");
    p->brackets--;
}

static const Expr *parse_call(Parser *p, const char *name) {
    Arith *a = p->arith;
    bool is_abs = !strcmp(name, "abs"), is_min = !strcmp(name, "min");
    require(p, is_abs || is_min || !strcmp(name, "max"), "unknown function '%s': there are min, max and abs",
            name);
    p->brackets++;
    const Expr *x = nested(p, parse_select);
    if (is_abs)
        x = expr_abs(a, x);
    else if (!sees(p, ","))
        expected(p, "',' and a second argument");
    while (!is_abs && accept(p, ","))
        x = bounded(p, (is_min ? expr_min : expr_max)(a, x, nested(p, parse_select)));
    close_bracket(p);
    return x;
}

static const Expr *parse_name(Parser *p) {
    const char *start = next_token(p);
    for (p->at = start; continues_name(*p->at);) p->at++;
    const char *name = formatted(p, "%.*s", (int)(p->at - start), start);
    if (accept(p, "(")) return parse_call(p, name);
    const Expr *x = p->resolve ? p->resolve(name, p->context) : expr_variable(p->arith, name);
    require(p, x, "unknown name '%s'", name);
    return x;
}

static bool sees_keyword(const Parser *p) {
    return sees(p, "and") || sees(p, "or") || sees(p, "not") || sees(p, "if") || sees(p, "else");
}

static const Expr *parse_primary(Parser *p) {
    if (accept(p, "(")) {
        p->brackets++;
        const Expr *x = nested(p, parse_select);
        close_bracket(p);
        return x;
    }
    if (accept(p, "True")) return expr_int(p->arith, 1);
    if (accept(p, "False")) return expr_int(p->arith, 0);
    if (is_digit(*next_token(p))) return parse_number(p);
    if (!starts_name(*next_token(p)) || sees_keyword(p)) expected(p, "a number, a name or '('");
    return parse_name(p);
}

static const Expr *parse_power(Parser *p) {
    const Expr *base = parse_primary(p);
    if (!accept(p, "**")) return base;
    const Expr *exponent = nested(p, parse_unary);
    require(p, expr_is_constant(exponent) && exponent->constant >= 0 && exponent->constant <= MAX_EXPONENT,
            "expected an exponent that is a constant from 0 to %d, but found '%s'", MAX_EXPONENT,
            expr_string(p->arith, exponent));
    const Expr *power = expr_int(p->arith, 1);
    for (int k = 0; k < exponent->constant; k++) power = expr_mul(p->arith, power, base);
    return power;
}

static const Expr *parse_unary(Parser *p) {
    if (accept(p, "-")) return expr_scale(p->arith, nested(p, parse_unary), -1);
    return accept(p, "+") ? nested(p, parse_unary) : parse_power(p);
}

typedef const Expr *Builder(Arith *a, const Expr *x, const Expr *y);
typedef struct {
    const char *token;
    Builder *build;
} Operator;

// Takes the first operator of the list that comes next.
static Builder *accept_operator(Parser *p, const Operator *operators) {
    for (; operators->token; operators++)
        if (accept(p, operators->token)) return operators->build;
    return NULL;
}

static const Expr *parse_chain(Parser *p, Rule *operand, const Operator *operators) {
    const Expr *x = operand(p);
    for (Builder *build; (build = accept_operator(p, operators));)
        x = bounded(p, build(p->arith, x, operand(p)));
    return x;
}

static const Expr *parse_product(Parser *p) {
    return parse_chain(p, parse_unary, (Operator[]){{"*", expr_mul}, {"//", expr_div}, {"%", expr_mod}, {0}});
}

static const Expr *parse_sum(Parser *p) {
    Sum sum = sum_begin(p->arith);
    // An arrow is no minus sign.
    for (int sign = 1; sign; sign = accept(p, "+") ? 1 : !sees(p, "->") && accept(p, "-") ? -1 : 0)
        sum_add(&sum, parse_product(p), sign);
    return bounded(p, sum_end(&sum));
}

static const Expr *greater(Arith *a, const Expr *x, const Expr *y) { return expr_lt(a, y, x); }
static const Expr *greater_or_equal(Arith *a, const Expr *x, const Expr *y) { return expr_le(a, y, x); }

static const Expr *parse_comparison(Parser *p) {
    static const Operator relations[] = {
        {"==", expr_eq},
        {"!=", expr_ne},
        {"<=", expr_le},
        {">=", greater_or_equal},
        {"<", expr_lt},
        {">", greater},
        {0},
    };
    const Expr *left = parse_sum(p), *all = NULL;
    for (Builder *build; (build = accept_operator(p, relations));) {
        const Expr *right = parse_sum(p), *link = build(p->arith, left, right);
        all = all ? bounded(p, expr_and(p->arith, all, link)) : link;
        left = right;
    }
    return all ? all : left;
}

static const Expr *parse_not(Parser *p) {
    return accept(p, "not") ? expr_not(p->arith, nested(p, parse_not)) : parse_comparison(p);
}

static const Expr *parse_and(Parser *p) {
    return parse_chain(p, parse_not, (Operator[]){{"and", expr_and}, {0}});
}
static const Expr *parse_or(Parser *p) {
    return parse_chain(p, parse_and, (Operator[]){{"or", expr_or}, {0}});
}

static const Expr *parse_select(Parser *p) {
    const Expr *yes = parse_or(p);
    if (!accept(p, "if")) return yes;
    const Expr *condition = parse_or(p);
    if (!accept(p, "else")) expected(p, "'else'");
    return expr_select(p->arith, condition, yes, nested(p, parse_select));
}

const Expr *expr_parse_prefix(Arith *a, const char **cursor, NameResolver *resolve, void *context) {
    Parser p = {.job = a->job, .arith = a, .at = *cursor, .resolve = resolve, .context = context};
    const Expr *x = parse_select(&p);
    *cursor = p.at;
    return x;
}

const Expr *expr_parse(Arith *a, const char *text) {
    Parser p = {.job = a->job, .arith = a, .at = text, .brackets = 1};
    const Expr *x = parse_select(&p);
    if (sees(&p, "/")) expected(&p, "'//', which divides whole numbers");
    if (sees(&p, "=")) expected(&p, "'==', which compares");
    if (*next_token(&p)) expected(&p, "an operator or the end of the expression");
    return x;
}
