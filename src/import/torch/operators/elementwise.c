// Ops that work element by element, on tensors and on Python's numbers.
#include <math.h>

#include "import/torch/importer.h"

static Value *floor_divide(Graph *g, Call *c) {
    promote_arguments(g, c);
    return op_floor_divide(g, tensor(c, "self"), tensor(c, "other"));
}

static Value *divide(Graph *g, Call *c) {
    enum { EXACT, TRUNCATE, FLOOR };
    int mode = choice(c, "rounding_mode", "none trunc floor");
    if (mode == FLOOR) return floor_divide(g, c);
    promote_arguments(g, c);
    Value *quotient = op_div(g, tensor(c, "self"), tensor(c, "other"));
    return mode == TRUNCATE && type_is_float(quotient->type) ? op_unary(g, FN_TRUNC, quotient) : quotient;
}

static Value *power(Graph *g, Call *c) {
    promote_arguments(g, c);
    return op_pow(g, tensor(c, "self"), tensor(c, "exponent"));
}

static Value *clamp(Graph *g, Call *c) {
    promote_arguments(g, c);
    Value *x = tensor(c, "self"), *low = optional(c, "min"), *high = optional(c, "max");
    if (low) x = op_binary(g, FN_MAX, x, low);
    return high ? op_binary(g, FN_MIN, x, high) : x;
}

static Value *choose(Graph *g, Call *c, const char *condition, const char *yes, const char *no) {
    return op_where(g, op_cast(g, TYPE_BOOL, tensor(c, condition)),
                    op_cast(g, result_type(c), tensor(c, yes)), op_cast(g, result_type(c), tensor(c, no)));
}

static Value *where(Graph *g, Call *c) { return choose(g, c, "condition", "self", "other"); }
static Value *masked_fill(Graph *g, Call *c) { return choose(g, c, "mask", "value", "self"); }

static Value *logical(Graph *g, Call *c) {
    Value *x = op_cast(g, TYPE_BOOL, tensor(c, "self")), *y = optional(c, "other");
    return y ? op_binary(g, c->op->function, x, op_cast(g, TYPE_BOOL, y)) : op_unary(g, c->op->function, x);
}

// Integers are whole already.
static Value *to_whole(Graph *g, Call *c) {
    Value *x = op_widen(g, tensor(c, "self"));
    if (!type_is_float(x->type)) return x;
    int64_t decimals = optional(c, "decimals") ? constant_integer(c, "decimals") : 0;
    if (!decimals) return op_unary(g, c->op->function, x);
    Value *unit = op_pow(g, op_scalar(g, TYPE_F64, 10), op_scalar(g, TYPE_F64, fabs((double)decimals)));
    return FORMULA(g, decimals > 0 ? "round(x * unit) / unit" : "round(x / unit) * unit", {"x", x},
                   {"unit", op_cast(g, x->type, unit)});
}

// The row's formula of floats. No integer is NaN or infinite, and so it has the answer of 0.0.
static Value *classify(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    return FORMULA(g, c->op->formula, {"self", type_is_float(x->type) ? x : op_zeros(g, TYPE_F32, x->shape)});
}

static Value *gelu(Graph *g, Call *c) {
    return op_unary(g, choice(c, "approximate", "none tanh") ? FN_GELU_TANH : FN_GELU,
                    op_widen(g, tensor(c, "self")));
}

static Value *prelu(Graph *g, Call *c) {
    Value *x = tensor(c, "self"), *slope = tensor(c, "weight");
    slope = shape_static_count(&slope->shape) == 1 ? op_reshape(g, slope, (Shape){0})
                                                   : op_per_channel(g, "the weight", slope, x);
    return FORMULA(g, "x > 0 ? x : slope * x", {"x", x}, {"slope", slope});
}

#define X "self"
#define XY "self other"
#define SOFTPLUS(x) "(max(" x ", 0) + log1p(exp(-abs(" x "))))"

