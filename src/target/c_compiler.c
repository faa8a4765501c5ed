#include "target/c_compiler.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

Compiler compiler_named_by(Job *job, const char *variable, const char *otherwise) {
    const char *command = getenv(variable);
    return (Compiler){job, command && command[strspn(command, " \t")] ? command : otherwise,
                      scratch_directory(job)};
}

Compiler users_compiler(Job *job) { return compiler_named_by(job, "CC", "cc"); }

Process *start_compiler(const Compiler *cc, const char *arguments) {
    return start_process(cc->job, cc->directory,
                         split_words(cc->job, formatted(cc, "%s %s", cc->command, arguments)));
}

const char *run_compiler(const Compiler *cc, const char *arguments, bool *succeeded) {
    const char *printed;
    *succeeded = finish_process(cc->job, start_compiler(cc, arguments), &printed);
    return printed;
}

static const char *architecture_of(Isa isa) { return isa == ISA_AARCH64 ? "aarch64" : "x86_64"; }

// It links too, since clang compiles for any architecture, but may have no linker for it.
static void link_probe(Job *job, void *cc) {
    bool linked;
    run_compiler(cc, LINK_FLAGS " probe.c -o probe.so", &linked);
    require(job, linked, "it does not build for the architecture");
}

Compiler compiler_for(Job *job, Isa isa) {
    Compiler cc = users_compiler(job);
    const char *architecture = architecture_of(isa);
    if (!strcmp(architecture, architecture_of(isa_of_host()))) return cc;
    write_in(job, cc.directory, "probe.c",
             bytes_of(formatted(job, "#ifndef __%s__\n#error\n#endif\n", architecture)));
    const char *retarget =
        formatted(job, "--target=%s-linux-gnu -fuse-ld=lld -Qunused-arguments", architecture);
    const char *commands[] = {cc.command, formatted(job, "%s %s", cc.command, retarget),
                              formatted(job, "%s-linux-gnu-gcc", architecture),
                              formatted(job, "clang %s", retarget)};
    for (int k = 0; k < COUNT_OF(commands); k++) {
        cc.command = commands[k];
        if (job_attempt(job, link_probe, &cc)) return cc;
    }
    fail(job,
         "no C compiler here builds for %s. Install a cross gcc, or clang and lld (on Debian or Ubuntu: "
         "apt install clang lld), or set CC to one",
         architecture);
}
