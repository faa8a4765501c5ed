// 3x3 convolutions by Winograd's minimal filtering (Lavin and Gray, 2015). A tile of m x m outputs is
//
//     At [ (G w Gt) . (Bt d B) ] A
//
// for the (m + 2)^2 inputs d around it, and summing the middle product over channels is one matmul for each
// of those points. That takes 2.25 times fewer multiplies for m = 2, and 4 times fewer for m = 4.
#include "ir/convolution.h"
#include "ir/transform.h"
#include "kernels/kernels.h"
#include "loops/strides.h"
#include "passes/layout.h"
#include "target/cpu/crossing.h"

enum {
    TAPS = 3,
    MAX_POINTS = 6, // along one side
    FEWEST_CHANNELS = 24,
    // Each block reads all the weights. Where those come from memory, fewer blocks are worth larger products.
    SMALL_BLOCK_TILES = 5 * TILE_ROWS,
    LARGE_BLOCK_TILES = 11 * TILE_ROWS,
    CACHED_WEIGHTS = 1 << 20,
};

typedef struct {
    Graph *g;
    int side, points; // of a tile's outputs and inputs, along one axis
    const Expr *channel, *channels;
    const Expr *tap[2];
    Axes image; // the two axes that the window slides along
    Axes tiles; // the matmul's rows, with those two counting tiles
} Winograd;

typedef const Scalar *Line[MAX_POINTS];
typedef void Transform(Graph *g, int side, Line in, Line out);

static const Scalar *plus(Graph *g, const Scalar *x, double factor, const Scalar *y) {
    y = scalar_binary(g, FN_MUL, y, scalar_of(g, TYPE_F32, factor < 0 ? -factor : factor));
    return scalar_binary(g, factor < 0 ? FN_SUB : FN_ADD, x, y);
}

// The polynomials are evaluated at 0, 1, -1 and infinity, and for m = 4 also at 2 and -2. Each pair of
// opposite points shares its even and its odd part.
static void transform_inputs(Graph *g, int side, Line d, Line out) {
    if (side == 2) {
        out[0] = plus(g, d[0], -1, d[2]), out[3] = plus(g, d[3], -1, d[1]);
        out[1] = plus(g, d[2], 1, d[1]), out[2] = plus(g, d[2], -1, d[1]);
        return;
    }
    const Scalar *even1 = plus(g, d[4], -4, d[2]), *odd1 = plus(g, d[3], -4, d[1]);
    const Scalar *even2 = plus(g, d[4], -1, d[2]), *odd2 = plus(g, d[3], -1, d[1]);
    out[0] = plus(g, even2, 4, plus(g, d[0], -1, d[2]));
    out[1] = plus(g, even1, 1, odd1), out[2] = plus(g, even1, -1, odd1);
    out[3] = plus(g, even2, 2, odd2), out[4] = plus(g, even2, -2, odd2);
    out[5] = plus(g, plus(g, d[5], -1, d[3]), -4, odd2);
}

static void transform_products(Graph *g, int side, Line p, Line out) {
    const Scalar *even1 = plus(g, p[1], 1, p[2]), *odd1 = plus(g, p[1], -1, p[2]);
    if (side == 2) {
        out[0] = plus(g, even1, 1, p[0]), out[1] = plus(g, odd1, 1, p[3]);
        return;
    }
    const Scalar *even2 = plus(g, p[3], 1, p[4]), *odd2 = plus(g, p[3], -1, p[4]);
    out[0] = plus(g, plus(g, even1, 1, even2), 1, p[0]), out[1] = plus(g, odd1, 2, odd2);
    out[2] = plus(g, even1, 4, even2), out[3] = plus(g, plus(g, odd1, 8, odd2), 1, p[5]);
}

static const float G_OF_2[][TAPS] = {{1, 0, 0}, {.5F, .5F, .5F}, {.5F, -.5F, .5F}, {0, 0, 1}};
static const float G_OF_4[][TAPS] = {
    {1 / 4.F, 0, 0},
    {-1 / 6.F, -1 / 6.F, -1 / 6.F},
    {-1 / 6.F, 1 / 6.F, -1 / 6.F},
    {1 / 24.F, 1 / 12.F, 1 / 6.F},
    {1 / 24.F, -1 / 12.F, 1 / 6.F},
    {0, 0, 1},
};

