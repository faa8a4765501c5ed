// A stand-in for NVRTC. Its "machine code" is a shared object from the system's C++ compiler, after its size.
#include <ftw.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "target/cuda/nvrtc_functions.h"

#define DECLARE(result, name, ...) __attribute__((visibility("default"))) result name(__VA_ARGS__);
NVRTC_FUNCTIONS(DECLARE)

enum { NVRTC_ERROR_COMPILATION = 6 };

// A misaligned access or an index outside an array traps, as the driver reports.
#define COMPILE                                                                                              \
    "c++ -std=c++17 -O1 -march=native -ffp-contract=off -fwrapv -fno-strict-aliasing -fno-math-errno -w "    \
    "-fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error -fPIC -fvisibility=hidden "              \
    "-fno-exceptions -fno-stack-protector -pipe -shared -nostdlib -Wl,-Bsymbolic"

#define EMBED(name, file)                                                                                    \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" STAND_IN_SOURCES "/" file "\"\n"                   \
            ".byte 0\n.popsection");                                                                         \
    extern const char name[] __attribute__((visibility("hidden")));
EMBED(LANGUAGE, "language.hpp")
EMBED(MACHINE, "machine.h")
EMBED(INSTRUCTIONS, "ptx.cuh")

static const char PTX[] = "// The stand-in has no PTX.";

typedef struct {
    char *bytes;
    size_t size;
} Contents;

struct NvrtcProgram {
    char folder[sizeof "/tmp/pliant-stand-in-XXXXXX"];
    Contents log, code;
};

// All architectures get the same code, so the last is kept.
static struct {
    pthread_mutex_t lock;
    Contents source, code;
} last = {PTHREAD_MUTEX_INITIALIZER};

static FILE *open_in(nvrtcProgram program, const char *name, const char *mode) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", program->folder, name);
    FILE *file = fopen(path, mode);
    if (!file) abort();
    return file;
}

static void write_in(nvrtcProgram program, const char *name, const char *text) {
    FILE *file = open_in(program, name, "w");
    fputs(text, file);
    fclose(file);
}

// A zero follows the bytes.
static Contents read_in(nvrtcProgram program, const char *name) {
    FILE *file = open_in(program, name, "r");
    fseek(file, 0, SEEK_END);
    size_t size = (size_t)ftell(file);
    rewind(file);
    char *bytes = calloc(size + 1, 1);
    Contents contents = {bytes, fread(bytes, 1, size, file)};
    fclose(file);
    return contents;
}

static bool run_in(nvrtcProgram program, const char *command, const char *arguments) {
    char line[1024];
    snprintf(line, sizeof line, "cd %s && %s %s 2>>log", program->folder, command, arguments);
    return system(line) == 0; // NOLINT(cert-env33-c): the line is all the stand-in's own
}

static const char *skip(const char *text, const char *word) {
    text += strspn(text, " \n");
    return strncmp(text, word, strlen(word)) == 0 ? text + strlen(word) : text;
}

// Appends an entry for each `__global__ void [__launch_bounds__(...)] name(`.
static void list_kernels(FILE *out, const char *source) {
    fputs("#define __global__\n#define __launch_bounds__(...)\n", out);
    fputs(source, out);
    for (const char *at = source; (at = strstr(at, "__global__"));) {
        at = skip(skip(skip(at, "__global__"), "void"), "");
        const char *bounds = skip(at, "__launch_bounds__("), *name = at;
        int bounds_length = bounds == at ? 0 : (int)strcspn(bounds, ")");
        if (bounds_length) name = skip(bounds + bounds_length + 1, "");
        int length = (int)strcspn(name, "( \n");
        fprintf(out,
                "extern \"C\" __attribute__((visibility(\"default\"))) const KernelEntry stand_in_%.*s =\n",
                length, name);
        fprintf(out, "    stand_in::Entry<%.*s>::describe(\"%.*s\"%s%.*s);\n", length, name, length, name,
                bounds_length ? ", " : "", bounds_length, bounds);
    }
}

static bool build(nvrtcProgram program, const char *definitions) {
    // With C's own headers, which compile far quicker than those of C++.
    if (!run_in(program, "c++ -std=c++17 -nostdinc++ -E -include language.hpp model.cpp -o expanded.cpp",
                definitions))
        return false;
    Contents source = read_in(program, "expanded.cpp");
    if (!last.source.bytes || strcmp(source.bytes, last.source.bytes) != 0) {
        FILE *whole = open_in(program, "whole.cpp", "w");
        list_kernels(whole, source.bytes);
        fclose(whole);
        if (!run_in(program, COMPILE, "whole.cpp -o model.so -lm")) return free(source.bytes), false;
        free(last.code.bytes);
        last.code = read_in(program, "model.so");
    }
    free(last.source.bytes);
    last.source = source;
    uint64_t size = last.code.size;
    program->code = (Contents){malloc(sizeof size + size), sizeof size + size};
    memcpy(mempcpy(program->code.bytes, &size, sizeof size), last.code.bytes, size);
    return true;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *name, int header_count,
                               const char *const *header_texts, const char *const *header_names) {
    (void)name;
    *program = malloc(sizeof **program);
    **program = (struct NvrtcProgram){"/tmp/pliant-stand-in-XXXXXX"};
    if (!mkdtemp((*program)->folder)) abort();
    write_in(*program, "model.cpp", source);
    write_in(*program, "language.hpp", LANGUAGE);
    write_in(*program, "machine.h", MACHINE);
    for (int i = 0; i < header_count; i++) write_in(*program, header_names[i], header_texts[i]);
    write_in(*program, "ptx.cuh", INSTRUCTIONS);
    return 0;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int option_count, const char *const *options) {
    char definitions[512] = "", *end = definitions;
    for (int i = 0; i < option_count; i++)
        if (strncmp(options[i], "-D", 2) == 0) end = stpcpy(stpcpy(end, " "), options[i]);
    pthread_mutex_lock(&last.lock);
    bool built = build(program, definitions);
    pthread_mutex_unlock(&last.lock);
    program->log = read_in(program, "log");
    return built ? 0 : NVRTC_ERROR_COMPILATION;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
    nftw((*program)->folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
    free((*program)->log.bytes);
    free((*program)->code.bytes);
    free(*program);
    return 0;
}

nvrtcResult nvrtcVersion(int *major, int *minor) {
    *major = 13;
    *minor = 0;
    return 0;
}

const char *nvrtcGetErrorString(nvrtcResult result) {
    return result ? "NVRTC_ERROR_COMPILATION" : "NVRTC_SUCCESS";
}

#define DEFINE_GETTERS(What, bytes, count)                                                                   \
    nvrtcResult nvrtcGet##What##Size(nvrtcProgram program, size_t *size) {                                   \
        (void)program;                                                                                       \
        *size = count;                                                                                       \
        return 0;                                                                                            \
    }                                                                                                        \
    nvrtcResult nvrtcGet##What(nvrtcProgram program, char *to) {                                             \
        (void)program;                                                                                       \
        memcpy(to, bytes, count);                                                                            \
        return 0;                                                                                            \
    }
DEFINE_GETTERS(ProgramLog, program->log.bytes, program->log.size + 1)
DEFINE_GETTERS(CUBIN, program->code.bytes, program->code.size)
DEFINE_GETTERS(PTX, PTX, sizeof PTX)
