// pliant run
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "cli.h"

enum { LONGEST_STEM = 200 }; // with a number and the extension, it fits in a file's name

// An output's name is the model's data, so all that could steer a path or a shell is taken out.
static const char *safe_stem(const char *name) {
    char *stem = new_text("%.*s", LONGEST_STEM, *name ? name : "output");
    for (char *at = stem; *at; at++)
        if (!isalnum((unsigned char)*at) && (at == stem || (*at != '.' && *at != '-'))) *at = '_';
    return stem;
}

// Some file systems ignore case.
static bool is_taken(const char *const *stems, int count, const char *stem) {
    for (int i = 0; i < count; i++)
        if (stems[i] && strcasecmp(stems[i], stem) == 0) return true;
    return false;
}

// Names that are safe as they stand get first pick, and clashes are numbered.
static const char **file_stems(const pliant_port *outputs, int count) {
    const char **stems = new_items((size_t)count, sizeof(const char *));
    for (int i = 0; i < count; i++) {
        const char *name = outputs[i].name;
        if (strcmp(safe_stem(name), name) == 0 && !is_taken(stems, count, name)) stems[i] = name;
    }
    for (int i = 0; i < count; i++) {
        if (stems[i]) continue;
        const char *safe = safe_stem(outputs[i].name), *stem = safe;
        for (int number = 2; is_taken(stems, count, stem); number++) stem = new_text("%s_%d", safe, number);
        stems[i] = stem;
    }
    return stems;
}

static void make_folders(const char *path) {
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        const char *folder = new_text("%.*s", (int)(end - path), path);
        if (mkdir(folder, 0777) != 0 && errno != EEXIST)
            quit(EXIT_REFUSED, "cannot make the folder %s: %s", folder, strerror(errno));
    }
}

void command_run(const Invocation *call) {
    const char *out = option_value(call, OPTION_OUT) ? option_value(call, OPTION_OUT) : ".";
    if (!*out) quit(EXIT_MISUSE, "-o needs a folder, but is empty");
    const pliant_model *model = open_subject(call);
    const pliant_model_info *info = pliant_model_get_info(model);
    pliant_context *context = new_context(call, model);
    run_or_quit(context, info, read_inputs(call, info));

    const char *folder = path_for_rank(out, info);
    if (info->rank && folder == out) return;
    make_folders(folder);
    const char **stems = file_stems(info->outputs, info->output_count);
    for (int i = 0; i < info->output_count; i++) {
        const DLTensor *output = pliant_context_get_output(context, i);
        const char *path = new_text("%s/%s.npy", folder, stems[i]);
        npy_write(path, output);
        printf("%s: %s -> %s\n", info->outputs[i].name, tensor_text(&info->outputs[i], output), path);
    }
}
