// Ops whose every element depends on the matching elements of their operands.
#include "ir/text_form.h"
#include "ops/ops.h"

static const Scalar *element(Graph *g, Value *x) { return load_broadcast(g, x, &x->shape); }

Value *op_unary(Graph *g, Function function, Value *x) {
    return graph_compute(g, x->shape, scalar_unary(g, function, element(g, x)));
}

// Exporters write sizes such as seq * batch / batch, which have to work for a batch of 0 too.
static const Expr *exact_quotient(Graph *g, const Scalar *dividend, const Scalar *divisor) {
    const Expr *x = scalar_expr(g, dividend), *y = scalar_expr(g, divisor);
    return x && y ? expr_exact_quotient(g->arith, x, y) : NULL;
}

static void ensure_divisor(Graph *g, Value *divisor, const Shape *result) {
    const Scalar *nonzero = scalar_cast(g, TYPE_BOOL, element(g, divisor));
    const Scalar *unused = scalar_condition(g, shape_is_empty(g, result));
    ensure_each(g, divisor->shape, scalar_binary(g, FN_OR, nonzero, unused), "integer division by zero");
}

Value *op_binary(Graph *g, Function function, Value *x, Value *y) {
    Shape shape = broadcast_shapes(g, x->shape, y->shape);
    const Scalar *left = load_broadcast(g, x, &shape), *right = load_broadcast(g, y, &shape);
    const Scalar *result = scalar_binary(g, function, left, right);
    if (type_is_integer(x->type) && (function == FN_DIV || function == FN_REM || function == FN_MOD)) {
        const Expr *quotient = exact_quotient(g, left, right);
        if (quotient)
            result = function == FN_DIV ? scalar_index(g, quotient) : scalar_of(g, x->type, 0);
        else
            ensure_divisor(g, y, &shape);
    }
    return graph_compute(g, shape, result);
}

Value *op_floor_divide(Graph *g, Value *x, Value *y) {
    // Flooring x / y would be off by one where that quotient rounds up to a whole number.
    static const char ON_FLOATS[] = "let rest = rem(x, y) in y == 0 ? x / y"
                                    ": round((x - rest) / y) - (rest != 0 && (rest < 0) != (y < 0) ? 1 : 0)";
    Value *quotient = FORMULA(g, type_is_float(x->type) ? ON_FLOATS : "x // y", {"x", x}, {"y", y});
    if (!type_is_float(x->type)) ensure_divisor(g, y, &quotient->shape);
    return quotient;
}

Value *op_pow(Graph *g, Value *x, Value *exponent) {
    Type type = type_is_float(exponent->type) && !type_is_float(x->type) ? TYPE_F64 : op_widen(g, x)->type;
    Value *base = op_cast(g, type, x);
    return op_cast(g, x->type, op_binary(g, FN_POW, base, op_cast(g, type, exponent)));
}

Value *op_scale(Graph *g, Value *x, double factor) {
    if (factor == 1) return x;
    Value *real = op_as_real(g, x);
    return op_cast(g, x->type, op_mul(g, real, op_scalar(g, real->type, factor)));
}

Value *op_where(Graph *g, Value *condition, Value *yes, Value *no) {
    Shape shape = broadcast_shapes(g, condition->shape, broadcast_shapes(g, yes->shape, no->shape));
    const Scalar *test = load_broadcast(g, condition, &shape);
    return graph_compute(
        g, shape, scalar_select(g, test, load_broadcast(g, yes, &shape), load_broadcast(g, no, &shape)));
}

Value *op_cast(Graph *g, Type type, Value *x) {
    return x->type == type ? x : graph_compute(g, x->shape, scalar_cast(g, type, element(g, x)));
}

Value *op_reinterpret(Graph *g, Type type, Value *x) {
    require(g, TYPES[type].bits == TYPES[x->type].bits, "%s and %s differ in width", TYPES[x->type].name,
            TYPES[type].name);
    if (type == x->type) return x;
    require(g, !type_only_stores(type) && !type_only_stores(x->type),
            "the bits of %s cannot be read as %s: only floats of 32 and 64 bits are supported",
            TYPES[x->type].name, TYPES[type].name);
    if (!type_is_float(type))
        return op_cast(g, type, type_is_float(x->type) ? op_unary(g, FN_TO_BITS, x) : x);
    return op_unary(g, FN_AS_FLOAT, op_cast(g, function_result(FN_TO_BITS, type), x));
}

Value *op_widen(Graph *g, Value *x) { return type_only_stores(x->type) ? op_cast(g, TYPE_F32, x) : x; }

Value *op_as_real(Graph *g, Value *x) {
    return type_is_float(x->type) ? op_widen(g, x) : op_cast(g, TYPE_F64, x);
}

Value *op_triangle(Graph *g, Value *x, const Expr *above, bool upper) {
    Arith *a = g->arith;
    require_rank(g, "the input", x, 2, MAX_RANK);
    const Expr *column = g->axes[x->shape.rank - 1],
               *diagonal = expr_add(a, g->axes[x->shape.rank - 2], above);
    const Scalar *kept =
        scalar_condition(g, upper ? expr_le(a, diagonal, column) : expr_le(a, column, diagonal));
    return graph_compute(g, x->shape, scalar_select(g, kept, element(g, x), scalar_of(g, x->type, 0)));
}

Value *op_formula(Graph *g, const char *formula, int count, const Operand *operands) {
    Shape shape = {0};
    for (int k = 0; k < count; k++) shape = broadcast_shapes(g, shape, operands[k].value->shape);

    Binding *bindings = allocate(g, Binding, count);
    const Value *first_float = NULL;
    for (int k = 0; k < count; k++) {
        Value *x = operands[k].value;
        if (!first_float && type_is_float(x->type)) first_float = x;
        bindings[k] = (Binding){operands[k].name, load_broadcast(g, op_widen(g, x), &shape)};
    }
    const Scalar *result = scalar_formula(g, formula, count, bindings);
    if (first_float && type_is_float(result->type)) result = scalar_cast(g, first_float->type, result);
    return graph_compute(g, shape, result);
}
