#include "loops/kernel.h"

#include "ir/transform.h"

Kernel *kernel_new(Graph *g, const char *name) {
    return keep(g, Kernel,
                {g->job, g, name, g->origin, .tasks = expr_int(g->arith, 0), .work = expr_int(g->arith, 1)});
}

const Expr *kernel_variable(Kernel *k, const char *name) {
    return expr_variable(k->g->arith, formatted(k, "$%s", name));
}

static Buffer *add_buffer(Kernel *k, Type type, Buffer fields) {
    Shape shape = {1, {expr_int(k->g->arith, MAX_SIZE)}};
    fields.elements = (Value){OP_INPUT, type, shape, shape};
    Buffer *buffer = keep(k, Buffer, fields);
    push(k, &k->buffers, buffer);
    map_put(k->job, &k->buffers_by_value, &buffer->elements, buffer);
    if (buffer->tensor) map_put(k->job, &k->buffers_by_value, buffer->tensor, buffer);
    return buffer;
}

// Numbers the buffers that have the same role.
static const char *next_name(Kernel *k, const char *role) {
    int count = 0;
    each (buffer, k->buffers) count += (*buffer)->tensor && (*buffer)->name[0] == role[0];
    return formatted(k, "%s%d", role, count);
}

Buffer *kernel_parameter(Kernel *k, Value *tensor) {
    Buffer *buffer = map_get(&k->buffers_by_value, tensor);
    if (buffer) return buffer;
    const char *name = next_name(k, tensor->op == OP_CONSTANT ? "weight" : "in");
    return add_buffer(k, tensor->type, (Buffer){.name = name, .tensor = tensor});
}

void kernel_keep_local(Kernel *k, Value *tensor, int dropped_axes) {
    Shape rest = {0};
    for (int axis = dropped_axes; axis < tensor->shape.rank; axis++)
        shape_append(k->g, &rest, tensor->shape.at[axis]);
    add_buffer(k, tensor->type,
               (Buffer){.name = next_name(k, "local"), tensor, shape_count(k->g, &rest), dropped_axes, true});
}

Buffer *kernel_scratch(Kernel *k, const char *name, Type type, const Expr *count) {
    return add_buffer(k, type, (Buffer){.name = name, .count = count, .written = true});
}

static const Scalar *element_at(Kernel *k, Buffer *buffer, const Scalar *offset) {
    return scalar_build(k->g,
                        (Scalar){SCALAR_LOAD, .count = 1, .args = &offset, .source = &buffer->elements});
}

const Scalar *element(Kernel *k, Buffer *buffer, const Expr *offset) {
    return element_at(k, buffer, scalar_index(k->g, offset));
}

// The offset is one expression plus a term for each index that depends on data.
static const Scalar *flatten_load(Graph *g, const Scalar *x, void *context) {
    Kernel *k = context;
    if (!x->source) return x;
    Buffer *buffer = kernel_parameter(k, x->source);
    if (x->source == &buffer->elements) return x;
    const Expr *stride = expr_int(g->arith, 1), *symbolic = expr_int(g->arith, 0);
    const Scalar *gathered = scalar_index(g, symbolic);
    for (int axis = x->count - 1; axis >= buffer->dropped_axes; axis--) {
        if (expr_is(x->source->shape.at[axis], 1)) continue; // no loop defines its variable
        const Expr *index = scalar_expr(g, x->args[axis]);
        if (index)
            symbolic = expr_add(g->arith, symbolic, expr_mul(g->arith, index, stride));
        else
            gathered = scalar_binary(
                g, FN_ADD, scalar_binary(g, FN_MUL, x->args[axis], scalar_index(g, stride)), gathered);
        stride = expr_mul(g->arith, stride, x->source->shape.at[axis]);
    }
    return element_at(k, buffer, scalar_binary(g, FN_ADD, gathered, scalar_index(g, symbolic)));
}

