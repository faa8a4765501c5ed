#include "target/host.h"

#include <string.h>

#include "ir/flow.h"
#include "runtime/abi.h"

enum { STEPS_PER_FUNCTION = 128, SCRATCH_ALIGNMENT = 64 };

const Expr *scratch_bytes(Graph *g, const Buffer *buffer) {
    Arith *a = g->arith;
    const Expr *per_line = expr_int(a, SCRATCH_ALIGNMENT / TYPES[buffer->elements.type].bytes);
    return expr_scale(a, expr_ceil_div(a, buffer->count, per_line), SCRATCH_ALIGNMENT);
}

const KernelSource *share_kernel(Host *host, const Kernel *kernel, const char *text) {
    KernelSource *source = map_get_named(&host->kernels_by_text, text);
    if (!source) {
        source = keep(host, KernelSource, {formatted(host, "%s_%d", kernel->name, host->kernels.count)});
        source->origin = kernel->origin;
        Text named = text_new(host->job);
        const char *rest = text;
        for (const char *mark; (mark = strchr(rest, '@')); rest = mark + 1)
            text_printf(&named, "%.*s%s", (int)(mark - rest), rest, source->name);
        source->text = formatted(host, "%s%s", text_string(&named), rest);
        map_put_named(host->job, &host->kernels_by_text, text, source);
        push(host, &host->kernels, source);
    }
    source->uses++;
    map_put(host->job, &host->sources, kernel, source);
    return source;
}

const char *print_address(Host *host, const Value *tensor) {
    static const char *const FORMATS[] = {"call->inputs[%lld]", "weights + %lld", "outputs[%lld]",
                                          "slots[%lld]"};
    const Storage *storage = storage_of(host->plan, tensor);
    if (storage->area == IN_CELL) {
        const char *start = print_address(host, storage->cell);
        return formatted(host, "((char *)%s + %s)", start,
                         print_expr(&host->printer, value_bytes(host->plan->g, storage->cell)));
    }
    return formatted(host, FORMATS[storage->area], (long long)storage->index);
}

const char *print_parameters(Host *host, const Kernel *kernel) {
    Text list = text_new(host->job);
    each (buffer, kernel->buffers)
        if (!(*buffer)->count)
            text_printf(&list, "%s%s", list.length ? ", " : "", print_address(host, (*buffer)->tensor));
    return formatted(host, "(void *[]){%s}", text_string(&list));
}

const char *print_sizes(Host *host, Exprs sizes) {
    Text list = text_new(host->job);
    each (size, sizes) text_printf(&list, "%s%s", list.length ? ", " : "", print_expr(&host->printer, *size));
    return sizes.count ? formatted(host, "(i64[]){%s}", text_string(&list)) : "0";
}

static void print_allocation(Host *host, const Step *step, const Storage *storage) {
    Printer *p = &host->printer;
    if (storage->tensor->op == OP_CELL || storage->continues) return;
    const char *address = print_address(host, storage->cell ? storage->cell : storage->tensor);
    Shape *shape = &storage->tensor->shape;
    // A device's size is read by a later step.
    if (host->plan->on_device && storage->tensor == step->report)
        line(p, "if (!(%s = services->report(context, %d, %s, %s))) return 1;", address,
             step->effect ? host->checks.count : -1, print_expr(p, step->kernel->tasks),
             print_expr(p, shape->at[0]));
    else if (storage->area == IN_OUTPUT)
        line(p, "if (!(%s = services->output(context, %d, %s))) return 1;", address, (int)storage->index,
             print_sizes(host, (Exprs){shape->at, shape->rank}));
    else if (storage->area == IN_CELL)
        print_growth(host, storage);
    else
        line(p, "if (!(%s = services->reserve(context, %s, %s))) return 1;", address,
             print_block_number(host, storage), print_expr(p, value_bytes(p->g, storage->tensor)));
}

static void print_room(Host *host, const StateTie *tie) {
    Printer *p = &host->printer;
    Shape shape = tie->room->shape;
    const char *capacity = print_expr(p, shape.at[tie->axis]);
    shape.at[tie->axis] = tie->length;
    line(p, "i64 %s;", capacity);
    line(p, "if (!(%s = services->extend(context, %d, %s, &%s))) return 1;", print_address(host, tie->room),
         tie->output, print_sizes(host, (Exprs){shape.at, shape.rank}), capacity);
}

static void print_effect(Host *host, const Step *step) {
    Printer *p = &host->printer;
    const Value *effect = step->effect;
    const char *report = step->report ? formatted(p, "((i64 *)%s)", print_address(host, step->report)) : NULL;
    if (is_bound(effect)) {
        print_bound(host, step);
        return;
    }
    if (effect->exchange) {
        print_exchange(host, step);
        return;
    }
    if (effect->op == OP_SIZE) {
        if (report && host->plan->on_device && step[-1].kernel)
            line(p, "if (services->synchronize(context)) return 1;");
        const char *value = report ? formatted(p, "%s[0]", report) : print_scalar(p, effect->body);
        line(p, "const i64 %s = index_max(-%lld, index_min(%s, %lld));", print_expr(p, effect->size),
             (long long)MAX_SIZE, value, (long long)MAX_SIZE);
        return;
    }
    if (report) {
        if (!host->plan->on_device)
            line(p, "if (%s[0]) return services->fail(context, %d, %s + 1), 1;", report, host->checks.count,
                 report);
        else if (effect_fact(p->g, effect)) // later steps rely on it, and only its message needs the device
            line(p, "if (!%s && services->synchronize(context)) return 1;", print_scalar(p, effect->body));
    } else {
        Exprs shown = {0};
        each (value, effect->extra) push(p, &shown, scalar_expr(p->g, *value));
        const char *condition = print_scalar(p, effect->body);
        line(p, "if (!%s) return services->fail(context, %d, %s), 1;", condition, host->checks.count,
             print_sizes(host, shown));
    }
    push(host, &host->checks, (Note){origin_string(p->g, effect->origin), effect->message});
}

