// ONNX's element types, and the elements of its tensors, inside the model's file or beside it.
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "import/onnx/importer.h"
#include "import/onnx/onnx.h"

// By ONNX's number. A name stands for a type that is not supported.
static const struct {
    Type type;
    const char *unsupported;
} ONNX_TYPES[] = {
    [0] = {.unsupported = "undefined"},
    [1] = {TYPE_F32},
    [2] = {TYPE_U8},
    [3] = {TYPE_I8},
    [4] = {TYPE_U16},
    [5] = {TYPE_I16},
    [6] = {TYPE_I32},
    [7] = {TYPE_I64},
    [8] = {.unsupported = "string"},
    [9] = {TYPE_BOOL},
    [10] = {TYPE_F16},
    [11] = {TYPE_F64},
    [12] = {TYPE_U32},
    [13] = {TYPE_U64},
    [14 ... 15] = {.unsupported = "complex"},
    [16] = {TYPE_BF16},
    [17] = {TYPE_F8E4M3FN},
    [18] = {TYPE_F8E4M3FNUZ},
    [19] = {TYPE_F8E5M2},
    [20] = {TYPE_F8E5M2FNUZ},
    [21] = {TYPE_U4},
    [22] = {TYPE_I4},
    [23] = {TYPE_F4E2M1FN},
    [24] = {TYPE_F8E8M0FNU},
    [25] = {TYPE_U2},
    [26] = {TYPE_I2},
    [27 ... 28] = {.unsupported = "6-bit float"},
};

Type onnx_type(Graph *g, int64_t number) {
    require(g, number >= 0 && number < COUNT_OF(ONNX_TYPES), "element type %" PRId64 " is unknown", number);
    require(g, !ONNX_TYPES[number].unsupported, "%s tensors are not supported",
            ONNX_TYPES[number].unsupported);
    return ONNX_TYPES[number].type;
}

Type type_or(Call *c, const char *name, Type otherwise) {
    return flag(c, name) ? onnx_type(c->g, constant_integer(c, name)) : otherwise;
}

// Only the text of a location is judged. Symbolic links are followed, since model caches are made of them.
static Bytes map_location(Importer *importer, const OnnxTensor *tensor) {
    const char *location = tensor->location;
    const Bytes *mapped = map_get_named(&importer->files, location);
    if (mapped) return *mapped;
    require(importer, importer->directory,
            "the tensor '%s' lies in another file, so compile the model from its path, not from memory",
            tensor->name);
    require(importer, *location && *location != '/' && !strstr(formatted(importer, "/%s/", location), "/../"),
            "the tensor '%s' lies at '%s', which is not a path inside the model's folder", tensor->name,
            location);
    Bytes file = file_map(importer->job, formatted(importer, "%s/%s", importer->directory, location));
    map_put_named(importer->job, &importer->files, location, keep(importer, Bytes, file));
    return file;
}

static size_t parse_bytes(Importer *importer, const OnnxTensor *tensor, const char *digits,
                          size_t otherwise) {
    if (!*digits) return otherwise;
    errno = 0;
    long long count = strtoll(digits, NULL, 10);
    require(importer, !digits[strspn(digits, "0123456789")] && !errno,
            "the tensor '%s' has '%s' for a number of bytes", tensor->name, digits);
    return (size_t)count;
}

static Bytes external_bytes(Importer *importer, const OnnxTensor *tensor, size_t expected) {
    Bytes file = map_location(importer, tensor);
    size_t offset = parse_bytes(importer, tensor, tensor->offset, 0);
    size_t length = parse_bytes(importer, tensor, tensor->length, expected);
    if (offset + length <= file.size) return (Bytes){(const char *)file.data + offset, length};
    const char *identity = onnx_identify(file);
    fail(importer, "the tensor '%s' needs %zu bytes of '%s', which has only %zu%s%s", tensor->name,
         offset + length, tensor->location, file.size, identity ? ": it is " : "", identity ? identity : "");
}

// Each number holds the bits of an element in its low bytes, even for a 16-bit float.
static Bytes pack_numbers(Graph *g, Integers numbers, size_t width) {
    char *bytes = job_alloc(g->job, (size_t)numbers.count, width);
    for (int k = 0; k < numbers.count; k++) memcpy(bytes + (size_t)k * width, &numbers.items[k], width);
    return (Bytes){bytes, (size_t)numbers.count * width};
}

// Generated code relies on a bool being 0 or 1.
static const void *strict_bools(Graph *g, Bytes bytes) {
    bool *bools = allocate(g, bool, bytes.size);
    for (size_t k = 0; k < bytes.size; k++) bools[k] = ((const char *)bytes.data)[k];
    return bools;
}

// The file has several elements in a byte, low bits first.
static const void *one_per_byte(Graph *g, Bytes bytes, size_t bits) {
    uint8_t *elements = allocate(g, uint8_t, bytes.size * 8 / bits);
    for (size_t bit = 0; bit < bytes.size * 8; bit += bits)
        elements[bit / bits] =
            (uint8_t)(((const uint8_t *)bytes.data)[bit / 8] >> bit % 8 & ((1U << bits) - 1));
    return elements;
}

// An index is a row of positions, or one offset.
static Value *import_sparse(Importer *importer, const OnnxTensor *tensor, Value *zeros) {
    Graph *g = importer->g;
    Value *indices = import_tensor(importer, tensor->indices), *base = zeros;
    if (indices->shape.rank == 1) {
        indices = op_unsqueeze(g, indices, one_axis(1));
        base = op_flatten(g, zeros, 0, zeros->shape.rank);
    }
    Value *dense = op_scatter_nd(g, base, indices, import_tensor(importer, tensor->values), MERGE_REPLACE);
    return op_fold(g, op_reshape(g, dense, zeros->shape));
}

Value *import_tensor(Importer *importer, const OnnxTensor *tensor) {
    Graph *g = importer->g;
    Type type = onnx_type(g, tensor->type);
    Shape shape = shape_of_ints(g, tensor->sizes.count, tensor->sizes.items);
    bool possible = shape_static_count(&shape) <= MAX_SIZE;
    each (size, tensor->sizes) possible &= *size >= 0 && *size <= MAX_SIZE;
    require(g, possible, "the tensor '%s' cannot have the shape %s", tensor->name, shape_string(g, &shape));
    if (tensor->values) return import_sparse(importer, tensor, op_zeros(g, type, shape));

    size_t width = (size_t)TYPES[type].bytes, bits = (size_t)TYPES[type].bits;
    size_t expected = ((size_t)shape_static_count(&shape) * bits + 7) / 8;
    Bytes bytes = tensor->is_external  ? external_bytes(importer, tensor, expected)
                  : tensor->bytes.size ? tensor->bytes
                                       : pack_numbers(g, tensor->numbers, width);
    require(g, bytes.size == expected, "the tensor '%s', of type %s%s, needs %zu bytes but has %zu",
            tensor->name, TYPES[type].name, shape_string(g, &shape), expected, bytes.size);
    if (bits < 8) return graph_constant(g, type, shape, one_per_byte(g, bytes, bits));
    return graph_constant(g, type, shape, type == TYPE_BOOL ? strict_bools(g, bytes) : bytes.data);
}
