// A NumPy-like library that builds graphs. It knows no file format: importers adapt their arguments to it.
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

// New tensors (create.c).

Value *op_scalar(Graph *g, Type type, double value);
Value *op_size(Graph *g, const Expr *size);  // an i64 of rank 0
Value *op_sizes(Graph *g, Shape sizes);      // an i64 vector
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
// A negative amount crops.
Value *op_pad(Graph *g, Value *x, Shape before, Shape after, const Scalar *fill);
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
// Whether x is the extreme of some elements that include it. A NaN always is.
const Scalar *is_extreme(Graph *g, const Scalar *x, const Scalar *extreme);

// Normalisations (normalize.c).

Value *op_softmax(Graph *g, Value *x, int axis);
Value *op_log_softmax(Graph *g, Value *x, int axis);
typedef struct {
    Value *mean, *centered, *variance; // all widened
} Moments;
Moments op_moments(Graph *g, Value *x, AxisSet axes);
Value *op_deviation(Graph *g, Value *variance, double epsilon); // sqrt(variance + epsilon)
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
// A vector with one element for each channel of x, shaped so that it broadcasts against x.
Value *op_per_channel(Graph *g, const char *what, Value *vector, const Value *x);

// Products (matmul.c, einsum.c, attention.c).

Value *op_matmul(Graph *g, Value *x, Value *y);
Value *op_einsum(Graph *g, const char *equation, Values operands);
typedef struct {
    Value *scale;   // NULL for 1 / sqrt(the size of a head)
    double softcap; // 0 for none
    Value *bias;    // added to the scores; may be NULL. A query with -infinity for every key gives zeros
} AttentionOptions;
typedef struct {
    Value *scores, *capped, *biased, *weights; // the steps on the way, widened
    Value *result;
} Attention;
// On [batch, heads, tokens, size]. Consecutive heads of queries may share a head of keys and values.
Attention op_attention(Graph *g, Value *queries, Value *keys, Value *values, AttentionOptions options);

// Between [batch, tokens, heads * size] and [batch, heads, tokens, size].
Value *op_split_heads(Graph *g, Value *x, const Expr *heads);
Value *op_merge_heads(Graph *g, Value *x);
Value *op_share_heads(Graph *g, Value *x, const Expr *heads); // repeats each, to make this many
Value *op_after_past(Graph *g, Value *past, Value *x);        // joins the tokens; `past` may be NULL
// Adds -infinity to a bias, which may be NULL, wherever `visible` is false.
Value *op_hide_others(Graph *g, Value *bias, Value *visible, Type type);
// Turns the first pairs of each head by angles of [batch, tokens, pairs]. The two members of a pair are
// neighbours, or else as far apart as there are pairs.
Value *op_rotate(Graph *g, Value *x, Value *cosines, Value *sines, bool interleaved);

// Sliding windows over [batch, channels, space...] (window.c, convolve.c).

typedef struct {
    Shape kernel, strides, dilations, before, after; // each has one entry for each axis of space
    bool ceil; // a last window may hang over the padding, if it starts before it
} Window;
void window_check(Graph *g, const Window *window, const Value *x);
const Expr *window_span(Graph *g, const Window *window, int axis);
// Shares out an axis's padding. An odd one goes after, or else before.
void window_split_padding(Graph *g, Window *window, int axis, const Expr *total, bool odd_after);
// Pads so that a size n becomes ceil(n / stride).
void window_pad_same(Graph *g, Window *window, const Value *x, bool odd_after);
Shape window_counts(Graph *g, const Window *window, const Value *x); // of windows, along each axis of space
Value *window_pad(Graph *g, const Window *window, Value *x, const Scalar *fill);
// The position in padded space of element `tap` of the window `at`.
Shape window_position(Graph *g, const Window *window, Shape at, Shape tap);

// How many elements each window averages; it broadcasts against the pool's result.
Value *window_sizes(Graph *g, const Window *window, const Value *x, Type type, bool count_padding);

Value *op_pool(Graph *g, Function combine, Value *x, const Window *window);
Value *op_average_pool(Graph *g, Value *x, const Window *window, bool count_padding);
// Where the first maximum of each window lies, as a row-major offset into its channel.
Value *op_arg_max_pool(Graph *g, Value *x, const Window *window);
// Weights are [outputs, inputs / groups, kernel...].
Value *op_conv(Graph *g, Value *x, Value *weights, const Expr *groups, const Window *window);
// Weights are [inputs, outputs / groups, kernel...]. Padding crops the result, or extends it if negative.
Value *op_conv_transpose(Graph *g, Value *x, Value *weights, const Expr *groups, const Window *window);
// Adds up windows, [batch, their counts..., kernel..., channels], where they lie in a space of this size.
Value *op_overlap_add(Graph *g, Value *windows, const Window *window, Shape space);
// The size of a transposed convolution's result along an axis of space, before it is cropped.
const Expr *conv_transpose_size(Graph *g, const Window *window, const Value *x, int axis);

