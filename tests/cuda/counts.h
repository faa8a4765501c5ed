// What the stand-in has been asked to do. It exports this to tests as `stand_in_counts`.
#pragma once

#include <stdint.h>

typedef struct {
    int64_t allocations, live_allocations, waits, direct_launches, instantiations, node_updates,
        library_calls;
} Counts;
