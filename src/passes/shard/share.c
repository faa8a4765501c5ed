// One rank's program: its share of each value that has a cut, and the collectives that make those whole
// again.
#include <string.h>

#include "ir/transform.h"
#include "ops/collectives.h"
#include "passes/rewrite.h"
#include "passes/shard/cuts.h"

static const Expr *share_extent(const Program *p, const Cut *cut) {
    return expr_scale(p->g->arith, share_of(p->g, cut->units, p->rank).count, cut->outer * cut->inner);
}

// Moves an index between the whole axis and a share, whose runs have these lengths.
static const Expr *between_runs(Arith *a, const Cut *cut, const Expr *index, const Expr *from,
                                const Expr *to) {
    if (cut->outer == 1) return index;
    from = expr_scale(a, from, cut->inner);
    return expr_add(a, expr_mul(a, expr_div(a, index, from), expr_scale(a, to, cut->inner)),
                    expr_mod(a, index, from));
}

static const Expr *in_whole(const Program *p, const Cut *cut, const Expr *index) {
    Arith *a = p->g->arith;
    Share share = share_of(p->g, cut->units, p->rank);
    return expr_add(a, between_runs(a, cut, index, share.count, cut->units),
                    expr_scale(a, share.first, cut->inner));
}

static const Expr *in_share(const Program *p, const Cut *cut, const Expr *index) {
    Arith *a = p->g->arith;
    Share share = share_of(p->g, cut->units, p->rank);
    return between_runs(a, cut, expr_sub(a, index, expr_scale(a, share.first, cut->inner)), cut->units,
                        share.count);
}

typedef struct {
    Cut cut;
    Value *value;
} Slice;
typedef Vec(Slice) Slices;

static Value *copy_share(const Program *p, const Value *constant, const Cut *cut) {
    Graph *g = p->g;
    Share share = share_of(g, cut->units, p->rank);
    Shape shape = constant->shape, before = shape_part(&shape, 0, cut->axis);
    shape.at[cut->axis] = share_extent(p, cut);
    int64_t runs = shape_static_count(&before) * cut->outer;
    int64_t stride = constant_bytes(constant) / runs, unit = stride / cut->units->constant;
    const char *from = (const char *)constant->data + share.first->constant * unit;
    int64_t length = share.count->constant * unit;
    char *copy = runs > 1 ? allocate(g, char, (runs * length)) : NULL;
    for (int64_t run = 0; copy && run < runs; run++)
        memcpy(copy + run * length, from + run * stride, (size_t)length);
    return graph_constant(g, constant->type, shape, copy ? copy : from);
}

static Value *slice_of(Program *p, const Value *constant, const Cut *cut) {
    if (!map_get(&p->slices, constant)) map_put(p->g->job, &p->slices, constant, allocate(p->g, Slices, 1));
    Slices *slices = map_get(&p->slices, constant);
    each (slice, *slices)
        if (slice->cut.axis == cut->axis && slice->cut.units == cut->units && slice->cut.inner == cut->inner)
            return slice->value;
    push(p->g, slices, (Slice){*cut, copy_share(p, constant, cut)});
    return slices->items[slices->count - 1].value;
}

typedef struct {
    Program *p;
    const Cut *own;
    Map shares; // from each operand of which only a share is read, to its Slice
} Localizing;

static const Scalar *read_share(Graph *g, const Scalar *x, void *context) {
    const Localizing *l = context;
    const Slice *share = x->source ? map_get(&l->shares, x->source) : NULL;
    if (!share) return x;
    const Scalar *position[MAX_RANK];
    for (int axis = 0; axis < x->count; axis++) position[axis] = x->args[axis];
    const Expr *index = scalar_expr(g, x->args[share->cut.axis]), *variable = cut_variable(g, l->own);
    // The prover need not be shown that the way there and back cancels.
    bool is_same = share->cut.inner == l->own->inner && share->cut.outer == l->own->outer &&
                   index == in_whole(l->p, l->own, variable);
    position[share->cut.axis] = scalar_index(g, is_same ? variable : in_share(l->p, &share->cut, index));
    return load_at(g, share->value, position);
}

// A scalar of the value, for the positions of this rank's share. It still loads the old graph's wholes.
static const Scalar *on_share(Program *p, const Value *value, const Cut *own, const Scalar *x) {
    Graph *g = p->g;
    Localizing l = {p, own};
    Values operands = value_operands(g, value);
    each (operand, operands) {
        const Cut *theirs = map_get(&p->sharding->cuts, *operand);
        Slice share = {.value = map_get(&p->parts, *operand)};
        if (share.value &&
            (!map_get(&p->wholes, *operand) || reads_own_share(g, value, own, *operand, theirs)))
            share.cut = *theirs;
        else if ((*operand)->op == OP_CONSTANT && cut_of_source(g, value, own, *operand, &share.cut))
            share.value = slice_of(p, *operand, &share.cut);
        else
            continue;
        map_put(g->job, &l.shares, *operand, keep(g, Slice, share));
    }
    const Expr *variable = cut_variable(g, own);
    return scalar_rewrite(g, scalar_substitute(g, x, &variable, &SHAPE(in_whole(p, own, variable))),
                          read_share, &l);
}

