// Convolutions by cuDNN. Each routine names one of its deterministic algorithms, so nothing is searched or
// timed.
#include "runtime/cuda/cudnn.h"

#include <stdlib.h>

#include "runtime/cuda/routines.h"
#include "runtime/symbols.h"

typedef struct {
    FUNCTION_TABLE(CUDNN_FUNCTIONS);
    cudnnHandle_t handle;
    cudnnTensorDescriptor_t input, output;
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t convolution;
} Cudnn;

typedef struct {
    int type, math, algorithm, filter_format;
    union {
        float f32;
        double f64;
    } one;
} Method;

// For f32, the default math is TF32.
static const Method METHODS[] = {
    [PLIANT_CONVOLUTION_TF32] = {CUDNN_DATA_FLOAT,
                                 CUDNN_DEFAULT_MATH,
                                 CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                                 CUDNN_TENSOR_NHWC,
                                 {.f32 = 1}},
    [PLIANT_CONVOLUTION_F64] = {CUDNN_DATA_DOUBLE,
                                CUDNN_DEFAULT_MATH,
                                CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                                CUDNN_TENSOR_NHWC,
                                {.f64 = 1}},
    [PLIANT_WINOGRAD_F32] = {CUDNN_DATA_FLOAT,
                             CUDNN_FMA_MATH,
                             CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED,
                             CUDNN_TENSOR_NCHW,
                             {.f32 = 1}},
};

static int describe(const Cudnn *c, const pliant_product *p) {
    const Method *method = &METHODS[p->routine];
    const pliant_window *y = &p->windows[0], *x = &p->windows[1];
    int images = (int)p->rows, filters = (int)p->columns, channels = (int)p->depth;
    return c->cudnnSetTensor4dDescriptor(c->input, CUDNN_TENSOR_NHWC, method->type, images, channels, (int)y->inputs, (int)x->inputs)
        ?: c->cudnnSetTensor4dDescriptor(c->output, CUDNN_TENSOR_NHWC, method->type, images, filters, (int)y->outputs, (int)x->outputs)
        ?: c->cudnnSetFilter4dDescriptor(c->filter, method->type, method->filter_format, filters, channels, (int)y->taps, (int)x->taps)
        ?: c->cudnnSetConvolution2dDescriptor(c->convolution, 0, 0, (int)y->stride, (int)x->stride, (int)y->dilation, (int)x->dilation, CUDNN_CROSS_CORRELATION, method->type)
        ?: c->cudnnSetConvolutionMathType(c->convolution, method->math);
}

static int convolve(const Cudnn *c, RoutineCall *call, CUstream stream) {
    const pliant_product *p = &call->product;
    const Method *method = &METHODS[p->routine];
    if (!p->sums)
        return c->cudnnGetConvolutionForwardWorkspaceSize(c->handle, c->input, c->filter, c->convolution,
                                                          c->output, method->algorithm,
                                                          &call->workspace_bytes);
    return c->cudnnSetStream(c->handle, stream)
               ?: c->cudnnConvolutionForward(c->handle, &method->one, c->input, p->left, c->filter, p->right,
                                             c->convolution, method->algorithm, call->workspace,
                                             call->workspace_bytes, &(int64_t){0}, c->output, p->sums);
}

static const char *compute(void *started, RoutineCall *call, CUstream stream) {
    const Cudnn *c = started;
    int status = describe(c, &call->product) ?: convolve(c, call, stream);
    return status ? c->cudnnGetErrorString(status) : NULL;
}

static void stop(void *started) {
    Cudnn *c = started;
    if (c->convolution) c->cudnnDestroyConvolutionDescriptor(c->convolution);
    if (c->filter) c->cudnnDestroyFilterDescriptor(c->filter);
    if (c->output) c->cudnnDestroyTensorDescriptor(c->output);
    if (c->input) c->cudnnDestroyTensorDescriptor(c->input);
    if (c->handle) c->cudnnDestroy(c->handle);
    free(c);
}

static void *start(void *library) {
    Cudnn *c = calloc(1, sizeof *c);
    if (!c) return NULL;
    if (symbols_find(library, FUNCTION_NAMES(CUDNN_FUNCTIONS), c) && !c->cudnnCreate(&c->handle) &&
        !c->cudnnCreateTensorDescriptor(&c->input) && !c->cudnnCreateTensorDescriptor(&c->output) &&
        !c->cudnnCreateFilterDescriptor(&c->filter) && !c->cudnnCreateConvolutionDescriptor(&c->convolution))
        return c;
    stop(c);
    return NULL;
}

const Vendor CUDNN = {"cuDNN", "PLIANT_CUDNN", {"libcudnn.so.9"}, start, stop, compute};
