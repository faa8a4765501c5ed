// Quantised tensors, and products of them.
#include "import/onnx/importer.h"
#include "ops/quantize.h"
#include "ops/window.h"

// A scale or a zero point, shaped to broadcast against x. NULL if it is absent.
static Value *along(Graph *g, Call *c, const char *name, const Value *x, int64_t axis, const Expr *block) {
    Value *given = optional(c, name);
    if (!given) return NULL;
    if (shape_static_count(&given->shape) == 1) return op_reshape(g, given, (Shape){0});
    return op_spread(g, name, given, x, checked_axis(g, axis, x->shape.rank), block);
}

static Value *parameter(Graph *g, Call *c, const char *name) {
    return along(g, c, name, tensor(c, "x"), constant_integer(c, "axis"),
                 flag(c, "block_size") ? one_size(c, "block_size") : NULL);
}

static Value *quantize(Graph *g, Call *c) {
    Value *scale = parameter(g, c, "scale"), *zero = parameter(g, c, "zero");
    Type type = type_or(c, "output_dtype", zero ? zero->type : TYPE_U8);
    bool divides = type_is_float(scale->type) && !type_is_small(scale->type);
    Type precision = type_or(c, "precision", divides ? scale->type : TYPE_F32);
    Value *steps = op_div(g, op_cast(g, precision, tensor(c, "x")), op_cast(g, precision, scale));
    return op_quantize(g, type, steps, zero, flag(c, "saturate"));
}

static Value *dequantize(Graph *g, Call *c) {
    Value *scale = parameter(g, c, "scale"), *zero = parameter(g, c, "zero");
    return op_cast(g, type_or(c, "output_dtype", scale->type), op_dequantize(g, tensor(c, "x"), scale, zero));
}

static Value *quantize_to_fit(Graph *g, Call *c) {
    Quantized result = op_quantize_to_fit(g, tensor(c, "x"));
    set_output(c, 1, result.scale);
    set_output(c, 2, result.zero);
    return result.codes;
}

// A vector has one for each row of the left factor.
static Value *of_rows(Graph *g, Call *c, const char *name) {
    Value *given = optional(c, name);
    return given && given->shape.rank == 1 ? along(g, c, name, tensor(c, "a"), -2, NULL) : given;
}

static Value *integer_product(Graph *g, Value *a, Value *a_zero, Call *c) {
    Value *left = op_center(g, a, a_zero);
    return op_matmul(g, left, op_center(g, tensor(c, "b"), optional(c, "b_zero")));
}

static Value *matmul_integer(Graph *g, Call *c) {
    return integer_product(g, tensor(c, "a"), of_rows(g, c, "a_zero"), c);
}

static Value *requantize(Graph *g, Call *c, Value *sums, Value *left_scale, Value *right_scale) {
    Value *zero = tensor(c, "y_zero");
    Value *factor = FORMULA(g, "left * right / y", {"left", op_widen(g, left_scale)}, {"right", right_scale},
                            {"y", tensor(c, "y_scale")});
    return op_quantize(g, zero->type, op_dequantize(g, sums, factor, NULL), zero, true);
}

static Value *matmul_linear(Graph *g, Call *c) {
    Value *sums = matmul_integer(g, c);
    return requantize(g, c, sums, of_rows(g, c, "a_scale"), tensor(c, "b_scale"));
}

static Value *plus_bias(Graph *g, Call *c, Type type, Value *y) {
    Value *bias = optional(c, "bias");
    return op_cast(g, type, bias ? op_add(g, y, op_widen(g, bias)) : y);
}

static Value *to_float(Graph *g, Call *c, Value *sums, Value *a_scale) {
    Value *scale = op_mul(g, op_widen(g, a_scale), op_widen(g, tensor(c, "b_scale")));
    return plus_bias(g, c, a_scale->type, op_dequantize(g, sums, scale, NULL));
}

static Value *matmul_to_float(Graph *g, Call *c) {
    Value *sums = matmul_integer(g, c);
    return to_float(g, c, sums, of_rows(g, c, "a_scale"));
}

static Value *matmul_dynamic(Graph *g, Call *c) {
    Quantized a = op_quantize_to_fit(g, tensor(c, "a"));
    return to_float(g, c, integer_product(g, a.codes, a.zero, c), a.scale);
}

