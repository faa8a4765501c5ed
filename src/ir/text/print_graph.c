// Printing values and whole graphs.
#include <inttypes.h>
#include <math.h>

#include "ir/exchange.h"
#include "ir/flow.h"
#include "ir/text/printer.h"

enum { MAX_LISTED_ELEMENTS = 32 };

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
