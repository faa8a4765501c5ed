#include "ir/text/estimate.h"

#include "ir/index_arithmetic.h"
#include "ir/transform.h"

enum { MAX_LOAD_DEPTH = 4, MAX_WEIGHT = 200 };

static const Expr *unknown(Estimator *e) {
    return expr_variable(e->g->arith, formatted(e->g, "data.%d", e->unknowns++));
}

// The bounds are in the expression and not among the facts, since an unreached scalar need not keep them.
static const Expr *unknown_between(Estimator *e, int64_t low, const Expr *high) {
    return expr_clamp(e->g->arith, unknown(e), expr_int(e->g->arith, low), high);
}

static const Expr *any_of_type(Estimator *e, Type type) {
    Arith *a = e->g->arith;
    if (type == TYPE_BOOL) return expr_lt(a, expr_int(a, 0), unknown(e));
    if (TYPES[type].bytes > 2) return unknown(e);
    return unknown_between(e, number_lowest(type).integer, expr_int(a, number_highest(type).integer));
}

// x, if it is sure not to wrap in the type.
static const Expr *if_fits(Estimator *e, const Expr *x, Type type) {
    if (!x) return NULL;
    Interval bounds = expr_bounds(e->g->arith, x);
    bool bounded = bounds.low > INT64_MIN && bounds.high < INT64_MAX;
    return bounded && bounds.low >= number_lowest(type).integer && bounds.high <= number_highest(type).integer
               ? x
               : NULL;
}

// A sum of zeros and ones is at most its number of terms.
static const Expr *of_count(Estimator *e, Function combine, const Scalar *term, const Expr *terms) {
    if (combine != FN_ADD || term->type != TYPE_I64) return NULL;
    Interval bounds = expr_bounds(e->g->arith, estimate(e, term));
    return bounds.low >= 0 && bounds.high <= 1 ? unknown_between(e, 0, terms) : NULL;
}

static const Expr *of_table(Estimator *e, const Value *table) {
    Interval bounds = {INT64_MAX, INT64_MIN};
    for (int64_t at = 0, count = shape_static_count(&table->shape); at < count; at++) {
        int64_t element = number_load(table->type, table->data, at).integer;
        bounds.low = element < bounds.low ? element : bounds.low;
        bounds.high = element > bounds.high ? element : bounds.high;
    }
    if (table->type == TYPE_BOOL || bounds.low < -MAX_SIZE || bounds.high > MAX_SIZE) return NULL;
    return unknown_between(e, bounds.low, expr_int(e->g->arith, bounds.high));
}

static const Expr *of_load(Estimator *e, const Scalar *x) {
    const Value *source = x->source;
    Shape position = {.rank = x->count};
    switch (source->op) {
    case OP_CONSTANT: return of_table(e, source);
    case OP_SORT: return unknown_between(e, 0, expr_offset(e->g->arith, source->domain.at[x->count - 1], -1));
    case OP_SCAN: return of_count(e, source->combine, source->body, source->shape.at[source->axis]);
    case OP_COMPUTE:
        for (int axis = 0; axis < x->count; axis++) position.at[axis] = estimate(e, x->args[axis]);
        return estimate(e, scalar_at(e->g, source->body, &position));
    default: return NULL;
    }
}

// Whether the values of a type are those of its numbers' `integer`.
static bool is_exact(Type type) { return !type_is_float(type) && type != TYPE_U64; }

static const Expr *of_function(Estimator *e, const Scalar *x) {
    Arith *a = e->g->arith;
    Type type = x->args[0]->type;
    if (!is_exact(type)) return NULL;
    const Expr *first = estimate(e, x->args[0]), *last = estimate(e, x->args[x->count - 1]);
    if (x->kind == SCALAR_CAST && x->type == TYPE_BOOL) return expr_ne(a, first, expr_int(a, 0));
    if (x->kind == SCALAR_CAST) return x->type == TYPE_I64 ? first : if_fits(e, first, x->type);
    const Expr *result = index_apply(a, x->function, type, first, last);
    bool cannot_wrap = x->type == TYPE_BOOL || x->function == FN_MIN || x->function == FN_MAX ||
                       x->function == FN_MOD || x->function == FN_REM;
    return cannot_wrap ? result : if_fits(e, result, x->type);
}

// NULL if nothing is known.
static const Expr *of_scalar(Estimator *e, const Scalar *x) {
    Arith *a = e->g->arith;
    const Expr *result = NULL;
    switch (x->kind) {
    case SCALAR_CONSTANT:
        return x->number.integer == (int32_t)x->number.integer ? expr_int(a, x->number.integer) : NULL;
    case SCALAR_APPLY:
    case SCALAR_CAST: return of_function(e, x);
    case SCALAR_REDUCE: return of_count(e, x->function, x->args[0], shape_count(e->g, x->extents));
    case SCALAR_SELECT: {
        const Expr *condition = estimate(e, x->args[0]), *yes = estimate(e, x->args[1]);
        const Expr *no = estimate(e, x->args[2]);
        if (x->type != TYPE_BOOL) return expr_select(a, condition, yes, no);
        return expr_or(a, expr_and(a, condition, yes), expr_and(a, expr_not(a, condition), no));
    }
    case SCALAR_LOAD:
        if (e->depth++ < MAX_LOAD_DEPTH) result = of_load(e, x);
        e->depth--;
        return result;
    default: return NULL;
    }
}

const Expr *estimate(Estimator *e, const Scalar *x) {
    const Expr *result = scalar_expr(e->g, x);
    if (!result) result = map_get(&e->done, x);
    if (result) return result;
    if (is_exact(x->type)) result = of_scalar(e, x);
    if (!result || result->weight > MAX_WEIGHT) result = any_of_type(e, x->type);
    map_put(e->g->job, &e->done, x, result);
    return result;
}
