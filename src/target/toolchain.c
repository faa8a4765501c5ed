#include "target/toolchain.h"

#include <string.h>

#include "base/text.h"
#include "runtime/cpus.h"
#include "target/c_compiler.h"
#include "target/cache.h"
#include "target/embedded.h"

// Contraction is off since the compiler would otherwise round a loop's body and its tail differently.
#define COMPILE_FLAGS                                                                                        \
    "-c -pipe -std=gnu11 -fPIC -fvisibility=hidden -ffp-contract=off -fwrapv -fno-math-errno "               \
    "-ftree-vectorize -fno-stack-protector -Werror=implicit-function-declaration"

enum { MAX_PARALLEL_BUILDS = 16 };

// From the least capable to the most. A CPU has a level if its compiler defines all of the level's macros.
static const struct {
    Isa isa;
    const char *alias, *flags, *macros;
} LEVELS[] = {
    {ISA_AARCH64, "neon", "", "__aarch64__"},
    {ISA_X86_64, "portable", "-march=x86-64", "__x86_64__"},
    {ISA_X86_64_V3, "avx2", "-march=x86-64-v3", "__AVX2__ __FMA__ __BMI2__ __F16C__"},
    {ISA_X86_64_V4, "avx512", "-march=x86-64-v4 -mprfchw",
     "__AVX512BW__ __AVX512CD__ __AVX512DQ__ __AVX512VL__"},
};

static bool defines_all(Job *job, const char *definitions, const char *macros) {
    Words names = split_words(job, macros);
    each (name, names)
        if (!strstr(definitions, formatted(job, "#define %s ", *name))) return false;
    return true;
}

Isa isa_named(Job *job, const char *name) {
    if (!strcmp(name, "native")) return isa_of_host();
    for (int k = 0; k < COUNT_OF(LEVELS); k++)
        if (!strcmp(name, LEVELS[k].alias) || !strcmp(name, isa_name(LEVELS[k].isa))) return LEVELS[k].isa;

    bool known = *name && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.")];
    const char *arguments = formatted(job, "-march=%s -dM -E -x c /dev/null", name);
    Compiler cc = users_compiler(job);
    const char *definitions = known ? run_compiler(&cc, arguments, &known) : NULL;
    for (int k = COUNT_OF(LEVELS) - 1; known && k >= 0; k--)
        if (defines_all(job, definitions, LEVELS[k].macros)) return LEVELS[k].isa;
    fail(job,
         "there is no CPU '%s'; use native, avx512, avx2, portable, aarch64, or a name that the C compiler's "
         "-march takes",
         name);
}

int parallel_builds(void) {
    int count = cpus_available();
    return count < MAX_PARALLEL_BUILDS ? count : MAX_PARALLEL_BUILDS;
}

// Writes the headers, and returns all that an object depends on besides its source and flags.
static const char *prepare_directory(const Compiler *cc) {
    Text identity = text_new(cc->job);
    text_printf(&identity, "%s %s", cc->command, run_compiler(cc, "--version", &(bool){0}));
    EmbeddedFiles headers = embedded_headers(cc->job);
    each (header, headers) {
        write_in(cc->job, cc->directory, header->name, header->text);
        text_printf(&identity, "%llx\n",
                    (unsigned long long)hash_bytes(header->text.data, header->text.size));
    }
    return text_string(&identity);
}

typedef struct {
    const char *key, *object;
    Process *process; // NULL if the cache had the object
} Build;

static Build start_build(const Compiler *cc, const char *identity, const char *flags, Unit unit, int number) {
    Job *job = cc->job;
    flags = formatted(job, COMPILE_FLAGS " %s %s", flags, unit.optimization);
    Build build = {formatted(job, "%s%s\n%s", identity, flags, unit.source),
                   formatted(job, "unit%d.o", number)};
    Bytes cached = cache_find(job, build.key);
    if (cached.size) {
        write_in(job, cc->directory, build.object, cached);
        return build;
    }
    write_in(job, cc->directory, formatted(job, "unit%d.c", number), bytes_of(unit.source));
    build.process = start_compiler(cc, formatted(job, "%s unit%d.c -o %s", flags, number, build.object));
    return build;
}

// The micro-kernels are prebuilt for Pliant's own architecture. For another, they are further units.
static Units with_kernel_sources(Job *job, Units units) {
    Units all = {0};
    each (unit, units) push(job, &all, *unit);
    EmbeddedFiles sources = embedded_kernel_sources(job);
    each (source, sources) push(job, &all, (Unit){source->text.data, MICRO_KERNEL_FLAGS});
    return all;
}

Bytes build_library(Job *job, Isa isa, Units units) {
    int level = 0;
    while (LEVELS[level].isa != isa) level++;
    Compiler cc = compiler_for(job, isa);
    const char *identity = prepare_directory(&cc), *printed;
    Bytes kernels = embedded_kernels(isa);
    if (!kernels.size) units = with_kernel_sources(job, units);
    Vec(Build) builds = {0};
    each (unit, units)
        push(job, &builds, start_build(&cc, identity, LEVELS[level].flags, *unit, builds.count));
    if (kernels.size) write_in(job, cc.directory, "kernels.o", kernels);

    Text link = text_new(job);
    text_printf(&link, LINK_FLAGS " -o model.so%s", kernels.size ? " kernels.o" : "");
    each (build, builds) {
        text_printf(&link, " %s", build->object);
        if (!build->process) continue;
        if (!finish_process(job, build->process, &printed))
            fail(job, "the C compiler failed:\n%.*s", MAX_SHOWN_LOG, printed);
        cache_add(job, build->key, read_in(job, cc.directory, build->object));
    }
    bool linked;
    printed = run_compiler(&cc, text_string(&link), &linked);
    require(job, linked, "the linker failed:\n%.*s", MAX_SHOWN_LOG, printed);
    return read_in(job, cc.directory, "model.so");
}
