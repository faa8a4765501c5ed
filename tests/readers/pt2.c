// Changes one value in an archive's JSON. The seeds' documents end with spaces, so a new one fits where the
// old one lay. They have no checksums, so the zip file around it stays as it is.
#include "harness.h"
#include "import/torch/archive.h"

enum { MOST_GROWTH = 16 };

// Where a value lies. The key of an item in a list is that of the list.
typedef struct {
    Json parent, value;
    const char *key;
    size_t index;
} Place;
typedef Vec(Place) Places;

static void find_places(Mutation *m, Json parent, const char *parent_key, Places *places) {
    const char *key;
    size_t index;
    Json value;
    json_object_foreach(parent, key, value) {
        push(m, places, (Place){parent, value, key});
        find_places(m, value, key, places);
    }
    json_array_foreach(parent, index, value) {
        push(m, places, (Place){parent, value, parent_key, index});
        find_places(m, value, parent_key, places);
    }
}

static Json changed_string(Mutation *m, Json string) {
    size_t size = json_string_length(string);
    uint8_t *bytes = memcpy(allocate(m, uint8_t, size + MOST_GROWTH), json_string_value(string), size);
    return json_stringn((const char *)bytes, LLVMFuzzerMutate(bytes, size, size + MOST_GROWTH));
}

// Returns a new reference, or null for a string that is not UTF-8.
static Json replacement(Mutation *m, Place place, Places places) {
    Places kin = {0};
    each (other, places)
        if (!strcmp(other->key, place.key) && json_typeof(other->parent) == json_typeof(place.parent))
            push(m, &kin, *other);
    if (!below(m, 16)) return json_deep_copy(any_of(m, places).value);
    if (json_is_boolean(place.value)) return json_boolean(json_is_false(place.value));
    if (json_is_integer(place.value)) return json_integer(any_number(m));
    if (json_is_real(place.value)) return json_real((double)any_number(m) / (1 + below(m, 2)));
    if (json_is_string(place.value) && !below(m, 3)) return changed_string(m, place.value);
    return json_deep_copy(any_of(m, kin).value);
}

static void change(Mutation *m, Json document) {
    Places places = {0};
    find_places(m, document, "", &places);
    require(m, places.count, "it is empty");
    Place place = any_of(m, places);
    // The traced shapes are most of a document, and little is read of them.
    for (int tries = 0; tries < 2 && !json_is_number(place.value); tries++) place = any_of(m, places);
    if (json_is_object(place.parent)) {
        json_object_set_new(place.parent, place.key, replacement(m, place, places));
        return;
    }
    switch (below(m, 5)) {
    case 0: json_array_remove(place.parent, place.index); break;
    case 1: json_array_insert(place.parent, place.index, place.value); break;
    default: json_array_set_new(place.parent, place.index, replacement(m, place, places));
    }
}

static void mutate(Job *job, void *argument) {
    Mutation *m = argument;
    text_append(&m->output, m->input.data, m->input.size);
    Archive archive = archive_read(job, (Bytes){text_string(&m->output), m->output.length});
    bool of_weights = json_object_size(archive.weights) && !below(m, 4);
    const char *name = of_weights ? "data/weights/model_weights_config.json" : "models/model.json";
    Bytes room = *archive_entry(&archive, name);
    Json document = of_weights ? parse_json(job, name, room) : archive.program;
    change(m, document);
    size_t length = json_dumpb(document, memset((void *)room.data, ' ', room.size), room.size, JSON_COMPACT);
    require(job, length <= room.size, "it does not fit");
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    return mutate_with(mutate, data, size, capacity, seed);
}
