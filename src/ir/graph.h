// The graph. A value is a dense row-major tensor, defined element by element in index notation:
//
//     y[i0 < m, i1 < n] = gelu(sum(r0 < k: x[i0, r0] * w[r0, i1]) + bias[i1])
//
// The right side is a Scalar. Values and scalars are immutable and interned; a pass builds new ones.
// Every scalar is total, and every load that is reached is in range. What can go wrong is a check of its own.
#pragma once

#include "arith/arith.h"
#include "ir/function.h"

enum { MAX_RANK = 16, MAX_NODES = 1 << 20 };
// Past this, a size or a tensor's bytes are refused at run time, and a size read from a tensor saturates.
#define MAX_SIZE ((int64_t)1 << 46)

// The sizes of a tensor's axes, or one position in it.
typedef struct {
    int rank;
    const Expr *at[MAX_RANK];
} Shape;

typedef struct Value Value;
typedef struct Scalar Scalar;
typedef struct Exchange Exchange;
typedef struct Flow Flow;
typedef struct Region Region;
typedef Vec(Value *) Values;
typedef Vec(const Scalar *) Scalars;

typedef enum {
    SCALAR_CONSTANT, // number
    SCALAR_INDEX,    // index, as an i64, or as a bool if it is a condition; never constant
    SCALAR_LOAD,     // source[args...], with i64 arguments
    SCALAR_APPLY,    // function(args...)
    SCALAR_CAST,     // args[0], converted
    SCALAR_SELECT,   // args[0] ? args[1] : args[2]. An index condition is a guard: only one side is reached
    SCALAR_REDUCE,   // args[0], combined by `function` over the reduction axes
    SCALAR_ATTEND,   // the sum of args[1] over one reduction axis, weighted by the softmax of args[0]
} ScalarKind;

struct Scalar {
    ScalarKind kind;
    Type type;
    Function function;
    int count;
    const Scalar *const *args;
    Number number;
    const Expr *index;
    Value *source;
    const Shape *extents; // of the reduction axes r<first_axis>, r<first_axis + 1>, ...
    int first_axis;       // 0, except for the dot product inside an attention's score
    bool drops_nan;       // attention weights that are NaN, as in a fully masked row, count as 0
    bool reduces;         // it or something inside it is a reduction
    int weight;           // its size written out as a tree, saturating
    Exprs variables;      // the free ones
    uint64_t hash;
};

// A value's scalars are written in the axes i0, i1, ..., which range over its domain.
typedef enum {
    OP_INPUT,
    OP_CONSTANT, // data
    OP_COMPUTE,  // y[i] = body(i)
    OP_SCAN,     // y[..., i] = body(..., 0) to body(..., i), combined by `combine` along `axis`
    OP_SORT,     // the first positions of body(i) along the last axis, in stable order; NaN is greatest
    OP_SCATTER,  // `base`; then for each i in order, if extra[0](i): y[extra[1...](i)] combine= body(i)
    OP_CELL,     // what the bounds of an `if` or a loop last passed to it: see flow.h
    OP_RECEIVED, // the result of an exchange
    // The rest are effects. They have no elements.
    OP_SIZE,     // binds the variable `size` to the i64 body
    OP_CHECK,    // the run fails with `message` unless body(i) holds for each i
    OP_EXCHANGE, // of tensors between ranks: see exchange.h
    OP_IF,       // these four bound regions: see flow.h
    OP_ELSE,
    OP_LOOP,
    OP_END,
} Op;

// Where in the model a value came from, for messages.
typedef struct {
    const char *name, *op;
} Origin;

struct Value {
    Op op;
    Type type;
    Shape shape;
    Shape domain; // the shape, except for a sort, a scatter and a check
    const Scalar *body;
    Scalars extra;           // scatter: see above. Check: the i64 for each {} in the message
    Value *base;             // scatter
    Function combine;        // scan and scatter. A scatter with FN_NONE overwrites
    int axis;                // scan
    bool descending;         // sort
    const void *data;        // constant; it need not be aligned
    const Expr *size;        // size
    const Expr *known;       // size: a condition that holds by construction
    const char *message;     // check; the compiler's own words, never a model's
    bool stored;             // compute: kept in memory for its layout, so loads do not look through it
    bool ragged;             // compute: an attention on packed rows, as Attention in forms.h describes
    const Scalar **contents; // of a small value: each element that is a constant or an index, or else NULL
    const Origin *origin;
    Region *region;    // the innermost one around it, if any. It may rely on the facts there
    Flow *flow;        // bound
    Values passed;     // bound: for the flow's cells. Exchange: its operands
    unsigned own_axes; // cell: bit k says that its size k is a variable, which each passing sets
    bool grows;        // cell
    const Exchange *exchange;
};

static inline bool is_effect(const Value *x) { return x->op >= OP_SIZE; }

typedef struct {
    const char *name;
    Value *value;
} Port;
typedef Vec(Port) Ports;

