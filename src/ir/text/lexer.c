#include "ir/text/lexer.h"

#include <stdlib.h>
#include <string.h>

#include "ir/text/spelling.h"
#include "ir/text_form.h"

enum { MAX_SHOWN = 40, SNIFFED_BYTES = 1024 };

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

static Bytes without_mark(Bytes text) {
    size_t mark = strlen(BYTE_ORDER_MARK);
    if (text.size < mark || memcmp(text.data, BYTE_ORDER_MARK, mark) != 0) return text;
    return (Bytes){(const char *)text.data + mark, text.size - mark};
}

static bool is_space(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

static bool ends_line(const char *c) { return *c == '\n' || (*c == '\r' && c[1] != '\n'); }

bool is_text_form(Bytes contents) {
    contents = without_mark(contents);
    const char *text = contents.data;
    if (contents.size && text[0] == '#') return true; // a comment may hold any bytes
    for (size_t at = 0; at < contents.size && at < SNIFFED_BYTES; at++)
        if ((unsigned char)text[at] < ' ' && !is_space(text[at])) return false;
    for (size_t at = 0; at < contents.size; at++)
        if (!is_space(text[at])) return text[at] == '#' || starts_name(text[at]);
    return false;
}

Lexer lexer_new(Job *job, Bytes text) {
    text = without_mark(text);
    Text copy = text_new(job);
    text_append(&copy, text.data, text.size);
    const char *begin = text_string(&copy);
    Lexer lexer = {job, begin + text.size};
    lexer.next = token_after(&lexer, (Token){TOKEN_END, 1, 1, begin, begin});
    return lexer;
}

void locate(Lexer *l, Token token) {
    if (!l->formula) l->job->where = formatted(l, "line %d, column %d", token.line, token.column);
}

void fail_at(Lexer *l, Token token, const char *format, ...) {
    Text message = text_new(l->job);
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    if (l->formula) text_printf(&message, ", in `%s`", l->formula);
    locate(l, token);
    fail(l, "%s", text_string(&message));
}

void fail_expecting(Lexer *l, const char *wanted) {
    Token found = l->next;
    require_at(l, found, found.kind != TOKEN_END, "expected %s, but the text ends", wanted);
    require_at(l, found, found.kind != TOKEN_STRING, "expected %s, but found a string", wanted);
    fail_at(l, found, "expected %s, but found '%.*s'", wanted, MAX_SHOWN, token_text(l, found));
}

static const char *digits_end(const char *c) {
    while (is_digit(*c)) c++;
    return c;
}

static const char *number_end(Lexer *l, Token token) {
    const char *c = digits_end(token.begin);
    if (c[0] == '.' && c[1] != '.') c = digits_end(c + 1);
    if (*c == 'e' || *c == 'E') {
        const char *exponent = c + 1 + (c[1] == '+' || c[1] == '-');
        if (is_digit(*exponent)) c = digits_end(exponent);
    }
    require_at(l, token, !continues_name(*c), "a number is written like 12, 0.5 or 1e-3, with no suffix");
    return c;
}

static const char *string_end(Lexer *l, Token token) {
    const char *c = token.begin + 1;
    for (; *c != '"'; c += *c == '\\' && (c[1] == '"' || c[1] == '\\') ? 2 : 1)
        require_at(l, token, *c && !ends_line(c), "this string has no closing quote on its line");
    return c + 1;
}

static const char *symbol_end(Lexer *l, Token token) {
    static const char *const long_symbols[] = {"...", "..", "**", "//", "<<", ">>",
                                               "<=",  ">=", "==", "!=", "&&", "||"};
    for (int k = 0; k < COUNT_OF(long_symbols); k++)
        if (!strncmp(token.begin, long_symbols[k], strlen(long_symbols[k])))
            return token.begin + strlen(long_symbols[k]);
    unsigned char c = (unsigned char)*token.begin;
    require_at(l, token, c > ' ' && c <= '~',
               "unexpected byte 0x%02x; outside strings and comments the text is ASCII", c);
    return token.begin + 1;
}

Token token_after(Lexer *l, Token token) {
    const char *c = token.end;
    for (bool in_comment = false; c < l->end && (in_comment || is_space(*c) || *c == '#'); c++)
        in_comment = !ends_line(c) && (in_comment || *c == '#');
    for (const char *passed = token.begin; passed < c; passed++) {
        token.line += ends_line(passed);
        token.column = ends_line(passed) ? 1 : token.column + ((*passed & 0xc0) != 0x80); // in UTF-8
    }
    token.begin = token.end = c;
    if (c == l->end) {
        token.kind = TOKEN_END;
    } else if (starts_name(*c)) {
        token.kind = TOKEN_NAME;
        while (continues_name(*token.end)) token.end++;
    } else if (is_digit(*c) || (c[0] == '.' && is_digit(c[1]))) {
        token.kind = TOKEN_NUMBER;
        token.end = number_end(l, token);
    } else {
        token.kind = *c == '"' ? TOKEN_STRING : TOKEN_SYMBOL;
        token.end = *c == '"' ? string_end(l, token) : symbol_end(l, token);
    }
    return token;
}

bool token_is(Token token, const char *spelling) {
    size_t length = (size_t)(token.end - token.begin);
    return strlen(spelling) == length && !memcmp(token.begin, spelling, length);
}

// Appends what the escape at c means, and returns its last character.
static const char *unescape(Lexer *l, Token token, const char *c, Text *text) {
    if (c[1] == '"' || c[1] == '\\') {
        text_append(text, c + 1, 1);
        return c + 1;
    }
    bool hexadecimal = c[1] == 'x' && strspn(c + 2, "0123456789abcdefABCDEF") >= 2;
    char byte = (char)(hexadecimal ? strtol((char[]){c[2], c[3], 0}, NULL, 16) : 0);
    require_at(l, token, byte, "the escapes in a string are \\\", \\\\ and \\x01 to \\xff");
    text_append(text, &byte, 1);
    return c + 3;
}

const char *token_text(Lexer *l, Token token) {
    Text text = text_new(l->job);
    if (token.kind != TOKEN_STRING) text_append(&text, token.begin, (size_t)(token.end - token.begin));
    for (const char *c = token.begin + 1; token.kind == TOKEN_STRING && c < token.end - 1; c++)
        if (*c == '\\')
            c = unescape(l, token, c, &text);
        else
            text_append(&text, c, 1);
    return text_string(&text);
}

Token take(Lexer *l) {
    Token token = l->next;
    l->next = token_after(l, token);
    return token;
}

bool accept_token(Lexer *l, const char *spelling) {
    if (!token_is(l->next, spelling)) return false;
    take(l);
    return true;
}

bool accept_call(Lexer *l, const char *name) {
    return token_is(l->next, name) && token_is(token_after(l, l->next), "(") && accept_token(l, name) &&
           accept_token(l, "(");
}

void expect(Lexer *l, const char *spelling) {
    if (!accept_token(l, spelling)) fail_expecting(l, formatted(l, "'%s'", spelling));
}

Token expect_kind(Lexer *l, TokenKind kind, const char *wanted) {
    if (l->next.kind != kind) fail_expecting(l, wanted);
    return take(l);
}
