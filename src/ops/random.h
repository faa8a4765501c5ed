// Random tensors. Each call is a draw of its own, which follows the run's seed. Floats are widened.
#pragma once

#include "ops/ops.h"

Value *op_uniform(Graph *g, Type type, Shape shape); // from 0 up to 1
Value *op_normal(Graph *g, Type type, Shape shape);
Value *op_categorical(Graph *g, Value *logits, const Expr *count); // [batch, classes] to [batch, count]
