// A load leaves alone each lane whose position is out of range, and marks it as stray. Guards drop the marks
// of the side that they do not choose. So a shared part is evaluated once, however many guards are around its
// uses.
#include "ir/block.h"

#include <math.h>
#include <string.h>

#include "ir/transform.h"

typedef struct {
    double at[LANES];
} Scores;

struct Step {
    const Scalar *scalar;
    Step *args[MAX_RANK];
    const Array *source; // load
    const Expr *index;   // index or integer constant
    const Expr *stride;  // of the index from lane to lane; NULL unless it is linear
    bool convex[2];      // condition: whether being false, or true, at both ends of a block settles the rest
    Vec(Scores) scores;  // attention
    uint64_t visit;      // when the lanes were filled
    uint64_t stray;
    Number lanes[LANES];
};

Machine *machine_new(Graph *g, Map *arrays) {
    Machine *m = keep(g, Machine, {g->job, g, arrays});
    for (int axis = 0; axis < MAX_RANK; axis++) {
        machine_bind(m, g->axes[axis], &m->axes[axis]);
        machine_bind(m, g->reduction_axes[axis], &m->reduction_axes[axis]);
    }
    return m;
}

void machine_bind(Machine *m, const Expr *variable, int64_t *place) {
    map_put(m->job, &m->variables, expr_as_atom(variable), place);
}

static int64_t value_of(const Atom *variable, void *context) {
    Machine *m = context;
    const int64_t *place = map_get(&m->variables, variable);
    require(m, place, "internal error: %s is used before it has a value", variable->name);
    return *place;
}

int64_t machine_evaluate(Machine *m, const Expr *x) {
    return expr_is_constant(x) ? x->constant : expr_evaluate(x, value_of, m);
}

// Walking.

Block block_over(Machine *m, const Array *domain, int along) {
    memset(m->axes, 0, sizeof m->axes);
    return (Block){m, domain, domain->rank ? along : 0};
}

static bool advance(Block *b) {
    for (int axis = b->domain->rank - 1; axis >= 0; axis--) {
        b->m->axes[axis] += axis == b->along ? LANES : 1;
        if (b->m->axes[axis] < b->domain->sizes[axis]) return true;
        b->m->axes[axis] = 0;
    }
    return false;
}

bool block_next(Block *b) {
    const int64_t *sizes = b->domain->sizes, *at = b->m->axes;
    if (b->count ? !advance(b) : !array_count(b->domain)) return false;
    int64_t left = b->domain->rank ? sizes[b->along] - at[b->along] : 1;
    b->count = left < LANES ? (int)left : LANES;
    b->offset = 0;
    b->stride = 1;
    for (int axis = 0; axis < b->domain->rank; axis++) {
        b->offset = b->offset * sizes[axis] + at[axis];
        if (axis > b->along) b->stride *= sizes[axis];
    }
    b->visit = ++b->visits;
    return true;
}

// Preparing.

// Whether the positions at which a condition holds are consecutive.
static bool is_convex(Arith *a, const Expr *condition, const Expr *axis) {
    const Atom *atom = expr_as_atom(condition);
    if (!expr_mentions(condition, axis)) return true;
    if (!atom) return false;
    if (atom->kind == ATOM_AND) return is_convex(a, atom->args[0], axis) && is_convex(a, atom->args[1], axis);
    return (atom->kind == ATOM_NONNEGATIVE || atom->kind == ATOM_ZERO) && expr_stride(a, atom->args[0], axis);
}

Step *block_prepare(Block *b, const Scalar *x) {
    Graph *g = b->m->g;
    Step *step = map_get(&b->steps, x);
    if (step) return step;
    step = keep(g, Step, {x, .index = scalar_expr(g, x)});
    map_put(g->job, &b->steps, x, step);
    for (int k = 0; k < x->count; k++) step->args[k] = block_prepare(b, x->args[k]);
    for (int lane = 0; lane < LANES; lane++) step->lanes[lane] = x->number;
    if (x->source) step->source = map_get(b->m->arrays, x->source);

    const Expr *axis = g->axes[b->along];
    if (step->index) step->stride = expr_stride(g->arith, step->index, axis);
    if (step->index && x->type == TYPE_BOOL) {
        step->convex[false] = is_convex(g->arith, expr_not(g->arith, step->index), axis);
        step->convex[true] = is_convex(g->arith, step->index, axis);
    }
    return step;
}

// Indices.

static int64_t index_in_lane(Block *b, const Step *step, int lane) {
    b->m->axes[b->along] += lane;
    int64_t index = machine_evaluate(b->m, step->index);
    b->m->axes[b->along] -= lane;
    return index;
}

