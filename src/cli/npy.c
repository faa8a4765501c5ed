// NumPy's .npy files: a magic string, a version, the length of a header that is a Python dict, and elements.
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

#define MAGIC "\x93NUMPY"
enum {
    MAGIC_BYTES = 6,
    NEWEST_VERSION = 3,
    LONGEST_HEADER = 1 << 20,
    HEADER_ALIGNMENT = 64,
    FIRST_READ = 1 << 20
};

// NumPy stores the types of ml_dtypes as void: two bytes are a bfloat16, and one is whatever is expected.
static const struct {
    char letter;
    DLDataTypeCode code;
    unsigned widths; // in bytes, as a set of bits
} KINDS[] = {
    {'b', kDLBool, 1},          {'i', kDLInt, 1 | 2 | 4 | 8}, {'u', kDLUInt, 1 | 2 | 4 | 8},
    {'f', kDLFloat, 2 | 4 | 8}, {'V', kDLBfloat, 1 | 2},
};
enum { KIND_COUNT = sizeof KINDS / sizeof *KINDS };

typedef struct {
    const char *path;
    FILE *file;
    const char *at; // in the header
    DLTensor *tensor;
    bool big_endian, fortran_order;
} Reader;

size_t element_bytes(DLDataType type) { return (type.bits + 7U) / 8; }

size_t dense_bytes(const DLTensor *tensor) {
    size_t bytes = element_bytes(tensor->dtype);
    for (int axis = 0; axis < tensor->ndim; axis++)
        if (__builtin_mul_overflow(bytes, tensor->shape[axis], &bytes)) bytes = SIZE_MAX;
    return bytes;
}

static _Noreturn void refuse(const Reader *reader, const char *why) {
    quit(EXIT_REFUSED, "cannot read %s: %s", reader->path, why);
}

static void close_file(void *file) { fclose(file); }

// The buffer grows with what arrives, so a header cannot make it huge by lying. A zero follows the bytes.
static char *read_bytes(const Reader *reader, size_t count) {
    char *bytes = NULL;
    size_t done = 0;
    do {
        size_t wanted = count - done < done + FIRST_READ ? count - done : done + FIRST_READ;
        char *larger = realloc(bytes, done + wanted + 1);
        if (!larger || fread(larger + done, 1, wanted, reader->file) < wanted) {
            const char *why = !larger || ferror(reader->file) ? strerror(errno) : "the file is truncated";
            free(larger ? larger : bytes);
            refuse(reader, why);
        }
        bytes = larger;
        done += wanted;
    } while (done < count);
    bytes[count] = 0;
    return until_exit(bytes, free);
}

static const char *read_header(const Reader *reader) {
    const char *start = read_bytes(reader, MAGIC_BYTES + 2);
    if (memcmp(start, MAGIC, MAGIC_BYTES) != 0) refuse(reader, "not a .npy file; write one with numpy.save");
    int version = (unsigned char)start[MAGIC_BYTES];
    if (version < 1 || version > NEWEST_VERSION) refuse(reader, new_text("unknown .npy version %d", version));
    uint32_t length = 0;
    size_t length_bytes = version == 1 ? 2 : 4;
    memcpy(&length, read_bytes(reader, length_bytes), length_bytes);
    if (length > LONGEST_HEADER) refuse(reader, "its header is too long");
    return read_bytes(reader, length);
}

static bool skip(Reader *reader, const char *token) {
    while (isspace((unsigned char)*reader->at)) reader->at++;
    if (strncmp(reader->at, token, strlen(token)) != 0) return false;
    reader->at += strlen(token);
    return true;
}

static void expect(const Reader *reader, bool condition) {
    if (!condition) refuse(reader, "its header is malformed");
}

static const char *parse_string(Reader *reader) {
    expect(reader, skip(reader, "'") || skip(reader, "\""));
    const char *begin = reader->at, *end = strchrnul(begin, begin[-1]);
    expect(reader, *end);
    reader->at = end + 1;
    return new_text("%.*s", (int)(end - begin), begin);
}

static void parse_type(Reader *reader) {
    if (skip(reader, "[")) refuse(reader, "it holds records; save an array of numbers");
    const char *descr = parse_string(reader), *type = descr + (*descr && strchr("<>|=", *descr));
    reader->big_endian = *descr == '>';
    for (int i = 0; i < KIND_COUNT; i++)
        for (unsigned width = 1; width <= 8; width *= 2)
            if (KINDS[i].widths & width && type[0] == KINDS[i].letter && type[1] == (char)('0' + width) &&
                !type[2]) {
                reader->tensor->dtype = (DLDataType){(uint8_t)KINDS[i].code, (uint8_t)(8 * width), 1};
                return;
            }
    refuse(reader, new_text("its elements are '%.20s'; save an array of bools, integers or floats", descr));
}

