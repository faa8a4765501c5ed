// Between the stand-in's driver, which is C, and the kernels that it runs, which are C++.
#pragma once

typedef unsigned long long Word;
typedef struct {
    unsigned x;
} Extent;

// What a warp's lanes offered one another. Those that took no part show poison.
typedef struct {
    unsigned lanes;
    Word values[32];
} Exchange;

// A module exports one as `stand_in_machine`. The driver keeps it true for the running thread.
typedef struct {
    Extent thread, block, threads, blocks;
    void (*barrier)(int site);
    const Exchange *(*exchange)(unsigned mask, Word value);
    char *shared_begin, *shared_end;
} Machine;

// A module exports one as `stand_in_NAME` for each kernel.
typedef struct {
    const char *name;
    Machine *machine;
    int most_threads;
    unsigned long parameter_bytes;
    void (*run)(const char *parameters);
    void (*visit_pointers)(const char *parameters, void (*visit)(const void *pointer));
} KernelEntry;
