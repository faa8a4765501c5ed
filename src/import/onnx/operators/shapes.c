// Ops that make tensors, or move their elements about.
#include "import/onnx/importer.h"

static Value *constant(Graph *g, Call *c) {
    require(g, c->arguments.count == 1, "it must have one value, not %d", c->arguments.count);
    return tensor(c, c->arguments.items[0].name);
}

static Value *constant_of_shape(Graph *g, Call *c) {
    return op_full(g, size_shape(c, "shape"), only_element(g, tensor(c, "value")));
}

static Value *range(Graph *g, Call *c) {
    return op_range(g, tensor(c, "start"), tensor(c, "limit"), tensor(c, "delta"));
}

static Value *eye_like(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    require_rank(g, "the input", x, 2, 2);
    return op_eye(g, type_or(c, "dtype", x->type), x->shape, one_size(c, "k"));
}

static Value *trilu(Graph *g, Call *c) {
    return op_triangle(g, tensor(c, "x"), optional(c, "k") ? one_size(c, "k") : expr_int(g->arith, 0),
                       flag(c, "upper"));
}

static int clamped_axis(int64_t axis, int rank) {
    if (axis < 0) axis += rank;
    return axis < 0 ? 0 : axis > rank ? rank : (int)axis;
}

static Value *shape(Graph *g, Call *c) {
    const Shape *sizes = &tensor(c, "x")->shape;
    int end = optional(c, "end") ? clamped_axis(constant_integer(c, "end"), sizes->rank) : sizes->rank;
    return op_sizes(g, shape_part(sizes, clamped_axis(constant_integer(c, "start"), sizes->rank), end));
}

static Value *size(Graph *g, Call *c) { return op_size(g, shape_count(g, &tensor(c, "x")->shape)); }

// A 0 in a target stands for the input's size on that axis. But exporters compute targets from sizes with no
// thought of that, so a size that is 0 only when the input is empty means itself.
static Shape copy_zeros(Graph *g, const Shape *input, Shape target) {
    Arith *a = g->arith;
    const Expr *zero = expr_int(a, 0), *empty = shape_is_empty(g, input);
    bool always_empty = proves(a, empty);
    Shape copied = target;
    for (int k = 0; k < target.rank && k < input->rank; k++) {
        const Expr *is_zero = expr_eq(a, target.at[k], zero);
        if (always_empty || !implies(g, is_zero, empty))
            copied.at[k] = expr_simplify(a, expr_select(a, is_zero, input->at[k], target.at[k]));
    }
    return always_empty && proves(a, expr_lt(a, zero, shape_count(g, &copied))) ? target : copied;
}

static Value *reshape(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    Shape target = size_shape(c, "shape");
    return op_reshape(g, x, flag(c, "allowzero") ? target : copy_zeros(g, &x->shape, target));
}

static Value *flatten_to_matrix(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    int rank = x->shape.rank,
        axis = constant_integer(c, "axis") == rank ? rank : constant_axis(c, "axis", rank);
    return op_flatten(g, op_flatten(g, x, axis, rank), 0, axis);
}

static Value *squeeze(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    if (optional(c, "axes")) return op_squeeze(g, x, constant_axis_set(c, "axes", x->shape.rank));
    AxisSet axes = 0;
    for (int k = 0; k < x->shape.rank; k++) {
        Verdict is_one = prove(g->arith, expr_eq(g->arith, x->shape.at[k], expr_int(g->arith, 1)));
        require(g, is_one != UNKNOWN,
                "the rank depends on whether axis %d of %s has size 1: give 'axes', or a range for that size",
                k, shape_string(g, &x->shape));
        if (is_one == PROVED) axes |= one_axis(k);
    }
    return op_squeeze(g, x, axes);
}

static Value *unsqueeze(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    return op_unsqueeze(g, x, constant_axis_set(c, "axes", x->shape.rank + size_list(c, "axes").count));
}