// Transforms a row-major square along both axes, in place. The result is `size` on a side.
static void transform_square(const Winograd *w, Transform *transform, const Scalar **square, int size) {
    Line half[MAX_POINTS], column, result;
    for (int y = 0; y < w->points; y++) transform(w->g, w->side, square + (ptrdiff_t)y * w->points, half[y]);
    for (int x = 0; x < size; x++) {
        for (int y = 0; y < w->points; y++) column[y] = half[y][x];
        transform(w->g, w->side, column, result);
        for (int y = 0; y < size; y++) square[y * size + x] = result[y];
    }
}

static bool match_winograd(Graph *g, const Matmul *matmul, Winograd *w) {
    Arith *a = g->arith;
    Convolution c;
    if (matmul->left->kind != SCALAR_LOAD || !reads_only_constants(g, matmul->right) ||
        shape_static_count(&matmul->columns.extents) < FEWEST_CHANNELS || !match_convolution(g, matmul, &c) ||
        !is_three_by_three(g, &c) || c.channels.variables.rank != 1 ||
        shape_static_count(&c.channels.extents) < FEWEST_CHANNELS)
        return false;
    *w = (Winograd){g,
                    .channel = c.channels.variables.at[0],
                    c.channels.extents.at[0],
                    {c.windows[0].taps.variables.at[0], c.windows[1].taps.variables.at[0]},
                    axes_join(g, c.windows[0].outputs, &c.windows[1].outputs)};

    // Larger tiles also make the weights larger, and a small image has too few to repay reading those.
    int64_t area = expr_bounds(a, axes_count(g, &w->image)).high;
    w->side = area >= 144 ? 4 : 2;
    w->points = w->side + TAPS - 1;
    w->tiles = matmul->rows;
    for (int k = 0; k < w->tiles.variables.rank; k++)
        if (axes_contain(&w->image, w->tiles.variables.at[k]))
            w->tiles.extents.at[k] = expr_ceil_div(a, w->tiles.extents.at[k], expr_int(a, w->side));
    // The transforms are in f32, so the small one saves no more than bf16 does without it.
    return is_narrow(matmul) ? matmul->sum->type == TYPE_F32 && w->side == 4 : area >= 36;
}

// Where (dy, dx) of the tile lies in the image.
static Shape image_position(const Winograd *w, const Expr *dy, const Expr *dx) {
    Arith *a = w->g->arith;
    const Expr *side = expr_int(a, w->side);
    return (Shape){2,
                   {grid_offset(a, w->image.variables.at[0], side, dy),
                    grid_offset(a, w->image.variables.at[1], side, dx)}};
}

// The left side, with the channels contiguous. Padding that has not been computed yet is done on the way.
static const Scalar *input_element(Plan *plan, const Winograd *w, const Matmul *matmul) {
    Graph *g = w->g;
    const Value *source = matmul->left->source;
    Shape position;
    if (!storage_of(plan, source) && source->op == OP_COMPUTE && load_position(g, matmul->left, &position)) {
        const Scalar *inlined = scalar_at(g, source->body, &position);
        Scalars parts = scalar_parts(g, kernel_flatten(kernel_new(g, NULL), inlined));
        bool contiguous = parts.count < 32;
        each (part, parts) {
            const Expr *stride =
                (*part)->source ? scalar_stride(g, (*part)->args[0], w->channel) : expr_int(g->arith, 0);
            contiguous &= stride && (expr_is(stride, 0) || expr_is(stride, 1));
        }
        if (contiguous) return inlined;
    }
    Order order = left_operand_order(matmul);
    return load_permuted(g, matmul->left, &order);
}

