// The CUDA target: kernels in CUDA C++, and host code that only launches them.
#include <string.h>

#include "ir/transform.h"
#include "target/cuda/nvrtc.h"
#include "target/cuda/schedules.h"
#include "target/target.h"
#include "target/toolchain.h"

static const char DEVICE_PRELUDE[] = "#include \"attention.cuh\"\n#include \"sort.cuh\"\n";
static const char HOST_PRELUDE[] = "#include \"abi.h\"\n#include \"scalar.h\"\n";

static FactScope open_thread_loop(Printer *p, const Expr *variable, const Expr *from, const Expr *to) {
    const char *first = print_expr(p, from), *end = print_expr(p, to), *name = declare(p, variable);
    line(p, "for (i64 %s = %s + (i64)threadIdx.x; %s < %s; %s += THREADS) {", name, first, name, end, name);
    FactScope facts = enter_block(p);
    assume_statement(p->g, &(Statement){STATEMENT_LOOP, variable, from, to});
    return facts;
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

static const char *print_kernel(Printer *p, const Kernel *k) {
    p->depth = 1;
    line(p, "for (i64 %s = blockIdx.x; task < %s; task += gridDim.x) {", declare(p, k->task),
         print_expr(p, k->tasks));
    FactScope facts = enter_block(p);
    assume_statement(p->g, k->root);
    print_block(p, k->root->body);
    close_loop(p, facts);

    Text parameters = text_new(p->job), shared = text_new(p->job);
    each (entry, k->buffers) {
        const Buffer *buffer = *entry;
        const char *type = TYPES[buffer->elements.type].c_name;
        // A load through a const restrict pointer may move above the wait for the kernel that writes it.
        bool restricted = buffer->written || buffer->tensor->op == OP_CONSTANT;
        if (buffer->count)
            text_printf(&shared, "    __shared__ %s %s[%s];\n", type, buffer->name,
                        print_expr(p, buffer->count));
        else
            text_printf(&parameters, "%s\n    %s%s *%s%s", parameters.length ? "," : "",
                        buffer->written ? "" : "const ", type, restricted ? "__restrict__ " : "",
                        buffer->name);
    }
    for (int at = 0; at < p->sizes.count; at++) text_printf(&parameters, ", i64 n%d", at);
    return formatted(p,
                     "KERNEL(%d) @(%s) {\n    [[maybe_unused]] constexpr int THREADS = %d;\n%s    "
                     "await_earlier_kernels();\n%s}\n",
                     k->threads, text_string(&parameters), k->threads, text_string(&shared),
                     text_string(p->out));
}

static void print_launch(Host *host, const Kernel *k) {
    Printer printer = printer_new(k->g, &CUDA_DIALECT), *p = &host->printer;
    const char *name = share_kernel(host, k, print_kernel(&printer, k))->name;
    Text words = text_new(host->job);
    int count = printer.sizes.count;
    each (buffer, k->buffers) {
        if ((*buffer)->count) continue;
        text_printf(&words, "(i64)(%s), ", print_address(host, (*buffer)->tensor));
        count++;
    }
    each (size, printer.sizes) text_printf(&words, "%s, ", print_expr(p, *size));
    bool conditional = k->condition && !expr_is(k->condition, 1);
    line(p, "if (%s%sservices->launch_on_device(context, %d,", conditional ? print_expr(p, k->condition) : "",
         conditional ? " && " : "", host->steps.count);
    line(p, "        (i64[]){%s}, %d, %s, %d)) return 1;", text_string(&words), count,
         print_expr(p, k->tasks), k->threads);
    push(host, &host->steps, (Note){origin_string(k->g, k->origin), name});
}

static const char *device_source(const Host *host) {
    Text source = text_new(host->job);
    text_printf(&source, "%s\n", DEVICE_PRELUDE);
    each (kernel, host->kernels) text_printf(&source, "%s\n", (*kernel)->text);
    return text_string(&source);
}

static const char *print_source(Host *host) {
    host->on_device = true;
    host->print_launch = print_launch;
    host->entry = print_entry(host);
    return formatted(host, "%s// The host's code, which is C.\n%s\n%s", device_source(host), HOST_PRELUDE,
                     host->entry);
}

static void build(Host *host, const pliant_compile_options *options, Package *package) {
    build_device_code(host->job, device_source(host), package);
    // Launching gains nothing from wide vectors, so the file asks for no more than the architecture.
    Isa isa = isa_named(host->job, options->cpus && *options->cpus ? *options->cpus : "native");
    if (isa != ISA_AARCH64) isa = ISA_X86_64;
    Unit entry = {formatted(host, "%s%s", HOST_PRELUDE, host->entry), "-O1"};
    push(host, &package->code, (CodeVariant){isa, build_library(host->job, isa, (Units){&entry, 1})});
}

const Target CUDA_TARGET = {"cuda", schedule_for_cuda, print_source, build};
