// Which C compiler to run, and running it.
#pragma once

#include "runtime/isa.h"
#include "target/process.h"

// The code is linked against no library, so that it carries no glibc version.
#define LINK_FLAGS "-shared -nostdlib -Wl,--gc-sections,-z,noexecstack,--build-id=none"

enum { MAX_SHOWN_LOG = 2000 }; // characters of what a compiler that failed printed

typedef struct {
    Job *job;
    const char *command;
    const char *directory; // a new one, in which it runs
} Compiler;

// The command in an environment variable, if that is set.
Compiler compiler_named_by(Job *job, const char *variable, const char *otherwise);
// $CC, or cc.
Compiler users_compiler(Job *job);
// That if it builds for the instruction set, and otherwise the first cross compiler that does.
Compiler compiler_for(Job *job, Isa isa);

Process *start_compiler(const Compiler *cc, const char *arguments);
// Returns what it printed.
const char *run_compiler(const Compiler *cc, const char *arguments, bool *succeeded);
