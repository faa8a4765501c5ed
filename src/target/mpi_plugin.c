// Builds plugins/mpi.c with the user's MPI, or finds it in the cache.
#include "base/text.h"
#include "target/c_compiler.h"
#include "target/cache.h"
#include "target/embedded.h"
#include "target/toolchain.h"

#define PLUGIN_FLAGS "-shared -std=gnu11 -O2 -fPIC -s -Wl,-z,nodelete,--build-id=none"

typedef struct {
    Compiler cc;
    const char *command_line;
} MpiCompiler;

// Open MPI's and MPICH's both answer -show with the command that they stand for.
static void ask_for_command_line(Job *job, void *argument) {
    (void)job;
    MpiCompiler *mpicc = argument;
    mpicc->command_line = run_compiler(&mpicc->cc, "-show", &(bool){0});
}

Bytes build_mpi_plugin(Job *job) {
    MpiCompiler mpicc = {compiler_named_by(job, "MPICC", "mpicc")};
    require(
        job, job_attempt(job, ask_for_command_line, &mpicc),
        "a model with several ranks needs MPI, but '%s' cannot be run. Install an MPI (on Debian or Ubuntu: "
        "apt install libopenmpi-dev), or set MPICC to its C compiler",
        mpicc.cc.command);
    const char *key = formatted(job, "%s " PLUGIN_FLAGS " %s", mpicc.cc.command, mpicc.command_line);
    EmbeddedFiles files = embedded_mpi_plugin(job);
    each (file, files) {
        write_in(job, mpicc.cc.directory, file->name, file->text);
        key = formatted(job, "%s%s", key, (const char *)file->text.data);
    }
    Bytes plugin = cache_find(job, key);
    if (plugin.size) return plugin;
    bool built;
    const char *printed = run_compiler(&mpicc.cc, PLUGIN_FLAGS " mpi.c -o mpi.so", &built);
    require(job, built, "'%s' failed to build the MPI plug-in:\n%.*s", mpicc.cc.command, MAX_SHOWN_LOG,
            printed);
    plugin = read_in(job, mpicc.cc.directory, "mpi.so");
    cache_add(job, key, plugin);
    return plugin;
}
