// Reads the protobuf of an ONNX file, one message at a time. Weights stay where they are in the file.
#include <pb_common.h>
#include <pb_decode.h>
#include <string.h>

#include "base/text.h"
#include "import/onnx/model.h"
#include "import/onnx/onnx.h"
#include "onnx.pb.h"

enum { MAX_NESTING = 32, ONNX_FLOAT = 1, ONNX_INT64 = 7 };

typedef struct {
    Job *job;
    Bytes file;
    int depth, nodes;
    bool out_of_memory;
} Reader;

// Each occurrence of a field that has no fixed size.
typedef struct {
    Reader *reader;
    Vec(Bytes) pieces;
    Bytes latest;
} Field;

static _Noreturn void refuse(Reader *r, const char *reason) {
    const char *identity = onnx_identify(r->file);
    if (identity) fail(r, "this is not an ONNX model: it is %s", identity);
    fail(r, "this is not an ONNX model, or it is truncated or damaged (%s; the file has %zu bytes)", reason,
         r->file.size);
}

static void keep_latest(Job *job, void *argument) {
    Field *field = argument;
    Bytes piece = field->latest, file = field->reader->file;
    // nanopb passes a lone number in a buffer of its own.
    if ((uintptr_t)piece.data - (uintptr_t)file.data > file.size)
        piece.data = job_copy(job, piece.data, piece.size, 1);
    push(job, &field->pieces, piece);
}

static bool collect(pb_istream_t *stream, const pb_field_t *description, void **argument) {
    (void)description;
    Field *field = *argument;
    field->latest = (Bytes){stream->state, stream->bytes_left};
    field->reader->out_of_memory = !job_attempt(field->reader->job, keep_latest, field);
    return !field->reader->out_of_memory && pb_read(stream, NULL, stream->bytes_left);
}

static void *decode(Reader *r, Bytes bytes, const pb_msgdesc_t *schema, void *message) {
    pb_field_iter_t field;
    for (bool more = pb_field_iter_begin(&field, schema, message); more; more = pb_field_iter_next(&field))
        if (PB_ATYPE(field.type) == PB_ATYPE_CALLBACK)
            *(pb_callback_t *)field.pData = (pb_callback_t){{collect}, keep(r, Field, {r})};
    pb_istream_t stream = pb_istream_from_buffer(bytes.data, bytes.size);
    if (pb_decode(&stream, schema, message)) return message;
    if (r->out_of_memory) job_fail_again(r->job);
    refuse(r, PB_GET_ERROR(&stream));
}

