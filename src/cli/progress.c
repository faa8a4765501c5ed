// One line on a terminal that tells what a long compile is doing, and is erased afterwards.
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cli.h"

enum { SECOND = 1000000000, TICKS_PER_SECOND = 10, QUIET_TICKS = 3 };

typedef struct {
    const char *_Atomic stage;
    sem_t finished;
} Progress;

static void note_stage(void *progress, const char *stage) { ((Progress *)progress)->stage = stage; }

// Waits for the next tick, and returns whether it came before the end.
static bool tick(Progress *progress, struct timespec *deadline) {
    deadline->tv_nsec += SECOND / TICKS_PER_SECOND;
    deadline->tv_sec += deadline->tv_nsec / SECOND;
    deadline->tv_nsec %= SECOND;
    return sem_clockwait(&progress->finished, CLOCK_MONOTONIC, deadline) != 0;
}

static void *draw(void *argument) {
    Progress *progress = argument;
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    int ticks = 0;
    while (tick(progress, &deadline))
        if (++ticks >= QUIET_TICKS)
            fprintf(stderr, "\r%.1f s: %s\033[K", (double)ticks / TICKS_PER_SECOND, progress->stage);
    if (ticks >= QUIET_TICKS) fputs("\r\033[K", stderr);
    return NULL;
}

pliant_result *compile_showing_progress(const char *path, pliant_compile_options options) {
    const char *terminal = getenv("TERM");
    bool can_erase = isatty(STDERR_FILENO) && terminal && strcmp(terminal, "dumb") != 0;
    Progress progress = {"starting"};
    sem_init(&progress.finished, 0, 0);
    options.on_stage = note_stage;
    options.on_stage_argument = &progress;
    pthread_t drawer;
    bool draws = can_erase && pthread_create(&drawer, NULL, draw, &progress) == 0;
    pliant_result *result = pliant_compile_file(path, &options);
    sem_post(&progress.finished);
    if (draws) pthread_join(drawer, NULL);
    sem_destroy(&progress.finished);
    return result;
}
