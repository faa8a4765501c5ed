// Names kernels for what they compute, judging by their form alone.
#include <string.h>

#include "ir/forms.h"
#include "ir/transform.h"
#include "loops/groups.h"

enum { MAX_NAMED_STEPS = 3 };

typedef struct {
    int calls[FN_COUNT], reductions[FN_COUNT];
    bool sums_squares, gathers, chooses;
} Census;

static void count_parts(Graph *g, const Value *value, Census *census) {
    Scalars parts = value_parts(g, value);
    each (part, parts) {
        const Scalar *x = *part;
        if (x->kind == SCALAR_APPLY) census->calls[x->function]++;
        if (x->kind == SCALAR_REDUCE) {
            const Scalar *term = x->args[0];
            census->reductions[x->function]++;
            census->sums_squares |= scalar_is_call(term, FN_MUL) && term->args[0] == term->args[1];
        }
        census->gathers |= x->source && !load_position(g, x, &(Shape){0});
        census->chooses |= x->kind == SCALAR_SELECT;
    }
}

// `stem`, then the first few functions that are applied to the result.
static const char *with_steps(Graph *g, const char *stem, const Scalar *body) {
    const Scalar *reduction = scalar_reduction(body);
    if (reduction)
        body =
            scalar_replace(g, body, reduction, scalar_cast(g, reduction->type, scalar_index(g, g->axes[0])));
    Text name = text_new(g->job);
    text_printf(&name, "%s", stem);
    Scalars parts = scalar_parts(g, body);
    int steps = 0;
    each (part, parts) {
        if ((*part)->kind != SCALAR_APPLY || type_is_float((*part)->type) != type_is_float(body->type))
            continue;
        bool relu = (*part)->function == FN_MAX && scalar_is((*part)->args[1], 0);
        const char *step = relu ? "relu" : FUNCTION_INFO[(*part)->function].name;
        if (strstr(text_string(&name), step) || ++steps > MAX_NAMED_STEPS) continue;
        text_printf(&name, "%s%s", name.length ? "_" : "", step);
    }
    return text_string(&name);
}

static const char *compute_name(Graph *g, const Value *value, const Census *census) {
    const Scalar *reduction = scalar_reduction(value->body);
    Matmul matmul;
    if (reduction && reduction->kind == SCALAR_ATTEND) return "attention";
    if (match_matmul(g, value, &matmul))
        return with_steps(g, is_convolution(g, &matmul) ? "conv" : "matmul", value->body);
    if (reduction) return formatted(g, "reduce_%s", FUNCTION_INFO[reduction->function].name);
    const char *name = with_steps(g, census->gathers ? "gather" : "", value->body);
    if (*name) return name;
    if (census->chooses) return "select";
    return value->body->kind == SCALAR_CAST ? "cast" : value->body->kind == SCALAR_LOAD ? "copy" : "fill";
}

const char *group_name(Graph *g, const Group *group) {
    Census census = {0};
    each (stage, group->stages) count_parts(g, *stage, &census);
    if (group->stages.count > 1) {
        if (census.reductions[FN_MAX] && census.calls[FN_EXP])
            return census.calls[FN_LOG] ? "log_softmax" : "softmax";
        if (census.sums_squares) return census.reductions[FN_ADD] > 1 ? "layer_norm" : "rms_norm";
        return "rows";
    }
    static const char *const NAMES[] = {[OP_SCAN] = "scan",
                                        [OP_SORT] = "sort",
                                        [OP_SCATTER] = "scatter",
                                        [OP_SIZE] = "size",
                                        [OP_CHECK] = "check"};
    const Value *value = group->stages.items[0];
    return value->op == OP_COMPUTE ? compute_name(g, value, &census) : NAMES[value->op];
}
