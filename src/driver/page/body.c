// The page's parts, except for the graph.
#include "driver/page/body.h"

#include <string.h>

#include "driver/report.h"

enum { SLOT_COLOURS = 6 }; // as in the style sheet

const char *escaped(Job *job, const char *text) {
    Text out = text_new(job);
    while (*text) {
        size_t plain = strcspn(text, "<>&\"");
        text_append(&out, text, plain);
        text += plain;
        if (*text) text_printf(&out, "&#%d;", *text++);
    }
    return text_string(&out);
}

static void name_port(Page *page, const Port *port) {
    const Storage *storage = storage_of(page->host->plan, port->value);
    if (storage && !map_get(&page->names, storage->tensor))
        map_put(page->job, &page->names, storage->tensor, port->name);
}

const char *tensor_name(Page *page, const Value *tensor) {
    const char *name = map_get(&page->names, tensor);
    if (name) return name;
    const Storage *storage = storage_of(page->host->plan, tensor);
    if (storage && storage->tensor != tensor)
        name = formatted(page, "%s'", tensor_name(page, storage->tensor));
    else if (tensor->op == OP_CONSTANT)
        name = formatted(page, "w%d", page->weights++);
    else
        name = formatted(page, "t%d", page->tensors++);
    map_put(page->job, &page->names, tensor, name);
    return name;
}

const char *storage_class(Page *page, const Storage *storage) {
    return storage->area == IN_SLOT ? formatted(page, "slot%d", (int)(storage->index % SLOT_COLOURS))
                                    : "port";
}

static const char *size_text(Page *page, int64_t bytes) {
    if (bytes < 1000) return formatted(page, "%d B", (int)bytes);
    return bytes < 1000000 ? formatted(page, "%.1f kB", (double)bytes / 1e3)
                           : formatted(page, "%.1f MB", (double)bytes / 1e6);
}

static void write_summary(Page *page) {
    const Host *host = page->host;
    html(page, "<nav><a href=#graph>Steps <b>%d</b></a>", host->steps.count);
    html(page, "<a href=#checks>Run-time checks <b>%d</b></a>", host->checks.count);
    html(page, "<a href=#memory>Weights <b>%s</b></a>", size_text(page, host->plan->weight_bytes));
    html(page, "<a href=#memory>Workspace slots <b>%d</b></a>", host->plan->slot_bytes.count);
    html(page, "<a href=#kernels>Kernels <b>%d</b></a></nav>\n", host->kernels.count);
}

static void write_ports(Page *page, const char *kind, const Ports *ports) {
    each (port, *ports) {
        html(page, "<tr><th>%s<td><code>%s</code>", port == ports->items ? kind : "",
             escaped(page->job, port->name));
        html(page, "<td><code>%s</code>\n", escaped(page->job, port_text(page->g, port->value)));
        name_port(page, port);
    }
}

static void write_signature(Page *page) {
    Graph *g = page->g;
    html(page, "<h2 id=signature>Signature</h2>\n<table>\n");
    write_ports(page, "inputs", &g->inputs);
    write_ports(page, "outputs", &g->outputs);
    each (dimension, g->dimensions) {
        const char *variable = expr_string(g->arith, dimension->variable);
        html(page, "<tr><th>%s<td><code>%s</code><td>from %lld %s",
             dimension == g->dimensions.items ? "dimensions" : "", escaped(page->job, dimension->name),
             (long long)dimension->low,
             dimension->high < MAX_SIZE ? formatted(page, "to %lld", (long long)dimension->high) : "up");
        if (strcmp(variable, dimension->name) != 0) html(page, "; written <code>%s</code> below", variable);
        html(page, "\n");
    }
    if (g->ranks.count > 1)
        html(page, "<tr><th>ranks<td>%d<td>where they differ, this page shows rank 0\n", g->ranks.count);
    html(page, "</table>\n");
}

static void write_checks(Page *page) {
    Graph *g = page->g;
    html(page, "<h2 id=checks>Run-time checks</h2>\n<p>%s\n",
         page->host->checks.count
             ? "These could not be proved, so each run checks them, as well as the signature."
             : "Every condition was proved. A run checks only the signature.");
    if (!page->host->checks.count) return;
    html(page, "<table>\n<tr><th>condition<th>or else<th>for\n");
    each (step, page->host->plan->steps) {
        const Value *check = step->effect;
        if (!check || check->op != OP_CHECK) continue;
        html(page, "<tr><td><code>%s</code>", escaped(page->job, described_condition(g, check)));
        html(page, "<td>%s", escaped(page->job, described_message(g, check)));
        html(page, "<td class=origin>%s\n", escaped(page->job, origin_string(g, check->origin)));
    }
    html(page, "</table>\n");
}

// For each slot, a bar for each of its tensors, over the steps during which that is live.
static const Text *slot_tracks(Page *page) {
    const Plan *plan = page->host->plan;
    Text *tracks = allocate(page, Text, plan->slot_bytes.count);
    for (int slot = 0; slot < plan->slot_bytes.count; slot++) tracks[slot] = text_new(page->job);
    double percent = 100.0 / plan->steps.count;
    each (temporary, plan->temporaries) {
        const Storage *storage = *temporary;
        if (storage->area != IN_SLOT) continue;
        const char *name = escaped(page->job, tensor_name(page, storage->tensor));
        text_printf(&tracks[storage->index],
                    "<a class=%s href=#step%d style=\"left:%.3f%%;width:%.3f%%\" title=\"%s: %s\">%s</a>",
                    storage_class(page, storage), storage->first_step, percent * storage->first_step,
                    percent * (storage->last_step + 1 - storage->first_step), name,
                    escaped(page->job, port_text(page->g, storage->tensor)), name);
    }
    return tracks;
}

static void write_memory(Page *page) {
    const Plan *plan = page->host->plan;
    html(page, "<h2 id=memory>Memory</h2>\n<p>%s\n",
         plan->slot_bytes.count
             ? "Temporaries that are never live together share a slot. Steps run from left to right."
             : "There are no temporaries.");
    const Text *tracks = slot_tracks(page);
    for (int slot = 0; slot < plan->slot_bytes.count; slot++)
        html(page, "<div class=slot><b>slot %d</b> <code>%s</code> bytes<div class=track>%s</div></div>\n",
             slot, escaped(page->job, expr_string(page->g->arith, plan->slot_bytes.items[slot])),
             text_string(&tracks[slot]));
}

static void write_source(Page *page, const char *name, const char *note, const char *source) {
    html(page, "<details><summary><code>%s</code> %s</summary><pre id=%s>%s</pre></details>\n", name, note,
         name, escaped(page->job, source));
}

static void write_kernels(Page *page) {
    html(page, "<h2 id=kernels>Kernels</h2>\n<p>Steps that are alike share a kernel.\n");
    each (entry, page->host->kernels) {
        const KernelSource *kernel = *entry;
        write_source(page, kernel->name,
                     formatted(page, "%d step%s", kernel->uses, kernel->uses == 1 ? "" : "s"), kernel->text);
    }
    write_source(page, "pliant_entry", "checks, sizes, memory and launches", page->host->entry);
}

void write_body(Page *page) {
    write_summary(page);
    write_signature(page);
    write_flow(page);
    write_checks(page);
    write_memory(page);
    write_kernels(page);
}
