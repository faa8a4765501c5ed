// What the schedules that call a hand-written tile have in common. The tile reads and finishes elements
// through generated functions, which is how other work is fused into it.
#pragma once

#include "target/cuda/schedules.h"

// One variable that runs over some axes.
typedef struct {
    const Expr *variable;
    const Axes *axes;
} Flat;

const Scalar *at_flat(Graph *g, const Scalar *x, Flat first, Flat second);
// Opens a function of two such variables. Unless `operand` is NULL, returns the element that it is also
// given.
const Scalar *begin_flat_function(Kernel *k, const char *name, Flat first, Flat second, const Type *operand);
// The element of `body`, given that of its reduction.
Argument finishing_function(Kernel *k, Flat first, Flat second, const Scalar *body);
Argument storing_function(Kernel *k, Flat first, Flat second, const Scalar *place);

// A grid of tiles over two extents, for each member of a batch.
typedef struct {
    Axes tasks;
    Argument first_row, rows, first_column, columns;
} Grid;

Grid tile_grid(Kernel *k, const Axes *batch, const Axes *rows, int height, const Axes *columns, int width);
// Gives the kernel those of the `open` sizes at which the grid has enough tiles and rows. Returns whether
// there may be any.
bool takes_sizes(Kernel *k, const Expr **open, const Grid *grid, int fewest_tiles, int fewest_rows);
