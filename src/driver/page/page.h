// The page of `pliant show --html`. A compiled file keeps its body, since the graph and the source are gone
// by the time that someone asks.
#pragma once

#include "target/host.h"

// The contents of the file's PAGE section.
Bytes page_pack(const Host *host);
