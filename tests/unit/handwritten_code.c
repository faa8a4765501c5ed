// A model's native code, written by hand against the ABI, so that the runtime is tested without the compiler.
//
//     inputs    x: f32[rows, columns], index: i64[rows], request: i64[2]
//     outputs   y = sin(x) * weight + seed, picked[r] = x[r, index[r]] + MARK
//
// It also reserves request[1] bytes in the slot request[0]. It is built twice, with different marks.
#include "runtime/abi.h"

float sinf(float x);
__attribute__((visibility("default"))) pliant_entry_function pliant_entry;

static void scale_rows(void *const *buffers, const pliant_i64 *sizes, pliant_i64 begin, pliant_i64 end,
                       void *scratch) {
    const float *x = buffers[0], *weight = buffers[1];
    float *y = buffers[2], *sines = scratch;
    pliant_i64 columns = sizes[0], seed = sizes[1];
    for (pliant_i64 row = begin; row < end; row++) {
        for (pliant_i64 i = 0; i < columns; i++) sines[i] = sinf(x[row * columns + i]);
        for (pliant_i64 i = 0; i < columns; i++) y[row * columns + i] = sines[i] * *weight + (float)seed;
    }
}

int pliant_entry(const pliant_call *call) {
    const pliant_services *services = call->services;
    const float *x = call->inputs[0];
    const pliant_i64 *index = call->inputs[1], *request = call->inputs[2];
    pliant_i64 rows = call->dimensions[0], columns = call->dimensions[1];

    char *workspace = services->reserve(call->context, (int)request[0], request[1]);
    if (!workspace || (__UINTPTR_TYPE__)workspace % 64 || (__UINTPTR_TYPE__)call->weights % 4096) return 1;
    if (request[1]) workspace[0] = workspace[request[1] - 1] = 1;
    float *y = services->output(call->context, 0, call->dimensions);
    float *picked = y ? services->output(call->context, 1, &rows) : 0;
    if (!picked) return 1;

    void *buffers[] = {call->inputs[0], (void *)call->weights, y};
    pliant_i64 sizes[] = {columns, (pliant_i64)call->seed};
    if (services->launch(call->context, 0, scale_rows, buffers, sizes, rows, 2, columns * 4)) return 1;
    for (pliant_i64 row = 0; row < rows; row++) {
        if (index[row] < 0 || index[row] >= columns) {
            services->fail(call->context, 0, (pliant_i64[]){index[row], columns});
            return 1;
        }
        picked[row] = x[row * columns + index[row]] + MARK;
    }
    return 0;
}