static void print_limit(Host *host, const Kernel *kernel) {
    Printer *p = &host->printer;
    line(p, "if (!%s) return services->fail(context, %d, 0), 1;", print_expr(p, kernel->limit),
         host->checks.count);
    push(host, &host->checks, (Note){origin_string(p->g, kernel->origin), kernel->past_limit});
}

static void print_kernel_of(Host *host, int step) {
    const Kernel *kernel = host->plan->steps.items[step].kernel;
    if (kernel && kernel->routine) return print_routine(host, kernel);
    if (kernel && kernel->root) push(host, &host->waiting, kernel);
    if (host->print_joint_launch && is_joined(host->plan, step)) return;
    if (host->waiting.count == 1) host->print_launch(host, host->waiting.items[0]);
    if (host->waiting.count > 1) host->print_joint_launch(host, host->waiting);
    host->waiting.count = 0;
}

// The C compiler takes more than linear time over a long function, so the steps are dealt to several.
typedef struct {
    int count, steps;
    int noted;        // how many of the printer's sizes have been looked at
    Vec(int) lasting; // those of this part that are in scope at its end
} Parts;

static void begin_part(Printer *p, Parts *parts) {
    line(p,
         "static int steps_%d(const pliant_call *call, void **outputs, void **slots, int *blocks, i64 *kept) "
         "{",
         parts->count++);
    line(p, "const pliant_services *services = call->services;");
    line(p, "pliant_context *context = call->context;");
    line(p, "char *weights = (char *)call->weights;");
}

static void end_part(Printer *p) {
    line(p, "return 0;");
    line(p, "}\n");
}

// A size is defined by the step that first prints it.
static void note_sizes(Printer *p, Parts *parts, bool lasting) {
    for (; parts->noted < p->sizes.count; parts->noted++)
        if (lasting) push(p, &parts->lasting, parts->noted);
}

static void next_part(Printer *p, Parts *parts) {
    each (size, parts->lasting) line(p, "kept[%d] = %s;", *size, print_expr(p, p->sizes.items[*size]));
    end_part(p);
    each (size, parts->lasting) line(p, "#define %s kept[%d]", print_expr(p, p->sizes.items[*size]), *size);
    parts->lasting.count = parts->steps = 0;
    begin_part(p, parts);
}

static void print_calls(Host *host, int parts) {
    Printer *p = &host->printer;
    int slots = host->plan->slot_bytes.count + 1;
    line(p, "PLIANT_EXPORT int %s(const pliant_call *call) {", PLIANT_ENTRY_NAME);
    line(p, "void *outputs[%d], *slots[%d] = {0};", p->g->outputs.count + 1, slots);
    line(p, "int blocks[%d];", slots);
    if (host->trades) line(p, "for (int slot = 0; slot < %d; slot++) blocks[slot] = slot;", slots);
    line(p, "i64 kept[%d];", p->sizes.count + 1);
    for (int part = 0; part < parts; part++)
        line(p, "if (steps_%d(call, outputs, slots, blocks, kept)) return 1;", part);
    line(p, "return 0;");
    line(p, "}");
}

const char *print_entry(Host *host) {
    Plan *plan = host->plan;
    Graph *g = plan->g;
    Printer *p = &host->printer;
    *p = printer_new(g, NULL);
    p->saturates = true;
    each (storage, plan->temporaries) host->trades |= (*storage)->given_away;
    Parts parts = {0};
    begin_part(p, &parts);
    for (int k = 0; k < g->dimensions.count; k++)
        line(p, "const i64 %s = call->dimensions[%d];", print_expr(p, g->dimensions.items[k].variable), k);
    if (g->seed) line(p, "const i64 %s = (i64)call->seed;", print_expr(p, g->seed));
    if (g->ranks.rank) line(p, "const i64 %s = call->rank;", print_expr(p, g->ranks.rank));

    graph_forget_effects(g);
    each (tie, g->ties) print_room(host, tie);
    note_sizes(p, &parts, true);
    Storage **pending = plan->temporaries.items, **end = pending + plan->temporaries.count;
    each (step, plan->steps) {
        bool outermost = p->depth == 1;
        if (outermost && ++parts.steps > STEPS_PER_FUNCTION) next_part(p, &parts);
        line(p, "%s", "");
        graph_set_origin(g, step->kernel ? step->kernel->origin : NULL);
        if (step->kernel && step->kernel->limit) print_limit(host, step->kernel);
        for (; pending < end && (*pending)->first_step == step - plan->steps.items; pending++)
            print_allocation(host, step, *pending);
        if (step->once) line(p, "if (%s == 0) {", print_expr(p, step->once));
        print_kernel_of(host, (int)(step - plan->steps.items));
        if (step->once) line(p, "}");
        if (step->effect) print_effect(host, step);
        assume_step(g, step);
        note_sizes(p, &parts, outermost);
    }
    graph_set_origin(g, NULL);
    end_part(p);
    print_calls(host, parts.count);
    return text_string(p->out);
}
