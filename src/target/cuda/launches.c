// Kernels as CUDA C++. A launch runs the tasks of one or more members, each of which is a function of its
// task.
#include "target/cuda/launches.h"

#include <string.h>

#include "ir/transform.h"

enum { MOST_PREFETCHED_BYTES = 8 << 20, PREFETCH_ALIGNMENT = 16 };

static FactScope open_thread_loop(Printer *p, const Expr *variable, const Expr *from, const Expr *to) {
    return open_strided_loop(p, variable, from, to, " + (i64)threadIdx.x", " += THREADS");
}

static void print_thread_loop(Printer *p, const Statement *loop) {
    FactScope facts = open_thread_loop(p, loop->variable, loop->begin, loop->end);
    print_block(p, loop->body);
    close_loop(p, facts);
}

static void reduce_by_threads(Printer *p, const Scalar *x, const Expr *from, const Expr *to,
                              const char *total) {
    Accumulator accumulator = scalar_accumulator(p, x);
    FactScope facts = open_thread_loop(p, bound_axes(p->g, x)[x->extents->rank - 1], from, to);
    line(p, "%s = %s;", total, print_step(p, x, &accumulator, total));
    close_loop(p, facts);
}

static const char *print_reduction(Printer *p, const Scalar *x) {
    Accumulator accumulator = scalar_accumulator(p, x);
    accumulator.innermost = reduce_by_threads;
    const char *total = print_accumulation(p, x, &accumulator), *type = accumulator.type;
    line(p, "%s = fold_block(%s, [](%s x, %s y) { return %s; });", total, total, type, type,
         print_call(p, x->function, type, (const char *[]){"x", "y"}));
    return total;
}

static const Dialect CUDA_DIALECT = {print_thread_loop, print_reduction, .one_lane = "threadIdx.x == 0"};

typedef struct {
    const char *type, *name, *word; // the last is what the host passes
    const Buffer *buffer;           // NULL for a size
} Parameter;
typedef Vec(Parameter) Parameters;

typedef struct {
    const Kernel *kernel;
    Parameters parameters; // the first is how many tasks it has
    const char *function;
} Member;
typedef Vec(Member) Members;

// Only these are `restrict`, which lets a load move above a barrier, or the wait for the kernel that writes
// it.
static bool is_weight(const Parameter *parameter) {
    return parameter->buffer && parameter->buffer->tensor->op == OP_CONSTANT;
}

static const char *print_task_count(Host *host, const Kernel *k) {
    Printer *p = &host->printer;
    Arith *a = p->g->arith;
    const Expr *none = expr_int(a, 0);
    const char *tasks =
        print_expr(p, proves(a, expr_le(a, none, k->tasks)) ? k->tasks : expr_max(a, k->tasks, none));
    if (k->condition && !expr_is(k->condition, 1))
        tasks = formatted(p, "%s ? %s : 0", print_expr(p, k->condition), tasks);
    const char *name = temporary(p, "tasks");
    line(p, "const i64 %s = %s;", name, tasks);
    return name;
}

static void add_buffer(Host *host, Printer *p, Member *member, const Buffer *buffer) {
    const char *type = TYPES[buffer->elements.type].c_name;
    if (buffer->count)
        return line(p, "__shared__ %s %s[%s];", type, buffer->name, print_expr(p, buffer->count));

    push(p, &member->parameters,
         (Parameter){formatted(p, "%s%s *", buffer->written ? "" : "const ", type), buffer->name,
                     formatted(p, "(i64)(%s)", print_address(host, buffer->tensor)), buffer});
}

static Member print_member(Host *host, const Kernel *k) {
    Printer printer = printer_new(k->g, &CUDA_DIALECT), *p = &printer;
    Member member = {k};
    push(p, &member.parameters, (Parameter){"i64 ", "tasks", print_task_count(host, k)});
    p->depth = 2;
    if (k->used_threads) line(p, "const int THREADS = blockDim.x;");
    each (buffer, k->buffers) add_buffer(host, p, &member, *buffer);

    declare(p, k->task);
    FactScope facts = enter_block(p);
    assume_statement(p->g, k->root);
    print_block(p, k->root->body);
    leave_block(p, facts);
    for (int at = 0; at < p->sizes.count; at++)
        push(p, &member.parameters,
             (Parameter){"i64 ", formatted(p, "n%d", at), print_expr(&host->printer, p->sizes.items[at])});

    Text list = text_new(p->job);
    for (const Parameter *parameter = member.parameters.items + 1;
         parameter < member.parameters.items + member.parameters.count; parameter++)
        text_printf(&list, ", %s%s%s", parameter->type, is_weight(parameter) ? "__restrict__ " : "",
                    parameter->name);
    member.function = formatted(p, "[](i64 task%s) {\n%s    }", text_string(&list), text_string(p->out));
    return member;
}

