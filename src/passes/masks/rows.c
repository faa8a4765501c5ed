// Finds what can be packed: the values that compute each row from the same row of their operands, and the
// masked attentions between them, which also read the other rows of the same sequence.
#include "ir/transform.h"
#include "passes/masks/padding.h"

Shape own_row(Graph *g, const RowAxes *axes) {
    return (Shape){
        2, {axes->batch == NO_AXIS ? expr_int(g->arith, 0) : g->axes[axes->batch], g->axes[axes->position]}};
}

const Scalar *in_row_variables(const Skipping *s, const Scalar *x, const RowAxes *axes) {
    Shape row = own_row(s->g, axes);
    return scalar_substitute(s->g, x, row.at, &s->rows.variables);
}

void row_of_load(const Skipping *s, const Scalar *element, const Scalar **row) {
    const RowAxes *axes = map_get(&s->packed, element->source);
    row[0] = axes->batch == NO_AXIS ? scalar_of(s->g, TYPE_I64, 0) : element->args[axes->batch];
    row[1] = element->args[axes->position];
}

Axes all_axes(Graph *g, const Value *value) {
    Axes axes = domain_axes(g, value);
    for (const Scalar *x = scalar_reduction(value->body); x; x = scalar_reduction(x->args[0])) {
        Axes own = reduction_axes(g, x);
        axes = axes_join(g, axes, &own);
    }
    return axes;
}

bool reads_any(Graph *g, const Scalar *x, const Map *set) {
    Scalars parts = scalar_parts(g, x);
    each (part, parts)
        if ((*part)->source && map_get(set, (*part)->source)) return true;
    return false;
}

static int axis_number(Graph *g, const Expr *variable) {
    int axis = 0;
    while (g->axes[axis] != variable) axis++;
    return axis;
}

static const Expr *batch_size(Graph *g, const Value *value, const RowAxes *axes) {
    return axes->batch == NO_AXIS ? expr_int(g->arith, 1) : value->shape.at[axes->batch];
}

// The row axes of an attention whose queries are as many as its keys, and whose mask depends on an input.
static bool attends_to_itself(const Skipping *s, const Mask *mask, RowAxes *axes) {
    Graph *g = s->g;
    const Attention *form = &mask->form;
    *axes = (RowAxes){NO_AXIS, NO_AXIS};
    for (int k = form->batch.variables.rank; k--;)
        if (mask_mentions(mask, form->batch.variables.at[k]))
            axes->batch = axis_number(g, form->batch.variables.at[k]);
    for (int k = 0; k < form->queries.variables.rank; k++)
        if (form->queries.extents.at[k] == form->keys)
            axes->position = axis_number(g, form->queries.variables.at[k]);
    bool reads_input = false;
    each (part, mask->parts)
        reads_input |= scalar_mentions(*part, g->reduction_axes[0]) && reads_any(g, *part, &s->from_inputs);
    return reads_input && axes->position != NO_AXIS;
}

// Whether a load with these row axes reads the user's own row, or in a ragged attention that of the key.
static bool stays_in_row(const Skipping *s, const Scalar *element, const RowAxes *axes, const RowAxes *user,
                         bool attends) {
    Graph *g = s->g;
    Shape own = own_row(g, user);
    const Expr *position = element->args[axes->position]->index;
    return (position == own.at[1] || (attends && position == g->reduction_axes[0])) &&
           (axes->batch == NO_AXIS || element->args[axes->batch]->index == own.at[0]);
}

// A packed row's place in its sequence is data, so it cannot be in a guard.
static bool guards_rows(Graph *g, const Scalar *x, const RowAxes *axes, bool attends) {
    Shape row = own_row(g, axes);
    if (attends) shape_append(g, &row, g->reduction_axes[0]);
    Scalars parts = scalar_parts(g, x);
    each (part, parts)
        if (scalar_is_guard(*part) && mentions_any((*part)->args[0], &(Axes){row})) return true;
    return false;
}

static bool can_pack(const Skipping *s, const Value *value, const RowAxes *axes, const Mask *mask) {
    Graph *g = s->g;
    if (value->op != OP_COMPUTE || value->stored || value->shape.rank > MAX_RANK / 2 ||
        value->shape.at[axes->position] != s->rows.extents.at[1] ||
        batch_size(g, value, axes) != s->rows.extents.at[0])
        return false;
    Scalars parts = scalar_parts(g, value->body);
    each (part, parts) {
        const RowAxes *read = (*part)->source ? map_get(&s->packed, (*part)->source) : NULL;
        if (read && !stays_in_row(s, *part, read, axes, mask)) return false;
    }
    if (mask) {
        const Attention *form = &mask->form;
        return !guards_rows(g, form->dot, axes, true) && !guards_rows(g, form->value, axes, true) &&
               !guards_rows(g, scalar_replace(g, value->body, form->attend, scalar_of(g, TYPE_F32, 2)), axes,
                            false);
    }
    // Each sequence may have a right side, or keys, of its own. Packed, each row would.
    Shape row = own_row(g, axes);
    Matmul matmul;
    Attention attention;
    if (match_matmul(g, value, &matmul) && mentions_any(matmul.right, &(Axes){row})) return false;
    return !match_attention(g, value, &attention) && !guards_rows(g, value->body, axes, false);
}

static void mark_packed(Skipping *s, const Value *value, RowAxes axes) {
    map_put(s->job, &s->packed, value, keep(s, RowAxes, axes));
}

static bool is_output(const Graph *g, const Value *value) {
    each (output, g->outputs)
        if (output->value == value) return true;
    return false;
}

