// A .pt2 file, as it is written: a zip archive of JSON documents and raw storages.
#pragma once

#include <jansson.h>

#include "base/containers.h"
#include "base/file.h"

#define EXPORT_AGAIN                                                                                         \
    "export the model with torch.export.export and torch.export.save, in PyTorch 2.9 or later"

typedef json_t *Json;
typedef Vec(Json) JsonList;

typedef struct {
    Job *job;
    Map entries; // by their names under the root folder
    Json program;
    Json weights, constants; // where each tensor is stored, by its name in the module
} Archive;

// The file (archive.c).

Archive archive_read(Job *job, Bytes file);
// NULL if there is none. One that does not match its checksum fails the job.
const Bytes *archive_entry(Archive *archive, const char *name);
// The storage of a parameter, a buffer or a constant, and in `meta` how the tensor lies in it.
Bytes archive_storage(Archive *archive, const char *name, Json *meta);

// JSON (json.c). A part that is missing, or of another kind, fails the job.

Json parse_json(Job *job, const char *name, Bytes text);
Json member(Job *job, Json object, const char *key);
JsonList items(Job *job, Json array);
const char *string_of(Job *job, Json string);
int64_t integer_of(Job *job, Json integer);
double real_of(Job *job, Json real);
// PyTorch writes a union as an object with one member.
typedef struct {
    const char *tag;
    Json content;
} Variant;
Variant variant_of(Job *job, Json object);
bool has_tag(Variant variant, const char *tag);
