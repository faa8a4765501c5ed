// The whole pipeline: import, passes, plan, source, native code, file.
#include <string.h>

#include "driver/options.h"
#include "driver/page/page.h"
#include "driver/report.h"
#include "driver/result.h"
#include "driver/standalone.h"
#include "import/onnx/onnx.h"
#include "import/torch/torch.h"
#include "ir/text_form.h"
#include "loops/state.h"
#include "passes/passes.h"
#include "passes/shard/shard.h"
#include "target/toolchain.h"

typedef struct {
    const char *path; // NULL for a model in memory
    Bytes model;
    const pliant_compile_options *options;
} Request;

static void import_model(Graph *g, const Request *request, const char *const *outputs) {
    Bytes model = request->path ? file_map(g->job, request->path) : request->model;
    if (is_text_form(model) && !onnx_identify(model)) {
        require(g, !outputs, "a graph in text form names its own outputs; edit its output lines");
        graph_parse(g, model);
    } else if (is_torch_archive(model)) {
        import_torch(g, model, outputs);
    } else {
        import_onnx(g, model, request->path ? folder_of(g->job, request->path) : NULL, outputs);
    }
    graph_set_origin(g, NULL);
}

static Package package_of(const Host *host) {
    const Plan *plan = host->plan;
    Package package = {plan->g, .weight_bytes = plan->weight_bytes, host->checks, host->steps,
                       describe_plan(host)};
    each (weight, plan->weights) {
        const Value *tensor = (*weight)->tensor;
        Bytes bytes = {tensor->data, (size_t)value_bytes(plan->g, tensor)->constant};
        push(plan, &package.weights, (Weight){(*weight)->index, bytes});
    }
    return package;
}

static void begin_stage(const Options *options, const char *stage) {
    if (options->given.on_stage) options->given.on_stage(options->given.on_stage_argument, stage);
}

// Takes one program from its graph to a package. If text was asked for, it adds that and returns NULL.
static Package *compile_program(Graph *g, const Options *options, Text *text) {
    run_late_passes(g);
    if (options->emit == EMIT_GRAPH) {
        graph_print(g, text, false);
        return NULL;
    }
    if (options->emit == EMIT_HEADER) {
        print_standalone_header(g, options->given.name, text);
        return NULL;
    }
    begin_stage(options, "planning loops and memory");
    move_into_rooms(g);
    Host host = {g->job, plan_graph(g, options->target->schedule, options->target->on_device)};
    if (options->emit == EMIT_LOOPS) {
        plan_print(host.plan, text);
        return NULL;
    }
    begin_stage(options, "writing the kernels");
    const char *source = options->target->print(&host);
    if (options->emit == EMIT_SOURCE) {
        text_printf(text, "%s", source);
        return NULL;
    }

    Package *package = keep(g, Package, package_of(&host));
    if (options->emit == EMIT_C) {
        print_standalone_source(&host, source, package, options->given.name, text);
        return NULL;
    }
    begin_stage(options, "building native code");
    options->target->build(&host, &options->given, package);
    package->page = page_pack(&host);
    return package;
}

// A sharded model has a program for each rank.
static Package *compile_shares(Graph *g, const Sharding *sharding, const Options *options, Text *text) {
    Text plan = text_new(g->job);
    describe_sharding(sharding, &plan);
    Package *first = NULL, **next = &first;
    for (int rank = 0; rank < g->ranks.count; rank++) {
        text_printf(text, "%s rank %d\n", options->emit == EMIT_SOURCE ? "//" : "#", rank);
        take_share(sharding, rank);
        *next = compile_program(g, options, text);
        if (!*next) continue;
        text_printf(&plan, "  weights of rank %d: %lld bytes\n", rank, (long long)(*next)->weight_bytes);
        next = &(*next)->next;
    }
    int rank = 0;
    for (Package *package = first; package; package = package->next)
        package->report =
            formatted(g, "%s\nThe rest is of rank %d.\n\n%s", text_string(&plan), rank++, package->report);
    return first;
}

static void compile(Job *job, const void *argument, pliant_result *result) {
    const Request *request = argument;
    Graph *g = graph_new(job);
    result->misuse = true;
    Options options = read_options(g, request->options);
    result->misuse = false;
    Bytes mpi_plugin = g->ranks.count > 1 && options.emit == EMIT_FILE ? build_mpi_plugin(job) : (Bytes){0};
    begin_stage(&options, "reading the model");
    import_model(g, request, options.given.outputs);
    result->misuse = true;
    check_names_are_used(g);
    for (const char *const *state = options.given.states; state && *state; state++) tie_ports(g, *state);
    result->misuse = false;

    begin_stage(&options, "optimising the graph");
    run_early_passes(g);
    Text text = text_new(job);
    const Sharding *sharding = choose_sharding(g);
    Package *package =
        sharding ? compile_shares(g, sharding, &options, &text) : compile_program(g, &options, &text);
    if (!package) return result_set_text(job, result, text_string(&text));
    begin_stage(&options, "packing the file");
    package->mpi_plugin = mpi_plugin;
    result->file = package_write(package);
}

pliant_result *pliant_compile_file(const char *path, const pliant_compile_options *options) {
    return result_of(compile, &(Request){path, .options = options});
}

pliant_result *pliant_compile_memory(const void *model, size_t size, const pliant_compile_options *options) {
    return result_of(compile, &(Request){NULL, {model, size}, options});
}

static void answer_support(Job *job, const void *target, pliant_result *result) {
    result_set_text(job, result, torch_supports(job, target) ? "yes" : "no");
}

pliant_result *pliant_supports_torch_op(const char *target) { return result_of(answer_support, target); }
