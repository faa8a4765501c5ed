// Each kernel is a C function over a range of tasks, and a launcher hands it to the runtime's threads.
#include "target/cpu/launches.h"

#include "target/cpu/lanes.h"
#include "target/cpu/schedules.h"

enum { WORK_WORTH_A_THREAD = 1 << 15 }; // about two microseconds

static void print_definitions(Printer *p, const Kernel *k) {
    each (definition, k->definitions) {
        const char *value = print_expr(p, definition->value);
        line(p, "const i64 %s = %s;", declare(p, definition->variable), value);
    }
}

static const char *print_tasks(Printer *p, const Kernel *k) {
    p->depth = 1;
    print_definitions(p, k);
    line(p, "for (i64 %s = begin; task < end; task++) {", declare(p, k->task));
    FactScope facts = enter_block(p);
    assume_statement(p->g, k->root);
    print_block(p, k->root->body);
    close_loop(p, facts);
    return text_string(p->out);
}

static const char *print_size_names(Printer *p) {
    Text names = text_new(p->job);
    for (int at = 0; at < p->sizes.count; at++)
        text_printf(&names, "    const i64 n%d = sizes[%d];\n", at, at);
    return text_string(&names);
}

// The tasks are a function of their own, since only parameters can promise not to overlap.
static const char *print_kernel(Printer *p, const Kernel *k) {
    Text parameters = text_new(p->job), arguments = text_new(p->job);
    const char *body = print_tasks(p, k);
    const Expr *scratch = expr_int(p->g->arith, 0);
    int count = 0;
    each (entry, k->buffers) {
        const Buffer *buffer = *entry;
        text_printf(&parameters, ",\n    %s%s *restrict %s", buffer->written ? "" : "const ",
                    TYPES[buffer->elements.type].c_name, buffer->name);
        if (buffer->count) {
            text_printf(&arguments, ",\n        SCRATCH(%s, %s, ", TYPES[buffer->elements.type].c_name,
                        print_expr(p, buffer->count));
            text_printf(&arguments, "scratch + %s)", print_expr(p, scratch));
            scratch = expr_add(p->g->arith, scratch, scratch_bytes(p->g, buffer));
        } else {
            text_printf(&arguments, ", buffers[%d]", count++);
        }
    }
    const char *sizes = print_size_names(p);
    return formatted(p,
                     "INLINE void @_tasks(const i64 *sizes, i64 begin, i64 end%s) {\n%s%s}\n\n"
                     "void @(void *const *buffers, const i64 *sizes, i64 begin, i64 end, void *scratch) {\n"
                     "%s    @_tasks(sizes, begin, end%s);\n}\n",
                     text_string(&parameters), sizes, body, expr_is(scratch, 0) ? "" : sizes,
                     text_string(&arguments));
}

static int64_t bytes_of_following_weight(const Plan *plan, const Kernel *k) {
    const Storage *last = NULL;
    each (buffer, k->buffers) {
        const Storage *storage = buffer_storage(plan, *buffer);
        if (storage && storage->area == IN_WEIGHTS && (!last || storage->index > last->index)) last = storage;
    }
    return last ? last->following_bytes : 0;
}

// A gather touches no more of its table than it has terms.
static const Expr *bytes_touched(const Kernel *k) {
    Arith *a = k->g->arith;
    const Expr *bytes = expr_int(a, 0);
    each (buffer, k->buffers) {
        const Value *tensor = (*buffer)->tensor;
        if ((*buffer)->count) continue;
        const Expr *count = shape_count(k->g, &tensor->shape);
        if (k->terms && expr_is(k->operations, 0)) count = expr_min(a, count, k->terms);
        bytes = expr_add(a, bytes, expr_scale(a, count, TYPES[tensor->type].bytes));
    }
    return bytes;
}

