// How a cut of one value carries over to another. Index expressions alone decide that, whatever the op was.
#include "passes/shard/cuts.h"

#include "ir/forms.h"
#include "ir/transform.h"

enum { LONGEST_UNIT = 1 << 20 }; // that is looked for

const Expr *cut_variable(Graph *g, const Cut *cut) {
    return cut->is_reduced ? g->reduction_axes[cut->axis] : g->axes[cut->axis];
}

const Expr *cut_extent(const Value *value, const Cut *cut) {
    return (cut->is_reduced ? scalar_reduction(value->body)->extents : &value->shape)->at[cut->axis];
}

Share share_of(Graph *g, const Expr *units, int rank) {
    Arith *a = g->arith;
    const Expr *longest = expr_ceil_div(a, units, expr_int(a, g->ranks.count));
    const Expr *first = expr_simplify(a, expr_min(a, expr_scale(a, longest, rank), units));
    return (Share){first, expr_simplify(a, expr_min(a, longest, expr_sub(a, units, first)))};
}

static const Expr *unit_at(Arith *a, const Expr *index, const Cut *cut) {
    const Expr *unit = expr_div(a, index, expr_int(a, cut->inner));
    return expr_simplify(a, cut->outer > 1 ? expr_mod(a, unit, cut->units) : unit);
}

typedef struct {
    const Value *source;
    const Cut *own, *theirs;
} Reading;

static bool loads_own_unit(Graph *g, const Scalar *load, const Reading *reading) {
    const Expr *index = load->args[reading->theirs->axis]->index, *variable = cut_variable(g, reading->own);
    if (!index || !expr_mentions(index, variable)) return false;
    const Expr *wanted = unit_at(g->arith, variable, reading->own),
               *read = unit_at(g->arith, index, reading->theirs);
    return read == wanted || proves(g->arith, expr_eq(g->arith, read, wanted));
}

// `seen` has the parts that were looked at under the present facts.
static bool stays_in_unit(Graph *g, const Scalar *x, const Reading *reading, Map *seen) {
    if (map_get(seen, x)) return true;
    map_put(g->job, seen, x, x);
    bool stays = x->source != reading->source || loads_own_unit(g, x, reading);
    for (int k = 0; stays && k < x->count; k++) {
        const Expr *guard = k && scalar_is_guard(x) ? x->args[0]->index : NULL;
        if (!guard && !x->extents) {
            stays = stays_in_unit(g, x->args[k], reading, seen);
            continue;
        }
        FactScope scope = guard ? facts_enter(g->arith) : enter_ranges(g, bound_axes(g, x), x->extents);
        if (guard) assume(g->arith, k == 1 ? guard : expr_not(g->arith, guard));
        Map inside = {0};
        stays = stays_in_unit(g, x->args[k], reading, &inside);
        map_clear(g->job, &inside);
        facts_leave(g->arith, scope);
    }
    return stays;
}

bool reads_own_share(Graph *g, const Value *user, const Cut *own, const Value *source, const Cut *theirs) {
    if (own->units != theirs->units) return false;
    Map seen = {0};
    FactScope scope = enter_ranges(g, g->axes, &user->shape);
    bool stays = stays_in_unit(g, user->body, &(Reading){source, own, theirs}, &seen);
    facts_leave(g->arith, scope);
    map_clear(g->job, &seen);
    return stays;
}

static const Scalar *first_load(Graph *g, const Value *user, const Value *source) {
    Scalars parts = scalar_parts(g, user->body);
    each (part, parts)
        if ((*part)->source == source) return *part;
    return NULL;
}

typedef struct {
    const Atom *variable;
    int64_t value;
} Sample;

static int64_t sample_value(const Atom *variable, void *context) {
    const Sample *sample = context;
    return variable == sample->variable ? sample->value : 0;
}

