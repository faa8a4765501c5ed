#include "ir/interpret.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/allowance.h"
#include "ir/block.h"
#include "ir/flow.h"
#include "ir/transform.h"

enum { ALIGNMENT = 64, MIN_LANES = 8 };

int64_t array_count(const Array *array) {
    int64_t count = 1;
    for (int axis = 0; axis < array->rank; axis++)
        if (__builtin_mul_overflow(count, array->sizes[axis], &count)) count = INT64_MAX;
    return count;
}

static size_t array_bytes(const Array *array) {
    return (size_t)array_count(array) * (size_t)TYPES[array->type].bytes;
}

// An array without elements yet.
static Array measure(Machine *m, Type type, const Shape *shape) {
    Array array = {type, shape->rank};
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = array.sizes[axis] = machine_evaluate(m, shape->at[axis]);
        require(m, size >= 0 && size <= MAX_SIZE, "a size must be from 0 to 2^46, but it is %" PRId64, size);
    }
    return array;
}

static void *give_memory(Graph *g, Array *array) {
    require(g, array_count(array) <= MAX_SIZE / TYPES[array->type].bytes, "a tensor of shape %s is too large",
            shape_string(g, keep(g, Shape, shape_of_ints(g, array->rank, array->sizes))));
    char *memory = allocate(g, char, array_bytes(array) + ALIGNMENT);
    memory += -(uintptr_t)memory % ALIGNMENT;
    array->data = memory;
    return memory;
}

static void *copy_elements(Graph *g, Array *array, const void *elements) {
    void *copy = give_memory(g, array);
    return array_count(array) ? memcpy(copy, elements, array_bytes(array)) : copy;
}

static void *fill(Machine *m, Array *array, const Scalar *body) {
    void *elements = give_memory(m->g, array);
    int along = array->rank - 1;
    for (int axis = along - 1; axis >= 0 && array->sizes[along] < MIN_LANES; axis--)
        if (array->sizes[axis] > array->sizes[along]) along = axis;
    Block block = block_over(m, array, along);
    Step *step = block_prepare(&block, body);
    while (block_next(&block)) block_store(&block, step, elements);
    return elements;
}

static Number combined(Function combine, Type type, Number x, Number y) {
    function_evaluate(combine, accumulator_type(combine, type), 1, &x, &y, &x);
    return x;
}

static Number rounded(Function combine, Type type, Number total) {
    return number_cast(type, accumulator_type(combine, type), total);
}

static void run_scan(Machine *m, const Value *x, Array *result) {
    void *elements = fill(m, result, x->body);
    int64_t count = array_count(result), length = result->sizes[x->axis], stride = 1;
    if (!count) return;
    for (int axis = x->axis + 1; axis < result->rank; axis++) stride *= result->sizes[axis];
    for (int64_t line = 0; line < count / length; line++) {
        int64_t first = line / stride * stride * length + line % stride;
        Number total = number_load(x->type, elements, first);
        for (int64_t at = first + stride; at < first + length * stride; at += stride) {
            total = combined(x->combine, x->type, total, number_load(x->type, elements, at));
            number_store(x->type, elements, at, rounded(x->combine, x->type, total));
        }
    }
}

typedef struct {
    const Array *keys;
    int64_t offset;
    bool descending;
} Row;

static bool precedes(Type type, Number x, Number y) {
    if (type_is_float(type)) return isnan(y.real) ? !isnan(x.real) : x.real < y.real;
    return type == TYPE_U64 ? (uint64_t)x.integer < (uint64_t)y.integer : x.integer < y.integer;
}

static int compare_positions(const void *left, const void *right, void *context) {
    const Row *row = context;
    Type type = row->keys->type;
    int64_t i = *(const int64_t *)left, j = *(const int64_t *)right;
    Number x = number_load(type, row->keys->data, row->offset + i);
    Number y = number_load(type, row->keys->data, row->offset + j);
    int order = precedes(type, y, x) - precedes(type, x, y);
    if (!order) return (i > j) - (i < j);
    return row->descending ? -order : order;
}

