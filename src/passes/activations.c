// Finds GELU, as x * (1 + erf(x / sqrt 2)) / 2 or with tanh, in whatever order it was multiplied out.
#include <math.h>

#include "ir/transform.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum { DEGREE = 3, MAX_POLYNOMIAL_PARTS = 16, MAX_PRODUCT_DEPTH = 3 };

typedef struct {
    double at[DEGREE + 1];
} Polynomial;

#define SQRT_2_OVER_PI (M_2_SQRTPI * M_SQRT1_2)

static const struct {
    Function gate, whole;
    Polynomial argument;
} FORMS[] = {
    {FN_ERF, FN_GELU, {{0, M_SQRT1_2}}},
    {FN_TANH, FN_GELU_TANH, {{0, SQRT_2_OVER_PI, 0, 0.044715 * SQRT_2_OVER_PI}}},
};

// Reads y as a polynomial in x, within a budget of parts.
static bool read_polynomial(const Scalar *y, const Scalar *x, Polynomial *result, int *budget) {
    *result = (Polynomial){{y->kind == SCALAR_CONSTANT ? y->number.real : 0, y == x}};
    if (y == x || y->kind == SCALAR_CONSTANT) return true;
    Polynomial left, right;
    if (y->kind != SCALAR_APPLY || y->count != 2 || --*budget < 0 ||
        !read_polynomial(y->args[0], x, &left, budget) || !read_polynomial(y->args[1], x, &right, budget))
        return false;
    for (int k = 0; k <= DEGREE; k++) {
        if (y->function == FN_ADD) {
            result->at[k] = left.at[k] + right.at[k];
        } else if (y->function == FN_DIV && y->args[1]->kind == SCALAR_CONSTANT) {
            result->at[k] = left.at[k] / right.at[0];
        } else if (y->function == FN_MUL) {
            for (int j = 0; j <= DEGREE; j++)
                if (k + j <= DEGREE)
                    result->at[k + j] += left.at[k] * right.at[j];
                else if (left.at[k] * right.at[j] != 0)
                    return false;
        } else {
            return false;
        }
    }
    return true;
}

// Equal but for the rounding of constants to f32.
static bool is_polynomial(const Scalar *y, const Scalar *x, const Polynomial *wanted) {
    Polynomial found;
    if (!read_polynomial(y, x, &found, &(int){MAX_POLYNOMIAL_PARTS})) return false;
    for (int k = 0; k <= DEGREE; k++)
        if (!(fabs(found.at[k] - wanted->at[k]) <= 1e-6 * fabs(wanted->at[k]))) return false;
    return true;
}

// The product with one `factor` taken out, or NULL if it has none.
static const Scalar *without_factor(Graph *g, const Scalar *product, const Scalar *factor, int depth) {
    if (product == factor) return scalar_of(g, product->type, 1);
    for (int k = 0; k < 2 && depth > 0 && scalar_is_call(product, FN_MUL); k++) {
        const Scalar *rest = without_factor(g, product->args[k], factor, depth - 1);
        if (rest) return scalar_binary(g, FN_MUL, rest, product->args[!k]);
    }
    return NULL;
}

// Replaces the product of x, the gate and one half, wherever it is in `body`.
static const Scalar *replace_product(Graph *g, const Scalar *body, const Scalar *x, const Scalar *gate,
                                     Function whole) {
    Scalars parts = scalar_parts(g, body);
    each (part, parts) {
        const Scalar *rest = *part, *factors[] = {gate, x, scalar_of(g, TYPE_F32, 0.5)};
        for (int k = 0; k < COUNT_OF(factors) && rest; k++)
            rest = without_factor(g, rest, factors[k], MAX_PRODUCT_DEPTH);
        if (rest)
            return scalar_replace(g, body, *part, scalar_binary(g, FN_MUL, scalar_unary(g, whole, x), rest));
    }
    return body;
}

static const Scalar *replace_gelu(Graph *g, const Scalar *body, const Scalar *gate) {
    for (int form = 0; form < COUNT_OF(FORMS); form++) {
        if (!scalar_is_call(gate->args[0], FORMS[form].gate)) continue;
        const Scalar *argument = gate->args[0]->args[0];
        Scalars candidates = scalar_parts(g, argument);
        each (x, candidates) {
            if ((*x)->type != TYPE_F32 || !is_polynomial(argument, *x, &FORMS[form].argument)) continue;
            const Scalar *replaced = replace_product(g, body, *x, gate, FORMS[form].whole);
            if (replaced != body) return replaced;
        }
    }
    return body;
}

static const Scalar *replace_all(Graph *g, const Scalar *body) {
    Scalars parts = scalar_parts(g, body);
    each (part, parts) {
        if (!scalar_is_call(*part, FN_ADD) || (*part)->type != TYPE_F32 || !scalar_is((*part)->args[1], 1))
            continue;
        const Scalar *replaced = replace_gelu(g, body, *part);
        if (replaced != body) return replace_all(g, replaced);
    }
    return body;
}

static Value *recognize(Graph *g, Value *old, Value fields, void *context) {
    fields.body = replace_all(g, fields.body);
    return rebuild(g, old, fields, context);
}

void recognize_activations(Graph *g) { rewrite_graph(g, recognize, NULL, NULL); }
