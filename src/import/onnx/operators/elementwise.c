// Ops that work element by element.
#include "import/onnx/importer.h"
#include "ops/quantize.h"

static Value *convert(Graph *g, Call *c, Type type) {
    Value *x = tensor(c, "x");
    if (type == x->type || !type_is_float(type) || !type_is_small(type)) return op_cast(g, type, x);
    if (type == TYPE_F8E8M0FNU) {
        // A cast takes 0.75 up to 1.5 times a power of two to that power. These move the other ranges there.
        static const char *const SHIFTS[] = {"abs(x)", "abs(x) * 0.75", "abs(x) * 1.4999999999999998"};
        x = FORMULA(g, SHIFTS[choice(c, "round_mode", "nearest down up")], {"x", op_cast(g, TYPE_F64, x)});
    }
    return flag(c, "saturate") ? op_saturate(g, type, x) : op_cast(g, type, x);
}

static Value *cast(Graph *g, Call *c) { return convert(g, c, onnx_type(g, constant_integer(c, "to"))); }
static Value *cast_like(Graph *g, Call *c) { return convert(g, c, tensor(c, "like")->type); }

static Value *bit_cast(Graph *g, Call *c) {
    return op_reinterpret(g, onnx_type(g, constant_integer(c, "to")), tensor(c, "x"));
}

static Value *power(Graph *g, Call *c) { return op_pow(g, tensor(c, "x"), tensor(c, "y")); }

static Value *modulo(Graph *g, Call *c) {
    return op_binary(g, flag(c, "fmod") ? FN_REM : FN_MOD, tensor(c, "x"), tensor(c, "y"));
}

static Value *shift(Graph *g, Call *c) {
    return op_binary(g, choice(c, "direction", "LEFT RIGHT") ? FN_SHR : FN_SHL, tensor(c, "x"),
                     tensor(c, "y"));
}

static Value *mean(Graph *g, Call *c) {
    Value *sum = op_widen(g, c->inputs.items[0]);
    for (int k = 1; k < c->inputs.count; k++) sum = op_add(g, sum, op_widen(g, c->inputs.items[k]));
    return op_cast(g, c->inputs.items[0]->type, op_div(g, sum, op_scalar(g, sum->type, c->inputs.count)));
}

static Value *clip(Graph *g, Call *c) {
    Value *x = tensor(c, "x"), *low = optional(c, "min"), *high = optional(c, "max");
    if (low)
        x = op_binary(g, FN_MAX, x, op_full(g, (Shape){0}, scalar_cast(g, x->type, only_element(g, low))));
    if (high)
        x = op_binary(g, FN_MIN, x, op_full(g, (Shape){0}, scalar_cast(g, x->type, only_element(g, high))));
    return x;
}

static Value *sign(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    return FORMULA(g, TYPES[x->type].kind == KIND_UNSIGNED ? "min(x, 1)" : "x > 0 ? 1 : x < 0 ? -1 : x",
                   {"x", x});
}

static Value *gelu(Graph *g, Call *c) {
    Value *x = tensor(c, "x"), *linear = optional(c, "linear");
    Value *y = op_unary(g, choice(c, "approximate", "none tanh") ? FN_GELU_TANH : FN_GELU, op_widen(g, x));
    if (linear) ensure_shape(g, "the second input", linear, x->shape);
    return op_cast(g, x->type, linear ? op_mul(g, y, op_widen(g, linear)) : y);
}

static Value *where(Graph *g, Call *c) {
    return op_where(g, tensor(c, "condition"), tensor(c, "x"), tensor(c, "y"));
}

#define SOFTPLUS "max(x, 0) + log1p(exp(-abs(x)))"

