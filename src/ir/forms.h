// Matmul, convolution and attention are computes like any other. These functions recognise their forms,
// for the passes and schedules that treat them specially.
#pragma once

#include "ir/graph.h"

// Some of a value's axes, in order.
typedef struct {
    Shape variables, extents;
} Axes;

void axes_append(Graph *g, Axes *axes, const Expr *variable, const Expr *extent);
static inline const Expr *axes_count(Graph *g, const Axes *axes) { return shape_count(g, &axes->extents); }
bool axes_contain(const Axes *axes, const Expr *variable);
bool mentions_any(const Scalar *x, const Axes *axes);
Axes axes_join(Graph *g, Axes first, const Axes *second);
// The axes of a shape, or of a value's domain, but for those of one element.
Axes shape_axes(Graph *g, const Shape *shape);
Axes domain_axes(Graph *g, const Value *value);
Axes reduction_axes(Graph *g, const Scalar *reduction);
// x with `axes` replaced by their place at a row-major offset.
const Scalar *scalar_at_offset(Graph *g, const Scalar *x, const Axes *axes, const Expr *offset);
// A stored value with the elements of x along `axes`.
Value *stored_table(Graph *g, const Scalar *x, const Axes *axes);

// y[batch, rows, columns] = f(sum(depth: left[batch, rows, depth] * right[batch, depth, columns])), in f32.
// A convolution is one whose left side reads windows. Weights are always the right side. A narrow one has
// bf16 sides, or else a u8 left, an i8 right and an i32 sum; `left` and `right` are then without their casts.
typedef struct {
    const Scalar *sum, *left, *right;
    Axes batch, rows, columns, depth;
} Matmul;

bool match_matmul(Graph *g, const Value *value, Matmul *matmul);
bool match_product(Graph *g, const Value *value, Matmul *matmul); // the same in any type
static inline bool is_narrow(const Matmul *matmul) { return matmul->left->type != matmul->sum->type; }
bool is_convolution(Graph *g, const Matmul *matmul);

// y[batch, queries, channels] = f(attend(r0: score(dot), value)), with dot = sum(r1: query * key).
//
// A ragged one works on packed rows, where sequence s runs from offsets[s] to offsets[s + 1]:
//
//     attend(r0 < longest: r0 < length ? score : -inf, r0 < length ? value : 0)
//
// where s = sequence[row], length = offsets[s + 1] - offsets[s], and key r0 is in row offsets[s] + r0. The
// value's `ragged` vouches that those tables agree. The form then has s as its first batch axis, and the
// extents of the keys and of the row are only bounds until a schedule is inside one sequence.
typedef struct {
    const Scalar *body, *attend, *score, *dot, *query, *key, *value;
    const Scalar *reach; // if the score is r0 < reach ? ... : -inf
    Axes batch, queries, channels;
    const Expr *keys, *depth;         // the extents of r0 and r1
    const Expr *row;                  // ragged: the axis of packed rows, which is among the queries
    const Scalar *first_row, *length; // ragged: of the sequence
} Attention;

bool match_attention(Graph *g, const Value *value, Attention *attention);
// Sets the form's scalars from its `body`, and returns whether its dot product is a plain one.
bool take_attention_apart(Graph *g, Attention *attention);
// r0 < limit ? x : otherwise
const Scalar *below_key(Graph *g, const Scalar *limit, const Scalar *x, double otherwise);
// Whether the loads of x that no guard inside it protects are in range, under the facts.
bool loads_in_range(Graph *g, const Scalar *x);

// The one reduction of a compute, if it is reached at every position.
const Scalar *unguarded_reduction(Graph *g, const Value *value);
const Scalar *unguarded_reduction_in(Graph *g, const Scalar *x);
// Whether x reads constants, and nothing else.
bool reads_only_constants(Graph *g, const Scalar *x);
// The parts of x that are reached only where a guard holds, as a set.
Map guarded_parts(Graph *g, const Scalars *parts);
