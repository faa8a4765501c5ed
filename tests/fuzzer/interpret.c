// Lets tests reach the reference interpreter: interpret MODEL STAGE [FOLDER ...]
//
// The stage is `imported`, `optimized`, or `reparsed`, for which the optimized graph goes to standard output
// as text and is read back. Each folder holds in0.npy, in1.npy, ... and gains out0.npy, ... or a file
// `error`.
#include "ir/interpret.h"

#include <stdio.h>
#include <string.h>

#include "cli/cli.h"
#include "import/onnx/onnx.h"
#include "ir/text_form.h"
#include "ir/verify.h"
#include "passes/passes.h"

static DLDataType dtype_of(Type type) {
    DLDataTypeCode code = type == TYPE_BF16                 ? kDLBfloat
                          : type_is_float(type)             ? kDLFloat
                          : type == TYPE_BOOL               ? kDLBool
                          : TYPES[type].kind == KIND_SIGNED ? kDLInt
                                                            : kDLUInt;
    return (DLDataType){(uint8_t)code, (uint8_t)(8 * TYPES[type].bytes), 1};
}

static Array read_array(Job *job, const char *path, Type type) {
    DLDataType expected = dtype_of(type);
    const DLTensor *tensor = npy_read(path, expected);
    require(job, memcmp(&tensor->dtype, &expected, sizeof expected) == 0 && tensor->ndim <= MAX_RANK,
            "%s must hold %s", path, TYPES[type].name);
    Array array = {type, tensor->ndim, .data = tensor->data};
    memcpy(array.sizes, tensor->shape, (size_t)tensor->ndim * sizeof *array.sizes);
    return array;
}

typedef struct {
    Graph *g;
    const char *folder;
} Run;

static void run_folder(Job *job, void *argument) {
    const Run *run = argument;
    Graph *g = run->g;
    Array *inputs = allocate(g, Array, g->inputs.count), *outputs = allocate(g, Array, g->outputs.count);
    for (int k = 0; k < g->inputs.count; k++)
        inputs[k] =
            read_array(job, formatted(g, "%s/in%d.npy", run->folder, k), g->inputs.items[k].value->type);
    interpret_graph(g, inputs, outputs);
    for (int k = 0; k < g->outputs.count; k++) {
        Array *x = &outputs[k];
        int64_t strides[MAX_RANK];
        for (int axis = x->rank - 1; axis >= 0; axis--)
            strides[axis] = axis == x->rank - 1 ? 1 : strides[axis + 1] * x->sizes[axis + 1];
        npy_write(formatted(g, "%s/out%d.npy", run->folder, k),
                  &(DLTensor){(void *)x->data, {kDLCPU}, x->rank, dtype_of(x->type), x->sizes, strides});
    }
}

static Graph *reparsed(Graph *g) {
    Text text = text_new(g->job);
    graph_print(g, &text, true);
    fputs(text_string(&text), stdout);
    Graph *twin = graph_new(g->job);
    graph_parse(twin, (Bytes){text.bytes, text.length});
    return twin;
}

static void run_all(Job *job, void *argument) {
    char **arguments = argument;
    const char *stage = arguments[2];
    Graph *g = graph_new(job);
    Bytes model = file_map(job, arguments[1]);
    is_text_form(model) ? graph_parse(g, model) : import_onnx(g, model, NULL, NULL);
    graph_set_origin(g, NULL);
    if (strcmp(stage, "imported") != 0) run_early_passes(g), run_late_passes(g);
    if (strcmp(stage, "reparsed") == 0) g = reparsed(g);
    graph_verify(g);
    for (char **folder = arguments + 3; *folder; folder++)
        if (!job_attempt(job, run_folder, &(Run){g, *folder}))
            file_replace(job, formatted(job, "%s/error", *folder),
                         (Bytes){job->failure, strlen(job->failure)});
}

int main(int count, char **arguments) {
    if (count < 3) quit(EXIT_MISUSE, "expected MODEL imported|optimized|reparsed [FOLDER ...]");
    Job job;
    job_start(&job);
    const char *failure = job_attempt(&job, run_all, arguments) ? NULL : new_text("%s", job.failure);
    job_end(&job);
    if (failure) quit(EXIT_REFUSED, "%s", failure);
    release_everything();
    return 0;
}