// Pools that give the last axes these sizes (adaptive.c).

Value *op_adaptive_pool(Graph *g, Function combine, Value *x, Shape sizes);
Value *op_adaptive_average_pool(Graph *g, Value *x, Shape sizes);
Value *op_adaptive_arg_max_pool(Graph *g, Value *x, Shape sizes); // as op_arg_max_pool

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

// Control flow (flow.c). What a callback builds can be used only through its results, and a check in it that
// is sure to fail is an error of the runs that reach it. Results may differ in size, but not in type or rank.

// Whether the one element of a tensor is not 0, as a condition on sizes. It is constant if that is proved.
const Expr *truth_of(Graph *g, Value *condition);
typedef Values Branch(Graph *g, bool side, void *context);
Values op_if(Graph *g, const Expr *condition, Branch *build, void *context);

typedef struct {
    const Expr *index;
    Values carried;
    // What the body fills in:
    Values next;       // for each carried tensor
    Values pieces;     // each is joined to those of the earlier iterations, along its first axis
    const Expr *go_on; // starts out true
} Iteration;
typedef struct {
    const Expr *count;     // the most iterations; NULL for no limit
    const Expr *condition; // of the first iteration; NULL for true
    Values initial;
    bool has_pieces;
    void (*body)(Graph *g, Iteration *iteration, void *context); // may be called several times
    void *context;
} Loop;
// The carried tensors, and then the joined pieces.
Values op_loop(Graph *g, Loop loop);
// x at one index of an axis, which goes. The index must be known to lie inside it, as a loop's may be.
Value *op_slice_at(Graph *g, Value *x, int axis, const Expr *index);

// Recurrent layers (recurrent.c).

typedef enum { RECURRENT_PLAIN, RECURRENT_GRU, RECURRENT_LSTM } RecurrentKind;
enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE };
enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CANDIDATE };
typedef struct {
    const char *formula; // of x, alpha and beta
    double alpha, beta;
} Activation;
// One layer in one direction. Only the weights must be given.
typedef struct {
    RecurrentKind kind;
    int gate_places[4];                   // where each gate lies among the rows. A GRU's candidate is last
    Activation activations[3];            // of the gates, of the candidate, and of an LSTM's memory
    Value *input_weights, *state_weights; // [gates * width, features] and [gates * width, width]
    Value *input_bias, *state_bias, *peepholes;
    Value *hidden, *memory; // before the first step: [batch, width]
    Value *lengths;         // past its length, a sequence gives zeros and keeps its state
    double clip;            // of what the gates and the candidate are activations of; 0 for none
    bool reverse, couples_gates, resets_after_product;
} Recurrent;
typedef struct {
    Value *steps, *hidden, *memory;
} RecurrentResult;
int recurrent_gates(RecurrentKind kind);
// x is [steps, batch, features].
RecurrentResult op_recurrent(Graph *g, Value *x, Recurrent layer, bool wants_steps);

// Ops that take steps (iterate.c).

Value *op_log_scan_exp(Graph *g, Value *x, int axis); // log(cumsum(exp(x))), without overflow
Value *op_determinant(Graph *g, Value *x);
typedef struct {
    Value *scores;           // [batch, class, box]
    Value *low[2], *high[2]; // the edges along two axes, [batch, box]
    const Expr *most_boxes;  // for each image and class
    Value *most_overlap;     // as intersection over union
    Value *least_score;      // which is too low itself; may be NULL
} Suppression;
// Non-maximum suppression. Each row of the result is an image, a class and a box.
Value *op_suppress(Graph *g, Suppression s);
typedef struct {
    Value *queries, *keys, *values; // [batch, heads, tokens, size]
    Value *decay, *rates;           // broadcast to the keys; may be NULL
    bool keeps_states;
} LinearAttention;
// From a state of [batch, heads, key size, value size]: the last state, the results, and perhaps every state.
Values op_linear_attention(Graph *g, LinearAttention all, Value *state);

// Collectives are in ops/collectives.h.

// Random tensors (random.c). Each call is a draw of its own, which follows the run's seed. Floats are
// widened.

Value *op_uniform(Graph *g, Type type, Shape shape); // from 0 up to 1
Value *op_normal(Graph *g, Type type, Shape shape);
Value *op_categorical(Graph *g, Value *logits, const Expr *count); // [batch, classes] to [batch, count]

// The Fourier transform (fourier.c).