static Value *transpose(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    int rank = x->shape.rank, order[MAX_RANK] = {0};
    Integers axes = constant_axes(c, "perm", rank, rank);
    require(g, axes.count == rank, "'perm' has %d axes, but the input has %d", axes.count, rank);
    for (int k = 0; k < rank; k++) order[k] = optional(c, "perm") ? (int)axes.items[k] : rank - 1 - k;
    return op_transpose(g, x, order);
}

static Value *expand(Graph *g, Call *c) { return op_expand(g, tensor(c, "x"), size_shape(c, "shape")); }

static Value *tile(Graph *g, Call *c) { return op_tile(g, tensor(c, "x"), size_shape(c, "repeats")); }

static Value *slice(Graph *g, Call *c) {
    Arith *a = g->arith;
    Value *x = tensor(c, "x");
    Shape starts = size_shape(c, "starts"), ends = size_shape(c, "ends");
    Shape steps = optional(c, "steps") ? size_shape(c, "steps") : shape_filled(g, starts.rank, 1);
    Integers axes = constant_axes(c, "axes", x->shape.rank, starts.rank);
    require(g, starts.rank == axes.count && ends.rank == axes.count && steps.rank == axes.count,
            "'starts', 'ends', 'axes' and 'steps' must have one length");
    for (int k = 0; k < axes.count; k++) {
        int axis = (int)axes.items[k];
        // Going down from before the first element gives that element here, and nothing in Python.
        const Expr *first = expr_max(a, starts.at[k], expr_scale(a, x->shape.at[axis], -1));
        const Expr *start = expr_select(a, expr_lt(a, steps.at[k], expr_int(a, 0)), first, starts.at[k]);
        x = op_slice(g, x, axis, expr_simplify(a, start), ends.at[k], steps.at[k]);
    }
    return x;
}

// Equal parts, of which since `num_outputs` came the last may be shorter.
static Exprs even_parts(Graph *g, Call *c, const Expr *total) {
    Arith *a = g->arith;
    int count = c->node->outputs.count;
    bool ragged = optional(c, "num_outputs");
    require(g, !ragged || constant_integer(c, "num_outputs") == count,
            "'num_outputs' must be %d, as the node has", count);
    const Expr *length = ragged ? expr_ceil_div(a, total, expr_int(a, count))
                                : divide_evenly(g, "the size to split", total, expr_int(a, count));
    Exprs lengths = {0};
    for (int k = 1; k < count; k++) push(g, &lengths, length);
    push(g, &lengths, ragged ? expr_sub(a, total, expr_scale(a, length, count - 1)) : length);
    return lengths;
}

static Value *split(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    int axis = constant_axis(c, "axis", x->shape.rank);
    Exprs lengths = optional(c, "split") ? size_list(c, "split") : even_parts(g, c, x->shape.at[axis]);
    require(g, lengths.count == c->node->outputs.count, "'split' has %d parts, but the node has %d outputs",
            lengths.count, c->node->outputs.count);
    return set_outputs(c, op_split(g, x, axis, lengths));
}

static Value *concat(Graph *g, Call *c) {
    return op_concat(g, c->inputs, constant_axis(c, "axis", c->inputs.items[0]->shape.rank));
}

static Value *pad(Graph *g, Call *c) {
    static const Border BORDERS[] = {BORDER_EDGE, BORDER_REFLECT, BORDER_WRAP};
    Value *x = tensor(c, "x"), *fill = optional(c, "value");
    Exprs pads = size_list(c, "pads");
    Integers axes = constant_axes(c, "axes", x->shape.rank, x->shape.rank);
    require(g, pads.count == 2 * axes.count, "'pads' must have %d sizes, not %d", 2 * axes.count, pads.count);
    Shape before = shape_filled(g, x->shape.rank, 0), after = before;
    for (int k = 0; k < axes.count; k++) {
        before.at[axes.items[k]] = pads.items[k];
        after.at[axes.items[k]] = pads.items[axes.count + k];
    }
    int mode = choice(c, "mode", "edge reflect wrap constant");
    if (mode < COUNT_OF(BORDERS)) return op_pad_border(g, x, before, after, BORDERS[mode]);
    return op_pad(g, x, before, after,
                  fill ? scalar_cast(g, x->type, only_element(g, fill)) : scalar_of(g, x->type, 0));
}

