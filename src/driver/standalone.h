// A model as one C file and a header, for programs that may not load code.
#pragma once

#include "target/host.h"

// Both are about the function NAME_load.
const char *standalone_header(Graph *g, const char *name);
// `source` is the host's, and `package` has no code yet.
const char *standalone_source(const Host *host, const char *source, const Package *package, const char *name);
