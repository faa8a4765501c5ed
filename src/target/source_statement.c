// Statements.
#include "target/source.h"

static void print_store(Printer *p, const Statement *s) {
    const char *only =
        p->dialect->one_lane && !p->in_lanes ? formatted(p, "if (%s) ", p->dialect->one_lane) : "";
    begin_scalars(p, s->values);
    const char **values = allocate(p, const char *, s->values.count);
    for (int k = 0; k < s->values.count; k++) values[k] = print_scalar(p, s->values.items[k]);
    for (int k = 0; k < s->places.count; k++)
        line(p, "%s%s = %s;", only, print_place(p, s->places.items[k]), values[k]);
}

static void print_call_statement(Printer *p, const Statement *s) {
    Scalars operands = {0};
    each (argument, s->arguments)
        if (argument->value && !argument->by_address && argument->value->count)
            push(p, &operands, argument->value);
    begin_scalars(p, operands);
    Text call = text_new(p->job);
    if (s->places.count) text_printf(&call, "%s = ", print_place(p, s->places.items[0]));
    text_printf(&call, "%s(", s->function);
    each (argument, s->arguments) {
        const Scalar *x = argument->value;
        const char *text = argument->function     ? argument->function
                           : !x                   ? "0"
                           : argument->by_address ? formatted(p, "&%s", print_place(p, x))
                                                  : print_scalar(p, x);
        text_printf(&call, "%s%s", argument == s->arguments.items ? "" : ", ", text);
    }
    line(p, "%s);", text_string(&call));
}

static const char *print_value(Printer *p, const Statement *s) {
    begin_scalars(p, (Scalars){(const Scalar *[]){s->value}, 1});
    const char *text = print_scalar(p, s->value);
    begin_scalars(p, (Scalars){0});
    return text;
}

// Each lane calls it for itself.
static void print_function(Printer *p, const Statement *s) {
    Text list = text_new(p->job);
    for (int k = 0; k < s->parameters->variables.rank; k++)
        text_printf(&list, "%si64 %s", k ? ", " : "", declare(p, s->parameters->variables.at[k]));
    if (s->operand)
        text_printf(&list, "%sconst %s *%s", list.length ? ", " : "", TYPES[s->operand->elements.type].c_name,
                    s->operand->name);
    line(p, "auto %s = [&](%s)%s%s {", s->function, text_string(&list), s->value ? " -> " : "",
         s->value ? TYPES[s->value->type].c_name : "");
    bool in_lanes = p->in_lanes;
    p->in_lanes = true;
    FactScope facts = enter_block(p);
    assume_statement(p->g, s);
    print_block(p, s->body);
    if (s->value) line(p, "return %s;", print_value(p, s));
    leave_block(p, facts);
    p->in_lanes = in_lanes;
    line(p, "};");
}

static void print_statement(Printer *p, const Statement *s) {
    FactScope facts;
    const char *value;
    switch (s->kind) {
    case STATEMENT_LOOP:
        facts = open_loop(p, s->variable, s->begin, s->end);
        print_block(p, s->body);
        close_loop(p, facts);
        break;
    case STATEMENT_VECTOR_LOOP:
        p->in_lanes = true;
        p->dialect->vector_loop(p, s);
        p->in_lanes = false;
        break;
    case STATEMENT_LET:
        value = print_value(p, s);
        line(p, "const i64 %s = %s;", declare(p, s->variable), value);
        assume_statement(p->g, s);
        break;
    case STATEMENT_IF:
        line(p, "if (%s) {", print_value(p, s));
        facts = enter_block(p);
        assume_statement(p->g, s);
        print_block(p, s->body);
        close_loop(p, facts);
        break;
    case STATEMENT_STORE: print_store(p, s); break;
    case STATEMENT_CALL: print_call_statement(p, s); break;
    case STATEMENT_FUNCTION: print_function(p, s); break;
    case STATEMENT_RETURN: line(p, "return;"); break;
    }
}

void print_block(Printer *p, Block block) {
    each (statement, block) {
        print_statement(p, *statement);
        begin_scalars(p, (Scalars){0});
    }
}
