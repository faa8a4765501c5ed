// Prints expressions as a person would write them in Python, so that they parse back to the same node.
#include <inttypes.h>

#include "arith/nodes.h"

// How tightly a piece of text holds together.
typedef enum {
    BINDS_SELECT,
    BINDS_OR,
    BINDS_AND,
    BINDS_COMPARISON,
    BINDS_SUM,
    BINDS_PRODUCT,
    BINDS_NAME
} Binding;

static void print(Text *out, const Expr *x, Binding needed);
static void print_atom(Text *out, const Atom *atom, Binding needed);

static void print_term(Text *out, const Term *term, bool negative, bool first) {
    text_printf(out, "%s", first ? (negative ? "-" : "") : (negative ? " - " : " + "));
    int64_t size = term->coefficient < 0 ? -term->coefficient : term->coefficient;
    if (size != 1) text_printf(out, "%" PRId64 "*", size);
    bool stands_alone = size == 1 && term->degree == 1 && !(first && negative);
    each_factor (factor, term) {
        if (factor != term->factors) text_printf(out, "*");
        print_atom(out, *factor, stands_alone ? BINDS_PRODUCT : BINDS_NAME);
    }
}

// Prints the terms whose coefficients have the sign, after `printed` others. Returns how many that makes.
static int print_terms(Text *out, const Expr *x, int sign, bool made_positive, int printed) {
    each_term (term, x)
        if ((term->coefficient > 0) == (sign > 0))
            print_term(out, term, sign < 0 && !made_positive, !printed++);
    return printed;
}

static void print_constant(Text *out, int64_t value, bool first) {
    if (value == INT64_MIN) { // its digits alone would not fit
        print_constant(out, value + 1, first);
        print_constant(out, -1, false);
    } else if (first)
        text_printf(out, "%" PRId64, value);
    else if (value)
        text_printf(out, " %c %" PRId64, value < 0 ? '-' : '+', value < 0 ? -value : value);
}

static int count_positive_terms(const Expr *x) {
    int count = 0;
    each_term (term, x) count += term->coefficient > 0;
    return count;
}

static void print_sum(Text *out, const Expr *x) {
    if (x->constant > 0 && !count_positive_terms(x)) {
        print_constant(out, x->constant, true);
        print_terms(out, x, -1, false, 1);
        return;
    }
    print_terms(out, x, -1, false, print_terms(out, x, 1, false, 0));
    print_constant(out, x->constant, !x->count);
}

// The terms with the sign, made positive, plus a constant.
static void print_side(Text *out, const Expr *x, int sign, int64_t constant) {
    print_constant(out, constant, !print_terms(out, x, sign, true, 0));
}

// Puts the terms on the sides where they are positive: n - i - 1 >= 0 reads i < n.
static void print_comparison(Text *out, const Atom *atom) {
    const Expr *x = atom->args[0];
    const char *relation = atom->kind == ATOM_ZERO ? "==" : atom->kind == ATOM_NONZERO ? "!=" : ">=";
    int positive = count_positive_terms(x);
    if (x->constant == INT64_MIN) {
        print_sum(out, x);
        text_printf(out, " %s 0", relation);
    } else if (atom->kind != ATOM_NONNEGATIVE || positive == x->count) {
        bool constant_left = x->constant > 0 && positive < x->count;
        print_side(out, x, 1, constant_left ? x->constant : 0);
        text_printf(out, " %s ", relation);
        print_side(out, x, -1, constant_left ? 0 : -x->constant);
    } else {
        bool strict = positive && x->constant < 0;
        print_side(out, x, -1, strict ? -x->constant - 1 : 0);
        text_printf(out, strict ? " < " : " <= ");
        print_side(out, x, 1, strict ? 0 : x->constant);
    }
}

static void print_infix(Text *out, const Atom *atom, Binding left, const char *spelling, Binding right) {
    print(out, atom->args[0], left);
    text_printf(out, " %s ", spelling);
    print(out, atom->args[1], right);
}

// `a and b and c` groups to the left, so a nested junction goes first.
static void print_junction(Text *out, const Atom *atom, const char *spelling, Binding binding) {
    bool swap = expr_as_atom(atom->args[1])->kind == atom->kind;
    Atom ordered = {.args = {atom->args[swap], atom->args[!swap]}};
    print_infix(out, &ordered, binding, spelling, binding + 1);
}

static Binding binding_of(AtomKind kind) {
    switch (kind) {
    case ATOM_VARIABLE:
    case ATOM_MIN:
    case ATOM_MAX: return BINDS_NAME;
    case ATOM_DIV:
    case ATOM_MOD: return BINDS_PRODUCT;
    case ATOM_SELECT: return BINDS_SELECT;
    case ATOM_AND: return BINDS_AND;
    case ATOM_OR: return BINDS_OR;
    default: return BINDS_COMPARISON;
    }
}

static void print_atom(Text *out, const Atom *atom, Binding needed) {
    bool bracketed = binding_of(atom->kind) < needed;
    if (bracketed) text_printf(out, "(");
    switch (atom->kind) {
    case ATOM_VARIABLE: text_printf(out, "%s", atom->name); break;
    case ATOM_DIV: print_infix(out, atom, BINDS_PRODUCT, "//", BINDS_NAME); break;
    case ATOM_MOD: print_infix(out, atom, BINDS_PRODUCT, "%", BINDS_NAME); break;
    case ATOM_MIN:
    case ATOM_MAX:
        text_printf(out, atom->kind == ATOM_MIN ? "min(" : "max(");
        print(out, atom->args[0], BINDS_SELECT);
        text_printf(out, ", ");
        print(out, atom->args[1], BINDS_SELECT);
        text_printf(out, ")");
        break;
    case ATOM_SELECT:
        print(out, atom->args[1], BINDS_OR);
        text_printf(out, " if ");
        print(out, atom->args[0], BINDS_OR);
        text_printf(out, " else ");
        print(out, atom->args[2], BINDS_SELECT);
        break;
    case ATOM_AND: print_junction(out, atom, "and", BINDS_AND); break;
    case ATOM_OR: print_junction(out, atom, "or", BINDS_OR); break;
    default: print_comparison(out, atom);
    }
    if (bracketed) text_printf(out, ")");
}

static void print(Text *out, const Expr *x, Binding needed) {
    const Atom *atom = expr_as_atom(x);
    if (atom) {
        print_atom(out, atom, needed);
        return;
    }
    bool is_sum = expr_is_sum(x) || x->constant < 0 || count_positive_terms(x) < x->count;
    bool bracketed = (is_sum ? BINDS_SUM : x->count ? BINDS_PRODUCT : BINDS_NAME) < needed;
    if (bracketed) text_printf(out, "(");
    print_sum(out, x);
    if (bracketed) text_printf(out, ")");
}

void expr_print(Text *out, const Expr *x) { print(out, x, BINDS_SELECT); }

const char *expr_string(Arith *a, const Expr *x) {
    Text text = text_new(a->job);
    expr_print(&text, x);
    return text_string(&text);
}
