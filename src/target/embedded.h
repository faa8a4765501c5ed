// The files that the compiler carries within itself, most of them to build a model's code with.
#pragma once

#include "base/containers.h"
#include "driver/package.h"

// The micro-kernels, as a relocatable ELF object. Its size is 0 if this build has none for `isa`.
Bytes embedded_kernels(Isa isa);

typedef struct {
    const char *name; // such as "vector.h"; they include one another by these names
    Bytes text;       // a zero follows it
} EmbeddedFile;
typedef Vec(EmbeddedFile) EmbeddedFiles;

// The headers of src/kernels, and runtime/abi.h.
EmbeddedFiles embedded_headers(Job *job);
// The source of the micro-kernels.
EmbeddedFiles embedded_kernel_sources(Job *job);
// mpi.c, and the header that it includes.
EmbeddedFiles embedded_mpi_plugin(Job *job);

// Of the page of `pliant show --html`.
const char *embedded_style_sheet(void);
