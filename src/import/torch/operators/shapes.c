// Ops that copy elements to other positions.
#include "import/torch/importer.h"

enum { MAX_DIFFERENCES = 1000 };

// A piece of shape [0] is skipped, whatever the rank of the others.
static Value *cat(Graph *g, Call *c) {
    Values given = promoted_list(g, c, "tensors"), pieces = {0};
    each (piece, given)
        if ((*piece)->shape.rank != 1 || !expr_is((*piece)->shape.at[0], 0)) push(g, &pieces, *piece);
    if (!pieces.count) return given.items[0];
    return op_concat(g, pieces, constant_axis(c, "dim", pieces.items[0]->shape.rank));
}

static Value *stack(Graph *g, Call *c) {
    Values pieces = promoted_list(g, c, "tensors");
    return op_stack(g, pieces, constant_axis(c, "dim", pieces.items[0]->shape.rank + 1));
}

static Value *copy(Graph *g, Call *c) {
    Value *x = tensor(c, "src");
    const Shape *shape = &tensor(c, "self")->shape;
    return op_broadcast_to(
        g, op_squeeze(g, x, x->shape.rank > shape->rank ? axis_range(0, x->shape.rank - shape->rank) : 0),
        *shape);
}

static Value *differences(Graph *g, Call *c) {
    static const char *const PARTS[] = {"prepend", "self", "append"};
    Values pieces = {0};
    for (int k = 0; k < COUNT_OF(PARTS); k++)
        if (optional(c, PARTS[k])) push(g, &pieces, op_cast(g, result_type(c), tensor(c, PARTS[k])));
    int axis = self_axis(c, "dim");
    int64_t times = constant_integer(c, "n");
    require(g, times <= MAX_DIFFERENCES, "it can take differences at most %d times", MAX_DIFFERENCES);
    Value *x = times ? op_concat(g, pieces, axis) : tensor(c, "self");
    const Expr *zero = expr_int(g->arith, 0), *one = expr_int(g->arith, 1);
    for (int k = 0; k < times; k++) {
        const Expr *length = expr_max(g->arith, expr_offset(g->arith, x->shape.at[axis], -1), zero);
        x = op_binary(g, x->type == TYPE_BOOL ? FN_XOR : FN_SUB, op_narrow(g, x, axis, one, length),
                      op_narrow(g, x, axis, zero, length));
    }
    return x;
}

static Value *flip(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    Integers axes = constant_axes(c, "dims", x->shape.rank, 0);
    each (axis, axes) x = op_flip(g, x, (int)*axis);
    return x;
}

static Value *roll(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    Exprs shifts = size_list(c, "shifts");
    Integers axes = find_argument(c, "dims") ? constant_integers(c, "dims") : (Integers){0};
    require(g, shifts.count == (axes.count ? axes.count : 1), "it needs one shift for each axis");
    // Sizes saturate, which suits the end of a slice but not a remainder.
    each (shift, shifts)
        require(g, !expr_is(*shift, MAX_SIZE) && !expr_is(*shift, -MAX_SIZE),
                "a shift must be less than 2**46 in magnitude");
    if (!axes.count)
        return op_reshape(g, op_roll(g, op_flatten(g, x, 0, x->shape.rank), 0, shifts.items[0]), x->shape);
    for (int k = 0; k < axes.count; k++)
        x = op_roll(g, x, checked_axis(g, axes.items[k], x->shape.rank), shifts.items[k]);
    return x;
}

static Value *repeat(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    Shape repeats = size_shape(c, "repeats");
    repeats = shape_join(g, shape_filled(g, x->shape.rank - repeats.rank, 1), repeats);
    return op_tile(g, op_unsqueeze(g, x, axis_range(0, repeats.rank - x->shape.rank)), repeats);
}

// The amounts come in pairs, from the last axis back.
static Value *pad(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    Exprs amounts = size_list(c, "pad");
    require(g, amounts.count % 2 == 0 && amounts.count <= 2 * x->shape.rank,
            "it takes two amounts for each of up to %d axes, not %d", x->shape.rank, amounts.count);
    Shape before = shape_filled(g, x->shape.rank, 0), after = before;
    for (int k = 0; k < amounts.count; k++)
        (k % 2 ? &after : &before)->at[before.rank - 1 - k / 2] = amounts.items[k];
    enum { CONSTANT = BORDER_WRAP + 1 };
    int mode = choice(c, "mode", "replicate reflect circular constant");
    if (mode == CONSTANT)
        return op_pad(g, x, before, after, scalar_cast(g, x->type, only_element(g, tensor(c, "value"))));
    if (mode == BORDER_WRAP) return op_pad_border(g, x, before, after, BORDER_WRAP);

    // Unlike ONNX, PyTorch takes the border from the whole input, and crops afterwards.
    Arith *a = g->arith;
    Shape crop_before = before, crop_after = after;
    for (int k = 0; k < before.rank; k++) {
        const Expr *widest = expr_max(a, before.at[k], after.at[k]), *zero = expr_int(a, 0);
        if (mode == BORDER_REFLECT)
            ensure(g, expr_or(a, expr_le(a, widest, zero), expr_lt(a, widest, x->shape.at[k])),
                   "axis %d of %S is too short to reflect %E elements", k, &x->shape, widest);
        crop_before.at[k] = expr_min(a, before.at[k], zero), before.at[k] = expr_max(a, before.at[k], zero);
        crop_after.at[k] = expr_min(a, after.at[k], zero), after.at[k] = expr_max(a, after.at[k], zero);
    }
    return op_pad(g, op_pad_border(g, x, before, after, (Border)mode), crop_before, crop_after,
                  scalar_of(g, x->type, 0));
}

