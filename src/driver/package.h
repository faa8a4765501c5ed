// Everything that goes into a .pliant file, and the writing of it.
#pragma once

#include "base/file.h"
#include "ir/graph.h"
#include "runtime/isa.h"

typedef struct {
    Isa isa;
    Bytes library; // an ELF shared object that exports PLIANT_ENTRY_NAME
} CodeVariant;

// Kernels for a GPU. Each is named as its steps name it.
typedef struct {
    int architecture; // such as 90 for sm_90
    bool is_ptx;      // text for that architecture and all later ones, and not machine code
    Bytes code;
} DeviceCode;

typedef struct {
    int64_t offset; // from the start of the weights
    Bytes bytes;
} Weight;

// A check's place in the model, and its message, in which {} stands for each value; or a step's, and its
// kernel.
typedef struct {
    const char *origin, *text;
} Note;
typedef Vec(Note) Notes;

typedef struct Package {
    Graph *graph; // for the signature: its dimensions, inputs and outputs
    Vec(CodeVariant) code;
    Vec(DeviceCode) device_code; // if there is any, the model runs on CUDA and `code` only launches it
    Vec(Weight) weights;
    int64_t weight_bytes;
    Notes checks, steps;
    const char *report;   // what `pliant show` prints below the signature
    Bytes page;           // see page.h; it may be empty
    Bytes mpi_plugin;     // if there are several ranks
    struct Package *next; // if each rank has a package of its own: that of the next
} Package;

// A type and a shape, with dimensions as the model names them: "f32[batch, 384]".
const char *port_text(Graph *g, const Value *value);

// The file's bytes, aligned to a page. They outlive the job: release them with package_free.
Bytes package_write(const Package *package);
void package_free(Bytes file);