static void run_sort(Machine *m, const Value *x, Array *result) {
    int64_t *kept = give_memory(m->g, result);
    if (!array_count(result)) return;
    Array keys = measure(m, x->body->type, &x->domain);
    int64_t length = keys.sizes[keys.rank - 1], count = result->sizes[keys.rank - 1];
    require(m, count <= length, "internal error: a sort keeps more positions than it has");
    fill(m, &keys, x->body);
    int64_t *positions = allocate(m, int64_t, length);
    for (int64_t row = 0; row < array_count(result) / count; row++) {
        for (int64_t k = 0; k < length; k++) positions[k] = k;
        qsort_r(positions, (size_t)length, sizeof *positions, compare_positions,
                &(Row){&keys, row * length, x->descending});
        memcpy(kept + row * count, positions, (size_t)count * sizeof *positions);
    }
}

static uint64_t true_lanes(Block *block, const Scalar *condition) {
    const Number *lanes = block_evaluate(block, block_prepare(block, condition), ALL_LANES);
    uint64_t holds = 0;
    for (int lane = 0; lane < block->count; lane++) holds |= (uint64_t)lanes[lane].integer << lane;
    return holds;
}

static Number in_lane(Block *block, const Scalar *x, int lane) {
    return block_evaluate(block, block_prepare(block, x), (uint64_t)1 << lane)[lane];
}

static void scatter_lane(Block *block, const Value *x, const Array *result, void *elements, int lane) {
    int64_t offset = 0;
    for (int axis = 0; axis < result->rank; axis++) {
        int64_t index = in_lane(block, x->extra.items[1 + axis], lane).integer;
        require(block->m, index >= 0 && index < result->sizes[axis],
                "internal error: a scatter is out of range");
        offset = offset * result->sizes[axis] + index;
    }
    Number update = in_lane(block, x->body, lane);
    if (x->combine)
        update = rounded(x->combine, x->type,
                         combined(x->combine, x->type, number_load(x->type, elements, offset), update));
    number_store(x->type, elements, offset, update);
}

static void run_scatter(Machine *m, const Value *x, Array *result) {
    const Array *base = map_get(m->arrays, x->base);
    void *elements = copy_elements(m->g, result, base->data);
    Array domain = measure(m, x->type, &x->domain);
    for (Block block = block_over(m, &domain, domain.rank - 1); block_next(&block);) {
        uint64_t active = true_lanes(&block, x->extra.items[0]);
        for (int lane = 0; lane < block.count; lane++)
            if (active >> lane & 1) scatter_lane(&block, x, result, elements, lane);
    }
}

static void run_size(Machine *m, const Value *x) {
    int64_t *size = fill(m, &(Array){TYPE_I64}, x->body);
    *size = *size > MAX_SIZE ? MAX_SIZE : *size < -MAX_SIZE ? -MAX_SIZE : *size;
    machine_bind(m, x->size, size);
    require(m, machine_evaluate(m, x->known), "internal error: %s is false for the size %" PRId64,
            expr_string(m->g->arith, x->known), *size);
}

static _Noreturn void fail_check(Block *block, const Value *x, int lane) {
    Graph *g = block->m->g;
    Vec(const char *) fillings = {0};
    each (shown, x->extra) push(g, &fillings, formatted(g, "%" PRId64, in_lane(block, *shown, lane).integer));
    g->job->where = origin_string(g, x->origin);
    fail(g, "%s", filled_message(g, x, fillings.items));
}

static void run_check(Machine *m, const Value *x) {
    Array domain = measure(m, TYPE_BOOL, &x->domain);
    for (Block block = block_over(m, &domain, domain.rank - 1); block_next(&block);) {
        uint64_t holds = true_lanes(&block, x->body);
        for (int lane = 0; lane < block.count; lane++)
            if (!(holds >> lane & 1)) fail_check(&block, x, lane);
    }
}

