// embedded_files.inc, which src/kernels/CMakeLists.txt writes, lists each file as EMBED_KERNELS(isa, path) or
// EMBED_TEXT(symbol, path).
#include "target/embedded.h"

#include <string.h>

#define EMBED(name, path)                                                                                    \
    __asm__(".pushsection .rodata\n"                                                                         \
            "embedded_" #name "_begin: .incbin \"" path "\"\n"                                               \
            "embedded_" #name "_end: .byte 0\n.popsection\n");                                               \
    extern const char embedded_##name##_begin[] __attribute__((visibility("hidden")));                       \
    extern const char embedded_##name##_end[] __attribute__((visibility("hidden")));
#define CONTENTS(name)                                                                                       \
    ((Bytes){embedded_##name##_begin, (uintptr_t)embedded_##name##_end - (uintptr_t)embedded_##name##_begin})

#define EMBED_KERNELS EMBED
#define EMBED_TEXT EMBED
#include "embedded_files.inc"
#undef EMBED_KERNELS
#undef EMBED_TEXT

EMBED(mpi, SOURCE_DIRECTORY "/plugins/mpi.c")
EMBED(communicator, SOURCE_DIRECTORY "/runtime/ranks/communicator.h")

EmbeddedFiles embedded_mpi_plugin(Job *job) {
    EmbeddedFiles files = {0};
    push(job, &files, (EmbeddedFile){"mpi.c", CONTENTS(mpi)});
    push(job, &files, (EmbeddedFile){"communicator.h", CONTENTS(communicator)});
    return files;
}

Bytes embedded_kernels(Isa isa) {
#define EMBED_KERNELS(name, path)                                                                            \
    if (isa == (name)) return CONTENTS(name);
#define EMBED_TEXT(name, path)
#include "embedded_files.inc"
#undef EMBED_KERNELS
#undef EMBED_TEXT
    return (Bytes){0};
}

static bool is_source(const char *path) { return !strcmp(strrchr(path, '.'), ".c"); }

static EmbeddedFiles embedded_texts(Job *job, bool sources) {
    EmbeddedFiles files = {0};
#define EMBED_KERNELS(name, path)
#define EMBED_TEXT(name, path)                                                                               \
    if (is_source(path) == sources) push(job, &files, (EmbeddedFile){strrchr(path, '/') + 1, CONTENTS(name)});
#include "embedded_files.inc"
#undef EMBED_KERNELS
#undef EMBED_TEXT
    return files;
}

EmbeddedFiles embedded_headers(Job *job) { return embedded_texts(job, false); }
EmbeddedFiles embedded_kernel_sources(Job *job) { return embedded_texts(job, true); }

EMBED(style_sheet, SOURCE_DIRECTORY "/driver/page/style.css")

const char *embedded_style_sheet(void) { return CONTENTS(style_sheet).data; }
