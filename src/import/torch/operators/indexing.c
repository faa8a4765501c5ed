// Gathers, scatters, and the ops whose size depends on data.
#include "import/torch/importer.h"

// Outside Python's own indexing, PyTorch does not count from the end.
static Value *forward_indices(Graph *g, Call *c, const char *name) {
    Value *indices = tensor(c, name);
    require(g, type_is_integer(indices->type), "indices must be integers, not %s", TYPES[indices->type].name);
    const Scalar *index = scalar_cast(g, TYPE_I64, load(g, indices, axes_of(g, indices->shape.rank)));
    ensure_each(g, indices->shape, scalar_binary(g, FN_LE, scalar_of(g, TYPE_I64, 0), index),
                "index %V must not be negative", index);
    return indices;
}

static Value *embedding(Graph *g, Call *c) {
    require_rank(g, "the table", tensor(c, "weight"), 2, 2);
    return op_gather(g, tensor(c, "weight"), forward_indices(g, c, "indices"), 0);
}

static Value *index_select(Graph *g, Call *c) {
    return op_gather(g, tensor(c, "self"), forward_indices(g, c, "index"), self_axis(c, "dim"));
}

static bool has_no_indices(Call *c) { return shape_static_count(&tensor(c, "index")->shape) == 0; }

static Value *gather(Graph *g, Call *c) {
    if (has_no_indices(c)) return op_zeros(g, result_type(c), tensor(c, "index")->shape);
    return op_gather_elements(g, tensor(c, "self"), forward_indices(g, c, "index"), self_axis(c, "dim"));
}

static Value *flat(Graph *g, Value *x) { return op_flatten(g, x, 0, x->shape.rank); }

static Value *take(Graph *g, Call *c) {
    return op_gather(g, flat(g, tensor(c, "self")), tensor(c, "index"), 0);
}

static Value *put(Graph *g, Call *c) {
    Value *x = tensor(c, "self");
    Value *y = op_scatter_elements(g, flat(g, x), flat(g, tensor(c, "index")), flat(g, tensor(c, "source")),
                                   0, flag(c, "accumulate") ? MERGE_ADD : MERGE_REPLACE);
    return op_reshape(g, y, x->shape);
}

// Appends the positions of the elements that are not zero, as one vector for each axis.
static void push_positions(Graph *g, Values *vectors, Value *x) {
    Value *positions = op_nonzero(g, x);
    for (int k = 0; k < x->shape.rank; k++)
        push(g, vectors, op_take(g, positions, op_scalar(g, TYPE_I64, k), 0));
}

// Python's indices with each mask turned into the positions of its true elements.
static Values without_masks(Graph *g, const Value *x, Values given) {
    Values indices = {0};
    each (index, given) {
        Value *mask = *index;
        if (!mask || (mask->type != TYPE_BOOL && mask->type != TYPE_U8)) {
            push(g, &indices, mask);
            continue;
        }
        require_rank(g, "a mask", mask, 1, x->shape.rank - indices.count);
        ensure_shape(g, "a mask", mask,
                     shape_part(&x->shape, indices.count, indices.count + mask->shape.rank));
        push_positions(g, &indices, mask);
    }
    return indices;
}

static Value *index_by_tensors(Graph *g, Call *c) {
    return op_index(g, tensor(c, "self"),
                    without_masks(g, tensor(c, "self"), optional_tensors(c, "indices")));
}

static Value *index_put(Graph *g, Call *c) {
    Value *x = tensor(c, "self"), *values = op_cast(g, x->type, tensor(c, "values"));
    Values given = optional_tensors(c, "indices");
    Value *mask =
        given.count == 1 && given.items[0] && given.items[0]->type == TYPE_BOOL ? given.items[0] : NULL;
    if (mask && !values->shape.rank && !flag(c, "accumulate")) { // x[mask] = number needs no positions
        require_rank(g, "the mask", mask, 0, x->shape.rank);
        ensure_shape(g, "the mask", mask, shape_part(&x->shape, 0, mask->shape.rank));
        return op_where(g, op_unsqueeze(g, mask, axis_range(mask->shape.rank, x->shape.rank)), values, x);
    }
    return op_index_put(g, x, without_masks(g, x, given), values,
                        flag(c, "accumulate") ? MERGE_ADD : MERGE_REPLACE);
}