static void build(Program *p, Value *value);

void build_operands(Program *p, const Value *value) {
    Values operands = value_operands(p->g, value);
    each (operand, operands) build(p, *operand);
    graph_set_origin(p->g, value->origin);
}

static Value *build_from(Program *p, const Value *fields) {
    return graph_build(p->g, with_replacements(p->g, fields, &p->wholes));
}

void build_whole(Program *p, Value *value) {
    build_operands(p, value);
    map_put(p->g->job, &p->wholes, value, value->body ? build_from(p, value) : value);
}

Value *build_part(Program *p, const Value *value, const Cut *cut) {
    build_operands(p, value);
    Value fields = *value;
    fields.shape.at[cut->axis] = share_extent(p, cut);
    fields.body = on_share(p, value, cut, value->body);
    return build_from(p, &fields);
}

// Shares are padded to the longest. Only the last ones are short, so all of the padding ends up at the end.
static Value *gather_parts(Program *p, const Value *value, const Cut *cut, Value *part) {
    Graph *g = p->g;
    Arith *a = g->arith;
    int axis = cut->axis + (cut->outer > 1);
    const Expr *run = expr_scale(a, share_of(g, cut->units, p->rank).count, cut->inner);
    if (cut->outer > 1)
        part = op_reshape(g, part,
                          shape_splice(g, &part->shape, cut->axis, SHAPE(expr_int(a, cut->outer), run)));
    Shape padded = part->shape, position = axes_of(g, padded.rank);
    padded.at[axis] = expr_scale(a, share_of(g, cut->units, 0).count, cut->inner);
    const Scalar *is_own = scalar_condition(g, expr_lt(a, g->axes[axis], run));
    part = graph_compute(g, padded,
                         scalar_select(g, is_own, load(g, part, position), scalar_of(g, part->type, 0)));

    Value *gathered = op_all_gather(g, part, axis, one_group(g));
    Shape shape = gathered->shape;
    shape.at[axis] = expr_scale(a, cut->units, cut->inner);
    Value *whole = graph_compute(g, shape, gathered->body ? gathered->body : load(g, gathered, position));
    return cut->outer > 1 ? op_reshape(g, whole, value->shape) : whole;
}

static Value *reduce_parts(Program *p, const Value *value, const Cut *cut) {
    static const Across ACROSS[] = {
        [FN_ADD] = ACROSS_SUM, [FN_MUL] = ACROSS_PROD, [FN_MIN] = ACROSS_MIN, [FN_MAX] = ACROSS_MAX};
    Graph *g = p->g;
    build_operands(p, value);
    const Scalar *reduction = scalar_reduction(value->body);
    Shape extents = *reduction->extents;
    extents.at[cut->axis] = share_extent(p, cut);
    Value fields = {OP_COMPUTE, reduction->type, value->shape, .origin = value->origin};
    fields.body = scalar_reduce(g, reduction->function, extents, on_share(p, value, cut, reduction->args[0]));
    Value *total = op_all_reduce(g, build_from(p, &fields), ACROSS[reduction->function], one_group(g));

    fields = *value;
    fields.body = scalar_replace(g, value->body, reduction, load(g, total, axes_of(g, total->shape.rank)));
    return build_from(p, &fields);
}

static void build(Program *p, Value *value) {
    const Sharding *s = p->sharding;
    const Mixture *mixture = map_get(&s->mixtures, value);
    const Cut *cut = map_get(&s->cuts, value);
    const void *task = mixture ? (const void *)mixture : value;
    if (map_get(&p->begun, task)) return;
    map_put(s->job, &p->begun, task, task);
    if (mixture) {
        build_mixture(p, mixture);
    } else if (!cut) {
        build_whole(p, value);
    } else if (cut->is_reduced) {
        map_put(s->job, &p->wholes, value, reduce_parts(p, value, cut));
    } else {
        Value *part = build_part(p, value, cut);
        map_put(s->job, &p->parts, value, part);
        if (map_get(&s->gathered, value))
            map_put(s->job, &p->wholes, value, gather_parts(p, value, cut, part));
    }
}

// A layout decides the order of later sums, so all ranks must choose alike to get the same bits. Their own
// programs would not say so: a share of one column, or of none, is no matmul.
static const Map *carry_orders(const Program *p) {
    const Sharding *s = p->sharding;
    Map *orders = allocate(s, Map, 1);
    each (value, s->order) {
        const void *order = map_get(&s->orders, *value);
        const Value *whole = map_get(&p->wholes, *value), *part = map_get(&p->parts, *value);
        if (order && whole) map_put(s->job, orders, whole, order);
        if (order && part) map_put(s->job, orders, part, order);
    }
    return orders;
}

void take_share(const Sharding *s, int rank) {
    Graph *g = s->g;
    for (int k = 0; k < g->ties.count; k++) g->ties.items[k] = s->ties[k];
    graph_forget_effects(g);
    Program p = {s, g, rank};
    each (value, s->order) build(&p, *value);
    graph_set_origin(g, NULL);
    g->ranks.orders = carry_orders(&p);
    for (int k = 0; k < g->outputs.count; k++)
        g->outputs.items[k].value = map_get(&p.wholes, s->outputs[k].value);
}