// clang-format off
const Operator ELEMENTWISE_OPERATORS[] = {
    {"Abs",             6,  "x",    .function = FN_ABS},
    {"Acos",            7,  "x",    .function = FN_ACOS},
    {"Acosh",           9,  "x",    .function = FN_ACOSH},
    {"Add",             7,  "x y",  .function = FN_ADD},
    {"And",             7,  "x y",  .function = FN_AND},
    {"Asin",            7,  "x",    .function = FN_ASIN},
    {"Asinh",           9,  "x",    .function = FN_ASINH},
    {"Atan",            7,  "x",    .function = FN_ATAN},
    {"Atanh",           9,  "x",    .function = FN_ATANH},
    {"BitwiseAnd",      18, "x y",  .function = FN_AND},
    {"BitwiseNot",      18, "x",    .function = FN_NOT},
    {"BitwiseOr",       18, "x y",  .function = FN_OR},
    {"BitwiseXor",      18, "x y",  .function = FN_XOR},
    {"Ceil",            6,  "x",    .function = FN_CEIL},
    {"Cos",             7,  "x",    .function = FN_COS},
    {"Cosh",            9,  "x",    .function = FN_COSH},
    {"Div",             7,  "x y",  .function = FN_DIV},
    {"Equal",           7,  "x y",  .function = FN_EQ},
    {"Erf",             9,  "x",    .function = FN_ERF},
    {"Exp",             6,  "x",    .function = FN_EXP},
    {"Expm1",           29, "x",    .function = FN_EXPM1},
    {"Floor",           6,  "x",    .function = FN_FLOOR},
    {"Less",            7,  "x y",  .function = FN_LT},
    {"LessOrEqual",     12, "x y",  .function = FN_LE},
    {"Log",             6,  "x",    .function = FN_LOG},
    {"Log1p",           29, "x",    .function = FN_LOG1P},
    {"Max",             6,  "x...", .function = FN_MAX},
    {"Min",             6,  "x...", .function = FN_MIN},
    {"Mul",             7,  "x y",  .function = FN_MUL},
    {"Neg",             6,  "x",    .function = FN_NEG},
    {"Not",             1,  "x",    .function = FN_NOT},
    {"Or",              7,  "x y",  .function = FN_OR},
    {"Round",           11, "x",    .function = FN_ROUND},
    {"Sigmoid",         6,  "x",    .function = FN_SIGMOID},
    {"Sin",             7,  "x",    .function = FN_SIN},
    {"Sinh",            9,  "x",    .function = FN_SINH},
    {"Sqrt",            6,  "x",    .function = FN_SQRT},
    {"Sub",             7,  "x y",  .function = FN_SUB},
    {"Sum",             6,  "x...", .function = FN_ADD},
    {"Tan",             7,  "x",    .function = FN_TAN},
    {"Tanh",            6,  "x",    .function = FN_TANH},
    {"Xor",             7,  "x y",  .function = FN_XOR},

    {"Celu",            12, "x; alpha=1.0",           .formula = "x > 0 ? x : alpha * expm1(x / alpha)"},
    {"Elu",             6,  "x; alpha=1.0",           .formula = "x < 0 ? alpha * expm1(x) : x"},
    {"Greater",         7,  "x y",                    .formula = "x > y"},
    {"GreaterOrEqual",  12, "x y",                    .formula = "x >= y"},
    {"HardSigmoid",     6,  "x; alpha=0.2 beta=0.5",  .formula = "max(min(alpha * x + beta, 1), 0)"},
    {"HardSwish",       14, "x",                      .formula = "x * max(min(x * (1.0 / 6) + 0.5, 1), 0)"},
    {"IsNaN",           9,  "x",                      .formula = "x != x"},
    {"LeakyRelu",       6,  "x; alpha=0.01",          .formula = "x < 0 ? alpha * x : x"},
    {"Mish",            18, "x",                      .formula = "x * tanh(" SOFTPLUS ")"},
    {"PRelu",           7,  "x slope",                .formula = "x < 0 ? slope * x : x"},
    {"Reciprocal",      6,  "x",                      .formula = "1 / x"},
    {"Relu",            6,  "x",                      .formula = "max(x, 0)"},
    {"Softplus",        1,  "x",                      .formula = SOFTPLUS},
    {"Softsign",        1,  "x",                      .formula = "x / (1 + abs(x))"},
    {"SwiGLU",          28, "x y; alpha=1.0",         .formula = "x * sigmoid(alpha * x) * y"},
    {"Swish",           24, "x; alpha=1.0",           .formula = "x * sigmoid(alpha * x)"},
    {"ThresholdedRelu", 10, "x; alpha=1.0",           .formula = "x > alpha ? x : 0"},
    {"IsInf",           10, "x; detect_negative=1 detect_positive=1",
     .formula = "abs(x) == inf && (x < 0 ? detect_negative : detect_positive) != 0"},
    {"Selu",            6,  "x; alpha=1.67326319 gamma=1.05070102",
     .formula = "gamma * (x > 0 ? x : alpha * expm1(x))"},
    {"Shrink",          9,  "x; bias=0.0 lambd=0.5",
     .formula = "x < -lambd ? x + bias : x > lambd ? x - bias : 0"},

    {"BitCast",         26, "x; to",                                   bit_cast},
    {"BitShift",        11, "x y; direction",                          shift},
    {"Cast",            6,  "x; to saturate=1 round_mode=up",          cast},
    {"CastLike",        15, "x like; saturate=1 round_mode=up",        cast_like},
    {"Clip",            6,  "x; min=-3.40282347e38 max=3.40282347e38", clip},
    {"Clip",            11, "x min? max?",                             clip},
    {"GeGLU",           29, "x linear; approximate=none",              gelu},
    {"Gelu",            20, "x; approximate=none",                     gelu},
    {"Mean",            6,  "x...",                                    mean},
    {"Mod",             10, "x y; fmod=0",                             modulo},
    {"Pow",             7,  "x y",                                     power},
    {"Sign",            9,  "x",                                       sign},
    {"Where",           9,  "condition x y",                           where},
    {0},
};
// clang-format on
