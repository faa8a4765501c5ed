// The little of cuDNN that one convolution needs. It is declared here, so that Pliant builds without it.
#pragma once

#include "runtime/cuda/driver.h"

typedef struct CudnnHandle *cudnnHandle_t;
typedef struct CudnnTensor *cudnnTensorDescriptor_t;
typedef struct CudnnFilter *cudnnFilterDescriptor_t;
typedef struct CudnnConvolution *cudnnConvolutionDescriptor_t;

enum {
    CUDNN_DATA_FLOAT = 0,
    CUDNN_DATA_DOUBLE = 1,
    CUDNN_TENSOR_NCHW = 0,
    CUDNN_TENSOR_NHWC = 1,
    CUDNN_CROSS_CORRELATION = 1,
    CUDNN_DEFAULT_MATH = 0,
    CUDNN_FMA_MATH = 3,
    CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM = 1,
    CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED = 7,
};

// An int result is 0 for success.
#define CUDNN_FUNCTIONS(X)                                                                                   \
    X(const char *, cudnnGetErrorString, int status)                                                         \
    X(int, cudnnCreate, cudnnHandle_t *handle)                                                               \
    X(int, cudnnDestroy, cudnnHandle_t handle)                                                               \
    X(int, cudnnSetStream, cudnnHandle_t handle, CUstream stream)                                            \
    X(int, cudnnCreateTensorDescriptor, cudnnTensorDescriptor_t *tensor)                                     \
    X(int, cudnnDestroyTensorDescriptor, cudnnTensorDescriptor_t tensor)                                     \
    X(int, cudnnSetTensor4dDescriptor, cudnnTensorDescriptor_t tensor, int format, int type, int count,      \
      int channels, int height, int width)                                                                   \
    X(int, cudnnCreateFilterDescriptor, cudnnFilterDescriptor_t *filter)                                     \
    X(int, cudnnDestroyFilterDescriptor, cudnnFilterDescriptor_t filter)                                     \
    X(int, cudnnSetFilter4dDescriptor, cudnnFilterDescriptor_t filter, int type, int format, int count,      \
      int channels, int height, int width)                                                                   \
    X(int, cudnnCreateConvolutionDescriptor, cudnnConvolutionDescriptor_t *convolution)                      \
    X(int, cudnnDestroyConvolutionDescriptor, cudnnConvolutionDescriptor_t convolution)                      \
    X(int, cudnnSetConvolution2dDescriptor, cudnnConvolutionDescriptor_t convolution, int pad_y, int pad_x,  \
      int stride_y, int stride_x, int dilation_y, int dilation_x, int mode, int type)                        \
    X(int, cudnnSetConvolutionMathType, cudnnConvolutionDescriptor_t convolution, int math)                  \
    X(int, cudnnGetConvolutionForwardWorkspaceSize, cudnnHandle_t handle, cudnnTensorDescriptor_t input,     \
      cudnnFilterDescriptor_t filter, cudnnConvolutionDescriptor_t convolution,                              \
      cudnnTensorDescriptor_t output, int algorithm, size_t *bytes)                                          \
    X(int, cudnnConvolutionForward, cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t input,  \
      const void *x, cudnnFilterDescriptor_t filter, const void *w,                                          \
      cudnnConvolutionDescriptor_t convolution, int algorithm, void *workspace, size_t workspace_bytes,      \
      const void *beta, cudnnTensorDescriptor_t output, void *y)
