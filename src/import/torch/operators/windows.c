// Convolutions, pools and their gradients. A row's default for `rank` is its number of axes of space.
#include "import/torch/importer.h"
#include "ops/window.h"

static int space_rank(Call *c) {
    int64_t rank = constant_integer(c, "rank");
    require(c, rank >= 1 && rank <= 3, "'rank' must be from 1 to 3");
    return (int)rank;
}

// The axis of the batch if the input lacks it, as it may.
static AxisSet missing_batch(Call *c, int rank) {
    require_rank(c->g, "the input", tensor(c, "self"), rank + 1, rank + 2);
    return tensor(c, "self")->shape.rank == rank + 1 ? one_axis(0) : 0;
}

static Value *batched_input(Call *c, int rank) {
    return op_unsqueeze(c->g, tensor(c, "self"), missing_batch(c, rank));
}

static Value *like_input(Call *c, Value *y) {
    return op_squeeze(c->g, y, missing_batch(c, y->shape.rank - 2));
}

static Window window_of(Graph *g, Call *c, const Value *x, Shape kernel) {
    int rank = kernel.rank;
    bool has_strides = find_argument(c, "stride") && size_list(c, "stride").count;
    Window window = {kernel, has_strides ? for_each_axis(c, "stride", rank) : kernel,
                     for_each_axis(c, "dilation", rank), .ceil = flag(c, "ceil_mode")};
    window_check(g, &window, x);
    bool is_named = find_argument(c, "padding")->text;
    window.before = window.after = is_named ? shape_filled(g, rank, 0) : for_each_axis(c, "padding", rank);
    if (is_named && choice(c, "padding", "valid same")) window_pad_same(g, &window, x, true);
    return window;
}

// Where ONNX has an empty result, PyTorch has an error.
static Value *with_space(Graph *g, Value *y, const Value *x) {
    for (int k = 2; k < y->shape.rank; k++)
        ensure(g, expr_lt(g->arith, expr_int(g->arith, 0), y->shape.at[k]),
               "the window does not fit the input %S", &x->shape);
    return y;
}

static Value *convolution(Graph *g, Call *c) {
    Value *weights = op_widen(g, tensor(c, "weight")), *bias = optional(c, "bias");
    require_rank(g, "the weights", weights, 3, MAX_RANK);
    int rank = weights->shape.rank - 2;
    Value *x = op_widen(g, batched_input(c, rank));
    Window window = window_of(g, c, x, shape_part(&weights->shape, 2, weights->shape.rank));
    Shape extra = for_each_axis(c, "output_padding", rank);
    for (int k = 0; k < rank && flag(c, "transposed"); k++)
        window.after.at[k] = expr_sub(g->arith, window.after.at[k], extra.at[k]);
    Value *y =
        (flag(c, "transposed") ? op_conv_transpose : op_conv)(g, x, weights, one_size(c, "groups"), &window);
    return like_input(c, with_space(g, op_add_bias(g, y, bias), x));
}

static Window pool_window(Graph *g, Call *c, const Value *x) {
    return window_of(g, c, x, for_each_axis(c, "kernel_size", space_rank(c)));
}

static Value *max_pool(Graph *g, Call *c) {
    Value *x = batched_input(c, space_rank(c));
    Window window = pool_window(g, c, x);
    if (c->node->results.count > 1) set_result(c, 1, like_input(c, op_arg_max_pool(g, x, &window)));
    return like_input(c, with_space(g, op_pool(g, FN_MAX, x, &window), x));
}

static Value *average_pool(Graph *g, Call *c) {
    Value *x = op_widen(g, batched_input(c, space_rank(c))), *divisor = optional(c, "divisor_override");
    Window window = pool_window(g, c, x);
    Value *y = divisor ? op_div(g, op_pool(g, FN_ADD, x, &window), op_cast(g, x->type, divisor))
                       : op_average_pool(g, x, &window, flag(c, "count_include_pad"));
    return like_input(c, with_space(g, y, x));
}

static Value *adaptive_average_pool(Graph *g, Call *c) {
    Shape sizes = for_each_axis(c, "output_size", space_rank(c));
    return op_adaptive_average_pool(g, tensor(c, "self"), sizes);
}