typedef struct {
    const Expr *length; // to which the signal is cut or padded
    bool inverse;
    bool one_sided; // the signal is real, and the spectrum lacks its mirrored half
} Fourier;
// The last axis holds the real part, and the imaginary one unless it has size 1.
Value *op_fourier(Graph *g, Value *x, int axis, Fourier how);

// Sampling images where data says (regions.c).

typedef struct {
    Shape bins;
    double scale;    // from the boxes' units to pixels
    int64_t samples; // along each axis of a bin; 0 for one in each pixel
    bool aligned;    // pixels have their centres at halves
    bool maximum;    // of the weighted neighbours, in place of the mean of the samples
} Regions;
// RoI align. A box is (left, top, right, bottom), in the image that `images` gives for it.
Value *op_align_regions(Graph *g, Value *x, Value *boxes, Value *images, const Regions *how);
// RoI pooling: the maximum of each bin, or 0 if it has no pixels. Corners are rounded, and lie in the box.
Value *op_pool_regions(Graph *g, Value *x, Value *boxes, Value *images, Shape bins, double scale);
// The grid for op_grid_sample that matrices of [batch, rank, rank + 1] make of a regular one.
Value *op_affine_grid(Graph *g, Value *matrices, Shape space, bool align_corners);
// The taps of windows, moved by [batch, (group, tap, axis), counts...]: [batch, group, channel, tap,
// counts...].
Value *op_deformed_windows(Graph *g, Value *x, Value *offsets, const Expr *groups, const Window *window);

// Quantised tensors (quantize.c). A zero point may be NULL. It and a scale broadcast against their tensor.

Value *op_saturate(Graph *g, Type type, Value *x); // a cast that stops at the type's limits
// Makes a parameter broadcast against x. It has an element for each position along an axis, or else, unless
// `block` is NULL, for each run of that many along it.
Value *op_spread(Graph *g, const char *what, Value *parameter, const Value *x, int axis, const Expr *block);
// q - zero, in i32 or f32. Integer matmuls and convolutions are the ordinary ones, of these.
Value *op_center(Graph *g, Value *q, Value *zero);
Value *op_dequantize(Graph *g, Value *q, Value *scale, Value *zero); // to f32
// `steps` is a tensor divided by its scale. Integers always saturate.
Value *op_quantize(Graph *g, Type type, Value *steps, Value *zero, bool saturate);
typedef struct {
    Value *codes, *scale, *zero;
} Quantized;
Quantized op_quantize_to_fit(Graph *g, Value *x); // to u8, over the range of its elements and 0
// A matrix whose rows are cut into blocks. Codes are packed into bytes, and so are zero points of type u8.
typedef struct {
    Value *codes, *scales, *zeros; // of any shapes. The zero point defaults to the middle code
    int bits;
    const Expr *size;
} Blocks;
Value *op_dequantize_blocks(Graph *g, Blocks blocks, Shape shape);
// Along the last axis, each `count` codes are the digits of a number, and these lie end to end in words.
typedef struct {
    int64_t radix, count;
} Digits;
Value *op_pack(Graph *g, Value *x, Digits digits, Type word);
Value *op_unpack(Graph *g, Value *x, Digits digits, const Expr *count);

// Resampling (resize.c).

typedef enum { FILTER_NEAREST, FILTER_LINEAR, FILTER_CUBIC } Filter;
typedef enum { NEAREST_HALF_DOWN, NEAREST_HALF_UP, NEAREST_FLOOR, NEAREST_CEIL } Nearest;
typedef struct {
    Filter filter;
    Nearest nearest;
    double cubic_slope;   // of the cubic filter, at distance 1
    Value *shrink;        // the f32 ratio of new to old size, to antialias by; NULL not to
    bool exclude_outside; // leave out taps past the border, which otherwise repeat the edge
} Resampling;
// Samples an axis at `coordinates`, an f32 vector in which element k lies at k.
Value *op_resample(Graph *g, Value *x, int axis, Value *coordinates, const Resampling *how);
// floor(size * scale), for a float scale. It stays symbolic for the usual scales, which are exact fractions.
const Expr *scaled_size(Graph *g, const Expr *size, Value *scale);
typedef enum { OUTSIDE_ZERO, OUTSIDE_EDGE, OUTSIDE_REFLECT } Outside;
// Samples [batch, channels, space...] at the points of [batch, result space..., axis of space]. Coordinates
// run from -1 to 1, and the last axis of space comes first.
Value *op_grid_sample(Graph *g, Value *x, Value *grid, Filter filter, Outside outside, bool align_corners);
// The same at places in pixels: a tensor of [batch, result space...] for each axis of space, in order.
Value *op_sample(Graph *g, Value *x, Value *const *places, Filter filter, Outside outside,
                 bool align_corners);
