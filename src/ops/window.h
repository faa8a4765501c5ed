// Sliding windows over [batch, channels, space...].
#pragma once

#include "ops/ops.h"

// Their geometry, and pools (window.c).

typedef struct {
    Shape kernel, strides, dilations, before, after; // each has one entry for each axis of space
    bool ceil; // a last window may hang over the padding, if it starts before it
} Window;
void window_check(Graph *g, const Window *window, const Value *x);
const Expr *window_span(Graph *g, const Window *window, int axis);
// Shares out an axis's padding. An odd one goes after, or else before.
void window_split_padding(Graph *g, Window *window, int axis, const Expr *total, bool odd_after);
// Pads so that a size n becomes ceil(n / stride).
void window_pad_same(Graph *g, Window *window, const Value *x, bool odd_after);
Shape window_counts(Graph *g, const Window *window, const Value *x); // of windows, along each axis of space
Value *window_pad(Graph *g, const Window *window, Value *x, const Scalar *fill);
// The position in padded space of element `tap` of the window `at`.
Shape window_position(Graph *g, const Window *window, Shape at, Shape tap);

// How many elements each window averages; it broadcasts against the pool's result.
Value *window_sizes(Graph *g, const Window *window, const Value *x, Type type, bool count_padding);

Value *op_pool(Graph *g, Function combine, Value *x, const Window *window);
Value *op_average_pool(Graph *g, Value *x, const Window *window, bool count_padding);
// Where the first maximum of each window lies, as a row-major offset into its channel.
Value *op_arg_max_pool(Graph *g, Value *x, const Window *window);

// Convolutions (convolve.c).

// Weights are [outputs, inputs / groups, kernel...].
Value *op_conv(Graph *g, Value *x, Value *weights, const Expr *groups, const Window *window);
// Weights are [inputs, outputs / groups, kernel...]. Padding crops the result, or extends it if negative.
Value *op_conv_transpose(Graph *g, Value *x, Value *weights, const Expr *groups, const Window *window);
// The size of a transposed convolution's result along an axis of space, before it is cropped.
const Expr *conv_transpose_size(Graph *g, const Window *window, const Value *x, int axis);
// Adds a bias for each channel. It may be NULL.
Value *op_add_bias(Graph *g, Value *y, Value *bias);

// Windows written out (columns.c).

// The windows of x as columns: [batch, (channel, tap), window]. Padding is 0.
Value *op_to_columns(Graph *g, Value *x, const Window *window);
// Adds each element where op_to_columns would have taken it from an image of this shape.
Value *op_from_columns(Graph *g, Value *columns, Shape shape, const Window *window);
// The same for [batch, windows along each axis..., kernel..., channels], in a space of this size.
Value *op_overlap_add(Graph *g, Value *windows, const Window *window, Shape space);

// Pools that give the last axes these sizes (adaptive.c).

Value *op_adaptive_pool(Graph *g, Function combine, Value *x, Shape sizes);
Value *op_adaptive_average_pool(Graph *g, Value *x, Shape sizes);
Value *op_adaptive_arg_max_pool(Graph *g, Value *x, Shape sizes); // as op_arg_max_pool
