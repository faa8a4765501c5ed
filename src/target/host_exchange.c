// Exchanges in the entry function. Each is one call to the runtime.
#include "ir/exchange.h"
#include "target/host.h"

// After an exchange that nothing can follow, the ranks need not meet again to compare how the run ended.
static bool is_last(const Plan *plan, const Step *step) {
    for (const Step *later = step + 1; later < plan->steps.items + plan->steps.count; later++)
        if (later->effect && later->effect->op != OP_SIZE) return false;
    return true;
}

// The bytes, and the rows of the input and of the output.
static const char *print_extents(Printer *p, const Value *effect) {
    const Value *x = effect->passed.items[0];
    if (effect->exchange->kind != PLIANT_RAGGED_ALL_TO_ALL) return print_expr(p, value_bytes(p->g, x));
    Value row = *x;
    row.shape.at[0] = expr_int(p->g->arith, 1);
    const char *bytes = print_expr(p, value_bytes(p->g, &row)), *input_rows = print_expr(p, x->shape.at[0]);
    return formatted(p, "%s, %s, %s", bytes, input_rows, print_expr(p, effect->passed.items[1]->shape.at[0]));
}

void print_exchange(Host *host, const Step *step) {
    Printer *p = &host->printer;
    const Exchange *exchange = step->effect->exchange;
    Text ranks = text_new(p->job), operands = text_new(p->job);
    for (int at = 0; at < p->g->ranks.count; at++)
        text_printf(&ranks, "%s%d", at ? ", " : "", exchange->groups.ranks[at]);
    each (operand, step->effect->passed)
        text_printf(&operands, "%s%s", operands.length ? ", " : "", print_address(host, *operand));
    Shape agreed = exchange->agreed;
    const char *sizes = print_sizes(host, (Exprs){agreed.at, agreed.rank});
    const char *result = print_address(host, exchange->result), *extents = print_extents(p, step->effect);

    line(p, "// %s", EXCHANGE_NAMES[exchange->kind]);
    line(p,
         "if (services->exchange(context, &(pliant_exchange){%d, %d, %d, %d, %d, (const int[]){%s}, %d, %s, "
         "(void *[]){%s}, %s, %s})) return 1;",
         exchange->kind, host->exchanges++, host->steps.count, is_last(host->plan, step),
         exchange->groups.size, text_string(&ranks), agreed.rank, sizes, text_string(&operands), result,
         extents);
    push(host, &host->steps,
         (Note){origin_string(p->g, step->effect->origin), EXCHANGE_NAMES[exchange->kind]});
}
