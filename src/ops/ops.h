// A NumPy-like library that builds graphs. It knows no file format: importers adapt their arguments to it.
// This header has what NumPy has. Layers, control flow and the like have their own beside it.
//
// Every op takes empty tensors and symbolic sizes, and ensures whatever it needs of sizes and indices.
// An `int axis` is already in range: see checked_axis. Floats that only store are computed on in f32.
#pragma once

#include "ir/graph.h"

// Axes and sizes (sizes.c).

typedef uint32_t AxisSet; // bit k stands for axis k
static inline AxisSet one_axis(int axis) { return (AxisSet)1 << axis; }
static inline AxisSet axis_range(int from, int to) { return one_axis(to) - one_axis(from); }

// An axis of a tensor of this rank, counted from the end if it is negative.
int checked_axis(Graph *g, int64_t axis, int rank);
void require_rank(Graph *g, const char *what, const Value *x, int low, int high);
Shape shape_filled(Graph *g, int rank, int64_t size);
Shape shape_part(const Shape *shape, int from, int to);
Shape shape_join(Graph *g, Shape first, Shape second);
// Puts all of `middle` in the place of one axis.
Shape shape_splice(Graph *g, const Shape *shape, int axis, Shape middle);
#define SHAPE(...) ((Shape){(int)(sizeof((const Expr *[]){__VA_ARGS__}) / sizeof(void *)), {__VA_ARGS__}})
const Expr *shape_is_empty(Graph *g, const Shape *shape);
bool sizes_equal(Graph *g, const Expr *x, const Expr *y); // whether that is proved
bool implies(Graph *g, const Expr *premise, const Expr *conclusion);
// `usual` or `exception`. It is plain `usual`, which makes a more useful fact, if the exception implies that.
const Expr *either(Graph *g, const Expr *usual, const Expr *exception);
void ensure_sizes(Graph *g, const Shape *shape); // none is negative
void ensure_shape(Graph *g, const char *what, const Value *x, Shape expected);
void ensure_lengths(Graph *g, Value *lengths, const Expr *most); // of a vector: each is from 0 to `most`
// size / divisor, which must leave nothing over.
const Expr *divide_evenly(Graph *g, const char *what, const Expr *size, const Expr *divisor);
// x as a constant if it depends on no input and no size, and otherwise x itself.
Value *op_fold(Graph *g, Value *x);
// The elements of an integer tensor of fixed size, as sizes. They saturate at MAX_SIZE.
Exprs sizes_in(Graph *g, Value *x);

// Broadcasting (broadcast.c).

Shape broadcast_shapes(Graph *g, Shape x, Shape y);
// Ensures that x broadcasts to `shape` and does not enlarge it.
void ensure_broadcasts(Graph *g, const char *what, const Value *x, Shape shape);
// Where `position` inside `whole` falls in a tensor of `shape`, which broadcasts to `whole`.
Shape broadcast_position(Graph *g, const Shape *shape, const Shape *whole, const Shape *position);
// The element of x at the position (i0, i1, ...) of `whole`.
const Scalar *load_broadcast(Graph *g, Value *x, const Shape *whole);
Value *op_expand(Graph *g, Value *x, Shape shape); // to the broadcast of its shape and this one
Value *op_broadcast_to(Graph *g, Value *x, Shape shape);
// A vector, shaped so that it lies along an axis of x when the two broadcast.
Value *op_along_axis(Graph *g, Value *vector, const Value *x, int axis);
// The same for one that must have an element for each channel, which is axis 1.
Value *op_per_channel(Graph *g, const char *what, Value *vector, const Value *x);

// New tensors (create.c).

Value *op_scalar(Graph *g, Type type, double value);
Value *op_size(Graph *g, const Expr *size);  // an i64 of rank 0
Value *op_sizes(Graph *g, Shape sizes);      // an i64 vector
Value *op_size_list(Graph *g, Exprs sizes);  // the same, of one or more, however many
Value *op_iota(Graph *g, const Expr *count); // 0, 1, ... as i64
Value *op_size_as(Graph *g, Type type, const Expr *size);
Value *op_full(Graph *g, Shape shape, const Scalar *element);
Value *op_zeros(Graph *g, Type type, Shape shape);
Value *op_range(Graph *g, Value *start, Value *limit, Value *step);
// Ones on the diagonal that lies `above` the main one.
Value *op_eye(Graph *g, Type type, Shape shape, const Expr *above);
// Whether each index equals the position along a new axis of size `depth`.
Value *op_one_hot(Graph *g, Value *indices, const Expr *depth, int axis);
// The element of a tensor that has only one.
const Scalar *only_element(Graph *g, Value *x);

