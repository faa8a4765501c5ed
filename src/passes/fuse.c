// Fusion is substitution: a value is inlined if all its uses end in one kernel, at one position, and no
// element is then computed twice. An inlined reduction gains the rest of that kernel as its epilogue.
#include "ir/forms.h"
#include "ir/transform.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum { MAX_KERNEL_PARTS = 256, MAX_CHOICE_WEIGHT = 200, MAX_INDEX_WEIGHT = 2000 };

// Where a value would be computed if it were inlined.
typedef struct {
    Value *root;     // the value whose kernel that is
    Shape position;  // in the root's axes
    bool blocked;    // it needs memory
    bool repeated;   // some elements are read more than once
    bool partial;    // it is read under a guard or inside a reduction
    bool ungathered; // it is read by a guarded dot product, whose indices must be provably in range
    Value *guard;    // the user whose guard it is read under. Two would each get a copy of it
    int parts;       // of a root: how large its kernel has grown
    bool reduces;    // of a root: its kernel has its one reduction
} Placement;

typedef struct {
    Graph *g;
    Map placements, inlined;
} Fusion;

static Placement *placement_of(Fusion *fusion, const Value *value) {
    Placement *placement = map_get(&fusion->placements, value);
    if (!placement) {
        placement = allocate(fusion->g, Placement, 1);
        map_put(fusion->g->job, &fusion->placements, value, placement);
    }
    return placement;
}

static void add_parts(Graph *g, const Scalar *x, Map *set) {
    Scalars parts = scalar_parts(g, x);
    each (part, parts) map_put(g->job, set, *part, *part);
}

// Whether a load that runs once for each position of `axes` reads some element again.
static bool repeats(Graph *g, const Scalar *element, const Axes *axes, bool guarded) {
    int most_in_one_index = 0;
    for (int k = 0; k < axes->variables.rank; k++)
        if (!scalar_mentions(element, axes->variables.at[k])) return true;
    for (int dimension = 0; dimension < element->count; dimension++) {
        int count = 0;
        for (int k = 0; k < axes->variables.rank; k++)
            count += scalar_mentions(element->args[dimension], axes->variables.at[k]);
        if (count > most_in_one_index) most_in_one_index = count;
    }
    // Padding and concatenation have more positions than their source has elements, yet read each once.
    if (guarded && most_in_one_index < 2) return false;
    const Expr *reads = axes_count(g, axes), *elements = shape_count(g, &element->source->shape);
    if (proves(g->arith, expr_le(g->arith, reads, elements))) return false;
    return most_in_one_index > 1 || expr_exact_quotient(g->arith, reads, elements);
}

static void add_use(Fusion *fusion, Value *source, const Placement *use) {
    Placement *placement = placement_of(fusion, source);
    if (!placement->root && !placement->blocked) {
        *placement = *use;
        return;
    }
    placement->blocked |= use->blocked || use->root != placement->root || use->guard != placement->guard ||
                          !shape_same(&use->position, &placement->position);
    placement->repeated |= use->repeated;
    placement->partial |= use->partial;
    placement->ungathered |= use->ungathered;
}

static void place_operands(Fusion *fusion, Value *value, const Placement *here) {
    Graph *g = fusion->g;
    Scalars parts = value_parts(g, value);
    const Scalar *reduction = scalar_reduction(value->body);
    Map guarded = guarded_parts(g, &parts), reduced = {0}, staged = {0};
    Axes outer = domain_axes(g, value), inner = outer;
    if (reduction) {
        Axes own = reduction_axes(g, reduction);
        inner = axes_join(g, outer, &own);
        add_parts(g, reduction, &reduced);
    }
    // Attention copies its operands into tiles, and so reads each once. A matmul wants them in memory.
    Attention attention;
    if (match_attention(g, value, &attention)) {
        add_parts(g, attention.dot, &staged);
        add_parts(g, attention.value, &staged);
    }
    bool matmul = match_matmul(g, value, &(Matmul){0});

    if (value->base) placement_of(fusion, value->base)->blocked = true;
    each (passed, value->passed) placement_of(fusion, *passed)->blocked = true;
    each (part, parts) {
        if ((*part)->kind != SCALAR_LOAD) continue;
        bool is_reduced = map_get(&reduced, *part), is_guarded = map_get(&guarded, *part);
        Placement use = {here->root, .partial = here->partial || is_reduced || is_guarded};
        use.ungathered = here->ungathered || (is_guarded && map_get(&staged, *part));
        use.guard = is_guarded ? value : here->guard;
        use.blocked = !load_position(g, *part, &use.position) || (matmul && is_reduced);
        for (int k = 0; k < use.position.rank && !use.blocked; k++)
            use.position.at[k] = expr_substitute(g->arith, use.position.at[k], here->position.rank, g->axes,
                                                 here->position.at);
        use.repeated = here->repeated || (!use.blocked && !map_get(&staged, *part) &&
                                          repeats(g, *part, is_reduced ? &inner : &outer, is_guarded));
        add_use(fusion, (*part)->source, &use);
    }
}

