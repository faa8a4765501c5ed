// Gives each packed value one axis of live rows in place of its two row axes, and rewrites its users.
#include <math.h>

#include "ir/transform.h"
#include "passes/masks/padding.h"
#include "passes/masks/tables.h"

// All of these follow from one running count, and so the model reads one size at run time.
typedef struct {
    const Expr *total;
    Value *before;              // [batch * length + 1]: how many live rows come before each row
    Value *offsets;             // [batch + 1]: where each sequence starts among the packed rows
    Value *sequence, *position; // [total]: which row each packed one is
} Tables;

typedef struct {
    Job *job;
    Graph *g;
    Skipping *s;
    Tables tables;
    Map replacements;
    Map packed; // from each packed value to the one with its live rows
} Packing;

static const Scalar *entry(Graph *g, Value *vector, const Scalar *at) { return load_at(g, vector, &at); }

static Value *vector_of(Graph *g, const Expr *length, const Scalar *x) {
    return stored_table(g, x, &(Axes){axes_of(g, 1), {1, {length}}});
}

static Tables build_tables(const Skipping *s) {
    Graph *g = s->g;
    Arith *a = g->arith;
    const Expr *at = g->axes[0], *zero = expr_int(a, 0), *rows = axes_count(g, &s->rows);
    const Expr *batch = s->rows.extents.at[0], *length = s->rows.extents.at[1];
    const Scalar *here = scalar_index(g, at);
    Value *live = vector_of(g, rows, scalar_at_offset(g, s->live, &s->rows, at));
    const Scalar *previous =
        scalar_cast(g, TYPE_I64, entry(g, live, scalar_index(g, expr_offset(a, at, -1))));
    previous = scalar_select(g, scalar_condition(g, expr_lt(a, zero, at)), previous, scalar_index(g, zero));

    Tables t = {.before = graph_scan(g, (Shape){1, {expr_offset(a, rows, 1)}}, previous, 0, FN_ADD)};
    // Each sequence has a row that its mask is least hard on, so there is a live row if there is any.
    t.total =
        graph_size(g, entry(g, t.before, scalar_index(g, rows)), expr_min(a, rows, expr_int(a, 1)), rows);
    t.offsets =
        vector_of(g, expr_offset(a, batch, 1), entry(g, t.before, scalar_index(g, expr_mul(a, at, length))));
    const Scalar *place = entry(g, t.before, here);
    Value *origins = graph_scatter(g, graph_compute(g, (Shape){1, {t.total}}, scalar_index(g, zero)),
                                   live->shape, entry(g, live, here), &place, here, FN_NONE);
    t.sequence =
        vector_of(g, t.total, scalar_binary(g, FN_DIV, entry(g, origins, here), scalar_index(g, length)));
    t.position =
        vector_of(g, t.total, scalar_binary(g, FN_REM, entry(g, origins, here), scalar_index(g, length)));
    return t;
}

static const Scalar *within_rows(const Packing *p, const Scalar *row) {
    return scalar_binary(p->g, FN_MIN, row,
                         scalar_index(p->g, expr_offset(p->g->arith, p->tables.total, -1)));
}

// How many live rows come before a position of a sequence.
static const Scalar *rows_before(const Packing *p, const Scalar *sequence, const Scalar *position) {
    Graph *g = p->g;
    const Scalar *start = scalar_binary(g, FN_MUL, sequence, scalar_index(g, p->s->rows.extents.at[1]));
    return entry(g, p->tables.before, scalar_binary(g, FN_ADD, start, position));
}

// What a load of `source` at `args` becomes, given the packed row that it reads.
static const Scalar *load_packed(const Packing *p, const Value *source, const Scalar *const *args,
                                 const Scalar *row) {
    const RowAxes *axes = map_get(&p->s->packed, source);
    const Scalar *position[MAX_RANK] = {row};
    for (int axis = 0, rank = 1; axis < source->shape.rank; axis++)
        if (axis != axes->batch && axis != axes->position) position[rank++] = args[axis];
    return load_at(p->g, map_get(&p->packed, source), position);
}

// Dense users.

// A dead row reads as some other row. Its users select it away.
static const Scalar *unpack_load(Graph *g, const Scalar *x, void *context) {
    const Packing *p = context;
    if (!x->source) return x;
    if (!map_get(&p->s->packed, x->source)) {
        Value *replacement = map_get(&p->replacements, x->source);
        return replacement ? load_at(g, replacement, x->args) : x;
    }
    const Scalar *row[2];
    row_of_load(p->s, x, row);
    return load_packed(p, x->source, x->args, within_rows(p, rows_before(p, row[0], row[1])));
}

