// Values that run as one kernel, row by row. Softmax and every kind of norm become one kernel this way,
// however they were spelled, with their intermediate rows in the cache.
#pragma once

#include "ir/graph.h"

typedef struct {
    Values stages;
    int shared_axes; // each stage reads the others only at its own position along these leading axes
    Map local;       // the set of stages that nothing else reads
    bool on_demand;  // its one reader, a convolution or a scan's epilogue, may compute it on the way
    bool is_sibling; // of the group before it: the two can run at the same time, and had better
} Group;
typedef Vec(Group) Groups;

// All that needs computing, in order. A group of one stage may be any kind of value.
Groups group_values(Graph *g);
// The same in an order in which siblings are next to each other.
Groups gather_siblings(Graph *g, Groups groups);
// The scan of which `value` is an elementwise function, or NULL.
Value *scan_under_epilogue(Graph *g, const Value *value);
// A word or two for what the group does, fit for an identifier.
const char *group_name(Graph *g, const Group *group);
