// What the schedules that multiply by panels of columns have in common.
#pragma once

#include "target/cpu/schedules.h"

// Whether a micro-kernel sums products of this type.
bool has_panel_kernel(Type type);
// How many columns each panel has.
int64_t panel_width(const Expr *columns);

typedef struct {
    Value *packed; // [batch..., panel, depth..., lane], with zeros past the last column; in 16 bits if that
                   // is exact
    const Expr *columns, *width, *count, *size;
} Panels;

Panels pack_right(Kernel *k, const Matmul *matmul);

typedef struct {
    Range rows, columns;
    const Expr *offset, *next_offset; // of this task's panel, and of the one that its thread takes next
    const Expr *column, *lane;        // the variable of store_columns, and its place in the panel
} PanelTask;

// Opens a kernel whose tasks each multiply one block of rows by one panel.
PanelTask begin_panel_tasks(Kernel *k, const Axes *batch, const Split *blocks, const Panels *panels);
// Stores a value that is written in the matmul's column axes, for the task's columns.
void store_columns(Kernel *k, const Matmul *matmul, const PanelTask *task, const Scalar *place,
                   const Scalar *value);

// The arguments of multiply_panel. Scalars are first elements. Without run offsets there is one run.
typedef struct {
    const Scalar *left;
    Buffer *row_offsets;
    Range rows;
    Buffer *run_offsets;
    const Expr *run_count, *run_length;
    const Scalar *panel, *upcoming;
    const Expr *width;
    const Scalar *sums;
    const Expr *sums_stride;
    const Expr *panel_stride; // if it is not the width
} PanelProduct;

void multiply_panel_call(Kernel *k, const PanelProduct *product);
