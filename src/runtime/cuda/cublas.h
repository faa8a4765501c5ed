// The little of cuBLASLt that one matmul needs. It is declared here, so that Pliant builds without it.
#pragma once

#include "runtime/cuda/driver.h"

typedef struct CublasHandle *cublasLtHandle_t;
typedef struct CublasOperation *cublasLtMatmulDesc_t;
typedef struct CublasLayout *cublasLtMatrixLayout_t;
typedef struct CublasPreference *cublasLtMatmulPreference_t;

typedef struct {
    uint64_t data[8];
} cublasLtMatmulAlgo_t;

typedef struct {
    cublasLtMatmulAlgo_t algo;
    size_t workspaceSize;
    int rest[6];
} cublasLtMatmulHeuristicResult_t;

enum {
    CUDA_R_32F = 0,
    CUDA_R_64F = 1,
    CUDA_R_16F = 2,
    CUDA_R_8I = 3,
    CUDA_R_32I = 10,
    CUDA_R_16BF = 14,
    CUBLAS_STATUS_NOT_SUPPORTED = 15,
    CUBLAS_OP_T = 1,
    CUBLAS_COMPUTE_32F = 68,
    CUBLAS_COMPUTE_32F_PEDANTIC = 69,
    CUBLAS_COMPUTE_64F = 70,
    CUBLAS_COMPUTE_32I = 72,
    CUBLASLT_MATMUL_DESC_TRANSA = 3,
    CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT = 5,
    CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET = 6,
    CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES = 1,
    CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK = 3,
    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES = 5,
    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES = 8,
    CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE = 2,
};

// An int result is 0 for success.
#define CUBLAS_FUNCTIONS(X)                                                                                  \
    X(const char *, cublasLtGetStatusString, int status)                                                     \
    X(int, cublasLtCreate, cublasLtHandle_t *handle)                                                         \
    X(int, cublasLtDestroy, cublasLtHandle_t handle)                                                         \
    X(int, cublasLtMatmulDescCreate, cublasLtMatmulDesc_t *operation, int arithmetic, int scale_type)        \
    X(int, cublasLtMatmulDescDestroy, cublasLtMatmulDesc_t operation)                                        \
    X(int, cublasLtMatmulDescSetAttribute, cublasLtMatmulDesc_t operation, int attribute, const void *value, \
      size_t bytes)                                                                                          \
    X(int, cublasLtMatrixLayoutCreate, cublasLtMatrixLayout_t *layout, int type, uint64_t rows,              \
      uint64_t columns, int64_t pitch)                                                                       \
    X(int, cublasLtMatrixLayoutDestroy, cublasLtMatrixLayout_t layout)                                       \
    X(int, cublasLtMatrixLayoutSetAttribute, cublasLtMatrixLayout_t layout, int attribute,                   \
      const void *value, size_t bytes)                                                                       \
    X(int, cublasLtMatmulPreferenceCreate, cublasLtMatmulPreference_t *preference)                           \
    X(int, cublasLtMatmulPreferenceDestroy, cublasLtMatmulPreference_t preference)                           \
    X(int, cublasLtMatmulPreferenceSetAttribute, cublasLtMatmulPreference_t preference, int attribute,       \
      const void *value, size_t bytes)                                                                       \
    X(int, cublasLtMatmulAlgoGetHeuristic, cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,          \
      cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c,                          \
      cublasLtMatrixLayout_t d, cublasLtMatmulPreference_t preference, int wanted,                           \
      cublasLtMatmulHeuristicResult_t *results, int *found)                                                  \
    X(int, cublasLtMatmul, cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void *alpha,       \
      const void *a, cublasLtMatrixLayout_t a_layout, const void *b, cublasLtMatrixLayout_t b_layout,        \
      const void *beta, const void *c, cublasLtMatrixLayout_t c_layout, void *d,                             \
      cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *algorithm, void *workspace,               \
      size_t workspace_bytes, CUstream stream)