// The side that a guard chooses in every lane; NULL if the step is no guard, or the lanes may differ.
static Step *chosen_side(Block *b, const Step *step) {
    if (!scalar_is_guard(step->scalar)) return NULL;
    const Step *condition = step->args[0];
    bool holds = index_in_lane(b, condition, 0);
    if (!condition->convex[holds] || index_in_lane(b, condition, b->count - 1) != holds) return NULL;
    return step->args[holds ? 1 : 2];
}

// Evenly spaced elements of an array.
typedef struct {
    int64_t offset, stride;
} Run;

// Whether a step is a load that reads a run, all of it in range.
static bool reads_run(Block *b, const Step *step, Run *run) {
    if (!step->source) return false;
    *run = (Run){0};
    for (int axis = 0; axis < step->source->rank; axis++) {
        const Step *position = step->args[axis];
        if (!position->stride) return false;
        int64_t size = step->source->sizes[axis], first = index_in_lane(b, position, 0);
        int64_t stride = b->count > 1 ? machine_evaluate(b->m, position->stride) : 0;
        if (first < 0 || first >= size || stride < -size || stride > size) return false;
        int64_t last = first + stride * (b->count - 1);
        if (last < 0 || last >= size) return false;
        *run = (Run){run->offset * size + first, run->stride * size + stride};
    }
    return true;
}

// Evaluating.

static void evaluate(Block *b, Step *step);

static void evaluate_operands(Block *b, Step *step) {
    for (int k = 0; k < step->scalar->count; k++) {
        evaluate(b, step->args[k]);
        step->stray |= step->args[k]->stray;
    }
}

static void evaluate_index(Block *b, Step *step) {
    uint64_t first = (uint64_t)index_in_lane(b, step, 0);
    uint64_t stride = step->stride ? (uint64_t)machine_evaluate(b->m, step->stride) : 0;
    for (int lane = 0; lane < b->count; lane++)
        step->lanes[lane].integer =
            step->stride ? (int64_t)(first + stride * (uint64_t)lane) : index_in_lane(b, step, lane);
}

// The offset that one lane of a load reads; -1 if it is out of range.
static int64_t lane_offset(const Step *load, int lane) {
    int64_t offset = 0;
    for (int axis = 0; axis < load->source->rank; axis++) {
        int64_t index = load->args[axis]->lanes[lane].integer, size = load->source->sizes[axis];
        if (index < 0 || index >= size) return -1;
        offset = offset * size + index;
    }
    return offset;
}

static void evaluate_load(Block *b, Step *step) {
    const Array *source = step->source;
    Run run;
    if (reads_run(b, step, &run)) {
        for (int lane = 0; lane < b->count; lane++)
            step->lanes[lane] = lane && !run.stride
                                    ? step->lanes[0]
                                    : number_load(source->type, source->data, run.offset + lane * run.stride);
        return;
    }
    evaluate_operands(b, step);
    for (int lane = 0; lane < b->count; lane++) {
        int64_t offset = lane_offset(step, lane);
        step->stray |= (uint64_t)(offset < 0) << lane;
        step->lanes[lane] = offset < 0 ? (Number){0} : number_load(source->type, source->data, offset);
    }
}

static void evaluate_select(Block *b, Step *step) {
    Step *side = chosen_side(b, step);
    if (side) {
        evaluate(b, side);
        step->stray = side->stray;
        memcpy(step->lanes, side->lanes, sizeof step->lanes);
        return;
    }
    evaluate_operands(b, step);
    const Step *yes = step->args[1], *no = step->args[2];
    uint64_t holds = 0;
    for (int lane = 0; lane < b->count; lane++) {
        bool chosen = step->args[0]->lanes[lane].integer;
        holds |= (uint64_t)chosen << lane;
        step->lanes[lane] = (chosen ? yes : no)->lanes[lane];
    }
    if (scalar_is_guard(step->scalar)) step->stray = (yes->stray & holds) | (no->stray & ~holds);
}

static void cast_lanes(Type to, Type from, int count, const Number *lanes, Number *results) {
    for (int lane = 0; lane < count; lane++) results[lane] = number_cast(to, from, lanes[lane]);
}

// Evaluates an operand of a reduction, just after its axes have moved.
static const Number *evaluate_term(Block *b, Step *reduction, int operand) {
    uint64_t outer = b->visit;
    b->visit = ++b->visits;
    evaluate(b, reduction->args[operand]);
    b->visit = outer;
    reduction->stray |= reduction->args[operand]->stray;
    return reduction->args[operand]->lanes;
}

