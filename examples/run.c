// Compiles a model with one float input, and runs it at several sizes. A deployment would start from a
// .pliant file and pliant_model_load, and link only pliant_runtime.
//
//     cc run.c $(pkg-config --cflags --libs pliant) -o run && ./run model.onnx
#include <pliant/compiler.h>
#include <pliant/runtime.h>
#include <stdio.h>
#include <stdlib.h>

static bool complain(const char *message) {
    fprintf(stderr, "%s\n", message);
    return false;
}

static void print_output(const pliant_port *port, const DLTensor *output) {
    int64_t count = 1;
    printf("%s [", port->name);
    for (int axis = 0; axis < output->ndim; axis++) {
        printf("%s%lld", axis ? ", " : "", (long long)output->shape[axis]);
        count *= output->shape[axis];
    }
    printf("]");
    if (output->dtype.code == kDLFloat && output->dtype.bits == 32)
        for (int64_t i = 0; i < count && i < 8; i++) printf(" %g", ((const float *)output->data)[i]);
    printf("\n");
}

// Runs on the numbers 0, 1, 2, ..., with every free dimension set to `size`.
static bool run_at_size(pliant_context *context, const pliant_model_info *info, int64_t size) {
    const pliant_port *port = &info->inputs[0];
    int64_t shape[port->rank + 1], count = 1;
    for (int axis = 0; axis < port->rank; axis++) {
        shape[axis] = port->axes[axis].dimension ? size : port->axes[axis].size;
        count *= shape[axis];
    }
    float *elements = calloc((size_t)count + 1, sizeof *elements);
    if (!elements) return complain("out of memory");
    for (int64_t i = 0; i < count; i++) elements[i] = (float)i;

    DLTensor input = {.data = elements,
                      .device = {kDLCPU, 0},
                      .ndim = port->rank,
                      .dtype = {kDLFloat, 32, 1},
                      .shape = shape};
    pliant_status status = pliant_run(context, (const DLTensor *[]){&input}, 1);
    free(elements);
    if (status != PLIANT_OK) return complain(pliant_context_get_error(context)->message);
    for (int i = 0; i < info->output_count; i++)
        print_output(&info->outputs[i], pliant_context_get_output(context, i));
    return true;
}

static bool run_model(const pliant_model *model) {
    const pliant_model_info *info = pliant_model_get_info(model);
    if (info->input_count != 1) return complain("this example needs a model with one input");
    pliant_context *context = pliant_context_new(model);
    bool ok = context || complain("out of memory");
    for (int64_t size = 0; ok && size <= 3; size++) ok = run_at_size(context, info, size);
    pliant_context_free(context);
    return ok;
}

static bool load_and_run(const pliant_result *compiled) {
    if (pliant_result_error(compiled)) return complain(pliant_result_error(compiled));
    pliant_error error;
    pliant_model *model =
        pliant_model_load_memory(pliant_result_data(compiled), pliant_result_size(compiled), &error);
    bool ok = model ? run_model(model) : complain(error.message);
    pliant_model_free(model);
    return ok;
}

int main(int count, char **arguments) {
    if (count != 2) {
        complain("usage: run MODEL");
        return 2;
    }
    pliant_result *compiled = pliant_compile_file(arguments[1], NULL);
    bool ok = load_and_run(compiled);
    pliant_result_free(compiled); // after the model, which borrowed its bytes
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