// Element by element, with broadcasting (elementwise.c).

Value *op_unary(Graph *g, Function function, Value *x);
// A zero divisor of integers is an error.
Value *op_binary(Graph *g, Function function, Value *x, Value *y);
static inline Value *op_add(Graph *g, Value *x, Value *y) { return op_binary(g, FN_ADD, x, y); }
static inline Value *op_sub(Graph *g, Value *x, Value *y) { return op_binary(g, FN_SUB, x, y); }
static inline Value *op_mul(Graph *g, Value *x, Value *y) { return op_binary(g, FN_MUL, x, y); }
static inline Value *op_div(Graph *g, Value *x, Value *y) { return op_binary(g, FN_DIV, x, y); }
Value *op_floor_divide(Graph *g, Value *x, Value *y); // Python's //
Value *op_pow(Graph *g, Value *x, Value *exponent);   // of x's type; the exponent may have any
Value *op_scale(Graph *g, Value *x, double factor);
Value *op_where(Graph *g, Value *condition, Value *yes, Value *no);
Value *op_cast(Graph *g, Type type, Value *x);
Value *op_reinterpret(Graph *g, Type type, Value *x); // keeps the bits
Value *op_widen(Graph *g, Value *x);                  // to f32, if its type only stores
Value *op_as_real(Graph *g, Value *x);                // a float widened, and anything else as f64
// Keeps what lies on and over (or under) the diagonal that is `above` the main one, and zeroes the rest.
Value *op_triangle(Graph *g, Value *x, const Expr *above, bool upper);

typedef struct {
    const char *name;
    Value *value;
} Operand;
// See scalar_formula. Floats are widened, and a float result gets the type of the first float operand.
Value *op_formula(Graph *g, const char *formula, int count, const Operand *operands);
#define FORMULA(g, formula, ...)                                                                             \
    op_formula(g, formula, (int)(sizeof((Operand[]){__VA_ARGS__}) / sizeof(Operand)),                        \
               (Operand[]){__VA_ARGS__})

// Views (reshape.c, view.c).

// One size may be -1, for whatever is left, and which one may be decided at run time.
Value *op_reshape(Graph *g, Value *x, Shape target);
Value *op_flatten(Graph *g, Value *x, int from, int to); // merges these axes into one
Value *op_squeeze(Graph *g, Value *x, AxisSet axes);
Value *op_unsqueeze(Graph *g, Value *x, AxisSet axes);     // axes of the result
Value *op_transpose(Graph *g, Value *x, const int *order); // axis k of the result is x's order[k]
Value *op_move_axis(Graph *g, Value *x, int from, int to);
// Python's x[start:stop:step].
Value *op_slice(Graph *g, Value *x, int axis, const Expr *start, const Expr *stop, const Expr *step);
// `length` elements from `start`, which must be known to lie inside the axis.
Value *op_narrow(Graph *g, Value *x, int axis, const Expr *start, const Expr *length);
// x at one index of an axis, which goes. The index must be known to lie inside it, as a loop's may be.
Value *op_slice_at(Graph *g, Value *x, int axis, const Expr *index);
Values op_split(Graph *g, Value *x, int axis, Exprs lengths);
Value *op_flip(Graph *g, Value *x, int axis);
Value *op_roll(Graph *g, Value *x, int axis, const Expr *shift);
// Both axes go, and the diagonal that lies `above` the main one comes last.
Value *op_diagonal(Graph *g, Value *x, int row_axis, int column_axis, const Expr *above);
// The axis counts windows that start `step` apart, and their elements come last.
Value *op_windows(Graph *g, Value *x, int axis, const Expr *length, const Expr *step);
Value *op_tile(Graph *g, Value *x, Shape repeats);                 // a b a b
Value *op_repeat(Graph *g, Value *x, int axis, const Expr *times); // a a b b
// Between [n, c * block^2, h, w] and [n, c, h * block, w * block]. The channel is outside the block or
// inside.
Value *op_depth_to_space(Graph *g, Value *x, const Expr *block, bool channel_outside);
Value *op_space_to_depth(Graph *g, Value *x, const Expr *block, bool channel_outside);

// Row-major offsets (offsets.c).

