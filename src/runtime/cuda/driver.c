#include "runtime/cuda/driver.h"

#include <dlfcn.h>

#include "runtime/symbols.h"

#define SYMBOL(name, suffix, ...) #name #suffix "\0"

const char *driver_result_text(const Driver *driver, CUresult result) {
    const char *text;
    return driver->cuGetErrorString(result, &text) == CUDA_SUCCESS ? text : "unknown error";
}

static bool refuse(pliant_error *error, const char *problem, const char *detail) {
    return error_set(
        error, PLIANT_UNSUPPORTED,
        "the model was compiled for CUDA, but %s (%s); run it on an NVIDIA GPU with a driver for "
        "CUDA 12.3 or later, or compile it again with --target cpu",
        problem, detail);
}

bool driver_load(Driver *driver, pliant_error *error) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) return refuse(error, "this machine has no CUDA driver", dlerror());
    if (!symbols_find(library, DRIVER_FUNCTIONS(SYMBOL), driver))
        return refuse(error, "this machine's driver is too old", dlerror());
    CUresult result = driver->cuInit(0);
    return result == CUDA_SUCCESS ||
           refuse(error, "the driver does not start", driver_result_text(driver, result));
}

bool driver_failed(const Driver *driver, const char *call, CUresult result, pliant_error *error) {
    return error_set(error, result == CUDA_ERROR_OUT_OF_MEMORY ? PLIANT_OUT_OF_MEMORY : PLIANT_DEVICE_FAILED,
                     "CUDA failed in %s: %s", call, driver_result_text(driver, result));
}
