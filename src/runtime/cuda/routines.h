// The libraries that compute large products, behind one interface. Each context starts its own.
#pragma once

#include "runtime/abi.h"
#include "runtime/cuda/driver.h"

typedef struct {
    pliant_product product;
    void *workspace;
    size_t workspace_bytes;
} RoutineCall;

typedef struct {
    const char *name, *variable; // the environment variable may name its file
    const char *sonames[3];
    // Null if the library lacks a function or does not start.
    void *(*start)(void *library);
    void (*stop)(void *started);
    // Returns why it failed, or null. A product without `sums` is only planned, which sets the bytes of
    // workspace that it needs.
    const char *(*compute)(void *started, RoutineCall *call, CUstream stream);
} Vendor;

extern const Vendor CUBLAS, CUDNN;