// The kernel's names for one parameter of the members from `first` to `end`.
static const char *list_names(Printer *p, const Members *members, int first, int end, int parameter,
                              const char *separator) {
    Text list = text_new(p->job);
    for (int at = first; at < end; at++)
        text_printf(&list, "%s%s_%d", at > first ? separator : "",
                    members->items[at].parameters.items[parameter].name, at);
    return text_string(&list);
}

// Members with the same text share one call, and so their machine code.
static void print_member_call(Printer *p, const Members *members, int first, int end) {
    Text arguments = text_new(p->job);
    for (int at = 1; at < members->items[first].parameters.count; at++) {
        const char *names = list_names(p, members, first, end, at, ", ");
        text_printf(&arguments, ", %s",
                    end - first > 1 ? formatted(p, "pick(member - %d, %s)", first, names) : names);
    }
    const char *guard = end == members->count ? "" : formatted(p, "if (member < %d) ", end);
    line(p, "%s%s%s_%d(task%s);", first ? "else " : "", guard, members->items[first].kernel->name, first,
         text_string(&arguments));
}

static int end_of_alike(const Members *members, int first) {
    int end = first + 1;
    while (end < members->count && !strcmp(members->items[end].function, members->items[first].function))
        end++;
    return end;
}

static void print_prefetches(Printer *p, const Member *member, int number) {
    each (parameter, member->parameters) {
        int64_t bytes = is_weight(parameter) ? value_bytes(p->g, parameter->buffer->tensor)->constant : 0;
        if (PREFETCH_ALIGNMENT <= bytes && bytes <= MOST_PREFETCHED_BYTES)
            line(p, "if (tasks_%d) prefetch_share(%s_%d, %d);", number, parameter->name, number,
                 (int)(bytes - bytes % PREFETCH_ALIGNMENT));
    }
}

static const char *print_kernel(Graph *g, const Members *members) {
    Printer printer = printer_new(g, NULL), *p = &printer;
    Text list = text_new(p->job);
    each (member, *members)
        each (parameter, member->parameters)
            text_printf(&list, "%s%s%s%s_%d", list.length ? "," : "",
                        parameter == member->parameters.items ? "\n    " : " ", parameter->type,
                        parameter->name, (int)(member - members->items));
    int threads = members->items[0].kernel->threads;
    line(p, "KERNEL(%d) @(%s) {", threads, text_string(&list));
    line(p, "[[maybe_unused]] constexpr int THREADS = %d;", threads);
    for (int first = 0; first < members->count; first = end_of_alike(members, first))
        line(p, "const auto %s_%d = %s;", members->items[first].kernel->name, first,
             members->items[first].function);
    for (int at = 0; at < members->count; at++) print_prefetches(p, &members->items[at], at);
    line(p, "await_earlier_kernels();");
    line(p, "for (i64 block = blockIdx.x; block < %s; block += gridDim.x) {",
         list_names(p, members, 0, members->count, 0, " + "));
    line(p, "i64 task = block;");
    if (members->count > 1)
        line(p, "const int member = find_member(task, %s);",
             list_names(p, members, 0, members->count - 1, 0, ", "));
    for (int first = 0; first < members->count; first = end_of_alike(members, first))
        print_member_call(p, members, first, end_of_alike(members, first));
    line(p, "}");
    line(p, "}");
    return text_string(p->out);
}

void print_device_launch(Host *host, Kernels kernels) {
    Printer *p = &host->printer;
    const Kernel *first = kernels.items[0];
    Members members = {0};
    Text tasks = text_new(p->job), words = text_new(p->job);
    int count = 0;
    each (kernel, kernels) push(p, &members, print_member(host, *kernel));
    each (member, members) {
        text_printf(&tasks, "%s%s", tasks.length ? " + " : "", member->parameters.items[0].word);
        each (parameter, member->parameters)
            text_printf(&words, "%s%s", count++ ? ", " : "", parameter->word);
    }
    const char *threads = print_expr(p, first->used_threads ?: expr_int(p->g->arith, first->threads));
    line(p, "if (%s && services->launch_on_device(context, %d,", text_string(&tasks), host->steps.count);
    line(p, "        (i64[]){%s}, %d, %s, %s)) return 1;", text_string(&words), count, text_string(&tasks),
         threads);
    const char *origin = origin_string(p->g, first->origin);
    if (kernels.count > 1) origin = formatted(p, "%s and %d more", origin, kernels.count - 1);
    push(host, &host->steps, (Note){origin, share_kernel(host, first, print_kernel(p->g, &members))->name});
}
