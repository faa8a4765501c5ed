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
#include "target/toolchain.h"

typedef struct {
    const char *path; // NULL for a model in memory
    Bytes model;
    const pliant_compile_options *options;
} Request;

static const char *directory_of(Job *job, const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? formatted(job, "%.*s", (int)(slash + 1 - path), path) : ".";
}

static void import_model(Graph *g, const Request *request, const char *const *outputs) {
    Bytes model = request->path ? file_map(g->job, request->path) : request->model;
    if (is_text_form(model) && !onnx_identify(model)) {
        require(g, !outputs, "a graph in text form names its own outputs; edit its output lines");
        graph_parse(g, model);
    } else if (is_torch_archive(model)) {
        import_torch(g, model, outputs);
    } else {
        import_onnx(g, model, request->path ? directory_of(g->job, request->path) : NULL, outputs);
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

static void compile(Job *job, const void *argument, pliant_result *result) {
    const Request *request = argument;
    Graph *g = graph_new(job);
    Text text = text_new(job);
    result->misuse = true;
    Options options = read_options(g, request->options);
    result->misuse = false;
    begin_stage(&options, "reading the model");
    import_model(g, request, options.given.outputs);
    result->misuse = true;
    check_ranges_are_used(g);
    for (const char *const *state = options.given.states; state && *state; state++) tie_ports(g, *state);
    result->misuse = false;

    begin_stage(&options, "optimising the graph");
    run_passes(g);
    if (options.emit == EMIT_GRAPH) {
        graph_print(g, &text, false);
        return result_set_text(job, result, text_string(&text));
    }
    if (options.emit == EMIT_HEADER)
        return result_set_text(job, result, standalone_header(g, options.given.name));
    begin_stage(&options, "planning loops and memory");
    move_into_rooms(g);
    Host host = {job, plan_graph(g, options.target->schedule)};
    if (options.emit == EMIT_LOOPS) {
        plan_print(host.plan, &text);
        return result_set_text(job, result, text_string(&text));
    }
    begin_stage(&options, "writing the kernels");
    const char *source = options.target->print(&host);
    if (options.emit == EMIT_SOURCE) return result_set_text(job, result, source);

    Package package = package_of(&host);
    if (options.emit == EMIT_C)
        return result_set_text(job, result, standalone_source(&host, source, &package, options.given.name));
    begin_stage(&options, "building native code");
    options.target->build(&host, &options.given, &package);
    if (g->ranks.count > 1) package.mpi_plugin = build_mpi_plugin(job);
    begin_stage(&options, "packing the file");
    package.page = page_pack(&host);
    result->file = package_write(&package);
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
