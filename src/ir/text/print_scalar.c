// Printing scalars.
#include "ir/text/printer.h"

void print_ranges(Printer *p, const Expr *const *axes, const Shape *extents) {
    for (int axis = 0; axis < extents->rank; axis++) {
        put(p, axis ? ", " : "");
        expr_print(p->out, axes[axis]);
        put(p, " < ");
        expr_print(p->out, extents->at[axis]);
    }
}

static void print_scalar(Printer *p, const Scalar *x, Level level);

// Constants and indices take the type of what they meet.
static bool adapts(const Scalar *x) {
    return (x->kind == SCALAR_CONSTANT || x->kind == SCALAR_INDEX) && x->type != TYPE_BOOL;
}

static Level level_of_index(const Expr *x) {
    const Atom *atom = expr_as_atom(x);
    if (!atom) return LEVEL_SUM;
    switch (atom->kind) {
    case ATOM_VARIABLE:
    case ATOM_MIN:
    case ATOM_MAX: return LEVEL_PRIMARY;
    case ATOM_DIV:
    case ATOM_MOD: return LEVEL_PRODUCT;
    case ATOM_SELECT: return LEVEL_CHOICE;
    case ATOM_OR: return LEVEL_OR;
    case ATOM_AND: return LEVEL_AND;
    default: return LEVEL_COMPARISON;
    }
}

// Whether an index reads as a condition but is a number, or the other way round.
static bool needs_cast(const Scalar *x) {
    if (x->kind != SCALAR_INDEX) return false;
    Level level = level_of_index(x->index);
    return (level >= LEVEL_OR && level <= LEVEL_COMPARISON) != (x->type == TYPE_BOOL);
}

// Between integers, / and % come with a check of the divisor, which div and mod do not.
static const Operator *operator_of(const Scalar *x) {
    bool divides = x->function == FN_DIV || x->function == FN_MOD;
    if (divides && type_is_integer(x->type)) return NULL;
    return OPERATORS[x->function].symbol && x->function != FN_POW ? &OPERATORS[x->function] : NULL;
}

static Level level_of(const Scalar *x) {
    switch (x->kind) {
    case SCALAR_INDEX: return needs_cast(x) ? LEVEL_PRIMARY : level_of_index(x->index);
    case SCALAR_SELECT: return LEVEL_CHOICE;
    case SCALAR_APPLY:
        if (x->function == FN_NEG || x->function == FN_NOT) return LEVEL_PREFIX;
        return operator_of(x) ? operator_of(x)->level : LEVEL_PRIMARY;
    default: return LEVEL_PRIMARY;
    }
}

static void print_cast(Printer *p, Type type, const Scalar *x) {
    text_printf(p->out, "%s(", TYPES[type].name);
    print_scalar(p, x, LEVEL_CHOICE);
    put(p, ")");
}

// Prints x so that it has its type next to `other`, or alone if that is x.
static void print_beside(Printer *p, const Scalar *x, const Scalar *other, Level level) {
    if (adapts(x) && adapts(other) && !needs_cast(x))
        print_cast(p, x->type, x);
    else
        print_scalar(p, x, level);
}

static void print_apply(Printer *p, const Scalar *x) {
    const Scalar *first = x->args[0], *last = x->args[x->count - 1];
    const Operator *infix = operator_of(x);
    if (infix) {
        print_beside(p, first, last, infix->level + (infix->level == LEVEL_COMPARISON));
        text_printf(p->out, " %s ", infix->symbol);
        print_scalar(p, last, infix->level + 1);
    } else if (level_of(x) == LEVEL_PREFIX) {
        put(p, x->function == FN_NEG ? "-" : x->type == TYPE_BOOL ? "!" : "~");
        print_beside(p, first, first, LEVEL_PREFIX);
    } else {
        text_printf(p->out, "%s(", FUNCTION_INFO[x->function].name);
        print_beside(p, first, last, LEVEL_CHOICE);
        put(p, x->count > 1 ? ", " : "");
        if (x->count > 1) print_scalar(p, last, LEVEL_CHOICE);
        put(p, ")");
    }
}

