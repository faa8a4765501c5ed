#include "ir/transform.h"
#include "target/cpu/panels.h"

static void schedule_compute(Plan *plan, Kernel *k, Value *value) {
    Matmul matmul;
    Attention attention;
    if (match_matmul(k->g, value, &matmul)) {
        if (!schedule_winograd(plan, k, value, &matmul)) schedule_matmul(k, value, matmul);
    } else if (match_product(k->g, value, &matmul) && has_panel_kernel(matmul.sum->type)) {
        schedule_matmul(k, value, matmul);
    } else if (match_attention(k->g, value, &attention)) {
        schedule_attention(k, value, &attention);
    } else {
        schedule_map(k, domain_axes(k->g, value), kernel_result(k, value), value->body);
    }
}

static void schedule_group(Kernel *k, const Group *group) {
    each (stage, group->stages)
        if (map_get(&group->local, *stage)) kernel_keep_local(k, *stage, group->shared_axes);
    schedule_rows(k, group, store_each);
}

static void copy_base(Plan *plan, Value *scatter) {
    Graph *g = plan->g;
    Kernel *k = kernel_new(g, "copy");
    const Scalar *element = load(g, scatter->base, loop_position(g, &scatter->shape));
    if (element->source == scatter->base) k->copied = scatter->base;
    schedule_map(k, shape_axes(g, &scatter->shape), kernel_result(k, scatter), element);
    plan_add(plan, k);
}

void schedule_for_cpu(Plan *plan, const Group *group, Value *report) {
    Value *value = group->stages.items[0];
    if (value->op == OP_SCATTER && !map_get(&plan->storage, value)) copy_base(plan, value);
    Kernel *k = kernel_new(plan->g, group_name(plan->g, group));
    switch (value->op) {
    case OP_SCAN: schedule_scan(k, value); break;
    case OP_SORT: schedule_sort(k, value); break;
    case OP_SCATTER: schedule_scatter(k, value); break;
    case OP_CHECK: schedule_check(k, value, report); break;
    case OP_SIZE: schedule_map(k, (Axes){0}, kernel_result(k, report), value->body); break;
    default: group->stages.count > 1 ? schedule_group(k, group) : schedule_compute(plan, k, value);
    }
    plan_add(plan, k);
}
