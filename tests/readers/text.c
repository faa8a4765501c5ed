// Replaces a few tokens of a text, mostly one by another of its kind, so that it often still parses.
#include <inttypes.h>

#include "harness.h"
#include "ir/text/lexer.h"

enum { LONGEST_RUN = 12 };

typedef Vec(Token) Tokens;

static void append_between(Mutation *m, const char *begin, const char *end) {
    text_append(&m->output, begin, (size_t)(end - begin));
}

static void append_operator(Mutation *m) {
    static const char *const OPERATORS[] = {"+", "-",  "*",  "/",  "//", "%",  "**", "<<", ">>",
                                            "<", "<=", "==", "!=", ">",  "&&", "||", "&",  "|"};
    text_printf(&m->output, "%s", OPERATORS[below(m, COUNT_OF(OPERATORS))]);
}

static void append_kin(Mutation *m, Token token, Tokens tokens) {
    Token other = any_of(m, tokens);
    while (other.kind != token.kind) other = any_of(m, tokens);
    if (token.kind == TOKEN_NUMBER || (token.kind == TOKEN_NAME && !below(m, 8)))
        text_printf(&m->output, "%" PRId64, any_number(m));
    else if (token.kind == TOKEN_SYMBOL)
        append_operator(m);
    else
        append_between(m, other.begin, other.end);
}

// Any run of tokens in which brackets match.
static void append_run(Mutation *m, Tokens tokens) {
    int first = below(m, tokens.count), end = first, open = 0;
    for (int wanted = below(m, LONGEST_RUN); end < tokens.count && (open || end < first + wanted); end++) {
        char c = *tokens.items[end].begin;
        open += (c == '(' || c == '[' || c == '{') - (c == ')' || c == ']' || c == '}');
        if (open < 0) break;
    }
    if (end > first) append_between(m, tokens.items[first].begin, tokens.items[end - 1].end);
}

static void mutate(Job *job, void *argument) {
    Mutation *m = argument;
    Lexer lexer = lexer_new(job, m->input);
    Tokens tokens = {0};
    while (lexer.next.kind != TOKEN_END) push(m, &tokens, take(&lexer));
    require(job, tokens.count, "it is empty");
    Token token = any_of(m, tokens);
    // Most symbols are punctuation, which nothing else can stand for.
    while (strchr("()[]{},:=", *token.begin) && below(m, 8)) token = any_of(m, tokens);
    append_between(m, tokens.items[0].begin, token.begin);
    switch (below(m, 6)) {
    case 0: append_run(m, tokens); break;
    case 1:
        append_between(m, token.begin, token.end);
        append_operator(m);
        append_kin(m, token, tokens);
        break;
    default: append_kin(m, token, tokens);
    }
    append_between(m, token.end, lexer.end);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    return mutate_with(mutate, data, size, capacity, seed);
}