// A size that the inputs decide. Each axis of an input is a constant or the variable of one of these.
typedef struct {
    const char *name; // as the model spells it
    const Expr *variable;
    int64_t low, high;
    int64_t traced_low; // if the model was traced from a size above `low`
} Dimension;

// An output that is an input with more appended along one axis. loops/state.h fills in all but the ports.
typedef struct {
    int output, input, axis;
    const Expr *length;   // of the output
    Value *room, *filled; // the memory that both lie in, before the output is written and after
} StateTie;

// What becomes of an output's rows that a mask hides. With the last, no row is skipped anywhere.
typedef enum { PADDING_KEEP, PADDING_ZERO, PADDING_DENSE } Padding;

// How the model is spread over processes.
typedef enum { RAGGED_DIRECT, RAGGED_DENSE, RAGGED_TWO_LEVEL } RaggedLowering;
// The user's wish that a tensor be split among the ranks.
typedef struct {
    const char *name;
    int axis;
    Value *value; // once graph_name_tensor has seen it
} ShardWish;
typedef struct {
    int count, per_host;
    bool shards_weights;
    Vec(ShardWish) wishes;
    RaggedLowering ragged;
    Map groups;        // the RankGroups that the user has named
    const Expr *rank;  // see graph_rank; NULL until it is asked for
    const Map *orders; // in one rank's share, what wanted_orders says of the whole graph
} RankLayout;

// What the user allows a matmul: nothing more than f32 arithmetic in any order, Winograd's inner product, or
// operands that are rounded to bf16.
typedef enum { PRECISION_FP32, PRECISION_CROSSED, PRECISION_BF16 } Precision;

typedef struct Graph {
    Job *job;
    Arith *arith;
    Vec(Dimension) dimensions;
    Vec(Dimension) ranges; // what the user said of dimensions, by name, before they were declared
    const Expr *seed;      // see graph_seed; NULL until it is asked for
    int draws;             // of random tensors, so far
    RankLayout ranks;
    Ports inputs, outputs;
    Vec(StateTie) ties;
    Precision precision;
    Padding padding;
    const char *padding_note; // whether it is skipped, and if not why
    Values effects;           // in order. Each is a fact for all that is built after it in its region
    Region *region;           // in which new values are built
    const Origin *origin;     // given to new values
    const Expr *axes[MAX_RANK], *reduction_axes[MAX_RANK];
    FactScope facts;
    Map scalars, values, variable_names, sizes_read;
    // By a pass. If it comes out unchanged it keeps its address, and its users their scalars.
    Value *rebuilding;
    Map dimensions_by_name, dimensions_by_variable; // to an int, the place in `dimensions`
    Map inputs_by_name;
    int nodes;     // of the model, that have been imported. A loop's body counts each time that it is built
    Map folded;    // from a value to what interpret_constant found
    Map accounted; // these two are for allowance.h
    double folding_spent;
} Graph;

Graph *graph_new(Job *job);
// Says which node the values built from now on, and any failure, belong to. NULL for none.
void graph_set_origin(Graph *g, const Origin *origin);
// Fails if a model has too many nodes. Readers call it before they do any work for them.
void require_node_count(Job *job, int64_t count);
const char *origin_string(Graph *g, const Origin *origin);
// The variable of the dimension so named, declared on first use.
const Expr *graph_dimension(Graph *g, const char *name);
// The same for one whose range the model declares, which the user's can only narrow.
const Expr *graph_dimension_within(Graph *g, Dimension dimension);
// The dimension whose variable this size is, or NULL.
const Dimension *dimension_of(const Graph *g, const Expr *size);
// A new variable, named as like `hint` as the text form allows.
const Expr *graph_variable(Graph *g, const char *hint);
// The variable that holds the run's seed, which may be any 64 bits.
const Expr *graph_seed(Graph *g);
// This process's rank, as a size.
const Expr *graph_rank(Graph *g);
Value *graph_input(Graph *g, const char *name, Type type, Shape shape);
// Says what the model calls a tensor, and returns the value to use for it from then on.
Value *graph_name_tensor(Graph *g, const char *name, Value *value);
void graph_output(Graph *g, const char *name, Value *value);

// Shapes.

void shape_append(Graph *g, Shape *shape, const Expr *size);
Shape shape_of_ints(Graph *g, int rank, const int64_t *sizes);
bool shape_same(const Shape *x, const Shape *y);
uint64_t shape_hash(uint64_t hash, const Shape *shape); // mixes it in
const Expr *shape_count(Graph *g, const Shape *shape);
int64_t shape_static_count(const Shape *shape); // saturating; -1 if a size is symbolic
const char *shape_string(Graph *g, const Shape *shape);
Shape axes_of(Graph *g, int rank);           // the position (i0, i1, ...)
Shape reduction_axes_of(Graph *g, int rank); // the position (r0, r1, ...)
const Expr *flatten(Graph *g, const Shape *position, const Shape *shape);
Shape unflatten(Graph *g, const Expr *offset, const Shape *shape);
// Enters a scope of facts in which each of `variables` lies inside its extent.
FactScope enter_ranges(Graph *g, const Expr *const *variables, const Shape *extents);

