// Softmax and the norms.
#pragma once

#include "ops/ops.h"

Value *op_softmax(Graph *g, Value *x, int axis);
Value *op_log_softmax(Graph *g, Value *x, int axis);
typedef struct {
    Value *mean, *centered, *variance; // all widened
} Moments;
Moments op_moments(Graph *g, Value *x, AxisSet axes);
Value *op_inverse_deviation(Graph *g, Value *variance, double epsilon); // 1 / sqrt(variance + epsilon)
// In all of these, `scale` and `bias` may be NULL.
typedef struct {
    Value *scale, *bias;
    double epsilon;
} Norm;
Value *op_layer_norm(Graph *g, Value *x, AxisSet axes, Norm norm);
Value *op_rms_norm(Graph *g, Value *x, AxisSet axes, Norm norm);
// These two have one scale, bias, mean and variance for each channel, which is axis 1.
Value *op_group_norm(Graph *g, Value *x, const Expr *groups, Norm norm);
Value *op_batch_norm(Graph *g, Value *x, Value *mean, Value *variance, Norm norm);
