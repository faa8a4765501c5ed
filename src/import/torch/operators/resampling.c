// Resizing images, and sampling them on a grid.
#include "import/torch/importer.h"
#include "ops/resize.h"

// The ratio of new to old size that the model gives for an axis of space, as an f64; NULL if it gives none.
static Value *given_scale(Call *c, int axis, int rank) {
    static const char *const FROM_LAST[] = {"scales_w", "scales_h", "scales_d"};
    if (!find_argument(c, "scale_factors"))
        return optional(c, rank == 1 ? "scales" : FROM_LAST[rank - 1 - axis]);
    Values factors = tensor_list(c, "scale_factors");
    require(c, factors.count == rank, "'scale_factors' must have %d numbers", rank);
    return op_cast(c->g, TYPE_F64, factors.items[axis]);
}

// The row's formula gives where element i lies among those of the input, which are `step` apart.
static Value *upsample_axis(Graph *g, Call *c, Value *x, int axis, const Expr *size, Value *scale) {
    bool antialias = flag(c, "antialias");
    Resampling how = {(Filter)choice(c, "filter", "nearest linear cubic"), NEAREST_FLOOR,
                      antialias ? -0.5 : -0.75, .exclude_outside = antialias};
    const Expr *times = expr_exact_quotient(g->arith, size, x->shape.at[axis]);
    if (times && expr_is(times, 1) && !scale) return x;
    Value *old = op_size_as(g, TYPE_F32, x->shape.at[axis]), *new = op_size_as(g, TYPE_F32, size);
    Value *step = flag(c, "align_corners")
                      ? FORMULA(g, "m > 1 ? (n - 1) / (m - 1) : 0", {"n", old}, {"m", new})
                  : scale ? op_cast(g, TYPE_F32, FORMULA(g, "1 / scale", {"scale", scale}))
                          : op_div(g, old, new);
    // These two filters copy an axis whose size stays, whatever the scale was.
    if (scale && (how.filter == FILTER_LINEAR || antialias))
        step = op_where(
            g, op_full(g, (Shape){0}, scalar_condition(g, expr_eq(g->arith, size, x->shape.at[axis]))),
            op_scalar(g, TYPE_F32, 1), step);
    if (antialias) how.shrink = FORMULA(g, "1 / step", {"step", step});
    Value *coordinates = FORMULA(g, flag(c, "align_corners") && !antialias ? "i * step" : c->op->formula,
                                 {"i", op_cast(g, TYPE_F32, op_iota(g, size))}, {"step", step});
    return op_resample(g, x, axis, coordinates, &how);
}

static Value *upsample(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    require_rank(g, "the input", x, 3, 5);
    int rank = x->shape.rank - 2;
    for (int k = rank - 1; k >= 0; k--) {
        Value *scale = given_scale(c, k, rank);
        require(g, scale || find_argument(c, "output_size"), "it needs sizes or scales");
        const Expr *size = find_argument(c, "output_size") ? for_each_axis(c, "output_size", rank).at[k]
                                                           : scaled_size(g, x->shape.at[2 + k], scale);
        ensure(g, expr_lt(g->arith, expr_int(g->arith, 0), size), "it cannot resample to the size %E", size);
        x = upsample_axis(g, c, x, 2 + k, size, scale);
    }
    return x;
}

static Value *grid_sample(Graph *g, Call *c) {
    static const Filter FILTERS[] = {FILTER_LINEAR, FILTER_NEAREST, FILTER_CUBIC};
    int64_t filter = constant_integer(c, "interpolation_mode"), outside = constant_integer(c, "padding_mode");
    require(
        g, filter >= 0 && filter < COUNT_OF(FILTERS) && outside >= OUTSIDE_ZERO && outside <= OUTSIDE_REFLECT,
        "its modes must be from 0 to 2");
    return op_grid_sample(g, tensor(c, "self"), tensor(c, "grid"), FILTERS[filter], (Outside)outside,
                          flag(c, "align_corners"));
}

#define UPSAMPLE "self output_size? align_corners? scale_factors? scales? scales_d? scales_h? scales_w? "
#define CENTERED .formula = "(i + 0.5) * step - 0.5"

// clang-format off
const Operator ATEN_RESAMPLING[] = {
    {"grid_sampler grid_sampler_2d grid_sampler_3d", "self grid interpolation_mode padding_mode align_corners",
     grid_sample},
    {"upsample_nearest1d upsample_nearest2d upsample_nearest3d",
     UPSAMPLE "filter=nearest",                            upsample, .formula = "i * step"},
    {"_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d",
     UPSAMPLE "filter=nearest",                            upsample, .formula = "(i + 0.5) * step"},
    {"upsample_linear1d upsample_bilinear2d upsample_trilinear3d", UPSAMPLE "filter=linear", upsample, CENTERED},
    {"upsample_bicubic2d",      UPSAMPLE "filter=cubic",              upsample, CENTERED},
    {"_upsample_bilinear2d_aa", UPSAMPLE "filter=linear antialias=1", upsample, CENTERED},
    {"_upsample_bicubic2d_aa",  UPSAMPLE "filter=cubic antialias=1",  upsample, CENTERED},
    {0},
};
// clang-format on