const Scalar *kernel_flatten(Kernel *k, const Scalar *x) {
    return scalar_simplify(k->g, scalar_rewrite(k->g, x, flatten_load, k));
}

Shape loop_position(Graph *g, const Shape *shape) {
    Shape position = axes_of(g, shape->rank);
    for (int axis = 0; axis < shape->rank; axis++)
        if (expr_is(shape->at[axis], 1)) position.at[axis] = expr_int(g->arith, 0);
    return position;
}

const Scalar *stored_element(Graph *g, Value *tensor) {
    Shape position = loop_position(g, &tensor->shape);
    const Scalar *indices[MAX_RANK];
    for (int axis = 0; axis < position.rank; axis++) indices[axis] = scalar_index(g, position.at[axis]);
    return scalar_build(g, (Scalar){SCALAR_LOAD, .count = position.rank, .args = indices, .source = tensor});
}

const Scalar *kernel_result(Kernel *k, Value *tensor) {
    if (!map_get(&k->buffers_by_value, tensor))
        add_buffer(k, tensor->type, (Buffer){.name = next_name(k, "out"), tensor, .written = true});
    return stored_element(k->g, tensor);
}

void assume_statement(Graph *g, const Statement *statement) {
    Arith *a = g->arith;
    if (statement->kind == STATEMENT_IF && statement->value->index) assume(a, statement->value->index);
    if (statement->parameters)
        enter_ranges(g, statement->parameters->variables.at, &statement->parameters->extents);
    if (!statement->variable) return;
    assume(a, expr_le(a, statement->begin, statement->variable));
    assume(a, expr_lt(a, statement->variable, statement->end));
}

static Statement *add_statement(Kernel *k, Statement fields) {
    fields.parent = k->open;
    Statement *statement = keep(k, Statement, fields);
    if (k->open) push(k, &k->open->body, statement);
    return statement;
}

static const Expr *open_statement(Kernel *k, Statement fields) {
    fields.facts = facts_enter(k->g->arith);
    k->open = add_statement(k, fields);
    assume_statement(k->g, k->open);
    return fields.variable;
}

void end(Kernel *k) {
    facts_leave(k->g->arith, k->open->facts);
    k->open = k->open->parent;
}

void end_kernel(Kernel *k) {
    while (k->open) end(k);
}

static const Expr *begin_range(Kernel *k, StatementKind kind, const Expr *variable, const Expr *from,
                               const Expr *to) {
    Arith *a = k->g->arith;
    return open_statement(k, (Statement){kind, variable, expr_simplify(a, from), expr_simplify(a, to)});
}

const Expr *begin_loop(Kernel *k, const Expr *variable, const Expr *from, const Expr *to) {
    return begin_range(k, STATEMENT_LOOP, variable, from, to);
}

const Expr *begin_vector_loop(Kernel *k, const Expr *variable, const Expr *from, const Expr *to) {
    return begin_range(k, STATEMENT_VECTOR_LOOP, variable, from, to);
}

const Expr *begin_tasks(Kernel *k, const Expr *tasks, const Expr *work) {
    k->work = expr_simplify(k->g->arith, work);
    k->task = begin_loop(k, kernel_variable(k, "task"), expr_int(k->g->arith, 0), tasks);
    k->root = k->open;
    k->tasks = k->root->end;
    return k->task;
}

void begin_if(Kernel *k, const Scalar *condition) {
    open_statement(k, (Statement){STATEMENT_IF, .value = kernel_flatten(k, condition)});
}

static void define(Kernel *k, const Expr *variable, const Scalar *value, const Expr *from, const Expr *to) {
    assume_statement(k->g, add_statement(k, (Statement){STATEMENT_LET, variable, from, to, value}));
}

const Expr *let(Kernel *k, const char *name, const Expr *value, const Expr *from, const Expr *to) {
    value = expr_simplify(k->g->arith, value);
    if (expr_is_constant(value)) return value;
    const Expr *variable = kernel_variable(k, name);
    define(k, variable, scalar_index(k->g, value), from, to);
    return variable;
}

