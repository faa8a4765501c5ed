// The user's inputs, whose sizes the file gives as SymPy's constructors: Add(Symbol('s0', ...), Integer(1)).
//
// Each distinct size becomes a dimension, named after the first axis that has it. Sizes inside the graph are
// never read from the file: nodes compute them.
#include <string.h>

#include "import/torch/importer.h"

enum { MAX_NESTING = 100, MAX_EXPONENT = 16 };

static const Expr *power(Arith *a, const Expr *base, const Expr *exponent) {
    require(a, expr_is_constant(exponent) && exponent->constant >= 0 && exponent->constant <= MAX_EXPONENT,
            "a size is raised to the power %s, which is not supported", expr_string(a, exponent));
    const Expr *product = expr_int(a, 1);
    for (int k = 0; k < exponent->constant; k++) product = expr_mul(a, product, base);
    return product;
}

static const struct {
    const char *name;
    const Expr *(*build)(Arith *a, const Expr *x, const Expr *y);
} CONSTRUCTORS[] = {{"Add", expr_add},      {"Mul", expr_mul},          {"FloorDiv", expr_div},
                    {"CleanDiv", expr_div}, {"CeilDiv", expr_ceil_div}, {"Mod", expr_mod},
                    {"Max", expr_max},      {"PythonMod", expr_mod},    {"Min", expr_min},
                    {"Pow", power},         {"PowByNatural", power}};

// Moves past the text up to one of `ends`, and returns it.
static const char *take_until(Graph *g, const char **cursor, const char *ends) {
    int length = (int)strcspn(*cursor, ends);
    require(g, (*cursor)[length], "a size ends too early, at '%.40s'", *cursor);
    *cursor += length + 1;
    return formatted(g, "%.*s", length, *cursor - length - 1);
}

static const Expr *symbol_named(const char *name, void *graph) {
    Graph *g = graph;
    return expr_variable(g->arith, formatted(g, "_%s", name)); // no variable of a graph starts so
}

// What SymPy assumes of a symbol, such as that it is positive, is left out: PyTorch does not enforce it.
static const Expr *parse_sympy(Graph *g, const char **cursor, int depth) {
    require(g, depth < MAX_NESTING, "a size nests more than %d deep", MAX_NESTING);
    const char *name = take_until(g, cursor, "(");
    if (!strcmp(name, "Integer")) return expr_parse(g->arith, take_until(g, cursor, ")"));
    if (!strcmp(name, "Symbol")) {
        take_until(g, cursor, "'");
        const char *symbol = take_until(g, cursor, "'");
        take_until(g, cursor, ")");
        return symbol_named(symbol, g);
    }
    for (int k = 0; k < COUNT_OF(CONSTRUCTORS); k++) {
        if (strcmp(name, CONSTRUCTORS[k].name) != 0) continue;
        const Expr *x = parse_sympy(g, cursor, depth + 1);
        while (**cursor == ',') {
            *cursor += strspn(*cursor, ", ");
            x = CONSTRUCTORS[k].build(g->arith, x, parse_sympy(g, cursor, depth + 1));
        }
        take_until(g, cursor, ")");
        return x;
    }
    fail(g, "a size uses SymPy's '%.40s', which is not supported", name);
}

static const Expr *traced_size(Graph *g, Json size) {
    Variant given = variant_of(g->job, size);
    if (!has_tag(given, "as_expr")) return expr_int(g->arith, integer_of(g->job, given.content));
    const char *text = string_of(g->job, member(g->job, given.content, "expr_str"));
    return parse_sympy(g, &text, 0);
}

typedef struct Sizes {
    Job *job;
    Graph *g;
    Map ranges;          // the JSON of each size that has one
    Exprs traced, bound; // sizes in the file's symbols, and what each is in the graph
} Sizes;

// Those of symbols, and of the sums that users derive from them, are keyed by Python's syntax.
static void read_ranges(Sizes *s, Json constraints) {
    const char *key;
    Json range;
    json_object_foreach(constraints, key, range) {
        if (key[strspn(key, "su0123456789*+- ")]) continue;
        const char *cursor = key;
        map_put(s->job, &s->ranges, expr_parse_prefix(s->g->arith, &cursor, symbol_named, s->g), range);
    }
}

// Tracing takes every size to be at least 2, and PyTorch then lets the smaller ones through.
static Dimension traced_range(Sizes *s, const Expr *size, const char *name, int64_t least) {
    Json range = map_get(&s->ranges, size);
    Json low = json_object_get(range, "min_val"), high = json_object_get(range, "max_val");
    Dimension dimension = {name, .low = least, .high = MAX_SIZE};
    if (json_is_integer(low) && json_integer_value(low) > 2) dimension.low = json_integer_value(low);
    if (json_is_integer(low)) dimension.traced_low = json_integer_value(low);
    if (json_is_integer(high) && json_integer_value(high) < MAX_SIZE)
        dimension.high = json_integer_value(high);
    require(s, dimension.low <= dimension.high, "the range of '%s' is empty", name);
    return dimension;
}

static const Expr *bound_size(const Sizes *s, const Expr *traced) {
    for (int k = 0; k < s->traced.count; k++)
        if (s->traced.items[k] == traced) return s->bound.items[k];
    return expr_is_constant(traced) ? traced : NULL;
}

static const Expr *bind_size(Sizes *s, const Expr *traced, const Expr *size) {
    push(s, &s->traced, traced);
    push(s, &s->bound, size);
    return size;
}

