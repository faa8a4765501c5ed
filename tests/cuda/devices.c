// Devices, contexts, modules and errors. STAND_IN_ARCHITECTURE and STAND_IN_DEVICES say what the machine has.
#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "stand_in.h"

enum { NO_DEVICE = 100, INVALID_IMAGE = 200 };

Counts stand_in_counts;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int pushed_contexts;
static _Thread_local char last_error[256];

bool lock_driver(void) {
    pthread_mutex_lock(&lock);
    return pushed_contexts > 0;
}

void unlock_driver(const bool *unused) {
    (void)unused;
    pthread_mutex_unlock(&lock);
}

CUresult refuse(CUresult result, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_error, sizeof last_error, format, arguments);
    va_end(arguments);
    return result;
}

CUresult cuGetErrorString(CUresult result, const char **text) {
    *text = result ? last_error : "no error";
    return CUDA_SUCCESS;
}

static int setting(const char *name, int otherwise) {
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

static int device_count(void) { return setting("STAND_IN_DEVICES", 2); }

CUresult cuInit(unsigned flags) {
    (void)flags;
    return device_count() ? CUDA_SUCCESS : refuse(NO_DEVICE, "no CUDA-capable device is detected");
}

CUresult cuDeviceGetCount(int *count) {
    *count = device_count();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int number) {
    *device = number;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device) {
    (void)device;
    int architecture = setting("STAND_IN_ARCHITECTURE", 90);
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: *value = MOST_BLOCKS; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = architecture / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = architecture % 10; break;
    default: return refuse(INVALID_VALUE, "the stand-in lacks attribute %d", attribute);
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    (void)device;
    *context = (CUcontext)&lock;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    pushed_contexts += context != NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    if (!pushed_contexts--) abort();
    *context = (CUcontext)&lock;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *code) {
    ENTER_DRIVER;
    const uint64_t *size = code;
    if (*size >> 32) return refuse(INVALID_IMAGE, "the stand-in only runs its own machine code");
    // dlopen knows a library by its path, so each has another.
    static int serial;
    char path[64];
    snprintf(path, sizeof path, "/tmp/pliant-stand-in-%d-%d.so", getpid(), serial++);
    FILE *file = fopen(path, "wx");
    if (!file || fwrite(size + 1, 1, *size, file) != *size || fclose(file)) abort();
    *module = dlopen(path, RTLD_NOW);
    remove(path);
    return *module ? CUDA_SUCCESS : refuse(INVALID_IMAGE, "%s", dlerror());
}

CUresult cuModuleUnload(CUmodule module) {
    ENTER_DRIVER;
    return dlclose(module);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    ENTER_DRIVER;
    char symbol[256];
    snprintf(symbol, sizeof symbol, "stand_in_%s", name);
    *function = dlsym(module, symbol);
    return *function ? CUDA_SUCCESS : refuse(NOT_FOUND, "there is no kernel %s", name);
}