static Value *matmul_bits(Graph *g, Call *c) {
    Value *a = tensor(c, "a");
    int64_t bits = constant_integer(c, "bits");
    Blocks blocks = {tensor(c, "b"), tensor(c, "scales"), optional(c, "zeros"),
                     bits == (int)bits ? (int)bits : 0, one_size(c, "block_size")};
    require(g, !optional(c, "g_idx"), "'g_idx' is not supported: quantise without reordering the channels");
    Shape shape = SHAPE(one_size(c, "N"), one_size(c, "K"));
    ensure_sizes(g, &shape);
    Value *weights = op_move_axis(g, op_dequantize_blocks(g, blocks, shape), 0, 1);
    return plus_bias(g, c, a->type, op_matmul(g, op_widen(g, a), weights));
}

static Value *conv_integer(Graph *g, Call *c) {
    Value *x = tensor(c, "x"), *weights = tensor(c, "weights"), *bias = optional(c, "bias");
    Window window = window_of(g, c);
    x = op_center(g, x, along(g, c, "x_zero", x, 1, NULL));
    weights = op_center(g, weights, along(g, c, "w_zero", weights, 0, NULL));
    return op_add_bias(g, op_conv(g, x, weights, one_size(c, "group"), &window), bias);
}

static Value *conv_linear(Graph *g, Call *c) {
    Value *sums = conv_integer(g, c), *x_scale = op_reshape(g, tensor(c, "x_scale"), (Shape){0});
    return requantize(g, c, sums, x_scale, along(g, c, "w_scale", sums, 1, NULL));
}

static Digits digits_of(Graph *g, Call *c) {
    if (!optional(c, "bits"))
        return (Digits){constant_integer(c, "radix"), constant_integer(c, "group_size")};
    int64_t bits = constant_integer(c, "bits");
    require(g, bits >= 1 && bits <= 8, "'bits' must be 1 to 8");
    return (Digits){1 << bits, 1};
}

static Value *pack_or_unpack(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    int axis = constant_axis(c, "axis", x->shape.rank), last = x->shape.rank - 1;
    Digits digits = digits_of(g, c);
    x = op_move_axis(g, x, axis, last);
    x = optional(c, "count") ? op_unpack(g, x, digits, one_size(c, "count"))
                             : op_pack(g, x, digits, type_or(c, "output_type", TYPE_U8));
    return op_move_axis(g, x, last, axis);
}

#define LINEAR "x scale zero?; axis=1 block_size? output_dtype? "
#define DIGITS "axis=-1 bits? radix? group_size? "

// clang-format off
const Operator QUANTIZED_OPERATORS[] = {
    {"ConvInteger",           10, "x weights x_zero? w_zero?; " CONV_ATTRIBUTES,          conv_integer},
    {"DequantizeLinear",      10, LINEAR,                                                 dequantize},
    {"DynamicQuantizeLinear", 11, "x",                                                    quantize_to_fit},
    {"MatMulInteger",         10, "a b a_zero? b_zero?",                                  matmul_integer},
    {"Pack",                  29, "x; " DIGITS "output_type?",                            pack_or_unpack},
    {"QLinearConv", 10, "x x_scale x_zero weights w_scale w_zero y_scale y_zero bias?; " CONV_ATTRIBUTES,
     conv_linear},
    {"QLinearMatMul",         10, "a a_scale a_zero b b_scale b_zero y_scale y_zero",     matmul_linear},
    {"QuantizeLinear",        10, LINEAR "saturate=1 precision?",                         quantize},
    {"Unpack",                29, "x count; " DIGITS,                                     pack_or_unpack},

    {"com.microsoft.DequantizeLinear",      0, LINEAR,                                     dequantize},
    {"com.microsoft.DynamicQuantizeMatMul", 0, "a b b_scale b_zero? bias?",                matmul_dynamic},
    {"com.microsoft.MatMulIntegerToFloat",  0, "a b a_scale b_scale a_zero? b_zero? bias?", matmul_to_float},
    {"com.microsoft.MatMulNBits", 0, "a b scales zeros? g_idx? bias?; K N bits=4 block_size accuracy_level?",
     matmul_bits},
    {"com.microsoft.QuantizeLinear",        0, LINEAR "saturate=1",                        quantize},
    {0},
};
// clang-format on
