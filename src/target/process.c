#include "target/process.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_tree(void *path) { nftw(path, remove_entry, 2, FTW_DEPTH | FTW_PHYS); }

const char *scratch_directory(Job *job) {
    const char *parent = getenv("TMPDIR");
    char *path = (char *)formatted(job, "%s/pliant-XXXXXX", parent && *parent ? parent : "/tmp");
    require(job, mkdtemp(path), "cannot make the directory %s to build in: %s", path, strerror(errno));
    job_defer(job, remove_tree, path);
    return path;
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

Words split_command(Job *job, const char *command) {
    char *text = (char *)formatted(job, "%s", command);
    Words words = {0};
    for (const char *word; (word = strtok_r(text, " \t", &text));) push(job, &words, word);
    return words;
}

// A host that ignores SIGCHLD leaves no status, which counts as success; a missing output then tells.
static bool wait_for(Process *process) {
    int status = 0;
    while (process->id && waitpid(process->id, &status, 0) < 0 && errno == EINTR) continue;
    process->id = 0;
    return status == 0;
}

static void reap(void *process) { wait_for(process); }

Process *start_process(Job *job, const char *directory, const char *log, Words command) {
    Process *process = keep(job, Process, {0, directory, log});
    job_defer(job, reap, process);
    push(job, &command, NULL);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_addchdir_np(&actions, directory);
    if (!error)
        error = posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT | O_TRUNC,
                                                 0600);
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
    bool succeeded = wait_for(process);
    Bytes log = read_in(job, process->directory, process->log);
    *printed = formatted(job, "%.*s", (int)log.size, log.size ? (const char *)log.data : "");
    return succeeded;
}