static Value *adaptive_max_pool(Graph *g, Call *c) {
    Shape sizes = for_each_axis(c, "output_size", space_rank(c));
    set_result(c, 1, op_adaptive_arg_max_pool(g, tensor(c, "self"), sizes));
    return op_adaptive_pool(g, FN_MAX, tensor(c, "self"), sizes);
}

static Value *image_to_columns(Graph *g, Call *c) {
    Value *x = batched_input(c, 2);
    Window window = pool_window(g, c, x);
    return op_squeeze(g, op_to_columns(g, x, &window), missing_batch(c, 2));
}

static Value *columns_to_image(Graph *g, Call *c) {
    Value *x = batched_input(c, 1);
    Shape kernel = for_each_axis(c, "kernel_size", 2);
    const Expr *channels = divide_evenly(g, "the number of rows", x->shape.at[1], shape_count(g, &kernel));
    Shape shape = shape_join(g, SHAPE(x->shape.at[0], channels), for_each_axis(c, "output_size", 2));
    Window window = pool_window(g, c, op_zeros(g, x->type, shape));
    return op_squeeze(g, op_from_columns(g, x, shape, &window), missing_batch(c, 1));
}

// Gradients.

// [batch, channel, window], from a tensor with one element for each window.
static Value *per_window(Graph *g, Call *c, const char *name, const Value *x) {
    Value *given = op_widen(g, op_unsqueeze(g, tensor(c, name), missing_batch(c, x->shape.rank - 2)));
    require_rank(g, "the gradient", given, x->shape.rank, x->shape.rank);
    return op_flatten(g, given, 2, given->shape.rank);
}

static Value *max_pool_gradient(Graph *g, Call *c) {
    Value *x = op_widen(g, batched_input(c, space_rank(c)));
    Value *zeros = op_flatten(g, op_zeros(g, x->type, x->shape), 2, x->shape.rank);
    Value *sums = op_scatter_elements(g, zeros, per_window(g, c, "indices", x),
                                      per_window(g, c, "grad_output", x), 2, MERGE_ADD);
    return op_reshape(g, sums, tensor(c, "self")->shape);
}

static Value *average_pool_gradient(Graph *g, Call *c) {
    Value *x = op_widen(g, batched_input(c, space_rank(c))), *divisor = optional(c, "divisor_override");
    Window window = pool_window(g, c, x);
    Value *sizes = divisor ? op_cast(g, x->type, divisor)
                           : window_sizes(g, &window, x, x->type, flag(c, "count_include_pad"));
    if (sizes->shape.rank) sizes = op_flatten(g, sizes, 2, sizes->shape.rank);
    Value *shares = op_div(g, per_window(g, c, "grad_output", x), sizes);
    Value *columns = op_repeat(g, shares, 1, shape_count(g, &window.kernel));
    return op_reshape(g, op_from_columns(g, columns, x->shape, &window), tensor(c, "self")->shape);
}

// Pooling the rows of an identity matrix gives the matrix that pools one axis.
static Value *adaptive_average_pool_gradient(Graph *g, Call *c) {
    Value *x = tensor(c, "self"), *y = op_widen(g, tensor(c, "grad_output"));
    int rank = x->shape.rank;
    require_rank(g, "the input", x, space_rank(c), MAX_RANK);
    require_rank(g, "the gradient", y, rank, rank);
    for (int axis = rank - space_rank(c); axis < rank; axis++) {
        Value *identity =
            op_eye(g, y->type, SHAPE(x->shape.at[axis], x->shape.at[axis]), expr_int(g->arith, 0));
        Value *pooling =
            op_move_axis(g, op_adaptive_average_pool(g, identity, SHAPE(y->shape.at[axis])), 1, 0);
        y = op_move_axis(g, op_matmul(g, op_move_axis(g, y, axis, rank - 1), pooling), rank - 1, axis);
    }
    return y;
}

// [batch, group, row of the group, window].
static Value *in_groups(Graph *g, Value *columns, const Expr *groups) {
    const Expr *rows = divide_evenly(g, "the number of channels", columns->shape.at[1], groups);
    return op_reshape(g, columns, shape_splice(g, &columns->shape, 1, SHAPE(groups, rows)));
}

