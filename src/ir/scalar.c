// Building scalars: types are checked, what can be folded is, and the rest is interned.
#include <math.h>
#include <string.h>

#include "ir/index_arithmetic.h"
#include "ir/transform.h"

enum { MAX_WEIGHT = 1 << 24 };

static bool same_scalar(const void *left, const void *right) {
    const Scalar *x = left, *y = right;
    if (x->kind != y->kind || x->type != y->type || x->function != y->function || x->count != y->count ||
        x->number.integer != y->number.integer || x->index != y->index || x->source != y->source ||
        x->first_axis != y->first_axis || x->drops_nan != y->drops_nan)
        return false;
    if (x->extents && !shape_same(x->extents, y->extents)) return false;
    return !x->count || !memcmp(x->args, y->args, (size_t)x->count * sizeof(const Scalar *));
}

static bool binds(const Graph *g, const Scalar *x, const Expr *variable) {
    for (int axis = 0; x->extents && axis < x->extents->rank; axis++)
        if (bound_axes(g, x)[axis] == variable) return true;
    return false;
}

static void summarize(Graph *g, Scalar *x) {
    x->variables = (Exprs){0};
    x->reduces = x->extents;
    x->weight = x->index ? x->index->weight : 1;
    if (x->index) expr_collect_variables(g->arith, x->index, &x->variables);
    for (int k = 0; k < x->count; k++) {
        x->reduces |= x->args[k]->reduces;
        x->weight += x->args[k]->weight;
        each (variable, x->args[k]->variables)
            if (!binds(g, x, *variable) && !scalar_mentions(x, *variable)) push(g, &x->variables, *variable);
    }
    for (int axis = 0; x->extents && axis < x->extents->rank; axis++)
        expr_collect_variables(g->arith, x->extents->at[axis], &x->variables);
    if (x->weight > MAX_WEIGHT) x->weight = MAX_WEIGHT;
}

static const Scalar *intern(Graph *g, Scalar x) {
    x.hash = hash_mix(hash_mix(x.kind, x.type), hash_mix(x.function, (uint64_t)x.number.integer));
    x.hash = hash_mix(hash_mix(x.hash, (uintptr_t)x.index), (uintptr_t)x.source);
    for (int k = 0; k < x.count; k++) x.hash = hash_mix(x.hash, x.args[k]->hash);
    if (x.extents) x.hash = shape_hash(x.hash, x.extents);
    const Scalar *twin = map_find(&g->scalars, x.hash, &x, same_scalar);
    if (twin) return twin;

    x.args = job_copy(g->job, x.args, (size_t)x.count, sizeof(const Scalar *));
    if (x.extents) x.extents = keep(g, Shape, *x.extents);
    summarize(g, &x);
    const Scalar *kept = keep(g, Scalar, x);
    map_add(g->job, &g->scalars, x.hash, kept, same_scalar);
    return kept;
}

const Scalar *scalar_constant(Graph *g, Type type, Number number) {
    return intern(g, (Scalar){SCALAR_CONSTANT, type, .number = number});
}

const Scalar *scalar_of(Graph *g, Type type, double value) {
    return scalar_constant(g, type, number_cast(type, TYPE_F64, (Number){.real = value}));
}

static const Scalar *index_of_type(Graph *g, Type type, const Expr *index) {
    if (expr_is_constant(index)) return scalar_constant(g, type, (Number){index->constant});
    return intern(g, (Scalar){SCALAR_INDEX, type, .index = index});
}

const Scalar *scalar_index(Graph *g, const Expr *index) { return index_of_type(g, TYPE_I64, index); }
const Scalar *scalar_condition(Graph *g, const Expr *condition) {
    return index_of_type(g, TYPE_BOOL, condition);
}

const Expr *scalar_expr(Graph *g, const Scalar *x) {
    if (x->kind != SCALAR_CONSTANT || (x->type != TYPE_I64 && x->type != TYPE_BOOL)) return x->index;
    bool small = x->number.integer >= -MAX_SIZE && x->number.integer <= MAX_SIZE;
    return small ? expr_int(g->arith, x->number.integer) : NULL;
}

static bool is_power_of_two(const Scalar *x) {
    int exponent = 0;
    return x->kind == SCALAR_CONSTANT && type_is_float(x->type) &&
           fabs(frexp(x->number.real, &exponent)) == 0.5 && exponent > -100 && exponent < 100;
}

