// Gathers, scatters, sorting and selecting.
#include "import/onnx/importer.h"
#include "ops/quantize.h"

static int data_axis(Call *c) { return constant_axis(c, "axis", tensor(c, "x")->shape.rank); }

static Value *gather(Graph *g, Call *c) {
    return op_gather(g, tensor(c, "x"), tensor(c, "indices"), data_axis(c));
}

static Value *gather_elements(Graph *g, Call *c) {
    return op_gather_elements(g, tensor(c, "x"), tensor(c, "indices"), data_axis(c));
}

static Value *gather_nd(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    return op_gather_nd(g, x, tensor(c, "indices"), constant_axis(c, "batch_dims", x->shape.rank));
}

static Merge reduction(Call *c) { return (Merge)choice(c, "reduction", "none add mul max min mean"); }

static Value *scatter_elements(Graph *g, Call *c) {
    return op_scatter_elements(g, tensor(c, "x"), tensor(c, "indices"), tensor(c, "updates"), data_axis(c),
                               reduction(c));
}

static Value *scatter_nd(Graph *g, Call *c) {
    return op_scatter_nd(g, tensor(c, "x"), tensor(c, "indices"), tensor(c, "updates"), reduction(c));
}

static Value *one_hot(Graph *g, Call *c) {
    Value *indices = op_cast(g, TYPE_I64, tensor(c, "indices")), *values = tensor(c, "values");
    const Scalar *given = only_element(g, op_fold(g, op_cast(g, TYPE_I64, tensor(c, "depth"))));
    const Expr *depth = graph_size(g, given, NULL, NULL);
    if (c->op->since >= 11)
        indices = FORMULA(g, "i < 0 ? i + n : i", {"i", indices}, {"n", op_size(g, depth)});
    Value *hot = op_one_hot(g, indices, depth, constant_axis(c, "axis", indices->shape.rank + 1));
    ensure_shape(g, "'values'", values, shape_filled(g, 1, 2));
    return op_where(g, hot, op_take(g, values, op_scalar(g, TYPE_I64, 1), 0),
                    op_take(g, values, op_scalar(g, TYPE_I64, 0), 0));
}

static Value *top_k(Graph *g, Call *c) {
    Value *x = tensor(c, "x"), *order = op_arg_sort(g, x, data_axis(c), one_size(c, "k"), flag(c, "largest"));
    set_output(c, 1, order);
    return op_take_elements(g, x, order, data_axis(c));
}

static Value *nonzero(Graph *g, Call *c) { return op_nonzero(g, tensor(c, "x")); }

// The input and its axis; without an axis, the input is read as one vector.
static Value *maybe_flat(Graph *g, Call *c, int *axis) {
    Value *x = tensor(c, "x");
    *axis = optional(c, "axis") ? data_axis(c) : 0;
    return optional(c, "axis") ? x : op_flatten(g, x, 0, x->shape.rank);
}

static Value *compress(Graph *g, Call *c) {
    int axis = 0;
    Value *x = maybe_flat(g, c, &axis);
    return op_compress(g, x, tensor(c, "condition"), axis);
}

static Value *unique(Graph *g, Call *c) {
    int axis = 0;
    Value *x = maybe_flat(g, c, &axis);
    Unique found = op_unique(g, x, axis, flag(c, "sorted"));
    set_output(c, 1, found.firsts);
    set_output(c, 2, found.inverse);
    set_output(c, 3, found.counts);
    return found.values;
}

static Value *reverse_sequence(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    int batch = constant_axis(c, "batch_axis", x->shape.rank),
        time = constant_axis(c, "time_axis", x->shape.rank);
    Value *lengths = op_spread(g, "the lengths", op_cast(g, TYPE_I64, tensor(c, "lengths")), x, batch, NULL);
    Value *from = FORMULA(g, "t < n ? n - 1 - t : t",
                          {"t", op_along_axis(g, op_iota(g, x->shape.at[time]), x, time)}, {"n", lengths});
    return op_gather_elements(g, x, op_expand(g, from, x->shape), time);
}

static Value *tensor_scatter(Graph *g, Call *c) {
    Value *x = tensor(c, "x"), *updates = tensor(c, "updates");
    int axis = data_axis(c);
    require_rank(g, "the update", updates, x->shape.rank, x->shape.rank);
    Value *places = op_along_axis(g, op_iota(g, updates->shape.at[axis]), x, axis);
    if (optional(c, "starts"))
        places = op_add(g, places, op_spread(g, "the write indices", tensor(c, "starts"), x, 0, NULL));
    if (choice(c, "mode", "linear circular"))
        places = op_binary(g, FN_MOD, places, op_size(g, x->shape.at[axis]));
    return op_scatter_elements(g, x, op_expand(g, places, updates->shape), updates, axis, MERGE_REPLACE);
}

// clang-format off
const Operator INDEX_OPERATORS[] = {
    {"Compress",        9,  "x condition; axis?",                       compress},
    {"Gather",          1,  "x indices; axis=0",                        gather},
    {"GatherElements",  11, "x indices; axis=0",                        gather_elements},
    {"GatherND",        11, "x indices; batch_dims=0",                  gather_nd},
    {"NonZero",         9,  "x",                                        nonzero},
    {"OneHot",          9,  "indices depth values; axis=-1",            one_hot},
    {"OneHot",          11, "indices depth values; axis=-1",            one_hot},
    {"ReverseSequence", 10, "x lengths; batch_axis=1 time_axis=0",      reverse_sequence},
    {"Scatter",         9,  "x indices updates; axis=0 reduction=none", scatter_elements},
    {"ScatterElements", 11, "x indices updates; axis=0 reduction=none", scatter_elements},
    {"ScatterND",       11, "x indices updates; reduction=none",        scatter_nd},
    {"TensorScatter",   24, "x updates starts?; axis=-2 mode=linear",   tensor_scatter},
    {"TopK",            1,  "x; k axis=-1 largest=1",                   top_k},
    {"TopK",            10, "x k; axis=-1 largest=1 sorted?",           top_k},
    {"Unique",          11, "x; axis? sorted=1",                        unique},
    {0},
};
// clang-format on
