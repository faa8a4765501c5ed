// Running the C compiler in a directory of its own.
#pragma once

#include "base/containers.h"
#include "base/file.h"

typedef Vec(const char *) Words;

// A new directory that is removed when the job ends.
const char *scratch_directory(Job *job);
void write_in(Job *job, const char *directory, const char *name, Bytes contents);
Bytes read_in(Job *job, const char *directory, const char *name);

// At spaces and tabs. No shell reads a command, so quotes mean nothing.
Words split_words(Job *job, const char *line);

typedef struct {
    int id;
    int log; // a file in memory, so that it can still say that the disk is full
} Process;

// Starts a command, which is waited for at the latest when the job ends.
Process *start_process(Job *job, const char *directory, Words command);
// Returns whether it succeeded, and gives what it printed.
bool finish_process(Job *job, Process *process, const char **printed);