// Padding and concatenation only choose where to read, which is cheaper than memory even if done again.
static bool only_chooses(const Scalar *x) {
    if (scalar_is_guard(x)) return only_chooses(x->args[1]) && only_chooses(x->args[2]);
    for (int k = 0; k < x->count; k++)
        if (x->kind != SCALAR_LOAD || x->args[k]->count) return false;
    return true;
}

// Whether the root has the value's elements in the same order, with its axes at most split.
static bool is_epilogue(Graph *g, const Value *value, const Placement *placement) {
    const Value *root = placement->root;
    if (root->op != OP_COMPUTE || shape_count(g, &root->shape) != shape_count(g, &value->shape)) return false;
    for (int k = 0; k < placement->position.rank; k++)
        if (expr_divides(placement->position.at[k])) return false;
    Shape axes = axes_of(g, root->shape.rank);
    FactScope scope = enter_ranges(g, g->axes, &root->shape);
    bool same = proves(g->arith, expr_eq(g->arith, flatten(g, &placement->position, &value->shape),
                                         flatten(g, &axes, &root->shape)));
    facts_leave(g->arith, scope);
    return same;
}

// Reshapes that do not cancel multiply the weights of their indices.
static bool has_heavy_indices(const Scalars *parts, const Shape *position) {
    each (part, *parts)
        for (int k = 0; (*part)->index && k < position->rank; k++)
            if ((int64_t)(*part)->weight * position->at[k]->weight > MAX_INDEX_WEIGHT) return true;
    return false;
}

static bool gathers(Graph *g, const Scalars *parts) {
    each (part, *parts)
        if ((*part)->source && !load_position(g, *part, &(Shape){0})) return true;
    return false;
}

static bool should_inline(Fusion *fusion, const Value *value, const Placement *placement,
                          const Scalars *parts) {
    if (value->op != OP_COMPUTE || value->stored || placement->blocked || !placement->root) return false;
    if (value->region != placement->root->region) return false; // a loop would compute it again and again
    if (placement->ungathered && gathers(fusion->g, parts)) return false;
    const Placement *root = placement_of(fusion, placement->root);
    if (root->parts + parts->count > MAX_KERNEL_PARTS || has_heavy_indices(parts, &placement->position))
        return false;
    const Scalar *reduction = scalar_reduction(value->body);
    if (!reduction)
        return !placement->repeated || (value->body->weight < MAX_CHOICE_WEIGHT && only_chooses(value->body));
    // Attention keeps its own axes, for the layout pass to put its heads side by side.
    if (reduction->kind == SCALAR_ATTEND && !shape_same(&value->shape, &placement->root->shape)) return false;
    return !root->reduces && !placement->repeated && !placement->partial &&
           is_epilogue(fusion->g, value, placement);
}

// A fused kernel is known by its reduction, if it has one, and not by its last elementwise step.
static Value *rebuild_root(Graph *g, Value *old, Value fields, void *context) {
    const Origin *origin = map_get(context, old);
    if (origin) fields.origin = origin;
    return graph_build(g, fields);
}

void fuse(Graph *g) {
    Fusion fusion = {g};
    Map origins = {0};
    Values order = graph_order(g);
    each (output, g->outputs) placement_of(&fusion, output->value)->blocked = true;
    for (int at = order.count - 1; at >= 0; at--) {
        Value *value = order.items[at];
        if (!value->body) continue;
        Placement *placement = placement_of(&fusion, value);
        Scalars parts = value_parts(g, value);
        if (should_inline(&fusion, value, placement, &parts))
            map_put(g->job, &fusion.inlined, value, value);
        else
            *placement = (Placement){value, axes_of(g, value->domain.rank)};
        Placement *root = placement_of(&fusion, placement->root);
        root->parts += parts.count;
        root->reduces |= value->body->reduces;
        if (value->body->reduces) map_put(g->job, &origins, placement->root, value->origin);
        place_operands(&fusion, value, placement);
    }
    rewrite_graph(g, rebuild_root, &origins, &fusion.inlined);
}