// Merges updates into x as the arguments `reduce` and `include_self` say.
static Value *merge_into(Graph *g, Call *c, Value *x, Value *indices, Value *updates) {
    static const Merge MERGES[] = {MERGE_REPLACE, MERGE_ADD, MERGE_ADD, MERGE_MUL,
                                   MERGE_MUL,     MERGE_MAX, MERGE_MIN, MERGE_MEAN};
    static const Function COMBINES[] = {[MERGE_ADD] = FN_ADD, FN_MUL, FN_MAX, FN_MIN, FN_ADD};
    Merge merge = MERGES[choice(c, "reduce", "none sum add prod multiply amax amin mean")];
    int axis = self_axis(c, "dim");
    if (flag(c, "include_self")) return op_scatter_elements(g, x, indices, updates, axis, merge);

    const Scalar *neutral = scalar_constant(g, x->type, function_identity(COMBINES[merge], x->type));
    x = op_scatter_elements(g, x, indices, op_full(g, indices->shape, neutral), axis, MERGE_REPLACE);
    if (merge != MERGE_MEAN) return op_scatter_elements(g, x, indices, updates, axis, merge);
    Value *sums = op_widen(g, op_scatter_elements(g, x, indices, updates, axis, MERGE_ADD));
    Value *counts =
        op_scatter_elements(g, op_zeros(g, sums->type, x->shape), indices,
                            op_full(g, indices->shape, scalar_of(g, sums->type, 1)), axis, MERGE_ADD);
    return (type_is_float(x->type) ? op_div : op_floor_divide)(g, sums,
                                                               FORMULA(g, "max(n, 1)", {"n", counts}));
}

// The source may be a number, or larger than the indices.
static Value *scatter(Graph *g, Call *c) {
    if (has_no_indices(c)) return tensor(c, "self");
    Value *x = tensor(c, "self"), *indices = forward_indices(g, c, "index");
    Value *source = op_cast(g, x->type, tensor(c, "src"));
    if (!operand(c, "src")) source = op_broadcast_to(g, source, indices->shape);
    require_rank(g, "the source", source, indices->shape.rank, indices->shape.rank);
    for (int k = 0; k < source->shape.rank; k++)
        ensure(g, expr_le(g->arith, indices->shape.at[k], source->shape.at[k]),
               "the indices %S reach past the source %S", &indices->shape, &source->shape);
    return merge_into(g, c, x, indices,
                      graph_compute(g, indices->shape, load(g, source, axes_of(g, source->shape.rank))));
}

// A vector of indices names whole slices along one axis.
static Value *scatter_slices(Graph *g, Call *c) {
    Value *x = tensor(c, "self"), *source = op_cast(g, x->type, tensor(c, "source"));
    Value *indices = flag(c, "from_end") ? tensor(c, "index") : forward_indices(g, c, "index");
    require_rank(g, "the indices", indices, 1, 1);
    int axis = self_axis(c, "dim");
    Shape shape = shape_splice(g, &x->shape, axis, indices->shape);
    if (optional(c, "alpha")) {
        Value *alpha = op_cast(g, x->type, tensor(c, "alpha"));
        source = op_binary(g, x->type == TYPE_BOOL ? FN_AND : FN_MUL, source, alpha);
    }
    indices = op_along_axis(g, indices, x, axis);
    return merge_into(g, c, x, op_broadcast_to(g, indices, shape), op_broadcast_to(g, source, shape));
}

static Value *nonzero(Graph *g, Call *c) { return op_move_axis(g, op_nonzero(g, tensor(c, "self")), 0, 1); }

static Value *nonzero_static(Graph *g, Call *c) {
    Value *found = nonzero(g, c);
    const Expr *added = expr_sub(g->arith, one_size(c, "size"), found->shape.at[0]);
    return op_pad(g, found, shape_filled(g, 2, 0), SHAPE(added, expr_int(g->arith, 0)),
                  scalar_cast(g, TYPE_I64, only_element(g, tensor(c, "fill_value"))));
}

static Value *nonzero_apart(Graph *g, Call *c) {
    Values columns = {0};
    push_positions(g, &columns, tensor(c, "self"));
    return set_results(c, columns);
}

static Shape masked_shape(Graph *g, Call *c) {
    return broadcast_shapes(g, tensor(c, "self")->shape, tensor(c, "mask")->shape);
}

static Value *spread_flat(Graph *g, Call *c, const char *name) {
    return flat(g, op_broadcast_to(g, tensor(c, name), masked_shape(g, c)));
}

static Value *masked_select(Graph *g, Call *c) {
    return op_compress(g, spread_flat(g, c, "self"), spread_flat(g, c, "mask"), 0);
}

