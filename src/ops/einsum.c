// Einstein summation, as products of two operands at a time from left to right.
#include <string.h>

#include "ops/ops.h"

// A label is a letter. The axes that "..." stands for get the labels 1, 2, ..., counted from the right.
enum { LABEL_COUNT = 128 };

typedef struct {
    Value *value;
    char labels[MAX_RANK + 1];
} Labelled;

typedef struct {
    Graph *g;
    const char *text;
    const Expr *sizes[LABEL_COUNT];
    int uses[LABEL_COUNT]; // by the result and by the operands that are still to come
    int ellipsis_rank;
} Equation;

static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

static void add_label(Equation *e, Labelled *term, int label) {
    size_t rank = strlen(term->labels);
    require(e->g, rank < MAX_RANK, "a term of '%s' has more than %d axes", e->text, MAX_RANK);
    term->labels[rank] = (char)label;
    e->uses[label]++;
}

// `value` is NULL for the result.
static Labelled parse_term(Equation *e, const char **cursor, Value *value) {
    Labelled term = {value};
    const char *end = *cursor + strcspn(*cursor, ",-");
    int letters = 0;
    for (const char *c = *cursor; c < end; c++) letters += is_letter(*c);
    bool has_ellipsis = false;
    for (const char *c = *cursor; c < end; c++) {
        if (is_letter(*c)) {
            add_label(e, &term, *c);
        } else if (*c != ' ') {
            require(e->g, !strncmp(c, "...", 3) && !has_ellipsis, "'%s' is not an einsum equation", e->text);
            int rank = value ? value->shape.rank - letters : e->ellipsis_rank;
            for (int label = rank; label > 0; label--) add_label(e, &term, label);
            if (rank > e->ellipsis_rank) e->ellipsis_rank = rank;
            has_ellipsis = true;
            c += 2;
        }
    }
    *cursor = end;
    return term;
}

static Labelled parse_result(Equation *e, const char *cursor) {
    Labelled result = {0};
    if (!strncmp(cursor, "->", 2)) {
        cursor += 2;
        result = parse_term(e, &cursor, NULL);
    } else {
        for (int label = e->ellipsis_rank; label > 0; label--) add_label(e, &result, label);
        for (int label = 'A'; label <= 'z'; label++)
            if (e->uses[label] == 1) add_label(e, &result, label);
    }
    require(e->g, !*cursor, "'%s' does not have one term for each operand", e->text);
    for (const char *label = result.labels; *label; label++)
        require(e->g, e->sizes[(int)*label] && !strchr(label + 1, *label),
                "each label of the result of '%s' must come once, and be an operand's", e->text);
    return result;
}

static void learn_sizes(Equation *e, const Labelled *term) {
    int rank = (int)strlen(term->labels);
    require_rank(e->g, formatted(e->g, "for '%s', an operand", e->text), term->value, rank, rank);
    for (int k = 0; k < rank; k++) {
        const Expr **size = &e->sizes[(int)term->labels[k]], *own = term->value->shape.at[k];
        *size = *size ? broadcast_shapes(e->g, SHAPE(*size), SHAPE(own)).at[0] : own;
    }
}

// Multiplies the factors, and sums over each label that the result lacks.
static Value *contract(Equation *e, const Labelled *factors, int count, const char *result) {
    Graph *g = e->g;
    const Expr *indices[LABEL_COUNT] = {0};
    Shape shape = {0}, extents = {0};
    for (const char *label = result; *label; label++) {
        indices[(int)*label] = g->axes[shape.rank];
        shape_append(g, &shape, e->sizes[(int)*label]);
    }
    const Scalar *product = NULL;
    for (const Labelled *factor = factors; factor < factors + count; factor++) {
        Shape whole = {0}, position = {0};
        for (const char *c = factor->labels; *c; c++) {
            int label = (unsigned char)*c;
            if (!indices[label]) {
                shape_append(g, &extents, e->sizes[label]);
                indices[label] = g->reduction_axes[extents.rank - 1];
            }
            shape_append(g, &whole, e->sizes[label]);
            shape_append(g, &position, indices[label]);
        }
        const Scalar *x =
            load(g, factor->value, broadcast_position(g, &factor->value->shape, &whole, &position));
        product = product ? scalar_binary(g, FN_MUL, product, x) : x;
    }
    return graph_compute(g, shape, extents.rank ? scalar_reduce(g, FN_ADD, extents, product) : product);
}

// The product of two neighbours, with the labels that something after them uses.
static Labelled contract_pair(Equation *e, const Labelled *pair) {
    const char *labels = formatted(e->g, "%s%s", pair[0].labels, pair[1].labels);
    for (const char *label = labels; *label; label++) e->uses[(int)*label]--;
    Labelled product = {0};
    for (const char *label = labels; *label; label++)
        if (e->uses[(int)*label] && !strchr(product.labels, *label)) add_label(e, &product, *label);
    product.value = contract(e, pair, 2, product.labels);
    return product;
}

Value *op_einsum(Graph *g, const char *equation, Values operands) {
    require(g, operands.count, "it needs an operand");
    Equation e = {g, equation};
    Labelled *terms = allocate(g, Labelled, operands.count);
    const char *cursor = equation;
    for (int k = 0; k < operands.count; k++) {
        if (k) require(g, *cursor++ == ',', "'%s' does not have one term for each operand", equation);
        terms[k] = parse_term(&e, &cursor, op_widen(g, operands.items[k]));
        learn_sizes(&e, &terms[k]);
    }
    Labelled result = parse_result(&e, cursor);
    int count = operands.count;
    for (; count > 2; count--, terms++) terms[1] = contract_pair(&e, terms);
    return op_cast(g, operands.items[0]->type, contract(&e, terms, count, result.labels));
}
