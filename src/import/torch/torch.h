// The importer of what torch.export.save writes.
#pragma once

#include "base/file.h"
#include "ir/graph.h"

// Whether a file starts like a zip archive, as a .pt2 file does.
bool is_torch_archive(Bytes file);
// Builds a program's inputs, nodes and outputs in `g`. Weights are borrowed from `file`.
// `outputs` names the tensors to return and ends with NULL; if it is NULL, the program's own are returned.
void import_torch(Graph *g, Bytes file, const char *const *outputs);
// Whether the tables have a row for a node's target, such as "torch.ops.aten.add.Tensor".
bool torch_supports(Job *job, const char *target);
