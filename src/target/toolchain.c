#include "target/toolchain.h"

#include <sched.h>
#include <string.h>

#include "base/text.h"
#include "target/cache.h"
#include "target/embedded.h"
#include "target/process.h"

// The code is linked against no library, so that it carries no glibc version. Contraction is off since the
// compiler would otherwise round a loop's body and its tail differently.
#define COMPILE_FLAGS                                                                                        \
    "-c -pipe -std=gnu11 -fPIC -fvisibility=hidden -ffp-contract=off -fwrapv -fno-math-errno "               \
    "-ftree-vectorize -fno-stack-protector -Werror=implicit-function-declaration"
#define LINK_FLAGS "-shared -nostdlib -Wl,--gc-sections,-z,noexecstack,--build-id=none"

enum { MAX_PARALLEL_BUILDS = 16, MAX_SHOWN_LOG = 2000 };

// From the least capable to the most. A CPU has a level if its compiler defines all of the level's macros.
static const struct {
    Isa isa;
    const char *alias, *flags, *macros;
} LEVELS[] = {
    {ISA_AARCH64, "neon", "", "__aarch64__"},
    {ISA_X86_64, "portable", "-march=x86-64", "__x86_64__"},
    {ISA_X86_64_V3, "avx2", "-march=x86-64-v3", "__AVX2__ __FMA__ __BMI2__ __F16C__"},
    {ISA_X86_64_V4, "avx512", "-march=x86-64-v4", "__AVX512BW__ __AVX512CD__ __AVX512DQ__ __AVX512VL__"},
};

static const char *run_compiler(Job *job, const char *directory, const char *arguments, bool *succeeded) {
    const char *printed;
    *succeeded =
        finish_process(job, start_process(job, directory, "log", compiler_command(job, arguments)), &printed);
    return printed;
}

static bool defines_all(Job *job, const char *definitions, const char *macros) {
    char *rest = (char *)formatted(job, "%s", macros);
    for (const char *macro; (macro = strtok_r(rest, " ", &rest));)
        if (!strstr(definitions, formatted(job, "#define %s ", macro))) return false;
    return true;
}

Isa isa_named(Job *job, const char *name) {
    if (!strcmp(name, "native")) return isa_of_host();
    for (int k = 0; k < COUNT_OF(LEVELS); k++)
        if (!strcmp(name, LEVELS[k].alias) || !strcmp(name, isa_name(LEVELS[k].isa))) return LEVELS[k].isa;

    bool known = *name && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.")];
    const char *arguments = formatted(job, "-march=%s -dM -E -x c /dev/null", name);
    const char *definitions = known ? run_compiler(job, scratch_directory(job), arguments, &known) : NULL;
    for (int k = COUNT_OF(LEVELS) - 1; known && k >= 0; k--)
        if (defines_all(job, definitions, LEVELS[k].macros)) return LEVELS[k].isa;
    fail(job,
         "there is no CPU '%s'; use native, avx512, avx2, portable, or a name that the C compiler's -march "
         "takes",
         name);
}

int parallel_builds(void) {
    cpu_set_t cpus;
    int count = sched_getaffinity(0, sizeof cpus, &cpus) ? MAX_PARALLEL_BUILDS : CPU_COUNT(&cpus);
    return count < MAX_PARALLEL_BUILDS ? count : MAX_PARALLEL_BUILDS;
}

static Bytes bytes_of(const char *text) { return (Bytes){text, strlen(text)}; }

// Writes the headers, and returns all that an object depends on besides its source and flags.
static const char *prepare_directory(Job *job, const char *directory) {
    Text identity = text_new(job);
    Words command = compiler_command(job, "");
    each (word, command) text_printf(&identity, "%s ", *word);
    text_printf(&identity, "%s", run_compiler(job, directory, "--version", &(bool){0}));
    EmbeddedHeaders headers = embedded_headers(job);
    each (header, headers) {
        write_in(job, directory, header->name, header->text);
        text_printf(&identity, "%llx\n",
                    (unsigned long long)hash_bytes(header->text.data, header->text.size));
    }
    return text_string(&identity);
}

typedef struct {
    const char *key, *object;
    Process *process; // NULL if the cache had the object
} Build;

static Build start_build(Job *job, const char *directory, const char *identity, const char *flags, Unit unit,
                         int number) {
    flags = formatted(job, COMPILE_FLAGS " %s %s", flags, unit.optimization);
    Build build = {formatted(job, "%s%s\n%s", identity, flags, unit.source),
                   formatted(job, "unit%d.o", number)};
    Bytes cached = cache_find(job, build.key);
    if (cached.size) {
        write_in(job, directory, build.object, cached);
        return build;
    }
    write_in(job, directory, formatted(job, "unit%d.c", number), bytes_of(unit.source));
    Words command = compiler_command(job, formatted(job, "%s unit%d.c -o %s", flags, number, build.object));
    build.process = start_process(job, directory, formatted(job, "unit%d.log", number), command);
    return build;
}

Bytes build_library(Job *job, Isa isa, Units units) {
    Bytes kernels = embedded_kernels(isa);
    require(job, kernels.size, "this build of Pliant cannot compile for %s", isa_name(isa));
    int level = 0;
    while (LEVELS[level].isa != isa) level++;
    const char *directory = scratch_directory(job), *identity = prepare_directory(job, directory), *printed;
    Vec(Build) builds = {0};
    each (unit, units)
        push(job, &builds, start_build(job, directory, identity, LEVELS[level].flags, *unit, builds.count));
    write_in(job, directory, "kernels.o", kernels);

    Text link = text_new(job);
    text_printf(&link, LINK_FLAGS " -o model.so kernels.o");
    each (build, builds) {
        text_printf(&link, " %s", build->object);
        if (!build->process) continue;
        if (!finish_process(job, build->process, &printed))
            fail(job, "the C compiler failed:\n%.*s", MAX_SHOWN_LOG, printed);
        cache_add(job, build->key, read_in(job, directory, build->object));
    }
    bool linked;
    printed = run_compiler(job, directory, text_string(&link), &linked);
    require(job, linked, "the linker failed:\n%.*s", MAX_SHOWN_LOG, printed);
    return read_in(job, directory, "model.so");
}
