// The grammar of branches and loops.
#include "ir/flow.h"

#include "ir/text/parser.h"

// A name that the head of a flow declares. It gets its meaning once no other size there could mention it.
typedef struct {
    Definition definition;
    const void *meaning;
    bool in_body; // of a loop, and not only after it
} Pending;

typedef struct {
    Flow *flow;
    const Origin *origin;
    Vec(Pending) names;
} Head;

static void declare(Parser *p, Head *head, Map *table, const char *name, const void *meaning, bool in_body) {
    push(p, &head->names, (Pending){{table, name}, meaning, in_body});
}

static void define(Parser *p, const Head *head, bool in_body) {
    each (pending, head->names) {
        if (pending->in_body != in_body) continue;
        Definition name = pending->definition;
        require(p, !map_get_named(name.table, name.name), "'%s' is declared twice", name.name);
        map_put_named(p->job, name.table, name.name, pending->meaning);
    }
}

// An integer or a condition, which is read from data if need be.
static const Expr *parse_symbolic(Parser *p, bool is_condition) {
    Arith *a = p->g->arith;
    Phrase *phrase = parse_expression(p);
    const Scalar *draft = is_condition ? phrase_condition(p, phrase)->draft : draft_integer(p, phrase);
    const Scalar *x = secure(p, place_over(p, &(Ranges){0}), draft);
    if (!is_condition) return graph_size(p->g, x, NULL, NULL);
    return expr_ne(a, graph_size(p->g, x, expr_int(a, 0), expr_int(a, 1)), expr_int(a, 0));
}

static bool starts_new_size(Parser *p) {
    Token token = p->lexer->next, after = token_after(p->lexer, token);
    return token.kind == TOKEN_NAME && !map_get_named(&p->sizes, token_text(p->lexer, token)) &&
           (token_is(after, ",") || token_is(after, "]"));
}

// `y: f32[k, n + 1]`, where a new name is a size that varies.
static Value *parse_cell(Parser *p, Head *head, bool grows) {
    Lexer *l = p->lexer;
    const Expr *counter = head->flow->counter;
    const char *name = parse_defined_name(p, &p->values);
    Type type = parse_element_type(p);
    Shape shape = {0};
    unsigned own_axes = 0;
    for (expect(l, "["); !accept_token(l, "]");) {
        if (shape.rank && !accept_token(l, ",")) fail_expecting(l, "',' or ']'");
        if (!starts_new_size(p)) {
            const Expr *size = parse_extent(p);
            shape_append(p->g, &shape, grows && !shape.rank ? expr_mul(p->g->arith, size, counter) : size);
            continue;
        }
        const char *size = parse_defined_name(p, &p->sizes);
        own_axes |= 1U << shape.rank;
        shape_append(p->g, &shape, graph_variable(p->g, size));
        declare(p, head, &p->sizes, size, shape.at[shape.rank - 1], counter);
    }
    require(p, shape.rank || !grows, "pieces are joined along their first axis, so '%s' needs one", name);
    Value *cell = flow_add_cell(p->g, head->flow, type, shape, own_axes, grows);
    declare(p, head, &p->values, name, cell, counter && !grows);
    return cell;
}

static Value *parse_passed(Parser *p, const Head *head, const Value *cell) {
    locate(p->lexer, p->lexer->next);
    Value *x = parse_value_name(p);
    ensure_fits(p->g, head->flow, cell, x);
    return x;
}

static bool at_keyword(Lexer *l, const char *keyword) {
    Token after = token_after(l, l->next);
    return token_is(l->next, keyword) && !token_is(after, "[") && !token_is(after, "=");
}

// `{ statements yield a, b while c }`. Only a loop has somewhere to put `go_on`.
static Values parse_region(Parser *p, const Head *head, const Expr **go_on) {
    Lexer *l = p->lexer;
    int outer = p->definitions.count;
    expect(l, "{");
    while (!token_is(l->next, "}") && !at_keyword(l, "yield") && !at_keyword(l, "while")) parse_statement(p);
    graph_set_origin(p->g, head->origin);
    p->locals = NULL;
    Values passed = {0};
    if (!p->g->region->doomed || token_is(l->next, "yield"))
        each (cell, head->flow->cells) {
            expect(l, passed.count ? "," : "yield");
            push(p, &passed, parse_passed(p, head, *cell));
        }
    if (go_on && accept_token(l, "while")) *go_on = parse_symbolic(p, true);
    expect(l, "}");
    while (p->definitions.count > outer) {
        Definition name = p->definitions.items[--p->definitions.count];
        map_put_named(p->job, name.table, name.name, NULL);
    }
    return passed;
}

void parse_when(Parser *p) {
    Graph *g = p->g;
    Head head = {allocate(p, Flow, 1), g->origin};
    const Expr *condition = parse_symbolic(p, true);
    while (accept_token(p->lexer, "into")) parse_cell(p, &head, false);
    graph_if(g, head.flow, condition);
    graph_else(g, parse_region(p, &head, NULL));
    expect(p->lexer, "else");
    graph_end(g, parse_region(p, &head, NULL), expr_int(g->arith, 1));
    define(p, &head, false);
}

void parse_loop(Parser *p) {
    Graph *g = p->g;
    Lexer *l = p->lexer;
    const char *counter = parse_defined_name(p, &p->sizes);
    Head head = {keep(p, Flow, {.counter = graph_variable(g, counter)}), g->origin};
    declare(p, &head, &p->sizes, counter, head.flow->counter, true);
    expect(l, "<");
    const Expr *count = parse_symbolic(p, false), *go_on = expr_int(g->arith, 1);
    Values initial = {0};
    while (accept_token(l, "carry")) {
        Value *cell = parse_cell(p, &head, false);
        expect(l, "=");
        push(p, &initial, parse_passed(p, &head, cell));
    }
    while (accept_token(l, "join")) parse_cell(p, &head, true);
    graph_loop(g, head.flow, count, initial);
    define(p, &head, true);
    Values passed = parse_region(p, &head, &go_on);
    graph_end(g, passed, go_on);
    define(p, &head, false);
}
