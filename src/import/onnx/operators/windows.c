// Convolutions and pools.
#include "import/onnx/importer.h"

typedef enum { PAD_AS_GIVEN, PAD_SAME_UPPER, PAD_SAME_LOWER, PAD_VALID } AutoPad;

static AutoPad auto_pad(Call *c) {
    return (AutoPad)choice(c, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID");
}

static bool pads_same(Call *c) { return auto_pad(c) == PAD_SAME_UPPER || auto_pad(c) == PAD_SAME_LOWER; }

static Shape sizes_or(Call *c, const char *name, Shape otherwise) {
    return optional(c, name) ? size_shape(c, name) : otherwise;
}

// The window as the attributes give it, before any automatic padding.
static Window given_window(Graph *g, Call *c) {
    Value *x = tensor(c, "x"), *weights = optional(c, "weights");
    int rank = x->shape.rank - 2;
    Shape ones = shape_filled(g, rank, 1), none = shape_filled(g, rank, 0);
    Window window = {
        .before = none, .after = none, .ceil = flag(c, "ceil_mode") && auto_pad(c) == PAD_AS_GIVEN};
    window.kernel =
        sizes_or(c, "kernel_shape", weights ? shape_part(&weights->shape, 2, weights->shape.rank) : ones);
    window.strides = sizes_or(c, "strides", ones);
    window.dilations = sizes_or(c, "dilations", ones);
    window_check(g, &window, x);
    if (!optional(c, "pads") || auto_pad(c) != PAD_AS_GIVEN) return window;

    Exprs pads = size_list(c, "pads");
    require(g, pads.count == 2 * rank, "'pads' must have %d sizes, not %d", 2 * rank, pads.count);
    for (int k = 0; k < rank; k++) {
        window.before.at[k] = pads.items[k];
        window.after.at[k] = pads.items[rank + k];
    }
    return window;
}

static Window window_of(Graph *g, Call *c) {
    Window window = given_window(g, c);
    if (pads_same(c)) window_pad_same(g, &window, tensor(c, "x"), auto_pad(c) == PAD_SAME_UPPER);
    return window;
}

typedef Value *Convolution(Graph *g, Value *x, Value *weights, const Expr *groups, const Window *window);

static Value *convolve(Graph *g, Call *c, Convolution *apply, const Window *window) {
    Value *x = tensor(c, "x"), *bias = optional(c, "bias");
    Value *y = apply(g, op_widen(g, x), op_widen(g, tensor(c, "weights")), one_size(c, "group"), window);
    if (bias) y = op_add(g, y, op_per_channel(g, "the bias", op_widen(g, bias), y));
    return op_cast(g, x->type, y);
}

static Value *conv(Graph *g, Call *c) {
    Window window = window_of(g, c);
    return convolve(g, c, op_conv, &window);
}

static Value *conv_transpose(Graph *g, Call *c) {
    Arith *a = g->arith;
    Value *x = tensor(c, "x");
    Window window = given_window(g, c);
    int rank = window.kernel.rank;
    Shape extra = sizes_or(c, "output_padding", shape_filled(g, rank, 0)), wanted = window.strides;
    for (int k = 0; k < rank; k++) wanted.at[k] = expr_mul(a, x->shape.at[2 + k], window.strides.at[k]);
    wanted = sizes_or(c, "output_shape", wanted);
    require(g, extra.rank == rank && wanted.rank == rank,
            "'output_padding' and 'output_shape' must have %d sizes", rank);
    for (int k = 0; k < rank; k++) {
        if (optional(c, "output_shape") || pads_same(c)) {
            // A result larger than the windows reach grows at its end.
            const Expr *size = expr_add(a, conv_transpose_size(g, &window, x, k), extra.at[k]);
            const Expr *excess = expr_sub(a, size, wanted.at[k]);
            window_split_padding(g, &window, k, expr_max(a, excess, expr_int(a, 0)),
                                 auto_pad(c) == PAD_SAME_UPPER);
            window.after.at[k] = expr_sub(a, excess, window.before.at[k]);
        }
        window.after.at[k] = expr_sub(a, window.after.at[k], extra.at[k]);
    }
    return convolve(g, c, op_conv_transpose, &window);
}

// Turns offsets into a channel into offsets into all of x, with the axes of space reversed if so asked.
static Value *tensor_offsets(Graph *g, Value *offsets, const Value *x, bool column_major) {
    Shape space = shape_part(&x->shape, 2, x->shape.rank), planes = shape_part(&x->shape, 0, 2);
    const Expr *area = shape_count(g, &space);
    if (column_major) {
        Shape position = unflatten(g, g->axes[0], &space);
        const Expr *offset = expr_int(g->arith, 0);
        for (int k = space.rank - 1; k >= 0; k--)
            offset = expr_add(g->arith, expr_mul(g->arith, offset, space.at[k]), position.at[k]);
        offsets = op_gather(g, graph_compute(g, SHAPE(area), scalar_index(g, offset)), offsets, 0);
    }
    Value *starts = op_mul(g, op_iota(g, shape_count(g, &planes)), op_size(g, area));
    return op_add(g, offsets, op_reshape(g, starts, shape_join(g, planes, shape_filled(g, space.rank, 1))));
}

static Value *max_pool(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    Window window = window_of(g, c);
    if (wants_output(c, 1))
        set_output(c, 1, tensor_offsets(g, op_arg_max_pool(g, x, &window), x, flag(c, "storage_order")));
    return op_pool(g, FN_MAX, x, &window);
}

static Value *average_pool(Graph *g, Call *c) {
    Window window = window_of(g, c);
    return op_average_pool(g, tensor(c, "x"), &window, flag(c, "count_include_pad"));
}

static AxisSet space_axes(Graph *g, const Value *x) {
    require_rank(g, "the input", x, 2, MAX_RANK);
    return axis_range(2, x->shape.rank);
}

static Value *global_average_pool(Graph *g, Call *c) {
    return op_mean(g, tensor(c, "x"), space_axes(g, tensor(c, "x")));
}

static Value *global_max_pool(Graph *g, Call *c) {
    return op_reduce(g, FN_MAX, tensor(c, "x"), space_axes(g, tensor(c, "x")));
}

// Over all of space, unless there is a kernel.
static Value *lp_pool(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    double p = constant_real(c, "p");
    Value *sums = op_pow(g, op_unary(g, FN_ABS, op_widen(g, x)), op_scalar(g, TYPE_F64, p));
    if (optional(c, "kernel_shape")) {
        Window window = window_of(g, c);
        sums = op_pool(g, FN_ADD, sums, &window);
    } else {
        sums = op_reduce(g, FN_ADD, sums, space_axes(g, x));
    }
    return op_cast(g, x->type, op_pow(g, sums, op_scalar(g, TYPE_F64, 1 / p)));
}

#define WINDOW "auto_pad=NOTSET dilations? pads? strides? "
#define POOL "x; " WINDOW "kernel_shape ceil_mode=0 "
#define CONV "x weights bias?; " WINDOW "kernel_shape? group=1 "

// clang-format off
const Operator WINDOW_OPERATORS[] = {
    {"AveragePool",       1, POOL "count_include_pad=0",           average_pool},
    {"Conv",              1, CONV,                                 conv},
    {"ConvTranspose",     1, CONV "output_padding? output_shape?", conv_transpose},
    {"GlobalAveragePool", 1, "x",                                  global_average_pool},
    {"GlobalLpPool",      2, "x; p=2",                             lp_pool},
    {"GlobalMaxPool",     1, "x",                                  global_max_pool},
    {"LpPool",            2, POOL "p=2",                           lp_pool},
    {"MaxPool",           1, POOL "storage_order=0",               max_pool},
    {0},
};
// clang-format on
