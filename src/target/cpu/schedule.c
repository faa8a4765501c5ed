// Picks the schedule for each group.
#include "ir/transform.h"
#include "target/cpu/panels.h"

static void schedule_compute(Plan *plan, Kernel *k, Value *value) {
    Matmul matmul;
    Attention attention;
    Value *scan = scan_under_epilogue(k->g, value);
    if (scan && !storage_of(plan, scan)) {
        k->name = formatted(k, "scan_%s", k->name);
        schedule_scan(k, scan, value);
    } else if (match_matmul(k->g, value, &matmul)) {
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
    fetch_later_row(k, group);
}

static void copy_base(Plan *plan, Value *scatter) {
    Graph *g = plan->g;
    Kernel *k = kernel_new(g, "copy");
    const Scalar *element = load(g, scatter->base, loop_position(g, &scatter->shape));
    if (element->source == scatter->base) k->copied = scatter->base;
    schedule_map(k, shape_axes(g, &scatter->shape), kernel_result(k, scatter), element);
    plan_add(plan, k);
}

static void count_work(Kernel *k, const Group *group) {
    Graph *g = k->g;
    Arith *a = g->arith;
    k->operations = k->terms = expr_int(a, 0);
    each (stage, group->stages) {
        const Scalar *reduction = scalar_reduction((*stage)->body);
        const Expr *terms = shape_count(g, &(*stage)->domain), *products = expr_int(a, 0);
        if (reduction) terms = expr_mul(a, terms, shape_count(g, reduction->extents));
        Attention form;
        if (match_attention(g, *stage, &form))
            products = expr_add(a, terms,
                                expr_mul(a, form.depth, expr_div(a, terms, axes_count(g, &form.channels))));
        else if (reduction && scalar_is_call(reduction->args[0], FN_MUL))
            products = terms;
        k->operations = expr_add(a, k->operations, expr_scale(a, products, 2));
        k->terms = expr_add(a, k->terms, terms);
    }
}

void schedule_for_cpu(Plan *plan, const Group *group, Value *report) {
    Value *value = group->stages.items[0];
    if (value->op == OP_SCATTER && !storage_of(plan, value)) copy_base(plan, value);
    Kernel *k = kernel_new(plan->g, group_name(plan->g, group));
    count_work(k, group);
    switch (value->op) {
    case OP_SCAN: schedule_scan(k, value, value); break;
    case OP_SORT: schedule_sort(k, value); break;
    case OP_SCATTER: schedule_scatter(k, value); break;
    case OP_CHECK: schedule_check(k, value, report); break;
    case OP_SIZE: schedule_map(k, (Axes){0}, kernel_result(k, report), value->body); break;
    default: group->stages.count > 1 ? schedule_group(k, group) : schedule_compute(plan, k, value);
    }
    plan_add(plan, k);
}
