// From an invocation to a model, a context and inputs: what run, bench and show have in common.
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "cli.h"

static void free_result(void *result) { pliant_result_free(result); }
static void free_model(void *model) { pliant_model_free(model); }
static void free_context(void *context) { pliant_context_free(context); }

const pliant_result *checked(pliant_result *result) {
    const char *error = pliant_result_error(until_exit(result, free_result));
    if (error) quit(pliant_result_is_misuse(result) ? EXIT_MISUSE : EXIT_REFUSED, "%s", error);
    return result;
}

static const char *const *list_or_default(const Invocation *call, OptionId id) {
    return call->options[id].count ? call->options[id].items : NULL;
}

static int count_or_default(const Invocation *call, OptionId id, const char *name) {
    if (!option_value(call, id)) return 0;
    int count = (int)parse_number(option_value(call, id), INT_MAX, name);
    if (!count) quit(EXIT_MISUSE, "%s must be at least 1", name);
    return count;
}

pliant_compile_options compile_options(const Invocation *call) {
    pliant_compile_options options = PLIANT_COMPILE_OPTIONS_INIT;
    options.target = option_value(call, OPTION_TARGET);
    options.cpus = list_or_default(call, OPTION_CPU);
    options.dims = list_or_default(call, OPTION_DIM);
    options.outputs = list_or_default(call, OPTION_OUTPUT);
    options.precision = option_value(call, OPTION_PRECISION);
    options.states = list_or_default(call, OPTION_STATE);
    options.padding = option_value(call, OPTION_PADDING);
    options.ranks = count_or_default(call, OPTION_RANKS, "--ranks");
    options.shards = list_or_default(call, OPTION_SHARD);
    options.ragged = option_value(call, OPTION_RAGGED);
    options.ranks_per_host = count_or_default(call, OPTION_RANKS_PER_HOST, "--ranks-per-host");
    options.groups = list_or_default(call, OPTION_GROUP);
    options.emit = option_value(call, OPTION_EMIT);
    options.name = option_value(call, OPTION_NAME);
    return options;
}

const pliant_result *compile_subject(const Invocation *call, pliant_compile_options options) {
    return checked(compile_showing_progress(call->subject, options));
}

static const pliant_model *load_subject(const Invocation *call, bool with_code) {
    pliant_error error;
    pliant_model *model = (with_code ? pliant_model_load : pliant_model_inspect)(call->subject, &error);
    if (model) {
        until_exit(model, free_model);
        for (int id = 0; id < OPTION_COUNT; id++)
            if (COMPILING >> id & 1 && call->options[id].count)
                quit(EXIT_MISUSE,
                     "%s is already compiled, so the options of `compile` cannot apply; give them with the "
                     "source model",
                     call->subject);
        return model;
    }
    const char *extension = strrchr(call->subject, '.');
    if (error.status == PLIANT_NOT_COMPILED && (!extension || strcmp(extension, ".pliant") != 0)) {
        const pliant_result *file = compile_subject(call, compile_options(call));
        const void *data = pliant_result_data(file);
        size_t size = pliant_result_size(file);
        model = with_code ? pliant_model_load_memory(data, size, &error)
                          : pliant_model_link(data, size, NULL, &error);
    }
    if (!model) quit(EXIT_REFUSED, "%s", error.message);
    return until_exit(model, free_model);
}

const pliant_model *open_subject(const Invocation *call) { return load_subject(call, true); }

const pliant_model_info *inspect_subject(const Invocation *call) {
    return pliant_model_get_info(load_subject(call, false));
}

pliant_context *new_context(const Invocation *call, const pliant_model *model) {
    pliant_context *context = until_exit(pliant_context_new(model), free_context);
    const char *threads = option_value(call, OPTION_THREADS), *seed = option_value(call, OPTION_SEED);
    if (threads) pliant_context_set_threads(context, (int)parse_number(threads, INT_MAX, "--threads"));
    if (seed) pliant_context_set_seed(context, parse_number(seed, UINT64_MAX, "--seed"));
    return context;
}

// The input that NAME=FILE names. Both may hold an equals sign, so the longest name that fits wins.
static int find_input(const pliant_model_info *info, const char *operand) {
    const char *equals = strchr(operand, '=');
    if (!equals) quit(EXIT_MISUSE, "expected an input as NAME=FILE.npy, got '%s'", operand);
    int found = -1;
    Words names = new_words(info->input_count);
    for (int i = 0; i < info->input_count; i++) {
        const char *name = names.items[names.count++] = info->inputs[i].name;
        size_t length = strlen(name);
        bool fits = strncmp(operand, name, length) == 0 && operand[length] == '=';
        if (fits && (found < 0 || length > strlen(names.items[found]))) found = i;
    }
    if (found >= 0) return found;
    const char *name = new_text("%.*s", (int)(equals - operand), operand);
    quit(EXIT_REFUSED, "the model has no input '%s'; %s", name,
         suggestion(name, names, "`pliant show` lists its inputs"));
}

const char *path_for_rank(const char *path, const pliant_model_info *info) {
    const char *mark = strstr(path, "{rank}");
    if (!mark) return path;
    return new_text("%.*s%d%s", (int)(mark - path), path, info->rank,
                    path_for_rank(mark + strlen("{rank}"), info));
}

const DLTensor **read_inputs(const Invocation *call, const pliant_model_info *info) {
    const DLTensor **inputs = new_items((size_t)info->input_count, sizeof(const DLTensor *));
    for (int i = 0; i < call->inputs.count; i++) {
        const char *operand = call->inputs.items[i];
        int input = find_input(info, operand);
        const char *name = info->inputs[input].name;
        if (inputs[input]) quit(EXIT_MISUSE, "input '%s' is given twice", name);
        inputs[input] = npy_read(path_for_rank(operand + strlen(name) + 1, info), info->inputs[input].dtype);
    }
    return inputs;
}

void deliver(const pliant_result *result, const char *path) {
    const char *data = pliant_result_data(result);
    size_t size = pliant_result_size(result);
    if (path)
        checked(pliant_save(data, size, path));
    else
        printf("%s%s", data, size && data[size - 1] != '\n' ? "\n" : "");
}

void npy_write(const char *path, const DLTensor *tensor) {
    size_t size;
    const void *file = npy_encode(tensor, &size);
    checked(pliant_save(file, size, path));
}

void run_or_quit(pliant_context *context, const pliant_model_info *info, const DLTensor *const *inputs) {
    if (pliant_run(context, inputs, info->input_count) != PLIANT_OK)
        quit(EXIT_REFUSED, "%s", pliant_context_get_error(context)->message);
}

const char *tensor_text(const pliant_port *port, const DLTensor *tensor) {
    const char *text = new_text("%.*s[", (int)strcspn(port->text, "["), port->text);
    for (int axis = 0; axis < tensor->ndim; axis++)
        text = new_text("%s%s%" PRId64, text, axis ? ", " : "", tensor->shape[axis]);
    return new_text("%s]", text);
}