// Adds the kernel that computes transformed[tile, point, channel].
static Value *add_input_transform(Plan *plan, const Winograd *w, const Matmul *matmul,
                                  const Crossing *crossing) {
    Graph *g = w->g;
    Arith *a = g->arith;
    int count = w->points * w->points;
    // The padding keeps the points of a tile out of one another's cache sets, and has room for what a
    // prepared row ends with.
    const Expr *zero = expr_int(a, 0), *stride = expr_offset(a, w->channels, WIDEST_LANES);
    Shape shape = {3, {axes_count(g, &w->tiles), expr_int(a, count), stride}};
    Value *transformed = plain_tensor(g, TYPE_F32, shape);
    const Scalar *input = scalar_substitute(g, scalar_cast(g, TYPE_F32, input_element(plan, w, matmul)),
                                            w->tap, &(Shape){2, {zero, zero}});

    Kernel *k = kernel_new(g, "winograd_inputs");
    kernel_result(k, transformed);
    const Expr *tile = begin_tasks(k, shape.at[0], expr_scale(a, w->channels, 8L * count));
    let_axes(k, &w->tiles, tile);
    begin_vector_loop(k, w->channel, zero, w->channels);
    const Scalar *square[MAX_POINTS * MAX_POINTS], *places[MAX_POINTS * MAX_POINTS];
    for (int point = 0; point < count; point++) {
        Shape at = image_position(w, expr_int(a, point / w->points), expr_int(a, point % w->points));
        const Expr *inside =
            expr_and(a, expr_lt(a, at.at[0], expr_offset(a, w->image.extents.at[0], TAPS - 1)),
                     expr_lt(a, at.at[1], expr_offset(a, w->image.extents.at[1], TAPS - 1)));
        square[point] =
            scalar_select(g, scalar_condition(g, inside),
                          scalar_substitute(g, input, w->image.variables.at, &at), scalar_of(g, TYPE_F32, 0));
        places[point] = load(g, transformed, (Shape){3, {tile, expr_int(a, point), w->channel}});
    }
    transform_square(w, transform_inputs, square, w->points);
    store_all(k, count, places, square);
    end(k);
    if (crossing->table) {
        begin_if(k, scalar_condition(g, crossing->taken));
        const Expr *point = begin_loop(k, kernel_variable(k, "point"), zero, shape.at[1]);
        Argument row = {load(g, transformed, (Shape){3, {tile, point, zero}}), true};
        call(k, NULL, "prepare_crossed_row", row, number_argument(k, w->channels), row,
             (Argument){weight_size(k, crossing, point)}, row);
    }
    plan_add(plan, k);
    return transformed;
}

// G w Gt, one axis at a time, as panels whose depth is (point y, point x, channel).
static Panels pack_weights(Kernel *k, const Winograd *w, Matmul matmul) {
    Graph *g = w->g;
    Arith *a = g->arith;
    Value *matrix = graph_constant(g, TYPE_F32, shape_of_ints(g, 2, (int64_t[]){w->points, TAPS}),
                                   w->side == 2 ? G_OF_2 : G_OF_4);
    matmul.depth = (Axes){{3, {w->tap[0], w->tap[1], w->channel}},
                          {3, {expr_int(a, TAPS), expr_int(a, TAPS), w->channels}}};
    matmul.right = scalar_cast(g, TYPE_F32, matmul.right);
    for (int side = 0; side < 2; side++) {
        Axes axes = axes_join(g, matmul.depth, &matmul.columns);
        const Scalar *weight = load(g, stored_along(g, matmul.right, &axes), axes.variables);
        for (int tap = 0; tap < TAPS; tap++) {
            Shape at = {1, {expr_int(a, tap)}};
            const Scalar *term = scalar_binary(g, FN_MUL, scalar_substitute(g, weight, &w->tap[side], &at),
                                               load(g, matrix, (Shape){2, {w->tap[side], at.at[0]}}));
            matmul.right = tap ? scalar_binary(g, FN_ADD, matmul.right, term) : term;
        }
        matmul.depth.extents.at[side] = expr_int(a, w->points);
    }
    return pack_right(k, &matmul);
}