static Value *lower_triangle(Graph *g, Call *c) {
    return op_triangle(g, tensor(c, "self"), one_size(c, "diagonal"), false);
}

static Value *upper_triangle(Graph *g, Call *c) {
    return op_triangle(g, tensor(c, "self"), one_size(c, "diagonal"), true);
}

typedef Value *Shuffle(Graph *g, Value *x, const Expr *block, bool channel_outside);

static Value *shuffle(Graph *g, Call *c, Shuffle *apply) {
    Value *x = tensor(c, "self");
    require_rank(g, "the input", x, 3, MAX_RANK);
    Value *y = apply(g, op_flatten(g, x, 0, x->shape.rank - 3), one_size(c, "factor"), true);
    return op_reshape(g, y, shape_splice(g, &y->shape, 0, shape_part(&x->shape, 0, x->shape.rank - 3)));
}

static Value *pixel_shuffle(Graph *g, Call *c) { return shuffle(g, c, op_depth_to_space); }
static Value *pixel_unshuffle(Graph *g, Call *c) { return shuffle(g, c, op_space_to_depth); }

// What PyTorch leaves undefined past the old elements is zero.
static Value *resize(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    Shape shape = size_shape(c, "size");
    ensure_sizes(g, &shape);
    const Expr *added = expr_sub(g->arith, shape_count(g, &shape), shape_count(g, &x->shape));
    return op_reshape(g, op_pad_end(g, op_flatten(g, x, 0, x->shape.rank), 0, added), shape);
}

static Value *resize_in_place(Graph *g, Call *c) {
    link_overlap(c, 0, traced_self(c));
    return resize(g, c);
}

static Value *broadcast_tensors(Graph *g, Call *c) {
    Values given = tensor_list(c, "tensors"), results = {0};
    Shape shape = {0};
    each (x, given) shape = broadcast_shapes(g, shape, (*x)->shape);
    each (x, given) push(g, &results, op_broadcast_to(g, *x, shape));
    Value *first = set_results(c, results);
    for (int k = 0; k < c->node->listed.count && k < results.count; k++) {
        if (results.items[k] == given.items[k])
            become_alias(c->node->results.items[k], c->node->listed.items[k]);
        else
            link_overlap(c, k, c->node->listed.items[k]);
    }
    return first;
}

// Axis k of the input becomes axis `axes[k]` of the result.
static Value *broadcast_in_dim(Graph *g, Call *c) {
    Shape shape = size_shape(c, "shape");
    AxisSet added = axis_range(0, shape.rank) & ~constant_axis_set(c, "axes", shape.rank);
    return op_broadcast_to(g, op_unsqueeze(g, tensor(c, "self"), added), shape);
}

// clang-format off
const Operator ATEN_SHAPES[] = {
    {"broadcast_tensors",                                     "tensors",                        broadcast_tensors},
    {"prims.broadcast_in_dim",                                "self shape axes",                broadcast_in_dim, .traits = VIEW},
    {"cat concat concatenate",                                "tensors dim=0",                  cat},
    {"constant_pad_nd pad",                                   "self pad mode=constant value=0", pad},
    {"copy fill",                                             "self src",                       copy},
    {"diff",                                                  "self n=1 dim=-1 prepend? append?", differences},
    {"flip",                                                  "self dims",                      flip, .traits = AS_VECTORS},
    {"pixel_shuffle",                                         "self factor",                    pixel_shuffle},
    {"pixel_unshuffle",                                       "self factor",                    pixel_unshuffle},
    {"reflection_pad1d reflection_pad2d reflection_pad3d",    "self pad mode=reflect",          pad},
    {"repeat tile",                                           "self repeats",                   repeat},
    {"replication_pad1d replication_pad2d replication_pad3d", "self pad mode=replicate",        pad},
    {"resize",                                                "self size",                      resize},
    {"resize_",                                               "self size",                      resize_in_place},
    {"roll",                                                  "self shifts dims?",              roll},
    {"stack",                                                 "tensors dim=0",                  stack},
    {"tril",                                                  "self diagonal=0",                lower_triangle},
    {"triu",                                                  "self diagonal=0",                upper_triangle},
    {0},
};
// clang-format on
