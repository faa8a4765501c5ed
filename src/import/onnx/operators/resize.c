// Resize and Upsample. Coordinates are computed in f32, as other runtimes do, since that decides ties.
#include "ops/resize.h"
#include "import/onnx/importer.h"

typedef enum {
    HALF_PIXEL,
    PYTORCH_HALF_PIXEL,
    SYMMETRIC,
    ALIGN_CORNERS,
    ASYMMETRIC,
    CROP,
    TF_HALF_PIXEL,
    OLD_NEAREST
} Mapping;

// Where element i of the m in the result lies among the n of the input.
static const char *const COORDINATES[] = {
    [HALF_PIXEL] = "(i + 0.5) / scale - 0.5",
    [PYTORCH_HALF_PIXEL] = "m > 1 ? (i + 0.5) / scale - 0.5 : 0",
    [SYMMETRIC] = "n / 2 * (1 - m / (scale * n)) + (i + 0.5) / scale - 0.5",
    [ALIGN_CORNERS] = "m > 1 ? i * (n - 1) / (m - 1) : 0",
    [ASYMMETRIC] = "i / scale",
    [CROP] = "m > 1 ? low * (n - 1) + i * (high - low) * (n - 1) / (m - 1) : 0.5 * (low + high) * (n - 1)",
    [TF_HALF_PIXEL] = "(i + 0.5) / scale",
    [OLD_NEAREST] = "scale < 1 ? ceil(i / scale) : i / scale",
};

typedef struct {
    int axis;
    const Expr *size;
    Value *scale, *low, *high;
} Target;
typedef Vec(Target) Targets;

// A list that is not needed may be written as an empty one.
static Value *list_if_given(Graph *g, Call *c, const char *name, int length) {
    Value *list = optional(c, name);
    if (!list || shape_static_count(&list->shape) == 0) return NULL;
    ensure_shape(g, name, list, shape_filled(g, 1, length));
    return list;
}

static Value *real_at(Graph *g, Value *list, int position) {
    return op_fold(g, op_cast(g, TYPE_F32, op_take(g, list, op_scalar(g, TYPE_I64, position), 0)));
}

static void keep_aspect_ratio(Graph *g, const Value *x, Targets targets, Function extreme) {
    Value *scale = targets.items[0].scale;
    each (target, targets) scale = op_binary(g, extreme, scale, target->scale);
    each (target, targets) {
        Value *size = FORMULA(g, "n * scale + 0.5", {"n", op_size_as(g, TYPE_F32, x->shape.at[target->axis])},
                              {"scale", scale});
        target->size = sizes_in(g, op_cast(g, TYPE_I64, size)).items[0];
        target->scale = scale;
    }
}

