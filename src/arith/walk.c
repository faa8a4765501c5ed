// Walks over expressions: searching, substituting and evaluating.
#include "arith/nodes.h"

const Expr *expr_map_factors(Arith *a, const Expr *x, AtomMap *map, void *context) {
    const Atom *only = expr_as_atom(x);
    if (only) return map(a, only, context);
    Sum sum = sum_begin(a);
    sum.constant = x->constant;
    each_term (term, x) {
        const Expr *product = NULL; // of the factors so far, once one of them has changed
        for (int k = 0; k < term->degree; k++) {
            const Expr *image = map(a, term->factors[k], context);
            if (product)
                product = expr_mul(a, product, image);
            else if (image != atom_alone(term->factors[k]))
                product =
                    k ? expr_mul(a, expr_term(a, (Term){1, k, intern_factors(a, k, term->factors)}), image)
                      : image;
        }
        if (product)
            sum_add(&sum, product, term->coefficient);
        else
            sum_add_term(&sum, *term);
    }
    return sum_end(&sum);
}

static bool atom_contains(const Atom *outer, const Atom *atom) {
    for (int k = 0; k < atom_arity(outer); k++)
        if (expr_contains(outer->args[k], atom)) return true;
    return outer == atom;
}

bool expr_contains(const Expr *x, const Atom *atom) {
    if (atom_node(atom)->variables & ~expr_variables(x)) return false;
    each_term (term, x)
        each_factor (factor, term)
            if (atom_contains(*factor, atom)) return true;
    return false;
}

bool expr_mentions(const Expr *x, const Expr *variable) { return expr_contains(x, expr_as_atom(variable)); }

bool expr_divides(const Expr *x) { return expr_node(x)->kinds & (1U << ATOM_DIV | 1U << ATOM_MOD); }

static void collect(Arith *a, const Expr *x, Exprs *variables, uint64_t stamp) {
    each_term (term, x)
        each_factor (factor, term) {
            AtomNode *node = atom_node(*factor);
            if (node->image_stamp == stamp) continue;
            node->image_stamp = stamp;
            if (node->atom.kind == ATOM_VARIABLE) push(a, variables, node->alone);
            for (int k = 0; k < atom_arity(*factor); k++) collect(a, node->atom.args[k], variables, stamp);
        }
}

void expr_collect_variables(Arith *a, const Expr *x, Exprs *variables) {
    uint64_t stamp = ++a->interner->walks;
    each (variable, *variables) atom_node(expr_as_atom(*variable))->image_stamp = stamp;
    collect(a, x, variables, stamp);
}

const Expr *expr_stride(Arith *a, const Expr *x, const Expr *variable) {
    const Atom *atom = expr_as_atom(variable);
    each_term (term, x) {
        int uses = 0;
        each_factor (factor, term) {
            if (*factor != atom && atom_contains(*factor, atom)) return NULL;
            uses += *factor == atom;
        }
        if (uses > 1) return NULL;
    }
    return expr_cofactor(a, x, atom);
}

typedef struct {
    uint64_t stamp;
    VariableMask variables;
} Substitution;

static const Expr *substitute(Arith *a, const Expr *x, Substitution *substitution);

static const Expr *substitute_atom(Arith *a, const Atom *atom, void *context) {
    Substitution *substitution = context;
    AtomNode *node = atom_node(atom);
    if (node->image_stamp == substitution->stamp) return node->image;
    if (atom->kind == ATOM_VARIABLE || !(node->variables & substitution->variables)) return node->alone;
    const Expr *args[3] = {0};
    for (int k = 0; k < atom_arity(atom); k++) args[k] = substitute(a, atom->args[k], substitution);
    node->image = expr_rebuild(a, atom->kind, args[0], args[1], args[2]);
    node->image_stamp = substitution->stamp;
    return node->image;
}

static const Expr *substitute(Arith *a, const Expr *x, Substitution *substitution) {
    if (!(expr_variables(x) & substitution->variables)) return x;
    return expr_map_factors(a, x, substitute_atom, substitution);
}

const Expr *expr_substitute(Arith *a, const Expr *x, int count, const Expr *const *variables,
                            const Expr *const *replacements) {
    Substitution substitution = {.stamp = ++a->interner->walks};
    for (int k = count - 1; k >= 0; k--) {
        AtomNode *node = atom_node(expr_as_atom(variables[k]));
        node->image = replacements[k];
        node->image_stamp = substitution.stamp;
        substitution.variables |= node->variables;
    }
    return substitute(a, x, &substitution);
}

static const Expr *make_atom_lasting(Arith *a, const Atom *atom) {
    if (!atom_node(atom)->node.temporary) return atom_alone(atom);
    const Expr *args[3] = {0};
    for (int k = 0; k < atom_arity(atom); k++) args[k] = expr_make_lasting(a, atom->args[k]);
    return intern_atom(a, atom->kind, args[0], args[1], args[2]);
}

const Expr *expr_make_lasting(Arith *a, const Expr *x) {
    if (!expr_node(x)->node.temporary) return x;
    Sum sum = sum_begin(a);
    sum.constant = x->constant;
    each_term (term, x) {
        const Atom *factors[MAX_DEGREE];
        for (int k = 0; k < term->degree; k++)
            factors[k] = expr_as_atom(make_atom_lasting(a, term->factors[k]));
        sum_add_term(&sum, (Term){term->coefficient, term->degree, intern_factors(a, term->degree, factors)});
    }
    return sum_end(&sum);
}

static int64_t evaluate_atom(const Atom *atom, VariableValue *value_of, void *context) {
    if (atom->kind == ATOM_VARIABLE) return value_of(atom, context);
    int64_t x = expr_evaluate(atom->args[0], value_of, context);
    if (atom->kind == ATOM_SELECT) return expr_evaluate(atom->args[x ? 1 : 2], value_of, context);
    int64_t y = atom->args[1] ? expr_evaluate(atom->args[1], value_of, context) : 0;
    switch (atom->kind) {
    case ATOM_DIV: return (int64_t)wide_div(x, y);
    case ATOM_MOD: return (int64_t)wide_mod(x, y);
    case ATOM_MIN: return x < y ? x : y;
    case ATOM_MAX: return x > y ? x : y;
    case ATOM_NONNEGATIVE: return x >= 0;
    case ATOM_ZERO: return x == 0;
    case ATOM_NONZERO: return x != 0;
    case ATOM_AND: return x && y;
    default: return x || y;
    }
}

int64_t expr_evaluate(const Expr *x, VariableValue *value_of, void *context) {
    uint64_t sum = (uint64_t)x->constant;
    each_term (term, x) {
        uint64_t product = (uint64_t)term->coefficient;
        each_factor (factor, term) product *= (uint64_t)evaluate_atom(*factor, value_of, context);
        sum += product;
    }
    return (int64_t)sum;
}
