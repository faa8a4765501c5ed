// The part of NVRTC's interface that Pliant uses, so that building Pliant needs no CUDA toolkit.
#pragma once

#include <stddef.h>

typedef int nvrtcResult; // 0 for success
typedef struct NvrtcProgram *nvrtcProgram;

// X(result, name, parameters...)
#define NVRTC_FUNCTIONS(X)                                                                                   \
    X(nvrtcResult, nvrtcVersion, int *major, int *minor)                                                     \
    X(const char *, nvrtcGetErrorString, nvrtcResult result)                                                 \
    X(nvrtcResult, nvrtcCreateProgram, nvrtcProgram *program, const char *source, const char *name,          \
      int header_count, const char *const *header_texts, const char *const *header_names)                    \
    X(nvrtcResult, nvrtcDestroyProgram, nvrtcProgram *program)                                               \
    X(nvrtcResult, nvrtcCompileProgram, nvrtcProgram program, int option_count, const char *const *options)  \
    X(nvrtcResult, nvrtcGetProgramLogSize, nvrtcProgram program, size_t *size)                               \
    X(nvrtcResult, nvrtcGetProgramLog, nvrtcProgram program, char *log)                                      \
    X(nvrtcResult, nvrtcGetCUBINSize, nvrtcProgram program, size_t *size)                                    \
    X(nvrtcResult, nvrtcGetCUBIN, nvrtcProgram program, char *code)                                          \
    X(nvrtcResult, nvrtcGetPTXSize, nvrtcProgram program, size_t *size)                                      \
    X(nvrtcResult, nvrtcGetPTX, nvrtcProgram program, char *text)
