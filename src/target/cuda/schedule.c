#include "target/cuda/routines.h"
#include "target/cuda/schedules.h"

// No tile takes its type, so each sum is a thread's or a block's.
static void add_untiled_product(Plan *plan, const char *name, Value *value, Matmul matmul) {
    const Offer *offer = offer_product(plan, value, &matmul);
    Kernel *own = add_map(plan, name, domain_axes(plan->g, value), value, value->body);
    if (!offer) return;
    own->condition = is_declined(plan->g, offer);
    add_routine(plan, offer, matmul.right);
}

static void add_compute(Plan *plan, const char *name, Value *value) {
    Matmul matmul;
    Attention attention;
    if (match_product(plan->g, value, &matmul))
        (matmul.sum->type == TYPE_F32 ? add_matmul : add_untiled_product)(plan, name, value, matmul);
    else if (match_attention(plan->g, value, &attention))
        add_attention(plan, value, &attention);
    else
        add_map(plan, name, domain_axes(plan->g, value), value, value->body);
}

void schedule_for_cuda(Plan *plan, const Group *group, Value *report) {
    Value *value = group->stages.items[0];
    const char *name = group_name(plan->g, group);
    switch (value->op) {
    case OP_SCAN: add_scan(plan, value); break;
    case OP_SORT: add_sort(plan, value); break;
    case OP_SCATTER: add_scatter(plan, value); break;
    case OP_CHECK: add_check(plan, value, report); break;
    case OP_SIZE: add_map(plan, name, (Axes){0}, report, value->body); break;
    default: group->stages.count > 1 ? add_rows(plan, name, group) : add_compute(plan, name, value);
    }
}
