// RoI align and RoI pooling.
#include "ops/regions.h"

// Along one axis of space, each as [region, bin, sample, the two neighbours].
typedef struct {
    Value *indices, *weights;
    Value *used;   // a region may have fewer samples than the most
    Value *counts; // of the samples in a bin
} Taps;

static Taps region_taps(Graph *g, const Regions *how, Value *boxes, const Expr *size, int axis) {
    Arith *a = g->arith;
    Type type = boxes->type;
    Value *ends[2], *bins = op_size_as(g, type, how->bins.at[axis]), *n = op_size_as(g, type, size);
    for (int k = 0; k < 2; k++) {
        Value *edge = op_scale(g, op_slice_at(g, boxes, 1, expr_int(a, 2 * k + 1 - axis)), how->scale);
        ends[k] =
            op_unsqueeze(g, op_sub(g, edge, op_scalar(g, type, how->aligned ? 0.5 : 0)), axis_range(1, 4));
    }
    Value *bin = FORMULA(g, how->aligned ? "(to - from) / bins" : "max(to - from, 1) / bins",
                         {"from", ends[0]}, {"to", ends[1]}, {"bins", bins});
    Value *counts = how->samples > 0 ? op_scalar(g, type, (double)how->samples) : op_unary(g, FN_CEIL, bin);
    Value *most = op_reduce(g, FN_MAX, op_cast(g, TYPE_I64, counts), axis_range(0, counts->shape.rank));
    const Expr *samples = expr_max(a, sizes_in(g, most).items[0], expr_int(a, 1));

    Value *sample = op_cast(g, type, op_unsqueeze(g, op_iota(g, samples), one_axis(1)));
    Value *place = op_cast(g, type, op_unsqueeze(g, op_iota(g, how->bins.at[axis]), axis_range(1, 3)));
    Value *at = FORMULA(g, "from + place * bin + (sample + 0.5) * bin / count", {"from", ends[0]},
                        {"place", place}, {"bin", bin}, {"sample", sample}, {"count", counts});
    Value *inside = FORMULA(g, "min(max(at, 0), n - 1)", {"at", at}, {"n", n});
    Value *second = op_iota(g, expr_int(a, 2));
    return (Taps){FORMULA(g, "max(min(i64(at) + second, n - 1), 0)", {"at", inside}, {"second", second},
                          {"n", op_size(g, size)}),
                  FORMULA(g, "at < -1 || at > n ? 0 : second == 1 ? x - floor(x) : 1 - (x - floor(x))",
                          {"at", at}, {"n", n}, {"x", inside}, {"second", second}),
                  op_expand(g, op_binary(g, FN_LT, sample, counts), at->shape),
                  FORMULA(g, "max(n, 1)", {"n", counts})};
}

// From [region, bin, sample, neighbour] to [region, row, column, row's two, column's two, channel].
static Value *spread_taps(Graph *g, Value *x, int axis) {
    return op_unsqueeze(
        g, x, (axis ? one_axis(1) | axis_range(3, 5) : one_axis(2) | axis_range(5, 7)) | one_axis(7));
}

static void check_regions(Graph *g, const Value *x, const Value *boxes, const Value *images,
                          const Shape *bins) {
    require_rank(g, "the input", x, 4, 4);
    require_rank(g, "the images' indices", images, 1, 1);
    ensure_shape(g, "the regions", boxes, SHAPE(images->shape.at[0], expr_int(g->arith, 4)));
    require(g, bins->rank == 2, "the bins must have 2 sizes, not %d", bins->rank);
    ensure_sizes(g, bins);
}