// Scalars. The builders fold constants and index arithmetic, and fail on operands of the wrong type.

const Scalar *scalar_constant(Graph *g, Type type, Number number);
const Scalar *scalar_of(Graph *g, Type type, double value); // converted to `type`
const Scalar *scalar_index(Graph *g, const Expr *index);
const Scalar *scalar_condition(Graph *g, const Expr *condition);
const Scalar *scalar_unary(Graph *g, Function function, const Scalar *x);
const Scalar *scalar_binary(Graph *g, Function function, const Scalar *x, const Scalar *y);
const Scalar *scalar_cast(Graph *g, Type type, const Scalar *x);
const Scalar *scalar_select(Graph *g, const Scalar *condition, const Scalar *yes, const Scalar *no);
// Reductions do not nest: give the inner one a value of its own. `body` is written in r0, r1, ...
const Scalar *scalar_reduce(Graph *g, Function combine, Shape extents, const Scalar *body);
// `score` holds one dot product, a reduction whose first_axis is 1.
const Scalar *scalar_attend(Graph *g, const Expr *keys, const Scalar *score, const Scalar *value,
                            bool drops_nan);
// Any kind of scalar from its fields. A load stays as it is written.
const Scalar *scalar_build(Graph *g, Scalar fields);
// Elements of x. Loads look through views and index arithmetic, so those never need memory.
const Scalar *load(Graph *g, Value *x, Shape position);
const Scalar *load_at(Graph *g, Value *x, const Scalar *const *position);
// The expression of an index, or of a constant i64 or bool no larger than MAX_SIZE; otherwise NULL.
const Expr *scalar_expr(Graph *g, const Scalar *x);

// Values. The builders simplify under the facts so far, and sizes must be known not to be negative.

// Borrows `data`, which must last as long as the job.
Value *graph_constant(Graph *g, Type type, Shape shape, const void *data);
Value *graph_compute(Graph *g, Shape shape, const Scalar *body);
Value *graph_scan(Graph *g, Shape shape, const Scalar *body, int axis, Function combine);
// `count` positions are kept, and must be known to be at most the last size of the domain.
Value *graph_sort(Graph *g, Shape domain, const Scalar *key, const Expr *count, bool descending);
// `position` must lie inside `base` wherever `active` holds.
Value *graph_scatter(Graph *g, Value *base, Shape domain, const Scalar *active, const Scalar *const *position,
                     const Scalar *update, Function combine);
// Any kind of value from its fields.
Value *graph_build(Graph *g, Value fields);

// Sizes and checks.

// An integer or bool scalar without axes, as a size: symbolic where its contents can be traced, and otherwise
// a new variable that is read at run time. The caller vouches that it lies between `low` and `high`, if
// given.
const Expr *graph_size(Graph *g, const Scalar *x, const Expr *low, const Expr *high);
// A variable that is bound to a size, which must not be negative. That is all the prover then knows of it.
const Expr *graph_named_size(Graph *g, const Expr *size);
// Names a size only if it is heavy. One that is built from earlier ones could otherwise double at each node.
enum { MAX_SIZE_WEIGHT = 64 };
const Expr *graph_light_size(Graph *g, const Expr *size);
// Proves a condition on sizes, or fails if it is refuted, or checks it at run time. It is a fact from then
// on. In the message, %E shows a const Expr *, %S a const Shape *, %d an int and %s the compiler's own
// string.
void ensure(Graph *g, const Expr *condition, const char *message, ...);
// The same for a bool at each position of `domain`. The message may also show an integer const Scalar * with
// %V. Other values do not wait for this check, so they must be safe without it.
void ensure_each(Graph *g, Shape domain, const Scalar *condition, const char *message, ...);

int count_holes(const char *message); // each is {}
// A check's message, with one of `fillings` in each hole.
const char *filled_message(Graph *g, const Value *check, const char *const *fillings);

// The condition that holds once a size or a check has run, or NULL.
const Expr *effect_fact(Graph *g, const Value *effect);
// Moves past an effect, to the region and the facts that follow it.
void assume_effect(Graph *g, const Value *effect);

// Whole graphs.

// The values that `value` reads, each once, in order of first use.
Values value_operands(Graph *g, const Value *value);
// Lists `roots` and all that they need, operands first. `choose`, if given, may skip a value, or stop at one.
// Then the result is false, and the list is the path from a root to that value.
typedef enum { WALK_ENTER, WALK_SKIP, WALK_STOP } WalkStep;
bool walk_values(Graph *g, Values roots, WalkStep (*choose)(Graph *g, const Value *x), Values *list);
// All that the effects and outputs need, operands first, and each value in its own region. The order depends
// on structure alone.
Values graph_order(Graph *g);
// The end of that order, which no effect needs. These values may rely on the facts of all the effects.
Values values_after_effects(Graph *g);
// Goes back to knowing only the ranges of the dimensions, so that the graph can be built or walked afresh.
void graph_forget_effects(Graph *g);