// Rules that hold for NaN, infinities and signed zeros too; NULL if none applies. A constant operand is y.
static const Scalar *apply_identity(Graph *g, Function function, const Scalar *x, const Scalar *y) {
    bool exact = !type_is_float(x->type), boolean = x->type == TYPE_BOOL;
    switch (function) {
    case FN_ADD:
    case FN_SUB: return exact && scalar_is(y, 0) ? x : NULL;
    case FN_MUL: return scalar_is(y, 1) ? x : exact && scalar_is(y, 0) ? y : NULL;
    case FN_DIV:
        if (is_power_of_two(y)) return scalar_binary(g, FN_MUL, x, scalar_of(g, x->type, 1 / y->number.real));
        return scalar_is(y, 1) ? x : NULL;
    case FN_POW:
        if (scalar_is(y, 3)) return scalar_binary(g, FN_MUL, scalar_binary(g, FN_MUL, x, x), x);
        return scalar_is(y, 2) ? scalar_binary(g, FN_MUL, x, x) : scalar_is(y, 1) ? x : NULL;
    case FN_AND: return scalar_is(y, 0) ? y : boolean && scalar_is(y, 1) ? x : NULL;
    case FN_OR: return scalar_is(y, 0) ? x : boolean && scalar_is(y, 1) ? y : NULL;
    case FN_MIN:
    case FN_MAX: return x == y ? x : NULL;
    case FN_NEG:
    case FN_NOT: return scalar_is_call(x, function) ? x->args[0] : NULL;
    default: return NULL;
    }
}

// A function of one operand has it as both x and y.
static const Scalar *apply(Graph *g, Function function, const Scalar *x, const Scalar *y) {
    const FunctionInfo *info = &FUNCTION_INFO[function];
    require(g, x->type == y->type, "%s needs operands of one type, but got %s and %s", info->name,
            TYPES[x->type].name, TYPES[y->type].name);
    require_takes(g->job, function, x->type);
    Type type = function_result(function, x->type);
    if (type_only_stores(x->type))
        return scalar_cast(g, type,
                           apply(g, function, scalar_cast(g, TYPE_F32, x), scalar_cast(g, TYPE_F32, y)));
    if (x->kind == SCALAR_CONSTANT && y->kind == SCALAR_CONSTANT) {
        Number result;
        function_evaluate(function, x->type, 1, &x->number, &y->number, &result);
        return scalar_constant(g, type, result);
    }
    if (x->kind == SCALAR_CONSTANT && info->traits & COMMUTES) return apply(g, function, y, x);

    const Scalar *simpler = apply_identity(g, function, x, y);
    if (simpler) return simpler;
    const Expr *left = scalar_expr(g, x), *right = left ? scalar_expr(g, y) : NULL;
    const Expr *index = right ? index_apply(g->arith, function, x->type, left, right) : NULL;
    if (index) return index_of_type(g, type, index);
    return intern(g, (Scalar){SCALAR_APPLY, type, function, info->operands, (const Scalar *[]){x, y}});
}

static void require_operands(Graph *g, Function function, int count) {
    const FunctionInfo *info = &FUNCTION_INFO[function];
    require(g, info->operands == count, "%s takes %d operands, not %d", info->name, info->operands, count);
}

const Scalar *scalar_unary(Graph *g, Function function, const Scalar *x) {
    require_operands(g, function, 1);
    return apply(g, function, x, x);
}

const Scalar *scalar_binary(Graph *g, Function function, const Scalar *x, const Scalar *y) {
    require_operands(g, function, 2);
    return apply(g, function, x, y);
}

// Whether every value of `narrow` survives a trip through `wide`.
static bool holds_exactly(Type wide, Type narrow) {
    if (narrow == TYPE_BOOL) return true;
    if (narrow == TYPE_F8E8M0FNU && wide == TYPE_F16) return false;
    return TYPES[wide].kind == TYPES[narrow].kind && TYPES[wide].bytes > TYPES[narrow].bytes;
}

const Scalar *scalar_cast(Graph *g, Type type, const Scalar *x) {
    if (x->type == type) return x;
    if (x->kind == SCALAR_CONSTANT) return scalar_constant(g, type, number_cast(type, x->type, x->number));
    if (x->kind == SCALAR_INDEX && type == TYPE_I64) return scalar_index(g, x->index);
    if (x->kind == SCALAR_INDEX && type == TYPE_BOOL)
        return scalar_condition(g, expr_ne(g->arith, x->index, expr_int(g->arith, 0)));
    if (x->kind == SCALAR_CAST && holds_exactly(x->type, x->args[0]->type))
        return scalar_cast(g, type, x->args[0]);
    return intern(g, (Scalar){SCALAR_CAST, type, .count = 1, .args = &x});
}

