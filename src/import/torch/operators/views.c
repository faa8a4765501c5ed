// Ops whose results share their argument's memory, and those that write through such a view.
#include "import/torch/importer.h"

static Value *same(Graph *g, Call *c) {
    (void)g;
    return tensor(c, "self");
}

static Value *dropout(Graph *g, Call *c) {
    if (flag(c, "train")) refuse_dropout(c, "p");
    set_result(c, 1, op_full(g, tensor(c, "self")->shape, scalar_of(g, TYPE_BOOL, 1)));
    return tensor(c, "self");
}

static Shape target_shape(Call *c) {
    return optional(c, "other") ? tensor(c, "other")->shape : size_shape(c, "size");
}

static Value *reshape(Graph *g, Call *c) { return op_reshape(g, tensor(c, "self"), target_shape(c)); }

static Value *flatten_axes(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    if (!x->shape.rank) return op_unsqueeze(g, x, one_axis(0));
    int from = self_axis(c, "start_dim"), to = self_axis(c, "end_dim");
    require(g, from <= to, "'start_dim' must not come after 'end_dim'");
    return op_flatten(g, x, from, to + 1);
}

static Value *unflatten_axis(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    return op_reshape(g, x, shape_splice(g, &x->shape, self_axis(c, "dim"), size_shape(c, "sizes")));
}

// An axis that was kept when the model was traced cannot go later, since that would change a rank.
static Value *squeeze(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    if (!x->shape.rank) return x;
    Integers axes = constant_axes(c, "dim", x->shape.rank, x->shape.rank);
    Integers traced = traced_layout(g->job, traced_self(c)->meta).sizes;
    AxisSet dropped = 0;
    each (axis, axes) {
        if (*axis < traced.count && traced.items[*axis] == 1)
            dropped |= one_axis((int)*axis);
        else
            ensure(g, expr_ne(g->arith, x->shape.at[*axis], expr_int(g->arith, 1)),
                   "axis %d of %S would be removed, but was kept when the model was traced", (int)*axis,
                   &x->shape);
    }
    return op_squeeze(g, x, dropped);
}

static Value *unsqueeze(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    return op_unsqueeze(g, x, one_axis(constant_axis(c, "dim", x->shape.rank + 1)));
}

static Value *expand(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    Shape shape = target_shape(c);
    require_rank(g, "the input", x, 0, shape.rank);
    for (int k = 0, added = shape.rank - x->shape.rank; k < x->shape.rank; k++)
        if (expr_is(shape.at[added + k], -1)) shape.at[added + k] = x->shape.at[k];
    return op_broadcast_to(g, x, shape);
}

static Value *permute(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    Integers axes = constant_axes(c, "dims", x->shape.rank, x->shape.rank);
    require(g, axes.count == x->shape.rank, "'dims' must name all %d axes", x->shape.rank);
    int order[MAX_RANK] = {0};
    bool reverses = !find_argument(c, "dims");
    for (int k = 0; k < axes.count; k++) order[k] = (int)axes.items[reverses ? axes.count - 1 - k : k];
    return op_transpose(g, x, order);
}

static Value *transpose(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    if (x->shape.rank < 2) return x;
    int order[MAX_RANK], one = self_axis(c, "dim0"), other = self_axis(c, "dim1");
    for (int k = 0; k < MAX_RANK; k++) order[k] = k == one ? other : k == other ? one : k;
    return op_transpose(g, x, order);
}

static Value *slice(Graph *g, Call *c) {
    const Expr *end = optional(c, "end") ? one_size(c, "end") : expr_int(g->arith, MAX_SIZE);
    const Expr *step = one_size(c, "step");
    ensure(g, expr_lt(g->arith, expr_int(g->arith, 0), step), "the step, %E, must be positive", step);
    return op_slice(g, tensor(c, "self"), self_axis(c, "dim"), one_size(c, "start"), end, step);
}

// Where `length` elements start, from a position that may count from the end.
static const Expr *checked_start(Call *c, const char *name, const Expr *length) {
    Arith *a = c->g->arith;
    const Value *x = tensor(c, "self");
    int axis = self_axis(c, "dim");
    const Expr *given = one_size(c, name), *size = x->shape.at[axis], *zero = expr_int(a, 0);
    const Expr *start =
        expr_simplify(a, expr_select(a, expr_lt(a, given, zero), expr_add(a, given, size), given));
    const Expr *inside = expr_and(a, expr_le(a, zero, start), expr_le(a, expr_add(a, start, length), size));
    ensure(c->g, expr_and(a, expr_le(a, zero, length), inside),
           "cannot take %E from position %E of axis %d of %S", length, given, axis, &x->shape);
    return start;
}

