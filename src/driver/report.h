#pragma once

#include "target/host.h"

// What `pliant show` says of a compiled model: its run-time checks, its kernels and its memory.
const char *describe_plan(const Host *host);
