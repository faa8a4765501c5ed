// A model as one C file and a header, for programs that may not load code.
#pragma once

#include "target/host.h"

// Both are about the function NAME_load.
void print_standalone_header(Graph *g, const char *name, Text *out);
// `source` is the host's, and `package` has no code yet.
void print_standalone_source(const Host *host, const char *source, const Package *package, const char *name,
                             Text *out);
