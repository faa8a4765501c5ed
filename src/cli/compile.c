// pliant compile
#include <ctype.h>
#include <string.h>

#include "cli.h"

// "models/text-encoder" gives text_encoder.
static const char *identifier_from(const char *stem) {
    const char *base = basename(stem);
    char *name = new_text("%s%s", isalpha((unsigned char)*base) ? "" : "model_", base);
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at)) *at = '_';
    return name;
}

static void write_source_and_header(const Invocation *call, pliant_compile_options options, const char *out) {
    const char *extension = strrchr(out, '.');
    if (!extension || strcmp(extension, ".c") != 0)
        quit(EXIT_MISUSE, "--emit c writes NAME.c and NAME.h, so -o must end in .c, but is '%s'", out);
    const char *stem = new_text("%.*s", (int)(extension - out), out);
    if (!options.name) options.name = identifier_from(stem);
    const pliant_result *source = compile_subject(call, options);
    options.emit = "header";
    const pliant_result *header = compile_subject(call, options);
    deliver(source, out);
    deliver(header, new_text("%s.h", stem));
}

void command_compile(const Invocation *call) {
    pliant_compile_options options = compile_options(call);
    const char *out = option_value(call, OPTION_OUT), *stage = options.emit ? options.emit : "file";
    if (!out && strcmp(stage, "file") == 0)
        quit(EXIT_MISUSE, "compile needs -o OUT.pliant to say where to write, or --emit to print a stage");
    if (out && strcmp(stage, "c") == 0)
        write_source_and_header(call, options, out);
    else
        deliver(compile_subject(call, options), out);
}
