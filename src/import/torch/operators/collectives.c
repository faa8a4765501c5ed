// PyTorch's functional collectives. A file names each process group, but only the user can say who is in it.
#include "ops/collectives.h"

#include <inttypes.h>
#include <string.h>

#include "import/torch/importer.h"

static const char DEFAULT_GROUP[] = "0";

static RankGroups groups_of(Graph *g, Call *c) {
    const char *name = text(c, "group_name");
    const RankGroups *named = map_get_named(&g->ranks.groups, name);
    require(g, named || !strcmp(name, DEFAULT_GROUP),
            "the process group '%s' is not the default one; say how it splits the ranks, as in --group "
            "%s=0,2/1,3",
            name, name);
    RankGroups groups = named ? *named : one_group(g);
    int64_t size = find_argument(c, "group_size") ? constant_integer(c, "group_size") : groups.size;
    require(g, size == groups.size,
            "it was exported for a group of %" PRId64 " ranks, not of %d; set --ranks", size, groups.size);
    return groups;
}

// The groups, turned so that the peer that the op names as its root comes first.
static RankGroups from_root(Graph *g, Call *c) {
    RankGroups groups = groups_of(g, c);
    int64_t root = constant_integer(c, "root");
    require(g, 0 <= root && root < groups.size, "rank %" PRId64 " is outside a group of %d; set --ranks",
            root, groups.size);
    int *ranks = allocate(g, int, g->ranks.count);
    for (int at = 0; at < g->ranks.count; at++)
        ranks[at] = groups.ranks[at - at % groups.size + (at + root) % groups.size];
    return (RankGroups){groups.size, ranks};
}

static Across across(Call *c) { return (Across)choice(c, "reduce_op", "sum product min max avg"); }

static Value *with_axis(Graph *g, Value *x) { return x->shape.rank ? x : op_unsqueeze(g, x, one_axis(0)); }

typedef Value *Collective(Graph *g, Call *c, Value *x);

// For the `input`, or for each of the `inputs` of a coalesced op.
static Value *for_each_input(Graph *g, Call *c, Collective *collective) {
    if (find_argument(c, "input")) return collective(g, c, tensor(c, "input"));
    Values inputs = tensor_list(c, "inputs"), results = {0};
    each (input, inputs) push(g, &results, collective(g, c, *input));
    return set_results(c, results);
}

static Value *reduce_one(Graph *g, Call *c, Value *x) {
    return op_all_reduce(g, x, across(c), groups_of(g, c));
}

static Value *gather_one(Graph *g, Call *c, Value *x) {
    return op_all_gather(g, with_axis(g, x), 0, groups_of(g, c));
}

static Value *reduce_scatter_one(Graph *g, Call *c, Value *x) {
    return op_reduce_scatter(g, with_axis(g, x), across(c), 0, groups_of(g, c));
}

static Value *unchanged(Graph *g, Call *c, Value *x) {
    (void)g, (void)c;
    return x;
}

static Value *all_reduce(Graph *g, Call *c) { return for_each_input(g, c, reduce_one); }
static Value *all_gather(Graph *g, Call *c) { return for_each_input(g, c, gather_one); }
static Value *reduce_scatter(Graph *g, Call *c) { return for_each_input(g, c, reduce_scatter_one); }
static Value *wait_for(Graph *g, Call *c) { return for_each_input(g, c, unchanged); }

static Value *broadcast(Graph *g, Call *c) {
    return op_broadcast_from_root(g, tensor(c, "input"), from_root(g, c));
}

static Value *reduce(Graph *g, Call *c) {
    return op_reduce_to_root(g, tensor(c, "input"), across(c), from_root(g, c));
}

// The parts lie in the order of the turned group, so these two turn them too.
static Value *gather(Graph *g, Call *c) {
    Value *x = with_axis(g, tensor(c, "input")), *gathered = op_gather_to_root(g, x, 0, from_root(g, c));
    return op_roll(g, gathered, 0, expr_scale(g->arith, x->shape.at[0], constant_integer(c, "root")));
}

static Value *scatter(Graph *g, Call *c) {
    Arith *a = g->arith;
    Value *x = with_axis(g, tensor(c, "input"));
    RankGroups groups = from_root(g, c);
    const Expr *part = expr_div(a, x->shape.at[0], expr_int(a, groups.size));
    return op_scatter_from_root(g, op_roll(g, x, 0, expr_scale(a, part, -constant_integer(c, "root"))), 0,
                                groups);
}

typedef struct {
    Value *vector;
    const Expr *total, *each; // the second is NULL unless they are all the same
} Splits;

static Splits splits_of(Graph *g, Call *c, const char *name, int peers) {
    Exprs sizes = size_list(c, name);
    require(g, sizes.count == peers, "it was exported for a group of %d ranks, not of %d; set --ranks",
            sizes.count, peers);
    Splits splits = {NULL, expr_int(g->arith, 0), sizes.items[0]};
    each (size, sizes) {
        ensure_sizes(g, &SHAPE(*size));
        splits.total = expr_add(g->arith, splits.total, *size);
        if (*size != splits.each) splits.each = NULL;
    }
    splits.vector = op_size_list(g, sizes);
    return splits;
}

static Value *all_to_all(Graph *g, Call *c) {
    Value *x = with_axis(g, tensor(c, "input"));
    RankGroups groups = groups_of(g, c);
    Splits sent = splits_of(g, c, "input_split_sizes", groups.size);
    Splits received = splits_of(g, c, "output_split_sizes", groups.size);
    ensure(g, expr_eq(g->arith, sent.total, x->shape.at[0]),
           "the splits add up to %E rows, but the input has %E", sent.total, x->shape.at[0]);
    if (sent.each && sent.each == received.each) return op_all_to_all(g, x, 0, 0, groups);
    return op_packed_all_to_all(g, x, sent.vector, received.vector, received.total, groups);
}

#define OP(name) "_c10d_functional." name " "
#define AND_AUTOGRAD(name) OP(name) "_c10d_functional_autograd." name
#define GROUP " group_name config?"

// clang-format off
const Operator TORCH_COLLECTIVES[] = {
    {AND_AUTOGRAD("all_gather_into_tensor"),       "; input group_size" GROUP,                           all_gather},
    {OP("all_gather_into_tensor_coalesced"),       "; inputs group_size" GROUP,                          all_gather},
    {OP("all_reduce"),                             "; input reduce_op" GROUP,                            all_reduce},
    {OP("all_reduce_coalesced"),                   "; inputs reduce_op" GROUP,                           all_reduce},
    {AND_AUTOGRAD("all_to_all_single"),            "; input output_split_sizes input_split_sizes" GROUP, all_to_all},
    {OP("broadcast"),                              "; input root" GROUP,                                 broadcast},
    {OP("gather"),                                 "; input root" GROUP,                                 gather},
    {OP("reduce"),                                 "; input root reduce_op" GROUP,                       reduce},
    {AND_AUTOGRAD("reduce_scatter_tensor"),        "; input reduce_op group_size" GROUP,                 reduce_scatter},
    {OP("reduce_scatter_tensor_coalesced"),        "; inputs reduce_op group_size" GROUP,                reduce_scatter},
    {OP("scatter"),                                "; input root" GROUP,                                 scatter},
    {OP("wait_tensor") OP("_wrap_tensor_autograd"), "; input",                                           wait_for},
    {OP("wait_tensors"),                           "; inputs",                                           wait_for},
    {0},
};
// clang-format on
