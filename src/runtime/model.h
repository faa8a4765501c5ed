// A loaded model, and the parts of loading one.
#pragma once

#include "runtime/abi.h"
#include "runtime/error.h"
#include "runtime/format.h"
#include "runtime/memory.h"
#include "runtime/state.h"

// Past this, a size or a count of bytes is refused.
#define LARGEST_SIZE ((int64_t)1 << 46)

typedef struct {
    const char *origin, *message; // each {} in the message stands for a value
} CheckNote;

typedef struct GpuList GpuList;
typedef struct Ranks Ranks;

struct pliant_model {
    pliant_model_info info;
    enum { FILE_BORROWED, FILE_MAPPED, FILE_COPIED } file_kind;
    int32_t check_count;
    const CheckNote *checks;
    int32_t tie_count;
    Tie *ties;
    const char *weights;
    size_t weight_bytes;
    GpuList *gpus; // those that it has run on; null for a model that runs on the CPU
    Ranks *ranks;  // null unless it has joined others
    void *library;
    pliant_entry_function *entry;
    Recycler *recycler; // of outputs
};

// The sections that this machine uses.
typedef struct {
    const FileSection *signature, *checks, *steps, *description, *weights;
    const FileSection *page;        // if it has one; only the compiler reads it
    const FileSection *code;        // the best that this CPU runs, if any
    const FileSection *device_code; // any of it; null for a model that runs on the CPU
} Sections;

// Verifies the header and the layout of a file that is aligned to a page. Also finds and verifies its MPI
// plug-in, which is null if it is for one rank.
bool sections_open(const char *file, size_t size, const FileSection **plugin, pliant_error *error);
// Finds and verifies one rank's sections. Those of the others are never touched, unless `verifies_all`.
bool sections_find(const char *file, int rank, bool verifies_all, Sections *sections, pliant_error *error);
// Says that a verified file has no code for this CPU.
bool sections_refuse_cpu(const FileHeader *header, pliant_error *error);
// The best code in a verified file for a GPU, such as 90 for sm_90. Null on failure.
const FileSection *sections_find_device_code(const FileHeader *header, int rank, int architecture,
                                             pliant_error *error);

// Reads the signature, checks, steps and description. Call tables_free even after a failure.
bool tables_read(pliant_model *model, const Sections *sections, pliant_error *error);
void tables_free(pliant_model *model);

typedef struct {
    const char *what, *entry_name;
    void *handle, *entry;
} Library;
// Loads a shared object from memory, and sets the library's `handle` and `entry`.
bool library_open(Library *library, const char *bytes, size_t size, pliant_error *error);
