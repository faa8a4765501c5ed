// A stand-in for cuDNN, with the rules of its manual for the convolutions that Pliant asks of it.
#include "runtime/cuda/cudnn.h"

#include <stdlib.h>

#include "kernels/scalar.h"
#include "stand_in.h"

#define DECLARE(result, name, ...) EXPORTED result name(__VA_ARGS__);
CUDNN_FUNCTIONS(DECLARE)

enum { BAD_PARAMETER = 2000, NOT_SUPPORTED = 3000 };

typedef struct {
    int format, type;
    int64_t count, channels, height, width;
} Tensor;

struct CudnnHandle {
    CUstream stream;
};
struct CudnnTensor {
    Tensor is;
};
struct CudnnFilter {
    Tensor is;
};
struct CudnnConvolution {
    int stride_y, stride_x, dilation_y, dilation_x, type, math;
};

const char *cudnnGetErrorString(int status) {
    return status == NOT_SUPPORTED ? "not supported" : "bad parameter";
}

#define CREATE(place) (*(place) = calloc(1, sizeof **(place)), 0)
int cudnnCreate(cudnnHandle_t *handle) { return CREATE(handle); }
int cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t *tensor) { return CREATE(tensor); }
int cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t *filter) { return CREATE(filter); }
int cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t *convolution) {
    return CREATE(convolution);
}
int cudnnDestroy(cudnnHandle_t handle) { return free(handle), 0; }
int cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) { return free(tensor), 0; }
int cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filter) { return free(filter), 0; }
int cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t convolution) {
    return free(convolution), 0;
}

int cudnnSetStream(cudnnHandle_t handle, CUstream stream) {
    handle->stream = stream;
    return 0;
}

int cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, int format, int type, int count, int channels,
                               int height, int width) {
    tensor->is = (Tensor){format, type, count, channels, height, width};
    return 0;
}

int cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, int type, int format, int count, int channels,
                               int height, int width) {
    filter->is = (Tensor){format, type, count, channels, height, width};
    return 0;
}

int cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t convolution, int pad_y, int pad_x,
                                    int stride_y, int stride_x, int dilation_y, int dilation_x, int mode,
                                    int type) {
    *convolution =
        (struct CudnnConvolution){stride_y, stride_x, dilation_y, dilation_x, type, convolution->math};
    return pad_y || pad_x || mode != CUDNN_CROSS_CORRELATION ? NOT_SUPPORTED : 0;
}

int cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convolution, int math) {
    convolution->math = math;
    return 0;
}

static int64_t elements_of(const Tensor *x) { return x->count * x->channels * x->height * x->width; }

int cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t handle, cudnnTensorDescriptor_t input,
                                            cudnnFilterDescriptor_t filter,
                                            cudnnConvolutionDescriptor_t convolution,
                                            cudnnTensorDescriptor_t output, int algorithm, size_t *bytes) {
    const Tensor *x = &input->is, *w = &filter->is, *y = &output->is;
    const struct CudnnConvolution *c = convolution;
    if (!handle || x->count != y->count || x->channels != w->channels || w->count != y->channels ||
        !elements_of(y) || y->height != 1 + (x->height - 1 - (w->height - 1) * c->dilation_y) / c->stride_y ||
        y->width != 1 + (x->width - 1 - (w->width - 1) * c->dilation_x) / c->stride_x || x->type != c->type ||
        w->type != c->type || y->type != c->type)
        return BAD_PARAMETER;
    *bytes = (size_t)elements_of(x); // so that it grows with the sizes
    bool suits_winograd = w->format == CUDNN_TENSOR_NCHW && w->height == 3 && w->width == 3 &&
                          c->stride_y * c->stride_x * c->dilation_y * c->dilation_x == 1 &&
                          c->type == CUDNN_DATA_FLOAT;
    if (algorithm == CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED) return suits_winograd ? 0 : NOT_SUPPORTED;
    return algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM ? 0 : NOT_SUPPORTED;
}

