// Packages handwritten_code.c as a .pliant file, and makes inputs for it.
#pragma once

#include <math.h>
#include <pliant/runtime.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#undef fail

#include "driver/package.h"

enum { WEIGHT = 3, MOST_COLUMNS = 4096 };
static const DLDataType F32 = {kDLFloat, 32, 1}, I64 = {kDLInt, 64, 1};

typedef struct {
    Isa isas[2]; // of the code with the mark 0, and with the mark 1; 0 leaves one out
    int64_t weight_bytes;
    Bytes file;
} Recipe;

static inline void write_recipe(Job *job, void *argument) {
    Recipe *recipe = argument;
    Graph *g = graph_new(job);
    const Expr *rows = graph_dimension(g, "rows"), *columns = graph_dimension(g, "the columns");
    g->dimensions.items[1].low = 1;
    g->dimensions.items[1].high = MOST_COLUMNS;
    Value *x = graph_input(g, "x", TYPE_F32, (Shape){2, {rows, columns}});
    graph_input(g, "index", TYPE_I64, (Shape){1, {rows}});
    graph_input(g, "request", TYPE_I64, (Shape){1, {expr_int(g->arith, 2)}});
    graph_output(g, "y", x);
    graph_output(g, "picked", graph_compute(g, (Shape){1, {rows}}, scalar_of(g, TYPE_F32, 0)));

    Package package = {.graph = g, .weight_bytes = recipe->weight_bytes, .report = "the report\n"};
    for (int mark = 0; mark < 2; mark++) {
        const char *path = formatted(g, HANDWRITTEN_CODE "%d.so", mark);
        if (recipe->isas[mark])
            push(g, &package.code, (CodeVariant){recipe->isas[mark], file_map(job, path)});
    }
    push(g, &package.weights, (Weight){0, {keep(g, float, WEIGHT), sizeof(float)}});
    push(g, &package.checks, (Note){"node 'pick' (Gather)", "index {} is outside an axis of {}, 100% sure"});
    push(g, &package.steps, (Note){"node 'scale' (Mul)", "scale_rows"});
    recipe->file = package_write(&package);
}

static inline Bytes handwritten_file(Isa mark_0, Isa mark_1, int64_t weight_bytes) {
    Recipe recipe = {{mark_0, mark_1}, weight_bytes};
    Job job;
    job_start(&job);
    if (!job_attempt(&job, write_recipe, &recipe)) assert_string_equal(job.failure, "");
    job_end(&job);
    return recipe.file;
}

typedef struct {
    int64_t shape[2], request[2], two;
    DLTensor x, index, request_tensor;
    const DLTensor *all[3];
    float *elements;
    int64_t indices[];
} Inputs;

// x counts up from 0, and each row's index is its last column. Release the result with free.
static inline Inputs *new_inputs(int64_t rows, int64_t columns) {
    Inputs *inputs =
        calloc(1, sizeof *inputs + (size_t)rows * (sizeof(int64_t) + (size_t)columns * sizeof(float)));
    float *elements = (float *)(inputs->indices + rows);
    *inputs = (Inputs){.shape = {rows, columns},
                       .two = 2,
                       .x = {elements, {kDLCPU}, 2, F32, inputs->shape},
                       .index = {inputs->indices, {kDLCPU}, 1, I64, inputs->shape},
                       .request_tensor = {inputs->request, {kDLCPU}, 1, I64, &inputs->two},
                       .all = {&inputs->x, &inputs->index, &inputs->request_tensor},
                       .elements = elements};
    for (int64_t i = 0; i < rows * columns; i++) elements[i] = (float)i;
    for (int64_t row = 0; row < rows; row++) inputs->indices[row] = columns - 1;
    return inputs;
}

// Whether y is what the model gives for new_inputs, with a seed of 0.
static inline bool is_right(const DLTensor *y, int64_t rows, int64_t columns) {
    if (!y || y->ndim != 2 || y->shape[0] != rows || y->shape[1] != columns) return false;
    for (int64_t i = 0; i < rows * columns; i++)
        if (((const float *)y->data)[i] != sinf((float)i) * WEIGHT) return false;
    return true;
}

#define assert_contains(text, part) assert_string_equal(strstr(text, part) ? part : text, part)