Value *op_align_regions(Graph *g, Value *x, Value *boxes, Value *images, const Regions *how) {
    check_regions(g, x, boxes, images, &how->bins);
    Value *wide = op_widen(g, x), *weights[2], *used[2], *count = op_scalar(g, wide->type, 1);
    Values indices = {0};
    push(g, &indices, op_unsqueeze(g, images, axis_range(1, 7)));
    for (int axis = 0; axis < 2; axis++) {
        Taps taps = region_taps(g, how, op_cast(g, wide->type, boxes), x->shape.at[2 + axis], axis);
        push(g, &indices, op_squeeze(g, spread_taps(g, taps.indices, axis), one_axis(7)));
        weights[axis] = spread_taps(g, taps.weights, axis);
        used[axis] = spread_taps(g, taps.used, axis);
        count = op_mul(g, count, taps.counts);
    }
    Value *terms =
        FORMULA(g, how->maximum ? "used && used2 ? w * w2 * x : -inf" : "used && used2 ? w * w2 * x : 0",
                {"x", op_index(g, op_move_axis(g, wide, 1, 3), indices)}, {"w", weights[0]},
                {"w2", weights[1]}, {"used", used[0]}, {"used2", used[1]});
    Value *y = op_squeeze(g, op_reduce(g, how->maximum ? FN_MAX : FN_ADD, terms, axis_range(3, 7)),
                          axis_range(3, 7));
    y = FORMULA(g, how->maximum ? "y == -inf ? 0 : y" : "y / count", {"y", y}, {"count", count});
    return op_cast(g, x->type, op_move_axis(g, y, 3, 1));
}

// The pixels of each bin along one axis, as [region, bin, pixel]. A bin with fewer than the most ends in -1s.
static Value *bin_pixels(Graph *g, Value *corners, const Expr *bins, const Expr *size, int axis) {
    static const char EDGE[] = "let at = k * (max(to - from + 1, 1) / bins) in "
                               "min(max(i64(from + (after ? ceil(at) : floor(at))), 0), n)";
    Arith *a = g->arith;
    Type type = corners->type;
    Value *from = op_narrow(g, corners, 1, expr_int(a, 1 - axis), expr_int(a, 1));
    Value *to = op_narrow(g, corners, 1, expr_int(a, 3 - axis), expr_int(a, 1));
    Value *steps = op_cast(g, type, op_iota(g, expr_offset(a, bins, 1))), *edges[2];
    for (int after = 0; after < 2; after++) {
        Value *edge = FORMULA(g, EDGE, {"from", from}, {"to", to}, {"bins", op_size_as(g, type, bins)},
                              {"k", op_narrow(g, steps, 0, expr_int(a, after), bins)},
                              {"n", op_size(g, size)}, {"after", op_scalar(g, TYPE_BOOL, after)});
        edges[after] = op_unsqueeze(g, edge, one_axis(2));
    }
    Value *longest = op_reduce(g, FN_MAX, op_sub(g, edges[1], edges[0]), axis_range(0, 3));
    const Expr *most = expr_max(a, sizes_in(g, longest).items[0], expr_int(a, 0));
    return FORMULA(g, "start + k < end ? start + k : -1", {"start", edges[0]}, {"end", edges[1]},
                   {"k", op_iota(g, most)});
}

Value *op_pool_regions(Graph *g, Value *x, Value *boxes, Value *images, Shape bins, double scale) {
    check_regions(g, x, boxes, images, &bins);
    Value *corners = FORMULA(g, "trunc(x) + trunc(2 * (x - trunc(x)))", // halves round away from zero
                             {"x", op_scale(g, op_widen(g, boxes), scale)});
    // All are [region, row, column, row's pixel, column's pixel].
    Value *indices[] = {
        op_unsqueeze(g, images, axis_range(1, 5)),
        op_unsqueeze(g, bin_pixels(g, corners, bins.at[0], x->shape.at[2], 0), one_axis(2) | one_axis(4)),
        op_unsqueeze(g, bin_pixels(g, corners, bins.at[1], x->shape.at[3], 1), one_axis(1) | one_axis(3))};
    Value *used = FORMULA(g, "row >= 0 && column >= 0", {"row", indices[1]}, {"column", indices[2]});
    used = op_unsqueeze(g, used, one_axis(5));
    Value *pixels = op_index(g, op_move_axis(g, x, 1, 3), (Values){indices, COUNT_OF(indices)});
    AxisSet in_bin = axis_range(3, 5);
    Value *y = op_reduce(g, FN_MAX, FORMULA(g, "used ? x : -inf", {"used", used}, {"x", pixels}), in_bin);
    y = FORMULA(g, "any ? y : 0", {"any", op_reduce(g, FN_OR, used, in_bin)}, {"y", y});
    return op_move_axis(g, op_squeeze(g, y, in_bin), 3, 1);
}