static Targets read_targets(Graph *g, Call *c, Mapping mapping) {
    Value *x = tensor(c, "x");
    Integers axes = constant_axes(c, "axes", x->shape.rank, x->shape.rank);
    Value *scales = list_if_given(g, c, "scales", axes.count),
          *sizes = list_if_given(g, c, "sizes", axes.count);
    Value *roi = mapping == CROP ? list_if_given(g, c, "roi", 2 * axes.count) : NULL;
    require(g, !scales != !sizes, "it must have either 'scales' or 'sizes'");
    Targets targets = {0};
    for (int k = 0; k < axes.count; k++) {
        Target target = {(int)axes.items[k]};
        const Expr *old = x->shape.at[target.axis];
        if (scales) {
            target.scale = real_at(g, scales, k);
            target.size = scaled_size(g, old, target.scale);
        } else {
            target.size = size_list(c, "sizes").items[k];
            const Expr *ratio = expr_exact_quotient(g->arith, target.size, old);
            target.scale =
                ratio ? op_size_as(g, TYPE_F32, ratio)
                      : op_div(g, op_size_as(g, TYPE_F32, target.size), op_size_as(g, TYPE_F32, old));
        }
        target.low = roi ? real_at(g, roi, k) : op_scalar(g, TYPE_F32, 0);
        target.high = roi ? real_at(g, roi, axes.count + k) : op_scalar(g, TYPE_F32, 1);
        push(g, &targets, target);
    }
    if (sizes && targets.count) {
        int policy = choice(c, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
        if (policy) keep_aspect_ratio(g, x, targets, policy == 1 ? FN_MIN : FN_MAX);
    }
    return targets;
}

static bool is_constant(Graph *g, Value *x, double value) {
    return only_element(g, x) == scalar_of(g, x->type, value);
}

// How many times resizing an axis repeats each element, if that is all that it does; otherwise NULL.
static const Expr *repeats(Graph *g, const Value *x, const Target *target, Mapping mapping,
                           const Resampling *how) {
    const Expr *old = x->shape.at[target->axis];
    const Expr *times =
        target->size == old ? expr_int(g->arith, 1) : expr_exact_quotient(g->arith, target->size, old);
    if (!times || !expr_is_constant(times) || !is_constant(g, target->scale, (double)times->constant))
        return NULL;
    if (expr_is(times, 1))
        return is_constant(g, target->low, 0) && is_constant(g, target->high, 1) ? times : NULL;
    bool floors = (mapping == ASYMMETRIC || mapping == OLD_NEAREST) && how->nearest == NEAREST_FLOOR;
    bool centers = mapping <= SYMMETRIC && how->nearest <= NEAREST_HALF_UP;
    return how->filter == FILTER_NEAREST && (floors || centers) ? times : NULL;
}

static Value *resize_as(Graph *g, Call *c, Mapping mapping, Resampling how) {
    Value *x = tensor(c, "x"), *outside = op_scalar(g, TYPE_BOOL, 0);
    Targets targets = read_targets(g, c, mapping);
    each (target, targets) {
        const Expr *times = repeats(g, x, target, mapping, &how);
        if (times) {
            x = op_repeat(g, x, target->axis, times);
            continue;
        }
        ensure_sizes(g, &SHAPE(target->size));
        Value *n = op_size_as(g, TYPE_F32, x->shape.at[target->axis]);
        Value *at = FORMULA(g, COORDINATES[mapping], {"i", op_cast(g, TYPE_F32, op_iota(g, target->size))},
                            {"n", n}, {"m", op_size_as(g, TYPE_F32, target->size)}, {"scale", target->scale},
                            {"low", target->low}, {"high", target->high});
        how.shrink = flag(c, "antialias") ? target->scale : NULL;
        x = op_resample(g, x, target->axis, at, &how);
        if (mapping != CROP) continue;
        at = op_along_axis(g, at, x, target->axis);
        outside = FORMULA(g, "outside || at < 0 || at > n - 1", {"outside", outside}, {"at", at}, {"n", n});
    }
    if (mapping != CROP) return x;
    return op_where(g, outside, op_scalar(g, x->type, constant_real(c, "extrapolation_value")), x);
}

static Value *resize(Graph *g, Call *c) {
    Mapping mapping =
        (Mapping)choice(c, "coordinate_transformation_mode",
                        "half_pixel pytorch_half_pixel half_pixel_symmetric align_corners asymmetric "
                        "tf_crop_and_resize tf_half_pixel_for_nn");
    Resampling how = {(Filter)choice(c, "mode", "nearest linear cubic"),
                      (Nearest)choice(c, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil"),
                      constant_real(c, "cubic_coeff_a"), .exclude_outside = flag(c, "exclude_outside")};
    return resize_as(g, c, mapping, how);
}

static Value *upsample(Graph *g, Call *c) {
    bool linear = choice(c, "mode", "nearest linear bilinear");
    return resize_as(g, c, linear ? ASYMMETRIC : OLD_NEAREST,
                     (Resampling){linear ? FILTER_LINEAR : FILTER_NEAREST, NEAREST_FLOOR});
}

// clang-format off
const Operator RESIZE_OPERATORS[] = {
    {"Resize",   10, "x scales; mode=nearest", upsample},
    {"Resize",   11, "x roi? scales? sizes?; axes? mode=nearest nearest_mode=round_prefer_floor antialias=0 "
                     "coordinate_transformation_mode=half_pixel cubic_coeff_a=-0.75 exclude_outside=0 "
                     "extrapolation_value=0.0 keep_aspect_ratio_policy=stretch", resize},
    {"Upsample", 7,  "x; scales mode=nearest", upsample},
    {"Upsample", 9,  "x scales; mode=nearest", upsample},
    {0},
};
// clang-format on