// How far an index moves from the first unit to the second. It is only a guess, which is proved afterwards.
static int64_t unit_stride(Graph *g, const Scalar *index, const Cut *own) {
    if (!index->index) return 0;
    const Atom *variable = expr_as_atom(cut_variable(g, own));
    uint64_t second = (uint64_t)expr_evaluate(index->index, sample_value, &(Sample){variable, own->inner});
    return (int64_t)(second - (uint64_t)expr_evaluate(index->index, sample_value, &(Sample){variable, 0}));
}

// Sets `outer`, and returns whether the units fill the axis.
static bool fit_units(const Value *value, Cut *cut) {
    const Expr *extent = cut_extent(value, cut);
    cut->outer = 1;
    if (!expr_is_constant(extent) || !expr_is_constant(cut->units))
        return extent == cut->units && cut->inner == 1;
    if (cut->inner < 1 || extent->constant % cut->inner) return false;
    cut->outer = extent->constant / cut->inner / cut->units->constant;
    return cut->outer && extent->constant / cut->inner % cut->units->constant == 0;
}

bool cut_of_source(Graph *g, const Value *user, const Cut *own, const Value *source, Cut *theirs) {
    const Scalar *load = first_load(g, user, source);
    for (int axis = 0; axis < load->count; axis++) {
        *theirs = (Cut){axis, .units = own->units, .inner = unit_stride(g, load->args[axis], own)};
        if (fit_units(source, theirs) && reads_own_share(g, user, own, source, theirs)) return true;
    }
    return false;
}

bool cut_of_user(Graph *g, const Value *user, Cut *own, const Value *source, const Cut *theirs) {
    const Scalar *index = first_load(g, user, source)->args[theirs->axis];
    int rank = user->shape.rank, reduced = reduced_axes(g, user);
    for (int k = 0; k < rank + reduced; k++) {
        *own = (Cut){k < rank ? k : k - rank, k >= rank, .units = theirs->units};
        if (!scalar_mentions(index, cut_variable(g, own))) continue;
        const Expr *extent = cut_extent(user, own);
        bool is_fixed = expr_is_constant(extent) && expr_is_constant(own->units);
        int64_t most = is_fixed ? extent->constant / own->units->constant : 1;
        for (own->inner = 1; own->inner <= most && own->inner <= LONGEST_UNIT; own->inner++)
            if (fit_units(user, own) && unit_stride(g, index, own) == theirs->inner &&
                reads_own_share(g, user, own, source, theirs))
                return true;
    }
    return false;
}

int reduced_axes(Graph *g, const Value *value) {
    const Scalar *reduction = unguarded_reduction(g, value);
    bool combines = reduction && reduction->kind == SCALAR_REDUCE && reduction->type != TYPE_BOOL &&
                    reduction->function != FN_AND && reduction->function != FN_OR;
    return combines ? reduction->extents->rank : 0;
}

int64_t constant_bytes(const Value *constant) {
    return shape_static_count(&constant->shape) * TYPES[constant->type].bytes;
}

Value *weight_of(Graph *g, const Value *value) {
    if (value->op != OP_COMPUTE) return NULL;
    const Scalar *reduction = scalar_reduction(value->body);
    if (reduction && reduction->kind != SCALAR_REDUCE) return NULL;
    Scalars parts = scalar_parts(g, reduction ? reduction : value->body);
    Value *largest = NULL;
    each (part, parts) {
        Value *source = (*part)->source;
        if (!source || source->op != OP_CONSTANT || source->shape.rank < 2) continue;
        if (!reduction && load_position(g, *part, &(Shape){0})) continue;
        if (!largest || constant_bytes(source) > constant_bytes(largest)) largest = source;
    }
    return largest;
}

bool is_needed_whole(const Sharding *s, const Value *value, const Cut *cut, const Map *cuts) {
    const Values *users = map_get(&s->users, value);
    each (user, *users) {
        const Cut *own = *user ? map_get(cuts, *user) : NULL;
        if (!own || !reads_own_share(s->g, *user, own, value, cut)) return true;
    }
    return false;
}