// A loop over each way to pick the row axes of a value.
#define each_row_axes(axes, value)                                                                           \
    for (RowAxes axes = {NO_AXIS}; (axes).batch < (value)->shape.rank; (axes).batch++)                       \
        for ((axes).position = 0; (axes).position < (value)->shape.rank; (axes).position++)                  \
            if ((axes).position != (axes).batch &&                                                           \
                ((axes).batch == NO_AXIS || !expr_is((value)->shape.at[(axes).batch], 1)))

static bool try_ragged(Skipping *s, Mask *mask) {
    Graph *g = s->g;
    RowAxes axes;
    if (!attends_to_itself(s, mask, &axes)) return false;
    if (!s->masks.count) {
        const Expr *batch = batch_size(g, mask->value, &axes);
        s->rows = (Axes){{2, {expr_variable(g->arith, "$batch"), expr_variable(g->arith, "$position")}},
                         {2, {batch, mask->form.keys}}};
    }
    if (!can_pack(s, mask->value, &axes, mask)) return false;
    mark_packed(s, mask->value, axes);
    push(s, &s->masks, mask);
    return true;
}

static void pack_dependent(Skipping *s, Value *value) {
    // What weights its rows by a mask stays dense, so that it is seen to need only some.
    if (value->op != OP_COMPUTE || (!value->body->reduces && is_gated(s, value))) return;
    each_row_axes(axes, value) {
        if (can_pack(s, value, &axes, NULL)) return mark_packed(s, value, axes);
    }
}

static bool has_operand_in(Graph *g, const Value *value, const Map *set) {
    Values operands = value_operands(g, value);
    each (operand, operands)
        if (map_get(set, *operand)) return true;
    return false;
}

static void follow_attentions(Skipping *s) {
    Graph *g = s->g;
    each (at, s->values) {
        Value *value = *at;
        bool dependent = has_operand_in(g, value, &s->dependent);
        Mask *mask = mask_of(g, value);
        for (int k = 0; mask && k < mask->parts.count; k++)
            if (reads_any(g, mask->parts.items[k], &s->dependent)) mask = NULL;
        map_put(s->job, &s->mask_of, value, mask);

        if (mask && try_ragged(s, mask))
            dependent = true;
        else if (dependent)
            pack_dependent(s, value);
        if (dependent) map_put(s->job, &s->dependent, value, value);
        if (mask && !map_get(&s->packed, value) && reads_any(g, value->body, &s->packed))
            push(s, &s->readers, mask);
    }
}

typedef struct {
    const Scalar *element;
    const Value *user;
} Read;
typedef Vec(Read) Reads;

static bool all_stay_in_row(const Skipping *s, const Reads *reads, const RowAxes *axes) {
    each (read, *reads)
        if (!stays_in_row(s, read->element, axes, map_get(&s->packed, read->user),
                          map_get(&s->mask_of, read->user)))
            return false;
    return true;
}

static void keep_dense(Skipping *s, Map *dense, const Value *user) {
    Values operands = value_operands(s->g, user);
    each (operand, operands) map_put(s->job, dense, *operand, *operand);
}

// What comes before the first attention is packed too, if only packed values read it and no mask does.
static void pack_operands(Skipping *s) {
    Graph *g = s->g;
    Map dense = {0}, reads_of = {0};
    for (int at = s->values.count - 1; at >= 0; at--) {
        Value *value = s->values.items[at];
        const Reads *reads = map_get(&reads_of, value);
        if (reads && !map_get(&s->dependent, value) && !map_get(&dense, value) && !is_output(g, value))
            each_row_axes(axes, value) {
                if (!map_get(&s->packed, value) && all_stay_in_row(s, reads, &axes) &&
                    can_pack(s, value, &axes, NULL))
                    mark_packed(s, value, axes);
            }
        if (!map_get(&s->packed, value)) {
            keep_dense(s, &dense, value);
            continue;
        }
        const Mask *mask = map_get(&s->mask_of, value);
        for (int k = 0; mask && k < mask->parts.count; k++)
            keep_dense(s, &dense, &(Value){.body = mask->parts.items[k]});
        Scalars parts = scalar_parts(g, value->body);
        each (part, parts) {
            if (!(*part)->source) continue;
            Reads *list = map_get(&reads_of, (*part)->source);
            if (!list) map_put(s->job, &reads_of, (*part)->source, list = allocate(s, Reads, 1));
            push(s, list, (Read){*part, value});
        }
    }
}

static const char *why_none_is_ragged(const Skipping *s, Values order) {
    Graph *g = s->g;
    for (int at = 0; at < order.count - s->values.count; at++) {
        const Mask *mask = mask_of(g, order.items[at]);
        if (mask && attends_to_itself(s, mask, &(RowAxes){0}))
            return formatted(g, "a check, a size or control flow depends on all rows of %s",
                             origin_string(g, mask->value->origin));
    }
    return "no attention among the rows of one sequence has a mask that comes from an input";
}

const char *find_rows(Skipping *s) {
    Values order = graph_order(s->g);
    each (value, order)
        if ((*value)->op == OP_INPUT || (*value)->op == OP_RECEIVED ||
            has_operand_in(s->g, *value, &s->from_inputs))
            map_put(s->job, &s->from_inputs, *value, *value);
    s->values = values_after_effects(s->g);
    follow_attentions(s);
    if (!s->masks.count) return why_none_is_ragged(s, order);
    pack_operands(s);
    return NULL;
}
