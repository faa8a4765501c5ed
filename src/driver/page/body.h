// What the writers of the page's parts share.
#pragma once

#include "target/host.h"

typedef struct {
    Job *job;
    Graph *g;
    const Host *host;
    Text out;
    Map names;            // of values
    int tensors, weights; // that have been numbered so far
} Page;

#define html(page, ...) text_printf(&(page)->out, __VA_ARGS__)
// Text that stays text in an element or a quoted attribute. All that comes from a model goes through this.
const char *escaped(Job *job, const char *text);

// A port's own name, or else t0, t1, ... or w0, w1, ... in the order of first mention. It is not escaped.
const char *tensor_name(Page *page, const Value *tensor);
// The class that colours a tensor by where it lives.
const char *storage_class(Page *page, const Storage *storage);

// flow.c
void write_flow(Page *page);
// body.c
void write_body(Page *page);
