// Instruction sets, and which of them this machine runs.
#pragma once

#include <stdbool.h>

// The instruction sets that code is built for. Files store these numbers.
typedef enum { ISA_X86_64 = 1, ISA_X86_64_V3 = 2, ISA_X86_64_V4 = 3, ISA_AARCH64 = 4 } Isa;

// The best that this CPU and its operating system support.
Isa isa_of_host(void);
// Whether a machine whose best is `host` runs code built for `code`.
bool isa_runs(Isa host, Isa code);
// As --cpu spells it.
const char *isa_name(Isa isa);
