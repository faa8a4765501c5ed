// Ops that make tensors and numbers from sizes. What PyTorch leaves uninitialised is zero.
#include "import/torch/importer.h"
#include "ops/random.h"

static Shape new_shape(Call *c) {
    if (find_argument(c, "size")) return size_shape(c, "size");
    return optional(c, "self") ? tensor(c, "self")->shape : (Shape){0};
}

static Value *full(Graph *g, Call *c) {
    return op_full(g, new_shape(c), scalar_cast(g, result_type(c), only_element(g, tensor(c, "value"))));
}

static Value *uniform(Graph *g, Call *c) { return op_uniform(g, result_type(c), new_shape(c)); }
static Value *normal(Graph *g, Call *c) { return op_normal(g, result_type(c), new_shape(c)); }

static Value *permutation(Graph *g, Call *c) {
    return op_arg_sort(g, op_uniform(g, TYPE_F64, SHAPE(one_size(c, "n"))), 0, one_size(c, "n"), false);
}

static Value *arange(Graph *g, Call *c) {
    Type type = common_type(c) == TYPE_I64 || !type_is_float(result_type(c)) ? TYPE_I64 : TYPE_F64;
    require(g, type == TYPE_F64 || !type_is_float(common_type(c)),
            "a range of integers needs integer bounds");
    Value *start = op_cast(g, type, tensor(c, "start")), *end = op_cast(g, type, tensor(c, "end"));
    Value *step = op_cast(g, type, tensor(c, "step"));
    ensure_each(g, (Shape){0},
                only_element(g, FORMULA(g, "step > 0 ? start <= end : end <= start", {"start", start},
                                        {"end", end}, {"step", step})),
                "the step of a range must lead from its start to its end");
    return op_range(g, start, end, step);
}

static Value *eye(Graph *g, Call *c) {
    Shape shape = SHAPE(one_size(c, "n"), one_size(c, optional(c, "m") ? "m" : "n"));
    ensure_sizes(g, &shape);
    return op_eye(g, result_type(c), shape, expr_int(g->arith, 0));
}

// Each half counts from its own end, so that both ends are exact.
static Value *linspace(Graph *g, Call *c) {
    const Expr *steps = one_size(c, "steps");
    ensure_sizes(g, &SHAPE(steps));
    Type type = result_type(c);
    return FORMULA(g,
                   "let step = (end - start) / max(n - 1, 1) in "
                   "n == 1 || i < floor(n / 2) ? start + step * i : end - step * (n - 1 - i)",
                   {"start", op_cast(g, TYPE_F64, op_cast(g, type, tensor(c, "start")))},
                   {"end", op_cast(g, TYPE_F64, op_cast(g, type, tensor(c, "end")))},
                   {"i", op_cast(g, TYPE_F64, op_iota(g, steps))}, {"n", op_size_as(g, TYPE_F64, steps)});
}

static Value *size(Graph *g, Call *c) { return op_size(g, tensor(c, "self")->shape.at[self_axis(c, "dim")]); }
static Value *count(Graph *g, Call *c) { return op_size(g, shape_count(g, &tensor(c, "self")->shape)); }

// A stride or an offset means something only in the memory that was traced.
static Value *place_in_memory(Graph *g, Call *c) {
    Json meta = traced_self(c)->meta;
    Json place = optional(c, "dim")
                     ? json_array_get(member(g->job, meta, "strides"), (size_t)self_axis(c, "dim"))
                     : member(g->job, meta, "storage_offset");
    return op_size(g, size_in_graph(c->scope, place));
}

// Whether the traced memory has no gaps, and holds the axes in the format's order.
static Value *is_contiguous(Graph *g, Call *c) {
    enum { CHANNELS_LAST = 2, CHANNELS_LAST_3D = 3 };
    Arith *a = g->arith;
    const Shape *shape = &tensor(c, "self")->shape;
    Json strides = member(g->job, traced_self(c)->meta, "strides");
    int64_t format = constant_integer(c, "memory_format");
    bool channels_last = format == CHANNELS_LAST || format == CHANNELS_LAST_3D;
    if (channels_last && shape->rank != (format == CHANNELS_LAST ? 4 : 5)) return op_scalar(g, TYPE_BOOL, 0);

    const Expr *one = expr_int(a, 1), *inner = one, *dense = one;
    for (int place = shape->rank - 1; place >= 0; place--) {
        int axis = !channels_last || !place ? place : place == shape->rank - 1 ? 1 : place + 1;
        const Expr *stride = size_in_graph(c->scope, json_array_get(strides, (size_t)axis));
        dense = expr_and(a, dense, expr_or(a, expr_eq(a, shape->at[axis], one), expr_eq(a, stride, inner)));
        inner = expr_mul(a, inner, shape->at[axis]);
    }
    if (!channels_last) dense = expr_or(a, dense, shape_is_empty(g, shape));
    return op_full(g, (Shape){0}, scalar_condition(g, dense));
}

static Value *item(Graph *g, Call *c) {
    const Scalar *x = only_element(g, op_fold(g, tensor(c, "self")));
    return type_is_integer(x->type) ? op_size(g, exact_size(g, x)) : op_full(g, (Shape){0}, x);
}

// clang-format off
const Operator ATEN_FACTORIES[] = {
    {"arange.default",                            "end start=0 step=1",          arange},
    {"arange",                                    "start end step=1",            arange},
    {"eye",                                       "n m?",                        eye},
    {"full",                                      "size value",                  full},
    {"full_like",                                 "self value",                  full},
    {"new_full",                                  "self size value",             full},
    {"ones ones_like new_ones",                   "self? size? value=1",         full},
    {"scalar_tensor prims.scalar_tensor",         "value",                       full},
    {"zero zeros zeros_like new_zeros empty empty_like new_empty",
                                                  "self? size? value=0",         full},
    {"empty_strided new_empty_strided empty_permuted",
                                                  "self? size? stride? physical_layout? value=0", full},
    {"linspace",                                  "start end steps",             linspace},
    {"rand rand_like",                            "self? size?",                 uniform},
    {"randn randn_like",                          "self? size?",                 normal},
    {"randperm",                                  "n",                           permutation},
    {"item _local_scalar_dense",                  "self",                        item},
    {"sym_is_contiguous",                         "self memory_format=1",        is_contiguous},
    {"sym_numel",                                 "self",                        count},
    {"sym_size.int",                              "self dim",                    size},
    {"sym_stride.int sym_storage_offset",         "self dim?",                   place_in_memory},
    {0},
};
// clang-format on