static void print_reduction(Printer *p, const Scalar *x) {
    if (p->domain && !x->first_axis && !varies_throughout(x, p->g->axes, p->domain)) put(p, "inline ");
    put(p, x->kind == SCALAR_REDUCE ? combiner_of(x->function)->name
           : x->drops_nan           ? "attend_or_zero"
                                    : "attend");
    put(p, "(");
    print_ranges(p, bound_axes(p->g, x), x->extents);
    for (int k = 0; k < x->count; k++) {
        put(p, k ? ", " : ": ");
        print_sharing(p, x->args[k]);
    }
    put(p, ")");
}

static void print_unnamed(Printer *p, const Scalar *x) {
    switch (x->kind) {
    case SCALAR_CONSTANT: number_print(p->out, x->type, x->number); break;
    case SCALAR_INDEX:
        if (needs_cast(x)) text_printf(p->out, "%s(", TYPES[x->type].name);
        expr_print(p->out, x->index);
        if (needs_cast(x)) put(p, ")");
        break;
    case SCALAR_LOAD:
        text_printf(p->out, "%s[", p->name_of(x->source, p->context));
        for (int axis = 0; axis < x->count; axis++) {
            put(p, axis ? ", " : "");
            print_scalar(p, x->args[axis], LEVEL_CHOICE);
        }
        put(p, "]");
        break;
    case SCALAR_APPLY: print_apply(p, x); break;
    case SCALAR_CAST: print_cast(p, x->type, x->args[0]); break;
    case SCALAR_SELECT:
        print_scalar(p, x->args[0], LEVEL_OR);
        put(p, " ? ");
        print_beside(p, x->args[1], x->args[2], LEVEL_OR);
        put(p, " : ");
        print_scalar(p, x->args[2], LEVEL_CHOICE);
        break;
    case SCALAR_REDUCE:
    case SCALAR_ATTEND: print_reduction(p, x); break;
    }
}

// In parentheses if it binds more loosely than `level`.
static void print_scalar(Printer *p, const Scalar *x, Level level) {
    const char *name = map_get(&p->names, x);
    if (name) {
        put(p, name);
        return;
    }
    put(p, level_of(x) < level ? "(" : "");
    print_unnamed(p, x);
    put(p, level_of(x) < level ? ")" : "");
}

// Lists the parts of x outside reductions, operands first, and counts the uses of each.
static void count_uses(Printer *p, const Scalar *x, Map *uses, Scalars *parts) {
    bool plain = !x->count || (x->kind == SCALAR_LOAD && load_position(p->g, x, &(Shape){0}));
    if (plain || map_get(&p->names, x)) return;
    int *count = map_get(uses, x);
    if (count) {
        ++*count;
        return;
    }
    map_put(p->g->job, uses, x, keep(p->g, int, 1));
    for (int k = 0; k < x->count && !x->extents; k++) count_uses(p, x->args[k], uses, parts);
    push(p->g, parts, x);
}

static const char *new_part_name(Printer *p) {
    const char *name;
    do name = formatted(p->g, "v%d", p->named++);
    while (map_get_named(&p->g->variable_names, name));
    return name;
}

void print_sharing(Printer *p, const Scalar *x) {
    Map uses = {0};
    Scalars parts = {0};
    count_uses(p, x, &uses, &parts);
    bool any = false;
    each (part, parts) {
        if (*(const int *)map_get(&uses, *part) == 1) continue;
        const char *name = new_part_name(p);
        text_printf(p->out, "%s%s = ", any ? ", " : "let ", name);
        print_unnamed(p, *part);
        map_put(p->g->job, &p->names, *part, name);
        any = true;
    }
    put(p, any ? " in " : "");
    if (x->type == TYPE_I64) // which is what an integer is when it meets nothing
        print_scalar(p, x, LEVEL_CHOICE);
    else
        print_beside(p, x, x, LEVEL_CHOICE);
    each (part, parts) map_put(p->g->job, &p->names, *part, NULL);
}

void scalar_print(Graph *g, Text *out, const Scalar *x, ValueNamer *name_of, void *context) {
    print_sharing(&(Printer){g, out, name_of, context}, x);
}
