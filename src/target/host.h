// The entry function, which walks a plan at run time: checks, sizes, memory and launches.
#pragma once

#include "driver/package.h"
#include "loops/plan.h"
#include "target/source.h"

// A kernel's source. Layers that are alike share one.
typedef struct {
    const char *name, *text;
    const Origin *origin; // of its first use
    int uses;
} KernelSource;
typedef Vec(KernelSource *) KernelSources;

typedef Vec(const Kernel *) Kernels;

typedef struct Host Host;
struct Host {
    Job *job;
    Plan *plan;
    Printer printer;
    const char *entry; // the source of the function
    KernelSources kernels;
    Text launchers; // functions that the entry calls
    Map launchers_by_text;
    Map kernels_by_text;
    Map sources; // of each kernel that is launched
    Notes checks, steps;
    int exchanges; // so far
    bool trades;   // slots trade their blocks of memory
    void (*print_launch)(Host *host, const Kernel *kernel);
    void (*print_joint_launch)(Host *host, Kernels kernels); // if the target has such
    Kernels waiting;                                         // for that
};

// Returns the function's source, and fills in the host's kernels and notes.
const char *print_entry(Host *host);

// The kernel with this text, in which each @ stands for its name.
const KernelSource *share_kernel(Host *host, const Kernel *kernel, const char *text);
// The address of a tensor.
const char *print_address(Host *host, const Value *tensor);
// C arrays of the addresses of a kernel's parameters, and of some sizes.
const char *print_parameters(Host *host, const Kernel *kernel);
const char *print_sizes(Host *host, Exprs sizes);
// The bytes of a scratch buffer, rounded up so that the next is aligned.
const Expr *scratch_bytes(Graph *g, const Buffer *buffer);

// Control flow (host_flow.c).

// The number by which the runtime knows the block that a slot has now.
const char *print_block_number(Host *host, const Storage *storage);
// Makes room for a piece at the end of its cell.
void print_growth(Host *host, const Storage *piece);
void print_bound(Host *host, const Step *step);

// Ranks (host_exchange.c).

void print_exchange(Host *host, const Step *step);

// CUDA's libraries (host_routine.c).

void print_routine(Host *host, const Kernel *kernel);