// One zero before the source serves the positions ahead of the first true one.
static Value *masked_scatter(Graph *g, Call *c) {
    Value *mask = spread_flat(g, c, "mask"), *source = flat(g, tensor(c, "source"));
    source = op_pad(g, source, shape_filled(g, 1, 1), shape_filled(g, 1, 0), scalar_of(g, source->type, 0));
    Value *taken = op_gather(g, source, op_scan(g, FN_ADD, op_cast(g, TYPE_I64, mask), 0, false), 0);
    return op_reshape(g, op_where(g, mask, taken, spread_flat(g, c, "self")), masked_shape(g, c));
}

// One more than the greatest of some indices, or 0 if there are none.
static const Expr *index_limit(Graph *g, Value *indices) {
    Value *greatest = op_reduce(g, FN_MAX, op_cast(g, TYPE_I64, flat(g, indices)), one_axis(0));
    const Scalar *limit = only_element(g, op_fold(g, FORMULA(g, "max(x, -1) + 1", {"x", greatest})));
    return expr_max(g->arith, graph_size(g, limit, NULL, NULL), expr_int(g->arith, 0));
}

static Value *one_hot(Graph *g, Call *c) {
    Value *indices = forward_indices(g, c, "self");
    const Expr *given = one_size(c, "num_classes"),
               *depth = expr_is(given, -1) ? index_limit(g, indices) : given;
    const Scalar *index = scalar_cast(g, TYPE_I64, load(g, indices, axes_of(g, indices->shape.rank)));
    ensure_each(g, indices->shape, scalar_binary(g, FN_LT, index, scalar_index(g, depth)),
                "class %V is not one of %E", index, depth);
    return op_one_hot(g, indices, depth, indices->shape.rank);
}

static Value *bin_count(Graph *g, Call *c) {
    Value *indices = forward_indices(g, c, "self");
    Value *weights = optional(c, "weights") ? tensor(c, "weights") : op_scalar(g, TYPE_I64, 1);
    Value *bins = op_zeros(g, result_type(c),
                           SHAPE(expr_max(g->arith, index_limit(g, indices), one_size(c, "minlength"))));
    return op_scatter_elements(
        g, bins, indices, op_broadcast_to(g, op_cast(g, bins->type, weights), indices->shape), 0, MERGE_ADD);
}

static Value *repeat_interleave(Graph *g, Call *c) {
    Value *x = optional(c, "self"), *counts = forward_indices(g, c, "repeats");
    if (!x) return op_run_indices(g, counts);
    int axis = optional(c, "dim") ? self_axis(c, "dim") : 0;
    if (!optional(c, "dim")) x = flat(g, x);
    if (!operand(c, "repeats")) return op_repeat(g, x, axis, one_size(c, "repeats"));
    return op_take(g, x, op_run_indices(g, op_broadcast_to(g, counts, SHAPE(x->shape.at[axis]))), axis);
}

static Value *search_sorted(Graph *g, Call *c) {
    Value *sorted = op_cast(g, common_type(c), tensor(c, "sorted_sequence"));
    bool right = flag(c, "right") || choice(c, "side", "left right");
    if (optional(c, "sorter"))
        sorted = op_gather_elements(g, sorted, tensor(c, "sorter"), checked_axis(g, -1, sorted->shape.rank));
    return op_search_sorted(g, sorted, op_cast(g, sorted->type, tensor(c, "self")), right);
}

// On the CPU, PyTorch sorts whether or not it is asked to.
static Value *unique(Graph *g, Call *c) {
    Value *x = tensor(c, "self"), *none = op_zeros(g, TYPE_I64, shape_filled(g, 1, 0));
    bool along_axis = optional(c, "dim");
    Unique found =
        along_axis ? op_unique(g, x, self_axis(c, "dim"), true) : op_unique(g, flat(g, x), 0, true);
    Value *inverse = along_axis ? found.inverse : op_reshape(g, found.inverse, x->shape);
    set_result(c, 1, flag(c, "return_inverse") || along_axis ? inverse : none);
    set_result(c, 2, flag(c, "return_counts") || along_axis ? found.counts : none);
    return found.values;
}

// The row of the table that bags leave out, or a negative number for none.
static Value *padding_row(Graph *g, Call *c) {
    if (!optional(c, "padding_idx")) return op_scalar(g, TYPE_I64, -1);
    if (!flag(c, "from_end")) return tensor(c, "padding_idx");
    return FORMULA(g, "row < 0 ? row + rows : row", {"row", tensor(c, "padding_idx")},
                   {"rows", op_size(g, tensor(c, "weight")->shape.at[0])});
}

