// Statements that bring memory into the cache before it is needed.
#include "ir/transform.h"
#include "target/cpu/schedules.h"

enum { ROWS_AHEAD = 2, MOST_FETCHED_ELEMENTS = 2048 };

void fetch(Kernel *k, const Scalar *first, const Expr *count) {
    call(k, NULL, kernel_parameter(k, first->source)->written ? "claim_run" : "fetch_run",
         (Argument){first, true},
         number_argument(k, expr_scale(k->g->arith, count, TYPES[first->type].bytes)));
}

void fetch_ahead(Kernel *k, const Scalar *x, const Expr *axis, int64_t steps, const Expr *count) {
    Graph *g = k->g;
    Scalars parts = scalar_parts(g, x);
    Map guarded = guarded_parts(g, &parts);
    each (part, parts) {
        const Scalar *start = *part;
        if (!start->source || start->source->op == OP_CONSTANT || map_get(&guarded, start) ||
            !scalar_mentions(start, axis) || !load_position(g, start, &(Shape){0}))
            continue;
        fetch(k, scalar_substitute(g, start, &axis, &(Shape){1, {expr_offset(g->arith, axis, steps)}}),
              count);
    }
}

// Memory would be idle during all but the first stage.
void fetch_later_row(Kernel *k, const Group *group) {
    Graph *g = k->g;
    Arith *a = g->arith;
    const Shape *rows = &group->stages.items[0]->shape;
    each (buffer, k->buffers) {
        if ((*buffer)->written || !group->shared_axes) continue;
        Shape own = (*buffer)->tensor->shape, rest = {0};
        bool has_rows = own.rank > group->shared_axes;
        for (int axis = 0; has_rows && axis < own.rank; axis++)
            if (axis < group->shared_axes)
                has_rows = own.at[axis] == rows->at[axis];
            else
                shape_append(g, &rest, own.at[axis]);
        const Expr *length = shape_count(g, &rest);
        if (has_rows && !expr_is(length, 1))
            fetch(k, element(k, *buffer, expr_mul(a, expr_offset(a, k->task, ROWS_AHEAD), length)),
                  expr_min(a, length, expr_int(a, MOST_FETCHED_ELEMENTS)));
    }
}
