// Building kernels with NVRTC, which is loaded on demand and needs no GPU.
#pragma once

#include "driver/package.h"

// Compiles CUDA C++17 that may include the embedded headers, and adds the device code to the package.
void build_device_code(Job *job, const char *source, Package *package);
