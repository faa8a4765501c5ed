// The system's C compiler, which turns generated source into a shared library.
#pragma once

#include "base/containers.h"
#include "driver/package.h"

typedef struct {
    const char *source, *optimization;
} Unit;
typedef Vec(Unit) Units;

// The instruction set of "native", of a level such as "avx2", or of any CPU that the C compiler knows.
Isa isa_named(Job *job, const char *name);
// How many compilers are worth running at once.
int parallel_builds(void);
// Builds the units side by side, or finds them in the cache, and links them with the micro-kernels.
Bytes build_library(Job *job, Isa isa, Units units);
// The shared object through which the runtime reaches the MPI of $MPICC, or of mpicc.
Bytes build_mpi_plugin(Job *job);