Value *op_offsets(Graph *g, Shape shape); // each element's own
Value *op_strided(Graph *g, Value *vector, Shape shape, Shape strides, const Expr *start);
// x with `updates` at `offsets`, which lie inside it by construction.
Value *op_put(Graph *g, Value *x, Value *offsets, Value *updates);

// Joining and padding (join.c).

Value *op_concat(Graph *g, Values pieces, int axis);
Value *op_stack(Graph *g, Values pieces, int axis); // along a new axis
// A negative amount crops.
Value *op_pad(Graph *g, Value *x, Shape before, Shape after, const Scalar *fill);
Value *op_pad_axis(Graph *g, Value *x, int axis, const Expr *before, const Expr *after, const Scalar *fill);
Value *op_pad_end(Graph *g, Value *x, int axis, const Expr *amount); // with zeros
typedef enum { BORDER_EDGE, BORDER_REFLECT, BORDER_WRAP } Border;
Value *op_pad_border(Graph *g, Value *x, Shape before, Shape after, Border border);

// Reductions and scans (reduce.c). Reduced axes stay, with size 1.

Value *op_reduce(Graph *g, Function combine, Value *x, AxisSet axes);
Value *op_mean(Graph *g, Value *x, AxisSet axes);
Value *op_log_sum_exp(Graph *g, Value *x, AxisSet axes);
Value *op_norm(Graph *g, Value *x, double p, AxisSet axes); // of floats; p may be 0 or infinite
// The first (or last) position of the FN_MIN or FN_MAX.
Value *op_arg_reduce(Graph *g, Function extreme, Value *x, int axis, bool last);
Value *op_scan(Graph *g, Function combine, Value *x, int axis, bool exclusive);
Value *op_log_scan_exp(Graph *g, Value *x, int axis); // log(cumsum(exp(x))), without overflow
// Whether x is the extreme of some elements that include it. A NaN always is.
const Scalar *is_extreme(Graph *g, const Scalar *x, const Scalar *extreme);

// Linear algebra (matmul.c, einsum.c, determinant.c).

Value *op_matmul(Graph *g, Value *x, Value *y);
Value *op_einsum(Graph *g, const char *equation, Values operands);
Value *op_determinant(Graph *g, Value *x);

// Indexing by data (index.c). A negative index counts from the end, and one out of range is an error.

Value *op_gather(Graph *g, Value *x, Value *indices, int axis);          // NumPy's take
Value *op_gather_elements(Graph *g, Value *x, Value *indices, int axis); // NumPy's take_along_axis
// The last axis of `indices` holds positions in the axes of x that follow the `batch_rank` shared ones.
Value *op_gather_nd(Graph *g, Value *x, Value *indices, int batch_rank);
// How updates meet what is there. The last to replace wins, and a mean counts the old element too and floors.
typedef enum { MERGE_REPLACE, MERGE_ADD, MERGE_MUL, MERGE_MAX, MERGE_MIN, MERGE_MEAN } Merge;
Value *op_scatter_elements(Graph *g, Value *x, Value *indices, Value *updates, int axis, Merge merge);
Value *op_scatter_nd(Graph *g, Value *x, Value *indices, Value *updates, Merge merge);
// NumPy's x[i, :, j], for integer tensors that broadcast together. NULL stands for a whole axis.
Value *op_index(Graph *g, Value *x, Values indices);
Value *op_index_put(Graph *g, Value *x, Values indices, Value *updates, Merge merge); // updates broadcast
// The gathers for i64 indices that lie inside the axis by construction.
Value *op_take(Graph *g, Value *x, Value *indices, int axis);
Value *op_take_elements(Graph *g, Value *x, Value *indices, int axis);

// Sorting and selecting (search.c).

// The positions of the `count` least (or greatest) elements along an axis, in stable order.
Value *op_arg_sort(Graph *g, Value *x, int axis, const Expr *count, bool descending);
Value *op_nonzero(Graph *g, Value *x); // [rank, count]
Value *op_compress(Graph *g, Value *x, Value *mask, int axis);
// Each k, counts[k] times. The counts must not be negative.
Value *op_run_indices(Graph *g, Value *counts);
// How many elements along the last axis of `sorted` are less than each of x, or with `right` not greater.
// Unless `sorted` is a vector, the two agree in their other axes.
Value *op_search_sorted(Graph *g, Value *sorted, Value *x, bool right);
typedef struct {
    Value *values, *firsts, *inverse, *counts;
} Unique;
// The distinct slices along an axis, sorted or else in order of first appearance.
Unique op_unique(Graph *g, Value *x, int axis, bool sorted);