static Value *depth_to_space(Graph *g, Call *c) {
    return op_depth_to_space(g, tensor(c, "x"), one_size(c, "blocksize"), choice(c, "mode", "DCR CRD"));
}

static Value *space_to_depth(Graph *g, Call *c) {
    return op_space_to_depth(g, tensor(c, "x"), one_size(c, "blocksize"), choice(c, "mode", "DCR CRD"));
}

static Value *center_crop_pad(Graph *g, Call *c) {
    Arith *a = g->arith;
    Value *x = tensor(c, "x");
    Shape sizes = size_shape(c, "shape"), before = shape_filled(g, x->shape.rank, 0), after = before;
    Integers axes = constant_axes(c, "axes", x->shape.rank, x->shape.rank);
    require(g, sizes.rank == axes.count, "'shape' must have %d sizes, not %d", axes.count, sizes.rank);
    for (int k = 0; k < axes.count; k++) {
        const Expr *more = expr_sub(a, sizes.at[k], x->shape.at[axes.items[k]]);
        // Half, rounded towards 0.
        const Expr *half = expr_div(a, expr_add(a, more, expr_lt(a, more, expr_int(a, 0))), expr_int(a, 2));
        before.at[axes.items[k]] = half;
        after.at[axes.items[k]] = expr_sub(a, more, half);
    }
    return op_pad(g, x, before, after, scalar_of(g, x->type, 0));
}

// clang-format off
const Operator SHAPE_OPERATORS[] = {
    {"CenterCropPad",   18, "x shape; axes?",                      center_crop_pad},
    {"Concat",          4,  "x...; axis",                          concat},
    {"Constant", 1, "; value? value_float? value_floats? value_int? value_ints? sparse_value?", constant},
    {"ConstantOfShape", 9,  "shape; value=0.0",                    constant_of_shape},
    {"DepthToSpace",    1,  "x; blocksize mode=DCR",               depth_to_space},
    {"Expand",          8,  "x shape",                             expand},
    {"EyeLike",         9,  "x; dtype? k=0",                       eye_like},
    {"Flatten",         1,  "x; axis=1",                           flatten_to_matrix},
    {"Pad",             2,  "x; pads value? mode=constant",        pad},
    {"Pad",             11, "x pads value? axes?; mode=constant",  pad},
    {"Range",           11, "start limit delta; stash_type?",      range},
    {"Reshape",         5,  "x shape; allowzero=0",                reshape},
    {"Shape",           1,  "x; start=0 end?",                     shape},
    {"Size",            1,  "x",                                   size},
    {"Slice",           1,  "x; starts ends axes?",                slice},
    {"Slice",           10, "x starts ends axes? steps?",          slice},
    {"SpaceToDepth",    1,  "x; blocksize mode=DCR",               space_to_depth},
    {"Split",           2,  "x; split? axis=0",                    split},
    {"Split",           13, "x split?; axis=0 num_outputs?",       split},
    {"Squeeze",         1,  "x; axes?",                            squeeze},
    {"Squeeze",         13, "x axes?",                             squeeze},
    {"Tile",            6,  "x repeats",                           tile},
    {"Transpose",       1,  "x; perm?",                            transpose},
    {"Trilu",           14, "x k?; upper=1",                       trilu},
    {"Unsqueeze",       1,  "x; axes",                             unsqueeze},
    {"Unsqueeze",       13, "x axes",                              unsqueeze},
    {0},
};
// clang-format on