// Its other results serve only the backward pass, and are left undefined.
static Value *embedding_bag(Graph *g, Call *c) {
    enum { SUM, MEAN, MAXIMUM };
    Arith *a = g->arith;
    Value *indices = tensor(c, "indices"), *starts = op_cast(g, TYPE_I64, tensor(c, "offsets"));
    require_rank(g, "the indices", indices, 1, 1);
    require_rank(g, "the offsets", starts, 1, 1);
    Value *rows = op_widen(g, embedding(g, c));
    if (optional(c, "per_sample_weights"))
        rows = op_mul(g, rows, op_unsqueeze(g, op_widen(g, tensor(c, "per_sample_weights")), one_axis(1)));
    const Expr *count =
        expr_max(a, expr_offset(a, starts->shape.at[0], -flag(c, "include_last_offset")), expr_int(a, 0));

    // Bag 0 takes what is left out: padding, and whatever comes before the first offset.
    Value *bags = op_search_sorted(g, starts, op_iota(g, indices->shape.at[0]), true);
    bags =
        FORMULA(g, "index == padding || bag > count ? 0 : bag", {"bag", bags}, {"count", op_size(g, count)},
                {"index", op_cast(g, TYPE_I64, indices)}, {"padding", padding_row(g, c)});
    bags = op_broadcast_to(g, op_unsqueeze(g, bags, one_axis(1)), rows->shape);
    Shape shape = SHAPE(expr_offset(a, count, 1), rows->shape.at[1]);
    int64_t mode = constant_integer(c, "mode");
    const Scalar *neutral =
        scalar_constant(g, rows->type, function_identity(mode == MAXIMUM ? FN_MAX : FN_ADD, rows->type));
    Value *totals = op_scatter_elements(g, op_full(g, shape, neutral), bags, rows, 0,
                                        mode == MAXIMUM ? MERGE_MAX : MERGE_ADD);
    Value *sizes = op_scatter_elements(g, op_zeros(g, rows->type, shape), bags,
                                       op_full(g, rows->shape, scalar_of(g, rows->type, 1)), 0, MERGE_ADD);
    if (mode != SUM)
        totals = FORMULA(g, mode == MEAN ? "x / max(n, 1)" : "n == 0 ? 0 : x", {"x", totals}, {"n", sizes});
    return op_narrow(g, totals, 0, expr_int(a, 1), count);
}

#define SCATTER "self dim index src include_self=1 "
#define SLICES "self dim index source include_self=1 "
#define BAGS                                                                                                 \
    "weight indices offsets scale_grad_by_freq? mode=0 sparse? per_sample_weights? "                         \
    "include_last_offset? padding_idx? "
#define ALONG .traits = AS_VECTORS

// clang-format off
const Operator ATEN_INDEXING[] = {
    {"embedding",                       "weight indices padding_idx? scale_grad_by_freq? sparse?", embedding},
    {"gather",                          "self dim index sparse_grad?",        gather,         ALONG},
    {"index.Tensor _unsafe_index",      "self indices",                       index_by_tensors},
    {"index_select",                    "self dim index",                     index_select,   ALONG},
    {"take",                            "self index",                         take},
    {"index_put _unsafe_index_put",     "self indices values accumulate?",    index_put},
    {"put",                             "self index source accumulate?",      put},
    {"scatter scatter_reduce",          SCATTER "reduce=none",                scatter,        ALONG},
    {"scatter_add",                     SCATTER "reduce=sum",                 scatter,        ALONG},
    {"index_add",                       SLICES "reduce=sum alpha?",           scatter_slices, ALONG},
    {"index_copy index_reduce",         SLICES "reduce=none",                 scatter_slices, ALONG},
    {"index_fill",                      SLICES "reduce=none from_end=1",      scatter_slices, ALONG},
    {"masked_scatter",                  "self mask source",                   masked_scatter},
    {"masked_select",                   "self mask",                          masked_select},
    {"nonzero argwhere",                "self",                               nonzero},
    {"nonzero_static",                  "self size fill_value=-1",            nonzero_static},
    {"nonzero_numpy where.default",     "self",                               nonzero_apart,  ALONG},
    {"bincount",                        "self weights? minlength=0",          bin_count},
    {"one_hot",                         "self num_classes=-1",                one_hot},
    {"repeat_interleave",               "self? repeats dim? output_size?",    repeat_interleave},
    {"searchsorted",                    "sorted_sequence self; out_int32? right? side=left sorter?", search_sorted},
    {"bucketize",                       "self sorted_sequence; out_int32? right? side=left",         search_sorted},
    {"_unique _unique2 unique_dim",     "self dim? sorted? return_inverse? return_counts?",          unique},
    {"embedding_bag",                              BAGS "from_end=1", embedding_bag},
    {"_embedding_bag _embedding_bag_forward_only", BAGS,              embedding_bag},
    {0},
};
// clang-format on
