// The grammar of collectives: `all_reduce(x, op=max, groups=[[0, 2], [1, 3]])`.
#include <string.h>

#include "ir/text/parser.h"
#include "ops/collectives.h"

enum { ALL_REDUCE = PLIANT_RAGGED_ALL_TO_ALL + 1, REDUCE_SCATTER, COLLECTIVE_COUNT };

// Besides `groups`.
static const char *const OPTIONS[COLLECTIVE_COUNT] = {
    [PLIANT_ALL_GATHER] = " axis agree",
    [PLIANT_ALL_TO_ALL] = " split_axis concat_axis agree",
    [PLIANT_BROADCAST_FROM_ROOT] = " agree",
    [PLIANT_SCATTER_FROM_ROOT] = " axis agree",
    [PLIANT_GATHER_TO_ROOT] = " axis agree",
    [PLIANT_RAGGED_ALL_TO_ALL] = "",
    [ALL_REDUCE] = " op",
    [REDUCE_SCATTER] = " op axis",
};

typedef struct {
    int kind;
    Values operands;
    RankGroups groups;
    Across how;
    int64_t axis, concat_axis;
    const Shape *agreed;
} Collective;

static const char *name_of(int kind) {
    return kind == ALL_REDUCE       ? "all_reduce"
           : kind == REDUCE_SCATTER ? "reduce_scatter"
                                    : EXCHANGE_NAMES[kind];
}

// Takes one of some words with spaces between them, and returns its position.
static int parse_word(Parser *p, const char *words) {
    char *rest = (char *)formatted(p, "%s", words);
    int position = 0;
    for (const char *word; (word = strtok_r(rest, " ", &rest)); position++)
        if (accept_token(p->lexer, word)) return position;
    fail_expecting(p->lexer, formatted(p, "one of: %s", words));
}

static int64_t parse_axis(Parser *p) {
    int sign = accept_token(p->lexer, "-") ? -1 : 1;
    return sign * parse_count(p, "an axis");
}

static RankGroups parse_groups(Parser *p) {
    Lexer *l = p->lexer;
    Vec(int64_t) ranks = {0};
    int size = 0;
    expect(l, "[");
    do {
        Token token = l->next;
        int before = ranks.count;
        expect(l, "[");
        do push(p, &ranks, parse_count(p, "a rank"));
        while (accept_token(l, ","));
        expect(l, "]");
        if (!size) size = ranks.count;
        require_at(l, token, ranks.count - before == size, "this group must have %d ranks, like the first",
                   size);
    } while (accept_token(l, ","));
    expect(l, "]");
    return groups_listed(p->g, ranks.items, ranks.count, size);
}

static const Shape *parse_shape(Parser *p) {
    Shape shape = {0};
    for (expect(p->lexer, "["); !accept_token(p->lexer, "]");) {
        if (shape.rank) expect(p->lexer, ",");
        shape_append(p->g, &shape, parse_extent(p));
    }
    return keep(p, Shape, shape);
}

static void parse_option(Parser *p, Collective *c) {
    Token name = p->lexer->next;
    parse_word(p, formatted(p, "groups%s", OPTIONS[c->kind]));
    expect(p->lexer, "=");
    if (token_is(name, "groups"))
        c->groups = parse_groups(p);
    else if (token_is(name, "op"))
        c->how = (Across)parse_word(p, ACROSS_NAMES);
    else if (token_is(name, "agree"))
        c->agreed = parse_shape(p);
    else
        *(token_is(name, "concat_axis") ? &c->concat_axis : &c->axis) = parse_axis(p);
}

static Value *build(Graph *g, const Collective *c) {
    Value *const *operands = c->operands.items, *x = operands[0];
    require(g, !c->agreed || (!c->axis && !c->concat_axis), "`agree` goes only with axis 0");
    if (c->agreed) return op_exchange(g, (pliant_exchange_kind)c->kind, x, c->groups, *c->agreed);
    if (c->kind == ALL_REDUCE) return op_all_reduce(g, x, c->how, c->groups);
    if (c->kind == PLIANT_BROADCAST_FROM_ROOT) return op_broadcast_from_root(g, x, c->groups);
    int axis = checked_axis(g, c->axis, x->shape.rank);
    switch (c->kind) {
    case REDUCE_SCATTER: return op_reduce_scatter(g, x, c->how, axis, c->groups);
    case PLIANT_ALL_GATHER: return op_all_gather(g, x, axis, c->groups);
    case PLIANT_SCATTER_FROM_ROOT: return op_scatter_from_root(g, x, axis, c->groups);
    case PLIANT_GATHER_TO_ROOT: return op_gather_to_root(g, x, axis, c->groups);
    case PLIANT_ALL_TO_ALL:
        return op_all_to_all(g, x, axis, checked_axis(g, c->concat_axis, x->shape.rank), c->groups);
    default:
        return op_ragged_all_to_all(
            g, (Ragged){x, operands[1], operands[2], operands[3], operands[4], operands[5]}, c->groups);
    }
}

Value *accept_collective(Parser *p) {
    Lexer *l = p->lexer;
    Token token = l->next;
    Collective c = {0};
    while (c.kind < COLLECTIVE_COUNT && !accept_call(l, name_of(c.kind))) c.kind++;
    if (c.kind == COLLECTIVE_COUNT) return NULL;
    c.groups = one_group(p->g);
    for (int k = 0; k < exchange_operand_count((pliant_exchange_kind)c.kind); k++) {
        if (k) expect(l, ",");
        push(p, &c.operands, parse_value_name(p));
    }
    while (accept_token(l, ",")) parse_option(p, &c);
    expect(l, ")");
    locate(l, token);
    return build(p->g, &c);
}
