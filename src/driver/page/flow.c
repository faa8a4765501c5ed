// The fused graph, as a grid with a row for each step. To the left of the rows, a bracket leads from the step
// that wrote a tensor to each that reads it. The browser sizes the rows, so no layout is computed here.
#include "driver/page/body.h"

#include "ir/exchange.h"
#include "ir/flow.h"
#include "ir/text_form.h"

enum { LANE_COUNT = 12 }; // brackets that can lie side by side; the outermost lane takes all the rest

typedef struct {
    int end; // the row at which its latest bracket ends
    const Storage *carries;
} Lane;

typedef struct {
    Page *page;
    int row;
    Map writers; // the row that last wrote each storage
    Lane lanes[LANE_COUNT];
} Drawing;

static void note_written(Drawing *d, const Value *tensor) {
    const Storage *storage = storage_of(d->page->host->plan, tensor);
    if (storage) map_put(d->page->job, &d->writers, storage, keep(d->page, int, d->row));
}

// Lane 0 is the straight line to the next row.
static int take_lane(Drawing *d, const Storage *storage, int from) {
    if (from + 1 == d->row) return 0;
    int lane = 1;
    while (lane < LANE_COUNT - 1 && d->lanes[lane].end > from && d->lanes[lane].carries != storage) lane++;
    d->lanes[lane] = (Lane){d->row, storage};
    return lane;
}

static void write_edge(Drawing *d, const Value *tensor) {
    const Storage *storage = storage_of(d->page->host->plan, tensor);
    const int *from = storage ? map_get(&d->writers, storage) : NULL;
    if (from)
        html(d->page, "<i class=%s style=\"grid-row:%d/%d;--lane:%d\"></i>", storage_class(d->page, storage),
             *from, d->row, take_lane(d, storage, *from));
}

static void write_tensor(Drawing *d, const Value *tensor) {
    Page *page = d->page;
    const Storage *storage = storage_of(d->page->host->plan, tensor);
    const char *name = escaped(page->job, tensor_name(page, tensor));
    html(page, "<code class=\"tensor %s\"><b>%s</b> %s</code>",
         storage ? storage_class(page, storage) : "port", name,
         escaped(page->job, port_text(page->g, tensor)));
}

// An input gets its row just before it is first read, which keeps the brackets short.
static void introduce_input(Drawing *d, const Value *tensor) {
    const Storage *storage = storage_of(d->page->host->plan, tensor);
    if (!storage || storage->area != IN_INPUT || map_get(&d->writers, storage)) return;
    html(d->page, "<div style=grid-row:%d><span class=kind>input</span>", ++d->row);
    write_tensor(d, storage->tensor);
    html(d->page, "</div>\n");
    note_written(d, tensor);
}

static const char *name_in_formula(const Value *value, void *page) { return tensor_name(page, value); }

static void write_formula(Page *page, const Value *value) {
    if (!value->body && !is_bound(value)) return; // a schedule's own buffer

    Text text = text_new(page->job);
    value_print(page->g, &text, value, name_in_formula, page);
    html(page, "<pre%s>%s</pre>", is_bound(value) ? " class=bound" : "",
         escaped(page->job, text_string(&text)));
}

static void write_kernel(Drawing *d, const Kernel *kernel, const Value *report) {
    Page *page = d->page;
    const KernelSource *source = map_get(&page->host->sources, kernel);
    if (source)
        html(page, "<a class=kind href=#%s>%s</a>", source->name, source->name);
    else
        html(page, "<span class=kind>%s</span>",
             kernel->routine  ? kernel->name
             : kernel->copied ? "in place"
                              : "empty");
    each (buffer, kernel->buffers)
        if ((*buffer)->written && !(*buffer)->count && (*buffer)->tensor != report)
            write_tensor(d, (*buffer)->tensor);
    if (kernel->condition)
        html(page, "<code>if %s</code>", escaped(page->job, expr_string(page->g->arith, kernel->condition)));
}

static const char *effect_kind(const Value *effect) {
    if (effect->exchange) return "exchange";
    return effect->op == OP_CHECK ? "check" : effect->op == OP_SIZE ? "size" : "control";
}

// All that it reads or updates.
static Values operands_of(Page *page, const Step *step) {
    Values operands = {0};
    each (tensor, step->passed) push(page, &operands, *tensor);
    if (step->kernel)
        each (buffer, step->kernel->buffers)
            if (!(*buffer)->count) push(page, &operands, (*buffer)->tensor);
    return operands;
}

static void write_step(Drawing *d, const Step *step) {
    Page *page = d->page;
    Values operands = operands_of(page, step);
    each (operand, operands) introduce_input(d, *operand);
    d->row++;
    if (step->report) map_put(page->job, &page->names, step->report, "report");
    each (operand, operands) write_edge(d, *operand);

    html(page, "<div id=step%d style=grid-row:%d>", (int)(step - page->host->plan->steps.items), d->row);
    if (step->kernel)
        write_kernel(d, step->kernel, step->report);
    else
        html(page, "<span class=kind>%s</span>", effect_kind(step->effect));
    const Origin *origin = step->kernel ? step->kernel->origin : step->effect->origin;
    if (origin)
        html(page, "<span class=origin>%s</span>", escaped(page->job, origin_string(page->g, origin)));
    if (step->kernel)
        each (buffer, step->kernel->buffers) {
            if (!(*buffer)->written || !(*buffer)->tensor) continue;
            write_formula(page, (*buffer)->tensor);
            note_written(d, (*buffer)->tensor);
        }
    if (step->effect) write_formula(page, step->effect);
    if (step->effect && step->effect->exchange) note_written(d, step->effect->exchange->result);
    if (step->effect && is_bound(step->effect))
        each (cell, step->effect->flow->cells) note_written(d, *cell);
    html(page, "</div>\n");
}

void write_flow(Page *page) {
    html(
        page,
        "<h2 id=graph>Fused graph</h2>\n<p>Each row is a step, with all that was fused into it. Lines follow "
        "tensors, in the colour of their slot. w0, w1, ... are weights, and t0' is a reshaped view of t0.\n");
    if (page->g->padding_note) html(page, "<p>Padding: %s\n", escaped(page->job, page->g->padding_note));
    Drawing drawing = {page};
    html(page, "<div class=flow>\n");
    each (step, page->host->plan->steps) write_step(&drawing, step);
    html(page, "</div>\n");
}
