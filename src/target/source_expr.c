// Lines, names and index expressions.
#include <string.h>

#include "target/source.h"

Printer printer_new(Graph *g, const Dialect *dialect) {
    return (Printer){g->job, g, dialect, keep(g, Text, text_new(g->job)), .scope = allocate(g, Scope, 1)};
}

void line(Printer *p, const char *format, ...) {
    p->depth -= format[0] == '}';
    text_printf(p->out, "%*s", *format ? 4 * p->depth : 0, "");
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(p->out, format, arguments);
    va_end(arguments);
    p->depth += *format && format[strlen(format) - 1] == '{';
    text_printf(p->out, "\n");
}

const char *temporary(Printer *p, const char *stem) { return formatted(p, "%s%d", stem, p->temporaries++); }

const char *declare(Printer *p, const Expr *variable) {
    const Atom *atom = expr_as_atom(variable);
    const char *name = atom->name + (atom->name[0] == '$');
    map_put(p->job, &p->names, atom, name);
    return name;
}

// Sizes are numbered, so that no name from a model reaches the code, and equal layers have equal text.
static const char *print_variable(Printer *p, const Atom *variable) {
    if (!map_get(&p->names, variable)) {
        map_put(p->job, &p->names, variable, formatted(p, "n%d", p->sizes.count));
        push(p, &p->sizes, expr_atom(variable));
    }
    return map_get(&p->names, variable);
}

static const char *print_division(Printer *p, const Atom *atom) {
    Arith *a = p->g->arith;
    const Expr *x = atom->args[0], *y = atom->args[1], *zero = expr_int(a, 0);
    bool plain = proves(a, expr_le(a, zero, x)) && proves(a, expr_lt(a, zero, y));
    const char *dividend = print_expr(p, x);
    return formatted(p, "%s_%s(%s, %s)", plain ? "plain" : "index", atom->kind == ATOM_DIV ? "div" : "mod",
                     dividend, print_expr(p, y));
}

// Moves the negative terms to the other side: `left` >= `right` reads better than their difference >= 0.
static const char *print_comparison(Printer *p, const Expr *difference, const char *relation) {
    Arith *a = p->g->arith;
    const Expr *left = expr_int(a, difference->constant > 0 ? difference->constant : 0);
    for (const Term *term = difference->terms; term != difference->terms + difference->count; term++) {
        const Expr *product = expr_int(a, term->coefficient > 0 ? term->coefficient : 0);
        for (int k = 0; k < term->degree; k++) product = expr_mul(a, product, expr_atom(term->factors[k]));
        left = expr_add(a, left, product);
    }
    const char *first = print_expr(p, left);
    return formatted(p, "(%s %s %s)", first, relation, print_expr(p, expr_sub(a, left, difference)));
}

static const char *print_atom(Printer *p, const Atom *atom) {
    switch (atom->kind) {
    case ATOM_VARIABLE: return print_variable(p, atom);
    case ATOM_DIV:
    case ATOM_MOD: return print_division(p, atom);
    case ATOM_NONNEGATIVE: return print_comparison(p, atom->args[0], ">=");
    case ATOM_ZERO: return print_comparison(p, atom->args[0], "==");
    case ATOM_NONZERO: return print_comparison(p, atom->args[0], "!=");
    default: break;
    }
    const char *x = print_expr(p, atom->args[0]), *y = print_expr(p, atom->args[1]);
    switch (atom->kind) {
    case ATOM_MIN: return formatted(p, "index_min(%s, %s)", x, y);
    case ATOM_MAX: return formatted(p, "index_max(%s, %s)", x, y);
    case ATOM_AND: return formatted(p, "(%s && %s)", x, y);
    case ATOM_OR: return formatted(p, "(%s || %s)", x, y);
    default: return formatted(p, "(i64)(%s ? %s : %s)", x, y, print_expr(p, atom->args[2]));
    }
}

static const char *print_term(Printer *p, const Term *term, int64_t coefficient) {
    const char *product =
        coefficient == 1 && term->degree ? NULL : formatted(p, "%lld", (long long)coefficient);
    for (int k = 0; k < term->degree; k++) {
        const char *factor = print_atom(p, term->factors[k]);
        // A condition is an int, in which a product could overflow.
        if (term->factors[k]->kind >= ATOM_NONNEGATIVE && product) factor = formatted(p, "(i64)%s", factor);
        product =
            !product ? factor : formatted(p, p->saturates ? "size_mul(%s, %s)" : "%s * %s", product, factor);
    }
    return product;
}

// The terms that are added come first.
const char *print_expr(Printer *p, const Expr *x) {
    Text sum = text_new(p->job);
    for (int k = 1; p->saturates && k < x->count + (x->constant != 0); k++) text_printf(&sum, "size_add(");
    int printed = 0;
    for (int negative = 0; negative <= 1; negative++)
        for (int k = 0; k <= x->count; k++) {
            Term term = k < x->count ? x->terms[k] : (Term){x->constant};
            if (!term.coefficient || (term.coefficient < 0) != negative) continue;
            bool subtracted = printed && negative && !p->saturates && term.coefficient > INT64_MIN;
            const char *text = print_term(p, &term, subtracted ? -term.coefficient : term.coefficient);
            text_printf(&sum,
                        !printed++     ? "%s"
                        : p->saturates ? ", %s)"
                        : subtracted   ? " - %s"
                                       : " + %s",
                        text);
        }
    return printed ? text_string(&sum) : "0";
}