static Value *narrow(Graph *g, Call *c) {
    const Expr *length = one_size(c, "length");
    return op_narrow(g, tensor(c, "self"), self_axis(c, "dim"), checked_start(c, "start", length), length);
}

static Value *select_one(Graph *g, Call *c) {
    const Expr *one = expr_int(g->arith, 1);
    int axis = self_axis(c, "dim");
    return op_squeeze(g, op_narrow(g, tensor(c, "self"), axis, checked_start(c, "index", one), one),
                      one_axis(axis));
}

// As many parts as the file lists, each of `length` but for a last one that may be shorter.
static Value *split_evenly(Graph *g, Call *c, const Expr *length) {
    Arith *a = g->arith;
    Value *x = tensor(c, "self");
    int axis = self_axis(c, "dim"), count = c->node->results.count;
    const Expr *size = x->shape.at[axis], *last = expr_sub(a, size, expr_scale(a, length, count - 1));
    const Expr *filled = expr_or(a, expr_lt(a, expr_int(a, 0), last), expr_eq(a, size, expr_int(a, 0)));
    ensure(g, expr_and(a, filled, expr_le(a, last, length)),
           "axis %d of %S does not make the %d parts that it did when the model was traced", axis, &x->shape,
           count);
    Exprs lengths = {0};
    for (int k = 0; k < count; k++) push(g, &lengths, k + 1 < count ? length : last);
    return set_results(c, op_split(g, x, axis, lengths));
}

static Value *split(Graph *g, Call *c) {
    if (!find_argument(c, "split_size")->sizes) return split_evenly(g, c, one_size(c, "split_size"));
    return set_results(c, op_split(g, tensor(c, "self"), self_axis(c, "dim"), size_list(c, "split_size")));
}

static Value *chunk(Graph *g, Call *c) {
    const Expr *size = tensor(c, "self")->shape.at[self_axis(c, "dim")];
    return split_evenly(g, c, expr_simplify(g->arith, expr_ceil_div(g->arith, size, one_size(c, "chunks"))));
}

static Value *unbind(Graph *g, Call *c) {
    int axis = self_axis(c, "dim");
    Exprs ones = {0};
    for (int k = 0; k < c->node->results.count; k++) push(g, &ones, expr_int(g->arith, 1));
    Values parts = op_split(g, tensor(c, "self"), axis, ones);
    each (part, parts) *part = op_squeeze(g, *part, one_axis(axis));
    return set_results(c, parts);
}

static Value *diagonal(Graph *g, Call *c) {
    return op_diagonal(g, tensor(c, "self"), self_axis(c, "dim1"), self_axis(c, "dim2"),
                       one_size(c, "offset"));
}

static Value *unfold(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    if (x->shape.rank)
        return op_windows(g, x, self_axis(c, "dimension"), one_size(c, "size"), one_size(c, "step"));
    return op_broadcast_to(g, x, SHAPE(one_size(c, "size")));
}

// The elements of a tensor in the order in which they lay in memory when the model was traced.
static Value *as_traced_memory(Graph *g, Value *x, Json meta) {
    Layout layout = traced_layout(g->job, meta);
    Integers sizes = layout.sizes, strides = layout.strides;
    int rank = x->shape.rank, order[MAX_RANK] = {0};
    require(g, sizes.count == rank, "its input has %d axes, but was traced with %d", rank, sizes.count);
    for (int axis = 0; axis < rank; axis++) {
        int place = 0;
        for (int k = 0; k < rank; k++)
            place += strides.items[k] > strides.items[axis] ||
                     (strides.items[k] == strides.items[axis] && k < axis);
        order[place] = axis;
    }
    int64_t inner = 1;
    for (int k = rank - 1; k >= 0 && inner; k--)
        require(g,
                sizes.items[order[k]] <= 1 || (strides.items[order[k]] == inner &&
                                               !__builtin_mul_overflow(inner, sizes.items[order[k]], &inner)),
                "its input has gaps in memory, which is not supported");
    return op_flatten(g, op_transpose(g, x, order), 0, rank);
}