// Transforms one tile's products, and runs the epilogue on those of its outputs that lie in the image.
static void finish_tile(Kernel *k, const Winograd *w, Value *value, const Matmul *matmul,
                        const PanelTask *task, Buffer *products, const Expr *first_product,
                        const Expr *width) {
    Graph *g = w->g;
    Arith *a = g->arith;
    const Expr *zero = expr_int(a, 0), *side = expr_int(a, w->side), *lane = kernel_variable(k, "lane");
    Buffer *sums = kernel_scratch(k, "sums", TYPE_F32, expr_scale(a, width, (int64_t)w->side * w->side));
    const Scalar *square[MAX_POINTS * MAX_POINTS], *places[MAX_POINTS * MAX_POINTS];
    begin_vector_loop(k, lane, zero, width);
    for (int point = 0; point < w->points * w->points; point++) {
        const Expr *offset = grid_offset(a, expr_int(a, point), width, lane);
        square[point] = element(k, products, expr_add(a, first_product, offset));
        places[point] = element(k, sums, offset);
    }
    transform_square(w, transform_products, square, w->side);
    store_all(k, w->side * w->side, places, square);
    end(k);

    const Expr *dy = kernel_variable(k, "dy"), *dx = kernel_variable(k, "dx");
    Shape corner = image_position(w, zero, zero), at = image_position(w, dy, dx);
    begin_loop(k, dy, zero, expr_min(a, side, expr_sub(a, w->image.extents.at[0], corner.at[0])));
    begin_loop(k, dx, zero, expr_min(a, side, expr_sub(a, w->image.extents.at[1], corner.at[1])));
    const Scalar *sum = element(k, sums, grid_offset(a, grid_offset(a, dy, side, dx), width, task->lane));
    store_columns(
        k, matmul, task, scalar_substitute(g, kernel_result(k, value), w->image.variables.at, &at),
        scalar_substitute(g, scalar_replace(g, value->body, matmul->sum, sum), w->image.variables.at, &at));
}

bool schedule_winograd(Plan *plan, Kernel *k, Value *value, const Matmul *matmul) {
    Graph *g = k->g;
    Arith *a = g->arith;
    Winograd w;
    if (!match_winograd(g, matmul, &w)) return false;
    Panels right = pack_weights(k, &w, *matmul);
    Crossing crossing = plan_crossing(g, axes_count(g, &w.tiles), &right, (int64_t)w.points * w.points);
    Value *transformed = add_input_transform(plan, &w, matmul, &crossing);
    int64_t block_tiles =
        shape_static_count(&right.packed->shape) > CACHED_WEIGHTS ? LARGE_BLOCK_TILES : SMALL_BLOCK_TILES;
    Split blocks = split_evenly(a, transformed->shape.at[0], block_tiles, 1);

    const Expr *zero = expr_int(a, 0), *points = transformed->shape.at[1],
               *point_stride = transformed->shape.at[2];
    const Expr *tile_stride = expr_offset(a, expr_mul(a, points, right.width), WIDEST_LANES);
    k->name = formatted(k, "winograd_%s", k->name);
    kernel_result(k, value);
    Buffer *inputs = kernel_parameter(k, transformed), *panels = kernel_parameter(k, right.packed);
    Buffer *row_offsets = kernel_scratch(k, "row_offsets", TYPE_I64, expr_int(a, block_tiles));
    Buffer *products = kernel_scratch(k, "products", TYPE_F32, expr_scale(a, tile_stride, block_tiles));

    Tiling tiling = {matmul->batch, blocks, right, expr_int(a, 1), right.count};
    PanelTask task = begin_panels(k, &tiling, begin_panel_tasks(k, &tiling));
    const Expr *tile = begin_loop(k, kernel_variable(k, "tile"), task.rows.first, task.rows.end);
    const Expr *row = expr_sub(a, tile, task.rows.first);
    store(k, element(k, row_offsets, row),
          scalar_index(g, expr_mul(a, tile, expr_mul(a, points, point_stride))));
    end(k);

    const Expr *point = begin_loop(k, kernel_variable(k, "point"), zero, points);
    const Expr *slice = expr_mul(a, w.channels, right.width),
               *offset = grid_offset(a, point, slice, task.offset);
    const Expr *next = expr_select(a, expr_lt(a, expr_offset(a, point, 1), points),
                                   expr_add(a, offset, slice), task.next_offset);
    PanelProduct product = {element(k, inputs, expr_mul(a, point, point_stride)),
                            row_offsets,
                            task.rows,
                            .run_length = w.channels,
                            element(k, panels, offset),
                            element(k, panels, next),
                            right.width,
                            element(k, products, expr_mul(a, point, right.width)),
                            tile_stride};
    multiply_either_way(k, &crossing, product, product.left, point, task.columns.first);
    end(k);

    let_axes(k, &w.tiles, begin_loop(k, tile, task.rows.first, task.rows.end));
    finish_tile(k, &w, value, matmul, &task, products, expr_mul(a, row, tile_stride), right.width);
    return true;
}