// Runs a value whose operands have run.
static void run(Machine *m, const Value *x) {
    if (x->op == OP_INPUT || x->op == OP_CELL) return;
    const char *where = m->job->where;
    if (x->origin) m->job->where = origin_string(m->g, x->origin);
    Array *result = keep(m, Array, measure(m, x->type, &x->shape));
    switch (x->op) {
    case OP_COMPUTE: fill(m, result, x->body); break;
    case OP_SCAN: run_scan(m, x, result); break;
    case OP_SORT: run_sort(m, x, result); break;
    case OP_SCATTER: run_scatter(m, x, result); break;
    case OP_SIZE: run_size(m, x); break;
    case OP_CHECK: run_check(m, x); break;
    default: result->data = x->data;
    }
    map_put(m->job, m->arrays, x, result);
    m->job->where = where;
}

// Control flow.

// The elements of a growing cell after `piece` is added.
static void append(Machine *m, const Value *cell, Array *piece) {
    const Array *before = map_get(m->arrays, cell), added = *piece;
    piece->sizes[0] += before->sizes[0];
    char *elements = give_memory(m->g, piece);
    if (array_count(before)) memcpy(elements, before->data, array_bytes(before));
    if (array_count(&added)) memcpy(elements + array_bytes(before), added.data, array_bytes(&added));
}

static void fill_cell(Machine *m, const Value *cell, Array *array) {
    map_put(m->job, m->arrays, cell, array);
    for (int axis = 0; axis < array->rank; axis++)
        if (is_own_size(cell, axis)) machine_bind(m, cell->shape.at[axis], &array->sizes[axis]);
}

static void pass(Machine *m, const Value *bound) {
    Value *const *cells = bound->flow->cells.items;
    Array *arrays = allocate(m, Array, bound->passed.count);
    for (int k = 0; k < bound->passed.count; k++) {
        arrays[k] = *(const Array *)map_get(m->arrays, bound->passed.items[k]);
        if (cells[k]->grows) append(m, cells[k], &arrays[k]);
    }
    for (int k = 0; k < bound->passed.count; k++) fill_cell(m, cells[k], &arrays[k]);
}

static void run_region(Machine *m, Value *const **next, bool runs);

static void run_if(Machine *m, const Value *x, Value *const **next, bool runs) {
    bool holds = runs && machine_evaluate(m, bound_expr(m->g, x));
    for (int side = 1; side >= 0; side--) {
        run_region(m, next, runs && holds == side);
        if (runs && holds == side) pass(m, (*next)[-1]);
    }
}

static void run_loop(Machine *m, const Value *x, Value *const **next) {
    int64_t count = machine_evaluate(m, bound_expr(m->g, x)), *counter = allocate(m, int64_t, 1);
    Value *const *body = *next;
    machine_bind(m, x->flow->counter, counter);
    pass(m, x);
    each (cell, x->flow->cells) {
        if (!(*cell)->grows) continue;
        fill_cell(m, *cell, keep(m, Array, {(*cell)->type, (*cell)->shape.rank}));
        fill_cell(m, *cell, keep(m, Array, measure(m, (*cell)->type, &(*cell)->shape)));
    }
    run_region(m, next, false);
    const Value *end = (*next)[-1];
    for (bool go_on = true; go_on && *counter < count; ++*counter) {
        run_region(m, &(Value *const *){body}, true);
        go_on = machine_evaluate(m, bound_expr(m->g, end));
        pass(m, end);
    }
}

// Runs or skips the next value, with all of its regions if it opens any.
static void run_next(Machine *m, Value *const **next, bool runs) {
    const Value *x = *(*next)++;
    if (x->op == OP_IF)
        run_if(m, x, next, runs);
    else if (x->op == OP_LOOP)
        runs ? run_loop(m, x, next) : run_region(m, next, false);
    else if (runs)
        run(m, x);
}

// Moves past the bound that ends the region.
static void run_region(Machine *m, Value *const **next, bool runs) {
    while (!ends_region(**next)) run_next(m, next, runs);
    ++*next;
}

// Whole graphs.

