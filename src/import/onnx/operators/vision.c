// Grids, regions and boxes in images.
#include "import/onnx/importer.h"
#include "ops/regions.h"
#include "ops/resize.h"
#include "ops/window.h"

static Value *grid_sample(Graph *g, Call *c) {
    Filter filter =
        (Filter)choice(c, "mode", c->op->since < 20 ? "nearest bilinear bicubic" : "nearest linear cubic");
    return op_grid_sample(g, tensor(c, "x"), tensor(c, "grid"), filter,
                          (Outside)choice(c, "padding_mode", "zeros border reflection"),
                          flag(c, "align_corners"));
}

static Value *affine_grid(Graph *g, Call *c) {
    Shape size = size_shape(c, "size");
    require(g, size.rank == 4 || size.rank == 5, "'size' must have 4 or 5 sizes, not %d", size.rank);
    return op_affine_grid(g, tensor(c, "theta"), shape_part(&size, 2, size.rank), flag(c, "align_corners"));
}

static Value *roi_align(Graph *g, Call *c) {
    Regions how = {SHAPE(one_size(c, "output_height"), one_size(c, "output_width")),
                   constant_real(c, "spatial_scale"), constant_integer(c, "sampling_ratio"),
                   choice(c, "coordinate_transformation_mode", "output_half_pixel half_pixel"),
                   choice(c, "mode", "avg max")};
    return op_align_regions(g, tensor(c, "x"), tensor(c, "rois"), tensor(c, "images"), &how);
}

// Each region is the index of an image, and then a box.
static Value *roi_pool(Graph *g, Call *c) {
    Arith *a = g->arith;
    Value *regions = tensor(c, "rois");
    require_rank(g, "the regions", regions, 2, 2);
    ensure_shape(g, "the regions", regions, SHAPE(regions->shape.at[0], expr_int(a, 5)));
    Value *images = op_cast(g, TYPE_I64, op_slice_at(g, regions, 1, expr_int(a, 0)));
    return op_pool_regions(g, tensor(c, "x"), op_narrow(g, regions, 1, expr_int(a, 1), expr_int(a, 4)),
                           images, size_shape(c, "pooled_shape"), constant_real(c, "spatial_scale"));
}

static Value *threshold(Graph *g, Call *c, const char *name) {
    return optional(c, name) ? op_reshape(g, tensor(c, name), (Shape){0}) : NULL;
}

static Value *suppress(Graph *g, Call *c) {
    Arith *a = g->arith;
    Value *boxes = tensor(c, "boxes"), *scores = tensor(c, "scores");
    require_rank(g, "the scores", scores, 3, 3);
    ensure_shape(g, "the boxes", boxes, SHAPE(scores->shape.at[0], scores->shape.at[2], expr_int(a, 4)));
    Suppression s = {.scores = scores,
                     .most_boxes = optional(c, "most") ? one_size(c, "most") : expr_int(a, 0)};
    s.most_overlap = optional(c, "iou") ? threshold(g, c, "iou") : op_scalar(g, scores->type, 0);
    s.least_score = threshold(g, c, "least");
    bool centered = flag(c, "center_point_box");
    for (int k = 0; k < 2; k++) {
        Operand pair[] = {{"a", op_slice_at(g, boxes, 2, expr_int(a, k))},
                          {"b", op_slice_at(g, boxes, 2, expr_int(a, k + 2))}};
        s.low[k] = op_formula(g, centered ? "a - b / 2" : "min(a, b)", 2, pair);
        s.high[k] = op_formula(g, centered ? "a + b / 2" : "max(a, b)", 2, pair);
    }
    return op_suppress(g, s);
}

static Value *deform_conv(Graph *g, Call *c) {
    Value *x = tensor(c, "x"), *weights = tensor(c, "weights"), *mask = optional(c, "mask"),
          *bias = optional(c, "bias");
    Window window = window_of(g, c);
    const Expr *groups = one_size(c, "offset_group");
    Value *taps = op_deformed_windows(g, x, tensor(c, "offsets"), groups, &window);
    if (mask) {
        Shape shape = taps->shape;
        shape.at[2] = expr_int(g->arith, 1);
        taps = op_mul(g, taps, op_reshape(g, op_widen(g, mask), shape));
    }
    // What is left is a convolution of single pixels, whose channels are the taps.
    ensure_shape(g, "the weights", weights, shape_join(g, shape_part(&weights->shape, 0, 2), window.kernel));
    Shape ones = shape_filled(g, window.kernel.rank, 1), none = shape_filled(g, ones.rank, 0);
    weights = op_unsqueeze(g, op_flatten(g, op_widen(g, weights), 1, weights->shape.rank),
                           axis_range(2, x->shape.rank));
    Value *y = op_conv(g, op_flatten(g, taps, 1, 4), weights, one_size(c, "group"),
                       &(Window){ones, ones, ones, none, none});
    return op_cast(g, x->type, op_add_bias(g, y, bias));
}

#define GRID_SAMPLE "x grid; align_corners=0 padding_mode=zeros "
#define ROI_ALIGN "x rois images; mode=avg output_height=1 output_width=1 sampling_ratio=0 spatial_scale=1.0 "

// clang-format off
const Operator VISION_OPERATORS[] = {
    {"AffineGrid",        20, "theta size; align_corners=0",                                     affine_grid},
    {"DeformConv", 19, "x weights offsets bias? mask?; " CONV_ATTRIBUTES "offset_group=1", deform_conv},
    {"GridSample",        16, GRID_SAMPLE "mode=bilinear",                                       grid_sample},
    {"GridSample",        20, GRID_SAMPLE "mode=linear",                                         grid_sample},
    {"MaxRoiPool",        1,  "x rois; pooled_shape spatial_scale=1.0",                          roi_pool},
    {"NonMaxSuppression", 10, "boxes scores most? iou? least?; center_point_box=0",              suppress},
    {"RoiAlign",          10, ROI_ALIGN "coordinate_transformation_mode=output_half_pixel",      roi_align},
    {"RoiAlign",          16, ROI_ALIGN "coordinate_transformation_mode=half_pixel",             roi_align},
    {0},
};
// clang-format on
