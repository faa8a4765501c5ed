// Control flow. A region is the stretch of the graph between two effects that bound it:
//
//     OP_IF  region  OP_ELSE  region  OP_END               OP_LOOP  region  OP_END
//
// A region may use all that was built around it. Its own values, sizes and facts end with it, and tensors
// leave it only by being passed to cells. The graph so stays one list, which is walked from start to end.
#pragma once

#include "ir/graph.h"

enum { MAX_REGION_DEPTH = 32 };

// What the bounds of one `if` or loop share. Each bound passes one tensor to each cell, all at once, except
// that OP_IF passes none, OP_LOOP none to those that grow, and a doomed region need not pass any.
struct Flow {
    Values cells;        // those that grow come last
    const Expr *counter; // of a loop: the iterations that are complete
};

struct Region {
    Region *outer;
    const Value *opener;
    int depth; // 1 if there is no outer one
    FactScope facts;
    bool closed;
    bool doomed;   // one of its checks is sure to fail
    bool abandons; // such a check also fails the job, so that nothing is built after it
};

static inline bool is_bound(const Value *x) { return x->op >= OP_IF; }
static inline bool ends_region(const Value *x) { return x->op == OP_ELSE || x->op == OP_END; }
static inline bool is_visible(const Value *x) { return !x->region || !x->region->closed; }
static inline int region_depth(const Region *region) { return region ? region->depth : 0; }
static inline bool is_own_size(const Value *cell, int axis) { return cell->own_axes >> axis & 1; }
// Whether no run gets here. What was ensured since may then be false, and what is built must be valid without
// it.
bool is_past_failure(const Graph *g);

// Adds a cell. Each size in `shape` is known outside the flow, or else is a new variable and one of
// `own_axes`.
//
// A cell that `grows` starts empty, gains what each iteration passes along its first axis, and is read only
// after the loop. Its first size may be a multiple of the counter, and those that vary start at 0.
Value *flow_add_cell(Graph *g, Flow *flow, Type type, Shape shape, unsigned own_axes, bool grows);
// Ensures that x may be passed to a cell from here.
void ensure_fits(Graph *g, const Flow *flow, const Value *cell, const Value *x);
// The sizes that vary, of all the cells.
Exprs flow_sizes(Graph *g, const Flow *flow);
// What a size that varies is after x is passed to its cell.
const Expr *size_after_passing(Graph *g, const Value *cell, int axis, const Value *x);

Value *graph_if(Graph *g, Flow *flow, const Expr *condition);
Value *graph_else(Graph *g, Values passed);
// Runs at most `count` times, and not again once the end's `go_on` is false.
Value *graph_loop(Graph *g, Flow *flow, const Expr *count, Values passed);
Value *graph_end(Graph *g, Values passed, const Expr *go_on);

// The condition of an OP_IF, the count of an OP_LOOP, or whether an OP_END lets its loop go on.
const Expr *bound_expr(Graph *g, const Value *bound);
void assume_cells(Graph *g, const Flow *flow); // that their sizes are not negative
// Enters or leaves the region that `bound` bounds, with the facts that go with it.
void cross_bound(Graph *g, const Value *bound);
// Leaves regions, and forgets their facts, until `outer` is the innermost.
void leave_regions(Graph *g, const Region *outer);