typedef struct {
    Tensor x, w, y;
    struct CudnnConvolution convolution;
    const void *x_data, *w_data;
    void *y_data, *workspace;
    size_t workspace_bytes;
} Convolution;

// Where the tensor has the element that is number `at` with channels last.
static int64_t place_of(const Tensor *x, int64_t at) {
    int64_t area = x->height * x->width, pixel = at / x->channels;
    return x->format == CUDNN_TENSOR_NHWC
               ? at
               : (pixel / area * x->channels + at % x->channels) * area + pixel % area;
}

// With channels last. Unless told not to, cuDNN keeps only the bits of an f32 that TF32 has.
static double *widened(const Tensor *x, const void *data, int math) {
    double *wide = calloc((size_t)elements_of(x), sizeof *wide);
    u32 kept = math == CUDNN_FMA_MATH ? ~0U : ~0U << 13;
    for (int64_t at = 0; at < elements_of(x); at++)
        wide[at] = x->type == CUDNN_DATA_DOUBLE ? ((const f64 *)data)[place_of(x, at)]
                                                : from_bits_f32(((const u32 *)data)[place_of(x, at)] & kept);
    return wide;
}

static double sum_at(const Convolution *c, const double *x, const double *w, int64_t at) {
    int64_t pixel = at / c->y.channels, line = pixel / c->y.width, channels = c->x.channels;
    int64_t top = line / c->y.height * c->x.height + line % c->y.height * c->convolution.stride_y;
    int64_t left = pixel % c->y.width * c->convolution.stride_x;
    double sum = 0;
    w += at % c->y.channels * c->w.height * c->w.width * channels;
    for (int64_t dy = 0; dy < c->w.height; dy++)
        for (int64_t dx = 0; dx < c->w.width; dx++, w += channels)
            sum += dot(x + ((top + dy * c->convolution.dilation_y) * c->x.width + left +
                            dx * c->convolution.dilation_x) *
                               channels,
                       w, channels);
    return sum;
}

static CUresult run_convolution(const void *argument) {
    const Convolution *c = argument;
    if (!memory_open(c->x_data) || !memory_open(c->w_data) || !memory_open(c->y_data) ||
        !memory_open(c->workspace))
        return refuse(LAUNCH_FAILED, "cuDNN was given memory that is not the device's");
    poison(c->workspace, c->workspace_bytes);
    double *x = widened(&c->x, c->x_data, c->convolution.math),
           *w = widened(&c->w, c->w_data, c->convolution.math);
    for (int64_t at = 0; at < elements_of(&c->y); at++) {
        if (c->y.type == CUDNN_DATA_DOUBLE)
            ((f64 *)c->y_data)[place_of(&c->y, at)] = sum_at(c, x, w, at);
        else
            ((f32 *)c->y_data)[place_of(&c->y, at)] = (f32)sum_at(c, x, w, at);
    }
    free(x);
    free(w);
    memory_close();
    return CUDA_SUCCESS;
}

static double scale_of(int type, const void *scale) {
    return type == CUDNN_DATA_DOUBLE ? *(const f64 *)scale : *(const f32 *)scale;
}

int cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t input,
                            const void *x, cudnnFilterDescriptor_t filter, const void *w,
                            cudnnConvolutionDescriptor_t convolution, int algorithm, void *workspace,
                            size_t workspace_bytes, const void *beta, cudnnTensorDescriptor_t output,
                            void *y) {
    ENTER_DRIVER;
    size_t needed;
    int status = cudnnGetConvolutionForwardWorkspaceSize(handle, input, filter, convolution, output,
                                                         algorithm, &needed);
    if (status) return status;
    if (workspace_bytes < needed || scale_of(convolution->type, alpha) != 1 ||
        scale_of(convolution->type, beta) != 0)
        return BAD_PARAMETER;
    Convolution work = {input->is, filter->is, output->is, *convolution, x, w, y, workspace, workspace_bytes};
    stream_add(handle->stream, run_convolution, &work, sizeof work);
    stand_in_counts.library_calls++;
    return 0;
}
