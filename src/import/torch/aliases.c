// Gives views and ops in place their meaning in a graph whose values never change.
//
// Only a storage is ever written. A view that is read after a write is taken again, of the new value. A write
// to a view is a scatter, to the offsets that the same view takes of a tensor of offsets. So no view needs an
// inverse.
#include "import/torch/importer.h"

Tensor *storage_of(Tensor *tensor) { return tensor->base ? tensor->storage : tensor; }

static Call with_first_argument(const Call *c, Value *value) {
    Call copy = copy_of_call(c);
    copy.arguments.items[0].value = value;
    return copy;
}

// What a tensor would be if its storage held `whole`.
static Value *view_of(Graph *g, Tensor *tensor, Value *whole) {
    Tensors path = {0};
    for (; tensor->base; tensor = tensor->base)
        if (tensor->view) push(g, &path, tensor);
    while (path.count) {
        const Tensor *step = path.items[--path.count];
        Call again = with_first_argument(step->view, whole);
        lower_call(&again);
        whole = again.outputs[step->output];
    }
    return whole;
}

Value *tensor_read(Graph *g, Tensor *tensor) {
    const Tensor *storage = storage_of(tensor);
    require(g, !storage->shared_writes || *storage->shared_writes == storage->shared_writes_seen,
            "a write in place reaches a tensor through einsum, broadcast_tensors or resize_, which is not "
            "supported: clone the tensor first");
    if (tensor->writes != storage->writes) tensor->value = view_of(g, tensor, storage->value);
    tensor->writes = storage->writes;
    return tensor->value;
}

void become_alias(Tensor *alias, Tensor *tensor) {
    Json meta = alias->meta;
    *alias = *tensor;
    alias->meta = meta;
    if (!tensor->base) alias->base = alias->storage = tensor;
}

void tensor_write(Graph *g, Tensor *tensor, Value *value) {
    Tensor *storage = storage_of(tensor);
    for (const Tensor *step = tensor; step; step = step->base)
        require(g, !is_complex(g->job, step->meta), "writing to a complex tensor in place is not supported");
    ensure_shape(g, "what is written in place", value, tensor_read(g, tensor)->shape);
    value = op_cast(g, tensor->value->type, value);
    storage->value =
        op_put(g, storage->value, view_of(g, tensor, op_offsets(g, storage->value->shape)), value);
    storage->writes++;
    if (storage->shared_writes) storage->shared_writes_seen = ++*storage->shared_writes;
}

Value *write_through(Graph *g, Call *c, Lowering *view, Value *value) {
    Value *whole = c->arguments.items[0].value;
    Call offsets = with_first_argument(c, op_offsets(g, whole->shape));
    return op_put(g, whole, view(g, &offsets), op_cast(g, whole->type, value));
}

// The strides that place elements: those of the axes that were longer than 1.
static Integers used_strides(Job *job, Json meta, bool *in_order) {
    Layout layout = traced_layout(job, meta);
    Integers sizes = layout.sizes, strides = layout.strides;
    Integers used = {0};
    int64_t inner = 1;
    *in_order = true;
    for (int k = sizes.count - 1; k >= 0; k--) {
        if (sizes.items[k] == 1) continue;
        push(job, &used, strides.items[k]);
        *in_order &= inner <= 0 || strides.items[k] == inner;
        if (inner > 0 && __builtin_mul_overflow(inner, sizes.items[k], &inner)) inner = -1;
    }
    return used;
}

// A copy has another type, or lies in order where its source did not, or has the same shape in another order.
static bool was_copied(Call *c, const Tensor *source, const Tensor *result) {
    if (flag(c, "copy") || source->value->type != result->value->type) return true;
    bool source_in_order, result_in_order;
    Integers before = used_strides(c->job, source->meta, &source_in_order);
    Integers after = used_strides(c->job, result->meta, &result_in_order);
    if (result_in_order) return !source_in_order;
    if (!shape_same(&source->value->shape, &result->value->shape)) return false;
    for (int k = 0; k < before.count && k < after.count; k++)
        if (before.items[k] != after.items[k]) return true;
    return false;
}

void link_view(Call *c, int output) {
    Tensor *source = operand(c, "self"), *result = c->node->results.items[output];
    if (!source || !result->meta || (c->op->traits & MAY_COPY && was_copied(c, source, result))) return;
    result->base = c->op->traits & OF_STORAGE ? storage_of(source) : source;
    result->storage = storage_of(source);
    result->view = c;
    result->output = output;
    result->writes = storage_of(source)->writes;
}

void link_overlap(Call *c, int output, Tensor *source) {
    if (output >= c->node->results.count) return;
    Tensor *storage = storage_of(source), *result = c->node->results.items[output];
    if (!storage->shared_writes) storage->shared_writes = allocate(c, int, 1);
    result->shared_writes = storage->shared_writes;
    result->shared_writes_seen = *storage->shared_writes;
}
