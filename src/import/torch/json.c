// Reads JSON documents whose form is not to be trusted.
#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "import/torch/archive.h"

#define DAMAGED "the archive is damaged, or from a PyTorch that is too new: "

static void release(void *document) { json_decref(document); }

Json parse_json(Job *job, const char *name, Bytes text) {
    json_error_t error;
    errno = 0; // jansson blames the text for most allocations that fail
    Json document = json_loadb(text.data, text.size, 0, &error);
    require(job, document || errno != ENOMEM, "out of memory");
    require(job, document, DAMAGED "'%s' is not JSON: %s", name, error.text);
    job_defer(job, release, document);
    return document;
}

Json member(Job *job, Json object, const char *key) {
    Json found = json_object_get(object, key);
    require(job, found, DAMAGED "'%s' is missing", key);
    return found;
}

JsonList items(Job *job, Json array) {
    require(job, json_is_array(array), DAMAGED "expected a list");
    JsonList list = {0};
    for (size_t k = 0; k < json_array_size(array); k++) push(job, &list, json_array_get(array, k));
    return list;
}

const char *string_of(Job *job, Json string) {
    require(job, json_is_string(string), DAMAGED "expected a string");
    return json_string_value(string);
}

int64_t integer_of(Job *job, Json integer) {
    if (json_is_boolean(integer)) return json_is_true(integer);
    require(job, json_is_integer(integer), DAMAGED "expected an integer");
    return json_integer_value(integer);
}

double real_of(Job *job, Json real) {
    if (json_is_number(real)) return json_number_value(real);
    const char *word = string_of(job, real);
    if (!strcmp(word, "NaN")) return NAN;
    require(job, !strcmp(word + (*word == '-'), "Infinity"), DAMAGED "expected a number");
    return *word == '-' ? -INFINITY : INFINITY;
}

Variant variant_of(Job *job, Json object) {
    require(job, json_object_size(object) == 1, DAMAGED "expected an object with one member");
    void *only = json_object_iter(object);
    return (Variant){json_object_iter_key(only), json_object_iter_value(only)};
}

bool has_tag(Variant variant, const char *tag) { return !strcmp(variant.tag, tag); }
