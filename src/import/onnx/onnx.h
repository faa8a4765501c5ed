// The ONNX importer.
#pragma once

#include "base/file.h"
#include "ir/graph.h"

// Builds a model's inputs, nodes and outputs in `g`. Weights are borrowed from `model`.
// `directory` is where external data lies, and NULL for a model that is not in a file.
// `outputs` names the tensors to return and ends with NULL; if it is NULL, the model's own are returned.
void import_onnx(Graph *g, Bytes model, const char *directory, const char *const *outputs);
// What a file that people mistake for a model is, and what to do about it; NULL if it is none of those.
const char *onnx_identify(Bytes file);
