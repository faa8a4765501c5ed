// Plans and kernels as text, for people to read.
#include "ir/exchange.h"
#include "ir/flow.h"
#include "ir/text_form.h"
#include "loops/plan.h"

static const char *buffer_name(const Value *elements, void *context) {
    (void)context;
    return ((const Buffer *)elements)->name;
}

static const char *scalar_string(Graph *g, const Scalar *x) {
    Text text = text_new(g->job);
    scalar_print(g, &text, x, buffer_name, NULL);
    return text_string(&text);
}

static void print_call(Graph *g, const Statement *s, Text *out) {
    if (s->places.count) text_printf(out, "%s = ", scalar_string(g, s->places.items[0]));
    text_printf(out, "%s(", s->function);
    each (argument, s->arguments)
        text_printf(out, "%s%s%s", argument == s->arguments.items ? "" : ", ",
                    argument->by_address ? "&" : "",
                    argument->value      ? scalar_string(g, argument->value)
                    : argument->function ? argument->function
                                         : "null");
    text_printf(out, ")\n");
}

static void print_statement(Graph *g, const Statement *s, int depth, Text *out) {
    Arith *a = g->arith;
    text_printf(out, "%*s", 2 * depth, "");
    switch (s->kind) {
    case STATEMENT_LOOP:
    case STATEMENT_VECTOR_LOOP:
        text_printf(out, "%sfor %s in %s .. %s:\n",
                    !s->parent                  ? "parallel "
                    : s->kind == STATEMENT_LOOP ? ""
                                                : "vector ",
                    expr_string(a, s->variable), expr_string(a, s->begin), expr_string(a, s->end));
        break;
    case STATEMENT_LET:
        text_printf(out, "%s = %s\n", expr_string(a, s->variable), scalar_string(g, s->value));
        break;
    case STATEMENT_IF: text_printf(out, "if %s:\n", scalar_string(g, s->value)); break;
    case STATEMENT_STORE:
        for (int k = 0; k < s->places.count; k++)
            text_printf(out, "%*s%s = %s\n", k ? 2 * depth : 0, "", scalar_string(g, s->places.items[k]),
                        scalar_string(g, s->values.items[k]));
        break;
    case STATEMENT_CALL: print_call(g, s, out); break;
    case STATEMENT_FUNCTION:
        text_printf(out, "function %s%s:\n", s->function, shape_string(g, &s->parameters->variables));
        break;
    case STATEMENT_RETURN: text_printf(out, "return\n"); break;
    }
    each (inner, s->body) print_statement(g, *inner, depth + 1, out);
    if (s->kind == STATEMENT_FUNCTION && s->value)
        text_printf(out, "%*sreturn %s\n", 2 * depth + 2, "", scalar_string(g, s->value));
}

static int64_t index_of(const Plan *plan, const Value *tensor) { return storage_of(plan, tensor)->index; }

static void print_kernel(Plan *plan, const Kernel *k, Text *out) {
    static const char *const AREAS[] = {"input", "weights at", "output", "slot", "the end of slot"};
    Graph *g = plan->g;
    text_printf(out, "kernel %s%s%s:\n", k->name, k->condition ? " if " : "",
                k->condition ? expr_string(g->arith, k->condition) : "");
    each (entry, k->buffers) {
        const Buffer *buffer = *entry;
        text_printf(out, "  %s: %s", buffer->name, TYPES[buffer->elements.type].name);
        if (buffer->count) {
            text_printf(out, "[%s] in scratch\n", expr_string(g->arith, buffer->count));
            continue;
        }
        const Storage *storage = storage_of(plan, buffer->tensor);
        text_printf(out, "%s in %s %lld\n", shape_string(g, &buffer->tensor->shape), AREAS[storage->area],
                    (long long)index_of(plan, storage->cell ? storage->cell : buffer->tensor));
    }
    each (definition, k->definitions)
        text_printf(out, "  %s = %s\n", expr_string(g->arith, definition->variable),
                    expr_string(g->arith, definition->value));
    if (kernel_offers(k)) text_printf(out, "  defines %s\n", expr_string(g->arith, k->routine->answer));
    if (k->root) print_statement(g, k->root, 1, out);
}

static void print_bound(Plan *plan, const Step *step, Text *out) {
    Arith *a = plan->g->arith;
    const Value *bound = step->effect;
    for (int k = 0; k < step->passed.count; k++) {
        const Value *cell = bound->flow->cells.items[k];
        if (!cell->grows && index_of(plan, cell) != index_of(plan, step->passed.items[k]))
            text_printf(out, "slot %lld trades with slot %lld\n", (long long)index_of(plan, cell),
                        (long long)index_of(plan, step->passed.items[k]));
    }
    const char *head = expr_string(a, bound_expr(plan->g, bound));
    if (bound->op == OP_IF) text_printf(out, "if %s\n", head);
    if (bound->op == OP_ELSE) text_printf(out, "else\n");
    if (bound->op == OP_LOOP) text_printf(out, "loop %s < %s\n", expr_string(a, bound->flow->counter), head);
    if (bound->op == OP_END) text_printf(out, bound->flow->counter ? "repeat while %s\n" : "end\n", head);
}

void plan_print(Plan *plan, Text *out) {
    Graph *g = plan->g;
    each (step, plan->steps) {
        if (step->once) text_printf(out, "once, when %s is 0:\n", expr_string(g->arith, step->once));
        if (step->joins) text_printf(out, "at the same time:\n");
        if (step->kernel) print_kernel(plan, step->kernel, out);
        if (step->effect && is_bound(step->effect)) {
            print_bound(plan, step, out);
        } else if (step->effect && step->effect->exchange) {
            const Exchange *exchange = step->effect->exchange;
            text_printf(out, "%s into %s\n", EXCHANGE_NAMES[exchange->kind],
                        shape_string(g, &exchange->result->shape));
        } else if (step->effect) {
            const char *source = step->report ? "the kernel's report" : scalar_string(g, step->effect->body);
            if (step->effect->size)
                text_printf(out, "size %s = %s\n", expr_string(g->arith, step->effect->size), source);
            else
                text_printf(out, "check %s\n", source);
        }
        text_printf(out, "\n");
    }
}