const Expr *let_loaded(Kernel *k, const char *name, const Scalar *value, const Expr *extent) {
    const Expr *variable = kernel_variable(k, name);
    define(k, variable, kernel_flatten(k, value), expr_int(k->g->arith, 0), extent);
    return variable;
}

void let_axes(Kernel *k, const Axes *axes, const Expr *offset) {
    Shape position = shape_simplify(k->g, unflatten(k->g, offset, &axes->extents));
    for (int axis = 0; axis < position.rank; axis++)
        define(k, axes->variables.at[axis], scalar_index(k->g, position.at[axis]), expr_int(k->g->arith, 0),
               axes->extents.at[axis]);
}

void store_all(Kernel *k, int count, const Scalar *const *places, const Scalar *const *values) {
    Statement *statement = add_statement(k, (Statement){STATEMENT_STORE});
    for (int at = 0; at < count; at++) {
        push(k, &statement->places, kernel_flatten(k, places[at]));
        push(k, &statement->values, kernel_flatten(k, values[at]));
    }
}

void store(Kernel *k, const Scalar *place, const Scalar *value) { store_all(k, 1, &place, &value); }

void emit_call(Kernel *k, const Scalar *place, const char *function, int count, const Argument *arguments) {
    Statement *statement = add_statement(k, (Statement){STATEMENT_CALL, .function = function});
    if (place) push(k, &statement->places, kernel_flatten(k, place));
    for (int at = 0; at < count; at++) {
        Argument argument = arguments[at];
        if (argument.value) argument.value = kernel_flatten(k, argument.value);
        push(k, &statement->arguments, argument);
    }
}

void emit_return(Kernel *k) { add_statement(k, (Statement){STATEMENT_RETURN}); }

Buffer *begin_function(Kernel *k, const char *name, Axes parameters, const Type *operand) {
    Buffer *buffer = operand ? add_buffer(k, *operand, (Buffer){.name = "operand"}) : NULL;
    k->buffers.count -= buffer != NULL; // it is the function's, and not the kernel's
    open_statement(k, (Statement){STATEMENT_FUNCTION, .function = name,
                                  .parameters = keep(k, Axes, parameters), .operand = buffer});
    return buffer;
}

Argument end_function(Kernel *k, const Scalar *result) {
    Argument argument = {.function = k->open->function};
    k->open->value = result ? kernel_flatten(k, result) : NULL;
    end(k);
    return argument;
}

static void collect_from_scalar(const Kernel *k, const Scalar *x, Exprs *variables) {
    if (x)
        each (variable, x->variables) push(k, variables, *variable);
}

static void collect_from_statement(const Kernel *k, const Statement *s, Exprs *variables) {
    if (s->variable) {
        expr_collect_variables(k->g->arith, s->begin, variables);
        expr_collect_variables(k->g->arith, s->end, variables);
    }
    collect_from_scalar(k, s->value, variables);
    each (place, s->places) collect_from_scalar(k, *place, variables);
    each (value, s->values) collect_from_scalar(k, *value, variables);
    each (argument, s->arguments) collect_from_scalar(k, argument->value, variables);
    each (inner, s->body) collect_from_statement(k, *inner, variables);
}

Exprs kernel_variables(const Kernel *k) {
    Exprs variables = {0};
    if (k->condition) expr_collect_variables(k->g->arith, k->condition, &variables);
    if (k->used_threads) expr_collect_variables(k->g->arith, k->used_threads, &variables);
    if (k->limit) expr_collect_variables(k->g->arith, k->limit, &variables);
    if (k->routine)
        each (size, k->routine->sizes) expr_collect_variables(k->g->arith, *size, &variables);
    if (k->root) collect_from_statement(k, k->root, &variables);
    return variables;
}
