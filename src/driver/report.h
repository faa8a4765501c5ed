#pragma once

#include "target/host.h"

// What `pliant show` says of a compiled model: its run-time checks, its kernels and its memory.
const char *describe_plan(const Host *host);
// What a check requires, or the name of a size.
const char *described_condition(Graph *g, const Value *effect);
// A check's message, with what fills each hole.
const char *described_message(Graph *g, const Value *check);