static const Expr *offset_of(Call *c, Json meta) {
    return size_in_graph(c->scope, member(c->job, meta, "storage_offset"));
}

static Value *as_strided(Graph *g, Call *c) {
    Tensor *self = traced_self(c);
    Json whole = storage_of(self)->meta;
    const Expr *start =
        optional(c, "storage_offset") ? one_size(c, "storage_offset") : offset_of(c, self->meta);
    return op_strided(g, as_traced_memory(g, tensor(c, "self"), whole), size_shape(c, "size"),
                      size_shape(c, "stride"), expr_sub(g->arith, start, offset_of(c, whole)));
}

static Value *slice_scatter(Graph *g, Call *c) { return write_through(g, c, slice, tensor(c, "src")); }
static Value *select_scatter(Graph *g, Call *c) { return write_through(g, c, select_one, tensor(c, "src")); }
static Value *diagonal_scatter(Graph *g, Call *c) { return write_through(g, c, diagonal, tensor(c, "src")); }

#define SLICE "dim=0 start=0 end? step=1"
#define DIAGONAL "offset=0 dim1=0 dim2=1"

// clang-format off
const Operator ATEN_VIEWS[] = {
    {"alias detach lift_fresh conj _conj resolve_conj resolve_neg real positive prims.view_of",
                                                   "self",                          same,           .traits = VIEW},
    {"as_strided",                                 "self size stride storage_offset?", as_strided,  .traits = VIEW | OF_STORAGE},
    {"chunk unsafe_chunk",                         "self chunks dim=0",             chunk,          .traits = VIEW},
    {"contiguous to type_as",                      "self other? copy?",             same,           .traits = VIEW | MAY_COPY},
    {"diagonal",                                   "self " DIAGONAL,                diagonal,       .traits = VIEW},
    {"dropout feature_dropout alpha_dropout feature_alpha_dropout",
                                                   "self p train",                  dropout,        .traits = VIEW},
    {"expand broadcast_to",                        "self size implicit?",           expand,         .traits = VIEW},
    {"expand_as",                                  "self other",                    expand,         .traits = VIEW},
    {"flatten.using_ints ravel",                   "self start_dim=0 end_dim=-1",   flatten_axes,   .traits = VIEW | MAY_COPY},
    {"narrow",                                     "self dim start length",         narrow,         .traits = VIEW},
    {"permute numpy_T",                            "self dims?",                    permute,        .traits = VIEW},
    {"reshape",                                    "self size",                     reshape,        .traits = VIEW | MAY_COPY},
    {"reshape_as",                                 "self other",                    reshape,        .traits = VIEW | MAY_COPY},
    {"select.int",                                 "self dim index",                select_one,     .traits = VIEW},
    {"slice.Tensor",                               "self " SLICE,                   slice,          .traits = VIEW},
    {"split split_with_sizes unsafe_split",        "self split_size dim=0",         split,          .traits = VIEW},
    {"squeeze",                                    "self dim?",                     squeeze,        .traits = VIEW},
    {"t mT mH matrix_H adjoint",                   "self dim0=-2 dim1=-1",          transpose,      .traits = VIEW},
    {"transpose swapaxes swapdims",                "self dim0 dim1",                transpose,      .traits = VIEW},
    {"unbind",                                     "self dim=0",                    unbind,         .traits = VIEW},
    {"unflatten",                                  "self dim sizes",                unflatten_axis, .traits = VIEW},
    {"unfold",                                     "self dimension size step",      unfold,         .traits = VIEW},
    {"unsqueeze",                                  "self dim",                      unsqueeze,      .traits = VIEW},
    {"view.default _unsafe_view",                  "self size",                     reshape,        .traits = VIEW},
    {"view_as",                                    "self other",                    reshape,        .traits = VIEW},

    {"clone _to_copy _conj_physical prims.convert_element_type", "self",            same},
    {"native_dropout",                             "self p train=1",                dropout},
    {"diagonal_scatter",                           "self src " DIAGONAL,            diagonal_scatter},
    {"select_scatter",                             "self src dim index",            select_scatter},
    {"slice_scatter",                              "self src " SLICE,               slice_scatter},
    {0},
};
// clang-format on
