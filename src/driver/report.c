#include "driver/report.h"

#include "ir/exchange.h"

const char *described_message(Graph *g, const Value *check) {
    Vec(const char *) fillings = {0};
    each (shown, check->extra) {
        const Expr *size = scalar_expr(g, *shown);
        push(g, &fillings, size ? expr_string(g->arith, size) : "_");
    }
    return filled_message(g, check, fillings.items);
}

const char *described_condition(Graph *g, const Value *effect) {
    const Expr *condition = effect->op == OP_SIZE ? effect->size : effect_fact(g, effect);
    return condition ? expr_string(g->arith, condition)
                     : formatted(g, "on the data, over %s", shape_string(g, &effect->domain));
}

static void describe_effects(const Plan *plan, Op op, const char *title, Text *out) {
    Graph *g = plan->g;
    Text lines = text_new(g->job);
    each (step, plan->steps) {
        const Value *effect = step->effect;
        if (!effect || effect->op != op) continue;
        text_printf(&lines, "  %s, for %s\n", described_condition(g, effect),
                    origin_string(g, effect->origin));
        if (op == OP_CHECK) text_printf(&lines, "    or else: %s\n", described_message(g, effect));
    }
    if (lines.length || op == OP_CHECK)
        text_printf(out, "%s:%s\n%s\n", title, lines.length ? "" : " none", text_string(&lines));
}

static void describe_exchanges(const Host *host, Text *out) {
    Graph *g = host->plan->g;
    text_printf(out, "exchanges: %d\n", host->exchanges);
    int number = 0;
    each (step, host->plan->steps) {
        const Exchange *exchange = step->effect ? step->effect->exchange : NULL;
        if (!exchange) continue;
        text_printf(out, "  %d: %s into %s", number++, EXCHANGE_NAMES[exchange->kind],
                    port_text(g, exchange->result));
        if (!is_one_group(g, &exchange->groups))
            text_printf(out, " in %s", groups_string(g, &exchange->groups));
        text_printf(out, ", for %s\n", origin_string(g, step->effect->origin));
    }
    text_printf(out, "\n");
}

static void describe_kernels(const Host *host, Text *out) {
    text_printf(out, "kernels: %d, in %d steps\n", host->kernels.count, host->steps.count);
    each (kernel, host->kernels)
        text_printf(out, "  %3d x %-28s first for %s\n", (*kernel)->uses, (*kernel)->name,
                    origin_string(host->plan->g, (*kernel)->origin));
}

const char *describe_plan(const Host *host) {
    const Plan *plan = host->plan;
    Text out = text_new(host->job);
    describe_effects(plan, OP_CHECK, "run-time checks", &out);
    describe_effects(plan, OP_SIZE, "sizes read at run time", &out);
    if (plan->g->padding_note) text_printf(&out, "padding: %s\n\n", plan->g->padding_note);
    if (plan->g->ranks.count > 1) describe_exchanges(host, &out);
    describe_kernels(host, &out);
    text_printf(&out, "\nmemory:\n  weights: %lld bytes\n", (long long)plan->weight_bytes);
    each (bytes, plan->slot_bytes)
        text_printf(&out, "  slot %d: %s bytes\n", (int)(bytes - plan->slot_bytes.items),
                    expr_string(plan->g->arith, *bytes));
    return text_string(&out);
}
