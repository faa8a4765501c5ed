// The windows of a convolution, for schedules that need more than its form as a matmul.
#pragma once

#include "ir/forms.h"

// The left side reads input `stride * output + dilation * tap`. Each of the three is one axis, or none.
typedef struct {
    Axes inputs, outputs, taps;
    int64_t stride, dilation;
} Window;

// y[images, outputs, filters] = sum(taps, channels: image[images, inputs, channels] * right[filters, taps,
// channels]) A convolution with one window has no axes in the first. One with more has the rest among its
// images and channels.
typedef struct {
    const Scalar *image;
    Axes images, channels, filters;
    Window windows[2];
} Convolution;

// False if it has groups, or no window. An axis with both a stride and a dilation makes none.
bool match_convolution(Graph *g, const Matmul *matmul, Convolution *convolution);
// Without strides or dilations, as Winograd's transform needs it.
bool is_three_by_three(Graph *g, const Convolution *convolution);
