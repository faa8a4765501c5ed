// Quantised tensors. A zero point may be NULL. It and a scale broadcast against their tensor.
#pragma once

#include "ops/ops.h"

Value *op_saturate(Graph *g, Type type, Value *x); // a cast that stops at the type's limits
// Makes a parameter broadcast against x. It has an element for each position along an axis, or else, unless
// `block` is NULL, for each run of that many along it.
Value *op_spread(Graph *g, const char *what, Value *parameter, const Value *x, int axis, const Expr *block);
// q - zero, in i32 or f32. Integer matmuls and convolutions are the ordinary ones, of these.
Value *op_center(Graph *g, Value *q, Value *zero);
Value *op_dequantize(Graph *g, Value *q, Value *scale, Value *zero); // to f32
// `steps` is a tensor divided by its scale. Integers always saturate.
Value *op_quantize(Graph *g, Type type, Value *steps, Value *zero, bool saturate);
typedef struct {
    Value *codes, *scale, *zero;
} Quantized;
Quantized op_quantize_to_fit(Graph *g, Value *x); // to u8, over the range of its elements and 0
// A matrix whose rows are cut into blocks. Codes are packed into bytes, and so are zero points of type u8.
typedef struct {
    Value *codes, *scales, *zeros; // of any shapes. The zero point defaults to the middle code
    int bits;
    const Expr *size;
} Blocks;
Value *op_dequantize_blocks(Graph *g, Blocks blocks, Shape shape);

// Packing (pack.c).

// Along the last axis, each `count` codes are the digits of a number, and these lie end to end in words.
typedef struct {
    int64_t radix, count;
} Digits;
Value *op_pack(Graph *g, Value *x, Digits digits, Type word);
Value *op_unpack(Graph *g, Value *x, Digits digits, const Expr *count);
