// Tokens of the text form. Line ends are only white space.
#pragma once

#include "base/file.h"
#include "base/text.h"

typedef enum { TOKEN_END, TOKEN_NAME, TOKEN_NUMBER, TOKEN_STRING, TOKEN_SYMBOL } TokenKind;

typedef struct {
    TokenKind kind;
    int line, column;
    const char *begin, *end;
} Token;

typedef struct {
    Job *job;
    const char *end;     // of the text, where there is a zero
    const char *formula; // the text, if it is the compiler's own
    Token next;
} Lexer;

Lexer lexer_new(Job *job, Bytes text);
// Says that any failure from now on is at this token. A formula's failures stay those of its node.
void locate(Lexer *l, Token token);
_Noreturn void fail_at(Lexer *l, Token token, const char *format, ...) PRINTF_LIKE(3);
#define require_at(lexer, token, condition, ...) ((condition) ? (void)0 : fail_at(lexer, token, __VA_ARGS__))
// Fails because the next token is not what was wanted.
_Noreturn void fail_expecting(Lexer *l, const char *wanted);

Token token_after(Lexer *l, Token token);
bool token_is(Token token, const char *spelling);
// The token as written, or a string's contents.
const char *token_text(Lexer *l, Token token);

Token take(Lexer *l);
// Takes the next token if it is so spelled.
bool accept_token(Lexer *l, const char *spelling);
bool accept_call(Lexer *l, const char *name); // takes `name(`
void expect(Lexer *l, const char *spelling);
Token expect_kind(Lexer *l, TokenKind kind, const char *wanted);