// Binds the dimension of an input's axis if this is the first to have it.
static void bind_dimension(Machine *m, const Port *port, int axis, int64_t size) {
    const Expr *variable = port->value->shape.at[axis];
    const Dimension *dimension = dimension_of(m->g, variable);
    if (!dimension || map_get(&m->variables, expr_as_atom(variable))) return;
    require(m, size >= dimension->low && size <= dimension->high,
            "axis %d of input '%s' is '%s', which must be from %" PRId64 " to %" PRId64
            ", but it has size %" PRId64,
            axis, port->name, dimension->name, dimension->low, dimension->high, size);
    machine_bind(m, variable, keep(m, int64_t, size));
}

static void bind_input(Machine *m, const Port *port, const Array *input) {
    const Value *x = port->value;
    require(m, input->type == x->type, "input '%s' must be %s, but it is %s", port->name, TYPES[x->type].name,
            TYPES[input->type].name);
    require(m, input->rank == x->shape.rank, "input '%s' must have shape %s, of rank %d, but it has rank %d",
            port->name, shape_string(m->g, &x->shape), x->shape.rank, input->rank);
    for (int axis = 0; axis < input->rank; axis++) {
        bind_dimension(m, port, axis, input->sizes[axis]);
        int64_t expected = machine_evaluate(m, x->shape.at[axis]);
        require(m, input->sizes[axis] == expected,
                "input '%s' must have shape %s, so axis %d must have size %" PRId64
                ", but it has size %" PRId64,
                port->name, shape_string(m->g, &x->shape), axis, expected, input->sizes[axis]);
    }
    map_put(m->job, m->arrays, x, input);
}

void interpret_graph(Graph *g, const Array *inputs, Array *outputs) {
    require(g, g->ranks.count == 1, "the interpreter runs one rank only");
    Map arrays = {0};
    Machine *m = machine_new(g, &arrays);
    if (g->seed) machine_bind(m, g->seed, keep(m, int64_t, 0));
    for (int k = 0; k < g->inputs.count; k++) bind_input(m, &g->inputs.items[k], &inputs[k]);
    Values order = graph_order(g);
    for (Value *const *next = order.items; order.count && next < order.items + order.count;)
        run_next(m, &next, true);
    each (output, g->outputs) *outputs++ = *(const Array *)map_get(&arrays, output->value);
}

// Constants.

// Stands in Graph.folded for the elements of a value that depends on an input or a size.
static const Array NOT_CONSTANT;

static bool mentions_only_axes(const Graph *g, const Scalar *x) {
    int axes = 0;
    for (int axis = 0; axis < MAX_RANK; axis++) axes += scalar_mentions(x, g->axes[axis]);
    return axes == x->variables.count;
}

// Whether a value is constant if its operands are.
static bool is_closed(const Graph *g, const Value *x) {
    if (x->op == OP_INPUT || x->op == OP_CELL || x->op == OP_RECEIVED || is_effect(x)) return false;
    if (shape_static_count(&x->shape) < 0 || shape_static_count(&x->domain) < 0) return false;
    each (scalar, x->extra)
        if (!mentions_only_axes(g, *scalar)) return false;
    return !x->body || mentions_only_axes(g, x->body);
}

static WalkStep folding_step(Graph *g, const Value *x) {
    const Array *folded = map_get(&g->folded, x);
    return folded == &NOT_CONSTANT || !is_closed(g, x) ? WALK_STOP : folded ? WALK_SKIP : WALK_ENTER;
}

// Nothing on the way to a value that is not constant is constant. That is remembered, so asking about each
// value of a chain takes linear time.
static void fold(Graph *g, Value *root) {
    Values order;
    if (!walk_values(g, (Values){&root, 1}, folding_step, &order)) {
        each (value, order) map_put(g->job, &g->folded, *value, &NOT_CONSTANT);
        return;
    }
    if (!allowance_spend(g, order)) return map_put(g->job, &g->folded, root, &NOT_CONSTANT);
    Machine *m = machine_new(g, &g->folded);
    each (next, order) run(m, *next);
}

const void *interpret_constant(Graph *g, Value *value) {
    if (!map_get(&g->folded, value)) fold(g, value);
    Array *result = map_get(&g->folded, value);
    if (!result->data) return NULL;
    if ((uintptr_t)result->data % ALIGNMENT) copy_elements(g, result, result->data);
    allowance_note_computed(g, result->data);
    return result->data;
}
