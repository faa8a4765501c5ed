#include "loops/groups.h"

#include "ir/forms.h"
#include "ir/transform.h"
#include "loops/kernel.h"

enum { MAX_STAGES = 12 };

static bool is_plain_compute(Graph *g, const Value *value) {
    if (value->op != OP_COMPUTE || value->stored || is_transparent(g, value) ||
        !shape_static_count(&value->shape))
        return false;
    const Scalar *reduction = scalar_reduction(value->body);
    return !reduction || (reduction->kind == SCALAR_REDUCE && !match_matmul(g, value, &(Matmul){0}));
}

// The axes up to the last one that has more than one element.
static int significant_axes(const Value *value) {
    int count = value->shape.rank;
    while (count && expr_is(value->shape.at[count - 1], 1)) count--;
    return count;
}

static bool is_stage(const Values *stages, const Value *value) {
    each (stage, *stages)
        if (*stage == value) return true;
    return false;
}

// Whether the value has the group's rows, and reads its stages only in its own row. Counts those reads.
static bool fits_rows(Graph *g, const Value *value, const Group *group, const Shape *rows, int *reads) {
    if (!is_plain_compute(g, value) || value->shape.rank < rows->rank) return false;
    if (value->body->reduces && significant_axes(value) > rows->rank) return false;
    for (int axis = 0; axis < rows->rank; axis++)
        if (value->shape.at[axis] != rows->at[axis]) return false;
    Scalars parts = scalar_parts(g, value->body);
    each (part, parts) {
        if (!is_stage(&group->stages, (*part)->source)) continue;
        ++*reads;
        for (int axis = 0; axis < rows->rank; axis++)
            if ((*part)->args[axis]->index != g->axes[axis] && !expr_is(rows->at[axis], 1)) return false;
    }
    return true;
}

// Whether a reduction runs along memory. One that runs across it needs its own axes for vector lanes.
static bool reduces_along_memory(Graph *g, const Scalar *reduction) {
    Scalars parts = scalar_parts(g, reduction);
    const Expr *innermost = bound_axes(g, reduction)[reduction->extents->rank - 1];
    each (part, parts) {
        int last = (*part)->source ? significant_axes((*part)->source) - 1 : -1;
        if (last >= 0 && scalar_mentions((*part)->args[last], innermost)) return true;
    }
    return false;
}

// Such as the least and the greatest of a row, which need to fetch it only once.
static bool reduce_same_terms(const Value *one, const Value *other) {
    const Scalar *first = scalar_reduction(one->body), *second = scalar_reduction(other->body);
    return first && second && first->args[0] == second->args[0];
}

// The longest group that starts at `first`. Its rows are those of a reduction among the first two values.
static Group longest_group(Graph *g, const Values *values, int first) {
    Group alone = {0}, group = {0};
    push(g, &alone.stages, values->items[first]);
    int anchor = first + !values->items[first]->body->reduces;
    if (anchor == values->count || !is_plain_compute(g, values->items[anchor])) return alone;
    const Scalar *reduction = scalar_reduction(values->items[anchor]->body);
    if (!reduction || !reduces_along_memory(g, reduction)) return alone;

    Shape rows = values->items[anchor]->shape;
    group.shared_axes = rows.rank = significant_axes(values->items[anchor]);
    // A lone long row is better shared among threads, one stage at a time.
    int64_t length = shape_static_count(reduction->extents);
    if (!rows.rank && (length < 0 || length > 1 << 14)) return alone;
    for (int at = first; at < values->count && group.stages.count < MAX_STAGES; at++) {
        int reads = 0;
        if (!fits_rows(g, values->items[at], &group, &rows, &reads)) break;
        if (at > first && !reads && !reduce_same_terms(values->items[at - 1], values->items[at])) break;
        push(g, &group.stages, values->items[at]);
    }
    return group.stages.count > 1 ? group : alone;
}

static bool only_feeds_windows(Graph *g, const Value *value, const Map *last_users, const Map *shared) {
    const Value *user = map_get(last_users, value);
    Matmul matmul;
    return is_plain_compute(g, value) && !value->body->reduces && user && !map_get(shared, value) &&
           match_matmul(g, user, &matmul) && matmul.left->source == value && is_convolution(g, &matmul);
}

Value *scan_under_epilogue(Graph *g, const Value *value) {
    if (value->op != OP_COMPUTE || value->body->reduces) return NULL;
    Values operands = value_operands(g, value);
    Value *scan = operands.count == 1 ? operands.items[0] : NULL;
    if (!scan || scan->op != OP_SCAN || !shape_same(&scan->shape, &value->shape)) return NULL;
    Scalars parts = scalar_parts(g, value->body);
    each (part, parts)
        if ((*part)->source && *part != stored_element(g, scan)) return NULL;
    return scan;
}

Groups group_values(Graph *g) {
    Values order = graph_order(g), computed = {0};
    Map last_users = {0}, shared = {0}, successors = {0};
    each (value, order) {
        if ((*value)->body) push(g, &computed, *value);
        if (value > order.items) map_put(g->job, &successors, value[-1], *value);
        Values operands = value_operands(g, *value);
        each (operand, operands) {
            if (map_get(&last_users, *operand)) map_put(g->job, &shared, *operand, *operand);
            map_put(g->job, &last_users, *operand, *value);
        }
    }
    each (output, g->outputs) map_put(g->job, &last_users, output->value, NULL);

    Groups groups = {0};
    for (int first = 0; first < computed.count;) {
        Group group = longest_group(g, &computed, first);
        each (stage, group.stages)
            if (is_stage(&group.stages, map_get(&last_users, *stage)))
                map_put(g->job, &group.local, *stage, *stage);
        const Value *value = group.stages.items[0], *next = map_get(&successors, value);
        bool has_epilogue = next && next == map_get(&last_users, value) && scan_under_epilogue(g, next);
        group.on_demand =
            has_epilogue || (group.stages.count == 1 && only_feeds_windows(g, value, &last_users, &shared));
        push(g, &groups, group);
        first += group.stages.count;
    }
    return groups;
}
