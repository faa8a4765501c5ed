// Changes one field of a protobuf message, at any depth, and mends the lengths of those around it.
#include <pb_decode.h>
#include <pb_encode.h>

#include "harness.h"

enum { LONGEST_VARINT = 10, MOST_GROWTH = 16, DEEPEST = 64 };

typedef struct Field Field;
typedef Vec(Field *) Fields;

struct Field {
    uint32_t tag;
    pb_wire_type_t wire_type;
    int repeats;
    Bytes bytes;
    Fields fields;    // if the bytes read as a message
    uint64_t lineage; // a hash of its tag and its parent's. Fields that agree in it tend to be of one type
};

static bool read_payload(pb_istream_t *stream, Field *field) {
    uint32_t length = 0;
    if (field->wire_type == PB_WT_STRING && !pb_decode_varint32(stream, &length)) return false;
    const char *begin = stream->state;
    bool read = field->wire_type == PB_WT_STRING ? pb_read(stream, NULL, length)
                                                 : pb_skip_field(stream, field->wire_type);
    field->bytes = (Bytes){begin, (size_t)((const char *)stream->state - begin)};
    return read;
}

// Returns none unless all of the bytes are fields. They are also added to `all`, with those inside them.
static Fields read_fields(Mutation *m, const Field *parent, int depth, Fields *all) {
    Fields fields = {0};
    for (pb_istream_t stream = pb_istream_from_buffer(parent->bytes.data, parent->bytes.size);
         stream.bytes_left;) {
        Field *field = keep(m, Field, {.repeats = 1});
        if (!pb_decode_tag(&stream, &field->wire_type, &field->tag, &(bool){0}) || !field->tag ||
            !read_payload(&stream, field))
            return (Fields){0};
        field->lineage = hash_mix(hash_mix(parent->tag, field->tag), field->wire_type);
        push(m, &fields, field);
    }
    each (field, fields) {
        push(m, all, *field);
        if ((*field)->wire_type == PB_WT_STRING && depth < DEEPEST)
            (*field)->fields = read_fields(m, *field, depth + 1, all);
    }
    return fields;
}

static void write_varint(Text *out, uint64_t number) {
    pb_byte_t bytes[LONGEST_VARINT];
    pb_ostream_t stream = pb_ostream_from_buffer(bytes, sizeof bytes);
    pb_encode_varint(&stream, number);
    text_append(out, bytes, stream.bytes_written);
}

static void write_fields(Text *out, Fields fields) {
    each (next, fields) {
        const Field *field = *next;
        Text payload = text_new(out->job);
        write_fields(&payload, field->fields);
        if (!field->fields.count) text_append(&payload, field->bytes.data, field->bytes.size);
        for (int k = 0; k < field->repeats; k++) {
            write_varint(out, (uint64_t)field->tag << 3 | field->wire_type);
            if (field->wire_type == PB_WT_STRING) write_varint(out, payload.length);
            text_append(out, payload.bytes, payload.length);
        }
    }
}

static Bytes changed_payload(Mutation *m, const Field *field) {
    size_t size = field->bytes.size;
    Text payload = text_new(m->job);
    if (field->wire_type == PB_WT_VARINT || !below(m, 8)) {
        write_varint(&payload, (uint64_t)any_number(m));
        return (Bytes){payload.bytes, payload.length};
    }
    uint8_t *bytes = memcpy(allocate(m, uint8_t, size + MOST_GROWTH), field->bytes.data, size);
    // It may be a tensor of i64, such as a shape.
    if (size && size % sizeof(int64_t) == 0 && below(m, 4)) {
        ((int64_t *)bytes)[below(m, (int)(size / sizeof(int64_t)))] = any_number(m);
        return (Bytes){bytes, size};
    }
    return (Bytes){bytes, LLVMFuzzerMutate(bytes, size, size + MOST_GROWTH)};
}

static void mutate(Job *job, void *argument) {
    Mutation *m = argument;
    Fields all = {0}, kin = {0}, model = read_fields(m, &(Field){.bytes = m->input}, 0, &all);
    require(job, model.count, "it is not a message");
    Field *field = any_of(m, all);
    each (other, all)
        if ((*other)->lineage == field->lineage) push(m, &kin, *other);
    switch (below(m, 6)) {
    case 0: field->repeats = 0; break;
    case 1: field->repeats = 2 + below(m, 2) * below(m, 16); break;
    case 2: *field = (Field){field->tag, field->wire_type, 1, any_of(m, kin)->bytes}; break;
    default: *field = (Field){field->tag, field->wire_type, 1, changed_payload(m, field)};
    }
    write_fields(&m->output, model);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    return mutate_with(mutate, data, size, capacity, seed);
}