// Combines the terms at every position of the reduction's axes from `axis` on.
static void accumulate(Block *b, Step *step, int axis) {
    const Scalar *x = step->scalar;
    if (axis == x->extents->rank) {
        function_evaluate(x->function, accumulator_type(x->function, x->type), b->count, step->lanes,
                          evaluate_term(b, step, 0), step->lanes);
        return;
    }
    int64_t extent = machine_evaluate(b->m, x->extents->at[axis]);
    int64_t *at = &b->m->reduction_axes[x->first_axis + axis];
    for (*at = 0; *at < extent; ++*at) accumulate(b, step, axis + 1);
}

static void evaluate_reduce(Block *b, Step *step) {
    const Scalar *x = step->scalar;
    Number identity = function_identity(x->function, x->type);
    for (int lane = 0; lane < b->count; lane++) step->lanes[lane] = identity;
    accumulate(b, step, 0);
    cast_lanes(x->type, accumulator_type(x->function, x->type), b->count, step->lanes, step->lanes);
}

// Turns the scores of one lane into their softmax.
static void weigh(Step *step, int lane) {
    double greatest = -INFINITY, total = 0;
    each (key, step->scores) greatest = fmax(greatest, key->at[lane]);
    each (key, step->scores) {
        key->at[lane] = exp(key->at[lane] - greatest);
        total += key->at[lane];
    }
    each (key, step->scores)
        key->at[lane] = isnan(total) && step->scalar->drops_nan ? 0 : key->at[lane] / total;
}

static void evaluate_attend(Block *b, Step *step) {
    int64_t keys = machine_evaluate(b->m, step->scalar->extents->at[0]), *key = &b->m->reduction_axes[0];
    step->scores.count = 0;
    for (*key = 0; *key < keys; ++*key) {
        const Number *score = evaluate_term(b, step, 0);
        push(b->m, &step->scores, (Scores){0});
        for (int lane = 0; lane < b->count; lane++) step->scores.items[*key].at[lane] = score[lane].real;
    }
    for (int lane = 0; lane < b->count; lane++) {
        weigh(step, lane);
        step->lanes[lane].real = 0;
    }
    for (*key = 0; *key < keys; ++*key) {
        const Number *value = evaluate_term(b, step, 1);
        for (int lane = 0; lane < b->count; lane++)
            step->lanes[lane].real += step->scores.items[*key].at[lane] * value[lane].real;
    }
    cast_lanes(step->scalar->type, TYPE_F64, b->count, step->lanes, step->lanes);
}

static void evaluate(Block *b, Step *step) {
    if (step->visit == b->visit) return;
    const Scalar *x = step->scalar;
    step->stray = 0;
    switch (x->kind) {
    case SCALAR_CONSTANT: break;
    case SCALAR_INDEX: evaluate_index(b, step); break;
    case SCALAR_LOAD: evaluate_load(b, step); break;
    case SCALAR_SELECT: evaluate_select(b, step); break;
    case SCALAR_REDUCE: evaluate_reduce(b, step); break;
    case SCALAR_ATTEND: evaluate_attend(b, step); break;
    case SCALAR_APPLY:
        evaluate_operands(b, step);
        function_evaluate(x->function, x->args[0]->type, b->count, step->args[0]->lanes,
                          step->args[x->count - 1]->lanes, step->lanes);
        break;
    case SCALAR_CAST:
        evaluate_operands(b, step);
        cast_lanes(x->type, x->args[0]->type, b->count, step->args[0]->lanes, step->lanes);
        break;
    }
    step->visit = b->visit;
}

const Number *block_evaluate(Block *b, Step *step, uint64_t wanted) {
    evaluate(b, step);
    require(b->m, !(step->stray & wanted), "internal error: a load is out of range");
    return step->lanes;
}

// Storing.

static inline void copy_elements(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                                 int count, int bytes) {
    for (int64_t k = 0; k < count; k++)
        memcpy(to + k * to_stride * bytes, from + k * from_stride * bytes, (size_t)bytes);
}

void block_store(Block *b, Step *step, void *elements) {
    for (Step *side = step; side; side = chosen_side(b, step)) step = side;
    Type type = step->scalar->type;
    Run run;
    if (!reads_run(b, step, &run)) {
        const Number *lanes = block_evaluate(b, step, ALL_LANES);
        for (int lane = 0; lane < b->count; lane++)
            number_store(type, elements, b->offset + lane * b->stride, lanes[lane]);
        return;
    }
    int bytes = TYPES[type].bytes;
    char *to = (char *)elements + b->offset * bytes;
    const char *from = (const char *)step->source->data + run.offset * bytes;
    if (b->stride == 1 && run.stride == 1)
        memcpy(to, from, (size_t)b->count * (size_t)bytes);
    else if (bytes == sizeof(float)) // the usual width, as a constant, makes each copy one move
        copy_elements(to, b->stride, from, run.stride, b->count, sizeof(float));
    else
        copy_elements(to, b->stride, from, run.stride, b->count, bytes);
}
