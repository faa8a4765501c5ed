#pragma once

#include "target/host.h"

// Prints the host's call, and adds to its kernels the one that runs these together.
void print_device_launch(Host *host, Kernels kernels);