const Scalar *scalar_select(Graph *g, const Scalar *condition, const Scalar *yes, const Scalar *no) {
    require(g, condition->type == TYPE_BOOL, "a condition must be bool, not %s", TYPES[condition->type].name);
    require(g, yes->type == no->type, "both choices must have one type, but they are %s and %s",
            TYPES[yes->type].name, TYPES[no->type].name);
    if (condition->kind == SCALAR_CONSTANT) return condition->number.integer ? yes : no;
    if (yes == no) return yes;
    if (scalar_is_call(condition, FN_NOT)) return scalar_select(g, condition->args[0], no, yes);
    if (yes->type == TYPE_BOOL && scalar_is(yes, 1) && scalar_is(no, 0)) return condition;

    Arith *a = g->arith;
    const Expr *test = condition->index;
    const Expr *first = test ? scalar_expr(g, yes) : NULL, *second = first ? scalar_expr(g, no) : NULL;
    if (second && yes->type == TYPE_I64) return scalar_index(g, expr_select(a, test, first, second));
    if (second)
        return scalar_condition(g,
                                expr_or(a, expr_and(a, test, first), expr_and(a, expr_not(a, test), second)));
    return intern(
        g, (Scalar){SCALAR_SELECT, yes->type, .count = 3, .args = (const Scalar *[]){condition, yes, no}});
}

static const Scalar *reduce(Graph *g, Function combine, const Shape *extents, int first_axis,
                            const Scalar *body) {
    require(g, !body->reduces, "a reduction cannot hold another; give the inner one a name");
    require(g, first_axis + extents->rank <= MAX_RANK, "a reduction has more than %d axes", MAX_RANK);
    require_takes(g->job, combine, body->type);
    if (!extents->rank) return body;
    if (type_only_stores(body->type))
        return scalar_cast(g, body->type,
                           reduce(g, combine, extents, first_axis, scalar_cast(g, TYPE_F32, body)));
    return intern(g, (Scalar){SCALAR_REDUCE, body->type, combine, 1, &body, .extents = extents,
                              .first_axis = first_axis});
}

const Scalar *scalar_reduce(Graph *g, Function combine, Shape extents, const Scalar *body) {
    return reduce(g, combine, &extents, 0, body);
}

const Scalar *scalar_attend(Graph *g, const Expr *keys, const Scalar *score, const Scalar *value,
                            bool drops_nan) {
    require(g, score->type == TYPE_F32 && value->type == TYPE_F32, "attention takes f32 scores and values");
    // A guard may turn out to hide the dot product from every key, but the schedules are built around one.
    if (!score->reduces)
        score = scalar_binary(
            g, FN_ADD, score,
            reduce(g, FN_ADD, &(Shape){1, {expr_int(g->arith, 1)}}, 1, scalar_of(g, TYPE_F32, 0)));
    return intern(g, (Scalar){SCALAR_ATTEND, TYPE_F32, .count = 2, .args = (const Scalar *[]){score, value},
                              .extents = &(Shape){1, {keys}}, .drops_nan = drops_nan});
}

const Scalar *scalar_build(Graph *g, Scalar x) {
    switch (x.kind) {
    case SCALAR_CONSTANT: return scalar_constant(g, x.type, x.number);
    case SCALAR_INDEX: return index_of_type(g, x.type, x.index);
    case SCALAR_APPLY: return apply(g, x.function, x.args[0], x.args[x.count - 1]);
    case SCALAR_CAST: return scalar_cast(g, x.type, x.args[0]);
    case SCALAR_SELECT: return scalar_select(g, x.args[0], x.args[1], x.args[2]);
    case SCALAR_REDUCE: return reduce(g, x.function, x.extents, x.first_axis, x.args[0]);
    case SCALAR_ATTEND: return scalar_attend(g, x.extents->at[0], x.args[0], x.args[1], x.drops_nan);
    case SCALAR_LOAD: break;
    }
    require(g, x.count == x.source->shape.rank, "a tensor of shape %s is read with %d indices",
            shape_string(g, &x.source->shape), x.count);
    for (int axis = 0; axis < x.count; axis++)
        require(g, x.args[axis]->type == TYPE_I64, "an index must be i64, not %s",
                TYPES[x.args[axis]->type].name);
    return intern(
        g, (Scalar){SCALAR_LOAD, x.source->type, .count = x.count, .args = x.args, .source = x.source});
}
