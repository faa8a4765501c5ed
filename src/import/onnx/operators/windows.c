// Convolutions and pools.
#include "import/onnx/importer.h"
#include "ops/window.h"

typedef enum { PAD_AS_GIVEN, PAD_SAME_UPPER, PAD_SAME_LOWER, PAD_VALID } AutoPad;

static AutoPad auto_pad(Call *c) {
    return (AutoPad)choice(c, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID");
}

static bool pads_same(Call *c) { return auto_pad(c) == PAD_SAME_UPPER || auto_pad(c) == PAD_SAME_LOWER; }

static Shape sizes_or(Call *c, const char *name, Shape otherwise) {
    return optional(c, name) ? size_shape(c, name) : otherwise;
}

// The window as the attributes give it, before any automatic padding.
static Window given_window(Graph *g, Call *c, const Value *x) {
    Value *weights = optional(c, "weights");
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

Window window_of(Graph *g, Call *c) {
    Window window = given_window(g, c, tensor(c, "x"));
    if (pads_same(c)) window_pad_same(g, &window, tensor(c, "x"), auto_pad(c) == PAD_SAME_UPPER);
    return window;
}

typedef Value *Convolution(Graph *g, Value *x, Value *weights, const Expr *groups, const Window *window);

static Value *convolve(Graph *g, Call *c, Convolution *apply, const Window *window) {
    Value *x = tensor(c, "x"), *bias = optional(c, "bias");
    Value *y = apply(g, op_widen(g, x), op_widen(g, tensor(c, "weights")), one_size(c, "group"), window);
    return op_cast(g, x->type, op_add_bias(g, y, bias));
}

static Value *conv(Graph *g, Call *c) {
    Window window = window_of(g, c);
    return convolve(g, c, op_conv, &window);
}

static Value *conv_transpose(Graph *g, Call *c) {
    Arith *a = g->arith;
    Value *x = tensor(c, "x");
    Window window = given_window(g, c, x);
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

static Value *max_unpool(Graph *g, Call *c) {
    Arith *a = g->arith;
    Value *x = tensor(c, "x"), *indices = tensor(c, "indices");
    Window window = given_window(g, c, x);
    Shape shape = x->shape;
    for (int k = 0; k < window.kernel.rank; k++)
        shape.at[2 + k] = expr_sub(a, conv_transpose_size(g, &window, x, k),
                                   expr_add(a, window.before.at[k], window.after.at[k]));
    shape = sizes_or(c, "output_shape", shape);
    ensure_shape(g, "the indices", indices, x->shape);
    Value *zeros = op_flatten(g, op_zeros(g, x->type, shape), 0, shape.rank);
    indices = op_flatten(g, indices, 0, x->shape.rank);
    return op_reshape(
        g, op_scatter_elements(g, zeros, indices, op_flatten(g, x, 0, x->shape.rank), 0, MERGE_REPLACE),
        shape);
}

static Value *columns_to_image(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    require_rank(g, "the input", x, 3, 3);
    Shape space = size_shape(c, "image_shape");
    Value *image = op_zeros(g, x->type, shape_join(g, shape_filled(g, 2, 1), space));
    Window window = given_window(g, c, image);
    const Expr *channels =
        divide_evenly(g, "the height of the columns", x->shape.at[1], shape_count(g, &window.kernel));
    return op_from_columns(g, x, shape_join(g, SHAPE(x->shape.at[0], channels), space), &window);
}

static Value *causal_conv(Graph *g, Call *c) {
    Value *x = tensor(c, "x"), *weights = tensor(c, "weights"), *bias = optional(c, "bias");
    require_rank(g, "the input", x, 3, 3);
    require_rank(g, "the weights", weights, 3, 3);
    Shape none = shape_filled(g, 1, 0);
    Window window = {SHAPE(weights->shape.at[2]), shape_filled(g, 1, 1), SHAPE(one_size(c, "dilation")), none,
                     none};
    window_check(g, &window, x);
    Shape shape =
        SHAPE(x->shape.at[0], x->shape.at[1], expr_offset(g->arith, window_span(g, &window, 0), -1));
    Value *past = optional(c, "past") ? tensor(c, "past") : op_zeros(g, x->type, shape);
    ensure_shape(g, "the past", past, shape);
    Value *all = op_concat(g, (Values){(Value *[]){past, x}, 2}, 2);
    set_output(c, 1, op_narrow(g, all, 2, x->shape.at[2], shape.at[2]));
    Value *y = op_conv(g, op_widen(g, all), op_widen(g, weights), x->shape.at[1], &window);
    y = op_add_bias(g, y, bias);
    return op_cast(g, x->type,
                   choice(c, "activation", "none silu swish") ? FORMULA(g, "x * sigmoid(x)", {"x", y}) : y);
}

#define POOL "x; " WINDOW_ATTRIBUTES "kernel_shape ceil_mode=0 "
#define CONV "x weights bias?; " CONV_ATTRIBUTES

// clang-format off
const Operator WINDOW_OPERATORS[] = {
    {"AveragePool",       1, POOL "count_include_pad=0",           average_pool},
    {"CausalConvWithState", 27, "x weights bias? past?; dilation=1 activation=none", causal_conv},
    {"Col2Im",            18, "x image_shape kernel_shape; " WINDOW_ATTRIBUTES, columns_to_image},
    {"Conv",              1, CONV,                                 conv},
    {"ConvTranspose",     1, CONV "output_padding? output_shape?", conv_transpose},
    {"GlobalAveragePool", 1, "x",                                  global_average_pool},
    {"GlobalLpPool",      2, "x; p=2",                             lp_pool},
    {"GlobalMaxPool",     1, "x",                                  global_max_pool},
    {"LpPool",            2, POOL "p=2",                           lp_pool},
    {"MaxPool",           1, POOL "storage_order=0",               max_pool},
    {"MaxUnpool",         9, "x indices output_shape?; kernel_shape " WINDOW_ATTRIBUTES, max_unpool},
    {0},
};
// clang-format on