static const Scalar *unpacked_element(Packing *p, Value *value) {
    Graph *g = p->g;
    const Scalar *position[MAX_RANK];
    for (int axis = 0; axis < value->shape.rank; axis++) position[axis] = scalar_index(g, g->axes[axis]);
    return unpack_load(
        g,
        scalar_build(g, (Scalar){SCALAR_LOAD, .count = value->shape.rank, .args = position, .source = value}),
        p);
}

static Value *rebuild_dense(Packing *p, const Value *value) {
    Graph *g = p->g;
    Value fields = *value;
    const Scalar *gated = map_get(&p->s->gated, value);
    fields.body = scalar_rewrite(g, gated ? gated : value->body, unpack_load, p);
    fields.extra = (Scalars){0};
    each (extra, value->extra) push(g, &fields.extra, scalar_rewrite(g, *extra, unpack_load, p));
    if (value->base && map_get(&p->s->packed, value->base))
        fields.base = graph_compute(g, value->base->shape, unpacked_element(p, value->base));
    else if (value->base && map_get(&p->replacements, value->base))
        fields.base = map_get(&p->replacements, value->base);
    return graph_build(g, fields);
}

static Value *zero_padded(Packing *p, Value *value) {
    Graph *g = p->g;
    Shape row = own_row(g, map_get(&p->s->packed, value));
    const Scalar *padded = scalar_substitute(g, p->s->padded, p->s->rows.variables.at, &row);
    return graph_compute(g, value->shape,
                         scalar_select(g, padded, scalar_of(g, value->type, 0), unpacked_element(p, value)));
}

// Packed values.

// One value, as it is being packed. Its scalars stay in its own axes until the end, with the variables of
// `rows` for the row axes, and gain a variable for the packed row.
typedef struct {
    Packing *p;
    const Mask *mask;
    Axes others;           // the value's axes, but for its row
    Axes dense;            // all that its scalars may mention
    Axes row;              // the packed one
    const Scalar *key_row; // in an attention, the packed row of key r0
    Map done;
} Packer;

static const Scalar *own_packed_row(const Packer *k) { return scalar_index(k->p->g, k->row.variables.at[0]); }

static const Scalar *pack(Packer *k, const Scalar *x);

static const Scalar *pack_index(Packer *k, const Scalar *x) {
    Graph *g = k->p->g;
    const Axes *rows = &k->p->s->rows;
    const Tables *t = &k->p->tables;
    const Expr *key = k->key_row ? g->reduction_axes[0] : NULL;
    if (x->index == rows->variables.at[0]) return entry(g, t->sequence, own_packed_row(k));
    if (x->index == rows->variables.at[1]) return entry(g, t->position, own_packed_row(k));
    if (x->index == key) return entry(g, t->position, k->key_row);
    return mentions_any(x, rows) || scalar_mentions(x, key) ? pack(k, tabulate(g, x, &k->dense)) : x;
}

static const Scalar *pack_afresh(Packer *k, const Scalar *x) {
    Graph *g = k->p->g;
    if (x->kind == SCALAR_INDEX) return pack_index(k, x);
    const Scalar *args[MAX_RANK];
    for (int at = 0; at < x->count; at++) args[at] = pack(k, x->args[at]);
    const RowAxes *axes = x->source ? map_get(&k->p->s->packed, x->source) : NULL;
    if (!axes) return unpack_load(g, scalar_with_args(g, x, args), k->p);
    bool of_key = x->args[axes->position]->index == g->reduction_axes[0];
    return load_packed(k->p, x->source, args, of_key ? k->key_row : own_packed_row(k));
}

static const Scalar *pack(Packer *k, const Scalar *x) {
    const Scalar *packed = map_get(&k->done, x);
    if (!packed) map_put(k->p->job, &k->done, x, packed = pack_afresh(k, x));
    return packed;
}

