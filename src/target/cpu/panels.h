// What the schedules that multiply by panels of columns have in common.
#pragma once

#include "target/cpu/schedules.h"

// Whether a micro-kernel sums products of this type.
bool has_panel_kernel(Type type);
// How many columns each panel has.
int64_t panel_width(const Expr *columns);

typedef struct {
    int bits;
    bool has_zeros;
} CodeFormat;

typedef struct {
    // [batch..., panel, depth..., lane], with zeros past the last column; in 16 bits if that is exact
    Value *packed;
    const Expr *columns, *width, *count, *size;
    CodeFormat codes; // if they hold codes
} Panels;

// Their sizes, with nothing packed.
Panels plan_panels(Graph *g, const Matmul *matmul);
// With `members`, which are more axes of the depth, after the lane.
Panels pack_with_members(Kernel *k, const Matmul *matmul, const Axes *members);
Panels pack_right(Kernel *k, const Matmul *matmul);
// For a narrow matmul, as 32-bit words.
Panels pack_words(Kernel *k, Matmul matmul, const Runs *runs);
// Returns false unless the right side is quantised weights. Otherwise makes each of their blocks a run.
bool pack_codes(Kernel *k, const Matmul *matmul, Runs *runs, Panels *panels);

// A task multiplies one block of rows by `span` panels, or by those that are left.
typedef struct {
    Axes batch;
    Split blocks;
    Panels panels;
    const Expr *span, *span_count;
} Tiling;

typedef struct {
    Range rows, columns;
    const Expr *offset, *next_offset; // of the panel, and of the one that the thread takes next
    const Expr *column, *lane;        // the variable of store_columns, and its place in the panel
} PanelTask;

// Opens the kernel's tasks, and returns one's rows.
Range begin_panel_tasks(Kernel *k, const Tiling *tiling);
// Goes on to each of that task's panels.
PanelTask begin_panels(Kernel *k, const Tiling *tiling, Range rows);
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
    CodeFormat codes;
    const Scalar *column_products; // for multiply_crossed
} PanelProduct;

void multiply_panel_call(Kernel *k, const PanelProduct *product);
