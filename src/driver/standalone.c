// The file holds the kernels, the micro-kernels, and a .pliant file without code as a string. All but the
// function that loads it is static, so a program can link any number of models.
#include "driver/standalone.h"

#include <string.h>

#include "runtime/format.h"
#include "target/embedded.h"

enum { BYTES_PER_LINE = 500, LARGEST_IMAGE = 1 << 30 };

// The pragmas stand for the flags in toolchain.c, which decide the bits of the results.
static const char PREAMBLE[] =
    "#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__\n"
    "#error \"this model relies on NaN and infinity: build it without -ffast-math\"\n"
    "#elif defined(__clang__)\n"
    "#pragma clang fp contract(off)\n"
    "#pragma clang diagnostic ignored \"-Wparentheses-equality\"\n"
    "#else\n"
    "#pragma GCC optimize(\"fp-contract=off\", \"wrapv\", \"tree-vectorize\")\n"
    "#endif\n"
    "#pragma GCC diagnostic ignored \"-Wmissing-field-initializers\"\n"
    "#pragma GCC diagnostic ignored \"-Wunused-function\"\n"
    "#pragma GCC diagnostic ignored \"-Wunused-parameter\"\n"
    "#pragma GCC diagnostic ignored \"-Wunused-variable\"\n"
    "#define MICRO_KERNEL static\n"
    "#define PLIANT_EXPORT static\n\n";

static bool starts_with(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

// Appends a byte as it stands in a string literal. `next` is the byte after it.
static void append_escaped(Text *out, unsigned char byte, unsigned char next) {
    char spelled[4], *end = spelled;
    if (byte < ' ' || byte > '~' || byte == '"' || byte == '\\' || byte == '?') {
        bool all_digits = next >= '0' && next <= '7';
        *end++ = '\\';
        if (all_digits || byte >= 0100) *end++ = (char)('0' + (byte >> 6));
        if (all_digits || byte >= 010) *end++ = (char)('0' + (byte >> 3 & 7));
        *end++ = (char)('0' + (byte & 7));
    } else {
        *end++ = (char)byte;
    }
    text_append(out, spelled, (size_t)(end - spelled));
}

// Compilers read a string many times faster than a list of numbers.
static void append_string(Text *out, Bytes bytes, size_t bytes_per_line) {
    const unsigned char *data = bytes.data;
    text_printf(out, "\"");
    for (size_t at = 0; at < bytes.size; at++) {
        if (at && at % bytes_per_line == 0) text_printf(out, "\"\n\"");
        append_escaped(out, data[at], at + 1 < bytes.size ? data[at + 1] : 0);
    }
    text_printf(out, "\"");
}

// The model's names are quoted, so that none can end the comment.
static void list_ports(Graph *g, Text *out, const char *title, const Ports *ports) {
    text_printf(out, "//\n// %s, in order:\n", title);
    each (port, *ports) {
        const char *text = formatted(g, "%s: %s", port->name, port_text(g, port->value));
        text_printf(out, "//     ");
        append_string(out, bytes_of(text), SIZE_MAX);
        text_printf(out, "\n");
    }
}

void print_standalone_header(Graph *g, const char *name, Text *out) {
    text_printf(out, "// Written by Pliant " PLIANT_VERSION ".\n");
    list_ports(g, out, "Inputs", &g->inputs);
    list_ports(g, out, "Outputs", &g->outputs);
    text_printf(out,
                "#pragma once\n\n#include <pliant/runtime.h>\n\n"
                "// Like pliant_model_load, but it reads no model file and loads no code.\n"
                "#ifdef __cplusplus\nextern \"C\"\n#endif\n"
                "pliant_model *%s_load(pliant_error *error);\n",
                name);
}

typedef struct {
    Job *job;
    Text *out;
    EmbeddedFiles headers;
    Map included;   // the headers with `#pragma once` that are sure to have been read
    int conditions; // how many #if are open
} Amalgam;

static void amalgamate(Amalgam *all, const char *text);

static void include(Amalgam *all, const char *name) {
    each (header, all->headers) {
        if (strcmp(header->name, name) != 0 || map_get(&all->included, header)) continue;
        if (!all->conditions && strstr(header->text.data, "#pragma once"))
            map_put(all->job, &all->included, header, header);
        amalgamate(all, header->text.data);
    }
}

// Appends source, with Pliant's headers in place of the lines that include them.
static void amalgamate(Amalgam *all, const char *text) {
    for (size_t length; *text; text += length + (text[length] == '\n')) {
        length = strcspn(text, "\n");
        all->conditions += starts_with(text, "#if") - starts_with(text, "#endif");
        if (starts_with(text, "#include \"")) {
            const char *name = strchr(text, '"') + 1;
            include(all, formatted(all, "%.*s", (int)strcspn(name, "\""), name));
        } else if (!starts_with(text, "#pragma once")) {
            text_printf(all->out, "%.*s\n", (int)length, text);
        }
    }
}

static void undefine_macros(Text *out, const char *text) {
    while ((text = strstr(text, "\n#define "))) {
        text += strlen("\n#define ");
        text_printf(out, "#undef %.*s\n", (int)strcspn(text, " (\n"), text);
    }
}

static void free_image(void *image) { package_free(*(Bytes *)image); }

static void append_image(Text *out, const Package *package) {
    require(out, package->weight_bytes <= LARGEST_IMAGE,
            "the weights take %lld bytes, and C source can hold %d; compile the model to a .pliant file",
            (long long)package->weight_bytes, LARGEST_IMAGE);
    Bytes *image = allocate(out, Bytes, 1);
    *image = package_write(package);
    job_defer(out->job, free_image, image);
    text_printf(out, "static const char IMAGE[] __attribute__((aligned(%d))) =\n", FORMAT_PAGE);
    append_string(out, *image, BYTES_PER_LINE);
    text_printf(out, ";\n");
}

void print_standalone_source(const Host *host, const char *source, const Package *package, const char *name,
                             Text *out) {
    Amalgam all = {host->job, out, embedded_headers(host->job)};
    text_printf(out,
                "// Written by Pliant " PLIANT_VERSION
                ". Build it with gcc or clang, -O2 -fwrapv, and the -march "
                "of the CPU that\n// runs it, which chooses the width of its vectors.\n%s",
                PREAMBLE);
    include(&all, "abi.h");
    each (kernel, host->kernels) text_printf(out, "static pliant_kernel %s;\n", (*kernel)->name);
    amalgamate(&all, source);

    EmbeddedFiles micro_kernels = embedded_kernel_sources(host->job);
    each (file, micro_kernels) {
        amalgamate(&all, file->text.data);
        undefine_macros(out, file->text.data);
    }

    text_printf(out, "\n#include <pliant/runtime.h>\n\n");
    append_image(out, package);
    text_printf(out,
                "\npliant_model *%s_load(pliant_error *error);\n"
                "pliant_model *%s_load(pliant_error *error) {\n"
                "    return pliant_model_link(IMAGE, sizeof IMAGE - 1, pliant_entry, error);\n}\n",
                name, name);
}
