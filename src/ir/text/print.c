// Printing scalars and graphs.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ir/exchange.h"
#include "ir/flow.h"
#include "ir/text/spelling.h"
#include "ir/text_form.h"

enum { MAX_LISTED_ELEMENTS = 32 };

typedef struct {
    Graph *g;
    Text *out;
    ValueNamer *name_of;
    void *context;
    const Shape *domain; // of the value being printed, if any
    Map names;           // of the parts that a `let` around has named
    int named;
    int depth; // of regions
    bool notes_origins;
} Printer;

static void put(Printer *p, const char *string) { text_append(p->out, string, strlen(string)); }

static const Combiner *combiner_of(Function combine) {
    const Combiner *combiner = COMBINERS;
    while (combiner->combine != combine) combiner++;
    return combiner;
}

static void print_ranges(Printer *p, const Expr *const *axes, const Shape *extents) {
    for (int axis = 0; axis < extents->rank; axis++) {
        put(p, axis ? ", " : "");
        expr_print(p->out, axes[axis]);
        put(p, " < ");
        expr_print(p->out, extents->at[axis]);
    }
}

// Scalars.

static void print_scalar(Printer *p, const Scalar *x, Level level);
static void print_sharing(Printer *p, const Scalar *x);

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

// Names each part that is used twice. Written out as a tree, a scalar can be exponentially long.
static void print_sharing(Printer *p, const Scalar *x) {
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

// Graphs.

// Nothing that this prints can end a string, a comment or a line.
static void print_escaped(Printer *p, const char *string) {
    for (const char *c = string; *c; c++) {
        if (*c == '"' || *c == '\\')
            text_printf(p->out, "\\%c", *c);
        else if (*c < ' ' || *c > '~')
            text_printf(p->out, "\\x%02x", (unsigned char)*c);
        else
            text_append(p->out, c, 1);
    }
}

static void print_quoted(Printer *p, const char *string) {
    put(p, "\"");
    print_escaped(p, string);
    put(p, "\"");
}

// Adds the name that the outside sees, where it is not the one that the text uses.
static void print_public_name(Printer *p, const char *name, const char *public_name) {
    put(p, name);
    if (!strcmp(name, public_name)) return;
    put(p, " as ");
    print_quoted(p, public_name);
}

static const char *name_in_map(const Value *value, void *names) { return map_get(names, value); }

// Whether the text can call an input by its own name.
static bool is_free_name(const char *name) {
    bool numbered = name[0] == 't' && is_digit(name[1]);
    for (const char *c = name; *c; c++)
        if (!continues_name(*c)) return false;
    return starts_name(name[0]) && !numbered && !is_reserved(name);
}

static void print_type(Printer *p, const Value *x) {
    text_printf(p->out, ": %s%s", TYPES[x->type].name, shape_string(p->g, &x->shape));
}

static void print_dimension(Printer *p, const Dimension *dimension) {
    const char *name = expr_string(p->g->arith, dimension->variable);
    bool bounded = dimension->low > 0 || dimension->high < MAX_SIZE;
    put(p, "dim ");
    print_public_name(p, name, dimension->name);
    if (bounded) text_printf(p->out, " in %" PRId64 "..", dimension->low);
    if (dimension->high < MAX_SIZE) text_printf(p->out, "%" PRId64, dimension->high);
    put(p, "\n");
}

static bool holds_nan(const Value *x, int64_t count) {
    for (int64_t at = 0; at < count && type_is_float(x->type); at++)
        if (isnan(number_load(x->type, x->data, at).real)) return true;
    return false;
}

static void print_constant(Printer *p, const Value *x, bool whole) {
    text_printf(p->out, "const %s", p->name_of(x, p->context));
    print_type(p, x);
    int64_t count = shape_static_count(&x->shape);
    if (count > MAX_LISTED_ELEMENTS && !whole) {
        put(p, " = ...");
    } else if (count > MAX_LISTED_ELEMENTS || holds_nan(x, count)) {
        put(p, " = base64 \"");
        base64_print(p->out, x->data, (size_t)count * (size_t)TYPES[x->type].bytes);
        put(p, "\"");
    } else {
        put(p, " = [");
        for (int64_t at = 0; at < count; at++) {
            put(p, at ? ", " : "");
            number_print(p->out, x->type, number_load(x->type, x->data, at));
        }
        put(p, "]");
    }
}

static void print_definition(Printer *p, const Value *x) {
    const Expr *const *axes = p->g->axes;
    text_printf(p->out, "%s%s[", x->stored ? "stored " : "", p->name_of(x, p->context));
    print_ranges(p, axes, &x->shape);
    put(p, "] = ");
    if (x->op == OP_SCAN) {
        text_printf(p->out, "scan(%s, %s: ", combiner_of(x->combine)->name,
                    expr_string(p->g->arith, axes[x->axis]));
    } else if (x->op == OP_SORT) {
        int last = x->domain.rank - 1;
        put(p, x->descending ? "argsort_descending(" : "argsort(");
        print_ranges(p, axes + last, &(Shape){1, {x->domain.at[last]}});
        put(p, ": ");
    }
    print_sharing(p, x->body);
    put(p, x->op == OP_COMPUTE ? "" : ")");
}

static void print_scatter(Printer *p, const Value *x) {
    text_printf(p->out, "%s = scatter(", p->name_of(x, p->context));
    print_ranges(p, p->g->axes, &x->domain);
    text_printf(p->out, ": %s[", p->name_of(x->base, p->context));
    for (int axis = 0; axis < x->shape.rank; axis++) {
        put(p, axis ? ", " : "");
        print_sharing(p, x->extra.items[1 + axis]);
    }
    text_printf(p->out, "] %s= ", x->combine ? combiner_of(x->combine)->update : "");
    print_sharing(p, x->body);
    if (!scalar_is(x->extra.items[0], 1)) {
        put(p, " where ");
        print_sharing(p, x->extra.items[0]);
    }
    put(p, ")");
}

static void print_size(Printer *p, const Value *x) {
    text_printf(p->out, "size %s = ", expr_string(p->g->arith, x->size));
    print_sharing(p, x->body);
    text_printf(p->out, " where %s", expr_string(p->g->arith, x->known));
}

static void print_check(Printer *p, const Value *x) {
    put(p, "check ");
    print_ranges(p, p->g->axes, &x->domain);
    put(p, x->domain.rank ? ": " : "");
    print_sharing(p, x->body);
    put(p, ", ");
    print_quoted(p, x->message);
    each (shown, x->extra) {
        put(p, ", ");
        print_sharing(p, *shown);
    }
}

static void print_exchange(Printer *p, const Value *x) {
    const Exchange *exchange = x->exchange;
    text_printf(p->out, "%s = %s(", p->name_of(exchange->result, p->context), EXCHANGE_NAMES[exchange->kind]);
    each (operand, x->passed)
        text_printf(p->out, "%s%s", operand == x->passed.items ? "" : ", ", p->name_of(*operand, p->context));
    if (!is_one_group(p->g, &exchange->groups))
        text_printf(p->out, ", groups=%s", groups_string(p->g, &exchange->groups));
    if (exchange->kind != PLIANT_RAGGED_ALL_TO_ALL &&
        !shape_same(&exchange->agreed, &x->passed.items[0]->shape))
        text_printf(p->out, ", agree=%s", shape_string(p->g, &exchange->agreed));
    put(p, ")");
}

static void start_line(Printer *p) { text_printf(p->out, "%*s", 4 * p->depth, ""); }

static void print_head(Printer *p, const Value *x) {
    Arith *a = p->g->arith;
    const Expr *counter = x->flow->counter;
    put(p, counter ? formatted(a, "loop %s < ", expr_string(a, counter)) : "when ");
    print_sharing(p, x->body);
    for (int k = 0; k < x->flow->cells.count; k++) {
        const Value *cell = x->flow->cells.items[k];
        Value declared = *cell;
        if (cell->grows && !is_own_size(cell, 0))
            declared.shape.at[0] = expr_stride(a, cell->shape.at[0], counter);
        text_printf(p->out, " %s %s",
                    !counter      ? "into"
                    : cell->grows ? "join"
                                  : "carry",
                    p->name_of(cell, p->context));
        print_type(p, &declared);
        if (k < x->passed.count) text_printf(p->out, " = %s", p->name_of(x->passed.items[k], p->context));
    }
    put(p, " {");
    p->depth++;
}

static void print_tail(Printer *p, const Value *x) {
    bool stops = !scalar_is(x->body, 1);
    if (x->passed.count || stops) start_line(p);
    each (passed, x->passed)
        text_printf(p->out, "%s%s", passed == x->passed.items ? "yield " : ", ",
                    p->name_of(*passed, p->context));
    if (stops) {
        put(p, x->passed.count ? " while " : "while ");
        print_sharing(p, x->body);
    }
    text_printf(p->out, "%s%*s", x->passed.count || stops ? "\n" : "", 4 * (p->depth - 1), "");
    put(p, x->op == OP_ELSE ? "} else {\n" : "}\n");
    p->depth -= x->op == OP_END;
}

static bool has_definition(const Value *x) { return x->op == OP_CONSTANT || (x->body && !is_effect(x)); }

static void print_value(Printer *p, const Value *x, bool whole) {
    p->domain = &x->domain;
    p->named = 0;
    if (has_definition(x) || (is_effect(x) && !ends_region(x))) start_line(p);
    switch (x->op) {
    case OP_INPUT:
    case OP_CELL:
    case OP_RECEIVED: return;
    case OP_CONSTANT: print_constant(p, x, whole); break;
    case OP_COMPUTE:
    case OP_SCAN:
    case OP_SORT: print_definition(p, x); break;
    case OP_SCATTER: print_scatter(p, x); break;
    case OP_SIZE: print_size(p, x); break;
    case OP_CHECK: print_check(p, x); break;
    case OP_EXCHANGE: print_exchange(p, x); break;
    case OP_IF:
    case OP_LOOP: print_head(p, x); break;
    case OP_ELSE:
    case OP_END: print_tail(p, x); return;
    }
    if (x->origin && p->notes_origins) {
        put(p, "  # ");
        print_escaped(p, origin_string(p->g, x->origin));
    }
    put(p, "\n");
}

void value_print(Graph *g, Text *out, const Value *x, ValueNamer *name_of, void *context) {
    print_value(&(Printer){g, out, name_of, context, .depth = ends_region(x)}, x, false);
}

void graph_print(Graph *g, Text *out, bool whole) {
    Map names = {0};
    int numbered = 0;
    Printer *p = &(Printer){g, out, name_in_map, &names, .notes_origins = true};
    each (dimension, g->dimensions) print_dimension(p, dimension);
    if (g->seed) text_printf(out, "seed %s\n", expr_string(g->arith, g->seed));
    if (g->ranks.rank) text_printf(out, "rank %s\n", expr_string(g->arith, g->ranks.rank));
    each (input, g->inputs) {
        const char *name = is_free_name(input->name) ? input->name : formatted(g, "t%d", numbered++);
        map_put(g->job, &names, input->value, name);
        put(p, "input ");
        print_public_name(p, name, input->name);
        print_type(p, input->value);
        put(p, "\n");
    }
    Values order = graph_order(g);
    each (value, order) {
        Op op = (*value)->op;
        if (op == OP_IF || op == OP_LOOP)
            each (cell, (*value)->flow->cells)
                map_put(g->job, &names, *cell, formatted(g, "t%d", numbered++));
        if (op == OP_EXCHANGE)
            map_put(g->job, &names, (*value)->exchange->result, formatted(g, "t%d", numbered++));
        if (has_definition(*value)) map_put(g->job, &names, *value, formatted(g, "t%d", numbered++));
        print_value(p, *value, whole);
    }
    each (output, g->outputs) {
        put(p, "output ");
        print_public_name(p, map_get(&names, output->value), output->name);
        put(p, "\n");
    }
}
