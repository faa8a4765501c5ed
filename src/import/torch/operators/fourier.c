// Fourier transforms, and the ways into and out of complex tensors.
#include "ops/fourier.h"
#include "import/torch/importer.h"

static Value *same_parts(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    Shape outer = shape_part(&x->shape, 0, checked_axis(g, -1, x->shape.rank));
    ensure_shape(g, "the input", x, shape_join(g, outer, shape_filled(g, 1, 2)));
    return x;
}

static Value *from_parts(Graph *g, Call *c) { return join_parts(g, tensor(c, "real"), tensor(c, "imag")); }

static Integers transformed_axes(Graph *g, Call *c, const Value *x) {
    Integers axes = constant_axes(c, "dim", x->shape.rank - 1, 0);
    require(g, axes.count, "'dim' must name an axis");
    return axes;
}

// The normalization is the power of sqrt(length) to divide by. An inverse has been divided by the length.
static Value *transform(Graph *g, Call *c, Value *x, int axis, Fourier how) {
    int64_t normalization = constant_integer(c, "normalization");
    require(g, normalization >= 0 && normalization <= 2, "'normalization' must be 0, 1 or 2");
    Value *y = op_fourier(g, x, axis, how);
    double power = how.inverse - (double)normalization / 2;
    if (power == 0) return y;
    Value *length = op_size_as(g, TYPE_F64, how.length);
    return op_mul(g, y, op_cast(g, y->type, op_pow(g, length, op_scalar(g, TYPE_F64, power))));
}

static Value *transform_all(Graph *g, Call *c, Value *x, Integers axes, bool inverse) {
    each (axis, axes) x = transform(g, c, x, (int)*axis, (Fourier){x->shape.at[*axis], inverse});
    return x;
}

static Value *complex_to_complex(Graph *g, Call *c) {
    Value *x = op_widen(g, tensor(c, "self"));
    return transform_all(g, c, x, constant_axes(c, "dim", x->shape.rank - 1, 0), !flag(c, "forward"));
}

// In these two, the axis that is named last is the one that may have only one side.

static Value *real_to_complex(Graph *g, Call *c) {
    Value *x = op_widen(g, tensor(c, "self"));
    x = op_unsqueeze(g, x, one_axis(x->shape.rank));
    Integers axes = transformed_axes(g, c, x);
    int last = (int)axes.items[--axes.count];
    x = transform(g, c, x, last, (Fourier){x->shape.at[last], .one_sided = flag(c, "onesided")});
    return transform_all(g, c, x, axes, false);
}

static Value *complex_to_real(Graph *g, Call *c) {
    Value *x = op_widen(g, tensor(c, "self"));
    Integers axes = transformed_axes(g, c, x);
    int last = (int)axes.items[--axes.count];
    x = transform_all(g, c, x, axes, true);
    x = transform(g, c, x, last, (Fourier){one_size(c, "last_dim_size"), .inverse = true, .one_sided = true});
    return op_squeeze(g, x, one_axis(x->shape.rank - 1));
}

// clang-format off
const Operator ATEN_FOURIER[] = {
    {"_fft_c2c",                     "self dim normalization forward",       complex_to_complex, .traits = WITH_PARTS},
    {"_fft_c2r",                     "self dim normalization last_dim_size", complex_to_real,    .traits = WITH_PARTS},
    {"_fft_r2c",                     "self dim normalization onesided",      real_to_complex,    .traits = WITH_PARTS},
    {"complex",                      "real imag",                            from_parts,         .traits = WITH_PARTS},
    {"view_as_complex view_as_real", "self",                                 same_parts,         .traits = WITH_PARTS | VIEW},
    {0},
};
// clang-format on
