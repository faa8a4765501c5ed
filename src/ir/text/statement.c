// The grammar of definitions, sizes and checks, and of a whole text.
#include <string.h>

#include "ir/flow.h"
#include "ir/text/estimate.h"
#include "ir/text/parser.h"
#include "ir/text_form.h"

// Says that what is built from now on comes from the statement at this token.
static void begin(Parser *p, Token token, const char *name) {
    const char *line = formatted(p, "line %d", token.line);
    graph_set_origin(p->g, name ? keep(p, Origin, {name, line}) : keep(p, Origin, {line}));
    locate(p->lexer, token);
}

const char *parse_defined_name(Parser *p, Map *table) {
    Token token = parse_new_name(p);
    const char *name = token_text(p->lexer, token);
    require_at(p->lexer, token, !map_get_named(table, name), "'%s' is already defined; choose another name",
               name);
    push(p, &p->definitions, (Definition){table, name});
    return name;
}

// Sizes and checks.

static const Scalar *parse_condition(Parser *p) { return phrase_condition(p, parse_expression(p))->draft; }

static const Expr *parse_claim(Parser *p) {
    if (!accept_token(p->lexer, "where")) return expr_int(p->g->arith, 1);
    Token token = p->lexer->next;
    const Expr *claim = scalar_expr(p->g, phrase_condition(p, parse_sizes(p))->draft);
    require_at(p->lexer, token, claim, "a claim can mention only sizes; say the rest with `check`");
    return claim;
}

static void parse_size(Parser *p) {
    Graph *g = p->g;
    Arith *a = g->arith;
    const char *name = parse_defined_name(p, &p->sizes);
    expect(p->lexer, "=");
    const Scalar *body = secure(p, place_over(p, &(Ranges){0}), draft_integer(p, parse_expression(p)));
    const Expr *traced = body->weight <= MAX_SIZE_WEIGHT ? scalar_expr(g, body) : NULL;
    const Expr *size = traced ? traced : graph_variable(g, name);
    map_put_named(p->job, &p->sizes, name, size);
    const Expr *claim = parse_claim(p);
    if (!traced) {
        const Expr *low = expr_int(a, -MAX_SIZE), *high = expr_int(a, MAX_SIZE);
        const Expr *read = expr_clamp(a, estimate(&(Estimator){g}, body), low, high);
        bool holds = !expr_is(claim, 1) && proves(a, expr_substitute(a, claim, 1, &size, &read));
        const Expr *known = holds ? claim : expr_and(a, expr_le(a, low, size), expr_le(a, size, high));
        graph_build(g, (Value){OP_SIZE, TYPE_I64, .body = body, .size = size, .known = known});
        if (holds) return;
    }
    ensure(g, claim, "the size %E breaks what is claimed of it", size);
}

// A message ends up on a terminal, so it has no control characters.
static const char *parse_message(Parser *p) {
    Token token = expect_kind(p->lexer, TOKEN_STRING, "a message in double quotes");
    const char *message = token_text(p->lexer, token);
    for (const char *c = message; *c; c++)
        require_at(p->lexer, token, *c >= ' ' && *c <= '~', "a message must be printable ASCII");
    return message;
}

static void parse_check(Parser *p) {
    Lexer *l = p->lexer;
    Token token = l->next;
    Ranges ranges = starts_ranges(p, token) ? parse_ranges(p, ":") : (Ranges){0};
    Place *place = place_over(p, &ranges);
    Value check = {OP_CHECK, TYPE_BOOL, .domain = ranges.extents, .message = "this check does not hold"};
    // Without axes it is a claim about sizes, whose products do not wrap.
    p->in_size = !ranges.extents.rank;
    const Scalar *condition = parse_condition(p);
    p->in_size = false;
    check.body = secure(p, place, condition);
    if (accept_token(l, ",")) check.message = parse_message(p);
    while (accept_token(l, ","))
        push(p, &check.extra, secure(p, place, draft_integer(p, parse_expression(p))));
    locate(l, token);
    int holes = count_holes(check.message);
    require(p, holes == check.extra.count, "the message has %d of {}, but %d integers follow it", holes,
            check.extra.count);
    graph_build(p->g, check);
}

// Definitions.

static const Scalar *parse_body(Parser *p, const Ranges *ranges) {
    return secure(p, place_over(p, ranges), parse_expression(p)->draft);
}

static Value *parse_scan(Parser *p, const Ranges *ranges) {
    Lexer *l = p->lexer;
    Token token = l->next;
    Function combine = FN_NONE;
    for (int k = 0; k < COMBINER_COUNT && !combine; k++)
        if (accept_token(l, COMBINERS[k].name)) combine = COMBINERS[k].combine;
    if (!combine) fail_expecting(l, "sum, prod, min, max, all or any");
    expect(l, ",");
    const Local *local = find_local(p, token_text(l, l->next));
    if (!local) fail_expecting(l, "one of the value's axes");
    take(l);
    expect(l, ":");
    int axis = 0;
    while (ranges->axes.at[axis] != local->phrase->draft->index) axis++;
    const Scalar *body = parse_body(p, ranges);
    expect(l, ")");
    require_combines(p, token, combine, body->type);
    return graph_scan(p->g, ranges->extents, body, axis, combine);
}

