// Branches and loops in the entry function. They launch the same kernels as straight code, on any target.
#include "ir/flow.h"
#include "target/host.h"

const char *print_block_number(Host *host, const Storage *storage) {
    return formatted(host, host->trades ? "blocks[%d]" : "%d", (int)storage->index);
}

void print_growth(Host *host, const Storage *piece) {
    Printer *p = &host->printer;
    const Expr *kept = value_bytes(p->g, piece->cell);
    const char *kept_text = print_expr(p, kept);
    line(p, "if (!(%s = services->grow(context, %s, %s, %s))) return 1;", print_address(host, piece->cell),
         print_block_number(host, storage_of(host->plan, piece->cell)), kept_text,
         print_expr(p, expr_add(p->g->arith, kept, value_bytes(p->g, piece->tensor))));
}

static void print_trade(Printer *p, int64_t cell, int64_t source) {
    int to = (int)cell, from = (int)source;
    if (to == from) return;
    line(p, "{ int old = blocks[%d]; blocks[%d] = blocks[%d], blocks[%d] = old, slots[%d] = slots[%d]; }", to,
         to, from, from, to, from);
}

// Each new size is worked out before any is set, since they may depend on one another.
static void print_passing(Host *host, const Step *step) {
    Printer *p = &host->printer;
    Text settings = text_new(p->job);
    for (int k = 0; k < step->passed.count; k++) {
        const Value *cell = step->effect->flow->cells.items[k], *x = step->passed.items[k];
        if (!cell->grows)
            print_trade(p, storage_of(host->plan, cell)->index, storage_of(host->plan, x)->index);
        for (int axis = 0; axis < cell->shape.rank; axis++) {
            if (!is_own_size(cell, axis)) continue;
            const char *next = temporary(p, "next");
            line(p, "const i64 %s = %s;", next, print_expr(p, size_after_passing(p->g, cell, axis, x)));
            text_printf(&settings, "%s%s = %s", settings.length ? ", " : "",
                        print_expr(p, cell->shape.at[axis]), next);
        }
    }
    if (settings.length) line(p, "%s;", text_string(&settings));
}

static void print_loop(Host *host, const Step *step) {
    Printer *p = &host->printer;
    const char *counter = print_expr(p, step->effect->flow->counter);
    line(p, "i64 %s = 0;", counter);
    print_passing(host, step);
    line(p, "for (int go_on = 1; go_on && %s < %s; %s++) {", counter,
         print_expr(p, bound_expr(p->g, step->effect)), counter);
    // A launch of nothing still looks at the cancel flag.
    line(p, "if (services->launch(context, -1, 0, 0, 0, 0, 0, 0)) return 1;");
}

void print_bound(Host *host, const Step *step) {
    Printer *p = &host->printer;
    const Value *bound = step->effect;
    const Expr *head = bound_expr(p->g, bound);
    Exprs sizes = ends_region(bound) ? (Exprs){0} : flow_sizes(p->g, bound->flow);
    each (size, sizes) line(p, "i64 %s = 0;", print_expr(p, *size));
    if (bound->op == OP_IF) {
        line(p, "if (%s) {", print_expr(p, head));
    } else if (bound->op == OP_LOOP) {
        print_loop(host, step);
    } else {
        if (!expr_is(head, 1)) line(p, "go_on = %s;", print_expr(p, head));
        print_passing(host, step);
        line(p, bound->op == OP_ELSE ? "} else {" : "}");
    }
}