static Shape input_shape(Sizes *s, const char *name, Json meta) {
    Graph *g = s->g;
    JsonList sizes = items(s->job, member(s->job, meta, "sizes"));
    Shape shape = {0};
    each (json, sizes) {
        const Expr *traced = traced_size(g, *json), *size = bound_size(s, traced);
        if (!size) {
            Dimension range = traced_range(s, traced, formatted(g, "%s[%d]", name, shape.rank), 0);
            size = bind_size(s, traced, graph_dimension_within(g, range));
        }
        require(g, size->constant >= 0 && size->constant <= MAX_SIZE, "a size is out of range");
        shape_append(g, &shape, size);
    }
    return shape;
}

const Expr *exact_size(Graph *g, const Scalar *x) {
    Arith *a = g->arith;
    const Expr *size = graph_size(g, x, NULL, NULL), *limit = expr_int(a, MAX_SIZE);
    ensure(g, expr_and(a, expr_lt(a, expr_scale(a, limit, -1), size), expr_lt(a, size, limit)),
           "a Python integer that comes from data must be less than %E in magnitude", limit);
    return size;
}

// A Python integer comes as a tensor of rank 0. It may be the size of another input.
static Value *integer_input(Sizes *s, Value *input, const char *name, const Expr *traced) {
    Graph *g = s->g;
    const Expr *size = bound_size(s, traced);
    const Scalar *given = only_element(g, input);
    if (size) {
        ensure_each(g, (Shape){0}, scalar_binary(g, FN_EQ, given, scalar_index(g, size)),
                    "it must be %E, but is %V", size, given);
        return op_size(g, size);
    }
    Dimension range = traced_range(s, traced, name, -MAX_SIZE);
    size = bind_size(s, traced, exact_size(g, given));
    const Expr *low = expr_int(g->arith, range.low), *high = expr_int(g->arith, range.high);
    ensure(g, expr_and(g->arith, expr_le(g->arith, low, size), expr_le(g->arith, size, high)),
           "it is %E, but the model was exported for %E to %E", size, low, high);
    return op_size(g, size);
}

static bool is_symbol(const Expr *x) { return expr_as_atom(x) && expr_as_atom(x)->kind == ATOM_VARIABLE; }

// NULL if it has a symbol that no input decides.
static const Expr *substituted(Sizes *s, const Expr *traced) {
    Exprs symbols = {0}, values = {0};
    expr_collect_variables(s->g->arith, traced, &symbols);
    each (symbol, symbols) {
        if (!bound_size(s, *symbol)) return NULL;
        push(s, &values, bound_size(s, *symbol));
    }
    return expr_substitute(s->g->arith, traced, symbols.count, symbols.items, values.items);
}

const Expr *size_in_graph(Scope *scope, Json size) {
    const Expr *found = substituted(scope->sizes, traced_size(scope->g, size));
    require(scope, found, "it depends on data, which is not supported");
    return found;
}

// Ensures that a size such as 2*s0 + 1 is that. If no input has the size s0 itself, this one decides it.
static void ensure_derived(Sizes *s, const Expr *traced, const Expr *size) {
    Arith *a = s->g->arith;
    const Term *term = traced->terms;
    const Expr *symbol = expr_atom(term->factors[0]);
    if (traced->count == 1 && term->degree == 1 && is_symbol(symbol) && !bound_size(s, symbol))
        bind_size(s, symbol,
                  expr_div(a, expr_offset(a, size, -traced->constant), expr_int(a, term->coefficient)));
    const Expr *expected = substituted(s, traced);
    if (expected)
        ensure(s->g, expr_eq(a, size, expected), "a size is %E, but the way that it was exported makes it %E",
               size, expected);
}

void import_user_inputs(Scope *scope, Json program, JsonList arguments) {
    Graph *g = scope->g;
    Sizes *s = scope->sizes = keep(g, Sizes, {g->job, g});
    read_ranges(s, member(g->job, program, "range_constraints"));
    Values inputs = {0};
    const char **names = allocate(g, const char *, arguments.count);
    each (argument, arguments) {
        const char *name = names[inputs.count] = referred_name(g->job, *argument);
        Tensor *tensor = declared_tensor(scope, *argument);
        if (name) graph_set_origin(g, keep(g, Origin, {formatted(g, "input '%s'", name)}));
        if (tensor->meta) {
            Type type = traced_type(g, tensor->meta);
            tensor->value = graph_input(g, name, type, input_shape(s, name, tensor->meta));
        } else if (name) {
            tensor->value = graph_input(g, name, number_type(variant_of(g->job, *argument).tag), (Shape){0});
        }
        push(g, &inputs, tensor->value);
    }
    for (int k = 0; k < inputs.count; k++) {
        Json size =
            names[k] ? json_object_get(json_object_get(scope->graph, "sym_int_values"), names[k]) : NULL;
        if (!size) continue;
        graph_set_origin(g, inputs.items[k]->origin);
        tensor_named(scope, names[k])->value = inputs.items[k] =
            integer_input(s, inputs.items[k], names[k], traced_size(g, size));
    }
    graph_set_origin(g, keep(g, Origin, {"the inputs"}));
    for (int k = 0, count = s->traced.count; k < count; k++)
        if (!is_symbol(s->traced.items[k])) ensure_derived(s, s->traced.items[k], s->bound.items[k]);
    ensure_guards(g, program, names, inputs);
    graph_set_origin(g, NULL);
}