#define DECODE(r, Message, bytes)                                                                            \
    ((const wire_##Message *)decode(r, bytes, wire_##Message##_fields, &(wire_##Message){0}))
#define PIECES(field) (((const Field *)(field).arg)->pieces)

static Bytes last(pb_callback_t field) {
    return PIECES(field).count ? PIECES(field).items[PIECES(field).count - 1] : (Bytes){"", 0};
}

static Bytes joined(Reader *r, pb_callback_t field) {
    if (PIECES(field).count <= 1) return last(field);
    Text all = text_new(r->job);
    each (piece, PIECES(field)) text_append(&all, piece->data, piece->size);
    return (Bytes){text_string(&all), all.length};
}

// A zero byte is spelled out, so that names that differ after one stay different.
static const char *string_of(Reader *r, Bytes bytes) {
    Text text = text_new(r->job);
    const char *rest = bytes.data, *end = rest + bytes.size;
    for (const char *zero; (zero = memchr(rest, 0, (size_t)(end - rest))); rest = zero + 1)
        text_printf(&text, "%s\\0", rest);
    text_append(&text, rest, (size_t)(end - rest));
    return text_string(&text);
}

static const char *read_string(Reader *r, pb_callback_t field) { return string_of(r, last(field)); }

static const char *read_domain(Reader *r, pb_callback_t field) {
    const char *domain = read_string(r, field);
    return strcmp(domain, "ai.onnx") ? domain : "";
}

static const char *read_op(Reader *r, pb_callback_t domain, pb_callback_t name, pb_callback_t overload) {
    const char *prefix = read_domain(r, domain), *suffix = read_string(r, overload);
    return formatted(r, "%s%s%s%s%s", prefix, *prefix ? "." : "", read_string(r, name), *suffix ? ":" : "",
                     suffix);
}

static Names read_names(Reader *r, pb_callback_t field) {
    Names names = {0};
    each (piece, PIECES(field)) push(r, &names, string_of(r, *piece));
    return names;
}

static const char *read_words(Reader *r, pb_callback_t field) {
    Text words = text_new(r->job);
    each (piece, PIECES(field)) text_printf(&words, "%s%s", words.length ? " " : "", string_of(r, *piece));
    return text_string(&words);
}

static void read_integers(Reader *r, pb_callback_t field, Integers *integers) {
    each (piece, PIECES(field)) {
        pb_istream_t stream = pb_istream_from_buffer(piece->data, piece->size);
        while (stream.bytes_left) {
            uint64_t bits = 0;
            if (!pb_decode_varint(&stream, &bits)) refuse(r, PB_GET_ERROR(&stream));
            push(r, integers, (int64_t)bits);
        }
    }
}

static OnnxTensor read_tensor(Reader *r, Bytes bytes) {
    const wire_Tensor *wire = DECODE(r, Tensor, bytes);
    OnnxTensor tensor = {read_string(r, wire->name), wire->type, .bytes = last(wire->raw),
                         .is_external = wire->is_external};
    read_integers(r, wire->sizes, &tensor.sizes);
    read_integers(r, wire->int32s, &tensor.numbers);
    read_integers(r, wire->int64s, &tensor.numbers);
    read_integers(r, wire->uint64s, &tensor.numbers);
    if (!tensor.bytes.size)
        tensor.bytes = joined(r, tensor.type == ONNX_FLOAT ? wire->floats : wire->doubles);

    tensor.location = tensor.offset = tensor.length = "";
    each (piece, PIECES(wire->external)) {
        const wire_Entry *entry = DECODE(r, Entry, *piece);
        const char *key = read_string(r, entry->key), *value = read_string(r, entry->value);
        if (!strcmp(key, "location")) tensor.location = value;
        if (!strcmp(key, "offset")) tensor.offset = value;
        if (!strcmp(key, "length")) tensor.length = value;
    }
    return tensor;
}

// A type is two numbers: that of its elements, and whether it is a sequence.
static void read_type(Reader *r, Bytes bytes, OnnxTensor *numbers) {
    const wire_Type *type = DECODE(r, Type, bytes);
    const wire_SequenceType *sequence = DECODE(r, SequenceType, joined(r, type->sequence));
    const wire_Type *item = DECODE(r, Type, joined(r, sequence->item));
    bool is_sequence = PIECES(type->sequence).count;
    push(r, &numbers->numbers, DECODE(r, TensorType, joined(r, (is_sequence ? item : type)->tensor))->type);
    push(r, &numbers->numbers, is_sequence);
    push(r, &numbers->sizes, numbers->numbers.count);
}

static OnnxTensor read_sparse_tensor(Reader *r, Bytes bytes) {
    const wire_SparseTensor *wire = DECODE(r, SparseTensor, bytes);
    const OnnxTensor *values = keep(r, OnnxTensor, read_tensor(r, joined(r, wire->values)));
    OnnxTensor tensor = {values->name, values->type, .values = values};
    tensor.indices = keep(r, OnnxTensor, read_tensor(r, joined(r, wire->indices)));
    read_integers(r, wire->sizes, &tensor.sizes);
    return tensor;
}

// The numbers of an attribute, as a tensor; NULL if it holds something else.
static const OnnxTensor *read_numbers(Reader *r, const wire_Attribute *wire, const char *name) {
    OnnxTensor tensor = {name, ONNX_INT64};
    switch (wire->kind) {
    case ATTRIBUTE_TENSOR: tensor = read_tensor(r, joined(r, wire->tensor)); break;
    case ATTRIBUTE_SPARSE_TENSOR: tensor = read_sparse_tensor(r, joined(r, wire->sparse_tensor)); break;
    case ATTRIBUTE_INT: push(r, &tensor.numbers, wire->integer); break;
    case ATTRIBUTE_TYPE: read_type(r, joined(r, wire->type), &tensor); break;
    case ATTRIBUTE_INTS:
        read_integers(r, wire->integers, &tensor.numbers);
        push(r, &tensor.sizes, tensor.numbers.count);
        break;
    case ATTRIBUTE_FLOAT:
        tensor = (OnnxTensor){name, ONNX_FLOAT, .bytes = {keep(r, float, wire->real), sizeof(float)}};
        break;
    case ATTRIBUTE_FLOATS:
        tensor = (OnnxTensor){name, ONNX_FLOAT, .bytes = joined(r, wire->reals)};
        push(r, &tensor.sizes, (int64_t)(tensor.bytes.size / sizeof(float)));
        break;
    default: return NULL;
    }
    return keep(r, OnnxTensor, tensor);
}

static OnnxGraph *read_graph(Reader *r, Bytes bytes);

static OnnxAttribute read_attribute(Reader *r, Bytes bytes) {
    const wire_Attribute *wire = DECODE(r, Attribute, bytes);
    OnnxAttribute attribute = {read_string(r, wire->name), .reference = read_string(r, wire->reference)};
    attribute.tensor = read_numbers(r, wire, attribute.name);
    if (wire->kind == ATTRIBUTE_STRING) attribute.text = read_string(r, wire->text);
    if (wire->kind == ATTRIBUTE_STRINGS) attribute.text = read_words(r, wire->texts);
    if (wire->kind == ATTRIBUTE_GRAPH) attribute.graph = read_graph(r, joined(r, wire->graph));
    return attribute;
}

static OnnxNode read_node(Reader *r, Bytes bytes) {
    const wire_Node *wire = DECODE(r, Node, bytes);
    OnnxNode node = {read_string(r, wire->name), read_op(r, wire->domain, wire->op, wire->overload),
                     read_names(r, wire->inputs), read_names(r, wire->outputs)};
    if (!*node.name && node.outputs.count) node.name = node.outputs.items[0];
    each (piece, PIECES(wire->attributes)) push(r, &node.attributes, read_attribute(r, *piece));
    return node;
}

static OnnxNodes read_nodes(Reader *r, pb_callback_t field) {
    require_node_count(r->job, r->nodes += PIECES(field).count);
    OnnxNodes nodes = {0};
    each (piece, PIECES(field)) push(r, &nodes, read_node(r, *piece));
    return nodes;
}

static OnnxInput read_input(Reader *r, Bytes bytes) {
    const wire_Port *port = DECODE(r, Port, bytes);
    const wire_Type *type = DECODE(r, Type, joined(r, port->type));
    const wire_TensorType *tensor = DECODE(r, TensorType, joined(r, type->tensor));
    const wire_Shape *shape = DECODE(r, Shape, joined(r, tensor->shape));
    OnnxInput input = {read_string(r, port->name), PIECES(type->tensor).count > 0,
                       PIECES(tensor->shape).count > 0, tensor->type};
    each (piece, PIECES(shape->sizes)) {
        const wire_Size *size = DECODE(r, Size, *piece);
        push(r, &input.sizes, (OnnxSize){size->has_value ? size->value : -1, read_string(r, size->name)});
    }
    return input;
}

static OnnxGraph *read_graph(Reader *r, Bytes bytes) {
    require(r, ++r->depth <= MAX_NESTING, "the model's graphs nest more than %d deep", MAX_NESTING);
    const wire_Graph *wire = DECODE(r, Graph, bytes);
    OnnxGraph *graph = keep(r, OnnxGraph, {read_nodes(r, wire->nodes)});
    each (piece, PIECES(wire->initializers)) push(r, &graph->initializers, read_tensor(r, *piece));
    each (piece, PIECES(wire->sparse_initializers))
        push(r, &graph->initializers, read_sparse_tensor(r, *piece));
    each (piece, PIECES(wire->inputs)) push(r, &graph->inputs, read_input(r, *piece));
    each (piece, PIECES(wire->outputs))
        push(r, &graph->outputs, read_string(r, DECODE(r, Port, *piece)->name));
    r->depth--;
    return graph;
}

// The version of the standard domain, if it is among these.
static void read_opset(Reader *r, pb_callback_t sets, int64_t *opset) {
    each (piece, PIECES(sets)) {
        const wire_OperatorSet *set = DECODE(r, OperatorSet, *piece);
        if (!*read_domain(r, set->domain)) *opset = set->version;
    }
}

static void read_function(Reader *r, Bytes bytes, OnnxModel *model) {
    const wire_Function *wire = DECODE(r, Function, bytes);
    OnnxFunction function = {read_op(r, wire->domain, wire->name, wire->overload),
                             read_names(r, wire->inputs), read_names(r, wire->outputs)};
    each (piece, PIECES(wire->defaults)) push(r, &function.defaults, read_attribute(r, *piece));
    function.nodes = read_nodes(r, wire->nodes);
    push(r, &model->functions, function);
    // The format wants its ops to mean the same at its opset as at the model's.
    if (!model->opset) read_opset(r, wire->operator_sets, &model->opset);
}

OnnxModel onnx_read(Job *job, Bytes file) {
    Reader *r = &(Reader){job, file};
    const wire_Model *wire = DECODE(r, Model, file);
    if (!PIECES(wire->graph).count) refuse(r, "it has no graph");
    if (!PIECES(wire->operator_sets).count) refuse(r, "it names no opset");
    OnnxModel model = {read_graph(r, joined(r, wire->graph))};
    read_opset(r, wire->operator_sets, &model.opset);
    each (piece, PIECES(wire->functions)) read_function(r, *piece, &model);
    return model;
}
