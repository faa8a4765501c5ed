// Tests that are written in the text form.
#pragma once

#include "ir/interpret.h"
#include "ir/text/spelling.h"
#include "ir/text_form.h"
#include "ir/verify.h"
#include "job_testing.h"

// A graph that gives one vector, to serve as the input of another.
#define VECTOR(type, size, elements) "const x: " type "[" #size "] = [" elements "] output x"

static inline Graph *parsed(Job *job, const char *text) {
    Graph *g = graph_new(job);
    graph_parse(g, bytes_of(text));
    graph_verify(g);
    return g;
}

static inline Array *interpreted(Graph *g, const Array *inputs) {
    Array *outputs = allocate(g, Array, g->outputs.count);
    interpret_graph(g, inputs, outputs);
    return outputs;
}

// The elements of the outputs, as in "1 2; 0.5".
static inline const char *outputs_string(Graph *g, const Array *inputs) {
    Text text = text_new(g->job);
    const Array *outputs = interpreted(g, inputs);
    for (int k = 0; k < g->outputs.count; k++) {
        text_printf(&text, k ? "; " : "");
        for (int64_t at = 0; at < array_count(&outputs[k]); at++) {
            text_printf(&text, at ? " " : "");
            number_print(&text, outputs[k].type, number_load(outputs[k].type, outputs[k].data, at));
        }
    }
    return text_string(&text);
}

// The whole graph, without the comments that say where each value came from.
static inline const char *printed(Graph *g) {
    Values order = graph_order(g);
    each (value, order) (*value)->origin = NULL;
    Text text = text_new(g->job);
    graph_print(g, &text, true);
    return text_string(&text);
}

typedef struct Trial Trial;
struct Trial {
    const char *(*work)(Job *job, const Trial *trial);
    const char *text, *inputs, *result;
};

static inline void attempt_trial(Job *job, void *argument) {
    Trial *trial = argument;
    trial->result = trial->work(job, trial);
}

static inline void expect_of(Trial trial, const char *expected) {
    expect_outcome(attempt_trial, &trial, &trial.result, trial.text, expected);
}

// Each graph that runs must also come back from its printed form, unchanged.
static inline const char *run_trial(Job *job, const Trial *trial) {
    const Array *inputs = trial->inputs ? interpreted(parsed(job, trial->inputs), NULL) : NULL;
    Graph *g = parsed(job, trial->text);
    const char *first = printed(parsed(job, trial->text)), *second = printed(parsed(job, first));
    if (strcmp(first, second) != 0)
        return formatted(job, "a graph that prints as\n%s\nand then as\n%s", first, second);
    return outputs_string(g, inputs);
}

// Runs a graph on the outputs of another, if any.
static inline void expect_run(const char *text, const char *inputs, const char *expected) {
    expect_of((Trial){run_trial, text, inputs}, expected);
}