// Gathers a part of the mask into a table of its own, which all layers share and read along its keys.
static const Scalar *pack_mask_part(Packer *k, const Scalar *part) {
    Graph *g = k->p->g;
    const Axes *rows = &k->p->s->rows;
    Axes axes = axes_join(g, k->others, &k->row);
    if (!mentions_any(part, &k->dense)) return pack(k, part);
    const Scalar *dense = tabulate(g, part, &k->dense);
    if (scalar_mentions(part, rows->variables.at[1]) || !scalar_mentions(part, g->reduction_axes[0])) {
        axes = axes_join(g, axes, &k->mask->keys);
        return tabulate(g, pack(k, dense), &axes);
    }
    dense = scalar_substitute(g, dense, g->reduction_axes, &(Shape){1, {rows->variables.at[1]}});
    return scalar_replace(g, tabulate(g, pack(k, dense), &axes), own_packed_row(k), k->key_row);
}

static const Scalar *pack_attention(Packer *k, const RowAxes *axes) {
    Packing *p = k->p;
    Graph *g = p->g;
    const Attention *form = &k->mask->form;
    const Scalar *sequence = entry(g, p->tables.sequence, own_packed_row(k));
    const Scalar *first = entry(g, p->tables.offsets, sequence);
    const Scalar *end =
        entry(g, p->tables.offsets, scalar_binary(g, FN_ADD, sequence, scalar_of(g, TYPE_I64, 1)));
    const Scalar *length = scalar_binary(g, FN_SUB, end, first);
    k->key_row = within_rows(p, scalar_binary(g, FN_ADD, first, scalar_index(g, g->reduction_axes[0])));

    // These come first, so that they do not take what they share with the mask from its tables.
    const Scalar *dot = pack(k, in_row_variables(p->s, form->dot, axes)),
                 *value = pack(k, in_row_variables(p->s, form->value, axes));
    each (part, k->mask->parts) {
        const Scalar *x = in_row_variables(p->s, *part, axes);
        map_put(p->job, &k->done, x, pack_mask_part(k, x));
    }
    map_put(p->job, &k->done, in_row_variables(p->s, form->dot, axes), dot);
    const Scalar *score = pack(k, in_row_variables(p->s, form->score, axes));
    if (has_reach(k->mask)) {
        const Scalar *batch = scalar_index(g, p->s->rows.variables.at[0]);
        const Scalar *reach = in_row_variables(p->s, key_reach(g, k->mask), axes);
        reach = scalar_binary(g, FN_SUB, rows_before(p, batch, reach),
                              rows_before(p, batch, scalar_of(g, TYPE_I64, 0)));
        score = below_key(g, pack_mask_part(k, reach), score, -INFINITY);
    }
    return scalar_attend(g, form->keys, below_key(g, length, score, -INFINITY),
                         below_key(g, length, value, 0), form->attend->drops_nan);
}

static Value *pack_value(Packing *p, const Value *value, const RowAxes *axes) {
    Graph *g = p->g;
    const Skipping *s = p->s;
    Packer k = {p, map_get(&s->mask_of, value),
                .row = {{1, {expr_variable(g->arith, "$row")}}, {1, {p->tables.total}}}};
    Axes own = {own_row(g, axes)}, all = all_axes(g, value), rest = axes_without(g, &all, &own);
    Axes domain = {axes_of(g, value->shape.rank), value->shape};
    k.others = axes_without(g, &domain, &own);
    k.dense = axes_join(g, s->rows, &rest);
    if (k.mask) {
        const Scalar *attend = pack_attention(&k, axes);
        map_put(p->job, &k.done, in_row_variables(s, k.mask->form.attend, axes), attend);
    }
    const Scalar *body = pack(&k, in_row_variables(s, value->body, axes));
    Axes packed = axes_join(g, k.row, &k.others);
    Shape position = axes_of(g, packed.variables.rank);
    return graph_build(g, (Value){OP_COMPUTE, value->type, packed.extents, .ragged = k.mask,
                                  .body = scalar_substitute(g, body, packed.variables.at, &position)});
}

void pack_rows(Skipping *s) {
    Graph *g = s->g;
    Packing p = {g->job, g, s, build_tables(s)};
    each (at, s->values) {
        Value *value = *at;
        const RowAxes *axes = map_get(&s->packed, value);
        graph_set_origin(g, value->origin);
        if (axes)
            map_put(g->job, &p.packed, value, pack_value(&p, value, axes));
        else if (map_get(&s->dependent, value))
            map_put(g->job, &p.replacements, value, rebuild_dense(&p, value));
    }
    each (output, g->outputs) {
        graph_set_origin(g, output->value->origin);
        if (map_get(&s->packed, output->value))
            output->value = zero_padded(&p, output->value);
        else if (map_get(&s->dependent, output->value))
            output->value = map_get(&p.replacements, output->value);
    }
}
