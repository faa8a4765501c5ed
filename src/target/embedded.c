// embedded_files.inc, which src/kernels/CMakeLists.txt writes, lists each file as EMBED_KERNELS(isa, path) or
// EMBED_HEADER(symbol, path).
#include "target/embedded.h"

#include <string.h>

#define EMBED(name, path)                                                                                    \
    __asm__(".pushsection .rodata\n"                                                                         \
            "embedded_" #name "_begin: .incbin \"" path "\"\n"                                               \
            "embedded_" #name "_end: .popsection\n");                                                        \
    extern const char embedded_##name##_begin[] __attribute__((visibility("hidden")));                       \
    extern const char embedded_##name##_end[] __attribute__((visibility("hidden")));
#define CONTENTS(name)                                                                                       \
    ((Bytes){embedded_##name##_begin, (uintptr_t)embedded_##name##_end - (uintptr_t)embedded_##name##_begin})

#define EMBED_KERNELS EMBED
#define EMBED_HEADER EMBED
#include "embedded_files.inc"
#undef EMBED_KERNELS
#undef EMBED_HEADER

Bytes embedded_kernels(Isa isa) {
#define EMBED_KERNELS(name, path)                                                                            \
    if (isa == (name)) return CONTENTS(name);
#define EMBED_HEADER(name, path)
#include "embedded_files.inc"
#undef EMBED_KERNELS
#undef EMBED_HEADER
    return (Bytes){0};
}

EmbeddedHeaders embedded_headers(Job *job) {
    EmbeddedHeaders headers = {0};
#define EMBED_KERNELS(name, path)
#define EMBED_HEADER(name, path)                                                                             \
    push(job, &headers, (EmbeddedHeader){strrchr(path, '/') + 1, CONTENTS(name)});
#include "embedded_files.inc"
#undef EMBED_KERNELS
#undef EMBED_HEADER
    return headers;
}