// clang-format off
const Operator ATEN_ELEMENTWISE[] = {
    {"abs absolute",                                          X,  .function = FN_ABS},
    {"acos arccos",                                           X,  .function = FN_ACOS},
    {"acosh arccosh",                                         X,  .function = FN_ACOSH},
    {"asin arcsin",                                           X,  .function = FN_ASIN},
    {"asinh arcsinh",                                         X,  .function = FN_ASINH},
    {"atan arctan",                                           X,  .function = FN_ATAN},
    {"atan2 arctan2",                                         XY, .function = FN_ATAN2},
    {"atanh arctanh",                                         X,  .function = FN_ATANH},
    {"bitwise_and __and__ _operator.and_",                    XY, .function = FN_AND},
    {"bitwise_left_shift __lshift__ _operator.lshift",        XY, .function = FN_SHL},
    {"bitwise_not",                                           X,  .function = FN_NOT},
    {"bitwise_or __or__ _operator.or_",                       XY, .function = FN_OR},
    {"bitwise_right_shift __rshift__ _operator.rshift",       XY, .function = FN_SHR},
    {"bitwise_xor __xor__",                                   XY, .function = FN_XOR},
    {"copysign",                                              XY, .function = FN_COPYSIGN},
    {"cos",                                                   X,  .function = FN_COS},
    {"cosh",                                                  X,  .function = FN_COSH},
    {"eq _operator.eq",                                       XY, .function = FN_EQ},
    {"erf special_erf",                                       X,  .function = FN_ERF},
    {"erfc special_erfc",                                     X,  .function = FN_ERFC},
    {"exp",                                                   X,  .function = FN_EXP},
    {"expm1 special_expm1",                                   X,  .function = FN_EXPM1},
    {"fmod",                                                  XY, .function = FN_REM},
    {"hypot",                                                 XY, .function = FN_HYPOT},
    {"le less_equal _operator.le",                            XY, .function = FN_LE},
    {"lgamma special_gammaln",                                X,  .function = FN_LGAMMA},
    {"log",                                                   X,  .function = FN_LOG},
    {"log1p special_log1p",                                   X,  .function = FN_LOG1P},
    {"log2",                                                  X,  .function = FN_LOG2},
    {"log10",                                                 X,  .function = FN_LOG10},
    {"lt less _operator.lt",                                  XY, .function = FN_LT},
    {"maximum max.other torch.sym_max",                       XY, .function = FN_MAX},
    {"minimum min.other torch.sym_min",                       XY, .function = FN_MIN},
    {"mul multiply _operator.mul",                            XY, .function = FN_MUL},
    {"neg negative _operator.neg",                            X,  .function = FN_NEG},
    {"remainder _operator.mod",                               XY, .function = FN_MOD},
    {"sigmoid special_expit",                                 X,  .function = FN_SIGMOID},
    {"sin",                                                   X,  .function = FN_SIN},
    {"sinh",                                                  X,  .function = FN_SINH},
    {"sqrt torch._sym_sqrt torch.sym_sqrt",                   X,  .function = FN_SQRT},
    {"tan",                                                   X,  .function = FN_TAN},
    {"tanh",                                                  X,  .function = FN_TANH},
    {"true_divide _operator.truediv prims.div",               XY, .function = FN_DIV},

    {"add _operator.add",             XY "; alpha=1",         .formula = "self + alpha * other"},
    {"sub subtract _operator.sub",    XY "; alpha=1",         .formula = "self - alpha * other"},
    {"rsub",                          XY "; alpha=1",         .formula = "other - alpha * self"},
    {"addcdiv",                       "self a b; value=1",    .formula = "self + value * a / b"},
    {"addcmul",                       "self a b; value=1",    .formula = "self + value * a * b"},
    {"angle",                         X,                      .formula = "self < 0 ? 3.141592653589793 : self == self ? 0 : self"},
    {"celu",                          X "; alpha=1",          .formula = "self > 0 ? self : alpha * expm1(self / alpha)"},
    {"exp2 special_exp2",             X,                      .formula = "pow(2, self)"},
    {"fmax",                          XY,                     .formula = "other != other || self >= other ? self : other"},
    {"fmin",                          XY,                     .formula = "other != other || self <= other ? self : other"},
    {"ge greater_equal _operator.ge", XY,                     .formula = "self >= other"},
    {"gt greater _operator.gt",       XY,                     .formula = "self > other"},
    {"hardsigmoid",                   X,                      .formula = "min(max(self + 3, 0), 6) / 6"},
    {"hardswish",                     X,                      .formula = "self * min(max(self + 3, 0), 6) / 6"},
    {"hardtanh",                      X "; min_val=-1 max_val=1", .formula = "min(max(self, min_val), max_val)"},
    {"leaky_relu",                    X "; negative_slope=0.01",  .formula = "self > 0 ? self : negative_slope * self"},
    {"log_sigmoid",                   X,                      .formula = "-" SOFTPLUS("-self")},
    {"mish",                          X,                      .formula = "self * tanh(" SOFTPLUS("self") ")"},
    {"ne not_equal _operator.ne",     XY,                     .formula = "self != other"},
    {"reciprocal",                    X,                      .formula = "1 / self"},
    {"relu",                          X,                      .formula = "max(self, 0)"},
    {"relu6",                         X,                      .formula = "min(max(self, 0), 6)"},
    {"rsqrt",                         X,                      .formula = "1 / sqrt(self)"},
    {"sign sgn",                      X,                      .formula = "self > 0 ? 1 : self < 0 ? 0 - 1 : self == self ? self : 0"},
    {"signbit",                       X,                      .formula = "copysign(1, f64(self)) < 0"},
    {"silu",                          X,                      .formula = "self * sigmoid(self)"},
    {"square",                        X,                      .formula = "self * self"},
    {"threshold",                     X "; threshold value",  .formula = "self <= threshold ? value : self"},
    {"math.trunc torch.sym_int torch.sym_float _operator.pos", X, .formula = "self"},
    {"elu",      X "; alpha=1 scale=1 input_scale=1",
     .formula = "scale * (self > 0 ? self : alpha * expm1(input_scale * self))"},
    {"lerp",     "self end weight",
     .formula = "abs(weight) < 0.5 ? self + weight * (end - self) : end - (end - self) * (1 - weight)"},
    {"softplus", X "; beta=1 threshold=20",
     .formula = "self * beta > threshold ? self : " SOFTPLUS("self * beta") " / beta"},

    {"ceil",                      X,                     to_whole, FN_CEIL},
    {"floor",                     X,                     to_whole, FN_FLOOR},
    {"round",                     X "; decimals?",       to_whole, FN_ROUND},
    {"trunc fix",                 X,                     to_whole, FN_TRUNC},
    {"isfinite",                  X,                     classify, .formula = "abs(self) < inf"},
    {"isinf",                     X,                     classify, .formula = "abs(self) == inf"},
    {"isnan",                     X,                     classify, .formula = "self != self"},
    {"logical_and",               XY,                    logical,  FN_AND},
    {"logical_not torch.sym_not", X,                     logical,  FN_NOT},
    {"logical_or",                XY,                    logical,  FN_OR},
    {"logical_xor",               XY,                    logical,  FN_XOR},
    {"clamp clip clamp_min",      "self min? max?",      clamp},
    {"clamp_max",                 "self max",            clamp},
    {"div divide",                XY "; rounding_mode=none", divide},
    {"floor_divide _operator.floordiv", XY,              floor_divide},
    {"gelu",                      X "; approximate=none", gelu},
    {"masked_fill",               "self mask value",     masked_fill},
    {"pow _operator.pow",         "self exponent",       power},
    {"prelu",                     "self weight",         prelu},
    {"where.self where.Scalar where.ScalarSelf where.ScalarOther torch.sym_ite", "condition self other", where},
    {0},
};
// clang-format on
