// Sampling a tensor between its elements.
#pragma once

#include "ops/window.h"

typedef enum { FILTER_NEAREST, FILTER_LINEAR, FILTER_CUBIC } Filter;
typedef enum { NEAREST_HALF_DOWN, NEAREST_HALF_UP, NEAREST_FLOOR, NEAREST_CEIL } Nearest;
typedef struct {
    Filter filter;
    Nearest nearest;
    double cubic_slope;   // of the cubic filter, at distance 1
    Value *shrink;        // the f32 ratio of new to old size, to antialias by; NULL not to
    bool exclude_outside; // leave out taps past the border, which otherwise repeat the edge
} Resampling;
// Samples an axis at `coordinates`, an f32 vector in which element k lies at k.
Value *op_resample(Graph *g, Value *x, int axis, Value *coordinates, const Resampling *how);
// floor(size * scale), for a float scale. It stays symbolic for the usual scales, which are exact fractions.
const Expr *scaled_size(Graph *g, const Expr *size, Value *scale);
typedef enum { OUTSIDE_ZERO, OUTSIDE_EDGE, OUTSIDE_REFLECT } Outside;
// Samples [batch, channels, space...] at places in pixels: a tensor of [batch, result space...] for each axis
// of space, in order.
Value *op_sample(Graph *g, Value *x, Value *const *places, Filter filter, Outside outside,
                 bool align_corners);

// On grids that data decides (grids.c).

// op_sample at the points of [batch, result space..., axis of space]. Coordinates run from -1 to 1, and the
// last axis of space comes first.
Value *op_grid_sample(Graph *g, Value *x, Value *grid, Filter filter, Outside outside, bool align_corners);
// The grid for op_grid_sample that matrices of [batch, rank, rank + 1] make of a regular one.
Value *op_affine_grid(Graph *g, Value *matrices, Shape space, bool align_corners);
// The taps of windows, moved by [batch, (group, tap, axis), counts...]: [batch, group, channel, tap,
// counts...].
Value *op_deformed_windows(Graph *g, Value *x, Value *offsets, const Expr *groups, const Window *window);