// What follows from the sizes for one launch. Equal layers share it, which keeps the entry function short.
// For a joint launch it only returns what to run.
static const char *print_launcher(Printer *p, const Kernel *k, const char *kernel, bool joint) {
    Arith *a = p->g->arith;
    const Expr *scratch = expr_int(a, 0);
    each (buffer, k->buffers)
        if ((*buffer)->count) scratch = expr_add(a, scratch, scratch_bytes(p->g, *buffer));
    const Expr *grain =
        expr_offset(a, expr_div(a, expr_int(a, WORK_WORTH_A_THREAD), expr_offset(a, k->work, 1)), 1);
    p->out = keep(p, Text, text_new(p->job));
    p->saturates = true;
    print_definitions(p, k);
    line(p, "const i64 tasks = %s;", print_expr(p, k->tasks));
    line(p, "const i64 grain = %s;", print_expr(p, expr_simplify(a, grain)));
    line(p, "const i64 scratch = %s;", print_expr(p, scratch));
    const char *operations = k->operations ? print_expr(p, k->operations) : "0";
    line(p, "if (call->timed) call->services->tally(call->context, step, %s, %s);", operations,
         print_expr(p, bytes_touched(k)));
    const char *arguments = formatted(p, "%s, buffers, sizes, tasks, grain, scratch", kernel);
    line(p, joint ? "return (Launch){%s};" : "return call->services->launch(call->context, step, %s);",
         arguments);
    return formatted(
        p, "(const pliant_call *call, int step, void *const *buffers, const i64 *sizes) {\n%s%s}\n\n",
        print_size_names(p), text_string(p->out));
}

static const char *share_launcher(Host *host, const char *type, const char *stem, const char *text) {
    const char *name = map_get_named(&host->launchers_by_text, text);
    if (name) return name;
    name = formatted(host, "launch_%s_%zu", stem, host->launchers_by_text.count);
    map_put_named(host->job, &host->launchers_by_text, text, name);
    text_printf(&host->launchers, "static %s %s%s", type, name, text);
    return name;
}

// The call of a launcher, for a kernel that is one of `count` in the next step.
static const char *print_launcher_call(Host *host, const Kernel *k, int count, const char **name) {
    Graph *g = k->g;
    Printer printer = printer_new(g, &CPU_DIALECT), *p = &host->printer;
    *name = share_kernel(host, k, print_kernel(&printer, k))->name;
    const char *launcher = share_launcher(host, count > 1 ? "Launch" : "int", k->name,
                                          print_launcher(&printer, k, *name, count > 1));
    map_put(p->job, &p->names, expr_as_atom(expr_variable(g->arith, THREADS_VARIABLE)),
            count > 1 ? formatted(p, "((call->threads + %d) / %d)", count - 1, count) : "call->threads");
    map_put(p->job, &p->names, expr_as_atom(expr_variable(g->arith, SPARE_ADDERS_VARIABLE)),
            "has_spare_adders()");
    each (size, printer.sizes)
        if (*size == following_bytes(g)) *size = expr_int(g->arith, bytes_of_following_weight(host->plan, k));
    const char *parameters = print_parameters(host, k);
    return formatted(p, "%s(call, %d, %s, %s)", launcher, host->steps.count, parameters,
                     print_sizes(host, printer.sizes));
}

void print_cpu_launch(Host *host, const Kernel *k) {
    const char *name;
    line(&host->printer, "if (%s) return 1;", print_launcher_call(host, k, 1, &name));
    push(host, &host->steps, (Note){origin_string(k->g, k->origin), name});
}

void print_joint_cpu_launch(Host *host, Kernels kernels) {
    Printer *p = &host->printer;
    const char *name = NULL;
    line(p, "if (launch_together(call, %d, (Launch[]){", host->steps.count);
    each (k, kernels) line(p, "%s,", print_launcher_call(host, *k, kernels.count, &name));
    line(p, "}, %d)) return 1;", kernels.count);
    const char *origin = origin_string(p->g, kernels.items[0]->origin);
    push(host, &host->steps, (Note){formatted(p, "%s and %d alike", origin, kernels.count - 1), name});
}