static void parse_shape(Reader *reader) {
    DLTensor *tensor = reader->tensor;
    expect(reader, !tensor->shape && skip(reader, "("));
    tensor->shape = new_items(strlen(reader->at), sizeof *tensor->shape);
    while (!skip(reader, ")")) {
        expect(reader, isdigit((unsigned char)*reader->at));
        char *end;
        tensor->shape[tensor->ndim++] = strtoll(reader->at, &end, 10);
        reader->at = end + (*end == 'L'); // as Python 2 wrote them
        expect(reader, skip(reader, ",") || *reader->at == ')');
    }
}

static void parse_header(Reader *reader) {
    expect(reader, skip(reader, "{"));
    while (!skip(reader, "}")) {
        const char *key = parse_string(reader);
        expect(reader, skip(reader, ":"));
        if (strcmp(key, "descr") == 0) {
            parse_type(reader);
        } else if (strcmp(key, "shape") == 0) {
            parse_shape(reader);
        } else {
            reader->fortran_order = skip(reader, "True");
            expect(reader,
                   strcmp(key, "fortran_order") == 0 && (reader->fortran_order || skip(reader, "False")));
        }
        expect(reader, skip(reader, ",") || *reader->at == '}');
    }
    expect(reader, reader->tensor->shape && reader->tensor->dtype.bits);
}

static void swap_bytes(char *elements, size_t bytes, size_t width) {
    for (char *element = elements; element < elements + bytes; element += width)
        for (size_t low = 0, high = width - 1; low < high; low++, high--) {
            char byte = element[low];
            element[low] = element[high];
            element[high] = byte;
        }
}

static void set_fortran_strides(DLTensor *tensor) {
    tensor->strides = new_items((size_t)tensor->ndim, sizeof *tensor->strides);
    for (int axis = 0; axis < tensor->ndim; axis++)
        tensor->strides[axis] = axis ? tensor->strides[axis - 1] * tensor->shape[axis - 1] : 1;
}

const DLTensor *npy_read(const char *path, DLDataType expected) {
    DLTensor *tensor = new_items(1, sizeof *tensor);
    tensor->device.device_type = kDLCPU;
    Reader reader = {.path = path, .file = fopen(path, "rbe"), .tensor = tensor};
    if (!reader.file) refuse(&reader, strerror(errno));
    until_exit(reader.file, close_file);
    reader.at = read_header(&reader);
    parse_header(&reader);
    bool one_byte = tensor->dtype.bits == 8 && element_bytes(expected) == 1;
    if (one_byte && tensor->dtype.code == kDLBfloat) tensor->dtype = expected;

    size_t bytes = dense_bytes(tensor);
    tensor->data = read_bytes(&reader, bytes);
    if (reader.big_endian) swap_bytes(tensor->data, bytes, element_bytes(tensor->dtype));
    if (reader.fortran_order && bytes) set_fortran_strides(tensor);
    return tensor;
}

static const char *header_for(const DLTensor *tensor) {
    int kind = 0, width = (int)element_bytes(tensor->dtype);
    while (kind < KIND_COUNT - 1 && (KINDS[kind].code != tensor->dtype.code || tensor->dtype.bits < 8))
        kind++;
    const char *shape = "";
    for (int axis = 0; axis < tensor->ndim; axis++)
        shape = new_text("%s%" PRId64 ", ", shape, tensor->shape[axis]);
    return new_text("{'descr': '%c%c%d', 'fortran_order': False, 'shape': (%s), }", width == 1 ? '|' : '<',
                    KINDS[kind].letter, width, shape);
}

// Copies the elements that start at `from` in row-major order, and returns where the copy ends.
static char *copy_elements(const DLTensor *tensor, int axis, const char *from, char *to) {
    int64_t width = (int64_t)element_bytes(tensor->dtype);
    if (axis >= tensor->ndim - 1)
        return mempcpy(to, from, (size_t)(width * (tensor->ndim ? tensor->shape[axis] : 1)));
    for (int64_t i = 0; i < tensor->shape[axis]; i++)
        to = copy_elements(tensor, axis + 1, from + i * tensor->strides[axis] * width, to);
    return to;
}

const void *npy_encode(const DLTensor *tensor, size_t *size) {
    const char *header = header_for(tensor);
    size_t prefix = MAGIC_BYTES + 4, data_offset = prefix + strlen(header) + 1, bytes = dense_bytes(tensor);
    data_offset += -data_offset % HEADER_ALIGNMENT;
    int length = (int)(data_offset - prefix);
    char *file = new_items(data_offset + bytes + 1, 1);
    sprintf(file, MAGIC "%c%c%c%c%-*s\n", 1, 0, length % 256, length / 256, length - 1, header);
    if (bytes) copy_elements(tensor, 0, tensor->data, file + data_offset);
    *size = data_offset + bytes;
    return file;
}
