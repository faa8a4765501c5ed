#pragma once

#include "driver/package.h"

// Builds CUDA source, and adds the device code to the package.
void build_device_code(Job *job, const char *source, Package *package);
