// The grammar of what a graph is given and gives: dimensions, inputs, outputs and constants.
#include <inttypes.h>

#include "ir/text/parser.h"

int64_t parse_count(Parser *p, const char *wanted) {
    Token token = expect_kind(p->lexer, TOKEN_NUMBER, wanted);
    Number count;
    require_at(p->lexer, token,
               number_parse(TYPE_I64, token_text(p->lexer, token), &count) && count.integer <= MAX_SIZE,
               "a size must be a whole number from 0 to 2^46");
    return count.integer;
}

// The signature.

static const char *parse_public_name(Parser *p, const char *name) {
    if (!accept_token(p->lexer, "as")) return name;
    return token_text(p->lexer, expect_kind(p->lexer, TOKEN_STRING, "a name in double quotes"));
}

static const Expr *declare_dimension(Parser *p, const char *name, Dimension range) {
    Graph *g = p->g;
    require(p, !map_get_named(&g->dimensions_by_name, range.name), "the dimension '%s' is already declared",
            range.name);
    const Expr *variable = graph_dimension_within(g, range);
    map_put_named(p->job, &p->sizes, name, variable);
    return variable;
}

void parse_dimension(Parser *p) {
    Lexer *l = p->lexer;
    const char *name = parse_defined_name(p, &p->sizes);
    Dimension range = {parse_public_name(p, name), .high = MAX_SIZE};
    if (accept_token(l, "in")) {
        range.low = parse_count(p, "the least size");
        expect(l, "..");
        if (l->next.kind == TOKEN_NUMBER) range.high = parse_count(p, "the greatest size");
        require(p, range.low <= range.high, "the range of '%s' is empty", name);
    }
    declare_dimension(p, name, range);
}

void parse_seed(Parser *p) {
    map_put_named(p->job, &p->sizes, parse_defined_name(p, &p->sizes), graph_seed(p->g));
}

void parse_rank(Parser *p) {
    map_put_named(p->job, &p->sizes, parse_defined_name(p, &p->sizes), graph_rank(p->g));
    if (token_is(p->lexer->next, "of") && token_after(p->lexer, p->lexer->next).kind == TOKEN_NAME) {
        take(p->lexer);
        map_put_named(p->job, &p->sizes, parse_defined_name(p, &p->sizes),
                      expr_int(p->g->arith, p->g->ranks.count));
    }
}

static const Expr *parse_input_size(Parser *p) {
    Token token = p->lexer->next;
    const char *name = token_text(p->lexer, parse_new_name(p));
    const Expr *size = map_get_named(&p->sizes, name);
    if (!size) return declare_dimension(p, name, (Dimension){name, .high = MAX_SIZE});
    if (dimension_of(p->g, size)) return size;
    fail_at(p->lexer, token, "'%s' is computed, but each size of an input is a number or a dimension", name);
}

Type parse_element_type(Parser *p) {
    Lexer *l = p->lexer;
    Type type;
    expect(l, ":");
    if (!find_type(l->next, &type)) fail_expecting(l, "an element type, such as f32, i64 or bool");
    take(l);
    return type;
}

// `: f32[2, n]`
static Type parse_tensor_type(Parser *p, Shape *shape, bool symbolic) {
    Lexer *l = p->lexer;
    Type type = parse_element_type(p);
    for (expect(l, "["); !accept_token(l, "]");) {
        if (shape->rank && !accept_token(l, ",")) fail_expecting(l, "',' or ']'");
        bool named = symbolic && l->next.kind == TOKEN_NAME;
        shape_append(p->g, shape,
                     named ? parse_input_size(p) : expr_int(p->g->arith, parse_count(p, "a size")));
    }
    return type;
}

void parse_input(Parser *p) {
    const char *name = parse_defined_name(p, &p->values), *public_name = parse_public_name(p, name);
    Shape shape = {0};
    Type type = parse_tensor_type(p, &shape, true);
    map_put_named(p->job, &p->values, name, graph_input(p->g, public_name, type, shape));
}

void parse_output(Parser *p) {
    do {
        const char *name = token_text(p->lexer, p->lexer->next);
        Value *value = parse_value_name(p);
        name = parse_public_name(p, name);
        require(p, !map_get_named(&p->outputs, name), "two outputs are named '%s'", name);
        map_put_named(p->job, &p->outputs, name, value);
        graph_output(p->g, name, value);
    } while (accept_token(p->lexer, ","));
}

// Constants.

static void parse_element(Parser *p, Type type, Text *elements) {
    Token token = p->lexer->next;
    const Scalar *element = draft_as(p, parse_expression(p), type);
    require_at(p->lexer, token, element->kind == SCALAR_CONSTANT,
               "an element of a constant must be a number");
    Number bytes;
    number_store(type, &bytes, 0, element->number);
    text_append(elements, &bytes, (size_t)TYPES[type].bytes);
}

// The axes from `axis` on, as one flat list or as a list of lists.
static void parse_list(Parser *p, Type type, const Shape *shape, int axis, Text *elements) {
    Lexer *l = p->lexer;
    Token token = l->next;
    expect(l, "[");
    bool nested = axis + 1 < shape->rank && token_is(l->next, "[");
    Shape listed = {0};
    for (int k = axis; k < (nested ? axis + 1 : shape->rank); k++) shape_append(p->g, &listed, shape->at[k]);
    int64_t count = 0;
    for (; !accept_token(l, "]"); count++) {
        if (nested)
            parse_list(p, type, shape, axis + 1, elements);
        else
            parse_element(p, type, elements);
        if (!accept_token(l, ",") && !token_is(l->next, "]")) fail_expecting(l, "',' or ']'");
    }
    require_at(l, token, count == shape_static_count(&listed),
               "this list must have %" PRId64 " items, but it has %" PRId64, shape_static_count(&listed),
               count);
}

static const void *parse_base64(Parser *p, Type type, int64_t count) {
    Token token = expect_kind(p->lexer, TOKEN_STRING, "base64 digits in double quotes");
    size_t length = (size_t)(token.end - token.begin) - 2;
    size_t size = (size_t)count <= length ? (size_t)count * (size_t)TYPES[type].bytes : SIZE_MAX;
    unsigned char *bytes = size <= length ? allocate(p, unsigned char, size) : NULL;
    require_at(p->lexer, token, bytes && base64_parse(token.begin + 1, length, bytes, size),
               "this is not base64 for %" PRId64 " elements of %s", count, TYPES[type].name);
    for (size_t at = 0; at < size && type == TYPE_BOOL; at++)
        require_at(p->lexer, token, bytes[at] <= 1, "each byte of a bool constant must be 0 or 1");
    return bytes;
}

void parse_constant(Parser *p) {
    Lexer *l = p->lexer;
    const char *name = parse_defined_name(p, &p->values);
    Shape shape = {0};
    Type type = parse_tensor_type(p, &shape, false);
    expect(l, "=");
    require_at(
        l, l->next, !token_is(l->next, "..."),
        "the elements of '%s' were left out when this graph was printed; compile the model that it came from",
        name);
    Text elements = text_new(p->job);
    const void *data = NULL;
    if (accept_token(l, "base64"))
        data = parse_base64(p, type, shape_static_count(&shape));
    else if (shape.rank || token_is(l->next, "["))
        parse_list(p, type, &shape, 0, &elements);
    else
        parse_element(p, type, &elements);
    Value *constant = graph_constant(p->g, type, shape, data ? data : elements.bytes);
    map_put_named(p->job, &p->values, name, graph_name_tensor(p->g, name, constant));
}
