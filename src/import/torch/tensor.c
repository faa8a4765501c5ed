// Tensors as the file describes and stores them.
#include <inttypes.h>
#include <string.h>

#include "import/torch/importer.h"

// The complex types come in the same order as the floats that they are made of.
enum { LAYOUT_STRIDED = 7, FIRST_FLOAT = 6, FIRST_COMPLEX = 9, LAST_COMPLEX = 11 };

static Type torch_type(Graph *g, int64_t number) {
    static const struct {
        int64_t number;
        Type type;
    } NUMBERS[] = {{1, TYPE_U8},   {2, TYPE_I8},   {3, TYPE_I16}, {4, TYPE_I32},   {5, TYPE_I64},
                   {6, TYPE_F16},  {7, TYPE_F32},  {8, TYPE_F64}, {12, TYPE_BOOL}, {13, TYPE_BF16},
                   {28, TYPE_U16}, {34, TYPE_U32}, {35, TYPE_U64}};
    for (int k = 0; k < COUNT_OF(NUMBERS); k++)
        if (NUMBERS[k].number == number) return NUMBERS[k].type;
    require(g, number < 29 || number > 33, "8-bit floats are not supported");
    fail(g, "PyTorch's element type %" PRId64 " is not supported", number);
}

Type number_type(const char *tag) {
    return strstr(tag, "float") ? TYPE_F64 : strstr(tag, "bool") ? TYPE_BOOL : TYPE_I64;
}

static int64_t type_number(Job *job, Json meta) { return integer_of(job, member(job, meta, "dtype")); }

bool is_complex(Job *job, Json meta) {
    return meta && type_number(job, meta) >= FIRST_COMPLEX && type_number(job, meta) <= LAST_COMPLEX;
}

Type element_type(Graph *g, Json meta) {
    require(g, integer_of(g->job, member(g->job, meta, "layout")) == LAYOUT_STRIDED,
            "sparse tensors are not supported");
    int64_t number = type_number(g->job, meta);
    return torch_type(g, is_complex(g->job, meta) ? number - FIRST_COMPLEX + FIRST_FLOAT : number);
}

Type traced_type(Graph *g, Json meta) {
    require(g, !is_complex(g->job, meta),
            "inputs and weights cannot hold complex numbers: use torch.view_as_real");
    return element_type(g, meta);
}

static int64_t traced_integer(Job *job, Json size) {
    Json hint = json_object_get(json_object_get(size, "as_expr"), "hint");
    Json number = json_object_get(hint ? hint : size, "as_int");
    return number ? integer_of(job, number) : -1;
}

static Integers traced_integers(Job *job, Json meta, const char *key) {
    JsonList sizes = items(job, member(job, meta, key));
    Integers integers = {0};
    each (size, sizes) push(job, &integers, traced_integer(job, *size));
    return integers;
}

Layout traced_layout(Job *job, Json meta) {
    Layout layout = {traced_integers(job, meta, "sizes"), traced_integers(job, meta, "strides")};
    require(job, layout.sizes.count == layout.strides.count, "a tensor must have one stride for each size");
    return layout;
}

static Shape stored_shape(Graph *g, const char *what, Integers sizes) {
    each (size, sizes) require(g, *size >= 0 && *size <= MAX_SIZE, "its %s are out of range", what);
    return shape_of_ints(g, sizes.count, sizes.items);
}

Value *import_stored(Graph *g, Archive *archive, const char *name) {
    Json meta = NULL;
    Bytes storage = archive_storage(archive, name, &meta);
    Type type = traced_type(g, meta);
    Layout layout = traced_layout(g->job, meta);
    Shape shape = stored_shape(g, "sizes", layout.sizes),
          strides = stored_shape(g, "strides", layout.strides);
    int64_t count = shape_static_count(&shape);
    int64_t offset = traced_integer(g->job, member(g->job, meta, "storage_offset"));
    int64_t stored = (int64_t)storage.size / TYPES[type].bytes;
    if (!count) return op_zeros(g, type, shape);
    require(g, offset >= 0 && offset < stored && count <= MAX_SIZE,
            "it does not lie in its storage, which a model on the meta device leaves empty");

    const char *data = (const char *)storage.data + offset * TYPES[type].bytes;
    bool in_order = count <= stored - offset;
    for (int k = 0; k < shape.rank; k++) {
        Shape inner = shape_part(&shape, k + 1, shape.rank);
        in_order &= expr_is(shape.at[k], 1) || expr_is(strides.at[k], shape_static_count(&inner));
    }
    if (in_order) return graph_constant(g, type, shape, data);
    Value *rest = graph_constant(g, type, shape_filled(g, 1, stored - offset), data);
    return op_fold(g, op_strided(g, rest, shape, strides, expr_int(g->arith, 0)));
}
