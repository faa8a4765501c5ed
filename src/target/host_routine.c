// Products for CUDA's libraries in the entry function. One step offers a product, and a later one launches
// it.
#include "target/host.h"

static const char *print_product(Host *host, const Routine *routine) {
    Text fields = text_new(host->job);
    const Value *tensors[] = {routine->left, routine->right, routine->sums};
    for (int at = 0; at < COUNT_OF(tensors); at++)
        text_printf(&fields, "%s, ", tensors[at] ? print_address(host, tensors[at]) : "0");
    text_printf(&fields, "%d", routine->number);
    each (size, routine->sizes) text_printf(&fields, ", %s", print_expr(&host->printer, *size));
    return formatted(host, "&(pliant_product){%s}", text_string(&fields));
}

void print_routine(Host *host, const Kernel *kernel) {
    Printer *p = &host->printer;
    const Routine *routine = kernel->routine;
    const char *condition = print_expr(p, kernel->condition), *product = print_product(host, routine);
    if (kernel_offers(kernel)) {
        const char *answer = print_expr(p, routine->answer);
        line(p, "const i64 %s = %s && PLIANT_HAS(services, launch_product)", answer, condition);
        line(p, "    ? services->offer_product(context, %s) : 0;", product);
        line(p, "if (%s < 0) return 1;", answer);
        return;
    }
    line(p, "if (%s && services->launch_product(context, %d, %s)) return 1;", condition, host->steps.count,
         product);
    push(host, &host->steps, (Note){origin_string(p->g, kernel->origin), routine->library});
}
