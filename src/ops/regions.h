// Boxes in images: pooling what lies in them, and choosing among them.
#pragma once

#include "ops/ops.h"

typedef struct {
    Shape bins;
    double scale;    // from the boxes' units to pixels
    int64_t samples; // along each axis of a bin; 0 for one in each pixel
    bool aligned;    // pixels have their centres at halves
    bool maximum;    // of the weighted neighbours, in place of the mean of the samples
} Regions;
// RoI align. A box is (left, top, right, bottom), in the image that `images` gives for it.
Value *op_align_regions(Graph *g, Value *x, Value *boxes, Value *images, const Regions *how);
// RoI pooling: the maximum of each bin, or 0 if it has no pixels. Corners are rounded, and lie in the box.
Value *op_pool_regions(Graph *g, Value *x, Value *boxes, Value *images, Shape bins, double scale);

typedef struct {
    Value *scores;           // [batch, class, box]
    Value *low[2], *high[2]; // the edges along two axes, [batch, box]
    const Expr *most_boxes;  // for each image and class
    Value *most_overlap;     // as intersection over union
    Value *least_score;      // which is too low itself; may be NULL
} Suppression;
// Non-maximum suppression. Each row of the result is an image, a class and a box.
Value *op_suppress(Graph *g, Suppression s);
