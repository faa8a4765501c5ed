// These print the host's call, and add the kernels and launchers that it needs.
#pragma once

#include "target/host.h"

void print_cpu_launch(Host *host, const Kernel *k);
void print_joint_cpu_launch(Host *host, Kernels kernels);