// The keys range over an axis that takes the place of the value's last.
static Value *parse_sort(Parser *p, Ranges ranges, bool descending) {
    Token token = p->lexer->next;
    int last = ranges.axes.rank - 1;
    require_at(p->lexer, token, last >= 0, "a sort gives positions along its last axis, so it needs one");
    p->locals = p->locals->outer;
    Ranges keys = parse_ranges(p, ":");
    require_at(p->lexer, token, keys.axes.rank == 1, "a sort ranges over one axis");
    const Expr *count = ranges.extents.at[last], *length = keys.extents.at[0];
    locate(p->lexer, token);
    ensure(p->g, expr_le(p->g->arith, count, length), "cannot keep %E positions out of %E", count, length);
    if (is_past_failure(p->g)) count = expr_min(p->g->arith, count, length);
    ranges.axes.at[last] = keys.axes.at[0];
    ranges.extents.at[last] = length;
    const Scalar *key = parse_body(p, &ranges);
    expect(p->lexer, ")");
    return graph_sort(p->g, ranges.extents, key, count, descending);
}

static Value *parse_scatter(Parser *p) {
    Lexer *l = p->lexer;
    Ranges ranges = parse_ranges(p, ":");
    const Scalar *target = parse_load(p)->draft;
    Token token = l->next;
    Function combine = FN_NONE;
    for (int k = 0; k < COMBINER_COUNT && !combine; k++)
        if (accept_token(l, COMBINERS[k].update)) combine = COMBINERS[k].combine;
    if (combine) require_combines(p, token, combine, target->type);
    expect(l, "=");
    const Scalar *update = draft_as(p, parse_expression(p), target->type);
    const Scalar *active = accept_token(l, "where") ? parse_condition(p) : scalar_of(p->g, TYPE_BOOL, 1);
    expect(l, ")");
    return secure_scatter(p, &ranges, active, target, update, combine);
}

static Value *parse_right_side(Parser *p, const Ranges *ranges, bool stored) {
    Lexer *l = p->lexer;
    if (!stored) {
        Value *collective = ranges->axes.rank ? NULL : accept_collective(p);
        if (collective) return collective;
        if (!ranges->axes.rank && accept_call(l, "scatter")) return parse_scatter(p);
        if (accept_call(l, "scan")) return parse_scan(p, ranges);
        if (accept_call(l, "argsort")) return parse_sort(p, *ranges, false);
        if (accept_call(l, "argsort_descending")) return parse_sort(p, *ranges, true);
    }
    const Scalar *body = parse_body(p, ranges);
    return graph_build(p->g,
                       (Value){OP_COMPUTE, body->type, ranges->extents, .body = body, .stored = stored});
}

static void parse_definition(Parser *p, bool stored) {
    Token token = p->lexer->next;
    const char *name = parse_defined_name(p, &p->values);
    begin(p, token, name);
    Ranges ranges = accept_token(p->lexer, "[") ? parse_ranges(p, "]") : (Ranges){0};
    expect(p->lexer, "=");
    map_put_named(p->job, &p->values, name,
                  graph_name_tensor(p->g, name, parse_right_side(p, &ranges, stored)));
}

static void parse_stored(Parser *p) { parse_definition(p, true); }

void parse_statement(Parser *p) {
    static const struct {
        const char *keyword;
        void (*parse)(Parser *p);
        bool is_signature;
    } statements[] = {
        {"dim", parse_dimension, true}, {"input", parse_input, true}, {"const", parse_constant},
        {"size", parse_size},           {"check", parse_check},       {"stored", parse_stored},
        {"output", parse_output, true}, {"when", parse_when},         {"loop", parse_loop},
        {"seed", parse_seed, true},     {"rank", parse_rank, true},
    };
    Lexer *l = p->lexer;
    Token after = token_after(l, l->next);
    p->locals = NULL;
    memset(&p->statement, 0, sizeof p->statement);
    // A keyword may also name a value.
    if (token_is(after, "[") || token_is(after, "=")) {
        parse_definition(p, false);
        return;
    }
    begin(p, l->next, NULL);
    for (int k = 0; k < COUNT_OF(statements); k++)
        if (accept_token(l, statements[k].keyword)) {
            require(p, !statements[k].is_signature || !p->g->region, "`%s` cannot be inside braces",
                    statements[k].keyword);
            statements[k].parse(p);
            return;
        }
    fail_expecting(
        l, "an operator, or a statement: a definition, dim, input, const, size, check, when, loop or output");
}

static Map sizes_of_inputs(const Graph *g) {
    Map sizes = {0};
    each (input, g->inputs)
        for (int axis = 0; axis < input->value->shape.rank; axis++)
            map_put(g->job, &sizes, input->value->shape.at[axis], input);
    return sizes;
}

// Each statement that builds something has one of these tokens.
static void require_few_nodes(Lexer lexer) {
    if (lexer.end - lexer.next.begin <= MAX_NODES) return;
    for (int nodes = 0; lexer.next.kind != TOKEN_END; take(&lexer))
        require_node_count(lexer.job, nodes += token_is(lexer.next, "=") || token_is(lexer.next, "check"));
}

void graph_parse(Graph *g, Bytes text) {
    Lexer lexer = lexer_new(g->job, text);
    require_few_nodes(lexer);
    Parser *p = &(Parser){g->job, g, &lexer};
    while (lexer.next.kind != TOKEN_END) parse_statement(p);
    graph_set_origin(g, NULL);
    Map decided = sizes_of_inputs(g);
    each (dimension, g->dimensions)
        require(g, map_get(&decided, dimension->variable),
                "nothing decides the dimension '%s'; make it a size of some input", dimension->name);
    require(g, g->outputs.count, "the graph has no output; end it with a line such as `output y`");
}
