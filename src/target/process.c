#include "target/process.h"

#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/temporary.h"
#include "base/text.h"

const char *scratch_directory(Job *job) {
    const char *parent = getenv("TMPDIR");
    if (!parent || !*parent) parent = "/tmp";
    Temporary directory = temporary_new(job, parent, S_IFDIR | 0700);
    require(job, directory.descriptor >= 0,
            "cannot make a directory to build in under %s: %s; set TMPDIR to another", parent,
            strerror(errno));
    return directory.path;
}

void write_in(Job *job, const char *directory, const char *name, Bytes contents) {
    const char *path = formatted(job, "%s/%s", directory, name);
    FILE *file = fopen(path, "wbe");
    bool written = file && fwrite(contents.data, 1, contents.size, file) == contents.size;
    require(job, file && !fclose(file) && written, "cannot write %s: %s", path, strerror(errno));
}

Bytes read_in(Job *job, const char *directory, const char *name) {
    return file_map(job, formatted(job, "%s/%s", directory, name));
}

Words split_words(Job *job, const char *line) {
    char *text = (char *)formatted(job, "%s", line);
    Words words = {0};
    for (const char *word; (word = strtok_r(text, " \t", &text));) push(job, &words, word);
    return words;
}

// A host that ignores SIGCHLD leaves no status, which counts as success; a missing output then tells.
static int wait_for(Process *process) {
    int status = 0;
    while (process->id && waitpid(process->id, &status, 0) < 0 && errno == EINTR) continue;
    process->id = 0;
    return status;
}

static void reap(void *resource) {
    Process *process = resource;
    wait_for(process);
    close(process->log);
}

// The program starts in another directory, where a relative path would lead elsewhere.
static const char *anchored(Job *job, const char *program) {
    char here[PATH_MAX];
    bool is_relative = *program != '/' && strchr(program, '/');
    return is_relative && getcwd(here, sizeof here) ? formatted(job, "%s/%s", here, program) : program;
}

Process *start_process(Job *job, const char *directory, Words command) {
    Process *process = allocate(job, Process, 1);
    process->log = memfd_create("pliant-log", MFD_CLOEXEC);
    require(job, process->log >= 0, "cannot start the C compiler: %s", strerror(errno));
    job_defer(job, reap, process);
    command.items[0] = anchored(job, command.items[0]);
    push(job, &command, NULL);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_addchdir_np(&actions, directory);
    if (!error) error = posix_spawn_file_actions_adddup2(&actions, process->log, STDOUT_FILENO);
    if (!error) error = posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    if (!error)
        error = posix_spawnp(&process->id, command.items[0], &actions, NULL, (char *const *)command.items,
                             environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error) process->id = 0;
    require(job, !error,
            "cannot run the C compiler '%s': %s. Install gcc or clang (on Debian or Ubuntu: "
            "apt install gcc), or set CC to one",
            command.items[0], strerror(error));
    return process;
}

bool finish_process(Job *job, Process *process, const char **printed) {
    int status = wait_for(process);
    struct stat log = {0};
    fstat(process->log, &log);
    char *text = allocate(job, char, log.st_size + 1);
    require(job, pread(process->log, text, (size_t)log.st_size, 0) >= 0,
            "cannot read what the C compiler printed");
    *printed =
        WIFSIGNALED(status) ? formatted(job, "it was ended by signal %d\n%s", WTERMSIG(status), text) : text;
    return status == 0;
}
