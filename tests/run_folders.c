// Runs a compiled model with the runtime alone: run_folders MODEL [FOLDER ...]
//
// Each folder holds in0.npy, in1.npy, ... and gains out0.npy, ... or a file `error`.
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"

static void write_file(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(bytes, 1, size, file) != size || fclose(file))
        quit(EXIT_REFUSED, "cannot write %s", path);
}

static void run_folder(pliant_context *context, const pliant_model_info *info, const char *folder) {
    const DLTensor **inputs = new_items((size_t)info->input_count, sizeof(const DLTensor *));
    for (int k = 0; k < info->input_count; k++)
        inputs[k] = npy_read(new_text("%s/in%d.npy", folder, k), info->inputs[k].dtype);
    if (pliant_run(context, inputs, info->input_count) != PLIANT_OK) {
        const char *message = pliant_context_get_error(context)->message;
        return write_file(new_text("%s/error", folder), message, strlen(message));
    }
    for (int k = 0; k < info->output_count; k++) {
        size_t size;
        const void *file = npy_encode(pliant_context_get_output(context, k), &size);
        write_file(new_text("%s/out%d.npy", folder, k), file, size);
    }
}

int main(int count, char **arguments) {
    if (count < 2) quit(EXIT_MISUSE, "expected MODEL [FOLDER ...]");
    pliant_error error;
    pliant_model *model = pliant_model_load(arguments[1], &error);
    pliant_context *context = model ? pliant_context_new(model) : NULL;
    if (!context) quit(EXIT_REFUSED, "%s", model ? "out of memory" : error.message);
    pliant_context_set_threads(context, 3);
    for (char **folder = arguments + 2; *folder; folder++)
        run_folder(context, pliant_model_get_info(model), *folder);
    pliant_context_free(context);
    pliant_model_free(model);
    release_everything();
    return 0;
}