// A convolution and its transpose join the same two tensors, one with an element for each window of the
// other.
static Value *convolution_gradients(Graph *g, Call *c) {
    Arith *a = g->arith;
    Value *x = op_widen(g, tensor(c, "input")), *dy = op_widen(g, tensor(c, "grad_output"));
    Value *weights = op_widen(g, tensor(c, "weight"));
    const Expr *groups = one_size(c, "groups");
    int rank = weights->shape.rank;
    require_rank(g, "the weights", weights, 3, MAX_RANK);
    require_rank(g, "the gradient", dy, rank, rank);
    Window window = window_of(g, c, x, shape_part(&weights->shape, 2, rank)), reverse = window;
    bool transposed = flag(c, "transposed");
    Value *image = transposed ? dy : x, *windows = transposed ? x : dy;
    for (int k = 0; k < rank - 2; k++) {
        const Expr *reached = expr_sub(a, conv_transpose_size(g, &window, windows, k), window.before.at[k]);
        reverse.after.at[k] = expr_sub(a, reached, image->shape.at[2 + k]);
    }
    Value *columns = in_groups(g, op_to_columns(g, image, &reverse), groups);
    Values factors = {(Value *[]){in_groups(g, op_flatten(g, windows, 2, rank), groups), columns}, 2};
    AxisSet all_but_channels = axis_range(0, rank) & ~one_axis(1);
    set_result(c, 1, op_reshape(g, op_einsum(g, "ngow,ngiw->goi", factors), weights->shape));
    set_result(c, 2, op_squeeze(g, op_reduce(g, FN_ADD, dy, all_but_channels), all_but_channels));
    return (transposed ? op_conv : op_conv_transpose)(g, dy, weights, groups, &reverse);
}

#define CONV "self weight bias? stride=1 padding=0 dilation=1 output_padding=0 groups=1 "
#define POOL "self kernel_size stride? padding=0 dilation=1 ceil_mode? "
#define AVERAGE POOL "count_include_pad=1 divisor_override? "

// clang-format off
const Operator ATEN_WINDOWS[] = {
    {"conv1d conv2d conv3d convolution",                   CONV "transposed=0",       convolution},
    {"conv_transpose1d conv_transpose2d conv_transpose3d", CONV "transposed=1",       convolution},
    {"max_pool1d max_pool1d_with_indices",                 POOL "rank=1",             max_pool},
    {"max_pool2d max_pool2d_with_indices",                 POOL "rank=2",             max_pool},
    {"max_pool3d max_pool3d_with_indices",                 POOL "rank=3",             max_pool},
    {"avg_pool1d",                                         AVERAGE "rank=1",          average_pool},
    {"avg_pool2d",                                         AVERAGE "rank=2",          average_pool},
    {"avg_pool3d",                                         AVERAGE "rank=3",          average_pool},
    {"adaptive_avg_pool1d",                                "self output_size rank=1", adaptive_average_pool},
    {"adaptive_avg_pool2d _adaptive_avg_pool2d",           "self output_size rank=2", adaptive_average_pool},
    {"adaptive_avg_pool3d _adaptive_avg_pool3d",           "self output_size rank=3", adaptive_average_pool},
    {"adaptive_max_pool1d",                                "self output_size rank=1", adaptive_max_pool},
    {"adaptive_max_pool2d",                                "self output_size rank=2", adaptive_max_pool},
    {"adaptive_max_pool3d",                                "self output_size rank=3", adaptive_max_pool},
    {"max_pool2d_with_indices_backward", POOL "grad_output indices rank=2",    max_pool_gradient},
    {"max_pool3d_with_indices_backward", POOL "grad_output indices rank=3",    max_pool_gradient},
    {"avg_pool2d_backward",              AVERAGE "grad_output rank=2",         average_pool_gradient},
    {"avg_pool3d_backward",              AVERAGE "grad_output rank=3",         average_pool_gradient},
    {"_adaptive_avg_pool2d_backward",    "self grad_output rank=2",            adaptive_average_pool_gradient},
    {"_adaptive_avg_pool3d_backward",    "self grad_output rank=3",            adaptive_average_pool_gradient},
    {"convolution_backward", "grad_output input weight bias_sizes? stride padding dilation transposed "
                             "output_padding groups output_mask",              convolution_gradients},
    {"im2col",                                             POOL "rank=2",             image_to_columns},
    {"col2im",                                             POOL "output_size rank=2", columns_to_image},
    {0},
};
// clang-format on
